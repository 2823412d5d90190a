//! `lapsed status`: whether a job's ticks are finishing, and how much work is waiting.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;

use crate::brake;
use crate::commands::page::count;
use crate::db::{Connection, Result};
use crate::duration::rough;
use crate::job::{Attached, Backlog, Job};
use crate::shop::LimitFault;
use crate::state::brakes::{BrakeRecord, Brakes, Trip};
use crate::state::corrections::Corrections;
use crate::state::debts::{Debts, Owed};
use crate::state::events::{self, Event};
use crate::state::handovers::Handovers;
use crate::state::holds::{Holds, Reason};
use crate::state::journal::Journal;
use crate::state::migrate;
use crate::state::pauses::{self, Pause};
use crate::state::replicas::{self, Replica};
use crate::state::runs::{Outcome, Run};

const RUNS_SHOWN: usize = 5;
/// A tick is late after one TTL, in which a dead winner is replaced, plus one period or this long.
const LONGEST_GRACE: Duration = Duration::from_secs(25);

#[derive(Default, Serialize)]
pub(crate) struct Status {
    pub healthy: bool,
    pub problems: Vec<String>,
    /// What needs a look although ticks finish.
    pub warnings: Vec<String>,
    /// The warnings about work that is stuck, which a strict status counts as problems.
    #[serde(skip)]
    pub stuck: Vec<String>,
    /// A tick is overdue, but orders are closing.
    #[serde(skip)]
    pub is_sweeping: bool,
    pub now: DateTime<Utc>,
    pub last_tick: Option<DateTime<Utc>>,
    pub next_tick: Option<DateTime<Utc>>,
    pub lock: LockState,
    pub paused: Option<Pause>,
    /// The trip in force.
    pub brake: Option<Trip>,
    pub backlog: Backlog,
    pub webhook: Webhook,
    pub owed: Owed,
    pub replicas: Vec<ReplicaState>,
    /// Newest first.
    pub runs: Vec<Run>,
}

#[derive(Serialize)]
pub(crate) struct ReplicaState {
    #[serde(flatten)]
    pub replica: Replica,
    /// The sections in which its settings are not this config's.
    pub differs: Vec<&'static str>,
}

#[derive(Default, Serialize)]
pub(crate) struct LockState {
    pub key: String,
    pub mode: &'static str,
    /// A replica's name, or the key's value if another program holds the lock.
    pub holder: Option<String>,
    pub expires_in_ms: Option<u128>,
    pub error: Option<String>,
}

#[derive(Default, Serialize)]
pub(crate) struct Webhook {
    pub pending: u64,
    pub oldest: Option<DateTime<Utc>>,
}

pub(crate) async fn gather(
    connection: &mut Connection,
    job: &Job,
    attached @ Attached { shop, owner, .. }: &Attached,
) -> Result<Status> {
    let moment = shop.moment(connection).await?;
    let now = moment.now.to_utc();
    let lock = LockState {
        key: job.lock.key().into(),
        mode: job.lock.mode().name(),
        ..LockState::default()
    };
    let mut status =
        Status { now, next_tick: job.config.schedule.next(now), lock, ..Status::default() };
    let (mut holds, mut graces) = (HashMap::new(), HashMap::new());
    if migrate::has_tables(connection).await? {
        let runs = job.runs(owner);
        status.runs = runs
            .newest(
                connection,
                (DateTime::UNIX_EPOCH, now + TimeDelta::milliseconds(1)),
                RUNS_SHOWN,
            )
            .await?;
        status.last_tick = runs.last_finished_tick(connection).await?;
        status.paused = pauses::current(connection, owner, now).await?;
        let mut replicas = replicas::all(connection, owner).await?;
        // They come by name, the latest first.
        replicas.dedup_by(|earlier, later| earlier.name == later.name && earlier.is_gone(now));
        let compare = |replica| ReplicaState { differs: job.differences(&replica), replica };
        status.replicas = replicas.into_iter().map(compare).collect();
        status.warnings = job.warnings_about_replicas(connection, owner).await?;
        status.problems.extend(job.outdated_replicas(connection, attached).await?);
        let mut kinds = job.config.sweep.events.clone();
        // Closures stay pending, and in the journal, until some webhook asks for them.
        kinds.extend((!kinds.contains(&Event::Closed)).then_some(Event::Closed));
        (status.webhook.pending, status.webhook.oldest) =
            events::backlog(connection, owner, &kinds).await?;
        if Debts::are_readable(connection).await? {
            status.owed = Debts(owner).owed(connection).await?;
            let warning = |error| format!("stock stays owed: {error}");
            status.stuck.extend(status.owed.error.as_ref().map(warning));
        }
        if job.closer.is_some() {
            let warning = |(orders, example)| {
                format!(
                    "{} that the closer was sent, such as {example}, matched neither unpaid nor closed; \
                     correct shop.orders.closed, or, if the buyer has paid, set shop.orders.paid to tell that",
                    count(orders, "order")
                )
            };
            status.warnings.extend(Handovers(owner).unmatched(connection).await?.map(warning));
        }
        holds = Holds(owner).all(connection).await?;
        graces = Corrections(owner).graces_if_there(connection, now).await?;
        status.look_at_brake(job, Brakes(owner).read_if_there(connection).await?);
        status.look_at_lock(job).await;
        status.find_problems(connection, owner, job).await?;
    } else {
        status.problems.push("lapsed has never run on this database".into());
    }
    status.warnings.extend(moment.limits.faults.iter().map(LimitFault::message));
    status.healthy = status.problems.is_empty();
    status.backlog = Backlog::count(connection, shop, &holds, &graces, &moment).await?;
    for (reason, summary) in [
        (Reason::Unanswered, "orders stay open"),
        (Reason::UnansweredByCloser, "orders stay open"),
        (Reason::Failed, "orders are failing"),
    ] {
        let latest =
            holds.values().filter(|hold| hold.reason == reason).max_by_key(|hold| hold.retry_at);
        status.stuck.extend(latest.map(|hold| format!("{summary}: {}", hold.detail)));
    }
    status.warnings.extend(status.stuck.clone());
    Ok(status)
}

