//! Two tenants of one table, and a job that confirms receipt beside them.

use std::collections::BTreeSet;

use serde_json::json;

use super::by_job;
use crate::support::database::Engine;
use crate::support::endpoint::{Endpoint, SECRET, each, request};
use crate::support::lapsed::events;
use crate::support::process::free_port;
use crate::support::shop::{EVERY_SECOND, Shop};
use crate::support::{assert_has, eventually};

on! { [mysql, postgres, sqlite]:
    no_tick_or_webhook_crosses_over,
    no_hold_or_pause_crosses_over,
    no_audit_finding_crosses_over,
}
on! { [mysql, postgres]: silent_gates_take_no_tick_from_a_job_without_one }

/// Orders 1 and 2 are due, and are those of the tenants 1 and 2. Order 3 was shipped 8 days ago.
pub fn shop(engine: Engine) -> Shop {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[(1, 3)]);
    shop.order(3, "8d", &[(1, 5)]);
    shop.run("UPDATE sample_orders SET status = 'shipped', buyer_id = 1 WHERE id = 3");
    shop.configure(
        r#"[jobs.tenant]
        shards.id = [1, 2]
        shop = { preset = 'sample', orders.unpaid = "status = 'unpaid' AND buyer_id = {shard.id}" }

        [jobs.confirm]
        close.after = '7d'
        shop.timezone = 'UTC'
        [jobs.confirm.shop.orders]
        table = 'sample_orders'
        key = 'id'
        placed_at = 'placed_at'
        unpaid = "status = 'shipped'"
        close = "status = 'received'"
        closed = "status = 'received'""#,
    );
    shop
}

fn no_tick_or_webhook_crosses_over(engine: Engine) {
    let (shop, port) = (shop(engine), free_port());
    let [tenants, receipts] = [(); 2].map(|()| Endpoint::new(|_| ()));
    let gate = Endpoint::new(|body| json!({ "close": each(&body["orders"], "key") }).to_string());
    shop.configure(
        &(tenants.config("jobs.tenant.webhook") + &receipts.config("jobs.confirm.webhook")),
    );
    shop.configure(&format!(
        "{}{EVERY_SECOND}[metrics]\nlisten = '127.0.0.1:{port}'",
        gate.config("jobs.tenant.gate")
    ));
    let first = shop.replica("a");
    first.wait_for("metrics_listening");
    let replicas = [first, shop.replica("b")];

    let ticks = || {
        Vec::from_iter(
            events(&replicas, "sweep_finished")
                .iter()
                .map(|event| (event["tick"].to_string(), event["job"].to_string())),
        )
    };
    eventually("one tick is finished by all three jobs", || {
        let ticks = ticks();
        ticks.iter().any(|(tick, _)| ticks.iter().filter(|(other, _)| other == tick).count() == 3)
    });
    eventually("all is delivered", || {
        shop.run("SELECT COUNT(*), SUM(pending) FROM lapsed_closures") == "3 0"
    });
    let ticks = ticks();
    assert_eq!(BTreeSet::from_iter(&ticks).len(), ticks.len());
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("closed, closed, received", 13));
    let told = |endpoint: &Endpoint, orders: &str| {
        let describe = |body: &serde_json::Value| {
            format!(
                "{} {}",
                body["job"].as_str().unwrap(),
                each(body.pointer(orders).unwrap(), "key").concat()
            )
        };
        Vec::from_iter(BTreeSet::from_iter(endpoint.requests().iter().map(describe))).join(", ")
    };
    assert_eq!(told(&gate, "/orders"), "tenant/1 1, tenant/2 2");
    assert_eq!(told(&tenants, "/data/orders"), "tenant/1 1, tenant/2 2");
    assert_eq!(told(&receipts, "/data/orders"), "confirm 3");
    assert_has(
        &request(port, "GET", "/metrics").unwrap().1,
        &[r#"lapsed_orders_closed_total{lapsed_job="tenant/2"} "#],
    );
}

fn no_hold_or_pause_crosses_over(engine: Engine) {
    let shop = shop(engine);
    shop.refuse_updates("NEW.id = 1");
    shop.lapsed("pause --job tenant/2 --reason stocktaking").exits(0);
    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    replica.wait_for("order_failed");
    replica.wait_for_nth(replica.events("sweep_finished").len() + 6, "sweep_finished");

    assert_eq!(shop.statuses(), "unpaid, unpaid, received");
    let status = shop.lapsed("status --json");
    assert_eq!(by_job(&status, "/backlog/failing"), "tenant/1 1, tenant/2 0, confirm 0");
    assert_eq!(
        by_job(&status, "/paused/reason"),
        "tenant/1 null, tenant/2 stocktaking, confirm null"
    );
    assert_eq!(shop.run("SELECT orders_table, order_key FROM lapsed_holds"), "job:tenant/1 1");

    assert_eq!(
        by_job(&shop.lapsed("resume --json --job tenant").exits(0), "/was_paused"),
        "tenant/1 false, tenant/2 true"
    );
    eventually("the second tenant's order closes", || {
        shop.statuses() == "unpaid, closed, received"
    });
}

fn no_audit_finding_crosses_over(engine: Engine) {
    let shop = shop(engine);
    shop.sweep();
    assert_eq!(
        by_job(&shop.lapsed("audit --json").exits(0), "/checked"),
        "tenant/1 1, tenant/2 1, confirm 1"
    );

    shop.run("UPDATE sample_orders SET status = 'paid' WHERE id = 2");
    assert_eq!(
        by_job(&shop.lapsed("audit --json").exits(1), "/orders/0/key"),
        "tenant/1 null, tenant/2 2, confirm null"
    );
    shop.lapsed("audit --job confirm").exits(0);
    assert_eq!(
        by_job(&shop.lapsed("history --json").exits(0), "/closures/0/key"),
        "tenant/1 1, tenant/2 2, confirm 3"
    );
}

/// There are two turns at the database, and each tenant would keep one for five minutes.
fn silent_gates_take_no_tick_from_a_job_without_one(engine: Engine) {
    let (shop, silent) = (shop(engine), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    shop.configure(&format!(
        "{EVERY_SECOND}[database]\nconnections = 3
         [jobs.tenant.gate]\nurl = 'http://{}'\nsecret = '{SECRET}'\ntimeout = '5m'",
        silent.local_addr().unwrap()
    ));
    let replica = shop.replica("a");
    silent.set_nonblocking(true).unwrap();
    let mut requests = Vec::new();
    eventually("a tenant is waiting for the gate", || {
        requests.extend(silent.accept());
        !requests.is_empty()
    });

    assert_eq!(replica.wait_for_a_sweep()["job"], "confirm");
    assert_eq!(shop.statuses(), "unpaid, unpaid, received");
}
