//! A job's `shards`, and the `{shard.NAME}` in its strings.

use std::collections::HashSet;

use toml::{Table, Value};

use super::section::{Origin, Parsed, Result};
use crate::failure::Failure;
use crate::spelling;

pub(super) const MOST_JOBS: usize = 1024;
pub(super) const NAME_RULE: &str = "write letters, digits, _ and - alone";
const MISTYPED: &str =
    "has a mistyped placeholder; write it as {shard.NAME}, with nothing else around it";

/// One value for each key, in the alphabetical order of the keys. A job without `shards` is one
/// shard with no key.
#[derive(Clone, Default)]
pub(super) struct Shard(Vec<(String, String)>);

pub(super) fn is_name(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
}

/// Every combination of the values. `path` is the key of `shards`.
pub(super) fn read(path: &str, shards: Option<&Value>) -> Result<Vec<Shard>> {
    let mut keys = match shards {
        None => Vec::new(),
        Some(Value::Table(keys)) if !keys.is_empty() => Vec::from_iter(keys),
        Some(_) => {
            let problem = "must name its keys and their values, as in { n = \"0..15\" }";
            return Err(Failure::config(path, problem));
        }
    };
    keys.sort_by_key(|(key, _)| (key.to_lowercase(), *key));
    let mut all = vec![Shard::default()];
    for (key, spec) in keys {
        let fault = |problem| Failure::config(format!("{path}.{}", key.escape_debug()), problem);
        if !is_name(key) {
            return Err(fault(format!("is no name for a shard's key; {NAME_RULE}")));
        }
        let values = values(spec).map_err(fault)?;
        if all.len() * values.len() > MOST_JOBS {
            return Err(Failure::config(path, too_many()));
        }
        let with = |Shard(before): &Shard, value: &String| {
            Shard([before, &[(key.clone(), value.clone())][..]].concat())
        };
        all = all.iter().flat_map(|shard| values.iter().map(|value| with(shard, value))).collect();
    }
    Ok(all)
}

pub(super) fn too_many() -> String {
    format!("makes more than {MOST_JOBS} jobs; split them between several configs")
}

fn values(spec: &Value) -> Parsed<Vec<String>> {
    let entries = match spec {
        Value::Array(entries) if entries.is_empty() => {
            return Err("is empty; list its values".into());
        }
        Value::Array(entries) => entries.as_slice(),
        Value::String(text) if text.contains("..") => std::slice::from_ref(spec),
        // Neither 16 nor "0-15" says whether it means one shard or many.
        _ => {
            return Err(
                "must be a range such as \"0..15\", or a list such as [\"a\", \"b\"]".into()
            );
        }
    };
    let mut values = Vec::new();
    for entry in entries {
        match entry.as_str().map(str::trim) {
            Some(text) if text.contains("..") => values.extend(range(text)?),
            Some(text) if is_name(text) => values.push(text.into()),
            None if entry.is_integer() => values.push(entry.to_string()),
            _ => return Err(format!("has the value {entry}; {NAME_RULE}")),
        }
        if values.len() > MOST_JOBS {
            return Err(too_many());
        }
    }
    let mut seen = HashSet::new();
    match values.iter().find(|value| !seen.insert(*value)) {
        Some(value) => Err(format!("has {value} twice; list each value once")),
        None => Ok(values),
    }
}

/// Both ends are included, and leading zeros are kept.
fn range(text: &str) -> Parsed<Vec<String>> {
    let (first, last) =
        text.split_once("..").map(|(a, b)| (a.trim(), b.trim())).unwrap_or_default();
    let number = |end: &str| end.parse::<u64>().ok().filter(|_| !end.starts_with('+'));
    let (Some(start), Some(end)) = (number(first), number(last)) else {
        return Err(format!(
            "{text:?} is not a range; write two whole numbers, both included, as in \"0..15\""
        ));
    };
    let is_padded = [first, last].iter().any(|end| end.len() > 1 && end.starts_with('0'));
    let width = if is_padded { first.len().max(last.len()) } else { 0 };
    if start > end {
        Err(format!("{text:?} runs backwards; write \"{last}..{first}\""))
    } else if is_padded && first.len() != last.len() {
        Err(format!(
            "{text:?} has ends of two widths; write \"{start:0width$}..{end:0width$}\" or \"{start}..{end}\""
        ))
    } else if end - start >= MOST_JOBS as u64 {
        Err(too_many())
    } else {
        Ok((start..=end).map(|n| format!("{n:0width$}")).collect())
    }
}

