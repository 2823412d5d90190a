//! The look that the brake takes before a pass.

use std::collections::HashSet;
use std::time::Duration;

use chrono::{DateTime, TimeDelta, Utc};
use tracing::{error, warn};

use super::arrivals::OLD;
use super::census::Census;
use super::clock::Reading;
use super::definition::Brake;
use super::evidence::summary;
use super::newcomers::{Newcomers, or_nothing};
use super::rules::{FEWEST_WITHOUT_LINES, Facts, LineCheck, Reason};
use super::{suspects, zone_clue};
use crate::db::{Connection, Result};
use crate::duration::rough;
use crate::shop::{Moment, Shop};
use crate::state::brakes::{BrakeRecord, Brakes, DueOrders, Suspect, Trip, Watch};
use crate::state::owner::DEFAULT_JOB;
use crate::state::pauses::{self, Pause};

pub(crate) struct Look<'a> {
    brake: &'a Brake,
    newcomers: Newcomers<'a>,
    record: BrakeRecord,
    /// The time between ticks.
    period: TimeDelta,
}

pub(crate) enum Verdict {
    /// The pass goes ahead, but for the orders with these keys.
    Go { held: HashSet<String>, watch: Watch },
    /// It comes with the evidence.
    Stop(String),
}

impl<'a> Look<'a> {
    pub async fn begin(
        connection: &mut Connection,
        brake: &'a Brake,
        shop: &'a Shop,
        owner: &'a str,
        moment: &'a Moment,
        period: Duration,
    ) -> Result<Self> {
        let (record, period) =
            (brake.record(connection, owner).await?, TimeDelta::from_std(period).unwrap_or(OLD));
        Ok(Self { brake, newcomers: brake.newcomers(shop, owner, moment), record, period })
    }

    /// It is empty, for the pass to fill.
    pub fn census(&self) -> Census {
        Census::new(self.record.watch.as_ref(), &self.newcomers.moment.limits.values, self.now())
    }

    pub async fn judge(self, connection: &mut Connection, census: &Census) -> Result<Verdict> {
        let (brake, owner, now) = (self.brake, self.newcomers.owner, self.now());
        // An earlier release's `resume` ends the pause, and knows nothing of the trip.
        if let Some(trip) = &self.record.trip {
            return keep_paused(connection, owner, trip).await;
        }
        let mut watch = self.watch_newcomers(connection, census).await?;
        let reading = Reading::take(connection).await?;
        brake.clock.observe(&reading);
        // The stored clocks show a jump that came while this process was not running.
        let stored_jump = watch.clocks.as_ref().and_then(|clocks| reading.jump_since(clocks));
        let facts = Facts {
            now,
            outage: self.outage(),
            ticks: self.ticks_to_catch_up(),
            most_orders: brake.most_orders,
            settings: &brake.settings,
            approval: self.record.approval.as_ref(),
            census,
            suspects: &watch.suspects,
            jump: brake.clock.jump.get().or(stored_jump),
            lines: self.check_lines(connection, census).await?,
        };
        let reasons = facts.reasons();
        let held = match brake.most_orders {
            Some(_) if !reasons.is_empty() => {
                return self.trip(connection, reasons, census.all).await;
            }
            Some(_) => self.hold(&watch.suspects),
            None => {
                warn_of(reasons, &mut watch);
                HashSet::new()
            }
        };
        brake.clock.jump.take();
        suspects::forget_old(&mut watch.suspects, &census.due_suspects, now);
        let (left, clocks) = (census.free(), Some(reading.before));
        let had_backlog = brake.most_orders.is_some_and(|most| left > most);
        let limits = self.newcomers.moment.limits.values.clone();
        let watch = Watch { at: now, left, had_backlog, clocks, limits, ..watch };
        brake.keep(connection, owner, &watch).await?;
        Ok(Verdict::Go { held, watch })
    }

