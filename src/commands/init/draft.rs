//! The mapping of a shop that no preset fits. Names cannot prove what a column means, so each guess
//! is a comment, and the draft does not load until a person has settled them.

use super::guess::{self, LinesGuess, Link, OrdersGuess, StockGuess};
use super::schema::Schema;
use super::text::{Text, described, listed};
use super::{epoch, names, zone};
use crate::commands::page::count;
use crate::db::schema::{Column, ServerInfo, Table};
use crate::db::{Connection, Result, catalog};

const MOST_RUNNERS_UP: usize = 5;

/// `is_named` says that the person has named the orders' table.
pub(super) async fn mapping(
    connection: &mut Connection,
    schema: &Schema,
    server: &ServerInfo,
    guesses: &[OrdersGuess],
    is_named: bool,
) -> Result<Text> {
    let (mut text, best) = (Text::default(), guesses.first());
    let placed_at =
        best.and_then(|best| names::placing_times(&schema.tables[best.table]).first().copied());
    text.section("[shop]");
    text.note("Each key that is commented out below is a guess from names and keys. `lapsed init --learn NUMBER` needs no guess: it watches the shop cancel one order.");
    zone::write(
        &mut text,
        placed_at.map(|column| column.of.kind),
        connection.database(),
        server,
        None,
    );
    text.note("Coupons and points that a close must return:");
    text.toml += "# on_close = [\"UPDATE coupons SET used = 0 WHERE order_id IN ({orders})\"]\n";

    text.section("[shop.orders]");
    match best {
        Some(best) => {
            table(&mut text, schema, best.table, &guesses[1..], is_named);
            dates(connection, &mut text, &schema.tables[best.table]).await?;
            statuses(connection, &mut text, &schema.tables[best.table]).await?;
        }
        None => text.decide("no table here looks like one of orders. If this is the shop's database, name the table with --orders."),
    }
    text.decide("the SQL condition that means unpaid, such as \"status = 10\". Look it up in the shop's code: a wrong one closes paid orders.");
    text.fact("unpaid", "");
    text.decide("what closing sets, such as \"status = 0, close_time = {now}\".");
    text.fact("close", "");
    text.note("The condition that means closed, for `lapsed audit` and `lapsed undo`:");
    text.guess("closed", "");

    let all_lines = best.map_or(&[][..], |best| &best.lines);
    lines(&mut text, schema, all_lines);
    stock(connection, &mut text, schema, all_lines.first());
    Ok(text)
}

fn table(text: &mut Text, schema: &Schema, table: usize, others: &[OrdersGuess], is_named: bool) {
    let (own, shards) = (&schema.tables[table], guess::shards(schema, table));
    if !is_named {
        text.decide(
            "see that this is the table of orders. If not, run init again with --orders TABLE.",
        );
    }
    let others = others.iter().map(|other| schema.tables[other.table].name.table.as_str());
    let others = Vec::from_iter(others.filter(|name| !shards.contains(name)).take(MOST_RUNNERS_UP));
    if !others.is_empty() {
        text.note(&format!("Runners-up: {}.", listed(others)));
    }
    shard_note(text, schema, table);
    text.key(is_named, "table", &[own.name.to_string()]);
    match schema.order_key(table) {
        Some(key) => text.key(is_named, "key", &[&own.columns[key].name]),
        None => text.decide("set key to a column that is unique. The table has no such index yet."),
    }
    if let Some(number) = own.columns.iter().find(|column| names::is_order_number(&column.name)) {
        text.guess("number", &number.name);
    }
}

pub(super) fn shard_note(text: &mut Text, schema: &Schema, table: usize) {
    if let shards @ [first, ..] = &guess::shards(schema, table)[..] {
        text.decide(&format!(
            "the table has {} with the same columns, such as {first}. This config covers one alone. If they are \
             shards, move it under [jobs.NAME] with `shards`, as docs/jobs.md shows.",
            count(shards.len(), "sibling"),
        ));
    }
}

async fn dates(connection: &mut Connection, text: &mut Text, orders: &Table) -> Result<()> {
    let times = names::placing_times(orders);
    text.decide("the column that says when an order was placed.");
    let Some(first) = propose(text, "placed_at", &times) else { return Ok(()) };
    if first.of.kind.is_number() {
        let latest = catalog::highest_values(connection, orders, first, 1).await?;
        let unit =
            latest.first().and_then(|value| epoch::read(value)).map_or("seconds", |(_, unit)| unit);
        text.guess("placed_at_unit", unit);
    }
    Ok(())
}

/// Writes the first of these columns as the key's guess, with the others above it.
fn propose<'a>(text: &mut Text, key: &str, columns: &[&'a Column]) -> Option<&'a Column> {
    if columns.len() > 1 || columns.iter().any(|column| described(column) != column.name) {
        text.note(&format!("For {key}, the likeliest first:"));
        columns.iter().take(1 + MOST_RUNNERS_UP).for_each(|column| text.item(&described(column)));
    }
    text.guess(key, columns.first().map_or("", |column| &column.name));
    columns.first().copied()
}

