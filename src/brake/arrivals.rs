//! Tells which orders are new since the last look, and which of those have an odd date. No I/O.
//!
//! An order is new if its key is higher than all earlier ones, or if it is unpaid and dated after
//! them. A shop that moves its own zone back dates its new orders before earlier ones, so there
//! only the key tells. Where keys do not count up, the [census](super::census) finds such an order
//! by its turning up overdue.

use std::collections::HashSet;

use chrono::{DateTime, TimeDelta, Utc};

use crate::shop::DatedOrder;
use crate::state::brakes::Watch;

/// An order that was older than this when it appeared has arrived old.
pub(super) const OLD: TimeDelta = TimeDelta::minutes(20);
/// The clocks of a shop's servers may be this far from its database's.
pub(super) const SKEW: TimeDelta = TimeDelta::minutes(5);
/// No two zones are further apart than this.
pub(super) const LARGEST_OFFSET: TimeDelta = TimeDelta::hours(26);
/// A larger key is most likely made from the time, and so may step back with the zone.
const LARGEST_COUNTER: i64 = 100_000_000_000;

#[derive(Clone, Copy)]
pub(super) struct Times {
    pub now: DateTime<Utc>,
    /// A date after this is in the future.
    pub horizon: DateTime<Utc>,
    pub is_after_outage: bool,
}

/// The new orders by what their date is like, whatever their status.
#[derive(Default)]
pub(super) struct Arrivals {
    pub old: Vec<DatedOrder>,
    /// These are old too, but only their date says that they are new.
    pub old_by_date: Vec<DatedOrder>,
    pub undated: Vec<DatedOrder>,
    pub future: Vec<DatedOrder>,
    pub usual: Vec<DatedOrder>,
}

/// Whether a new order can be relied on to have a higher key than all others.
pub(super) fn keys_count_up(watch: &Watch) -> bool {
    let is_counter = |key: &String| key.parse().is_ok_and(|key: i64| key < LARGEST_COUNTER);
    !watch.has_low_keys && watch.top_key.as_ref().is_some_and(is_counter)
}

/// Moves the watch past these orders. Those `by_key` are all new, and come with the highest first.
pub(super) fn sort(
    watch: &mut Watch,
    by_key: Vec<DatedOrder>,
    mut by_date: Vec<DatedOrder>,
    times: Times,
) -> Arrivals {
    // Both lie ahead if the database's clock has stepped back.
    let last_look = watch.at.min(times.now);
    watch.newest = watch.newest.map(|newest| newest.min(times.horizon));
    by_date.retain(|DatedOrder { placed_at, .. }| {
        *placed_at > watch.newest
            && (*placed_at <= Some(times.horizon) || *placed_at > watch.furthest_future)
    });
    if !by_date.is_empty() {
        let high_keys = HashSet::<_>::from_iter(by_key.iter().map(|one| &one.order.key));
        by_date.retain(|one| !high_keys.contains(&one.order.key));
        watch.has_low_keys = !by_date.is_empty();
    }
    let (mut arrivals, mut appeared_after) = (Arrivals::default(), last_look);
    let all = by_date
        .into_iter()
        .map(|one| (one, false))
        .chain(by_key.into_iter().rev().map(|one| (one, true)));
    for (one, has_high_key) in all {
        let list = match one.placed_at {
            None => &mut arrivals.undated,
            Some(placed_at) if placed_at > times.horizon => {
                watch.furthest_future = watch.furthest_future.max(Some(placed_at));
                &mut arrivals.future
            }
            Some(placed_at) => {
                watch.newest = watch.newest.max(Some(placed_at));
                // In an outage, only the orders with lower keys tell when it came.
                if has_high_key && times.is_after_outage && keys_count_up(watch) {
                    appeared_after = appeared_after.max(placed_at);
                }
                match placed_at < appeared_after - OLD {
                    true if has_high_key => &mut arrivals.old,
                    true => &mut arrivals.old_by_date,
                    false => &mut arrivals.usual,
                }
            }
        };
        list.push(one);
    }
    arrivals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::order::{Order, keys};

    fn at(minutes: i64) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + TimeDelta::days(9) + TimeDelta::minutes(minutes)
    }

    fn times(now: i64) -> Times {
        Times { now: at(now), horizon: at(now + 5), is_after_outage: false }
    }

    /// Each order's key is its date.
    fn orders(dates: &[i64]) -> Vec<DatedOrder> {
        let order = |date: &i64| Order { key: date.to_string(), number: String::new() };
        dates
            .iter()
            .map(|date| DatedOrder { order: order(date), placed_at: Some(at(*date)) })
            .collect()
    }

    fn dates(orders: &[DatedOrder]) -> String {
        keys(orders.iter().map(|one| &one.order)).join(" ")
    }

    #[test]
    fn an_order_is_old_only_if_it_was_so_at_the_last_look() {
        let watch = &mut Watch { at: at(0), newest: Some(at(-60)), ..Watch::default() };
        let found = sort(watch, orders(&[-480, -19, 100]), orders(&[-70, -30, 900]), times(120));

        assert_eq!(
            [&found.old, &found.old_by_date, &found.future].map(|list| dates(list)),
            ["-480", "-30", "900"]
        );
        assert_eq!((watch.newest, watch.has_low_keys), (Some(at(100)), true));
        assert!(sort(watch, Vec::new(), orders(&[900]), times(121)).future.is_empty());
    }

    #[test]
    fn in_an_outage_an_order_came_after_those_with_lower_keys() {
        let watch = &mut Watch { at: at(0), top_key: Some("7".into()), ..Watch::default() };
        let found = sort(
            watch,
            orders(&[31, 30, 500, 10]),
            Vec::new(),
            Times { is_after_outage: true, ..times(520) },
        );
        assert_eq!(dates(&found.old), "30 31");
    }

    #[test]
    fn after_the_clock_has_stepped_back_a_fresh_order_is_not_old() {
        let watch = &mut Watch { at: at(1440), newest: Some(at(1440)), ..Watch::default() };
        assert_eq!(dates(&sort(watch, orders(&[0]), Vec::new(), times(1)).usual), "0");
    }
}
