//! The jobs that a replica runs, and their handover to those of a new config.
//!
//! Each job of the new config starts as soon as the job of the same name has ended its batch. So a
//! slow job holds up no other, and a tick that a sweep had begun is finished by its successor.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{Notify, SetOnce};
use tokio::task::spawn_local;
use tokio_util::sync::CancellationToken;

use super::alarms::Alarms;
use super::context::{Process, RunningJob};
use super::metrics::Metrics;
use super::{webhooks, worker};
use crate::failure::Failure;
use crate::job::{Attached, Job};
use crate::logging;

pub(super) struct Jobs {
    process: Rc<Process>,
    alarms: Alarms,
    metrics: Arc<Metrics>,
    running: HashMap<String, Rc<RunningJob>>,
    /// For each name, a token that is cancelled once its latest worker has ended.
    ended: HashMap<String, CancellationToken>,
    labels: HashSet<Option<String>>,
}

/// A job that is ready to start.
pub(super) struct Prepared {
    job: Rc<Job>,
    alarm: Arc<Notify>,
    attached: Option<Attached>,
}

impl Jobs {
    pub async fn new(process: Rc<Process>, metrics: Arc<Metrics>) -> Result<Self, Failure> {
        let alarms = Alarms::start().await?;
        Ok(Self {
            process,
            alarms,
            metrics,
            running: HashMap::new(),
            ended: HashMap::new(),
            labels: HashSet::new(),
        })
    }

    /// On a reload, it fails unless each job fits its database. A job that fails under the old
    /// config is spared that test, or one broken shard would keep all others from being changed.
    pub async fn prepare(&mut self, jobs: &[Rc<Job>]) -> Result<Vec<Prepared>, Failure> {
        let (mut prepared, mut locks_away) = (Vec::new(), HashSet::new());
        for job in jobs {
            let old = self.running.get(job.name());
            let is_failing = self.process.health.is_failing(job.name());
            let mut attached = None;
            if !self.running.is_empty() && !is_failing {
                attached = Some(logging::in_job(job.name(), Box::pin(try_out(job))).await?);
                try_lock(job, old.map(|old| &*old.job), &mut locks_away).await?;
            }
            let alarm = self.alarms.set(&job.config.schedule).await?;
            prepared.push(Prepared { job: job.clone(), alarm, attached });
        }
        Ok(prepared)
    }

    /// Starts these jobs in the place of all that are running.
    pub fn start(&mut self, jobs: Vec<Prepared>, labels_metrics: bool) {
        let is_from_start = self.running.is_empty();
        self.running.drain().for_each(|(_, old)| old.stop.cancel());
        self.ended.retain(|_, ended| !ended.is_cancelled());
        self.process.health.set_jobs(jobs.iter().map(|prepared| prepared.job.name()));
        let mut unused_labels = std::mem::take(&mut self.labels);
        let senders = jobs.iter().filter(|prepared| prepared.job.webhook.is_some()).count() as u32;
        for Prepared { job, alarm, attached } in jobs {
            let (name, label) =
                (job.name().to_owned(), labels_metrics.then(|| job.name().to_owned()));
            let running = Rc::new(RunningJob {
                process: self.process.clone(),
                metrics: self.metrics.of_job(label.as_deref()),
                stop: self.process.stop.child_token(),
                owner: SetOnce::new(),
                has_events: Notify::new(),
                is_from_start,
                alarm,
                job,
            });
            let ended = CancellationToken::new();
            spawn(
                &running,
                attached,
                senders,
                self.ended.insert(name.clone(), ended.clone()),
                ended,
            );
            self.running.insert(name, running);
            unused_labels.remove(&label);
            self.labels.insert(label);
        }
        unused_labels.iter().for_each(|label| self.metrics.forget(label.as_deref()));
    }

    pub async fn all_ended(&self) {
        for ended in self.ended.values() {
            ended.cancelled().await;
        }
    }
}

/// It takes no turn, since long sweeps may have them all, and the reload may be meant to slow those.
async fn try_out(job: &Job) -> Result<Attached, Failure> {
    let attached = job.try_out(&mut job.connect()).await;
    attached.map_err(|error| error.within(format!("job {}", job.name())).into())
}

/// Fails if the job could not take its lock, unless it cannot under the old config either. So an
/// outage of Redis blocks no other change. `away` has the servers that are known to be in one.
async fn try_lock<'a>(
    job: &'a Job,
    old: Option<&Job>,
    away: &mut HashSet<&'a str>,
) -> Result<(), Failure> {
    let problem = async |job: &Job| match job.lock.fallback {
        Some(_) => None,
        None => job.lock.primary.probe().await.err(),
    };
    let servers = job.config.lock.servers_id.as_str();
    if !away.contains(servers)
        && let Some(error) = problem(job).await
    {
        match old {
            Some(old) if problem(old).await.is_some() => _ = away.insert(servers),
            _ => return Err(Failure::config(format!("job {}: lock", job.name()), error)),
        }
    }
    Ok(())
}

fn spawn(
    running: &Rc<RunningJob>,
    attached: Option<Attached>,
    senders: u32,
    predecessor_ended: Option<CancellationToken>,
    ended: CancellationToken,
) {
    let (name, process) = (running.job.name(), running.process.clone());
    let (own, sender) = (running.clone(), running.clone());
    spawn_local(logging::in_job(name, async move { webhooks::send(&sender, senders).await }));
    let worker = spawn_local(logging::in_job(name, async move {
        if let Some(predecessor) = predecessor_ended {
            predecessor.cancelled().await;
        }
        worker::run(&own, attached).await
    }));
    spawn_local(async move {
        if let Err(failure) = worker.await.map_err(Failure::failed).flatten() {
            let _ = process.fatal.set(failure);
        }
        ended.cancel();
    });
}
