//! Locks a table's rows by key.
//!
//! MariaDB's `SKIP LOCKED` joins a busy row's queue, and leaves it an instant later. A checkout
//! that begins to wait for the batch in that instant finds a cycle, and is killed. `NOWAIT` joins
//! no queue, so there the keys are split until each busy row stands alone.

use std::collections::HashSet;

use super::field::Field;
use crate::store::connection::Connection;
use crate::store::dialect::IfBusy;
use crate::store::error::Result;
use crate::store::row::Row;
use crate::store::sql::{Sql, sql};

/// Each is a round trip while rows are held. Past this many, `SKIP LOCKED` does less harm.
const MOST_TRIES: usize = 100;

pub(super) struct Rows<'a> {
    pub table: &'a Sql,
    pub key: &'a Field,
    /// Rows that fail it are left out.
    pub filter: Sql,
}

enum Attempt {
    Locked(Vec<String>),
    Busy { rows_sent: usize },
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
        // In the server's order, the row after the last that was sent is the likely busy one. But
        // a plan may sort or read ahead, so a row counts as busy only once it has failed alone.
        let rows: Vec<_> = connection.texts(&self.select_in_order(keys)).await?;
        let mut parts = vec![Vec::from_iter(rows.iter().map(String::as_str))];
        let mut locked = Vec::new();
        for _ in 0..MOST_TRIES {
            let Some(mut part) = parts.pop() else { return Ok(Some(locked)) };
            match self.attempt(connection, &part).await? {
                Attempt::Locked(rows) => locked.extend(rows),
                Attempt::Busy { .. } if part.len() <= 1 => {}
                Attempt::Busy { rows_sent } => {
                    let suspect = vec![part.remove(rows_sent.min(part.len() - 1))];
                    let half = part.split_off(part.len() / 2);
                    parts.extend([half, part, suspect].into_iter().filter(|part| !part.is_empty()));
                }
            }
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
            Err(error) if error.is_lock_timeout => Ok(Attempt::Busy { rows_sent: locked.len() }),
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
