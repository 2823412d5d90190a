//! A commit whose answer was lost. The journal tells whether it happened, so that its orders
//! still reach the log.

use chrono::{DateTime, Utc};
use tracing::{debug, info};

use crate::db::{Connection, Result};
use crate::state::journal::{BatchStamp, Journal};

pub(crate) struct UnconfirmedCommit {
    closed_at: DateTime<Utc>,
    replica: String,
    keys: Vec<String>,
}

impl UnconfirmedCommit {
    pub(super) fn new(stamp: &BatchStamp<'_>, keys: &[&str]) -> Self {
        let keys = keys.iter().map(|&key| key.into()).collect();
        Self { closed_at: stamp.closed_at, replica: stamp.replica.into(), keys }
    }

    /// Logs the orders that did close, and returns their number.
    pub async fn resolve(&self, connection: &mut Connection, owner: &str) -> Result<u64> {
        let keys: Vec<_> = self.keys.iter().map(String::as_str).collect();
        let mut closures = Journal(owner).of_orders(connection, &keys).await?;
        closures.retain(|closure| {
            closure.closed_at == self.closed_at && closure.replica == self.replica
        });
        debug!(event = "commit_resolved", committed = !closures.is_empty());
        for closure in &closures {
            info!(event = "order_closed", order = closure.order.number);
        }
        Ok(closures.len() as u64)
    }
}
