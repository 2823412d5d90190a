//! Whose a row is, as the `orders_table` column of each table says.
//!
//! The rows of the job `default` belong to its orders table's name, as they have since format 1.
//! Those of any other job belong to `job:NAME`, which a replica that knows no jobs never looks at.

use std::collections::BTreeSet;

use super::jobs;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result};

pub(crate) const DEFAULT_JOB: &str = "default";

/// `table` is the job's orders table, as the database spells it.
pub(crate) fn of_job(job: &str, table: &str) -> String {
    if job == DEFAULT_JOB { table.into() } else { format!("job:{job}") }
}

pub(crate) fn job_of(owner: &str) -> &str {
    owner.strip_prefix("job:").unwrap_or(DEFAULT_JOB)
}

/// Names an owner in a message.
pub(crate) fn describe(owner: &str) -> String {
    match job_of(owner) {
        DEFAULT_JOB => format!("{DEFAULT_JOB} (on {owner})"),
        job => job.into(),
    }
}

/// The owners that have records. Closures and holds come with runs, which are far fewer to read.
pub(crate) async fn all(connection: &mut Connection) -> Result<BTreeSet<String>> {
    let query = sql!(
        "SELECT DISTINCT orders_table FROM {prefix}lapsed_runs \
         UNION SELECT orders_table FROM {prefix}lapsed_pauses"
    );
    connection.texts(&query).await
}

/// A replica that was killed in its first sweep has left no run, but has left its own row.
pub(super) async fn has_run(connection: &mut Connection, owner: &str) -> Result<bool> {
    Ok(has_row(connection, "runs", owner).await? || has_row(connection, "replicas", owner).await?)
}

/// No index of the journal leads with the owner, so it is searched only for one that is known.
pub(crate) async fn has_closures(connection: &mut Connection, owner: &str) -> Result<bool> {
    let is_known =
        has_run(connection, owner).await? || jobs::table_of(connection, owner).await?.is_some();
    Ok(is_known && has_row(connection, "closures", owner).await?)
}

async fn has_row(connection: &mut Connection, table: &'static str, owner: &str) -> Result<bool> {
    let any = sql!(
        "SELECT 1 FROM {prefix}lapsed_{table} WHERE orders_table = {owner} LIMIT 1",
        table = Sql::raw(table),
        owner
    );
    Ok(connection.optional(&any).await?.is_some())
}
