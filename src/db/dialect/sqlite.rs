//! SQLite. A transaction holds the whole file, so rows need no locks.

use chrono::FixedOffset;

use super::interface::{
    Catalog, Expressions, IfBusy, Scope, SessionSettings, TransactionKind, Transactions, Values,
    json_rows, value_column,
};
use crate::db::row::Row;
use crate::db::schema::{ColumnType, Kind, TableName};
use crate::db::sql::{Sql, sql};
use crate::zone::Zone;

pub(crate) struct Sqlite;

impl Transactions for Sqlite {
    fn open_session(
        &self,
        SessionSettings { read_only, .. }: SessionSettings,
        _: Option<&str>,
    ) -> String {
        format!("PRAGMA query_only = {read_only}")
    }

    fn describe_session(&self) -> &'static str {
        "SELECT NULL, 1, 1"
    }

    fn set_zone(&self, _: Scope, _: Option<Zone>, _: FixedOffset) -> String {
        String::new()
    }

    /// A deferred transaction would fail, and not wait, when it came to write.
    fn begin(&self, _: TransactionKind) -> String {
        "BEGIN IMMEDIATE".into()
    }

    fn refuse_to_wait(&self) -> &'static str {
        ""
    }

    fn for_update(&self, _: IfBusy) -> Sql {
        Sql::default()
    }
}

impl Sqlite {
    fn typed(&self, value: &Sql, of: &ColumnType) -> Sql {
        if of.kind == Kind::Binary { sql!("unhex({value})", value) } else { self.cast(value, of) }
    }
}

// Names keep the default backticks: in double quotes, a misspelt column is taken for a string.
impl Expressions for Sqlite {
    fn epoch_millis(&self) -> Sql {
        sql!("CAST(round(unixepoch('subsec') * 1000) AS INTEGER)")
    }

    fn utc_time_ago(&self, seconds: u64) -> Sql {
        sql!("datetime('now', -{seconds} || ' seconds', 'subsec')", seconds)
    }

    fn text(&self, value: &Sql, of: &ColumnType) -> Sql {
        if of.kind == Kind::Binary { sql!("hex({value})", value) } else { value.clone() }
    }

    /// Text that is no number stays text, since a CAST would make it 0, which may be another row's
    /// key.
    fn cast(&self, value: &Sql, to: &ColumnType) -> Sql {
        match to.kind {
            Kind::Integer | Kind::Decimal => sql!(
                "iif(CAST({value} AS NUMERIC) = {value}, CAST({value} AS NUMERIC), {value})",
                value
            ),
            Kind::Text => sql!("CAST({value} AS TEXT)", value),
            _ => value.clone(),
        }
    }

    fn list(&self, of: &ColumnType, keys: &[&str]) -> Sql {
        sql!(
            "SELECT {key} FROM json_each({keys})",
            key = self.typed(&sql!("value"), of),
            keys = serde_json::to_string(keys).unwrap_or_default(),
        )
    }

    fn values(&self, columns: &[Values<'_>]) -> (Sql, Vec<Sql>) {
        let cells = (0..columns.len()).map(|n| Sql::raw(format!("value ->> {n} AS lapsed_{n}")));
        let source = sql!(
            "(SELECT {cells} FROM json_each({rows})) AS lapsed_values",
            cells = Sql::join(cells, ", "),
            rows = json_rows(columns),
        );
        let cells = columns.iter().enumerate().map(|(n, (of, _))| self.typed(&value_column(n), of));
        (source, cells.collect())
    }
}

impl Catalog for Sqlite {
    fn server(&self) -> Sql {
        sql!("SELECT 'SQLite', sqlite_version(), 'UTC'")
    }

    fn objects(&self, _: &[&str]) -> Vec<Sql> {
        vec![sql!(
            "SELECT type, tbl_name, iif(type = 'table', NULL, sql), 'INSERT UPDATE DELETE' \
             FROM sqlite_schema WHERE type <> 'index'"
        )]
    }

    fn tables(&self, schema: Option<String>) -> Sql {
        sql!(
            "SELECT name FROM sqlite_schema WHERE type = 'table' AND name NOT GLOB 'sqlite_*' \
             AND COALESCE({schema}, 'main') = 'main' ORDER BY 1",
            schema
        )
    }

    fn table(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT NULL, name, NULLIF(type, 'table') FROM sqlite_schema \
             WHERE type IN ('table', 'view') AND name = {table} COLLATE NOCASE \
             AND COALESCE({schema}, 'main') = 'main'",
            table = name.table,
            schema = name.schema,
        )
    }

    fn columns(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT name, lower(type), NULL, NULL FROM pragma_table_xinfo({table})",
            table = name.table
        )
    }

    /// An INTEGER PRIMARY KEY is the table itself, and in no list of indexes.
    fn indexes(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT id, is_unique, partial, name FROM (\
             SELECT '' AS id, 1 AS is_unique, 0 AS partial, name, pk AS place \
             FROM pragma_table_info({table}) WHERE pk > 0 UNION ALL \
             SELECT l.name, l.`unique`, l.partial, i.name, i.seqno \
             FROM pragma_index_list({table}) l, pragma_index_info(l.name) i) ORDER BY id, place",
            table = name.table,
        )
    }

    fn foreign_keys(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT `from`, `table`, `to` FROM pragma_foreign_key_list({table})",
            table = name.table
        )
    }

    /// This follows SQLite's rules of affinity. Where they give no type, the stored values are
    /// sampled.
    fn column_type(&self, name: &str) -> ColumnType {
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let kind = if has(&["int"]) {
            Kind::Integer
        } else if has(&["char", "clob", "text"]) {
            Kind::Text
        } else if has(&["real", "floa", "doub", "dec", "num"]) {
            Kind::Decimal
        } else if has(&["blob"]) {
            Kind::Binary
        } else {
            Kind::Dynamic
        };
        ColumnType::new(kind, name)
    }

    fn explain(&self) -> (&'static str, Sql) {
        ("", sql!("EXPLAIN QUERY PLAN"))
    }

    fn scanned_table(&self, step: Row) -> Option<String> {
        let step = step.rest().nth(3)??;
        let table = step.strip_prefix("SCAN ")?.split(' ').next()?;
        let is_stored = !step.contains("VIRTUAL TABLE") && !table.starts_with(['(']);
        (is_stored && table != "CONSTANT").then(|| table.into())
    }
}
