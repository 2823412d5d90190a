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
