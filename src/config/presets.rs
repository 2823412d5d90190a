//! The mappings of known shops, which the binary embeds.

use toml::{Table, Value};

use crate::spelling;

pub(crate) const SAMPLE: &str = "sample";

macro_rules! presets {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../config/presets/", $name, ".toml")))),*]
    };
}

/// Each name, with its TOML.
pub(crate) const ALL: [(&str, &str); 6] =
    presets!("mmall", "foodie", "sell", "macrozheng-mall", "litemall", "sample");

pub(super) fn find(name: &str) -> Result<&'static str, String> {
    let found = ALL.iter().find(|(known, _)| known.eq_ignore_ascii_case(name.trim()));
    let unknown =
        || format!("{name:?} is no preset; {}", spelling::hint(name, ALL.map(|(name, _)| name)));
    found.map(|(_, text)| *text).ok_or_else(unknown)
}

/// The keys of `[shop]`, `[shop.orders]` or a stock entry that hold only beside the preset's own
/// value of another key.
const DEPENDENT_KEYS: [(&str, &str); 8] = [
    ("on_undo", "on_close"),
    ("on_undo_locks", "on_close"),
    ("orders.undo_if", "on_close"),
    ("orders.undo", "orders.close"),
    ("orders.paid", "orders.close"),
    ("orders.paid", "orders.closed"),
    ("stock.undo", "stock.restore"),
    ("stock.available", "stock.restore"),
];

/// Takes out of `merged` what the preset says about undoing a close that the config has changed.
pub(super) fn drop_outdated_keys(preset: &Table, own: &Table, merged: &mut Table) {
    for (key, basis) in DEPENDENT_KEYS {
        if value(own, key).is_none() && value(preset, basis) != value(merged, basis) {
            remove(merged, key);
        }
    }
}

/// Of a list of sections it takes the first, since no preset has more.
fn value<'a>(table: &'a Table, key: &str) -> Option<&'a Value> {
    key.split('.')
        .try_fold(table.get("shop")?, |section, name| section.get(0).unwrap_or(section).get(name))
}

fn remove(table: &mut Table, key: &str) -> Option<Value> {
    let shop = table.get_mut("shop")?;
    let (section, name) = match key.split_once('.') {
        Some((section, name)) => (shop.get_mut(section)?, name),
        None => (shop, key),
    };
    let section = if section.is_array() { section.get_mut(0)? } else { section };
    section.as_table_mut()?.remove(name)
}
