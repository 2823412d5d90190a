//! Which orders are due, and since when.

use chrono::{DateTime, TimeDelta, Utc};

use super::mapping::Limit;
use super::moment::Moment;
use super::orders::{DueOrder, Orders};
use super::time_column::{EARLIEST, TimeColumn};
use crate::db::row::Row;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Now, Result, driver};
use crate::order::Order;

/// An order that a scan has found.
pub(crate) struct Candidate {
    pub order: Order,
    /// This is `None` where a condition fails on it.
    pub dates: Option<Dates>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Dates {
    pub placed_at: DateTime<Utc>,
    pub due_at: DateTime<Utc>,
}

/// What an order's deadline is made of.
#[derive(Clone, Copy)]
pub(crate) struct Timing {
    pub placed_at: Option<DateTime<Utc>>,
    /// The limit counts from here, which is the order's `due_at` if the mapping has that.
    pub start: Option<DateTime<Utc>>,
    /// The place of the first rule that matches.
    pub rule: Option<usize>,
    pub limit: Limit,
}

#[derive(Default)]
pub(crate) struct OddDeadlines {
    pub missing: u64,
    /// They leave a buyer no time to pay.
    pub too_early: u64,
}

impl Timing {
    pub fn dates(&self) -> Option<Dates> {
        let due_at = self.start?.checked_add_signed(TimeDelta::from_std(self.limit?).ok()?)?;
        Some(Dates { placed_at: self.placed_at?, due_at })
    }
}

impl Orders {
    /// Whether the limits are graces after each order's own deadline.
    pub fn have_own_deadlines(&self) -> bool {
        self.deadline.is_some()
    }

    /// A limit that leaves a buyer no time to pay.
    pub fn too_short_limit(&self, moment: &Moment) -> Limit {
        moment.limits.shortest().filter(|limit| limit.as_secs() < 60 && !self.have_own_deadlines())
    }

    /// Counts the unpaid orders whose `due_at` cannot be meant.
    pub async fn odd_deadlines(
        &self,
        connection: &mut Connection,
        moment: &Moment,
    ) -> Result<OddDeadlines> {
        let mut odd = OddDeadlines::default();
        if !self.have_own_deadlines() {
            return Ok(odd);
        }
        let mut count = |mut row: Row| {
            let timing = self.read_timing(&mut row, moment);
            odd.missing += u64::from(timing.start.is_none());
            odd.too_early += u64::from(
                timing
                    .dates()
                    .is_some_and(|dates| dates.due_at - dates.placed_at < TimeDelta::minutes(1)),
            );
        };
        match self
            .scan_where(connection, &self.timing(moment), &self.is_unpaid(moment), &mut count)
            .await
        {
            // The order on which it fails is a finding of its own.
            Err(error) if !error.may_depend_on_rows => Err(error),
            _ => Ok(odd),
        }
    }

    pub(super) fn is_due(&self, moment: &Moment) -> Sql {
        let now = moment.now;
        let mut tests = vec![
            self.is_unpaid(moment),
            self.is_past_shortest_limit(moment),
            self.is_in_scope(now),
        ];
        tests.extend(self.deadline.iter().map(|deadline| deadline.is_since(EARLIEST, now)));
        if !self.limits.rules.is_empty() {
            tests.push(self.by_rule(moment, |rule| self.is_past(moment.limits.of(rule), now)));
        }
        Sql::join(tests, " AND ")
    }

    fn is_past_shortest_limit(&self, moment: &Moment) -> Sql {
        self.is_past(moment.limits.shortest(), moment.now)
    }

    fn is_past(&self, limit: Limit, now: Now) -> Sql {
        let start = self.deadline.as_ref().unwrap_or(&self.placed);
        limit.map_or(sql!("1 = 0"), |limit| start.is_before(now.to_utc() - limit, now))
    }

    /// It is dated, and not before `close.ignore_before`. None of the operator's SQL is in this.
    fn is_in_scope(&self, now: Now) -> Sql {
        self.placed.is_since(self.floor, now)
    }

