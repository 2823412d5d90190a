//! The sets of rows that may be an order's lines, each with the rows that they point at.

use std::collections::{BTreeSet, HashSet};

use super::evidence::{Evidence, RowId, is_nothing};
use super::order::Candidate;
use crate::commands::init::names;
use crate::commands::init::schema::{ColumnId, Support};

/// A table with more rows of one value is no table of lines.
const MOST_LINES: usize = 200;

/// A column of one of a source's tables.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Cell {
    pub step: usize,
    pub column: usize,
}

#[derive(Clone)]
pub(super) struct Source {
    /// The first is the table of the lines, and each other one is joined to an earlier one.
    pub steps: Vec<Step>,
    /// The cell that points at the order, and the order's column that it equals.
    pub order: (Cell, usize),
    pub support: Support,
}

#[derive(Clone)]
pub(super) struct Step {
    pub table: usize,
    /// Its own column, and the cell that this equals.
    pub join: Option<(usize, Cell)>,
    /// Its row for each line.
    pub rows: Vec<Option<usize>>,
}

impl Source {
    pub fn table(&self) -> usize {
        self.steps[0].table
    }

    pub fn lines(&self) -> std::ops::Range<usize> {
        0..self.steps[0].rows.len()
    }

    /// The rows of the table of lines.
    pub fn rows(&self) -> impl Iterator<Item = RowId> {
        self.steps[0].rows.iter().flatten().map(|row| (self.table(), *row))
    }

    pub fn id(&self, cell: Cell) -> ColumnId {
        (self.steps[cell.step].table, cell.column)
    }

    pub fn row(&self, step: usize, line: usize) -> Option<RowId> {
        Some((self.steps[step].table, self.steps[step].rows[line]?))
    }

    pub fn value<'a>(&self, evidence: &Evidence<'a>, cell: Cell, line: usize) -> Option<&'a str> {
        evidence.value(self.row(cell.step, line)?, cell.column)
    }

    pub fn cells(&self, evidence: &Evidence<'_>) -> Vec<Cell> {
        let of_step = |(step, own): (usize, &Step)| {
            evidence.schema.columns(own.table).map(move |(column, _)| Cell { step, column })
        };
        self.steps.iter().enumerate().flat_map(of_step).collect()
    }

    /// The steps that a query needs in order to give these cells for an order.
    pub fn steps_for(&self, cells: impl IntoIterator<Item = Cell>) -> BTreeSet<usize> {
        let way_back = |cell: Cell| {
            std::iter::successors(Some(cell.step), |step| Some(self.steps[*step].join?.1.step))
        };
        cells.into_iter().chain([self.order.0]).flat_map(way_back).collect()
    }

    fn join(&mut self, evidence: &Evidence<'_>, (table, column): ColumnId, to: Cell) {
        let find = |line| {
            let wanted = self.value(evidence, to, line)?;
            evidence.values((table, column)).position(|value| value == Some(wanted))
        };
        let rows = Vec::from_iter(self.lines().map(find));
        if rows.iter().any(Option::is_some) {
            self.steps.push(Step { table, join: Some((column, to)), rows });
        }
    }

    /// Joins each table at which a line points.
    fn with_lookups(mut self, evidence: &Evidence<'_>) -> Self {
        let (schema, own) = (evidence.schema, self.table());
        for (column, _) in schema.columns(own) {
            for &table in schema.targets((own, column)) {
                let key = schema
                    .key(table)
                    .map(|key| (table, key))
                    .filter(|key| schema.is_linked((own, column), *key));
                if let Some(key) = key.filter(|_| self.steps.iter().all(|step| step.table != table))
                {
                    self.join(evidence, key, Cell { step: 0, column });
                }
            }
        }
        self
    }
}

