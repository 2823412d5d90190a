//! The lock as a sweep uses it: with its fallback, and with the log events that operators watch.

use std::cell::RefCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, sleep_until};
use tracing::{info, warn};

use super::backend::{Error, Holder, Mode};
use super::guard::Guard;
use super::handle::{Acquisition, Lock};
use crate::outage::Outage;

/// A replica that stands by looks this often at whether the lock has been released.
const POLL: Duration = Duration::from_millis(100);
const SHORTEST_POLL: Duration = Duration::from_millis(2);

pub(crate) struct JobLock {
    pub primary: Lock,
    /// Used while the primary is unreachable.
    pub fallback: Option<Lock>,
    /// Shared by the jobs whose primary locks are on the same servers.
    pub outage: Arc<Outage<Error>>,
}

/// What has been logged in this tick already.
#[derive(Default)]
pub(crate) struct Reported {
    busy: bool,
    pub unreachable: bool,
}

pub(crate) struct JobGuard<'a> {
    /// It is taken out when it is released.
    guard: RefCell<Option<Guard>>,
    lock: &'a Lock,
}

impl JobLock {
    pub fn key(&self) -> &str {
        self.primary.key()
    }

    pub fn mode(&self) -> Mode {
        self.primary.mode()
    }

    pub async fn try_acquire(
        &self,
        reported: &mut Reported,
    ) -> Result<Option<JobGuard<'_>>, Error> {
        match (
            log_attempt(&self.primary, self.ask_primary(self.primary.attempt()).await, reported),
            &self.fallback,
        ) {
            (Err(_), Some(fallback)) => log_attempt(fallback, fallback.attempt().await, reported),
            (tried, _) => tried,
        }
    }

    /// The fallback's holder counts while the primary is unreachable.
    pub async fn holder(&self) -> Result<Option<Holder>, Error> {
        match (self.ask_primary(self.primary.holder()).await, &self.fallback) {
            (Err(_), Some(fallback)) => fallback.holder().await,
            (holder, _) => holder,
        }
    }

    /// Waits until the lock is free, or for `longest`. It looks again just as the holder's time ends.
    pub async fn until_free(&self, longest: Duration) {
        let (deadline, mut pause) = (Instant::now() + longest, POLL);
        while Instant::now() + pause < deadline {
            sleep(pause).await;
            match self.holder().await {
                Ok(None) => return,
                Ok(Some(holder)) => {
                    pause = holder.remaining.unwrap_or(POLL).clamp(SHORTEST_POLL, POLL)
                }
                Err(_) => break,
            }
        }
        sleep_until(deadline.into()).await;
    }

    async fn ask_primary<T>(
        &self,
        request: impl Future<Output = Result<T, Error>>,
    ) -> Result<T, Error> {
        self.outage.check()?;
        let started = Instant::now();
        request.await.inspect_err(|error| self.outage.note(started, error))
    }
}

fn log_attempt<'a>(
    lock: &'a Lock,
    attempt: Result<Acquisition, Error>,
    reported: &mut Reported,
) -> Result<Option<JobGuard<'a>>, Error> {
    let (key, mode) = (lock.key(), lock.mode().name());
    match attempt {
        Ok(Acquisition::Won(guard, recovered)) => {
            if let Some(value) = recovered {
                warn!(event = "lock_recovered", key, mode, value);
            }
            info!(event = "lock_acquired", key, mode);
            Ok(Some(JobGuard { guard: Some(guard).into(), lock }))
        }
        Ok(Acquisition::Busy(holder)) => {
            match (std::mem::replace(&mut reported.busy, true), holder) {
                (true, _) => {}
                (_, Some(Holder { advice: Some(advice), .. })) => {
                    warn!(event = "lock_busy", key, mode, advice);
                }
                _ => info!(event = "lock_busy", key, mode),
            }
            Ok(None)
        }
        Err(error) => {
            if !std::mem::replace(&mut reported.unreachable, true) {
                warn!(event = "lock_unreachable", key, mode, %error);
            }
            Err(error)
        }
    }
}

impl JobGuard<'_> {
    pub fn is_held(&self) -> bool {
        self.guard.borrow().as_ref().is_some_and(Guard::is_held)
    }

    /// Only the first call does anything.
    pub async fn release(&self) {
        let Some(guard) = self.guard.take() else { return };
        let (key, mode) = (self.lock.key(), self.lock.mode().name());
        match guard.release().await {
            Ok(true) => info!(event = "lock_released", key, mode),
            Ok(false) => warn!(event = "lock_lost", key, mode),
            Err(error) => warn!(event = "lock_lost", key, mode, %error),
        }
    }
}
