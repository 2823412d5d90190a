//! Findings about the job's rows in the `lapsed_*` tables, and about rows that belong to no job.

use super::findings::Findings;
use crate::commands::answer::name_jobs;
use crate::db::{Connection, Result};
use crate::job::{Attached, Job};
use crate::state::owner;

impl Findings {
    pub(super) async fn records(
        &mut self,
        reader: &mut Connection,
        job: &Job,
        attached: &Attached,
    ) -> Result<()> {
        let checked = async {
            self.replicas(reader, job, attached).await?;
            self.owners(reader, job, attached).await
        };
        // A table that is missing or hidden is a finding of its own.
        checked.await.or_else(|error| if error.is_misconfiguration() { Ok(()) } else { Err(error) })
    }

    async fn replicas(
        &mut self,
        reader: &mut Connection,
        job: &Job,
        attached: &Attached,
    ) -> Result<()> {
        for warning in job.warnings_about_replicas(reader, &attached.owner).await? {
            self.warn("replicas", warning);
        }
        if let Some(problem) = job.outdated_replicas(reader, attached).await? {
            self.error("replicas", problem);
        }
        Ok(())
    }

    async fn owners(
        &mut self,
        reader: &mut Connection,
        job: &Job,
        attached: &Attached,
    ) -> Result<()> {
        let stray = job.stray_owners(reader).await?;
        if !stray.is_empty() {
            let names = Vec::from_iter(stray.iter().map(|owner| owner::describe(owner)));
            let names = name_jobs(&Vec::from_iter(names.iter().map(String::as_str)), usize::MAX);
            let fix = "if a job was renamed, move them with `lapsed migrate --rename-job OLD NEW`; otherwise they can stay";
            self.warn(
                "records",
                format!("the records of {names} belong to no job of this config; {fix}"),
            );
        }
        match job.require_own_journal(reader, &attached.shop.name).await {
            Err(error) if error.is_misconfiguration() => self.error("records", error),
            checked => checked?,
        }
        Ok(())
    }
}
