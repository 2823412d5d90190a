//! Puts each question to every job.

use std::rc::Rc;

use super::audit::Audit;
use super::explain::{Explanation, Search};
use super::history::History;
use super::status::Status;
use super::when::When;
use crate::commands::answer::{Answer, Report};
use crate::commands::each_job::{each_job, page_for};
use crate::commands::scope::{Selection, Wanted};
use crate::db::{self, Connection};
use crate::failure::Failure;
use crate::job::{Attached, Job};
use crate::shop::Access;
use crate::sweep::preview::{Preview, preview};

pub(crate) async fn status(jobs: &[Rc<Job>], is_strict: bool) -> Vec<Answer<'_, Status>> {
    let mut answers = ask(jobs, async |connection, job, attached| {
        let mut status = super::status::gather(connection, job, attached).await?;
        if is_strict {
            status.judge_strictly(job).await;
        }
        Ok(status)
    })
    .await;
    let statuses = answers.iter_mut().filter_map(|answer| answer.result.as_mut().ok());
    super::status::warn_of_missing_jobs(statuses.map(|(status, _)| status).collect());
    answers
}

pub(crate) async fn history(
    jobs: &[Rc<Job>],
    since: Option<When>,
    until: Option<When>,
    limit: usize,
) -> Vec<Answer<'_, History>> {
    ask(jobs, async |connection, job, attached| {
        let span = When::span(connection, since, until).await?;
        super::history::gather(connection, attached, job.runs(&attached.owner), span, limit).await
    })
    .await
}

pub(crate) async fn audit(jobs: &[Rc<Job>], since: Option<When>) -> Vec<Answer<'_, Audit>> {
    ask(jobs, async |connection, _, attached| {
        let (since, _) = When::span(connection, since, None).await?;
        super::audit::gather(connection, attached, since).await
    })
    .await
}

/// Answers for the jobs that have the order, and for those that could not be asked.
pub(crate) async fn explain<'a>(
    jobs: &'a [Rc<Job>],
    number: &str,
) -> Result<Vec<Answer<'a, Explanation>>, Failure> {
    let mut not_found = None;
    // The journal is read whole, so it is searched only if no table has the order.
    for search in [Search::Table, Search::TableAndJournal] {
        let mut answers = ask(jobs, async |connection, job, attached| {
            super::explain::gather(connection, job, attached, number, search).await
        })
        .await;
        not_found = answers
            .iter()
            .find_map(Answer::report)
            .map(|explanation| explanation.not_found(jobs.len()));
        answers.retain(|answer| {
            answer.report().is_none_or(|explanation| !explanation.orders.is_empty())
        });
        let is_found = answers.iter().any(|answer| answer.report().is_some());
        if is_found || (search == Search::TableAndJournal && !answers.is_empty()) {
            return Ok(answers);
        }
    }
    not_found.map_or(Ok(Vec::new()), Err)
}

/// `print` is given the answers, which borrow from the jobs that the flags select.
pub(crate) async fn dry_run<T>(
    jobs: &[Rc<Job>],
    limit: Option<usize>,
    numbers: &[String],
    is_whole: bool,
    print: impl FnOnce(&[Answer<'_, Preview>]) -> Result<T, Failure>,
) -> Result<T, Failure> {
    let (selection, mut answers) =
        (Selection::new(jobs, limit, numbers, Wanted::Due).await?, Vec::new());
    let ends = if is_whole { usize::MAX } else { super::dry_run::ENDS };
    for jobs in selection.groups() {
        let due =
            answers.iter().filter_map(Answer::<Preview>::report).map(|preview| preview.due).sum();
        let question = async |connection: &mut Connection,
                              job: &Job,
                              Attached { shop, owner, .. }: &Attached| {
            let scope = selection.scope(job, due);
            let preview =
                preview(connection, shop, owner, &job.config.sweep, &job.brake, &scope, ends)
                    .await?;
            Ok(Preview { changes: shop.written_columns(connection).await?, ..preview })
        };
        answers.extend(ask(jobs, question).await);
    }
    print(&answers)
}

async fn ask<R: Report>(
    jobs: &[Rc<Job>],
    question: impl AsyncFn(&mut Connection, &Job, &Attached) -> db::Result<R>,
) -> Vec<Answer<'_, R>> {
    each_job(jobs, Access::Read, async |job, connection| {
        let attached = job.attach(connection, Access::Read, job.built_at).await?;
        let page = page_for(job, connection).await?;
        Ok((question(connection, job, &attached).await?, page))
    })
    .await
}
