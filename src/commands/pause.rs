//! `lapsed pause` and `lapsed resume`.

use std::rc::Rc;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::answer::{Answer, Report};
use super::each_job::each_job;
use super::page::Page;
use crate::brake::describe_orders;
use crate::job::Job;
use crate::shop::Access;
use crate::state::brakes::{BrakeRecord, Brakes, DueOrders};
use crate::state::migrate;
use crate::state::pauses::{self, Pause};
use crate::state::tables::Needs;

#[derive(Serialize)]
pub(crate) struct Paused {
    paused: Pause,
    /// Whether the brake has tripped too.
    tripped: bool,
}

#[derive(Serialize)]
pub(crate) struct Resumed {
    /// Always null.
    paused: (),
    was_paused: bool,
    /// It is null unless the brake had tripped.
    approved: Option<Approved>,
}

#[derive(Serialize)]
struct Approved {
    reason: String,
    at: DateTime<Utc>,
    #[serde(flatten)]
    orders: DueOrders,
    /// How the settings differ from those that were approved before.
    changes: Vec<String>,
    warnings: Vec<String>,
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
        let earlier = pauses::current(connection, &owner, now)
            .await?
            .filter(|pause| pause.evidence().is_none());
        // An earlier release knows only the pause, so that must last as long as a trip does.
        let is_tripped = Brakes(&owner).read_if_there(connection).await?.trip.is_some();
        let duration = duration.filter(|_| !is_tripped);
        let reason = reason.map(Into::into).or(earlier.and_then(|earlier| earlier.reason));
        let paused = Pause { reason, since: now, until: duration.map(|duration| now + duration) };
        pauses::begin(connection, &owner, &paused).await?;
        Ok((Paused { paused, tripped: is_tripped }, page))
    })
    .await
}

pub(crate) async fn resume(jobs: &[Rc<Job>]) -> Vec<Answer<'_, Resumed>> {
    each_job(jobs, Access::Write, async |job, connection| {
        let (owner, mut was_paused, mut approved) = (job.owner(connection).await?, false, None);
        if migrate::has_tables(connection).await? {
            let now = connection.now().await?.to_utc();
            was_paused = pauses::current(connection, &owner, now).await?.is_some();
            if let BrakeRecord { trip: Some(trip), approval, .. } =
                Brakes(&owner).read_if_there(connection).await?
            {
                let changes =
                    approval.map(|approval| job.brake.changes(&approval)).unwrap_or_default();
                let mut warnings = job.warnings_about_replicas(connection, &owner).await?;
                let (at, orders) = job.approve(connection).await?;
                if let Some(edits) = job.brake.edits_since(&trip).filter(|_| orders.due > trip.orders.due) {
                    warnings.push(format!(
                        "{edits}, and {} are due where the trip stopped {}; unless they should all close, run `lapsed pause` before the next tick",
                        orders.due, trip.orders.due
                    ));
                }
                (was_paused, approved) =
                    (true, Some(Approved { reason: trip.reason, at, orders, changes, warnings }));
            }
            pauses::end(connection, &owner).await?;
        }
        Ok((Resumed { paused: (), was_paused, approved }, Page::default()))
    })
    .await
}

impl Report for Paused {
    fn write(&self, page: &mut Page) {
        page.line(format!("Closing is paused on all replicas {}", page.pause(&self.paused)));
        if self.tripped {
            page.line("The brake has tripped too, and `lapsed resume` will approve that. See `lapsed status` first.");
        }
    }
}

impl Report for Resumed {
    fn write(&self, page: &mut Page) {
        if let Some(Approved { reason, at, orders, changes, warnings }) = &self.approved {
            page.line(format!(
                "Released the brake ({reason}), and approved this config with its {}.",
                describe_orders(orders, *at)
            ));
            changes.iter().for_each(|change| page.line(format!("  {change}")));
            warnings.iter().for_each(|warning| page.line(format!("Warning: {warning}.")));
        }
        page.line(if self.was_paused {
            "Closing resumes at the next tick."
        } else {
            "Closing was not paused."
        });
    }
}
