//! Carries out what [`super::policy`] decides, against the database and the gate.

use std::cell::{RefCell, RefMut};
use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use tracing::warn;

use super::backlog::Backlog;
use super::batch::Batch;
use super::busy_row::LONGEST_WAIT;
use super::context::{Halt, Progress, Sweep};
use super::correction::LeftOrder;
use super::helper::Helper;
use super::isolation::fields_of;
use super::outcome::FailedOrder;
use super::payer::{Payer, Settlement};
use super::paying::Paying;
use super::policy::attempt::{Attempt, Next, Purpose};
use super::policy::gate::{QUICK, Unanswered};
use super::policy::pace::Pace;
use super::policy::postponed::Rank;
use super::policy::results::Results;
use super::policy::retry::{Retries, Step};
use super::policy::second_chance::SecondChance;
use super::policy::state::{Approval, Intake, PassState, Role};
use super::records::Records;
use super::start::Start;
use super::unconfirmed::UnconfirmedCommit;
use crate::db::Connection;
use crate::notify::Gate;
use crate::order::{Fields, Order, keys};
use crate::shop::Moment;
use crate::state::brakes::Watch;
use crate::state::holds::Holds;
use crate::state::runs::Counts;

/// A pass that rests looks this often at whether it should stop.
const POLL: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(crate) struct PassReport {
    pub counts: Counts,
    /// The first few.
    pub failures: Vec<FailedOrder>,
    /// The orders that a correction has left as they were.
    pub left: Vec<LeftOrder>,
    pub gate_failures: u64,
    pub unconfirmed_commits: Vec<UnconfirmedCommit>,
    pub settlement: Settlement,
    pub halt: Option<Halt>,
}

/// A pass under way. Its connections share it on one thread, and no borrow spans an `await`.
struct PassDriver<'a> {
    sweep: &'a Sweep<'a>,
    records: Records<'a>,
    paying: Paying<'a>,
    watch: Option<Watch>,
    backlog: RefCell<Backlog>,
    state: RefCell<PassState>,
}

