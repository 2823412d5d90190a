//! How the gate has answered in this pass.
//!
//! The shop may cancel a payment when it is asked, so it is asked only about orders whose close
//! has been tried and rolled back. Its answer is valid only for a moment: an order that had to wait
//! is asked about again.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::notify::EndpointError;
use crate::order::Order;

/// After this many failures in a row the gate counts as down, and is left alone.
const MOST_FAILURES: u32 = 3;
pub(super) const ANSWER_LASTS: Duration = Duration::from_secs(1);

/// The orders of several requests share one trial and one batch, if those requests take this long
/// at most. Their answers are then still valid, and what was read of the orders is still fresh.
pub(in crate::sweep) const QUICK: Duration = Duration::from_millis(200);

/// The orders of a request that failed.
pub(in crate::sweep) struct Unanswered {
    pub orders: Vec<Order>,
    pub error: EndpointError,
}

#[derive(Default)]
pub(in crate::sweep) struct GateState {
    pub failed_requests: u64,
    pub(super) failures_in_a_row: u32,
    has_sent_retry_after: bool,
    /// How long the last request took, unless it failed.
    answered_in: Option<Duration>,
    approved_at: HashMap<String, Instant>,
}

impl GateState {
    pub fn is_down(&self) -> bool {
        self.keeps_failing() || self.has_sent_retry_after
    }

    pub fn keeps_failing(&self) -> bool {
        self.failures_in_a_row >= MOST_FAILURES
    }

    /// How many requests the next batch may need.
    pub fn requests_a_batch(&self) -> usize {
        self.answered_in.map_or(1, |took| (QUICK.div_duration_f64(took) as usize).max(1))
    }

    pub fn note_time(&mut self, took: Duration) {
        self.answered_in = Some(took);
    }

    pub fn has_just_approved(&self, order: &Order, now: Instant) -> bool {
        self.approved_at.get(&order.key).is_some_and(|at| now - *at < ANSWER_LASTS)
    }

    pub fn note_answer(&mut self, allowed: HashSet<String>, now: Instant) {
        self.failures_in_a_row = 0;
        // Clearing out only a full map keeps the work for each answer small.
        if self.approved_at.len() + allowed.len() > self.approved_at.capacity() {
            self.approved_at.retain(|_, at| now - *at < ANSWER_LASTS);
        }
        self.approved_at.extend(allowed.into_iter().map(|key| (key, now)));
    }

    pub fn note_failure(&mut self, error: &EndpointError) {
        self.failed_requests += 1;
        self.answered_in = None;
        self.has_sent_retry_after |= error.retry_after.is_some();
    }
}
