//! SIGTERM and SIGINT.

use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;

use crate::failure::Exit;

const LONGEST_STOP: Duration = Duration::from_secs(5);

/// Listens from this call on. The future yields the signal's name.
pub(super) fn stop_signal() -> std::io::Result<impl Future<Output = &'static str>> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
        }
    })
}

/// A token that a signal cancels, soon after which the process ends. This needs a thread of its
/// own, since the main one may be blocked on a pipe that no one reads.
pub(super) fn stop_token() -> std::io::Result<CancellationToken> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let signal = {
        let _inside = runtime.enter();
        stop_signal()?
    };
    let stop = CancellationToken::new();
    let token = stop.clone();
    std::thread::spawn(move || {
        runtime.block_on(signal);
        stop.cancel();
        std::thread::sleep(LONGEST_STOP);
        std::process::exit(Exit::Failed as i32)
    });
    Ok(token)
}
