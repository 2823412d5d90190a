//! `lapsed sweep`: one pass of each job now, under its lock. It finishes no tick.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Instant;

use chrono::{DateTime, Utc};
use futures_util::future::join_all;
use indicatif::{ProgressBar, ProgressStyle};
use tokio_util::sync::CancellationToken;

use super::answer::Answer;
use super::each_job::each_job;
use super::page::Page;
use super::scope::Selection;
use super::sweep_summary::{Summary, total};
use crate::db::Connection;
use crate::failure::{Exit, Failure};
use crate::job::{Attached, Job, SweepRequest};
use crate::lock::job::{JobGuard, Reported};
use crate::logging;
use crate::notify::WebhookSender;
use crate::shop::Access;
use crate::state::pauses;
use crate::state::runs::Outcome;
use crate::sweep::{Halt, LAST_BATCH, Progress, RETRY_TIME, Scope, Supervisor};

const INTERRUPTED: &str = "interrupted; sweep again for the rest";

pub(crate) struct ManualSweep<'a> {
    selection: Selection,
    replica: &'a str,
    stop: &'a CancellationToken,
    /// It is drawn only on a terminal.
    bar: ProgressBar,
}

impl<'a> ManualSweep<'a> {
    pub async fn new(
        jobs: &[Rc<Job>],
        limit: Option<usize>,
        numbers: &[String],
        replica: &'a str,
        stop: &'a CancellationToken,
    ) -> Result<Self, Failure> {
        let selection = stop.run_until_cancelled(Selection::new(jobs, limit, numbers)).await;
        let selection = selection.ok_or_else(|| Failure::failed(INTERRUPTED))??;
        let style = ProgressStyle::with_template("{wide_bar} {pos}/{len} orders, {eta} left");
        let bar =
            ProgressBar::new(0).with_style(style.unwrap_or_else(|_| ProgressStyle::default_bar()));
        if !bar.is_hidden() {
            logging::write_above(&bar);
        }
        Ok(Self { selection, replica, stop, bar })
    }

    pub async fn run(&self) -> Vec<Answer<'_, Summary>> {
        let mut answers = Vec::new();
        for jobs in self.selection.groups() {
            let closed = total(&answers).closed.try_into().unwrap_or(usize::MAX);
            let sweep = async |job: &Job, connection: &mut Connection| {
                Ok((
                    self.sweep(job, connection, self.selection.scope(job, closed)).await?,
                    Page::default(),
                ))
            };
            answers.extend(each_job(jobs, Access::Write, sweep).await);
        }
        self.bar.finish_and_clear();
        answers
    }

    /// Tries each job's webhook once. What stays pending, a replica or the next sweep sends.
    pub async fn send_webhooks(&self, answers: &[Answer<'_, Summary>]) {
        let send = async |job: &Job, summary: Option<&Summary>| {
            let (endpoint, summary) =
                (job.webhook.as_ref()?, summary.filter(|summary| summary.halt.is_none())?);
            let _permit = job.server.deliveries.acquire().await;
            Some(
                Box::pin(
                    WebhookSender::new(endpoint, &job.database, &summary.owner).deliver(self.stop),
                )
                .await,
            )
        };
        let jobs = self.selection.jobs.iter().zip(answers);
        let all = jobs.map(|(job, answer)| logging::in_job(job.name(), send(job, answer.report())));
        self.stop.run_until_cancelled(join_all(all)).await;
    }

    async fn sweep(
        &self,
        job: &Job,
        connection: &mut Connection,
        scope: Scope,
    ) -> Result<Summary, Failure> {
        let prepared = self.stop.run_until_cancelled(self.prepare(job, connection)).await;
        let (attached, tick, guard) = prepared.ok_or_else(|| Failure::failed(INTERRUPTED))??;
        let started = Instant::now();
        let limit = scope.limit.map_or(u64::MAX, |limit| limit as u64);
        let supervisor =
            &ManualSupervisor { sweep: self, guard: &guard, limit, progress: Cell::default() };
        let request =
            SweepRequest { replica: self.replica, tick, scope, retry_time: RETRY_TIME, supervisor };
        let out_of_time = async {
            self.stop.cancelled().await;
            tokio::time::sleep(LAST_BATCH).await;
        };
        let swept = tokio::select! {
            swept = job.sweep(connection, &attached, request) => Some(swept),
            () = out_of_time => None,
        };
        let Some((mut run, report)) = swept else {
            let summary = Summary {
                counts: supervisor.progress.get().counts,
                duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
                halt: Some(Failure::failed(INTERRUPTED)),
                ..Summary::default()
            };
            tokio::join!(guard.release(), connection.close());
            return Ok(summary);
        };
        let halt = report.halt.map(|halt| self.explain(halt));
        guard.release().await;

        for commit in &report.unconfirmed_commits {
            run.counts.closed += commit.resolve(connection, &attached.owner).await.unwrap_or(0);
        }
        run.outcome = Outcome::Manual;
        let recorded = job.runs(&attached.owner).record(connection, &run).await;
        Ok(Summary {
            counts: run.counts,
            duration_ms: run.duration_ms,
            gate_failures: report.gate_failures,
            failures: report.failures,
            halt: halt.or(recorded.err().map(Into::into)),
            owner: attached.owner,
        })
    }

    async fn prepare<'j>(
        &self,
        job: &'j Job,
        connection: &mut Connection,
    ) -> Result<(Attached, DateTime<Utc>, JobGuard<'j>), Failure> {
        let attached = job.attach(connection, Access::Write, job.built_at).await?;
        let now = connection.now().await?;
        let problem = match pauses::current(connection, &attached.owner, now.to_utc()).await? {
            Some(pause) => format!(
                "closing is paused {}",
                Page::new(job.database.settings.zone, now).pause(&pause)
            ),
            None => match job.lock.try_acquire(&mut Reported::default()).await {
                Ok(Some(guard)) => return Ok((attached, now.to_utc(), guard)),
                Ok(None) => format!(
                    "the lock {} is busy; try again, or see who holds it with `lapsed status`",
                    job.lock.key()
                ),
                Err(error) => format!("the lock is unreachable: {error}"),
            },
        };
        Err(Failure::new(Exit::TryLater, problem))
    }

    fn explain(&self, halt: Halt) -> Failure {
        let problem = match halt {
            Halt::LogUnread => {
                "the log is not being read; send it to a file, and sweep again for the rest"
            }
            Halt::Paused => "closing was paused during the sweep",
            Halt::Stopped if self.stop.is_cancelled() => return Failure::failed(INTERRUPTED),
            Halt::Stopped => "the lock was lost; sweep again for the rest",
            Halt::Failed(error) => return error.into(),
        };
        Failure::new(Exit::TryLater, problem)
    }
}

struct ManualSupervisor<'a> {
    sweep: &'a ManualSweep<'a>,
    guard: &'a JobGuard<'a>,
    limit: u64,
    progress: Cell<Progress>,
}

impl Supervisor for ManualSupervisor<'_> {
    fn may_continue(&self) -> bool {
        self.guard.is_held() && !self.sweep.stop.is_cancelled()
    }

    /// All the jobs add to one bar.
    fn on_progress(&self, now: Progress) {
        let before = self.progress.replace(now);
        let length = |progress: Progress| progress.candidates.min(self.limit);
        let done = |Progress { counts, .. }| counts.closed + counts.failed + counts.deferred;
        self.sweep.bar.inc_length(length(now).saturating_sub(length(before)));
        self.sweep.bar.inc(done(now).saturating_sub(done(before)));
    }
}
