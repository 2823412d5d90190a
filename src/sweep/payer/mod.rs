//! Pays the stock that closes have left owed.
//!
//! `lapsed_debts` is the authority, so any process may pay at any time, and needs no lock.
//!
//! - A table beside the orders gets its stock in the transaction that deletes the debt.
//! - For stock elsewhere, the amounts are first committed under a payment's number. The destination
//!   keeps the highest number for each row, and ignores a repeat. A row is in one unsettled payment
//!   at most, so its numbers arrive in order, whatever becomes of the other rows.
//!
//! A row that is busy, that refuses its stock, or whose server is away stays owed, with the cause.

mod destination;
mod numbering;
mod redis;
mod rounds;
mod sums;
mod table;
mod unpaid;

pub(crate) use self::destination::Destination;
pub(crate) use self::redis::{KeyPattern, RedisStock};
pub(crate) use self::rounds::{Payer, Settlement};
pub(super) use self::sums::owed_by;
