//! `status`, `history`, `explain`, `audit`, and the pause.

use serde_json::json;

use crate::support::database::{Engine, Server, Setup};
use crate::support::endpoint::each;
use crate::support::eventually;
use crate::support::lapsed::{Ran, counts};
use crate::support::shop::{EVERY_SECOND, LOCK_KEY, ONE_TICK, Shop};

on! { [mysql]: audit_reads_each_closure_a_few_times }
on! { [mysql, postgres, sqlite]:
    a_label_names_a_stock_row_in_every_report,
    status_is_a_monitoring_check,
    a_manual_sweep_is_no_finished_tick,
    history_lists_runs_and_closures_by_time,
    audit_finds_a_late_payment_with_its_stock,
    explain_follows_an_order_through_its_life,
    explain_shows_what_keeps_an_order_from_being_unpaid,
    a_pause_stops_a_sweep_and_outlives_a_restart,
}

fn status_is_a_monitoring_check(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(&format!("{EVERY_SECOND}[lock]\nttl = '1s'"));
    let before = shop.lapsed("status --json").exits(1).says(&["never run"]).json();
    assert_eq!(before["backlog"]["due"], 1);
    assert!(before["backlog"]["overdue_seconds"].as_i64().unwrap() >= 3600);

    shop.order(2, "3h", &[(1, -1)]);
    let mut replica = shop.replica("first\nreplica");
    replica.wait_for("sweep_finished");
    eventually("it is healthy", || shop.lapsed("status").code == 0);
    shop.lapsed("status").says(&["first\\nreplica", "1 order, up to 1h", "1 failing", "Next tick"]);

    replica.stop();
    eventually("ticks are missed", || shop.lapsed("status").code == 1);
    shop.lapsed("status").says(&["ticks are being missed", "No replicas"]);
}

fn a_manual_sweep_is_no_finished_tick(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.sweep();

    shop.lapsed("status")
        .exits(1)
        .says(&["none has ever finished", "no replica is running"])
        .never_says("are finishing");
}

#[test]
fn status_names_the_holder_and_reports_a_failing_tick() {
    let shop = Shop::sample(Engine::Postgres);
    shop.backlog(500);
    shop.configure(&format!("{ONE_TICK}[close]\nmax_rate = 1"));
    shop.lapsed("migrate").exits(0);
    let (user, _) = shop.connect_with_rights("ALL");
    let replica = shop.replica("a");
    replica.wait_for("order_closed");
    assert_eq!(shop.lapsed("status --json").exits(0).json()["lock"]["holder"], "a");
    shop.lapsed("status").says(&["a long sweep is under way"]);

    shop.run(&format!("REVOKE UPDATE ON sample_products FROM {user}"));
    replica.wait_for("sweep_failed");
    shop.lapsed("status").exits(1).says(&["ticks are failing", "permission denied"]);

    shop.insert("lapsed_runs", (0..9).map(|n| format!("'sample_orders', '{LOCK_KEY}', (SELECT MAX(tick) FROM lapsed_runs), '{n}', '{n}', 'b', 'failed', 0, 0, 0, 0, 1, 'away'")));
    shop.run(&format!(
        "UPDATE sample_orders SET status = 'paid'; GRANT UPDATE ON sample_products TO {user}"
    ));
    replica.wait_for("sweep_finished");
    shop.lapsed("status").exits(0);
}

fn history_lists_runs_and_closures_by_time(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.lapsed("history").exits(0).says(&["No runs"]);
    shop.sweep();
    shop.run("UPDATE lapsed_closures SET closed_at = closed_at - 7200000; UPDATE lapsed_runs SET tick = tick - 7200000");
    shop.order(2, "3h", &[(1, 1)]);
    shop.sweep();

    let numbers = |options: &str| {
        each(
            &shop.lapsed(&format!("history --json {options}")).exits(0).json()["closures"],
            "number",
        )
    };
    assert_eq!(numbers(""), ["2", "1"]);
    assert_eq!(
        [numbers("--since 1h"), numbers("--limit 1"), numbers("--until 1h")],
        [["2"], ["2"], ["1"]]
    );
    assert_eq!(
        each(&shop.lapsed("history --json --since 1h").json()["runs"], "outcome"),
        ["manual"]
    );
    shop.lapsed("history --since 2020-01-01")
        .says(&["sample_products: 2 of #1"])
        .never_says("more");
    let cut = shop.lapsed("history --limit 1 --json").json();
    assert_eq!([&cut["more_runs"], &cut["more_closures"]], [1, 1]);
}

fn audit_finds_a_late_payment_with_its_stock(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(1200);
    shop.sweep();
    assert_eq!(shop.lapsed("audit --json").exits(0).json()["checked"], 1200);
    shop.lapsed("history").says(&["(1180 more; raise --limit"]);

    shop.run("UPDATE sample_orders SET status = 'paid' WHERE id = 1190; UPDATE sample_orders SET status = 'unpaid' WHERE id = 2");
    let found = shop.lapsed("audit --json").exits(1).json()["orders"].take();
    assert_eq!(
        (each(&found, "number"), each(&found, "state")),
        (vec!["2".into(), "1190".into()], vec!["reopened".into(), "revived".into()])
    );
    assert_eq!(
        found[1]["stock"][1],
        json!({ "table": "sample_products", "key": "4", "quantity": 1 })
    );

    shop.run("UPDATE lapsed_closures SET closed_at = closed_at - 7200000");
    shop.lapsed("audit --since 3h").exits(1).says(&["1190", "sample_products: 1 of #1, 1 of #4"]);
    shop.lapsed("audit --since 1h").exits(0);
}

