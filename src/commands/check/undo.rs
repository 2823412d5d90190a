//! Findings about the keys of an undo. They are warnings, since a sweep does not use them.

use super::findings::Findings;
use crate::db::ErrorKind;
use crate::job::Job;
use crate::shop::Access;

impl Findings {
    /// It says nothing of keys and rights that are missing, which can be added after an accident.
    pub(super) async fn undo(&mut self, job: &Job) {
        let Ok(mapping) = job.config.mapping.for_undo() else { return };
        let writer = &mut job.connect();
        let probed =
            async { job.resolve(writer, &mapping).await?.shop.probe(writer, Access::Write).await };
        let faults = match probed.await {
            // A server that refuses all writes is a finding of its own.
            Err(error) if error.is_transient() => return,
            probed => probed.unwrap_or_else(|fault| vec![fault]),
        };
        for fault in faults.iter().filter(|fault| fault.kind != ErrorKind::Denied) {
            self.warn("undo", format!("`lapsed undo` would fail: {fault}"));
        }
        let reads_other_rows =
            mapping.orders.undo_if.as_ref().is_some_and(|test| test.mentions("SELECT"));
        if reads_other_rows && mapping.on_close_locks.is_empty() {
            self.warn("undo", "shop.orders.undo_if reads rows that a buyer may change during an undo; lock them with shop.on_undo_locks");
        }
    }
}
