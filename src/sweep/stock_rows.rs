//! Locks stock rows, and tells why a lock has passed over one.

use std::collections::HashMap;
use std::time::Duration;

use tokio::sync::{Mutex, MutexGuard};

use super::restock::StockRow;
use crate::db::{Connection, Result};
use crate::shop::{Moment, Shop, StockTable};

/// Why a stock row takes nothing back now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unlocked {
    Busy,
    Untracked,
    Missing,
}

/// A batch that waits for its turn has orders locked, so no one waits long.
const LONGEST_WAIT_FOR_TURN: Duration = Duration::from_millis(250);

/// Waits for this process's other work on a stock table, which would otherwise find its rows busy.
pub(super) async fn take_turn(stock_mutex: &Mutex<()>) -> Option<MutexGuard<'_, ()>> {
    tokio::time::timeout(LONGEST_WAIT_FOR_TURN, stock_mutex.lock()).await.ok()
}

/// Locks those that are free. Returns the others, each with the reason. Stock elsewhere is left alone.
pub(super) async fn lock_stock(
    connection: &mut Connection,
    shop: &Shop,
    wanted: &[StockRow],
    moment: &Moment,
) -> Result<HashMap<StockRow, Unlocked>> {
    let mut unlocked = HashMap::new();
    for (table, stock) in shop.stock.iter().enumerate() {
        let own = lock_table_rows(connection, stock, keys_in(table, wanted), moment).await?;
        unlocked.extend(own.into_iter().map(|(key, cause)| (StockRow { table, key }, cause)));
    }
    Ok(unlocked)
}

/// As [`lock_stock`], for one table.
pub(super) async fn lock_table_rows(
    connection: &mut Connection,
    stock: &StockTable,
    mut keys: Vec<&str>,
    moment: &Moment,
) -> Result<HashMap<String, Unlocked>> {
    let locked = stock.rows(moment).lock(connection, &keys).await?;
    keys.retain(|key| !locked.contains(*key));
    // A busy row that was taken for a missing one would lose its stock for good.
    let tracks = stock.look_up(connection, &keys, moment).await?;
    let cause = |key: &str| (key.into(), obstacle(tracks.get(key)).unwrap_or(Unlocked::Busy));
    Ok(keys.into_iter().map(cause).collect())
}

/// Those of these rows that do not exist or track no stock, by a plain read.
pub(super) async fn rows_without_stock(
    connection: &mut Connection,
    shop: &Shop,
    wanted: &[StockRow],
    moment: &Moment,
) -> Result<HashMap<StockRow, Unlocked>> {
    let mut found = HashMap::new();
    for (table, stock) in shop.stock.iter().enumerate() {
        let keys = keys_in(table, wanted);
        let tracks = stock.look_up(connection, &keys, moment).await?;
        let cause = |key: &str| {
            obstacle(tracks.get(key)).map(|cause| (StockRow { table, key: key.into() }, cause))
        };
        found.extend(keys.into_iter().filter_map(cause));
    }
    Ok(found)
}

fn obstacle(tracks_stock: Option<&bool>) -> Option<Unlocked> {
    match tracks_stock {
        Some(true) => None,
        Some(false) => Some(Unlocked::Untracked),
        None => Some(Unlocked::Missing),
    }
}

fn keys_in(table: usize, rows: &[StockRow]) -> Vec<&str> {
    rows.iter().filter(|row| row.table == table).map(|row| row.key.as_str()).collect()
}
