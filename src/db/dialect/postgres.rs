//! PostgreSQL.

use std::fmt::Write;
use std::time::Duration;

use chrono::FixedOffset;

use super::interface::{
    Catalog, Expressions, IfBusy, SILENCE_LIMIT, Scope, SessionSettings, TransactionKind,
    Transactions, Values, value_column,
};
use crate::db::row::Row;
use crate::db::schema::{ColumnType, Kind, TableName};
use crate::db::sql::{Param, Sql, sql};
use crate::zone::Zone;

pub(crate) struct Postgres;

impl Postgres {
    /// Selects the zone that the role or the database sets, whether this user may read the config
    /// file, and the log's zone.
    pub const ZONE_SOURCES: &str = "SELECT (\
        SELECT substr(entry, 10) FROM pg_db_role_setting, unnest(setconfig) entry \
        WHERE entry ILIKE 'timezone=%' \
        AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())) \
        AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user)) \
        ORDER BY setrole DESC, setdatabase DESC LIMIT 1), \
        (has_table_privilege('pg_file_settings', 'SELECT') \
        AND has_function_privilege('pg_show_all_file_settings()', 'EXECUTE') \
        AND source <> 'command line')::int, setting FROM pg_settings WHERE name = 'log_timezone'";
    pub const ZONE_IN_FILE: &str = "SELECT setting FROM pg_file_settings \
        WHERE name ILIKE 'timezone' AND error IS NULL ORDER BY seqno DESC LIMIT 1";

    /// Plans are made for the values at hand: a generic one cannot use a partial index, and one
    /// made while the journal was empty would go on scanning it.
    pub fn settings(
        &self,
        scope: Scope,
        SessionSettings { timeout, trusts_row_security, read_only, .. }: SessionSettings,
        zone: &str,
    ) -> String {
        let mode = match scope {
            Scope::Session => "SET SESSION CHARACTERISTICS AS TRANSACTION",
            Scope::Transaction => "SET TRANSACTION",
        };
        // Read-only mode is never switched off, since an administrator may have set it for a full
        // disk.
        let access = if read_only { ", READ ONLY" } else { "" };
        let values = [
            "application_name = 'lapsed'".into(),
            format!("TimeZone = {}", self.string(zone)),
            // With `row_security` off, a statement that a policy would filter fails instead.
            format!("row_security = {trusts_row_security}"),
            format!("statement_timeout = {}", timeout.as_millis()),
            format!("tcp_user_timeout = '{SILENCE_LIMIT}s'"),
            "extra_float_digits = 2".into(),
            "plan_cache_mode = force_custom_plan".into(),
            "jit = off".into(),
        ];
        let values = values.map(|value| format!("{} {value}", set(scope))).join("; ");
        format!("{mode} ISOLATION LEVEL READ COMMITTED{access}; {values}")
    }
}

fn set(scope: Scope) -> &'static str {
    match scope {
        Scope::Session => "SET",
        Scope::Transaction => "SET LOCAL",
    }
}

impl Transactions for Postgres {
    fn open_session(&self, settings: SessionSettings, server_zone: Option<&str>) -> String {
        self.settings(Scope::Session, settings, server_zone.unwrap_or("UTC"))
    }

