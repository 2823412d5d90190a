//! Whether the workers are making progress. Every call that they make has a deadline, so a server
//! that is away does not stop their heartbeats. Only a hang does.

use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

/// The time by which a worker's next beat must come, unless it is waiting for its turn.
type Deadline = Mutex<Option<Instant>>;

#[derive(Default)]
pub(super) struct Liveness(Mutex<Vec<Weak<Deadline>>>);

/// One worker's signs of life. They no longer count once this is dropped.
pub(super) struct Heartbeat {
    deadline: Arc<Deadline>,
    longest_step: Duration,
}

impl Liveness {
    pub fn watch(&self, longest_step: Duration) -> Heartbeat {
        let deadline = Arc::default();
        if let Ok(mut all) = self.0.lock() {
            all.retain(|deadline| deadline.strong_count() > 0);
            all.push(Arc::downgrade(&deadline));
        }
        Heartbeat { deadline, longest_step }
    }

    pub fn is_alive(&self) -> bool {
        let now = Instant::now();
        let is_on_time =
            |deadline: Arc<Deadline>| deadline.lock().is_ok_and(|at| at.is_none_or(|at| now <= at));
        self.0.lock().is_ok_and(|all| all.iter().filter_map(Weak::upgrade).all(is_on_time))
    }
}

impl Heartbeat {
    pub fn beat(&self) {
        self.beat_after(Duration::ZERO);
    }

    /// The worker is about to rest for this long.
    pub fn beat_after(&self, rest: Duration) {
        self.set(Some(Instant::now() + rest + self.longest_step));
    }

    /// The worker is about to wait for others, whose own heartbeats show a hang.
    pub fn suspend(&self) {
        self.set(None);
    }

    fn set(&self, next: Option<Instant>) {
        if let Ok(mut deadline) = self.deadline.lock() {
            *deadline = next;
        }
    }
}
