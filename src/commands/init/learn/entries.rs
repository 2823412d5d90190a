//! Chooses among the fits, and groups those that make one `[[shop.stock]]` entry.

use std::collections::{BTreeMap, HashSet};

use rust_decimal::Decimal;

use super::doubts;
use super::evidence::{Evidence, RowId, is_binary, number};
use super::fits::{self, Fit, Moves};
use super::sources::Cell;
use crate::commands::init::names;
use crate::commands::init::schema::{ColumnId, Support};
use crate::commands::init::text::{equals, listed};

pub(super) struct Entry<'a> {
    /// One for each column. They have the same lines and the same path, and there is at least one.
    pub fits: Vec<Fit<'a>>,
    pub lines_filter: Vec<String>,
    pub stock_filter: Vec<String>,
    pub doubts: Vec<String>,
}

pub(super) struct Stock<'a> {
    /// Those without a doubt come first.
    pub entries: Vec<Entry<'a>>,
    /// What moved like stock, and no fit explains.
    pub unexplained: BTreeMap<ColumnId, Moves>,
}

impl<'a> Stock<'a> {
    pub fn new(
        evidence: &Evidence<'_>,
        mut fits: Vec<Fit<'a>>,
        moves: BTreeMap<ColumnId, Moves>,
    ) -> Self {
        fits.sort_by_cached_key(|fit| std::cmp::Reverse(fit.rank(evidence)));
        let (mut entries, mut unexplained) = (Vec::<Entry<'a>>::new(), BTreeMap::new());
        let mut others = fits::text_moves(evidence);
        for (column, mut left) in moves {
            let (name, before) = (&evidence.schema.column(column).name, left.len());
            let own = Vec::from_iter(fits.iter().filter(|fit| fit.column == column));
            // One column may be reached in two ways, as by a variant and by its master.
            while let Some(&best) =
                own.iter().find(|fit| fit.moves.keys().all(|row| left.contains_key(row)))
            {
                // Among small numbers, some column equals a single one by chance.
                let least =
                    if best.moves.len() == before { Support::Unnamed } else { Support::Named };
                if best.support() < least && !best.has_several_amounts() {
                    break;
                }
                let is_rival = |fit: &&Fit<'_>| {
                    fit.moves == best.moves && fit.rank(evidence) == best.rank(evidence)
                };
                let doubts = doubts::of(
                    evidence,
                    best,
                    &Vec::from_iter(own.iter().copied().filter(is_rival)),
                );
                // Points that equal a quantity by chance are a refund like any other.
                if !doubts.is_empty()
                    && !names::is_stock(name)
                    && (names::is_money(name) || best.moves.len() < left.len())
                {
                    break;
                }
                left.retain(|row, _| !best.moves.contains_key(row));
                let place =
                    entries.iter().position(|entry| entry.takes(best)).unwrap_or(entries.len());
                entries.extend((place == entries.len()).then(|| Entry::new(evidence, best)));
                entries[place].add(evidence, best, doubts);
            }
            if !left.is_empty() && (names::is_stock(name) || left.len() < before) {
                unexplained.insert(column, left);
            } else {
                others.insert(column, left);
            }
        }
        let is_like_stock =
            |moves: &Moves| entries.iter().any(|entry| entry.has_amounts_among(moves));
        unexplained.extend(others.into_iter().filter(|(_, moves)| is_like_stock(moves)));
        let doubt =
            doubts::nothing_returned(evidence, entries.iter().flat_map(|entry| &entry.fits));
        entries.iter_mut().for_each(|entry| entry.doubts.extend(doubt.clone()));
        entries.sort_by_key(|entry| {
            (!entry.doubts.is_empty(), std::cmp::Reverse(entry.fit().moved_lines.len()))
        });
        Self { entries, unexplained }
    }

    pub fn is_proven(&self) -> bool {
        self.entries.iter().any(|entry| entry.doubts.is_empty())
    }

