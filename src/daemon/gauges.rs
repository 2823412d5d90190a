//! Reads the state of a job's work from the database after each tick, for `/metrics`.
//!
//! It runs beside the worker, so that a slow reading delays no sweep.

use std::cell::RefCell;
use std::collections::HashMap;
use std::convert::Infallible;
use std::rc::Rc;
use std::time::Instant;

use chrono::TimeDelta;
use tokio::sync::{Mutex, Notify};
use tracing::warn;

use super::context::RunningJob;
use crate::db::{ErrorKind, Result};
use crate::job::{Attached, Backlog};
use crate::shop::ChangeSinceClose;
use crate::state::brakes::Brakes;
use crate::state::corrections::Corrections;
use crate::state::debts::{Debts, Owed};
use crate::state::holds::Holds;
use crate::state::pauses;

/// Late payments are looked for among the closures of this last span.
const AUDITED: TimeDelta = TimeDelta::days(7);
/// A replica rests this many times as long as a reading took, however many jobs it has.
const REST: u32 = 20;

/// A reading that is wanted, with the attachment that it is to use.
#[derive(Default)]
struct Request {
    attached: RefCell<Option<Rc<Attached>>>,
    is_made: Notify,
}

/// An audit can take far longer than the other readings, and so is paced apart from them.
#[derive(Default)]
pub(super) struct Gauges {
    state: Request,
    audit: Request,
}

impl Gauges {
    pub fn refresh(&self, attached: &Rc<Attached>) {
        for request in [&self.state, &self.audit] {
            request.attached.replace(Some(attached.clone()));
            request.is_made.notify_one();
        }
    }

    pub async fn keep_up(&self, running: &RunningJob) -> Infallible {
        let [state_turn, audit_turn] = &running.process.reading_turns;
        tokio::select! {
            never = self.state.serve(running, state_turn, read_state) => never,
            never = self.audit.serve(running, audit_turn, read_late_payments) => never,
        }
    }
}

impl Request {
    async fn serve(
        &self,
        running: &RunningJob,
        turn: &Mutex<()>,
        read: impl AsyncFn(&RunningJob, &Attached) -> Result<()>,
    ) -> Infallible {
        loop {
            self.is_made.notified().await;
            let _turn = turn.lock().await;
            let Some(attached) = self.attached.take() else { continue };
            let started = Instant::now();
            match Box::pin(read(running, &attached)).await {
                Ok(()) => {}
                // The worker reports a database that is away, and other jobs must not wait for it.
                Err(error) if error.kind == ErrorKind::Unavailable => continue,
                Err(error) => warn!(event = "metrics_failed", %error),
            }
            tokio::time::sleep(started.elapsed() * REST).await;
        }
    }
}

async fn read_state(
    running: &RunningJob,
    Attached { shop, owner, tables, .. }: &Attached,
) -> Result<()> {
    let (RunningJob { job, metrics, .. }, _turn) = (running, running.job.server.pool.turn().await);
    let connection = &mut job.connect();
    let moment = shop.moment(connection).await?;
    let now = moment.now.to_utc();

    metrics.paused.set(pauses::current(connection, owner, now).await?.is_some());
    let is_tripped =
        job.config.brake.is_some() && Brakes(owner).read(connection).await?.trip.is_some();
    metrics.brake_tripped.set(is_tripped);

    let owed =
        if tables.has_debts { Debts(owner).owed(connection).await? } else { Owed::default() };
    metrics.owed_rows.set(owed.rows);
    metrics.oldest_debt.set(owed.oldest.map_or(0, |since| (now - since).num_seconds().max(0)));

    let graces = match tables.has_corrections {
        true => Corrections(owner).graces(connection, now).await?,
        false => HashMap::new(),
    };
    let holds = Holds(owner).all(connection).await?;
    let backlog = Backlog::count(connection, shop, &holds, &graces, &moment).await?;
    metrics.orders_due.set(backlog.due);
    metrics.oldest_overdue.set(backlog.overdue_seconds);
    Ok(())
}

/// A mapping that cannot tell a closed order has no such gauge.
async fn read_late_payments(running: &RunningJob, attached: &Attached) -> Result<()> {
    if attached.shop.orders.closed().is_err() {
        return Ok(());
    }
    let connection = &mut running.job.connect();
    let moment = attached.shop.moment(connection).await?;
    let audited = attached.audit(connection, moment.now.to_utc() - AUDITED, &moment).await?;
    let is_late = |state| matches!(state, ChangeSinceClose::Revived);
    running
        .metrics
        .late_payments
        .set(audited.changed.values().filter(|order| is_late(order.state)).count());
    Ok(())
}
