//! How the replicas that run a job compare with this config.

use super::attach::Attached;
use super::definition::Job;
use crate::db::{Connection, Result};
use crate::state::replicas::{self, Replica};

impl Job {
    /// The sections of the job's settings in which this replica differs.
    pub fn differences(&self, replica: &Replica) -> Vec<&'static str> {
        let theirs = replica.fingerprint.as_ref();
        theirs.map(|theirs| self.config.fingerprint.differences(theirs)).unwrap_or_default()
    }

    /// Returns a warning for each live replica that runs the job with other settings.
    pub async fn warnings_about_replicas(
        &self,
        connection: &mut Connection,
        owner: &str,
    ) -> Result<Vec<String>> {
        let warning = |replica: &Replica| {
            let sections =
                Some(self.differences(replica)).filter(|sections| !sections.is_empty())?;
            Some(format!(
                "the replica {} has other settings in [{}]; reload it with this config, or, if both \
                 are meant, make them two [jobs] of one config",
                replica.name,
                sections.join("], [")
            ))
        };
        Ok(replicas::live(connection, owner).await?.iter().filter_map(warning).collect())
    }

    /// Returns an error's text if a live replica closes this table's orders without knowing a key
    /// that the job uses.
    pub async fn outdated_replicas(
        &self,
        connection: &mut Connection,
        attached: &Attached,
    ) -> Result<Option<String>> {
        let Some(key) = self.config.new_key else { return Ok(None) };
        let outdated = attached.replicas_of_first_release(connection).await?;
        let names = outdated.join(", ");
        Ok((!outdated.is_empty()).then(|| {
            format!(
                "an earlier release runs as the replica {names}, which does not know {key}, so it closes \
                 orders without it, and refuses this config at its next start; upgrade every replica first, and then change the config"
            )
        }))
    }
}

impl Attached {
    /// The names of those that are live. They know no jobs, so their rows belong to the table.
    pub async fn replicas_of_first_release(
        &self,
        connection: &mut Connection,
    ) -> Result<Vec<String>> {
        let live = replicas::live(connection, &self.shop.name).await?.into_iter();
        Ok(live
            .filter(|replica| replica.fingerprint.is_none())
            .map(|replica| replica.name)
            .collect())
    }
}
