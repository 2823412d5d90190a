//! `lapsed migrate --rename-job`.

use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;

use super::answer::{Answer, Report};
use super::each_job::each_job;
use super::page::{Page, count};
use crate::failure::Failure;
use crate::job::Job;
use crate::shop::Access;
use crate::state::migrate;
use crate::state::owner::DEFAULT_JOB;
use crate::state::rename::Moved;

#[derive(Serialize)]
pub(crate) struct Renamed {
    from: String,
    moved: Moved,
}

/// `jobs` are those that go by the name `new`. Each shard takes the records of the same shard of
/// `old`, or, from `default`, those of its own table.
pub(crate) async fn run<'a>(
    jobs: &'a [Rc<Job>],
    old: &str,
    new: &str,
) -> Result<Vec<Answer<'a, Renamed>>, Failure> {
    let old_name = |job: &Job| match old {
        DEFAULT_JOB => old.into(),
        _ => format!("{old}{}", job.name().strip_prefix(new).unwrap_or_default()),
    };
    let mut takers = HashMap::new();
    for job in jobs {
        let records = (
            job.config.database.tables_id(),
            job.config.mapping.orders.table.to_string(),
            old_name(job),
        );
        if let Some(other) = takers.insert(records, job.name()) {
            let problem = format!(
                "{other} and {} share a table, whose journal can go to one job alone; name that one",
                job.name()
            );
            return Err(Failure::config("--rename-job", problem));
        }
    }
    let answers = each_job(jobs, Access::Write, async |job, connection| {
        let (from, mut moved) = (old_name(job), Moved::default());
        if migrate::has_tables(connection).await? {
            job.prepare_tables(connection, job.config.needs, job.built_at).await?;
            moved = job.take_records(connection, &from).await?;
        }
        Ok((Renamed { from, moved }, Page::default()))
    });
    let answers = answers.await;
    if answers
        .iter()
        .all(|answer| answer.report().is_some_and(|renamed| renamed.moved == Moved::default()))
    {
        return Err(Failure::failed(format!(
            "{old:?} has no records for {new} to take; `lapsed check` names those that belong to no job"
        )));
    }
    Ok(answers)
}

impl Report for Renamed {
    fn write(&self, page: &mut Page) {
        let Moved { closures, runs, holds, pause } = self.moved;
        let pause = if pause { ", with its pause" } else { "" };
        page.line(format!(
            "Took {}, {} and {} from {}{pause}.",
            count(closures, "closure"),
            count(runs, "run"),
            count(holds, "hold"),
            self.from
        ));
    }
}
