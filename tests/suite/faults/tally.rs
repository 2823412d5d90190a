//! Counts how often each fault struck, and how often each path of the product was really taken.

use std::collections::BTreeMap;

use serde_json::Value;

type Test = fn(&Value) -> bool;

const ANY: Test = |_| true;

/// Each path, with the log event that shows it.
#[rustfmt::skip]
const PATHS: [(&str, &str, Test); 24] = [
    ("Batches that returned stock with the close", "batch_committed", |line| line["debts"] == 0),
    ("Batches that left stock owed", "batch_committed", |line| line["debts"] != 0),
    ("Batches of 200 orders or more", "batch_committed", |line| line["orders"].as_u64() >= Some(200)),
    ("Batches that locked their stock first", "batch_committed", |line| line["stock_first"] == true),
    ("Batches that waited for a busy row", "batch_committed", |line| line["for_busy_row"] == true),
    ("Batches of a shard", "batch_committed", |line| line["job"] != "default"),
    ("Groups of orders taken by the main connection", "orders_taken", |line| line["by_helper"] == false),
    ("Groups of orders taken by a helper connection", "orders_taken", |line| line["by_helper"] == true),
    ("Unanswered commits that had happened", "commit_resolved", |line| line["committed"] == true),
    ("Unanswered commits that had not", "commit_resolved", |line| line["committed"] == false),
    ("Payments to the shop's database", "stock_returned", |line| line["table"] == "products"),
    ("Payments to the second database", "stock_returned", |line| is_about(line, "shelves")),
    ("Payments to Redis", "stock_returned", |line| is_about(line, "stock:")),
    ("Repeats that a receipt stopped, in the second database", "payment_repeated", |line| is_about(line, "shelves")),
    ("Repeats that a receipt stopped, in Redis", "payment_repeated", |line| is_about(line, "stock:")),
    ("Failed requests to the gate", "gate_failed", ANY),
    ("Failed requests to the closer", "closer_failed", ANY),
    ("Failed requests to the webhook", "webhook_failed", ANY),
    ("Orders undone", "order_undone", ANY),
    ("Configs reloaded", "config_reloaded", ANY),
    ("Steps back of the database's clock that were noticed", "clock_stepped_back", ANY),
    ("Cuts from the database that were noticed", "sweep_failed", |line| line["error"].to_string().contains("cut off from")),
    ("Locks lost in a sweep", "lock_lost", ANY),
    ("Sweeps that another replica overtook", "sweep_overtaken", ANY),
];

fn is_about(line: &Value, table: &str) -> bool {
    line["table"].to_string().contains(table)
}

#[derive(Default)]
pub struct Tally {
    /// The totals of faults and of orders, in the order in which they were first counted.
    pub totals: Vec<(String, u64)>,
    pub faults: BTreeMap<String, u64>,
    paths: [u64; PATHS.len()],
}

impl Tally {
    pub fn add(&mut self, name: &str, count: u64) {
        match self.totals.iter_mut().find(|(known, _)| known == name) {
            Some((_, total)) => *total += count,
            None => self.totals.push((name.into(), count)),
        }
    }

    pub fn total(&self, name: &str) -> u64 {
        self.rows().find(|(known, _)| known == name).map_or(0, |(_, total)| total)
    }

    pub fn read_log(&mut self, lines: &[Value]) {
        for ((_, event, test), count) in PATHS.iter().zip(&mut self.paths) {
            *count +=
                lines.iter().filter(|line| line["event"] == *event && test(line)).count() as u64;
        }
    }

    fn rows(&self) -> impl Iterator<Item = (String, u64)> {
        let paths = PATHS.iter().map(|(name, ..)| name.to_string()).zip(self.paths);
        let faults = self.faults.iter().map(|(name, count)| (format!("Fault: {name}"), *count));
        self.totals.iter().cloned().chain(paths).chain(faults)
    }
}

/// The paths that no run has taken.
pub fn untaken(tallies: &[(&str, Tally)]) -> Vec<&'static str> {
    let names = PATHS.iter().map(|(name, ..)| *name);
    names.filter(|name| tallies.iter().all(|(_, tally)| tally.total(name) == 0)).collect()
}

/// A Markdown table, with a column for each server.
pub fn table(tallies: &[(&str, Tally)]) -> String {
    let mut names = Vec::new();
    for (name, _) in tallies.iter().flat_map(|(_, tally)| tally.rows()) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    let heading: String = tallies.iter().map(|(server, _)| format!(" {server} |")).collect();
    let rows = names.iter().map(|name| {
        let cells = tallies.iter().map(|(_, tally)| format!(" {} |", tally.total(name)));
        format!("| {name} |{}\n", cells.collect::<String>())
    });
    format!("| |{heading}\n|---|{}\n{}", "---|".repeat(tallies.len()), rows.collect::<String>())
}
