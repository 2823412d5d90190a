//! Tells which orders are new since the last look, and which of those have an odd date. No I/O.
//!
//! An order is surely new if its key is higher than all earlier ones, or if it is unpaid and dated
//! after them. A shop that moves its own zone back dates its new orders before earlier ones, so
//! there only the key tells. Where keys are random, the [census](super::census) finds such an order
//! by its turning up overdue.

use std::collections::HashMap;

use chrono::{DateTime, TimeDelta, Utc};

use crate::shop::DatedOrder;
use crate::state::brakes::{Suspect, Watch};

/// An order that was older than this when it appeared has arrived old.
pub(super) const OLD: TimeDelta = TimeDelta::minutes(20);
/// A shop's servers may be a little ahead of its database.
pub(super) const AHEAD: TimeDelta = TimeDelta::minutes(5);
/// No two zones are further apart than this.
pub(super) const LARGEST_OFFSET: TimeDelta = TimeDelta::hours(26);
const ZONE_STEP_SECONDS: i64 = 15 * 60;
const SKEW: TimeDelta = TimeDelta::minutes(1);
/// This many orders that arrive old within [`MEMORY`] of each other show a wrong zone.
const TOO_MANY: usize = 3;
const MEMORY: TimeDelta = TimeDelta::hours(3);
/// This limit bounds what is stored.
const MOST_SUSPECTS: usize = 100;

/// The new orders whose date is odd, whatever their status.
#[derive(Default)]
pub(super) struct OddOrders {
    pub old: Vec<DatedOrder>,
    pub undated: Vec<DatedOrder>,
    pub future: Vec<DatedOrder>,
}

/// Moves the watch past these orders. Those `by_key` are all new. A date after `horizon` is in the
/// future.
pub(super) fn sort(
    watch: &mut Watch,
    by_key: Vec<DatedOrder>,
    mut by_date: Vec<DatedOrder>,
    now: DateTime<Utc>,
    horizon: DateTime<Utc>,
) -> OddOrders {
    // Both lie ahead if the database's clock has stepped back.
    let (last_look, newest) = (watch.at.min(now), watch.newest.map(|newest| newest.min(horizon)));
    by_date.retain(|DatedOrder { placed_at, .. }| {
        *placed_at > newest && (*placed_at <= Some(horizon) || *placed_at > watch.furthest_future)
    });
    watch.newest = newest;
    let new = by_key.into_iter().chain(by_date).map(|one| (one.order.key.clone(), one));
    let mut odd = OddOrders::default();
    for one in HashMap::<_, _>::from_iter(new).into_values() {
        match one.placed_at {
            None => odd.undated.push(one),
            Some(placed_at) if placed_at > horizon => {
                watch.furthest_future = watch.furthest_future.max(Some(placed_at));
                odd.future.push(one);
            }
            Some(placed_at) => {
                watch.newest = watch.newest.max(Some(placed_at));
                odd.old.extend((placed_at < last_look - OLD).then_some(one));
            }
        }
    }
    odd
}

/// The zone's offset that explains an age between these two, if there is one.
pub(super) fn zone_offset(least: TimeDelta, most: TimeDelta) -> Option<TimeDelta> {
    let offset =
        TimeDelta::seconds((most + SKEW).num_seconds() / ZONE_STEP_SECONDS * ZONE_STEP_SECONDS);
    (offset >= least - SKEW && offset <= LARGEST_OFFSET).then_some(offset)
}

/// The suspects that together show a wrong zone. It is empty if they are too few. Those that may
/// not be new count only if they agree on the offset.
pub(super) fn convincing(suspects: &[Suspect], now: DateTime<Utc>) -> Vec<&Suspect> {
    let (mut counted, mut by_offset) = (Vec::new(), HashMap::<_, Vec<_>>::new());
    for suspect in suspects.iter().filter(|suspect| is_remembered(suspect, now)) {
        let offset = zone_offset(TimeDelta::zero(), suspect.seen_at - suspect.placed_at);
        if suspect.is_surely_new { &mut counted } else { by_offset.entry(offset).or_default() }
            .push(suspect);
    }
    counted.extend(by_offset.into_values().max_by_key(Vec::len).unwrap_or_default());
    match counted.len() {
        TOO_MANY.. => counted,
        _ if suspects.len() > MOST_SUSPECTS => suspects.iter().collect(),
        _ => Vec::new(),
    }
}

pub(super) fn is_remembered(suspect: &Suspect, now: DateTime<Utc>) -> bool {
    now - suspect.seen_at < MEMORY
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::order::Order;

    fn at(minutes: i64) -> DateTime<Utc> {
        DateTime::UNIX_EPOCH + TimeDelta::days(9) + TimeDelta::minutes(minutes)
    }

    fn orders(dates: &[i64]) -> Vec<DatedOrder> {
        let order = |date: &i64| Order { key: date.to_string(), number: String::new() };
        dates
            .iter()
            .map(|date| DatedOrder { order: order(date), placed_at: Some(at(*date)) })
            .collect()
    }

    #[test]
    fn an_order_is_old_only_if_it_was_so_at_the_last_look() {
        let watch = &mut Watch { at: at(0), newest: Some(at(-60)), ..Watch::default() };
        let odd =
            sort(watch, orders(&[-480, -19, 100]), orders(&[-70, -30, 900]), at(120), at(125));

        let mut old = Vec::from_iter(odd.old.into_iter().map(|one| one.order.key));
        old.sort();
        assert_eq!(
            (old.join(" "), odd.future.len(), watch.newest),
            ("-30 -480".into(), 1, Some(at(100)))
        );
        assert!(sort(watch, Vec::new(), orders(&[900]), at(121), at(126)).future.is_empty());
    }

    #[test]
    fn after_the_clock_has_stepped_back_a_fresh_order_is_not_old() {
        let watch = &mut Watch { at: at(1440), newest: Some(at(1440)), ..Watch::default() };
        assert!(sort(watch, orders(&[0]), Vec::new(), at(1), at(6)).old.is_empty());
    }

    #[test]
    fn orders_that_may_not_be_new_must_agree_on_the_offset() {
        let count = |suspects: &[(i64, i64, bool)]| {
            let suspect = |&(seen, age, is_surely_new): &(i64, i64, bool)| {
                let (key, number, held_until) = Default::default();
                Suspect {
                    key,
                    number,
                    placed_at: at(seen - age),
                    seen_at: at(seen),
                    held_until,
                    is_surely_new,
                }
            };
            convincing(&Vec::from_iter(suspects.iter().map(suspect)), at(0)).len()
        };
        assert_eq!(count(&[(0, 480, false), (-9, 481, false), (-60, 479, false)]), 3);
        assert_eq!(count(&[(0, 480, false), (0, 300, false), (0, 480, false)]), 0);
        assert_eq!(count(&[(0, 480, true), (0, 33, true), (0, 300, false)]), 3);
        assert_eq!(count(&[(0, 480, true), (0, 480, true), (-200, 480, true)]), 0);
    }
}
