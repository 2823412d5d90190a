//! What a name suggests about a table or a column. No I/O.

use crate::db::schema::{Column, Kind, Table};

const ORDER: &[&str] = &["order", "purchase", "trade", "booking", "sale"];
const LINE: &[&str] = &["item", "line", "detail", "good", "product", "position", "info"];
/// A table's last word says nothing if it is one of these, as in `order_master` and `sku_stock`.
const FILLER: &[&str] = &["master", "info", "main", "header", "head", "stock", "entity"];
/// These, too, are written in one word with `id`.
const GLUED: &[&str] =
    &["sku", "spu", "variant", "user", "member", "customer", "coupon", "warehouse"];
const IDENTIFIER: &[&str] = &["id", "no", "sn", "key", "code", "ref", "fk", "uuid", "guid"];
const NUMBER: &[&str] = &["number", "no", "sn", "reference", "code", "ref", "nr"];
const QUANTITY: &[&str] = &["quantity", "qty", "count", "num", "number", "cnt", "unit"];
const MONEY: &[&str] = &[
    "price",
    "fee",
    "cost",
    "money",
    "balance",
    "point",
    "integral",
    "integration",
    "credit",
    "reward",
    "score",
    "tax",
    "discount",
    "weight",
    "volume",
    "rate",
];
const AFTER_SALE: &[&str] = &[
    "return",
    "returned",
    "refund",
    "refunded",
    "send",
    "sent",
    "shipped",
    "delivered",
    "fulfilled",
    "invoice",
    "invoiced",
    "cancelled",
    "canceled",
];
const ON_SALE: &[&str] = &[
    "stock",
    "inventory",
    "quantity",
    "qty",
    "available",
    "hand",
    "storage",
    "quota",
    "remaining",
    "unit",
    "num",
    "number",
];
const RESERVED: &[&str] =
    &["allocated", "reserved", "locked", "lock", "held", "committed", "frozen", "freeze"];
const SOLD: &[&str] = &["sale", "sold"];
const SETTING: &[&str] = &[
    "threshold",
    "min",
    "minimum",
    "max",
    "maximum",
    "low",
    "safety",
    "warn",
    "limit",
    "status",
    "type",
    "track",
    "manage",
    "show",
    "is",
    "expire",
];
const VERSION: &[&str] = &["version", "revision"];
const PLACED: &[&str] = &[
    "placed",
    "ordered",
    "created",
    "create",
    "add",
    "added",
    "createtime",
    "addtime",
    "ctime",
    "inserted",
    "date",
];
const STATUS: &[&str] = &["status", "state"];
/// These tell of a change of status, as in `previous_status` and `status_note`.
const ABOUT_A_CHANGE: &[&str] = &[
    "previous", "prev", "prior", "old", "before", "by", "note", "comment", "remark", "message",
    "reason",
];
const ENDED: &[&str] =
    &["cancel", "cancelled", "canceled", "close", "closed", "expired", "void", "voided"];
const DELETED: &[&str] = &["deleted", "delete", "del"];
const PAYMENT: &[&str] = &["pay", "payment", "financial", "charge", "authorize"];
const PAID: &[&str] = &["paid", "payed", "charged", "captured"];
const DESCRIPTION: &[&str] = &[
    "name", "address", "city", "province", "region", "country", "currency", "language", "locale",
    "source", "channel", "shipping", "type", "total", "amount",
];
const SECRET: &[&str] =
    &["password", "passwd", "pwd", "token", "secret", "salt", "hash", "session", "cookie", "key"];

/// `order_items` and `OrderItem` both give `order` and `item`.
pub(super) fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for (c, before) in name.chars().zip(" ".chars().chain(name.chars())) {
        if c.is_uppercase() && before.is_lowercase() {
            spaced.push(' ');
        }
        spaced.extend(c.to_lowercase());
    }
    let words = spaced.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.flat_map(unglued).map(|word| word.trim_end_matches('s').into()).collect()
}

/// `orderid` and `oid` both give `order` and `id`.
fn unglued(word: &str) -> Vec<&str> {
    match word.strip_suffix("id") {
        Some("o") => vec!["order", "id"],
        Some("u") => vec!["user", "id"],
        Some(noun)
            if [ORDER, LINE, GLUED]
                .iter()
                .any(|nouns| nouns.contains(&noun.trim_end_matches('s'))) =>
        {
            vec![noun, "id"]
        }
        _ => vec![word],
    }
}

