//! How MySQL and MariaDB spell values, casts and joins.

use chrono::{DateTime, FixedOffset};

use super::{MySql, SERVER_OFFSET};
use crate::db::dialect::interface::{Expressions, Values, json_rows, value_column};
use crate::db::schema::{ColumnType, Kind};
use crate::db::sql::{Param, Part, Piece, Sql, sql};

impl MySql {
    /// Converts a value to a number, or to NULL if it is text that spells none.
    fn number(&self, value: &Sql, of: &ColumnType) -> Sql {
        let text = match of.kind {
            Kind::Integer | Kind::Unsigned | Kind::Decimal | Kind::Bit => return value.clone(),
            _ if of.name == "json" => sql!("JSON_UNQUOTE({value})", value),
            _ => sql!("CAST({value} AS CHAR)", value),
        };
        sql!(
            "CASE WHEN {text} REGEXP '^ *[-+]?[0-9]+([.][0-9]*)? *$' \
             THEN CAST({text} AS DECIMAL(58, 28)) END",
            text
        )
    }

    /// Stands in for `JSON_TABLE`. A UNION of one SELECT for each row would overrun the server's stack.
    fn values_by_place(&self, columns: &[Values<'_>]) -> (Sql, Vec<Sql>) {
        let count = columns.first().map_or(0, |(_, values)| values.len());
        let digits = Sql::join(
            (0..8).map(|digit| Sql::raw(format!("SELECT {digit} AS digit"))),
            " UNION ALL ",
        );
        let powers = 0..=count.saturating_sub(1).max(1).ilog(8);
        let table = |power| {
            sql!("({digits}) {name}", digits, name = Sql::raw(format!("lapsed_digit_{power}")))
        };
        let term = |power| Sql::raw(format!("lapsed_digit_{power}.digit * {}", 8_usize.pow(power)));
        let place = sql!("1 + {terms}", terms = Sql::join(powers.clone().map(term), " + "));
        let (mut cells, mut expressions) = (Vec::new(), Vec::new());
        for (index, (of, values)) in columns.iter().enumerate() {
            let list = padded(values.iter().map(Part::piece).collect()).unwrap_or(sql!("''"));
            let name = value_column(index);
            cells.push(sql!("ELT({place}, {list}) AS {name}", place, list, name));
            expressions.push(match of.kind {
                Kind::Binary => sql!("UNHEX({name})", name),
                _ => self.cast(&name, of),
            });
        }
        // The LIMIT keeps the server from merging this into the query around it.
        let source = sql!(
            "(SELECT {cells} FROM {tables} WHERE {place} <= {count} LIMIT {count}) AS lapsed_values",
            cells = Sql::join(cells, ", "),
            tables = Sql::join(powers.map(table), ", "),
            place,
            count = count as u64,
        );
        (source, expressions)
    }

    fn parameter(of: &ColumnType, key: &str) -> Option<Piece> {
        Some(match of.kind {
            Kind::Integer | Kind::Unsigned => match key.parse() {
                Ok(signed) => Param::Int(Some(signed)).piece(),
                Err(_) => Param::Unsigned(key.parse().ok()?).piece(),
            },
            Kind::Binary => sql!("UNHEX({key})", key).piece(),
            // Text and a decimal would be compared as floating-point numbers.
            Kind::Decimal => sql!("CAST({key} AS DECIMAL(58, 28))", key).piece(),
            _ => key.piece(),
        })
    }
}

impl Expressions for MySql {
    fn string(&self, text: &str) -> String {
        format!("'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
    }

    fn epoch_millis(&self) -> Sql {
        sql!("(TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(3)) DIV 1000)")
    }

    fn utc_time_ago(&self, seconds: u64) -> Sql {
        sql!("UTC_TIMESTAMP(3) - INTERVAL {seconds} SECOND", seconds)
    }

    fn last_insert_id(&self) -> Option<Sql> {
        Some(sql!("SELECT LAST_INSERT_ID()"))
    }

    fn server_offset(&self) -> Sql {
        Sql::raw(SERVER_OFFSET)
    }

    /// A session in a named zone may have had another offset then, so there the server converts.
    fn instant(&self, instant: DateTime<FixedOffset>) -> Sql {
        match self.takes_offset(*instant.offset()) {
            true => sql!("{instant}", instant = Param::Instant(instant)),
            false => sql!("FROM_UNIXTIME({seconds})", seconds = instant.timestamp()),
        }
    }

    fn text(&self, value: &Sql, of: &ColumnType) -> Sql {
        match of.kind {
            Kind::Integer | Kind::Unsigned | Kind::Text => value.clone(),
            Kind::Binary => sql!("HEX({value})", value),
            Kind::Bit => sql!("({value} + 0)", value),
            _ => sql!("CAST({value} AS CHAR)", value),
        }
    }

    fn cast(&self, value: &Sql, to: &ColumnType) -> Sql {
        match (to.kind, &to.collation) {
            (Kind::Integer, _) => sql!("CAST({value} AS SIGNED)", value),
            (Kind::Unsigned, _) => sql!("CAST({value} AS UNSIGNED)", value),
            (Kind::Decimal, _) => sql!("CAST({value} AS DECIMAL(58, 28))", value),
            (Kind::Uuid, _) => sql!("CAST({value} AS UUID)", value),
            (Kind::Text, Some((charset, collation))) => sql!(
                "CONVERT({value} USING {charset}) COLLATE {collation}",
                value,
                charset = Sql::raw(self.quote(charset)),
                collation = Sql::raw(self.quote(collation)),
            ),
            _ => value.clone(),
        }
    }

    /// MySQL takes `'12-red'` for 12, rounds 12.5, and turns a letter that a character set lacks
    /// into `?`.
    fn cast_exactly(&self, value: &Sql, from: &ColumnType, to: &ColumnType) -> Sql {
        let charset = |of: &ColumnType| of.collation.clone().map(|(charset, _)| charset);
        let unicode = |text: &Sql| sql!("CAST(CONVERT({text} USING utf8mb4) AS BINARY)", text);
        let (value, is_same) = match to.kind {
            Kind::Decimal => return self.cast(&self.number(value, from), to),
            Kind::Integer | Kind::Unsigned => {
                let number = self.number(value, from);
                let whole = self.cast(&number, to);
                (whole.clone(), sql!("{whole} = {number}", whole, number))
            }
            Kind::Text
                if charset(to).is_some_and(|own| own != "utf8mb4")
                    && charset(from) != charset(to) =>
            {
                let text = self.cast(value, to);
                (text.clone(), sql!("{a} = {b}", a = unicode(&text), b = unicode(value)))
            }
            Kind::Binary if from.kind.is_number() => return sql!("CAST({value} AS BINARY)", value),
            _ => return self.cast(value, to),
        };
        sql!("CASE WHEN {is_same} THEN {value} END", is_same, value)
    }

    fn list(&self, of: &ColumnType, keys: &[&str]) -> Sql {
        padded(keys.iter().filter_map(|key| Self::parameter(of, key)).collect())
            .unwrap_or(sql!("NULL"))
    }

    /// With a subquery, an UPDATE would scan the table.
    fn are_in(&self, columns: &Sql, rows: &[Values<'_>]) -> Sql {
        let row = |place: usize| {
            let parts = rows.iter().map(|(of, values)| Self::parameter(of, values.get(place)?));
            Some(
                sql!("({parts})", parts = Sql::join(parts.collect::<Option<Vec<_>>>()?, ","))
                    .piece(),
            )
        };
        let count = rows.first().map_or(0, |(_, values)| values.len());
        let list = padded((0..count).filter_map(row).collect());
        list.map_or(sql!("1 = 0"), |list| sql!("({columns}) IN ({list})", columns, list))
    }

    /// MySQL refuses to lock rows in a query with a `JSON_TABLE`.
    fn look_up_each(
        &self,
        source: &Sql,
        columns: &Sql,
        table: &Sql,
        condition: &Sql,
        lock: &Sql,
    ) -> Option<Sql> {
        self.is_mariadb.then(|| {
            sql!(
                "{columns} FROM {source} STRAIGHT_JOIN {table} WHERE {condition} {lock}",
                columns,
                source,
                table,
                condition,
                lock
            )
        })
    }

    fn values(&self, columns: &[Values<'_>]) -> (Sql, Vec<Sql>) {
        if self.is_old {
            return self.values_by_place(columns);
        }
        let (mut definitions, mut expressions) = (Vec::new(), Vec::new());
        for (index, (of, _)) in columns.iter().enumerate() {
            let name = value_column(index);
            let text = "MEDIUMTEXT CHARACTER SET utf8mb4";
            let (declared, expression) = match of.kind {
                Kind::Integer => ("BIGINT", name),
                Kind::Unsigned => ("BIGINT UNSIGNED", name),
                Kind::Decimal => ("DECIMAL(58, 28)", name),
                Kind::Binary => (text, sql!("UNHEX({name})", name)),
                _ => (text, self.cast(&name, of)),
            };
            definitions.push(Sql::raw(format!("lapsed_{index} {declared} PATH '$[{index}]'")));
            expressions.push(expression);
        }
        let source = sql!(
            "JSON_TABLE({rows}, '$[*]' COLUMNS ({definitions})) AS lapsed_values",
            rows = json_rows(columns),
            definitions = Sql::join(definitions, ", "),
        );
        (source, expressions)
    }

    /// Given many keys of a small table, the optimizer would rather scan it, and meet others' locks.
    fn through_index(&self, table: &Sql, index: &str) -> Sql {
        sql!("{table} FORCE INDEX ({index})", table, index = Sql::raw(self.quote(index)))
    }

    /// For several keys it is a join, since with `IN` MariaDB scans a small table whatever the hint.
    fn delete_by_key(&self, table: &Sql, column: &Sql, keys: &[&str], rest: &Sql) -> Sql {
        if let [key] = keys {
            return sql!(
                "DELETE FROM {table} WHERE {column} = {key} AND {rest}",
                table,
                column,
                key,
                rest
            );
        }
        let (source, values) = self.values(&[(&ColumnType::text(), keys.to_vec())]);
        sql!(
            "DELETE {table} FROM {source} STRAIGHT_JOIN {by_key} ON {column} = {key} WHERE {rest}",
            table,
            source,
            by_key = self.through_index(table, "PRIMARY"),
            column,
            key = values[0],
            rest,
        )
    }

    fn update_from(&self, table: &Sql, changes: &Sql, source: &Sql, on: &Sql) -> Sql {
        sql!(
            "UPDATE {source} STRAIGHT_JOIN {table} ON {on} SET {changes}",
            source,
            table,
            on,
            changes
        )
    }

    fn insert_new(&self, table_and_rows: &Sql) -> Sql {
        sql!("INSERT IGNORE INTO {table_and_rows}", table_and_rows)
    }
}

/// Each length is another prepared statement, so lengths are rounded up to a few.
fn padded(mut entries: Vec<Piece>) -> Option<Sql> {
    let (last, step) = (entries.last()?.clone(), (entries.len().next_power_of_two() / 8).max(1));
    entries.resize(entries.len().next_multiple_of(step), last);
    Some(Sql::join(entries, ","))
}
