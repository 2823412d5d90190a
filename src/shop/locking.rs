//! Locks rows, by their keys or by the operator's query.
//!
//! MariaDB's `SKIP LOCKED` joins a busy row's queue, and leaves it an instant later. A checkout
//! that begins to wait for the batch in that instant finds a cycle, and is killed. `NOWAIT` joins
//! no queue, so there the keys are split until each busy row stands alone.
//!
//! MySQL 5.7 has neither clause. There a short deadline stands in for `NOWAIT`.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use super::key::Key;
use crate::db::dialect::IfBusy;
use crate::db::row::Row;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Error, ErrorKind, Fragment, Result};

/// Each try is a round trip while rows are held. Past this many, `SKIP LOCKED` does less harm.
const MOST_TRIES: usize = 100;
/// The deadline that stands in for `NOWAIT`, and what each key adds to it. A row that seems busy only
/// because the server was slow is tried again.
const BRIEF_WAIT: Duration = Duration::from_millis(10);
const TIME_A_KEY: Duration = Duration::from_micros(100);
/// A locking read that takes this many times as long as the plain read is taken to be waiting.
const SLOWER_WHEN_LOCKING: u32 = 10;
const SHORTEST_LOCK_WAIT: Duration = Duration::from_secs(1);

pub(crate) struct LockableRows<'a> {
    pub(super) key: &'a Key,
    /// Rows that fail it are left out.
    pub(super) filter: Sql,
    /// What is read of each row as it is locked.
    pub(super) columns: Option<Sql>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Queued {
    Locked,
    StillBusy,
}

enum LockResult {
    Locked(Vec<Row>),
    Busy { rows_sent: usize },
}

