//! A job's brake: its settings, its clock, and where it keeps what it has seen.

use std::cell::RefCell;

use chrono::{DateTime, Utc};

use super::clock::{ClockWatch, Reading};
use super::newcomers::Newcomers;
use super::settings::{self, DueSettings};
use crate::db::{Connection, Now, Result};
use crate::shop::mapping::Mapping;
use crate::shop::{Moment, Shop};
use crate::state::brakes::{Approval, BrakeRecord, Brakes, Suspect, Trip, Watch};
use crate::zone::Zone;

pub(crate) struct Brake {
    /// `brake.orders`. Without it, the brake only warns.
    pub(super) most_orders: Option<u64>,
    pub(super) settings: DueSettings,
    pub(super) job: String,
    pub(super) clock: ClockWatch,
    /// The watch of a brake that only warns, whose user need not have the table for it.
    unstored_watch: RefCell<Option<Watch>>,
}

impl Brake {
    pub fn new(job: &str, most_orders: Option<u64>, mapping: &Mapping, zone: Option<Zone>) -> Self {
        let (clock, unstored_watch) = Default::default();
        Self {
            most_orders,
            settings: settings::of(mapping, zone),
            job: job.into(),
            clock,
            unstored_watch,
        }
    }

    /// Reads the database's time, and remembers a jump for the next look.
    pub async fn read_clock(&self, connection: &mut Connection) -> Result<Now> {
        let reading = Reading::take(connection).await?;
        self.clock.observe(&reading);
        Ok(reading.now)
    }

    /// Describes how the settings differ from those that were approved.
    pub fn changes(&self, approval: &Approval) -> Vec<String> {
        settings::changes(&approval.settings, &self.settings)
    }

    /// Describes how the settings differ from those that the trip's evidence is about.
    pub fn edits_since(&self, trip: &Trip) -> Option<String> {
        let edits = settings::changes(&trip.settings, &self.settings);
        (!edits.is_empty()).then(|| format!("since the trip, {}", edits.join(", and ")))
    }

    /// A wrong correction would otherwise be approved with the trip, and nothing would guard it.
    pub fn warning_about_edits(&self, trip: &Trip) -> Option<String> {
        let then = "`lapsed resume` approves that too, with all the orders that it makes due, so look at `lapsed sweep --dry-run` again";
        self.edits_since(trip).map(|edits| format!("{edits}; {then}"))
    }

    /// The orders that it leaves open, since they were old when they appeared. During a trip there
    /// are none, as `resume` approves them.
    pub fn held(&self, record: &BrakeRecord, now: DateTime<Utc>) -> Vec<Suspect> {
        let watch =
            record.watch.iter().filter(|_| self.most_orders.is_some() && record.trip.is_none());
        watch
            .flat_map(|watch| &watch.suspects)
            .filter(|one| one.held_until > now)
            .cloned()
            .collect()
    }

    pub(super) async fn record(
        &self,
        connection: &mut Connection,
        owner: &str,
    ) -> Result<BrakeRecord> {
        if self.most_orders.is_some() {
            return Brakes(owner).read(connection).await;
        }
        Ok(BrakeRecord { watch: self.unstored_watch.borrow().clone(), ..BrakeRecord::default() })
    }

    /// Notes how many orders without a hold a pass has left, once it has seen them all.
    pub async fn end_pass(
        &self,
        connection: &mut Connection,
        owner: &str,
        watch: Watch,
        left: u64,
    ) -> Result<()> {
        if left >= watch.left {
            return Ok(());
        }
        self.keep(connection, owner, &Watch { left, ..watch }).await
    }

    /// Ends a trip. It approves the settings, and the `due` orders that have no hold.
    pub async fn approve(
        &self,
        connection: &mut Connection,
        shop: &Shop,
        owner: &str,
        moment: &Moment,
        due: u64,
    ) -> Result<()> {
        let baseline = self.newcomers(shop, owner, moment).baseline(connection).await?;
        let watch =
            Watch { left: due, clocks: Some(Reading::take(connection).await?.before), ..baseline };
        let approval = Approval { at: watch.at, settings: self.settings.clone() };
        Brakes(owner).approve(connection, &approval, &watch).await
    }

    pub(super) fn newcomers<'a>(
        &self,
        shop: &'a Shop,
        owner: &'a str,
        moment: &'a Moment,
    ) -> Newcomers<'a> {
        Newcomers {
            shop,
            owner,
            moment,
            reads_by_date: self.most_orders.is_some() || shop.orders.is_indexed(),
        }
    }

    pub(super) async fn keep(
        &self,
        connection: &mut Connection,
        owner: &str,
        watch: &Watch,
    ) -> Result<()> {
        if self.most_orders.is_some() {
            return Brakes(owner).put_watch(connection, watch).await;
        }
        self.unstored_watch.replace(Some(watch.clone()));
        Ok(())
    }
}
