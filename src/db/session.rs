//! An open session with a server.

use std::sync::Arc;
use std::time::{Duration, Instant};

use chrono::FixedOffset;

use super::abandoned::SessionId;
use super::dialect::{Dialect, SessionSettings};
use super::driver::{Driver, Options};
use super::pooler::Pooled;

const CLOSE_TIMEOUT: Duration = Duration::from_millis(200);

/// The login and the settings with which a session was opened. It serves only those who want both.
pub(super) struct SessionKey {
    pub hosts: Arc<Vec<Options>>,
    pub settings: SessionSettings,
}

impl PartialEq for SessionKey {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.hosts, &other.hosts) && self.settings == other.settings
    }
}

/// The zone that the server gives other sessions.
#[derive(Clone)]
pub(super) struct ServerZone {
    pub name: String,
    /// This user cannot read it, and the name is that of the log's zone.
    pub is_assumed: bool,
}

#[derive(Clone, Copy)]
pub(super) struct Login {
    /// The server's place among the database's hosts.
    pub host: usize,
    pub took: Duration,
}

pub(super) struct Session {
    pub driver: Driver,
    pub key: SessionKey,
    pub login: Login,
    pub dialect: &'static dyn Dialect,
    /// A SQLite session has no id.
    pub id: Option<SessionId>,
    /// Whether the server itself refuses a value that does not fit its column.
    pub is_strict: bool,
    pub is_writer: bool,
    pub pooled: Option<Pooled>,
    /// It is looked for only where the driver's login hides it.
    pub server_zone: Option<ServerZone>,
    /// The offset that it was last moved to.
    pub offset: Option<FixedOffset>,
    pub used_at: Instant,
    pub has_run_xa: bool,
}

impl Session {
    pub async fn close(self) {
        let _ = tokio::time::timeout(CLOSE_TIMEOUT, self.driver.close()).await;
    }
}
