//! Measures `lapsed` on servers of its own, with durable commits, and checks the stock after
//! every sweep. Words after `cargo bench --` choose databases and sections: `postgres drain`.
//! `BASELINE` names another build of `lapsed`, whose drain is then compared with this one's.

mod chart;
mod checkouts;
mod client;
mod debts;
mod drain;
mod mistakes;
mod recovery;
mod rest;
mod shapes;
mod shards;
#[path = "../../tests/support/mod.rs"]
#[allow(dead_code, reason = "the tests use the rest")]
mod support;
mod surroundings;
mod workload;

use std::path::Path;
use std::process::{Command, Stdio};

use support::database::{Engine, Server, Setup};
use support::shop::Shop;

type Section = (&'static str, fn(&Server));
/// Makes an empty sample shop on the database that is being measured.
type NewShop<'a> = &'a dyn Fn() -> Shop;
type ServerlessSection = (&'static str, fn(NewShop));

/// These also run on SQLite.
const SERVERLESS_SECTIONS: [ServerlessSection; 2] =
    [("undo", mistakes::undo), ("brake", mistakes::brake)];
const SECTIONS: [Section; 15] = [
    ("checkout", checkouts::beside_a_checkout),
    ("hot", checkouts::in_a_flash_sale),
    ("debts", debts::longest_waits),
    ("surroundings", surroundings::delay_gate_and_webhook),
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

/// A package of conda-forge, and the variable that may name an installation in its place.
type Package = (&'static str, &'static str);

/// Each comes with the word that chooses it.
const DATABASES: [(&str, &str, Engine, Option<Package>); 5] = [
    ("mariadb", "MariaDB", Engine::MySql, None),
    ("postgres", "PostgreSQL", Engine::Postgres, None),
    ("mysql", "MySQL", Engine::MySql, Some(("mysql-server", "BENCH_MYSQL_HOME"))),
    ("mysql-5.7", "MySQL 5.7", Engine::MySql, Some(("mysql=5.7.20", "BENCH_MYSQL_5_HOME"))),
    ("sqlite", "SQLite", Engine::Sqlite, None),
];
/// The sections that run on MySQL unless others are named.
const MAIN_SECTIONS: [&str; 4] = ["drain", "checkout", "hot", "debts"];

fn main() {
    let words: Vec<_> = std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    let (databases, sections): (Vec<_>, Vec<_>) =
        words.iter().partition(|word| DATABASES.iter().any(|(own, ..)| own == word));
    let is_chosen =
        |words: &[&String], name: &str| words.is_empty() || words.iter().any(|word| *word == name);

    let mut rates = Vec::new();
    for (_, name, engine, package) in
        DATABASES.into_iter().filter(|(word, ..)| is_chosen(&databases, word))
    {
        let setup =
            Setup { is_durable: true, mysql_home: package.map(install), ..Setup::default() };
        let main_sections = MAIN_SECTIONS.map(String::from);
        let sections = match package.is_some() && sections.is_empty() {
            true => Vec::from_iter(&main_sections),
            false => sections.clone(),
        };
        let server = (engine != Engine::Sqlite).then(|| Server::new(engine, setup));
        println!("\n{name}");
        for (_, measure) in
            SERVERLESS_SECTIONS.iter().filter(|(name, _)| is_chosen(&sections, name))
        {
            measure(&|| server.as_ref().map_or_else(sqlite_shop, Shop::on));
        }
        let Some(server) = server else { continue };
        if is_chosen(&sections, "drain") {
            rates.push((name, drain::each_way(&server)));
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

fn install((package, variable): Package) -> &'static Path {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/conda");
    let installed =
        Command::new(script).args([package, variable]).stderr(Stdio::inherit()).output().unwrap();
    assert!(installed.status.success(), "{package} is not installed");
    Path::new(String::from_utf8(installed.stdout).unwrap().leak().trim())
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
