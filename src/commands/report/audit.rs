//! Orders that `lapsed` closed, and that are no longer closed.

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::closures::describe_closures;
use crate::commands::answer::Report;
use crate::commands::page::{self, Page, count};
use crate::db::{Connection, Result};
use crate::failure::Exit;
use crate::job::{Attached, ChangedOrder};
use crate::shop::ChangeSinceClose;
use crate::state::closure::Closure;
use crate::state::corrections::Corrections;
use crate::state::migrate;
use crate::state::tables::SECOND_FORMAT;

#[derive(Default, Serialize)]
pub(crate) struct Audit {
    /// How many closures were looked at.
    checked: usize,
    /// The findings that have been retaken or dismissed, which are not listed.
    settled: usize,
    /// This user may not read which findings have been retaken or dismissed.
    corrections_hidden: bool,
    #[serde(skip)]
    has_closer: bool,
    /// Oldest first.
    orders: Vec<ChangedOrder>,
}

pub(crate) async fn gather(
    connection: &mut Connection,
    attached @ Attached { shop, .. }: &Attached,
    since: DateTime<Utc>,
) -> Result<Audit> {
    let moment = shop.moment(connection).await?;
    shop.orders.require_auditable(connection, &moment).await?;
    let mut audit = Audit { has_closer: shop.orders.have_closer(), ..Audit::default() };
    if !migrate::has_tables(connection).await? {
        return Ok(audit);
    }
    let audited = attached.audit(connection, since, &moment).await?;
    (audit.checked, audit.settled) = (audited.checked, audited.settled);
    audit.corrections_hidden = !Corrections::are_readable(connection).await?
        && migrate::version(connection).await? >= SECOND_FORMAT;
    let mut found =
        Vec::from_iter(audited.changed.into_values().map(|one| (one.state, one.closure)));
    found.sort_by_cached_key(|(_, closure)| closure.position());
    let (states, mut closures): (Vec<_>, Vec<_>) = found.into_iter().unzip();
    describe_closures(connection, attached, &mut closures).await?;
    audit.orders.extend(
        states.into_iter().zip(closures).map(|(state, closure)| ChangedOrder { state, closure }),
    );
    Ok(audit)
}

/// The latest closure of each order that an audit lists.
pub(in crate::commands) async fn findings(
    connection: &mut Connection,
    attached: &Attached,
    since: DateTime<Utc>,
) -> Result<Vec<Closure>> {
    Ok(gather(connection, attached, since)
        .await?
        .orders
        .into_iter()
        .map(|found| found.closure)
        .collect())
}

impl Report for Audit {
    fn exit(&self) -> Exit {
        Exit::failed_unless(self.orders.is_empty())
    }

    fn write(&self, page: &mut Page) {
        let checked = count(self.checked, "closure");
        if self.orders.is_empty() {
            let but = if self.settled > 0 {
                format!(", but for {} retaken or dismissed", self.settled)
            } else {
                String::new()
            };
            return page.line(format!("Checked {checked}: every order is still closed{but}."));
        }
        page.line(format!(
            "Checked {checked}, and found {} no longer closed:",
            count(self.orders.len(), "order")
        ));
        let row = |ChangedOrder { state, closure }: &ChangedOrder| {
            let state = match state {
                ChangeSinceClose::Reopened => "reopened: unpaid again",
                ChangeSinceClose::Revived => "revived: paid late, or changed",
            };
            [
                closure.order.number.clone(),
                state.into(),
                page.time(closure.closed_at),
                page::stock(&closure.stock),
            ]
        };
        let rows: Vec<_> = self.orders.iter().map(row).collect();
        page.table(["ORDER", "NOW", "CLOSED", "STOCK GIVEN BACK"], rows);
        if self.corrections_hidden {
            page.heading("This user may not read lapsed_corrections, so some may have been retaken or dismissed already.");
        }
        if self.has_closer {
            return page.heading("The shop's own code closed them. Put them right in the shop, and run `lapsed audit --dismiss`.");
        }
        page.heading("Their stock went back on sale. `lapsed audit --retake` takes it again for those that were paid.");
        page.line(
            "If the shop has done that itself, or has refunded them, run `lapsed audit --dismiss`.",
        );
    }
}
