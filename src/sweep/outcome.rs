//! How a batch can end.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;

use super::correction::request::LeftOrder;
use super::examine::{Closable, Examined};
use super::restock::{StockRow, Sums, rows, sums};
use super::unconfirmed::UnconfirmedCommit;
use crate::db::Error;
use crate::order::{Order, keys};
use crate::state::debts::Debt;

/// The cause of [`BatchError::LeftWrites`], and its fix.
pub(super) const LEFT_WRITES: &str = "a trigger or procedure wrote to a table without transactions, \
                                      which keeps those writes; correct them, and convert that table \
                                      with ALTER TABLE … ENGINE = InnoDB";

/// A batch that has ended, with the times by which the next one is planned.
pub(super) struct EndedBatch {
    pub result: Result<BatchOutcome, BatchError>,
    pub took: Duration,
    /// How long it kept rows locked that a checkout may wait for.
    pub lock_time: Duration,
    /// How long the close and the refunds before the stock took, if it got through them.
    pub writing_time: Option<Duration>,
}

/// The row that someone else held.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum Blocker {
    Order(String),
    Stock(StockRow),
    /// A row that a write or `on_close_locks` met. Only the database's error describes it.
    Other(String),
}

/// What became of a batch's orders. Those that are no longer due are in none of these.
#[derive(Default)]
pub(super) struct BatchOutcome {
    /// The orders that it has closed, or corrected.
    pub closed: Vec<Closable>,
    pub busy: Vec<(Order, Blocker)>,
    pub reopened: Vec<Order>,
    pub failed: Vec<(Order, String)>,
    /// The orders that a correction leaves as they are.
    pub left: Vec<LeftOrder>,
    /// The orders that a correction tries again, with the stock that this batch leaves.
    pub later: Vec<Order>,
    /// Whether a stock row was busy, if only for a moment.
    pub met_checkout: bool,
    /// The stock that it has left owed.
    pub debts: Vec<Debt>,
}

impl BatchOutcome {
    /// An order that is not among the `locked` counts as busy whatever was read of it, since its
    /// holder may be half way through a change.
    pub fn new(examined: Examined, locked: &HashSet<String>) -> Self {
        let Examined { mut closable, mut reopened, mut failed } = examined;
        let is_busy = |order: &Order| !locked.contains(&order.key);
        let busy = closable
            .extract_if(.., |closable| is_busy(&closable.order))
            .map(|closable| closable.order);
        let busy = busy.chain(reopened.extract_if(.., |order| is_busy(order)));
        let busy =
            busy.chain(failed.extract_if(.., |(order, _)| is_busy(order)).map(|(order, _)| order));
        let busy = busy.map(|order| (order.clone(), Blocker::Order(order.key))).collect();
        Self { closed: closable, busy, reopened, failed, ..Self::default() }
    }

    pub fn keys(&self) -> Vec<&str> {
        keys(self.closed.iter().map(|closable| &closable.order))
    }

    pub fn stock_rows(&self) -> HashSet<&StockRow> {
        rows(self.closed.iter().map(|closable| &closable.restock))
    }

    pub fn sums(&self, tables: usize) -> Vec<Sums> {
        sums(tables, self.closed.iter().map(|closable| &closable.restock))
    }
}

/// Why a whole batch was rolled back.
pub(super) enum BatchError {
    Busy(Busy),
    /// Some order among these may be the cause.
    Refused(Error),
    /// Its writes to a table without transactions stayed.
    LeftWrites,
    /// The cause is not among these orders. It comes with the commit if the answer to that was lost.
    Fatal(Error, Option<UnconfirmedCommit>),
}

pub(super) enum Busy {
    /// The row that it waited for stayed busy.
    WaitedRow,
    /// It had closed its orders, and then found that these need a busy stock row.
    Stock(Vec<(Order, Blocker)>),
    /// A row that every order needs was busy, so a smaller batch would do no better.
    CommonRow(Error),
    /// Some order among these met a lock.
    Unknown(Error),
}

#[derive(Debug, Serialize)]
pub(crate) struct FailedOrder {
    pub order: String,
    pub error: String,
}
