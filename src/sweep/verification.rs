//! Finds out what the closer has done with the orders that it was handed, and journals those that
//! it has closed. The shop's own tables decide, and never its reply.
//!
//! The shop may close an order after its request has timed out, or after this process has died. So
//! a handover stays for as long as its order is unpaid, and each pass begins by looking at them all.
//! One whose order matches neither `unpaid` nor `closed` is set aside until `closed` changes.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde_json::json;
use tracing::{info, warn};

use super::context::Sweep;
use super::isolation::read_around_failures;
use super::unconfirmed::UnconfirmedCommit;
use crate::db::{Connection, Result, TransactionKind};
use crate::order::{Order, keys};
use crate::shop::Fate;
use crate::state::closure::BY_CLOSER;
use crate::state::handovers::{Handover, Handovers};
use crate::state::journal::{BatchStamp, Journal, NewClosure};

const PAGE: usize = 500;
/// An order that is cancelled this long after the last request was cancelled by someone else.
const LONGEST_WAIT: Duration = Duration::from_hours(24);
/// A wrong `orders.closed` that is corrected within this time loses no closure.
const UNMATCHED_KEPT_FOR: Duration = Duration::from_hours(7 * 24);

/// Orders that were paid or deleted, or that another process has journalled, are in neither set.
#[derive(Default)]
pub(super) struct Verified {
    pub closed: HashSet<String>,
    pub unpaid: HashSet<String>,
}

pub(super) struct Verifier<'a> {
    sweep: &'a Sweep<'a>,
    pub unconfirmed_commit: Option<UnconfirmedCommit>,
    /// How many orders of earlier passes it has journalled.
    pub closed_late: u64,
}

impl<'a> Verifier<'a> {
    pub fn new(sweep: &'a Sweep<'a>) -> Self {
        Self { sweep, unconfirmed_commit: None, closed_late: 0 }
    }

    /// It runs during a pause too, and after `[closer]` has left the config, since it closes nothing.
    pub async fn verify_earlier(&mut self, connection: &mut Connection) -> Result<()> {
        let Sweep { shop, owner, tables, scope, supervisor, .. } = self.sweep;
        if !tables.has_handovers || scope.correction.is_some() || !shop.orders.knows_closed() {
            return Ok(());
        }
        if shop.orders.have_closer() {
            let now = connection.now().await?.to_utc();
            Handovers(owner).forget_unmatched(connection, now - UNMATCHED_KEPT_FOR).await?;
        }
        let (closed, mut after) = (shop.orders.closed()?, None);
        while supervisor.may_continue() {
            let mut page =
                Handovers(owner).page(connection, closed, after.as_deref(), PAGE).await?;
            let closed = self.verify(connection, &page).await?.closed;
            for Handover { order, .. } in page.iter().filter(|one| closed.contains(&one.order.key))
            {
                info!(event = "order_closed", order = order.number);
                self.closed_late += 1;
            }
            if page.len() < PAGE {
                break;
            }
            after = page.pop().map(|last| last.order.key);
            supervisor.on_work();
        }
        Ok(())
    }

    pub async fn verify(
        &mut self,
        connection: &mut Connection,
        handovers: &[Handover],
    ) -> Result<Verified> {
        let mut verified = Verified::default();
        if handovers.is_empty() {
            return Ok(verified);
        }
        let fates = self.fates(connection, handovers).await?;
        // The time is read after the orders, so a closure is later than any sight of them unpaid.
        let now = connection.now().await?.to_utc();
        let mut ended = HashMap::new();
        for handover @ Handover { order, asked_at, .. } in handovers {
            let fate = fates.get(&order.key).copied().unwrap_or(Fate::PaidOrGone);
            verified.unpaid.extend((fate == Fate::Unpaid).then(|| order.key.clone()));
            if fate != Fate::Unpaid || *asked_at + LONGEST_WAIT < now {
                ended.insert(order.key.as_str(), (handover, fate));
            }
        }
        if !ended.is_empty() {
            verified.closed = self.settle(connection, &ended, now).await?;
        }
        Ok(verified)
    }

