//! `/metrics`, `/healthz` and the alert rules.

use std::process::Command;

use crate::support::assert_has;
use crate::support::database::Engine;
use crate::support::endpoint::request;
use crate::support::process::run;
use crate::support::shop::Shop;

#[test]
fn promtool_accepts_the_metrics_and_the_rules_that_use_them() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.configure("metrics.listen = '127.0.0.1:0'");
    let replica = shop.replica("a");
    let port = replica.wait_for("metrics_listening")["address"].as_str().unwrap()
        ["127.0.0.1:".len()..]
        .parse()
        .unwrap();
    replica.wait_for("sweep_finished");

    assert_eq!(request(port, "GET", "/healthz").unwrap().0, 200);
    let (_, metrics) = request(port, "GET", "/metrics").unwrap();
    assert_has(&metrics, &["\nlapsed_orders_closed_total 1\n"]);
    std::fs::write(shop.path("metrics"), &metrics).unwrap();
    run(Command::new("promtool")
        .args(["check", "metrics"])
        .stdin(std::fs::File::open(shop.path("metrics")).unwrap()));

    let rules = concat!(env!("CARGO_MANIFEST_DIR"), "/config/alerts.yml");
    assert_has(&run(Command::new("promtool").args(["check", "rules", rules])), &["SUCCESS"]);
    let rules = std::fs::read_to_string(rules).unwrap();
    for name in rules
        .split(|c: char| !c.is_ascii_lowercase() && c != '_')
        .filter(|word| word.starts_with("lapsed_") && *word != "lapsed_job")
    {
        assert_has(&metrics, &[&format!("\n{name} ")]);
    }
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
