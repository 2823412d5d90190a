//! The cron line, and the ticks that it yields. Always in UTC.

use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use chrono::{DateTime, SubsecRound, Utc};
use croner::Cron;
use croner::parser::{CronParser, Seconds};

#[derive(Clone, Debug)]
pub(crate) struct Schedule {
    cron: Cron,
    line: String,
}

impl Schedule {
    /// The line with its seconds field, as the cron scheduler needs it.
    pub fn line(&self) -> &str {
        &self.line
    }

    /// The latest scheduled instant that is not after `now`.
    pub fn current(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.cron.find_previous_occurrence(&now.trunc_subsecs(0), true).ok()
    }

    /// The first scheduled instant after `now`.
    pub fn next(&self, now: DateTime<Utc>) -> Option<DateTime<Utc>> {
        self.cron.find_next_occurrence(&now.trunc_subsecs(0), false).ok()
    }

    /// The time from the current tick to the next.
    pub fn period(&self, now: DateTime<Utc>) -> Duration {
        self.until_next(self.current(now).unwrap_or(now))
    }

    /// The time from `now` to the next tick, or a day if the schedule has no further tick.
    pub fn until_next(&self, now: DateTime<Utc>) -> Duration {
        let wait = self.next(now).and_then(|next| (next - now).to_std().ok());
        wait.unwrap_or(Duration::from_hours(24))
    }
}

impl FromStr for Schedule {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut fields: Vec<_> = text.split_whitespace().collect();
        let is_crontab = fields.len() == 5;
        if is_crontab {
            fields.insert(0, "0");
        }
        let weekday = fields.get(5).and_then(|field| field.split(['#', '/']).next());
        if !is_crontab && weekday.is_some_and(|day| day.contains(|c: char| c.is_ascii_digit())) {
            return Err(format!(
                "{text:?} numbers its weekdays, and 1 is Sunday to Quartz but Monday to others; \
                 write names, such as MON-FRI"
            ));
        }
        let is_relative =
            |day: &str| ["LW", "L-"].iter().any(|form| day.to_uppercase().contains(form));
        if fields.get(3).is_some_and(|day| is_relative(day)) {
            return Err(format!(
                "{text:?} counts from the month's end, which is not supported; write L for its last \
                 day, ? with FRI#L for its last Friday, or days by number, such as 26-28"
            ));
        }
        let plain = fields.iter().enumerate().map(|(place, field)| {
            Vec::from_iter(field.split(',').map(|part| without_quartz_forms(part, place))).join(",")
        });
        let line = Vec::from_iter(plain).join(" ");
        // A crontab fires when either the day of the month or the weekday matches.
        let parser = CronParser::builder().seconds(Seconds::Required).dom_and_dow(!is_crontab);
        let cron = parser.build().parse(&line).map_err(|error| {
            format!("{text:?} is not a cron line ({error}); every minute is \"0 * * * * *\"")
        })?;
        let schedule = Self { cron, line };
        match schedule.next(Utc::now()) {
            Some(_) => Ok(schedule),
            None => Err(format!("{text:?} never fires; every minute is \"0 * * * * *\"")),
        }
    }
}

/// Spells out the forms that Quartz has and the parser lacks, in one part of the nth field.
fn without_quartz_forms(part: &str, place: usize) -> String {
    match part {
        _ if part.starts_with('/') => format!("*{part}"),
        "L" | "l" if place == 5 => "SAT".into(),
        _ => wrapping_range(part, place).unwrap_or_else(|| part.into()),
    }
}