    /// Whether this value's change is written under `[[shop.stock]]`.
    pub fn covers(&self, (table, row): RowId, column: usize) -> bool {
        let mut fits = self.entries.iter().flat_map(|entry| &entry.fits);
        fits.any(|fit| fit.column == (table, column) && fit.moves.contains_key(&row))
            || self.unexplained.get(&(table, column)).is_some_and(|moves| moves.contains_key(&row))
    }
}

impl<'a> Entry<'a> {
    pub fn fit(&self) -> &Fit<'a> {
        &self.fits[0]
    }

    /// The stock rows that moved.
    pub fn rows(&self) -> impl Iterator<Item = RowId> {
        self.fit().moves.keys().map(|row| (self.fit().path.table, *row))
    }

    fn new(evidence: &Evidence<'_>, fit: &Fit<'a>) -> Self {
        let mut entry = Self {
            fits: Vec::new(),
            lines_filter: Vec::new(),
            stock_filter: Vec::new(),
            doubts: Vec::new(),
        };
        let (source, table) = (fit.source, fit.path.table);
        let lines = Sample::new(&fit.moved_lines, &fit.unmoved_lines, |line| {
            Vec::from_iter(source.row(0, line))
        });
        let found =
            |line: usize| fit.path.rows[line].iter().flatten().map(|row| (table, *row)).collect();
        let mut rows = Sample::new(&fit.moved_lines, &fit.unmoved_lines, found);
        rows.moved.retain(|(_, row)| fit.moves.contains_key(row));

        let mut excluded = HashSet::<usize>::new();
        for (column, own) in evidence.schema.columns(source.table()) {
            let is_flag = names::is_deletion_flag(&own.name) || names::is_tracking_flag(&own.name);
            let Some(value) = lines.common(evidence, column) else { continue };
            let is_none = names::is_deletion_flag(&own.name) && value.is_none();
            if (is_flag && (is_binary(value) || is_none))
                || is_kind_of_record(evidence, (source.table(), column), value)
            {
                excluded.extend(lines.differing(evidence, column, value));
                entry.lines_filter.push(equals(evidence.dialect, own, value));
            } else {
                entry.doubts.extend(doubts::other_kind_of_line(evidence, fit, column, value));
            }
        }
        for (column, own) in
            evidence.schema.columns(table).filter(|(_, own)| names::is_tracking_flag(&own.name))
        {
            if let Some(value) = rows.common(evidence, column).filter(|value| is_binary(*value)) {
                excluded.extend(rows.differing(evidence, column, value));
                entry.stock_filter.push(equals(evidence.dialect, own, value));
            }
        }
        if let [(key, cell @ Cell { step: 0, .. })] = fit.path.links[..] {
            let has_zero = |id| evidence.values(id).any(|value| value == Some("0"));
            if has_zero(source.id(cell))
                && !has_zero((table, key))
                && evidence.schema.column(source.id(cell)).of.kind.is_integer()
            {
                entry.lines_filter.push(format!("{} <> 0", evidence.name(source.id(cell))));
            }
        }

        if fit.unmoved_lines.iter().any(|line| !excluded.contains(line)) {
            let clues = Vec::from_iter(
                [&rows, &lines].into_iter().flat_map(|sample| sample.clues(evidence)).take(4),
            );
            let clues = if clues.is_empty() {
                String::new()
            } else {
                format!(" Only those that moved have {}.", listed(clues))
            };
            entry.doubts.push(format!("the stock of some lines did not move. Set a filter that leaves such lines or rows out.{clues}"));
        }
        entry.doubts.extend(other_tracking_flag(evidence, fit));
        entry
    }

    /// Whether these rows moved by each of its own amounts, of which there are several.
    fn has_amounts_among(&self, moves: &Moves) -> bool {
        let has = |own: &Decimal| moves.values().any(|delta| delta.abs() == own.abs());
        self.fit().has_several_amounts() && self.fit().moves.values().all(has)
    }

    fn takes(&self, fit: &Fit<'_>) -> bool {
        let own = self.fit();
        std::rc::Rc::ptr_eq(&own.path, &fit.path)
            && own.quantity == fit.quantity
            && own.moved_lines == fit.moved_lines
    }

    fn add(&mut self, evidence: &Evidence<'_>, fit: &Fit<'a>, mut doubts: Vec<String>) {
        let column = evidence.schema.column(fit.column);
        let negatives = evidence.values(fit.column).filter_map(|value| number(column, value));
        if HashSet::<_>::from_iter(negatives.filter(|value| *value < Decimal::ZERO))
            == [Decimal::NEGATIVE_ONE].into()
        {
            doubts.push(format!("{} is -1 in some rows. If that does not mean unlimited, take it out of the filter.", column.name));
            self.stock_filter.push(format!("{} <> -1", evidence.name(fit.column)));
        }
        doubts.retain(|doubt| !self.doubts.contains(doubt));
        self.doubts.extend(doubts);
        self.fits.push(fit.clone());
    }
}

