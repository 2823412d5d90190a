//! Proposes `brake.orders` from the shop's busiest hour.

use std::collections::HashMap;

use super::epoch;
use super::text::Text;
use crate::db::schema::{Column, Table};
use crate::db::{Connection, Result, catalog};

const LATEST_ORDERS: u64 = 100_000;
/// A quiet shop may still have this many orders fall due after a night's outage.
const FEWEST: u64 = 100;

/// `orders` is the table with its `placed_at`, where those are known.
pub(super) async fn section(
    connection: &mut Connection,
    orders: Option<(&Table, &Column)>,
) -> Result<Text> {
    let mut hours = HashMap::<_, u64>::new();
    if let Some((table, placed_at)) = orders {
        for time in catalog::highest_values(connection, table, placed_at, LATEST_ORDERS).await? {
            *hours.entry(hour(&time)).or_default() += 1;
        }
    }
    let busiest = hours.into_values().max().unwrap_or(0);
    let mut text = Text::default();
    text.section("[brake]");
    text.note(&format!(
        "The first sweep waits for `lapsed resume`. So does one in which more orders than this fall due at once. \
         The shop's busiest hour lately had {busiest}."
    ));
    text.toml += &format!("orders = {}\n", round_up(busiest));
    Ok(text)
}

fn hour(time: &str) -> String {
    let text = epoch::read(time).map_or(time.into(), |(instant, _)| instant.to_string());
    text.chars().take("2026-01-31 12".len()).collect()
}

/// To the next of 100, 200, 500, 1,000 and so on.
fn round_up(orders: u64) -> u64 {
    let mut steps =
        (0..5).flat_map(|power| [1, 2, 5].map(|digit| digit * FEWEST * 10_u64.pow(power)));
    steps.find(|step| *step >= orders).unwrap_or(orders)
}
