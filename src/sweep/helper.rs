//! The further connections that a pass uses for a while, where the pool can spare them.

use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::timeout;

use crate::db::{Connection, Turn};

/// A pass does without a helper that takes longer, and so does not wait long to notice a cut.
const LONGEST_LOGIN: Duration = Duration::from_secs(2);

pub(super) struct Helper {
    pub connection: Connection,
    _turn: Turn,
}

impl Helper {
    /// Returns those that could connect. Slow work keeps its turn while it waits for another service.
    pub async fn hire(beside: &Connection, most: usize, is_slow: bool) -> Vec<Self> {
        let pool = beside.pool();
        let turns =
            std::iter::from_fn(|| if is_slow { pool.spare_slow_turn() } else { pool.spare_turn() });
        let connect = async |turn| {
            let mut connection = Connection::new(beside.database());
            timeout(LONGEST_LOGIN, connection.now()).await.ok()?.ok()?;
            Some(Self { connection, _turn: turn })
        };
        join_all(turns.take(most).map(connect)).await.into_iter().flatten().collect()
    }

    pub async fn dismiss(mut self) {
        self.connection.close().await;
    }
}
