//! Reaching Redis in each of its topologies.

mod address;
mod connection;
mod key_format;
mod sentinel;

pub use self::address::Redis;
pub(super) use self::connection::RedisConnection;
pub(crate) use self::key_format::KeyFormat;
