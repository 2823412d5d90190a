//! A distributed lock on Redis or on a SQL database, renewed for as long as you hold it.
//!
//! ```no_run
//! use std::time::Duration;
//! use lapsed::lock::{Lock, Redis};
//!
//! # async fn work() {}
//! # async fn example() -> Result<(), lapsed::lock::Error> {
//! let lock = Lock::set_nx_px(Redis::new("redis://127.0.0.1")?, "nightly-report");
//! if let Some(guard) = lock.acquire(Duration::from_secs(10)).await? {
//!     tokio::select! {
//!         () = work() => {}
//!         () = guard.lost() => eprintln!("someone else may be working now"),
//!     }
//!     guard.release().await?;
//! }
//! # Ok(()) }
//! ```
//!
//! The server is the authority. A holder trusts its lock for one TTL from *before* its last
//! successful request, less a margin for drift. A lock that was not renewed in that time counts as
//! lost, for good. Busy is a result (`None`); unreachable is an [`Error`].
//!
//! No lease survives a long pause of its holder, or a failover to a replica that had not seen it.
//! Use the lock to save work, and keep what must be exact behind a transaction.
//!
//! Everything here needs a tokio runtime.

mod backend;
mod guard;
mod handle;
pub(crate) mod job;
mod modes;
mod redis;

pub use self::backend::Error;
pub(crate) use self::backend::{Holder, Mode};
pub use self::guard::Guard;
pub use self::handle::Lock;
pub(crate) use self::handle::{INSTANCE, LONGEST_TTL, SHORTEST_TTL};
pub use self::redis::Redis;
pub(crate) use self::redis::{KeyFormat, RedisConnection, in_slot_of};
