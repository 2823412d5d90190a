//! Ending a trip of the job's brake.

use chrono::{DateTime, Utc};

use super::attach::Attached;
use super::definition::Job;
use crate::db::{Connection, Result};
use crate::shop::{Access, OrderFacts};
use crate::state::brakes::DueOrders;
use crate::state::corrections::Corrections;
use crate::state::holds::{Holds, Reason};
use crate::sweep::tally;

impl Job {
    /// Approves its settings and the orders that are due now. Returns that time, and those orders.
    pub async fn approve(&self, connection: &mut Connection) -> Result<(DateTime<Utc>, DueOrders)> {
        let Attached { shop, owner, .. } =
            &self.attach(connection, Access::Read, self.built_at).await?;
        let moment = shop.moment(connection).await?;
        let (now, holds) = (moment.now.to_utc(), Holds(owner).all(connection).await?);
        let graces = Corrections(owner).graces_if_there(connection, now).await?;
        let add = |(all, without_hold): &mut (DueOrders, u64), facts: OrderFacts| {
            let hold = holds.get(&facts.order.key).map(|hold| hold.reason);
            if hold != Some(Reason::Reopened) && !graces.contains_key(&facts.order.key) {
                all.add(facts.timing.placed_at);
                *without_hold += u64::from(hold.is_none());
            }
        };
        let ((all, without_hold), failing) = tally(connection, shop, &moment, add).await?;
        self.brake
            .approve(connection, shop, owner, &moment, without_hold + failing.len() as u64)
            .await?;
        Ok((now, all))
    }
}
