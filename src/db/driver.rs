//! The three sqlx drivers behind one interface. sqlx's own `Any` driver misreads too many types.

use futures_util::TryStreamExt;
use sqlx::mysql::{MySqlConnectOptions, MySqlRow};
use sqlx::postgres::{PgConnectOptions, PgRow};
use sqlx::sqlite::{SqliteConnectOptions, SqliteRow};
use sqlx::{
    AssertSqlSafe, Column, ConnectOptions, Connection, Either, Executor, MySqlConnection,
    PgConnection, Row as _, SqlSafeStr, SqliteConnection, Statement, TypeInfo,
};
use tokio::sync::Notify;

use super::error::{Result, Warning};
use super::row::Row;
use super::sql::Param;

/// It is not `Debug`, since sqlx's options print their password.
#[derive(Clone)]
pub(crate) enum Options {
    MySql(Box<MySqlConnectOptions>),
    Postgres(Box<PgConnectOptions>),
    Sqlite(Box<SqliteConnectOptions>),
}

pub(crate) enum Driver {
    MySql(MySqlConnection),
    Postgres(PgConnection),
    /// It names no prepared statement, and so keeps none.
    PooledPostgres(PgConnection),
    Sqlite(SqliteConnection),
}

pub(crate) type RowSink<'a> = &'a mut (dyn FnMut(Row) -> Result<()> + Send);

