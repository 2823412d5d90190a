//! Bounds the sessions to one server, and keeps the idle ones for their next use.
//!
//! Long work, such as a sweep, first takes a [`Turn`]. There are fewer turns than sessions, so a
//! session is always left for short work, such as renewing a lease. Short work never waits for one
//! session while it has another, so no one waits in a circle.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::dialect::Capabilities;
use super::error::Error;
use super::session::{Session, SessionKey};
use crate::outage::Outage;

#[derive(Clone)]
pub(crate) struct Pool(Arc<Shared>);

struct Shared {
    slots: Arc<Semaphore>,
    turns: Arc<Semaphore>,
    /// One fewer than the turns, so that work which waits for other services never has them all.
    slow_turns: Arc<Semaphore>,
    has_row_locks: bool,
    sessions: Mutex<Sessions>,
    outage: Outage<Error>,
}

#[derive(Default)]
struct Sessions {
    limit: usize,
    in_use: usize,
    /// The one that was used last is at the back.
    idle: VecDeque<Session>,
}

/// The right to have one session open.
pub(super) struct Slot {
    pool: Pool,
    _permit: Option<OwnedSemaphorePermit>,
}

/// The right to keep a session for long.
pub(crate) struct Turn {
    _permits: [Option<OwnedSemaphorePermit>; 2],
}

impl Pool {
    pub fn new(limit: usize, Capabilities { has_row_locks, .. }: Capabilities) -> Self {
        let [slow_turns, turns, slots] =
            shares(limit, has_row_locks).map(|n| Semaphore::new(n).into());
        Self(Arc::new(Shared {
            slots,
            turns,
            slow_turns,
            has_row_locks,
            sessions: Sessions { limit, ..Sessions::default() }.into(),
            outage: Outage::default(),
        }))
    }

    /// A lower limit takes hold as the work in hand ends.
    pub fn set_limit(&self, limit: usize) {
        let (pool, before) = (self.0.clone(), std::mem::replace(&mut self.sessions().limit, limit));
        let [new, old] = [limit, before].map(|limit| shares(limit, pool.has_row_locks));
        let semaphores = [&pool.slow_turns, &pool.turns, &pool.slots].map(Arc::clone);
        let changes = semaphores
            .into_iter()
            .zip(new.into_iter().zip(old).map(|(new, old)| new.abs_diff(old)));
        if limit >= before {
            return changes.for_each(|(semaphore, count)| semaphore.add_permits(count));
        }
        // The turns go first, so that long work can never have all the slots that are left.
        tokio::spawn(async move {
            for (semaphore, count) in changes {
                if let Ok(permits) = semaphore.acquire_many(count as u32).await {
                    permits.forget();
                }
            }
        });
    }

    /// Turns are given in the order in which they were asked for.
    pub async fn turn(&self) -> Turn {
        Turn { _permits: [self.0.turns.clone().acquire_owned().await.ok(), None] }
    }

    /// A turn for work that keeps it while it waits for another service, which may be silent.
    pub async fn slow_turn(&self) -> Turn {
        let slow = self.0.slow_turns.clone().acquire_owned().await.ok();
        Turn { _permits: [self.0.turns.clone().acquire_owned().await.ok(), slow] }
    }

    /// A turn that no one is waiting for.
    pub fn spare_turn(&self) -> Option<Turn> {
        Some(Turn { _permits: [Some(self.0.turns.clone().try_acquire_owned().ok()?), None] })
    }

    pub fn spare_slow_turn(&self) -> Option<Turn> {
        let (slow, Turn { _permits: [turn, _] }) =
            (self.0.slow_turns.clone().try_acquire_owned().ok()?, self.spare_turn()?);
        Some(Turn { _permits: [turn, Some(slow)] })
    }

    pub async fn close_idle(&self) {
        let idle = std::mem::take(&mut self.sessions().idle);
        futures_util::future::join_all(idle.into_iter().map(Session::close)).await;
    }

    pub(super) fn outage(&self) -> &Outage<Error> {
        &self.0.outage
    }

    /// Waits for a slot. It comes with an idle session of this key, or with room to open one.
    pub(super) async fn reserve(&self, key: &SessionKey) -> (Slot, Option<Session>) {
        let permit = self.0.slots.clone().acquire_owned().await.ok();
        let (session, surplus) = {
            let Sessions { limit, in_use, idle } = &mut *self.sessions();
            *in_use += 1;
            let session =
                idle.iter().rposition(|idle| idle.key == *key).and_then(|at| idle.remove(at));
            let surplus = (*in_use + idle.len()).saturating_sub(*limit).min(idle.len());
            (session, Vec::from_iter(idle.drain(..surplus)))
        };
        let slot = Slot { pool: self.clone(), _permit: permit };
        for session in surplus {
            session.close().await;
        }
        (slot, session)
    }

    fn sessions(&self) -> MutexGuard<'_, Sessions> {
        self.0.sessions.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The numbers of slow turns, of all turns, and of slots.
fn shares(limit: usize, has_row_locks: bool) -> [usize; 3] {
    // Without row locks there is one writer, and the others would only poll for the database.
    let turns = if has_row_locks { (limit * 3 / 4).max(1) } else { 1 };
    [(turns - 1).max(1), turns, limit]
}

impl Slot {
    pub fn give_back(self, session: Option<Session>) {
        self.pool.sessions().idle.extend(session);
    }
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.pool.sessions().in_use -= 1;
    }
}