/// A replica that runs some of the jobs and not others has another config, which no fingerprint shows.
pub(super) fn warn_of_missing_jobs(mut statuses: Vec<&mut Status>) {
    let live = statuses.iter().flat_map(|status| status.live_replicas());
    let all = BTreeSet::from_iter(live.map(|replica| replica.name.clone()));
    for status in &mut statuses {
        let missing =
            all.iter().filter(|name| status.live_replicas().all(|replica| replica.name != **name));
        let warnings = Vec::from_iter(missing.map(|name| {
            format!("the replica {name} does not run this job; reload it with this config, unless --job leaves the job out")
        }));
        status.warnings.extend(warnings);
    }
}

impl Status {
    pub fn live_replicas(&self) -> impl Iterator<Item = &Replica> {
        self.replicas
            .iter()
            .map(|state| &state.replica)
            .filter(|replica| !replica.is_gone(self.now))
    }

    fn look_at_brake(&mut self, job: &Job, record: BrakeRecord) {
        if job.config.brake.is_some() && record.trip.is_none() {
            let changes = record.approval.iter().flat_map(|approval| job.brake.changes(approval));
            self.warnings.extend(
                changes.map(|change| format!("{change}, so the brake trips once an order is due")),
            );
        }
        let held =
            Vec::from_iter(job.brake.held(&record, self.now).into_iter().map(|one| one.number));
        if !held.is_empty() {
            self.warnings.push(format!("the brake gives these orders their whole limit, since they were old when they appeared: {}", held.join(", ")));
        }
        self.warnings
            .extend(record.trip.as_ref().and_then(|trip| job.brake.warning_about_edits(trip)));
        self.problems.extend(record.trip.as_ref().map(brake::summary));
        self.brake = record.trip;
    }

    async fn look_at_lock(&mut self, job: &Job) {
        let mut holder = job.lock.primary.holder().await;
        self.lock.error = holder.as_ref().err().map(ToString::to_string);
        if let (Err(_), Some(fallback)) = (&holder, &job.lock.fallback) {
            holder = fallback.holder().await;
        }
        if let Ok(Some(holder)) = holder {
            let replica = self
                .replicas
                .iter()
                .map(|state| &state.replica)
                .find(|replica| holder.owner.starts_with(&replica.instance));
            self.lock.holder = Some(replica.map_or(holder.owner, |replica| replica.name.clone()));
            self.lock.expires_in_ms = holder.remaining.map(|remaining| remaining.as_millis());
            self.lock.error = self.lock.error.take().or(holder.advice);
        }
    }

    async fn find_problems(
        &mut self,
        connection: &mut Connection,
        owner: &str,
        job: &Job,
    ) -> Result<()> {
        let (schedule, now) = (&job.config.schedule, self.now);
        let grace = job.lock.primary.ttl()
            + schedule.period(now).min(LONGEST_GRACE)
            + Duration::from_secs(2);
        // A tick may have begun and finished since `now` was read.
        let later = connection.now().await?.to_utc();
        let is_overdue = self.last_tick < schedule.current(now - grace);
        // A replica's long sweep holds its tick open, but shows in the journal. So does a manual
        // one, which finishes no tick.
        self.is_sweeping = is_overdue
            && !self.replicas.is_empty()
            && (self.lock.holder.is_some() || self.lock.error.is_some())
            && !Journal(owner).newest(connection, (now - grace, now + grace), 1).await?.is_empty();
        if !self.is_sweeping && self.live_replicas().next().is_none() {
            self.warnings.push("no replica is running, so the next tick will be missed".into());
        }
        if let Some(ahead) = self.last_tick.filter(|tick| *tick > later) {
            self.problems.push(format!(
                "ticks are being missed: none has finished since the database's clock went back by {}",
                rough(ahead - later)
            ));
        } else if is_overdue && !self.is_sweeping {
            self.problems.push(match self.last_tick {
                Some(tick) => format!(
                    "ticks are being missed: the last to finish was {} ago",
                    rough(now - tick)
                ),
                None => "ticks are being missed: none has ever finished".into(),
            });
        }
        let latest = self.runs.iter().find(|run| run.outcome != Outcome::Manual);
        if let Some(error) = latest.and_then(|run| run.error.as_ref()) {
            self.problems.push(format!("ticks are failing: {error}"));
        }
        Ok(())
    }
}
