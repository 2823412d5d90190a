//! What has become of each order in a pass: counted, logged, and held back where it should not be
//! tried again at once.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;
use tracing::{error, info, warn};

use super::batch::{Blocker, Outcome};
use super::examine::Closable;
use super::postponed::{Postponed, Rank};
use super::unconfirmed::UnconfirmedCommit;
use super::{Halt, Report};
use crate::db::{Connection, Result};
use crate::order::Order;
use crate::shop::Shop;
use crate::state::holds::{Hold, Holds, Reason};
use crate::state::runs::Counts;

const LONGEST_BACKOFF: Duration = Duration::from_mins(30);
const MOST_FAILURES_NAMED: usize = 100;

#[derive(Debug, Serialize)]
pub(crate) struct FailedOrder {
    pub order: String,
    pub error: String,
}

/// Without its text, as there may be one for every order of a backlog.
struct EarlierHold {
    reason: Reason,
    attempts: u32,
    retry_at: DateTime<Utc>,
}

impl EarlierHold {
    fn rank(&self) -> Rank {
        match (self.reason, self.attempts) {
            (Reason::Kept, _) => Rank::Kept,
            (_, 0) => Rank::Suspect,
            (_, times) => Rank::Failed { times },
        }
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    pub counts: Counts,
    pub waiting: Vec<(Order, Blocker)>,
    pub unconfirmed_commits: Vec<UnconfirmedCommit>,
    pub postponed: Postponed,
    /// Why the suspects' batches failed.
    pub last_batch_error: String,
    /// The database's time before the latest batch.
    pub now: DateTime<Utc>,
    failures: Vec<FailedOrder>,
    period: Duration,
    /// The earlier passes' holds that this one has not confirmed.
    unconfirmed: HashMap<String, EarlierHold>,
    new_holds: Vec<(String, Hold)>,
    lifted: Vec<String>,
}

impl Ledger {
    pub async fn open(
        connection: &mut Connection,
        holds: Holds<'_>,
        period: Duration,
        now: DateTime<Utc>,
    ) -> Result<Self> {
        let mut unconfirmed = HashMap::new();
        let mut note = |key, Hold { reason, attempts, retry_at, .. }| {
            unconfirmed.insert(key, EarlierHold { reason, attempts, retry_at });
        };
        holds.each(connection, &mut note).await?;
        Ok(Self { unconfirmed, period, now, ..Self::default() })
    }

    /// For storing during the pass, so that they neither fill the memory nor die with the replica.
    pub fn take_new_holds(&mut self) -> Vec<(String, Hold)> {
        std::mem::take(&mut self.new_holds)
    }

    pub fn was_reopened(&self, order: &Order) -> bool {
        self.unconfirmed.get(&order.key).is_some_and(|hold| hold.reason == Reason::Reopened)
    }

    /// Leaves an earlier pass's hold as it is.
    pub fn confirm_hold(&mut self, order: &Order) {
        self.unconfirmed.remove(&order.key);
    }

    /// Gives the orders that no pass has tried. The others are postponed, or left to their backoff.
    pub fn keep_untried(&mut self, orders: Vec<Order>, ignores_backoff: bool) -> Vec<Order> {
        let mut untried = Vec::with_capacity(orders.len());
        for order in orders {
            match self.unconfirmed.get(&order.key) {
                None | Some(EarlierHold { reason: Reason::Reopened, .. }) => untried.push(order),
                Some(hold) if hold.retry_at > self.now && !ignores_backoff => self.put_off(&order),
                Some(hold) => self.postpone([order], hold.rank()),
            }
        }
        untried
    }

    pub fn postpone(&mut self, orders: impl IntoIterator<Item = Order>, rank: Rank) {
        for order in orders {
            if let Some((rank, last)) = self.postponed.add(rank, order) {
                self.leave_untried(last, rank);
            }
        }
    }

    /// Leaves the postponed orders to the next pass.
    pub fn give_up_postponed(&mut self) {
        for (rank, orders) in self.postponed.take() {
            orders.into_iter().for_each(|order| self.leave_untried(order, rank));
        }
    }

    /// A suspect gets a hold without any backoff, so that the next pass tries new orders first.
    fn leave_untried(&mut self, order: Order, rank: Rank) {
        let is_new = rank == Rank::Suspect && !self.unconfirmed.contains_key(&order.key);
        self.put_off(&order);
        if is_new {
            let detail = short(&format!("its batch failed: {}", self.last_batch_error));
            let hold = Hold { reason: Reason::Failed, detail, attempts: 0, retry_at: self.now };
            self.new_holds.push((order.key, hold));
        }
    }

