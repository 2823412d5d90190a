//! The tick. It is owed until some replica finishes it, and the database's clock says which one
//! it is. A replica that finds it finished rests; one that finds the lock busy stands by; the
//! winner sweeps.

use std::time::{Duration, Instant};

use chrono::{DateTime, SecondsFormat, Utc};
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tracing::{error, info, warn};

use super::retention::Retention;
use super::{Daemon, systemd};
use crate::backoff::Backoff;
use crate::db::{self, Connection};
use crate::failure::Failure;
use crate::job::{self, Attempt};
use crate::lock::job::{JobGuard, Reported};
use crate::logging;
use crate::shop::Shop;
use crate::state::holds::Holds;
use crate::state::lease;
use crate::state::replicas::{self, Replica};
use crate::state::runs::{Outcome, Run, Runs};
use crate::sweep::{self, Progress, Scope, Supervisor, UnconfirmedCommit};

/// A replica shows itself this often, even if ticks are rarer.
const HEARTBEAT: Duration = Duration::from_mins(1);
/// The shop's schema may have changed since it was read.
const REATTACH_AFTER: Duration = Duration::from_hours(1);
const BACKOFF: Backoff =
    Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(15) };

pub(super) struct Worker<'a> {
    daemon: &'a Daemon<'a>,
    connection: Connection,
    tick: Option<DateTime<Utc>>,
    reported: Reported,
    failures: u32,
    announced_at: Option<Instant>,
    /// A run whose record could not be written. It is written before anything else.
    unrecorded: Option<Run>,
    unconfirmed_commits: Vec<UnconfirmedCommit>,
    retention: Retention,
}

impl<'a> Worker<'a> {
    pub fn new(daemon: &'a Daemon<'a>) -> Self {
        Self {
            daemon,
            connection: Connection::new(&daemon.config.database),
            tick: None,
            reported: Reported::default(),
            failures: 0,
            announced_at: None,
            unrecorded: None,
            unconfirmed_commits: Vec::new(),
            retention: Retention::new(daemon.config.keep),
        }
    }

    pub async fn run(mut self, alarm: &Notify) -> Result<(), Failure> {
        let Daemon { stop, liveness, .. } = self.daemon;
        let Some(first) = stop.run_until_cancelled(self.attach()).await else { return Ok(()) };
        let mut attached = match first {
            Err(error) if error.is_misconfiguration() => return Err(error.into()),
            attached => attached,
        };
        systemd::ready();
        loop {
            let turn = match &attached {
                Ok((shop, _)) => self.take_turn(shop).await,
                Err(error) => Err(error.clone()),
            };
            let rest = turn.as_ref().map_or_else(|error| self.back_off(error), |rest| *rest);
            liveness.beat_after(rest);
            let rested = async {
                let _ = timeout(rest, alarm.notified()).await;
                logging::caught_up().await;
            };
            if stop.run_until_cancelled(rested).await.is_none() {
                break;
            }
            liveness.beat();
            if turn.is_err() || attached.as_ref().is_ok_and(|(_, at)| at.elapsed() > REATTACH_AFTER)
            {
                let Some(again) = stop.run_until_cancelled(self.attach()).await else { break };
                attached = again;
            }
        }
        // This ends a batch that was cut short, which may still be running on the server.
        self.connection.close().await;
        if let Ok((shop, _)) = attached {
            let farewell =
                replicas::withdraw(&mut self.connection, &shop.name, &crate::lock::INSTANCE);
            let _ = timeout(Duration::from_millis(500), farewell).await;
        }
        self.connection.close().await;
        Ok(())
    }

    async fn attach(&mut self) -> db::Result<(Shop, Instant)> {
        let shop = job::attach(&mut self.connection, self.daemon.config).await?;
        self.daemon.table.replace(Some(shop.name.clone()));
        Ok((shop, Instant::now()))
    }

