//! Decides what closing some orders would mean. It only reads, and serves the batch and the dry
//! run alike, so that the two cannot disagree.

use std::collections::{HashMap, HashSet};

use super::restock::{Restock, StockRow, restocks};
use super::settings::{Reopened, Settings};
use crate::db::{Connection, Result};
use crate::order::Order;
use crate::shop::{FoundLines, Moment, Shop};
use crate::state::closed_before::ClosedBefore;
use crate::state::journal::LONGEST_KEY;

const SHARED_LINES: &str = "another order has the same shop.items.references value, so their lines \
                            cannot be told apart; give one of them another";

pub(super) struct Closable {
    pub order: Order,
    pub restock: Restock,
    pub lacks_lines: bool,
}

/// Orders that are no longer due are in none of these.
#[derive(Default)]
pub(super) struct Examined {
    pub closable: Vec<Closable>,
    pub reopened: Vec<Order>,
    pub failed: Vec<(Order, String)>,
}

/// Why a stock row takes nothing back now.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Unlocked {
    Busy,
    Untracked,
    Missing,
}

/// The journals that tell which orders are reopened. There are none if such orders close again.
pub(crate) async fn journals<'a>(
    connection: &mut Connection,
    shop: &Shop,
    owner: &'a str,
    settings: &Settings,
    looks_for_other_jobs: bool,
) -> Result<Option<ClosedBefore<'a>>> {
    Ok(match settings.reopened {
        Reopened::Close => None,
        Reopened::Leave if looks_for_other_jobs && !shop.stock.is_empty() => {
            Some(ClosedBefore::by_any_job(connection, owner, &shop.name).await?)
        }
        Reopened::Leave => Some(ClosedBefore::by_this_job(owner)),
    })
}

/// The keys of those of these orders that are left open, since they were closed before.
pub(crate) async fn reopened_among<'o>(
    connection: &mut Connection,
    shop: &Shop,
    journals: Option<&ClosedBefore<'_>>,
    orders: impl Iterator<Item = &'o Order>,
) -> Result<HashSet<String>> {
    let Some(journals) = journals else { return Ok(HashSet::new()) };
    journals.among(connection, orders, |a, b| shop.orders.may_be_same(a, b)).await
}

pub(super) async fn examine(
    connection: &mut Connection,
    shop: &Shop,
    journals: Option<&ClosedBefore<'_>>,
    keys: &[&str],
    moment: &Moment,
) -> Result<Examined> {
    let due = shop.orders.due_among(connection, keys, moment).await?;
    let mut examined = Examined::default();
    if due.is_empty() {
        return Ok(examined);
    }
    let closed_before =
        reopened_among(connection, shop, journals, due.iter().map(|due| &due.order)).await?;
    let sharing = shop.sharing_lines(connection, &due).await?;
    let FoundLines { lines, without_lines } = shop.lines(connection, &due, moment).await?;
    for (place, (restock, due)) in restocks(due.len(), lines).into_iter().zip(due).enumerate() {
        let order = due.order;
        let restock = restock.and_then(|restock| {
            let mut returns = restock.returns.iter();
            let problem = returns.find_map(|(row, sum)| shop.stock[row.table].would_round(*sum));
            problem.map_or(Ok(restock), Err)
        });
        match restock {
            _ if order.key.len() > LONGEST_KEY => {
                let problem = format!(
                    "its key has over {LONGEST_KEY} bytes, which the journal cannot hold; name a \
                     shorter unique column in shop.orders.key"
                );
                examined.failed.push((order, problem));
            }
            _ if closed_before.contains(&order.key) => examined.reopened.push(order),
            _ if sharing.contains(&order.key) => examined.failed.push((order, SHARED_LINES.into())),
            Ok(restock) => {
                let lacks_lines = without_lines.contains(&place);
                examined.closable.push(Closable { order, restock, lacks_lines });
            }
            Err(problem) => examined.failed.push((order, problem)),
        }
    }
    Ok(examined)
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

impl Closable {
    pub fn busy_row(&self, unlocked: &HashMap<StockRow, Unlocked>) -> Option<StockRow> {
        let mut rows = self.restock.returns.iter().map(|(row, _)| row);
        rows.find(|row| unlocked.get(row) == Some(&Unlocked::Busy)).cloned()
    }

    /// Takes out the rows that are untracked or missing, and returns their number.
    pub fn leave_out(&mut self, unlocked: &HashMap<StockRow, Unlocked>) -> usize {
        let Restock { returns, missing } = &mut self.restock;
        let before = returns.len();
        returns.retain(|(row, _)| {
            if unlocked.get(row) == Some(&Unlocked::Missing) {
                missing.push(row.clone());
            }
            matches!(unlocked.get(row), None | Some(Unlocked::Busy))
        });
        before - returns.len()
    }
}
