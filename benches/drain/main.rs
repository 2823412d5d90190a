//! Measures `lapsed` on servers of its own, with durable commits, and checks the stock after
//! every sweep. Words after `cargo bench --` choose databases and sections: `postgres drain`.
//! `BASELINE` names another build of `lapsed`, whose drain is then compared with this one's.

mod chart;
mod checkouts;
mod client;
mod drain;
mod mistakes;
mod recovery;
mod rest;
mod shapes;
mod shards;
#[path = "../../tests/support/mod.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod support;
mod workload;

use support::database::{Engine, Server, Setup};
use support::shop::Shop;

type Section = (&'static str, fn(&Server));
/// Makes an empty sample shop on the database that is being measured.
type NewShop<'a> = &'a dyn Fn() -> Shop;
type ServerlessSection = (&'static str, fn(NewShop));

/// These also run on SQLite.
const SERVERLESS_SECTIONS: [ServerlessSection; 2] =
    [("undo", mistakes::undo), ("brake", mistakes::brake)];
const SECTIONS: [Section; 13] = [
    ("checkout", checkouts::beside_a_checkout),
    ("hot", checkouts::in_a_flash_sale),
    ("scale", drain::ten_times_the_backlog),
    ("rate", drain::at_a_set_rate),
    ("shapes", shapes::warehouses_and_partitions),
    ("union", shapes::lines_from_a_union),
    ("empty", rest::empty_ticks),
    ("undo-checkout", mistakes::undo_beside_a_checkout),
    ("idle", rest::idle_replica),
    ("lag", rest::lag_behind_the_deadline),
    ("jobs", shards::empty_ticks),
    ("shards", shards::backlog_on_two_servers),
    ("recovery", recovery::after_a_winner_fails),
];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let mysql = if std::env::var_os("TEST_MYSQL_HOME").is_some() { "MySQL" } else { "MariaDB" };
    let engines =
        [(mysql, Engine::MySql), ("PostgreSQL", Engine::Postgres), ("SQLite", Engine::Sqlite)];
    let names = |word: &String, name: &str| name.to_lowercase().starts_with(word.as_str());
    let (databases, sections): (Vec<_>, Vec<_>) =
        words.iter().partition(|word| engines.iter().any(|(name, _)| names(word, name)));
    let is_chosen = |words: &[&String], name: &str| {
        words.is_empty() || words.iter().any(|word| names(word, name))
    };

    let mut rates = Vec::new();
    for (name, engine) in engines.into_iter().filter(|(name, _)| is_chosen(&databases, name)) {
        let setup = Setup { is_durable: true, ..Setup::default() };
        let server = (engine != Engine::Sqlite).then(|| Server::new(engine, setup));
        println!("\n{name}");
        for (_, measure) in
            SERVERLESS_SECTIONS.iter().filter(|(name, _)| is_chosen(&sections, name))
        {
            measure(&|| server.as_ref().map_or_else(sqlite_shop, Shop::on));
        }
        let Some(server) = server else { continue };
        if is_chosen(&sections, "drain") {
            rates.push((name, drain::three_ways(&server)));
        }
        if let Some(baseline) = std::env::var_os("BASELINE") {
            drain::against(&server, baseline.as_ref());
        }
        SECTIONS
            .iter()
            .filter(|(name, _)| is_chosen(&sections, name))
            .for_each(|(_, measure)| measure(&server));
    }
    if is_chosen(&sections, "redlock") {
        recovery::redlock_with_nodes_away();
    }
    if !rates.is_empty() {
        let path = concat!(env!("CARGO_TARGET_TMPDIR"), "/drain.svg");
        std::fs::write(path, chart::bars(&rates)).unwrap();
        println!("\nThe chart is in {path}");
    }
}

/// It has a write-ahead log, as a live shop on SQLite would.
fn sqlite_shop() -> Shop {
    let shop = Shop::sample(Engine::Sqlite);
    shop.run("PRAGMA journal_mode = WAL");
    shop
}

/// The value that this share of the values does not exceed.
fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[((sorted.len() as f64 * share).ceil() as usize).max(1) - 1]
}
