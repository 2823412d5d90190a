//! Drafts `on_close` from the changes that are neither the order's state nor its stock. Each is a
//! comment, since one order cannot show when a statement applies.

use std::collections::HashSet;

use rust_decimal::Decimal;

use super::entries::Stock;
use super::evidence::{Change, Clock, Evidence, RowId, is_binary, is_nothing, number};
use super::order::Candidate;
use super::snapshot::Row;
use super::sources::Source;
use crate::commands::init::names::{self, QuantityName};
use crate::commands::init::schema::{ColumnId, Support};
use crate::commands::init::text::{Text, equals, listed, quoted};
use crate::commands::page::count;
use crate::db::schema::Column;

const MOST_STATEMENTS: usize = 5;

pub(super) struct Refunds<'a> {
    pub evidence: &'a Evidence<'a>,
    pub order: &'a Candidate,
    pub sources: &'a [Source],
    pub stock: &'a Stock<'a>,
    /// How `{now}` is written.
    pub clock: Option<Clock>,
}

/// The order, or one of its lines, as a draft selects it.
#[derive(Clone)]
struct Parent {
    row: RowId,
    alias: &'static str,
    /// What follows FROM.
    scope: String,
}

/// The columns in which a row equals its parent: its own, and the parent's.
struct Tie {
    parent: Parent,
    columns: Vec<(usize, usize)>,
}

