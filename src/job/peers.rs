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
        // Such a replica knows no jobs, so its row belongs to the table.
        let mut outdated = replicas::live(connection, &attached.shop.name).await?;
        outdated.retain(|replica| replica.fingerprint.is_none());
        let names = Vec::from_iter(outdated.iter().map(|replica| replica.name.as_str())).join(", ");
        Ok((!outdated.is_empty()).then(|| {
            format!(
                "an earlier release runs as the replica {names}, which does not know {key}, and closes \
                 orders without it; upgrade every replica first, and then change the config"
            )
        }))
    }
}