/// The values of a range such as `22-2` or `FRI-MON/2`, as a list.
fn wrapping_range(part: &str, place: usize) -> Option<String> {
    const MONTHS: &str = "JAN FEB MAR APR MAY JUN JUL AUG SEP OCT NOV DEC";
    const WEEKDAYS: &str = "SUN MON TUE WED THU FRI SAT";
    let fields =
        [(0, 60, ""), (0, 60, ""), (0, 24, ""), (1, 31, ""), (1, 12, MONTHS), (0, 7, WEEKDAYS)];
    let (first, count, names) = *fields.get(place)?;
    let index = |text: &str| {
        let named = names.split_whitespace().position(|name| name.eq_ignore_ascii_case(text));
        named.or_else(|| text.parse::<usize>().ok()?.checked_sub(first)).filter(|n| *n < count)
    };
    let (range, step) = part.split_once('/').unwrap_or((part, "1"));
    let (start, end) = range.split_once('-')?;
    let (start, end, step) = (index(start)?, index(end)?, step.parse::<NonZeroUsize>().ok()?);
    let values = (start..=end + count).step_by(step.get()).map(|n| (n % count + first).to_string());
    (start > end).then(|| Vec::from_iter(values).join(","))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn ticks(line: &str, now: &str) -> [String; 2] {
        let (schedule, now) = (line.parse::<Schedule>().unwrap(), now.parse().unwrap());
        [schedule.current(now), schedule.next(now)].map(|t| t.unwrap().format("%a %T").to_string())
    }

    #[test]
    fn quartz_and_crontab_lines_mean_the_same_minute() {
        for line in ["0 * * * * *", "0 */1 * * * ?", "0 0/1 * * * ? *", "* * * * *"] {
            for now in ["2026-01-05T10:00:00Z", "2026-01-05T10:00:59.999Z"] {
                assert_eq!(ticks(line, now), ["Mon 10:00:00", "Mon 10:01:00"], "{line}");
            }
        }
    }

    #[test]
    fn a_crontab_day_is_the_date_or_the_weekday() {
        assert_eq!(ticks("0 3 1 * 1", "2026-01-03T00:00:00Z"), ["Thu 03:00:00", "Mon 03:00:00"]);
    }

    #[test]
    fn quartz_forms_mean_what_they_do_there() {
        for (quartz, plain) in [
            ("0 0 22-2 * * ?", "0 0 22,23,0,1,2 * * ?"),
            ("0 50-10/7 9,22-2/2 * * ?", "0 50,57,4 9,22,0,2 * * ?"),
            ("0 0 3 ? * fri-mon", "0 0 3 ? * 5,6,0,1"),
            ("0 0 3 30-2 NOV-FEB ?", "0 0 3 30,31,1,2 11,12,1,2 ?"),
            ("0 /5 * * * ?", "0 */5 * * * ?"),
            ("0 0 3 ? * L", "0 0 3 ? * SAT"),
            ("0 0 3 ? * FRI#L", "0 0 3 ? * FRI#L"),
        ] {
            assert_eq!(quartz.parse::<Schedule>().unwrap().line(), plain);
        }
        assert_eq!(
            ticks("0 0 22-2 ? * FRI-MON", "2026-01-06T12:00:00Z"),
            ["Mon 23:00:00", "Fri 00:00:00"]
        );
    }

    #[test]
    fn doubtful_lines_are_refused() {
        let error = |line: &str| line.parse::<Schedule>().unwrap_err();
        assert!(error("0 0 0 30 2 *").contains("never fires"));
        assert!(error("0 0 0 1 1 ? 2001").contains("never fires"));
        assert!(error("0 0 3 ? * 2-6").contains("MON-FRI"));
        assert!(
            error("0 0 3 LW * ?").contains("write L") && error("0 0 3 L-2 * ?").contains("write L")
        );
        assert!(error("every minute").contains("not a cron line"));
    }

    proptest! {
        #![proptest_config(crate::seeded())]

        #[test]
        fn a_regular_line_cuts_time_into_equal_ticks(
            (line, period) in prop::sample::select(&[
                ("* * * * * *", 1),
                ("*/15 * * * * *", 15),
                ("0 */1 * * * ?", 60),
                ("*/20 * * * *", 1200),
                ("0 0 */6 * * *", 21_600),
                ("0 0 * * *", 86_400),
            ][..]),
            day in 20_000..30_000_i64,
            millis in prop_oneof![-1500..1500_i64, 0..86_400_000_i64],
        ) {
            let schedule: Schedule = line.parse().unwrap();
            let now = DateTime::from_timestamp_millis(day * 86_400_000 + millis).unwrap();
            let start = now.timestamp() / period * period;
            prop_assert_eq!(schedule.current(now), DateTime::from_timestamp(start, 0));
            prop_assert_eq!(schedule.next(now), DateTime::from_timestamp(start + period, 0));
            prop_assert_eq!(schedule.current(now + schedule.until_next(now)), schedule.next(now));
            prop_assert_eq!(schedule.period(now).as_secs(), period.unsigned_abs());
        }
    }
}
