//! Finds each way in which a line's quantity explains how far a column moved.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::rc::Rc;

use rust_decimal::Decimal;

use super::evidence::{Change, Evidence, RowId, is_nothing, number};
use super::sources::{self, Cell, Source};
use crate::commands::init::names::{self, QuantityName};
use crate::commands::init::schema::{ColumnId, Support};

/// This many of a line's columns are tried for each column of a key.
const MOST_CELLS: usize = 6;

/// By how much each row of a column moved.
pub(super) type Moves = BTreeMap<usize, Decimal>;

/// A column of a stock table, and the cell that it equals.
pub(super) type Link = (usize, Cell);

/// How a line finds its rows in a table.
pub(super) struct Path {
    pub table: usize,
    pub links: Vec<Link>,
    /// The columns whose link shows only that they are 0, as the line's cell is by chance.
    pub zeros: Vec<usize>,
    /// A unique index has just these columns.
    pub is_unique: bool,
    pub support: Support,
    /// The rows that each line finds. It is `None` for a line that names none.
    pub rows: Vec<Option<Vec<usize>>>,
}

#[derive(Clone)]
pub(super) struct Fit<'a> {
    pub source: &'a Source,
    pub quantity: Cell,
    pub path: Rc<Path>,
    pub column: ColumnId,
    /// The rows that it explains.
    pub moves: Moves,
    /// The lines whose rows moved, and those whose rows stayed as they were.
    pub moved_lines: Vec<usize>,
    pub unmoved_lines: Vec<usize>,
}

/// The rows that belong to the order. A change to one of those is a refund, and no stock.
pub(super) fn owned_rows(sources: &[Source]) -> HashSet<RowId> {
    sources
        .iter()
        .filter(|source| source.support >= Support::Named)
        .flat_map(Source::rows)
        .collect()
}

/// The numbers that changed, other than states, keys, times and versions.
pub(super) fn moves(evidence: &Evidence<'_>, owned: &HashSet<RowId>) -> BTreeMap<ColumnId, Moves> {
    moves_by(evidence, |row, change| {
        let name = &change.column.name;
        let is_other =
            names::is_status(name) || names::is_identifier(name) || names::is_version(name);
        change.delta().filter(|delta| {
            !owned.contains(&row)
                && !delta.is_zero()
                && !is_other
                && evidence.clock(change.new).is_none()
        })
    })
}

/// The numbers that are kept as text, and that changed.
pub(super) fn text_moves(evidence: &Evidence<'_>) -> BTreeMap<ColumnId, Moves> {
    let read = |text: Option<&str>| text?.parse::<Decimal>().ok();
    moves_by(evidence, |_, change| {
        read(change.new)?.checked_sub(read(change.old)?).filter(|_| change.delta().is_none())
    })
}

fn moves_by(
    evidence: &Evidence<'_>,
    delta: impl Fn(RowId, &Change<'_>) -> Option<Decimal>,
) -> BTreeMap<ColumnId, Moves> {
    let mut moves = BTreeMap::<_, Moves>::new();
    for (table, changes) in evidence.changes.iter().enumerate() {
        for &row in changes.updated.keys() {
            for change in evidence.changed((table, row)) {
                if let Some(delta) = delta((table, row), &change) {
                    moves.entry(change.id).or_default().insert(row, delta);
                }
            }
        }
    }
    moves
}

pub(super) fn all<'a>(
    evidence: &Evidence<'_>,
    sources: &'a [Source],
    moves: &BTreeMap<ColumnId, Moves>,
) -> Vec<Fit<'a>> {
    let (mut fits, tables) = (Vec::new(), BTreeSet::from_iter(moves.keys().map(|column| column.0)));
    let owned_tables =
        HashSet::<_>::from_iter(owned_rows(&sources[1..]).into_iter().map(|(table, _)| table));
    for source in sources {
        let is_quantity = |cell: &Cell| {
            let (table, column) = source.id(*cell);
            (cell.step == 0 || owned_tables.contains(&table))
                && *cell != source.order.0
                && evidence.schema.key(table) != Some(column)
                && !names::is_identifier(&evidence.schema.column((table, column)).name)
        };
        let quantities = Vec::from_iter(source.cells(evidence).into_iter().filter(is_quantity));
        for &table in tables.iter().filter(|table| **table != source.table()) {
            let columns = moves.range((table, 0)..(table + 1, 0));
            let moved_rows =
                BTreeSet::from_iter(columns.clone().flat_map(|(_, moves)| moves.keys().copied()));
            for path in paths(evidence, source, table, &moved_rows).into_iter().map(Rc::new) {
                for (column, moves) in columns.clone() {
                    fits.extend(quantities.iter().filter_map(|quantity| {
                        fit(evidence, source, *quantity, &path, *column, moves)
                    }));
                }
            }
        }
    }
    fits
}

