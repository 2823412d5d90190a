//! Keeps the `lapsed_*` tables from growing without bound, in small deletes between ticks.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tracing::warn;

use crate::db::{Connection, Result};
use crate::job::{Attached, Job};
use crate::state::closure::Position;
use crate::state::corrections::Corrections;
use crate::state::holds::Holds;
use crate::state::journal::Journal;
use crate::state::{lease, replicas};

const PAGE: usize = 500;
const EVERY: Duration = Duration::from_mins(1);
/// What is left after this long is done after the next tick.
const BUDGET: Duration = Duration::from_millis(500);
/// How long idle runs are kept, and the rows of replicas and leases that are gone.
const KEEP_IDLE: Duration = Duration::from_hours(24);
const START: Position = (DateTime::UNIX_EPOCH, String::new());

#[derive(PartialEq, Eq)]
enum Left {
    Nothing,
    More,
}

pub(super) struct Retention<'a> {
    job: &'a Job,
    done_at: Option<Instant>,
    /// It moves past the closures that are kept, so that no number of them blocks the others.
    position: Position,
}

impl<'a> Retention<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self { job, done_at: None, position: START }
    }

    /// Ages count from the tick, so that its own run is never deleted.
    pub async fn run(
        &mut self,
        connection: &mut Connection,
        attached: &Attached,
        tick: DateTime<Utc>,
    ) {
        if self.done_at.is_some_and(|at| at.elapsed() < EVERY.min(self.job.config.keep)) {
            return;
        }
        match self.forget(connection, attached, tick).await {
            Ok(Left::More) => return,
            Ok(Left::Nothing) => {}
            Err(error) => warn!(event = "retention_failed", %error),
        }
        (self.done_at, self.position) = (Some(Instant::now()), START);
    }

    async fn forget(
        &mut self,
        connection: &mut Connection,
        attached: &Attached,
        tick: DateTime<Utc>,
    ) -> Result<Left> {
        let (deadline, keep) = (Instant::now() + BUDGET, self.job.config.keep);
        replicas::forget(connection, &attached.owner, tick - KEEP_IDLE).await?;
        lease::forget(connection, tick - KEEP_IDLE).await?;
        let runs = self.job.runs(&attached.owner);
        loop {
            let idle = runs.forget(connection, true, tick - KEEP_IDLE.min(keep), PAGE).await?;
            let busy = runs.forget(connection, false, tick - keep, PAGE).await?;
            let corrected = match attached.tables.has_corrections {
                true => Corrections(&attached.owner).forget(connection, tick - keep, PAGE).await?,
                false => 0,
            };
            if self.forget_closures(connection, attached, tick - keep).await? == Left::Nothing
                && idle + busy + corrected == 0
            {
                return Ok(Left::Nothing);
            } else if Instant::now() > deadline {
                return Ok(Left::More);
            }
        }
    }

    /// A pending closure is never forgotten.
    async fn forget_closures(
        &mut self,
        connection: &mut Connection,
        Attached { shop, owner, .. }: &Attached,
        before: DateTime<Utc>,
    ) -> Result<Left> {
        let journal = Journal(owner);
        let mut old = journal.page(connection, false, &self.position, Some(before), PAGE).await?;
        let Some(last) = old.last() else { return Ok(Left::Nothing) };
        self.position = last.position();

        // Without its closure, a reopened order would close again, and return its stock twice.
        let keys: Vec<_> = old.iter().map(|closure| closure.order.key.as_str()).collect();
        let moment = shop.moment(connection).await?;
        let mut reopened = shop.orders.unpaid_among(connection, &keys, &moment).await?;
        // The order may by now be another job's, which relies on this closure too.
        reopened.extend(Holds::reopened_among(connection, &keys).await?);
        old.retain(|closure| !reopened.contains(&closure.order.key));
        journal.forget(connection, &old).await.map(|()| Left::More)
    }
}
