//! Database errors, sorted in one place by what the caller can do about them.

use std::fmt::Display;
use std::io::ErrorKind::{ConnectionRefused, HostUnreachable, NetworkUnreachable};
use std::time::Duration;

use sqlx::error::DatabaseError;
use sqlx::mysql::MySqlDatabaseError;
use sqlx::postgres::PgDatabaseError;
use sqlx::sqlite::SqliteError;

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

/// A database could not be reached, or refused a statement. The message holds no password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub(crate) kind: ErrorKind,
    /// MySQL gave up on a lock. Unlike a deadlock, that can leave the transaction open.
    pub(crate) is_lock_timeout: bool,
    pub(crate) is_deadlock: bool,
    /// The network says that nothing is at the server's address.
    pub(crate) is_unreachable: bool,
    /// A trigger or a function can raise this error for some rows alone, whatever its kind says.
    pub(crate) may_depend_on_rows: bool,
    message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ErrorKind {
    /// The server is away or cannot work now: try later.
    Unavailable,
    /// The server is there, but the statement outlasted its deadline.
    TimedOut,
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
        let may_depend_on_rows = kind == ErrorKind::BadData;
        Self {
            kind,
            is_lock_timeout: false,
            is_deadlock: false,
            is_unreachable: false,
            may_depend_on_rows,
            message,
        }
    }

    /// The config's `key` does not fit the database.
    pub(crate) fn mismatch(key: impl Display, problem: impl Display) -> Self {
        Self::new(ErrorKind::Mismatch, format!("{key}: {problem}"))
    }

    pub(crate) fn timed_out(cause: impl Display) -> Self {
        let problem = format!("{cause}; make it faster, or raise database.timeout");
        Self::new(ErrorKind::TimedOut, problem)
    }

    /// Says which config key or step the error belongs to.
    pub(crate) fn within(self, subject: impl Display) -> Self {
        Self { message: format!("{subject}: {self}"), ..self }
    }

    /// Blames the config's `key` for an error that its SQL met when it was compiled.
    pub(crate) fn blaming(self, key: impl Display, fix: &str) -> Self {
        match self.kind {
            _ if self.is_transient() => self,
            ErrorKind::Denied => Self::new(self.kind, format!("{key}: {self}; GRANT that right")),
            // These are about a setting, and no change to the SQL would help.
            ErrorKind::Mismatch if !self.may_depend_on_rows => self.within(key),
            _ => Self::mismatch(key, format!("{self}; {fix}")),
        }
    }

    /// Whether the error can pass by itself.
    pub(crate) fn is_transient(&self) -> bool {
        matches!(self.kind, ErrorKind::Unavailable | ErrorKind::TimedOut | ErrorKind::Contended)
    }

    /// Whether the login or the config is known to be wrong, so that waiting is of no use.
    pub(crate) fn is_misconfiguration(&self) -> bool {
        matches!(self.kind, ErrorKind::Denied | ErrorKind::Mismatch)
    }
}

/// What MySQL says about a statement that it ran all the same.
pub(crate) struct Warning {
    pub code: u32,
    pub message: String,
}

impl Warning {
    /// Whether text was taken for a number in order to compare the two.
    pub fn is_about_a_comparison(&self) -> bool {
        self.code == 1292 && self.message.starts_with("Truncated")
    }

    /// Whether a column got another value than it was given: clamped, cut, zeroed or NULL.
    pub fn is_about_a_stored_value(&self) -> bool {
        matches!(self.code, 1048 | 1263..=1265 | 1292 | 1300 | 1365 | 1366 | 1406 | 1441)
            && !self.is_about_a_comparison()
    }
}

/// Fails unless a write by key reached each of its rows, and no other.
pub(crate) fn expect_rows(reached: u64, expected: usize, table: impl Display) -> Result<()> {
    if reached == expected as u64 {
        return Ok(());
    }
    let problem = format!(
        "reached {reached} of {expected} rows in {table}; look for a trigger, a rule or a row \
         policy that skips the write"
    );
    Err(Error::new(ErrorKind::BadData, problem))
}

impl From<sqlx::Error> for Error {
    fn from(error: sqlx::Error) -> Self {
        match &error {
            sqlx::Error::Database(cause) => from_server(cause.as_ref()),
            sqlx::Error::ColumnDecode { .. } => Self::new(ErrorKind::BadData, error),
            sqlx::Error::Configuration(_) => Self::new(ErrorKind::Mismatch, error),
            sqlx::Error::Io(cause) => Self {
                is_unreachable: matches!(
                    cause.kind(),
                    ConnectionRefused | HostUnreachable | NetworkUnreachable
                ),
                ..Self::new(ErrorKind::Unavailable, error)
            },
            _ => Self::new(ErrorKind::Unavailable, error),
        }
    }
}

