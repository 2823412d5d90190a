//! One replica: it starts its jobs and its services, and ends them on a signal.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, SetOnce};
use tokio::task::{JoinSet, spawn_local};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::info;

use super::alarms::Alarms;
use super::context::{Process, RunningJob};
use super::metrics::{self, Metrics};
use super::{systemd, webhooks, worker};
use crate::config::Config;
use crate::failure::Failure;
use crate::job::Servers;
use crate::logging;

/// The time from a signal to the exit, which leaves some for the last log lines within five seconds.
const LONGEST_STOP: Duration = Duration::from_millis(4200);

/// Runs until `signal` gives the reason to stop. It needs a `LocalSet`.
pub(crate) async fn run(
    config: Config,
    replica: &str,
    signal: impl Future<Output = &'static str>,
) -> Result<(), Failure> {
    let process = Rc::new(Process {
        replica: replica.into(),
        stop: CancellationToken::new(),
        liveness: Arc::default(),
        jobs_not_wrong: config.jobs.len().into(),
        is_ready: false.into(),
    });
    let (mut servers, mut alarms, metrics) =
        (Servers::default(), Alarms::start().await?, Arc::<Metrics>::default());
    let jobs = servers.build(config.jobs)?;
    let mode = jobs.first().map(|job| job.lock.mode().name());
    info!(event = "started", version = env!("CARGO_PKG_VERSION"), mode);
    spawn_local(systemd::feed_watchdog(process.liveness.clone()));
    spawn_local(metrics::serve(config.metrics, metrics.clone(), process.liveness.clone()));

    let senders = jobs.iter().filter(|job| job.webhook.is_some()).count() as u32;
    let mut workers = JoinSet::new();
    for job in jobs {
        let running = Rc::new(RunningJob {
            process: process.clone(),
            metrics: metrics.of_job(config.has_jobs.then(|| job.name())),
            alarm: alarms.set(&job.config.schedule).await?,
            stop: process.stop.child_token(),
            owner: SetOnce::new(),
            has_closed_orders: Notify::new(),
            is_from_start: true,
            job: job.clone(),
        });
        let sender = running.clone();
        spawn_local(logging::in_job(
            job.name(),
            async move { webhooks::send(&sender, senders).await },
        ));
        workers
            .spawn_local(logging::in_job(job.name(), async move { worker::run(&running).await }));
    }
    let reason = tokio::select! {
        Some(ended) = workers.join_next() => return ended.map_err(Failure::failed)?,
        reason = signal => reason,
    };
    systemd::stopping();
    process.stop.cancel();
    let _ = timeout(LONGEST_STOP, workers.join_all()).await;
    servers.close().await;
    info!(event = "stopped", reason);
    Ok(())
}
