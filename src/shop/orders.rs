//! The orders table: which orders are due, and closing them.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};

use super::field::{self, Field};
use super::locking::LockableRows;
use super::mapping::{self, Limit, Limits, Mapping, Rule};
use super::moment::Moment;
use super::time_column::TimeColumn;
use crate::db::error::expect_rows;
use crate::db::row::Row;
use crate::db::schema::{ServerInfo, Table};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Error, ErrorKind, Now, Result, driver};
use crate::order::Order;
use crate::zone::Zone;

/// A time before 1980 counts as no date, since it is a zero date or seconds taken for milliseconds.
pub(super) const EARLIEST: DateTime<Utc> = DateTime::from_timestamp_nanos(315_532_800_000_000_000);

#[derive(Debug)]
pub(crate) struct DueOrder {
    pub order: Order,
    /// What its lines point at.
    pub(super) reference: Option<String>,
}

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

impl Dates {
    pub(super) fn new(placed_at: Option<DateTime<Utc>>, limit: Limit) -> Option<Self> {
        let due_at = placed_at?.checked_add_signed(TimeDelta::from_std(limit?).ok()?)?;
        Some(Self { placed_at: placed_at?, due_at })
    }
}

pub(crate) struct Orders {
    pub(super) table: Table,
    pub(super) quoted: Sql,
    by_key: Sql,
    pub(super) key: Field,
    pub(super) number: Field,
    pub(super) reference: Field,
    pub(super) placed: TimeColumn,
    pub(super) mapping: mapping::OrdersMapping,
    pub(super) limits: Limits,
    /// Older orders are never touched.
    pub floor: DateTime<Utc>,
}

impl Orders {
    pub(super) async fn resolve(
        connection: &mut Connection,
        shop: &Mapping,
        server: &ServerInfo,
    ) -> Result<Self> {
        let mapping = shop.orders.clone();
        let table = field::written_table(connection, "shop.orders.table", &mapping.table).await?;
        let quoted = field::quoted(connection, &table);
        let (key, by_key) = field::key(connection, "shop.orders.key", &table, &mapping.key).await?;
        let number = mapping.number.as_ref().unwrap_or(&mapping.key);
        let number = field::column(connection, "shop.orders.number", &table, number).await?;
        let reference = shop.items.as_ref().and_then(|items| items.references.as_ref());
        let reference = reference.unwrap_or(&mapping.key);
        let reference =
            field::column(connection, "shop.items.references", &table, reference).await?;
        field::require_exact("shop.items.references", &reference)?;
        let placed =
            field::column(connection, "shop.orders.placed_at", &table, &mapping.placed_at).await?;
        let placed = TimeColumn::resolve(connection, &quoted, placed, &mapping, server).await?;

        let now = connection.now().await?;
        let zone = connection.database().settings.zone.unwrap_or(Zone::Fixed(*now.offset()));
        let limits = shop.limits.clone();
        let floor = limits.ignore_before.and_then(|time| time.instant(zone));
        let floor = floor.map_or(EARLIEST, |floor| floor.max(EARLIEST));
        Ok(Self { table, quoted, by_key, key, number, reference, placed, mapping, limits, floor })
    }

    /// Whether `order` may be the one that the journal has as `closed`, and not a new one that
    /// reuses its key. A number tells nothing if it is only the key, or if the close rewrites it.
    pub fn may_be_same(&self, order: &Order, closed: &Order) -> bool {
        order.key == closed.key
            && (order.number == closed.number
                || order.number == order.key
                || closed.number == closed.key
                || self.close_changes_number())
    }

    /// In a reversed mapping, the close is in `undo`.
    fn close_changes_number(&self) -> bool {
        let number = &self.number.name;
        self.mapping.undo.iter().chain([&self.mapping.close]).any(|close| {
            close.assignments().map_or_else(
                || close.mentions(number),
                |changes| changes.iter().any(|(column, _)| column.eq_ignore_ascii_case(number)),
            )
        })
    }

    pub(super) fn moment(&self, now: Now) -> Moment {
        Moment { now, written: self.placed.written(now) }
    }

    pub(super) fn is_unpaid(&self, moment: &Moment) -> Sql {
        moment.condition(Some(&self.mapping.unpaid))
    }

    fn is_older_than(&self, limit: Limit, now: Now) -> Sql {
        match limit {
            Some(limit) => self.placed.is_before(now.to_utc() - limit, now),
            None => sql!("1 = 0"),
        }
    }

    /// The part of being due that has none of the operator's SQL in it.
    fn is_old_enough(&self, now: Now) -> Sql {
        sql!(
            "{is_old} AND NOT ({is_ignored})",
            is_old = self.is_older_than(self.limits.shortest(), now),
            is_ignored = self.placed.is_before(self.floor, now),
        )
    }

    pub(super) fn is_due(&self, moment: &Moment) -> Sql {
        let now = moment.now;
        let mut tests = vec![self.is_unpaid(moment), self.is_old_enough(now)];
        if !self.limits.rules.is_empty() {
            tests.push(self.by_rule(moment, |_, limit| self.is_older_than(limit, now)));
        }
        Sql::join(tests, " AND ")
    }

    /// The value for the first rule that matches, or for none.
    pub(super) fn by_rule(
        &self,
        moment: &Moment,
        value: impl Fn(Option<usize>, Limit) -> Sql,
    ) -> Sql {
        let otherwise = value(None, self.limits.after);
        if self.limits.rules.is_empty() {
            return otherwise;
        }
        let cases = self.limits.rules.iter().enumerate().map(|(index, rule)| {
            let (when, then) = (moment.condition(Some(&rule.when)), value(Some(index), rule.after));
            sql!("WHEN {when} THEN {then}", when, then)
        });
        sql!("CASE {cases} ELSE {otherwise} END", cases = Sql::join(cases, " "), otherwise)
    }

