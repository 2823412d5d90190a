//! Completes closures for a report.

use crate::db::{Connection, Result};
use crate::job::Attached;
use crate::state::closure::Closure;
use crate::state::journal::Journal;

/// Adds the fields that the journal has of them.
pub(super) async fn describe_closures(
    connection: &mut Connection,
    Attached { shop, owner, .. }: &Attached,
    closures: &mut [Closure],
) -> Result<()> {
    if shop.orders.have_fields() {
        Journal(owner).add_fields(connection, closures).await?;
    }
    Ok(())
}
