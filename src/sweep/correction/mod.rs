//! Taking closes back: `undo` and `audit --retake`.
//!
//! Both are passes like a sweep, over a reversed mapping. So they lock, wait, split and keep their
//! pace as a sweep does. What differs is how a batch chooses its orders, and what it records.

mod allotment;
mod examine;
mod preview;
pub(super) mod request;

pub(super) use self::examine::Examiner;
pub(crate) use self::preview::preview;
pub(crate) use self::request::{Action, Cause, LeftOrder, Request};