    async fn watch_newcomers(&self, connection: &mut Connection, census: &Census) -> Result<Watch> {
        let Some(mut watch) = self.record.watch.clone() else {
            return self.newcomers.baseline(connection).await;
        };
        self.newcomers.note(connection, &mut watch, census, self.outage().is_some()).await?;
        Ok(watch)
    }

    /// The time since the last look, if no replica swept for most of it. A watch that is not stored
    /// cannot tell, since it knows nothing of the other replicas' looks.
    fn outage(&self) -> Option<TimeDelta> {
        let last = self
            .record
            .watch
            .as_ref()
            .filter(|watch| !watch.had_backlog && self.brake.most_orders.is_some())?;
        Some(self.now() - last.at).filter(|gap| *gap > OLD.max(self.period * 2))
    }

    /// The ticks that pass while a backlog drains are merged into the next.
    fn ticks_to_catch_up(&self) -> u64 {
        let drain = self
            .record
            .watch
            .as_ref()
            .filter(|watch| watch.had_backlog)
            .map(|watch| self.now() - watch.at);
        let ticks = drain.unwrap_or_default().num_seconds() / self.period.num_seconds().max(1);
        ticks.try_into().unwrap_or(0).max(1)
    }

    /// Returns the keys of the suspects that stay open, and logs those that this look has found.
    fn hold(&self, suspects: &[Suspect]) -> HashSet<String> {
        let (now, mut held) = (self.now(), HashSet::new());
        for suspect in suspects.iter().filter(|suspect| suspect.held_until > now) {
            if suspect.seen_at == now {
                let (age, wait) = (rough(now - suspect.placed_at), rough(suspect.held_until - now));
                let reason = format!(
                    "it was {age} old when it appeared, so the brake gives it {wait} from now"
                );
                warn!(event = "order_deferred", order = suspect.number, reason);
            }
            held.insert(suspect.key.clone());
        }
        held
    }

    fn now(&self) -> DateTime<Utc> {
        self.newcomers.moment.now.to_utc()
    }

    async fn check_lines(&self, connection: &mut Connection, census: &Census) -> Result<LineCheck> {
        let (Newcomers { shop, moment, .. }, keys) = (&self.newcomers, census.unaccepted_keys());
        let is_many = census.unaccepted() >= FEWEST_WITHOUT_LINES;
        let has_no_stock = !keys.is_empty() && shop.has_no_stock_rows(connection).await?;
        if !is_many && !has_no_stock {
            return Ok(LineCheck::NotNeeded);
        }
        Ok(match or_nothing(shop.count_without_lines(connection, &keys, moment).await)? {
            // One order with lines is enough here, since its stock would be lost.
            Some(without_lines) if has_no_stock && without_lines < keys.len() => {
                LineCheck::NoStockRows
            }
            Some(without_lines) if is_many => LineCheck::Counted { without_lines, of: keys.len() },
            _ => LineCheck::NotNeeded,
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
            let is_short = shop.orders.too_short_limit(moment).is_some();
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
        let settings = self.brake.settings.clone();
        let trip = Trip { reason: reason.name().into(), since, orders, cause, next, settings };
        // A clock that jumps ends a database lock's lease, so two replicas may get here together.
        if !Brakes(owner).put_trip(connection, &trip).await? {
            return Ok(Verdict::Stop(summary(&trip)));
        }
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

fn warn_of(reasons: Vec<(Reason, String)>, watch: &mut Watch) {
    for (reason, cause) in reasons {
        warn!(event = "brake_warning", reason = reason.name(), cause);
        // The same orders would otherwise be warned of at every tick.
        if reason == Reason::ArrivedOld {
            watch.suspects.clear();
        }
    }
}

async fn keep_paused(connection: &mut Connection, owner: &str, trip: &Trip) -> Result<Verdict> {
    let pause = Pause { reason: Some(summary(trip)), since: trip.since, until: None };
    pauses::begin(connection, owner, &pause).await?;
    Ok(Verdict::Stop(summary(trip)))
}