    /// Defers an order that was not tried, and so has no news for the log.
    pub fn put_off(&mut self, order: &Order) {
        self.confirm_hold(order);
        self.counts.deferred += 1;
    }

    pub fn enter(&mut self, outcome: Outcome, shop: &Shop) {
        for Closable { order, restock, lacks_lines } in outcome.closed {
            if lacks_lines {
                warn!(event = "order_without_lines", order = order.number);
            }
            for row in restock.missing {
                let table = &shop.stock[row.table].name;
                warn!(event = "product_missing", order = order.number, table, product = row.key);
            }
            info!(event = "order_closed", order = order.number);
            self.counts.closed += 1;
            self.lifted.extend(self.unconfirmed.remove_entry(&order.key).map(|(key, _)| key));
        }
        self.waiting.extend(outcome.busy);
        outcome.reopened.into_iter().for_each(|order| self.leave_reopened(order));
        outcome.failed.into_iter().for_each(|(order, error)| self.fail(order, error));
    }

    pub fn wait(&mut self, orders: Vec<Order>, blocker: &Blocker) {
        self.waiting.extend(orders.into_iter().map(|order| (order, blocker.clone())));
    }

    pub fn give_up_beyond(&mut self, most: usize, shop: &Shop) {
        for (order, blocker) in self.waiting.split_off(most.min(self.waiting.len())) {
            let reason = match blocker {
                Blocker::Order(_) => "its own row is busy".into(),
                Blocker::Stock(row) => {
                    format!("row {} of {} is busy", row.key, shop.stock[row.table].name)
                }
                Blocker::Other(error) => format!("a row is busy: {error}"),
            };
            warn!(event = "order_deferred", order = order.number, reason);
            self.put_off(&order);
        }
    }

    pub fn fail(&mut self, order: Order, error: String) {
        error!(event = "order_failed", order = order.number, error);
        self.counts.failed += 1;
        self.hold(order.key, Reason::Failed, &error, Duration::ZERO);
        if self.failures.len() < MOST_FAILURES_NAMED {
            self.failures.push(FailedOrder { order: order.number, error });
        }
    }

    /// It is left alone for `at_least`, or for its backoff if that is longer.
    pub fn keep(&mut self, order: Order, reason: Reason, detail: &str, at_least: Duration) {
        info!(event = "order_deferred", order = order.number, reason = detail);
        self.counts.deferred += 1;
        self.hold(order.key, reason, detail, at_least);
    }

    pub fn leave_reopened(&mut self, order: Order) {
        warn!(event = "order_reopened", order = order.number);
        self.hold(order.key, Reason::Reopened, "", Duration::ZERO);
    }

    fn hold(&mut self, key: String, reason: Reason, detail: &str, at_least: Duration) {
        let earlier = self.unconfirmed.remove(&key).filter(|hold| hold.reason == reason);
        let attempts = earlier.map_or(1, |hold| hold.attempts.saturating_add(1));
        let retry_at = self.now + backoff(self.period, attempts).max(at_least);
        let detail = short(detail);
        self.new_holds.push((key, Hold { reason, detail, attempts, retry_at }));
    }

    /// Stores the holds. After a pass that saw every due order, the unconfirmed ones are stale.
    pub async fn close(
        mut self,
        connection: &mut Connection,
        holds: Holds<'_>,
        halt: Option<Halt>,
        is_whole: bool,
    ) -> Report {
        if is_whole {
            self.lifted.extend(self.unconfirmed.into_keys());
        }
        let lifted: Vec<_> = self.lifted.iter().map(String::as_str).collect();
        let stored = async {
            holds.lift(connection, &lifted).await?;
            holds.put(connection, &self.new_holds).await
        };
        let unstored = stored.await.err().map(Halt::Failed);
        let Self { counts, failures, unconfirmed_commits, .. } = self;
        Report { counts, failures, gate_failures: 0, unconfirmed_commits, halt: halt.or(unstored) }
    }
}

fn short(detail: &str) -> String {
    detail.chars().filter(|c| *c != '\0').take(500).collect()
}

/// One tick, then two, then four. Half a tick less, so that the tick that is meant is not missed.
fn backoff(period: Duration, attempts: u32) -> Duration {
    let ticks = 2_u32.saturating_pow(attempts.saturating_sub(1));
    LONGEST_BACKOFF.min(period.saturating_mul(ticks) - period / 2)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn backoff_doubles_in_ticks_up_to_half_an_hour() {
        let seconds = [1, 2, 3, 6, u32::MAX].map(|n| backoff(Duration::from_mins(1), n).as_secs());
        assert_eq!(seconds, [30, 90, 210, 1800, 1800]);
    }
}
