//! `[database]`.

use std::time::Duration;

use super::secrets::Files;
use super::section::{Parsed, Result, Section, boolean};
use crate::db::dialect::SessionSettings;
use crate::db::{Database, Location};
use crate::duration;
use crate::failure::Failure;

const KEYS: [&str; 7] = [
    "url",
    "password",
    "password_file",
    "timeout",
    "connections",
    "table_prefix",
    "trust_row_security",
];

pub(crate) struct DatabaseConfig {
    pub location: Location,
    pub table_prefix: String,
    pub connections: usize,
    pub session: SessionSettings,
}

impl DatabaseConfig {
    /// Jobs that share their `lapsed_*` tables have the same id.
    pub fn tables_id(&self) -> String {
        format!("{} {}", self.location.database_id(), self.table_prefix)
    }
}

pub(super) fn read(root: &Section<'_>, files: &Files) -> Result<DatabaseConfig> {
    let section = root.child("database", &KEYS)?;
    let location = location(&section, files)?;
    let timeout = duration::between(Duration::from_secs(1), Duration::from_hours(1));
    Ok(DatabaseConfig {
        location,
        table_prefix: section.parsed("table_prefix", table_prefix)?.unwrap_or_default(),
        connections: section.required("connections", connections)?,
        session: SessionSettings {
            timeout: section.required("timeout", timeout)?,
            trusts_row_security: section.parsed("trust_row_security", boolean)?.unwrap_or(false),
            ..SessionSettings::default()
        },
    })
}

/// The section's `url`, with its password.
pub(super) fn location(section: &Section<'_>, files: &Files) -> Result<Location> {
    let mut location = section.required("url", Location::parse)?;
    if let Some((key, password)) = files.secret(section, "password")? {
        location.set_password(&password).map_err(|problem| Failure::config(key, problem))?;
    }
    // Only the driver knows which parameters a URL may have.
    Database::at(&location).map_err(|error| section.fault("url", error))?;
    Ok(location)
}

/// With one session, a sweep would leave none for renewing its lock or for the webhook.
fn connections(text: &str) -> Parsed<usize> {
    let count = text.trim().parse().ok().filter(|count| (2..=256).contains(count));
    count.ok_or_else(|| format!("is {text:?}; write a whole number from 2 to 256"))
}

fn table_prefix(text: &str) -> Parsed<String> {
    let is_plain = text.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'));
    if is_plain && text.len() <= 24 && !text.starts_with(|c: char| c.is_ascii_digit()) {
        return Ok(text.to_owned());
    }
    Err("must be at most 24 lower-case letters, digits and _, and not start with a digit".into())
}