    /// An order on which a condition fails counts as unpaid, and so keeps its handover.
    async fn fates(
        &self,
        connection: &mut Connection,
        handovers: &[Handover],
    ) -> Result<HashMap<String, Fate>> {
        let (shop, mut fates) = (self.sweep.shop, HashMap::new());
        let moment = shop.moment(connection).await?;
        let read = async |part: &[Order]| {
            fates.extend(shop.orders.fates_among(connection, &keys(part), &moment).await?);
            Ok(())
        };
        let orders = handovers.iter().map(|handover| handover.order.clone()).collect();
        let unreadable = read_around_failures(orders, read).await?;
        fates.extend(unreadable.into_iter().map(|(order, _)| (order.key, Fate::Unpaid)));
        Ok(fates)
    }

    /// Turns these handovers into closures, sets them aside or drops them, in one transaction.
    /// Returns the keys of the closures.
    async fn settle(
        &mut self,
        connection: &mut Connection,
        ended: &HashMap<&str, (&Handover, Fate)>,
        now: DateTime<Utc>,
    ) -> Result<HashSet<String>> {
        let stamp = self.sweep.stamp(now);
        connection.begin(TransactionKind::LongWait).await?;
        let written = self.write(connection, ended, &stamp).await;
        let unconfirmed = written.as_ref().ok().map(|closed| {
            UnconfirmedCommit::new(&stamp, &Vec::from_iter(closed.iter().map(String::as_str)))
        });
        let committed = connection.commit_or_rollback(written).await;
        self.unconfirmed_commit = unconfirmed.filter(|_| committed.is_err());
        committed
    }

    async fn set_aside(&self, connection: &mut Connection, orders: Vec<&Order>) -> Result<()> {
        if orders.is_empty() {
            return Ok(());
        }
        let reason =
            "it is neither unpaid nor closed; unless it was paid, correct shop.orders.closed";
        for order in &orders {
            warn!(event = "order_unmatched", order = order.number, reason);
        }
        let closed = self.sweep.shop.orders.closed()?;
        Handovers(self.sweep.owner).mark_unmatched(connection, &keys(orders), closed).await
    }

    async fn write(
        &self,
        connection: &mut Connection,
        ended: &HashMap<&str, (&Handover, Fate)>,
        stamp: &BatchStamp<'_>,
    ) -> Result<HashSet<String>> {
        let (handovers, journal) = (Handovers(self.sweep.owner), Journal(self.sweep.owner));
        let locked = handovers.lock(connection, &Vec::from_iter(ended.keys().copied())).await?;
        // A handover that has been replaced is left to the process that has asked again.
        let ours = locked.iter().filter_map(|row| {
            ended.get(row.order.key.as_str()).filter(|(read, _)| read.asked_at == row.asked_at)
        });
        let (unmatched, ours): (Vec<_>, Vec<_>) =
            ours.copied().partition(|(_, fate)| *fate == Fate::Unmatched);
        self.set_aside(connection, Vec::from_iter(unmatched.iter().map(|(one, _)| &one.order)))
            .await?;
        let keys = keys(ours.iter().map(|(handover, _)| &handover.order));
        handovers.remove(connection, &keys).await?;

        let mut latest = HashMap::new();
        for closure in journal.of_orders(connection, &keys).await? {
            latest.entry(closure.order.key).or_insert(closure.closed_at);
        }
        let is_new = |Handover { order, asked_at, .. }: &Handover| {
            latest.get(&order.key).is_none_or(|closed_at| closed_at < asked_at)
        };
        let has_entries = self.sweep.tables.has_entries;
        let closed = ours.iter().filter(|(one, fate)| *fate == Fate::Closed && is_new(one));
        let closures =
            Vec::from_iter(closed.map(|(Handover { order, details, .. }, _)| NewClosure {
                order,
                stock: "[]".into(),
                entries: has_entries.then(|| json!([BY_CLOSER]).to_string()),
                details: has_entries.then(|| details.clone()),
            }));
        journal.write(connection, stamp, &closures).await?;
        Ok(closures.iter().map(|closure| closure.order.key.clone()).collect())
    }
}
