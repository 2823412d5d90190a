//! `undo`, `audit --retake`, `audit --dismiss` and `rehearse`.

mod buyers;
mod findings;
mod keys;
mod presets;
mod rehearsal;
mod undo;

use crate::support::lapsed::Ran;

impl Ran {
    /// An undo's undone, short and skipped.
    #[track_caller]
    pub fn undone(&self) -> [u64; 3] {
        ["undone", "short", "skipped"].map(|name| self.json()[name].as_u64().unwrap())
    }

    /// The orders that a correction left as they were, sorted.
    #[track_caller]
    pub fn left(&self) -> Vec<String> {
        let json = self.json();
        let orders = json["orders"].as_array().unwrap().iter();
        let mut orders =
            Vec::from_iter(orders.map(|left| left["order"].as_str().unwrap().to_owned()));
        orders.sort();
        orders
    }
}
