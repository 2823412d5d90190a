//! `/metrics`, `/healthz`, `/readyz`, the alert rules and the dashboard.

use std::collections::BTreeSet;
use std::process::Command;

use serde_json::{Value, json};

use super::shop_with_redis;
use crate::support::database::Engine;
use crate::support::endpoint::request;
use crate::support::lapsed::Replica;
use crate::support::process::{free_port, run};
use crate::support::shop::{EVERY_SECOND, ONE_TICK, Shop};
use crate::support::{assert_has, eventually};

on! { [mysql, postgres, sqlite]: the_gauges_follow_the_state_of_the_work }

const RULES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/config/alerts.yml");
const DASHBOARD: &str = include_str!("../../../config/dashboard.json");

struct Scraped {
    replica: Replica,
    port: u16,
}

impl Scraped {
    fn start(command: &mut Command) -> Self {
        let replica = Replica::start(command.env("LAPSED__METRICS__LISTEN", "127.0.0.1:0"));
        let address = replica.wait_for("metrics_listening")["address"].clone();
        Self { replica, port: address.as_str().unwrap()["127.0.0.1:".len()..].parse().unwrap() }
    }

    fn get(&self, path: &str) -> (u16, String) {
        request(self.port, "GET", path).unwrap()
    }

    fn value(&self, series: &str) -> Option<u64> {
        let (_, text) = self.get("/metrics");
        text.lines().find_map(|line| line.strip_prefix(&format!("lapsed_{series} "))?.parse().ok())
    }

    #[track_caller]
    fn wait_for(&self, series: &str, value: u64) {
        eventually(&format!("{series} is {value}"), || self.value(series) == Some(value));
    }

    #[track_caller]
    fn wait_for_readiness(&self, status: u16) {
        eventually(&format!("/readyz answers {status}"), || self.get("/readyz").0 == status);
        assert_eq!(self.get("/healthz").0, 200);
    }
}

fn series_in(text: &str) -> BTreeSet<&str> {
    let words = text.split(|c: char| !c.is_ascii_lowercase() && c != '_');
    words.filter(|word| word.starts_with("lapsed_") && *word != "lapsed_job").collect()
}

#[test]
fn promtool_accepts_the_metrics_the_rules_and_the_dashboards_queries() {
    let shop = Shop::usual(Engine::Sqlite);
    let scraped = Scraped::start(&mut shop.command(&["run"]));
    scraped.wait_for("orders_closed_total", 1);
    scraped.wait_for("oldest_overdue_seconds", 0);
    scraped.wait_for("late_payments", 0);

    let (_, metrics) = scraped.get("/metrics");
    std::fs::write(shop.path("metrics"), &metrics).unwrap();
    run(Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(std::fs::File::open(shop.path("metrics")).unwrap()));

    let dashboard: Value = serde_json::from_str(DASHBOARD).unwrap();
    let targets = dashboard["panels"]
        .as_array()
        .unwrap()
        .iter()
        .flat_map(|panel| panel["targets"].as_array().unwrap());
    let queries = Vec::from_iter(targets.map(|target| {
        json!({ "record": "panel", "expr": target["expr"].as_str().unwrap().replace("$__rate_interval", "5m") })
    }));
    let panels = json!({ "groups": [{ "name": "panels", "rules": queries }] });
    std::fs::write(shop.path("panels.yml"), panels.to_string()).unwrap();
    let mut check = Command::new("promtool");
    run(check.args(["check", "rules", "--lint=none", RULES]).arg(shop.path("panels.yml")));

    let used = std::fs::read_to_string(RULES).unwrap() + DASHBOARD;
    assert_eq!(series_in(&used).difference(&series_in(&metrics)).next(), None);
}

#[test]
fn each_alert_on_a_gauge_fires_when_it_should_and_not_before() {
    let tests = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/suite/daemon/alert_tests.yml");
    assert_has(&run(Command::new("promtool").args(["test", "rules", tests])), &["SUCCESS"]);
}

fn the_gauges_follow_the_state_of_the_work(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(&format!("brake.orders = 10\nclose.restock = 'after-close'\n{EVERY_SECOND}"));
    shop.refuse_updates_of("sample_products", "NEW.id = 1");
    let scraped = Scraped::start(&mut shop.command(&["run"]));

    for (series, value) in
        [("brake_tripped", 1), ("paused", 1), ("orders_due", 1), ("owed_rows", 0)]
    {
        scraped.wait_for(series, value);
    }
    eventually("an order is an hour overdue", || {
        scraped.value("oldest_overdue_seconds").is_some_and(|seconds| seconds / 3600 == 1)
    });

    shop.lapsed("resume").exits(0);
    for (series, value) in
        [("brake_tripped", 0), ("paused", 0), ("orders_due", 0), ("owed_rows", 1)]
    {
        scraped.wait_for(series, value);
    }
    eventually("the debt ages", || scraped.value("oldest_debt_seconds") > Some(0));
    shop.allow_updates_of("sample_products");
    scraped.wait_for("owed_rows", 0);
    scraped.wait_for("oldest_debt_seconds", 0);

    scraped.wait_for("late_payments", 0);
    shop.run("UPDATE sample_orders SET status = 'paid'");
    scraped.wait_for("late_payments", 1);
    eventually("the finding is dismissed", || shop.lapsed("audit --dismiss").code == 0);
    scraped.wait_for("late_payments", 0);
    assert!(scraped.replica.events("metrics_failed").is_empty());
}

#[test]
fn a_replica_without_its_database_is_alive_but_not_ready_and_shows_no_gauge() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.connect_through(&format!("postgres://127.0.0.1:{}/shop", free_port()));
    let scraped = Scraped::start(&mut shop.command(&["run"]));

    scraped.replica.wait_for("sweep_failed");
    scraped.wait_for_readiness(503);
    assert_eq!(scraped.value("orders_due"), None);
}

#[test]
fn readiness_follows_the_lock() {
    let (shop, mut redis) = shop_with_redis(Engine::Sqlite, 1, EVERY_SECOND);
    let scraped = Scraped::start(&mut shop.command(&["run"]));
    scraped.wait_for_readiness(200);
    redis.process.kill();
    scraped.wait_for_readiness(503);
    redis.start();
    scraped.wait_for_readiness(200);
}

/// A rolling update would otherwise replace every working replica.
#[test]
fn a_replica_with_a_wrong_lock_is_not_ready_although_others_finish_the_ticks() {
    let (shop, _redis) = shop_with_redis(Engine::Sqlite, 1, ONE_TICK);
    let working = shop.replica("a");
    working.wait_for("sweep_finished");

    let nowhere = format!("redis://127.0.0.1:{}", free_port());
    let wrong = Scraped::start(shop.command(&["run"]).env("LAPSED__LOCK__URL", nowhere));
    let right = Scraped::start(&mut shop.command(&["run"]));
    // A replica reads its gauges after its turn.
    [&wrong, &right].iter().for_each(|scraped| scraped.wait_for("orders_due", 0));
    assert_eq!([wrong, right].map(|scraped| scraped.get("/readyz").0), [503, 200]);
}

#[test]
fn a_port_that_is_taken_stops_no_sweep() {
    let (shop, taken) =
        (Shop::usual(Engine::Sqlite), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    shop.configure(&format!("metrics.listen = '{}'", taken.local_addr().unwrap()));

    let replica = shop.replica("a");
    replica.wait_for("metrics_failed");
    assert_eq!(replica.wait_for("sweep_finished")["closed"], 1);
}
