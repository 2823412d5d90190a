//! `init --learn`: the mapping, from what the shop's own cancel of one order changes.
//!
//! [`watch`] reads the database before and after the cancel, and the other files do no I/O. They
//! find the [`order`] and its [`states`], the [`sources`] of its lines, and the columns that moved
//! by a line's quantity ([`fits`]). Where the evidence allows another reading, [`doubts`] says so,
//! and the keys are written as comments. Whatever else changed becomes one of the [`refunds`],
//! by its [`ties`] to the order.

mod doubts;
mod entries;
mod evidence;
mod fits;
mod order;
mod payments;
mod refunds;
mod snapshot;
mod sources;
mod states;
mod stock_text;
mod ties;
mod unpaid;
mod watch;

pub(super) use self::snapshot::chosen_tables;
pub(crate) use self::watch::Lesson;
pub(super) use self::watch::mapping;
