//! Where in a batch the stock rows are locked, and where it waits for a busy one.
//!
//! A batch must neither wait nor work slowly while it holds stock rows, so it locks them last. The
//! price is that one busy row undoes all its work. Beside a busy checkout it therefore locks them
//! first, but only if its writes are quick and cannot wait. On MySQL a write can always wait.

use crate::shop::{Dependencies, RefundLocks};
use crate::sweep::outcome::Blocker;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sweep) struct Plan {
    /// The stock rows are locked before the close, and not after the refunds.
    pub locks_stock_first: bool,
    pub queue: Queue,
    /// It is rolled back, and leaves out the stock rows that are busy.
    pub is_trial: bool,
}

/// Where a batch waits in line for the row that its orders have found busy. It does so only while
/// it holds no row that a checkout is known to want.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::sweep) enum Queue {
    /// It only polls for the row, which cannot cause a deadlock.
    Never,
    AtStart,
    /// It holds its closed orders by then, and nothing else.
    BeforeRefundLocks,
    AfterRefunds,
}

/// What the batches so far have shown.
#[derive(Clone, Copy)]
pub(in crate::sweep) struct Conditions {
    pub writes_can_refuse_to_wait: bool,
    pub writes_are_quick: bool,
    pub has_stock_contention: bool,
}

impl Plan {
    pub fn new(steps: Dependencies, now: Conditions, wait_for: Option<&Blocker>) -> Self {
        let is_contended = now.has_stock_contention || wait_for.is_some();
        let locks_stock_first = steps.close_needs_stock
            || (steps.locks_stock
                && is_contended
                && now.writes_can_refuse_to_wait
                && now.writes_are_quick);
        let queue = match (wait_for, steps.refund_locks) {
            (None | Some(Blocker::Other(_)), _) => Queue::Never,
            (Some(Blocker::Order(_)), _) => Queue::AtStart,
            _ if locks_stock_first => Queue::AtStart,
            _ if steps.close_holds_other_rows => Queue::Never,
            (_, RefundLocks::None) => Queue::AfterRefunds,
            (_, RefundLocks::BeforeRefunds) if now.writes_are_quick => Queue::BeforeRefundLocks,
            _ => Queue::Never,
        };
        Self { locks_stock_first, queue, is_trial: false }
    }

    pub fn trial(steps: Dependencies) -> Self {
        Self { locks_stock_first: steps.close_needs_stock, queue: Queue::Never, is_trial: true }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::restock::StockRow;

    fn plan(can_refuse: bool, is_quick: bool, refund_locks: RefundLocks) -> (bool, Queue) {
        let steps = Dependencies {
            refund_locks,
            locks_stock: true,
            refunds_use_stock: false,
            close_needs_stock: false,
            close_holds_other_rows: false,
            refunds_before_stock: 1,
        };
        let now = Conditions {
            writes_can_refuse_to_wait: can_refuse,
            writes_are_quick: is_quick,
            has_stock_contention: true,
        };
        let wait_for = Blocker::Stock(StockRow { table: 0, key: "1".into() });
        let plan = Plan::new(steps, now, Some(&wait_for));
        (plan.locks_stock_first, plan.queue)
    }

    #[test]
    fn stock_is_held_through_the_close_only_if_that_is_quick_and_cannot_wait() {
        assert_eq!(plan(true, true, RefundLocks::BeforeReading), (true, Queue::AtStart));
        assert_eq!(plan(false, true, RefundLocks::None), (false, Queue::AfterRefunds));
        assert_eq!(plan(true, false, RefundLocks::None), (false, Queue::AfterRefunds));
    }

    #[test]
    fn no_batch_queues_while_it_holds_the_refunds_rows() {
        assert_eq!(
            plan(false, true, RefundLocks::BeforeRefunds),
            (false, Queue::BeforeRefundLocks)
        );
        assert_eq!(plan(true, false, RefundLocks::BeforeRefunds), (false, Queue::Never));
        assert_eq!(plan(false, true, RefundLocks::BeforeReading), (false, Queue::Never));
    }
}
