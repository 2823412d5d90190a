//! The rows before a cancel, and what it changed.

use std::collections::HashSet;

use chrono::{DateTime, FixedOffset, TimeDelta, Utc};
use rust_decimal::Decimal;

use super::snapshot::{Changes, Row, is_whole};
use crate::commands::init::schema::{ColumnId, Schema};
use crate::commands::init::{epoch, names};
use crate::db::Now;
use crate::db::dialect::Dialect;
use crate::db::schema::{Column, Kind};
use crate::zone::WrittenTime;

/// A time this near the second look was written by the cancel.
const RECENT: TimeDelta = TimeDelta::minutes(7);
const ZONE_STEP_SECONDS: i64 = 15 * 60;
const LARGEST_OFFSET: TimeDelta = TimeDelta::hours(14);

/// The places of a table in the schema, and of a row in that table's snapshot.
pub(super) type RowId = (usize, usize);

pub(super) struct Evidence<'a> {
    pub schema: &'a Schema,
    pub before: &'a [Vec<Row>],
    pub changes: &'a [Changes],
    /// When the cancel was first seen.
    pub now: Now,
    pub dialect: &'static dyn Dialect,
}

/// A value that the cancel changed.
#[derive(Clone, Copy)]
pub(super) struct Change<'a> {
    pub id: ColumnId,
    pub column: &'a Column,
    pub old: Option<&'a str>,
    pub new: Option<&'a str>,
}

/// How the shop has written the present time.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Clock {
    Epoch(&'static str),
    Time,
}

impl<'a> Evidence<'a> {
    pub fn value(&self, (table, row): RowId, column: usize) -> Option<&'a str> {
        self.before[table][row][column].as_deref()
    }

    /// The column's value in each row before the cancel.
    pub fn values(
        &self,
        (table, column): ColumnId,
    ) -> impl Iterator<Item = Option<&'a str>> + use<'a> {
        self.before[table].iter().map(move |row| row[column].as_deref())
    }

    pub fn distinct(&self, column: ColumnId) -> usize {
        HashSet::<_>::from_iter(self.values(column)).len()
    }

    pub fn changed(&self, (table, row): RowId) -> Vec<Change<'a>> {
        let Some(after) = self.changes[table].updated.get(&row) else { return Vec::new() };
        let change = |(place, column): (usize, &'a Column)| {
            let (old, new) = (self.value((table, row), place), after[place].as_deref());
            (old != new).then_some(Change { id: (table, place), column, old, new })
        };
        self.schema.columns(table).filter_map(change).collect()
    }

    /// It is `None` unless the value is the present time, in some zone.
    pub fn clock(&self, value: Option<&str>) -> Option<Clock> {
        let is_recent = |instant: DateTime<Utc>| (self.now.to_utc() - instant).abs() < RECENT;
        match (epoch::read(value?), WrittenTime::parse(value?)) {
            (Some((instant, unit)), _) => is_recent(instant).then_some(Clock::Epoch(unit)),
            (None, Some(WrittenTime::Instant(instant))) => {
                is_recent(instant).then_some(Clock::Time)
            }
            (None, _) => self.offset(value).map(|_| Clock::Time),
        }
    }

    /// It is `None` unless the value is a time of day, or an epoch of the last ten years.
    pub fn past_clock(&self, value: &str) -> Option<Clock> {
        let years = |instant: DateTime<Utc>| (self.now.to_utc() - instant).num_days() / 365;
        match epoch::read(value) {
            Some((instant, unit)) => {
                (0..10).contains(&years(instant)).then_some(Clock::Epoch(unit))
            }
            None => WrittenTime::parse(value)
                .filter(|_| value.contains(':') && !is_nothing(Some(value)))
                .map(|_| Clock::Time),
        }
    }

    /// The offset in which this time without a zone is the present time.
    pub fn offset(&self, value: Option<&str>) -> Option<FixedOffset> {
        let WrittenTime::Wall(wall) = WrittenTime::parse(value.filter(|text| text.contains(':'))?)?
        else {
            return None;
        };
        let ahead = wall - self.now.naive_utc();
        let steps = (ahead.num_seconds() + ZONE_STEP_SECONDS / 2).div_euclid(ZONE_STEP_SECONDS);
        FixedOffset::east_opt((steps * ZONE_STEP_SECONDS).try_into().ok()?)
            .filter(|_| ahead.abs() < LARGEST_OFFSET + RECENT)
    }

    /// What sets the column as the cancel did, where that is the same for every row. `{now}` is
    /// written by `clock`.
    pub fn routine_assignment(&self, change: &Change<'_>, clock: Option<Clock>) -> Option<String> {
        let name = self.name(change.id);
        if self.clock(change.new).is_some() {
            return (self.clock(change.new) == clock).then(|| format!("{name} = {{now}}"));
        }
        let is_next = names::is_version(&change.column.name)
            && change.delta().is_some_and(|delta| delta > Decimal::ZERO);
        is_next.then(|| format!("{name} = {name} + 1"))
    }

    /// It is `None` for a value that must not be shown, or that cannot be written in SQL.
    pub fn literal(&self, column: &Column, value: Option<&str>) -> Option<String> {
        let is_hidden = names::is_secret(&column.name) || column.of.kind == Kind::Binary;
        value
            .is_none_or(|value| is_whole(value) && !is_hidden)
            .then(|| self.dialect.literal(value, &column.of))
    }

    /// The column's name, as it is written in SQL.
    pub fn name(&self, column: ColumnId) -> String {
        self.dialect.spell(&self.schema.column(column).name)
    }

    /// The table's name, as it is written in SQL.
    pub fn table_name(&self, table: usize) -> String {
        let name = &self.schema.tables[table].name;
        Vec::from_iter(name.schema.iter().chain([&name.table]).map(|part| self.dialect.spell(part)))
            .join(".")
    }

    /// The column's name for a person, with its table.
    pub fn full_name(&self, column: ColumnId) -> String {
        format!("{}.{}", self.schema.tables[column.0].name, self.schema.column(column).name)
    }
}

impl Change<'_> {
    pub fn delta(&self) -> Option<Decimal> {
        number(self.column, self.new)?.checked_sub(number(self.column, self.old)?)
    }
}

pub(super) fn number(column: &Column, value: Option<&str>) -> Option<Decimal> {
    let is_number = column.of.kind.is_number() || column.of.kind == Kind::Dynamic;
    value.filter(|_| is_number)?.parse().ok().map(|number: Decimal| number.normalize())
}

/// Whether it is one of the two values of a flag.
pub(super) fn is_binary(value: Option<&str>) -> bool {
    let values = ["0", "1", "true", "false", "yes", "no", "y", "n"];
    value.is_some_and(|value| values.iter().any(|known| value.eq_ignore_ascii_case(known)))
}

/// Many shops write 0 or empty text where others write NULL.
pub(super) fn is_nothing(value: Option<&str>) -> bool {
    value.is_none_or(|value| value.chars().all(|c| matches!(c, '0' | '.' | '-' | ':' | ' ')))
}
