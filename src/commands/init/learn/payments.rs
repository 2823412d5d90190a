//! Looks in the tables of payments for a sign that an order in the unpaid state has been paid.

use std::collections::{BTreeSet, HashSet};

use super::evidence::Evidence;
use super::order::Candidate;
use crate::commands::init::names;
use crate::commands::init::schema::{ColumnId, Schema};
use crate::commands::init::text::listed;

const MOST_ORDERS: usize = 500;

/// A column of the table at hand, and the one of the next table that it equals.
type Hop = (ColumnId, ColumnId);

/// `rows` are the orders in the same state. It is a doubt if their payments are not all alike.
pub(super) fn doubt(evidence: &Evidence<'_>, order: &Candidate, rows: &[usize]) -> Option<String> {
    let (schema, orders) = (evidence.schema, order.table());
    let is_about_payments = |table: &usize| {
        let name = &schema.tables[*table].name.table;
        *table != orders
            && (names::is_about_payment(name)
                || names::words(name).last().is_some_and(|last| last == "transaction"))
    };
    let differs = |table: &usize| {
        ways(schema, order, *table).iter().any(|way| {
            let states = rows.iter().take(MOST_ORDERS).map(|row| states(evidence, way, *row));
            HashSet::<_>::from_iter(states).len() > 1
        })
    };
    let tables = Vec::from_iter((0..schema.tables.len()).filter(is_about_payments).filter(differs));
    let tables = tables.iter().map(|table| schema.tables[*table].name.to_string());
    (tables.len() > 0).then(|| {
        format!("other orders in this state have other payments in {}. If one of those is paid, add a NOT EXISTS that leaves it out.", listed(tables))
    })
}

/// From an order to its payments: directly, or else through a table that points at both.
fn ways(schema: &Schema, order: &Candidate, payments: usize) -> Vec<Vec<Hop>> {
    let pointing = |table: usize, to: ColumnId| {
        let columns = schema.columns(table).map(move |(column, _)| (table, column));
        columns.filter(move |from| schema.is_linked(*from, to))
    };
    let references = order.references(schema);
    let down = |table: usize| {
        let references = references.iter().map(|column| (order.table(), *column));
        Vec::from_iter(references.flat_map(|to| pointing(table, to).map(move |from| (to, from))))
    };
    let up = |table: usize| {
        let key = schema.key(payments).map(|key| (payments, key));
        Vec::from_iter(
            key.into_iter().flat_map(|to| pointing(table, to).map(move |from| (from, to))),
        )
    };
    let direct =
        Vec::from_iter(down(payments).into_iter().chain(up(order.table())).map(|hop| vec![hop]));
    if !direct.is_empty() {
        return direct;
    }
    let mut ways = Vec::new();
    for between in
        (0..schema.tables.len()).filter(|table| ![order.table(), payments].contains(table))
    {
        for second in up(between) {
            ways.extend(down(between).into_iter().map(|first| vec![first, second]));
        }
    }
    ways
}

/// What the payments of one order say of their status and their method.
fn states<'a>(
    evidence: &Evidence<'a>,
    way: &[Hop],
    order: usize,
) -> BTreeSet<Vec<Option<&'a str>>> {
    let (mut table, mut rows) = (0, vec![order]);
    for (from, to) in way {
        let wanted =
            Vec::from_iter(rows.iter().filter_map(|row| evidence.value((from.0, *row), from.1)));
        let found = evidence
            .values(*to)
            .enumerate()
            .filter(|(_, value)| value.is_some_and(|value| wanted.contains(&value)));
        (table, rows) = (to.0, found.map(|(row, _)| row).collect());
    }
    let tells = |name: &str| names::is_status(name) || names::has(name, &["method", "paid"]);
    let columns = Vec::from_iter(
        evidence
            .schema
            .columns(table)
            .filter(|(_, column)| tells(&column.name))
            .map(|(place, _)| place),
    );
    let state = |row| columns.iter().map(|column| evidence.value((table, row), *column)).collect();
    rows.into_iter().map(state).collect()
}
