//! Which candidates go into a batch, and when. Orders that were never tried come first, so that
//! no number of failing ones holds up a new one.

use super::isolation::{Allowance, Parts};
use super::postponed::Rank;
use super::{Halt, Pass, Reopened};
use crate::db::Connection;
use crate::order::Order;
use crate::state::journal::Journal;

impl Pass<'_> {
    /// Closes those of these candidates that no earlier pass has tried.
    pub(super) async fn close_untried(
        &self,
        connection: &mut Connection,
        mut orders: Vec<Order>,
    ) -> Result<(), Halt> {
        let sweep = self.sweep;
        if sweep.settings.reopened == Reopened::Leave {
            // The hold only saves a batch and a log line. It is the journal that decides.
            let held: Vec<_> =
                orders.iter().filter(|order| self.ledger.borrow().was_reopened(order)).collect();
            let known = Journal(&sweep.shop.name)
                .known_among(connection, held.into_iter(), |a, b| {
                    sweep.shop.orders.may_be_same(a, b)
                })
                .await?;
            let reopened = orders.extract_if(.., |order| known.contains(&order.key));
            reopened.for_each(|order| self.ledger.borrow_mut().confirm_hold(&order));
        }
        let untried = self.ledger.borrow_mut().keep_untried(orders, sweep.scope.ignores_backoff);
        if self.gate.borrow().is_down() {
            self.ledger.borrow_mut().postpone(untried, Rank::Unasked);
        } else if let Some(unanswered) = self.close_if_allowed(connection, untried).await? {
            self.give_up_asking(unanswered);
        }
        Ok(())
    }

    /// Tries the postponed orders, for as long as that is of some use.
    pub(super) async fn close_postponed(&self, connection: &mut Connection) -> Result<(), Halt> {
        *self.allowance.borrow_mut() = Allowance::default();
        let size = if self.gate.borrow_mut().give_another_chance() { 1 } else { usize::MAX };
        let ranks = self.ledger.borrow_mut().postponed.take();
        for (rank, orders) in ranks {
            let mut parts = Parts::new(orders, size);
            while !self.allowance.borrow().is_spent()
                && !self.gate.borrow().is_down()
                && let Some(part) = parts.next(self.room())
            {
                let Some(mut unanswered) = self.close_if_allowed(connection, part).await? else {
                    parts.grow();
                    self.store_new_holds(connection).await?;
                    continue;
                };
                if unanswered.asks_for_rest() {
                    self.give_up_asking(unanswered);
                } else if let Some(alone) = parts.fail(std::mem::take(&mut unanswered.orders)) {
                    unanswered.orders.push(alone);
                    self.give_up_asking(unanswered);
                }
            }
            self.ledger.borrow_mut().postpone(parts.take_rest(), rank);
        }
        Ok(())
    }
}
