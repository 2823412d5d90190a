//! Takes a pass through its backlog, its postponed orders and its retries, as [`super::policy`]
//! decides.

use std::time::Instant;

use futures_util::future::join_all;
use tracing::debug;

use super::busy_row::LONGEST_WAIT;
use super::context::{Halt, Sweep};
use super::correction::LeftOrder;
use super::helper::Helper;
use super::outcome::FailedOrder;
use super::pass::{POLL, Pass};
use super::payer::{Payer, Settlement};
use super::paying::Paying;
use super::policy::attempt::Purpose;
use super::policy::pace::Pace;
use super::policy::results::Results;
use super::policy::retry::{Retries, Step};
use super::policy::second_chance::SecondChance;
use super::policy::state::{Intake, PassState, Role};
use super::reminding::Reminding;
use super::start::Start;
use super::unconfirmed::UnconfirmedCommit;
use super::verification::Verifier;
use crate::db::Connection;
use crate::order::Order;
use crate::state::holds::Holds;
use crate::state::runs::Counts;

#[derive(Default)]
pub(crate) struct PassReport {
    pub counts: Counts,
    /// The first few.
    pub failures: Vec<FailedOrder>,
    /// The orders that a correction has left as they were.
    pub left: Vec<LeftOrder>,
    pub gate_failures: u64,
    pub closer_failures: u64,
    /// How many orders count against the limit of its scope.
    pub used_of_limit: u64,
    pub unconfirmed_commits: Vec<UnconfirmedCommit>,
    pub settlement: Settlement,
    pub halt: Option<Halt>,
}

impl Sweep<'_> {
    pub async fn run(&self, connection: &mut Connection) -> PassReport {
        let Self { shop, owner, destinations, stock_mutex, settings, supervisor, .. } = *self;
        let on_payment = || supervisor.on_work();
        let payer =
            &Payer::new(shop, owner, destinations, stock_mutex, settings.batch_size, &on_payment);
        let mut verifier = Verifier::new(self);
        let begun = match Box::pin(verifier.verify_earlier(connection)).await {
            Ok(()) => Pass::begin(self, payer, connection).await,
            Err(error) => Err(error.into()),
        };
        let mut report = match begun {
            Ok(pass) => {
                let halt = pass.drain(connection).await.err();
                pass.finish(connection, halt).await
            }
            Err(halt) => PassReport { halt: Some(halt), ..PassReport::default() },
        };
        report.counts.closed += verifier.closed_late;
        report.unconfirmed_commits.extend(verifier.unconfirmed_commit);
        // Closed orders are owed their stock whatever stops the closing, and whoever closed them.
        let may_owe = shop.owes_any() || !matches!(report.halt, Some(Halt::Failed(_)));
        if self.tables.has_debts && self.scope.correction.is_none() && may_owe {
            let started = Instant::now();
            let may_retry = || supervisor.may_continue() && started.elapsed() < self.retry_time;
            match Box::pin(payer.settle(connection, may_retry)).await {
                Ok(settlement) => report.settlement = settlement,
                Err(error) => _ = report.halt.get_or_insert(error.into()),
            }
        }
        report
    }
}

impl<'a> Pass<'a> {
    async fn begin(
        sweep: &'a Sweep<'a>,
        payer: &'a Payer<'a>,
        connection: &mut Connection,
    ) -> Result<Self, Halt> {
        let Sweep { shop, settings, scope, .. } = sweep;
        let Start { backlog, records, results, watch } = Start::find(sweep, connection).await?;
        let locks_whole_database = !connection.database().capabilities().has_row_locks;
        let pace =
            Pace::new(settings, locks_whole_database, shop.refunds_one_by_one(), Instant::now());
        let state = PassState::new(settings, scope, results, pace).into();
        let paying = Paying::new(payer, connection);
        Ok(Self {
            sweep,
            records,
            paying,
            reminding: Reminding::default(),
            watch,
            backlog: backlog.into(),
            state,
        })
    }

    async fn drain(&self, connection: &mut Connection) -> Result<(), Halt> {
        self.reminding.queue_once_a_period(self.sweep, connection).await?;
        let wanted = self.state().helpers_wanted(self.backlog.borrow().total());
        let mut helpers = Helper::hire(connection, wanted, self.sweep.gate.is_some()).await;
        let drained = self.drain_backlog(connection, &mut helpers).await;
        join_all(helpers.into_iter().map(Helper::dismiss)).await;
        drained?;
        self.close_postponed(connection).await?;
        self.retry(connection, Retries::until_idle_for(self.sweep.retry_time)).await?;
        self.state().results.give_up_postponed();
        Ok(())
    }

    async fn finish(self, connection: &mut Connection, halt: Option<Halt>) -> PassReport {
        let used_of_limit = self.state().used_of_limit();
        let saw_every_order = halt.is_none()
            && self.sweep.scope.only.is_none()
            && self.backlog.into_inner().was_all_taken();
        let (PassState { mut results, gate, closer, .. }, holds) =
            (self.state.into_inner(), Holds(self.sweep.owner));
        let stale = results.take_stale_holds(saw_every_order);
        let stored = async {
            holds.lift(connection, &Vec::from_iter(stale.iter().map(String::as_str))).await?;
            holds.put(connection, &results.take_new_holds()).await?;
            let Some(watch) = self.watch.filter(|_| saw_every_order) else { return Ok(()) };
            self.sweep
                .brake
                .end_pass(connection, self.sweep.owner, watch, results.left_without_hold)
                .await
        };
        let halt = halt.or(stored.await.err().map(Halt::Failed));
        let Results { counts, failures, left, unconfirmed_commits, .. } = results;
        PassReport {
            counts,
            failures,
            left,
            gate_failures: gate.failed,
            closer_failures: closer.failed,
            used_of_limit,
            unconfirmed_commits,
            settlement: Settlement::default(),
            halt,
        }
    }

