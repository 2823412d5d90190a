//! A job's tick. It is owed until some replica finishes it, and the database's clock says which one
//! it is. A replica that finds it finished rests, one that finds the lock busy stands by, and the
//! winner sweeps.

use std::pin::pin;
use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat, Utc};
use tokio::time::sleep;
use tracing::{info, warn};

use super::context::RunningJob;
use super::health::Activity;
use super::liveness::Heartbeat;
use super::presence::{LONGEST_SILENCE, Presence};
use super::retention::Retention;
use crate::db::{Connection, Database, Result};
use crate::job::{Attached, SweepRequest};
use crate::lock::job::{JobGuard, Reported};
use crate::state::holds::Holds;
use crate::state::runs::{Finished, Outcome, Run};
use crate::state::{lease, pauses};
use crate::sweep::{self, Halt, Progress, Scope, Supervisor, UnconfirmedCommit};

/// What a worker waits for before its next turn, and for how long at most.
pub(super) enum Rest {
    ForAlarm(Duration),
    ForLock(Duration),
}

pub(super) struct Ticks<'a> {
    running: &'a RunningJob,
    heartbeat: &'a Heartbeat,
    presence: &'a Presence,
    /// The current tick when the database's clock was last read.
    pub current: Option<DateTime<Utc>>,
    reported: Reported,
    has_reached_lock: bool,
    /// A run whose record could not be written. It is written before anything else.
    unrecorded: Option<Run>,
    unconfirmed_commits: Vec<UnconfirmedCommit>,
    retention: Retention<'a>,
}

impl<'a> Ticks<'a> {
    pub fn new(running: &'a RunningJob, heartbeat: &'a Heartbeat, presence: &'a Presence) -> Self {
        Self {
            running,
            heartbeat,
            presence,
            current: None,
            reported: Reported::default(),
            has_reached_lock: false,
            unrecorded: None,
            unconfirmed_commits: Vec::new(),
            retention: Retention::new(&running.job),
        }
    }

    /// Does this replica's part in the current tick.
    pub async fn take_part(
        &mut self,
        connection: &mut Connection,
        attached: &Attached,
    ) -> Result<Rest> {
        let RunningJob { job, stop, metrics, process, .. } = self.running;
        let Some(found) =
            stop.run_until_cancelled(self.find_owed(connection, &attached.owner)).await
        else {
            return Ok(Rest::ForAlarm(Duration::ZERO));
        };
        let (now, owed) = found?;
        let next_at = Instant::now() + job.config.schedule.until_next(now);
        let until_next = || next_at.saturating_duration_since(Instant::now()).min(LONGEST_SILENCE);
        let Some(tick) = owed else {
            let looked = self.look_around(connection, &attached.owner, now);
            stop.run_until_cancelled(looked).await.transpose()?;
            return Ok(Rest::ForAlarm(until_next()));
        };

        self.heartbeat.beat();
        // A database lock can then use the same session.
        connection.release();
        let was_unreachable = self.reported.unreachable;
        let tried = job.lock.try_acquire(&mut self.reported).await;
        metrics.lock_unreachable.inc_by((self.reported.unreachable && !was_unreachable).into());
        let a_moment = until_next().min(Duration::from_millis(fastrand::u64(500..900)));
        self.has_reached_lock = tried.is_ok();
        let guard = match tried {
            Ok(Some(guard)) => guard,
            Ok(None) => {
                self.running.report(Activity::StandingBy);
                return Ok(Rest::ForLock(a_moment));
            }
            Err(error) => {
                self.running.report(Activity::WithoutLock(error.to_string()));
                return Ok(Rest::ForAlarm(a_moment));
            }
        };
        self.running.report(Activity::Sweeping);
        let out_of_time = async {
            process.stop.cancelled().await;
            sleep(sweep::LAST_BATCH).await;
        };
        let sweep = self.sweep(connection, attached, tick, &guard, next_at);
        let swept = tokio::select! {
            swept = give_way_at_a_cut(sweep, &guard, &job.database) => Some(swept),
            () = out_of_time => None,
        };
        let Some(swept) = swept else {
            // This ends the batch that was cut short, which may still be running on the server.
            tokio::join!(guard.release(), connection.close());
            return Ok(Rest::ForAlarm(Duration::ZERO));
        };
        connection.release();
        guard.release().await;
        if swept? == Finished::NotHere {
            return Ok(Rest::ForAlarm(until_next().min(Duration::from_millis(100))));
        }
        self.heartbeat.beat();
        stop.run_until_cancelled(self.retention.run(connection, attached, tick)).await;
        Ok(Rest::ForAlarm(until_next()))
    }

