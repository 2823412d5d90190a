//! What the database says about itself and its tables.

use std::fmt;

use super::connection::Connection;
use super::dialect::Expressions;
use super::error::Result;
use super::row::Row;
use super::sql::{Sql, sql};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    Integer,
    Unsigned,
    Decimal,
    Text,
    Uuid,
    Binary,
    Bit,
    /// A time without a zone.
    WallTime {
        has_fraction: bool,
    },
    Instant {
        has_fraction: bool,
    },
    /// A SQLite column whose declaration does not say what it holds.
    Dynamic,
    Other,
}

impl Kind {
    pub fn is_integer(self) -> bool {
        matches!(self, Self::Integer | Self::Unsigned)
    }

    pub fn is_number(self) -> bool {
        self.is_integer() || self == Self::Decimal
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ColumnType {
    pub kind: Kind,
    /// As the database writes it.
    pub name: String,
    /// MySQL's character set and collation.
    pub collation: Option<(String, String)>,
}

impl ColumnType {
    pub fn new(kind: Kind, name: &str) -> Self {
        Self { kind, name: name.into(), collation: None }
    }

    pub fn text() -> Self {
        Self::new(Kind::Text, "text")
    }

    pub fn integer() -> Self {
        Self::new(Kind::Integer, "bigint")
    }

    /// Whether a value, written as text, finds exactly its row again.
    pub fn can_be_key(&self) -> bool {
        match self.kind {
            Kind::Integer | Kind::Unsigned | Kind::Text | Kind::Uuid | Kind::Binary => true,
            Kind::Decimal => self.name.starts_with("dec") || self.name.starts_with("num"),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct TableName {
    pub schema: Option<String>,
    pub table: String,
}

impl TableName {
    /// Reads `table` or `schema.table`.
    pub fn parse(text: &str) -> Self {
        match text.split_once('.') {
            Some((schema, table)) => Self { schema: Some(unquote(schema)), table: unquote(table) },
            None => Self { schema: None, table: unquote(text) },
        }
    }

    pub(crate) fn quoted(&self, dialect: &(impl Expressions + ?Sized)) -> String {
        let parts = self.schema.iter().chain([&self.table]);
        parts.map(|part| dialect.quote(part)).collect::<Vec<_>>().join(".")
    }
}

/// People copy names from SQL with their quotes on.
pub(crate) fn unquote(name: &str) -> String {
    let name = name.trim();
    let inner = ['`', '"'].iter().find_map(|quote| name.strip_prefix(*quote)?.strip_suffix(*quote));
    inner.unwrap_or(name).into()
}

impl fmt::Display for TableName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.schema {
            Some(schema) => write!(f, "{schema}.{}", self.table),
            None => f.write_str(&self.table),
        }
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Column {
    pub name: String,
    pub of: ColumnType,
    /// The decimal places to which the server rounds what it stores here, if it does.
    pub scale: Option<u32>,
}

#[derive(Clone, Debug)]
pub(crate) struct Index {
    pub name: String,
    pub is_unique: bool,
    pub is_partial: bool,
    pub columns: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// As the database spells it, with a schema only where that is not the default one.
    pub name: TableName,
    /// Its engine or kind, where that has no transactions.
    pub non_transactional: Option<String>,
    pub columns: Vec<Column>,
    /// The primary key comes first.
    pub indexes: Vec<Index>,
}

impl Table {
    pub fn column(&self, name: &str) -> Option<&Column> {
        let exact = self.columns.iter().find(|column| column.name == name);
        exact.or_else(|| self.columns.iter().find(|column| column.name.eq_ignore_ascii_case(name)))
    }

    /// The index that makes this one column unique.
    pub fn unique_index(&self, column: &str) -> Option<&Index> {
        self.indexes.iter().find(|i| i.is_unique && !i.is_partial && i.columns == [column])
    }

    pub fn has_index_on(&self, column: &str) -> bool {
        self.indexes.iter().any(|index| index.columns.first().is_some_and(|first| first == column))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ForeignKey {
    pub column: String,
    pub table: String,
    /// Absent where it is that table's primary key, unnamed.
    pub references: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Cluster {
    Galera,
    GroupReplication,
}

/// A named thing that SQL can reach.
pub(crate) struct Object {
    pub kind: ObjectKind,
    /// A trigger goes by the name of its table.
    pub name: String,
    /// Its SQL, unless it has none or this user may not read it.
    pub body: Option<String>,
    /// The events that fire a trigger, such as `INSERT UPDATE`.
    pub events: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ObjectKind {
    Table,
    View,
    Routine,
    Trigger,
}

#[derive(Clone, Debug)]
pub(crate) struct Server {
    pub product: String,
    pub version: String,
    pub zone: String,
    /// This user cannot read the server's zone, and `zone` is that of its log.
    pub is_zone_assumed: bool,
}

impl Server {
    /// The oldest version that will do, if this one is older.
    pub fn outdated(&self) -> Option<&'static str> {
        let (needed, name) = match self.product.as_str() {
            "MySQL" => ([8, 0], "8.0"),
            "MariaDB" => ([10, 6], "10.6"),
            "PostgreSQL" => ([13, 0], "13"),
            _ => return None,
        };
        let parts = self.version.split(|c: char| !c.is_ascii_digit());
        let found: Vec<u32> = parts.map_while(|part| part.parse().ok()).chain([0]).collect();
        (found.as_slice() < needed.as_slice()).then_some(name)
    }
}

pub(crate) async fn server(connection: &mut Connection) -> Result<Server> {
    // Opens the session, which settles the dialect.
    connection.now().await?;
    let mut row = connection.one(&connection.dialect().server()).await?;
    let (product, version, mut zone) = (row.text(), row.text(), row.text());
    if zone.starts_with(|c: char| c.is_ascii_digit()) {
        zone.insert(0, '+');
    }
    Ok(Server { product, version, zone, is_zone_assumed: row.flag() })
}

/// The server's settings that would stop a batch, with their values.
pub(crate) async fn write_obstacles(connection: &mut Connection) -> Result<Vec<(String, String)>> {
    let Some(query) = connection.dialect().write_obstacles() else { return Ok(Vec::new()) };
    Ok(connection.rows(&query).await?.iter_mut().map(|row| (row.text(), row.text())).collect())
}

pub(crate) async fn table_names(connection: &mut Connection) -> Result<Vec<String>> {
    connection.texts(&connection.dialect().tables()).await
}

/// Those of the default schema, and at least those of `schemas`.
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

pub(crate) async fn table(connection: &mut Connection, name: &TableName) -> Result<Option<Table>> {
    let query = connection.dialect().table(name);
    let Some(mut row) = connection.optional(&query).await? else { return Ok(None) };
    // Only now, since that may have opened the session, which settles the dialect.
    let dialect = connection.dialect();
    let name = TableName { schema: row.optional(), table: row.text() };
    let non_transactional = row.optional();

    let mut columns = Vec::new();
    for mut row in connection.rows(&dialect.columns(&name)).await? {
        let (name, mut of) = (row.text(), dialect.column_type(&row.text()));
        of.collation = row.optional().zip(row.optional());
        columns.push(Column { name, of, scale: row.parse().ok() });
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

/// A name as a person would write it in SQL: quoted only where it is not plain.
pub(crate) fn spelled(connection: &Connection, name: &str) -> String {
    let is_plain = name.chars().all(|c| c.is_ascii_lowercase() || c == '_');
    if is_plain { name.into() } else { connection.dialect().quote(name) }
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
        table = Sql::raw(table.name.quoted(dialect)),
        name,
    );
    connection
        .rows(&query)
        .await?
        .iter_mut()
        .map(|row| Ok((row.optional(), row.parse()?)))
        .collect()
}
