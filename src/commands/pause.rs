//! `lapsed pause` and `lapsed resume`.

use std::rc::Rc;
use std::time::Duration;

use serde::Serialize;

use super::answer::{Answer, Report};
use super::each_job::each_job;
use super::page::Page;
use crate::job::Job;
use crate::shop::Access;
use crate::state::migrate::{self, Needs};
use crate::state::pauses::{self, Pause};

#[derive(Serialize)]
pub(crate) struct Paused {
    paused: Pause,
}

#[derive(Serialize)]
pub(crate) struct Resumed {
    /// Always null.
    paused: (),
    was_paused: bool,
}

pub(crate) async fn pause<'a>(
    jobs: &'a [Rc<Job>],
    reason: Option<&str>,
    duration: Option<Duration>,
) -> Vec<Answer<'a, Paused>> {
    each_job(jobs, Access::Write, async |job, connection| {
        let owner = job.owner(connection).await?;
        migrate::upgrade_for(connection, Needs::default()).await?;
        let now = connection.now().await?;
        let (page, now) = (Page::new(job.database.settings.zone, now), now.to_utc());
        let earlier = pauses::current(connection, &owner, now).await?;
        let reason = reason.map(Into::into).or(earlier.and_then(|earlier| earlier.reason));
        let paused = Pause { reason, since: now, until: duration.map(|duration| now + duration) };
        pauses::begin(connection, &owner, &paused).await?;
        Ok((Paused { paused }, page))
    })
    .await
}

pub(crate) async fn resume(jobs: &[Rc<Job>]) -> Vec<Answer<'_, Resumed>> {
    each_job(jobs, Access::Write, async |job, connection| {
        let (owner, mut was_paused) = (job.owner(connection).await?, false);
        if migrate::has_tables(connection).await? {
            let now = connection.now().await?.to_utc();
            was_paused = pauses::current(connection, &owner, now).await?.is_some();
            pauses::end(connection, &owner).await?;
        }
        Ok((Resumed { paused: (), was_paused }, Page::default()))
    })
    .await
}

impl Report for Paused {
    fn write(&self, page: &mut Page) {
        page.line(format!("Closing is paused on all replicas {}", page.pause(&self.paused)));
    }
}

impl Report for Resumed {
    fn write(&self, page: &mut Page) {
        page.line(if self.was_paused {
            "Closing resumes at the next tick."
        } else {
            "Closing was not paused."
        });
    }
}
