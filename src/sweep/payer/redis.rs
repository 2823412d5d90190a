//! Stock that is counted in Redis.

use std::collections::HashSet;
use std::sync::Arc;

use futures_util::future::join_all;
use tracing::debug;

use super::unpaid::{Cause, Unpaid, log_missing};
use crate::lock::{self, RedisConnection};
use crate::state::debts::{Amount, Debt};
use crate::state::payments::receipt_id;

const ITEM: &str = "{item}";

/// A key, or a hash and its field. `{item}` stands in at least one of the two.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct KeyPattern {
    pub key: String,
    pub field: Option<String>,
}

impl KeyPattern {
    pub fn names_item(&self) -> bool {
        self.field.iter().chain([&self.key]).any(|pattern| pattern.contains(ITEM))
    }
}

pub(crate) struct RedisStock {
    pub connection: Arc<RedisConnection>,
    pub pattern: KeyPattern,
}

impl RedisStock {
    /// Each amount is a script of its own, so that one bad key or one dead node holds up no other.
    pub(super) async fn pay(&self, debt: Debt) -> Unpaid {
        let answers = join_all(debt.amounts.iter().map(|amount| self.add(&debt, amount))).await;
        let mut left = Unpaid::new(debt, Cause::Busy);
        for (amount, answer) in std::mem::take(&mut left.debt.amounts).into_iter().zip(answers) {
            match answer {
                Ok(Ok(result)) => {
                    left.is_outdated = true;
                    match result.as_str() {
                        "missing" => log_missing(&left.debt.head.to, &amount),
                        "repeat" => {
                            debug!(event = "payment_repeated", table = left.debt.head.to.table)
                        }
                        _ => {}
                    }
                    continue;
                }
                Ok(Err(refusal)) => {
                    let error =
                        format!("{refusal}; the stock must be a whole number in plain text");
                    left.refusals.insert(amount.key.clone(), error);
                }
                Err(error) => left.cause = Cause::Outage(error.to_string()),
            }
            left.debt.amounts.push(amount);
        }
        left
    }

    async fn add(
        &self,
        debt: &Debt,
        amount: &Amount,
    ) -> Result<Result<String, String>, lock::Error> {
        let (key, field) = self.place(&amount.key);
        let number = debt.head.payment.as_ref().map_or(0, |payment| payment.number);
        // The short script is sent each time, since a restarted or promoted server has none cached.
        let mut command = redis::cmd("EVAL");
        command.arg(include_str!("pay.lua")).arg(2).arg(&key).arg(receipts_key(&key));
        command.arg(receipt_id(&debt.head, &amount.key)).arg(number);
        command.arg(amount.quantity.normalize().to_string()).arg(field);
        self.connection.query_about_value(&command).await
    }

    /// Those of these items that have a count. It writes nothing.
    pub(super) async fn existing(&self, items: &[&str]) -> Result<HashSet<String>, lock::Error> {
        let count = async |item: &&str| {
            let (key, field) = self.place(item);
            let mut command = redis::cmd(if field.is_some() { "HEXISTS" } else { "EXISTS" });
            self.connection.query::<bool>(command.arg(key).arg(field)).await
        };
        let mut found = HashSet::new();
        for (item, exists) in items.iter().zip(join_all(items.iter().map(count)).await) {
            found.extend(exists?.then(|| (*item).to_owned()));
        }
        Ok(found)
    }

    /// Fails where the server would refuse this user a payment's keys or its script.
    pub(super) async fn probe(&self) -> Result<(), lock::Error> {
        let (key, field) = self.place("0");
        let mut command = redis::cmd("EVAL");
        command.arg(include_str!("probe.lua")).arg(2).arg(&key).arg(receipts_key(&key));
        self.connection.query::<()>(command.arg(field)).await
    }

    fn place(&self, item: &str) -> (Vec<u8>, Option<Vec<u8>>) {
        let fill =
            |pattern: &String| self.connection.key_format().encode(&pattern.replace(ITEM, item));
        (fill(&self.pattern.key), self.pattern.field.as_ref().map(fill))
    }
}

/// The name is part of the format. It has a prefix, so that a scan for the shop's keys misses it.
fn receipts_key(key: &[u8]) -> Vec<u8> {
    [&b"lapsed:receipts:"[..], &lock::in_slot_of(key)].concat()
}
