//! Finds the orders that a job has closed, and that are no longer closed.

use std::collections::HashMap;

use chrono::{DateTime, Utc};
use serde::Serialize;

use super::attach::Attached;
use crate::db::{Connection, Result};
use crate::order::keys;
use crate::shop::{ChangeSinceClose, Moment};
use crate::state::closure::Closure;
use crate::state::corrections::{CorrectedClosure, Corrections};
use crate::state::journal::Journal;

const PAGE: usize = 1000;

#[derive(Serialize)]
pub(crate) struct ChangedOrder {
    pub state: ChangeSinceClose,
    /// The order's latest closure.
    #[serde(flatten)]
    pub closure: Closure,
}

#[derive(Default)]
pub(crate) struct Audited {
    /// How many closures were looked at.
    pub checked: usize,
    /// The findings that have been retaken or dismissed, which are not listed.
    pub settled: usize,
    /// By their keys.
    pub changed: HashMap<String, ChangedOrder>,
}

impl Attached {
    /// It may take long, so it lets others use the session between two pages.
    pub async fn audit(
        &self,
        connection: &mut Connection,
        since: DateTime<Utc>,
        moment: &Moment,
    ) -> Result<Audited> {
        let (Self { shop, owner, .. }, mut audited) = (self, Audited::default());
        let Audited { checked, settled, changed } = &mut audited;
        let look_at = async |connection: &mut Connection, closures: Vec<Closure>| {
            *checked += closures.len();
            let keys = keys(closures.iter().map(|closure| &closure.order));
            let standings = shop.orders.standing_among(connection, &keys, moment).await?;
            connection.release();
            for closure in closures {
                let key = closure.order.key.clone();
                let is_latest = changed
                    .get(&key)
                    .is_none_or(|known| known.closure.closed_at < closure.closed_at);
                let standing = standings
                    .get(&key)
                    .filter(|now| shop.orders.may_be_same(&now.order, &closure.order));
                if let Some(state) = standing.and_then(|now| now.change).filter(|_| is_latest) {
                    changed.insert(key, ChangedOrder { state, closure });
                }
            }
            Ok(())
        };
        Journal(owner).each_page(connection, (since, DateTime::<Utc>::MAX_UTC), look_at).await?;
        if changed.is_empty() || !Corrections::are_readable(connection).await? {
            return Ok(audited);
        }
        for keys in Vec::from_iter(changed.keys().cloned()).chunks(PAGE) {
            let keys = Vec::from_iter(keys.iter().map(String::as_str));
            for CorrectedClosure { closure, .. } in
                Corrections(owner).of_orders(connection, &keys).await?
            {
                if changed
                    .get(&closure.order.key)
                    .is_some_and(|own| own.closure.closed_at == closure.closed_at)
                {
                    changed.remove(&closure.order.key);
                    *settled += 1;
                }
            }
        }
        Ok(audited)
    }
}
