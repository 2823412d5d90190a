//! `lapsed sweep`: one pass now, under the lock. It finishes no tick.

use std::cell::Cell;
use std::num::NonZeroUsize;
use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use super::Ended;
use super::args::SweepArgs;
use super::output::Output;
use super::signals::{exit_after_signal, stop_signal};
use crate::commands::report::explain::{self, State};
use crate::commands::report::{Page, Report, count};
use crate::config::Config;
use crate::db::Connection;
use crate::failure::{Exit, Failure};
use crate::job::{self, Attempt};
use crate::lock::job::{JobGuard, Reported};
use crate::logging;
use crate::notify::WebhookSender;
use crate::shop::Shop;
use crate::state::pauses;
use crate::state::runs::{Counts, Outcome, Runs};
use crate::sweep::{FailedOrder, Halt, LAST_BATCH, Progress, RETRY_TIME, Scope, Supervisor};

const INTERRUPTED: &str = "interrupted; sweep again for the rest";

#[derive(Default, Serialize)]
struct Summary {
    #[serde(flatten)]
    counts: Counts,
    duration_ms: u64,
    gate_failures: u64,
    /// The first hundred.
    failures: Vec<FailedOrder>,
    /// Why it ended early.
    error: Option<String>,
}

pub(super) async fn run(
    connection: &mut Connection,
    config: &Config,
    args: &SweepArgs,
    replica: &str,
    output: &Output,
) -> Ended {
    let shop = job::attach(connection, config).await?;
    let scope = scope(connection, &shop, config, args).await?;
    let now = connection.now().await?;
    if let Some(pause) = pauses::current(connection, &shop.name, now.to_utc()).await? {
        let pause = Page::new(config.database.settings.zone, now).pause(&pause);
        return Err(Failure::new(Exit::TryLater, format!("closing is paused {pause}")));
    }
    let signal = stop_signal()?;
    exit_after_signal()?;
    let guard = acquire(config).await?;
    let started = Instant::now();
    let watch = Watch::new(&guard, scope.limit);
    let attempt = Attempt {
        config,
        shop: &shop,
        replica,
        tick: now.to_utc(),
        scope,
        retry_time: RETRY_TIME,
        supervisor: &watch,
    };
    let out_of_time = async {
        signal.await;
        watch.is_stopping.set(true);
        tokio::time::sleep(LAST_BATCH).await;
    };
    let swept = tokio::select! {
        swept = attempt.run(connection) => Some(swept),
        () = out_of_time => None,
    };
    watch.bar.finish_and_clear();
    let Some((mut run, report)) = swept else {
        let summary = Summary {
            counts: watch.progress.get().counts,
            duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            error: Some(INTERRUPTED.into()),
            ..Summary::default()
        };
        tokio::join!(guard.release(), connection.close());
        output.report(&summary, Page::default())?;
        return Err(Failure::failed(INTERRUPTED));
    };
    let halt = report.halt.map(|halt| match halt {
        Halt::LogUnread => Failure::new(
            Exit::TryLater,
            "the log is not being read; send it to a file, and sweep again for the rest",
        ),
        Halt::Paused => Failure::new(Exit::TryLater, "closing was paused during the sweep"),
        Halt::Stopped if watch.is_stopping.get() => Failure::failed(INTERRUPTED),
        Halt::Stopped => {
            Failure::new(Exit::TryLater, "the lock was lost; sweep again for the rest")
        }
        Halt::Failed(error) => error.into(),
    });
    guard.release().await;

    for commit in &report.unconfirmed_commits {
        run.counts.closed += commit.resolve(connection, &shop.name).await.unwrap_or(0);
    }
    run.outcome = Outcome::Manual;
    let recorded =
        Runs { table: &shop.name, job: config.lock.key() }.record(connection, &run).await;
    let halt = halt.or(recorded.err().map(Into::into));
    let error = halt.as_ref().map(|failure| failure.message.clone());
    // The result comes last, after the lines about each order.
    logging::flush(Duration::from_secs(1));
    output.report(
        &Summary {
            counts: run.counts,
            duration_ms: run.duration_ms,
            gate_failures: report.gate_failures,
            failures: report.failures,
            error,
        },
        Page::default(),
    )?;
    if let Some(failure) = halt {
        return Err(failure);
    }
    if let Some(endpoint) = &config.webhook {
        // What this leaves pending, a replica or the next sweep sends.
        let mut sender = WebhookSender::new(endpoint, &config.database, &shop.name);
        let signal = stop_signal()?;
        tokio::select! {
            _ = sender.deliver() => {}
            _ = signal => {}
        }
        sender.connection.close().await;
    }
    Ok(Exit::failed_unless(run.counts.failed == 0))
}

