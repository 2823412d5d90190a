//! The usual ways to run a statement on a connection, by what is wanted of its result.

use super::connection::Connection;
use super::driver::{RowSink, Rows};
use super::error::{Error, ErrorKind, Result, Warning};
use super::fragment::Fragment;
use super::row::{Row, unreadable};
use super::sql::{Sql, sql};
use super::syntax::Syntax;

impl Connection {
    pub(crate) async fn rows(&mut self, sql: &Sql) -> Result<Vec<Row>> {
        let mut rows = Vec::new();
        let mut keep = |row| {
            rows.push(row);
            Ok(())
        };
        self.stream(sql, &mut keep).await?;
        Ok(rows)
    }

    /// The first column of every row.
    pub(crate) async fn texts<T: FromIterator<String>>(&mut self, sql: &Sql) -> Result<T> {
        Ok(self.rows(sql).await?.iter_mut().map(Row::text).collect())
    }

    pub(crate) async fn optional(&mut self, sql: &Sql) -> Result<Option<Row>> {
        Ok(self.rows(sql).await?.into_iter().next())
    }

    /// As [`Self::optional`], where a query that the server refuses finds nothing.
    pub(crate) async fn optional_unless_refused(&mut self, query: &Sql) -> Result<Option<Row>> {
        match self.optional(query).await {
            Err(error) if !error.is_transient() => Ok(None),
            row => row,
        }
    }

    pub(crate) async fn one(&mut self, sql: &Sql) -> Result<Row> {
        self.optional(sql).await?.ok_or_else(|| unreadable("no row"))
    }

    /// Returns the number of rows matched, whether or not they changed.
    pub(crate) async fn execute(&mut self, sql: &Sql) -> Result<u64> {
        self.run(sql, Rows::Discarded).await
    }

    /// Runs a statement made from the operator's `source`, and returns the number of rows matched.
    /// It fails where the server stored another value than it was given. Switching to a strict
    /// `sql_mode` would do that too, but would also refuse the implicit defaults that some shops
    /// rely on.
    pub(crate) async fn write(&mut self, sql: &Sql, source: &Fragment) -> Result<u64> {
        let written = async {
            let matched = self.execute(sql).await?;
            // A procedure runs in the mode in which it was created.
            if self.is_strict() && !source.has_keyword("IGNORE") && !source.starts_with("CALL") {
                return Ok(matched);
            }
            match self.warnings().await?.into_iter().find(Warning::is_about_a_stored_value) {
                Some(Warning { message, .. }) => Err(Error::new(
                    ErrorKind::BadData,
                    format!("{message}; correct the value, or widen the column"),
                )),
                None => Ok(matched),
            }
        };
        written.await.map_err(|error| error.within(&source.key))
    }

    /// Runs `update`, and inserts the row if there was none.
    pub(crate) async fn upsert(&mut self, update: &Sql, table_and_row: &Sql) -> Result<()> {
        if self.execute(update).await? == 0
            && self.execute(&self.dialect().insert_new(table_and_row)).await? == 0
        {
            self.execute(update).await?;
        }
        Ok(())
    }

    pub(crate) async fn stream(&mut self, sql: &Sql, sink: RowSink<'_>) -> Result<u64> {
        self.run(sql, Rows::Values(sink)).await
    }

    /// The type names of the columns of a query that gives one row.
    pub(crate) async fn types(&mut self, sql: &Sql) -> Result<Vec<String>> {
        let mut types = Vec::new();
        let mut keep = |row: Row| {
            types.extend(row.rest().flatten());
            Ok(())
        };
        self.run(sql, Rows::Types(&mut keep)).await?;
        Ok(types)
    }

    /// Fails as the statement would for its text or for want of a right, but does not run it.
    pub(crate) async fn validate(&mut self, statement: &Sql) -> Result<()> {
        self.describe(statement).await?;
        if self.database().syntax() != Syntax::Postgres {
            return Ok(());
        }
        // PostgreSQL looks at rights only once it has a plan, and cannot plan every statement.
        let plan: Vec<String> =
            match self.texts(&sql!("EXPLAIN VERBOSE {statement}", statement)).await {
                Err(error) if error.kind == ErrorKind::Denied => return Err(error),
                plan => plan.unwrap_or_default(),
            };
        // It looks at the right to a sequence only when it draws a number.
        let draws = plan.iter().flat_map(|step| step.split("nextval('").skip(1));
        for (sequence, _) in draws.filter_map(|rest| rest.split_once("'::regclass)")) {
            let may =
                sql!("SELECT has_sequence_privilege({sequence}, 'USAGE, UPDATE')::int", sequence);
            if !self.one(&may).await?.flag() {
                let problem = format!(
                    "draws numbers from {sequence}, which this user may not; GRANT USAGE ON \
                     SEQUENCE {sequence}"
                );
                return Err(Error::new(ErrorKind::Mismatch, problem));
            }
        }
        Ok(())
    }
}