/// What becomes of a statement's rows.
pub(crate) enum Rows<'a> {
    /// They are not decoded, so the operator's SQL may select columns of any type.
    Discarded,
    Values(RowSink<'a>),
    /// A cell that cannot be decoded is NULL, so that one such row does not fail them all.
    ReadableValues(RowSink<'a>),
    /// Each cell is the name of its column's type.
    Types(RowSink<'a>),
}

/// Runs the same code on whichever connection this is.
macro_rules! each {
    ($driver:expr, $connection:ident => $body:expr) => {
        match $driver {
            Driver::MySql($connection) => $body,
            Driver::Postgres($connection) | Driver::PooledPostgres($connection) => $body,
            Driver::Sqlite($connection) => $body,
        }
    };
}

impl Driver {
    pub async fn connect(options: &Options) -> Result<Self> {
        Ok(match options {
            Options::MySql(options) => Self::MySql(options.connect().await?),
            Options::Postgres(options) => Self::Postgres(options.connect().await?),
            Options::Sqlite(options) => Self::Sqlite(options.connect().await?),
        })
    }

    pub async fn connect_to_pooler(options: &PgConnectOptions) -> Result<Self> {
        Ok(Self::PooledPostgres(options.clone().statement_cache_capacity(0).connect().await?))
    }

    /// Closes the session properly, so that the server does not log an aborted connection.
    pub async fn close(self) {
        let _ = each!(self, connection => connection.close().await);
    }

    pub async fn ping(&mut self) -> Result<()> {
        Ok(each!(self, connection => connection.ping().await)?)
    }

    /// Runs statements without preparing them, and returns the last row, which is empty if none
    /// came.
    pub async fn script(&mut self, text: String) -> Result<Row> {
        Ok(Row::new(each!(self, connection => {
            let rows = connection.fetch_all(AssertSqlSafe(text)).await?;
            let cells = rows.last().into_iter().flat_map(|row| {
                (0..row.len()).map(|index| row.try_get_unchecked(index).ok().flatten())
            });
            cells.collect()
        })))
    }

    /// What the last statement left, without its notes. MySQL cannot prepare this question.
    pub async fn warnings(&mut self) -> Result<Vec<Warning>> {
        let Self::MySql(connection) = self else { return Ok(Vec::new()) };
        let mut warnings = Vec::new();
        for row in connection.fetch_all("SHOW WARNINGS").await? {
            if row.try_get_unchecked::<&str, _>(0)? != "Note" {
                let (code, message) = (row.try_get_unchecked(1)?, row.try_get_unchecked(2)?);
                warnings.push(Warning { code, message });
            }
        }
        Ok(warnings)
    }

    /// Prepares a statement without running it, and returns its columns' type names.
    pub async fn describe(&mut self, text: String) -> Result<Vec<String>> {
        Ok(each!(self, connection => {
            let statement = connection.prepare(AssertSqlSafe(text).into_sql_str()).await?;
            // PostgreSQL would reuse the parameter types that it guessed here.
            connection.clear_cached_statements().await?;
            statement.columns().iter().map(|c| c.type_info().name().to_lowercase()).collect()
        }))
    }

    /// Hands over each row as it arrives, and returns the number of rows that a write matched.
    pub async fn run(
        &mut self,
        text: String,
        params: &[&Param],
        mut rows: Rows<'_>,
        has_heard: &Notify,
    ) -> Result<u64> {
        let is_cached = match self {
            // SQLite's driver remembers a cached statement's column types.
            Self::Sqlite(_) => !matches!(rows, Rows::Types(_)),
            // Otherwise the driver loses an unnamed statement when it looks a type up.
            Self::PooledPostgres(_) => false,
            _ => true,
        };
        macro_rules! run {
            ($connection:ident, $cell:ident, $query:ident, { $($param:pat => $bound:expr,)* }) => {{
                let mut $query = sqlx::query(AssertSqlSafe(text)).persistent(is_cached);
                for param in params {
                    $query = match param {
                        Param::Text(text) => $query.bind(text),
                        Param::Int(number) => $query.bind(number),
                        Param::Wall(wall) => $query.bind(wall),
                        $($param => $bound,)*
                    };
                }
                let (mut results, mut matched) = ($connection.fetch_many($query), 0);
                while let Some(result) = results.try_next().await? {
                    has_heard.notify_one();
                    // SQLite's rows can come without a pause in which to renew the lock.
                    tokio::task::coop::consume_budget().await;
                    match (result, &mut rows) {
                        (Either::Left(done), _) => matched += done.rows_affected(),
                        (Either::Right(_), Rows::Discarded) => {}
                        (Either::Right(row), Rows::Values(sink)) => {
                            let cells = (0..row.len()).map(|index| $cell(&row, index));
                            sink(Row::new(cells.collect::<sqlx::Result<_>>()?))?;
                        }
                        (Either::Right(row), Rows::ReadableValues(sink)) => {
                            let cells = (0..row.len()).map(|index| $cell(&row, index).ok().flatten());
                            sink(Row::new(cells.collect()))?;
                        }
                        (Either::Right(row), Rows::Types(sink)) => {
                            let types = row.columns().iter().map(|column| column.type_info().name());
                            sink(Row::new(types.map(|name| Some(name.into())).collect()))?;
                        }
                    }
                }
                Ok(matched)
            }};
        }
        // A parameter that a dialect never makes is left unbound, for the server to refuse.
        match self {
            Self::MySql(connection) => run!(connection, mysql_cell, query, {
                Param::Unsigned(number) => query.bind(number),
                Param::Instant(instant) => query.bind(instant.naive_local()),
                Param::Texts(_) | Param::Ints(_) => query,
            }),
            Self::Postgres(connection) | Self::PooledPostgres(connection) => {
                run!(connection, postgres_cell, query, {
                    Param::Instant(instant) => query.bind(instant),
                    Param::Texts(texts) => query.bind(texts),
                    Param::Ints(numbers) => query.bind(numbers),
                    Param::Unsigned(_) => query,
                })
            }
            Self::Sqlite(connection) => run!(connection, sqlite_cell, query, {
                Param::Unsigned(_) | Param::Instant(_) | Param::Texts(_) | Param::Ints(_) => query,
            }),
        }
    }
}

type Cell = sqlx::Result<Option<String>>;

fn written<T: ToString>(value: sqlx::Result<Option<T>>) -> Cell {
    Ok(value?.map(|value| value.to_string()))
}

fn mysql_cell(row: &MySqlRow, index: usize) -> Cell {
    match row.try_column(index)?.type_info().name() {
        name if name.ends_with("INT UNSIGNED") => written::<u64>(row.try_get_unchecked(index)),
        name if name.ends_with("INT") || name == "BOOLEAN" => {
            written::<i64>(row.try_get_unchecked(index))
        }
        "FLOAT" | "DOUBLE" => written::<f64>(row.try_get_unchecked(index)),
        _ => row.try_get_unchecked(index),
    }
}

fn postgres_cell(row: &PgRow, index: usize) -> Cell {
    match row.try_column(index)?.type_info().name() {
        "INT2" | "INT4" | "INT8" => written::<i64>(row.try_get_unchecked(index)),
        _ => row.try_get(index),
    }
}

fn sqlite_cell(row: &SqliteRow, index: usize) -> Cell {
    row.try_get_unchecked(index)
}
