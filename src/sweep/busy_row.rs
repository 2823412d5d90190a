//! Getting the one row that a batch or a payment has found busy before.

use std::time::{Duration, Instant};

use super::outcome::Blocker;
use super::restock::StockRow;
use crate::db::{Connection, Result, TransactionKind};
use crate::shop::{LockableRows, Moment, Queued, Shop};

pub(super) const LONGEST_WAIT: Duration = Duration::from_secs(1);
/// The limit behind a share lock, where the waiting batch blocks others who want to share it.
const WAIT_BEFORE_SHARERS: Duration = Duration::from_millis(100);
/// The limit while the batch holds its orders. It is well below PostgreSQL's `deadlock_timeout`.
const WAIT_HOLDING_ORDERS: Duration = Duration::from_millis(500);
/// A row that is not free once in this time is handed from checkout to checkout.
const POLLING: Duration = Duration::from_millis(20);

pub(super) struct BusyRow<'a> {
    rows: LockableRows<'a>,
    key: &'a str,
    limit: Duration,
}

impl<'a> BusyRow<'a> {
    /// This comes before the batch's transaction. It finds nothing for a row that only the server can name.
    pub async fn find(
        connection: &mut Connection,
        shop: &'a Shop,
        blocker: Option<&'a Blocker>,
        moment: &Moment,
    ) -> Result<Option<Self>> {
        let (rows, key) = match blocker {
            Some(Blocker::Order(key)) => (shop.orders.rows(moment), key),
            Some(Blocker::Stock(StockRow { table, key })) => (shop.stock[*table].rows(moment), key),
            Some(Blocker::Other(_)) | None => return Ok(None),
        };
        Self::new(connection, rows, key).await.map(Some)
    }

    /// It must be called outside a transaction.
    pub async fn new(
        connection: &mut Connection,
        rows: LockableRows<'a>,
        key: &'a str,
    ) -> Result<Self> {
        let is_shared = rows.would_hold_up_sharers(connection, key).await?;
        Ok(Self { rows, key, limit: if is_shared { WAIT_BEFORE_SHARERS } else { LONGEST_WAIT } })
    }

    /// A server takes a limit of zero for none, so a millisecond is the least.
    pub fn within(self, limit: Duration) -> Self {
        Self { limit: self.limit.min(limit).max(Duration::from_millis(1)), ..self }
    }

    pub async fn queue(&self, connection: &mut Connection) -> Result<Queued> {
        self.rows.queue(connection, self.key, self.limit).await
    }

    /// Queues in a transaction of its own, and lets the row go again. A batch that would wait with
    /// its orders closed does this first, since a long transaction may yet want one of those.
    pub async fn await_turnover(&self, connection: &mut Connection) -> Result<Queued> {
        connection.begin(TransactionKind::ShortWait).await?;
        let queued = self.queue(connection).await;
        connection.rollback().await;
        queued
    }

    /// Asks for the row again and again, without joining its queue.
    pub async fn poll(&self, connection: &mut Connection) -> Result<Queued> {
        let started = Instant::now();
        while self.rows.lock(connection, &[self.key]).await?.is_empty() {
            if started.elapsed() > POLLING {
                return Ok(Queued::StillBusy);
            }
        }
        Ok(Queued::Locked)
    }

    pub async fn poll_then_queue(&self, connection: &mut Connection) -> Result<Queued> {
        match self.poll(connection).await? {
            Queued::Locked => Ok(Queued::Locked),
            Queued::StillBusy => {
                self.rows.queue(connection, self.key, self.limit.min(WAIT_HOLDING_ORDERS)).await
            }
        }
    }
}
