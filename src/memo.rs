//! Lets the jobs on one database share what each of them would read from it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::hash::Hash;
use std::time::Instant;

/// Values by key, each with the time at which its reading began.
pub(crate) struct Memo<K, V>(RefCell<HashMap<K, (Instant, V)>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(RefCell::default())
    }
}

impl<K: Eq + Hash, V: Clone> Memo<K, V> {
    /// Uses a value that was read after `since`, or else reads one. A job that passes the time at
    /// which it woke gets nothing older than it could have read itself.
    pub async fn get<E>(
        &self,
        key: K,
        since: Instant,
        read: impl Future<Output = Result<V, E>>,
    ) -> Result<V, E> {
        if let Some((_, value)) = self.0.borrow().get(&key).filter(|(read_at, _)| *read_at >= since)
        {
            return Ok(value.clone());
        }
        let started = Instant::now();
        let value = read.await?;
        self.0.borrow_mut().insert(key, (started, value.clone()));
        Ok(value)
    }
}
