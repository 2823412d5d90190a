//! The questions that every dialect answers.

use std::time::Duration;

use chrono::{DateTime, FixedOffset};

use crate::db::row::Row;
use crate::db::schema::{ColumnType, Kind, TableName};
use crate::db::sql::{Param, Sql, sql};
use crate::zone::Zone;

/// What a session is set to when it opens.
#[derive(Clone, Copy, PartialEq)]
pub(crate) struct SessionSettings {
    /// The deadline of each statement.
    pub timeout: Duration,
    pub read_only: bool,
    /// Whether PostgreSQL's row security may filter what the session sees.
    pub trusts_row_security: bool,
    /// The shop's zone, in which the session runs. Without one it runs in the server's.
    pub zone: Option<Zone>,
    /// The session stays in the server's zone all the same, to see times as the shop wrote them.
    pub keeps_server_zone: bool,
}

impl Default for SessionSettings {
    fn default() -> Self {
        Self {
            timeout: Duration::from_secs(30),
            read_only: false,
            trusts_row_security: true,
            zone: None,
            keeps_server_zone: false,
        }
    }
}

/// How long a setting lasts. Only PostgreSQL has settings that end with a transaction.
#[derive(Clone, Copy)]
pub(crate) enum Scope {
    Session,
    Transaction,
}

/// Seconds of silence after which the server ends a transaction, so that a replica that froze or
/// was cut off does not keep the shop's rows.
pub(crate) const SILENCE_LIMIT: u32 = 4;

/// The words that some database reserves, and that shops use as names all the same.
const RESERVED_WORDS: &str = "add all as by case cast change check column condition constraint current_date default delete \
    desc describe end from grant group groups in index interval is key keys left like limit lines lock match of offset on \
    option order out primary range rank read references release return right row rows select set show system table \
    to transaction trigger unique update usage use user values when where window write";

/// How a transaction behaves towards others' locks. All are READ COMMITTED.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TransactionKind {
    /// It waits for a lock for a second at most.
    ShortWait,
    /// It waits as `ShortWait` does, and no procedure can end it. The number tells it from other
    /// such transactions.
    Xa(u128),
    /// It waits for a lock for as long as the server lets it.
    LongWait,
    /// It waits as `LongWait` does. Like a checkout, and unlike the others, it is not ended when its
    /// client falls silent.
    Ordinary,
}

/// What a locking read does about a row that someone else holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum IfBusy {
    Skip,
    Fail,
    Wait,
}

/// One column of values for [`Expressions::values`].
pub(crate) type Values<'a> = (&'a ColumnType, Vec<&'a str>);

pub(crate) trait Dialect: Transactions + Expressions + Catalog + Send + Sync {}
impl<T: Transactions + Expressions + Catalog + Send + Sync> Dialect for T {}

/// Sessions and transactions. An empty script is not sent.
pub(crate) trait Transactions {
    /// `server_zone` is given where the driver's login has moved the session out of it.
    fn open_session(&self, settings: SessionSettings, server_zone: Option<&str>) -> String;
    /// Selects the session's id, whether it refuses a value that does not fit its column, and
    /// whether its server accepts writes. PostgreSQL adds its own spelling of the session's zone.
    fn describe_session(&self) -> &'static str;
    /// Selects whether this user can know about the session with this id, whether that is running a
    /// statement, and its number, which is NULL if it is gone.
    fn find_session(&self, _id: &str) -> String {
        String::new()
    }
    fn end_session(&self, _number: u64) -> String {
        String::new()
    }
    /// Moves the session to `zone`, whose offset is now `offset`. `None` is the server's own zone.
    fn set_zone(&self, scope: Scope, zone: Option<Zone>, offset: FixedOffset) -> String;
    fn unknown_zone_fix(&self) -> &'static str {
        "write a name that the server knows, or an offset such as \"+08:00\""
    }
    fn begin(&self, kind: TransactionKind) -> String;
    fn refuse_to_wait(&self) -> &'static str;
    /// Whether a write after `refuse_to_wait` gives up before it can become part of a deadlock.
    fn writes_can_refuse_to_wait(&self) -> bool {
        true
    }
    /// A script, and then a SELECT of `rest` that waits for a lock for `limit` at most.
    fn select_within(&self, _limit: Duration, rest: &Sql) -> (String, Sql) {
        (String::new(), sql!("SELECT {rest}", rest))
    }
    /// The clause that takes a share lock without waiting. It is only needed on servers where a
    /// waiting writer blocks new share locks.
    fn for_share_at_once(&self) -> Option<Sql> {
        None
    }
    fn allow_skipping(&self) -> &'static str {
        ""
    }
    /// Without `SKIP LOCKED` and `NOWAIT`, every locking read joins a busy row's queue.
    fn can_skip_busy_rows(&self) -> bool {
        true
    }
    /// Whether busy rows are better found by failing on them than by `SKIP LOCKED`.
    fn skips_by_trying(&self) -> bool {
        false
    }
    /// Not every user may run it, and not every version knows it.
    fn allow_temporary_tables_in_xa(&self) -> &'static str {
        ""
    }
    fn check_deferred(&self) -> &'static str {
        ""
    }
    fn commit(&self, _kind: TransactionKind) -> String {
        "COMMIT".into()
    }
    /// If the script returns rows, the last one is a warning about the rollback.
    fn rollback(&self, _kind: TransactionKind) -> String {
        "ROLLBACK".into()
    }
    /// The clause that ends a locking SELECT.
    fn for_update(&self, if_busy: IfBusy) -> Sql;
    /// Makes others who migrate wait until this transaction ends. MySQL's scripts need no lock,
    /// since each statement can be repeated, and Percona XtraDB Cluster forbids `GET_LOCK`.
    fn migration_lock(&self) -> &'static str {
        ""
    }
}

