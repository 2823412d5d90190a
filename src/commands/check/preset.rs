//! Findings about a config that disagrees with a known shop's own settings.

use super::findings::Findings;
use crate::commands::shop_settings;
use crate::db::{Connection, Result};
use crate::duration;
use crate::job::Job;
use crate::shop::mapping::LimitSource;

impl Findings {
    pub(super) async fn preset(&mut self, reader: &mut Connection, job: &Job) -> Result<()> {
        let (Some(shop), mapping) = (&job.config.preset, &job.config.mapping) else {
            return Ok(());
        };
        if let (Some(query), LimitSource::Fixed(Some(own)), None) =
            (shop.limit_query(), &mapping.limits.after, &mapping.orders.due_at)
            && let Ok(theirs) = shop_settings::limit(reader, &query).await?
            && theirs != *own
        {
            let [own, theirs] = [*own, theirs].map(duration::show);
            let fix = format!("to follow the shop, write after_query = \"{query}\" in its place");
            self.warn(
                "limits",
                format!("close.after is {own}, but the shop's admin has set {theirs}; {fix}"),
            );
        }
        let now = reader.now().await?;
        if let Some(theirs) = shop_settings::zone(reader, shop).await?
            && job
                .database
                .settings
                .zone
                .is_some_and(|own| own.offset_at(now.to_utc()) != theirs.offset_at(now.to_utc()))
        {
            self.warn("dates", format!("the shop's admin has set the zone {theirs}, but shop.timezone is another; make them agree"));
        }
        Ok(())
    }
}
