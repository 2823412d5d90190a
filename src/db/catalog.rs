//! What the database says about itself and its tables.

use super::connection::Connection;
use super::dialect::flavor;
use super::error::{Error, Result};
use super::row::Row;
use super::schema::{
    Cluster, Column, ColumnType, ForeignKey, Index, Kind, Object, ObjectKind, ServerInfo, Table,
    TableName,
};
use super::session::ServerZone;
use super::sql::{Sql, sql};
use super::syntax::Syntax;

pub(crate) async fn server(connection: &mut Connection) -> Result<ServerInfo> {
    // This opens the session, and only then is MariaDB told from MySQL.
    connection.now().await?;
    let mut row = connection.one(&connection.dialect().server()).await?;
    let (product, version, name) = (row.text(), row.text(), row.text());
    let ServerZone { name: mut zone, is_assumed: is_zone_assumed } =
        connection.server_zone().unwrap_or(ServerZone { name, is_assumed: false });
    if zone.starts_with(|c: char| c.is_ascii_digit()) {
        zone.insert(0, '+');
    }
    let imitator = row.optional().and_then(|comment| flavor::imitator(&version, &comment));
    let product = imitator.map_or(product, Into::into);
    Ok(ServerInfo { product, version, zone, is_zone_assumed, is_untested: imitator.is_some() })
}

/// As [`server`], but fails for one that is too old.
pub(crate) async fn supported_server(connection: &mut Connection) -> Result<ServerInfo> {
    let server = server(connection).await?;
    let Some(needed) = server.outdated() else { return Ok(server) };
    let ServerInfo { product, version, .. } = server;
    let problem = format!("{product} {version} is too old; upgrade to {needed} or later");
    Err(Error::mismatch("database.url", problem))
}

/// The server's settings that would stop a batch, with their values.
pub(crate) async fn write_obstacles(connection: &mut Connection) -> Result<Vec<(String, String)>> {
    let Some(query) = connection.dialect().write_obstacles() else { return Ok(Vec::new()) };
    Ok(connection.rows(&query).await?.iter_mut().map(|row| (row.text(), row.text())).collect())
}

/// Without a schema, those of the default one.
pub(crate) async fn table_names(
    connection: &mut Connection,
    schema: Option<&str>,
) -> Result<Vec<String>> {
    connection.texts(&connection.dialect().tables(schema.map(Into::into))).await
}

/// Reads the tables, views, routines and triggers of the default schema and of `schemas`.
pub(crate) async fn objects(connection: &mut Connection, schemas: &[&str]) -> Result<Vec<Object>> {
    let object = |row: &mut Row| {
        let kind = match row.text().as_str() {
            "view" => ObjectKind::View,
            "routine" => ObjectKind::Routine,
            "trigger" => ObjectKind::Trigger,
            _ => ObjectKind::Table,
        };
        let (name, body) = (row.text(), row.optional().filter(|body| !body.is_empty()));
        Object { kind, name, body, events: row.text() }
    };
    let mut objects = Vec::new();
    for query in connection.dialect().objects(schemas) {
        objects.extend(connection.rows(&query).await?.iter_mut().map(object));
    }
    Ok(objects)
}

/// The cluster that the server is a node of, if its other nodes may take writes too.
pub(crate) async fn cluster_of_writers(connection: &mut Connection) -> Result<Option<Cluster>> {
    let Some(query) = connection.dialect().cluster_of_writers() else { return Ok(None) };
    let settings: Vec<String> = connection.texts(&query).await?;
    let cluster = |setting: &String| match setting.as_str() {
        "wsrep_on" => Cluster::Galera,
        _ => Cluster::GroupReplication,
    };
    Ok(settings.first().map(cluster))
}

pub(crate) async fn exists(connection: &mut Connection, name: &TableName) -> Result<bool> {
    Ok(connection.optional(&connection.dialect().table(name)).await?.is_some())
}

pub(crate) async fn is_readable(connection: &mut Connection, name: &TableName) -> Result<bool> {
    let dialect = connection.dialect();
    match connection.one(&dialect.is_readable(&dialect.quote_table(name))).await {
        Err(error) if error.is_misconfiguration() => Ok(false),
        row => Ok(row?.flag()),
    }
}

pub(crate) async fn has_column(
    connection: &mut Connection,
    name: &TableName,
    column: &str,
) -> Result<bool> {
    let columns: Vec<String> = connection.texts(&connection.dialect().columns(name)).await?;
    Ok(columns.iter().any(|own| own == column))
}

