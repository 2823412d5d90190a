//! Keeps the `lapsed_*` tables from growing without bound, in small deletes between ticks.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tracing::warn;

use crate::db::{Connection, Result};
use crate::shop::Shop;
use crate::state::journal::{Journal, Position};
use crate::state::runs::Runs;
use crate::state::{lease, replicas};

const PAGE: usize = 500;
const EVERY: Duration = Duration::from_mins(1);
/// What is left after this long is done after the next tick.
const BUDGET: Duration = Duration::from_millis(500);
/// For runs that did nothing, and for replicas and leases that are gone.
const KEEP_IDLE: Duration = Duration::from_hours(24);
const START: Position = (DateTime::UNIX_EPOCH, String::new());

pub(super) struct Retention {
    keep: Duration,
    done_at: Option<Instant>,
    /// Moves past the closures that are kept, however many they are.
    position: Position,
}

impl Retention {
    pub fn new(keep: Duration) -> Self {
        Self { keep, done_at: None, position: START }
    }

    pub async fn run(
        &mut self,
        connection: &mut Connection,
        shop: &Shop,
        job: &str,
        tick: DateTime<Utc>,
    ) {
        if self.done_at.is_some_and(|at| at.elapsed() < EVERY.min(self.keep)) {
            return;
        }
        match self.forget(connection, shop, job, tick).await {
            Ok(false) => return,
            Ok(true) => {}
            Err(error) => warn!(event = "retention_failed", %error),
        }
        (self.done_at, self.position) = (Some(Instant::now()), START);
    }

    /// Gives whether it got to the end. Ages count from the tick, whose own run must stay.
    async fn forget(
        &mut self,
        connection: &mut Connection,
        shop: &Shop,
        job: &str,
        tick: DateTime<Utc>,
    ) -> Result<bool> {
        let deadline = Instant::now() + BUDGET;
        replicas::forget(connection, tick - KEEP_IDLE).await?;
        lease::forget(connection, tick - KEEP_IDLE).await?;
        let runs = Runs { table: &shop.name, job };
        loop {
            let idle = runs.forget(connection, true, tick - KEEP_IDLE.min(self.keep), PAGE).await?;
            let busy = runs.forget(connection, false, tick - self.keep, PAGE).await?;
            let has_more =
                self.forget_closures(connection, shop, tick - self.keep).await? || idle + busy > 0;
            if !has_more || Instant::now() > deadline {
                return Ok(!has_more);
            }
        }
    }

    /// Gives whether there were old ones. A pending closure is never among them.
    async fn forget_closures(
        &mut self,
        connection: &mut Connection,
        shop: &Shop,
        before: DateTime<Utc>,
    ) -> Result<bool> {
        let journal = Journal(&shop.name);
        let mut old = journal.page(connection, false, &self.position, PAGE).await?;
        old.retain(|closure| closure.closed_at < before);
        let Some(last) = old.last() else { return Ok(false) };
        self.position = last.position();

        // Without its closure, a reopened order would close again, and return its stock twice.
        let keys: Vec<_> = old.iter().map(|closure| closure.order.key.as_str()).collect();
        let moment = shop.moment(connection).await?;
        let reopened = shop.orders.unpaid_among(connection, &keys, &moment).await?;
        old.retain(|closure| !reopened.contains(&closure.order.key));
        journal.forget(connection, &old).await.map(|()| true)
    }
}
