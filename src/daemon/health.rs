//! What each job of a replica is doing, for `/readyz` and for systemd's status line.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use tokio::sync::Notify;

use crate::escape::plain;

const LONGEST_ERROR: usize = 300;

/// The variants stand in the order in which a person should hear of them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Activity {
    Failing(String),
    WithoutLock(String),
    Braked,
    Paused,
    Starting,
    Sweeping,
    StandingBy,
    /// Some replica has finished the tick.
    Waiting,
}

#[derive(Default)]
pub(super) struct Health {
    jobs: Mutex<BTreeMap<String, Activity>>,
    pub has_changed: Notify,
}

impl Activity {
    fn can_work(&self) -> bool {
        !matches!(self, Self::Failing(_) | Self::WithoutLock(_) | Self::Starting)
    }

    fn words(&self) -> &'static str {
        match self {
            Self::Failing(_) => "failing",
            Self::WithoutLock(_) => "unable to reach the lock",
            Self::Braked => "stopped by the brake",
            Self::Paused => "paused",
            Self::Starting => "starting",
            Self::Sweeping => "sweeping",
            Self::StandingBy => "standing by",
            Self::Waiting => "waiting for the next tick",
        }
    }

    fn detail(&self) -> Option<String> {
        match self {
            // A line break would begin another message to systemd.
            Self::Failing(error) | Self::WithoutLock(error) => {
                Some(plain(error).chars().take(LONGEST_ERROR).collect())
            }
            Self::Braked | Self::Paused => Some("see `lapsed status`".into()),
            _ => None,
        }
    }
}

impl Health {
    /// From now on there are these jobs. Those that were there before keep their activity.
    pub fn set_jobs<'a>(&self, names: impl Iterator<Item = &'a str>) {
        let mut jobs = self.jobs();
        let keep = |name: &str| (name.into(), jobs.remove(name).unwrap_or(Activity::Starting));
        *jobs = names.map(keep).collect();
        self.has_changed.notify_one();
    }

    pub fn set(&self, job: &str, activity: Activity) {
        if let Some(known) = self.jobs().get_mut(job).filter(|known| **known != activity) {
            *known = activity;
            self.has_changed.notify_one();
        }
    }

    pub fn is_failing(&self, job: &str) -> bool {
        matches!(self.jobs().get(job), Some(Activity::Failing(_)))
    }

    /// One broken job does not make a replica useless, just as it does not end it.
    pub fn is_ready(&self) -> bool {
        self.jobs().values().any(Activity::can_work)
    }

    /// One line for a person. It is empty once the replica is stopping.
    pub fn summary(&self) -> String {
        let jobs = self.jobs();
        let mut sorted = Vec::from_iter(jobs.iter().map(|(name, activity)| (activity, name)));
        sorted.sort();
        let Some(&(worst, name)) = sorted.first() else { return String::new() };
        if sorted.len() == 1 {
            let detail = worst.detail().map(|detail| format!(": {detail}"));
            return format!("{}{}", worst.words(), detail.unwrap_or_default());
        }
        let groups = sorted.chunk_by(|one, other| one.0.words() == other.0.words());
        let counts =
            groups.filter_map(|jobs| Some(format!("{} {}", jobs.len(), jobs.first()?.0.words())));
        let detail = worst.detail().map(|detail| format!("; job {name}: {detail}"));
        format!(
            "{} jobs: {}{}",
            sorted.len(),
            Vec::from_iter(counts).join(", "),
            detail.unwrap_or_default()
        )
    }

    fn jobs(&self) -> MutexGuard<'_, BTreeMap<String, Activity>> {
        self.jobs.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn many_jobs_are_counted_on_one_line_with_the_worst_first() {
        let health = Health::default();
        health.set_jobs(["a", "b", "c"].into_iter());
        health.set("c", Activity::Failing("no\nREADY=1".into()));
        assert!(!health.is_ready());

        health.set("a", Activity::Waiting);
        health.set("b", Activity::Waiting);
        health.set("removed", Activity::Paused);
        assert!(health.is_ready());
        assert_eq!(
            health.summary(),
            "3 jobs: 1 failing, 2 waiting for the next tick; job c: no\\nREADY=1"
        );

        health.set_jobs(["b"].into_iter());
        assert_eq!(health.summary(), "waiting for the next tick");
    }
}
