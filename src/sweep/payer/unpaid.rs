//! What a try leaves of a debt, and why.

use std::collections::HashMap;

use tracing::warn;

use crate::state::debts::{Amount, Debt, EntryName};

pub(super) const BUSY: &str = "its stock row is busy, and the next tick tries again";

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Cause {
    /// The row was busy, or there was no time for it.
    Busy,
    /// The row would not take it, which another try in this pass does not change.
    Refused(String),
    /// The server that has the stock is away, or does not fit the config.
    Outage(String),
}

impl Cause {
    pub fn text(&self) -> &str {
        match self {
            Self::Busy => BUSY,
            Self::Refused(error) | Self::Outage(error) => error,
        }
    }
}

/// A debt that has been tried.
pub(super) struct Unpaid {
    /// Its id is that of the row in `lapsed_debts`, and its amounts are those that are left.
    pub debt: Debt,
    /// Whether that row still has amounts that are paid.
    pub is_outdated: bool,
    /// By key. Each is the row's own error.
    pub refusals: HashMap<String, String>,
    /// Why the other amounts are left.
    pub cause: Cause,
}

impl Unpaid {
    pub fn new(debt: Debt, cause: Cause) -> Self {
        Self { debt, is_outdated: false, refusals: HashMap::new(), cause }
    }

    /// Each row that refused gets a debt of its own, so that it has its own error.
    pub fn into_debts(mut self) -> Vec<(Debt, Cause)> {
        let (mut debts, mut others) = (Vec::new(), Vec::new());
        for amount in std::mem::take(&mut self.debt.amounts) {
            match self.refusals.remove(&amount.key) {
                Some(error) => debts.push((vec![amount], Cause::Refused(error))),
                None => others.push(amount),
            }
        }
        debts.extend((!others.is_empty()).then_some((others, self.cause)));
        let debt =
            |(amounts, cause): (_, Cause)| (self.debt.part(amounts).failed(cause.text()), cause);
        debts.into_iter().map(debt).collect()
    }
}

pub(super) fn log_missing(to: &EntryName, Amount { key, order, .. }: &Amount) {
    warn!(event = "product_missing", order, table = to.table, product = key);
}
