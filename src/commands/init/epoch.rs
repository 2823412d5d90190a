//! Tells an epoch's unit by its size.

use chrono::{DateTime, Utc};

/// In seconds, a larger number would be thousands of years away.
const LARGEST_SECONDS: i64 = 100_000_000_000;

/// The instant, and the value of `placed_at_unit` that reads it so.
pub(super) fn read(text: &str) -> Option<(DateTime<Utc>, &'static str)> {
    match text.split('.').next()?.parse().ok()? {
        number @ LARGEST_SECONDS.. => {
            Some((DateTime::from_timestamp_millis(number)?, "milliseconds"))
        }
        number => Some((DateTime::from_timestamp(number, 0)?, "seconds")),
    }
}