    /// Gives how long to rest.
    async fn take_turn(&mut self, shop: &Shop) -> db::Result<Duration> {
        let Daemon { config, stop, liveness, metrics, .. } = self.daemon;
        liveness.beat();
        let Some(looked) = stop.run_until_cancelled(self.look(shop)).await else {
            return Ok(Duration::ZERO);
        };
        let (now, owed) = looked?;
        let next_at = Instant::now() + config.schedule.until_next(now);
        let until_next = || next_at.saturating_duration_since(Instant::now()).min(HEARTBEAT);
        let Some(tick) = owed else {
            self.failures = 0;
            return Ok(until_next());
        };

        liveness.beat();
        let was_unreachable = self.reported.unreachable;
        let tried = config.lock.try_acquire(&mut self.reported).await;
        metrics.lock_unreachable.inc_by((self.reported.unreachable && !was_unreachable).into());
        let Ok(Some(guard)) = tried else {
            return Ok(until_next().min(Duration::from_millis(fastrand::u64(500..900))));
        };
        let out_of_time = async {
            stop.cancelled().await;
            sleep(sweep::LAST_BATCH).await;
        };
        let swept = tokio::select! {
            swept = self.sweep(shop, tick, &guard, next_at) => swept,
            () = out_of_time => Ok(false),
        };
        guard.release().await;
        if swept? {
            liveness.beat();
            stop.run_until_cancelled(self.retention.run(
                &mut self.connection,
                shop,
                config.lock.key(),
                tick,
            ))
            .await;
            return Ok(until_next());
        }
        Ok(until_next().min(Duration::from_millis(100)))
    }

    /// Gives the database's time, and the tick if it is still owed.
    async fn look(&mut self, shop: &Shop) -> db::Result<(DateTime<Utc>, Option<DateTime<Utc>>)> {
        self.catch_up(shop).await?;
        let now = self.connection.now().await?.to_utc();
        let tick = self.daemon.config.schedule.current(now);
        let is_new_tick = std::mem::replace(&mut self.tick, tick) != tick;
        if is_new_tick {
            self.reported = Reported::default();
        }
        if is_new_tick || self.announced_at.is_none_or(|at| at.elapsed() > HEARTBEAT / 2) {
            self.announce(shop, now).await?;
        }
        let Some(tick) = tick else { return Ok((now, None)) };
        let last = self.runs(shop).last_finished_tick(&mut self.connection).await?;
        if let Some(last) = last.filter(|last| *last > now) {
            self.follow_clock_back(shop, last).await?;
        }
        let is_finished = last == Some(tick)
            || (last > Some(tick)
                && self.runs(shop).finisher(&mut self.connection, tick).await?.is_some());
        if is_finished {
            self.daemon.metrics.saw_finished(tick);
        }
        Ok((now, (!is_finished).then_some(tick)))
    }

    /// What was stored by the database's clock lies in the future once that has stepped back.
    async fn follow_clock_back(&mut self, shop: &Shop, last_tick: DateTime<Utc>) -> db::Result<()> {
        let (lock, runs) = (&self.daemon.config.lock, self.runs(shop));
        let now = self.connection.now().await?.to_utc();
        // Otherwise the next tick has begun, and was finished, since the clock was last read.
        if last_tick > now {
            Holds(&shop.name).end_backoff(&mut self.connection, now).await?;
            lease::shorten(&mut self.connection, lock.key(), lock.primary.ttl()).await?;
            let ticks = runs.reopen_future_ticks(&mut self.connection).await?;
            warn!(event = "clock_stepped_back", last_tick = rfc3339(last_tick), ticks);
        }
        Ok(())
    }

    /// Gives whether this replica finished the tick.
    async fn sweep(
        &mut self,
        shop: &Shop,
        tick: DateTime<Utc>,
        guard: &JobGuard<'_>,
        next_at: Instant,
    ) -> db::Result<bool> {
        let Daemon { config, replica, liveness, .. } = self.daemon;
        if self.runs(shop).finisher(&mut self.connection, tick).await?.is_some() {
            return Ok(false);
        }
        // The next tick tries busy orders again, so this one does not keep it waiting.
        let retry_time = next_at
            .saturating_duration_since(Instant::now())
            .clamp(Duration::from_secs(1), sweep::RETRY_TIME);
        let supervisor = Watch { daemon: self.daemon, guard };
        let attempt = Attempt {
            config,
            shop,
            replica,
            tick,
            scope: Scope::default(),
            retry_time,
            supervisor: &supervisor,
        };
        let (run, report) = attempt.run(&mut self.connection).await;
        liveness.beat();
        self.daemon.metrics.count(&run, report.gate_failures);
        self.unconfirmed_commits.extend(report.unconfirmed_commits);

        if let Some(sweep::Halt::Failed(error)) = report.halt {
            self.unrecorded = Some(run);
            let _ = self.catch_up(shop).await;
            return Err(error);
        }
        self.failures = 0;
        self.unrecorded = Some(run);
        self.catch_up(shop).await
    }

