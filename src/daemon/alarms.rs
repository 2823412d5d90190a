//! The cron scheduler. It only wakes the workers, which ask the database what time it is.

use std::collections::HashMap;
use std::sync::Arc;

use tokio::sync::Notify;
use tokio_cron_scheduler::{Job, JobScheduler, JobSchedulerError};

use crate::failure::Failure;
use crate::schedule::Schedule;

pub(super) struct Alarms {
    scheduler: JobScheduler,
    by_line: HashMap<String, Arc<Notify>>,
}

impl Alarms {
    pub async fn start() -> Result<Self, Failure> {
        let scheduler = JobScheduler::new().await.map_err(blame_schedule)?;
        scheduler.start().await.map_err(blame_schedule)?;
        Ok(Self { scheduler, by_line: HashMap::new() })
    }

    /// Jobs with the same schedule share an alarm.
    pub async fn set(&mut self, schedule: &Schedule) -> Result<Arc<Notify>, Failure> {
        if let Some(alarm) = self.by_line.get(schedule.line()) {
            return Ok(alarm.clone());
        }
        let alarm = Arc::new(Notify::new());
        let bell = alarm.clone();
        let ring =
            Job::new(schedule.line(), move |_, _| bell.notify_waiters()).map_err(blame_schedule)?;
        self.scheduler.add(ring).await.map_err(blame_schedule)?;
        self.by_line.insert(schedule.line().into(), alarm.clone());
        Ok(alarm)
    }
}

fn blame_schedule(error: JobSchedulerError) -> Failure {
    Failure::config("schedule.cron", error)
}
