//! `lapsed_runs`: every sweep of a job. Its primary key lets one run alone finish a tick.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};

use crate::db::row::Row;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Outcome {
    Finished,
    Paused,
    Failed,
    /// It was stopped by a signal or a reload, or its lock could no longer be trusted.
    Interrupted,
    Manual,
    /// Written by a later release.
    #[serde(other)]
    Unknown,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Paused => "paused",
            Self::Failed => "failed",
            Self::Interrupted => "interrupted",
            Self::Manual => "manual",
            Self::Unknown => "unknown",
        }
    }

    pub fn finishes_tick(self) -> bool {
        matches!(self, Self::Finished | Self::Paused)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Counts {
    pub closed: u64,
    pub failed: u64,
    pub deferred: u64,
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct Run {
    pub id: String,
    /// For a manual sweep, its start.
    pub tick: DateTime<Utc>,
    pub replica: String,
    pub outcome: Outcome,
    #[serde(flatten)]
    pub counts: Counts,
    pub duration_ms: u64,
    pub error: Option<String>,
}

/// Whether a run was the one that finished its tick.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Finished {
    Here,
    NotHere,
}

/// The runs of one owner under one lock key, which the `job` column holds.
#[derive(Clone, Copy)]
pub(crate) struct Runs<'a> {
    pub owner: &'a str,
    pub lock_key: &'a str,
}

impl Runs<'_> {
    /// The id of the run that finished this tick.
    pub async fn finisher(
        self,
        connection: &mut Connection,
        tick: DateTime<Utc>,
    ) -> Result<Option<String>> {
        let query =
            sql!("SELECT id FROM {all} AND tick = {tick} AND attempt = ''", all = self.all(), tick);
        Ok(connection.optional(&query).await?.map(|mut row| row.text()))
    }

    /// It is safe to repeat after a lost reply.
    pub async fn record(self, connection: &mut Connection, run: &Run) -> Result<Finished> {
        if run.outcome.finishes_tick() {
            if self.insert(connection, run, "").await?
                || self.finisher(connection, run.tick).await?.as_ref() == Some(&run.id)
            {
                return Ok(Finished::Here);
            }
            if run.counts.closed == 0 {
                return Ok(Finished::NotHere);
            }
        }
        self.insert(connection, run, &run.id).await.map(|_| Finished::NotHere)
    }

    async fn insert(self, connection: &mut Connection, run: &Run, attempt: &str) -> Result<bool> {
        let Counts { closed, failed, deferred } = run.counts;
        let row = sql!(
            "{prefix}lapsed_runs (orders_table, job, tick, attempt, id, replica, outcome, idle, \
             closed, failed, deferred, duration_ms, error) VALUES ({owner}, {job}, {tick}, \
             {attempt}, {id}, {replica}, {outcome}, {idle}, {closed}, {failed}, {deferred}, \
             {duration}, {error})",
            owner = self.owner,
            job = self.lock_key,
            tick = run.tick,
            attempt,
            id = run.id,
            replica = run.replica,
            outcome = run.outcome.name(),
            idle = closed == 0 && failed == 0 && run.error.is_none(),
            closed,
            failed,
            deferred,
            duration = run.duration_ms,
            error = run.error,
        );
        Ok(connection.execute(&connection.dialect().insert_new(&row)).await? == 1)
    }

    /// Newest first, and within a tick the run that finished it.
    pub async fn newest(
        self,
        connection: &mut Connection,
        (since, until): (DateTime<Utc>, DateTime<Utc>),
        limit: usize,
    ) -> Result<Vec<Run>> {
        let query = sql!(
            "SELECT id, tick, replica, outcome, closed, failed, deferred, duration_ms, error \
             FROM {all} AND tick >= {since} AND tick < {until} \
             ORDER BY tick DESC, attempt LIMIT {limit}",
            all = self.all(),
            since,
            until,
            limit = limit as u64,
        );
        let run = |mut row: Row| {
            Ok(Run {
                id: row.text(),
                tick: row.instant()?,
                replica: row.text(),
                outcome: serde_json::from_value(row.text().into()).unwrap_or(Outcome::Unknown),
                counts: Counts {
                    closed: row.parse()?,
                    failed: row.parse()?,
                    deferred: row.parse()?,
                },
                duration_ms: row.parse()?,
                error: row.optional(),
            })
        };
        connection.rows(&query).await?.into_iter().map(run).collect()
    }

    pub async fn count(
        self,
        connection: &mut Connection,
        (since, until): (DateTime<Utc>, DateTime<Utc>),
    ) -> Result<u64> {
        let query = sql!(
            "SELECT COUNT(*) FROM {all} AND tick >= {since} AND tick < {until}",
            all = self.all(),
            since,
            until,
        );
        connection.one(&query).await?.parse()
    }

    pub async fn last_finished_tick(
        self,
        connection: &mut Connection,
    ) -> Result<Option<DateTime<Utc>>> {
        let query = sql!(
            "SELECT tick FROM {all} AND attempt = '' ORDER BY tick DESC LIMIT 1",
            all = self.all()
        );
        connection.optional(&query).await?.map(|mut row| row.instant()).transpose()
    }

    /// Makes the ticks that lie ahead of the database's clock owed again. Their runs are kept.
    pub async fn reopen_future_ticks(self, connection: &mut Connection) -> Result<u64> {
        let update = sql!(
            "UPDATE {prefix}lapsed_runs SET attempt = id \
             WHERE orders_table = {owner} AND job = {job} AND attempt = '' AND tick > {now}",
            owner = self.owner,
            job = self.lock_key,
            now = connection.dialect().epoch_millis(),
        );
        connection.execute(&update).await
    }

    /// Deletes about `limit` old runs, under any of the owner's lock keys, and returns how many.
    pub async fn forget(
        self,
        connection: &mut Connection,
        idle: bool,
        before: DateTime<Utc>,
        limit: usize,
    ) -> Result<u64> {
        let old = sql!(
            "{prefix}lapsed_runs WHERE orders_table = {owner} AND idle = {idle} AND tick < {before}",
            owner = self.owner,
            idle,
            before,
        );
        let oldest =
            sql!("SELECT tick FROM {old} ORDER BY tick LIMIT {limit}", old, limit = limit as u64);
        let Some(mut row) = connection.rows(&oldest).await?.pop() else { return Ok(0) };
        connection
            .execute(&sql!("DELETE FROM {old} AND tick <= {last}", old, last = row.instant()?))
            .await
    }

    fn all(self) -> Sql {
        sql!(
            "{prefix}lapsed_runs WHERE orders_table = {owner} AND job = {job}",
            owner = self.owner,
            job = self.lock_key,
        )
    }
}
