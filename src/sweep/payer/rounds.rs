//! A round takes all that a job owes, sums it by stock row, and tries to pay each row once.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tracing::{error, info};

use super::destination::Destination;
use super::numbering;
use super::sums::{Total, ids, name_of};
use super::table::{Patience, Record, TablePayment};
use super::unpaid::{BUSY, Cause, Unpaid};
use crate::backoff::Backoff;
use crate::db::{Connection, Result};
use crate::shop::{Shop, StockTable};
use crate::state::debts::{Debt, DebtHead, Debts, EntryName, Owed, Replaced};
use crate::sweep::helper::Helper;

/// The most stock rows that one transaction holds. A checkout may have to wait for all of them.
const MOST_ROWS: usize = 200;
/// Many small transactions spend their time on commits, which several connections can share.
const DEBTS_A_HELPER: usize = 200;
const MOST_HELPERS: usize = 3;
/// How long a round waits for busy rows in the middle of a pass, and at its end.
const WAIT_BETWEEN_BATCHES: Duration = Duration::from_millis(250);
const WAIT_AT_THE_END: Duration = Duration::from_secs(1);
const PAUSE: Backoff =
    Backoff { first: Duration::from_millis(5), longest: Duration::from_millis(250) };
/// A destination that has failed twice in a row is left alone for this long, or until the next pass.
const OUTAGE: Duration = Duration::from_secs(15);
const NO_ENTRY: &str = "is no longer in [[shop.stock]] or [[shop.redis_stock]]; put it back \
                        until its stock has returned";

/// Every entry's work needs the orders' database now and then, and no other server may delay that.
type Shared<'c> = Mutex<&'c mut Connection>;

/// What a pass has left owed.
#[derive(Default)]
pub(crate) struct Settlement {
    pub owed: Owed,
    /// How often it has logged `restock_failed`.
    pub failures: u64,
}

pub(crate) struct Payer<'a> {
    shop: &'a Shop,
    debts: Debts<'a>,
    /// One for each of the shop's entries elsewhere.
    destinations: &'a [Destination],
    stock_mutex: &'a Mutex<()>,
    rows_at_once: usize,
    /// It is called after each debt, since a round may be long.
    on_progress: &'a dyn Fn(),
    /// The ids of the debts that this pass does not try again.
    refused: RefCell<HashSet<String>>,
    /// Each destination's failures in a row, with the last of them.
    outages: RefCell<HashMap<EntryName, (u32, Instant, String)>>,
    /// The round has left something that another one might pay.
    should_retry: Cell<bool>,
    failures: Cell<u64>,
}

impl<'a> Payer<'a> {
    pub fn new(
        shop: &'a Shop,
        owner: &'a str,
        destinations: &'a [Destination],
        stock_mutex: &'a Mutex<()>,
        batch_size: usize,
        on_progress: &'a dyn Fn(),
    ) -> Self {
        Self {
            shop,
            debts: Debts(owner),
            destinations,
            stock_mutex,
            rows_at_once: batch_size.min(MOST_ROWS),
            on_progress,
            refused: RefCell::default(),
            outages: RefCell::default(),
            should_retry: Cell::default(),
            failures: Cell::default(),
        }
    }

    /// One round, in the middle of a pass.
    pub(in crate::sweep) async fn pay(&self, connection: &mut Connection) -> Result<()> {
        let heads = self.debts.heads(connection).await?;
        self.round(connection, heads, WAIT_BETWEEN_BATCHES).await
    }

