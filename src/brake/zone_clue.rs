//! Finds a sign of a wrong zone in the dates of the latest orders.

use chrono::{DateTime, TimeDelta, Utc};

use super::arrivals::{LARGEST_OFFSET, OLD};
use super::evidence::zone_span;
use crate::db::{Connection, Result};
use crate::duration::rough;
use crate::shop::{DatedOrder, Moment, Orders};

const LATEST: u64 = 50;
const LATEST_BY_KEY: u64 = 10_000;
/// A shorter silence is too common, and a zone is rarely off by less than an hour.
const SHORTEST_SILENCE: TimeDelta = TimeDelta::minutes(55);
const FEWEST: usize = 5;
/// This many orders on each side show a step in their dates.
const STEP_ORDERS: usize = 3;
/// A silence that is this many times the usual gap between orders is no chance.
const GAPS: i32 = 10;

/// It may read the whole table.
pub(crate) async fn find(
    connection: &mut Connection,
    orders: &Orders,
    moment: &Moment,
) -> Result<Option<String>> {
    let dates =
        |orders: Vec<DatedOrder>| Vec::from_iter(orders.iter().filter_map(|one| one.placed_at));
    let now = moment.now.to_utc();
    if orders.has_numeric_keys()
        && let Some(clue) =
            step_back(&dates(orders.by_key(connection, None, LATEST_BY_KEY, moment).await?), now)
    {
        return Ok(Some(clue));
    }
    Ok(silence(&dates(orders.by_date(connection, LATEST, moment).await?), now))
}

/// The dates are those of the highest keys, the highest first.
fn step_back(dates: &[DateTime<Utc>], now: DateTime<Utc>) -> Option<String> {
    let step = |dates: &[DateTime<Utc>]| {
        let (later, earlier) = dates.split_at(STEP_ORDERS);
        let (later, earlier) = (*later.iter().max()?, *earlier.iter().min()?);
        let is_recent = now - earlier < LARGEST_OFFSET;
        Some(earlier - later).filter(|step| is_recent && (OLD..LARGEST_OFFSET + OLD).contains(step))
    };
    let step = dates.windows(2 * STEP_ORDERS).find_map(step)?;
    Some(format!(
        "the latest orders are dated {} before earlier ones, as if the shop had changed its zone",
        zone_span(step)
    ))
}

/// The dates come newest first.
pub(super) fn silence(dates: &[DateTime<Utc>], now: DateTime<Utc>) -> Option<String> {
    let mut gaps = Vec::from_iter(dates.windows(2).map(|pair| pair[0] - pair[1]));
    gaps.sort();
    // The longest gaps are left out, since they may be a night or the time before the shop opened.
    let usual =
        *gaps.get(gaps.len().saturating_sub(1) * 8 / 10).filter(|_| dates.len() >= FEWEST)?;
    let age = now - *dates.first()?;
    let is_odd = (SHORTEST_SILENCE..LARGEST_OFFSET + OLD).contains(&age) && age > usual * GAPS;
    is_odd.then(|| {
        format!(
            "the newest order is {} old, although orders came {} apart or less before it, so the \
             zone is about {} off unless the shop has really had none since",
            rough(age),
            rough(usual.max(TimeDelta::seconds(1))),
            zone_span(age)
        )
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ago(minutes: impl IntoIterator<Item = i64>) -> Vec<DateTime<Utc>> {
        minutes
            .into_iter()
            .map(|minutes| DateTime::UNIX_EPOCH - TimeDelta::minutes(minutes))
            .collect()
    }

    #[test]
    fn a_silence_is_a_clue_only_beside_the_shops_own_pace() {
        let clue = |minutes: Vec<i64>| silence(&ago(minutes), DateTime::UNIX_EPOCH);
        assert!(clue((481..530).chain([90_000]).collect()).unwrap().contains("about 8h off"));
        assert_eq!(clue((35..85).collect()), None);
        assert_eq!(clue((8..58).map(|hours| hours * 60).collect()), None);
        assert_eq!(clue((5000..5050).collect()), None, "no zone is that far off");
        assert_eq!(clue(vec![480, 481]), None);
        assert_eq!(clue(Vec::new()), None);
    }

    #[test]
    fn one_backdated_order_is_no_step_back() {
        let clue = |minutes: Vec<i64>| step_back(&ago(minutes), DateTime::UNIX_EPOCH);
        assert!(clue((480..540).chain(61..99).collect()).unwrap().contains("8h before"));
        assert_eq!(clue(vec![480, 1, 2, 3, 4, 5, 6]), None);
        assert_eq!(clue((9480..9540).chain(9061..9099).collect()), None, "that was days ago");
    }
}
