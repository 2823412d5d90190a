//! Tests on the shop's data whether one column points at another.

use std::collections::HashSet;
use std::fmt;

use super::schema::{ColumnId, Schema};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result};

const SAMPLE: u64 = 200;

/// The better evidence is the greater.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum JoinTest {
    AllNull,
    /// Fewer than half of the values are found.
    Fails {
        found: usize,
        of: usize,
    },
    /// The table is empty, or may not be read.
    Untested,
    Holds {
        percent: usize,
        of: usize,
    },
}

impl JoinTest {
    pub async fn run(
        connection: &mut Connection,
        schema: &Schema,
        from: ColumnId,
        to: ColumnId,
    ) -> Result<Self> {
        match Self::count(connection, schema, from, to).await {
            Err(error) if !error.is_transient() => Ok(Self::Untested),
            tested => tested,
        }
    }

    async fn count(
        connection: &mut Connection,
        schema: &Schema,
        from: ColumnId,
        to: ColumnId,
    ) -> Result<Self> {
        let dialect = connection.dialect();
        let [(table, column, of), (other, key, key_type)] = [from, to].map(|id| {
            let table = Sql::raw(dialect.quote_table(&schema.tables[id.0].name));
            (table, Sql::raw(dialect.quote(&schema.column(id).name)), &schema.column(id).of)
        });
        let sample = sql!(
            "SELECT {text} FROM {table} WHERE {column} IS NOT NULL LIMIT {count}",
            text = dialect.text(&column, of),
            table,
            column,
            count = SAMPLE,
        );
        let mut values: HashSet<String> = connection.texts(&sample).await?;
        // Many shops write these for none.
        values.retain(|value| !matches!(value.as_str(), "" | "0"));
        if values.is_empty() {
            let has_rows =
                connection.optional(&sql!("SELECT 1 FROM {table} LIMIT 1", table)).await?.is_some();
            return Ok(if has_rows { Self::AllNull } else { Self::Untested });
        }
        let chosen =
            dialect.is_in(&key, key_type, &Vec::from_iter(values.iter().map(String::as_str)));
        let count =
            sql!("SELECT COUNT(DISTINCT {key}) FROM {other} WHERE {chosen}", key, other, chosen);
        let (found, of): (usize, _) = (connection.one(&count).await?.parse()?, values.len());
        Ok(if found * 2 < of {
            Self::Fails { found, of }
        } else {
            Self::Holds { percent: found * 100 / of, of }
        })
    }

    pub fn is_refuted(self) -> bool {
        self < Self::Untested
    }
}

impl fmt::Display for JoinTest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AllNull => f.write_str("no row has a value there"),
            Self::Fails { found, of } => write!(f, "only {found} of {of} sampled values are found"),
            Self::Untested => f.write_str("there are no rows to test that on"),
            Self::Holds { percent, of } => write!(f, "{percent}% of {of} sampled values are found"),
        }
    }
}
