//! Decides what closing some orders would mean. It only reads, and serves the batch and the dry
//! run alike, so that the two cannot disagree.

use std::collections::HashMap;

use super::isolation::read_around_failures;
use super::records::Records;
use super::restock::{Restock, StockRow, restocks};
use super::stock_rows::Unlocked;
use crate::db::{Connection, Result};
use crate::order::{Details, Order, keys};
use crate::shop::{DueOrder, FoundLines, Moment, Shop};
use crate::state::closure::Closure;
use crate::state::journal::LONGEST_KEY;

const SHARED_LINES: &str = "another order has the same shop.items.references value, so their lines \
                            cannot be told apart; give one of them another";

pub(super) const SHARED_KEY: &str = "another order has the same shop.orders.key, so the two cannot be \
                                     told apart; give one of them another";

pub(super) struct Closable {
    pub order: Order,
    pub details: Details,
    pub restock: Restock,
    pub lacks_lines: bool,
    /// The closures that a correction is about.
    pub closures: Vec<Closure>,
}

/// Orders that are no longer due are in none of these.
#[derive(Default)]
pub(super) struct Examined {
    pub closable: Vec<Closable>,
    pub reopened: Vec<Order>,
    pub failed: Vec<(Order, String)>,
}

/// An order that cannot be read is among those that fail. No transaction may be open.
pub(super) async fn examine_around_failures(
    connection: &mut Connection,
    shop: &Shop,
    records: &Records<'_>,
    orders: Vec<Order>,
    moment: &Moment,
) -> Result<Examined> {
    let mut examined = Examined::default();
    let read = async |part: &[Order]| {
        let due = shop.orders.due_among(connection, &keys(part), moment).await?;
        let part = examine_due(connection, shop, records, due, moment).await?;
        examined.closable.extend(part.closable);
        examined.reopened.extend(part.reopened);
        examined.failed.extend(part.failed);
        Ok(())
    };
    let unreadable = read_around_failures(orders, read).await?;
    examined.failed.extend(unreadable.into_iter().map(|(order, error)| (order, error.to_string())));
    Ok(examined)
}

pub(super) async fn examine_due(
    connection: &mut Connection,
    shop: &Shop,
    records: &Records<'_>,
    mut due: Vec<DueOrder>,
    moment: &Moment,
) -> Result<Examined> {
    let (mut examined, keys) = (Examined::default(), keys(due.iter().map(|due| &due.order)));
    let graces = records.graces_among(connection, &keys, moment.now.to_utc()).await?;
    due.retain(|due| !graces.contains_key(&due.order.key));
    if due.is_empty() {
        return Ok(examined);
    }
    let closed_before =
        records.reopened_among(connection, shop, due.iter().map(|due| &due.order)).await?;
    let sharing = shop.sharing_lines(connection, &due).await?;
    let FoundLines { lines, without_lines, by_order } =
        shop.lines(connection, &due, moment).await?;
    let mut by_order = by_order.into_iter();
    for (place, (restock, due)) in restocks(due.len(), lines).into_iter().zip(due).enumerate() {
        let DueOrder { order, fields, shares_key, .. } = due;
        let details = Details { fields, lines: by_order.next() };
        let restock = restock.and_then(|restock| {
            let mut returns = restock.returns.iter();
            let problem = returns.find_map(|(row, sum)| shop.would_round(row.table, *sum));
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
            _ if shares_key => examined.failed.push((order, SHARED_KEY.into())),
            _ if closed_before.contains(&order.key) => examined.reopened.push(order),
            _ if sharing.contains(&order.key) => examined.failed.push((order, SHARED_LINES.into())),
            Ok(restock) => {
                let lacks_lines = without_lines.contains(&place);
                examined.closable.push(Closable {
                    order,
                    details,
                    restock,
                    lacks_lines,
                    closures: Vec::new(),
                });
            }
            Err(problem) => examined.failed.push((order, problem)),
        }
    }
    Ok(examined)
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
