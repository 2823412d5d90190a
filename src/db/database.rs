//! Where the database is, and how a session with it begins.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;

use super::abandoned::{self, Abandoned, SessionId};
use super::dialect::{
    Capabilities, Dialect, MARIADB_ROLLING_BACK, MYSQL, Postgres, SessionSettings, Sqlite, flavor,
};
use super::driver::{Driver, Options, Rows};
use super::error::{Error, ErrorKind, Result, within_limit};
use super::location::Location;
use super::pool::Pool;
use super::row::Row;
use super::session::{Session, SessionKey};
use super::syntax::Syntax;
use crate::zone::Zone;

/// One value for each kind of database, such as a migration's script.
pub(crate) struct ByDialect<T> {
    pub mysql: T,
    pub postgres: T,
    pub sqlite: T,
}

/// A MySQL, MariaDB, PostgreSQL or SQLite database. It is only an address: cheap to clone, and
/// connected to by whatever uses it.
#[derive(Clone)]
pub struct Database {
    /// The options for each host. There is at least one.
    hosts: Arc<Vec<Options>>,
    /// The index of the host that last accepted writes.
    writer: Arc<AtomicUsize>,
    /// The server and the database, without credentials.
    label: Arc<str>,
    pub(super) abandoned: Abandoned,
    pub(crate) table_prefix: Arc<str>,
    pub(crate) settings: SessionSettings,
    /// Without a pool, each connection keeps its session to itself.
    pub(crate) pool: Option<Pool>,
    pub(crate) jdbc_zone: Option<Zone>,
}

impl Database {
    /// Reads a `mysql://`, `mariadb://`, `postgres://`, `postgresql://`, `sqlite:` or JDBC URL.
    ///
    /// # Errors
    /// If the URL is none of those. Nothing is connected yet.
    pub fn new(url: &str) -> Result<Self, Error> {
        let location = Location::parse(url);
        Self::at(&location.map_err(|problem| Error::new(ErrorKind::Mismatch, problem))?)
    }

    pub(crate) fn at(location: &Location) -> Result<Self> {
        // Left alone, sqlx changes what the operator's `||` and NOW() mean.
        let mysql = |url| {
            let options = MySqlConnectOptions::from_url(url)?.pipes_as_concat(false);
            Ok(Options::MySql(Box::new(options.no_engine_substitution(false).timezone(None))))
        };
        let postgres = |url| {
            let options = PgConnectOptions::from_url(url)?.application_name("lapsed");
            Ok(Options::Postgres(Box::new(options.options([("lapsed.direct", "on")]))))
        };
        let hosts = match location {
            Location::MySql(urls) => urls.iter().map(mysql).collect::<Result<_>>()?,
            Location::Postgres(urls) => urls.iter().map(postgres).collect::<Result<_>>()?,
            Location::Sqlite(path) => {
                vec![Options::Sqlite(Box::new(SqliteConnectOptions::new().filename(path)))]
            }
        };
        Ok(Self {
            hosts: Arc::new(hosts),
            writer: Arc::default(),
            label: location.label().into(),
            abandoned: Abandoned::default(),
            table_prefix: "".into(),
            settings: SessionSettings::default(),
            pool: None,
            jdbc_zone: location.jdbc_zone(),
        })
    }

    /// The same database, in sessions that the server itself keeps from writing.
    pub(crate) fn read_only(&self) -> Self {
        Self { settings: SessionSettings { read_only: true, ..self.settings }, ..self.clone() }
    }

    /// The same database with a pool: its own, or else a new one of `limit` sessions.
    pub(crate) fn pooled(&self, limit: usize) -> Self {
        Self { pool: Some(self.pool_or_new(limit)), ..self.clone() }
    }

    pub(super) fn pool_or_new(&self, limit: usize) -> Pool {
        self.pool.clone().unwrap_or_else(|| Pool::new(limit, self.capabilities()))
    }

    pub(super) fn session_key(&self) -> SessionKey {
        SessionKey { hosts: self.hosts.clone(), settings: self.settings }
    }

    /// The same database, whose SQLite file is created if it is missing. That is not the default, so
    /// that a misspelt path is an error.
    pub(crate) fn creating_file(mut self) -> Self {
        if let [Options::Sqlite(options)] = Arc::make_mut(&mut self.hosts).as_mut_slice() {
            **options = options.clone().create_if_missing(true);
        }
        self
    }

    /// SQLite compiles a write to a file that it could open only for reading.
    pub(crate) fn unwritable_file(&self) -> Option<&Path> {
        let [Options::Sqlite(options)] = self.hosts.as_slice() else { return None };
        let file = options.get_filename();
        let directory =
            file.parent().map(|parent| if parent == "" { ".".as_ref() } else { parent });
        [file].into_iter().chain(directory).find(|path| access(*path, Access::WRITE_OK).is_err())
    }

    pub(crate) fn syntax(&self) -> Syntax {
        match self.hosts.first() {
            Some(Options::MySql(_)) => Syntax::MySql,
            Some(Options::Postgres(_)) => Syntax::Postgres,
            _ => Syntax::Sqlite,
        }
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities::of(self.syntax())
    }

    pub(crate) fn choose<T>(&self, values: ByDialect<T>) -> T {
        match self.syntax() {
            Syntax::MySql => values.mysql,
            Syntax::Postgres => values.postgres,
            Syntax::Sqlite => values.sqlite,
        }
    }

    pub(super) fn presumed_dialect(&self) -> &'static dyn Dialect {
        self.choose(ByDialect::<&dyn Dialect> {
            mysql: &MYSQL,
            postgres: &Postgres,
            sqlite: &Sqlite,
        })
    }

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

impl Database {
    /// Returns how many were still at work, which tells a slow statement from a silent server.
    pub(crate) async fn end_abandoned_sessions(&self) -> usize {
        let mut working = 0;
        let ending = async {
            for (session, _) in self.abandoned.take() {
                working += usize::from(self.end(&session).await.unwrap_or(false));
            }
        };
        let _ = tokio::time::timeout(abandoned::DEADLINE, ending).await;
        working
    }

    async fn end(&self, SessionId(id): &SessionId) -> Result<bool> {
        let mut other = self.open(abandoned::DEADLINE).await?;
        let (dialect, mut found) = (other.dialect, None);
        let query = dialect.find_session(id);
        let (text, params) = query.render("", |text, n, param| dialect.mark(text, n, param));
        let mut keep = |mut row: Row| {
            found = Some((row.parse()?, row.flag()));
            Ok(())
        };
        other.driver.run(text, &params, Rows::Values(&mut keep)).await?;
        if let Some((number, _)) = found {
            other.driver.script(dialect.end_session(number)).await?;
        }
        other.driver.close().await;
        Ok(found.is_some_and(|(_, is_working)| is_working))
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

impl fmt::Display for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.label)
    }
}

impl fmt::Debug for Database {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Database").field(&self.label).finish()
    }
}
