//! More tries for the orders that were busy.
//!
//! A row that was busy by chance is free by now, so a round first tries its orders together. A row
//! that is always busy, as in a flash sale, can be locked only by queueing for it. So the round
//! then tries each row's orders in batches that wait for that one row.

use std::collections::{HashMap, VecDeque};
use std::time::Duration;

use super::state::PassState;
use crate::backoff::Backoff;
use crate::order::Order;
use crate::sweep::outcome::Blocker;

/// A row that blocks this many orders is waited for at once.
const HOT_ROW: usize = 100;
/// The most rows that one round waits for.
const MOST_ROWS: usize = 16;
/// This limit bounds the memory of a pass.
const MOST_WAITING: usize = 50_000;
const PAUSE: Backoff =
    Backoff { first: Duration::from_millis(5), longest: Duration::from_millis(250) };

pub(in crate::sweep) enum Step {
    Try { orders: Vec<Order>, wait_for: Option<Blocker> },
    Pause(Duration),
}

/// Orders that are tried together, a batch at a time.
struct Group {
    waiting: Vec<(Order, Blocker)>,
    wait_for: Option<Blocker>,
    is_given_up: bool,
}

enum Stage {
    BetweenRounds,
    /// The orders of the hot rows are kept for the next stage.
    Together {
        hot: Vec<(Blocker, Vec<Order>)>,
    },
    RowByRow,
}

pub(in crate::sweep) struct Retries {
    /// How much longer they may go on without closing an order.
    time_left: Duration,
    is_one_round: bool,
    stage: Stage,
    groups: VecDeque<Group>,
    waiting_before: usize,
    pauses: u32,
}

impl Retries {
    /// These are the retries at the end of a pass. Orders that are still busy afterwards are left
    /// to the next tick.
    pub fn until_idle_for(time: Duration) -> Self {
        Self {
            time_left: time,
            is_one_round: false,
            stage: Stage::BetweenRounds,
            groups: VecDeque::new(),
            waiting_before: 0,
            pauses: 0,
        }
    }

    /// These are the retries in the middle of a pass.
    pub fn one_round() -> Self {
        Self { is_one_round: true, ..Self::until_idle_for(Duration::from_secs(1)) }
    }

    pub fn next(&mut self, state: &mut PassState) -> Option<Step> {
        let room = if self.time_left.is_zero() { 0 } else { state.room() };
        loop {
            while let Some(Group { waiting, wait_for, is_given_up }) = self.groups.front_mut() {
                let count = if *is_given_up { 0 } else { room.min(waiting.len()) };
                if count > 0 {
                    let orders = waiting.drain(..count).map(|(order, _)| order).collect();
                    return Some(Step::Try { orders, wait_for: wait_for.clone() });
                }
                state.results.waiting.append(waiting);
                self.groups.pop_front();
            }
            let waiting = state.results.waiting.len();
            match std::mem::replace(&mut self.stage, Stage::BetweenRounds) {
                Stage::BetweenRounds if waiting == 0 || room == 0 => break,
                Stage::BetweenRounds => self.begin_round(state),
                Stage::Together { hot } => self.go_row_by_row(state, hot),
                Stage::RowByRow if self.is_one_round => break,
                Stage::RowByRow if waiting == self.waiting_before => {
                    self.pauses += 1;
                    let pause = PAUSE.delay(self.pauses);
                    self.time_left = self.time_left.saturating_sub(pause);
                    return Some(Step::Pause(pause));
                }
                Stage::RowByRow => {}
            }
        }
        state.results.give_up_beyond(if self.is_one_round { MOST_WAITING } else { 0 });
        None
    }

    /// Records how a [`Step::Try`] ended, and how many orders it closed.
    pub fn after_try(
        &mut self,
        state: &mut PassState,
        still_waiting: Vec<Order>,
        closed: u64,
        took: Duration,
    ) {
        if closed == 0 {
            self.time_left = self.time_left.saturating_sub(took);
        }
        if let Some(Group { wait_for: Some(row), is_given_up, .. }) = self.groups.front_mut() {
            *is_given_up = !still_waiting.is_empty();
            state.results.wait(still_waiting, row);
        }
    }

    fn begin_round(&mut self, state: &mut PassState) {
        self.waiting_before = state.results.waiting.len();
        let (hot, others): (Vec<_>, Vec<_>) =
            take_by_row(state).into_iter().partition(|(_, orders)| orders.len() >= HOT_ROW);
        let waiting =
            others.into_iter().flat_map(|(row, orders)| blocked_by(&row, orders)).collect();
        self.groups.push_back(Group { waiting, wait_for: None, is_given_up: false });
        self.stage = Stage::Together { hot };
    }

