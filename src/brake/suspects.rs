//! When the orders that arrived old are enough to show a wrong zone. No I/O.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, TimeDelta, Utc};

use super::arrivals::{LARGEST_OFFSET, SKEW};
use crate::state::brakes::Suspect;

/// This many orders that arrive old within [`MEMORY`] of each other show a wrong zone.
const TOO_MANY: usize = 3;
const MEMORY: TimeDelta = TimeDelta::hours(3);
/// More than this many count whatever their ages, which bounds what is stored.
const MOST_SUSPECTS: usize = 100;
const ZONE_STEP_MINUTES: i64 = 30;

/// The zone's offset that explains an age between these two, if there is one.
pub(super) fn zone_offset(least: TimeDelta, most: TimeDelta) -> Option<TimeDelta> {
    let offset =
        TimeDelta::minutes((most + SKEW).num_minutes() / ZONE_STEP_MINUTES * ZONE_STEP_MINUTES);
    (offset >= least - SKEW && offset <= LARGEST_OFFSET).then_some(offset)
}

/// The suspects that together show a wrong zone. It is empty if they are too few. Those that may
/// not be new count only if they agree on the offset.
pub(super) fn convincing(suspects: &[Suspect], now: DateTime<Utc>) -> Vec<&Suspect> {
    let recent = suspects.iter().filter(|suspect| now - suspect.seen_at < MEMORY);
    let (mut counted, doubtful): (Vec<_>, Vec<_>) =
        recent.partition(|suspect| suspect.is_surely_new);
    let mut by_offset = HashMap::<_, Vec<_>>::new();
    for suspect in doubtful {
        let offset = zone_offset(TimeDelta::zero(), suspect.seen_at - suspect.placed_at);
        by_offset.entry(offset).or_default().push(suspect);
    }
    counted.extend(by_offset.into_values().max_by_key(Vec::len).unwrap_or_default());
    match counted.len() {
        TOO_MANY.. => counted,
        _ if suspects.len() > MOST_SUSPECTS => suspects.iter().collect(),
        _ => Vec::new(),
    }
}

/// One that is `due` stays until it has closed, or it would turn up as new again.
pub(super) fn forget_old(suspects: &mut Vec<Suspect>, due: &HashSet<String>, now: DateTime<Utc>) {
    suspects
        .retain(|one| one.held_until > now || now - one.seen_at < MEMORY || due.contains(&one.key));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn orders_that_may_not_be_new_must_agree_on_the_offset() {
        let at = |minutes| DateTime::UNIX_EPOCH + TimeDelta::minutes(minutes);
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
        assert_eq!(count(&[(0, 480, false), (-9, 484, false), (-60, 476, false)]), 3);
        assert_eq!(count(&[(0, 480, false), (0, 300, false), (0, 480, false)]), 0);
        assert_eq!(count(&[(0, 480, true), (0, 33, true), (0, 300, false)]), 3);
        assert_eq!(count(&[(0, 480, true), (0, 480, true), (-200, 480, true)]), 0);
    }
}
