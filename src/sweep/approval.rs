//! The gate's part in a pass.
//!
//! The shop may cancel a payment when it is asked, so it is asked only about orders whose close
//! has been rehearsed. And its answer holds only for a moment: an order that had to wait is asked
//! about again.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use tracing::warn;

use super::attempt::Purpose;
use super::postponed::Rank;
use super::{Halt, Pass};
use crate::db::Connection;
use crate::notify::{EndpointError, Gate};
use crate::order::{Order, keys};
use crate::state::holds::Reason;

/// After this many failures in a row the gate is down, and is left alone.
const MOST_FAILURES: u32 = 3;
const ANSWER_HOLDS: Duration = Duration::from_secs(1);

/// How the gate has answered in this pass.
#[derive(Default)]
pub(super) struct GateRecord {
    pub failures: u64,
    failures_in_a_row: u32,
    has_asked_for_rest: bool,
    approved_at: HashMap<String, Instant>,
}

impl GateRecord {
    pub fn is_down(&self) -> bool {
        self.failures_in_a_row >= MOST_FAILURES || self.has_asked_for_rest
    }

    /// It may have failed only on some orders. Returns whether it had seemed down.
    pub fn give_another_chance(&mut self) -> bool {
        std::mem::take(&mut self.failures_in_a_row) >= MOST_FAILURES
    }

    fn has_just_approved(&self, order: &Order) -> bool {
        self.approved_at.get(&order.key).is_some_and(|at| at.elapsed() < ANSWER_HOLDS)
    }
}

/// The orders of a request that failed.
pub(super) struct Unanswered {
    pub orders: Vec<Order>,
    error: EndpointError,
}

impl Unanswered {
    pub fn asks_for_rest(&self) -> bool {
        self.error.retry_after.is_some()
    }
}

impl Pass<'_> {
    /// Closes the orders, or those that the gate allows if there is one.
    pub(super) async fn close_if_allowed(
        &self,
        connection: &mut Connection,
        mut orders: Vec<Order>,
    ) -> Result<Option<Unanswered>, Halt> {
        if let Some(gate) = self.sweep.gate {
            let rehearsed =
                self.attempt(connection, orders.clone(), Purpose::Rehearse).await?.would_close;
            keep_those_in(&mut orders, &rehearsed);
            orders = match self.ask(connection, gate, orders).await? {
                Ok(allowed) => allowed,
                Err(unanswered) => return Ok(Some(unanswered)),
            };
        }
        self.attempt(connection, orders, Purpose::Close { lead: None }).await.map(|_| None)
    }

    /// Gives those of these orders that the gate still allows, just before their batch.
    pub(super) async fn renew_approval(
        &self,
        connection: &mut Connection,
        mut orders: Vec<Order>,
    ) -> Result<Vec<Order>, Halt> {
        let Some(gate) = self.sweep.gate else { return Ok(orders) };
        if orders.iter().all(|order| self.gate.borrow().has_just_approved(order)) {
            return Ok(orders);
        }
        if self.gate.borrow().is_down() {
            self.ledger.borrow_mut().postpone(orders, Rank::Unasked);
            return Ok(Vec::new());
        }
        match self.ask(connection, gate, std::mem::take(&mut orders)).await? {
            Ok(allowed) => orders = allowed,
            Err(unanswered) => self.give_up_asking(unanswered),
        }
        Ok(orders)
    }

    pub(super) fn give_up_asking(&self, Unanswered { orders, error }: Unanswered) {
        self.gate.borrow_mut().failures_in_a_row += 1;
        let (mut ledger, detail) = (self.ledger.borrow_mut(), format!("the gate failed: {error}"));
        let rest = error.retry_after.unwrap_or_default();
        orders.into_iter().for_each(|order| ledger.keep(order, Reason::Unanswered, &detail, rest));
    }

    async fn ask(
        &self,
        connection: &mut Connection,
        gate: &Gate,
        mut orders: Vec<Order>,
    ) -> Result<Result<Vec<Order>, Unanswered>, Halt> {
        if orders.is_empty() {
            return Ok(Ok(orders));
        }
        let moment = self.checkpoint(connection).await?;
        // An order on which the condition fails is left to its batch, which reports it.
        match self.sweep.shop.orders.due_among(connection, &keys(&orders), &moment).await {
            Ok(due) => keep_those_in(&mut orders, due.iter().map(|due| &due.order)),
            Err(error) if error.may_depend_on_rows => {}
            Err(error) => return Err(error.into()),
        }
        if orders.is_empty() {
            return Ok(Ok(orders));
        }
        let answer = gate.ask(&orders, moment.now.to_utc()).await;
        self.report_progress();
        let (mut ledger, mut record) = (self.ledger.borrow_mut(), self.gate.borrow_mut());
        let allowed = match answer {
            Ok(allowed) => allowed,
            Err(error) => {
                warn!(event = "gate_failed", %error, orders = orders.len());
                record.failures += 1;
                record.has_asked_for_rest |= error.retry_after.is_some();
                return Ok(Err(Unanswered { orders, error }));
            }
        };
        let kept = orders.extract_if(.., |order| !allowed.contains(&order.key));
        kept.for_each(|order| {
            ledger.keep(order, Reason::Kept, "the gate keeps it", Duration::ZERO)
        });
        record.failures_in_a_row = 0;
        record.approved_at.retain(|_, at| at.elapsed() < ANSWER_HOLDS);
        record.approved_at.extend(allowed.into_iter().map(|key| (key, Instant::now())));
        Ok(Ok(orders))
    }
}

/// The orders keep their sequence, which the search for failing ones relies on.
fn keep_those_in<'a>(orders: &mut Vec<Order>, kept: impl IntoIterator<Item = &'a Order>) {
    let kept = HashSet::<_>::from_iter(keys(kept));
    orders.retain(|order| kept.contains(order.key.as_str()));
}
