//! The notify protocol. Outside systemd there is no socket, and nothing is sent.

use sd_notify::NotifyState;

use super::pulse::Pulse;

pub(super) fn ready() {
    let _ = sd_notify::notify(&[NotifyState::Ready]);
}

pub(super) fn stopping() {
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
}

pub(super) async fn feed_watchdog(pulse: &Pulse) {
    let Some(limit) = sd_notify::watchdog_enabled() else { return };
    loop {
        if pulse.is_alive() {
            let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        }
        tokio::time::sleep(limit / 3).await;
    }
}
