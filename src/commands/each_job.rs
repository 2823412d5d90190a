//! Runs a command's work for each job, as many at once as each server has turns.

use std::rc::Rc;

use futures_util::future::join_all;

use super::answer::Answer;
use super::page::Page;
use crate::db::Connection;
use crate::failure::Failure;
use crate::job::Job;
use crate::logging;
use crate::shop::Access;
use crate::state::migrate;

/// With `Access::Read`, the work gets a session that the server itself keeps from writing.
pub(super) async fn each_job<R>(
    jobs: &[Rc<Job>],
    access: Access,
    work: impl AsyncFn(&Job, &mut Connection) -> Result<(R, Page), Failure>,
) -> Vec<Answer<'_, R>> {
    let answer = async |job: &Job| {
        let _turn = job.turn().await;
        let mut connection = match access {
            Access::Read => Connection::new(&job.database.read_only()),
            Access::Write => job.connect(),
        };
        // Only a job that has its turn needs the memory of the work, hence the box.
        match Box::pin(work(job, &mut connection)).await {
            Err(failure) => Err(Box::pin(explain_dropped_table(&mut connection, failure)).await),
            result => result,
        }
    };
    let results = join_all(jobs.iter().map(|job| logging::in_job(job.name(), answer(job)))).await;
    jobs.iter().zip(results).map(|(job, result)| Answer { job: job.name(), result }).collect()
}

/// A page that shows times in the job's zone, and ages by its database's clock.
pub(super) async fn page_for(job: &Job, connection: &mut Connection) -> Result<Page, Failure> {
    Ok(Page::new(job.database.settings.zone, connection.now().await?))
}

/// The server's own error about a table that is gone does not say what to do.
async fn explain_dropped_table(connection: &mut Connection, failure: Failure) -> Failure {
    if failure.message.contains("lapsed_")
        && let Err(dropped) = migrate::require_none_dropped(connection).await
        && dropped.is_misconfiguration()
    {
        return dropped.into();
    }
    failure
}
