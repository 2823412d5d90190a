//! A client as fast as a shop's own would be: prepared statements, and no other thread in the way.

use sqlx::{AssertSqlSafe, Connection, Executor, MySqlConnection, PgConnection, Row};
use tokio::runtime::{Builder, Runtime};

enum Link {
    MySql(MySqlConnection),
    Postgres(PgConnection),
}

pub struct Client {
    link: Link,
    runtime: Runtime,
}

impl Client {
    pub fn new(url: &str) -> Self {
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let link = match url.starts_with("mysql") {
            true => Link::MySql(runtime.block_on(MySqlConnection::connect(url)).unwrap()),
            false => Link::Postgres(runtime.block_on(PgConnection::connect(url)).unwrap()),
        };
        Self { link, runtime }
    }

    /// `$1` and `$2` stand for the values, in that order.
    pub fn prepared(&mut self, sql: &'static str, values: &[i64]) -> Vec<Vec<i64>> {
        macro_rules! numbers {
            ($connection:ident, $sql:expr) => {{
                let query = values.iter().fold(sqlx::query($sql), |query, value| query.bind(value));
                let rows = self.runtime.block_on(query.fetch_all($connection)).unwrap();
                rows.iter().map(|row| (0..row.len()).map(|n| row.get(n)).collect()).collect()
            }};
        }
        match &mut self.link {
            Link::MySql(connection) => {
                numbers!(connection, AssertSqlSafe(sql.replace("$1", "?").replace("$2", "?")))
            }
            Link::Postgres(connection) => numbers!(connection, sql),
        }
    }

    pub fn plain(&mut self, sql: &str) -> sqlx::Result<()> {
        match &mut self.link {
            Link::MySql(connection) => {
                self.runtime.block_on(connection.execute(AssertSqlSafe(sql))).map(drop)
            }
            Link::Postgres(connection) => {
                self.runtime.block_on(connection.execute(AssertSqlSafe(sql))).map(drop)
            }
        }
    }
}
