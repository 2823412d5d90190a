//! Sends the journal's pending closures to the shop, and clears each after a 2xx.
//!
//! Two rounds go through them, each with a backoff of its own. One takes the closures that were
//! never tried, so that no refused one holds them back. The other follows behind it, again and
//! again, in ever smaller pages, so that a closure which the shop always refuses ends up alone.

use std::time::{Duration, Instant};

use chrono::DateTime;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tracing::{info, warn};

use super::endpoint::{Endpoint, EndpointError};
use crate::backoff::Backoff;
use crate::db::{Connection, Database};
use crate::duration;
use crate::lock::Lock;
use crate::state::journal::{Closure, Journal, Position};
use crate::state::lease;

const LARGEST_PAGE: usize = 200;
const BACKOFF: Backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_mins(5) };
const START: Position = (DateTime::UNIX_EPOCH, String::new());
const NEW: usize = 0;
const TRIED: usize = 1;

type Sent<T> = Result<T, Box<dyn std::error::Error>>;

struct Round {
    position: Position,
    page: usize,
    failures: u32,
    not_before: Instant,
}

pub(crate) struct WebhookSender<'a> {
    endpoint: &'a Endpoint,
    table: String,
    pub connection: Connection,
    /// Keeps replicas from sending the same closures side by side.
    lock: Lock,
    rounds: [Round; 2],
}

impl<'a> WebhookSender<'a> {
    pub fn new(endpoint: &'a Endpoint, database: &Database, table: &str) -> Self {
        let round = |_| Round {
            position: START,
            page: LARGEST_PAGE,
            failures: 0,
            not_before: Instant::now(),
        };
        Self {
            endpoint,
            table: table.into(),
            connection: Connection::new(database),
            lock: Lock::database(database, format!("lapsed:webhook:{table}")),
            rounds: std::array::from_fn(round),
        }
    }

    pub async fn backlog(&mut self) -> Option<u64> {
        Some(Journal(&self.table).backlog(&mut self.connection).await.ok()?.0)
    }

    /// Sends all that is not backing off. Gives false at the first failure.
    pub async fn deliver(&mut self) -> bool {
        for round in [NEW, TRIED] {
            if self.rounds[round].not_before > Instant::now() {
                continue;
            }
            let Err(error) = self.send_all(round).await else { continue };
            let asked_for =
                error.downcast_ref().and_then(|refusal: &EndpointError| refusal.retry_after);
            if let Some(rest) = asked_for {
                // While this lease runs, no replica gets the lock, and so none sends.
                let _ =
                    lease::create(&mut self.connection, self.lock.key(), "retry-after", rest).await;
            }
            let Round { failures, not_before, .. } = &mut self.rounds[round];
            *failures = failures.saturating_add(1);
            let backoff = BACKOFF.delay(*failures);
            *not_before = Instant::now() + backoff;
            warn!(event = "webhook_failed", %error, retry_in = duration::show(backoff.max(asked_for.unwrap_or_default())));
            return false;
        }
        true
    }

    async fn send_all(&mut self, round: usize) -> Sent<()> {
        if self.next_page(round).await?.is_empty() {
            return Ok(());
        }
        let Some(guard) = self.lock.try_acquire().await? else { return Ok(()) };
        let mut sent = self.send_page(round).await;
        // New closures are not kept waiting behind a long line of old ones.
        while matches!(sent, Ok(true)) && guard.is_held() && (round == NEW || !self.has_new().await)
        {
            sent = self.send_page(round).await;
        }
        let _ = guard.release().await;
        sent.map(drop)
    }

    async fn has_new(&mut self) -> bool {
        self.rounds[NEW].not_before <= Instant::now()
            && self.next_page(NEW).await.is_ok_and(|page| !page.is_empty())
    }

    async fn next_page(&mut self, round: usize) -> Sent<Vec<Closure>> {
        loop {
            let Round { position, page, .. } = &self.rounds[round];
            let mut page =
                Journal(&self.table).page(&mut self.connection, true, position, *page).await?;
            if round == NEW {
                return Ok(page);
            }
            page.retain(|closure| closure.position() <= self.rounds[NEW].position);
            // Going round again also finds a closure that committed behind the position.
            if !page.is_empty()
                || std::mem::replace(&mut self.rounds[round].position, START) == START
            {
                return Ok(page);
            }
        }
    }

    /// Gives whether there was one.
    async fn send_page(&mut self, round: usize) -> Sent<bool> {
        let closures = self.next_page(round).await?;
        let Some(last) = closures.last() else { return Ok(false) };
        self.rounds[round].position = last.position();
        if round == TRIED {
            self.rounds[round].page = closures.len().div_ceil(2);
        }

        let now = self.connection.now().await?.to_utc();
        let orders: Vec<_> = closures.iter().map(|closure| self.describe(closure)).collect();
        let data = json!({ "orders": orders });
        let id = format!("msg_{}", digest(&data.to_string()));
        // This is the event's time, and so is the same in a retry. The header has the attempt's.
        let body = json!({ "type": "orders.closed", "timestamp": last.closed_at, "data": data });
        let response = self.endpoint.post(&id, now, body.to_string()).await?;
        if let Err(error) = self.endpoint.read(response).await {
            warn!(event = "webhook_reply_ignored", error);
        }

        Journal(&self.table).mark_delivered(&mut self.connection, &closures).await?;
        info!(event = "webhook_delivered", orders = closures.len());
        // The shop is up, so neither round has a reason to stay away.
        for round in &mut self.rounds {
            (round.failures, round.not_before) = (0, Instant::now());
        }
        self.rounds[round].page = LARGEST_PAGE.min(self.rounds[round].page * 4);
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
