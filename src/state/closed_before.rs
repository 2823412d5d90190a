//! Tells a reopened order from one that was never closed.
//!
//! An order counts as closed before if this job has closed it, or if both this job returns stock
//! and another job has returned the order's. So stock returns once, however the jobs of a table
//! overlap or are renamed, while a job that only confirms receipt goes by its own journal.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};

use super::closure::ClosedOrder;
use super::corrections::Corrections;
use super::journal::Journal;
use super::{jobs, owner};
use crate::db::{Connection, Result};
use crate::order::Order;

pub(crate) struct ClosedBefore<'a> {
    own: Journal<'a>,
    others: HashSet<String>,
}

impl<'a> ClosedBefore<'a> {
    pub fn by_this_job(owner: &'a str) -> Self {
        Self { own: Journal(owner), others: HashSet::new() }
    }

    /// `table` is the job's orders table, as the database spells it.
    pub async fn by_any_job(
        connection: &mut Connection,
        owner: &'a str,
        table: &str,
    ) -> Result<Self> {
        let mut others = HashSet::from_iter(jobs::owners_on(connection, table).await?);
        // The job `default` is not registered where it ran on format 1.
        if owner != table && owner::has_run(connection, table).await? {
            others.insert(table.into());
        }
        others.remove(owner);
        Ok(Self { own: Journal(owner), others })
    }

    /// The graces that an undo by any of these jobs has given to orders with these keys.
    pub async fn graces_among(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        now: DateTime<Utc>,
    ) -> Result<HashMap<String, DateTime<Utc>>> {
        let all = Corrections::graces_among(connection, keys, now).await?.into_iter();
        let own = all.filter(|(by, ..)| by == self.own.0 || self.others.contains(by));
        Ok(own.map(|(_, key, ends_at)| (key, ends_at)).collect())
    }

    /// Returns the keys of those of these orders that were closed before. `may_be_same` is given
    /// an order, and a closure's order with the same key.
    pub async fn among<'o>(
        &self,
        connection: &mut Connection,
        orders: impl Iterator<Item = &'o Order>,
        may_be_same: impl Fn(&Order, &Order) -> bool,
    ) -> Result<HashSet<String>> {
        let orders: HashMap<_, _> = orders.map(|order| (order.key.as_str(), order)).collect();
        if orders.is_empty() {
            return Ok(HashSet::new());
        }
        let keys = Vec::from_iter(orders.keys().copied());
        let all = match Journal::around(connection, &keys).await? {
            Some(all) => all,
            None => {
                Journal::closed_among(connection, self.others.is_empty().then_some(self.own), &keys)
                    .await?
            }
        };
        let counts = |ClosedOrder { owner, returned_stock, .. }: &ClosedOrder| {
            owner == self.own.0 || (*returned_stock && self.others.contains(owner))
        };
        let closed = all.into_iter().filter(counts).map(|closed| closed.order);
        let is_same =
            |closed: &Order| orders.get(&*closed.key).is_some_and(|now| may_be_same(now, closed));
        Ok(closed.filter(is_same).map(|closed| closed.key).collect())
    }
}
