//! Tables, columns and their types, as the catalog describes them.

use std::fmt;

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
            _ => self.name == "date",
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
    pub comment: Option<String>,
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

    pub fn unique_indexes(&self) -> impl Iterator<Item = &Index> {
        self.indexes.iter().filter(|index| index.is_unique && !index.is_partial)
    }

    /// The index that makes this one column unique.
    pub fn unique_index(&self, column: &str) -> Option<&Index> {
        self.unique_indexes().find(|index| index.columns == [column])
    }

    pub fn has_index_on(&self, column: &str) -> bool {
        self.indexes.iter().any(|index| index.columns.first().is_some_and(|first| first == column))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct ForeignKey {
    pub column: String,
    pub table: String,
    /// The referenced column, unless the foreign key leaves it to be the primary key.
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
pub(crate) struct ServerInfo {
    pub product: String,
    pub version: String,
    pub zone: String,
    /// This user cannot read the server's zone, and `zone` is that of its log.
    pub is_zone_assumed: bool,
    /// It only speaks MySQL's protocol.
    pub is_untested: bool,
}

impl ServerInfo {
    /// The oldest version that will do, if this one is older.
    pub fn outdated(&self) -> Option<&'static str> {
        let (needed, name) = match self.product.as_str() {
            "MySQL" => ([5, 7], "5.7"),
            "MariaDB" => ([10, 6], "10.6"),
            "PostgreSQL" => ([13, 0], "13"),
            _ => return None,
        };
        let parts = self.version.split(|c: char| !c.is_ascii_digit());
        let found: Vec<u32> = parts.map_while(|part| part.parse().ok()).chain([0]).collect();
        (found.as_slice() < needed.as_slice()).then_some(name)
    }
}