    /// Pays all that is owed by now. It tries busy rows again for as long as `may_retry` holds.
    pub async fn settle(
        &self,
        connection: &mut Connection,
        may_retry: impl Fn() -> bool,
    ) -> Result<Settlement> {
        let mut heads = self.debts.heads(connection).await?;
        let (until, mut rounds) = (heads.last().map(|head| head.since), 0);
        while !heads.is_empty() {
            if rounds > 0 && !(self.should_retry.get() && may_retry()) {
                let busy = heads.iter().filter(|head| head.error.as_deref() == Some(BUSY));
                self.log_busy(connection, busy).await?;
                let owed = self.debts.owed(connection).await?;
                return Ok(Settlement { owed, failures: self.failures.get() });
            } else if rounds > 0 {
                tokio::time::sleep(PAUSE.delay(rounds)).await;
            }
            self.round(connection, heads, WAIT_AT_THE_END).await?;
            heads = self.debts.heads(connection).await?;
            // Another process may go on closing, and pays for that itself.
            heads.retain(|head| head.error.is_some() || Some(head.since) <= until);
            rounds += 1;
        }
        Ok(Settlement { owed: Owed::default(), failures: self.failures.get() })
    }

    async fn round(
        &self,
        connection: &mut Connection,
        heads: Vec<DebtHead>,
        wait: Duration,
    ) -> Result<()> {
        let mut by_entry = BTreeMap::<_, Vec<_>>::new();
        for head in heads.into_iter().filter(|head| !self.refused.borrow().contains(&head.id)) {
            by_entry.entry(head.to.clone()).or_default().push(head);
        }
        self.should_retry.set(false);
        let (shop, shared) = (self.shop, &Mutex::new(connection));
        let pay = async |(to, heads): (EntryName, Vec<DebtHead>)| {
            let patience = &mut Patience::new(wait);
            let place = (0..shop.entries()).find(|place| name_of(shop, *place) == to);
            let elsewhere = place.and_then(|place| place.checked_sub(shop.stock.len()));
            let rows = match (place, elsewhere) {
                (_, Some(other)) => {
                    self.pay_elsewhere(shared, &self.destinations[other], &to, heads, patience)
                        .await?
                }
                (Some(own), _) => self.pay_here(shared, &shop.stock[own], heads, patience).await?,
                _ => self.give_up(shared, &heads).await?,
            };
            if rows > 0 {
                info!(event = "stock_returned", table = to.table, rows);
            }
            Ok(())
        };
        join_all(by_entry.into_iter().map(pay)).await.into_iter().collect()
    }

    /// Returns the number of rows that it has paid, as do the others.
    async fn pay_here(
        &self,
        shared: &Shared<'_>,
        stock: &StockTable,
        heads: Vec<DebtHead>,
        patience: &mut Patience,
    ) -> Result<usize> {
        let moment = &self.shop.moment(*shared.lock().await).await?;
        let record =
            Record::Debts { debts: self.debts, shop: self.shop, stock_mutex: self.stock_mutex };
        // The debts that have failed come apart and last, so that they hold up no other.
        let (untried, failed): (Vec<_>, Vec<_>) =
            heads.into_iter().partition(|head| head.error.is_none());
        let mut paid = 0;
        for heads in [untried, failed] {
            let summed = self.sum(*shared.lock().await, &heads).await?;
            let wanted = (summed.len() / DEBTS_A_HELPER).min(MOST_HELPERS);
            let mut helpers = Helper::hire(*shared.lock().await, wanted, false).await;
            let payment =
                |debt| TablePayment { stock, moment, record, left: Unpaid::new(debt, Cause::Busy) };
            let (queue, wait) = (&RefCell::new(summed.into_iter().map(payment)), patience.wait);
            let help = async |helper: &mut Helper| {
                let own = Mutex::new(&mut helper.connection);
                self.pay_each(&own, queue, &mut Patience::new(wait)).await
            };
            let (own, others) = tokio::join!(
                self.pay_each(shared, queue, patience),
                join_all(helpers.iter_mut().map(help))
            );
            join_all(helpers.into_iter().map(Helper::dismiss)).await;
            paid += own? + others.into_iter().sum::<Result<usize>>()?;
        }
        Ok(paid)
    }