    fn go_row_by_row(&mut self, state: &mut PassState, hot: Vec<(Blocker, Vec<Order>)>) {
        for (place, (row, orders)) in hot.into_iter().chain(take_by_row(state)).enumerate() {
            let waiting = blocked_by(&row, orders);
            self.groups.push_back(Group {
                waiting,
                wait_for: Some(row),
                is_given_up: place >= MOST_ROWS,
            });
        }
        self.stage = Stage::RowByRow;
    }
}

fn blocked_by(row: &Blocker, orders: Vec<Order>) -> Vec<(Order, Blocker)> {
    orders.into_iter().map(|order| (order, row.clone())).collect()
}

/// The waiting orders by the row that blocks them, the largest group first.
fn take_by_row(state: &mut PassState) -> Vec<(Blocker, Vec<Order>)> {
    let mut groups = HashMap::<_, Vec<_>>::new();
    for (order, row) in std::mem::take(&mut state.results.waiting) {
        groups.entry(row).or_default().push(order);
    }
    let mut groups = Vec::from_iter(groups);
    // A batch that meets too many locks gives up on its last orders, so each round shuffles them.
    for (_, orders) in groups.iter_mut().filter(|(row, _)| matches!(row, Blocker::Other(_))) {
        fastrand::shuffle(orders);
    }
    groups.sort_by_key(|(_, orders)| std::cmp::Reverse(orders.len()));
    groups
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::sweep::policy::fixtures::{closed, orders, product};

    const A_TRY: Duration = Duration::from_millis(100);

    /// Runs the retries, where `closes` says whether a try that waits for that row succeeds. Returns
    /// each try's size and row, and the time that passed.
    fn run(
        mut retries: Retries,
        state: &mut PassState,
        closes: impl Fn(Option<&Blocker>) -> bool,
    ) -> (Vec<(usize, Option<Blocker>)>, Duration) {
        let rows: HashMap<_, _> = state
            .results
            .waiting
            .iter()
            .map(|(order, row)| (order.key.clone(), row.clone()))
            .collect();
        let (mut tries, mut time) = (Vec::new(), Duration::ZERO);
        while let Some(step) = retries.next(state) {
            let (orders, wait_for) = match step {
                Step::Try { orders, wait_for } => (orders, wait_for),
                Step::Pause(pause) => {
                    time += pause;
                    continue;
                }
            };
            tries.push((orders.len(), wait_for.clone()));
            time += A_TRY;
            if closes(wait_for.as_ref()) {
                state.results.record(closed(&orders));
                retries.after_try(state, Vec::new(), orders.len() as u64, A_TRY);
            } else if wait_for.is_some() {
                retries.after_try(state, orders, 0, A_TRY);
            } else {
                state.results.waiting.extend(
                    orders.into_iter().map(|order| (order.clone(), rows[&order.key].clone())),
                );
                retries.after_try(state, Vec::new(), 0, A_TRY);
            }
        }
        (tries, time)
    }

    #[test]
    fn scattered_orders_are_tried_together_and_a_hot_row_is_waited_for() {
        let mut state = PassState::for_tests(None, None);
        state.results.wait(orders(0..300), &product(1));
        (300..305).for_each(|key| state.results.wait(orders(key..key + 1), &product(key)));

        let (tries, _) = run(Retries::until_idle_for(A_TRY), &mut state, |_| true);
        assert_eq!(tries, [(5, None), (200, Some(product(1))), (100, Some(product(1)))]);
        assert_eq!((state.results.counts.closed, state.results.counts.deferred), (305, 0));
    }

    #[test]
    fn a_row_that_is_still_busy_is_waited_for_in_the_same_round() {
        let mut state = PassState::for_tests(None, None);
        state.results.wait(orders(0..3), &product(1));

        let (tries, _) = run(Retries::one_round(), &mut state, |row| row.is_some());
        assert_eq!(tries, [(3, None), (3, Some(product(1)))]);
    }

    #[test]
    fn a_row_that_is_never_free_costs_one_batch_a_round_and_is_given_up_in_time() {
        let (mut state, limit) = (PassState::for_tests(None, None), Duration::from_secs(7));
        state.results.wait(orders(0..1000), &product(1));
        let (tries, _) = run(Retries::one_round(), &mut state, |_| false);
        assert_eq!((tries.len(), state.results.waiting.len()), (1, 1000));

        let (_, time) = run(Retries::until_idle_for(limit), &mut state, |_| false);
        assert!((limit..limit + Duration::from_millis(350)).contains(&time), "{time:?}");
        assert_eq!((state.results.waiting.len(), state.results.counts.deferred), (0, 1000));
    }

    #[test]
    fn a_round_waits_for_sixteen_rows_at_most() {
        let mut state = PassState::for_tests(None, None);
        (0..20).for_each(|key| state.results.wait(orders(key..key + 1), &product(key)));

        run(Retries::one_round(), &mut state, |row| row.is_some());
        assert_eq!((state.results.counts.closed, state.results.waiting.len()), (16, 4));
    }
}