    /// The id is a condition on `pg_stat_activity`. A later process may get the same number, and so
    /// may one of another server.
    fn describe_session(&self) -> &'static str {
        "SELECT format('pid = %s AND backend_start <= %L AND pg_postmaster_start_time() = %L', \
         pg_backend_pid(), now(), pg_postmaster_start_time()), 1, \
         (NOT pg_is_in_recovery() AND reset_val = 'off')::int, current_setting('TimeZone') \
         FROM pg_settings WHERE name = 'default_transaction_read_only'"
    }

    /// Only one server accepts writes, so a session that it does not know is of no more use. A user
    /// who has taken on another role may neither see nor end its own sessions, hence `ROLE NONE`.
    fn find_session(&self, id: &str) -> String {
        format!(
            "SET LOCAL ROLE NONE; \
             SELECT 1, bool_or(COALESCE(state, '') NOT LIKE 'idle%')::int, max(pid) \
             FROM pg_stat_activity WHERE {id}"
        )
    }

    fn end_session(&self, number: u64) -> String {
        format!("SET LOCAL ROLE NONE; SELECT pg_terminate_backend({number})")
    }

    fn set_zone(&self, scope: Scope, zone: Option<Zone>, offset: FixedOffset) -> String {
        let set = set(scope);
        match zone {
            Some(Zone::Named(zone)) => format!("{set} TIME ZONE '{}'", zone.name()),
            // As a plain string, '+08:00' would mean eight hours west.
            Some(_) => format!("{set} TIME ZONE INTERVAL '{offset}' HOUR TO MINUTE"),
            None => String::new(),
        }
    }

    fn begin(&self, kind: TransactionKind) -> String {
        match kind {
            // A batch finds every row by its key, whatever stale statistics suggest.
            TransactionKind::ShortWait | TransactionKind::Xa(_) => format!(
                "BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{SILENCE_LIMIT}s'; \
                 SET LOCAL lock_timeout = '1s'; SET LOCAL enable_seqscan = off"
            ),
            TransactionKind::LongWait => {
                format!("BEGIN; SET LOCAL idle_in_transaction_session_timeout = '{SILENCE_LIMIT}s'")
            }
            TransactionKind::Ordinary => "BEGIN".into(),
        }
    }

    /// Far below `deadlock_timeout`, so that it is never the checkout that gives way.
    fn refuse_to_wait(&self) -> &'static str {
        "SET LOCAL lock_timeout = '20ms'"
    }

    fn select_within(&self, limit: Duration, rest: &Sql) -> (String, Sql) {
        (format!("SET LOCAL lock_timeout = {}", limit.as_millis()), sql!("SELECT {rest}", rest))
    }

    fn check_deferred(&self) -> &'static str {
        "SET CONSTRAINTS ALL IMMEDIATE"
    }

    /// NO KEY lets a checkout insert lines that reference the row.
    fn for_update(&self, if_busy: IfBusy) -> Sql {
        match if_busy {
            IfBusy::Skip => sql!("FOR NO KEY UPDATE SKIP LOCKED"),
            IfBusy::Fail => sql!("FOR NO KEY UPDATE NOWAIT"),
            IfBusy::Wait => sql!("FOR NO KEY UPDATE"),
        }
    }

    fn migration_lock(&self) -> &'static str {
        "SELECT pg_advisory_xact_lock(hashtext('lapsed_migrations'))"
    }
}

impl Postgres {
    fn array(of: &ColumnType, values: &[&str]) -> Sql {
        if of.kind == Kind::Integer {
            let numbers = values.iter().filter_map(|value| value.parse().ok()).collect();
            return sql!("{array}", array = Param::Ints(numbers));
        }
        let array = Param::Texts(values.iter().map(|&value| value.into()).collect());
        sql!("CAST({array} AS {of}[])", array, of = Sql::raw(of.name.clone()))
    }

    fn oid(&self, name: &TableName) -> Sql {
        sql!("to_regclass({name})", name = self.quote_table(name))
    }
}

impl Expressions for Postgres {
    fn quote(&self, name: &str) -> String {
        format!("\"{}\"", name.replace('"', "\"\""))
    }

    /// Each parameter is cast to its type, since sqlx caches statements by their text alone.
    fn mark(&self, text: &mut String, n: usize, param: &Param) {
        let of = match param {
            Param::Text(_) => "text",
            Param::Int(_) | Param::Unsigned(_) => "bigint",
            Param::Wall(_) => "timestamp",
            Param::Instant(_) => "timestamptz",
            Param::Texts(_) => "text[]",
            Param::Ints(_) => "bigint[]",
        };
        let _ = write!(text, "(${n}::{of})");
    }

    fn epoch_millis(&self) -> Sql {
        sql!("floor(extract(epoch FROM clock_timestamp()) * 1000)::bigint")
    }

    fn utc_time_ago(&self, seconds: u64) -> Sql {
        sql!("clock_timestamp() - make_interval(secs => {seconds})", seconds)
    }

