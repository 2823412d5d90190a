//! A time as a person gives it on the command line.

use std::time::Duration;

use chrono::{DateTime, Utc};

use crate::db::Now;
use crate::duration;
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

    pub fn instant(self, zone: Option<Zone>, now: Now) -> Option<DateTime<Utc>> {
        match self {
            Self::Ago(age) => Some(now.to_utc() - age),
            Self::At(time) => time.instant(zone.unwrap_or(Zone::Fixed(*now.offset()))),
        }
    }
}
