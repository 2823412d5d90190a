//! One replica: it starts its jobs and its services, reloads them, and ends them on a signal.

use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::Signal;
use tokio::sync::SetOnce;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;
use tokio_util::sync::CancellationToken;
use tracing::{error, info};

use super::context::Process;
use super::jobs::Jobs;
use super::metrics::{self, Metrics};
use super::systemd;
use crate::config::Config;
use crate::failure::Failure;
use crate::job::Servers;
use crate::logging;

/// The time from a signal to the exit, which leaves some for the last log lines within five seconds.
const LONGEST_STOP: Duration = Duration::from_millis(4200);

pub(crate) struct Signals<F> {
    /// Yields the reason to stop.
    pub stop: F,
    pub reload: Signal,
}

struct Daemon {
    process: Rc<Process>,
    servers: Servers,
    jobs: Jobs,
    metrics: Arc<Metrics>,
    listener: Option<(SocketAddr, JoinHandle<()>)>,
}

/// Runs until it is told to stop. `load` reads the config again. It needs a `LocalSet`.
pub(crate) async fn run(
    config: Config,
    load: impl Fn() -> Result<Config, Failure>,
    name: &str,
    mut signals: Signals<impl Future<Output = &'static str>>,
) -> Result<(), Failure> {
    let process = Rc::new(Process {
        replica: name.into(),
        stop: CancellationToken::new(),
        liveness: Arc::default(),
        health: Arc::default(),
        jobs_not_wrong: config.jobs.len().into(),
        fatal: SetOnce::new(),
        has_announced_start: false.into(),
        has_metrics: false.into(),
        reading_turns: Default::default(),
    });
    let metrics = Arc::<Metrics>::default();
    let jobs = Jobs::new(process.clone(), metrics.clone()).await?;
    let mut daemon = Daemon {
        process: process.clone(),
        servers: Servers::default(),
        jobs,
        metrics,
        listener: None,
    };
    let mode = config.jobs.first().map(|job| job.lock.servers.mode().name());
    daemon.apply(config).await?;
    info!(event = "started", version = env!("CARGO_PKG_VERSION"), mode);
    spawn_local(systemd::feed_watchdog(process.liveness.clone()));
    spawn_local(systemd::show_status(process.health.clone()));

    let reloads = async {
        while signals.reload.recv().await.is_some() {
            daemon.reload(&load).await;
        }
        std::future::pending().await
    };
    let reason = tokio::select! {
        failure = process.fatal.wait() => return Err(failure.clone()),
        reason = signals.stop => reason,
        never = reloads => never,
    };
    systemd::stopping();
    process.health.set_jobs(std::iter::empty());
    process.stop.cancel();
    let _ = timeout(LONGEST_STOP, daemon.jobs.all_ended()).await;
    daemon.servers.close().await;
    info!(event = "stopped", reason);
    Ok(())
}

impl Daemon {
    async fn reload(&mut self, load: impl Fn() -> Result<Config, Failure>) {
        systemd::reloading();
        match async { self.apply(load()?).await }.await {
            Ok(jobs) => info!(event = "config_reloaded", jobs),
            Err(error) => error!(event = "reload_failed", %error),
        }
        systemd::ready();
    }

    /// Returns the number of jobs. After an error, the earlier config runs on as it did.
    async fn apply(&mut self, config: Config) -> Result<usize, Failure> {
        let jobs = self.servers.build(config.jobs)?;
        let prepared = self.jobs.prepare(&jobs).await?;
        self.servers.hand_over_to(&jobs).await;
        self.listen(config.metrics).await;
        self.process.has_metrics.set(config.metrics.is_some());
        logging::configure(config.log);
        self.jobs.start(prepared, config.has_jobs);
        Ok(jobs.len())
    }

    async fn listen(&mut self, address: Option<SocketAddr>) {
        if let Some((_, server)) = self.listener.take_if(|(current, _)| Some(*current) != address) {
            server.abort();
            // The new address may need the same port.
            let _ = server.await;
        }
        if let Some(address) = address.filter(|_| self.listener.is_none()) {
            let Process { liveness, health, .. } = &*self.process;
            let server =
                metrics::serve(address, self.metrics.clone(), liveness.clone(), health.clone());
            self.listener = Some((address, spawn_local(server)));
        }
    }
}
