//! What the daemon and a manual sweep share: attaching to the shop, and one timed run.

use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use crate::config::Config;
use crate::db::{Connection, Result};
use crate::shop::{Access, Shop};
use crate::state::migrate;
use crate::state::runs::{Outcome, Run};
use crate::sweep::{Halt, Report, Scope, Supervisor, Sweep};

/// The shop comes first, so that a config for the wrong database leaves no table behind.
pub(crate) async fn attach(connection: &mut Connection, config: &Config) -> Result<Shop> {
    let shop = Shop::attach(connection, &config.mapping, Access::Write).await?;
    migrate::upgrade(connection).await?;
    match migrate::missing_rights(connection).await?.into_iter().next() {
        Some(fault) => Err(fault),
        None => Ok(shop),
    }
}

pub(crate) struct Attempt<'a> {
    pub config: &'a Config,
    pub shop: &'a Shop,
    pub replica: &'a str,
    pub tick: DateTime<Utc>,
    pub scope: Scope,
    pub retry_time: Duration,
    pub supervisor: &'a dyn Supervisor,
}

impl Attempt<'_> {
    /// Sweeps, and describes that as a run. The caller records it.
    pub async fn run(self, connection: &mut Connection) -> (Run, Report) {
        let Self { config, shop, replica, tick, scope, retry_time, supervisor } = self;
        let (settings, gate) = (&config.sweep, config.gate.as_ref());
        let period = config.schedule.period(tick);
        let started = Instant::now();
        let report = Sweep {
            shop,
            owner: &shop.name,
            settings,
            gate,
            replica,
            scope,
            period,
            retry_time,
            supervisor,
        }
        .run(connection)
        .await;
        let (outcome, error) = match &report.halt {
            None => (Outcome::Finished, None),
            Some(Halt::Paused) => (Outcome::Paused, None),
            Some(Halt::Stopped | Halt::LogUnread) => (Outcome::Interrupted, None),
            Some(Halt::Failed(error)) => (Outcome::Failed, Some(error.to_string())),
        };
        let run = Run {
            id: uuid::Uuid::new_v4().to_string(),
            tick,
            replica: replica.into(),
            outcome,
            counts: report.counts,
            duration_ms: started.elapsed().as_millis().try_into().unwrap_or(u64::MAX),
            error,
        };
        (run, report)
    }
}
