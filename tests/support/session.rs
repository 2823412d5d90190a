//! A plain SQL client in UTC, for which every value is text. It shares no code with the product.

use sqlx::postgres::PgConnectOptions;
use sqlx::{
    AssertSqlSafe, Connection, Executor, MySqlConnection, PgConnection, Row, SqliteConnection,
};

use super::wait;

pub enum Session {
    MySql(MySqlConnection),
    Postgres(PgConnection),
    Sqlite(SqliteConnection),
}

impl Session {
    pub fn open(url: &str) -> Self {
        Self::try_open(url).unwrap()
    }

    pub fn try_open(url: &str) -> sqlx::Result<Self> {
        Ok(match url.split_once(':').unwrap().0 {
            "mysql" => Self::MySql(wait(MySqlConnection::connect(url))?),
            "postgres" => {
                // PgBouncer refuses a login that sets this.
                let options = url.parse::<PgConnectOptions>()?.extra_float_digits(None);
                Self::Postgres(wait(PgConnection::connect_with(&options))?)
            }
            _ => {
                let mut session =
                    Self::Sqlite(wait(SqliteConnection::connect(&format!("{url}?mode=rwc")))?);
                session.run("PRAGMA busy_timeout = 60000; PRAGMA synchronous = OFF");
                session
            }
        })
    }

    /// Runs any number of statements. NULL is given as `NULL`.
    pub fn try_run(&mut self, sql: &str) -> sqlx::Result<Vec<Vec<String>>> {
        macro_rules! cells {
            ($connection:ident) => {{
                let rows = wait($connection.fetch_all(AssertSqlSafe(sql)))?;
                let cells = rows.iter().map(|row| {
                    let cell = |n| row.try_get_unchecked::<Option<String>, _>(n).unwrap();
                    (0..row.len()).map(|n| cell(n).unwrap_or("NULL".into())).collect()
                });
                Ok(cells.collect())
            }};
        }
        match self {
            Self::MySql(connection) => cells!(connection),
            Self::Postgres(connection) => cells!(connection),
            Self::Sqlite(connection) => cells!(connection),
        }
    }

    #[track_caller]
    pub fn run(&mut self, sql: &str) -> Vec<Vec<String>> {
        match self.try_run(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{error}\nin {sql:.600}"),
        }
    }

    /// The result as `a b, c d`.
    #[track_caller]
    pub fn text(&mut self, sql: &str) -> String {
        self.run(sql).iter().map(|row| row.join(" ")).collect::<Vec<_>>().join(", ")
    }
}