/// There is one for each choice of cells for a unique key, and one for the columns that are named alike.
fn paths(
    evidence: &Evidence<'_>,
    source: &Source,
    table: usize,
    moved: &BTreeSet<usize>,
) -> Vec<Path> {
    let (schema, cells) = (evidence.schema, source.cells(evidence));
    let links = |column: usize| {
        let wanted = HashSet::<_>::from_iter(
            moved.iter().filter_map(|row| evidence.value((table, *row), column)),
        );
        let link = |cell: &Cell| {
            let mut values = source.lines().filter_map(|line| source.value(evidence, *cell, line));
            let (from, to) = (source.id(*cell), (table, column));
            let support = sources::support(evidence, from, to)
                .filter(|_| from.0 != table && values.any(|value| wanted.contains(value)))?;
            Some((sources::tested(evidence, from, to, support), (column, *cell)))
        };
        let mut links = Vec::from_iter(cells.iter().filter_map(link));
        links.sort_by_key(|(support, (_, cell))| (std::cmp::Reverse(*support), *cell));
        links.truncate(MOST_CELLS);
        links
    };
    let (keys, mut choices) = (schema.unique_keys(table), Vec::new());
    for key in keys.iter().filter(|key| key.len() <= 4) {
        let extend = |chosen: Vec<Vec<_>>, column: &usize| {
            let links = links(*column);
            chosen
                .iter()
                .flat_map(|start| links.iter().map(|link| [start.clone(), vec![*link]].concat()))
                .collect()
        };
        choices.extend(
            key.iter().fold(vec![Vec::new()], extend).into_iter().map(|choice| (choice, true)),
        );
    }
    let is_reference = |column: &usize| {
        let id = (table, *column);
        schema.key(table) != Some(*column)
            && (!schema.targets(id).is_empty() || names::is_identifier(&schema.column(id).name))
    };
    let alike = (0..schema.tables[table].columns.len())
        .filter(is_reference)
        .filter_map(|column| links(column).into_iter().next());
    let alike = Vec::from_iter(alike.filter(|(support, _)| *support >= Support::Named));
    choices.extend((!alike.is_empty() && schema.key(table).is_some()).then_some((alike, false)));

    let path = |(choice, is_unique): (Vec<(Support, Link)>, bool)| {
        let is_zero = |(support, (_, cell)): &(Support, Link)| {
            *support < Support::Named
                && source.lines().all(|line| source.value(evidence, *cell, line) == Some("0"))
        };
        let (zeros, others): (Vec<_>, Vec<_>) = choice.iter().copied().partition(is_zero);
        let links = Vec::from_iter(choice.iter().map(|(_, link)| *link));
        let rows =
            source.lines().map(|line| rows_of(evidence, source, table, &links, line)).collect();
        Path {
            table,
            links,
            zeros: zeros.iter().map(|(_, (column, _))| *column).collect(),
            is_unique,
            support: others
                .iter()
                .map(|(support, _)| *support)
                .min()
                .unwrap_or(Support::Contradicted),
            rows,
        }
    };
    choices.into_iter().map(path).collect()
}

fn rows_of(
    evidence: &Evidence<'_>,
    source: &Source,
    table: usize,
    links: &[Link],
    line: usize,
) -> Option<Vec<usize>> {
    let wanted = Vec::from_iter(
        links.iter().map(|(column, cell)| (*column, source.value(evidence, *cell, line))),
    );
    let is_wanted = |row: &usize| {
        wanted.iter().all(|(column, value)| {
            value.is_some() && evidence.value((table, *row), *column) == *value
        })
    };
    let rows = Vec::from_iter((0..evidence.before[table].len()).filter(is_wanted));
    (!rows.is_empty() || wanted.iter().all(|(_, value)| !is_nothing(*value))).then_some(rows)
}

