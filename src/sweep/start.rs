//! What a pass finds out before its first batch.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::backlog::{Admission, Backlog};
use super::context::{Halt, Sweep};
use super::policy::results::Results;
use super::records::Records;
use crate::db::Connection;
use crate::shop::Candidate;
use crate::state::corrections::Corrections;
use crate::state::holds::Holds;

pub(super) struct Start<'a> {
    pub backlog: Backlog,
    pub records: Records<'a>,
    pub results: Results,
}

impl<'a> Start<'a> {
    pub async fn find(sweep: &'a Sweep<'a>, connection: &mut Connection) -> Result<Self, Halt> {
        let Sweep { shop, owner, settings, scope, .. } = sweep;
        let moment = sweep.checkpoint(connection).await?;
        let (now, only) = (moment.now.to_utc(), scope.only.as_deref());
        let tables = shop.stock.iter().map(|stock| stock.name.clone()).collect();
        let mut results = Results::new(tables, sweep.period, now);
        if let Some(request) = scope.correction {
            results.correction = Some(request.action);
            let backlog = Backlog::of_journal(connection, owner, request.span, only).await?;
            return Ok(Self { backlog, records: Records::default(), results });
        }
        Holds(owner).each(connection, &mut |key, hold| results.add_earlier_hold(key, hold)).await?;
        // Each batch tests the graces itself. This only saves it locking those orders at every tick.
        let graces = match sweep.tables.has_corrections {
            true => Corrections(owner).graces(connection, now).await?,
            false => HashMap::new(),
        };
        let mut admit = OutsideGrace(graces);
        let backlog = Backlog::find(connection, shop, &moment, only, &mut admit).await?;
        let records = match backlog.is_empty() {
            true => Records::default(),
            false => Records::find(connection, shop, owner, settings, sweep.is_registered).await?,
        };
        Ok(Self { backlog, records, results })
    }
}

struct OutsideGrace(HashMap<String, DateTime<Utc>>);

impl Admission for OutsideGrace {
    fn admit(&mut self, candidate: &Candidate) -> bool {
        !self.0.contains_key(&candidate.order.key)
    }
}