/// The rows of one table whose stock moved, and those whose stock did not, with their lines.
struct Sample {
    moved: Vec<RowId>,
    unmoved: Vec<(usize, RowId)>,
}

impl Sample {
    fn new(moved: &[usize], unmoved: &[usize], rows: impl Fn(usize) -> Vec<RowId>) -> Self {
        Self {
            moved: moved.iter().flat_map(|line| rows(*line)).collect(),
            unmoved: unmoved
                .iter()
                .flat_map(|line| rows(*line).into_iter().map(|row| (*line, row)))
                .collect(),
        }
    }

    /// The value that all the moved rows have in this column.
    fn common<'a>(&self, evidence: &Evidence<'a>, column: usize) -> Option<Option<&'a str>> {
        let first = evidence.value(*self.moved.first()?, column);
        self.moved.iter().all(|row| evidence.value(*row, column) == first).then_some(first)
    }

    /// The lines whose row did not move, and has another value.
    fn differing(&self, evidence: &Evidence<'_>, column: usize, value: Option<&str>) -> Vec<usize> {
        self.unmoved
            .iter()
            .filter(|(_, row)| evidence.value(*row, column) != value)
            .map(|(line, _)| *line)
            .collect()
    }

    /// The flags that tell the two kinds of row apart.
    fn clues(&self, evidence: &Evidence<'_>) -> Vec<String> {
        let Some(&(_, (table, _))) = self.unmoved.first() else { return Vec::new() };
        let clue = |(column, own)| {
            let value = self
                .common(evidence, column)
                .filter(|value| is_binary(*value) || value.is_none())?;
            (self.differing(evidence, column, value).len() == self.unmoved.len()).then(|| {
                format!(
                    "{}.{}",
                    evidence.schema.tables[table].name,
                    equals(evidence.dialect, own, value)
                )
            })
        };
        evidence.schema.columns(table).filter_map(clue).collect()
    }
}

/// In a table of movements, the cancel adds rows of another type than those that took the stock.
fn is_kind_of_record(
    evidence: &Evidence<'_>,
    (table, column): ColumnId,
    value: Option<&str>,
) -> bool {
    let added = &evidence.changes[table].inserted;
    names::has(&evidence.schema.column((table, column)).name, &["type", "kind", "action"])
        && !added.is_empty()
        && added.iter().all(|row| row[column].as_deref() != value)
}

/// A flag that no plain filter can test, and in which the shop's products differ.
fn other_tracking_flag(evidence: &Evidence<'_>, fit: &Fit<'_>) -> Option<String> {
    let is_plain = |id: &ColumnId| {
        [fit.path.table, fit.source.table()].contains(&id.0) && evidence.values(*id).all(is_binary)
    };
    let joined = fit.source.cells(evidence).into_iter().map(|cell| fit.source.id(cell));
    let mut columns = joined
        .chain(evidence.schema.columns(fit.path.table).map(|(column, _)| (fit.path.table, column)));
    let flag = columns.find(|id| {
        names::is_tracking_flag(&evidence.schema.column(*id).name)
            && !is_plain(id)
            && evidence.distinct(*id) > 1
    })?;
    Some(format!(
        "{} seems to say which products track stock. If so, set a filter that leaves the others out.",
        evidence.full_name(flag)
    ))
}
