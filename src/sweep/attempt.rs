//! Some orders' way through as many batches as they need, and what follows each rollback.

use std::collections::HashSet;
use std::time::Instant;

use super::batch::{Batch, BatchError, Blocker, Busy, Outcome};
use super::isolation::Parts;
use super::plan::{Conditions, Plan};
use super::postponed::Rank;
use super::{Halt, Pass};
use crate::db::{Connection, Error};
use crate::order::Order;

/// After this many locks met in a row, it is a table that is locked, and splitting finds nothing.
const MOST_LOCKS_MET: u32 = 32;
/// In smaller batches, the orders of a product that is never free would each learn that alone.
const SMALLEST_BESIDE_BUSY_STOCK: usize = 32;

#[derive(Clone, Copy)]
pub(super) enum Purpose<'a> {
    /// `lead` is the row that the orders have found busy before.
    Close { lead: Option<&'a Blocker> },
    /// Each batch is rolled back, to learn which orders would fail.
    Rehearse,
}

/// What is left to say about some orders once the ledger has the rest.
#[derive(Default)]
pub(super) struct Attempted {
    /// After a rehearsal, the orders that are due and are not known to fail.
    pub would_close: Vec<Order>,
    /// The orders that were not tried, since their lead stayed busy.
    pub behind_lead: Vec<Order>,
    locks_met: u32,
    has_met_busy_stock: bool,
    has_verified_mapping: bool,
}

impl Pass<'_> {
    /// Tries these orders in one batch, and in smaller ones if that is rolled back.
    pub(super) async fn attempt(
        &self,
        connection: &mut Connection,
        orders: Vec<Order>,
        purpose: Purpose<'_>,
    ) -> Result<Attempted, Halt> {
        let (mut parts, mut attempted) = (Parts::new(orders, usize::MAX), Attempted::default());
        while let Some(mut orders) = parts.next(usize::MAX) {
            let rest = self.pace.borrow().rest();
            self.rest(rest).await?;
            if let Purpose::Close { .. } = purpose {
                orders = self.renew_approval(connection, orders).await?;
            }
            if orders.is_empty() {
                continue;
            }
            let started = Instant::now();
            match self.run_batch(connection, &orders, purpose).await? {
                Ok(outcome) => {
                    parts.grow();
                    self.enter(outcome, purpose, &mut attempted);
                }
                Err(BatchError::Refused(error)) => {
                    self.allowance.borrow_mut().charge(orders.len(), started.elapsed());
                    if error.is_misconfiguration() && !attempted.has_verified_mapping {
                        self.sweep.verify_mapping(connection).await?;
                        attempted.has_verified_mapping = true;
                    }
                    self.isolate(orders, &error, &mut parts);
                }
                Err(BatchError::Busy(_)) if matches!(purpose, Purpose::Rehearse) => {
                    attempted.would_close.extend(orders);
                }
                Err(BatchError::Busy(busy)) => {
                    self.step_aside(orders, busy, &mut parts, &mut attempted)
                }
                Err(BatchError::LeftWrites) => {
                    let now = self.ledger.borrow().now;
                    return Err(self.sweep.pause_for_left_writes(connection, now).await);
                }
                Err(BatchError::Fatal(error, commit)) => {
                    self.ledger.borrow_mut().unconfirmed_commits.extend(commit);
                    return Err(error.into());
                }
            }
            self.report_progress();
        }
        Ok(attempted)
    }

    async fn run_batch(
        &self,
        connection: &mut Connection,
        orders: &[Order],
        purpose: Purpose<'_>,
    ) -> Result<Result<Outcome, BatchError>, Halt> {
        let moment = self.checkpoint(connection).await?;
        let conditions = Conditions {
            writes_can_refuse_to_wait: connection.writes_can_refuse_to_wait(),
            writes_are_quick: self.pace.borrow().writes_are_quick(),
            has_met_checkouts: self.pace.borrow().has_company(),
        };
        let steps = self.sweep.shop.dependencies;
        let (plan, lead) = match purpose {
            Purpose::Close { lead } => (Plan::new(steps, conditions, lead), lead),
            Purpose::Rehearse => (Plan::rehearsal(steps), None),
        };
        let mut batch = Batch::new(self.sweep, &moment, plan, &self.stock_turn);
        let result = batch.run(connection, orders, lead).await;
        let mut pace = self.pace.borrow_mut();
        pace.learn_writing_time(batch.writing_time);
        if let Ok(outcome) = &result
            && !plan.is_rehearsal
        {
            let met_checkout = lead.is_some() || outcome.met_checkout || !outcome.busy.is_empty();
            pace.learn(outcome.closed.len(), batch.held(), met_checkout);
        }
        Ok(result)
    }

    fn enter(&self, mut outcome: Outcome, purpose: Purpose<'_>, attempted: &mut Attempted) {
        attempted.locks_met = 0;
        self.allowance.borrow_mut().earn(outcome.closed.len());
        if let Purpose::Rehearse = purpose {
            attempted.would_close.extend(outcome.closed.drain(..).map(|closable| closable.order));
            attempted.would_close.extend(outcome.busy.drain(..).map(|(order, _)| order));
        }
        self.ledger.borrow_mut().enter(outcome, self.sweep.shop);
    }

    fn isolate(&self, orders: Vec<Order>, error: &Error, parts: &mut Parts) {
        let mut ledger = self.ledger.borrow_mut();
        if let Some(alone) = parts.fail(orders) {
            ledger.fail(alone, error.to_string());
        }
        if self.allowance.borrow().is_spent() {
            ledger.last_batch_error = error.to_string();
            ledger.postpone(parts.take_rest(), Rank::Suspect);
        }
    }

    /// Sets the orders that met a busy row to wait, and puts the others back.
    fn step_aside(
        &self,
        mut orders: Vec<Order>,
        busy: Busy,
        parts: &mut Parts,
        attempted: &mut Attempted,
    ) {
        let mut ledger = self.ledger.borrow_mut();
        match busy {
            Busy::WaitedRow => {
                orders.extend(parts.take_rest());
                attempted.behind_lead = orders;
            }
            Busy::Stock(blocked) => {
                let mut pace = self.pace.borrow_mut();
                pace.meet_company();
                let keys = HashSet::<_>::from_iter(blocked.iter().map(|(order, _)| &order.key));
                orders.retain(|order| !keys.contains(&order.key));
                // Fewer orders need fewer rows to be free at once.
                let is_again = std::mem::replace(&mut attempted.has_met_busy_stock, true);
                let size = orders.len().div_ceil(if is_again { 2 } else { 1 });
                parts.put_back(orders, size.max(SMALLEST_BESIDE_BUSY_STOCK).min(pace.size()));
                ledger.waiting.extend(blocked);
            }
            Busy::Unknown(_) if orders.len() > 1 && attempted.locks_met < MOST_LOCKS_MET => {
                attempted.locks_met += 1;
                let size = orders.len().div_ceil(8);
                parts.put_back(orders, size);
            }
            Busy::Unknown(error) => {
                attempted.locks_met += 1;
                ledger.wait(orders, &Blocker::Other(error.to_string()));
                if attempted.locks_met > MOST_LOCKS_MET {
                    parts.grow();
                }
            }
        }
    }
}
