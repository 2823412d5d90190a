//! The notify protocol. Outside systemd there is no socket, and nothing is sent.

use std::sync::Arc;

use sd_notify::NotifyState;

use super::liveness::Liveness;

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
