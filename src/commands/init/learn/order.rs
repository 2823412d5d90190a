//! Finds the row of the order that a person has named, and the columns of its state.

use std::collections::BTreeSet;

use rust_decimal::Decimal;

use super::evidence::{Change, Evidence, RowId, is_binary, is_nothing};
use super::snapshot::Row;
use crate::commands::init::names;
use crate::commands::init::schema::Schema;
use crate::db::schema::Column;

/// A number of this many characters is unlikely to be anything else.
const DISTINCTIVE: usize = 6;
const MOST_STATES: usize = 12;
const LONGEST_STATE: usize = 32;

/// A row that may be the order.
#[derive(Clone, Copy)]
pub(super) struct Candidate {
    pub row: RowId,
    pub key: usize,
    /// The column that has the order's number.
    pub number: usize,
}

/// One for each table in which a column that may name a row has `number` once.
pub(super) fn candidates(
    schema: &Schema,
    rows: &[Vec<Row>],
    number: &str,
    named: Option<usize>,
) -> Vec<Candidate> {
    let of_table = |table: usize| {
        let key = schema.order_key(table)?;
        let find = |(place, column): (usize, &Column)| {
            let is_unique =
                place == key || schema.tables[table].unique_index(&column.name).is_some();
            let is_number = names::is_order_number(&column.name);
            let mut found = (0..rows[table].len())
                .filter(|row| rows[table][*row][place].as_deref() == Some(number));
            let row = found.next().filter(|_| found.next().is_none())?;
            (is_unique || is_number || number.len() >= DISTINCTIVE).then_some((
                (is_number, is_unique),
                row,
                place,
            ))
        };
        let (_, row, number) =
            schema.columns(table).filter_map(find).max_by_key(|(rank, ..)| *rank)?;
        Some(Candidate { row: (table, row), key, number })
    };
    (0..schema.tables.len())
        .filter(|table| named.is_none_or(|named| named == *table))
        .filter_map(of_table)
        .collect()
}

impl Candidate {
    pub fn table(&self) -> usize {
        self.row.0
    }

    /// Its columns at which another table may point.
    pub fn references(&self, schema: &Schema) -> BTreeSet<usize> {
        schema.references(self.table()).chain([self.key, self.number]).collect()
    }

    pub fn is_deleted(&self, evidence: &Evidence<'_>) -> bool {
        evidence.changes[self.table()].deleted.contains(&self.row.1)
    }

    /// The changes that are a state by their name. A time counts only where nothing else does.
    pub fn named_states<'a>(&self, evidence: &Evidence<'a>) -> Vec<Change<'a>> {
        let mut changes = evidence.changed(self.row);
        changes.retain(|change| {
            let name = &change.column.name;
            names::is_about_ending(name) && !names::is_update_time(name) && !names::is_money(name)
        });
        let (times, values): (Vec<_>, Vec<_>) =
            changes.into_iter().partition(|change| evidence.clock(change.new).is_some());
        let values = Vec::from_iter(values.into_iter().filter(is_short));
        if values.is_empty() {
            times.into_iter().filter(|change| is_nothing(change.old)).collect()
        } else {
            values
        }
    }

    /// Where no name tells, a state is a column with few and short values.
    pub fn states<'a>(&self, evidence: &Evidence<'a>) -> Vec<Change<'a>> {
        let named = self.named_states(evidence);
        if !named.is_empty() {
            return named;
        }
        let is_state = |change: &Change<'_>| {
            let name = &change.column.name;
            let is_amount = change
                .delta()
                .is_some_and(|delta| !delta.is_integer() || delta.abs() > Decimal::ONE_THOUSAND);
            change.old.is_some_and(|old| !old.is_empty())
                && is_short(change)
                && evidence.clock(change.new).is_none()
                && evidence.distinct(change.id) <= MOST_STATES
                && !(is_amount
                    || names::is_version(name)
                    || names::is_money(name)
                    || names::is_stock(name)
                    || names::is_secret(name))
        };
        evidence.changed(self.row).into_iter().filter(is_state).collect()
    }

    /// The amounts and the references that the cancel wiped from the order. A refund may need them.
    pub fn erased<'a>(&self, evidence: &Evidence<'a>) -> Vec<Change<'a>> {
        let (states, mut changes) = (self.states(evidence), evidence.changed(self.row));
        changes.retain(|change| {
            let name = &change.column.name;
            let is_flag =
                is_binary(change.old) && !names::is_identifier(name) && !names::is_money(name);
            is_nothing(change.new)
                && !is_nothing(change.old)
                && !(is_flag || names::is_time(change.column) || names::is_any_status(name))
                && states.iter().all(|state| state.id != change.id)
        });
        changes
    }
}

pub(super) fn is_short(change: &Change<'_>) -> bool {
    [change.old, change.new].into_iter().flatten().all(|value| value.len() <= LONGEST_STATE)
}