pub(crate) trait Expressions {
    fn quote(&self, name: &str) -> String {
        format!("`{}`", name.replace('`', "``"))
    }
    fn quote_table(&self, name: &TableName) -> String {
        let parts = name.schema.iter().chain([&name.table]);
        Vec::from_iter(parts.map(|part| self.quote(part))).join(".")
    }
    /// A name as a person would write it in SQL: quoted only where it is not plain.
    fn spell(&self, name: &str) -> String {
        let is_plain = name.starts_with(|c: char| c.is_ascii_lowercase())
            && name.chars().all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_');
        if is_plain && !RESERVED_WORDS.split(' ').any(|word| word == name) {
            name.into()
        } else {
            self.quote(name)
        }
    }
    /// A value from the database as a person would write it, for a config that a person will read.
    fn literal(&self, value: Option<&str>, of: &ColumnType) -> String {
        let is_number = |text: &str| text.parse::<rust_decimal::Decimal>().is_ok();
        match value {
            None => "NULL".into(),
            Some(text)
                if (of.kind.is_number() || matches!(of.kind, Kind::Bit | Kind::Dynamic))
                    && is_number(text) =>
            {
                text.into()
            }
            Some(text @ ("true" | "false")) if of.name == "boolean" => text.into(),
            Some(hex) if of.kind == Kind::Binary => self.bytes(hex),
            Some(text) => self.string(text),
        }
    }
    fn bytes(&self, hex: &str) -> String {
        format!("x{}", self.string(hex))
    }
    fn string(&self, text: &str) -> String {
        format!("'{}'", text.replace('\'', "''"))
    }
    /// Writes the place of the nth parameter.
    fn mark(&self, text: &mut String, _n: usize, _param: &Param) {
        text.push('?');
    }
    fn epoch_millis(&self) -> Sql;
    /// The present time less some seconds, in UTC where the type has no zone.
    fn utc_time_ago(&self, seconds: u64) -> Sql;
    /// The server's own offset from UTC, in seconds.
    fn server_offset(&self) -> Sql {
        sql!("0")
    }
    /// An instant in the session's present offset, for comparing with a column of instants.
    fn instant(&self, instant: DateTime<FixedOffset>) -> Sql {
        sql!("{instant}", instant = Param::Instant(instant))
    }
    /// A value of any type, as text that `list` and `values` read back exactly.
    fn text(&self, value: &Sql, of: &ColumnType) -> Sql;
    /// Another column's value, in this type and collation, so that this column's index serves.
    fn cast(&self, value: &Sql, to: &ColumnType) -> Sql;
    /// As [`Self::cast`], but the result is NULL where the cast would change the value.
    fn cast_exactly(&self, value: &Sql, _from: &ColumnType, to: &ColumnType) -> Sql {
        self.cast(value, to)
    }
    /// What stands between the parentheses of `IN (…)`.
    fn list(&self, of: &ColumnType, keys: &[&str]) -> Sql;
    /// The one key among `keys` as an argument of a CALL, or NULL if there is none.
    fn argument(&self, of: &ColumnType, keys: &[&str]) -> Sql {
        sql!("({list})", list = self.list(of, keys))
    }
    fn is_in(&self, column: &Sql, of: &ColumnType, keys: &[&str]) -> Sql {
        sql!("{column} IN ({list})", column, list = self.list(of, keys))
    }
    /// As [`Self::is_in`], for keys that are looked for in every partition of a table.
    fn is_in_any_partition(&self, column: &Sql, of: &ColumnType, keys: &[&str]) -> Sql {
        self.is_in(column, of, keys)
    }
    /// As [`Self::is_in`], for several columns together.
    fn are_in(&self, columns: &Sql, rows: &[Values<'_>]) -> Sql {
        let (source, values) = self.values(rows);
        sql!(
            "({columns}) IN (SELECT {values} FROM {source})",
            columns,
            values = Sql::join(values, ", "),
            source
        )
    }
    /// What follows the word SELECT, in a query that looks each row of `source` up in `table`, and
    /// locks what it finds. It is given where that beats [`Self::are_in`].
    fn look_up_each(
        &self,
        _source: &Sql,
        _columns: &Sql,
        _table: &Sql,
        _condition: &Sql,
        _lock: &Sql,
    ) -> Option<Sql> {
        None
    }
    /// Many rows as one table in one statement: its FROM item, and an expression for each column.
    fn values(&self, columns: &[Values<'_>]) -> (Sql, Vec<Sql>);
    /// A table that is to be read through this index.
    fn through_index(&self, table: &Sql, _index: &str) -> Sql {
        table.clone()
    }
    /// A DELETE that meets no other row. `column` is text, and `rest` completes the primary key.
    fn delete_by_key(&self, table: &Sql, column: &Sql, keys: &[&str], rest: &Sql) -> Sql {
        let chosen = self.is_in(column, &ColumnType::text(), keys);
        sql!("DELETE FROM {table} WHERE {chosen} AND {rest}", table, chosen, rest)
    }
    fn update_from(&self, table: &Sql, changes: &Sql, source: &Sql, on: &Sql) -> Sql {
        sql!("UPDATE {table} SET {changes} FROM {source} WHERE {on}", table, changes, source, on)
    }
    /// Selects the key that the last INSERT generated, where an INSERT cannot return it.
    fn last_insert_id(&self) -> Option<Sql> {
        None
    }
    /// The words that create an index without stopping writes to its table.
    fn create_index(&self) -> &'static str {
        "CREATE INDEX"
    }
    /// An INSERT that skips the rows whose key exists.
    fn insert_new(&self, table_and_rows: &Sql) -> Sql {
        sql!("INSERT INTO {table_and_rows} ON CONFLICT DO NOTHING", table_and_rows)
    }
}

/// Queries about the schema, each with the same columns on every database.
pub(crate) trait Catalog {
    /// Product, version, the server's zone unless the login has hidden it, and any comment on the version.
    fn server(&self) -> Sql;
    /// Name and value of each setting that would stop a batch.
    fn write_obstacles(&self) -> Option<Sql> {
        None
    }
    /// The name of a setting which shows that other nodes take writes too.
    fn cluster_of_writers(&self) -> Option<Sql> {
        None
    }
    /// `table`, `view`, `routine` or `trigger`; its name, or that of a trigger's table; its SQL; and
    /// for a trigger, its events.
    fn objects(&self, schemas: &[&str]) -> Vec<Sql>;
    /// The names of the tables in this schema, or in the default one.
    fn tables(&self, schema: Option<String>) -> Sql;
    /// Schema (NULL for the default one), name, and why it cannot be written in a transaction.
    fn table(&self, name: &TableName) -> Sql;
    /// 1 if the table exists and this user may read it. Otherwise it may also fail.
    fn is_readable(&self, quoted: &str) -> Sql {
        sql!("SELECT COUNT(*) + 1 FROM {table} WHERE 1 = 0", table = Sql::raw(quoted.to_owned()))
    }
    /// Name, type, character set, collation, the decimal places to which it rounds, and comment.
    fn columns(&self, name: &TableName) -> Sql;
    /// Index, whether unique, whether partial, column; an index's columns in order.
    fn indexes(&self, name: &TableName) -> Sql;
    /// Column, the table that it references, that table's column.
    fn foreign_keys(&self, name: &TableName) -> Sql;
    fn column_type(&self, name: &str) -> ColumnType;
    /// A script for the transaction that asks for plans, and the words that ask for one.
    fn explain(&self) -> (&'static str, Sql);
    /// The table that this row of a plan reads whole for want of an index.
    fn scanned_table(&self, step: Row) -> Option<String>;
}

/// The rows of `columns` as a JSON array of arrays.
pub(super) fn json_rows(columns: &[Values<'_>]) -> String {
    let count = columns.first().map_or(0, |(_, values)| values.len());
    let cell = |place: usize| columns[place % columns.len()].1.get(place / columns.len());
    let cells = Vec::from_iter((0..count * columns.len()).map(cell));
    serde_json::to_string(&Vec::from_iter(cells.chunks(columns.len().max(1)))).unwrap_or_default()
}

/// The operator's SQL sees these names, so they are ones that no shop has.
pub(super) fn value_column(index: usize) -> Sql {
    Sql::raw(format!("lapsed_{index}"))
}
