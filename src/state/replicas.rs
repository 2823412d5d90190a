//! `lapsed_replicas`: the processes that have run lately.
//!
//! The `version` column also holds a digest of the replica's `unpaid`, as the build metadata of
//! `0.1.0+1a2b3c4d`. A row without one is from a release that wrote none.

use chrono::{DateTime, TimeDelta, Utc};
use serde::Serialize;

use crate::db::row::Row;
use crate::db::sql::sql;
use crate::db::{Connection, Result};

/// A replica shows itself every minute or so.
const GONE_AFTER: TimeDelta = TimeDelta::minutes(3);

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Replica {
    /// Begins each of its lock tokens. Names need not be unique.
    pub instance: String,
    pub name: String,
    pub version: String,
    #[serde(skip)]
    pub unpaid_digest: Option<String>,
    pub seen_at: DateTime<Utc>,
}

impl Replica {
    /// One that runs with another `unpaid` stays until it is gone, so that the warning does.
    pub fn may_replace(&self, other: &Self) -> bool {
        self.name == other.name
            && (other.is_gone(self.seen_at)
                || other.unpaid_digest.is_none()
                || other.unpaid_digest == self.unpaid_digest)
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
    let Replica { instance, name, version, unpaid_digest, seen_at } = replica;
    let version = Vec::from_iter([version].into_iter().chain(unpaid_digest).cloned()).join("+");
    let update = sql!(
        "UPDATE {prefix}lapsed_replicas SET seen_at = {seen_at} \
         WHERE orders_table = {owner} AND instance = {instance}",
        seen_at,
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
        let (version, digest) =
            version.split_once('+').map_or((&*version, None), |(a, b)| (a, Some(b)));
        let (version, unpaid_digest) = (version.into(), digest.map(Into::into));
        Ok(Replica { instance, name, version, unpaid_digest, seen_at: row.instant()? })
    };
    connection.rows(&query).await?.into_iter().map(replica).collect()
}

pub(crate) async fn live(connection: &mut Connection, owner: &str) -> Result<Vec<Replica>> {
    let now = connection.now().await?.to_utc();
    Ok(all(connection, owner).await?.into_iter().filter(|replica| !replica.is_gone(now)).collect())
}

/// A warning, if a live replica on this table has another `unpaid` than the one with this digest.
pub(crate) fn warn_of_other_configs(
    all: &[Replica],
    digest: &str,
    now: DateTime<Utc>,
) -> Option<String> {
    let differs = |replica: &&Replica| {
        !replica.is_gone(now) && replica.unpaid_digest.as_ref().is_some_and(|own| own != digest)
    };
    let names = Vec::from_iter(all.iter().filter(differs).map(|replica| replica.name.as_str()));
    (!names.is_empty()).then(|| {
        format!(
            "another shop.orders.unpaid is in use on this table, by {}; two configs take each \
             other's ticks, holds, pause and webhooks, so restart those replicas with this config, \
             or give each config a database.table_prefix and a lock.key of its own",
            names.join(", ")
        )
    })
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
