//! `lapsed run`: one worker that sweeps the ticks, and the services beside it.
//!
//! Only a config that is wrong at start ends the daemon. Every later fault is logged and retried.

mod liveness;
mod metrics;
mod retention;
mod systemd;
mod worker;

use std::cell::RefCell;
use std::future::pending;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tokio_cron_scheduler::{Job, JobScheduler};
use tokio_util::sync::CancellationToken;
use tracing::info;

use self::liveness::Liveness;
use self::metrics::Metrics;
use self::worker::Worker;
use crate::config::Config;
use crate::db::abandoned;
use crate::failure::Failure;
use crate::notify::WebhookSender;
use crate::schedule::Schedule;

/// From a signal to the exit, which leaves time for the last log lines within five seconds.
const LONGEST_STOP: Duration = Duration::from_millis(4400);
/// How soon a closure that another process left pending is sent.
const WEBHOOK_POLL: Duration = Duration::from_secs(2);

/// What the worker and the services share.
struct Daemon<'a> {
    config: &'a Config,
    replica: &'a str,
    stop: CancellationToken,
    liveness: Arc<Liveness>,
    metrics: Arc<Metrics>,
    /// The orders table's name, once the database has been reached.
    table: RefCell<Option<String>>,
    has_closed_orders: Notify,
}

/// Runs until `signal` gives the reason to stop.
pub(crate) async fn run(
    config: &Config,
    replica: &str,
    signal: impl Future<Output = &'static str>,
) -> Result<(), Failure> {
    let gate_timeout = config.gate.as_ref().map_or(Duration::ZERO, |gate| gate.endpoint.timeout);
    let longest_call = config.database.settings.timeout + abandoned::DEADLINE;
    let daemon = Daemon {
        config,
        replica,
        stop: CancellationToken::new(),
        liveness: Liveness::new(longest_call * 2 + gate_timeout + Duration::from_secs(4)).into(),
        metrics: Arc::default(),
        table: RefCell::default(),
        has_closed_orders: Notify::new(),
    };
    let alarm = Arc::new(Notify::new());
    let _scheduler = set_alarm(&config.schedule, alarm.clone())
        .await
        .map_err(|error| Failure::config("schedule.cron", error))?;
    info!(event = "started", version = env!("CARGO_PKG_VERSION"), mode = config.lock.mode().name());

    let mut work = std::pin::pin!(Worker::new(&daemon).run(&alarm));
    let services = async {
        let metrics =
            metrics::serve(config.metrics, daemon.metrics.clone(), daemon.liveness.clone());
        tokio::join!(systemd::feed_watchdog(&daemon.liveness), metrics, daemon.send_webhooks());
        pending().await
    };
    let reason = tokio::select! {
        ended = &mut work => return ended,
        reason = signal => reason,
        never = services => never,
    };
    systemd::stopping();
    daemon.stop.cancel();
    let _ = timeout(LONGEST_STOP, work).await;
    info!(event = "stopped", reason);
    Ok(())
}

/// The scheduler only wakes the worker, which asks the database what time it is.
async fn set_alarm(
    schedule: &Schedule,
    alarm: Arc<Notify>,
) -> Result<JobScheduler, tokio_cron_scheduler::JobSchedulerError> {
    let scheduler = JobScheduler::new().await?;
    scheduler.add(Job::new(schedule.line(), move |_, _| alarm.notify_waiters())?).await?;
    scheduler.start().await?;
    Ok(scheduler)
}

impl Daemon<'_> {
    async fn send_webhooks(&self) {
        let Some(endpoint) = &self.config.webhook else { return };
        let table = loop {
            if let Some(table) = self.table.borrow().clone() {
                break table;
            }
            sleep(Duration::from_millis(100)).await;
        };
        let mut sender = WebhookSender::new(endpoint, &self.config.database, &table);
        let mut is_behind = false;
        loop {
            if !sender.deliver().await {
                self.metrics.webhook_failures.inc();
                is_behind = true;
            }
            if is_behind && let Some(pending) = sender.backlog().await {
                self.metrics.webhook_pending.set(pending.try_into().unwrap_or(i64::MAX));
                is_behind = pending > 0;
            }
            let _ = timeout(WEBHOOK_POLL, self.has_closed_orders.notified()).await;
        }
    }
}
