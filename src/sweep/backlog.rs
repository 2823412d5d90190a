//! The candidates of one pass, oldest first. They are found by one query, so that the time is
//! linear even without an index, and spill to a file, so that memory is not.

use std::collections::HashSet;
use std::io::{self, BufRead};

use tracing::warn;

use super::isolation::read_around_failures;
use super::spool::Spool;
use crate::db::{Connection, Error, ErrorKind, Result};
use crate::order::{Order, keys};
use crate::shop::{Access, Moment, OrderFacts, Shop};

const PAGE: usize = 1000;
/// Once this many rows have failed, a page that fails becomes candidates as a whole.
const MOST_FAILURES: usize = 1000;

pub(super) struct Backlog {
    lines: Box<dyn BufRead>,
    total: u64,
    left: u64,
    /// False if some candidates found no room.
    is_complete: bool,
}

#[derive(Default)]
struct Collector {
    spool: Spool,
    kept: u64,
    dropped: u64,
}

impl Collector {
    fn add(&mut self, Order { key, number }: Order) {
        let line = serde_json::to_string(&(key, number)).unwrap_or_default();
        *(if self.spool.push(&line) { &mut self.kept } else { &mut self.dropped }) += 1;
    }

    fn finish(self) -> Result<Backlog> {
        if let Some(cause) = &self.spool.spill_error {
            let error = format!(
                "cannot keep the list of due orders in a temporary file: {cause}; set TMPDIR"
            );
            warn!(event = "backlog_in_memory", error, left_out = self.dropped);
        }
        let lines = self.spool.into_reader().map_err(unreadable)?;
        Ok(Backlog { lines, total: self.kept, left: self.kept, is_complete: self.dropped == 0 })
    }
}

impl Backlog {
    pub async fn find(
        connection: &mut Connection,
        shop: &Shop,
        moment: &Moment,
        only: Option<&[Order]>,
    ) -> Result<Self> {
        let mut found = Collector::default();
        match only {
            Some(orders) => orders.iter().for_each(|order| found.add(order.clone())),
            None => match shop.orders.scan(connection, moment, &mut |order| found.add(order)).await
            {
                Err(error) if error.may_depend_on_rows => {
                    return Self::sift(connection, shop, moment).await;
                }
                scanned => scanned?,
            },
        }
        found.finish()
    }

    /// Finds the due orders page by page, where a condition raises an error on some row. Such a row
    /// is a candidate too, so that its batch reports it as any other order that fails.
    async fn sift(connection: &mut Connection, shop: &Shop, moment: &Moment) -> Result<Self> {
        if let Some(fault) = shop.probe(connection, Access::Read).await?.into_iter().next() {
            return Err(fault);
        }
        let (mut loose, mut found) = (Collector::default(), Collector::default());
        shop.orders.scan_loosely(connection, moment, &mut |order| loose.add(order)).await?;
        found.dropped = loose.dropped;
        let (mut loose, mut failures) = (loose.finish()?, 0);
        while !loose.is_empty() {
            let (mut page, mut not_due) = (loose.take(PAGE)?, HashSet::new());
            let read = async |part: &[Order]| match shop
                .orders
                .due_among(connection, &keys(part), moment)
                .await
            {
                Ok(due) => {
                    not_due.extend(part.iter().map(|order| order.key.clone()));
                    due.iter().for_each(|due| _ = not_due.remove(&due.order.key));
                    Ok(())
                }
                Err(error) if error.may_depend_on_rows && failures > MOST_FAILURES => Ok(()),
                Err(error) => Err(error),
            };
            failures += read_around_failures(page.clone(), read).await?.len();
            page.retain(|order| !not_due.contains(&order.key));
            page.into_iter().for_each(|order| found.add(order));
        }
        found.finish()
    }

    pub fn total(&self) -> u64 {
        self.total
    }

    pub fn is_empty(&self) -> bool {
        self.left == 0
    }

    pub fn was_all_taken(&self) -> bool {
        self.is_complete && self.is_empty()
    }

    pub fn take(&mut self, most: usize) -> Result<Vec<Order>> {
        let (mut orders, mut line) = (Vec::new(), String::new());
        while orders.len() < most && self.left > 0 {
            line.clear();
            self.lines.read_line(&mut line).map_err(unreadable)?;
            let (key, number) =
                serde_json::from_str(&line).map_err(|error| unreadable(error.into()))?;
            orders.push(Order { key, number });
            self.left -= 1;
        }
        Ok(orders)
    }
}

/// Adds up the due orders for a report. Also returns the orders on which a condition fails.
pub(crate) async fn tally<T: Default + Send>(
    connection: &mut Connection,
    shop: &Shop,
    moment: &Moment,
    add: impl Fn(&mut T, OrderFacts) + Sync,
) -> Result<(T, Vec<(Order, Error)>)> {
    let mut total = T::default();
    match shop.orders.each_due(connection, moment, &mut |facts| add(&mut total, facts)).await {
        Err(error) if error.may_depend_on_rows => total = T::default(),
        read => return read.map(|()| (total, Vec::new())),
    }
    let (mut backlog, mut failed) = (Backlog::sift(connection, shop, moment).await?, Vec::new());
    while !backlog.is_empty() {
        let read = async |part: &[Order]| {
            let facts = shop.orders.facts_among(connection, &keys(part), moment).await?;
            facts.into_iter().filter(|facts| facts.is_due).for_each(|facts| add(&mut total, facts));
            Ok(())
        };
        failed.extend(read_around_failures(backlog.take(PAGE)?, read).await?);
    }
    Ok((total, failed))
}

fn unreadable(error: io::Error) -> Error {
    let problem = format!("cannot read the list of due orders from its temporary file: {error}");
    Error::new(ErrorKind::Unavailable, problem)
}
