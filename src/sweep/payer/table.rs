//! Pays one debt to a stock table, in short transactions.
//!
//! The free rows are paid together. A busy row is then paid alone, by a transaction that queues for
//! it while it holds nothing, and so cannot make a checkout a deadlock's victim. On a server that
//! cannot skip busy rows, every row is paid alone.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use rust_decimal::Decimal;
use tokio::sync::Mutex;
use tracing::debug;

use super::unpaid::{Cause, Unpaid, log_missing};
use crate::db::{Connection, Error, ErrorKind, Result, TransactionKind};
use crate::shop::{Moment, OtherTable, Queued, Shop, StockTable};
use crate::state::debts::{Amount, Debt, Debts, Replaced};
use crate::state::payments::{Receipts, receipt_id};
use crate::sweep::busy_row::BusyRow;
use crate::sweep::policy::splitting::{FailureBudget, Splitter};
use crate::sweep::stock_rows::{Unlocked, lock_table_rows, take_turn};

/// More busy rows than this were met by chance, and most are free by the next try.
const FEW_ROWS: usize = 8;

/// Where a payment is recorded, in the transaction that adds the stock.
#[derive(Clone, Copy)]
pub(super) enum Record<'a> {
    /// The table is beside the orders, and so beside the debt.
    Debts {
        debts: Debts<'a>,
        shop: &'a Shop,
        stock_mutex: &'a Mutex<()>,
    },
    Receipts(&'a OtherTable),
}

/// How much one round may spend on rows that take nothing.
pub(super) struct Patience {
    /// The limit for one row, which is also the limit for all that stay busy.
    pub wait: Duration,
    pub budget: FailureBudget,
}

impl Patience {
    pub fn new(wait: Duration) -> Self {
        Self { wait, budget: FailureBudget::default() }
    }
}

/// How a transaction has ended.
enum Tried {
    /// It comes with the amounts whose rows were busy.
    Paid {
        busy: Vec<Amount>,
    },
    TakenByAnother,
}

pub(super) struct TablePayment<'a> {
    pub stock: &'a StockTable,
    pub moment: &'a Moment,
    pub record: Record<'a>,
    pub left: Unpaid,
}