fn audit_reads_each_closure_a_few_times(engine: Engine) {
    let server = Server::new(engine, Setup::default());
    let (shop, closures) = (Shop::on(&server), 60_000);
    shop.lapsed("migrate").exits(0);
    let reads = || -> u64 {
        let rows =
            shop.run("SHOW GLOBAL STATUS WHERE variable_name RLIKE '^Handler_(read|icp_attempts)'");
        rows.split(", ").map(|row| row.split(' ').nth(1).unwrap().parse::<u64>().unwrap()).sum()
    };
    for batch in [1, 700, closures] {
        shop.run("TRUNCATE lapsed_closures");
        let row =
            |n| format!("'sample_orders', '{n}', {}, 0, '{n}', 'a', '[]', NULL, NULL", n / batch);
        shop.insert("lapsed_closures", (0..closures).map(row));
        shop.run("ANALYZE TABLE lapsed_closures");

        let before = reads();
        assert_eq!(shop.lapsed("audit --json").exits(0).json()["checked"], closures);
        let each = (reads() - before) / closures;
        assert!(each < 8, "{each} reads for each closure, in batches of {batch}");
    }
}

fn explain_follows_an_order_through_its_life(engine: Engine) {
    let shop = Shop::usual(engine);
    let state = || shop.lapsed("explain 1 --json").exits(0).json()["orders"][0]["state"].take();
    assert_eq!(state(), "due");
    shop.sweep();
    shop.lapsed("explain 1").says(&[
        "was closed by lapsed",
        "(manual)",
        "sample_products: 2 of #1",
    ]);

    for (change, expected) in [
        ("UPDATE sample_orders SET status = 'unpaid'", "reopened"),
        ("UPDATE sample_orders SET status = 'paid'", "revived"),
        ("DELETE FROM sample_orders", "deleted"),
        (
            "DELETE FROM lapsed_closures; INSERT INTO sample_orders VALUES (1, 1, 'paid', {3h ago}, NULL)",
            "not_unpaid",
        ),
    ] {
        shop.run(change);
        assert_eq!(state(), expected);
    }
    Ran::of(&mut shop.command(&["explain", "1 OR 1 = 1"])).exits(1).says(&["no order"]);
}

fn explain_shows_what_keeps_an_order_from_being_unpaid(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("UPDATE sample_orders SET status = 'paid'");
    shop.configure(
        r#"shop = { preset = "sample", orders.unpaid = "status = 'unpaid' AND ended_at IS NULL" }"#,
    );

    shop.lapsed("explain 1")
        .exits(0)
        .says(&["ended_at = NULL, status = paid", "status = 'unpaid'"]);
    assert_eq!(
        shop.lapsed("explain 1 --json").json()["orders"][0]["unpaid"],
        json!({ "values": { "ended_at": null, "status": "paid" }, "false_parts": ["status = 'unpaid'"] })
    );
}

fn a_pause_stops_a_sweep_and_outlives_a_restart(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(1000);
    shop.configure(&format!("{EVERY_SECOND}[close]\nmax_rate = 1"));
    let mut replica = shop.replica("a");
    replica.wait_for("order_closed");

    shop.lapsed("pause --reason outage").exits(0);
    let closed_by_then = shop.count("closed");
    assert_eq!(replica.wait_for("sweep_finished")["paused"], true);
    replica.stop();
    shop.configure("close.max_rate = 100000");
    let replica = shop.replica("b");
    assert_eq!(counts(&replica.wait_for_a_sweep()), [0, 0, 0]);
    assert!(shop.count("closed") <= closed_by_then + 1, "one batch at most");
    shop.lapsed("status").exits(0).says(&["outage", "paused"]);
    shop.lapsed("sweep").exits(75).says(&["outage"]);

    shop.lapsed("pause --for 1s").exits(0);
    eventually("the pause runs out", || shop.count("unpaid") == 0);
    shop.lapsed("resume").exits(0).says(&["was not paused"]);
}

fn a_label_names_a_stock_row_in_every_report(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("UPDATE sample_products SET name = '红茶\n500 g'");
    let labelled = |label: &str| {
        shop.configure(&format!(
            "shop.stock = [{{ table = 'sample_products', key = 'id', item = 'product_id', restore = 'stock = stock + {{quantity}}', label = '{label}' }}]"
        ))
    };
    labelled("nme");
    shop.lapsed("check").exits(78).says(&["shop.stock[0].label", "did you mean name"]);
    labelled("LOWER(name)");
    let shown = ["1 (红茶\\n500 g)"];

    assert_eq!(shop.lapsed("sweep --dry-run --json").json()["stock"][0]["label"], "红茶\n500 g");
    for command in ["sweep --dry-run", "explain 1", "rehearse 1"] {
        shop.lapsed(command).exits(0).says(&shown);
    }
    shop.sweep();
    shop.run("UPDATE sample_products SET stock = 0");
    for command in ["history", "explain 1", "undo --order 1 --dry-run", "undo --order 1"] {
        shop.lapsed(command).says(&shown);
    }
    labelled("(SELECT name UNION ALL SELECT name)");
    shop.lapsed("undo --order 1").exits(1).says(&["has too little"]);
    labelled("LOWER(name)");
    shop.run("UPDATE sample_orders SET status = 'paid'");
    shop.lapsed("audit").exits(1).says(&shown);
}
