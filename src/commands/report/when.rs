//! A time as a person gives it on the command line.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::db::{self, Connection};
use crate::duration;
use crate::state::journal::Span;
use crate::zone::{WrittenTime, Zone};

#[derive(Clone, Copy)]
pub(crate) enum When {
    Ago(Duration),
    At(WrittenTime),
}

impl When {
    pub fn parse(text: &str) -> Result<Self, String> {
        match WrittenTime::parse(text) {
            Some(time) => Ok(Self::At(time)),
            None => duration::parse(text)
                .map(Self::Ago)
                .map_err(|problem| format!("{problem}; or a time such as \"2026-01-31 12:00\"")),
        }
    }

    /// The times of `--since` and `--until`. Without `until` there is no end, since a clock that was
    /// ahead has dated closures in the future.
    pub async fn span(
        connection: &mut Connection,
        since: Option<Self>,
        until: Option<Self>,
    ) -> db::Result<Span> {
        let now = connection.now().await?;
        let zone = connection.database().settings.zone.unwrap_or(Zone::Fixed(*now.offset()));
        let instant = |when| match when {
            Self::Ago(age) => now.to_utc() - age,
            Self::At(WrittenTime::Instant(instant)) => instant,
            // Only a time at the very end of the calendar has no instant in a zone.
            Self::At(WrittenTime::Wall(wall)) => {
                zone.latest_instant(wall).unwrap_or(wall.and_utc())
            }
        };
        Ok((
            since.map_or(DateTime::UNIX_EPOCH, instant),
            until.map_or(DateTime::<Utc>::MAX_UTC, instant),
        ))
    }
}
