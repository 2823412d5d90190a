//! One table of the config. It is opened with the keys that it may have, and every fault that it
//! reports begins with the key's full name.

use std::fmt::Display;
use std::sync::LazyLock;

use toml::{Table, Value};

use crate::failure::Failure;
use crate::spelling;

pub(super) type Result<T> = std::result::Result<T, Failure>;

/// A value's meaning, or what is wrong with it.
pub(super) type Parsed<T> = std::result::Result<T, String>;

pub(super) struct Section<'a> {
    pub path: String,
    table: &'a Table,
}

impl<'a> Section<'a> {
    pub fn root(table: &'a Table, known: &[&str]) -> Result<Self> {
        Self::open(String::new(), table, known)
    }

    fn open(path: String, table: &'a Table, known: &[&str]) -> Result<Self> {
        let section = Self { path, table };
        let Some(unknown) = table.keys().find(|name| !known.contains(&name.as_str())) else {
            return Ok(section);
        };
        let place = match section.path.as_str() {
            "" if !table[unknown].is_table() => "stands above its [section] line".into(),
            "" => "is no section".into(),
            path => format!("is no key of [{path}]"),
        };
        let name = unknown.escape_debug().to_string();
        Err(section.fault(&name, format!("{place}; {}", spelling::hint(unknown, known))))
    }

    pub fn key(&self, name: &str) -> String {
        if self.path.is_empty() { name.into() } else { format!("{}.{name}", self.path) }
    }

    pub fn fault(&self, name: &str, problem: impl Display) -> Failure {
        Failure::config(self.key(name), problem)
    }

    /// Empty if it is absent.
    pub fn child(&self, name: &str, known: &[&str]) -> Result<Self> {
        static EMPTY: LazyLock<Table> = LazyLock::new(Table::new);
        let empty = || Self { path: self.key(name), table: &EMPTY };
        Ok(self.optional_child(name, known)?.unwrap_or_else(empty))
    }

    pub fn optional_child(&self, name: &str, known: &[&str]) -> Result<Option<Self>> {
        match self.table.get(name) {
            None => Ok(None),
            Some(Value::Table(table)) => Self::open(self.key(name), table, known).map(Some),
            Some(_) => {
                Err(self.fault(name, format!("must be one section, headed [{}]", self.key(name))))
            }
        }
    }

    pub fn children(&self, name: &str, known: &[&str]) -> Result<Vec<Self>> {
        let open =
            |(key, value): (String, &'a Value)| match value {
                Value::Table(table) => Self::open(key, table, known),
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
        let header = match self.path.rsplit_once('[') {
            Some((list, _)) => format!("its [[{list}]]"),
            None => format!("[{}]", self.path),
        };
        let missing = || self.fault(name, format!("is missing; add {name} = \"…\" under {header}"));
        self.parsed(name, parse)?.ok_or_else(missing)
    }

    /// `parse` is given each entry's own key too.
    pub fn list<T>(&self, name: &str, parse: impl Fn(&str, &str) -> Parsed<T>) -> Result<Vec<T>> {
        let read = |(key, value): (String, &Value)| {
            text(value)
                .and_then(|text| parse(&key, &text))
                .map_err(|problem| Failure::config(key, problem))
        };
        self.entries(name).into_iter().map(read).collect()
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
        let keyed = |(index, value)| (format!("{}[{index}]", self.key(name)), value);
        values.into_iter().enumerate().map(keyed).collect()
    }
}

/// The environment has only text, so every value is read as text.
fn text(value: &Value) -> Parsed<String> {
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
