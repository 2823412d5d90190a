//! The mapping of a shop that no preset fits. What a name cannot tell is left empty, and an empty
//! value does not load.

use super::guess::{self, Described, Guess, Items};
use super::text::{quoted, timezone};
use crate::commands::page::count;
use crate::db::schema::{Kind, ServerInfo, Table};
use crate::db::{Connection, Result, catalog};
use crate::escape::plain;

const NO_ORDERS: &str = "\
# DECIDE: no table here looks like one of orders. Is this the shop's database?
[shop.orders]
table = \"\"
key = \"\"
placed_at = \"\"
unpaid = \"\"
close = \"\"
";

const NO_ITEMS: &str = "\
# DECIDE: no table looks like the orders' lines. Fill this in; or, if no stock is to return,
# remove it and [[shop.stock]].
[shop.items]
table = \"\"
order = \"\"
quantity = \"\"
";

const NO_STOCK: &str = "\
# DECIDE: no table looks like the stock. Fill this in; or, if no stock is to return, remove it.
[[shop.stock]]
table = \"\"
key = \"\"
item = \"\"
restore = \"stock = stock + {quantity}\"
";

pub(super) async fn mapping(
    connection: &mut Connection,
    schema: &[Described],
    server: &ServerInfo,
) -> Result<String> {
    let guess = guess::guess(schema);
    let placed_at = guess.as_ref().and_then(|guess| guess::placed_at(guess.orders));
    let mut sections = vec![format!(
        "[shop]\n{}# Coupons and points that a close must return:\n# on_close = [\"UPDATE coupons SET used = 0 WHERE order_id IN ({{orders}})\"]\n",
        timezone(placed_at.map(|column| column.of.kind), connection.database(), server)
    )];
    match &guess {
        Some(guess) => sections.push(orders(connection, guess.orders).await?),
        None => sections.push(NO_ORDERS.into()),
    }
    match guess {
        Some(Guess { orders, items: Some(items) }) => {
            sections.extend(lines_and_stock(connection, orders, &items))
        }
        _ => sections.extend([NO_ITEMS.into(), NO_STOCK.into()]),
    }
    Ok(sections.join("\n"))
}

async fn orders(connection: &mut Connection, table: &Table) -> Result<String> {
    let mut text = format!(
        "# Guessed from names and keys: check each.\n[shop.orders]\n{}",
        set("table", &table.name.table)
    );
    text += &decide("key", guess::key(table), "its primary key");
    text.extend(guess::number(table).map(|number| set("number", number)));
    let placed_at = guess::placed_at(table);
    text += &decide(
        "placed_at",
        placed_at.map(|column| column.name.as_str()),
        "the column that says when it was placed",
    );
    if placed_at.is_some_and(|column| column.of.kind.is_integer()) {
        text += &decide("placed_at_unit", None, "\"seconds\" or \"milliseconds\"");
    }
    text += "# DECIDE: the SQL condition that means unpaid, such as \"status = 10\". Look it up in the shop's\n# code: a wrong one closes paid orders.\n";
    for column in guess::statuses(table) {
        text += &format!("# Values of {}:\n", plain(&column.name));
        for (value, orders) in catalog::common_values(connection, table, column).await? {
            let value = match value {
                None => "NULL".into(),
                Some(value) if column.of.kind.is_integer() || column.of.kind == Kind::Bit => value,
                Some(value) => format!("'{}'", value.replace('\'', "''")),
            };
            text += &format!("#   {:14} {}\n", plain(&value), count(orders, "order"));
        }
    }
    text += &set("unpaid", "");
    text += &decide("close", None, "what closing sets, such as \"status = 0, close_time = {now}\"");
    Ok(text + "# The condition that means closed, for `lapsed audit`:\n# closed = \"\"\n")
}

fn lines_and_stock(connection: &Connection, orders: &Table, items: &Items<'_>) -> Vec<String> {
    let references =
        (guess::key(orders) != Some(items.references)).then(|| set("references", items.references));
    let mut sections = vec![format!(
        "[shop.items]\n{}{}{}{}",
        set("table", &items.table.name.table),
        set("order", items.order),
        references.unwrap_or_default(),
        set("quantity", items.quantity),
    )];
    sections.extend(items.stock.iter().map(|stock| {
        let column = catalog::spelled(connection, stock.column);
        format!(
            "# DECIDE: keep this only if placing an order takes from here, and make `restore` undo just that.\n[[shop.stock]]\n{}{}{}{}",
            set("table", &stock.table.name.table),
            set("key", stock.key),
            set("item", stock.item),
            set("restore", &format!("{column} = {column} + {{quantity}}")),
        )
    }));
    sections.extend(items.stock.is_empty().then(|| NO_STOCK.into()));
    sections
}

fn set(key: &str, value: &str) -> String {
    format!("{key} = {}\n", quoted(value))
}

fn decide(key: &str, guessed: Option<&str>, question: &str) -> String {
    match guessed {
        Some(value) => set(key, value),
        None => format!("# DECIDE: {question}.\n{}", set(key, "")),
    }
}