/// The place among `wanted` of the first that the name has.
fn rank(name: &str, wanted: &[&str]) -> Option<usize> {
    let words = words(name);
    wanted.iter().position(|wanted| words.iter().any(|word| word == wanted.trim_end_matches('s')))
}

pub(super) fn has(name: &str, wanted: &[&str]) -> bool {
    rank(name, wanted).is_some()
}

/// What a column points at by its name: `sku` for `sku_id`, `id_sku` and `sku`.
pub(super) fn noun(column: &str) -> Vec<String> {
    let mut words = words(column);
    let is_number = |word: &String| IDENTIFIER.contains(&word.as_str()) || word == "number";
    if words.last().is_some_and(is_number) {
        words.pop();
    } else if words.first().is_some_and(|first| first == "id" || first == "fk") {
        words.remove(0);
    }
    words
}

/// What a table's rows are called: its words, and those again without a filler at their end.
pub(super) fn subjects(table: &str) -> Vec<Vec<String>> {
    let words = words(table);
    let shorter = words
        .split_last()
        .filter(|(last, rest)| FILLER.contains(&last.as_str()) && !rest.is_empty());
    let shorter = shorter.map(|(_, rest)| rest.to_vec());
    [words].into_iter().chain(shorter).collect()
}

/// Whether the table's name has the word for what the column points at.
pub(super) fn mentions(table: &Table, column: &str) -> bool {
    noun(column).last().is_some_and(|noun| has(&table.name.table, &[noun]))
}

pub(super) fn is_identifier(column: &str) -> bool {
    let words = words(column);
    words.last().is_some_and(|last| IDENTIFIER.contains(&last.as_str()))
        || words.first().is_some_and(|first| first == "id")
}

/// 2 for a table that is called after orders, 1 for one that only has such a word, and else 0.
pub(super) fn likeness_to_orders(table: &Table) -> u8 {
    let name = &table.name.table;
    let is_order =
        |words: &Vec<String>| words.last().is_some_and(|last| ORDER.contains(&last.as_str()));
    u8::from(has(name, ORDER))
        + u8::from(subjects(name).iter().any(is_order) && !is_about_payment(name))
}

pub(super) fn is_like_lines(table: &Table) -> bool {
    let glued = |last: &String| {
        ["orderline", "orderitem", "lineitem"].iter().any(|end| last.ends_with(end))
    };
    words(&table.name.table).last().is_some_and(|last| LINE.contains(&last.as_str()) || glued(last))
}

pub(super) fn is_order_number(column: &str) -> bool {
    match words(column).as_slice() {
        [last] => NUMBER.contains(&last.as_str()),
        [first, last] => ORDER.contains(&first.as_str()) && NUMBER.contains(&last.as_str()),
        _ => false,
    }
}

/// How well a column's name fits a line's quantity.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum QuantityName {
    SomethingElse,
    Unknown,
    Vague,
    Clear,
}

pub(super) fn as_quantity(column: &str) -> QuantityName {
    match () {
        () if has(column, MONEY) || has(column, AFTER_SALE) || has(column, VERSION) => {
            QuantityName::SomethingElse
        }
        () if is_identifier(column) || is_order_number(column) && words(column).len() > 1 => {
            QuantityName::SomethingElse
        }
        () if has(column, QUANTITY) => QuantityName::Clear,
        () if has(column, &["amount"]) => QuantityName::Vague,
        () => QuantityName::Unknown,
    }
}

/// The numeric columns that may be a line's quantity, the likeliest first.
pub(super) fn quantities(table: &Table) -> Vec<&Column> {
    let is_named = |column: &&Column| {
        column.of.kind.is_number() && as_quantity(&column.name) >= QuantityName::Vague
    };
    ranked(table.columns.iter().filter(is_named), &[QUANTITY, &["amount"]].concat())
}

fn is_count(column: &str) -> bool {
    !is_identifier(column) && ![MONEY, SETTING, VERSION].iter().any(|other| has(column, other))
}

pub(super) fn is_reserved_stock(column: &str) -> bool {
    is_count(column) && has(column, RESERVED)
}

/// It counts units that are on sale, reserved or sold.
pub(super) fn is_stock(column: &str) -> bool {
    is_count(column) && [ON_SALE, RESERVED, SOLD].iter().any(|kind| has(column, kind))
}

/// The numeric columns that may hold stock: the reserved ones, and then the likeliest first.
pub(super) fn stock_columns(table: &Table) -> Vec<&Column> {
    let may_hold = |column: &&Column| {
        column.of.kind.is_number() && is_count(&column.name) && !has(&column.name, SOLD)
    };
    ranked(table.columns.iter().filter(may_hold), &[RESERVED, ON_SALE].concat())
}

