//! `lapsed migrate`.

use std::collections::HashMap;
use std::rc::Rc;

use serde::Serialize;

use super::answer::{Answer, Report};
use super::each_job::each_job;
use super::page::Page;
use crate::checkout::Checkout;
use crate::db::Connection;
use crate::failure::Failure;
use crate::job::Job;
use crate::shop::Access;
use crate::state::migrate::{self, LostJournal};
use crate::state::payments::Receipts;
use crate::sweep::Destination;

#[derive(Serialize)]
pub(crate) struct Script {
    sql: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Migrated {
    version: usize,
    applied: usize,
    recreated: Vec<String>,
    #[serde(skip)]
    has_sample_shop: bool,
}

pub(crate) fn print(jobs: &[Rc<Job>], sample_shop: bool) -> Vec<Answer<'_, Script>> {
    let script = |job: &Job| {
        let others = job.destinations.iter().filter_map(Destination::database).map(|database| {
            // They are comments, so that running the whole output on the orders' database does no harm.
            let script = Receipts::script(database);
            let lines = script.lines().filter(|line| !line.is_empty() && !line.starts_with("--"));
            let lines = String::from_iter(lines.map(|line| format!("--   {line}\n")));
            format!("\n-- Run this on {database}, which has stock:\n{lines}")
        });
        Script { sql: migrate::printable(&job.database, sample_shop) + &String::from_iter(others) }
    };
    jobs.iter()
        .map(|job| Answer { job: job.name(), result: Ok((script(job), Page::default())) })
        .collect()
}

/// The tables that several jobs share are migrated once, and each of those jobs has that result.
pub(crate) async fn run(
    jobs: &[Rc<Job>],
    sample_shop: bool,
    journal: LostJournal,
) -> Vec<Answer<'_, Migrated>> {
    let one_for_each = HashMap::<_, _>::from_iter(
        jobs.iter().rev().map(|job| (job.config.database.tables_id(), job.clone())),
    );
    let (ids, chosen): (Vec<_>, Vec<_>) = one_for_each.into_iter().unzip();
    let migrated = each_job(&chosen, Access::Write, async |job, _| {
        Ok((upgrade(job, sample_shop, journal).await?, Page::default()))
    });
    let results = HashMap::<_, _>::from_iter(ids.into_iter().zip(migrated.await));
    each_job(jobs, Access::Write, async |job, connection| {
        let answer = results.get(&job.config.database.tables_id());
        let migrated =
            answer.ok_or_else(|| Failure::failed("it was not migrated"))?.result.clone()?;
        for destination in &job.destinations {
            destination.prepare().await?;
        }
        if journal == LostJournal::StartEmpty {
            job.accept_empty_journal(connection).await?;
        }
        Ok(migrated)
    })
    .await
}

async fn upgrade(
    job: &Job,
    has_sample_shop: bool,
    journal: LostJournal,
) -> Result<Migrated, Failure> {
    let mut connection = Connection::new(&job.database.clone().creating_file());
    let recreated = migrate::recreate_dropped(&mut connection, journal).await?;
    let applied = migrate::upgrade(&mut connection).await?;
    let version = migrate::version(&mut connection).await?;
    connection.close().await;
    if has_sample_shop {
        Checkout::new(&job.database).create_tables().await?;
    }
    Ok(Migrated { version, applied, recreated, has_sample_shop })
}

impl Report for Script {
    const COMMENT: &str = "-- ";

    fn write(&self, page: &mut Page) {
        page.verbatim(&self.sql);
    }
}

impl Report for Migrated {
    fn write(&self, page: &mut Page) {
        let verb = if self.applied > 0 { "are now" } else { "were already" };
        let mut text = format!("The lapsed_* tables {verb} at version {}.", self.version);
        if !self.recreated.is_empty() {
            text += &format!(" Created again, empty: {}.", self.recreated.join(", "));
        }
        if self.has_sample_shop {
            text += " The sample shop's tables exist.";
        }
        page.line(text);
    }
}
