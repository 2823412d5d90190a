//! The shop's time zone, and wall-clock times read so that no order is ever early.

use std::fmt;
use std::str::FromStr;

use chrono::{DateTime, FixedOffset, NaiveDateTime, Offset, TimeDelta, TimeZone, Timelike, Utc};
use chrono_tz::{TZ_VARIANTS, Tz};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Zone {
    Named(Tz),
    Fixed(FixedOffset),
}

impl Zone {
    pub fn offset_at(self, instant: DateTime<Utc>) -> FixedOffset {
        match self {
            Self::Named(zone) => zone.offset_from_utc_datetime(&instant.naive_utc()).fix(),
            Self::Fixed(offset) => offset,
        }
    }

    pub fn localize(self, instant: DateTime<Utc>) -> DateTime<FixedOffset> {
        instant.with_timezone(&self.offset_at(instant))
    }

    /// The latest instant that a wall-clock time can mean. One that daylight saving skipped means
    /// the end of the gap.
    pub fn latest_instant(self, wall: NaiveDateTime) -> Option<DateTime<Utc>> {
        match self {
            Self::Fixed(offset) => Some(wall.and_local_timezone(offset).single()?.to_utc()),
            Self::Named(zone) => {
                let instant = wall.and_local_timezone(zone).latest();
                Some(instant.or_else(|| chrono_tz::GapInfo::new(&wall, &zone)?.end)?.to_utc())
            }
        }
    }

    /// A wall-clock time such that every earlier one surely means an instant before `instant`.
    pub fn wall_cutoff(self, instant: DateTime<Utc>) -> NaiveDateTime {
        let comes_again = |wall| self.latest_instant(wall).is_some_and(|latest| latest > instant);
        let wall = self.localize(instant).naive_local();
        if !comes_again(wall) {
            return wall;
        }
        // In the first pass of a repeated hour, all of that hour may still lie ahead.
        let minute = TimeDelta::minutes(1);
        let mut start = wall.with_second(0).and_then(|w| w.with_nanosecond(0)).unwrap_or(wall);
        while comes_again(start - minute) {
            start -= minute;
        }
        start
    }
}

impl FromStr for Zone {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let text = text.trim();
        let upper = text.to_ascii_uppercase();
        let offset = upper.trim_start_matches("UTC").trim_start_matches("GMT");
        // CST, EST and the like each name several zones, or one without its daylight saving.
        let is_clear = text.len() > 3 || !upper.ends_with('T') || offset.is_empty();
        let named = TZ_VARIANTS.iter().find(|zone| zone.name().eq_ignore_ascii_case(text));
        match (parse_offset(offset), named) {
            (Some(offset), _) => Ok(Self::Fixed(offset)),
            (None, Some(zone)) if is_clear => Ok(Self::Named(*zone)),
            _ => Err(format!(
                "{text:?} is not one clear time zone; write a name such as \"Asia/Shanghai\", \
                 or an offset such as \"+08:00\""
            )),
        }
    }
}

/// Reads `+08:00`, `+0800` and `+8`.
fn parse_offset(text: &str) -> Option<FixedOffset> {
    let (sign, digits) = text.split_at_checked(1)?;
    let (hours, minutes) = match digits.split_once(':') {
        Some(parts) => parts,
        None if digits.len() == 4 => digits.split_at_checked(2)?,
        None => (digits, "00"),
    };
    let offset: FixedOffset = format!("{sign}{hours:0>2}:{minutes}").parse().ok()?;
    let is_whole = matches!(hours.len(), 1 | 2) && minutes.len() == 2;
    (is_whole && offset.local_minus_utc().abs() <= 14 * 3600).then_some(offset)
}

impl fmt::Display for Zone {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Named(zone) => f.write_str(zone.name()),
            Self::Fixed(offset) => offset.fmt(f),
        }
    }
}

/// A time as a person or a database writes it: with its offset, or as a wall-clock time.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum WrittenTime {
    Instant(DateTime<Utc>),
    Wall(NaiveDateTime),
}