pub(crate) async fn table(connection: &mut Connection, name: &TableName) -> Result<Option<Table>> {
    let query = connection.dialect().table(name);
    let Some(mut row) = connection.optional(&query).await? else { return Ok(None) };
    // The query above may have opened the session, and only then is MariaDB told from MySQL.
    let dialect = connection.dialect();
    let name = TableName { schema: row.optional(), table: row.text() };
    let non_transactional = row.optional();

    let mut columns = Vec::new();
    for mut row in connection.rows(&dialect.columns(&name)).await? {
        let (name, mut of) = (row.text(), dialect.column_type(&row.text()));
        of.collation = row.optional().zip(row.optional());
        columns.push(Column { name, of, scale: row.parse().ok(), comment: row.optional() });
    }

    let mut indexes: Vec<Index> = Vec::new();
    for mut row in connection.rows(&dialect.indexes(&name)).await? {
        let (name, is_unique, is_partial) = (row.text(), row.flag(), row.flag());
        match indexes.last_mut().filter(|index| index.name == name) {
            Some(index) => index.columns.push(row.text()),
            None => indexes.push(Index { name, is_unique, is_partial, columns: vec![row.text()] }),
        }
    }
    Ok(Some(Table { name, non_transactional, columns, indexes }))
}

pub(crate) async fn foreign_keys(
    connection: &mut Connection,
    of: &Table,
) -> Result<Vec<ForeignKey>> {
    let mut rows = connection.rows(&connection.dialect().foreign_keys(&of.name)).await?;
    let keys = rows.iter_mut().map(|row| ForeignKey {
        column: row.text(),
        table: row.text(),
        references: row.optional(),
    });
    Ok(keys.collect())
}

/// A column's commonest values with their counts, for a person to choose from.
pub(crate) async fn common_values(
    connection: &mut Connection,
    table: &Table,
    column: &Column,
) -> Result<Vec<(Option<String>, u64)>> {
    let dialect = connection.dialect();
    let name = Sql::raw(dialect.quote(&column.name));
    let query = sql!(
        "SELECT {text}, COUNT(*) FROM {table} GROUP BY {name} ORDER BY 2 DESC, 1 LIMIT 20",
        text = dialect.text(&name, &column.of),
        table = Sql::raw(dialect.quote_table(&table.name)),
        name,
    );
    connection
        .rows(&query)
        .await?
        .iter_mut()
        .map(|row| Ok((row.optional(), row.parse()?)))
        .collect()
}

/// A column's highest values, as text. It may read the whole table.
pub(crate) async fn highest_values(
    connection: &mut Connection,
    table: &Table,
    column: &Column,
    limit: u64,
) -> Result<Vec<String>> {
    let dialect = connection.dialect();
    let table = Sql::raw(dialect.quote_table(&table.name));
    let name = sql!("{table}.{column}", table, column = Sql::raw(dialect.quote(&column.name)));
    let query = sql!(
        "SELECT {text} FROM {table} WHERE {name} IS NOT NULL ORDER BY {name} DESC LIMIT {limit}",
        text = dialect.text(&name, &column.of),
        table,
        name,
        limit,
    );
    connection.texts(&query).await
}

/// The type of a value that a SQLite column holds, for one whose declaration promises nothing.
pub(crate) async fn stored_type(
    connection: &mut Connection,
    source: &Sql,
    column: &Sql,
) -> Result<Option<ColumnType>> {
    let sample = sql!(
        "SELECT typeof({column}) FROM {source} WHERE {column} IS NOT NULL LIMIT 1",
        column,
        source
    );
    let stored = connection.optional(&sample).await?.map(|mut row| row.text());
    Ok(stored.map(|name| connection.dialect().column_type(&name)))
}

/// The type of an expression, or of a column of a derived table. SQLite cannot tell without a row.
pub(crate) async fn derived_type(
    connection: &mut Connection,
    source: &Sql,
    column: &Sql,
) -> Result<Option<ColumnType>> {
    let types = connection.describe(&sql!("SELECT {column} FROM {source}", column, source)).await?;
    let of = connection.dialect().column_type(types.first().map_or("", String::as_str));
    match (connection.database().syntax(), of.kind) {
        // An expression has no declared type, whatever the driver infers.
        (Syntax::Sqlite, _) => match stored_type(connection, source, column).await {
            // The row on which it fails may be one that never matters.
            Err(error) if !error.is_transient() => Ok(None),
            stored => stored,
        },
        // The driver takes text in a `_bin` collation, which JSON functions give, for bytes.
        (Syntax::MySql, Kind::Binary) => {
            let charset =
                sql!("SELECT CHARSET(MAX({column})) FROM {source} WHERE 1 = 0", column, source);
            let is_text = connection.one(&charset).await?.text() != "binary";
            Ok(Some(if is_text { ColumnType::text() } else { of }))
        }
        _ => Ok(Some(of)),
    }
}
