//! Sends the journal's pending closures to the shop, and clears each after a 2xx.
//!
//! A page that fails is followed by a smaller one further on, so that a closure which the shop
//! always refuses ends up alone, and holds back no other.

use std::time::Duration;

use chrono::DateTime;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tracing::{info, warn};

use super::Endpoint;
use crate::config::duration;
use crate::lock::Lock;
use crate::store::journal::{Closure, Journal, Position};
use crate::store::{Connection, Database};

const LARGEST_PAGE: usize = 200;
const LONGEST_BACKOFF: Duration = Duration::from_mins(5);
const START: Position = (DateTime::UNIX_EPOCH, String::new());

pub(crate) struct Courier<'a> {
    endpoint: &'a Endpoint,
    table: String,
    pub connection: Connection,
    /// Keeps replicas from sending the same closures side by side.
    lock: Lock,
    position: Position,
    page: usize,
    failures: u32,
}

impl<'a> Courier<'a> {
    pub fn new(endpoint: &'a Endpoint, database: &Database, table: &str) -> Self {
        Self {
            endpoint,
            table: table.into(),
            connection: Connection::new(database),
            lock: Lock::database(database, format!("lapsed:webhook:{table}")),
            position: START,
            page: LARGEST_PAGE,
            failures: 0,
        }
    }

    pub async fn backlog(&mut self) -> Option<u64> {
        Some(Journal(&self.table).backlog(&mut self.connection).await.ok()?.0)
    }

    /// Sends until nothing is pending. After a failure, gives how long to stay away.
    pub async fn deliver(&mut self) -> Result<(), Duration> {
        let Err(error) = self.send_all().await else { return Ok(()) };
        let backoff = LONGEST_BACKOFF.min(Duration::from_secs(1 << self.failures.min(10)));
        self.failures = self.failures.saturating_add(1);
        warn!(event = "webhook_failed", error, retry_in = duration::show(backoff));
        Err(backoff)
    }

    async fn send_all(&mut self) -> Result<(), String> {
        if self.next_page().await?.is_empty() {
            return Ok(());
        }
        let Some(guard) = self.lock.try_acquire().await.map_err(|error| error.to_string())? else {
            return Ok(());
        };
        let mut sent = Ok(true);
        while sent == Ok(true) && guard.is_held() {
            sent = self.send_page().await;
        }
        let _ = guard.release().await;
        sent.map(drop)
    }

    async fn next_page(&mut self) -> Result<Vec<Closure>, String> {
        loop {
            let page = Journal(&self.table)
                .page(&mut self.connection, true, &self.position, self.page)
                .await;
            let page = page.map_err(|error| error.to_string())?;
            // Going round again also finds a closure that committed behind the position.
            if !page.is_empty() || std::mem::replace(&mut self.position, START) == START {
                return Ok(page);
            }
        }
    }

    /// Gives whether there was one.
    async fn send_page(&mut self) -> Result<bool, String> {
        let closures = self.next_page().await?;
        let Some(last) = closures.last() else { return Ok(false) };
        self.position = last.position();
        self.page = closures.len().div_ceil(2);

        let now = self.connection.now().await.map_err(|error| error.to_string())?.to_utc();
        let orders: Vec<_> = closures.iter().map(|closure| self.describe(closure)).collect();
        let data = json!({ "orders": orders });
        let id = format!("msg_{}", digest(&data.to_string()));
        let body = json!({ "type": "orders.closed", "timestamp": now, "data": data });
        let response = self.endpoint.post(&id, now, body.to_string()).await?;
        if let Err(error) = self.endpoint.read(response).await {
            warn!(event = "webhook_reply_ignored", error);
        }

        let cleared = Journal(&self.table).mark_delivered(&mut self.connection, &closures).await;
        cleared.map_err(|error| error.to_string())?;
        info!(event = "webhook_delivered", orders = closures.len());
        self.failures = 0;
        self.page = LARGEST_PAGE.min(self.page * 4);
        Ok(true)
    }

    fn describe(&self, Closure { order, closed_at, stock, .. }: &Closure) -> Value {
        json!({
            "id": format!("{}:{}:{}", self.table, order.key, closed_at.timestamp_millis()),
            "key": order.key,
            "number": order.number,
            "closed_at": closed_at,
            "stock": stock,
        })
    }
}

/// The same closures make the same message id, as the spec asks of a retry.
fn digest(text: &str) -> String {
    Sha256::digest(text).iter().take(16).map(|byte| format!("{byte:02x}")).collect()
}
