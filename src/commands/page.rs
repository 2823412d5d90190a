//! Text for people: aligned tables, and times as the shop's admin page shows them.

use std::fmt::Display;

use chrono::{DateTime, Utc};
use unicode_width::UnicodeWidthStr;

use crate::db::Now;
use crate::duration::rough;
use crate::escape::plain;
use crate::state::closure::ReturnedStock;
use crate::state::pauses::Pause;
use crate::zone::Zone;

pub(crate) const JOURNAL_HIDDEN: &str = "This user may not read the lapsed_* tables, if they exist, \
    so earlier closures, reopened orders and a pause are not known.";

/// A report as it is being written. No value can break out of its line.
#[derive(Clone)]
pub(crate) struct Page {
    text: String,
    zone: Zone,
    now: DateTime<Utc>,
}

impl Default for Page {
    fn default() -> Self {
        Self::new(None, Utc::now().fixed_offset())
    }
}

impl Page {
    pub fn new(zone: Option<Zone>, now: Now) -> Self {
        Self {
            text: String::new(),
            zone: zone.unwrap_or(Zone::Fixed(*now.offset())),
            now: now.to_utc(),
        }
    }

    pub fn into_text(self) -> String {
        self.text
    }

    pub fn line(&mut self, line: impl Display) {
        self.text.push_str(plain(&line.to_string()).trim_end());
        self.text.push('\n');
    }

    /// Adds lines that need no escaping, such as SQL or another page's text.
    pub fn verbatim(&mut self, text: &str) {
        self.text.push_str(text);
    }

    /// Begins a paragraph.
    pub fn heading(&mut self, heading: impl Display) {
        if !self.text.is_empty() {
            self.text.push('\n');
        }
        self.line(heading);
    }

    /// Writes nothing where there is no row.
    pub fn table<const N: usize>(
        &mut self,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) {
        let mut rows = rows.into_iter().peekable();
        if rows.peek().is_some() {
            self.columns(std::iter::once(headings.map(Into::into)).chain(rows), "  ");
        }
    }

    /// Labels, each with its value.
    pub fn facts<'a>(&mut self, facts: impl IntoIterator<Item = (&'a str, String)>) {
        self.columns(facts.into_iter().map(|(label, value)| [label.into(), value]), "");
    }

    fn columns<const N: usize>(&mut self, rows: impl Iterator<Item = [String; N]>, indent: &str) {
        let rows: Vec<_> = rows.map(|row| row.map(|cell| plain(&cell))).collect();
        let widths: [usize; N] =
            std::array::from_fn(|n| rows.iter().map(|row| row[n].width()).max().unwrap_or(0));
        for row in rows {
            let padded = row
                .iter()
                .zip(widths)
                .map(|(cell, width)| cell.clone() + &" ".repeat(width - cell.width() + 2));
            self.line(format!("{indent}{}", padded.collect::<String>()));
        }
    }

    pub fn time(&self, instant: DateTime<Utc>) -> String {
        self.zone.localize(instant).format("%F %T %:z").to_string()
    }

    pub fn distance(&self, instant: DateTime<Utc>) -> String {
        match instant > self.now {
            true => format!("in {}", rough(instant - self.now)),
            false => format!("{} ago", rough(self.now - instant)),
        }
    }

    /// A time, and how far off it is.
    pub fn when(&self, instant: DateTime<Utc>) -> String {
        format!("{} ({})", self.time(instant), self.distance(instant))
    }

    pub fn pause(&self, Pause { reason, since, until }: &Pause) -> String {
        let until = until.map_or("`lapsed resume`".into(), |until| self.when(until));
        let reason = reason.as_ref().map(|reason| format!(": {reason}")).unwrap_or_default();
        format!("since {}, until {until}{reason}", self.time(*since))
    }
}

/// Writes "1 order" or "2 orders".
pub(crate) fn count(number: impl Display, noun: &str) -> String {
    let number = number.to_string();
    format!("{number} {noun}{}", if number == "1" { "" } else { "s" })
}

/// A stock row's key, with what people call that row.
pub(crate) fn key(key: &str, label: &Option<String>) -> String {
    label.as_ref().map_or(key.into(), |label| format!("{key} ({label})"))
}

pub(crate) fn stock(returned: &[ReturnedStock]) -> String {
    let tables = returned.chunk_by(|a, b| a.table == b.table).map(|rows| {
        let each: Vec<_> = rows
            .iter()
            .map(|row| format!("{} of #{}", row.quantity, key(&row.key, &row.label)))
            .collect();
        format!("{}: {}", rows[0].table, each.join(", "))
    });
    if returned.is_empty() { "none".into() } else { tables.collect::<Vec<_>>().join("; ") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_align_around_wide_and_control_characters() {
        let mut page = Page::default();
        page.table(
            ["ORDER", "N"],
            [["订单".into(), "1".into()], ["a\nb\u{1b}".into(), "2".into()]],
        );
        assert_eq!(page.into_text(), "  ORDER       N\n  订单        1\n  a\\nb\\u{1b}  2\n");
    }
}
