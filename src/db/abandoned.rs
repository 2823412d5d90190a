//! Ends the sessions that were given up in the middle of a statement.
//!
//! A server notices a closed socket only when it next writes to it. Until then the statement goes
//! on, and its transaction holds the shop's rows. So another session ends it.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

/// After this long the server may have restarted, and given the session's number to another.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(10);
/// The time for connecting and ending them all.
pub(crate) const DEADLINE: Duration = Duration::from_secs(2);

/// A session, as its server knows it.
#[derive(Clone)]
pub(crate) struct SessionId(pub String);

/// Shared by all the connections to one database.
#[derive(Clone, Default)]
pub(crate) struct Abandoned(Arc<Mutex<Vec<(SessionId, Instant)>>>);

/// A statement that awaits its answer. Dropping this counts its session as abandoned.
pub(crate) struct InFlight {
    abandoned: Abandoned,
    session: Option<SessionId>,
}

impl Abandoned {
    pub fn watch(&self, session: Option<SessionId>) -> InFlight {
        InFlight { abandoned: self.clone(), session }
    }

    pub fn take(&self) -> Vec<(SessionId, Instant)> {
        let mut all = self.0.lock().map(|mut all| std::mem::take(&mut *all)).unwrap_or_default();
        all.retain(|(_, since)| since.elapsed() < FORGOTTEN_AFTER);
        all
    }
}

impl InFlight {
    pub fn answered(mut self) {
        self.session = None;
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let (Some(session), Ok(mut all)) = (self.session.take(), self.abandoned.0.lock()) {
            all.retain(|(_, since)| since.elapsed() < FORGOTTEN_AFTER);
            all.push((session, Instant::now()));
        }
    }
}
