//! A lock as its users see it.

use std::fmt;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use tokio::time::Instant;

use super::backend::{Backend, Claim, Error, Holder, Mode, Request};
use super::guard::Guard;
use super::modes::{Lease, Redlock, Scripted};
use super::redis::Redis;
use crate::db::Database;

const DEFAULT_TTL: Duration = Duration::from_secs(5);
pub(crate) const SHORTEST_TTL: Duration = Duration::from_millis(100);
pub(crate) const LONGEST_TTL: Duration = Duration::from_hours(24);

/// Begins every token of this process.
pub(crate) static INSTANCE: LazyLock<String> = LazyLock::new(|| uuid::Uuid::new_v4().to_string());

/// One key on one server. Clones share the connection, and exclude each other as two processes do.
#[derive(Clone)]
pub struct Lock {
    backend: Arc<dyn Backend>,
    mode: Mode,
    key: String,
    ttl: Duration,
}

/// How one try ended.
pub(super) enum Acquisition {
    /// With the value of the expired holder that it replaced, if there was one.
    Won(Guard, Option<String>),
    Busy(Option<Holder>),
}

impl Lock {
    /// `SET key token NX PX ttl`. The mode for new set-ups.
    pub fn set_nx_px(redis: Redis, key: impl Into<String>) -> Self {
        Self::new(Scripted::set_nx_px(redis), Mode::SetNxPx, key)
    }

    /// Shares the key with the classic Java job, whose value is an expiry in epoch milliseconds.
    pub fn setnx_getset(redis: Redis, key: impl Into<String>) -> Self {
        Self::new(Scripted::setnx_getset(redis), Mode::SetnxGetset, key)
    }

    /// Shares the key with Redisson's `RLock`.
    pub fn redisson(redis: Redis, key: impl Into<String>) -> Self {
        Self::new(Scripted::redisson(redis), Mode::Redisson, key)
    }

    /// Holds the key on a majority of independent servers.
    ///
    /// # Errors
    /// If there are fewer than three, or one is listed twice.
    pub fn redlock(
        nodes: impl IntoIterator<Item = Redis>,
        key: impl Into<String>,
    ) -> Result<Self, Error> {
        Ok(Self::new(Redlock::new(nodes)?, Mode::Redlock, key))
    }

    /// A lease row on the database's clock. Its table comes from [`Database::migrate`].
    pub fn database(database: &Database, key: impl Into<String>) -> Self {
        Self::new(Lease::new(database), Mode::Database, key)
    }

    fn new(backend: impl Backend + 'static, mode: Mode, key: impl Into<String>) -> Self {
        Self { backend: Arc::new(backend), mode, key: key.into(), ttl: DEFAULT_TTL }
    }

    /// How long the lock outlives a holder that dies: 5 s unless set, and kept between 100 ms and
    /// a day. It is renewed every third of that.
    #[must_use]
    pub fn with_ttl(self, ttl: Duration) -> Self {
        Self { ttl: ttl.clamp(SHORTEST_TTL, LONGEST_TTL), ..self }
    }

    /// Another lock of the same kind, on the same connection.
    #[must_use]
    pub fn for_key(&self, key: impl Into<String>) -> Self {
        Self { key: key.into(), ..self.clone() }
    }

    /// Tries once. `None` means that someone else holds it. If the call is cancelled, a lock that
    /// it took is freed.
    ///
    /// # Errors
    /// If the server gave no answer.
    pub async fn try_acquire(&self) -> Result<Option<Guard>, Error> {
        Ok(match self.attempt().await? {
            Acquisition::Won(guard, _) => Some(guard),
            Acquisition::Busy(_) => None,
        })
    }

    /// Tries about every 50 ms, for up to `wait`. It rides out a failover that ends in that time.
    ///
    /// # Errors
    /// If the server gave no answer to the last try.
    pub async fn acquire(&self, wait: Duration) -> Result<Option<Guard>, Error> {
        let started = Instant::now();
        loop {
            let tried = self.try_acquire().await;
            let left = wait.saturating_sub(started.elapsed());
            if matches!(tried, Ok(Some(_))) || left.is_zero() {
                return tried;
            }
            tokio::time::sleep(left.min(Duration::from_millis(fastrand::u64(25..75)))).await;
        }
    }

    pub(crate) fn key(&self) -> &str {
        &self.key
    }

    pub(crate) fn mode(&self) -> Mode {
        self.mode
    }

    pub(crate) fn ttl(&self) -> Duration {
        self.ttl
    }

    pub(crate) async fn holder(&self) -> Result<Option<Holder>, Error> {
        Ok(self.backend.send(Request::Inspect, &self.claim()).await?.holder)
    }

    /// The holder, and anything else that is amiss. It fails if the lock could not be taken.
    pub(crate) async fn probe(&self) -> Result<(Option<Holder>, Option<String>), Error> {
        let response = self.backend.send(Request::Probe, &self.claim()).await?;
        Ok((response.holder, response.warning))
    }

    fn claim(&self) -> Claim {
        static COUNTER: AtomicU64 = AtomicU64::new(1);
        // The token has Redisson's form, `<uuid>:<thread>`, which suits the other modes too.
        let token = format!("{}:{}", *INSTANCE, COUNTER.fetch_add(1, Ordering::Relaxed));
        Claim { key: self.key.clone(), token, ttl: self.ttl }
    }

    /// It runs in a task of its own, so that a guard is still made and dropped if the caller is gone.
    pub(super) async fn attempt(&self) -> Result<Acquisition, Error> {
        let (backend, claim) = (self.backend.clone(), self.claim());
        let task = tokio::spawn(async move {
            let trusted_until = claim.trusted_from(Instant::now());
            let failure = match backend.send(Request::Acquire, &claim).await {
                Ok(response) if !response.is_granted => {
                    return Ok(Acquisition::Busy(response.holder));
                }
                Ok(response) if Instant::now() < trusted_until => {
                    return Ok(Acquisition::Won(
                        Guard::keep(backend, claim, trusted_until),
                        response.recovered,
                    ));
                }
                Ok(_) => Error::new("the answer took longer than the lock's TTL"),
                Err(error) => error,
            };
            // The request may have arrived although its answer did not.
            tokio::spawn(async move { backend.send(Request::Release, &claim).await });
            Err(failure)
        });
        task.await.map_err(Error::new)?
    }
}

impl fmt::Debug for Lock {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lock = f.debug_struct("Lock");
        lock.field("mode", &self.mode).field("key", &self.key).field("ttl", &self.ttl).finish()
    }
}
