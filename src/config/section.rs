//! One table of the config. It is opened with the keys that it may have, and every fault that it
//! reports begins with the key's full name.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::LazyLock;

use toml::{Table, Value};

use crate::failure::Failure;
use crate::spelling;

/// The sections that the top level may have, beside `[jobs]`.
pub(super) const SECTIONS: [&str; 13] = [
    "database", "lock", "schedule", "close", "shop", "journal", "log", "gate", "webhook",
    "metrics", "brake", "redis", "closer",
];

pub(super) type Result<T> = std::result::Result<T, Failure>;

/// A value's meaning, or what is wrong with it.
pub(super) type Parsed<T> = std::result::Result<T, String>;

/// Where a job's keys are written in the config.
#[derive(Default)]
pub(super) struct Origin {
    /// Such as `jobs.orders`. The top level has none.
    pub job: Option<String>,
    /// The keys that come from the top level all the same, such as `database.url`.
    pub inherited: HashSet<String>,
}

impl Origin {
    /// The full name of one of the job's keys.
    pub fn key(&self, path: &str) -> String {
        let is_inherited = self.inherited.contains(path.split('[').next().unwrap_or(path));
        match self.job.as_ref().filter(|_| !is_inherited) {
            Some(job) if path.is_empty() => job.clone(),
            Some(job) => format!("{job}.{path}"),
            None => path.into(),
        }
    }
}

pub(super) struct Section<'a> {
    /// The section's name within its job, such as `shop.orders`.
    pub path: String,
    table: &'a Table,
    origin: &'a Origin,
}

impl<'a> Section<'a> {
    pub fn root(table: &'a Table, known: &[&str], origin: &'a Origin) -> Result<Self> {
        Self { path: String::new(), table, origin }.checked(known)
    }

    fn open(&self, path: String, table: &'a Table, known: &[&str]) -> Result<Self> {
        Self { path, table, origin: self.origin }.checked(known)
    }

    fn checked(self, known: &[&str]) -> Result<Self> {
        let table = self.table;
        let Some(unknown) = table.keys().find(|name| !known.contains(&name.as_str())) else {
            return Ok(self);
        };
        let key = self.key(&unknown.escape_debug().to_string());
        let place = match key.strip_suffix(&unknown.escape_debug().to_string()).unwrap_or_default()
        {
            "" if !table[unknown].is_table() => "stands above its [section] line".into(),
            "" => "is no section".into(),
            path => format!("is no key of [{}]", path.trim_end_matches('.')),
        };
        Err(Failure::config(key, format!("{place}; {}", spelling::hint(unknown, known))))
    }

    /// A key's name within its job, as errors give it once the job runs.
    pub fn path_of(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }

    /// A key's full name in the config.
    pub fn key(&self, name: &str) -> String {
        self.origin.key(&self.path_of(name))
    }

    pub fn fault(&self, name: &str, problem: impl Display) -> Failure {
        Failure::config(self.key(name), problem)
    }

    pub fn has(&self, name: &str) -> bool {
        self.table.contains_key(name)
    }

    pub fn is_list(&self, name: &str) -> bool {
        self.table.get(name).is_some_and(Value::is_array)
    }

    /// An absent section reads as an empty one.
    pub fn child(&self, name: &str, known: &[&str]) -> Result<Self> {
        static EMPTY: LazyLock<Table> = LazyLock::new(Table::new);
        let empty = || Self { path: self.path_of(name), table: &EMPTY, origin: self.origin };
        Ok(self.optional_child(name, known)?.unwrap_or_else(empty))
    }

    /// A section whose keys the user names.
    pub fn free_child(&self, name: &str) -> Result<Self> {
        let own = self.table.get(name).and_then(Value::as_table).into_iter().flat_map(Table::keys);
        self.child(name, &Vec::from_iter(own.map(String::as_str)))
    }

