//! The notify protocol. Outside systemd there is no socket, and nothing is sent.

use std::sync::Arc;
use std::time::Duration;

use sd_notify::NotifyState;

use super::health::Health;
use super::liveness::Liveness;

/// A thousand jobs change their activity several times in each tick.
const BETWEEN_STATUS_LINES: Duration = Duration::from_millis(500);

pub(super) fn ready() {
    let _ = sd_notify::notify(&[NotifyState::Ready]);
}

pub(super) fn reloading() {
    if let Ok(now) = NotifyState::monotonic_usec_now() {
        let _ = sd_notify::notify(&[NotifyState::Reloading, now]);
    }
}

pub(super) fn stopping() {
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
}

pub(super) async fn feed_watchdog(liveness: Arc<Liveness>) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        if liveness.is_alive() {
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(limit / 3).await;
    }
}

pub(super) async fn show_status(health: Arc<Health>) {
    loop {
        health.has_changed.notified().await;
        let _ = sd_notify::notify(&[NotifyState::Status(&health.summary())]);
        tokio::time::sleep(BETWEEN_STATUS_LINES).await;
    }
}