    fn create_index(&self) -> &'static str {
        "CREATE INDEX CONCURRENTLY"
    }

    /// Without a zone of the shop's, the session is in the server's.
    fn server_offset(&self) -> Sql {
        sql!("extract(timezone FROM clock_timestamp())::bigint")
    }

    fn text(&self, value: &Sql, of: &ColumnType) -> Sql {
        if of.kind == Kind::Integer { value.clone() } else { sql!("CAST({value} AS text)", value) }
    }

    /// Its text of bytes is a literal already.
    fn bytes(&self, hex: &str) -> String {
        self.string(hex)
    }

    fn cast(&self, value: &Sql, to: &ColumnType) -> Sql {
        let to = if to.kind == Kind::Integer { sql!("bigint") } else { Sql::raw(to.name.clone()) };
        sql!("CAST({value} AS {to})", value, to)
    }

    /// Text that is no whole number fails the cast, but a fraction would be rounded.
    fn cast_exactly(&self, value: &Sql, from: &ColumnType, to: &ColumnType) -> Sql {
        let cast = self.cast(value, to);
        if to.kind != Kind::Integer || (from.kind != Kind::Decimal && from.name != "jsonb") {
            return cast;
        }
        sql!("CASE WHEN {cast} = CAST({value} AS numeric) THEN {cast} END", cast, value)
    }

    fn list(&self, of: &ColumnType, keys: &[&str]) -> Sql {
        sql!("SELECT unnest({keys})", keys = Self::array(of, keys))
    }

    /// A subquery cannot be the argument of a CALL.
    fn argument(&self, of: &ColumnType, keys: &[&str]) -> Sql {
        sql!("(({keys})[1])", keys = Self::array(of, keys))
    }

    fn is_in(&self, column: &Sql, of: &ColumnType, keys: &[&str]) -> Sql {
        sql!("{column} = ANY({keys})", column, keys = Self::array(of, keys))
    }

    /// A planner that sees the keys expects all of them in each partition, and scans those whole.
    fn is_in_any_partition(&self, column: &Sql, of: &ColumnType, keys: &[&str]) -> Sql {
        sql!("{column} = ANY(ARRAY({keys}))", column, keys = self.list(of, keys))
    }

    /// Given a plain join, the planner would rather read a table of some thousand rows whole.
    fn look_up_each(
        &self,
        source: &Sql,
        columns: &Sql,
        table: &Sql,
        condition: &Sql,
        lock: &Sql,
    ) -> Option<Sql> {
        Some(sql!(
            "lapsed_found.* FROM {source}, \
             LATERAL (SELECT {columns} FROM {table} WHERE {condition} {lock}) lapsed_found",
            columns,
            source,
            table,
            condition,
            lock
        ))
    }

    fn values(&self, columns: &[Values<'_>]) -> (Sql, Vec<Sql>) {
        let names: Vec<_> = (0..columns.len()).map(value_column).collect();
        let source = sql!(
            "unnest({arrays}) AS lapsed_values ({names})",
            arrays = Sql::join(columns.iter().map(|(of, values)| Self::array(of, values)), ", "),
            names = Sql::join(&names, ", "),
        );
        (source, names)
    }
}

impl Catalog for Postgres {
    fn server(&self) -> Sql {
        sql!("SELECT 'PostgreSQL', current_setting('server_version')")
    }

    fn write_obstacles(&self) -> Option<Sql> {
        Some(sql!(
            "SELECT name, setting FROM pg_settings \
             WHERE name = 'transaction_read_only' AND setting = 'on'"
        ))
    }

    /// A function in C names no table, and a trigger's SQL is the name of its function. A rule
    /// counts as a trigger. A partition is a view of its parent, which may fire its triggers.
    fn objects(&self, _: &[&str]) -> Vec<Sql> {
        let is_own = |column| {
            sql!(
                "{column} NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)",
                column = Sql::raw(column)
            )
        };
        vec![sql!(
            "WITH RECURSIVE fired (relation, body, events) AS (\
             SELECT tgrelid, tgfoid::regproc::text, concat_ws(' ', \
             CASE WHEN tgtype & 4 > 0 THEN 'INSERT' END, CASE WHEN tgtype & 8 > 0 THEN 'DELETE' END, \
             CASE WHEN tgtype & 16 > 0 THEN 'UPDATE' END) FROM pg_trigger WHERE NOT tgisinternal \
             UNION SELECT ev_class, pg_get_ruledef(oid), 'INSERT UPDATE DELETE' FROM pg_rewrite \
             WHERE ev_type <> '1' \
             UNION SELECT inhparent, body, events FROM fired JOIN pg_inherits ON inhrelid = relation) \
             SELECT CASE relkind WHEN 'v' THEN 'view' ELSE 'table' END, relname::text, \
             CASE relkind WHEN 'v' THEN pg_get_viewdef(oid) END, NULL FROM pg_class \
             WHERE relkind IN ('r', 'p', 'f', 'v') AND {own_table} \
             UNION ALL SELECT 'routine', proname::text, prosrc, NULL FROM pg_proc \
             WHERE {own_routine} \
             UNION ALL SELECT 'view', relname::text, inhparent::regclass::text, NULL \
             FROM pg_inherits JOIN pg_class c ON c.oid = inhrelid WHERE relkind IN ('r', 'p', 'f') \
             UNION ALL SELECT 'trigger', relname::text, body, events \
             FROM fired JOIN pg_class c ON c.oid = relation",
            own_table = is_own("relnamespace"),
            own_routine = is_own("pronamespace"),
        )]
    }

