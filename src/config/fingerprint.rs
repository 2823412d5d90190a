//! A short digest of each section of a job's settings, by which replicas are compared.

use sha2::{Digest, Sha256};
use toml::{Table, Value};

use crate::duration;

/// The order is part of what `lapsed_replicas` stores, so a new section goes at the end.
const SECTIONS: [&str; 9] =
    ["database", "lock", "schedule", "close", "shop", "journal", "gate", "webhook", "brake"];

/// The keys that the first release does not know. Its replicas would close orders without them.
const NEW_KEYS: [&str; 14] = [
    "brake.orders",
    "database.connections",
    "database.trust_row_security",
    "lock.cert_file",
    "lock.key_file",
    "lock.key_format",
    "shop.on_undo",
    "shop.on_undo_locks",
    "shop.orders.paid",
    "shop.orders.placed_at_is_wall_time",
    "shop.orders.undo",
    "shop.orders.undo_if",
    "shop.stock.available",
    "shop.stock.undo",
];

/// The sections' digests, with a dot between them.
pub(crate) struct Fingerprint(pub String);

impl Fingerprint {
    /// `shown` has its secrets hidden. Logins and the way to the database are left out too, since
    /// they may rightly differ from host to host.
    pub(super) fn of(shown: &Table) -> Self {
        let digest = |section: &str| {
            let mut keys =
                shown.get(section).and_then(Value::as_table).cloned().unwrap_or_default();
            keys.retain(|key, _| {
                !key.ends_with("_file")
                    && !["username", "password", "secret", "preset"].contains(&key)
                    && (section, key) != ("database", "url")
            });
            let digest = Sha256::digest(canonical(&keys.into()));
            String::from_iter(digest.iter().take(3).map(|byte| format!("{byte:02x}")))
        };
        Self(SECTIONS.map(digest).join("."))
    }

    /// The sections in which another replica's fingerprint differs.
    pub fn differences(&self, other: &str) -> Vec<&'static str> {
        let pairs = SECTIONS.into_iter().zip(self.0.split('.').zip(other.split('.')));
        pairs.filter(|(_, (own, other))| own != other).map(|(section, _)| section).collect()
    }
}

/// The order of keys, spacing, the units of a duration, and whether a number came from the
/// environment make no difference.
fn canonical(value: &Value) -> String {
    match value {
        Value::Table(table) => {
            let mut keys = Vec::from_iter(
                table.iter().map(|(key, value)| format!("{key}={}", canonical(value))),
            );
            keys.sort();
            format!("{{{}}}", keys.join(","))
        }
        Value::Array(list) => format!("[{}]", Vec::from_iter(list.iter().map(canonical)).join(",")),
        Value::String(text) if let Ok(time) = duration::parse(text) => format!("{time:?}"),
        Value::String(text) => text.split_whitespace().collect(),
        other => other.to_string(),
    }
}

/// The first key among these that the first release does not know.
pub(super) fn new_key(written: &Table) -> Option<&'static str> {
    NEW_KEYS.into_iter().find(|key| has(written, key))
}

/// A list of sections has a key if one of them has it.
fn has(table: &Table, key: &str) -> bool {
    let Some((name, rest)) = key.split_once('.') else { return table.contains_key(key) };
    let sections = match table.get(name) {
        Some(Value::Array(sections)) => sections.iter().collect(),
        single => Vec::from_iter(single),
    };
    sections.into_iter().filter_map(Value::as_table).any(|section| has(section, rest))
}
