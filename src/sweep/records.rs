//! What the `lapsed_*` tables have against closing an order that is due: it was closed before and
//! reopened by the shop, or it was undone and is in its grace.

use std::collections::{HashMap, HashSet};

use chrono::{DateTime, Utc};

use super::settings::{Reopened, Settings};
use crate::db::{Connection, Result};
use crate::order::Order;
use crate::shop::Shop;
use crate::state::closed_before::ClosedBefore;
use crate::state::corrections::Corrections;

/// By default there are none, as for a user who may not read the tables.
#[derive(Default)]
pub(crate) struct Records<'a> {
    journals: Option<ClosedBefore<'a>>,
    leaves_reopened: bool,
    has_corrections: bool,
}

impl<'a> Records<'a> {
    /// The corrections are looked for each time, since an undo may be what creates their table.
    pub async fn find(
        connection: &mut Connection,
        shop: &Shop,
        owner: &'a str,
        settings: &Settings,
        looks_for_other_jobs: bool,
    ) -> Result<Self> {
        let journals = match looks_for_other_jobs && shop.entries() > 0 {
            true => ClosedBefore::by_any_job(connection, owner, &shop.name).await?,
            false => ClosedBefore::by_this_job(owner),
        };
        Ok(Self {
            journals: Some(journals),
            leaves_reopened: settings.reopened == Reopened::Leave,
            has_corrections: Corrections::are_readable(connection).await?,
        })
    }

    pub fn has_corrections(&self) -> bool {
        self.has_corrections
    }

    /// The keys of those of these orders that are left open, since they were closed before.
    pub async fn reopened_among<'o>(
        &self,
        connection: &mut Connection,
        shop: &Shop,
        orders: impl Iterator<Item = &'o Order>,
    ) -> Result<HashSet<String>> {
        let Some(journals) = self.journals.as_ref().filter(|_| self.leaves_reopened) else {
            return Ok(HashSet::new());
        };
        journals.among(connection, orders, |a, b| shop.orders.may_be_same(a, b)).await
    }

    /// Those of these keys whose order is in its grace, each with the end of that.
    pub async fn graces_among(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        now: DateTime<Utc>,
    ) -> Result<HashMap<String, DateTime<Utc>>> {
        match self.journals.as_ref().filter(|_| self.has_corrections) {
            Some(journals) => journals.graces_among(connection, keys, now).await,
            None => Ok(HashMap::new()),
        }
    }
}
