//! More tries for the orders that were busy.
//!
//! A row that was busy by chance is free by now. One that is always busy, as in a flash sale, is
//! had only by queueing for it: its orders go in batches that wait for that one row.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use super::attempt::Purpose;
use super::batch::Blocker;
use super::{Halt, Pass};
use crate::db::Connection;
use crate::order::Order;

/// A row that blocks this many orders is worth waiting for at once.
const CROWD: usize = 100;
/// Rows that are waited for in one round.
const MOST_LEADS: usize = 16;
/// Bounds the memory of a pass.
const MOST_WAITING: usize = 50_000;
const LONGEST_PAUSE: Duration = Duration::from_millis(250);

/// What is left of the time that may pass without an order closing.
struct Patience(Duration);

impl Pass<'_> {
    /// Orders that are still busy afterwards are left to the next tick.
    pub(super) async fn retry(
        &self,
        connection: &mut Connection,
        patience: Duration,
    ) -> Result<(), Halt> {
        let (mut patience, mut pause) = (Patience(patience), Duration::from_millis(5));
        while self.has_retries(&patience) {
            let before = self.ledger.borrow().waiting.len();
            self.round(connection, &mut patience).await?;
            if self.ledger.borrow().waiting.len() == before {
                self.rest(pause).await?;
                patience.spend(pause);
                pause = LONGEST_PAUSE.min(pause * 2);
            }
        }
        self.ledger.borrow_mut().give_up_beyond(0, self.sweep.shop);
        Ok(())
    }

    /// One round, in the middle of a pass.
    pub(super) async fn retry_briefly(&self, connection: &mut Connection) -> Result<(), Halt> {
        self.round(connection, &mut Patience(Duration::from_secs(1))).await?;
        self.ledger.borrow_mut().give_up_beyond(MOST_WAITING, self.sweep.shop);
        Ok(())
    }

    fn has_retries(&self, patience: &Patience) -> bool {
        !self.ledger.borrow().waiting.is_empty() && !patience.0.is_zero() && self.room() > 0
    }

    async fn round(
        &self,
        connection: &mut Connection,
        patience: &mut Patience,
    ) -> Result<(), Halt> {
        let (crowds, others): (Vec<_>, Vec<_>) =
            self.take_groups().into_iter().partition(|(_, orders)| orders.len() >= CROWD);
        let others = others.into_iter().flat_map(|(blocker, orders)| {
            orders.into_iter().map(move |order| (order, blocker.clone()))
        });
        self.try_again(connection, others.collect(), None, patience).await?;

        for (place, (blocker, orders)) in crowds.into_iter().chain(self.take_groups()).enumerate() {
            if place < MOST_LEADS {
                let waiting = orders.into_iter().map(|order| (order, blocker.clone())).collect();
                self.try_again(connection, waiting, Some(&blocker), patience).await?;
            } else {
                self.ledger.borrow_mut().wait(orders, &blocker);
            }
        }
        Ok(())
    }

    async fn try_again(
        &self,
        connection: &mut Connection,
        mut waiting: Vec<(Order, Blocker)>,
        lead: Option<&Blocker>,
        patience: &mut Patience,
    ) -> Result<(), Halt> {
        let mut is_hopeful = true;
        while is_hopeful && !waiting.is_empty() && !patience.0.is_zero() && self.room() > 0 {
            let orders =
                waiting.drain(..self.room().min(waiting.len())).map(|(order, _)| order).collect();
            let rest = self.pace.borrow().rest();
            self.rest(rest).await?;
            let (started, closed) = (Instant::now(), self.ledger.borrow().counts.closed);
            let stuck =
                self.attempt(connection, orders, Purpose::Close { lead }).await?.behind_lead;
            is_hopeful = stuck.is_empty();
            if let Some(lead) = lead {
                self.ledger.borrow_mut().wait(stuck, lead);
            }
            if self.ledger.borrow().counts.closed == closed {
                patience.spend(started.elapsed());
            }
        }
        self.ledger.borrow_mut().waiting.extend(waiting);
        Ok(())
    }

    /// The waiting orders by what blocks them, the largest group first.
    fn take_groups(&self) -> Vec<(Blocker, Vec<Order>)> {
        let mut groups = HashMap::<_, Vec<_>>::new();
        for (order, blocker) in std::mem::take(&mut self.ledger.borrow_mut().waiting) {
            groups.entry(blocker).or_default().push(order);
        }
        let mut groups = Vec::from_iter(groups);
        // A batch that meets too many locks gives up on its rest, so that must be others each time.
        for (_, orders) in
            groups.iter_mut().filter(|(blocker, _)| matches!(blocker, Blocker::Other(_)))
        {
            fastrand::shuffle(orders);
        }
        groups.sort_by_key(|(_, orders)| std::cmp::Reverse(orders.len()));
        groups
    }
}

impl Patience {
    fn spend(&mut self, time: Duration) {
        self.0 = self.0.saturating_sub(time);
    }
}