    /// Reports on a job whose tick is finished. A replica that is always too late for the lock would
    /// otherwise never learn that it cannot reach it.
    async fn look_around(
        &mut self,
        connection: &mut Connection,
        owner: &str,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let pause = pauses::current(connection, owner, now).await?;
        connection.release();
        let lock = &self.running.job.lock;
        if !self.has_reached_lock
            && let Err(error) = lock.holder().await
        {
            self.running.report(Activity::WithoutLock(error.to_string()));
            return Ok(());
        }
        self.has_reached_lock = true;
        self.running.report(match pause {
            Some(pause) if pause.evidence().is_some() => Activity::Braked,
            Some(_) => Activity::Paused,
            None => Activity::Waiting,
        });
        Ok(())
    }

    /// Returns the database's time, and the tick if it is still owed.
    async fn find_owed(
        &mut self,
        connection: &mut Connection,
        owner: &str,
    ) -> Result<(DateTime<Utc>, Option<DateTime<Utc>>)> {
        let RunningJob { job, metrics, .. } = self.running;
        self.record(connection, owner).await?;
        let now = job.brake.read_clock(connection).await?.to_utc();
        let tick = job.config.schedule.current(now);
        let is_new_tick = std::mem::replace(&mut self.current, tick) != tick;
        if is_new_tick {
            self.reported = Reported::default();
        }
        if is_new_tick || self.presence.is_due() {
            self.presence.announce(connection, self.running, owner, now).await?;
        }
        let Some(tick) = tick else { return Ok((now, None)) };
        let last = job.runs(owner).last_finished_tick(connection).await?;
        if let Some(last) = last.filter(|last| *last > now) {
            self.follow_clock_back(connection, owner, last).await?;
        }
        let is_finished = last == Some(tick)
            || (last > Some(tick) && job.runs(owner).finisher(connection, tick).await?.is_some());
        if is_finished {
            metrics.saw_finished(tick);
        }
        Ok((now, (!is_finished).then_some(tick)))
    }

    /// What was stored by the database's clock lies in the future once that has stepped back.
    async fn follow_clock_back(
        &self,
        connection: &mut Connection,
        owner: &str,
        last_tick: DateTime<Utc>,
    ) -> Result<()> {
        let job = &self.running.job;
        let now = connection.now().await?.to_utc();
        // The next tick may simply have begun, and been finished, since the clock was last read.
        if last_tick > now {
            Holds(owner).end_backoff(connection, now).await?;
            lease::shorten(connection, job.lock.key(), job.lock.primary.ttl()).await?;
            let ticks = job.runs(owner).reopen_future_ticks(connection).await?;
            warn!(event = "clock_stepped_back", last_tick = rfc3339(last_tick), ticks);
        }
        Ok(())
    }

