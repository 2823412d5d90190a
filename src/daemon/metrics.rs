//! `/metrics` for Prometheus, and `/healthz`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::http::{StatusCode, header};
use axum::routing::get;
use chrono::{DateTime, Utc};
use prometheus_client::encoding::prometheus_text;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tokio::net::TcpListener;
use tracing::{info, warn};

use super::liveness::Liveness;
use crate::state::runs::{Outcome, Run};

const BIND_RETRY: Duration = Duration::from_secs(30);

pub(super) struct Metrics {
    registry: Registry,
    pub orders_closed: Counter,
    orders_failed: Counter,
    orders_deferred: Counter,
    sweeps_paused: Counter,
    pub sweep_failures: Counter,
    sweep_seconds: Histogram,
    last_tick: Gauge,
    pub lock_unreachable: Counter,
    gate_failures: Counter,
    pub webhook_failures: Counter,
    pub webhook_pending: Gauge,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::with_prefix("lapsed");
        macro_rules! metric {
            ($name:literal, $help:literal, $metric:expr) => {{
                let metric = $metric;
                registry.register($name, $help, metric.clone());
                metric
            }};
        }
        let (counter, gauge) = (<Counter>::default, <Gauge>::default);
        Self {
            orders_closed: metric!("orders_closed", "Orders that this replica closed", counter()),
            orders_failed: metric!(
                "orders_failed",
                "Tries to close an order that failed",
                counter()
            ),
            orders_deferred: metric!(
                "orders_deferred",
                "Due orders left to a later tick, once a tick",
                counter()
            ),
            sweeps_paused: metric!("sweeps_paused", "Sweeps that met a pause", counter()),
            sweep_failures: metric!(
                "sweep_failures",
                "Tries at a tick that failed as a whole",
                counter()
            ),
            sweep_seconds: metric!(
                "sweep_duration_seconds",
                "How long sweeps took",
                Histogram::new(exponential_buckets(0.004, 4.0, 9))
            ),
            last_tick: metric!(
                "last_finished_tick_timestamp_seconds",
                "The newest tick that any replica is known to have finished",
                gauge()
            ),
            lock_unreachable: metric!(
                "lock_unreachable",
                "Ticks in which the lock's server gave no answer",
                counter()
            ),
            gate_failures: metric!(
                "gate_failures",
                "Requests to the gate that got no usable answer",
                counter()
            ),
            webhook_failures: metric!("webhook_failures", "Deliveries that failed", counter()),
            webhook_pending: metric!(
                "webhook_pending",
                "Closures that awaited the webhook after a failed delivery",
                gauge()
            ),
            registry,
        }
    }
}

impl Metrics {
    pub fn count(&self, run: &Run, gate_failures: u64) {
        self.orders_closed.inc_by(run.counts.closed);
        self.orders_failed.inc_by(run.counts.failed);
        self.orders_deferred.inc_by(run.counts.deferred);
        self.sweeps_paused.inc_by((run.outcome == Outcome::Paused).into());
        self.sweep_seconds.observe(Duration::from_millis(run.duration_ms).as_secs_f64());
        self.gate_failures.inc_by(gate_failures);
    }

    pub fn saw_finished(&self, tick: DateTime<Utc>) {
        self.last_tick.set(tick.timestamp());
    }

    fn text(&self) -> String {
        let mut text = String::new();
        let _ = prometheus_text::encode(&mut text, &self.registry);
        text
    }
}

/// A port that is taken is no reason to stop closing orders.
pub(super) async fn serve(
    address: Option<SocketAddr>,
    metrics: Arc<Metrics>,
    liveness: Arc<Liveness>,
) {
    let Some(address) = address else { return };
    let health = async move || match liveness.is_alive() {
        true => (StatusCode::OK, "ok\n"),
        false => (StatusCode::SERVICE_UNAVAILABLE, "the worker hangs\n"),
    };
    let text = async move || {
        ([(header::CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], metrics.text())
    };
    let routes = Router::new().route("/metrics", get(text)).route("/healthz", get(health));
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
