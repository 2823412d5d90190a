//! Times that are kept as ISO 8601 text, as they are in SQLite.

use chrono::{DateTime, TimeDelta, Utc};

use super::connection::Connection;
use super::error::Result;
use super::sql::{Sql, sql};
use crate::zone::Zone;

/// One of the column's times, or nothing if it has none.
pub(crate) async fn sample(
    connection: &mut Connection,
    table: &Sql,
    column: &Sql,
) -> Result<String> {
    let query = sql!(
        "SELECT {column} FROM {table} WHERE {column} GLOB '[12]???-*' LIMIT 1",
        column,
        table,
    );
    match connection.optional(&query).await {
        // An expression may fail on a row that never matters.
        Err(error) if error.may_depend_on_rows => Ok(String::new()),
        row => Ok(row?.map(|mut row| row.text()).unwrap_or_default()),
    }
}

/// The `strftime` format that writes a time as `sample` is written.
pub(crate) fn format_like(sample: &str, has_offset: bool) -> String {
    let separator = if sample.contains('T') { "T" } else { " " };
    let fraction = if sample.contains('.') { "%.3f" } else { "" };
    let offset = match (has_offset, sample.ends_with('Z')) {
        (false, _) => "",
        (true, true) => "Z",
        (true, false) => "%:z",
    };
    format!("%F{separator}%T{fraction}{offset}")
}

/// SQLite would take a number for a Julian day, and a date alone for its midnight: the pattern
/// leaves those without a time.
pub(crate) fn epoch_millis(column: &Sql) -> Sql {
    sql!(
        "CASE WHEN {column} GLOB '[0-9][0-9][0-9][0-9]-??-??[ T]??:*' \
         THEN round(unixepoch({column}, 'subsec') * 1000) END",
        column
    )
}

/// Text does not sort by time where its forms are mixed, so it only narrows the search to a day.
pub(crate) fn is_before(column: &Sql, instant: DateTime<Utc>, zone: Option<Zone>) -> Sql {
    sql!(
        "({column} < {later_day} AND {millis} < \
         CASE WHEN {column} GLOB '*[Zz]' OR {column} GLOB '*:*[+-]??:??' \
         THEN {instant} ELSE {wall} END)",
        column,
        later_day = (instant + TimeDelta::days(2)).format("%F").to_string(),
        millis = epoch_millis(column),
        instant,
        wall = zone.map(|zone| zone.wall_cutoff(instant).and_utc()),
    )
}

pub(crate) fn is_since(column: &Sql, instant: DateTime<Utc>, zone: Option<Zone>) -> Sql {
    sql!(
        "({column} >= {earlier_day} AND NOT {is_before})",
        column,
        earlier_day = (instant - TimeDelta::days(2)).format("%F").to_string(),
        is_before = is_before(column, instant, zone),
    )
}
