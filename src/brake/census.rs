//! Counts the due orders as a pass finds them. No I/O.
//!
//! Each look accepts the orders that are due then, and the pass notes how many of them it left. So
//! an approved backlog, or orders that wait for a busy row, do not count a second time.

use std::collections::HashSet;

use chrono::{DateTime, Utc};

use super::arrivals::OLD;
use super::suspects::zone_offset;
use crate::order::Order;
use crate::shop::mapping::Limit;
use crate::shop::{Candidate, Dates};
use crate::state::brakes::{DueOrders, Watch};

/// The most orders that are looked at one by one.
const SAMPLE: usize = 1000;

#[derive(Clone)]
pub(crate) struct Census {
    /// All that a pass could close.
    pub(super) all: DueOrders,
    /// Those without a hold that have fallen due since the last look.
    newly_due: Group,
    /// Those without a hold that were due at the last look, if they were there.
    due_before: Group,
    /// Those of them that a wrong zone would explain, if they are new.
    overdue: Vec<(Order, Dates)>,
    suspects: HashSet<String>,
    pub(super) due_suspects: HashSet<String>,
    /// The limits are others than at the last look, so old orders may have fallen due.
    pub(super) has_new_limits: bool,
    last_look: Option<DateTime<Utc>>,
    left: u64,
    now: DateTime<Utc>,
}

#[derive(Clone, Default)]
struct Group {
    count: u64,
    sample: Vec<String>,
}

impl Census {
    pub(super) fn new(watch: Option<&Watch>, limits: &[Limit], now: DateTime<Utc>) -> Self {
        let suspects = watch.iter().flat_map(|watch| &watch.suspects);
        Self {
            all: DueOrders::default(),
            newly_due: Group::default(),
            due_before: Group::default(),
            overdue: Vec::new(),
            suspects: suspects.map(|suspect| suspect.key.clone()).collect(),
            due_suspects: HashSet::new(),
            has_new_limits: watch.is_some_and(|watch| watch.limits != limits),
            last_look: watch.map(|watch| watch.at.min(now)),
            left: watch.map_or(0, |watch| watch.left),
            now,
        }
    }

    /// An order has a hold if the gate has kept it, or if it has failed.
    pub fn add(&mut self, Candidate { order, dates }: &Candidate, has_hold: bool) {
        self.all.add(dates.map(|dates| dates.placed_at));
        if self.suspects.contains(&order.key) {
            self.due_suspects.insert(order.key.clone());
            return;
        } else if has_hold {
            return;
        }
        let was_due = |last_look| dates.is_none_or(|dates| dates.due_at <= last_look);
        let Some(last_look) = self.last_look.filter(|last_look| was_due(*last_look)) else {
            return self.newly_due.add(order);
        };
        self.due_before.add(order);
        if let Some(dates) = *dates
            && dates.due_at < last_look - OLD
            && zone_offset(last_look - dates.placed_at, self.now - dates.placed_at).is_some()
            && self.overdue.len() < SAMPLE
        {
            self.overdue.push((order.clone(), dates));
        }
    }

    /// How many have no hold.
    pub(super) fn free(&self) -> u64 {
        self.newly_due.count + self.due_before.count
    }

    /// How many were due at the last look, and were not among the orders that it left.
    pub(super) fn turned_up(&self) -> u64 {
        self.due_before.count.saturating_sub(self.left)
    }

    /// How many no look has accepted.
    pub(super) fn unaccepted(&self) -> u64 {
        self.newly_due.count + self.turned_up()
    }

    /// Some keys of those, among others if they cannot be told apart.
    pub(super) fn unaccepted_keys(&self) -> Vec<&str> {
        let turned_up = self.due_before.sample.iter().filter(|_| self.turned_up() > 0);
        turned_up.chain(&self.newly_due.sample).take(SAMPLE).map(String::as_str).collect()
    }

    pub(super) fn turned_up_overdue(&self) -> &[(Order, Dates)] {
        if self.turned_up() > 0 && !self.has_new_limits { &self.overdue } else { &[] }
    }
}

impl Group {
    fn add(&mut self, order: &Order) {
        self.count += 1;
        if self.sample.len() < SAMPLE {
            self.sample.push(order.key.clone());
        }
    }
}