/// Refuses an order that is named but not due.
pub(super) async fn scope(
    connection: &mut Connection,
    shop: &Shop,
    config: &Config,
    args: &SweepArgs,
) -> Result<Scope, Failure> {
    let mut only = Vec::new();
    for number in &args.order {
        let order =
            match explain::gather(connection, shop, &config.sweep, number).await?.orders.as_slice()
            {
                [explained] if explained.state == State::Due => explained.order.clone(),
                [explained] => {
                    return Err(Failure::failed(format!(
                        "order {number:?} {}; nothing was closed",
                        explained.state.meaning()
                    )));
                }
                several => {
                    let fix = "set shop.orders.number to a unique column";
                    return Err(Failure::failed(format!(
                        "{} orders have the number {number:?}; {fix}",
                        several.len()
                    )));
                }
            };
        if !only.contains(&order) {
            only.push(order);
        }
    }
    Ok(Scope {
        limit: args.limit.map(NonZeroUsize::get),
        only: (!only.is_empty()).then_some(only),
        ignores_backoff: true,
    })
}

async fn acquire(config: &Config) -> Result<JobGuard<'_>, Failure> {
    let problem = match config.lock.try_acquire(&mut Reported::default()).await {
        Ok(Some(guard)) => return Ok(guard),
        Ok(None) => format!(
            "the lock {} is busy; try again, or see who holds it with `lapsed status`",
            config.lock.key()
        ),
        Err(error) => format!("the lock is unreachable: {error}"),
    };
    Err(Failure::new(Exit::TryLater, problem))
}

struct Watch<'a> {
    guard: &'a JobGuard<'a>,
    is_stopping: Cell<bool>,
    progress: Cell<Progress>,
    /// Drawn only on a terminal.
    bar: ProgressBar,
    limit: u64,
}

impl<'a> Watch<'a> {
    fn new(guard: &'a JobGuard<'a>, limit: Option<usize>) -> Self {
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} orders, {eta} left");
        let bar = ProgressBar::no_length()
            .with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        if !bar.is_hidden() {
            logging::write_above(&bar);
        }
        Self {
            guard,
            is_stopping: false.into(),
            progress: Cell::default(),
            bar,
            limit: limit.map_or(u64::MAX, |limit| limit as u64),
        }
    }
}

impl Supervisor for Watch<'_> {
    fn may_continue(&self) -> bool {
        self.guard.is_held() && !self.is_stopping.get()
    }

    fn on_progress(&self, progress @ Progress { counts, candidates }: Progress) {
        self.progress.set(progress);
        self.bar.set_length(candidates.min(self.limit));
        self.bar.set_position(counts.closed + counts.failed + counts.deferred);
    }
}

impl Report for Summary {
    fn write(&self, page: &mut Page) {
        let Counts { closed, failed, deferred } = self.counts;
        page.line(format!(
            "Closed {} in {} ms; {failed} failed, {deferred} deferred.",
            count(closed, "order"),
            self.duration_ms
        ));
        if self.gate_failures > 0 {
            page.line(format!(
                "{} to the gate failed, so those orders stay open.",
                count(self.gate_failures, "request")
            ));
        }
        page.table(
            ["FAILED", "ERROR"],
            self.failures.iter().map(|failure| [failure.order.clone(), failure.error.clone()]),
        );
    }
}
