//! What MySQL and MariaDB tell of their tables, routines and settings.

use super::MySql;
use crate::db::dialect::interface::{Catalog, Expressions};
use crate::db::row::Row;
use crate::db::schema::{ColumnType, Kind, TableName};
use crate::db::sql::{Sql, sql};

fn is_table(name: &TableName) -> Sql {
    sql!(
        "table_schema = COALESCE({schema}, DATABASE()) AND table_name = {table}",
        schema = name.schema,
        table = name.table,
    )
}

/// MySQL lists no trigger of a table on which the user lacks the TRIGGER right. So each such table
/// is given one whose text cannot be read, as MariaDB would show a real one.
fn possible_triggers(among: &Sql) -> Sql {
    let is_granted = sql!(
        "privilege_type = 'TRIGGER' AND \
         CAST(REPLACE(grantee, CHAR(39 USING ascii), '') AS BINARY) = CAST(CURRENT_USER() AS BINARY)"
    );
    sql!(
        "SELECT 'trigger', table_name, NULL, 'INSERT UPDATE DELETE' \
         FROM information_schema.tables t WHERE {among} AND table_type <> 'VIEW' \
         AND NOT EXISTS (SELECT 1 FROM information_schema.user_privileges WHERE {is_granted}) \
         AND NOT EXISTS (SELECT 1 FROM information_schema.schema_privileges p WHERE {is_granted} \
         AND CAST(t.table_schema AS BINARY) LIKE CAST(p.table_schema AS BINARY)) \
         AND NOT EXISTS (SELECT 1 FROM information_schema.table_privileges p WHERE {is_granted} \
         AND CAST(p.table_schema AS BINARY) = CAST(t.table_schema AS BINARY) \
         AND CAST(p.table_name AS BINARY) = CAST(t.table_name AS BINARY))",
        among,
        is_granted,
    )
}

impl Catalog for MySql {
    fn server(&self) -> Sql {
        sql!(
            "SELECT {product}, VERSION(), TIME_FORMAT(SEC_TO_TIME({offset}), '%H:%i'), \
             @@version_comment",
            product = if self.is_mariadb { "MariaDB" } else { "MySQL" },
            offset = self.server_offset(),
        )
    }

    /// InnoDB cannot log statements under READ COMMITTED.
    fn write_obstacles(&self) -> Option<Sql> {
        Some(sql!(
            "SHOW VARIABLES WHERE value <> 'OFF' AND variable_name IN \
             ('read_only', 'innodb_read_only', 'transaction_read_only', 'tx_read_only') \
             OR variable_name = 'binlog_format' AND value = 'STATEMENT' AND @@log_bin"
        ))
    }

    fn cluster_of_writers(&self) -> Option<Sql> {
        Some(sql!(
            "SHOW VARIABLES WHERE variable_name = 'wsrep_on' AND value = 'ON' \
             OR variable_name = 'group_replication_single_primary_mode' AND value = 'OFF'"
        ))
    }

    /// A UNION of these queries could fail, since their columns differ in collation.
    fn objects(&self, schemas: &[&str]) -> Vec<Sql> {
        let among = |column| {
            let (column, others) = (Sql::raw(column), self.list(&ColumnType::text(), schemas));
            sql!("({column} = DATABASE() OR {column} IN ({others}))", column, others)
        };
        let mut queries = vec![
            sql!(
                "SELECT 'table', table_name, NULL FROM information_schema.tables WHERE {among}",
                among = among("table_schema"),
            ),
            sql!(
                "SELECT 'view', table_name, view_definition FROM information_schema.views \
                 WHERE {among}",
                among = among("table_schema"),
            ),
            sql!(
                "SELECT 'routine', routine_name, routine_definition \
                 FROM information_schema.routines WHERE {among}",
                among = among("routine_schema"),
            ),
            sql!(
                "SELECT 'trigger', event_object_table, action_statement, event_manipulation \
                 FROM information_schema.triggers WHERE {among}",
                among = among("event_object_schema"),
            ),
        ];
        queries.extend((!self.is_mariadb).then(|| possible_triggers(&among("table_schema"))));
        queries
    }

    fn tables(&self, schema: Option<String>) -> Sql {
        sql!(
            "SELECT table_name FROM information_schema.tables \
             WHERE table_schema = COALESCE({schema}, DATABASE()) AND table_type <> 'VIEW' ORDER BY 1",
            schema
        )
    }

    fn table(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT NULLIF(table_schema, DATABASE()), table_name, \
             CASE WHEN engine = 'InnoDB' THEN NULL ELSE COALESCE(engine, 'view') END \
             FROM information_schema.tables WHERE {is_table}",
            is_table = is_table(name),
        )
    }

    fn columns(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT column_name, column_type, character_set_name, collation_name, numeric_scale, column_comment \
             FROM information_schema.columns WHERE {is_table} ORDER BY ordinal_position",
            is_table = is_table(name),
        )
    }

    /// MariaDB's `UNIQUE … USING HASH` finds no row: a statement would scan, and meet every lock.
    fn indexes(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT index_name, non_unique = 0, 0, column_name FROM information_schema.statistics \
             WHERE {is_table} AND index_type NOT IN ('HASH', 'FULLTEXT') AND {is_in_use} \
             ORDER BY index_name <> 'PRIMARY', index_name, seq_in_index",
            is_table = is_table(name),
            is_in_use = match (self.is_mariadb, self.is_old) {
                (true, _) => sql!("ignored = 'NO'"),
                (_, true) => sql!("1 = 1"),
                _ => sql!("is_visible = 'YES'"),
            },
        )
    }

    fn foreign_keys(&self, name: &TableName) -> Sql {
        sql!(
            "SELECT column_name, referenced_table_name, referenced_column_name \
             FROM information_schema.key_column_usage \
             WHERE {is_table} AND referenced_table_name IS NOT NULL",
            is_table = is_table(name),
        )
    }

    fn column_type(&self, name: &str) -> ColumnType {
        let has_fraction = name.contains('(') && !name.contains("(0)");
        let kind = match name.split(['(', ' ']).next().unwrap_or_default() {
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint"
                if name.contains("unsigned") =>
            {
                Kind::Unsigned
            }
            "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "boolean" => Kind::Integer,
            "decimal" | "float" | "double" => Kind::Decimal,
            "char" | "varchar" | "tinytext" | "text" | "mediumtext" | "longtext" => Kind::Text,
            "binary" | "varbinary" => Kind::Binary,
            "uuid" => Kind::Uuid,
            "bit" => Kind::Bit,
            "datetime" => Kind::WallTime { has_fraction },
            "timestamp" => Kind::Instant { has_fraction },
            _ => Kind::Other,
        };
        ColumnType::new(kind, name)
    }

    fn explain(&self) -> (&'static str, Sql) {
        ("", if self.is_mariadb { sql!("EXPLAIN") } else { sql!("EXPLAIN FORMAT=TRADITIONAL") })
    }

    fn scanned_table(&self, step: Row) -> Option<String> {
        let mut cells = step.rest();
        let table = cells.nth(2)??;
        // MySQL's plan has one more column here, the partitions.
        let access = cells.nth(usize::from(!self.is_mariadb))??;
        let has_usable_index = cells.next()?.is_some();
        let is_scan = matches!(access.as_str(), "ALL" | "index") && !has_usable_index;
        (is_scan && !table.starts_with('<')).then_some(table)
    }
}
