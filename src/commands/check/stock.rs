//! Findings about when the stock returns, and about stock elsewhere.

use std::collections::BTreeSet;

use chrono::{DateTime, Utc};

use super::findings::Findings;
use crate::commands::page::count;
use crate::config::DestinationConfig;
use crate::db::{Connection, ErrorKind, Result};
use crate::job::{Attached, Job};
use crate::shop::mapping::StockElsewhere;
use crate::shop::{OrderLine, Shop, StockTable};
use crate::state::debts::Debts;
use crate::state::migrate;
use crate::state::runs::Counts;
use crate::sweep::Destination;

const ADVICE: &str = "set close.restock = \"after-close\"";
/// With this many orders in one sweep, summing their stock first saves seconds.
const LARGE_SWEEP: u64 = 20_000;
const RUNS: usize = 20;

impl Findings {
    /// `due` is the number of orders that are due.
    pub(super) async fn restock_time(
        &mut self,
        reader: &mut Connection,
        job: &Job,
        Attached { shop, owner, .. }: &Attached,
        due: u64,
    ) -> Result<()> {
        let steps = shop.dependencies;
        if shop.restocks_after_close {
            self.ok("stock", "stock returns after the close, in transactions of its own");
            if steps.refunds_use_stock {
                self.warn("stock", "shop.on_close uses a stock table, and sees it before the stock has returned; see that its SQL is right for that");
            }
            if steps.locks_stock {
                self.warn("stock", "a trigger, a foreign key or shop.on_close reaches the stock rows, so a close still locks them, and a busy one defers its orders");
            }
        } else if shop.stock.is_empty() {
        } else if !reader.dialect().can_skip_busy_rows() {
            self.warn("stock", format!("this server cannot skip busy rows, so a close that returns stock can make a checkout a deadlock's victim; {ADVICE}"));
        } else if !steps.refunds_use_stock && !steps.close_needs_stock {
            let sweeps = latest_sweeps(reader, job, owner).await?;
            // Orders that the gate keeps, or that keep failing, are deferred too.
            let has_other_cause =
                job.gate.is_some() || sweeps.iter().any(|counts| counts.failed > 0);
            let deferred = sweeps.iter().map(|counts| counts.deferred).max().unwrap_or(0);
            if deferred > 0 && !has_other_cause {
                self.warn("stock", format!("a recent sweep deferred {}; if `order_deferred` names stock rows, as in a flash sale, {ADVICE}, under which a busy product holds up no order", count(deferred, "order")));
            } else if sweeps.iter().map(|counts| counts.closed).fold(due, u64::max) >= LARGE_SWEEP {
                self.warn("stock", format!("a sweep here has {LARGE_SWEEP} orders or more; {ADVICE} to drain them faster"));
            }
        }
        if Debts::are_readable(reader).await? {
            let owed = Debts(owner).owed(reader).await?;
            if let Some(error) = owed.error {
                self.warn(
                    "stock",
                    format!("{} still owed: {error}", count(owed.rows, "stock row")),
                );
            }
        }
        Ok(())
    }

    pub(super) async fn stock_elsewhere(
        &mut self,
        reader: &mut Connection,
        job: &Job,
        shop: &Shop,
    ) -> Result<()> {
        if shop.elsewhere.is_empty() {
            return Ok(());
        }
        let lines = shop.latest_lines(reader).await?;
        for (place, (entry, destination)) in
            (shop.stock.len()..).zip(shop.elsewhere.iter().zip(&job.destinations))
        {
            let own = Vec::from_iter(lines.iter().filter(|line| line.stock == place));
            if let Some(twin) = twin(job, shop, &job.config.destinations[place - shop.stock.len()])
            {
                self.warn("stock", format!("{} has the table and the columns of {}; if its URL leads to the orders' own database, stock returns twice, so remove it", entry.path, twin.path()));
            }
            if let Err(error) = self.destination(entry, destination, &own).await {
                self.error(
                    "stock",
                    format!(
                        "{}: {error}; orders would close, and their stock would stay owed",
                        entry.path
                    ),
                );
            }
        }
        Ok(())
    }

    /// `lines` are the entry's, of the latest orders.
    async fn destination(
        &mut self,
        StockElsewhere { path, table, .. }: &StockElsewhere,
        destination: &Destination,
        lines: &[&OrderLine],
    ) -> Result<()> {
        let (mut faults, earlier) = (destination.probe().await?, self.warnings);
        self.warn_of_denied(&mut faults);
        if !self.all_errors("stock", faults) {
            return Ok(());
        }
        if destination.lacks_receipts().await? {
            self.warn("tables", format!("the database of {path} has no lapsed_receipts; `lapsed migrate` creates it, as do `run` and `sweep` for a user with CREATE"));
        }
        let items = BTreeSet::from_iter(lines.iter().filter_map(|line| line.row.as_deref().ok()));
        match destination.stocked(&Vec::from_iter(items)).await {
            Ok(found) if found.is_empty() && !lines.is_empty() => {
                let lines = count(lines.len(), "line");
                self.warn("lines", format!("{path} finds no stock in {table} for any of the latest orders' {lines}; unless their sale is over, correct its key or item"));
            }
            Err(error) if !error.is_transient() && error.kind != ErrorKind::Denied => {
                self.warn("lines", format!("{path} fails on the latest orders' lines: {error}"));
            }
            found => drop(found?),
        }
        if self.warnings == earlier {
            self.ok(
                "stock",
                format!("{path} is reachable, and its stock returns to {table} after the close"),
            );
        }
        Ok(())
    }
}

/// The entry of the orders' database that an entry elsewhere seems to repeat. Two URLs may spell
/// one database differently, which the config alone cannot show.
fn twin<'s>(job: &Job, shop: &'s Shop, other: &DestinationConfig) -> Option<&'s StockTable> {
    let DestinationConfig::Table { database, mapping } = other else { return None };
    let is_namesake =
        database.location.database_name() == job.config.database.location.database_name();
    shop.stock.iter().find(|own| is_namesake && own.resembles(mapping))
}

async fn latest_sweeps(reader: &mut Connection, job: &Job, owner: &str) -> Result<Vec<Counts>> {
    if migrate::has_tables_if_known(reader).await? != Some(true) {
        return Ok(Vec::new());
    }
    let always = (DateTime::UNIX_EPOCH, DateTime::<Utc>::MAX_UTC);
    match job.runs(owner).newest(reader, always, RUNS).await {
        // A table that is missing or hidden is a finding of its own.
        Err(error) if error.is_misconfiguration() => Ok(Vec::new()),
        runs => Ok(runs?.into_iter().map(|run| run.counts).collect()),
    }
}