impl Sweep<'_> {
    pub async fn run(&self, connection: &mut Connection) -> PassReport {
        let Self { shop, owner, destinations, stock_mutex, settings, supervisor, .. } = *self;
        let on_payment = || supervisor.on_payment();
        let payer =
            &Payer::new(shop, owner, destinations, stock_mutex, settings.batch_size, &on_payment);
        let mut report = match PassDriver::begin(self, payer, connection).await {
            Ok(driver) => {
                let halt = driver.drain(connection).await.err();
                driver.finish(connection, halt).await
            }
            Err(halt) => PassReport { halt: Some(halt), ..PassReport::default() },
        };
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

impl<'a> PassDriver<'a> {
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
        Ok(Self { sweep, records, paying, watch, backlog: backlog.into(), state })
    }

    async fn drain(&self, connection: &mut Connection) -> Result<(), Halt> {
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
        let saw_every_order = halt.is_none()
            && self.sweep.scope.only.is_none()
            && self.backlog.into_inner().was_all_taken();
        let (PassState { mut results, gate, .. }, holds) =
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
            gate_failures: gate.failed_requests,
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
                    if let Some(unanswered) = self.close_if_allowed(connection, untried).await? {
                        self.state().give_up_asking(unanswered);
                    }
                    self.store_new_holds(connection).await?;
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
        while let Some(orders) = self.decide(|state| chance.next(state)) {
            let unanswered = self.close_if_allowed(connection, orders).await?;
            chance.after_try(&mut self.state(), unanswered);
            self.store_new_holds(connection).await?;
        }
        Ok(())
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

    /// Closes the orders, or those that the gate allows if there is one.
    async fn close_if_allowed(
        &self,
        connection: &mut Connection,
        mut orders: Vec<Order>,
    ) -> Result<Option<Unanswered>, Halt> {
        let mut unanswered = None;
        if let Some(gate) = self.sweep.gate {
            let started = Instant::now();
            let trial = self.attempt(connection, orders.clone(), Purpose::Trial).await?;
            keep_those_in(&mut orders, &trial.would_close);
            let due_at = (!trial.has_met_busy_rows).then_some(started);
            (orders, unanswered) = self.ask(connection, gate, orders, due_at).await?;
        }
        self.attempt(connection, orders, Purpose::Close { wait_for: None })
            .await
            .map(|_| unanswered)
    }

    async fn attempt<'p>(
        &self,
        connection: &mut Connection,
        orders: Vec<Order>,
        purpose: Purpose<'p>,
    ) -> Result<Attempt<'p>, Halt> {
        let (sweep, mut attempt) = (self.sweep, Attempt::new(orders, purpose));
        while let Some(mut orders) = attempt.next_batch() {
            self.keep_pace(connection).await?;
            if let Some(gate) = sweep.gate.filter(|_| purpose != Purpose::Trial) {
                orders = self.renew_approval(connection, gate, orders).await?;
            }
            if orders.is_empty() {
                continue;
            }
            let moment = self.checkpoint(connection).await?;
            let moment = sweep.shop.orders.narrow(connection, &keys(&orders), moment).await?;
            let can_refuse = connection.writes_can_refuse_to_wait();
            let plan =
                attempt.plan(&self.state(), sweep.shop.dependencies, can_refuse, Instant::now());
            let batch = Batch::new(sweep, &self.records, &self.paying.tracked_rows, &moment, plan);
            let ended = batch.run(connection, &orders, attempt.wait_for()).await;
            if let Ok(outcome) = &ended.result {
                self.paying.note(&outcome.debts);
            }
            if attempt.should_verify_mapping(&ended) {
                sweep.verify_mapping(connection).await?;
            }
            match self.decide(|state| attempt.after_batch(state, orders, ended, Instant::now())) {
                Next::Continue => self.report_progress(),
                Next::PauseJob => {
                    return Err(sweep.pause_for_left_writes(connection, moment.now.to_utc()).await);
                }
                Next::Fail(error) => return Err(error.into()),
            }
        }
        Ok(attempt)
    }

    /// Returns those of these orders that the gate still allows, just before their batch.
    async fn renew_approval(
        &self,
        connection: &mut Connection,
        gate: &Gate,
        orders: Vec<Order>,
    ) -> Result<Vec<Order>, Halt> {
        match self.decide(|state| state.approval(orders, Instant::now())) {
            Approval::Valid(orders) => Ok(orders),
            Approval::Expired(orders) => {
                let (allowed, unanswered) = self.ask(connection, gate, orders, None).await?;
                unanswered.into_iter().for_each(|request| self.state().give_up_asking(request));
                Ok(allowed)
            }
        }
    }

    /// Returns the orders that the gate allows, and the request that failed, after which the others
    /// are postponed. `due_at` is when all the orders were last seen to be due.
    async fn ask(
        &self,
        connection: &mut Connection,
        gate: &Gate,
        mut orders: Vec<Order>,
        mut due_at: Option<Instant>,
    ) -> Result<(Vec<Order>, Option<Unanswered>), Halt> {
        let (shop, mut allowed) = (self.sweep.shop, Vec::new());
        while !orders.is_empty() {
            let (moment, started) = (self.checkpoint(connection).await?, Instant::now());
            if due_at.take().is_none_or(|at| at.elapsed() > QUICK) {
                match shop.orders.due_among(connection, &keys(&orders), &moment).await {
                    Ok(due) => keep_those_in(&mut orders, due.iter().map(|due| &due.order)),
                    // An order on which the condition fails is left to its batch, which reports it.
                    Err(error) if error.may_depend_on_rows => {}
                    Err(error) => return Err(error.into()),
                }
            }
            let (fields, first_asked_at) =
                (fields_of(connection, shop, &orders, &moment).await?, Instant::now());
            while !orders.is_empty() {
                let request =
                    Vec::from_iter(orders.drain(..self.state().request_size().min(orders.len())));
                let now = moment.now.to_utc() + started.elapsed();
                match self.request(connection, gate, request, &fields, now).await? {
                    Ok(more) => allowed.extend(more),
                    Err(unanswered) => {
                        self.state().results.postpone(orders, Rank::Unasked);
                        return Ok((allowed, Some(unanswered)));
                    }
                }
                if first_asked_at.elapsed() > QUICK {
                    break;
                }
            }
        }
        Ok((allowed, None))
    }

    async fn request(
        &self,
        connection: &mut Connection,
        gate: &Gate,
        orders: Vec<Order>,
        fields: &HashMap<String, Fields>,
        now: DateTime<Utc>,
    ) -> Result<Result<Vec<Order>, Unanswered>, Halt> {
        let asked_at = Instant::now();
        let asking = async { (gate.ask(&orders, fields, now).await, Instant::now()) };
        let (answer, answered_at) = self.paying.during(connection, asking).await?;
        self.report_progress();
        Ok(match answer {
            Ok(allowed) => {
                self.state().gate.note_time(answered_at - asked_at);
                Ok(self.state().apply_answer(orders, allowed, answered_at))
            }
            Err(error) => {
                warn!(event = "gate_failed", %error, orders = orders.len());
                self.state().gate.note_failure(&error);
                Err(Unanswered { orders, error })
            }
        })
    }

    async fn store_new_holds(&self, connection: &mut Connection) -> Result<(), Halt> {
        let holds = self.state().results.take_new_holds();
        Ok(Holds(self.sweep.owner).put(connection, &holds).await?)
    }

    async fn checkpoint(&self, connection: &mut Connection) -> Result<Moment, Halt> {
        let moment = self.sweep.checkpoint(connection).await?;
        self.state().results.now = moment.now.to_utc();
        Ok(moment)
    }

    async fn keep_pace(&self, connection: &mut Connection) -> Result<(), Halt> {
        self.paying.pay_if_due(connection, Duration::ZERO).await?;
        self.rest(connection, self.decide(|state| state.pace.rest(Instant::now()))).await
    }

    async fn rest(&self, connection: &mut Connection, duration: Duration) -> Result<(), Halt> {
        let started = Instant::now();
        while let Some(left) =
            duration.checked_sub(started.elapsed()).filter(|left| !left.is_zero())
        {
            self.sweep.require_may_continue()?;
            self.paying.during(connection, tokio::time::sleep(left.min(POLL))).await?;
        }
        Ok(())
    }

    fn report_progress(&self) {
        let (counts, candidates) = (self.state().results.counts, self.backlog.borrow().total());
        self.sweep.supervisor.on_progress(Progress { counts, candidates });
    }

    fn intake(&self, role: Role) -> Intake {
        self.state().intake(role, !self.backlog.borrow().is_empty(), Instant::now())
    }

    fn state(&self) -> RefMut<'_, PassState> {
        self.state.borrow_mut()
    }

    /// As [`Self::state`], for a `match` or a loop, where a borrow would last through the body.
    fn decide<T>(&self, decision: impl FnOnce(&mut PassState) -> T) -> T {
        decision(&mut self.state())
    }
}

/// The orders keep their sequence, which the search for failing ones relies on.
fn keep_those_in<'a>(orders: &mut Vec<Order>, kept: impl IntoIterator<Item = &'a Order>) {
    let kept = HashSet::<_>::from_iter(keys(kept));
    orders.retain(|order| kept.contains(order.key.as_str()));
}
