//! Which tables hold the orders, their lines and the stock, going by names and keys. No I/O.

use crate::db::schema::{Column, ForeignKey, Kind, Table};

const ORDER_WORDS: [&str; 5] = ["order", "purchase", "trade", "booking", "sale"];
const QUANTITY_WORDS: [&str; 8] =
    ["quantity", "qty", "count", "num", "number", "unit", "amount", "cnt"];
const STOCK_WORDS: [&str; 9] =
    ["stock", "inventory", "quantity", "qty", "available", "hand", "storage", "num", "number"];
const PLACED_WORDS: [&str; 9] =
    ["placed", "created", "create", "ordered", "add", "added", "createtime", "ctime", "date"];
const STATUS_WORDS: [&str; 8] =
    ["status", "state", "paid", "cancelled", "canceled", "closed", "deleted", "del"];

pub(super) struct Described {
    pub table: Table,
    pub foreign_keys: Vec<ForeignKey>,
}

pub(super) struct Guess<'a> {
    pub orders: &'a Table,
    pub items: Option<Items<'a>>,
}

pub(super) struct Items<'a> {
    pub table: &'a Table,
    pub order: &'a str,
    pub references: &'a str,
    pub quantity: &'a str,
    pub stock: Vec<StockGuess<'a>>,
}

pub(super) struct StockGuess<'a> {
    pub table: &'a Table,
    pub key: &'a str,
    pub item: &'a str,
    pub column: &'a str,
}

pub(super) fn guess(schema: &[Described]) -> Option<Guess<'_>> {
    let candidates = schema.iter().map(|described| Guess {
        orders: &described.table,
        items: items(schema, &described.table),
    });
    let is_named = |guess: &Guess<'_>| rank(&guess.orders.name.table, &ORDER_WORDS).is_some();
    let has_status = |guess: &Guess<'_>| statuses(guess.orders).next().is_some();
    candidates
        .filter(|guess| is_named(guess) || (guess.items.is_some() && has_status(guess)))
        .max_by_key(|guess| {
            let brevity = std::cmp::Reverse(guess.orders.name.table.len());
            (
                is_named(guess),
                guess.items.is_some(),
                has_status(guess),
                placed_at(guess.orders).is_some(),
                brevity,
            )
        })
}

pub(super) fn key(table: &Table) -> Option<&str> {
    let index = table
        .indexes
        .iter()
        .find(|index| index.is_unique && !index.is_partial && index.columns.len() == 1)?;
    index.columns.first().map(String::as_str)
}

pub(super) fn number(orders: &Table) -> Option<&str> {
    let is_number = |column: &&Column| match words(&column.name).as_slice() {
        [last] => ["number", "no", "sn", "reference", "code"].contains(&last.as_str()),
        [first, last] => {
            ORDER_WORDS.contains(&first.as_str())
                && ["number", "no", "sn", "code", "ref"].contains(&last.as_str())
        }
        _ => false,
    };
    orders.columns.iter().find(is_number).map(|column| column.name.as_str())
}

pub(super) fn placed_at(orders: &Table) -> Option<&Column> {
    let is_time = |column: &&Column| {
        matches!(column.of.kind, Kind::WallTime { .. } | Kind::Instant { .. })
            || column.name.ends_with("time")
            || rank(&column.name, &["at", "time", "date", "on", "ts", "created", "placed"])
                .is_some()
                && rank(&column.name, &["by", "id"]).is_none()
    };
    best(orders.columns.iter().filter(is_time), &PLACED_WORDS)
}

/// The columns that may tell whether an order is unpaid.
pub(super) fn statuses(orders: &Table) -> impl Iterator<Item = &Column> {
    let is_time = |column: &Column| rank(&column.name, &["at", "time", "date"]).is_some();
    orders
        .columns
        .iter()
        .filter(move |column| rank(&column.name, &STATUS_WORDS).is_some() && !is_time(column))
}

fn items<'a>(schema: &'a [Described], orders: &'a Table) -> Option<Items<'a>> {
    let candidates =
        schema.iter().filter(|lines| lines.table.name != orders.name).filter_map(|lines| {
            let (order, references) = link(lines, orders)?;
            let quantity = &best(numbers(&lines.table), &QUANTITY_WORDS)?.name;
            let stock = schema
                .iter()
                .map(|other| &other.table)
                .filter(|table| table.name != orders.name && table.name != lines.table.name);
            let stock = stock.filter_map(|table| {
                let (item, key) = link(lines, table)?;
                Some(StockGuess {
                    table,
                    key,
                    item,
                    column: &best(numbers(table), &STOCK_WORDS)?.name,
                })
            });
            Some(Items { table: &lines.table, order, references, quantity, stock: stock.collect() })
        });
    candidates.max_by_key(|items| {
        let name = &items.table.name.table;
        let is_named = rank(name, &["item", "line", "detail", "good", "product"]).is_some();
        (!items.stock.is_empty(), is_named, std::cmp::Reverse(name.len()))
    })
}

/// The column of `from` that points at `to`, and the column that it points at.
fn link<'a>(from: &'a Described, to: &'a Table) -> Option<(&'a str, &'a str)> {
    if let Some(foreign) = from.foreign_keys.iter().find(|foreign| foreign.table == to.name.table) {
        return Some((&foreign.column, foreign.references.as_deref().or(key(to))?));
    }
    let target = words(&to.name.table);
    from.table.columns.iter().filter(|column| key(&from.table) != Some(&column.name)).find_map(
        |column| {
            let name = words(&column.name);
            let [.., noun, last] = name.as_slice() else { return None };
            let same = to.column(&column.name).map(|column| column.name.as_str());
            let is_its_noun = target.last() == Some(noun)
                || (target.contains(noun)
                    && (same == key(to) || target.len() > 1 && is_filler(&target)));
            let references = match last.as_str() {
                "id" => same.filter(|same| to.unique_index(same).is_some()).or(key(to)),
                "no" | "sn" | "number" | "code" => same,
                _ => None,
            };
            Some((column.name.as_str(), references.filter(|_| is_its_noun)?))
        },
    )
}

/// Whether a table's last word says nothing, as in `order_master` and `sku_stock`.
fn is_filler(name: &[String]) -> bool {
    name.last()
        .is_some_and(|last| ["master", "info", "main", "header", "stock"].contains(&last.as_str()))
}

fn numbers(table: &Table) -> impl Iterator<Item = &Column> {
    table
        .columns
        .iter()
        .filter(|column| column.of.kind.is_number())
        .filter(|column| rank(&column.name, &["id", "order", "price"]).is_none())
}

/// The column whose name has the earliest of these words, and the fewest others.
fn best<'a>(columns: impl Iterator<Item = &'a Column>, wanted: &[&str]) -> Option<&'a Column> {
    let ranked = columns
        .filter_map(|column| Some(((rank(&column.name, wanted)?, column.name.len()), column)));
    ranked.min_by_key(|(rank, _)| *rank).map(|(_, column)| column)
}

fn rank(name: &str, wanted: &[&str]) -> Option<usize> {
    let words = words(name);
    wanted.iter().position(|wanted| words.iter().any(|word| word == wanted.trim_end_matches('s')))
}

/// `order_items` and `OrderItem` both give `order` and `item`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        if c.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.map(|word| word.trim_end_matches('s').into()).collect()
}
