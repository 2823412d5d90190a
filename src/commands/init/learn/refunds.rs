//! Drafts `on_close` from the changes that are neither the order's state nor its stock. Each is a
//! comment, since one order cannot show when a statement applies.

use std::collections::HashSet;

use rust_decimal::Decimal;

use super::entries::Stock;
use super::evidence::{Change, Clock, Evidence, RowId, is_binary, is_nothing, number};
use super::snapshot::Row;
use super::ties::{Tie, Ties};
use crate::commands::init::names::{self, QuantityName};
use crate::commands::init::schema::Support;
use crate::commands::init::text::{Text, equals, listed, quoted};
use crate::commands::page::count;
use crate::db::schema::Column;

const MOST_STATEMENTS: usize = 5;

pub(super) struct Refunds<'a> {
    pub evidence: &'a Evidence<'a>,
    pub ties: Ties<'a>,
    pub stock: &'a Stock<'a>,
    /// How `{now}` is written.
    pub clock: Option<Clock>,
}

struct Statement {
    sql: String,
    /// It also chooses rows that the shop left alone.
    is_too_wide: bool,
}

impl Refunds<'_> {
    pub fn write(&self, text: &mut Text) {
        let mut list = Text::default();
        (0..self.evidence.changes.len()).for_each(|table| self.of_table(&mut list, table));
        self.erasure(&mut list);
        if list.toml.is_empty() {
            return text.note(
                "The cancel changed no other row. An order with a coupon or points may show more.",
            );
        }
        text.note(
            "The cancel changed these rows too. Keep the statements that a close must run, such as those for coupons and \
             points. A number or a text in them may hold for this one order alone. List the rows that a checkout may hold \
             in on_close_locks.",
        );
        text.toml += &format!("# on_close = [\n{}# ]\n", list.toml);
    }

    /// It comes last, since the other statements may read what it erases.
    fn erasure(&self, list: &mut Text) {
        let (evidence, order) = (self.evidence, self.ties.order);
        let assignment = |change: &Change<'_>| {
            format!(
                "{} = {}",
                evidence.name(change.id),
                evidence.dialect.literal(change.new, &change.column.of)
            )
        };
        let assignments = Vec::from_iter(order.erased(evidence).iter().map(assignment)).join(", ");
        if !assignments.is_empty() {
            let (table, key) =
                (evidence.table_name(order.table()), evidence.name((order.table(), order.key)));
            list.item("# The order itself lost these values. Keep this last, and only if nothing needs them later.");
            list.toml += &format!(
                "#   {},\n",
                quoted(&format!("UPDATE {table} SET {assignments} WHERE {key} IN ({{orders}})"))
            );
        }
    }

    fn of_table(&self, list: &mut Text, table: usize) {
        let changes = &self.evidence.changes[table];
        let updates =
            changes.updated.keys().map(|row| ((table, *row), self.other_changes((table, *row))));
        let updates = Vec::from_iter(updates.filter(|(_, changes)| !changes.is_empty()));
        let columns =
            updates.iter().flat_map(|(_, changes)| changes).map(|change| &change.column.name);
        let kinds: [(String, Vec<_>); 3] = [
            (
                format!("changed in {}", listed(distinct(columns))),
                updates.iter().map(|(row, changes)| self.update(*row, changes)).collect(),
            ),
            ("added".into(), changes.inserted.iter().map(|row| self.insert(table, row)).collect()),
            (
                "deleted".into(),
                changes.deleted.iter().map(|row| self.delete((table, *row))).collect(),
            ),
        ];
        for (verb, rows) in kinds.into_iter().filter(|(_, rows)| !rows.is_empty()) {
            let statements = Vec::from_iter(rows.iter().flatten());
            let texts = Vec::from_iter(distinct(statements.iter().map(|statement| &statement.sql)));
            let mut remark = String::from(match texts.len() {
                0 => ", with no tie to the order.",
                1 => ".",
                _ => {
                    ". These differ from row to row, so they may fit this order alone. If so, write one for all."
                }
            });
            if statements.iter().any(|statement| statement.is_too_wide) {
                remark += " This chooses others too, which the shop left alone, so narrow it.";
            }
            list.item(&format!(
                "# {}: {} {verb}{remark}",
                self.evidence.schema.tables[table].name,
                count(rows.len(), "row")
            ));
            for sql in texts.into_iter().take(MOST_STATEMENTS) {
                list.toml += &format!("#   {},\n", quoted(sql));
            }
        }
    }

    fn other_changes(&self, row: RowId) -> Vec<Change<'_>> {
        let mut changes = self.evidence.changed(row);
        let is_stock_row =
            self.stock.entries.iter().any(|entry| entry.rows().any(|own| own == row));
        changes.retain(|change| {
            let is_restored =
                is_stock_row && self.evidence.routine_assignment(change, self.clock).is_some();
            row != self.ties.of_order.row && !is_restored && !self.stock.covers(row, change.id.1)
        });
        changes
    }

    fn update(&self, row: RowId, changes: &[Change<'_>]) -> Option<Statement> {
        let (evidence, table) = (self.evidence, row.0);
        let Some(tie) = self.ties.find(table, &evidence.before[table][row.1], false) else {
            return self.counter(row, changes);
        };
        let is_state = |change: &&Change<'_>| {
            names::is_status(&change.column.name)
                || (is_binary(change.old) && is_binary(change.new))
        };
        let assignment = |change: &Change<'_>| {
            let name = evidence.name(change.id);
            if let Some(routine) = evidence.routine_assignment(change, self.clock) {
                return Some(routine);
            } else if evidence.clock(change.new).is_some() {
                return None;
            }
            if let Some(other) = self.copied_quantity(row, change) {
                return Some(format!("{name} = {other}"));
            }
            let is_constant =
                is_state(&change) || (self.ties.is_line(row) && is_nothing(change.new));
            match change.delta().filter(|_| !is_constant) {
                Some(delta) => {
                    self.total(change, &tie).or(Some(format!("{name} = {name} + ({delta})")))
                }
                None => Some(format!("{name} = {}", evidence.literal(change.column, change.new)?)),
            }
        };
        let assignments = Vec::from_iter(changes.iter().filter_map(assignment)).join(", ");
        let states = Vec::from_iter(changes.iter().filter(is_state));
        let tests = states
            .iter()
            .map(|state| format!(" AND {}", equals(evidence.dialect, state.column, state.old)));
        let (name, chosen) = (evidence.table_name(table), self.ties.condition(table, &tie));
        (!assignments.is_empty()).then(|| Statement {
            sql: format!(
                "UPDATE {name} SET {assignments} WHERE {chosen}{}",
                String::from_iter(tests)
            ),
            is_too_wide: self.has_unchanged_like(row, &tie, &states),
        })
    }

    /// The line's own quantity, if the cancel has copied that to this column.
    fn copied_quantity(&self, row: RowId, change: &Change<'_>) -> Option<String> {
        let (evidence, new) = (self.evidence, number(change.column, change.new)?);
        let is_source = |(place, column): &(usize, &Column)| {
            names::as_quantity(&column.name) == QuantityName::Clear
                && number(column, evidence.value(row, *place)) == Some(new)
        };
        let (place, _) = evidence.schema.columns(row.0).find(is_source)?;
        (self.ties.is_line(row) && new > Decimal::ONE).then(|| evidence.name((row.0, place)))
    }

    /// A row without a tie may still count orders, or add up their totals.
    fn counter(&self, row: RowId, changes: &[Change<'_>]) -> Option<Statement> {
        let (evidence, tie) =
            (self.evidence, Tie { parent: &self.ties.of_order, pairs: Vec::new() });
        let is_count = |change: &&Change<'_>| {
            !names::is_status(&change.column.name)
                && !names::is_version(&change.column.name)
                && evidence.clock(change.new).is_none()
        };
        let totals = Vec::from_iter(
            changes.iter().filter(is_count).filter_map(|change| self.total(change, &tie)),
        )
        .join(", ");
        let key = (row.0, evidence.schema.key(row.0)?);
        let value = evidence.literal(evidence.schema.column(key), evidence.value(row, key.1))?;
        let sql = format!(
            "UPDATE {} SET {totals} WHERE {} = {value}",
            evidence.table_name(row.0),
            evidence.name(key)
        );
        (!totals.is_empty()).then_some(Statement { sql, is_too_wide: false })
    }

    /// The assignment for a column that moved by one of the parent's amounts, or by 1.
    fn total(&self, change: &Change<'_>, Tie { parent, pairs }: &Tie<'_>) -> Option<String> {
        let (evidence, table, delta) = (self.evidence, change.id.0, change.delta()?);
        let total = match self.ties.amount(parent, delta.abs()) {
            Some(amount) => format!("SUM({amount})"),
            None => (delta.abs() == Decimal::ONE).then(|| "COUNT(*)".into())?,
        };
        let tests = String::from_iter(pairs.iter().map(|pair| {
            let other = self.ties.column_of(parent, pair.other);
            format!(
                " AND {other} = {}.{}",
                evidence.table_name(table),
                evidence.name((table, pair.own))
            )
        }));
        let (name, sign) =
            (evidence.name(change.id), if delta > Decimal::ZERO { '+' } else { '-' });
        Some(format!("{name} = {name} {sign} (SELECT {total} FROM {}{tests})", parent.scope))
    }

    fn insert(&self, table: usize, row: &Row) -> Option<Statement> {
        let (evidence, Tie { parent, pairs: tying }) =
            (self.evidence, self.ties.find(table, row, true)?);
        let mut pairs = self.ties.pairs(table, row, parent);
        // Two small ids are often equal by chance.
        pairs.retain(|pair| {
            pair.support >= Support::Named
                || row[pair.own].as_ref().is_some_and(|value| value.len() > 1)
        });
        pairs.extend(tying);
        let value = |(place, column): (usize, &Column)| {
            let value =
                Some(row[place].as_deref().filter(|_| evidence.schema.key(table) != Some(place))?);
            let own = pairs
                .iter()
                .filter(|pair| pair.own == place && pair.support > Support::Contradicted);
            let is_amount = !names::is_identifier(&column.name)
                && !names::is_status(&column.name)
                && !names::has(&column.name, &["type"]);
            let value = match (own.rev().max_by_key(|pair| pair.support), evidence.clock(value)) {
                (Some(pair), _) => self.ties.column_of(parent, pair.other),
                (None, Some(clock)) => (Some(clock) == self.clock).then(|| "{now}".to_owned())?,
                (None, None) => number(column, value)
                    .filter(|_| is_amount)
                    .and_then(|size| self.ties.amount(parent, size))
                    .or_else(|| evidence.literal(column, value))?,
            };
            Some((evidence.name((table, place)), value))
        };
        let (columns, values): (Vec<_>, Vec<_>) =
            evidence.schema.columns(table).filter_map(value).unzip();
        let (name, columns, values) =
            (evidence.table_name(table), columns.join(", "), values.join(", "));
        let sql = format!("INSERT INTO {name} ({columns}) SELECT {values} FROM {}", parent.scope);
        Some(Statement { sql, is_too_wide: false })
    }

    fn delete(&self, row: RowId) -> Option<Statement> {
        let tie = self.ties.find(row.0, &self.evidence.before[row.0][row.1], false)?;
        let sql = format!(
            "DELETE FROM {} WHERE {}",
            self.evidence.table_name(row.0),
            self.ties.condition(row.0, &tie)
        );
        Some(Statement { sql, is_too_wide: self.has_unchanged_like(row, &tie, &[]) })
    }

    /// Whether a row with the same tie and the same states stayed as it was.
    fn has_unchanged_like(
        &self,
        (table, row): RowId,
        tie: &Tie<'_>,
        states: &[&Change<'_>],
    ) -> bool {
        let (rows, changes) = (&self.evidence.before[table], &self.evidence.changes[table]);
        let columns =
            tie.pairs.iter().map(|pair| pair.own).chain(states.iter().map(|state| state.id.1));
        (0..rows.len()).any(|other| {
            columns.clone().all(|column| rows[other][column] == rows[row][column])
                && !changes.updated.contains_key(&other)
                && !changes.deleted.contains(&other)
        })
    }
}

/// Each once, in the order in which they come.
fn distinct<T: Clone + Eq + std::hash::Hash>(
    items: impl Iterator<Item = T>,
) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.filter(move |item| seen.insert(item.clone()))
}
