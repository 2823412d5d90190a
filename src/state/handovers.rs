//! `lapsed_handovers`: the orders that the closer has been asked to close, until their outcome is
//! known. A row is written before the request, so that no crash loses a closure.

use chrono::{DateTime, Utc};

use super::insert;
use super::journal::has_key;
use super::tables::{self, HANDOVERS};
use crate::db::dialect::IfBusy;
use crate::db::row::Row;
use crate::db::schema::ColumnType;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Fragment, Result, TransactionKind};
use crate::digest;
use crate::order::{Order, keys};

pub(crate) struct Handover {
    pub order: Order,
    /// The order was seen to be unpaid after this time.
    pub asked_at: DateTime<Utc>,
    /// As the journal has them, in JSON.
    pub details: String,
}

/// The handovers of one owner. An order has one at most.
#[derive(Clone, Copy)]
pub(crate) struct Handovers<'a>(pub &'a str);

impl Handovers<'_> {
    /// Replaces these orders' earlier ones, in a transaction of its own.
    pub async fn put(self, connection: &mut Connection, handovers: &[Handover]) -> Result<()> {
        let times =
            Vec::from_iter(handovers.iter().map(|one| one.asked_at.timestamp_millis().to_string()));
        let (keys, text) = (keys(handovers.iter().map(|one| &one.order)), ColumnType::text());
        let integer = ColumnType::integer();
        let values = [
            (&text, keys.clone()),
            (&text, handovers.iter().map(|one| one.order.number.as_str()).collect()),
            (&integer, times.iter().map(String::as_str).collect()),
            (&text, handovers.iter().map(|one| one.details.as_str()).collect()),
        ];
        let into = sql!("{prefix}lapsed_handovers (orders_table, {columns})", columns = columns());
        connection.begin(TransactionKind::LongWait).await?;
        let replaced = async {
            self.remove(connection, &keys).await?;
            insert::new_rows(connection, into, sql!("{owner}", owner = self.0), &values)
                .await
                .map(drop)
        };
        let replaced = replaced.await;
        connection.commit_or_rollback(replaced).await
    }

    /// The next ones by key, without those that have failed to match this `closed`. `after` is
    /// `None` for the first page.
    pub async fn page(
        self,
        connection: &mut Connection,
        closed: &Fragment,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Handover>> {
        let rest = sql!(
            "{is_later} AND COALESCE(unmatched_by, '') <> {closed} ORDER BY order_key LIMIT {limit}",
            is_later = after.map_or(sql!("1 = 1"), |key| sql!("order_key > {key}", key)),
            closed = digest(closed),
            limit = limit as u64
        );
        self.read(connection, &rest).await
    }

    /// Notes that these orders are no longer unpaid, and do not match this `closed`.
    pub async fn mark_unmatched(
        self,
        connection: &mut Connection,
        keys: &[&str],
        closed: &Fragment,
    ) -> Result<()> {
        let update = sql!(
            "UPDATE {prefix}lapsed_handovers SET unmatched_by = {closed} WHERE {ours} AND {chosen}",
            closed = digest(closed),
            ours = self.are_ours(),
            chosen = has_key(connection, keys),
        );
        connection.execute(&update).await.map(drop)
    }

    /// How many are unmatched, with the number of one of those orders.
    pub async fn unmatched(self, connection: &mut Connection) -> Result<Option<(u64, String)>> {
        if !tables::is_readable(connection, HANDOVERS).await? {
            return Ok(None);
        }
        let query = sql!(
            "SELECT COUNT(*), MAX(order_number) FROM {prefix}lapsed_handovers \
             WHERE {ours} AND unmatched_by IS NOT NULL",
            ours = self.are_ours(),
        );
        let mut row = connection.one(&query).await?;
        Ok(Some(row.parse()?).zip(row.optional()))
    }

    /// Deletes the unmatched ones that were sent before this time.
    pub async fn forget_unmatched(
        self,
        connection: &mut Connection,
        before: DateTime<Utc>,
    ) -> Result<()> {
        let delete = sql!(
            "DELETE FROM {prefix}lapsed_handovers \
             WHERE {ours} AND unmatched_by IS NOT NULL AND asked_at < {before}",
            ours = self.are_ours(),
            before,
        );
        connection.execute(&delete).await.map(drop)
    }

    /// Locks those of these orders, so that one process alone settles each.
    pub async fn lock(self, connection: &mut Connection, keys: &[&str]) -> Result<Vec<Handover>> {
        let rest = sql!(
            "{chosen} ORDER BY order_key {lock}",
            chosen = has_key(connection, keys),
            lock = connection.dialect().for_update(IfBusy::Wait)
        );
        self.read(connection, &rest).await
    }

    pub async fn remove(self, connection: &mut Connection, keys: &[&str]) -> Result<()> {
        let (table, ours) = (sql!("{prefix}lapsed_handovers"), self.are_ours());
        let delete = connection.dialect().delete_by_key(&table, &sql!("order_key"), keys, &ours);
        connection.execute(&delete).await.map(drop)
    }

    async fn read(self, connection: &mut Connection, rest: &Sql) -> Result<Vec<Handover>> {
        let query = sql!(
            "SELECT {columns} FROM {prefix}lapsed_handovers WHERE {ours} AND {rest}",
            columns = columns(),
            ours = self.are_ours(),
            rest
        );
        let read = |row: &mut Row| {
            Ok(Handover { order: Order::read(row), asked_at: row.instant()?, details: row.text() })
        };
        connection.rows(&query).await?.iter_mut().map(read).collect()
    }

    fn are_ours(self) -> Sql {
        sql!("orders_table = {owner}", owner = self.0)
    }
}

fn digest(closed: &Fragment) -> String {
    digest::short(closed.on_one_line())
}

fn columns() -> Sql {
    sql!("order_key, order_number, asked_at, details")
}
