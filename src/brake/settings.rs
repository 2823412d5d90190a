//! The settings that decide which orders are due, as a person approves them.

use std::collections::BTreeMap;

use crate::db::Fragment;
use crate::shop::mapping::{EpochUnit, Mapping};
use crate::zone::{WrittenTime, Zone};

/// By config key. Approvals store these, so a change to how they are written trips every brake.
pub(super) type DueSettings = BTreeMap<String, String>;

pub(super) fn of(Mapping { orders, limits, .. }: &Mapping, zone: Option<Zone>) -> DueSettings {
    let unit = |unit| if unit == EpochUnit::Seconds { "seconds" } else { "milliseconds" }.into();
    let time = |time| match time {
        WrittenTime::Instant(instant) => instant.to_rfc3339(),
        WrittenTime::Wall(wall) => wall.to_string(),
    };
    let keys = [
        ("close.ignore_before", limits.ignore_before.map(time)),
        ("shop.timezone", zone.map(|zone| zone.to_string())),
        ("shop.orders.table", Some(orders.table.to_string())),
        ("shop.orders.placed_at", Some(orders.placed_at.clone())),
        ("shop.orders.placed_at_unit", orders.placed_at_unit.map(unit)),
        (
            "shop.orders.placed_at_is_wall_time",
            orders.placed_at_is_wall_time.filter(|is| *is).map(|is| is.to_string()),
        ),
        ("shop.orders.due_at", orders.due_at.as_ref().map(Fragment::on_one_line)),
        ("shop.orders.unpaid", Some(orders.unpaid.on_one_line())),
    ];
    let rules = limits.rules.iter().enumerate().flat_map(|(place, rule)| {
        [("when", rule.when.on_one_line()), rule.after.spelled()]
            .map(|(name, value)| (format!("close.rules[{place}].{name}"), value))
    });
    let (name, limit) = limits.after.spelled();
    let keys = keys.into_iter().filter_map(|(key, value)| Some((key.into(), value?)));
    keys.chain([(format!("close.{name}"), limit)]).chain(rules).collect()
}

/// Describes each key that differs by more than its spacing.
pub(super) fn changes(approved: &DueSettings, now: &DueSettings) -> Vec<String> {
    let keys = approved.keys().chain(now.keys().filter(|key| !approved.contains_key(*key)));
    let change = |key: &String| {
        let values = [approved, now].map(|settings| settings.get(key));
        let [old, new] = values.map(|value| value.map(|value| value.replace(' ', "")));
        let [from, to] =
            values.map(|value| value.map_or("nothing".into(), |value| format!("\"{value}\"")));
        (old != new).then(|| format!("{key} has changed from {from} to {to}"))
    };
    keys.filter_map(change).collect()
}
