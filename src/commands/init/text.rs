//! The text of a draft. A fact is written as a key, and a guess as a comment.

use crate::db::dialect::Dialect;
use crate::db::schema::Column;
use crate::escape::plain;

const WIDTH: usize = 110;
const LONGEST_COMMENT: usize = 80;

#[derive(Default)]
pub(super) struct Text {
    pub toml: String,
    /// What a person must still settle.
    pub decisions: Vec<String>,
}

impl Text {
    pub fn section(&mut self, header: &str) {
        self.toml += &format!("\n{header}\n");
    }

    /// No text from the database can break out of the comment.
    pub fn note(&mut self, note: &str) {
        let mut line = String::from("#");
        for word in plain(note).split(' ') {
            if line.len() > 1 && line.chars().count() + word.chars().count() >= WIDTH {
                self.toml += &format!("{}\n", std::mem::replace(&mut line, "#".into()));
            }
            line = format!("{line} {word}");
        }
        self.toml += &format!("{line}\n");
    }

    /// A line of a list under a note.
    pub fn item(&mut self, item: &str) {
        self.toml += &format!("#   {}\n", plain(item));
    }

    pub fn decide(&mut self, question: &str) {
        self.note(&format!("DECIDE: {question}"));
        self.decisions.push(question.into());
    }

    pub fn fact(&mut self, key: &str, value: &str) {
        self.key(true, key, &[value]);
    }

    pub fn guess(&mut self, key: &str, value: &str) {
        self.key(false, key, &[value]);
    }

    /// Several values make a list.
    pub fn key(&mut self, is_fact: bool, key: &str, values: &[impl AsRef<str>]) {
        let list = Vec::from_iter(values.iter().map(|value| quoted(value.as_ref()))).join(", ");
        let (open, close) = if values.len() == 1 { ("", "") } else { ("[", "]") };
        self.toml += &format!("{}{key} = {open}{list}{close}\n", if is_fact { "" } else { "# " });
    }

    pub fn append(&mut self, other: Self) {
        self.toml += &other.toml;
        self.decisions.extend(other.decisions);
    }
}

/// The TOML string has no line break, so it is safe in a comment too.
pub(super) fn quoted(text: &str) -> String {
    match text.contains('"') && !text.contains('\'') && plain(text) == text {
        true => format!("'{text}'"),
        false => crate::escape::json(text).unwrap_or_default(),
    }
}

/// A column's name, with what the shop's schema says of it.
pub(super) fn described(column: &Column) -> String {
    match column.comment.as_deref().map(str::trim).filter(|comment| !comment.is_empty()) {
        Some(comment) => format!("{} ({comment:.LONGEST_COMMENT$})", column.name),
        None => column.name.clone(),
    }
}

/// Writes `a`, `a and b`, or `a, b and c`.
pub(super) fn listed(items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items = Vec::from_iter(items.into_iter().map(|item| item.as_ref().to_owned()));
    match items.split_last() {
        Some((last, others)) if !others.is_empty() => format!("{} and {last}", others.join(", ")),
        _ => items.concat(),
    }
}

/// The condition that a column has this value.
pub(super) fn equals(dialect: &dyn Dialect, column: &Column, value: Option<&str>) -> String {
    let name = dialect.spell(&column.name);
    match value {
        Some(_) => format!("{name} = {}", dialect.literal(value, &column.of)),
        None => format!("{name} IS NULL"),
    }
}
