//! The zone and the limit that a known shop keeps in its own tables.

use std::time::Duration;

use crate::config::presets::Installation;
use crate::db::sql::Sql;
use crate::db::{Connection, Result};
use crate::shop::read_limit;
use crate::zone::Zone;

/// It is `None` if the shop has no such setting, or if this user cannot read it.
pub(super) async fn zone(connection: &mut Connection, shop: &Installation) -> Result<Option<Zone>> {
    let Some(query) = shop.zone_query() else { return Ok(None) };
    let row = connection.optional_unless_refused(&Sql::raw(query)).await?;
    Ok(row.and_then(|mut row| row.text().parse().ok()))
}

/// The inner error says why the query gives no limit.
pub(super) async fn limit(
    connection: &mut Connection,
    query: &str,
) -> Result<std::result::Result<Duration, String>> {
    read_limit(connection, &Sql::raw(query.to_owned())).await
}