    /// The place of the first rule that matches, or -1. [`Self::rule`] reads it.
    pub(super) fn rule_number(&self, moment: &Moment) -> Sql {
        self.by_rule(moment, |index, _| {
            index.map_or(sql!("-1"), |index| Sql::raw(index.to_string()))
        })
    }

    pub(super) fn rule(&self, row: &mut Row) -> Option<&Rule> {
        row.parse().ok().and_then(|index: usize| self.limits.rules.get(index))
    }

    /// The columns that [`Order::read`] takes.
    pub(super) fn names(&self) -> Sql {
        sql!("{key}, {number}", key = self.key.text(), number = self.number.text())
    }

    /// `FROM … WHERE …` for these orders. Any further condition must go inside [`flag`], or the
    /// planner may use another index and read the whole backlog.
    pub(super) fn among(&self, keys: &[&str]) -> Sql {
        sql!("FROM {table} WHERE {chosen}", table = self.by_key, chosen = self.key.is_in(keys))
    }

    /// Hands over every due order, oldest first. Locks nothing.
    pub async fn scan(
        &self,
        connection: &mut Connection,
        moment: &Moment,
        sink: &mut (dyn FnMut(Candidate) + Send),
    ) -> Result<()> {
        let (placed, rule) = (self.placed.field.text(), self.rule_number(moment));
        let columns = sql!("{names}, {placed}, {rule}", names = self.names(), placed, rule);
        let mut each = |mut row: Row| {
            let (order, placed_at) = (Order::read(&mut row), self.placed_at(&row.text(), moment));
            let limit = self.rule(&mut row).map_or(self.limits.after, |rule| rule.after);
            sink(Candidate { order, dates: Dates::new(placed_at, limit) });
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
        let mut known = self.is_old_enough(moment.now);
        for part in self.mapping.unpaid.conjuncts() {
            let both = sql!("{known} AND {part}", known, part = moment.condition(Some(&part)));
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

    /// The instant that the text of a `placed_at` means.
    pub(super) fn placed_at(&self, text: &str, moment: &Moment) -> Option<DateTime<Utc>> {
        self.placed.read(text, moment.now).filter(|placed| *placed >= EARLIEST)
    }

    /// Its rows, for locking.
    pub fn rows(&self) -> LockableRows<'_> {
        LockableRows { table: &self.by_key, key: &self.key, filter: sql!("1 = 1") }
    }

    pub async fn due_among(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<Vec<DueOrder>> {
        self.matching(connection, keys, &self.is_due(moment)).await
    }

    /// As [`Self::due_among`], whatever their age.
    pub async fn closable_among(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<Vec<DueOrder>> {
        self.matching(connection, keys, &self.is_unpaid(moment)).await
    }

    async fn matching(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        condition: &Sql,
    ) -> Result<Vec<DueOrder>> {
        // In the WHERE, the conditions might be tested on other rows first, and fail on one of those.
        let query = sql!(
            "SELECT {is_due}, {names}, {reference} {among}",
            names = self.names(),
            reference = self.reference.text(),
            among = self.among(keys),
            is_due = flag(condition),
        );
        let due = |row: &mut Row| {
            row.flag().then(|| DueOrder { order: Order::read(row), reference: row.optional() })
        };
        let mut rows = connection.rows(&query).await.map_err(blame_conditions)?;
        Ok(rows.iter_mut().filter_map(due).collect())
    }

    pub async fn unpaid_among(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<HashSet<String>> {
        let query = sql!(
            "SELECT {key} {among} AND {is_unpaid} = 1",
            key = self.key.text(),
            among = self.among(keys),
            is_unpaid = flag(&self.is_unpaid(moment)),
        );
        connection.texts(&query).await
    }

    pub(super) fn close_statement(&self, keys: &[&str], moment: &Moment) -> Sql {
        sql!(
            "UPDATE {table} SET {close} WHERE {chosen}",
            table = self.by_key,
            close = moment.fill(&self.mapping.close),
            chosen = self.key.is_in(keys),
        )
    }

    /// Closes orders that are locked and due. Fails if that leaves one unpaid.
    pub async fn close(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<()> {
        if self.update(connection, keys, moment).await? == 0 {
            return Ok(());
        }
        let problem = "leaves the order matching `unpaid`, so its stock would return at every \
                       tick; make `close` change what `unpaid` tests";
        Err(Error::new(ErrorKind::BadData, problem).within(&self.mapping.close.key))
    }

    /// Runs `close` on each of these orders, and returns how many of them are then unpaid.
    pub(super) async fn update(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<usize> {
        let close = &self.mapping.close;
        let matched = connection.write(&self.close_statement(keys, moment), close).await?;
        expect_rows(matched, keys.len(), &self.table.name)
            .map_err(|error| error.within(&close.key))?;
        Ok(self.unpaid_among(connection, keys, moment).await?.len())
    }
}

pub(super) fn blame_conditions(error: Error) -> Error {
    match error.may_depend_on_rows {
        true => error.within(
            "shop.orders.unpaid, a rule in [close] or reading its number fails on this order",
        ),
        false => error,
    }
}

/// 1 where the condition holds; 0 where it does not, or is NULL.
pub(super) fn flag(condition: &Sql) -> Sql {
    sql!("CASE WHEN {condition} THEN 1 ELSE 0 END", condition)
}
