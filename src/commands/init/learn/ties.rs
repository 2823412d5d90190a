//! How a row that the cancel changed belongs to the order, or to one of its lines.

use rust_decimal::Decimal;

use super::evidence::{Evidence, RowId, is_nothing, number};
use super::order::Candidate;
use super::snapshot::Row;
use super::sources::Source;
use crate::commands::init::names::{self, QuantityName};
use crate::commands::init::schema::{ColumnId, Support};

/// The order, or one of its lines, as a draft selects it.
pub(super) struct Parent {
    pub row: RowId,
    alias: &'static str,
    /// What follows FROM.
    pub scope: String,
}

/// A column of the row, and the column of its parent that has the same value.
#[derive(Clone, Copy)]
pub(super) struct Pair {
    pub own: usize,
    pub other: usize,
    pub support: Support,
}

pub(super) struct Tie<'a> {
    pub parent: &'a Parent,
    pub pairs: Vec<Pair>,
}

/// A later one tells more surely that a row belongs to its parent.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    /// Both have the same buyer and coupon, say.
    SharedKeys,
    MentionedByParent,
    HasOrdersKey,
    NamedByLine,
    NamedByOrder,
    NamesParent {
        is_preferred: bool,
    },
}

pub(super) struct Ties<'a> {
    evidence: &'a Evidence<'a>,
    pub order: &'a Candidate,
    pub of_order: Parent,
    lines: Vec<Parent>,
}

impl<'a> Ties<'a> {
    pub fn new(evidence: &'a Evidence<'a>, order: &'a Candidate, sources: &[Source]) -> Self {
        let (table, key) =
            (evidence.table_name(order.table()), evidence.name((order.table(), order.key)));
        let of_order = Parent {
            row: order.row,
            alias: "o",
            scope: format!("{table} o WHERE o.{key} IN ({{orders}})"),
        };
        let mut ties = Self { evidence, order, of_order, lines: Vec::new() };
        for source in sources.iter().filter(|source| source.table() != order.table()) {
            let ((cell, other), table, support) = (source.order, source.table(), source.support);
            if support >= Support::Named && cell.step == 0 {
                let tie = Tie {
                    parent: &ties.of_order,
                    pairs: vec![Pair { own: cell.column, other, support }],
                };
                let scope = format!(
                    "{} line WHERE line.{}",
                    evidence.table_name(table),
                    ties.condition(table, &tie)
                );
                ties.lines.extend(source.rows().map(|row| Parent {
                    row,
                    alias: "line",
                    scope: scope.clone(),
                }));
            }
        }
        ties
    }

    pub fn is_line(&self, row: RowId) -> bool {
        self.lines.iter().any(|line| line.row == row)
    }

    /// Of the ways in which a row is tied to the order, the surest.
    pub fn find(&self, table: usize, row: &Row, prefers_lines: bool) -> Option<Tie<'_>> {
        let mut ties = Vec::new();
        for parent in
            [&self.of_order].into_iter().chain(&self.lines).filter(|parent| parent.row.0 != table)
        {
            let mut pairs = self.pairs(table, row, parent);
            ties.extend(pairs.iter().filter_map(|pair| {
                Some((
                    self.strength(table, parent, pair, prefers_lines)?,
                    Tie { parent, pairs: vec![*pair] },
                ))
            }));
            pairs.retain(|pair| pair.support >= Support::Named && parent.row == self.order.row);
            ties.extend(
                (!pairs.is_empty()).then_some((Strength::SharedKeys, Tie { parent, pairs })),
            );
        }
        ties.into_iter().rev().max_by_key(|(strength, _)| *strength).map(|(_, tie)| tie)
    }

    fn strength(
        &self,
        table: usize,
        parent: &Parent,
        pair: &Pair,
        prefers_lines: bool,
    ) -> Option<Strength> {
        let (schema, is_order) = (self.evidence.schema, parent.row == self.order.row);
        let has_parents_key = schema.order_key(parent.row.0) == Some(pair.other)
            || (is_order && pair.other == self.order.number);
        let (is_own_key, is_named) =
            (schema.key(table) == Some(pair.own), pair.support >= Support::Named);
        let is_mentioned =
            names::mentions(&schema.tables[table], &schema.column((parent.row.0, pair.other)).name);
        Some(match (is_named, is_order) {
            (true, _) if has_parents_key => {
                Strength::NamesParent { is_preferred: is_order != prefers_lines }
            }
            (true, true) if is_own_key => Strength::NamedByOrder,
            (true, false) if is_own_key => Strength::NamedByLine,
            (false, true) if has_parents_key && pair.support == Support::Unnamed => {
                Strength::HasOrdersKey
            }
            (false, true) if is_own_key && is_mentioned => Strength::MentionedByParent,
            _ => return None,
        })
    }

    /// The identifying columns in which `row` has the same value as `parent`.
    pub fn pairs(&self, table: usize, row: &Row, parent: &Parent) -> Vec<Pair> {
        let (schema, parent) = (self.evidence.schema, parent.row);
        let is_key = |id: ColumnId| {
            names::is_identifier(&schema.column(id).name) || !schema.targets(id).is_empty()
        };
        let pair = |(own, other): (usize, usize)| {
            let (from, to, value) = ((table, own), (parent.0, other), row[own].as_deref());
            if is_nothing(value) || value != self.evidence.value(parent, other) {
                return None;
            }
            let support = schema.support(from, to).max(schema.support(to, from))?;
            let are_keys = if support >= Support::Named {
                is_key(from) || is_key(to)
            } else {
                is_key(from) && is_key(to)
            };
            are_keys.then_some(Pair { own, other, support })
        };
        (0..row.len())
            .flat_map(|own| schema.columns(parent.0).map(move |(other, _)| (own, other)))
            .filter_map(pair)
            .collect()
    }

    /// Chooses the rows of `table` that are tied in this way to a batch's orders.
    pub fn condition(&self, table: usize, Tie { parent, pairs }: &Tie<'_>) -> String {
        let own = Vec::from_iter(pairs.iter().map(|pair| self.evidence.name((table, pair.own))))
            .join(", ");
        let others =
            Vec::from_iter(pairs.iter().map(|pair| self.column_of(parent, pair.other))).join(", ");
        match pairs[..] {
            [pair] if parent.row == self.order.row && pair.other == self.order.key => {
                format!("{own} IN ({{orders}})")
            }
            [_] => format!("{own} IN (SELECT {others} FROM {})", parent.scope),
            _ => format!("({own}) IN (SELECT {others} FROM {})", parent.scope),
        }
    }

    pub fn column_of(&self, parent: &Parent, column: usize) -> String {
        format!("{}.{}", parent.alias, self.evidence.name((parent.row.0, column)))
    }

    /// The parent's amount of this size, if it has one.
    pub fn amount(&self, parent: &Parent, size: Decimal) -> Option<String> {
        let (place, _) = self.evidence.schema.columns(parent.row.0).find(|(place, column)| {
            let is_amount = names::is_money(&column.name)
                || names::has(&column.name, &["total"])
                || names::as_quantity(&column.name) >= QuantityName::Vague;
            is_amount
                && !names::is_identifier(&column.name)
                && number(column, self.evidence.value(parent.row, *place)) == Some(size)
        })?;
        (size > Decimal::ONE).then(|| self.column_of(parent, place))
    }
}
