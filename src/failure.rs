//! Why a command stopped, and the exit code that says so.

use std::fmt::Display;

use serde::Serialize;

use crate::db;

/// The exit codes. 75 and 78 are those of `sysexits.h`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Done = 0,
    Failed = 1,
    Usage = 2,
    TryLater = 75,
    Config = 78,
}

impl Exit {
    /// Of several jobs' codes, a command exits with the one that most needs a person.
    pub fn urgency(self) -> u8 {
        match self {
            Self::Done => 0,
            Self::TryLater => 1,
            Self::Failed => 2,
            Self::Usage | Self::Config => 3,
        }
    }

    pub fn failed_unless(is_fine: bool) -> Self {
        if is_fine { Self::Done } else { Self::Failed }
    }
}

/// In JSON it is its message.
#[derive(Clone, Debug, Serialize, thiserror::Error)]
#[error("{message}")]
#[serde(transparent)]
pub(crate) struct Failure {
    #[serde(skip)]
    pub exit: Exit,
    pub message: String,
    /// What else is wrong with the config, which a person can mend in the same edit.
    #[serde(skip)]
    pub others: Vec<String>,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        let message = message.to_string();
        Self { exit, message, others: Vec::new() }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn messages(&self) -> Vec<&str> {
        [&self.message].into_iter().chain(&self.others).map(String::as_str).collect()
    }

    /// A fault in the config, named by its key.
    pub fn config(key: impl Display, problem: impl Display) -> Self {
        Self::new(Exit::Config, format!("{key}: {problem}"))
    }
}

impl From<db::Error> for Failure {
    fn from(error: db::Error) -> Self {
        Self::new(if error.is_misconfiguration() { Exit::Config } else { Exit::Failed }, error)
    }
}

impl From<std::io::Error> for Failure {
    fn from(error: std::io::Error) -> Self {
        Self::failed(error)
    }
}
