//! Data that the release wrote, and the rights that its manual asked for.

use serde_json::Value;

use super::{assert_kept, fixture};
use crate::support::database::Engine;
use crate::support::endpoint::{Endpoint, each};
use crate::support::eventually;
use crate::support::shop::{EVERY_SECOND, Shop};

on! { [mysql, postgres, sqlite]:
    the_releases_data_opens_whole_and_its_webhook_is_delivered,
    a_closure_of_the_release_is_undone,
    a_live_replica_of_the_release_fails_a_job_that_it_would_misread,
}
on! { [mysql, postgres]: a_user_with_the_releases_grants_keeps_closing_orders }

fn load(engine: Engine) -> Shop {
    let shop = Shop::empty(engine);
    shop.run(&std::fs::read_to_string(fixture::path(engine, "sql")).unwrap());
    // The fixture grows older every day.
    shop.configure("journal.keep = '3650d'");
    shop
}

fn the_releases_data_opens_whole_and_its_webhook_is_delivered(engine: Engine) {
    let (shop, webhook) = (load(engine), Endpoint::new(|_| ()));
    let read: Value =
        serde_json::from_slice(&std::fs::read(fixture::path(engine, "json")).unwrap()).unwrap();
    let holds = "SELECT order_key, reason FROM lapsed_holds ORDER BY 1";
    assert_eq!(shop.run(holds), "3 reopened, 4 failed, 5 kept, 6 unanswered");

    let migrated = shop.lapsed("migrate --json").exits(0).json();
    assert_eq!([&migrated["applied"], &migrated["version"]], [1, 2]);
    for (line, old) in read.as_object().unwrap() {
        assert_kept(old, &shop.lapsed(&format!("{line} --json")).json(), true);
    }

    shop.configure(&format!("{EVERY_SECOND}{}", webhook.config("webhook")));
    let replica = shop.replica("new");
    replica.wait_for("webhook_delivered");
    assert_eq!(replica.wait_for("sweep_finished")["paused"], true);
    let (request, closure) =
        (&webhook.requests()[0], &read["explain 2"]["orders"][0]["closures"][0]);
    assert!(each(&request["data"]["orders"], "id").concat().starts_with("sample_orders:2:"));
    assert_eq!(
        (&request["data"]["orders"][0]["stock"], request.get("job")),
        (&closure["stock"], None)
    );

    shop.run("UPDATE lapsed_holds SET retry_at = 0");
    shop.lapsed("resume").exits(0);
    eventually("the held orders close", || {
        shop.statuses() == "closed, closed, unpaid, unpaid, closed, closed"
    });
    replica.wait_for_a_sweep();
    assert_eq!(shop.stock(1), 16);
}

fn a_closure_of_the_release_is_undone(engine: Engine) {
    let shop = load(engine);
    let stock = shop.stock(1);

    assert_eq!(shop.lapsed("undo --since 3650d --json").exits(0).undone(), [2, 0, 1]);
    assert_eq!((shop.count("closed"), shop.stock(1)), (0, stock - 5));
}

fn a_user_with_the_releases_grants_keeps_closing_orders(engine: Engine) {
    let (shop, migration) = (load(engine), Shop::empty(engine).lapsed("migrate --print").stdout);
    let (user, _) = shop.connect_with_rights("SELECT");
    let all = engine.pick(", GRANT OPTION", " ON ALL TABLES IN SCHEMA public", "");
    shop.run(&format!("REVOKE ALL PRIVILEGES{all} FROM {user}"));
    for (rights, tables) in [
        ("SELECT", "sample_order_items lapsed_migrations"),
        ("SELECT, UPDATE", "sample_orders sample_products"),
        (
            "SELECT, INSERT, UPDATE, DELETE",
            "lapsed_closures lapsed_holds lapsed_locks lapsed_pauses lapsed_replicas lapsed_runs",
        ),
    ] {
        tables
            .split(' ')
            .for_each(|table| drop(shop.run(&format!("GRANT {rights} ON {table} TO {user}"))));
    }
    shop.configure(EVERY_SECOND);

    // An administrator may migrate, and grant nothing on the new table.
    for (order, is_migrated) in [("7", false), ("8", true)] {
        shop.lapsed("pause").exits(0);
        shop.lapsed("resume").exits(0);
        shop.order(order.parse().unwrap(), "3h", &[]);
        let mut replica = shop.replica("new");
        eventually("the order closes", || {
            replica.events("order_closed").iter().any(|event| event["order"] == order)
        });
        replica.wait_for("sweep_finished");
        shop.lapsed("status").exits(0);
        let checked = shop.lapsed("check").exits(0);
        assert_eq!(checked.stdout.contains("of an earlier format"), !is_migrated);
        replica.stop();
        assert_eq!(replica.events("migration_skipped").len(), usize::from(!is_migrated));
        assert!(
            replica.events("sweep_failed").is_empty()
                && replica.events("retention_failed").is_empty()
        );
        shop.run(&migration);
    }
    shop.configure(
        "shop.preset = 'sample'\njobs.later = { shop.preset = 'sample', close.after = '9h' }",
    );
    shop.lapsed("sweep --job later").exits(78).says(&["lapsed_jobs", "GRANT"]);
}

fn a_live_replica_of_the_release_fails_a_job_that_it_would_misread(engine: Engine) {
    let shop = load(engine);
    let now = chrono::Utc::now().timestamp_millis();
    shop.run(&format!(
        "INSERT INTO lapsed_replicas VALUES ('sample_orders', 'x', 'old', '0.1.0', {now})"
    ));
    shop.lapsed("check").exits(0).never_says("earlier release");

    shop.configure("shop = { preset = 'sample', orders.placed_at_is_wall_time = false }");
    shop.configure("jobs.later = { shop.preset = 'sample', close.after = '9h' }");
    for (job, key) in [("default", "shop.orders.placed_at_is_wall_time"), ("later", "[jobs]")] {
        let problem = format!("the replica old, which does not know {key}");
        shop.lapsed(&format!("check --job {job}")).exits(78).says(&[&problem]);
        shop.lapsed(&format!("status --job {job}")).exits(1).says(&[&problem]);
    }
}
