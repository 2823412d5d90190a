//! Findings about the brake.

use super::findings::Findings;
use crate::brake::summary;
use crate::db::{Connection, Result};
use crate::job::Job;
use crate::state::brakes::Brakes;

impl Findings {
    pub(super) async fn brake(
        &mut self,
        reader: &mut Connection,
        job: &Job,
        owner: &str,
    ) -> Result<()> {
        let record = Brakes(owner).read_if_there(reader).await?;
        let changes = record.approval.as_ref().map(|approval| job.brake.changes(approval));
        let then = "so the first order that is due trips it, and waits for `lapsed resume`";
        if let Some(warning) =
            record.trip.as_ref().and_then(|trip| job.brake.warning_about_edits(trip))
        {
            self.warn("brake", warning);
        }
        match (record.trip, job.config.brake, changes) {
            (Some(trip), ..) => self.warn("brake", format!("at {}, {}", trip.since.format("%F %T UTC"), summary(&trip))),
            (_, None, _) => self.warn(
                "brake",
                "there is none, so a wrong zone or limit closes every order that it makes due; add [brake] with \
                 orders = N, the most that should ever fall due at once",
            ),
            (_, _, None) => self.ok("brake", format!("it knows of no approval yet, {then}")),
            (_, _, Some(changes)) if !changes.is_empty() => self.warn("brake", format!("{}, {then}", changes.join(", and "))),
            (_, Some(most), _) => self.ok("brake", format!("these settings are approved, and it trips above {most} orders")),
        }
        Ok(())
    }
}