    async fn drain_backlog(
        &self,
        main: &mut Connection,
        helpers: &mut [Helper],
    ) -> Result<(), Halt> {
        let has_helpers = !helpers.is_empty();
        while self.intake(Role::Main) != Intake::Stop {
            let work = async |(connection, role): (&mut Connection, Role)| {
                self.take_from_backlog(connection, role, has_helpers)
                    .await
                    .inspect_err(|_| self.state().is_halting = true)
            };
            let helpers = helpers.iter_mut().map(|helper| (&mut helper.connection, Role::Helper));
            let all =
                join_all([(&mut *main, Role::Main)].into_iter().chain(helpers).map(work)).await;
            all.into_iter().collect::<Result<(), _>>()?;
            if !self.backlog.borrow().is_empty() {
                self.retry(main, Retries::one_round()).await?;
            }
            self.state().resume_intake();
        }
        Ok(())
    }

    async fn take_from_backlog(
        &self,
        connection: &mut Connection,
        role: Role,
        has_helpers: bool,
    ) -> Result<(), Halt> {
        loop {
            match self.intake(role) {
                Intake::Stop => return Ok(()),
                Intake::Wait => self.rest(connection, POLL).await?,
                Intake::Take(count) => {
                    let candidates = self.backlog.borrow_mut().take(count)?;
                    // Passing over held orders does no I/O, and would starve the lock's renewal.
                    tokio::task::yield_now().await;
                    self.sweep.require_may_continue()?;
                    let candidates = self.without_known_reopened(connection, candidates).await?;
                    let untried = self.state().select_untried(candidates);
                    debug!(
                        event = "orders_taken",
                        orders = untried.len(),
                        by_helper = role == Role::Helper
                    );
                    self.close_untried(connection, untried).await?;
                    if role == Role::Main
                        && has_helpers
                        && self.paying.sees_a_sale(connection, self.sweep.shop).await?
                    {
                        self.state().pace.note_sale(Instant::now());
                    }
                }
            }
        }
    }

    async fn close_untried(
        &self,
        connection: &mut Connection,
        mut untried: Vec<Order>,
    ) -> Result<(), Halt> {
        while let Some(mut orders) = self.decide(|state| state.next_group(&mut untried)) {
            if let Some(unanswered) = self.close_if_allowed(connection, &mut orders).await? {
                self.state().give_up_asking(unanswered);
            }
            untried.splice(..0, orders);
            self.end_group(connection).await?;
        }
        Ok(())
    }

    /// The hold on a reopened order only saves a batch and a log line, so the journal still decides.
    async fn without_known_reopened(
        &self,
        connection: &mut Connection,
        mut orders: Vec<Order>,
    ) -> Result<Vec<Order>, Halt> {
        let held =
            Vec::from_iter(orders.iter().filter(|order| self.state().results.was_reopened(order)));
        let known =
            self.records.reopened_among(connection, self.sweep.shop, held.into_iter()).await?;
        for order in orders.extract_if(.., |order| known.contains(&order.key)) {
            self.state().results.confirm_hold(&order);
        }
        Ok(orders)
    }

    async fn close_postponed(&self, connection: &mut Connection) -> Result<(), Halt> {
        let mut chance = SecondChance::begin(&mut self.state());
        while let Some(mut orders) = self.decide(|state| chance.next(state)) {
            let unanswered = self.close_if_allowed(connection, &mut orders).await?;
            // The group is no larger than a request, so none of it is left.
            chance.after_try(&mut self.state(), unanswered);
            self.end_group(connection).await?;
        }
        Ok(())
    }

    async fn end_group(&self, connection: &mut Connection) -> Result<(), Halt> {
        self.store_new_holds(connection).await?;
        self.reminding.queue_once_a_period(self.sweep, connection).await
    }

    async fn retry(&self, connection: &mut Connection, mut retries: Retries) -> Result<(), Halt> {
        while let Some(step) = self.decide(|state| retries.next(state)) {
            match step {
                Step::Pause(pause) => self.rest(connection, pause).await?,
                Step::Try { orders, wait_for } => {
                    self.keep_pace(connection).await?;
                    // The try may wait for its row, and the connection cannot pay meanwhile.
                    if wait_for.is_some() {
                        self.paying.pay_if_due(connection, LONGEST_WAIT).await?;
                    }
                    let (started, before) = (Instant::now(), self.state().results.counts.closed);
                    let purpose = Purpose::Close { wait_for: wait_for.as_ref() };
                    let attempt = self.attempt(connection, orders, purpose).await?;
                    let closed = self.state().results.counts.closed - before;
                    retries.after_try(
                        &mut self.state(),
                        attempt.still_waiting,
                        closed,
                        started.elapsed(),
                    );
                }
            }
        }
        Ok(())
    }

    fn intake(&self, role: Role) -> Intake {
        self.state().intake(role, !self.backlog.borrow().is_empty(), Instant::now())
    }
}
