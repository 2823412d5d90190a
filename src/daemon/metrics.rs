//! `/metrics` for Prometheus, `/healthz` and `/readyz`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use chrono::{DateTime, Utc};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::health::Health;
use super::liveness::Liveness;
use crate::state::runs::{Outcome, Run};

const BIND_RETRY: Duration = Duration::from_secs(30);

/// Empty where the config has no `[jobs]`.
type Labels = Vec<(&'static str, String)>;

/// One job's gauge of something in the database. It is absent until it has been read, since a zero
/// would say that all is well.
pub(super) struct Reading {
    family: Family<Labels, Gauge>,
    labels: Labels,
}

impl Reading {
    pub fn set(&self, value: impl TryInto<i64>) {
        self.family.get_or_create(&self.labels).set(value.try_into().unwrap_or(i64::MAX));
    }
}

/// Declares each series once: as a family for the registry, and as one job's member of that.
macro_rules! metrics {
    (
        counted { $($field:ident: $type:ty = $new:expr, $name:literal, $help:literal;)* }
        read { $($reading:ident, $reading_name:literal, $reading_help:literal;)* }
    ) => {
        pub(super) struct Metrics {
            registry: Registry,
            $($field: Family<Labels, $type>,)*
            $($reading: Family<Labels, Gauge>,)*
        }

        pub(super) struct JobMetrics {
            $(pub $field: $type,)*
            $(pub $reading: Reading,)*
        }

        impl Default for Metrics {
            fn default() -> Self {
                let mut registry = Registry::with_prefix("lapsed");
                $(
                    let $field = Family::<Labels, $type>::new_with_constructor($new);
                    registry.register($name, $help, $field.clone());
                )*
                $(
                    let $reading = Family::<Labels, Gauge>::default();
                    registry.register($reading_name, $reading_help, $reading.clone());
                )*
                Self { registry, $($field,)* $($reading,)* }
            }
        }

        impl Metrics {
            pub fn forget(&self, job: Option<&str>) {
                $(self.$field.remove(&labels(job));)*
                $(self.$reading.remove(&labels(job));)*
            }

            /// A job keeps its counts through a reload.
            pub fn of_job(&self, job: Option<&str>) -> JobMetrics {
                let labels = labels(job);
                JobMetrics {
                    $($field: self.$field.get_or_create_owned(&labels),)*
                    $($reading: Reading { family: self.$reading.clone(), labels: labels.clone() },)*
                }
            }
        }
    };
}

metrics! {
    counted {
        orders_closed: Counter = Counter::default, "orders_closed", "Orders that this replica closed";
        orders_failed: Counter = Counter::default, "orders_failed", "Tries to close an order that failed";
        orders_deferred: Counter = Counter::default, "orders_deferred",
            "Due orders left to a later tick, once a tick";
        sweeps_paused: Counter = Counter::default, "sweeps_paused", "Sweeps that met a pause";
        sweep_failures: Counter = Counter::default, "sweep_failures",
            "Tries at a tick that failed as a whole";
        sweep_seconds: Histogram = || Histogram::new(exponential_buckets(0.004, 4.0, 9)),
            "sweep_duration_seconds", "How long sweeps took";
        last_tick: Gauge = Gauge::default, "last_finished_tick_timestamp_seconds",
            "The newest tick that any replica is known to have finished";
        lock_unreachable: Counter = Counter::default, "lock_unreachable",
            "Ticks in which the lock's server gave no answer";
        gate_failures: Counter = Counter::default, "gate_failures",
            "Requests to the gate that got no usable answer";
        closer_failures: Counter = Counter::default, "closer_failures",
            "Requests to the closer that failed";
        restock_failures: Counter = Counter::default, "restock_failures",
            "Tries to return owed stock that failed";
        webhook_failures: Counter = Counter::default, "webhook_failures", "Deliveries that failed";
        webhook_pending: Gauge = Gauge::default, "webhook_pending",
            "Events that awaited the webhook after a failed delivery";
    }
    read {
        orders_due, "orders_due", "Orders that are due and still open";
        oldest_overdue, "oldest_overdue_seconds", "How long the oldest of those has been due";
        paused, "paused", "1 during a pause, also one that the brake has set";
        brake_tripped, "brake_tripped", "1 while a trip of the brake awaits a decision";
        owed_rows, "owed_rows", "Stock rows that closed orders have yet to restock";
        oldest_debt, "oldest_debt_seconds", "How long the oldest of those has waited";
        late_payments, "late_payments",
            "Orders closed in the last 7 days that were then paid, and are not yet retaken or dismissed";
    }
}

/// Prometheus keeps the label `job` for itself.
fn labels(job: Option<&str>) -> Labels {
    Vec::from_iter(job.map(|job| ("lapsed_job", job.into())))
}

impl JobMetrics {
    pub fn count(&self, run: &Run) {
        self.orders_closed.inc_by(run.counts.closed);
        self.orders_failed.inc_by(run.counts.failed);
        self.orders_deferred.inc_by(run.counts.deferred);
        self.sweeps_paused.inc_by((run.outcome == Outcome::Paused).into());
        self.sweep_seconds.observe(Duration::from_millis(run.duration_ms).as_secs_f64());
    }

    pub fn saw_finished(&self, tick: DateTime<Utc>) {
        self.last_tick.set(tick.timestamp());
    }
}

impl Metrics {
    fn text(&self) -> String {
        let mut text = String::new();
        let _ = prometheus_text::encode(&mut text, &self.registry);
        text
    }
}

/// A port that is taken is no reason to stop closing orders.
pub(super) async fn serve(
    address: SocketAddr,
    metrics: Arc<Metrics>,
    liveness: Arc<Liveness>,
    health: Arc<Health>,
) {
    let alive = async move || match liveness.is_alive() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "a worker hangs\n"),
    };
    let ready = async move || match health.is_ready() {
        true => (StatusCode::OK, "ok\n"),
        false => {
            (StatusCode::SERVICE_UNAVAILABLE, "no job has reached both its database and its lock\n")
        }
    };
    let text = async move || {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.text())
    };
    let routes = Router::new()
        .route("/metrics", get(text))
        .route("/healthz", get(alive))
        .route("/readyz", get(ready));
    loop {
        let served = async {
            let listener = TcpListener::bind(address).await?;
            info!(event = "metrics_listening", address = %listener.local_addr()?);
            axum::serve(listener, routes.clone()).await
        };
        if let Err(error) = served.await {
            let error = format!(
                "metrics.listen: cannot listen on {address}: {error}; give each replica its own port"
            );
            warn!(event = "metrics_failed", error);
        }
        tokio::time::sleep(BIND_RETRY).await;
    }
}
