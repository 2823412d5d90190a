//! `lapsed_pauses`: at most one row for an owner, which every batch looks at first.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::db::sql::sql;
use crate::db::{Connection, Result};

/// The reason of the pause that a trip keeps in place begins with this.
pub(crate) const BRAKE_TRIPPED: &str = "the brake tripped (";

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Pause {
    pub reason: Option<String>,
    pub since: DateTime<Utc>,
    pub until: Option<DateTime<Utc>>,
}

impl Pause {
    /// The trip's evidence, if the brake has set this pause.
    pub fn evidence(&self) -> Option<&str> {
        self.reason.as_deref().filter(|reason| reason.starts_with(BRAKE_TRIPPED))
    }
}

/// The pause in force.
pub(crate) async fn current(
    connection: &mut Connection,
    owner: &str,
    now: DateTime<Utc>,
) -> Result<Option<Pause>> {
    let query = sql!(
        "SELECT reason, paused_at, ends_at FROM {prefix}lapsed_pauses \
         WHERE orders_table = {owner} AND (ends_at IS NULL OR ends_at > {now})",
        owner,
        now,
    );
    let Some(mut row) = connection.optional(&query).await? else { return Ok(None) };
    Ok(Some(Pause {
        reason: row.optional(),
        since: row.instant()?,
        until: row.optional_instant()?,
    }))
}

/// Replaces any earlier pause, with no gap between the two.
pub(crate) async fn begin(connection: &mut Connection, owner: &str, pause: &Pause) -> Result<()> {
    let Pause { reason, since, until } = pause;
    let row = sql!(
        "{prefix}lapsed_pauses (orders_table, reason, paused_at, ends_at) \
         VALUES ({owner}, {reason}, {since}, {until})",
        owner,
        reason,
        since,
        until,
    );
    let update = sql!(
        "UPDATE {prefix}lapsed_pauses SET reason = {reason}, paused_at = {since}, ends_at = {until} \
         WHERE orders_table = {owner}",
        reason,
        since,
        until,
        owner,
    );
    connection.upsert(&update, &row).await
}

pub(crate) async fn end(connection: &mut Connection, owner: &str) -> Result<()> {
    let delete = sql!("DELETE FROM {prefix}lapsed_pauses WHERE orders_table = {owner}", owner);
    connection.execute(&delete).await.map(drop)
}
