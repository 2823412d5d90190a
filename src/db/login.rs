//! How a session begins: the choice of a host, the login, and the session's settings.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use super::abandoned::SessionId;
use super::database::Database;
use super::dialect::{Dialect, MARIADB_ROLLING_BACK, Postgres, flavor};
use super::driver::{Driver, Options};
use super::error::{Error, ErrorKind, Result, within_limit};
use super::pooler::{self, Answer, Pooled};
use super::session::{Login, ServerZone, Session};
use super::syntax::Syntax;

impl Database {
    /// Of several hosts it takes the one that accepts writes. A session that only reads makes do
    /// with another while there is none.
    pub(super) async fn open(&self, deadline: Duration) -> Result<Session> {
        let (mut reader, mut errors) = (None, Vec::new());
        let hosts = (0..self.hosts.len()).cycle().skip(self.writer.load(Ordering::Relaxed));
        for host in hosts.take(self.hosts.len()) {
            match self.open_host(host, deadline).await {
                Ok(session) if session.is_writer || self.hosts.len() == 1 => {
                    self.writer.store(host, Ordering::Relaxed);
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
        reader.ok_or_else(|| error.unwrap_or_else(no_host))
    }

    async fn open_host(&self, host: usize, deadline: Duration) -> Result<Session> {
        // Without the box, the library's futures nest too deep for a crate with the default limit.
        let opening = Box::pin(async {
            let started = Instant::now();
            let driver = self.log_in(host).await?;
            self.start(Login { host, took: started.elapsed() }, driver).await
        });
        within_limit(deadline, opening).await.map_err(|error| {
            let text = crate::tls::with_advice(&error);
            if !error.is_misconfiguration() {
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

    /// The server, or a pooler before it, accepts the user.
    pub(super) async fn log_in(&self, host: usize) -> Result<Driver> {
        match self.hosts.get(host).ok_or_else(no_host)? {
            Options::Postgres(options) => pooler::log_in(options).await,
            options => Driver::connect(options).await,
        }
    }

    /// Finds out what the driver has reached, and makes the session's settings.
    pub(super) async fn start(&self, login: Login, mut driver: Driver) -> Result<Session> {
        let (mut dialect, mut server_zone, mut pooled) = (self.presumed_dialect(), None, None);
        match self.hosts.get(login.host).ok_or_else(no_host)? {
            Options::MySql(_) => dialect = mysql_dialect(&mut driver).await?,
            Options::Postgres(options) => {
                let is_pooled = pooler::is_reached_by(&mut driver).await?;
                if is_pooled {
                    driver.close().await;
                    driver = Driver::connect_to_pooler(options).await?;
                }
                let zone = server_zone.insert(postgres_zone(&mut driver).await?);
                pooled = is_pooled.then(|| Pooled::new(self.settings, &zone.name));
            }
            Options::Sqlite(_) => {}
        }
        let (describe, zone) = (dialect.describe_session(), server_zone.as_ref());
        let script = match &pooled {
            Some(pooled) => {
                format!(
                    "{}; {describe}; {}",
                    pooled.begin_single(Answer::Short),
                    Pooled::end_single(true)
                )
            }
            None => {
                let settings = dialect.open_session(self.settings, zone.map(|zone| &*zone.name));
                format!("{settings}; {describe}")
            }
        };
        let mut facts = driver.script(script).await?;
        let id = facts.optional().map(SessionId);
        Ok(Session {
            driver,
            login,
            dialect,
            id: pooled.as_ref().map(Pooled::id).or(id),
            is_strict: facts.flag(),
            is_writer: facts.flag(),
            server_zone: server_zone.map(|zone| ServerZone { name: facts.text(), ..zone }),
            pooled,
            key: self.session_key(),
            offset: None,
            used_at: Instant::now(),
            has_run_xa: false,
        })
    }
}

fn no_host() -> Error {
    Error::mismatch("database.url", "names no host")
}

async fn mysql_dialect(driver: &mut Driver) -> Result<&'static dyn Dialect> {
    let mut row = driver.script("SELECT VERSION(), @@version_comment".into()).await?;
    let dialect: &dyn Dialect = flavor::dialect(&row.text(), &row.text());
    let ask = "SELECT IF(@@innodb_rollback_on_timeout, 1, 0)";
    let rolls_back = dialect.writes_can_refuse_to_wait() && driver.script(ask.into()).await?.flag();
    Ok(if rolls_back { &MARIADB_ROLLING_BACK } else { dialect })
}

/// The driver logs in with the zone UTC, which hides the one that other sessions get. So that is
/// looked up where the server itself would find it. Only a superuser may read the config file, and
/// for other users the log's zone, which `initdb` sets alike, stands in.
async fn postgres_zone(driver: &mut Driver) -> Result<ServerZone> {
    let mut sources = driver.script(Postgres::ZONE_SOURCES.into()).await?;
    let (mut found, may_read_file, of_log) = (sources.optional(), sources.flag(), sources.text());
    if found.is_none() && may_read_file {
        found = driver.script(Postgres::ZONE_IN_FILE.into()).await?.optional();
    }
    Ok(ServerZone { is_assumed: found.is_none(), name: found.unwrap_or(of_log) })
}
