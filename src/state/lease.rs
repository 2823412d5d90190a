//! `lapsed_locks`: leases on the database's clock. Each change is one conditional statement.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result};

pub(crate) struct Lease {
    pub token: String,
    /// `None` once it has expired.
    pub remaining: Option<Duration>,
}

pub(crate) async fn read(connection: &mut Connection, name: &str) -> Result<Option<Lease>> {
    let query = sql!(
        "SELECT token, expires_at - {now} FROM {prefix}lapsed_locks WHERE name = {name}",
        now = connection.dialect().epoch_millis(),
        name,
    );
    let Some(mut row) = connection.optional(&query).await? else { return Ok(None) };
    let token = row.text();
    let remaining = u64::try_from(row.parse::<i64>()?).ok().filter(|millis| *millis > 0);
    Ok(Some(Lease { token, remaining: remaining.map(Duration::from_millis) }))
}

pub(crate) async fn create(
    connection: &mut Connection,
    name: &str,
    token: &str,
    ttl: Duration,
) -> Result<bool> {
    let row = sql!(
        "{prefix}lapsed_locks (name, token, expires_at) VALUES ({name}, {token}, {expiry})",
        name,
        token,
        expiry = expiry(connection, ttl),
    );
    Ok(connection.execute(&connection.dialect().insert_new(&row)).await? == 1)
}

pub(crate) async fn take_expired(
    connection: &mut Connection,
    name: &str,
    token: &str,
    ttl: Duration,
) -> Result<bool> {
    let update = sql!(
        "UPDATE {prefix}lapsed_locks SET token = {token}, expires_at = {expiry} \
         WHERE name = {name} AND expires_at <= {now}",
        token,
        expiry = expiry(connection, ttl),
        name,
        now = connection.dialect().epoch_millis(),
    );
    Ok(connection.execute(&update).await? == 1)
}

pub(crate) async fn extend(
    connection: &mut Connection,
    name: &str,
    token: &str,
    ttl: Duration,
) -> Result<bool> {
    let (expiry, held) = (expiry(connection, ttl), held(connection, name, token));
    let update =
        sql!("UPDATE {prefix}lapsed_locks SET expires_at = {expiry} WHERE {held}", expiry, held);
    Ok(connection.execute(&update).await? == 1)
}

pub(crate) async fn release(connection: &mut Connection, name: &str, token: &str) -> Result<bool> {
    let held = held(connection, name, token);
    Ok(connection.execute(&sql!("DELETE FROM {prefix}lapsed_locks WHERE {held}", held)).await? == 1)
}

/// Cuts a lease down to `ttl`. This is needed after the database's clock has stepped back.
pub(crate) async fn shorten(connection: &mut Connection, name: &str, ttl: Duration) -> Result<()> {
    let update = sql!(
        "UPDATE {prefix}lapsed_locks SET expires_at = {expiry} \
         WHERE name = {name} AND expires_at > {expiry}",
        expiry = expiry(connection, ttl),
        name,
    );
    connection.execute(&update).await.map(drop)
}

/// Deletes the leases of holders that died, which no one has asked for since.
pub(crate) async fn forget(connection: &mut Connection, before: DateTime<Utc>) -> Result<()> {
    let delete = sql!("DELETE FROM {prefix}lapsed_locks WHERE expires_at < {before}", before);
    connection.execute(&delete).await.map(drop)
}

fn expiry(connection: &Connection, ttl: Duration) -> Sql {
    let millis = u64::try_from(ttl.as_millis()).unwrap_or(u64::MAX);
    sql!("{now} + {millis}", now = connection.dialect().epoch_millis(), millis)
}

fn held(connection: &Connection, name: &str, token: &str) -> Sql {
    let now = connection.dialect().epoch_millis();
    sql!("name = {name} AND token = {token} AND expires_at > {now}", name, token, now)
}
