//! Brings a job together with its tables: the shop's, and its own.

use std::time::Instant;

use tracing::warn;

use super::definition::Job;
use crate::db::{Connection, Result};
use crate::shop::mapping::Mapping;
use crate::shop::{Access, SharedObjects, Shop};
use crate::state::migrate;
use crate::state::owner::{self, DEFAULT_JOB};
use crate::state::tables::{Needs, Tables};

pub(crate) struct Attached {
    pub shop: Shop,
    /// What the job's rows in the `lapsed_*` tables belong to.
    pub owner: String,
    /// Whether it has been entered in `lapsed_jobs`, or found there.
    pub is_registered: bool,
    /// These are looked for only where it is attached for writing, or by a reversed mapping.
    pub tables: Tables,
}

impl Job {
    /// What other jobs have read from the database after `since` is not read again. For writing,
    /// the shop comes first, so that a config for the wrong database leaves no table behind.
    pub async fn attach(
        &self,
        connection: &mut Connection,
        access: Access,
        since: Instant,
    ) -> Result<Attached> {
        let shop =
            Shop::attach(connection, &self.config.mapping, access, self.objects(since)).await?;
        let mut attached = self.with_shop(shop);
        if access == Access::Write {
            self.prepare_destinations().await?;
            attached.tables =
                self.prepare_tables(connection, self.needs(&attached.shop), since).await?;
            self.register(connection, &mut attached).await?;
        }
        Ok(attached)
    }

    /// Fails where attaching for writing would, but does not register the job, since its config may
    /// yet be refused.
    pub async fn try_out(&self, connection: &mut Connection) -> Result<Attached> {
        let objects = self.objects(self.built_at);
        let shop = Shop::attach(connection, &self.config.mapping, Access::Write, objects).await?;
        self.prepare_destinations().await?;
        let tables = self.prepare_tables(connection, self.needs(&shop), self.built_at).await?;
        self.require_own_journal(connection, &shop.name).await?;
        Ok(Attached { tables, ..self.with_shop(shop) })
    }

    /// Attaches the job by a reversed mapping, to correct its closures.
    pub async fn attach_reversed(
        &self,
        connection: &mut Connection,
        mapping: &Mapping,
        access: Access,
    ) -> Result<Attached> {
        let shop = Shop::attach(connection, mapping, access, self.objects(self.built_at)).await?;
        let tables = match access {
            Access::Read => Tables::find(connection).await?,
            Access::Write => self.prepare_corrections(connection).await?,
        };
        Ok(Attached { tables, ..self.with_shop(shop) })
    }

    /// Only finds the tables and columns, for a caller that reports every fault in the SQL.
    pub async fn resolve(
        &self,
        connection: &mut Connection,
        mapping: &Mapping,
    ) -> Result<Attached> {
        Ok(self.with_shop(Shop::resolve(connection, mapping, self.objects(self.built_at)).await?))
    }

    /// Finds the owner without checking the mapping, so that a job whose mapping is broken can be
    /// paused.
    pub async fn owner(&self, connection: &mut Connection) -> Result<String> {
        match self.name() {
            DEFAULT_JOB => Shop::name(connection, &self.config.mapping).await,
            name => Ok(owner::of_job(name, "")),
        }
    }

    /// Makes sure that the `lapsed_*` tables which are needed are there, and may be written.
    pub async fn prepare_tables(
        &self,
        connection: &mut Connection,
        needs: Needs,
        since: Instant,
    ) -> Result<Tables> {
        self.memos.tables.get(needs, since, upgrade_tables(connection, needs)).await
    }

    /// As [`Self::prepare_tables`], with the table that only corrections need.
    pub async fn prepare_corrections(&self, connection: &mut Connection) -> Result<Tables> {
        upgrade_tables(connection, Needs { corrections: true, ..self.config.needs }).await
    }

    fn with_shop(&self, shop: Shop) -> Attached {
        let owner = owner::of_job(self.name(), &shop.name);
        Attached { owner, shop, is_registered: false, tables: Tables::default() }
    }

    pub(super) fn objects(&self, since: Instant) -> SharedObjects<'_> {
        SharedObjects { memo: &self.memos.objects, since }
    }
}

async fn upgrade_tables(connection: &mut Connection, needs: Needs) -> Result<Tables> {
    if let Some(error) = migrate::upgrade_for(connection, needs).await? {
        warn!(event = "migration_skipped", %error);
    }
    match migrate::missing_rights(connection, needs).await?.into_iter().next() {
        Some(missing) => Err(missing),
        None => Tables::find(connection).await,
    }
}