    /// Several connections may take from one queue.
    async fn pay_each<'p>(
        &self,
        shared: &Shared<'_>,
        queue: &RefCell<impl Iterator<Item = TablePayment<'p>>>,
        patience: &mut Patience,
    ) -> Result<usize> {
        let mut paid = 0;
        for mut payment in std::iter::from_fn(|| queue.borrow_mut().next()) {
            let (connection, rows) = (&mut **shared.lock().await, payment.left.debt.amounts.len());
            let replaced = payment.pay(connection, patience).await?;
            paid += rows - payment.left.debt.amounts.len();
            match replaced {
                Replaced::Done => self.store(connection, payment.left).await?,
                Replaced::TakenByAnother => self.should_retry.set(true),
            }
        }
        Ok(paid)
    }

    /// Replaces these debts with their sum, cut into the debts of one transaction each.
    async fn sum(&self, connection: &mut Connection, heads: &[DebtHead]) -> Result<Vec<Debt>> {
        let (Some(first), mut total) = (heads.first(), Total::default()) else {
            return Ok(Vec::new());
        };
        let wanted = Vec::from_iter(heads.iter().map(|head| head.id.as_str()));
        self.debts.each_of(connection, &wanted, &mut |debt| total.add(debt)).await?;
        let size = if connection.dialect().can_skip_busy_rows() { self.rows_at_once } else { 1 };
        let whole = Debt { head: first.clone(), amounts: total.take_amounts() };
        if total.ids.len() < heads.len() {
            self.should_retry.set(true);
        } else if heads.len() == 1 && whole.amounts.len() <= size {
            return Ok(vec![whole]);
        }
        let parts = Vec::from_iter(whole.amounts.chunks(size).map(|part| whole.part(part.into())));
        if self.debts.swap(connection, &ids(&total.ids), &parts).await? == Replaced::Done {
            return Ok(parts);
        }
        self.should_retry.set(true);
        Ok(Vec::new())
    }

    async fn pay_elsewhere(
        &self,
        shared: &Shared<'_>,
        destination: &Destination,
        to: &EntryName,
        heads: Vec<DebtHead>,
        patience: &mut Patience,
    ) -> Result<usize> {
        let (sent, unsent): (Vec<_>, Vec<_>) =
            heads.into_iter().partition(|head| head.payment.is_some());
        let sent = Vec::from_iter(sent.iter().map(|head| head.id.as_str()));
        let earlier = self.load(*shared.lock().await, &sent).await?;
        let paid = self.send(shared, destination, earlier, patience).await?;
        if unsent.is_empty() {
            return Ok(paid);
        }
        let numbered =
            numbering::number(*shared.lock().await, self.debts, to, &unsent, self.rows_at_once)
                .await?;
        self.should_retry.set(self.should_retry.get() || numbered.is_none());
        Ok(paid + self.send(shared, destination, numbered.unwrap_or_default(), patience).await?)
    }

    async fn send(
        &self,
        shared: &Shared<'_>,
        destination: &Destination,
        debts: Vec<Debt>,
        patience: &mut Patience,
    ) -> Result<usize> {
        let Some(to) = debts.first().map(|debt| debt.head.to.clone()) else { return Ok(0) };
        let rows: usize = debts.iter().map(|debt| debt.amounts.len()).sum();
        let outage = self.outages.borrow().get(&to).cloned();
        let all = match outage {
            Some((2.., at, error)) if at.elapsed() < OUTAGE => debts
                .into_iter()
                .map(|debt| Unpaid::new(debt, Cause::Outage(error.clone())))
                .collect(),
            _ => {
                let all = destination.send(debts, patience).await;
                self.note_outage(to, &all);
                all
            }
        };
        let paid = rows - all.iter().map(|left| left.debt.amounts.len()).sum::<usize>();
        for left in all {
            self.store(*shared.lock().await, left).await?;
        }
        Ok(paid)
    }

    /// A first failure may be one lost reply, so it is tried again, and is not logged.
    fn note_outage(&self, to: EntryName, all: &[Unpaid]) {
        let away = all.iter().filter(|left| matches!(left.cause, Cause::Outage(_)));
        let (before, away) = (self.outages.borrow_mut().remove(&to), Vec::from_iter(away));
        let Some(first) = away.first() else { return };
        let (failures, error) =
            (before.map_or(1, |(failures, ..)| failures + 1), first.cause.text());
        if failures == 1 {
            self.should_retry.set(true);
        } else {
            let rows = away.iter().map(|left| left.debt.amounts.len()).sum();
            self.log(&first.debt, rows, error);
        }
        self.outages.borrow_mut().insert(to, (failures, Instant::now(), error.into()));
    }

    /// These debts are to an entry that the config no longer has.
    async fn give_up(&self, shared: &Shared<'_>, heads: &[DebtHead]) -> Result<usize> {
        let connection = &mut **shared.lock().await;
        let ids = Vec::from_iter(heads.iter().map(|head| head.id.as_str()));
        for debt in self.load(connection, &ids).await? {
            let cause = Cause::Refused(format!(
                "the entry for {}, \"{}\", {NO_ENTRY}",
                debt.head.to.table, debt.head.to.entry
            ));
            self.store(connection, Unpaid::new(debt, cause)).await?;
        }
        Ok(0)
    }

    /// Records what is left of a debt, and why.
    async fn store(&self, connection: &mut Connection, left: Unpaid) -> Result<()> {
        let (old, is_outdated) = (left.debt.head.clone(), left.is_outdated);
        let (mut debts, causes): (Vec<_>, Vec<_>) = left.into_debts().into_iter().unzip();
        match &mut debts[..] {
            [] if !is_outdated => {}
            [same] if !is_outdated && same.head.error == old.error => same.head.id = old.id,
            new => {
                if self.debts.swap(connection, &[&old.id], new).await? == Replaced::TakenByAnother {
                    self.should_retry.set(true);
                    return Ok(());
                }
            }
        }
        for (debt, cause) in debts.into_iter().zip(causes) {
            match cause {
                Cause::Busy => self.should_retry.set(true),
                Cause::Refused(_) => {
                    self.log_failure(&debt);
                    self.refused.borrow_mut().insert(debt.head.id);
                }
                Cause::Outage(_) => {}
            }
        }
        (self.on_progress)();
        Ok(())
    }

    async fn load(&self, connection: &mut Connection, ids: &[&str]) -> Result<Vec<Debt>> {
        let mut debts = Vec::new();
        self.debts.each_of(connection, ids, &mut |debt| debts.push(debt)).await.map(|()| debts)
    }

    /// One line for each entry, since a single long transaction may hold many rows.
    async fn log_busy(
        &self,
        connection: &mut Connection,
        heads: impl Iterator<Item = &DebtHead>,
    ) -> Result<()> {
        let mut debts =
            self.load(connection, &Vec::from_iter(heads.map(|head| head.id.as_str()))).await?;
        debts.sort_by(|a, b| a.head.to.cmp(&b.head.to));
        for same in debts.chunk_by(|a, b| a.head.to == b.head.to) {
            self.log(&same[0], same.iter().map(|debt| debt.amounts.len()).sum(), BUSY);
        }
        Ok(())
    }

    fn log_failure(&self, debt: &Debt) {
        self.log(debt, debt.amounts.len(), debt.head.error.as_deref().unwrap_or_default());
    }

    /// The line names the first of the rows, and the first order that owes it.
    fn log(&self, Debt { head, amounts }: &Debt, rows: usize, error: &str) {
        let (product, order) = amounts.first().map(|first| (&first.key, &first.order)).unzip();
        error!(event = "restock_failed", table = head.to.table, product, order, rows, error);
        self.failures.update(|failures| failures + 1);
    }
}
