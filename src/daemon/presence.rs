//! Keeps this replica's row for a job in `lapsed_replicas`.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use tracing::warn;

use super::context::RunningJob;
use crate::db::{Connection, Result};
use crate::lock::INSTANCE;
use crate::state::replicas::{self, Replica};

/// A replica updates its row this often, even if ticks are rarer.
pub(super) const LONGEST_SILENCE: Duration = Duration::from_mins(1);

#[derive(Default)]
pub(super) struct Presence {
    announced_at: Option<Instant>,
}

impl Presence {
    pub fn is_due(&self) -> bool {
        self.announced_at.is_none_or(|at| at.elapsed() > LONGEST_SILENCE / 2)
    }

    pub async fn announce(
        &mut self,
        connection: &mut Connection,
        running: &RunningJob,
        owner: &str,
        now: DateTime<Utc>,
    ) -> Result<()> {
        let own = Replica {
            instance: INSTANCE.clone(),
            name: running.process.replica.clone(),
            version: env!("CARGO_PKG_VERSION").into(),
            fingerprint: Some(running.job.config.fingerprint.0.clone()),
            seen_at: now,
        };
        if self.announced_at.is_none() {
            let all = replicas::all(connection, owner).await?;
            // During a reload, the replicas that come later are bound to differ.
            if running.is_from_start {
                for warning in running.job.warnings_about_replicas(connection, owner).await? {
                    warn!(event = "configs_differ", warning);
                }
            }
            // A replica of this name is most likely its own predecessor, which was killed. If it is
            // alive after all, it is back at its next tick.
            for predecessor in all.iter().filter(|replica| own.may_replace(replica)) {
                replicas::withdraw(connection, owner, &predecessor.instance).await?;
            }
        }
        replicas::announce(connection, owner, &own).await?;
        self.announced_at = Some(Instant::now());
        Ok(())
    }
}
