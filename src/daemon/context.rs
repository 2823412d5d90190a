//! What a job's worker and its webhook sender share with each other, and with the replica.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;

use tokio::sync::{Mutex, Notify, SetOnce};
use tokio_util::sync::CancellationToken;

use super::health::{Activity, Health};
use super::liveness::Liveness;
use super::metrics::JobMetrics;
use crate::failure::Failure;
use crate::job::Job;

pub(super) struct Process {
    pub replica: String,
    /// Cancelled by a signal.
    pub stop: CancellationToken,
    pub liveness: Arc<Liveness>,
    pub health: Arc<Health>,
    /// How many jobs have not been found wrong at start.
    pub jobs_not_wrong: Cell<usize>,
    /// Why the replica must end by itself.
    pub fatal: SetOnce<Failure>,
    pub has_announced_start: Cell<bool>,
    /// Whether it serves `/metrics`. Otherwise no gauge is read.
    pub has_metrics: Cell<bool>,
    /// Its jobs take turns at reading their state, and at their audits.
    pub reading_turns: [Mutex<()>; 2],
}

pub(super) struct RunningJob {
    pub process: Rc<Process>,
    pub job: Rc<Job>,
    pub metrics: JobMetrics,
    pub alarm: Arc<Notify>,
    /// Ends the job between two batches, at a signal or a reload.
    pub stop: CancellationToken,
    /// The owner of the job's records, which is known once the database has been reached.
    pub owner: SetOnce<String>,
    /// It was started with the process, and not by a reload.
    pub is_from_start: bool,
    pub has_events: Notify,
}

impl RunningJob {
    pub fn report(&self, activity: Activity) {
        self.process.health.set(self.job.name(), activity);
    }
}
