//! Findings about the orders themselves: their dates, and how many the first sweep would close.

use chrono::{DateTime, TimeDelta, Utc};

use super::Findings;
use crate::config::Config;
use crate::report::{Page, count};
use crate::store::shop::Facts;
use crate::store::{Connection, Result, Shop};

/// An order this far past its limit was left open on purpose, or its stock was counted anew since.
const STALE: TimeDelta = TimeDelta::days(7);

impl Findings {
    pub(super) async fn orders(
        &mut self,
        reader: &mut Connection,
        shop: &Shop,
        config: &Config,
    ) -> Result<()> {
        let moment = shop.moment(reader).await?;
        let (now, page) = (moment.now.to_utc(), Page::new(config.database.zone, moment.now));
        let fix = "correct shop.timezone, or shop.orders.placed_at_unit for an epoch";

        let oddities = shop.orders.oddities(reader, &moment).await?;
        if oddities.future > 0 {
            let newest =
                oddities.newest.map(|at| format!(", up to {}", page.when(at))).unwrap_or_default();
            self.warn(
                "dates",
                format!(
                    "{} dated in the future{newest}, so the zone may be wrong; {fix}",
                    count(oddities.future, "order")
                ),
            );
        } else if let Some(newest) = oddities.newest {
            self.ok(
                "dates",
                format!(
                    "the newest order was placed {}; if it is really newer, {fix}",
                    page.when(newest)
                ),
            );
        }
        if oddities.undated > 0 {
            let undated = count(oddities.undated, "unpaid order");
            self.warn("dates", format!("{undated} without a date (NULL or zero) will never close; date or close them in the shop"));
        }

        let (mut due, mut stale, mut oldest) = (0_u64, 0_u64, None::<DateTime<Utc>>);
        let mut add = |facts: Facts| {
            due += 1;
            stale += u64::from(facts.due_at().is_some_and(|due_at| now - due_at > STALE));
            oldest = oldest.into_iter().chain(facts.placed_at).min();
        };
        shop.orders.each_due(reader, &moment, &mut add).await?;
        let oldest =
            oldest.map(|at| format!(", the oldest placed {}", page.when(at))).unwrap_or_default();
        let summary = format!("{} due{oldest}", count(due, "order"));
        if stale > 0 && config.mapping.limits.ignore_before.is_none() {
            let date = (moment.now - STALE).format("%F");
            let fix = format!(
                "unless their stock should still return, set close.ignore_before = \"{date}\""
            );
            self.warn("due", format!("{summary}; {stale} over a week ago: {fix}"));
        } else {
            self.ok("due", summary);
        }
        Ok(())
    }
}