pub(super) fn is_money(column: &str) -> bool {
    has(column, MONEY)
}

pub(super) fn is_version(column: &str) -> bool {
    has(column, VERSION)
}

/// It says whether a row's stock is counted.
pub(super) fn is_tracking_flag(column: &str) -> bool {
    has(column, &["subtract", "tracked", "unlimited", "infinite"])
        || (has(column, &["track", "manage", "managed"])
            && (has(column, ON_SALE) || words(column).len() == 1))
}

pub(super) fn is_deletion_flag(column: &str) -> bool {
    has(column, DELETED)
}

pub(super) fn is_time(column: &Column) -> bool {
    let name = &column.name;
    matches!(column.of.kind, Kind::WallTime { .. } | Kind::Instant { .. })
        || column.of.name.contains("time")
        || name.ends_with("time")
        || (has(name, &["at", "time", "date", "on", "ts", "created", "placed"])
            && !has(name, &["by", "id", "is"]))
}

/// It dates any change of its row.
pub(super) fn is_update_time(column: &str) -> bool {
    words(column).iter().any(|word| {
        ["upd", "modif", "changed", "mtime"].iter().any(|start| word.starts_with(start))
    })
}

/// The columns that may say when an order was placed, the likeliest first.
pub(super) fn placing_times(orders: &Table) -> Vec<&Column> {
    let is_another = |name: &str| {
        is_update_time(name)
            || [PAYMENT, PAID, ENDED, DELETED, &["delivery", "due", "expire"]]
                .iter()
                .any(|kind| has(name, kind))
    };
    ranked(
        orders.columns.iter().filter(|column| is_time(column) && !is_another(&column.name)),
        PLACED,
    )
}

/// Where a cart becomes the order, this says when it did.
pub(super) fn is_checkout_time(column: &str) -> bool {
    has(column, &["checkout", "completed", "submitted"])
        || (has(column, &["order"]) && has(column, &["date"]) && !has(column, ENDED))
}

/// It is a status, if only that of a shipment.
pub(super) fn is_any_status(column: &str) -> bool {
    has(column, STATUS) && !has(column, ABOUT_A_CHANGE)
}

pub(super) fn is_status(column: &str) -> bool {
    is_any_status(column) && !has(column, &["address", "shipping", "billing"])
}

/// It may tell an open order from one that has ended.
pub(super) fn is_about_ending(column: &str) -> bool {
    is_status(column)
        || ((has(column, ENDED) || has(column, DELETED))
            && !has(column, &["type", "user", "id"])
            && !has(column, ABOUT_A_CHANGE))
}

pub(super) fn is_about_payment(name: &str) -> bool {
    has(name, PAYMENT) || has(name, PAID)
}

pub(super) fn is_way_to_pay(column: &str) -> bool {
    is_about_payment(column) && has(column, &["method", "type", "way", "channel", "code"])
}

/// Its name says that it is about something else than whether the order is paid.
pub(super) fn describes_an_order(column: &str) -> bool {
    is_identifier(column)
        || is_way_to_pay(column)
        || [DESCRIPTION, ABOUT_A_CHANGE, MONEY, QUANTITY, VERSION]
            .iter()
            .any(|kind| has(column, kind))
}

/// Whether a status is called paid.
pub(super) fn says_paid(status: &str) -> bool {
    has(status, PAID)
        && !has(status, &["not", "no", "non", "un", "be", "wait", "waiting", "awaiting"])
}

/// It says whether, or when, an order was paid.
pub(super) fn is_payment_flag(column: &Column) -> bool {
    let name = &column.name;
    let is_flag =
        has(name, PAID) || has(name, &["is", "flag"]) || is_status(name) || is_time(column);
    is_about_payment(name) && is_flag && !has(name, &["expire", "expired", "deadline", "due", "by"])
}

pub(super) fn is_secret(column: &str) -> bool {
    has(column, SECRET)
}

/// The columns that have one of these words: first by the earliest word, and then by the shortest name.
fn ranked<'a>(columns: impl Iterator<Item = &'a Column>, wanted: &[&str]) -> Vec<&'a Column> {
    let mut ranked = Vec::from_iter(columns.filter(|column| has(&column.name, wanted)));
    ranked.sort_by_key(|column| (rank(&column.name, wanted), column.name.len()));
    ranked
}
