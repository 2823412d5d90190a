//! Tells whether checkouts are running, for a pass whose batches lock no stock row and so meet none.

use std::collections::HashSet;

use super::restock::StockRow;
use crate::db::{Connection, Result};
use crate::shop::Shop;

const WATCHED_ROWS: usize = 100;

/// Some rows of the first stock table, and their stock at the last look.
#[derive(Default)]
pub(super) struct SalesWatch {
    keys: Vec<String>,
    levels: Option<Vec<String>>,
}

impl SalesWatch {
    /// Chooses among these rows, unless it has chosen already.
    pub fn choose(&mut self, rows: &HashSet<StockRow>) {
        if self.keys.is_empty() {
            let rows = rows.iter().filter(|row| row.table == 0).take(WATCHED_ROWS);
            *self = Self { keys: rows.map(|row| row.key.clone()).collect(), levels: None };
        }
    }

    /// Whether the stock of one of its rows has changed since the last look.
    pub async fn sees_a_sale(&mut self, connection: &mut Connection, shop: &Shop) -> Result<bool> {
        let Some(stock) = shop.stock.first() else { return Ok(false) };
        let keys = Vec::from_iter(self.keys.iter().map(String::as_str));
        let levels = Some(stock.levels(connection, &keys).await?);
        let before = std::mem::replace(&mut self.levels, levels);
        Ok(before.is_some() && before != self.levels)
    }
}
