//! How a session begins: the choice of a host, the login, and the session's settings.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::abandoned::SessionId;
use super::database::Database;
use super::dialect::{MARIADB_ROLLING_BACK, flavor};
use super::driver::{Driver, Options};
use super::error::{Error, ErrorKind, Result, within_limit};
use super::session::Session;
use super::syntax::Syntax;

impl Database {
    /// Of several hosts it takes the one that accepts writes. A session that only reads makes do
    /// with another while there is none.
    pub(super) async fn open(&self, deadline: Duration) -> Result<Session> {
        let (mut reader, mut errors) = (None, Vec::new());
        let hosts = self.hosts.iter().enumerate().cycle().skip(self.writer.load(Ordering::Relaxed));
        for (place, host) in hosts.take(self.hosts.len()) {
            match self.open_host(host, deadline).await {
                Ok(session) if session.is_writer || self.hosts.len() == 1 => {
                    self.writer.store(place, Ordering::Relaxed);
                    return Ok(session);
                }
                Ok(session) if self.settings.read_only && reader.is_none() => {
                    reader = Some(session)
                }
                Ok(session) => {
                    session.driver.close().await;
                    let problem = format!("cannot reach a host of {self} that accepts writes");
                    errors.push(Error::new(ErrorKind::Unavailable, problem));
                }
                Err(error) => errors.push(error),
            }
        }
        // A login is known to be wrong only once every host has refused it.
        let error = errors.into_iter().min_by_key(Error::is_misconfiguration);
        reader.ok_or_else(|| {
            error.unwrap_or_else(|| Error::mismatch("database.url", "names no host"))
        })
    }

    async fn open_host(&self, host: &Options, deadline: Duration) -> Result<Session> {
        within_limit(deadline, self.handshake(host)).await.map_err(|error| {
            let text = crate::tls::with_advice(&error);
            if text.contains("unsupported startup parameter") {
                behind_pooler()
            } else if !error.is_misconfiguration() {
                // A server that turns clients away for now says so in many ways, often with no code.
                Error::new(ErrorKind::Unavailable, format!("cannot reach {self}: {text}"))
            } else if text.starts_with("database.url") {
                error
            } else {
                let fix = match self.syntax() {
                    Syntax::Sqlite => {
                        "check the path and its permissions; `lapsed migrate` can create the orders' file, but no other"
                    }
                    _ => "check the URL, the user and the password",
                };
                Error::mismatch("database.url", format!("cannot open {self}: {text}; {fix}"))
            }
        })
    }

    async fn handshake(&self, host: &Options) -> Result<Session> {
        let mut driver = Driver::connect(host).await?;
        let mut dialect = self.presumed_dialect();
        match self.syntax() {
            Syntax::MySql => {
                let mut row = driver.script("SELECT VERSION(), @@version_comment".into()).await?;
                dialect = flavor::dialect(&row.text(), &row.text());
                let ask = "SELECT IF(@@innodb_rollback_on_timeout, 1, 0)";
                if dialect.writes_can_refuse_to_wait() && driver.script(ask.into()).await?.flag() {
                    dialect = &MARIADB_ROLLING_BACK;
                }
            }
            Syntax::Postgres => {
                // A pooler refuses or drops the setting that was sent with the login.
                let ask = "SELECT current_setting('lapsed.direct', true)";
                if driver.script(ask.into()).await?.text() != "on" {
                    return Err(behind_pooler());
                }
            }
            Syntax::Sqlite => {}
        }
        let settings = dialect.open_session(self.settings);
        let mut facts =
            driver.script(format!("{settings}; {}", dialect.describe_session())).await?;
        Ok(Session {
            driver,
            dialect,
            id: facts.optional().map(SessionId),
            is_strict: facts.flag(),
            is_writer: facts.flag(),
            key: self.session_key(),
            offset: None,
            used_at: Instant::now(),
            has_run_xa: false,
        })
    }
}

/// In transaction mode, sessions are shared: settings leak, and clients run each other's statements.
fn behind_pooler() -> Error {
    Error::mismatch(
        "database.url",
        "leads to a connection pooler such as PgBouncer, and lapsed needs sessions of its own; \
         point it at PostgreSQL's own port",
    )
}