impl Refunds<'_> {
    pub fn write(&self, text: &mut Text) {
        let drafts =
            Vec::from_iter((0..self.evidence.changes.len()).flat_map(|table| self.of_table(table)));
        if drafts.is_empty() {
            return text.note(
                "The cancel changed no other row. An order with a coupon or points may show more.",
            );
        }
        text.note("The cancel changed these rows too. Keep the statements that a close must run, such as those for coupons and points, and list the rows that a checkout may hold in on_close_locks.");
        text.toml += "# on_close = [\n";
        for (summary, statements) in drafts {
            text.item(&format!("# {summary}"));
            statements
                .iter()
                .for_each(|statement| text.toml += &format!("#   {},\n", quoted(statement)));
        }
        text.toml += "# ]\n";
    }

    /// For each kind of change, its summary and its statements.
    fn of_table(&self, table: usize) -> Vec<(String, Vec<String>)> {
        let (evidence, changes) = (self.evidence, &self.evidence.changes[table]);
        let updates =
            changes.updated.keys().map(|row| ((table, *row), self.other_changes((table, *row))));
        let updates = Vec::from_iter(updates.filter(|(_, changes)| !changes.is_empty()));
        let columns = updates
            .iter()
            .flat_map(|(_, changes)| changes.iter().map(|change| &change.column.name));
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
        let draft = |(verb, statements): (String, Vec<Option<String>>)| {
            let mut summary = format!(
                "{}: {} {verb}",
                evidence.schema.tables[table].name,
                count(statements.len(), "row")
            );
            summary += if statements.iter().any(Option::is_some) {
                "."
            } else {
                ", with no tie to the order."
            };
            (summary, distinct(statements.into_iter().flatten()).take(MOST_STATEMENTS).collect())
        };
        kinds.into_iter().filter(|(_, statements)| !statements.is_empty()).map(draft).collect()
    }

    fn other_changes(&self, row: RowId) -> Vec<Change<'_>> {
        let mut changes = self.evidence.changed(row);
        let is_stock_row =
            self.stock.entries.iter().any(|entry| entry.rows().any(|own| own == row));
        changes.retain(|change| {
            let is_restored =
                is_stock_row && self.evidence.routine_assignment(change, self.clock).is_some();
            row != self.order.row && !is_restored && !self.stock.covers(row, change.id.1)
        });
        changes
    }

    /// The order comes first.
    fn parents(&self) -> Vec<Parent> {
        let (evidence, order) = (self.evidence, self.order);
        let scope = format!(
            "{} o WHERE o.{} IN ({{orders}})",
            evidence.table_name(order.table()),
            evidence.name((order.table(), order.key))
        );
        let mut parents = vec![Parent { row: order.row, alias: "o", scope }];
        for source in self.sources[1..]
            .iter()
            .filter(|source| source.support >= Support::Named && source.order.0.step == 0)
        {
            let tie = Tie {
                parent: parents[0].clone(),
                columns: vec![(source.order.0.column, source.order.1)],
            };
            let scope = format!(
                "{} line WHERE line.{}",
                evidence.table_name(source.table()),
                self.condition(source.table(), &tie)
            );
            parents.extend(source.rows().map(|row| Parent {
                row,
                alias: "line",
                scope: scope.clone(),
            }));
        }
        parents
    }

    /// Of the ways in which a row is tied to the order, the narrowest.
    fn tie(&self, table: usize, row: &Row, prefers_lines: bool) -> Option<Tie> {
        let schema = self.evidence.schema;
        let mut ties = Vec::new();
        for parent in self.parents().into_iter().filter(|parent| parent.row.0 != table) {
            let is_order = parent.row == self.order.row;
            let mut shared = Vec::new();
            for (own, other, support) in self.equal_keys(table, row, parent.row) {
                let names_parent = schema.order_key(parent.row.0) == Some(other)
                    || (is_order && other == self.order.number);
                let is_named = support >= Support::Named;
                let rank = match (names_parent, schema.key(table) == Some(own)) {
                    (true, _) if is_named => 6 + u8::from(is_order != prefers_lines),
                    (_, true) if is_named => 4 + u8::from(is_order),
                    (true, _) if is_order && support == Support::Unnamed => 3,
                    (_, true)
                        if is_order
                            && names::mentions(
                                &schema.tables[table],
                                &schema.column((parent.row.0, other)).name,
                            ) =>
                    {
                        2
                    }
                    _ => 0,
                };
                shared.extend((is_named && is_order).then_some((own, other)));
                ties.extend(
                    (rank > 0).then(|| {
                        (rank, Tie { parent: parent.clone(), columns: vec![(own, other)] })
                    }),
                );
            }
            ties.extend((!shared.is_empty()).then_some((1, Tie { parent, columns: shared })));
        }
        ties.into_iter().rev().max_by_key(|(rank, _)| *rank).map(|(_, tie)| tie)
    }

    /// The pairs of identifying columns in which `row` has the same value as `parent`.
    fn equal_keys(&self, table: usize, row: &Row, parent: RowId) -> Vec<(usize, usize, Support)> {
        let schema = self.evidence.schema;
        let is_key = |id: ColumnId| {
            names::is_identifier(&schema.column(id).name) || !schema.targets(id).is_empty()
        };
        let pair = |(own, other): (usize, usize)| {
            let (from, to, value) = ((table, own), (parent.0, other), row[own].as_deref());
            let is_equal = !is_nothing(value)
                && value == self.evidence.value(parent, other)
                && (is_key(from) || is_key(to));
            let support =
                is_equal.then(|| schema.support(from, to).max(schema.support(to, from)))??;
            (support >= Support::Named || (is_key(from) && is_key(to)))
                .then_some((own, other, support))
        };
        (0..row.len())
            .flat_map(|own| schema.columns(parent.0).map(move |(other, _)| (own, other)))
            .filter_map(pair)
            .collect()
    }

    fn condition(&self, table: usize, Tie { parent, columns }: &Tie) -> String {
        let own = Vec::from_iter(columns.iter().map(|(own, _)| self.evidence.name((table, *own))))
            .join(", ");
        let others =
            Vec::from_iter(columns.iter().map(|(_, other)| self.column_of(parent, *other)))
                .join(", ");
        match columns[..] {
            [(_, other)] if parent.row == self.order.row && other == self.order.key => {
                format!("{own} IN ({{orders}})")
            }
            [_] => format!("{own} IN (SELECT {others} FROM {})", parent.scope),
            _ => format!("({own}) IN (SELECT {others} FROM {})", parent.scope),
        }
    }

    fn column_of(&self, parent: &Parent, column: usize) -> String {
        format!("{}.{}", parent.alias, self.evidence.name((parent.row.0, column)))
    }

    /// The parent's amount of this size, if it has one.
    fn amount(&self, parent: &Parent, size: Decimal) -> Option<String> {
        let columns = self.evidence.schema.columns(parent.row.0).filter(|(place, column)| {
            let is_amount = names::is_money(&column.name)
                || names::has(&column.name, &["total"])
                || names::as_quantity(&column.name) >= QuantityName::Vague;
            is_amount
                && !names::is_identifier(&column.name)
                && number(column, self.evidence.value(parent.row, *place)) == Some(size)
        });
        columns
            .map(|(place, _)| self.column_of(parent, place))
            .next()
            .filter(|_| size > Decimal::ONE)
    }

    fn update(&self, row: RowId, changes: &[Change<'_>]) -> Option<String> {
        let (evidence, table) = (self.evidence, self.evidence.table_name(row.0));
        let tie = self.tie(row.0, &evidence.before[row.0][row.1], false);
        // A row without a tie may still be a counter of orders, or of their totals.
        let parent = tie
            .as_ref()
            .map(|tie| tie.parent.clone())
            .or_else(|| self.parents().into_iter().next())?;
        let columns = tie.iter().flat_map(|tie| &tie.columns);
        let per_row = columns.map(|(own, other)| {
            format!(
                " AND {} = {table}.{}",
                self.column_of(&parent, *other),
                evidence.name((row.0, *own))
            )
        });
        let scope = format!("{}{}", parent.scope, String::from_iter(per_row));
        let (mut assignments, mut tests, mut is_counter) = (Vec::new(), Vec::new(), false);
        let is_owned = self.parents().iter().any(|parent| parent.row == row);
        for change in changes {
            let name = evidence.name(change.id);
            let is_state = names::is_status(&change.column.name)
                || (is_binary(change.old) && is_binary(change.new) && tie.is_some());
            let delta = change.delta().filter(|_| {
                !(is_state || (is_owned && is_nothing(change.new)))
                    && evidence.clock(change.new).is_none()
            });
            let total = delta.and_then(|delta| {
                let sum = self.amount(&parent, delta.abs()).map(|amount| format!("SUM({amount})"));
                let sum = sum.or((delta.abs() == Decimal::ONE).then(|| "COUNT(*)".into()))?;
                Some(format!(
                    "{name} = {name} {} (SELECT {sum} FROM {scope})",
                    if delta > Decimal::ZERO { '+' } else { '-' }
                ))
            });
            let routine = evidence.routine_assignment(change, self.clock);
            is_counter |= total.is_some() && routine.is_none();
            let constant = evidence
                .literal(change.column, change.new)
                .filter(|_| evidence.clock(change.new).is_none() && tie.is_some());
            let unknown =
                delta.filter(|_| tie.is_some()).map(|delta| format!("{name} = {name} + ({delta})"));
            assignments.extend(
                routine.or(total).or(unknown).or(constant.map(|value| format!("{name} = {value}"))),
            );
            tests.extend(is_state.then(|| equals(evidence.dialect, change.column, change.old)));
        }
        let chosen = match &tie {
            Some(tie) => self.condition(row.0, tie),
            None => {
                let key = evidence.schema.key(row.0).filter(|_| is_counter)?;
                let value = evidence
                    .literal(evidence.schema.column((row.0, key)), evidence.value(row, key))?;
                format!("{} = {value}", evidence.name((row.0, key)))
            }
        };
        tests.insert(0, chosen);
        (!assignments.is_empty()).then(|| {
            format!("UPDATE {table} SET {} WHERE {}", assignments.join(", "), tests.join(" AND "))
        })
    }

    fn insert(&self, table: usize, row: &Row) -> Option<String> {
        let (evidence, parent) = (self.evidence, self.tie(table, row, true)?.parent);
        let keys = self.equal_keys(table, row, parent.row);
        let value = |(place, column): (usize, &Column)| {
            let value =
                Some(row[place].as_deref().filter(|_| evidence.schema.key(table) != Some(place))?);
            let key = keys
                .iter()
                .filter(|(own, _, support)| *own == place && *support > Support::Contradicted)
                .rev()
                .max_by_key(|(.., support)| *support);
            let is_amount = !names::is_identifier(&column.name)
                && !names::is_status(&column.name)
                && !names::has(&column.name, &["type"]);
            let value = match (key, evidence.clock(value)) {
                (Some((_, other, _)), _) => self.column_of(&parent, *other),
                (None, Some(clock)) => (Some(clock) == self.clock).then(|| "{now}".to_owned())?,
                (None, None) => number(column, value)
                    .filter(|_| is_amount)
                    .and_then(|size| self.amount(&parent, size))
                    .or_else(|| evidence.literal(column, value))?,
            };
            Some((evidence.name((table, place)), value))
        };
        let (columns, values): (Vec<_>, Vec<_>) =
            evidence.schema.columns(table).filter_map(value).unzip();
        Some(format!(
            "INSERT INTO {} ({}) SELECT {} FROM {}",
            evidence.table_name(table),
            columns.join(", "),
            values.join(", "),
            parent.scope
        ))
    }

    fn delete(&self, row: RowId) -> Option<String> {
        let tie = self.tie(row.0, &self.evidence.before[row.0][row.1], false)?;
        Some(format!(
            "DELETE FROM {} WHERE {}",
            self.evidence.table_name(row.0),
            self.condition(row.0, &tie)
        ))
    }
}

/// Each once, in the order in which they come.
fn distinct<T: Clone + Eq + std::hash::Hash>(
    items: impl Iterator<Item = T>,
) -> impl Iterator<Item = T> {
    let mut seen = HashSet::new();
    items.filter(move |item| seen.insert(item.clone()))
}
