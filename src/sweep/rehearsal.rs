//! Closes one order in a transaction that is rolled back, and notes what that changed.
//!
//! The steps come in a batch's order, and never wait while they hold a row. Stock that returns after
//! the close is then restored a row at a time, and rolled back too. Nothing is journalled, so it
//! works before the `lapsed_*` tables exist.

use std::collections::HashMap;
use std::time::{Duration, Instant};

use rust_decimal::Decimal;
use serde::Serialize;

use super::busy_row::LONGEST_WAIT;
use super::examine::{Closable, examine_due};
use super::outcome::LEFT_WRITES;
use super::preview::returned;
use super::records::Records;
use super::restock::{StockRow, sums};
use super::settings::RETRY_TIME;
use super::stock_rows::{Unlocked, lock_stock, rows_without_stock};
use crate::backoff::Backoff;
use crate::db::{Connection, Error, ErrorKind, Fragment, Result, Rollback, TransactionKind};
use crate::order::Order;
use crate::shop::{Change, Moment, Queued, RefundLocks, RefundRows, Shop, Snapshot};
use crate::state::closure::ReturnedStock;

const PAUSE: Backoff =
    Backoff { first: Duration::from_millis(5), longest: Duration::from_millis(100) };

/// After an error, it has what came before that.
#[derive(Default, Serialize)]
pub(crate) struct Transcript {
    pub changes: Vec<Change>,
    pub statements: Vec<Statement>,
    /// The stock that would return after the close.
    pub owed: Vec<ReturnedStock>,
    /// What a person may not expect, although the close succeeds.
    pub warnings: Vec<String>,
}