/// Each row that the lines find must have moved by the sum of their quantities, or not at all.
fn fit<'a>(
    evidence: &Evidence<'_>,
    source: &'a Source,
    quantity: Cell,
    path: &Rc<Path>,
    column: ColumnId,
    all: &Moves,
) -> Option<Fit<'a>> {
    let (mut sums, mut moved_lines, mut unmoved_lines) = (Moves::new(), Vec::new(), Vec::new());
    for (line, rows) in
        path.rows.iter().enumerate().filter_map(|(line, rows)| Some((line, rows.as_ref()?)))
    {
        let units = number(
            evidence.schema.column(source.id(quantity)),
            source.value(evidence, quantity, line),
        );
        let Some(units) = units.filter(|units| *units > Decimal::ZERO) else { continue };
        let moved = Vec::from_iter(rows.iter().filter(|row| all.contains_key(row)));
        if moved.is_empty() { &mut unmoved_lines } else { &mut moved_lines }.push(line);
        for row in moved {
            let sum = sums.entry(*row).or_default();
            *sum = sum.checked_add(units)?;
        }
    }
    let moves = Moves::from_iter(sums.keys().map(|row| (*row, all[row])));
    let is_fit = !sums.is_empty()
        && (sums == moves || sums.values().zip(moves.values()).all(|(sum, delta)| -*sum == *delta));
    is_fit.then(|| Fit {
        source,
        quantity,
        path: path.clone(),
        column,
        moves,
        moved_lines,
        unmoved_lines,
    })
}

impl Path {
    /// The links by which a line's own values choose the row.
    pub fn true_links(&self) -> impl Iterator<Item = &Link> {
        self.links.iter().filter(|(column, _)| !self.zeros.contains(column))
    }

    pub fn finds_several(&self) -> bool {
        self.rows.iter().flatten().any(|rows| rows.len() > 1)
    }
}

impl Fit<'_> {
    pub fn is_raised(&self) -> bool {
        self.moves.values().all(|delta| *delta > Decimal::ZERO)
    }

    /// Its rows did not all move by the same amount.
    pub fn has_several_amounts(&self) -> bool {
        HashSet::<_>::from_iter(self.moves.values()).len() > 1
    }

    pub fn support(&self) -> Support {
        self.source.support.min(self.path.support)
    }

    pub fn quantity_name(&self, evidence: &Evidence<'_>) -> QuantityName {
        names::as_quantity(&evidence.schema.column(self.source.id(self.quantity)).name)
    }

    /// The quantity, and what finds the row.
    pub fn cells(&self) -> impl Iterator<Item = Cell> {
        [self.quantity].into_iter().chain(self.path.true_links().map(|(_, cell)| *cell))
    }

    /// Of two fits for one column, the one with the higher rank is the better explanation.
    pub fn rank(&self, evidence: &Evidence<'_>) -> impl Ord + use<> {
        let (source, name) = (self.source, self.quantity_name(evidence));
        // A cancel that takes the quantity off its line shows which column that is.
        let is_cleared =
            source.lines().filter_map(|line| source.row(self.quantity.step, line)).any(|row| {
                evidence
                    .changed(row)
                    .iter()
                    .any(|change| change.id.1 == self.quantity.column && is_nothing(change.new))
            });
        (
            (
                name > QuantityName::SomethingElse,
                self.support() > Support::Contradicted,
                self.moves.len(),
                !self.path.finds_several(),
            ),
            (self.support().min(Support::Named), self.path.is_unique, name),
            (self.unmoved_lines.is_empty(), is_cleared, std::cmp::Reverse(self.path.zeros.len())),
            names::is_like_lines(&evidence.schema.tables[source.id(self.quantity).0]),
            std::cmp::Reverse(source.steps_for(self.cells()).len()),
            (self.path.support, source.support),
        )
    }
}