/// The order itself, the rows that point at it, and the rows that point at those.
pub(super) fn all(evidence: &Evidence<'_>, order: &Candidate) -> Vec<Source> {
    let (schema, table) = (evidence.schema, order.table());
    let step = |table, rows: Vec<usize>| Step {
        table,
        join: None,
        rows: rows.into_iter().map(Some).collect(),
    };
    let own = (Cell { step: 0, column: order.key }, order.key);
    let mut sources = vec![Source {
        steps: vec![step(table, vec![order.row.1])],
        order: own,
        support: Support::Declared,
    }];
    let mut references = order.references(schema);
    references.extend(
        schema
            .columns(table)
            .filter(|(_, column)| names::is_order_number(&column.name))
            .map(|(place, _)| place),
    );
    for reference in references.into_iter().map(|column| (table, column)) {
        for (link, rows, support) in children(evidence, reference, &[order.row.1]) {
            let cell = Cell { step: 0, column: link.1 };
            let mut source = Source {
                steps: vec![step(link.0, rows.clone())],
                order: (cell, reference.1),
                support,
            };
            source.join(evidence, reference, cell);
            sources.push(source);
            let Some(key) =
                schema.key(link.0).filter(|key| support >= Support::Named && *key != link.1)
            else {
                continue;
            };
            for (inner, rows, inner_support) in children(evidence, (link.0, key), &rows) {
                if inner_support >= Support::Named && inner.0 != table {
                    let cell = Cell { step: 1, column: link.1 };
                    let support = support.min(inner_support);
                    let mut source = Source {
                        steps: vec![step(inner.0, rows)],
                        order: (cell, reference.1),
                        support,
                    };
                    source.join(evidence, (link.0, key), Cell { step: 0, column: inner.1 });
                    source.join(evidence, reference, cell);
                    sources.push(source);
                }
            }
        }
    }
    sources.into_iter().map(|source| source.with_lookups(evidence)).collect()
}

/// Each column of another table that has the value of `parent` in one of these rows, with the rows
/// in which it does.
fn children(
    evidence: &Evidence<'_>,
    parent: ColumnId,
    rows: &[usize],
) -> Vec<(ColumnId, Vec<usize>, Support)> {
    let schema = evidence.schema;
    let wanted = rows.iter().filter_map(|row| evidence.value((parent.0, *row), parent.1));
    let wanted = HashSet::<_>::from_iter(wanted.filter(|value| !value.is_empty()));
    let child = |id: ColumnId| {
        let support = support(evidence, id, parent)?;
        let found = evidence
            .values(id)
            .enumerate()
            .filter(|(_, value)| value.is_some_and(|value| wanted.contains(value)));
        let rows = Vec::from_iter(found.map(|(row, _)| row));
        (1..=MOST_LINES)
            .contains(&rows.len())
            .then(|| (id, rows, tested(evidence, id, parent, support)))
    };
    let others = (0..schema.tables.len()).filter(|table| *table != parent.0);
    others
        .flat_map(|table| schema.columns(table).map(move |(column, _)| (table, column)))
        .filter_map(child)
        .collect()
}

/// A column that is called a quantity or an amount of money holds no key.
pub(super) fn support(evidence: &Evidence<'_>, from: ColumnId, to: ColumnId) -> Option<Support> {
    let name = &evidence.schema.column(from).name;
    let is_amount = !names::is_identifier(name)
        && (names::is_money(name) || names::is_stock(name) || names::is_status(name));
    evidence.schema.support(from, to).filter(|support| *support >= Support::Named || !is_amount)
}

/// A link that no name supports is contradicted unless nearly all of its values are found.
pub(super) fn tested(
    evidence: &Evidence<'_>,
    from: ColumnId,
    to: ColumnId,
    support: Support,
) -> Support {
    if support != Support::Unnamed {
        return support;
    }
    let (own, known) = (
        evidence.values(from).filter(|value| !is_nothing(*value)),
        HashSet::<_>::from_iter(evidence.values(to)),
    );
    let own = HashSet::<_>::from_iter(own);
    if own.intersection(&known).count() * 10 >= own.len() * 9 {
        support
    } else {
        Support::Contradicted
    }
}
