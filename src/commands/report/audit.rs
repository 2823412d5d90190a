//! Orders that `lapsed` closed, and that are no longer closed.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::commands::answer::Report;
use crate::commands::page::{self, Page, count};
use crate::db::{Connection, Result};
use crate::failure::Exit;
use crate::job::Attached;
use crate::shop::ChangeSinceClose;
use crate::state::journal::{Closure, Journal};
use crate::state::migrate;

const PAGE: usize = 1000;

#[derive(Default, Serialize)]
pub(crate) struct Audit {
    /// How many closures were looked at.
    checked: usize,
    /// Oldest first.
    orders: Vec<ChangedOrder>,
}

#[derive(Serialize)]
struct ChangedOrder {
    state: ChangeSinceClose,
    /// The order's latest closure.
    #[serde(flatten)]
    closure: Closure,
}

pub(crate) async fn gather(
    connection: &mut Connection,
    Attached { shop, owner, .. }: &Attached,
    since: DateTime<Utc>,
) -> Result<Audit> {
    let moment = shop.moment(connection).await?;
    // A mapping that cannot be audited is refused even while the journal is empty.
    shop.orders.not_closed_among(connection, &[], &moment).await?;
    let (mut audit, mut found) = (Audit::default(), HashMap::<String, ChangedOrder>::new());
    if !migrate::has_tables(connection).await? {
        return Ok(audit);
    }
    // Pending closures are read first, so that one which is delivered meanwhile is not missed.
    for is_pending in [true, false] {
        let mut position = (since, String::new());
        loop {
            let closures =
                Journal(owner).page(connection, is_pending, &position, None, PAGE).await?;
            let Some(last) = closures.last() else { break };
            position = last.position();
            audit.checked += closures.len();
            let keys: Vec<_> = closures.iter().map(|closure| closure.order.key.as_str()).collect();
            let changes = shop.orders.not_closed_among(connection, &keys, &moment).await?;
            for closure in closures {
                let key = closure.order.key.clone();
                let is_latest =
                    found.get(&key).is_none_or(|known| known.closure.closed_at < closure.closed_at);
                let change = changes
                    .get(&key)
                    .filter(|(order, _)| shop.orders.may_be_same(order, &closure.order));
                if let Some(&(_, state)) = change.filter(|_| is_latest) {
                    found.insert(key, ChangedOrder { state, closure });
                }
            }
        }
    }
    audit.orders.extend(found.into_values());
    audit.orders.sort_by_cached_key(|finding| finding.closure.position());
    Ok(audit)
}

impl Report for Audit {
    fn exit(&self) -> Exit {
        Exit::failed_unless(self.orders.is_empty())
    }

    fn write(&self, page: &mut Page) {
        let checked = count(self.checked, "closure");
        if self.orders.is_empty() {
            return page.line(format!("Checked {checked}: every order is still closed."));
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
        page.heading("Their stock went back on sale. Take it again, or refund the order.");
    }
}
