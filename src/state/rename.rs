//! Moves one owner's records to another.

use chrono::DateTime;
use serde::Serialize;

use super::journal::Journal;
use super::runs::Runs;
use super::{pauses, tables};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result, TransactionKind};

/// About this many closures move in one statement, so that none outlasts its deadline.
const PAGE: usize = 5000;

#[derive(Default, PartialEq, Eq, Serialize)]
pub(crate) struct Moved {
    pub closures: u64,
    pub runs: u64,
    pub holds: u64,
    pub pause: bool,
}

/// Moves all of them or none. Where both have a hold on one order, or a run that finished one tick,
/// the new owner's stays.
pub(crate) async fn move_records(
    connection: &mut Connection,
    from: &str,
    to: Runs<'_>,
) -> Result<Moved> {
    connection.begin(TransactionKind::LongWait).await?;
    let moved = move_all(connection, from, to).await;
    connection.commit_or_rollback(moved).await
}

async fn move_all(
    connection: &mut Connection,
    from: &str,
    Runs { owner: to, lock_key }: Runs<'_>,
) -> Result<Moved> {
    let closures = move_closures(connection, from, to).await?;
    let run = sql!(
        "tick, attempt, id, replica, outcome, idle, closed, failed, deferred, duration_ms, error"
    );
    let runs = sql!(
        "{prefix}lapsed_runs (orders_table, job, {run}) \
         SELECT {to}, {lock_key}, {run} FROM {prefix}lapsed_runs WHERE orders_table = {from}",
        run,
        to,
        lock_key,
        from,
    );
    let hold = sql!("order_key, reason, detail, attempts, retry_at");
    let holds = sql!(
        "{prefix}lapsed_holds (orders_table, {hold}) \
         SELECT {to}, {hold} FROM {prefix}lapsed_holds WHERE orders_table = {from}",
        hold,
        to,
        from,
    );
    let runs = connection.execute(&connection.dialect().insert_new(&runs)).await?;
    let holds = connection.execute(&connection.dialect().insert_new(&holds)).await?;
    for table in ["corrections", "brakes", "debts", "handovers", "events"] {
        move_if_readable(connection, table, from, to).await?;
    }
    let now = connection.now().await?.to_utc();
    let pause = pauses::current(connection, from, now).await?;
    if let Some(pause) = &pause {
        pauses::begin(connection, to, pause).await?;
    }
    for table in [sql!("runs"), sql!("holds"), sql!("pauses"), sql!("replicas")] {
        connection
            .execute(&sql!(
                "DELETE FROM {prefix}lapsed_{table} WHERE orders_table = {from}",
                table,
                from
            ))
            .await?;
    }
    Ok(Moved { closures, runs, holds, pause: pause.is_some() })
}

/// The old owner's approval or trip replaces the new one's, as its pause does.
async fn move_if_readable(
    connection: &mut Connection,
    table: &'static str,
    from: &str,
    to: &str,
) -> Result<()> {
    if !tables::is_readable(connection, table).await? {
        return Ok(());
    }
    let (is_one_row, table) =
        (table == "brakes", sql!("{prefix}lapsed_{table}", table = Sql::raw(table)));
    let any = sql!("SELECT 1 FROM {table} WHERE orders_table = {from} LIMIT 1", table, from);
    if is_one_row && connection.optional(&any).await?.is_some() {
        connection
            .execute(&sql!("DELETE FROM {table} WHERE orders_table = {to}", table, to))
            .await?;
    }
    let update =
        sql!("UPDATE {table} SET orders_table = {to} WHERE orders_table = {from}", table, to, from);
    connection.execute(&update).await.map(drop)
}

async fn move_closures(connection: &mut Connection, from: &str, to: &str) -> Result<u64> {
    let mut moved = 0;
    for pending in [true, false] {
        let mut position = (DateTime::UNIX_EPOCH, String::new());
        while let Some(last) =
            Journal(from).page(connection, pending, &position, None, PAGE).await?.pop()
        {
            let update = sql!(
                "UPDATE {prefix}lapsed_closures SET orders_table = {to} WHERE orders_table = {from} \
                 AND pending = {pending} AND closed_at >= {first} AND closed_at <= {last}",
                to,
                from,
                pending,
                first = position.0,
                last = last.closed_at,
            );
            moved += connection.execute(&update).await?;
            position = last.position();
        }
    }
    Ok(moved)
}
