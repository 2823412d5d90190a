//! Finds the orders that fail among those that do not, at a bounded cost.

use std::collections::VecDeque;
use std::time::Duration;

use crate::order::Order;

/// The budget pays for a thousand quick failures, or for about half a minute of slow ones.
const POINTS: u32 = 1000;
const TIME_A_POINT: Duration = Duration::from_millis(25);
/// One failure costs at most this, so that a statement which times out leaves a few more tries.
const MOST_POINTS: u32 = 200;

/// Orders or stock rows to be tried in parts, which shrink after a failure and grow after a success.
pub(in crate::sweep) struct Splitter<T = Order> {
    items: VecDeque<T>,
    size: usize,
}

impl<T> Splitter<T> {
    pub fn new(items: Vec<T>, size: usize) -> Self {
        Self { items: items.into(), size }
    }

    pub fn next(&mut self, most: usize) -> Option<Vec<T>> {
        let count = self.size.min(most).min(self.items.len());
        (count > 0).then(|| self.items.drain(..count).collect())
    }

    pub fn grow(&mut self) {
        self.size = self.size.saturating_mul(2);
    }

    /// Puts these first again, to be tried `size` at a time.
    pub fn put_back(&mut self, items: Vec<T>, size: usize) {
        self.size = size.max(1);
        items.into_iter().rev().for_each(|item| self.items.push_front(item));
    }

    /// Takes back a part that failed, unless it is one item, which is then known to be the cause.
    /// Failing orders are mostly of one age, so after one the search goes on from the other end.
    pub fn fail(&mut self, mut items: Vec<T>) -> Option<T> {
        if items.len() > 1 {
            let size = items.len() / 4;
            self.put_back(items, size);
            return None;
        }
        self.size = 1;
        self.items.make_contiguous().reverse();
        items.pop()
    }

    pub fn take_rest(&mut self) -> Vec<T> {
        std::mem::take(&mut self.items).into()
    }
}

/// How much more a pass may spend on batches that fail. Each order that closes earns some back, so
/// only a search that finds nothing comes to an end.
pub(in crate::sweep) struct FailureBudget {
    points: u32,
    has_found_one: bool,
    is_spent: bool,
}

impl Default for FailureBudget {
    fn default() -> Self {
        Self { points: POINTS, has_found_one: false, is_spent: false }
    }
}

impl FailureBudget {
    pub fn is_spent(&self) -> bool {
        self.is_spent
    }

    /// The budget is never spent before a second order has failed alone, so that a single slow
    /// order cannot end the search.
    pub fn charge(&mut self, orders: usize, took: Duration) {
        let points = 1 + (took.div_duration_f64(TIME_A_POINT) as u32).min(MOST_POINTS);
        self.points = self.points.saturating_sub(points);
        self.is_spent |= self.points == 0 && orders == 1 && self.has_found_one;
        self.has_found_one |= orders == 1;
    }

    pub fn earn(&mut self, orders: usize) {
        self.points = POINTS.min(self.points + orders.min(POINTS as usize) as u32);
        self.is_spent &= self.points == 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns how many of the orders 0 to 9,999 closed and failed, and in how many tries.
    fn search(is_bad: impl Fn(u32) -> bool, each_takes: Duration) -> [usize; 3] {
        let order = |n: u32| Order { key: n.to_string(), number: String::new() };
        let mut parts = Splitter::new((0..10_000).map(order).collect(), 1000);
        let (mut budget, [mut closed, mut failed, mut tries]) = (FailureBudget::default(), [0; 3]);
        while let Some(part) = parts.next(1000).filter(|_| !budget.is_spent()) {
            tries += 1;
            if part.iter().any(|order| is_bad(order.key.parse().unwrap())) {
                budget.charge(part.len(), each_takes);
                failed += parts.fail(part).iter().count();
            } else {
                budget.earn(part.len());
                closed += part.len();
                parts.grow();
            }
        }
        [closed, failed, tries]
    }

    #[test]
    fn scattered_failures_are_all_found() {
        assert_eq!(search(|n| n % 5 == 0, Duration::ZERO)[..2], [8000, 2000]);
        assert_eq!(search(|n| n == 4321, Duration::from_secs(30))[..2], [9999, 1]);
    }

    #[test]
    fn a_fruitless_search_ends_but_has_tried_both_ends() {
        let [closed, _, tries] = search(|n| n < 9990, Duration::ZERO);
        assert!(closed == 10 && tries < 1050, "{closed} {tries}");
        assert_eq!(search(|_| true, Duration::from_secs(30)), [0, 2, 7]);
    }
}