    pub fn names(&self) -> impl Iterator<Item = &'a String> {
        self.table.keys()
    }

    pub fn optional_child(&self, name: &str, known: &[&str]) -> Result<Option<Self>> {
        self.require_table(name)?;
        let table = self.table.get(name).and_then(Value::as_table);
        table.map(|table| self.open(self.path_of(name), table, known)).transpose()
    }

    /// An absent section is no error.
    pub fn require_table(&self, name: &str) -> Result<()> {
        match self.table.get(name).is_none_or(Value::is_table) {
            true => Ok(()),
            false => {
                Err(self
                    .fault(name, format!("must be one section, under {}", header(&self.key(name)))))
            }
        }
    }

    pub fn children(&self, name: &str, known: &[&str]) -> Result<Vec<Self>> {
        let open =
            |(key, value): (String, &'a Value)| match value {
                Value::Table(table) => self.open(key, table, known),
                _ => Err(self
                    .fault(name, format!("must be sections, each headed [[{}]]", self.key(name)))),
            };
        self.entries(name).into_iter().map(open).collect()
    }

    pub fn parsed<T>(&self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> Result<Option<T>> {
        let read = |value| parse(&text(value)?);
        self.table.get(name).map(read).transpose().map_err(|problem| self.fault(name, problem))
    }

    pub fn required<T>(&self, name: &str, parse: impl Fn(&str) -> Parsed<T>) -> Result<T> {
        let header = header(&self.origin.key(&self.path));
        let missing = || self.fault(name, format!("is missing; add {name} = \"…\" under {header}"));
        self.parsed(name, parse)?.ok_or_else(missing)
    }

    /// `parse` is given each entry's name within its job too.
    pub fn list<T>(&self, name: &str, parse: impl Fn(&str, &str) -> Parsed<T>) -> Result<Vec<T>> {
        let read = |(key, value): (String, &Value)| {
            text(value)
                .and_then(|text| parse(&key, &text))
                .map_err(|problem| Failure::config(self.origin.key(&key), problem))
        };
        self.entries(name).into_iter().map(read).collect()
    }

    /// As [`Self::list`], where an empty list says more than an absent one.
    pub fn optional_list<T>(
        &self,
        name: &str,
        parse: impl Fn(&str, &str) -> Parsed<T>,
    ) -> Result<Option<Vec<T>>> {
        self.has(name).then(|| self.list(name, parse)).transpose()
    }

    /// Its other keys and their values, for telling whether two sections agree.
    pub fn text_without(&self, names: &[&str]) -> String {
        let others = self.table.iter().filter(|(name, _)| !names.contains(&name.as_str()));
        others.map(|(name, value)| format!("{name} = {value}\n")).collect()
    }

    /// One value stands for a list of one.
    fn entries(&self, name: &str) -> Vec<(String, &'a Value)> {
        let values = match self.table.get(name) {
            Some(Value::Array(values)) => values.iter().collect(),
            single => Vec::from_iter(single),
        };
        let keyed = |(index, value)| (format!("{}[{index}]", self.path_of(name)), value);
        values.into_iter().enumerate().map(keyed).collect()
    }
}

pub(super) fn at<'a>(table: &'a Table, path: &[&str]) -> Option<&'a Value> {
    let (first, rest) = path.split_first()?;
    rest.iter().try_fold(table.get(*first)?, |value, name| value.get(name))
}

/// The sections of a list. One section stands for a list of one.
pub(super) fn sections_mut(list: &mut Value) -> Vec<&mut Table> {
    match list {
        Value::Array(list) => list.iter_mut().filter_map(Value::as_table_mut).collect(),
        single => Vec::from_iter(single.as_table_mut()),
    }
}

/// The line that begins the section with this key.
fn header(key: &str) -> String {
    match key.rsplit_once('[') {
        Some((list, place)) => match place.split_once("].") {
            Some((_, inner)) => format!("its [{list}.{inner}]"),
            None => format!("its [[{list}]]"),
        },
        None => format!("[{key}]"),
    }
}

/// The environment has only text, so every value is read as text.
pub(super) fn text(value: &Value) -> Parsed<String> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Array(_) | Value::Table(_) => {
            Err(format!("must be one value, but is a TOML {}", value.type_str()))
        }
        other => Ok(other.to_string()),
    }
}

pub(super) fn filled(text: &str) -> Parsed<String> {
    match text.trim() {
        "" => Err("is empty; fill it in".into()),
        text => Ok(text.into()),
    }
}

pub(super) fn count(most: usize) -> impl Fn(&str) -> Parsed<usize> {
    move |text| {
        let count = text.trim().parse().ok().filter(|count| (1..=most).contains(count));
        count.ok_or_else(|| format!("is {text:?}; write a whole number from 1 to {most}"))
    }
}

pub(super) fn boolean(text: &str) -> Parsed<bool> {
    one_of(&[("true", true), ("false", false)])(text)
}

pub(super) fn one_of<T: Copy>(choices: &[(&str, T)]) -> impl Fn(&str) -> Parsed<T> {
    move |text| {
        let plain = text.trim().replace('_', "-");
        let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(&plain));
        let hint = || spelling::hint(text, choices.iter().map(|(name, _)| name));
        found.map(|(_, value)| *value).ok_or_else(|| format!("{text:?} is unknown; {}", hint()))
    }
}
