//! A job's brake, and the look that it takes before a pass.

use std::cell::RefCell;
use std::collections::HashSet;

use tracing::{error, warn};

use super::arrivals;
use super::census::Census;
use super::clock::{ClockWatch, Reading};
use super::evidence::{span, summary};
use super::newcomers::{Newcomers, or_nothing};
use super::rules::{FEWEST_WITHOUT_LINES, Facts, LineCheck, Reason};
use super::settings::{self, DueSettings};
use super::zone_clue;
use crate::db::{Connection, Now, Result};
use crate::shop::mapping::Mapping;
use crate::shop::{Moment, Shop};
use crate::state::brakes::{Approval, BrakeRecord, Brakes, DueOrders, Trip, Watch};
use crate::state::owner::DEFAULT_JOB;
use crate::state::pauses::{self, Pause};
use crate::zone::Zone;

pub(crate) struct Brake {
    /// `brake.orders`. Without it, the brake only warns.
    most_orders: Option<u64>,
    settings: DueSettings,
    job: String,
    clock: ClockWatch,
    /// The watch of a brake that only warns, whose user need not have the table for it.
    unstored_watch: RefCell<Option<Watch>>,
}

pub(crate) struct Look<'a> {
    brake: &'a Brake,
    newcomers: Newcomers<'a>,
    record: BrakeRecord,
}

pub(crate) enum Verdict {
    /// The pass goes ahead, but for the orders with these keys.
    Go { held: HashSet<String>, watch: Watch },
    /// It comes with the evidence.
    Stop(String),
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

    pub async fn begin_look<'a>(
        &'a self,
        connection: &mut Connection,
        shop: &'a Shop,
        owner: &'a str,
        moment: &'a Moment,
    ) -> Result<Look<'a>> {
        let record = match self.most_orders {
            Some(_) => Brakes(owner).read(connection).await?,
            None => BrakeRecord {
                watch: self.unstored_watch.borrow().clone(),
                ..BrakeRecord::default()
            },
        };
        Ok(Look { brake: self, newcomers: self.newcomers(shop, owner, moment), record })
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

    fn newcomers<'a>(&self, shop: &'a Shop, owner: &'a str, moment: &'a Moment) -> Newcomers<'a> {
        Newcomers {
            shop,
            owner,
            moment,
            reads_by_date: self.most_orders.is_some() || shop.orders.is_indexed(),
        }
    }

    async fn keep(&self, connection: &mut Connection, owner: &str, watch: &Watch) -> Result<()> {
        if self.most_orders.is_some() {
            return Brakes(owner).put_watch(connection, watch).await;
        }
        self.unstored_watch.replace(Some(watch.clone()));
        Ok(())
    }
}