impl WrittenTime {
    /// Reads ISO 8601 as SQL and TOML write it. A date alone means its midnight.
    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim().replacen('T', " ", 1);
        let wall = |format| NaiveDateTime::parse_from_str(&text, format).ok();
        let midnight = || chrono::NaiveDate::parse_from_str(&text, "%F").ok().map(Into::into);
        match DateTime::parse_from_str(&text, "%F %T%.f%#z") {
            Ok(instant) => Some(Self::Instant(instant.to_utc())),
            Err(_) => wall("%F %T%.f").or_else(|| wall("%F %R")).or_else(midnight).map(Self::Wall),
        }
    }

    pub fn instant(self, zone: Zone) -> Option<DateTime<Utc>> {
        match self {
            Self::Instant(instant) => Some(instant),
            Self::Wall(wall) => zone.latest_instant(wall),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn cutoff(zone: &str, instant: &str) -> String {
        let zone: Zone = zone.parse().unwrap();
        zone.wall_cutoff(instant.parse().unwrap()).to_string()
    }

    #[test]
    fn the_cutoff_waits_out_the_first_pass_of_a_repeated_hour() {
        assert_eq!(cutoff("Europe/Berlin", "2026-10-24T23:59:30Z"), "2026-10-25 01:59:30");
        assert_eq!(cutoff("Europe/Berlin", "2026-10-25T00:30:10Z"), "2026-10-25 02:00:00");
        assert_eq!(cutoff("Europe/Berlin", "2026-10-25T01:30:10Z"), "2026-10-25 02:30:10");
    }

    #[test]
    fn a_skipped_hour_is_not_time_waited() {
        // At 03:45 in Berlin, two hours ago was 00:45: an order of 01:30 is not due.
        assert_eq!(cutoff("Europe/Berlin", "2026-03-28T23:45:00Z"), "2026-03-29 00:45:00");
    }

    #[test]
    fn zones_are_read_as_people_write_them() {
        for text in ["+08:00", "+8", "+0800", "UTC+8", "GMT+08:00", "asia/shanghai", "PRC"] {
            assert_eq!(cutoff(text, "2026-01-01T00:00:00Z"), "2026-01-01 08:00:00", "{text}");
        }
        for text in ["CST", "EST", "Beijing", "8", "+25:00", "+", "+530", ""] {
            assert!(text.parse::<Zone>().is_err(), "{text}");
        }
    }

    /// A zone, and an instant within three hours of one of its changes of offset.
    fn near_a_change() -> impl Strategy<Value = (Zone, DateTime<Utc>)> {
        let names = [
            "Europe/Berlin",
            "America/New_York",
            "Australia/Lord_Howe",
            "America/Santiago",
            "Africa/Casablanca",
            "Antarctica/Troll",
        ];
        let mut changes = Vec::new();
        for zone in names.map(|name| name.parse::<Zone>().unwrap()) {
            let hours =
                (0..3 * 365 * 24).map(|n| DateTime::UNIX_EPOCH + TimeDelta::hours(473_352 + n));
            let is_change = |at: &DateTime<Utc>| {
                zone.offset_at(*at) != zone.offset_at(*at - TimeDelta::hours(1))
            };
            changes.extend(hours.filter(is_change).map(|at| (zone, at)));
        }
        (prop::sample::select(changes), -10_800..10_800_i64)
            .prop_map(|((zone, at), seconds)| (zone, at + TimeDelta::seconds(seconds)))
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn no_order_is_early_and_none_later_than_a_repeated_hour_forces(
            (zone, placed) in near_a_change(),
            seconds_later in -14_400..14_400_i64,
        ) {
            let written = zone.localize(placed).naive_local();
            let deadline = placed + TimeDelta::seconds(seconds_later);
            let is_due = written < zone.wall_cutoff(deadline);
            prop_assert!(!is_due || placed < deadline);
            prop_assert_eq!(is_due, zone.latest_instant(written).unwrap() < deadline);
        }
    }
}
