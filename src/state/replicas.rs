//! `lapsed_replicas`: the processes that have run lately.
//!
//! The `version` column also holds the fingerprint of the replica's settings, as the build metadata
//! of `0.1.0+1a2b3c.4d5e6f`, so that format 1 can hold it. The first release wrote none.

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;

use crate::db::row::Row;
use crate::db::sql::sql;
use crate::db::{Connection, Result};

/// A live replica updates its row about once a minute.
const GONE_AFTER: TimeDelta = TimeDelta::minutes(3);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Replica {
    /// The process's unique id, with which each of its lock tokens begins. Names need not be
    /// unique.
    pub instance: String,
    pub name: String,
    pub version: String,
    #[serde(skip)]
    pub fingerprint: Option<String>,
    pub seen_at: DateTime<Utc>,
}

impl Replica {
    /// A replica with other settings is kept until it is gone, so that `status` goes on naming it.
    pub fn may_replace(&self, other: &Self) -> bool {
        self.name == other.name
            && (other.is_gone(self.seen_at)
                || other.fingerprint.is_none()
                || other.fingerprint == self.fingerprint)
    }

    pub fn is_gone(&self, now: DateTime<Utc>) -> bool {
        now - self.seen_at > GONE_AFTER
    }
}

pub(crate) async fn announce(
    connection: &mut Connection,
    owner: &str,
    replica: &Replica,
) -> Result<()> {
    let Replica { instance, name, version, fingerprint, seen_at } = replica;
    let version = Vec::from_iter([version].into_iter().chain(fingerprint).cloned()).join("+");
    let update = sql!(
        "UPDATE {prefix}lapsed_replicas SET seen_at = {seen_at}, version = {version} \
         WHERE orders_table = {owner} AND instance = {instance}",
        seen_at,
        version,
        owner,
        instance,
    );
    let row = sql!(
        "{prefix}lapsed_replicas (orders_table, instance, name, version, seen_at) \
         VALUES ({owner}, {instance}, {name}, {version}, {seen_at})",
        owner,
        instance,
        name,
        version,
        seen_at,
    );
    connection.upsert(&update, &row).await
}

pub(crate) async fn all(connection: &mut Connection, owner: &str) -> Result<Vec<Replica>> {
    let query = sql!(
        "SELECT instance, name, version, seen_at FROM {prefix}lapsed_replicas \
         WHERE orders_table = {owner} ORDER BY name, seen_at DESC",
        owner,
    );
    let replica = |mut row: Row| {
        let (instance, name, version) = (row.text(), row.text(), row.text());
        let (version, fingerprint) =
            version.split_once('+').map_or((&*version, None), |(a, b)| (a, Some(b)));
        let (version, fingerprint) = (version.into(), fingerprint.map(Into::into));
        Ok(Replica { instance, name, version, fingerprint, seen_at: row.instant()? })
    };
    connection.rows(&query).await?.into_iter().map(replica).collect()
}

pub(crate) async fn live(connection: &mut Connection, owner: &str) -> Result<Vec<Replica>> {
    let now = connection.now().await?.to_utc();
    Ok(all(connection, owner).await?.into_iter().filter(|replica| !replica.is_gone(now)).collect())
}

/// Forgets one that is leaving.
pub(crate) async fn withdraw(
    connection: &mut Connection,
    owner: &str,
    instance: &str,
) -> Result<()> {
    let delete = sql!(
        "DELETE FROM {prefix}lapsed_replicas WHERE orders_table = {owner} AND instance = {instance}",
        owner,
        instance,
    );
    connection.execute(&delete).await.map(drop)
}

/// Forgets those that died without withdrawing.
pub(crate) async fn forget(
    connection: &mut Connection,
    owner: &str,
    before: DateTime<Utc>,
) -> Result<()> {
    let delete = sql!(
        "DELETE FROM {prefix}lapsed_replicas WHERE orders_table = {owner} AND seen_at < {before}",
        owner,
        before
    );
    connection.execute(&delete).await.map(drop)
}
