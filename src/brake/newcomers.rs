//! Reads the orders that have come since the last look, and notes the odd ones in the watch.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};
use tracing::warn;

use super::arrivals::{self, Arrivals, SKEW, Times};
use super::census::Census;
use super::evidence::zone_span;
use super::zone_clue;
use crate::db::{Connection, Result};
use crate::duration::rough;
use crate::order::{Order, keys};
use crate::shop::{DatedOrder, Moment, OrderFacts, Shop};
use crate::state::brakes::{Suspect, Watch};
use crate::state::corrections::Corrections;
use crate::state::journal::Journal;

/// The most new orders that one look reads by each way. Three are enough for a trip.
const MOST_ORDERS: u64 = 1000;

pub(super) struct Newcomers<'a> {
    pub shop: &'a Shop,
    pub owner: &'a str,
    pub moment: &'a Moment,
    /// Without an index, finding unpaid orders by their date reads the whole table once more.
    pub reads_by_date: bool,
}

impl Newcomers<'_> {
    /// A watch for which no order that is there now is new.
    pub async fn baseline(&self, connection: &mut Connection) -> Result<Watch> {
        let now = self.now();
        let top = self.shop.orders.by_key(connection, None, 1, self.moment).await?.pop();
        let newest = self.by_date(connection, None, 1).await?.pop();
        let latest = top.iter().chain(&newest).filter_map(|one| one.placed_at).max();
        let dates = top.as_ref().and_then(|top| top.placed_at).zip(latest);
        Ok(Watch {
            at: now,
            limits: self.moment.limits.values.clone(),
            has_low_keys: dates.is_some_and(|(top, latest)| latest - top > SKEW),
            top_key: top.map(|top| top.order.key),
            newest: latest.map(|latest| latest.min(now)),
            furthest_future: latest,
            undated: self.count_undated(connection).await?,
            ..Watch::default()
        })
    }

    /// It runs after the census, so that it sees every order that the census has seen.
    pub async fn note(
        &self,
        connection: &mut Connection,
        watch: &mut Watch,
        census: &Census,
        is_after_outage: bool,
    ) -> Result<()> {
        // In this order, one that comes between the two reads does not seem to have a low key.
        let by_date = self.by_date(connection, watch.newest, MOST_ORDERS).await?;
        let by_key = self.by_key(connection, watch).await?;
        let (now, could_rely_on_keys) = (self.now(), arrivals::keys_count_up(watch));
        let times = Times { now, horizon: self.horizon(connection), is_after_outage };
        let Arrivals { mut old, old_by_date, undated, future, usual } =
            arrivals::sort(watch, by_key, by_date, times);

        old.extend(self.latest_of_all(connection, old_by_date, now - watch.at).await?);
        let mut found = self.suspects(connection, old).await?;
        if is_after_outage {
            found.extend(self.due_after_a_silence(connection, usual).await?);
        }
        if !could_rely_on_keys {
            let overdue = census.turned_up_overdue().iter();
            found.extend(overdue.map(|(order, dates)| {
                self.suspect(order.clone(), dates.placed_at, dates.due_at - dates.placed_at, false)
            }));
        }
        let mut known = self.closed_before(connection, &found).await?;
        known.extend(watch.suspects.iter().map(|suspect| suspect.key.clone()));
        watch
            .suspects
            .extend(found.into_iter().filter(|suspect| known.insert(suspect.key.clone())));

        self.warn_of_undated(connection, watch, undated).await?;
        self.warn_of_future(connection, future).await
    }

    /// The watch does not see every paid order. If one of those is later by more than the time since
    /// the last look, these are old orders that have become unpaid again.
    async fn latest_of_all(
        &self,
        connection: &mut Connection,
        mut orders: Vec<DatedOrder>,
        gap: TimeDelta,
    ) -> Result<Vec<DatedOrder>> {
        if !orders.is_empty() {
            let latest = self.shop.orders.by_date(connection, MOST_ORDERS, self.moment).await?;
            let newest = latest
                .iter()
                .filter_map(|one| one.placed_at)
                .find(|placed_at| *placed_at <= self.now() + SKEW);
            orders.retain(|one| one.placed_at.map(|placed_at| placed_at + gap + SKEW) >= newest);
        }
        Ok(orders)
    }

    /// If orders came steadily during an outage, and seem to have stopped hours ago, the shop may
    /// have changed its zone meanwhile. Those that would close at once are then suspects.
    async fn due_after_a_silence(
        &self,
        connection: &mut Connection,
        orders: Vec<DatedOrder>,
    ) -> Result<Vec<Suspect>> {
        let mut dates = Vec::from_iter(orders.iter().filter_map(|one| one.placed_at));
        dates.sort_by(|a, b| b.cmp(a));
        if zone_clue::silence(&dates, self.now()).is_none() {
            return Ok(Vec::new());
        }
        let mut suspects = self.suspects(connection, orders).await?;
        suspects.retain(|one| {
            one.held_until > one.seen_at
                && one.held_until - one.seen_at < one.seen_at - one.placed_at
        });
        Ok(suspects)
    }

    /// Those of these new orders that are unpaid, and that `lapsed` may touch.
    async fn suspects(
        &self,
        connection: &mut Connection,
        orders: Vec<DatedOrder>,
    ) -> Result<Vec<Suspect>> {
        let suspect = |(one, limit): (DatedOrder, _)| {
            let placed_at =
                one.placed_at.filter(|placed_at| *placed_at >= self.shop.orders.floor)?;
            Some(self.suspect(one.order, placed_at, limit, true))
        };
        Ok(self.unpaid(connection, orders).await?.into_iter().filter_map(suspect).collect())
    }

    /// Returns the orders above the watch's top key, and moves that.
    async fn by_key(
        &self,
        connection: &mut Connection,
        watch: &mut Watch,
    ) -> Result<Vec<DatedOrder>> {
        let (orders, earlier) = (&self.shop.orders, watch.top_key.take());
        let mut found = or_nothing(
            orders.by_key(connection, earlier.as_deref(), MOST_ORDERS, self.moment).await,
        )?;
        watch.top_key = match found.first() {
            Some(top) => Some(top.order.key.clone()),
            // The top order has been deleted, or the key is of another type by now.
            None if earlier.is_some() => orders
                .by_key(connection, None, 1, self.moment)
                .await?
                .pop()
                .map(|top| top.order.key),
            None => None,
        };
        found.retain(|one| Some(&one.order.key) != earlier.as_ref());
        Ok(found)
    }

    async fn by_date(
        &self,
        connection: &mut Connection,
        since: Option<DateTime<Utc>>,
        limit: u64,
    ) -> Result<Vec<DatedOrder>> {
        if !self.reads_by_date {
            return Ok(Vec::new());
        }
        let since = since.map(|since| since.min(self.now()));
        or_nothing(self.shop.orders.unpaid_since(connection, since, limit, self.moment).await)
    }

    /// Numeric keys already tell which undated orders are new.
    async fn count_undated(&self, connection: &mut Connection) -> Result<u64> {
        match self.reads_by_date && !self.shop.orders.has_numeric_keys() {
            true => or_nothing(self.shop.orders.count_undated(connection, self.moment).await),
            false => Ok(0),
        }
    }

    /// Those of these orders that are unpaid, each with its limit. If a condition fails on one of
    /// them, all count as unpaid.
    async fn unpaid(
        &self,
        connection: &mut Connection,
        orders: Vec<DatedOrder>,
    ) -> Result<Vec<(DatedOrder, TimeDelta)>> {
        if orders.is_empty() {
            return Ok(Vec::new());
        }
        let shortest = self.moment.limits.shortest();
        let shortest =
            shortest.and_then(|limit| TimeDelta::from_std(limit).ok()).unwrap_or_default();
        match self
            .shop
            .orders
            .facts_among(connection, &keys(orders.iter().map(|one| &one.order)), self.moment)
            .await
        {
            Err(error) if error.may_depend_on_rows => {
                Ok(orders.into_iter().map(|one| (one, shortest)).collect())
            }
            facts => {
                let unpaid = facts?.into_iter().filter(|facts| facts.is_unpaid);
                Ok(unpaid
                    .map(|OrderFacts { order, timing, .. }| {
                        let limit = timing.dates().map(|dates| dates.due_at - dates.placed_at);
                        (
                            DatedOrder { order, placed_at: timing.placed_at },
                            limit.unwrap_or_default(),
                        )
                    })
                    .collect())
            }
        }
    }

    /// The keys of those that `lapsed` has closed or undone, which are not new whatever they seem.
    async fn closed_before(
        &self,
        connection: &mut Connection,
        suspects: &[Suspect],
    ) -> Result<HashSet<String>> {
        if suspects.is_empty() {
            return Ok(HashSet::new());
        }
        let keys = Vec::from_iter(suspects.iter().map(|suspect| suspect.key.as_str()));
        let mut closures = Journal(self.owner).of_orders(connection, &keys).await?;
        if Corrections::are_readable(connection).await? {
            let corrected = Corrections(self.owner).of_orders(connection, &keys).await?;
            closures.extend(corrected.into_iter().map(|corrected| corrected.closure));
        }
        Ok(closures.into_iter().map(|closure| closure.order.key).collect())
    }

    async fn warn_of_undated(
        &self,
        connection: &mut Connection,
        watch: &mut Watch,
        orders: Vec<DatedOrder>,
    ) -> Result<()> {
        let earlier = std::mem::replace(&mut watch.undated, self.count_undated(connection).await?);
        let count = watch
            .undated
            .saturating_sub(earlier)
            .max(self.unpaid(connection, orders).await?.len() as u64);
        if count > 0 {
            let cause = format!(
                "new unpaid orders ({count}) have no date, and will never close; check shop.orders.placed_at and its unit"
            );
            warn!(event = "brake_warning", reason = "arrived_undated", cause);
        }
        Ok(())
    }

    async fn warn_of_future(
        &self,
        connection: &mut Connection,
        orders: Vec<DatedOrder>,
    ) -> Result<()> {
        let unpaid = self.unpaid(connection, orders).await?;
        if let Some(ahead) =
            unpaid.iter().filter_map(|(one, _)| Some(one.placed_at? - self.now())).max()
        {
            let ahead = if ahead > arrivals::OLD { zone_span(ahead) } else { rough(ahead) };
            let cause = format!(
                "new unpaid orders ({}) are dated up to {ahead} in the future, and will close that late; check shop.timezone",
                unpaid.len()
            );
            warn!(event = "brake_warning", reason = "arrived_in_future", cause);
        }
        Ok(())
    }

    fn suspect(
        &self,
        Order { key, number }: Order,
        placed_at: DateTime<Utc>,
        limit: TimeDelta,
        is_surely_new: bool,
    ) -> Suspect {
        let seen_at = self.now();
        Suspect { key, number, placed_at, seen_at, held_until: seen_at + limit, is_surely_new }
    }

    /// A time in the hour that daylight saving repeats is read as the later of the two.
    fn horizon(&self, connection: &Connection) -> DateTime<Utc> {
        let (now, zone) = (self.now(), connection.database().settings.zone);
        let offset = |time| zone.map_or(0, |zone| zone.offset_at(time).local_minus_utc());
        let repeated = offset(now - TimeDelta::hours(2)) - offset(now + TimeDelta::hours(2));
        now + SKEW + TimeDelta::seconds(repeated.max(0).into())
    }

    fn now(&self) -> DateTime<Utc> {
        self.moment.now.to_utc()
    }
}

/// An order on which a condition fails is for its batch to report, and must not stop the others.
pub(super) fn or_nothing<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if error.may_depend_on_rows { Ok(T::default()) } else { Err(error) })
}