impl LockableRows<'_> {
    /// Passes over busy rows, and returns the keys that it locked.
    pub async fn lock(
        &self,
        connection: &mut Connection,
        keys: &[&str],
    ) -> Result<HashSet<String>> {
        Ok(self
            .lock_rows(connection, keys)
            .await?
            .iter_mut()
            .map(|row| self.key.read(row))
            .collect())
    }

    /// As [`Self::lock`]. Each row has the key, and then the columns.
    pub(super) async fn lock_rows(
        &self,
        connection: &mut Connection,
        keys: &[&str],
    ) -> Result<Vec<Row>> {
        let mut locked = Vec::with_capacity(keys.len());
        for keys in keys.chunks(self.key.most()) {
            if connection.dialect().skips_by_trying()
                && let Some(around_busy) = self.lock_around_busy(connection, keys).await?
            {
                locked.extend(around_busy);
                continue;
            }
            let lock = connection.dialect().for_update(IfBusy::Skip);
            let query = sql!("SELECT {rows}", rows = self.select(keys, &lock));
            locked.extend(connection.rows(&query).await?);
        }
        Ok(locked)
    }

    /// Waits in line for one row, for `limit` at most.
    pub async fn queue(
        &self,
        connection: &mut Connection,
        key: &str,
        limit: Duration,
    ) -> Result<Queued> {
        let dialect = connection.dialect();
        let lock = dialect.for_update(IfBusy::Wait);
        let (setting, query) = dialect.select_within(limit, &self.select(&[key], &lock));
        connection.script(setting).await?;
        match connection.execute(&query).await {
            Ok(_) => Ok(Queued::Locked),
            Err(error) if matches!(error.kind, ErrorKind::Contended | ErrorKind::TimedOut) => {
                Ok(Queued::StillBusy)
            }
            Err(error) => Err(error),
        }
    }

    /// Whether waiting in line for this row would stop others who could go on without that. Under
    /// a share lock, such as a foreign key takes, InnoDB makes new sharers wait behind a writer.
    /// It must be asked outside a transaction.
    pub async fn would_hold_up_sharers(
        &self,
        connection: &mut Connection,
        key: &str,
    ) -> Result<bool> {
        let Some(lock) = connection.dialect().for_share_at_once() else { return Ok(false) };
        let query = sql!("SELECT {rows}", rows = self.select(&[key], &lock));
        match connection.execute(&query).await {
            Err(error) if error.kind == ErrorKind::Contended => Ok(false),
            shared => shared.map(|_| true),
        }
    }

    /// If too many rows are busy it returns `None`, or, without `SKIP LOCKED`, those that it has got.
    async fn lock_around_busy(
        &self,
        connection: &mut Connection,
        keys: &[&str],
    ) -> Result<Option<Vec<Row>>> {
        match self.try_lock(connection, keys).await? {
            LockResult::Locked(locked) => return Ok(Some(locked)),
            LockResult::Busy { .. } if keys.len() == 1 => return Ok(Some(Vec::new())),
            LockResult::Busy { .. } => {}
        }
        // In the server's order, the row after the last that was sent is the likely busy one. But
        // a plan may sort or read ahead, so a row counts as busy only once it has failed alone.
        let rows = self
            .keys(
                connection,
                &sql!("SELECT {rows}", rows = self.select_in_order(keys, &Sql::default())),
            )
            .await?;
        let mut parts = vec![Vec::from_iter(rows.iter().map(String::as_str))];
        let mut locked = Vec::new();
        for _ in 0..MOST_TRIES {
            let Some(mut part) = parts.pop() else { return Ok(Some(locked)) };
            match self.try_lock(connection, &part).await? {
                LockResult::Locked(rows) => locked.extend(rows),
                LockResult::Busy { .. } if part.len() <= 1 => {}
                LockResult::Busy { rows_sent } => {
                    let suspect = vec![part.remove(rows_sent.min(part.len() - 1))];
                    let mut halves = [part.split_off(part.len() / 2), part];
                    // A search that runs out of tries then reaches other rows the next time.
                    fastrand::shuffle(&mut halves);
                    parts.extend(
                        halves.into_iter().chain([suspect]).filter(|part| !part.is_empty()),
                    );
                }
            }
        }
        Ok((!connection.dialect().can_skip_busy_rows()).then_some(locked))
    }

    async fn try_lock(&self, connection: &mut Connection, keys: &[&str]) -> Result<LockResult> {
        let dialect = connection.dialect();
        let rows = self.select_in_order(keys, &dialect.for_update(IfBusy::Fail));
        let has_deadline = !dialect.can_skip_busy_rows();
        let query = match has_deadline {
            true => dialect.select_within(BRIEF_WAIT + TIME_A_KEY * keys.len() as u32, &rows).1,
            false => sql!("SELECT {rows}", rows),
        };
        let mut locked = Vec::new();
        let mut keep = |row| {
            locked.push(row);
            Ok(())
        };
        match connection.stream(&query, &mut keep).await {
            Ok(_) => Ok(LockResult::Locked(locked)),
            Err(error)
                if error.is_lock_timeout || (has_deadline && error.kind == ErrorKind::TimedOut) =>
            {
                Ok(LockResult::Busy { rows_sent: locked.len() })
            }
            Err(error) => Err(error),
        }
    }

    async fn keys(&self, connection: &mut Connection, query: &Sql) -> Result<Vec<String>> {
        Ok(connection.rows(query).await?.iter_mut().map(|row| self.key.read(row)).collect())
    }

    /// What follows the word SELECT.
    fn select(&self, keys: &[&str], ending: &Sql) -> Sql {
        self.key.select(keys, self.columns.as_ref(), &self.filter, ending)
    }

    fn select_in_order(&self, keys: &[&str], lock: &Sql) -> Sql {
        let ending = sql!("{ordering} {lock}", ordering = self.key.ordering(), lock);
        self.select(keys, &ending)
    }
}

/// Locks what the operator's query selects, and fails as `Contended` if a row is busy. `rest` is what
/// follows the word SELECT in `source`.
pub(super) async fn lock_or_fail(
    connection: &mut Connection,
    rest: &Sql,
    source: &Fragment,
) -> Result<()> {
    let dialect = connection.dialect();
    let locking = sql!("{rest} {lock}", rest, lock = dialect.for_update(IfBusy::Fail));
    let Some(deadline) = deadline_for(connection, rest, source).await? else {
        return connection.write(&sql!("SELECT {locking}", locking), source).await.map(drop);
    };
    match connection.write(&dialect.select_within(deadline, &locking).1, source).await {
        Err(error) if error.kind == ErrorKind::TimedOut => {
            Err(Error::new(ErrorKind::Contended, "one of its rows is locked").within(&source.key))
        }
        locked => locked.map(drop),
    }
}

/// The operator's query may be slow by itself, and a fixed deadline would then never let an order
/// close. Returns `None` where the server's own limit on a wait is shorter.
async fn deadline_for(
    connection: &mut Connection,
    rest: &Sql,
    source: &Fragment,
) -> Result<Option<Duration>> {
    if connection.dialect().can_skip_busy_rows() {
        return Ok(None);
    }
    let started = Instant::now();
    connection.write(&sql!("SELECT SQL_NO_CACHE {rest}", rest), source).await?;
    let deadline = BRIEF_WAIT + started.elapsed() * SLOWER_WHEN_LOCKING;
    Ok((deadline < SHORTEST_LOCK_WAIT).then_some(deadline))
}
