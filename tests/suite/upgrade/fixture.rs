//! The release's binary, and the data that it writes. `REGENERATE=1 scripts/upgrade` stores that in
//! `fixtures`.

use std::path::PathBuf;
use std::process::Command;

use axum::http::StatusCode;
use serde_json::json;

use crate::support::database::Engine;
use crate::support::endpoint::Endpoint;
use crate::support::lapsed::{Ran, Replica};
use crate::support::shop::{ONE_TICK, Shop};

const TABLES: &str = "sample_products sample_orders sample_order_items lapsed_runs lapsed_closures lapsed_holds lapsed_pauses lapsed_replicas lapsed_locks";

/// A path in the release's source, in which `scripts/upgrade` has built it.
pub fn in_release(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("TEST_RELEASE").expect("run scripts/upgrade")).join(path)
}

pub fn release_program() -> PathBuf {
    in_release("target/debug/lapsed")
}

/// The release's binary, with the shop's config.
pub fn release(shop: &Shop, line: &str) -> Command {
    let mut command = Command::new(release_program());
    command
        .env_clear()
        .current_dir(shop.path(""))
        .args(line.split(' '))
        .args(["-c", "lapsed.toml"]);
    command
}

pub fn path(engine: Engine, extension: &str) -> String {
    let name = engine.pick("mysql", "postgres", "sqlite");
    format!("{}/tests/suite/upgrade/fixtures/{name}.{extension}", env!("CARGO_MANIFEST_DIR"))
}

/// A paused shop on which the release has run. Order 1 is closed, 2 awaits the webhook, 3 was
/// reopened, 4 fails, the gate keeps 5, and it gave no answer about 6.
pub fn written_by_release(engine: Engine) -> Shop {
    let shop = Shop::usual(engine);
    let run = |line: &str| Ran::of(&mut release(&shop, line));
    shop.order(3, "3h", &[(1, 1)]);
    run("sweep").exits(0);
    shop.run("UPDATE sample_orders SET status = 'unpaid' WHERE id = 3");
    [(2, 3), (4, -1), (5, 1), (6, 1)]
        .into_iter()
        .for_each(|(id, quantity)| shop.order(id, "3h", &[(1, quantity)]));
    let webhook = Endpoint::new(|_| StatusCode::SERVICE_UNAVAILABLE);
    let gate = Endpoint::new(|body| match body["orders"][0]["key"].as_str().unwrap() {
        "5" => Ok(json!({ "close": [] }).to_string()),
        "6" => Err(StatusCode::BAD_GATEWAY),
        key => Ok(json!({ "close": [key] }).to_string()),
    });
    shop.configure(&format!(
        "{ONE_TICK}{}{}batch_size = 1",
        webhook.config("webhook"),
        gate.config("gate")
    ));
    let mut replica = Replica::start(&mut release(&shop, "run --replica 旧"));
    replica.wait_for("sweep_finished");
    replica.wait_for("webhook_failed");
    replica.stop();
    run("pause --reason 盘点").exits(0);
    shop
}

/// Stores the rows as SQL, and the release's own reading of them as JSON.
pub fn store(shop: &Shop) {
    let run = |line: &str| Ran::of(&mut release(shop, line));
    let mut sql =
        "-- The schema and the rows are those of the release 82cb0ac. Do not edit them.\n\n"
            .to_owned();
    sql += &run("migrate --print --sample-shop").stdout;
    let mut session = crate::support::session::Session::open(&shop.url);
    for table in TABLES.split(' ') {
        for row in session.run(&format!("SELECT * FROM {table}")) {
            let quote = |cell: &String| {
                if cell == "NULL" {
                    cell.clone()
                } else {
                    format!("'{}'", cell.replace('\'', "''"))
                }
            };
            sql += &format!(
                "\nINSERT INTO {table} VALUES ({});",
                Vec::from_iter(row.iter().map(quote)).join(", ")
            );
        }
    }
    std::fs::write(path(shop.engine, "sql"), sql + "\n").unwrap();
    let status = run("status --json").json();
    let lines = ["history", "audit", "explain 2", "explain 4", "explain 5", "explain 6"];
    let mut read = serde_json::Map::from_iter(
        lines.map(|line| (line.into(), run(&format!("{line} --json")).json())),
    );
    read.insert("status".into(), json!({ "paused": status["paused"], "webhook": status["webhook"], "last_tick": status["last_tick"] }));
    std::fs::write(path(shop.engine, "json"), format!("{:#}\n", serde_json::Value::from(read)))
        .unwrap();
}
