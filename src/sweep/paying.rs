//! Pays a pass's debts beside its batches, on whichever of its connections is free.

use std::cell::RefCell;
use std::collections::HashSet;
use std::time::{Duration, Instant};

use tokio::sync::Mutex;

use super::payer::Payer;
use super::policy::payments::PaymentTiming;
use super::restock::StockRow;
use super::sales::SalesWatch;
use crate::db::{Connection, Result};
use crate::shop::Shop;
use crate::state::debts::Debt;

pub(super) struct Paying<'a> {
    payer: &'a Payer<'a>,
    timing: RefCell<PaymentTiming>,
    /// It is held through a round. A connection that finds the next one due waits for it, so that
    /// closing never runs far ahead of paying. It guards the watch, to which a payment looks like a sale.
    round: Mutex<SalesWatch>,
    /// The stock rows that batches have found to exist and to track stock, since the last round.
    pub tracked_rows: RefCell<HashSet<StockRow>>,
}

impl<'a> Paying<'a> {
    pub fn new(payer: &'a Payer<'a>, connection: &Connection) -> Self {
        let timing = PaymentTiming::new(!connection.dialect().can_skip_busy_rows()).into();
        Self { payer, timing, round: Mutex::default(), tracked_rows: RefCell::default() }
    }

    pub fn note(&self, debts: &[Debt]) {
        self.timing.borrow_mut().note(debts, Instant::now());
    }

    /// Pays if a round is due within this time.
    pub async fn pay_if_due(&self, connection: &mut Connection, within: Duration) -> Result<()> {
        let is_due = || self.due_in().is_some_and(|left| left <= within);
        if !is_due() {
            return Ok(());
        }
        let mut watch = self.round.lock().await;
        if is_due() {
            *watch = SalesWatch::default();
            let (rows, started) = (self.timing.borrow_mut().begin_round(), Instant::now());
            self.tracked_rows.borrow_mut().clear();
            // Only a pass that pays needs the memory of a round, hence the box.
            Box::pin(self.payer.pay(connection)).await?;
            self.timing.borrow_mut().end_round(rows, started.elapsed());
        }
        Ok(())
    }

    /// Whether the shop has sold something since the last call. It does not look during a round.
    pub async fn sees_a_sale(&self, connection: &mut Connection, shop: &Shop) -> Result<bool> {
        let Ok(mut watch) = self.round.try_lock() else { return Ok(false) };
        watch.choose(&self.tracked_rows.borrow());
        watch.sees_a_sale(connection, shop).await
    }

    /// Waits for something that does not need the connection, and meanwhile pays what falls due.
    pub async fn during<T>(
        &self,
        connection: &mut Connection,
        wait: impl Future<Output = T>,
    ) -> Result<T> {
        let Some(left) = self.due_in() else { return Ok(wait.await) };
        let mut wait = std::pin::pin!(wait);
        if let Ok(result) = tokio::time::timeout(left, &mut wait).await {
            return Ok(result);
        }
        let (result, paid) = tokio::join!(wait, self.pay_if_due(connection, Duration::ZERO));
        paid.map(|()| result)
    }

    fn due_in(&self) -> Option<Duration> {
        self.timing.borrow().due_in(Instant::now())
    }
}
