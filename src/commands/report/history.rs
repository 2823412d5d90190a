//! Past runs, and the orders that they closed.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::closures::describe_closures;
use crate::commands::answer::Report;
use crate::commands::page::{self, Page};
use crate::db::{Connection, Result};
use crate::job::Attached;
use crate::state::closure::Closure;
use crate::state::journal::Journal;
use crate::state::migrate;
use crate::state::runs::{Run, Runs};

#[derive(Default, Serialize)]
pub(crate) struct History {
    /// Newest first, as are the closures.
    runs: Vec<Run>,
    closures: Vec<Closure>,
    /// How many the limit leaves out.
    more_runs: u64,
    more_closures: u64,
}

pub(crate) async fn gather(
    connection: &mut Connection,
    attached: &Attached,
    runs: Runs<'_>,
    span: (DateTime<Utc>, DateTime<Utc>),
    limit: usize,
) -> Result<History> {
    if !migrate::has_tables(connection).await? {
        return Ok(History::default());
    }
    let journal = Journal(runs.owner);
    let mut history = History {
        runs: runs.newest(connection, span, limit).await?,
        closures: journal.newest(connection, span, limit).await?,
        ..History::default()
    };
    describe_closures(connection, attached, &mut history.closures).await?;
    if history.runs.len() == limit {
        history.more_runs = runs.count(connection, span).await?.saturating_sub(limit as u64);
    }
    if history.closures.len() == limit {
        history.more_closures = journal.count(connection, span).await?.saturating_sub(limit as u64);
    }
    Ok(history)
}

impl Report for History {
    fn write(&self, page: &mut Page) {
        write_runs(page, &self.runs);
        write_more(page, self.more_runs);
        page.heading(if self.closures.is_empty() {
            "No closed orders"
        } else {
            "Closed orders, newest first"
        });
        let row = |closure: &Closure| {
            [
                page.time(closure.closed_at),
                closure.order.number.clone(),
                closure.replica.clone(),
                page::stock(&closure.stock),
            ]
        };
        let rows: Vec<_> = self.closures.iter().map(row).collect();
        page.table(["CLOSED", "ORDER", "REPLICA", "STOCK"], rows);
        write_more(page, self.more_closures);
    }
}

fn write_more(page: &mut Page, more: u64) {
    if more > 0 {
        page.line(format!("  ({more} more; raise --limit, or go back with --until)"));
    }
}

pub(super) fn write_runs(page: &mut Page, runs: &[Run]) {
    page.heading(if runs.is_empty() { "No runs" } else { "Runs, newest first" });
    let row = |run: &Run| {
        let error = run.error.as_ref().map(|error| format!(": {error}")).unwrap_or_default();
        [
            page.time(run.tick),
            run.replica.clone(),
            run.counts.closed.to_string(),
            run.counts.failed.to_string(),
            run.counts.deferred.to_string(),
            format!("{} ms", run.duration_ms),
            format!("{}{error}", run.outcome.name()),
        ]
    };
    let rows: Vec<_> = runs.iter().map(row).collect();
    page.table(["TICK", "REPLICA", "CLOSED", "FAILED", "DEFERRED", "TOOK", "OUTCOME"], rows);
}
