//! Database errors, sorted in one place by what the caller can do about them.

use std::fmt::Display;

use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::sqlite::SqliteError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A database could not be reached, or refused a statement. The message holds no password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(crate) kind: ErrorKind,
    /// MySQL gave up on a lock. Unlike a deadlock, that can leave the transaction open.
    pub(super) is_lock_timeout: bool,
    pub(crate) is_deadlock: bool,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// The server is away or cannot work now: try later.
    Unavailable,
    /// Someone else holds a lock: try these rows later.
    Contended,
    /// The rows are at fault (a constraint, a trigger, an overflow): other rows may do.
    BadData,
    /// The user lacks a right.
    Denied,
    /// The config does not fit the database.
    Mismatch,
}

impl Error {
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = message.to_string();
        Self { kind, is_lock_timeout: false, is_deadlock: false, message }
    }

    /// The config's `key` does not fit the database.
    pub(crate) fn mismatch(key: impl Display, problem: impl Display) -> Self {
        Self::new(ErrorKind::Mismatch, format!("{key}: {problem}"))
    }

    /// Says which config key or step the error belongs to.
    pub(crate) fn within(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {self}"), ..self }
    }

    /// For an error that the SQL under the config's `key` met when it was compiled.
    pub(crate) fn blaming(self, key: impl Display, fix: &str) -> Self {
        match self.kind {
            ErrorKind::Unavailable | ErrorKind::Contended => self,
            ErrorKind::Denied => Self::new(self.kind, format!("{key}: {self}; GRANT that right")),
            _ => Self::mismatch(key, format!("{self}; {fix}")),
        }
    }

    /// Whether the error says nothing about the statement that met it.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::Contended)
    }
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(cause) => Self {
                is_lock_timeout: mysql_number(cause.as_ref()) == Some(1205),
                is_deadlock: matches!(cause.code().as_deref(), Some("40001" | "40P01")),
                ..Self::new(classify(cause.as_ref()), cause.message())
            },
            sqlx::Error::ColumnDecode { .. } => Self::new(ErrorKind::BadData, error),
            sqlx::Error::Configuration(_) => Self::new(ErrorKind::Mismatch, error),
            _ => Self::new(ErrorKind::Unavailable, error),
        }
    }
}

fn mysql_number(error: &dyn DatabaseError) -> Option<u16> {
    error.try_downcast_ref::<MySqlDatabaseError>().map(MySqlDatabaseError::number)
}

fn classify(error: &dyn DatabaseError) -> ErrorKind {
    use ErrorKind::{BadData, Contended, Denied, Mismatch, Unavailable};

    let code = error.code().unwrap_or_default();
    if error.try_downcast_ref::<SqliteError>().is_some() {
        return match code.parse::<u32>().unwrap_or_default() & 0xff {
            5 | 6 => Contended,
            18..=20 => BadData,
            3 | 8 | 23 => Denied,
            // SQLite has one code for a statement that cannot compile and one that cannot run.
            1 if ["malformed JSON", "integer overflow"].contains(&error.message()) => BadData,
            1 | 14 | 26 => Mismatch,
            _ => Unavailable,
        };
    }
    match mysql_number(error) {
        Some(1205 | 1213 | 3572) => return Contended,
        Some(1044 | 1045 | 1130 | 1142 | 1143 | 1227 | 1370 | 1698) => return Denied,
        // Ambiguous column, mixed collations, unknown zone, statement-based binary log.
        Some(1052 | 1267 | 1298 | 1665) => return Mismatch,
        // Full, read-only, out of connections or memory, failed commit, killed or timed out.
        Some(
            3 | 1021 | 1030 | 1037 | 1041 | 1114 | 1135 | 1180 | 1203 | 1226 | 1290 | 1461 | 1836
            | 3024 | 4031,
        ) => return Unavailable,
        _ => {}
    }
    match (code.as_ref(), code.get(..2).unwrap_or_default()) {
        ("55P03", _) | (_, "40") => Contended,
        ("42501", _) | (_, "28") => Denied,
        (_, "42" | "3D" | "3F" | "0A") => Mismatch,
        (_, "08" | "25" | "53" | "57" | "58" | "70" | "XX") => Unavailable,
        _ => BadData,
    }
}
