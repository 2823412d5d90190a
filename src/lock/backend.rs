//! The interface that every mode implements.

use std::fmt::Display;
use std::time::Duration;

use futures_util::future::BoxFuture;
use tokio::time::Instant;

/// The lock's server could not be reached or refused, or its address is wrong. The message holds
/// no password.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Error {
    pub(super) fn new(message: impl Display) -> Self {
        Self(message.to_string())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    SetNxPx,
    SetnxGetset,
    Redisson,
    Redlock,
    Database,
}

impl Mode {
    pub const ALL: [Self; 5] =
        [Self::SetNxPx, Self::SetnxGetset, Self::Redisson, Self::Redlock, Self::Database];

    pub fn name(self) -> &'static str {
        match self {
            Self::SetNxPx => "set-nx-px",
            Self::SetnxGetset => "setnx-getset",
            Self::Redisson => "redisson",
            Self::Redlock => "redlock",
            Self::Database => "database",
        }
    }
}

pub(super) trait Backend: Send + Sync {
    /// Returns within a deadline of its own. Acquiring and extending are safe to repeat.
    fn send<'a>(
        &'a self,
        request: Request,
        claim: &'a Claim,
    ) -> BoxFuture<'a, Result<Response, Error>>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Request {
    Acquire,
    /// Renews the claim's own lock, and records how many guards share it.
    Extend {
        guards: u32,
    },
    Release,
    /// It is never granted, and only finds out who the holder is.
    Inspect,
    /// It works as `Inspect` does, but fails where the server would refuse a write. It changes
    /// nothing.
    Probe,
}

#[derive(Clone, Debug)]
pub(super) struct Claim {
    pub key: String,
    pub token: String,
    pub ttl: Duration,
}

impl Claim {
    /// Allows for a server whose clock runs 1 % fast, and counts in milliseconds.
    pub fn trusted_from(&self, asked_at: Instant) -> Instant {
        asked_at + self.ttl.mul_f64(0.99).saturating_sub(Duration::from_millis(2))
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct Response {
    pub is_granted: bool,
    /// The value of an expired holder that was replaced.
    pub recovered: Option<String>,
    /// The present holder, if the request was not granted.
    pub holder: Option<Holder>,
    /// After a probe, what else is amiss.
    pub warning: Option<String>,
}

#[derive(Clone, Debug)]
pub(crate) struct Holder {
    /// Its token, or whatever else the key holds.
    pub owner: String,
    /// `None` if it never expires.
    pub remaining: Option<Duration>,
    /// What to do about a key that is not in this mode's format.
    pub advice: Option<String>,
}
