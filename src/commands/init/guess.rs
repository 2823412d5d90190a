//! Which tables may hold the orders, their lines and the stock. Each list has the likeliest first.

use std::cmp::Reverse;

use super::joins::JoinTest;
use super::names;
use super::schema::{ColumnId, Schema};
use crate::db::schema::{Column, Table};
use crate::db::{Connection, Result};

/// Only this many tables are tested on their data as the orders.
const MOST_CANDIDATES: usize = 8;

pub(super) struct OrdersGuess {
    pub table: usize,
    pub lines: Vec<LinesGuess>,
}

pub(super) struct LinesGuess {
    pub link: Link,
    pub stock: Vec<StockGuess>,
}

pub(super) struct StockGuess {
    /// One for each column of a unique key of the stock's table.
    pub links: Vec<Link>,
}

#[derive(Clone, Copy)]
pub(super) struct Link {
    pub from: ColumnId,
    pub to: ColumnId,
    pub test: JoinTest,
}

/// `named` is the table that the person has named.
pub(super) async fn orders(
    connection: &mut Connection,
    schema: &Schema,
    named: Option<usize>,
) -> Result<Vec<OrdersGuess>> {
    let likeness = |table: usize| {
        let own = &schema.tables[table];
        let has_status = own.columns.iter().any(|column| names::is_about_ending(&column.name));
        (
            has_status && !names::placing_times(own).is_empty(),
            names::likeness_to_orders(own),
            schema.dependents(table),
        )
    };
    let mut tables = Vec::from_iter(
        (0..schema.tables.len()).filter(|table| named.is_none_or(|named| named == *table)),
    );
    tables.sort_by_cached_key(|table| Reverse((likeness(*table).1 > 0, likeness(*table))));
    let mut guesses = Vec::new();
    for table in tables.into_iter().take(MOST_CANDIDATES) {
        let (lines, (has_state, name, _)) =
            (lines(connection, schema, table).await?, likeness(table));
        if named.is_some() || name > 0 || (has_state && !lines.is_empty()) {
            guesses.push(OrdersGuess { table, lines });
        }
    }
    guesses.sort_by_cached_key(|guess| {
        let (has_state, name, dependents) = likeness(guess.table);
        let lines = guess.lines.first().filter(|lines| !lines.link.test.is_refuted());
        Reverse((name > 0, has_state, lines.map(LinesGuess::has_stock), name, dependents))
    });
    Ok(guesses)
}

async fn lines(
    connection: &mut Connection,
    schema: &Schema,
    orders: usize,
) -> Result<Vec<LinesGuess>> {
    let is_reference = |(place, column): &(usize, &Column)| {
        schema.order_key(orders) == Some(*place)
            || schema.tables[orders].unique_index(&column.name).is_some()
            || names::is_order_number(&column.name)
    };
    let references = Vec::from_iter(
        schema.columns(orders).filter(is_reference).map(|(place, _)| (orders, place)),
    );
    let mut guesses = Vec::new();
    for table in 0..schema.tables.len() {
        if table == orders || names::quantities(&schema.tables[table]).is_empty() {
            continue;
        }
        if let Some(link) = best_link(connection, schema, table, &references).await? {
            guesses
                .push(LinesGuess { link, stock: stock(connection, schema, table, orders).await? });
        }
    }
    let words = names::words(&schema.tables[orders].name.table);
    guesses.sort_by_cached_key(|guess| {
        let table = &schema.tables[guess.link.from.0];
        let shared =
            names::words(&table.name.table).iter().filter(|word| words.contains(word)).count();
        let is_usable = !guess.link.test.is_refuted();
        Reverse((
            is_usable,
            names::is_like_lines(table),
            guess.has_stock(),
            shared,
            Reverse(table.name.table.len()),
        ))
    });
    Ok(guesses)
}

async fn stock(
    connection: &mut Connection,
    schema: &Schema,
    lines: usize,
    orders: usize,
) -> Result<Vec<StockGuess>> {
    let mut guesses = Vec::new();
    for table in stock_tables(schema).filter(|table| ![lines, orders].contains(table)) {
        for key in schema.unique_keys(table) {
            let mut links = Vec::new();
            for column in &key {
                links.extend(best_link(connection, schema, lines, &[(table, *column)]).await?);
            }
            if links.len() == key.len() {
                guesses.push(StockGuess { links });
                break;
            }
        }
    }
    guesses.sort_by_cached_key(|guess| {
        let table = &schema.tables[guess.table()];
        let is_named =
            names::has(&table.name.table, &["stock", "inventory", "sku", "variant", "stockrecord"]);
        Reverse((guess.is_usable(), is_named))
    });
    Ok(guesses)
}

/// The tables that have a column like stock, and that are not about orders.
pub(super) fn stock_tables(schema: &Schema) -> impl Iterator<Item = usize> {
    let is_stock = |table: &Table| {
        let is_a_record = names::has(
            &table.name.table,
            &["log", "history", "movement", "cart", "basket", "subscription", "return"],
        );
        names::likeness_to_orders(table) == 0
            && !is_a_record
            && !names::stock_columns(table).is_empty()
    };
    (0..schema.tables.len()).filter(move |table| is_stock(&schema.tables[*table]))
}

/// Of the table's columns that are named after one of `targets`, the one that the data bears out best.
async fn best_link(
    connection: &mut Connection,
    schema: &Schema,
    table: usize,
    targets: &[ColumnId],
) -> Result<Option<Link>> {
    let mut links = Vec::new();
    for &to in targets {
        for from in schema
            .columns(table)
            .map(|(place, _)| (table, place))
            .filter(|from| schema.is_linked(*from, to))
        {
            links.push(Link { from, to, test: JoinTest::run(connection, schema, from, to).await? });
        }
    }
    Ok(links.into_iter().rev().max_by_key(|link| (link.test, schema.support(link.from, link.to))))
}

/// The other tables whose name differs only in its digits, and whose columns are the same.
pub(super) fn shards(schema: &Schema, table: usize) -> Vec<&str> {
    let shape = |table: &Table| {
        let columns = Vec::from_iter(table.columns.iter().map(|column| column.name.clone()));
        (table.name.table.replace(|c: char| c.is_ascii_digit() || c == '_', ""), columns)
    };
    let own = &schema.tables[table];
    let others =
        schema.tables.iter().filter(|other| other.name != own.name && shape(other) == shape(own));
    others.map(|other| other.name.table.as_str()).collect()
}

impl LinesGuess {
    fn has_stock(&self) -> bool {
        self.stock.first().is_some_and(StockGuess::is_usable)
    }
}

impl StockGuess {
    pub fn table(&self) -> usize {
        self.links.first().map_or(0, |link| link.to.0)
    }

    pub fn is_usable(&self) -> bool {
        self.links.iter().all(|link| !link.test.is_refuted())
    }
}
