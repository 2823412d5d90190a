//! `lapsed_brakes`: for each owner, what was approved, the trip in force, and what the last tick
//! saw. Each is JSON, whose field names are part of the format.

use std::collections::BTreeMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::closure::from_json;
use super::tables;
use crate::db::row::Row;
use crate::db::sql::sql;
use crate::db::{Connection, Result};

#[derive(Default)]
pub(crate) struct BrakeRecord {
    pub approval: Option<Approval>,
    pub trip: Option<Trip>,
    pub watch: Option<Watch>,
}

#[derive(Serialize, Deserialize)]
pub(crate) struct Approval {
    pub at: DateTime<Utc>,
    /// The values of the config keys that decide which orders are due.
    pub settings: BTreeMap<String, String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Trip {
    pub reason: String,
    pub since: DateTime<Utc>,
    pub orders: DueOrders,
    pub cause: String,
    /// What a person should do now.
    pub next: String,
    /// As those of an [`Approval`], when it tripped.
    pub settings: BTreeMap<String, String>,
}

/// How many orders are due, and when the first and the last of them were placed.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct DueOrders {
    pub due: u64,
    pub oldest: Option<DateTime<Utc>>,
    pub newest: Option<DateTime<Utc>>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Watch {
    /// The database's time at the last look, which accepted the orders that were due then.
    pub at: DateTime<Utc>,
    /// How many of those orders may still be open without a hold.
    pub left: u64,
    /// They were more than `brake.orders`, so their pass may have been a long one.
    pub had_backlog: bool,
    /// The time limits at that look, which the shop's admin may change.
    pub limits: Vec<Option<Duration>>,
    /// An order with a higher key, or an unpaid one with a later date, is new.
    pub top_key: Option<String>,
    pub newest: Option<DateTime<Utc>>,
    /// The latest new orders had keys below the top one, so the keys do not tell which are new.
    pub has_low_keys: bool,
    /// What has been warned of.
    pub furthest_future: Option<DateTime<Utc>>,
    pub undated: u64,
    pub suspects: Vec<Suspect>,
    pub clocks: Option<Clocks>,
}

/// An order that was old when it appeared.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Suspect {
    pub key: String,
    pub number: String,
    pub placed_at: DateTime<Utc>,
    pub seen_at: DateTime<Utc>,
    /// By then it has been unpaid for its whole limit, whatever its date says.
    pub held_until: DateTime<Utc>,
    /// If not, it may be an old order that has become unpaid again.
    pub is_surely_new: bool,
}

/// The database's clock beside those of one host, all in milliseconds.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Clocks {
    pub host: String,
    pub database: i64,
    pub wall: i64,
    pub monotonic: i64,
}

impl DueOrders {
    pub fn add(&mut self, placed_at: Option<DateTime<Utc>>) {
        self.due += 1;
        self.oldest = self.oldest.into_iter().chain(placed_at).min();
        self.newest = self.newest.max(placed_at);
    }
}

/// The record of one owner.
#[derive(Clone, Copy)]
pub(crate) struct Brakes<'a>(pub &'a str);

impl Brakes<'_> {
    pub async fn read(self, connection: &mut Connection) -> Result<BrakeRecord> {
        let query = sql!(
            "SELECT approval, trip, watch FROM {prefix}lapsed_brakes WHERE orders_table = {owner}",
            owner = self.0
        );
        let Some(row) = &mut connection.optional(&query).await? else {
            return Ok(BrakeRecord::default());
        };
        Ok(BrakeRecord { approval: cell(row)?, trip: cell(row)?, watch: cell(row)? })
    }

    /// For a job that may have no brake, whose user need not have this table.
    pub async fn read_if_there(self, connection: &mut Connection) -> Result<BrakeRecord> {
        match tables::is_readable(connection, "brakes").await? {
            true => self.read(connection).await,
            false => Ok(BrakeRecord::default()),
        }
    }

    pub async fn put_watch(self, connection: &mut Connection, watch: &Watch) -> Result<()> {
        let (owner, watch) = (self.0, json(watch));
        let update = sql!(
            "UPDATE {prefix}lapsed_brakes SET watch = {watch} WHERE orders_table = {owner}",
            watch,
            owner
        );
        let row = sql!(
            "{prefix}lapsed_brakes (orders_table, watch) VALUES ({owner}, {watch})",
            owner,
            watch
        );
        connection.upsert(&update, &row).await
    }

    /// Returns false, and keeps that one, if another replica has just stored a trip.
    pub async fn put_trip(self, connection: &mut Connection, trip: &Trip) -> Result<bool> {
        let row = sql!("{prefix}lapsed_brakes (orders_table) VALUES ({owner})", owner = self.0);
        connection.execute(&connection.dialect().insert_new(&row)).await?;
        let update = sql!(
            "UPDATE {prefix}lapsed_brakes SET trip = {trip} WHERE orders_table = {owner} AND trip IS NULL",
            trip = json(trip),
            owner = self.0,
        );
        Ok(connection.execute(&update).await? == 1)
    }

    /// Ends the trip.
    pub async fn approve(
        self,
        connection: &mut Connection,
        approval: &Approval,
        watch: &Watch,
    ) -> Result<()> {
        let update = sql!(
            "UPDATE {prefix}lapsed_brakes SET approval = {approval}, trip = NULL, watch = {watch} \
             WHERE orders_table = {owner}",
            approval = json(approval),
            watch = json(watch),
            owner = self.0,
        );
        connection.execute(&update).await.map(drop)
    }
}

fn cell<T: DeserializeOwned>(row: &mut Row) -> Result<Option<T>> {
    row.optional().as_deref().map(from_json).transpose()
}

fn json(value: &impl Serialize) -> String {
    serde_json::to_string(value).unwrap_or_default()
}