    fn tables(&self, schema: Option<String>) -> Sql {
        sql!(
            "SELECT relname::text FROM pg_class WHERE relkind IN ('r', 'p') AND NOT relispartition \
             AND relnamespace <> 'pg_catalog'::regnamespace \
             AND COALESCE(relnamespace = (SELECT oid FROM pg_namespace WHERE nspname = {schema}), \
             {schema} IS NULL AND pg_table_is_visible(oid)) ORDER BY 1",
            schema
        )
    }

    fn table(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT CASE WHEN NOT pg_table_is_visible(c.oid) THEN nspname::text END, relname::text, \
             CASE WHEN relkind IN ('r', 'p') THEN NULL WHEN relkind = 'f' THEN 'foreign table' \
             ELSE 'view' END \
             FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE c.oid = {oid}",
            oid = self.oid(name),
        )
    }

    /// A statement that failed would end the transaction, and leave a line in the server's log.
    fn is_readable(&self, quoted: &str) -> Sql {
        sql!("SELECT has_table_privilege(to_regclass({quoted}), 'SELECT')::int", quoted)
    }

    /// A length of -1 gives the type's name without one, in a form that does not truncate.
    fn columns(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT attname::text, format_type(COALESCE(NULLIF(typbasetype, 0), t.oid), -1), \
             NULL::text, NULL::text, information_schema._pg_numeric_scale(\
             COALESCE(NULLIF(typbasetype, 0), t.oid), GREATEST(typtypmod, atttypmod)), \
             col_description(attrelid, attnum) \
             FROM pg_attribute JOIN pg_type t ON t.oid = atttypid \
             WHERE attrelid = {oid} AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
            oid = self.oid(name),
        )
    }

    fn indexes(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT indexrelid::regclass::text, indisunique::int, (indpred IS NOT NULL)::int, \
             attname::text FROM pg_index CROSS JOIN unnest(indkey) WITH ORDINALITY k (number, place) \
             LEFT JOIN pg_attribute ON attrelid = indrelid AND attnum = k.number \
             WHERE indrelid = {oid} AND indisvalid AND k.place <= indnkeyatts \
             ORDER BY NOT indisprimary, 1, k.place",
            oid = self.oid(name),
        )
    }

    fn foreign_keys(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT own.attname::text, relname::text, other.attname::text FROM pg_constraint \
             JOIN pg_class c ON c.oid = confrelid \
             CROSS JOIN unnest(conkey, confkey) AS pair (own_place, other_place) \
             JOIN pg_attribute own ON own.attrelid = conrelid AND own.attnum = own_place \
             JOIN pg_attribute other ON other.attrelid = confrelid AND other.attnum = other_place \
             WHERE conrelid = {oid} AND contype = 'f'",
            oid = self.oid(name),
        )
    }

    fn column_type(&self, name: &str) -> ColumnType {
        // The driver calls the blank-padded type `char`, which as a cast keeps one character.
        let name = if name == "char" { "bpchar" } else { name };
        let kind = match name {
            "smallint" | "integer" | "bigint" | "int2" | "int4" | "int8" => Kind::Integer,
            "numeric" | "real" | "double precision" | "float4" | "float8" => Kind::Decimal,
            "text" | "character varying" | "varchar" | "bpchar" | "citext" => Kind::Text,
            "uuid" => Kind::Uuid,
            "bytea" => Kind::Binary,
            "timestamp without time zone" | "timestamp" => Kind::WallTime { has_fraction: true },
            "timestamp with time zone" | "timestamptz" => Kind::Instant { has_fraction: true },
            _ => Kind::Other,
        };
        ColumnType::new(kind, name)
    }

    /// With scans and the joins that read a whole index ruled out, a scan means there is no index.
    fn explain(&self) -> (&'static str, Sql) {
        let script = "SET LOCAL enable_seqscan = off; SET LOCAL enable_mergejoin = off";
        (script, sql!("EXPLAIN"))
    }

    fn scanned_table(&self, mut step: Row) -> Option<String> {
        let step = step.text();
        let table = step.split_once("Seq Scan on ")?.1.split(' ').next()?;
        Some(table.trim_matches('"').into())
    }
}