impl Transcript {
    /// Two stock entries may be for the same row.
    fn add_changes(&mut self, changes: Vec<Change>) {
        for change in changes {
            if !self.changes.contains(&change) {
                self.changes.push(change);
            }
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Statement {
    pub key: String,
    /// The rows that it matched.
    pub rows: u64,
}

struct Rehearsal<'a> {
    shop: &'a Shop,
    key: &'a str,
    moment: Moment,
    /// One for each stock table, once its rows are locked.
    stock_before: Vec<Snapshot<'a>>,
    owed: Vec<(StockRow, Decimal)>,
    transcript: Transcript,
}

/// It tries again while a row is busy, and then gives that as a transient error.
pub(crate) async fn rehearse(
    connection: &mut Connection,
    shop: &Shop,
    order: &Order,
) -> Result<(Transcript, Option<Error>)> {
    let (started, mut tries) = (Instant::now(), 0);
    loop {
        let moment = shop.moment(connection).await?;
        let mut rehearsal = Rehearsal {
            shop,
            key: &order.key,
            moment,
            stock_before: Vec::new(),
            owed: Vec::new(),
            transcript: Transcript::default(),
        };
        connection.begin(shop.procedures.transaction_kind()).await?;
        let mut error = rehearsal.close(connection).await.err();
        if connection.rollback().await == Rollback::Partial
            && !shop.procedures.uses_temporary_tables
        {
            error = Some(Error::new(ErrorKind::BadData, LEFT_WRITES));
        }
        if error.is_none() {
            error = rehearsal.pay(connection).await.err();
        }
        if error.as_ref().is_none_or(|error| error.kind != ErrorKind::Contended)
            || started.elapsed() > RETRY_TIME
        {
            return Ok((rehearsal.transcript, error));
        }
        tries += 1;
        tokio::time::sleep(PAUSE.delay(tries)).await;
    }
}

impl Rehearsal<'_> {
    async fn close(&mut self, connection: &mut Connection) -> Result<()> {
        let (shop, keys) = (self.shop, [self.key]);
        let (steps, (early_refunds, late_refunds)) = (shop.dependencies, shop.refunds());
        let mut closable = self.claim_order(connection).await?;
        let order_before = shop.orders.snapshot(connection, self.key).await?;
        if steps.close_needs_stock {
            self.claim_stock(connection, &mut closable).await?;
        }
        connection.refuse_to_wait().await?;
        shop.orders.close(connection, &keys, &self.moment).await?;
        self.note("shop.orders.close", 1);
        self.transcript.changes =
            order_before.changes(&shop.orders.snapshot(connection, self.key).await?);
        self.lock_for_refunds(connection, RefundLocks::BeforeRefunds).await?;
        self.refund(connection, early_refunds).await?;
        if !steps.locks_stock {
            let without_stock =
                rows_without_stock(connection, shop, &rows(&closable), &self.moment).await?;
            self.leave_out(&mut closable, &without_stock);
        } else if !steps.close_needs_stock {
            connection.allow_skipping().await?;
            self.claim_stock(connection, &mut closable).await?;
            connection.refuse_to_wait().await?;
        }
        let sums = sums(shop.stock.len(), std::iter::once(&closable.restock));
        for (stock, sums) in shop.stock.iter().zip(sums).filter(|_| !shop.restocks_after_close) {
            stock.restore(connection, &sums, &self.moment).await?;
            self.note(stock.restore_key(), sums.len() as u64);
        }
        self.refund(connection, late_refunds).await?;
        self.transcript.changes =
            order_before.changes(&shop.orders.snapshot(connection, self.key).await?);
        self.compare_stock(connection, &closable).await?;
        self.owed = closable.restock.returns;
        self.owed.retain(|(row, _)| shop.owes(row.table));
        self.transcript.owed = returned(shop, self.owed.clone());
        connection.check_deferred().await
    }

    /// Pays what is owed to the tables beside the orders.
    async fn pay(&mut self, connection: &mut Connection) -> Result<()> {
        let (shop, mut owed) = (self.shop, std::mem::take(&mut self.owed));
        owed.retain(|(row, _)| row.table < shop.stock.len());
        // Two entries may be for the same row, which then shows their sum.
        let place = |(row, _): &(StockRow, _)| (shop.entry(row.table).0, row.key.clone());
        owed.sort_by_key(place);
        for same_row in owed.chunk_by(|a, b| place(a) == place(b)) {
            connection.begin(TransactionKind::ShortWait).await?;
            let paid = self.pay_row(connection, same_row).await;
            connection.rollback().await;
            paid?;
        }
        for (table, stock) in shop.stock.iter().enumerate().filter(|_| shop.restocks_after_close) {
            let rows = owed.iter().filter(|(row, _)| row.table == table);
            self.note(stock.restore_key(), rows.count() as u64);
        }
        Ok(())
    }

    async fn pay_row(
        &mut self,
        connection: &mut Connection,
        owed: &[(StockRow, Decimal)],
    ) -> Result<()> {
        let (shop, mut snapshots) = (self.shop, Vec::new());
        for (row, _) in owed {
            let stock = &shop.stock[row.table];
            if stock.rows(&self.moment).queue(connection, &row.key, LONGEST_WAIT).await?
                == Queued::StillBusy
            {
                return Err(self.busy(row));
            }
            snapshots.push(stock.snapshot(connection, &[&row.key]).await?);
        }
        connection.refuse_to_wait().await?;
        for (row, quantity) in owed {
            shop.stock[row.table]
                .restore(connection, &[(row.key.clone(), *quantity)], &self.moment)
                .await?;
        }
        for ((row, _), before) in owed.iter().zip(snapshots) {
            let after = shop.stock[row.table].snapshot(connection, &[&row.key]).await?;
            self.transcript.add_changes(before.changes(&after));
        }
        connection.check_deferred().await
    }

    async fn claim_order(&mut self, connection: &mut Connection) -> Result<Closable> {
        let (shop, keys, moment) = (self.shop, [self.key], &self.moment);
        if shop.orders.rows(moment).lock(connection, &keys).await?.is_empty() {
            return Err(Error::new(ErrorKind::Contended, "the order's own row is busy"));
        }
        self.lock_for_refunds(connection, RefundLocks::BeforeReading).await?;
        let unpaid = shop.orders.closable_among(connection, &keys, moment).await?;
        let mut examined =
            examine_due(connection, shop, &Records::default(), unpaid, moment).await?;
        let problem = examined
            .failed
            .pop()
            .map_or("the order is no longer unpaid; name another".into(), |(_, problem)| problem);
        let closable =
            examined.closable.pop().ok_or_else(|| Error::new(ErrorKind::BadData, problem))?;
        if closable.lacks_lines {
            self.transcript.warnings.push("the order has no lines, so no stock returns".into());
        }
        Ok(closable)
    }

    /// Does nothing unless `step` is where the mapping needs those locks.
    async fn lock_for_refunds(&self, connection: &mut Connection, step: RefundLocks) -> Result<()> {
        for rows in
            RefundRows::IN_ORDER.into_iter().filter(|_| self.shop.dependencies.refund_locks == step)
        {
            self.shop.lock_for_refunds(connection, rows, &[self.key], &self.moment).await?;
        }
        Ok(())
    }

    async fn claim_stock(
        &mut self,
        connection: &mut Connection,
        closable: &mut Closable,
    ) -> Result<()> {
        let shop = self.shop;
        let unlocked = lock_stock(connection, shop, &rows(closable), &self.moment).await?;
        if let Some(row) = closable.busy_row(&unlocked) {
            return Err(self.busy(&row));
        }
        self.leave_out(closable, &unlocked);
        for (table, stock) in shop.stock.iter().enumerate() {
            self.stock_before.push(stock.snapshot(connection, &stock_keys(closable, table)).await?);
        }
        Ok(())
    }

    fn busy(&self, row: &StockRow) -> Error {
        let problem = format!("row {} of {} is busy", row.key, self.shop.entry(row.table).0);
        Error::new(ErrorKind::Contended, problem)
    }

    fn leave_out(&mut self, closable: &mut Closable, unlocked: &HashMap<StockRow, Unlocked>) {
        closable.leave_out(unlocked);
        let untracked = unlocked.iter().filter(|(_, cause)| **cause == Unlocked::Untracked);
        let untracked = untracked.map(|(row, _)| (row, "does not match its filter"));
        for (row, cause) in
            closable.restock.missing.iter().map(|row| (row, "does not exist")).chain(untracked)
        {
            let table = self.shop.entry(row.table).0;
            self.transcript
                .warnings
                .push(format!("row {} of {table} {cause}, and gets nothing back", row.key));
        }
    }

    async fn compare_stock(
        &mut self,
        connection: &mut Connection,
        closable: &Closable,
    ) -> Result<()> {
        for (table, (stock, before)) in self.shop.stock.iter().zip(&self.stock_before).enumerate() {
            let after = stock.snapshot(connection, &stock_keys(closable, table)).await?;
            self.transcript.add_changes(before.changes(&after));
        }
        Ok(())
    }

    async fn refund(&mut self, connection: &mut Connection, statements: &[Fragment]) -> Result<()> {
        for statement in statements {
            let rows = self.shop.refund(connection, statement, &[self.key], &self.moment).await?;
            self.note(&statement.key, rows);
        }
        Ok(())
    }

    fn note(&mut self, key: &str, rows: u64) {
        self.transcript.statements.push(Statement { key: key.into(), rows });
    }
}

fn rows(closable: &Closable) -> Vec<StockRow> {
    closable.restock.returns.iter().map(|(row, _)| row.clone()).collect()
}

fn stock_keys(closable: &Closable, table: usize) -> Vec<&str> {
    let rows = closable.restock.returns.iter().map(|(row, _)| row);
    rows.filter(|row| row.table == table).map(|row| row.key.as_str()).collect()
}
