//! Whose a row is, as the `orders_table` column of each table says.
//!
//! The rows of the job `default` belong to its orders table's name, as they have since format 1.
//! Those of any other job belong to `job:NAME`, which a replica that knows no jobs never looks at.

use std::collections::BTreeSet;

use crate::db::sql::sql;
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

/// No index leads with the owner, so the journal is searched only for one that has runs.
pub(crate) async fn has_closures(connection: &mut Connection, owner: &str) -> Result<bool> {
    for table in [sql!("{prefix}lapsed_runs"), sql!("{prefix}lapsed_closures")] {
        let any = sql!("SELECT 1 FROM {table} WHERE orders_table = {owner} LIMIT 1", table, owner);
        if connection.optional(&any).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}
