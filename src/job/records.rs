//! Keeps a job together with its journal when the config changes.
//!
//! Under a new name, a job would leave behind its pause, its pending webhooks and its history. On a
//! new table, its orders would be judged by another table's keys. So both are refused until a person
//! has said what is meant.

use super::attach::Attached;
use super::definition::Job;
use crate::db::schema::TableName;
use crate::db::{Connection, Error, Result, catalog};
use crate::failure::{Exit, Failure};
use crate::shop::Shop;
use crate::state::owner;
use crate::state::rename::{self, Moved};
use crate::state::{jobs, pauses, replicas};

impl Job {
    /// Records that the job closes the orders of this table.
    pub async fn register(
        &self,
        connection: &mut Connection,
        attached: &mut Attached,
    ) -> Result<()> {
        let Attached { shop, owner, is_registered, .. } = attached;
        *is_registered = jobs::table_of(connection, owner).await?.as_ref() == Some(&shop.name);
        if !*is_registered {
            self.require_own_journal(connection, &shop.name).await?;
            jobs::register(connection, owner, &shop.name).await?;
            *is_registered = jobs::table_of(connection, owner).await?.is_some();
        }
        Ok(())
    }

    /// Fails if the job would leave its table's records behind, or bring another table's along.
    pub async fn require_own_journal(
        &self,
        connection: &mut Connection,
        table: &str,
    ) -> Result<()> {
        let (name, owner) = (self.name(), owner::of_job(self.name(), table));
        if jobs::table_of(connection, &owner).await?.as_deref() == Some(table) {
            return Ok(());
        }
        if let Some(other) = other_table(connection, &owner, table).await? {
            let problem = format!(
                "is {table}, but the journal of {name} is about the orders of {other}; give the job a new name"
            );
            return Err(Error::mismatch("shop.orders.table", problem));
        }
        let mut owners = jobs::owners_on(connection, table).await?;
        owners.insert(0, table.into());
        for left in owners.iter().filter(|other| !self.config.neighbours.include(other)) {
            let now = connection.now().await?.to_utc();
            let is_paused = pauses::current(connection, left, now).await?.is_some();
            if (is_paused || owner::has_closures(connection, left).await?)
                && !owner::has_closures(connection, &owner).await?
            {
                let (old, records) =
                    (owner::job_of(left), if is_paused { "a pause" } else { "a journal" });
                let problem = format!(
                    "{table} has {records} under the job {old}, which this config lacks; if that job \
                     was renamed, stop the replicas and move its records with \
                     `lapsed migrate --rename-job {old} {name}`, or, if {name} is another job, run \
                     `lapsed migrate --new-journal --job {name}`"
                );
                return Err(Error::mismatch("shop.orders.table", problem));
            }
        }
        Ok(())
    }

    /// Lets a new job start with an empty journal, whatever journal its table has.
    pub async fn accept_empty_journal(&self, connection: &mut Connection) -> Result<()> {
        let table = match Shop::name(connection, &self.config.mapping).await {
            // A table that is not there yet has no journal.
            Err(error) if error.is_misconfiguration() => return Ok(()),
            table => table?,
        };
        let owner = owner::of_job(self.name(), &table);
        match jobs::table_of(connection, &owner).await? {
            Some(_) => Ok(()),
            None => jobs::register(connection, &owner, &table).await,
        }
    }

    /// The owners on its database that are no job of this config, and that no replica is running.
    pub async fn stray_owners(&self, connection: &mut Connection) -> Result<Vec<String>> {
        let find = async {
            let mut stray = Vec::new();
            for owner in owner::all(connection).await? {
                if !self.config.neighbours.include(&owner)
                    && replicas::live(connection, &owner).await?.is_empty()
                {
                    stray.push(owner);
                }
            }
            Ok(stray)
        };
        self.memos.stray_owners.get((), self.built_at, find).await
    }

    /// Takes over the records of the job that was called `old`.
    pub async fn take_records(
        &self,
        connection: &mut Connection,
        old: &str,
    ) -> Result<Moved, Failure> {
        let table = Shop::name(connection, &self.config.mapping).await?;
        let (from, to) = (owner::of_job(old, &table), owner::of_job(self.name(), &table));
        let refuse = |problem| Err(Failure::config("--rename-job", problem));
        if self.config.neighbours.include(&from) {
            return refuse(format!("{old} is still a job of this config; rename it there first"));
        }
        for owner in [&from, &to] {
            if let Some(other) = other_table(connection, owner, &table).await? {
                let job = owner::job_of(owner);
                return refuse(format!(
                    "the journal of {job} is about {other}, but {} closes the orders of {table}; name a job on {other}",
                    self.name()
                ));
            }
        }
        // Such a replica would go on closing orders, and no longer know which were closed before.
        if let Some(replica) = replicas::live(connection, &from).await?.first() {
            let problem = format!(
                "the replica {} still runs {old}; stop it, or wait three minutes if it was killed",
                replica.name
            );
            return Err(Failure::new(Exit::TryLater, problem));
        }
        let moved = rename::move_records(connection, &from, self.runs(&to)).await?;
        if moved != Moved::default() {
            jobs::register(connection, &to, &table).await?;
            jobs::forget(connection, &from).await?;
        }
        Ok(moved)
    }
}

/// The table that the owner's closures are about, if that is not `table`. One that no longer exists
/// is taken to have been renamed.
async fn other_table(
    connection: &mut Connection,
    owner: &str,
    table: &str,
) -> Result<Option<String>> {
    let Some(other) = jobs::table_of(connection, owner).await?.filter(|other| other != table)
    else {
        return Ok(None);
    };
    let is_in_use = catalog::exists(connection, &TableName::parse(&other)).await?
        && owner::has_closures(connection, owner).await?;
    Ok(is_in_use.then_some(other))
}
