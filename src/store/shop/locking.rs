//! Locks a table's rows by key.
//!
//! MariaDB's `SKIP LOCKED` joins a busy row's queue, and leaves it an instant later. A checkout
//! that begins to wait for the batch in that instant finds a cycle, and is killed. `NOWAIT` joins
//! no queue, so there the busy rows are found with it, one a statement.

use std::collections::HashSet;

use super::field::Field;
use crate::store::connection::Connection;
use crate::store::dialect::IfBusy;
use crate::store::error::Result;
use crate::store::row::Row;
use crate::store::sql::{Sql, sql};

/// Each costs a round trip while others are held. Past this many, `SKIP LOCKED` does less harm.
const MOST_BUSY_ROWS: usize = 32;

pub(super) struct Rows<'a> {
    pub table: &'a Sql,
    pub key: &'a Field,
    /// Rows that fail it are left out.
    pub filter: Sql,
}

enum Attempt {
    Locked(Vec<String>),
    /// How many rows came before the busy one.
    BusyAfter(usize),
}

impl Rows<'_> {
    /// Gives the keys that it locked.
    pub async fn lock(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        if_busy: IfBusy,
    ) -> Result<HashSet<String>> {
        if if_busy == IfBusy::Skip
            && connection.dialect().skips_by_trying()
            && let Some(locked) = self.lock_around_busy(connection, keys).await?
        {
            return Ok(HashSet::from_iter(locked));
        }
        let lock = connection.dialect().for_update(if_busy);
        connection.texts(&sql!("{rows} {lock}", rows = self.select(keys), lock)).await
    }

    /// Gives nothing if too many are busy.
    async fn lock_around_busy(
        &self,
        connection: &mut Connection,
        keys: &[&str],
    ) -> Result<Option<Vec<String>>> {
        if let Attempt::Locked(locked) = self.attempt(connection, keys).await? {
            return Ok(Some(locked));
        }
        // The rows that exist, in the server's order, so that a count tells which one is busy.
        let rows: Vec<_> = connection.texts(&self.select_in_order(keys)).await?;
        let mut keys: Vec<_> = rows.iter().map(String::as_str).collect();
        for _ in 0..=MOST_BUSY_ROWS {
            match self.attempt(connection, &keys).await? {
                Attempt::Locked(locked) => return Ok(Some(locked)),
                Attempt::BusyAfter(place) if place < keys.len() => keys.remove(place),
                Attempt::BusyAfter(_) => break,
            };
        }
        Ok(None)
    }

    async fn attempt(&self, connection: &mut Connection, keys: &[&str]) -> Result<Attempt> {
        let lock = connection.dialect().for_update(IfBusy::Fail);
        let query = sql!("{rows} {lock}", rows = self.select_in_order(keys), lock);
        let mut locked = Vec::new();
        let mut keep = |mut row: Row| {
            locked.push(row.text());
            Ok(())
        };
        match connection.stream(&query, &mut keep).await {
            Ok(_) => Ok(Attempt::Locked(locked)),
            Err(error) if error.is_lock_timeout => Ok(Attempt::BusyAfter(locked.len())),
            Err(error) => Err(error),
        }
    }

    fn select(&self, keys: &[&str]) -> Sql {
        sql!(
            "SELECT {key} FROM {table} WHERE {chosen} AND {filter}",
            key = self.key.text(),
            table = self.table,
            chosen = self.key.is_in(keys),
            filter = self.filter,
        )
    }

    fn select_in_order(&self, keys: &[&str]) -> Sql {
        sql!("{rows} ORDER BY {key}", rows = self.select(keys), key = self.key.sql)
    }
}
