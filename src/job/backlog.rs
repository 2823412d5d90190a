//! Counts a job's due orders, by the reason for which they are still open.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::db::{Connection, Result};
use crate::shop::{Moment, OrderFacts, Shop};
use crate::state::holds::{Hold, Reason};
use crate::sweep::tally;

#[derive(Default, Serialize)]
pub(crate) struct Backlog {
    /// Reopened orders are not counted, since they are not going to close.
    pub due: u64,
    pub overdue_seconds: i64,
    pub kept_by_gate: u64,
    pub unanswered_by_gate: u64,
    pub left_by_closer: u64,
    pub unanswered_by_closer: u64,
    pub failing: u64,
    pub reopened: u64,
    /// These would be due, but were undone lately. They are not counted either.
    pub in_grace: u64,
}

impl Backlog {
    pub async fn count(
        connection: &mut Connection,
        shop: &Shop,
        holds: &HashMap<String, Hold>,
        graces: &HashMap<String, DateTime<Utc>>,
        moment: &Moment,
    ) -> Result<Self> {
        let now = moment.now.to_utc();
        let add = |backlog: &mut Self, facts: OrderFacts| {
            match holds.get(&facts.order.key).map(|hold| hold.reason) {
                _ if graces.contains_key(&facts.order.key) => return backlog.in_grace += 1,
                Some(Reason::Reopened) => return backlog.reopened += 1,
                Some(Reason::Kept) => backlog.kept_by_gate += 1,
                Some(Reason::Unanswered) => backlog.unanswered_by_gate += 1,
                Some(Reason::LeftByCloser) => backlog.left_by_closer += 1,
                Some(Reason::UnansweredByCloser) => backlog.unanswered_by_closer += 1,
                Some(Reason::Failed) => backlog.failing += 1,
                None => {}
            }
            backlog.due += 1;
            let overdue = facts.due_at().map_or(0, |due_at| (now - due_at).num_seconds());
            backlog.overdue_seconds = backlog.overdue_seconds.max(overdue);
        };
        let (mut backlog, failed) = tally(connection, shop, moment, add).await?;
        backlog.due += failed.len() as u64;
        backlog.failing += failed.len() as u64;
        Ok(backlog)
    }
}
