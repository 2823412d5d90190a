//! Which jobs of a config keep their records in the same `lapsed_*` tables.

use std::collections::HashSet;

use crate::db::schema::TableName;
use crate::state::owner::{self, DEFAULT_JOB};

/// It covers the whole config, whatever `--job` selects.
#[derive(Default)]
pub(crate) struct Neighbours {
    names: HashSet<String>,
    /// The orders table of the job `default`, whose records go by that name.
    default_table: Option<String>,
}

impl Neighbours {
    pub(super) fn add(&mut self, job: &str, table: &TableName) {
        if job == DEFAULT_JOB {
            self.default_table = Some(table.table.clone());
        }
        self.names.insert(job.into());
    }

    /// Whether the records of this owner belong to one of the jobs.
    pub fn include(&self, owner: &str) -> bool {
        match owner::job_of(owner) {
            DEFAULT_JOB => {
                let table = TableName::parse(owner).table;
                self.default_table.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(&table))
            }
            job => self.names.contains(job),
        }
    }
}