impl TablePayment<'_> {
    /// An error is the database's as a whole. What was paid until then is gone from `left`.
    pub async fn pay(
        &mut self,
        connection: &mut Connection,
        patience: &mut Patience,
    ) -> Result<Replaced> {
        let mut busy = self.left.debt.amounts.clone();
        if let Record::Receipts(_) = self.record {
            let ids = self.receipt_ids(&busy);
            Receipts::open(connection, &super::sums::ids(&ids)).await?;
        }
        for is_again in [false, true] {
            if !is_again || (busy.len() > FEW_ROWS && connection.dialect().can_skip_busy_rows()) {
                let Some(left) = self.pay_free_rows(connection, busy, patience).await? else {
                    return Ok(Replaced::TakenByAnother);
                };
                busy = left;
            }
        }
        // Rows that one long transaction holds must not keep a flash sale's row from its turn.
        fastrand::shuffle(&mut busy);
        for amount in busy {
            if patience.wait.is_zero() {
                break;
            }
            let (started, part) = (Instant::now(), [amount]);
            match self.transact(connection, &part, Some(patience.wait)).await {
                Ok(Tried::Paid { busy }) if busy.is_empty() => continue,
                Ok(Tried::Paid { .. }) => {}
                Ok(Tried::TakenByAnother) => return Ok(Replaced::TakenByAnother),
                Err(error) => self.note_failure(&part[0], error)?,
            }
            patience.wait = patience.wait.saturating_sub(started.elapsed());
        }
        Ok(Replaced::Done)
    }

    /// Returns the amounts whose rows are busy, unless another process has taken the debt.
    async fn pay_free_rows(
        &mut self,
        connection: &mut Connection,
        amounts: Vec<Amount>,
        Patience { budget, .. }: &mut Patience,
    ) -> Result<Option<Vec<Amount>>> {
        let most = if connection.dialect().can_skip_busy_rows() { usize::MAX } else { 1 };
        let (mut parts, mut all_busy) = (Splitter::new(amounts, most), Vec::new());
        while let Some(part) = parts.next(most) {
            let started = Instant::now();
            match self.transact(connection, &part, None).await {
                Ok(Tried::Paid { busy }) => {
                    budget.earn(part.len() - busy.len());
                    all_busy.extend(busy);
                    parts.grow();
                }
                Ok(Tried::TakenByAnother) => return Ok(None),
                Err(error) if error.kind == ErrorKind::Contended => all_busy.extend(part),
                Err(error) if error.kind == ErrorKind::Unavailable => return Err(error),
                Err(error) => {
                    budget.charge(part.len(), started.elapsed());
                    if budget.is_spent() {
                        self.left.cause = Cause::Refused(error.to_string());
                        break;
                    } else if let Some(alone) = parts.fail(part) {
                        self.note_failure(&alone, error)?;
                    }
                }
            }
        }
        Ok(Some(all_busy))
    }

    fn note_failure(&mut self, amount: &Amount, error: Error) -> Result<()> {
        match error.kind {
            ErrorKind::Unavailable => return Err(error),
            ErrorKind::Contended => {}
            _ => drop(self.left.refusals.insert(amount.key.clone(), error.to_string())),
        }
        Ok(())
    }

    /// With `wait`, the part is one amount, for whose row it queues.
    async fn transact(
        &mut self,
        connection: &mut Connection,
        part: &[Amount],
        wait: Option<Duration>,
    ) -> Result<Tried> {
        let items = part.iter().map(|amount| amount.key.as_str());
        let rows = match self.record {
            Record::Debts { .. } => items.map(|key| (key.into(), key.into())).collect(),
            Record::Receipts(table) => table.keys_of(connection, &Vec::from_iter(items)).await?,
        };
        let queue = match rows.values().next().zip(wait) {
            Some((key, wait)) => Some(
                BusyRow::new(connection, self.stock.rows(self.moment), key).await?.within(wait),
            ),
            None => None,
        };
        let _turn = match self.record {
            Record::Debts { stock_mutex, .. } if part.len() > 1 => take_turn(stock_mutex).await,
            _ => None,
        };
        connection.begin(TransactionKind::ShortWait).await?;
        let tried = async {
            match queue {
                Some(row) if row.queue(connection).await? == Queued::StillBusy => {
                    Ok(Tried::Paid { busy: part.to_vec() })
                }
                _ => self.add_stock(connection, part, &rows).await,
            }
        };
        let tried = tried.await;
        connection.rollback().await;
        tried
    }

    /// `rows` has the key of each amount's stock row.
    async fn add_stock(
        &mut self,
        connection: &mut Connection,
        part: &[Amount],
        rows: &HashMap<String, String>,
    ) -> Result<Tried> {
        let (stock, moment) = (self.stock, self.moment);
        let keys = Vec::from_iter(rows.values().map(String::as_str));
        let unlocked = lock_table_rows(connection, stock, keys, moment).await?;
        let obstacle = |amount: &Amount| match rows.get(&amount.key) {
            Some(key) => unlocked.get(key).copied(),
            None => Some(Unlocked::Missing),
        };
        let (busy, settled): (Vec<_>, Vec<_>) =
            part.iter().cloned().partition(|amount| obstacle(amount) == Some(Unlocked::Busy));
        if settled.is_empty() {
            return Ok(Tried::Paid { busy });
        }
        let is_missing = |amount: &&Amount| obstacle(amount) == Some(Unlocked::Missing);
        // A key whose column has changed its type would seem to be missing, and lose its stock.
        if let Record::Debts { shop, .. } = self.record
            && settled.iter().any(|amount| is_missing(&amount))
        {
            shop.require_same_types(connection, moment).await?;
        }
        connection.refuse_to_wait().await?;
        let rest = self.without(&settled);
        let Some(unpaid) = self.record(connection, settled, &rest).await? else {
            return Ok(Tried::TakenByAnother);
        };
        let mut sums = BTreeMap::<_, Decimal>::new();
        for amount in unpaid.iter().filter(|amount| obstacle(amount).is_none()) {
            *sums.entry(rows[&amount.key].clone()).or_default() += amount.quantity;
        }
        if let Some(problem) = sums.values().find_map(|sum| stock.would_round(*sum)) {
            return Err(Error::new(ErrorKind::BadData, problem));
        }
        stock.restore(connection, &Vec::from_iter(sums), moment).await?;
        // A commit whose answer is lost may have happened, so nothing more is tried with this debt.
        connection.commit().await.map_err(|error| match error.kind {
            ErrorKind::TimedOut => Error::new(ErrorKind::Unavailable, error),
            _ => error,
        })?;
        unpaid.iter().filter(is_missing).for_each(|amount| log_missing(&rest.head.to, amount));
        match self.record {
            Record::Debts { .. } => self.left.debt = rest,
            Record::Receipts(_) => {
                (self.left.debt.amounts, self.left.is_outdated) = (rest.amounts, true)
            }
        }
        Ok(Tried::Paid { busy })
    }

    /// Records that these amounts are paid, and returns those that were not paid before.
    async fn record(
        &self,
        connection: &mut Connection,
        mut settled: Vec<Amount>,
        rest: &Debt,
    ) -> Result<Option<Vec<Amount>>> {
        let head = &self.left.debt.head;
        if let Record::Debts { debts, .. } = self.record {
            let replaced =
                debts.replace(connection, &[&head.id], std::slice::from_ref(rest)).await?;
            return Ok((replaced == Replaced::Done).then_some(settled));
        }
        let receipts = Receipts { number: head.payment.as_ref().map_or(0, |id| id.number) };
        let ids = self.receipt_ids(&settled);
        let unpaid = receipts.lock_unpaid(connection, &super::sums::ids(&ids)).await?;
        receipts.sign(connection, &Vec::from_iter(unpaid.iter().map(String::as_str))).await?;
        if unpaid.len() < ids.len() {
            debug!(event = "payment_repeated", table = head.to.table);
        }
        let mut ids = ids.iter();
        settled.retain(|_| ids.next().is_some_and(|id| unpaid.contains(id)));
        Ok(Some(settled))
    }

    fn without(&self, settled: &[Amount]) -> Debt {
        let (debt, settled) =
            (&self.left.debt, HashSet::<_>::from_iter(settled.iter().map(|one| &one.key)));
        debt.part(
            debt.amounts.iter().filter(|amount| !settled.contains(&amount.key)).cloned().collect(),
        )
    }

    fn receipt_ids(&self, amounts: &[Amount]) -> Vec<String> {
        amounts.iter().map(|amount| receipt_id(&self.left.debt.head, &amount.key)).collect()
    }
}
