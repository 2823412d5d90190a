//! A result row. Every cell is text, the one type that all three databases can give exactly.

use std::str::FromStr;

use chrono::{DateTime, Utc};

use super::error::{Error, ErrorKind, Result};

/// Its cells are taken in order, left to right.
#[derive(Debug)]
pub(crate) struct Row(std::vec::IntoIter<Option<String>>);

impl Row {
    pub fn new(cells: Vec<Option<String>>) -> Self {
        Self(cells.into_iter())
    }

    pub fn optional(&mut self) -> Option<String> {
        self.0.next().flatten()
    }

    /// NULL reads as empty text.
    pub fn text(&mut self) -> String {
        self.optional().unwrap_or_default()
    }

    pub fn flag(&mut self) -> bool {
        self.text() == "1"
    }

    pub fn parse<T: FromStr>(&mut self) -> Result<T> {
        parse(&self.text())
    }

    /// Reads epoch milliseconds.
    pub fn instant(&mut self) -> Result<DateTime<Utc>> {
        self.optional_instant()?.ok_or_else(|| unreadable("NULL"))
    }

    pub fn optional_instant(&mut self) -> Result<Option<DateTime<Utc>>> {
        let Some(text) = self.optional() else { return Ok(None) };
        DateTime::from_timestamp_millis(parse(&text)?).map(Some).ok_or_else(|| unreadable(&text))
    }

    pub fn rest(self) -> impl Iterator<Item = Option<String>> {
        self.0
    }
}

fn parse<T: FromStr>(text: &str) -> Result<T> {
    text.parse().map_err(|_| unreadable(text))
}

pub(crate) fn unreadable(text: &str) -> Error {
    Error::new(ErrorKind::BadData, format!("the database returned the unexpected value {text:?}"))
}
