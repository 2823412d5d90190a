//! One pass over the due orders.
//!
//! A plain read finds the candidates ([`backlog`]). Each batch of them closes in one transaction
//! ([`batch`]). Orders that were never tried come first ([`screen`]), and those that were busy get
//! more tries ([`retry`]). The lock is not what makes this safe: any number of passes may run at
//! once.

mod approval;
mod attempt;
mod backlog;
mod batch;
mod busy_row;
mod checkpoint;
mod examine;
mod isolation;
mod lane;
mod ledger;
pub(crate) mod listing;
mod pace;
mod plan;
mod postponed;
pub(crate) mod preview;
mod restock;
mod retry;
mod screen;
mod spool;
mod unconfirmed;

use std::cell::{Cell, RefCell};
use std::time::Duration;

use tokio::sync::Mutex;

use self::approval::GateRecord;
use self::backlog::Backlog;
pub(crate) use self::backlog::tally;
use self::isolation::Allowance;
use self::lane::Role;
pub(crate) use self::ledger::FailedOrder;
use self::ledger::Ledger;
use self::pace::Pace;
pub(crate) use self::unconfirmed::UnconfirmedCommit;
use crate::db::{self, Connection};
use crate::notify::Gate;
use crate::order::Order;
use crate::shop::Shop;
use crate::state::holds::Holds;
use crate::state::runs::Counts;

/// Time that a pass may spend on busy orders without closing any. It outlasts the rows that a
/// frozen replica holds.
pub(crate) const PATIENCE: Duration = Duration::from_secs(7);
/// After a signal, the batch in hand gets this long. Then it is rolled back.
pub(crate) const LAST_BATCH: Duration = Duration::from_millis(2700);
/// Busy orders get a round of retries each time that this many more are waiting.
const WAITING_STEP: usize = 5000;

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub batch_size: usize,
    /// Orders a second.
    pub max_rate: Option<usize>,
    pub reopened: Reopened,
    pub has_gate: bool,
    pub has_webhook: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reopened {
    Leave,
    Close,
}

/// Which of the due orders a pass is for.
#[derive(Clone, Debug, Default)]
pub(crate) struct Scope {
    /// Close no more than this many.
    pub limit: Option<usize>,
    pub only: Option<Vec<Order>>,
    /// Also those whose next try is not due yet.
    pub ignores_backoff: bool,
}

/// Whoever runs a pass. It is consulted between batches.
pub(crate) trait Supervisor {
    fn may_continue(&self) -> bool;
    fn on_progress(&self, progress: Progress);
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Progress {
    pub counts: Counts,
    pub candidates: u64,
}

pub(crate) struct Sweep<'a> {
    pub shop: &'a Shop,
    pub settings: &'a Settings,
    pub gate: Option<&'a Gate>,
    pub replica: &'a str,
    pub scope: Scope,
    /// The time between ticks, which is the unit of backoff.
    pub period: Duration,
    pub patience: Duration,
    pub supervisor: &'a dyn Supervisor,
}

/// Why a pass ended early.
#[derive(Debug)]
pub(crate) enum Halt {
    Paused,
    Stopped,
    LogUnread,
    Failed(db::Error),
}

impl From<db::Error> for Halt {
    fn from(error: db::Error) -> Self {
        Self::Failed(error)
    }
}

#[derive(Default)]
pub(crate) struct Report {
    pub counts: Counts,
    /// The first few.
    pub failures: Vec<FailedOrder>,
    pub gate_failures: u64,
    pub unconfirmed_commits: Vec<UnconfirmedCommit>,
    pub halt: Option<Halt>,
}

/// A sweep under way. Its lanes share it on one thread, and no borrow spans an `await`.
struct Pass<'a> {
    sweep: &'a Sweep<'a>,
    backlog: RefCell<Backlog>,
    ledger: RefCell<Ledger>,
    pace: RefCell<Pace>,
    allowance: RefCell<Allowance>,
    gate: RefCell<GateRecord>,
    /// Lanes take turns at the stock rows, or each would find the other's busy.
    stock_turn: Mutex<()>,
    /// Set when a lane halts, so that the other stops after its batch.
    is_halting: Cell<bool>,
}

impl Sweep<'_> {
    pub async fn run(&self, connection: &mut Connection) -> Report {
        let pass = match self.begin(connection).await {
            Ok(pass) => pass,
            Err(halt) => return Report { halt: Some(halt), ..Report::default() },
        };
        let ended = pass.drain(connection).await;
        let is_whole =
            ended.is_ok() && self.scope.only.is_none() && pass.backlog.borrow().was_all_taken();
        let (ledger, holds) = (pass.ledger.into_inner(), Holds(&self.shop.name));
        let report = ledger.close(connection, holds, ended.err(), is_whole).await;
        Report { gate_failures: pass.gate.into_inner().failures, ..report }
    }

    async fn begin(&self, connection: &mut Connection) -> Result<Pass<'_>, Halt> {
        let moment = self.checkpoint(connection).await?;
        let backlog =
            Backlog::find(connection, self.shop, &moment, self.scope.only.as_deref()).await?;
        let ledger =
            Ledger::open(connection, Holds(&self.shop.name), self.period, moment.now.to_utc())
                .await?;
        let is_sqlite = !connection.database().capabilities().has_row_locks;
        Ok(Pass {
            sweep: self,
            allowance: RefCell::default(),
            gate: RefCell::default(),
            backlog: backlog.into(),
            ledger: ledger.into(),
            pace: Pace::new(self.settings, is_sqlite, self.shop.refunds_one_by_one()).into(),
            stock_turn: Mutex::default(),
            is_halting: false.into(),
        })
    }
}

impl Pass<'_> {
    async fn drain(&self, connection: &mut Connection) -> Result<(), Halt> {
        let sweep = self.sweep;
        // One lane reads and journals while the other writes. That is for speed alone.
        let is_in_a_hurry = self.backlog.borrow().total() > 2 * sweep.settings.batch_size as u64
            && self.pace.borrow().allows_overlap()
            && sweep.gate.is_none()
            && sweep.scope.limit.is_none();
        let mut second = Connection::new(connection.database());
        let has_second = is_in_a_hurry && second.now().await.is_ok();

        let drained = async {
            while !self.backlog.borrow().is_empty() && self.room() > 0 {
                let most_waiting = self.ledger.borrow().waiting.len() + WAITING_STEP;
                let other = async {
                    if has_second {
                        self.lane(&mut second, most_waiting, Role::Helper).await
                    } else {
                        Ok(())
                    }
                };
                let (one, other) =
                    tokio::join!(self.lane(connection, most_waiting, Role::Main), other);
                one.and(other)?;
                if !self.backlog.borrow().is_empty() {
                    self.retry_briefly(connection).await?;
                }
            }
            self.close_postponed(connection).await?;
            self.retry(connection, sweep.patience).await?;
            self.ledger.borrow_mut().give_up_postponed();
            Ok(())
        };
        let drained = drained.await;
        second.close().await;
        drained
    }

    /// The most orders that the next batch may have.
    fn room(&self) -> usize {
        let closed = usize::try_from(self.ledger.borrow().counts.closed).unwrap_or(usize::MAX);
        let allowed =
            self.sweep.scope.limit.map_or(usize::MAX, |limit| limit.saturating_sub(closed));
        let asked = self.sweep.gate.map_or(usize::MAX, |gate| gate.batch_size);
        allowed.min(asked).min(self.pace.borrow().size())
    }
}
