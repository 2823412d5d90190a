//! Remembers for a moment that a server gave no answer.
//!
//! Jobs take turns at a server. If each waited for its own deadline, a thousand of them would need
//! many minutes to learn what the first one found.

use std::sync::Mutex;
use std::time::{Duration, Instant};

/// A failure that took this long is remembered, and for this long.
const SLOW: Duration = Duration::from_secs(1);

pub(crate) struct Outage<E>(Mutex<Option<(Instant, E)>>);

impl<E> Default for Outage<E> {
    fn default() -> Self {
        Self(Mutex::new(None))
    }
}

impl<E: Clone> Outage<E> {
    /// Fails with the server's error if that is recent.
    pub fn check(&self) -> Result<(), E> {
        let latest = self.0.lock().ok().and_then(|latest| latest.clone());
        latest.filter(|(at, _)| at.elapsed() < SLOW).map_or(Ok(()), |(_, error)| Err(error))
    }

    /// Takes note of a call that began at `started`, and has just failed.
    pub fn note(&self, started: Instant, error: &E) {
        if started.elapsed() >= SLOW
            && let Ok(mut latest) = self.0.lock()
        {
            *latest = Some((Instant::now(), error.clone()));
        }
    }
}
