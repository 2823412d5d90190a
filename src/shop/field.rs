//! Finds the tables and columns that the config names, or says what is there instead.

use crate::db::dialect::Dialect;
use crate::db::schema::{ColumnType, Kind, Table, TableName, unquote};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Error, Fragment, Result, catalog};
use crate::spelling;

/// A column or an expression, ready to stand in a statement.
#[derive(Clone)]
pub(super) struct Field {
    pub name: String,
    pub of: ColumnType,
    /// Quoted, and with its table.
    pub sql: Sql,
    pub dialect: &'static dyn Dialect,
}

impl Field {
    pub fn new(dialect: &'static dyn Dialect, table: &Sql, name: &str, of: ColumnType) -> Self {
        let sql = sql!("{table}.{column}", table, column = Sql::raw(dialect.quote(name)));
        Self { name: name.into(), of, sql, dialect }
    }

    /// The same column of a table that goes by `alias`.
    pub fn under(&self, alias: &Sql) -> Self {
        Self::new(self.dialect, alias, &self.name, self.of.clone())
    }

    pub fn text(&self) -> Sql {
        self.dialect.text(&self.sql, &self.of)
    }

    pub fn is_in(&self, keys: &[&str]) -> Sql {
        self.dialect.is_in(&self.sql, &self.of, keys)
    }

    /// The two are compared in this column's type and collation, so that its index serves.
    pub fn equals(&self, other: &Self) -> Sql {
        let other = self.dialect.cast_exactly(&other.sql, &other.of, &self.of);
        sql!("{own} = {other}", own = self.sql, other)
    }
}

pub(super) fn quoted(connection: &Connection, table: &Table) -> Sql {
    Sql::raw(connection.dialect().quote_table(&table.name))
}

pub(super) async fn table(
    connection: &mut Connection,
    key: &str,
    name: &TableName,
) -> Result<Table> {
    if let Some(table) = catalog::table(connection, name).await? {
        return Ok(table);
    }
    let known = catalog::table_names(connection, name.schema.as_deref()).await?;
    let hint = spelling::hint(&name.table, known.iter().filter(|name| !name.contains("lapsed_")));
    let database = connection.database();
    let problem = format!("{database} has no table {name} that this user may see; {hint}");
    Err(Error::mismatch(key, problem))
}

pub(super) async fn written_table(
    connection: &mut Connection,
    key: &str,
    name: &TableName,
) -> Result<Table> {
    let table = table(connection, key, name).await?;
    require_transactions(connection, key, table)
}

pub(super) fn require_transactions(
    connection: &Connection,
    key: &str,
    table: Table,
) -> Result<Table> {
    let name = &table.name;
    let problem = match table.non_transactional.as_deref() {
        None => return Ok(table),
        Some(kind @ ("view" | "foreign table")) => {
            format!("{name} is a {kind}, whose rows cannot be locked; name the table behind it")
        }
        Some(engine) => format!(
            "{name} uses {engine}, which has no transactions, so a close could be left half done; \
             convert it with ALTER TABLE {} ENGINE = InnoDB",
            connection.dialect().quote_table(name)
        ),
    };
    Err(Error::mismatch(key, problem))
}

pub(super) fn missing_column(key: &str, table: &Table, name: &str) -> Error {
    let hint = spelling::hint(name, table.columns.iter().map(|column| &column.name));
    Error::mismatch(key, format!("{} has no column {name}; {hint}", table.name))
}

pub(super) async fn column(
    connection: &mut Connection,
    key: &str,
    table: &Table,
    name: &str,
) -> Result<Field> {
    let column = table.column(name).ok_or_else(|| missing_column(key, table, name))?;
    let source = quoted(connection, table);
    let mut field = Field::new(connection.dialect(), &source, &column.name, column.of.clone());
    if field.of.kind == Kind::Dynamic {
        field.of = catalog::stored_type(connection, &source, &field.sql)
            .await?
            .unwrap_or_else(ColumnType::text);
    }
    Ok(field)
}

/// A column of the table, or an expression over its columns. That is taken to be of the `usual` type
/// if nothing shows its own.
pub(super) async fn value(
    connection: &mut Connection,
    table: &Table,
    source: &Fragment,
    usual: ColumnType,
) -> Result<Field> {
    let name = unquote(&source.text());
    if table.column(&name).is_some() || name.chars().all(|c| c.is_alphanumeric() || c == '_') {
        return column(connection, &source.key, table, &name).await;
    }
    let sql = sql!("({expression})", expression = Sql::raw(source.text()));
    let (table, blame) =
        (quoted(connection, table), |error: Error| error.blaming(&source.key, "correct the SQL"));
    // Only an aggregate gives a row where there is none.
    let of_no_row = sql!(
        "SELECT 1 FROM (SELECT {sql} AS lapsed_value FROM {table} WHERE 1 = 0) lapsed_values",
        sql,
        table
    );
    if connection.optional(&of_no_row).await.map_err(blame)?.is_some() {
        let problem =
            "sums up several rows; write a value of one row, or a subquery in parentheses";
        return Err(Error::mismatch(&source.key, problem));
    }
    let of = catalog::derived_type(connection, &table, &sql).await.map_err(blame)?.unwrap_or(usual);
    Ok(Field { name: source.on_one_line(), of, sql, dialect: connection.dialect() })
}

pub(super) fn require_exact(key: &str, Field { name, of, .. }: &Field) -> Result<()> {
    let problem = || format!("{name} is a {}; name an integer, text, uuid or date column", of.name);
    if of.can_be_key() { Ok(()) } else { Err(Error::mismatch(key, problem())) }
}
