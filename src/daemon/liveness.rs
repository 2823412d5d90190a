//! Whether the worker is making progress. Every call that it makes has a deadline, so a server
//! that is away still lets it beat; only a hang does not.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

pub(super) struct Liveness {
    born: Instant,
    /// The longest that one step may take.
    allowance: Duration,
    /// The age, in milliseconds, by which the next beat must come.
    due: AtomicU64,
}

impl Liveness {
    pub fn new(allowance: Duration) -> Self {
        let liveness = Self { born: Instant::now(), allowance, due: AtomicU64::new(0) };
        liveness.beat();
        liveness
    }

    pub fn beat(&self) {
        self.beat_after(Duration::ZERO);
    }

    /// The worker is about to rest for this long.
    pub fn beat_after(&self, rest: Duration) {
        let due = self.born.elapsed() + rest + self.allowance;
        self.due.store(due.as_millis().try_into().unwrap_or(u64::MAX), Ordering::Relaxed);
    }

    pub fn is_alive(&self) -> bool {
        self.born.elapsed().as_millis() <= self.due.load(Ordering::Relaxed).into()
    }
}
