//! Findings about the zones of the shop, its driver and its server.

use super::findings::Findings;
use crate::db::Now;
use crate::db::schema::ServerInfo;
use crate::job::Job;
use crate::shop::Shop;
use crate::zone::Zone;

pub(super) const WALL_TIME_FIX: &str = "set shop.orders.placed_at_is_wall_time = true, and \
    shop.timezone to the zone in which the shop writes its times";

impl Findings {
    pub(super) fn zones(&mut self, shop: &Shop, job: &Job, server: &ServerInfo, now: Now) {
        let database = &job.database;
        let offset = |zone: Zone| zone.offset_at(now.to_utc());
        if server.is_zone_assumed
            && (database.settings.zone.is_none() || database.settings.keeps_server_zone)
        {
            let message = format!(
                "this user cannot read the server's zone, so sessions run in {}, the zone of its \
                 log; name the right one with ALTER ROLE … SET timezone",
                server.zone
            );
            self.warn("dates", message);
        }
        if !shop.orders.is_placed_at_an_instant() {
            if let Some(zone) = database.jdbc_zone.filter(|zone| offset(*zone) != *now.offset()) {
                let message = format!(
                    "the JDBC URL says that the shop writes its times in {zone}, but \
                     shop.timezone does not; make them agree"
                );
                self.warn("dates", message);
            }
            return;
        }
        // MySQL's drivers send a TIMESTAMP without its offset, and the server assumes its own.
        let is_undecided = job.config.mapping.orders.placed_at_is_wall_time.is_none();
        if let (Some(shops), Ok(servers)) =
            (database.jdbc_zone.or(database.settings.zone), server.zone.parse())
            && database.capabilities().assumes_zone_of_instants
            && is_undecided
            && offset(shops) != offset(servers)
        {
            let message = format!(
                "the shop is in {shops} and the server in {servers}, so orders may be dated hours \
                 off, whatever shop.timezone says; if the shop's sessions keep the server's zone, \
                 {WALL_TIME_FIX}; otherwise set that key to false"
            );
            self.warn("dates", message);
        }
    }
}
