//! Keeps this replica's row for a job in `lapsed_replicas`.

use std::cell::Cell;
use std::convert::Infallible;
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
    announced_at: Cell<Option<Instant>>,
}

impl Presence {
    pub fn is_due(&self) -> bool {
        self.announced_at.get().is_none_or(|at| at.elapsed() > LONGEST_SILENCE / 2)
    }

    /// Goes on announcing the replica while its worker is in a long sweep, or waits for a turn. A
    /// job's records may be moved once its replicas seem to be gone.
    pub async fn keep_up(&self, running: &RunningJob) -> Infallible {
        let (job, owner) = (&running.job, running.owner.wait().await);
        let silence = job.config.schedule.period(Utc::now()).min(LONGEST_SILENCE) * 5 / 4;
        loop {
            tokio::time::sleep(silence / 4).await;
            if self.announced_at.get().is_some_and(|at| at.elapsed() > silence) {
                let announced = async {
                    let connection = &mut job.connect();
                    let now = connection.now().await?.to_utc();
                    self.announce(connection, running, owner, now).await
                };
                // The worker reports a database that is away.
                let _ = Box::pin(announced).await;
            }
        }
    }

    pub async fn announce(
        &self,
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
        if self.announced_at.get().is_none() {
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
        self.announced_at.set(Some(Instant::now()));
        Ok(())
    }
}
