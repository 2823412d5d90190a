//! The modes. Those on one Redis are each a Lua script.

mod lease;
mod redlock;
mod scripted;

pub(super) use lease::Lease;
pub(super) use redlock::Redlock;
pub(super) use scripted::Scripted;
