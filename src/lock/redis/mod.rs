//! Reaching Redis in each of its topologies.

mod address;
mod connection;
mod key_format;
mod sentinel;

pub use self::address::Redis;
pub(crate) use self::connection::RedisConnection;
pub(crate) use self::key_format::{KeyFormat, in_slot_of};