fn from_server(cause: &dyn DatabaseError) -> Error {
    let (code, message) = (cause.code().unwrap_or_default(), cause.message());
    let number = cause.try_downcast_ref::<MySqlDatabaseError>().map(MySqlDatabaseError::number);
    // The C function that raised it is named alike in every language of the server.
    let routine = cause.try_downcast_ref::<PgDatabaseError>().and_then(PgDatabaseError::routine);
    let kind = match (number, routine) {
        // An unknown zone and a statement-based binary log fail every order alike.
        (Some(1298 | 1665), _) => return Error::new(ErrorKind::Mismatch, message),
        (Some(1399), _) | (_, Some("_SPI_commit" | "_SPI_rollback")) => {
            let problem = "a procedure tried to end the batch's transaction; take its START \
                           TRANSACTION, COMMIT and ROLLBACK out, or call one that has none";
            return Error::new(ErrorKind::BadData, problem);
        }
        (Some(4091), _) if message.contains("xa_detach_on_prepare") => {
            let problem = "a procedure uses a temporary table, which MySQL forbids in the batch's XA \
                           transaction; GRANT SESSION_VARIABLES_ADMIN ON *.* to this user, or SET \
                           PERSIST xa_detach_on_prepare = OFF";
            return Error::new(ErrorKind::BadData, problem);
        }
        (_, Some("check_enable_rls")) => {
            let problem = format!(
                "{message}, and a payment or a line that is hidden would make a close wrong; ALTER \
                 this ROLE with BYPASSRLS, or set database.trust_row_security = true once its \
                 policies show it every row"
            );
            return Error::new(ErrorKind::Mismatch, problem);
        }
        (None, None)
            if code == "08P01"
                && let Some(error) = from_pgbouncer(message) =>
        {
            return error;
        }
        // The shop's own SIGNAL or RAISE may give any SQLSTATE.
        (Some(1643 | 1644), _) | (_, Some("exec_stmt_raise")) => ErrorKind::BadData,
        (Some(number), _) => by_mysql_number(number).unwrap_or_else(|| by_sqlstate(&code)),
        _ if cause.try_downcast_ref::<SqliteError>().is_some() => by_sqlite_code(&code, message),
        _ => by_sqlstate(&code),
    };
    let error = match kind {
        ErrorKind::TimedOut => Error::timed_out(message),
        _ => Error::new(kind, message),
    };
    Error {
        is_lock_timeout: number == Some(1205),
        is_deadlock: kind == ErrorKind::Contended && matches!(&*code, "40001" | "40P01"),
        may_depend_on_rows: !error.is_transient(),
        ..error
    }
}

/// PgBouncer gives all its errors the code of a broken connection, also those that no wait will end.
fn from_pgbouncer(message: &str) -> Option<Error> {
    let says = |parts: &[&str]| parts.iter().any(|part| message.contains(part));
    let fix = if says(&["unsupported startup parameter"]) {
        "take `options` and `currentSchema` out of the URL, and set them with ALTER ROLE … SET"
    } else if says(&["statement pooling mode"]) {
        "set its pool_mode to transaction or session"
    } else {
        let is_login = says(&["authentication failed", "no such user", "no such database"]);
        return is_login.then(|| Error::new(ErrorKind::Denied, message));
    };
    Some(Error::mismatch("database.url", format!("PgBouncer answers \"{message}\"; {fix}")))
}

fn by_mysql_number(number: u16) -> Option<ErrorKind> {
    Some(match number {
        1205 | 1213 | 3572 => ErrorKind::Contended,
        1969 | 3024 => ErrorKind::TimedOut,
        1044 | 1045 | 1130 | 1142 | 1143 | 1227 | 1370 | 1698 => ErrorKind::Denied,
        // The password has expired, or the account is locked.
        1820 | 1862 | 3118 | 4151 => ErrorKind::Denied,
        // A column is ambiguous, or two collations do not mix.
        1052 | 1267 => ErrorKind::Mismatch,
        // A `SELECT … INTO` found two rows, which has the SQLSTATE of a syntax error.
        1172 => ErrorKind::BadData,
        // The node is read-only, as after a failover, or is closed to clients.
        1015 | 1036 | 1290 | 1792 | 1836 | 1874 | 3032 | 3100 => ErrorKind::Unavailable,
        // The server is out of disk, memory, connections or statements.
        3 | 1021 | 1030 | 1037 | 1038 | 1041 | 1114 | 1135 | 1203 | 1206 | 1226 | 1461 | 1637 => {
            ErrorKind::Unavailable
        }
        // A commit or the binary log failed, a table was changed meanwhile, or the session idled.
        1180 | 1412 | 1598 | 1615 | 4031 => ErrorKind::Unavailable,
        _ => return None,
    })
}

fn by_sqlstate(code: &str) -> ErrorKind {
    match (code, code.get(..2).unwrap_or_default()) {
        ("55P03", _) | (_, "40") => ErrorKind::Contended,
        ("57014", _) => ErrorKind::TimedOut,
        ("42501", _) | (_, "28") => ErrorKind::Denied,
        (_, "42" | "3D" | "3F" | "0A") => ErrorKind::Mismatch,
        (_, "08" | "25" | "53" | "57" | "58" | "70") => ErrorKind::Unavailable,
        _ => ErrorKind::BadData,
    }
}

fn by_sqlite_code(code: &str, message: &str) -> ErrorKind {
    match code.parse::<u32>().unwrap_or_default() & 0xff {
        5 | 6 => ErrorKind::Contended,
        18..=20 => ErrorKind::BadData,
        3 | 8 | 23 => ErrorKind::Denied,
        // SQLite has one code for a statement that cannot compile and one that cannot run.
        1 if ["malformed JSON", "integer overflow"].contains(&message) => ErrorKind::BadData,
        1 | 14 | 26 => ErrorKind::Mismatch,
        _ => ErrorKind::Unavailable,
    }
}

/// Puts a deadline on a call that has none of its own.
pub(super) async fn within_limit<T>(
    limit: Duration,
    call: impl Future<Output = Result<T>>,
) -> Result<T> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(no_answer(limit)))
}

pub(super) fn no_answer(limit: Duration) -> Error {
    let limit = humantime::format_duration(limit);
    Error::new(ErrorKind::Unavailable, format!("no answer from the database in {limit}"))
}