impl Look<'_> {
    /// It is empty, for the pass to fill.
    pub fn census(&self) -> Census {
        Census::new(self.record.watch.as_ref(), self.newcomers.moment.now.to_utc())
    }

    pub async fn judge(self, connection: &mut Connection, census: &Census) -> Result<Verdict> {
        let (brake, Newcomers { owner, moment, .. }) = (self.brake, &self.newcomers);
        let (now, is_braked) = (moment.now.to_utc(), brake.most_orders.is_some());
        // An earlier release's `resume` ends the pause, and knows nothing of the trip.
        if let Some(trip) = &self.record.trip {
            return keep_paused(connection, owner, trip).await;
        }
        let mut watch = match self.record.watch.clone() {
            Some(watch) => watch,
            None => self.newcomers.baseline(connection).await?,
        };
        let known_suspects = watch.suspects.len();
        if self.record.watch.is_some() {
            self.newcomers.note(connection, &mut watch, census).await?;
        }
        let reading = Reading::take(connection).await?;
        brake.clock.observe(&reading);
        // The stored clocks show a jump that came while this process was not running.
        let stored_jump = watch.clocks.as_ref().and_then(|clocks| reading.jump_since(clocks));
        let facts = Facts {
            now,
            last_look: self.record.watch.as_ref().map(|watch| watch.at),
            most_orders: brake.most_orders,
            settings: &brake.settings,
            approval: self.record.approval.as_ref(),
            census,
            suspects: &watch.suspects,
            jump: brake.clock.jump.get().or(stored_jump),
            lines: self.check_lines(connection, census).await?,
        };
        let reasons = facts.reasons();
        if is_braked && !reasons.is_empty() {
            return self.trip(connection, reasons, census.all).await;
        }
        for (reason, cause) in reasons {
            warn!(event = "brake_warning", reason = reason.name(), cause);
            watch.suspects.retain(|_| reason != Reason::ArrivedOld);
        }
        brake.clock.jump.take();
        for suspect in watch
            .suspects
            .iter()
            .skip(known_suspects)
            .filter(|suspect| is_braked && suspect.held_until > now)
        {
            let (age, wait) = (span(now - suspect.placed_at), span(suspect.held_until - now));
            let reason =
                format!("it was {age} old when it appeared, so the brake gives it {wait} from now");
            warn!(event = "order_deferred", order = suspect.number, reason);
        }
        // One that is due stays until it has closed, or it would turn up as new again.
        watch.suspects.retain(|suspect| {
            suspect.held_until > now
                || arrivals::is_remembered(suspect, now)
                || census.due_suspects.contains(&suspect.key)
        });
        let held = watch.suspects.iter().filter(|suspect| is_braked && suspect.held_until > now);
        let held = held.map(|suspect| suspect.key.clone()).collect();
        let watch = Watch { at: now, left: census.free(), clocks: Some(reading.before), ..watch };
        brake.keep(connection, owner, &watch).await?;
        Ok(Verdict::Go { held, watch })
    }

    async fn check_lines(&self, connection: &mut Connection, census: &Census) -> Result<LineCheck> {
        let (Newcomers { shop, moment, .. }, keys) = (&self.newcomers, census.unaccepted_keys());
        if census.unaccepted() < FEWEST_WITHOUT_LINES {
            return Ok(LineCheck::NotNeeded);
        }
        Ok(match or_nothing(shop.count_without_lines(connection, &keys, moment).await)? {
            None => LineCheck::NotNeeded,
            Some(0) if shop.has_no_stock_rows(connection).await? => LineCheck::NoStockRows,
            Some(without_lines) => LineCheck::Counted { without_lines, of: keys.len() },
        })
    }

    async fn trip(
        &self,
        connection: &mut Connection,
        reasons: Vec<(Reason, String)>,
        orders: DueOrders,
    ) -> Result<Verdict> {
        let Newcomers { shop, owner, moment, .. } = self.newcomers;
        let (reasons, mut causes): (Vec<_>, Vec<_>) = reasons.into_iter().unzip();
        let reason = reasons.first().copied().unwrap_or(Reason::Unapproved);
        if reason == Reason::Unapproved {
            let is_short = shop.orders.shortest_limit().is_some_and(|limit| limit.as_secs() < 60);
            causes.extend(is_short.then(|| {
                "a limit of under a minute leaves no time to pay, so its unit may be wrong".into()
            }));
        }
        if matches!(reason, Reason::Unapproved | Reason::TooMany)
            && !reasons.contains(&Reason::ArrivedOld)
        {
            // The trip must be recorded even if this read of the whole table times out.
            causes.extend(zone_clue::find(connection, &shop.orders, moment).await.ok().flatten());
        }
        let flag = if self.brake.job == DEFAULT_JOB {
            String::new()
        } else {
            format!(" --job {}", self.brake.job)
        };
        let (since, cause, next) =
            (moment.now.to_utc(), causes.join("; "), reason.next_step(&flag));
        let trip = Trip { reason: reason.name().into(), since, orders, cause, next };
        Brakes(owner).put_trip(connection, &trip).await?;
        let [oldest, newest] =
            [orders.oldest, orders.newest].map(|placed_at| placed_at.map(|at| at.to_rfc3339()));
        error!(
            event = "brake_tripped",
            reason = trip.reason,
            due = orders.due,
            oldest,
            newest,
            cause = trip.cause,
            next = trip.next
        );
        keep_paused(connection, owner, &trip).await
    }
}

async fn keep_paused(connection: &mut Connection, owner: &str, trip: &Trip) -> Result<Verdict> {
    let pause = Pause { reason: Some(summary(trip)), since: trip.since, until: None };
    pauses::begin(connection, owner, &pause).await?;
    Ok(Verdict::Stop(summary(trip)))
}
