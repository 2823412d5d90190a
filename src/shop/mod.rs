//! The shop's own tables: a mapping that was checked against the database, and the statements
//! made from it. Nothing here begins or ends a transaction, except to ask for a plan.

mod advice;
mod atomicity;
mod attach;
mod dependencies;
mod derivation;
mod drift;
mod due;
mod effects;
mod field;
mod indexes;
mod key;
mod limits;
mod lines;
mod locking;
pub(crate) mod mapping;
mod moment;
mod orders;
mod probe;
mod reach;
mod recent;
mod refunds;
mod resolved;
mod reversal;
pub(crate) mod sample;
mod standing;
mod stock;
mod survey;
mod time_column;

pub(crate) use self::advice::AfterClose;
pub(crate) use self::dependencies::{Dependencies, RefundLocks};
pub(crate) use self::due::{Candidate, Dates, Timing};
pub(crate) use self::effects::{Change, Snapshot, Written};
pub(crate) use self::limits::LimitFault;
pub(crate) use self::lines::{FoundLines, OrderLine};
pub(crate) use self::locking::{LockableRows, Queued};
pub(crate) use self::moment::Moment;
pub(crate) use self::orders::{DueOrder, Orders};
pub(crate) use self::probe::Access;
pub(crate) use self::reach::{ObjectsMemo, SharedObjects};
pub(crate) use self::recent::DatedOrder;
pub(crate) use self::resolved::Shop;
pub(crate) use self::reversal::MissingKey;
pub(crate) use self::standing::{ChangeSinceClose, Standing};
pub(crate) use self::stock::Availability;
pub(crate) use self::survey::{OrderFacts, UnpaidTest};