    /// The value for the first rule that matches, or for none.
    fn by_rule(&self, moment: &Moment, value: impl Fn(Option<usize>) -> Sql) -> Sql {
        let otherwise = value(None);
        if self.limits.rules.is_empty() {
            return otherwise;
        }
        let cases = self.limits.rules.iter().enumerate().map(|(place, rule)| {
            let (when, then) = (moment.condition(Some(&rule.when)), value(Some(place)));
            sql!("WHEN {when} THEN {then}", when, then)
        });
        sql!("CASE {cases} ELSE {otherwise} END", cases = Sql::join(cases, " "), otherwise)
    }

    /// The columns that [`Self::read_timing`] takes.
    pub(super) fn timing(&self, moment: &Moment) -> Sql {
        let place =
            |rule: Option<usize>| rule.map_or(sql!("-1"), |place| Sql::raw(place.to_string()));
        let times = [&self.placed].into_iter().chain(&self.deadline).map(TimeColumn::text);
        Sql::join(times.chain([self.by_rule(moment, place)]), ", ")
    }

    pub(super) fn read_timing(&self, row: &mut Row, moment: &Moment) -> Timing {
        let placed_at = self.placed_at(&row.text(), moment);
        let start =
            self.deadline.as_ref().map_or(placed_at, |due| due.read(&row.text(), moment.now));
        let rule = row.parse().ok();
        Timing { placed_at, start, rule, limit: moment.limits.of(rule) }
    }

    /// Hands over every due order, oldest first. Locks nothing.
    pub async fn scan(
        &self,
        connection: &mut Connection,
        moment: &Moment,
        sink: &mut (dyn FnMut(Candidate) + Send),
    ) -> Result<()> {
        let columns = sql!("{names}, {timing}", names = self.names(), timing = self.timing(moment));
        let mut each = |mut row: Row| {
            let order = Order::read(&mut row);
            sink(Candidate { order, dates: self.read_timing(&mut row, moment).dates() });
        };
        self.scan_where(connection, &columns, &self.is_due(moment), &mut each).await
    }

    /// As [`Self::scan`], for when the conditions raise an error on some row. It hands over more
    /// than the due orders, since it leaves out the rules and the parts of `unpaid` that fail.
    pub async fn scan_loosely(
        &self,
        connection: &mut Connection,
        moment: &Moment,
        sink: &mut (dyn FnMut(Order) + Send),
    ) -> Result<()> {
        let mut known = self.is_in_scope(moment.now);
        let parts = self.mapping.unpaid.conjuncts();
        let parts = parts.iter().map(|part| moment.condition(Some(part)));
        for part in [self.is_past_shortest_limit(moment)].into_iter().chain(parts) {
            let both = sql!("{known} AND {part}", known, part);
            let count =
                sql!("SELECT COUNT(*) FROM {table} WHERE {both}", table = self.quoted, both);
            match connection.execute(&count).await {
                Ok(_) => known = both,
                Err(error) if error.may_depend_on_rows => {}
                Err(error) => return Err(error),
            }
        }
        self.scan_where(connection, &self.names(), &known, &mut |mut row| {
            sink(Order::read(&mut row))
        })
        .await
    }

    async fn scan_where(
        &self,
        connection: &mut Connection,
        columns: &Sql,
        condition: &Sql,
        sink: &mut (dyn FnMut(Row) + Send),
    ) -> Result<()> {
        let query = sql!(
            "SELECT {columns} FROM {table} \
             WHERE {condition} AND {key} IS NOT NULL ORDER BY {placed}, {key}",
            columns,
            table = self.quoted,
            condition,
            placed = self.placed.field.sql,
            key = self.key.sql,
        );
        let mut each = |row| {
            sink(row);
            Ok(())
        };
        connection.run(&query, driver::Rows::ReadableValues(&mut each)).await.map(drop)
    }

    pub async fn due_among(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<Vec<DueOrder>> {
        self.matching(connection, keys, &self.is_due(moment), moment).await
    }
}
