//! When a pass stops closing to pay what it owes.
//!
//! The longer it waits, the more closes share one write of a popular stock row. So it pays soon
//! where that is cheap, and otherwise as late as a debt may wait.

use std::collections::HashSet;
use std::hash::{BuildHasher, RandomState};
use std::time::{Duration, Instant};

use crate::state::debts::Debt;

const SOONEST: Duration = Duration::from_millis(400);
const LATEST: Duration = Duration::from_millis(2500);
/// Within those two, it closes this many times as long as it then pays.
const CLOSING_FOR_PAYING: u32 = 20;
/// The aim for the time from a close to the end of the round that pays for it.
const LONGEST_WAIT: Duration = Duration::from_millis(3500);
/// This limit bounds the memory of a round.
const MOST_ROWS: usize = 20_000;
/// What paying a row is taken to cost before the first round, with others and alone.
const TOGETHER: Duration = Duration::from_micros(20);
const ALONE: Duration = Duration::from_micros(500);
/// A round of fewer rows tells more about its round trips than about them.
const TELLING_ROWS: usize = 100;

pub(in crate::sweep) struct PaymentTiming {
    /// When the first of the debts that no round has taken was made.
    since: Option<Instant>,
    /// Their stock rows, of which only the number matters.
    rows: HashSet<u64>,
    hasher: RandomState,
    time_a_row: Duration,
}

impl PaymentTiming {
    pub fn new(pays_rows_alone: bool) -> Self {
        let time_a_row = if pays_rows_alone { ALONE } else { TOGETHER };
        Self { since: None, rows: HashSet::new(), hasher: RandomState::new(), time_a_row }
    }

    pub fn note(&mut self, debts: &[Debt], now: Instant) {
        for Debt { head, amounts } in debts {
            self.since.get_or_insert(now);
            let entry = self.hasher.hash_one(&head.to);
            self.rows
                .extend(amounts.iter().map(|amount| self.hasher.hash_one(&amount.key) ^ entry));
        }
    }

    /// The time until the next round. There is none while this pass owes nothing new.
    pub fn due_in(&self, now: Instant) -> Option<Duration> {
        let cost = self.time_a_row * self.rows.len().min(MOST_ROWS) as u32;
        let wait = match self.rows.len() {
            MOST_ROWS.. => Duration::ZERO,
            _ => (cost * CLOSING_FOR_PAYING)
                .clamp(SOONEST, LATEST)
                .min(LONGEST_WAIT.saturating_sub(cost)),
        };
        Some((self.since? + wait).saturating_duration_since(now))
    }

    /// Returns the number of rows that the round takes on.
    pub fn begin_round(&mut self) -> usize {
        self.since = None;
        self.rows.drain().count()
    }

    pub fn end_round(&mut self, rows: usize, took: Duration) {
        if rows >= TELLING_ROWS {
            self.time_a_row = took / rows as u32;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::state::debts::{Amount, EntryName};

    fn owing(timing: &mut PaymentTiming, rows: usize) -> Option<Duration> {
        let amount = |key: usize| Amount {
            key: key.to_string(),
            quantity: 1.into(),
            order: String::new(),
            since: Default::default(),
        };
        let to = EntryName { table: "products".into(), entry: String::new() };
        let (debt, now) = (Debt::new(to, (0..rows).map(amount).collect()), Instant::now());
        timing.begin_round();
        timing.note(&[debt.clone(), debt], now);
        timing.due_in(now)
    }

    #[test]
    fn a_few_rows_are_paid_soon_and_many_are_summed_for_longer() {
        let timing = &mut PaymentTiming::new(false);
        assert_eq!(timing.due_in(Instant::now()), None);
        assert_eq!(owing(timing, 10), Some(SOONEST));
        assert_eq!(owing(timing, 5000), Some(Duration::from_secs(2)));
        assert_eq!(owing(timing, MOST_ROWS), Some(Duration::ZERO));
    }

    #[test]
    fn a_slow_round_begins_early_enough_to_end_in_time() {
        let timing = &mut PaymentTiming::new(false);
        timing.end_round(1000, Duration::from_secs(1));
        assert_eq!(owing(timing, 3000), Some(LONGEST_WAIT - Duration::from_secs(3)));
        assert_eq!(owing(timing, 4000), Some(Duration::ZERO));
    }
}
