//! `lapsed run`: a worker for each job, and the services beside them.
//!
//! The daemon ends by itself only if every job is wrong at start. Any other fault is logged and
//! retried, and stops no other job.

mod alarms;
mod context;
mod gauges;
mod health;
mod jobs;
mod liveness;
mod metrics;
mod presence;
mod replica;
mod retention;
mod systemd;
mod ticks;
mod webhooks;
mod worker;

pub(crate) use self::replica::{Signals, run};
