//! Where the database is, and what its connections share.

use std::fmt;
use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rustix::fs::{Access, access};
use sqlx::ConnectOptions;
use sqlx::mysql::MySqlConnectOptions;
use sqlx::postgres::PgConnectOptions;
use sqlx::sqlite::SqliteConnectOptions;
use tokio::sync::Notify;

use super::abandoned::Abandoned;
use super::dialect::{Capabilities, Dialect, MYSQL, Postgres, SessionSettings, Sqlite};
use super::driver::Options;
use super::error::{Error, ErrorKind, Result};
use super::location::Location;
use super::pool::Pool;
use super::session::SessionKey;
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
    pub(super) hosts: Arc<Vec<Options>>,
    /// The index of the host that last accepted writes.
    pub(super) writer: Arc<AtomicUsize>,
    /// The server and the database, without credentials.
    label: Arc<str>,
    pub(super) abandoned: Abandoned,
    pub(crate) table_prefix: Arc<str>,
    pub(crate) settings: SessionSettings,
    /// Without a pool, each connection keeps its session to itself.
    pub(crate) pool: Option<Pool>,
    /// With this, a call that stays silent is looked into, and this is notified if it has been cut off.
    pub(crate) cuts: Option<Arc<Notify>>,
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
        // PgBouncer refuses a login that sets this.
        let postgres = |url| {
            Ok(Options::Postgres(Box::new(
                PgConnectOptions::from_url(url)?.extra_float_digits(None),
            )))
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
            cuts: None,
            jdbc_zone: location.jdbc_zone(),
        })
    }

    /// The same database, in sessions that the server itself keeps from writing. Those may be spread
    /// over several servers, so no cut can be proved.
    pub(crate) fn read_only(&self) -> Self {
        let settings = SessionSettings { read_only: true, ..self.settings };
        Self { settings, cuts: None, ..self.clone() }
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
