//! One connection's work: it takes from the backlog, and rests between its batches.

use std::time::{Duration, Instant};

use super::{Halt, Pass, Progress};
use crate::db::Connection;
use crate::shop::Moment;
use crate::state::holds::Holds;

const NAP: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Main,
    /// Stands down while checkouts are about: two lanes would hand the stock rows to each other,
    /// and leave no gap for a checkout to finish in.
    Helper,
}

impl Pass<'_> {
    /// Takes from the backlog until it is empty, or until `most_waiting` orders are busy.
    pub(super) async fn lane(
        &self,
        connection: &mut Connection,
        most_waiting: usize,
        role: Role,
    ) -> Result<(), Halt> {
        let worked = async {
            while !self.is_halting.get() && self.ledger.borrow().waiting.len() < most_waiting {
                if role == Role::Helper
                    && self.pace.borrow().has_company()
                    && !self.backlog.borrow().is_empty()
                {
                    self.rest(NAP).await?;
                    continue;
                }
                let candidates = self.backlog.borrow_mut().take(self.room())?;
                if candidates.is_empty() {
                    break;
                }
                // Passing over held orders does no I/O, and would starve the lock's renewal.
                tokio::task::yield_now().await;
                self.sweep.require_may_continue()?;
                self.close_untried(connection, candidates).await?;
                self.store_new_holds(connection).await?;
            }
            Ok(())
        };
        worked.await.inspect_err(|_| self.is_halting.set(true))
    }

    pub(super) async fn store_new_holds(&self, connection: &mut Connection) -> Result<(), Halt> {
        let holds = self.ledger.borrow_mut().take_new_holds();
        Ok(Holds(&self.sweep.shop.name).put(connection, &holds).await?)
    }

    pub(super) async fn checkpoint(&self, connection: &mut Connection) -> Result<Moment, Halt> {
        let moment = self.sweep.checkpoint(connection).await?;
        self.ledger.borrow_mut().now = moment.now.to_utc();
        Ok(moment)
    }

    pub(super) async fn rest(&self, duration: Duration) -> Result<(), Halt> {
        let started = Instant::now();
        while let Some(left) =
            duration.checked_sub(started.elapsed()).filter(|left| !left.is_zero())
        {
            self.sweep.require_may_continue()?;
            tokio::time::sleep(left.min(NAP)).await;
        }
        Ok(())
    }

    pub(super) fn report_progress(&self) {
        let (counts, candidates) = (self.ledger.borrow().counts, self.backlog.borrow().total());
        self.sweep.supervisor.on_progress(Progress { counts, candidates });
    }
}