async fn statuses(connection: &mut Connection, text: &mut Text, orders: &Table) -> Result<()> {
    let is_state = |column: &&Column| {
        (names::is_about_ending(&column.name) || names::is_payment_flag(column))
            && !names::is_time(column)
            && !names::is_money(&column.name)
    };
    for column in orders.columns.iter().filter(is_state) {
        text.note(&format!("Values of {}:", described(column)));
        for (value, orders) in catalog::common_values(connection, orders, column).await? {
            let value = connection.dialect().literal(value.as_deref(), &column.of);
            text.item(&format!("{value:14} {}", count(orders, "order")));
        }
    }
    Ok(())
}

fn tested(schema: &Schema, Link { from, to, test }: &Link) -> String {
    let [from, to] = [from, to]
        .map(|id| format!("{}.{}", schema.tables[id.0].name, described(schema.column(*id))));
    format!("{from} points at {to}: {test}")
}

fn lines(text: &mut Text, schema: &Schema, guesses: &[LinesGuess]) {
    text.section("[shop.items]");
    let Some((LinesGuess { link, .. }, others)) = guesses.split_first() else {
        return text.decide("no table looks like the orders' lines. Fill this in, or remove it and [[shop.stock]] if no stock is to return.");
    };
    let table = &schema.tables[link.from.0];
    text.decide(&format!("see that these are the orders' lines. {}.", tested(schema, link)));
    if !others.is_empty() {
        text.note("Runners-up:");
        others
            .iter()
            .take(MOST_RUNNERS_UP)
            .for_each(|other| text.item(&tested(schema, &other.link)));
    }
    text.guess("table", &table.name.to_string());
    text.guess("order", &schema.column(link.from).name);
    if schema.order_key(link.to.0) != Some(link.to.1) {
        text.guess("references", &schema.column(link.to).name);
    }
    propose(text, "quantity", &names::quantities(table));
}

fn stock(connection: &Connection, text: &mut Text, schema: &Schema, lines: Option<&LinesGuess>) {
    let all = lines.map_or(&[][..], |lines| &lines.stock);
    let usable = Vec::from_iter(all.iter().filter(|guess| guess.is_usable()).take(MOST_RUNNERS_UP));
    for guess in &usable {
        stock_entry(connection, text, schema, guess);
    }
    if usable.is_empty() {
        text.section("[[shop.stock]]");
        text.decide("no line points at a table that looks like the stock. Set table, key, item and restore, or remove this if no stock is to return.");
    }
    // A table such as one of stock by warehouse shares a column with the lines, but needs more to find a row.
    let is_near = |table: &usize| {
        let shares = |lines: usize| {
            let own =
                || schema.columns(*table).filter(|(_, column)| names::is_identifier(&column.name));
            schema
                .columns(lines)
                .any(|(from, _)| own().any(|(to, _)| schema.is_linked((lines, from), (*table, to))))
        };
        lines.is_some_and(|lines| shares(lines.link.from.0))
            && usable.iter().all(|guess| guess.table() != *table)
    };
    let near =
        Vec::from_iter(guess::stock_tables(schema).filter(is_near).take(2 * MOST_RUNNERS_UP));
    if !near.is_empty() {
        text.note("These may hold stock too, but no line was seen to find one row of theirs:");
    }
    for table in near.into_iter().map(|table| &schema.tables[table]) {
        text.item(&format!(
            "{}: {}",
            table.name,
            listed(names::stock_columns(table).into_iter().map(described))
        ));
    }
}

fn stock_entry(connection: &Connection, text: &mut Text, schema: &Schema, guess: &StockGuess) {
    let (table, dialect) = (&schema.tables[guess.table()], connection.dialect());
    text.section("[[shop.stock]]");
    text.decide(&format!(
        "keep this only if placing an order takes from {}, and make `restore` undo just that. Otherwise remove it.",
        table.name
    ));
    guess.links.iter().for_each(|link| text.item(&tested(schema, link)));
    let names_of = |column: fn(&Link) -> _| {
        Vec::from_iter(guess.links.iter().map(|link| &schema.column(column(link)).name))
    };
    text.guess("table", &table.name.to_string());
    text.key(false, "key", &names_of(|link| link.to));
    text.key(false, "item", &names_of(|link| link.from));
    for column in names::stock_columns(table).into_iter().take(MOST_RUNNERS_UP) {
        let (verb, sign) =
            if names::is_reserved_stock(&column.name) { ("raises", '-') } else { ("lowers", '+') };
        text.note(&format!("If placing an order {verb} {}:", described(column)));
        text.guess(
            "restore",
            &format!("{0} = {0} {sign} {{quantity}}", dialect.spell(&column.name)),
        );
    }
    if let Some(flag) = table.columns.iter().find(|column| names::is_tracking_flag(&column.name)) {
        text.decide(&format!(
            "{} seems to say which rows track stock. Write that as a condition, or remove the key.",
            described(flag)
        ));
        text.fact("filter", "");
    }
}
