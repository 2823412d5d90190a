//! `lapsed status --strict`: work that is stuck counts as a problem, even while ticks finish.

use chrono::{DateTime, TimeDelta, Utc};

use super::status::Status;
use crate::commands::check;
use crate::commands::page::count;
use crate::duration::rough;
use crate::job::Job;

/// Debts and webhooks are settled within seconds, also in a large backlog.
const LONGEST_WAIT: TimeDelta = TimeDelta::minutes(5);

impl Status {
    pub(super) async fn judge_strictly(&mut self, job: &Job) {
        self.warnings.retain(|warning| !self.stuck.contains(warning));
        self.problems.append(&mut self.stuck);

        let long_wait = |since: Option<DateTime<Utc>>| {
            since.map(|since| self.now - since).filter(|wait| *wait > LONGEST_WAIT).map(rough)
        };
        if let Some(wait) = long_wait(self.owed.oldest) {
            self.problems.push(format!("stock has been owed for {wait}; run `lapsed sweep`"));
        }
        if let Some(wait) = long_wait(self.webhook.oldest).filter(|_| job.webhook.is_some()) {
            let events = count(self.webhook.pending, "event");
            self.problems.push(format!(
                "the webhook is {wait} behind, with {events}; see `webhook_failed` in the log"
            ));
        }
        self.problems.extend(check::failing_endpoints(job, self.now).await);
        self.healthy = self.problems.is_empty();
    }
}
