//! Notices a database whose clock jumps forward.
//!
//! A jump counts only against both of the host's clocks. NTP or a person may set the wall clock,
//! and the monotonic one stands still while a virtual machine is paused. SQLite's clock is the wall
//! clock, so there the monotonic one decides alone.

use std::cell::{Cell, RefCell};

use chrono::{DateTime, TimeDelta, Utc};
use rustix::time::{ClockId, clock_gettime};

use crate::db::{Connection, Now, Result};
use crate::state::brakes::Clocks;

const LARGEST_STEP: TimeDelta = TimeDelta::minutes(5);
/// Linux has a monotonic clock that also counts while the host is suspended.
#[cfg(target_os = "linux")]
const MONOTONIC: ClockId = ClockId::Boottime;
#[cfg(not(target_os = "linux"))]
const MONOTONIC: ClockId = ClockId::Monotonic;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Jump {
    /// The earliest time at which it can have happened, by the clock after it.
    pub at: DateTime<Utc>,
    pub by: TimeDelta,
}

/// The database's time, with the host's from before and after it was read. The process may have
/// been frozen in between.
pub(super) struct Reading {
    pub now: Now,
    pub before: Clocks,
    after: Clocks,
    has_own_clock: bool,
}

/// Every replica keeps one for each job, whether or not it wins the lock.
#[derive(Default)]
pub(super) struct ClockWatch {
    last: RefCell<Option<Clocks>>,
    /// It is forgotten if the clock is set back.
    pub jump: Cell<Option<Jump>>,
}

impl Reading {
    pub async fn take(connection: &mut Connection) -> Result<Self> {
        let before = host_clocks();
        let now = connection.now().await?;
        let database = now.timestamp_millis();
        Ok(Self {
            now,
            before: Clocks { database, ..before },
            after: Clocks { database, ..host_clocks() },
            has_own_clock: connection.database().capabilities().has_own_clock,
        })
    }

    pub fn jump_since(&self, earlier: &Clocks) -> Option<Jump> {
        let by = self.gain_since(earlier).filter(|gain| *gain > LARGEST_STEP)?;
        Some(Jump { at: DateTime::from_timestamp_millis(earlier.database)? + by, by })
    }

    /// How much further the database's clock has gone than either of the host's. Another host's
    /// clocks say nothing, and neither do those from before a reboot.
    fn gain_since(&self, earlier: &Clocks) -> Option<TimeDelta> {
        let Clocks { host, database, wall, monotonic } = &self.after;
        let by_wall = if self.has_own_clock { wall - earlier.wall } else { 0 };
        let passed = by_wall.max(monotonic - earlier.monotonic);
        let is_comparable = *host == earlier.host && *monotonic >= earlier.monotonic;
        TimeDelta::try_milliseconds(database - earlier.database - passed).filter(|_| is_comparable)
    }
}

impl ClockWatch {
    pub fn observe(&self, reading: &Reading) {
        let Some(last) = self.last.replace(Some(reading.before.clone())) else { return };
        let gain = reading.gain_since(&last).unwrap_or_default();
        let standing = self.jump.get().filter(|jump| jump.by + gain > LARGEST_STEP);
        self.jump.set(reading.jump_since(&last).or(standing));
    }
}

/// The monotonic clock is the system's own, so another process of the host can compare with it.
fn host_clocks() -> Clocks {
    let monotonic = clock_gettime(MONOTONIC);
    Clocks {
        host: rustix::system::uname().nodename().to_string_lossy().into_owned(),
        database: 0,
        wall: Utc::now().timestamp_millis(),
        monotonic: monotonic.tv_sec * 1000 + monotonic.tv_nsec / 1_000_000,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each reading is the database's, the wall and the monotonic clock, in minutes.
    fn jump_after(readings: &[[i64; 3]]) -> Option<i64> {
        let watch = ClockWatch::default();
        for reading in readings {
            let [database, wall, monotonic] = reading.map(|minutes| minutes * 60_000);
            let clocks = Clocks { host: "a".into(), database, wall, monotonic };
            watch.observe(&Reading {
                now: Now::default(),
                before: clocks.clone(),
                after: clocks,
                has_own_clock: true,
            });
        }
        watch.jump.get().map(|jump| jump.by.num_minutes())
    }

    #[test]
    fn a_jump_counts_only_against_both_clocks_and_until_it_is_set_back() {
        assert_eq!(jump_after(&[[0, 0, 9], [61, 1, 10], [62, 2, 11]]), Some(60));
        assert_eq!(jump_after(&[[0, 0, 9], [61, 1, 10], [2, 2, 11]]), None);
        assert_eq!(jump_after(&[[0, 0, 9], [6, 1, 10]]), None);
        assert_eq!(jump_after(&[[0, 0, 9], [60, 60, 10]]), None, "the host was paused");
        assert_eq!(jump_after(&[[0, 0, 9], [60, -600, 69]]), None, "the host's clock was set");
        assert_eq!(jump_after(&[[0, 0, 9], [60, 0, 1]]), None, "the host was rebooted");
    }
}