    /// Settles commits that were in doubt, and records the last run. Gives whether that finished
    /// its tick.
    async fn catch_up(&mut self, shop: &Shop) -> db::Result<bool> {
        while let Some(commit) = self.unconfirmed_commits.last() {
            let closed = commit.resolve(&mut self.connection, &shop.name).await?;
            self.daemon.metrics.orders_closed.inc_by(closed);
            self.unrecorded.iter_mut().for_each(|run| run.counts.closed += closed);
            self.unconfirmed_commits.pop();
        }
        let runs = self.runs(shop);
        let Some(run) = &self.unrecorded else { return Ok(false) };
        let has_finished = runs.record(&mut self.connection, run).await?;
        if has_finished {
            self.daemon.metrics.saw_finished(run.tick);
        }
        log_run(run, has_finished);
        self.unrecorded = None;
        Ok(has_finished)
    }

    async fn announce(&mut self, shop: &Shop, now: DateTime<Utc>) -> db::Result<()> {
        let digest = self.daemon.config.mapping.orders.unpaid.digest();
        let own = Replica {
            instance: crate::lock::INSTANCE.clone(),
            name: self.daemon.replica.into(),
            version: env!("CARGO_PKG_VERSION").into(),
            unpaid_digest: Some(digest.clone()),
            seen_at: now,
        };
        if self.announced_at.is_none() {
            let all = replicas::all(&mut self.connection, &shop.name).await?;
            if let Some(warning) = replicas::warn_of_other_configs(&all, &digest, now) {
                warn!(event = "configs_differ", warning);
            }
            // One of this name is most likely its own forerunner, which was killed. If it is alive
            // after all, it is back at its next tick.
            for predecessor in all.iter().filter(|replica| own.may_replace(replica)) {
                replicas::withdraw(&mut self.connection, &shop.name, &predecessor.instance).await?;
            }
        }
        replicas::announce(&mut self.connection, &shop.name, &own).await?;
        self.announced_at = Some(Instant::now());
        Ok(())
    }

    fn back_off(&mut self, error: &db::Error) -> Duration {
        // With the database away, this replica's clock is the only one that can name a tick.
        let local = self.daemon.config.schedule.current(Utc::now());
        let tick = if self.failures == 0 { self.tick.or(local) } else { self.tick.max(local) };
        error!(event = "sweep_failed", tick = tick.map(rfc3339), %error);
        self.daemon.metrics.sweep_failures.inc();
        self.failures = self.failures.saturating_add(1);
        BACKOFF.delay(self.failures)
    }

    fn runs<'b>(&self, shop: &'b Shop) -> Runs<'b>
    where
        'a: 'b,
    {
        Runs { table: &shop.name, job: self.daemon.config.lock.key() }
    }
}

fn log_run(run: &Run, has_finished: bool) {
    let (tick, duration_ms) = (rfc3339(run.tick), run.duration_ms);
    let (closed, failed, deferred) = (run.counts.closed, run.counts.failed, run.counts.deferred);
    match run.outcome {
        _ if has_finished => {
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

fn rfc3339(tick: DateTime<Utc>) -> String {
    tick.to_rfc3339_opts(SecondsFormat::Secs, true)
}

struct Watch<'a> {
    daemon: &'a Daemon<'a>,
    guard: &'a JobGuard<'a>,
}

impl Supervisor for Watch<'_> {
    fn may_continue(&self) -> bool {
        self.guard.is_held() && !self.daemon.stop.is_cancelled()
    }

    fn on_progress(&self, progress: Progress) {
        self.daemon.liveness.beat();
        if progress.counts.closed > 0 {
            self.daemon.has_closed_orders.notify_one();
        }
    }
}
