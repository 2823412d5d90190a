//! The `LAPSED__*` variables, each as a key and its value.
//!
//! A variable's name may have only letters, digits and `_`, so a number stands for a place in a
//! list. The library's own reader knows no such numbers, and its errors quote a value.

use std::ffi::OsString;

use config::{Config, ConfigError, Value, ValueKind};
use toml::de::DeTable;

use super::limits;
use super::section::{Parsed, Result, SECTIONS};
use crate::failure::Failure;

const PREFIX: &str = "LAPSED__";
const MISSPELT: &str = "names no key; join LAPSED, the section and the key with two underscores each, as in LAPSED__DATABASE__URL";
/// The keys that take a list.
const LISTS: [&str; 9] = [
    "urls",
    "rules",
    "events",
    "stock",
    "redis_stock",
    "on_close",
    "on_close_locks",
    "on_undo",
    "on_undo_locks",
];
/// The sections whose keys the user names, where a number is a name.
const FREE_SECTIONS: [&str; 3] = ["jobs", "shards", "fields"];

/// Sorted, so that a whole list comes before a change to one of its entries.
pub(super) struct Variables(Vec<(String, Value)>);

impl Variables {
    pub fn read() -> Result<Self> {
        let mut all = Vec::new();
        for (name, value) in std::env::vars_os() {
            let name = name.to_string_lossy().to_uppercase();
            let Some(rest) = name.strip_prefix("LAPSED_") else { continue };
            let key = key(&rest.trim_start_matches('_').to_lowercase());
            let has_prefix = name.starts_with(PREFIX);
            if has_prefix {
                limits::check_variable(&key)
                    .map_err(|problem| Failure::config("the environment", problem))?;
            }
            // Others with one underscore are not keys: Kubernetes sets LAPSED_SERVICE_HOST, for one.
            match (has_prefix, key.split_once('.')) {
                (true, Some(_)) => {
                    let value =
                        parse(&key, value).map_err(|problem| Failure::config(&name, problem))?;
                    all.push((key, value));
                }
                (false, Some((section, _)))
                    if !SECTIONS.contains(&section) && section != "jobs" => {}
                (false, None) => {}
                _ => return Err(Failure::config(name.escape_debug(), MISSPELT)),
            }
        }
        all.sort_by(|one, other| one.0.cmp(&other.0));
        Ok(Self(all))
    }

    pub fn lay_over(&self, mut config: Config) -> Result<Config> {
        for (key, value) in &self.0 {
            config = set(config, key, value.clone()).map_err(|_| {
                Failure::config(format!("the environment: {}", key.escape_debug()), MISSPELT)
            })?;
        }
        refuse_gaps("", &config.cache).map(|()| config)
    }

    /// Whether they can be a whole config.
    pub fn name_a_database(&self) -> bool {
        self.0.iter().any(|(key, _)| {
            key == "database.url" || (key.starts_with("jobs.") && key.ends_with(".database.url"))
        })
    }
}

/// Sets one key. Where the file has one value for a list, that is first made the list's only entry.
fn set(mut config: Config, key: &str, value: Value) -> std::result::Result<Config, ConfigError> {
    let with = |config, key: &str, value: Value| {
        Config::builder().add_source(config).set_override(key, value)?.build()
    };
    for list in key.match_indices('[').filter_map(|(end, _)| key.get(..end)) {
        if let Ok(one) = config.get::<Value>(list)
            && !matches!(one.kind, ValueKind::Array(_))
        {
            config = with(config, list, vec![one].into())?;
        }
    }
    with(config, key, value)
}

/// Fails where a list has been given a later entry without an earlier one.
fn refuse_gaps(key: &str, value: &Value) -> Result<()> {
    match &value.kind {
        ValueKind::Nil => Err(Failure::config(
            key.trim_start_matches('.'),
            "is missing, though the environment sets a later entry; number the entries 0, 1, 2 and so on",
        )),
        ValueKind::Table(table) => {
            table.iter().try_for_each(|(name, value)| refuse_gaps(&format!("{key}.{name}"), value))
        }
        ValueKind::Array(list) => list
            .iter()
            .enumerate()
            .try_for_each(|(n, value)| refuse_gaps(&format!("{key}[{n}]"), value)),
        _ => Ok(()),
    }
}

/// Turns `shop__stock__0__table` into `shop.stock[0].table`.
fn key(name: &str) -> String {
    let (mut key, mut section) = (String::new(), "");
    for step in name.split("__") {
        let is_number = !step.is_empty() && step.bytes().all(|byte| byte.is_ascii_digit());
        key += &if key.is_empty() {
            step.into()
        } else if is_number && !FREE_SECTIONS.contains(&section) {
            format!("[{step}]")
        } else {
            format!(".{step}")
        };
        section = step;
    }
    key
}

/// Only a key that takes a list is read as one, since a password may look like one too.
fn parse(key: &str, value: OsString) -> Parsed<Value> {
    let text = value.into_string().map_err(|_| "is not UTF-8; set it as UTF-8")?;
    if !(takes_list(key) && text.trim_start().starts_with('[')) {
        return Ok(text.into());
    }
    let wrong = || {
        "is not a TOML list; write [\"one\", \"two\"] or [{ key = \"value\" }], or set each entry by its number, from __0 on".to_owned()
    };
    limits::check_file(DeTable::parse(&format!("list = {text}")).map_err(|_| wrong())?.get_ref())?;
    text.trim().parse::<toml::Value>().and_then(toml::Value::try_into).map_err(|_| wrong())
}

fn takes_list(key: &str) -> bool {
    let mut steps = key.rsplit('.');
    let (name, section) = (steps.next().unwrap_or_default(), steps.next().unwrap_or_default());
    match section.split('[').next().unwrap_or_default() {
        "shards" => true,
        "stock" | "redis_stock" if ["key", "item"].contains(&name) => true,
        _ => LISTS.contains(&name),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_is_a_place_in_a_list_unless_the_user_names_the_keys() {
        for (name, expected) in [
            ("lock__url", "lock.url"),
            ("shop__stock__10__key__1", "shop.stock[10].key[1]"),
            ("shop__stock[0]__table", "shop.stock[0].table"),
            ("jobs__7__shards__n__0", "jobs.7.shards.n[0]"),
        ] {
            assert_eq!(key(name), expected);
        }
    }

    #[test]
    fn only_a_key_that_takes_a_list_is_read_as_one() {
        let is_list = |key| parse(key, "['a']".into()).unwrap().into_array().is_ok();
        assert!(
            ["shop.on_close", "shop.stock[0].key", "jobs.a.shards.db"].into_iter().all(is_list)
        );
        assert!(!["database.password", "lock.key", "shop.on_close[0]"].into_iter().any(is_list));
    }
}