impl Shard {
    /// The job's name, and after it this shard's values.
    pub fn name(&self, job: &str) -> String {
        self.0.iter().fold(job.into(), |name, (_, value)| format!("{name}/{value}"))
    }

    /// Replaces each `{shard.NAME}` in every string of a job's keys.
    pub fn fill(&self, keys: &mut Table, origin: &Origin) -> Result<()> {
        let mut rest = Vec::from_iter(keys.iter_mut().map(|(key, value)| (key.clone(), value)));
        while let Some((path, value)) = rest.pop() {
            match value {
                Value::String(text) => {
                    *text = self
                        .filled(text)
                        .map_err(|problem| Failure::config(origin.key(&path), problem))?;
                }
                Value::Array(list) => {
                    rest.extend(
                        list.iter_mut()
                            .enumerate()
                            .map(|(n, entry)| (format!("{path}[{n}]"), entry)),
                    );
                }
                Value::Table(table) => {
                    rest.extend(
                        table.iter_mut().map(|(key, value)| (format!("{path}.{key}"), value)),
                    );
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// The error does not quote the text, which may be a secret.
    fn filled(&self, text: &str) -> Parsed<String> {
        if ["${shard.", "#{shard.", "{{shard."].iter().any(|form| text.contains(form)) {
            return Err(MISTYPED.into());
        }
        let replace = |text: String, (key, value): &(String, String)| {
            text.replace(&format!("{{shard.{key}}}"), value)
        };
        let text = self.0.iter().fold(text.into(), replace);
        // Inside SQL quotes, a mistyped one would be valid text that matches no order.
        let is_mistyped = |rest: &&str| {
            let name = rest.split_once('}').and_then(|(inside, _)| inside.split_once('.'));
            let is_own = |name: &str| self.0.iter().any(|(key, _)| key == name);
            rest.trim_start().get(..5).is_some_and(|word| word.eq_ignore_ascii_case("shard"))
                || name.is_some_and(|(word, name)| {
                    word.chars().all(char::is_alphabetic) && is_own(name)
                })
        };
        let Some(rest) = text.split('{').skip(1).find(is_mistyped) else { return Ok(text) };
        let key = rest.strip_prefix("shard.").and_then(|rest| Some(rest.split_once('}')?.0));
        Err(match key.filter(|key| is_name(key)) {
            None => MISTYPED.into(),
            Some(key) if self.0.is_empty() => format!(
                "has {{shard.{key}}}, which means nothing to a job without shards; give the job \
                 shards = {{ {key} = \"0..15\" }}, or move this key into the job that has them"
            ),
            Some(key) => {
                let hint = spelling::hint(key, self.0.iter().map(|(key, _)| key));
                format!("has {{shard.{key}}}, but {key} is no key of the job's shards; {hint}")
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(shards: &str) -> String {
        let job: Table = format!("shards = {shards}").parse().unwrap();
        let shards = read("shards", job.get("shards")).unwrap();
        Vec::from_iter(shards.iter().map(|shard| shard.name("j"))).join(" ")
    }

    #[test]
    fn a_name_has_the_values_in_the_alphabetical_order_of_their_keys() {
        assert_eq!(names("{ n = '0..1', db = ['b', 'a'] }"), "j/b/0 j/b/1 j/a/0 j/a/1");
    }

    #[test]
    fn a_range_includes_its_end_and_keeps_its_zeros() {
        assert_eq!(names("{ n = '08..10' }"), "j/08 j/09 j/10");
        assert_eq!(names("{ n = ['9 .. 10', 12, 'x'] }"), "j/9 j/10 j/12 j/x");
    }
}
