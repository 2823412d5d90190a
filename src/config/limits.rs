//! Limits on a config's size and depth. The library that merges the layers reads each key as a
//! path, and would spend gigabytes on a deep one, or on `a[999999999]`.

use toml::de::{DeTable, DeValue};

const DEEPEST: usize = 8;
const MOST_VALUES: usize = 20_000;
const LONGEST_LIST: usize = 1000;
const LONGEST_KEY: usize = 200;

/// This takes the parser's own tree, since turning a deep one into a `Table` overflows the stack.
pub(super) fn check_file(table: &DeTable<'_>) -> Result<(), String> {
    let mut count = 0;
    let mut rest = Vec::from_iter(table.iter().map(|(key, value)| (Some(key), value, 0)));
    while let Some((key, value, depth)) = rest.pop() {
        let depth = depth + key.map_or(Ok(0), |key| steps(key.get_ref()))?;
        count += 1;
        match value.get_ref() {
            _ if count > MOST_VALUES => {
                return Err(format!("has more than {MOST_VALUES} values; remove some"));
            }
            _ if depth > DEEPEST => return Err(too_deep()),
            DeValue::Array(list) if list.len() > LONGEST_LIST => return Err(too_long()),
            DeValue::Array(list) => rest.extend(list.iter().map(|value| (None, value, depth + 1))),
            DeValue::Table(table) => {
                rest.extend(table.iter().map(|(key, value)| (Some(key), value, depth)));
            }
            _ => {}
        }
    }
    Ok(())
}

/// `key` is the one that a variable of the environment sets.
pub(super) fn check_variable(key: &str) -> Result<(), String> {
    if steps(key)? > DEEPEST { Err(too_deep()) } else { Ok(()) }
}

/// The depth of the path that a key stands for.
fn steps(key: &str) -> Result<usize, String> {
    if key.len() > LONGEST_KEY {
        return Err(format!("has a key of more than {LONGEST_KEY} bytes; check its spelling"));
    }
    let mut places = key.split('[').skip(1).filter_map(|rest| rest.split(']').next());
    let is_far = |place: &str| {
        let digits = place.trim().trim_start_matches(['-', '+']);
        digits.starts_with(|c: char| c.is_ascii_digit())
            && digits.parse().ok().is_none_or(|place: usize| place >= LONGEST_LIST)
    };
    if places.any(is_far) { Err(too_long()) } else { Ok(key.split(['.', '[']).count()) }
}

fn too_deep() -> String {
    format!("nests keys more than {DEEPEST} deep, as no key of lapsed's does; remove them")
}

fn too_long() -> String {
    format!("has a list of more than {LONGEST_LIST} entries; shorten it")
}
