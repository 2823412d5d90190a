//! One job's loop: it waits for a turn at the database, attaches if it must, takes part in the
//! tick, and rests.

use std::rc::Rc;
use std::time::{Duration, Instant};

use chrono::Utc;
use tokio::time::timeout;
use tracing::error;

use super::context::RunningJob;
use super::gauges::Gauges;
use super::health::Activity;
use super::liveness::Heartbeat;
use super::presence::{LONGEST_SILENCE, Presence};
use super::systemd;
use super::ticks::{Rest, Ticks, rfc3339};
use crate::backoff::Backoff;
use crate::db::{self, Connection, abandoned};
use crate::failure::Failure;
use crate::job::Attached;
use crate::lock::INSTANCE;
use crate::logging;
use crate::shop::Access;
use crate::state::owner::DEFAULT_JOB;
use crate::state::replicas;

/// The shop's schema may have changed since it was read. Each job draws its own time up to this, so
/// that they do not all read it in the same tick.
const REATTACH_WITHIN: Duration = Duration::from_hours(1);
const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(15) };
const LONGEST_WITHDRAWAL: Duration = Duration::from_secs(2);

struct Worker<'a> {
    running: &'a RunningJob,
    heartbeat: &'a Heartbeat,
    ticks: Ticks<'a>,
    gauges: &'a Gauges,
    refreshed_at: Instant,
    /// The attachment, and the time at which the schema is read again.
    attached: Option<(Rc<Attached>, Instant)>,
    /// What the reload found when it tested the job.
    tried_out: Option<Attached>,
    is_starting: bool,
    failures: u32,
}

/// Runs until the job is stopped. It fails only if it is the last of the jobs to be wrong at start.
pub(super) async fn run(running: &RunningJob, tried_out: Option<Attached>) -> Result<(), Failure> {
    let (presence, gauges) = (Presence::default(), Gauges::default());
    tokio::select! {
        worked = work(running, &presence, &gauges, tried_out) => worked?,
        never = gauges.keep_up(running) => match never {},
        never = presence.keep_up(running) => match never {},
    }
    if let Some(owner) = running.owner.get() {
        let withdrawn = async {
            Box::pin(replicas::withdraw(&mut running.job.connect(), owner, &INSTANCE)).await
        };
        let _ = timeout(LONGEST_WITHDRAWAL, withdrawn).await;
    }
    Ok(())
}

async fn work(
    running: &RunningJob,
    presence: &Presence,
    gauges: &Gauges,
    tried_out: Option<Attached>,
) -> Result<(), Failure> {
    let RunningJob { job, stop, process, .. } = running;
    let asked = job.config.gate.iter().chain(&job.config.closer);
    let longest_request = asked.map(|endpoint| endpoint.timeout).max().unwrap_or_default();
    let longest_call = job.database.settings.timeout + abandoned::DEADLINE;
    let heartbeat =
        &process.liveness.watch(longest_call * 2 + longest_request + Duration::from_secs(4));
    let ticks = Ticks::new(running, heartbeat, presence);
    let mut worker = Worker {
        running,
        heartbeat,
        ticks,
        gauges,
        refreshed_at: Instant::now(),
        attached: None,
        tried_out,
        is_starting: running.is_from_start,
        failures: 0,
    };
    let mut woke_at = job.built_at;
    // Only a job that has a turn needs the memory of a sweep, hence the box.
    while let Some(turn) = stop.run_until_cancelled(job.turn()).await {
        let rest = Box::pin(worker.take_turn(woke_at)).await?;
        drop(turn);
        let (Rest::ForAlarm(longest) | Rest::ForLock(longest)) = rest;
        heartbeat.beat_after(longest);
        let rested = async {
            match rest {
                Rest::ForAlarm(_) => _ = timeout(longest, running.alarm.notified()).await,
                Rest::ForLock(_) => job.lock.until_free(longest).await,
            }
            logging::caught_up().await;
        };
        stop.run_until_cancelled(rested).await;
        heartbeat.suspend();
        woke_at = Instant::now();
    }
    Ok(())
}

impl Worker<'_> {
    async fn take_turn(&mut self, woke_at: Instant) -> Result<Rest, Failure> {
        let RunningJob { job, stop, .. } = self.running;
        let connection = &mut job.connect();
        let attaching = async {
            connection.reserve().await;
            self.heartbeat.beat();
            self.attach(connection, woke_at).await
        };
        let Some(attached) = stop.run_until_cancelled(attaching).await else {
            return Ok(Rest::ForAlarm(Duration::ZERO));
        };
        if std::mem::take(&mut self.is_starting) {
            self.report_start(attached.as_ref().err())?;
        }
        let took_part = async {
            let (attached, until) = attached?;
            let _ = self.running.owner.set(attached.owner.clone());
            self.heartbeat.beat();
            let rest = self.ticks.take_part(connection, &attached).await;
            self.refresh_gauges(&attached, &rest);
            let rest = rest?;
            (self.attached, self.failures) = (Some((attached, until)), 0);
            Ok(rest)
        };
        Ok(took_part.await.unwrap_or_else(|error| Rest::ForAlarm(self.back_off(&error))))
    }

    /// The job is left without an attachment, so that after any error it reads the schema again.
    async fn attach(
        &mut self,
        connection: &mut Connection,
        woke_at: Instant,
    ) -> db::Result<(Rc<Attached>, Instant)> {
        if let Some(attached) = self.attached.take().filter(|(_, until)| Instant::now() < *until) {
            return Ok(attached);
        }
        let job = &self.running.job;
        let attached = match self.tried_out.take() {
            Some(mut attached) => {
                job.register(connection, &mut attached).await.map(|()| attached)?
            }
            None => job.attach(connection, Access::Write, woke_at).await?,
        };
        Ok((attached.into(), Instant::now() + REATTACH_WITHIN.mul_f64(0.5 + fastrand::f64() / 2.0)))
    }

    /// A replica that stands by has many turns in one tick.
    fn refresh_gauges(&mut self, attached: &Rc<Attached>, rest: &db::Result<Rest>) {
        let is_standing_by = matches!(rest, Ok(Rest::ForLock(_)));
        if self.running.process.has_metrics.get()
            && (!is_standing_by || self.refreshed_at.elapsed() > LONGEST_SILENCE)
        {
            self.gauges.refresh(attached);
            self.refreshed_at = Instant::now();
        }
    }

    fn report_start(&self, error: Option<&db::Error>) -> Result<(), Failure> {
        let process = &self.running.process;
        match error.filter(|error| error.is_misconfiguration()) {
            Some(error) if process.jobs_not_wrong.get() == 1 => {
                return Err(match self.running.job.name() {
                    DEFAULT_JOB => error.clone().into(),
                    name => error
                        .clone()
                        .within(format!("every job is wrong, and the last was {name}"))
                        .into(),
                });
            }
            Some(_) => process.jobs_not_wrong.update(|jobs| jobs - 1),
            None if !process.has_announced_start.replace(true) => systemd::ready(),
            None => {}
        }
        Ok(())
    }

    fn back_off(&mut self, error: &db::Error) -> Duration {
        // With the database away, this replica's clock is the only one that can name a tick.
        let (known, local) =
            (self.ticks.current, self.running.job.config.schedule.current(Utc::now()));
        let tick = if self.failures == 0 { known.or(local) } else { known.max(local) };
        error!(event = "sweep_failed", tick = tick.map(rfc3339), %error);
        self.running.metrics.sweep_failures.inc();
        self.running.report(Activity::Failing(error.to_string()));
        self.failures = self.failures.saturating_add(1);
        BACKOFF.delay(self.failures)
    }
}
