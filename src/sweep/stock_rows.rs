//! Locks stock rows, and tells why a lock has passed over one.

use std::collections::HashMap;

use super::restock::StockRow;
use crate::db::{Connection, Result};
use crate::shop::{Moment, Shop};

/// Why a stock row takes nothing back now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unlocked {
    Busy,
    Untracked,
    Missing,
}

/// Locks those that are free. Returns the others, each with the reason.
pub(super) async fn lock_stock(
    connection: &mut Connection,
    shop: &Shop,
    wanted: &[StockRow],
    moment: &Moment,
) -> Result<HashMap<StockRow, Unlocked>> {
    let mut unlocked = HashMap::new();
    for (table, stock) in shop.stock.iter().enumerate() {
        let own = wanted.iter().filter(|row| row.table == table);
        let mut keys: Vec<_> = own.map(|row| row.key.as_str()).collect();
        let locked = stock.rows(moment).lock(connection, &keys).await?;
        keys.retain(|key| !locked.contains(*key));
        // A busy row that was taken for a missing one would lose its stock for good.
        unlocked.extend(unlocked_rows(connection, shop, table, &keys, moment).await?);
    }
    Ok(unlocked)
}

/// Which of these rows of one stock table do not exist or track no stock. The others map to
/// `Busy`, which is what they are if a lock skipped them.
pub(super) async fn unlocked_rows(
    connection: &mut Connection,
    shop: &Shop,
    table: usize,
    keys: &[&str],
    moment: &Moment,
) -> Result<HashMap<StockRow, Unlocked>> {
    let tracks = shop.stock[table].look_up(connection, keys, moment).await?;
    let cause = |key: &&str| {
        let cause = match tracks.get(*key) {
            Some(true) => Unlocked::Busy,
            Some(false) => Unlocked::Untracked,
            None => Unlocked::Missing,
        };
        (StockRow { table, key: (*key).into() }, cause)
    };
    Ok(keys.iter().map(cause).collect())
}
