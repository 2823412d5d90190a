//! A job: one mapping, with its schedule, its lock, its endpoints and its records.

mod approval;
mod attach;
mod audit;
mod backlog;
mod build;
mod debts;
mod definition;
mod peers;
mod records;
mod sweep;

pub(crate) use self::attach::Attached;
pub(crate) use self::audit::ChangedOrder;
pub(crate) use self::backlog::Backlog;
pub(crate) use self::build::Servers;
pub(crate) use self::definition::Job;
pub(crate) use self::sweep::SweepRequest;
