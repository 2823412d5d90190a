//! `undo --dry-run`. It is given a connection that cannot write.

use std::collections::HashSet;

use super::allotment::Taken;
use super::examine::Examiner;
use super::request::{LeftOrder, Request};
use crate::db::{Connection, Result};
use crate::order::Order;
use crate::shop::Shop;
use crate::state::migrate;
use crate::state::tables::Tables;
use crate::sweep::backlog::Backlog;

const PAGE: usize = 1000;

/// Returns how many orders would be corrected, and the others.
pub(crate) async fn preview(
    connection: &mut Connection,
    shop: &Shop,
    owner: &str,
    tables: Tables,
    request: Request,
    only: Option<&[Order]>,
) -> Result<(u64, Vec<LeftOrder>)> {
    let (mut count, mut left, mut taken) = (0, Vec::new(), Taken::new());
    if !migrate::has_tables(connection).await? {
        return Ok((count, left));
    }
    let moment = &shop.moment(connection).await?;
    let examiner = Examiner { shop, owner, tables, request, moment };
    let mut backlog = Backlog::of_journal(connection, owner, request.span, only).await?;
    while !backlog.is_empty() {
        let mut orders = backlog.take(PAGE)?;
        let all = HashSet::from_iter(orders.iter().map(|order| order.key.clone()));
        while !orders.is_empty() {
            let outcome = examiner.examine(connection, &orders, &all, &taken).await?;
            count += outcome.closed.len() as u64;
            for (row, quantity) in outcome.closed.into_iter().flat_map(|one| one.restock.returns) {
                *taken.entry(row).or_default() += quantity;
            }
            left.extend(outcome.left);
            orders = outcome.later;
        }
    }
    Ok((count, left))
}
