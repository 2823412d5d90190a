//! A trip in words: how many orders, how old, the likely cause, and the next command.

use chrono::{DateTime, TimeDelta, Utc};

use crate::duration::rough;
use crate::state::brakes::{DueOrders, Trip};
use crate::state::pauses::BRAKE_TRIPPED;

/// The whole evidence on one line.
pub(crate) fn summary(Trip { reason, since, orders, cause, next, .. }: &Trip) -> String {
    format!(
        "{BRAKE_TRIPPED}{reason}) with {}. Likely cause: {cause}. Next: {next}",
        describe_orders(orders, *since)
    )
}

/// Their ages are as they were at `time`.
pub(crate) fn describe_orders(
    &DueOrders { due, oldest, newest }: &DueOrders,
    time: DateTime<Utc>,
) -> String {
    let count = format!("{due} due order{}", if due == 1 { "" } else { "s" });
    match oldest.zip(newest).map(|(oldest, newest)| (rough(time - newest), rough(time - oldest))) {
        None => count,
        Some((youngest, oldest)) if youngest == oldest => format!("{count}, {oldest} old"),
        Some((youngest, oldest)) => format!("{count}, from {youngest} to {oldest} old"),
    }
}

/// Rounded to a quarter of an hour, as zones are.
pub(super) fn zone_span(offset: TimeDelta) -> String {
    rough(TimeDelta::minutes((offset.num_minutes() + 7) / 15 * 15))
}
