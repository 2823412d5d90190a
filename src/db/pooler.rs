//! Sessions that reach PostgreSQL through a pooler, such as PgBouncer.
//!
//! In transaction mode, each transaction may get another of the server's processes, which other
//! clients use in between. So such a session leaves nothing on a process. Each of its statements is
//! in a transaction, each transaction makes its settings anew, and no prepared statement has a name.
//! A client cannot tell the modes apart, so session mode is treated alike.

use std::time::Duration;

use sqlx::postgres::PgConnectOptions;

use super::abandoned::SessionId;
use super::dialect::{Postgres, SILENCE_LIMIT, Scope, SessionSettings};
use super::driver::{Driver, Options};
use super::error::Result;

/// A server that was reached directly has this name from the login. A pooler logs in by itself, and
/// sets its client's name later.
const NAME_AT_LOGIN: &str = "lapsed-login";

#[derive(Clone, Copy)]
pub(super) enum Answer {
    Short,
    /// The server is idle once it has sent them, however long the replica takes to read them.
    Rows,
}

/// What a session behind a pooler sets in each transaction.
pub(super) struct Pooled {
    /// Its transactions hold this advisory lock, by which the process that serves one can be found.
    lock: [u32; 2],
    settings: String,
    timeout: Duration,
    /// It moves the transaction to the shop's zone, or is empty.
    pub zone: String,
}

pub(super) async fn log_in(options: &PgConnectOptions) -> Result<Driver> {
    Driver::connect(&Options::Postgres(options.clone().application_name(NAME_AT_LOGIN).into()))
        .await
}

/// This must be the first statement after [`log_in`]. It also takes the name off a shared process,
/// where an old PgBouncer would leave it.
pub(super) async fn is_reached_by(driver: &mut Driver) -> Result<bool> {
    let ask = "SELECT set_config(name, reset_val, false) FROM pg_settings \
               WHERE name = 'application_name'";
    Ok(driver.script(ask.into()).await?.text() != NAME_AT_LOGIN)
}

impl Pooled {
    pub fn new(settings: SessionSettings, server_zone: &str) -> Self {
        let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
        let lock = [high, low].map(|half| half as u32 >> 1);
        let timeout = settings.timeout;
        let settings = Postgres.settings(Scope::Transaction, settings, server_zone);
        Self { lock, settings, timeout, zone: String::new() }
    }

    pub fn id(&self) -> SessionId {
        let [high, low] = self.lock;
        SessionId(format!(
            "pid IN (SELECT pid FROM pg_locks \
             WHERE locktype = 'advisory' AND (classid, objid, objsubid) = ({high}, {low}, 2))"
        ))
    }

    pub fn settings(&self) -> String {
        let Self { lock: [high, low], settings, zone, .. } = self;
        format!("{settings}; {zone}; SELECT pg_advisory_xact_lock_shared({high}, {low})")
    }

    /// Begins the transaction of one statement. The server ends it if the replica falls silent.
    pub fn begin_single(&self, answer: Answer) -> String {
        let silence = match answer {
            Answer::Short => Duration::from_secs(SILENCE_LIMIT.into()),
            Answer::Rows => self.timeout,
        };
        format!(
            "START TRANSACTION; SET LOCAL idle_in_transaction_session_timeout = {}; {}",
            silence.as_millis(),
            self.settings()
        )
    }

    pub fn end_single(has_succeeded: bool) -> &'static str {
        if has_succeeded { "END" } else { "ABORT" }
    }
}