    async fn sweep(
        &mut self,
        connection: &mut Connection,
        attached: &Attached,
        tick: DateTime<Utc>,
        guard: &JobGuard<'_>,
        next_at: Instant,
    ) -> Result<Finished> {
        let RunningJob { job, metrics, process, .. } = self.running;
        if job.runs(&attached.owner).finisher(connection, tick).await?.is_some() {
            return Ok(Finished::NotHere);
        }
        // The next tick tries busy orders again, so this one does not keep it waiting.
        let retry_time = next_at
            .saturating_duration_since(Instant::now())
            .clamp(Duration::from_secs(1), sweep::RETRY_TIME);
        let supervisor =
            &TickSupervisor { running: self.running, heartbeat: self.heartbeat, guard };
        let request = SweepRequest {
            replica: &process.replica,
            tick,
            scope: Scope::default(),
            retry_time,
            supervisor,
        };
        let (run, report) = job.sweep(connection, attached, request).await;
        self.heartbeat.beat();
        metrics.count(&run);
        metrics.gate_failures.inc_by(report.gate_failures);
        metrics.closer_failures.inc_by(report.closer_failures);
        metrics.restock_failures.inc_by(report.settlement.failures);
        match report.halt {
            None => self.running.report(Activity::Waiting),
            Some(Halt::Paused) => self.running.report(Activity::Paused),
            Some(Halt::Braked(_)) => self.running.report(Activity::Braked),
            Some(_) => {}
        }
        self.unconfirmed_commits.extend(report.unconfirmed_commits);
        self.unrecorded = Some(run);
        let recorded = self.record(connection, &attached.owner).await;
        match report.halt {
            Some(Halt::Failed(error)) => Err(error),
            _ => recorded,
        }
    }

    /// Resolves the commits whose answers were lost, and records the last run.
    async fn record(&mut self, connection: &mut Connection, owner: &str) -> Result<Finished> {
        let RunningJob { job, metrics, .. } = self.running;
        while let Some(commit) = self.unconfirmed_commits.last() {
            let closed = commit.resolve(connection, owner).await?;
            metrics.orders_closed.inc_by(closed);
            self.unrecorded.iter_mut().for_each(|run| run.counts.closed += closed);
            self.unconfirmed_commits.pop();
        }
        let Some(run) = &self.unrecorded else { return Ok(Finished::NotHere) };
        let finished = job.runs(owner).record(connection, run).await?;
        if finished == Finished::Here {
            metrics.saw_finished(run.tick);
        }
        log_run(run, finished);
        self.unrecorded = None;
        Ok(finished)
    }
}

/// A sweep that is cut off from its database takes a while to end. Its lock is freed at once, so
/// that another replica can take over meanwhile.
async fn give_way_at_a_cut<T>(
    sweep: impl Future<Output = T>,
    guard: &JobGuard<'_>,
    database: &Database,
) -> T {
    let Some(cuts) = &database.cuts else { return sweep.await };
    let mut sweep = pin!(sweep);
    tokio::select! {
        swept = &mut sweep => swept,
        () = cuts.notified() => tokio::join!(sweep, guard.release()).0,
    }
}

fn log_run(run: &Run, finished: Finished) {
    let (tick, duration_ms) = (rfc3339(run.tick), run.duration_ms);
    let (closed, failed, deferred) = (run.counts.closed, run.counts.failed, run.counts.deferred);
    match run.outcome {
        _ if finished == Finished::Here => {
            let paused = run.outcome == Outcome::Paused;
            info!(event = "sweep_finished", tick, closed, failed, deferred, duration_ms, paused);
        }
        Outcome::Interrupted => {
            warn!(event = "sweep_interrupted", tick, closed, failed, duration_ms)
        }
        Outcome::Failed => {}
        _ => info!(event = "sweep_overtaken", tick, closed, failed, duration_ms),
    }
}

pub(super) fn rfc3339(tick: DateTime<Utc>) -> String {
    tick.to_rfc3339_opts(SecondsFormat::Secs, true)
}

struct TickSupervisor<'a> {
    running: &'a RunningJob,
    heartbeat: &'a Heartbeat,
    guard: &'a JobGuard<'a>,
}

impl Supervisor for TickSupervisor<'_> {
    fn may_continue(&self) -> bool {
        self.guard.is_held() && !self.running.stop.is_cancelled()
    }

    fn on_progress(&self, progress: Progress) {
        self.heartbeat.beat();
        if progress.counts.closed > 0 {
            self.running.has_events.notify_one();
        }
    }

    fn on_work(&self) {
        self.heartbeat.beat();
        self.running.has_events.notify_one();
    }
}
