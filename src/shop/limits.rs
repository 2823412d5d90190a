//! The time limits in force, some of which the shop keeps in its own tables.

use std::time::Duration;

use super::mapping::{Limit, LimitSource, Limits};
use crate::db::schema::{ColumnType, Kind};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Fragment, Result};
use crate::duration::LONGEST;

#[derive(Default)]
pub(crate) struct CurrentLimits {
    /// Each rule's, and then that of `[close]` itself.
    pub values: Vec<Limit>,
    pub faults: Vec<LimitFault>,
}

/// A query that gives no limit just now.
#[derive(Clone)]
pub(crate) struct LimitFault {
    pub key: String,
    pub cause: String,
}

impl CurrentLimits {
    /// It must be called outside a transaction, which a query that fails could end.
    pub(super) async fn read(
        connection: &mut Connection,
        limits: &Limits,
        fill: impl Fn(&Fragment) -> Sql,
    ) -> Result<Self> {
        let mut current = Self::default();
        for source in limits.sources() {
            let limit = match source {
                LimitSource::Fixed(limit) => *limit,
                LimitSource::Query(query) => {
                    let fault =
                        |cause| current.faults.push(LimitFault { key: query.key.clone(), cause });
                    read_limit(connection, &fill(query)).await?.map_err(fault).ok()
                }
            };
            current.values.push(limit);
        }
        Ok(current)
    }

    /// `None` stands for the orders that match no rule.
    pub(super) fn of(&self, rule: Option<usize>) -> Limit {
        rule.map_or(self.values.last(), |place| self.values.get(place)).copied().flatten()
    }

    pub fn shortest(&self) -> Limit {
        self.values.iter().copied().flatten().min()
    }
}

impl LimitFault {
    pub fn message(&self) -> String {
        let Self { key, cause } = self;
        format!(
            "{key} {cause}, so nothing closes by that limit; correct the shop's setting, or the query"
        )
    }
}

/// The inner error says why the query gives no limit.
pub(crate) async fn read_limit(
    connection: &mut Connection,
    query: &Sql,
) -> Result<std::result::Result<Duration, String>> {
    let mut row = match connection.one(&statement(connection, query)).await {
        Err(error) if error.is_transient() => return Err(error),
        Err(error) => return Ok(Err(format!("fails ({error})"))),
        Ok(row) => row,
    };
    // MySQL takes '2 days' for 2, and only warns.
    if let Some(warning) =
        connection.warnings().await?.into_iter().find(|one| one.is_about_a_comparison())
    {
        return Ok(Err(format!("reads text that is no number ({})", warning.message)));
    }
    Ok(seconds(row.parse()?, row.optional().as_deref()))
}

/// The rows are counted, since SQLite would take the first of several.
pub(super) fn statement(connection: &Connection, query: &Sql) -> Sql {
    let query = sql!("({query})", query);
    let value = connection.dialect().text(&query, &ColumnType::new(Kind::Other, ""));
    sql!("SELECT (SELECT COUNT(*) FROM {query} lapsed_limit), {value}", query, value)
}

fn seconds(rows: u64, text: Option<&str>) -> std::result::Result<Duration, String> {
    let text = match (rows, text) {
        (0, _) => return Err("finds no row".into()),
        (1, None) => return Err("gives NULL".into()),
        (1, Some(text)) => text,
        _ => return Err(format!("finds {rows} rows, where one is needed")),
    };
    let limit =
        text.trim().parse().ok().and_then(|number| Duration::try_from_secs_f64(number).ok());
    let limit = limit.filter(|limit| (Duration::from_secs(1)..=LONGEST).contains(limit));
    limit.ok_or_else(|| {
        let shown = String::from_iter(text.chars().take(40));
        format!("gives {shown:?}, which is no number of seconds from 1 up to ten years")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_positive_number_is_a_limit() {
        for text in ["1800", " 1800.000 ", "1.8e3"] {
            assert_eq!(seconds(1, Some(text)), Ok(Duration::from_mins(30)));
        }
        for text in ["0", "-0", "-5", "", "30m", "1,5", "NaN", "inf", "1e-9", "1e30", "00:30:00"] {
            assert!(seconds(1, Some(text)).is_err(), "{text}");
        }
    }
}
