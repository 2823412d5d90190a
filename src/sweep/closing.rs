//! Takes a group of orders past the gate, and through as many batches as they need.

use std::time::Instant;

use tracing::debug;

use super::batch::Batch;
use super::context::Halt;
use super::pass::Pass;
use super::policy::attempt::{Attempt, Next, Purpose};
use super::policy::requests::Unanswered;
use crate::db::Connection;
use crate::order::{Order, keep_those_in, keys};

impl Pass<'_> {
    /// Closes the orders, or those that the gate allows if there is one. Those that it was too slow
    /// to be asked about stay in `orders`.
    pub async fn close_if_allowed(
        &self,
        connection: &mut Connection,
        orders: &mut Vec<Order>,
    ) -> Result<Option<Unanswered>, Halt> {
        if let Some(closer) = self.sweep.closer {
            return Box::pin(self.hand_over_if_allowed(connection, closer, std::mem::take(orders)))
                .await;
        }
        let (allowed, unanswered) = match self.sweep.gate {
            None => (std::mem::take(orders), None),
            Some(gate) => {
                let started = Instant::now();
                let trial = self.attempt(connection, orders.clone(), Purpose::Trial).await?;
                keep_those_in(orders, &trial.would_close);
                let due_at = (!trial.has_met_busy_rows).then_some(started);
                self.ask(connection, gate, orders, due_at).await?
            }
        };
        self.attempt(connection, allowed, Purpose::Close { wait_for: None })
            .await
            .map(|_| unanswered)
    }

    pub async fn attempt<'p>(
        &self,
        connection: &mut Connection,
        orders: Vec<Order>,
        purpose: Purpose<'p>,
    ) -> Result<Attempt<'p>, Halt> {
        let (sweep, mut attempt) = (self.sweep, Attempt::new(orders, purpose));
        while let Some(mut orders) = attempt.next_batch() {
            self.keep_pace(connection).await?;
            if let Some(gate) = sweep.gate.filter(|_| purpose != Purpose::Trial) {
                let allowed = self.renew_approval(connection, gate, &mut orders).await?;
                attempt.put_back(std::mem::replace(&mut orders, allowed));
            }
            if orders.is_empty() {
                continue;
            }
            let moment = self.checkpoint(connection).await?;
            let moment = sweep.shop.orders.narrow(connection, &keys(&orders), moment).await?;
            let can_refuse = connection.writes_can_refuse_to_wait();
            let plan =
                attempt.plan(&self.state(), sweep.shop.dependencies, can_refuse, Instant::now());
            let batch = Batch::new(sweep, &self.records, &self.paying.tracked_rows, &moment, plan);
            let ended = batch.run(connection, &orders, attempt.wait_for()).await;
            if let Ok(outcome) = &ended.result {
                self.paying.note(&outcome.debts);
                if !plan.is_trial && !outcome.closed.is_empty() {
                    debug!(
                        event = "batch_committed",
                        orders = outcome.closed.len(),
                        debts = outcome.debts.len(),
                        stock_first = plan.locks_stock_first,
                        for_busy_row = attempt.wait_for().is_some(),
                    );
                }
            }
            if attempt.should_verify_mapping(&ended) {
                sweep.verify_mapping(connection).await?;
            }
            match self.decide(|state| attempt.after_batch(state, orders, ended, Instant::now())) {
                Next::Continue => self.report_progress(),
                Next::PauseJob => {
                    return Err(sweep.pause_for_left_writes(connection, moment.now.to_utc()).await);
                }
                Next::Fail(error) => return Err(error.into()),
            }
        }
        Ok(attempt)
    }
}
