//! The `lapsed_*` tables, and who creates them.

use crate::support::database::Engine;
use crate::support::lapsed::{Ran, Replica, lapsed};
use crate::support::proxy::{Fate, Proxy};
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    processes_that_migrate_together_all_succeed,
    the_printed_sql_counts_as_a_migration,
    a_later_releases_tables_are_left_alone,
    the_advice_about_a_dropped_table_works,
    a_lost_journal_is_replaced_only_when_asked,
}
on! { [mysql]: migrating_needs_no_named_lock }
on! { [mysql, postgres]:
    the_grants_in_the_docs_are_enough,
    tables_that_a_user_may_not_read_are_not_taken_for_missing,
}

fn processes_that_migrate_together_all_succeed(engine: Engine) {
    let shop = Shop::empty(engine);
    let mut all =
        [(); 6].map(|()| Replica::start(&mut shop.command(&["migrate", "--sample-shop"])));

    assert_eq!(all.each_mut().map(Replica::wait_for_exit), [Some(0); 6]);
    assert_eq!(shop.run("SELECT version FROM lapsed_migrations ORDER BY 1"), "1, 2");
    assert_eq!(shop.sweep().counts(), [0, 0, 0]);
}

/// Percona XtraDB Cluster forbids them.
fn migrating_needs_no_named_lock(engine: Engine) {
    let shop = Shop::usual(engine);
    let proxy = Proxy::to(&shop.url);
    shop.connect_through(&proxy.url);
    proxy.trap.arm("GET_LOCK", 0, |_| Fate::Cut);

    assert_eq!((shop.sweep().counts(), proxy.trap.is_armed()), ([1, 0, 0], true));
}

fn the_printed_sql_counts_as_a_migration(engine: Engine) {
    let shop = Shop::empty(engine);
    shop.run(&shop.lapsed("migrate --print --sample-shop").exits(0).stdout);

    assert_eq!(shop.lapsed("migrate --json").exits(0).json()["applied"], 0);
    assert_eq!(shop.sweep().counts(), [0, 0, 0]);
}

fn a_later_releases_tables_are_left_alone(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.lapsed("migrate").exits(0);
    shop.run("INSERT INTO lapsed_migrations VALUES (99); ALTER TABLE lapsed_closures ADD COLUMN later INT");

    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
}

fn the_advice_about_a_dropped_table_works(engine: Engine) {
    for table in
        ["runs", "holds", "pauses", "replicas", "locks"].map(|name| format!("lapsed_{name}"))
    {
        let shop = Shop::usual(engine);
        shop.lapsed("migrate").exits(0);
        shop.run(&format!("DROP TABLE {table}"));

        for command in ["sweep", "run", "check"] {
            shop.lapsed(command).exits(78).says(&[&format!("{table} is gone; `lapsed migrate`")]);
        }
        shop.lapsed("migrate").exits(0).says(&[&format!("empty: {table}.")]);
        assert_eq!(shop.sweep().counts(), [1, 0, 0]);
    }
}

fn a_lost_journal_is_replaced_only_when_asked(engine: Engine) {
    for also in ["SELECT 1", "DROP TABLE lapsed_migrations"] {
        let shop = Shop::usual(engine);
        shop.lapsed("migrate").exits(0);
        shop.run(&format!("DROP TABLE lapsed_closures; {also}"));

        for command in ["sweep", "run", "check", "migrate"] {
            shop.lapsed(command).exits(78).says(&["backup", "`lapsed migrate --new-journal`"]);
        }
        if also == "SELECT 1" {
            shop.lapsed("status").exits(78).says(&["`lapsed migrate --new-journal`"]);
        }
        shop.lapsed("migrate --new-journal").exits(0).says(&["empty: lapsed_closures."]);
        assert_eq!(shop.sweep().counts(), [1, 0, 0]);
    }
}

fn the_grants_in_the_docs_are_enough(engine: Engine) {
    let shop = Shop::empty(engine);
    shop.run(&format!(
        "CREATE TABLE orders (id INT PRIMARY KEY, status INT, made {});
         CREATE TABLE order_items (order_id INT, product_id INT, n INT);
         CREATE TABLE products (id INT PRIMARY KEY, stock INT);
         INSERT INTO orders VALUES (1, 0, {{3h ago}}); INSERT INTO order_items VALUES (1, 1, 2), (1, 99, 1); INSERT INTO products VALUES (1, 8)",
        engine.pick("DATETIME", "TIMESTAMP", "")
    ));
    shop.configure(
        "[shop]
         timezone = 'UTC'
         orders = { table = 'orders', key = 'id', placed_at = 'made', unpaid = 'status = 0', close = 'status = 1' }
         items = { table = 'order_items', order = 'order_id', quantity = 'n' }
         stock = [{ table = 'products', key = 'id', item = 'product_id', restore = 'stock = stock + {quantity}' }]",
    );
    let (user, _) = shop.connect_with_rights("SELECT");
    shop.lapsed("migrate").exits(78).says(&["lapsed migrate --print"]);
    shop.run(&shop.lapsed("migrate --print").stdout);
    if engine == Engine::MySql {
        shop.run(&format!("REVOKE ALL PRIVILEGES, GRANT OPTION FROM {user}"));
    }

    let page = include_str!("../../../docs/grants.md");
    let block =
        page.split(engine.pick("-- MySQL and MariaDB\n", "-- PostgreSQL\n", "")).last().unwrap();
    shop.run(&block.split("```").next().unwrap().replace("TO lapsed;", &format!("TO {user};")));
    shop.lapsed("check").exits(0).says(&["this user may close orders"]);
    let mut replica = shop.replica("a");
    replica.wait_for("sweep_finished");
    replica.stop();
    assert_eq!(replica.events("product_missing").len(), 1, "which deletes from the journal");
    assert_eq!(
        (shop.run("SELECT stock FROM products").as_str(), replica.events("retention_failed").len()),
        ("10", 0)
    );
}

fn tables_that_a_user_may_not_read_are_not_taken_for_missing(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.sweep();
    shop.run("UPDATE sample_orders SET status = 'unpaid'");
    let (user, _) = shop.connect_with_rights("SELECT");
    shop.run(&format!(
        "REVOKE ALL PRIVILEGES{} FROM {user}",
        engine.pick(", GRANT OPTION", " ON ALL TABLES IN SCHEMA public", "")
    ));
    for table in ["orders", "order_items", "products"] {
        shop.run(&format!("GRANT SELECT, UPDATE ON sample_{table} TO {user}"));
    }

    for command in ["audit", "status", "history", "resume", "sweep"] {
        shop.lapsed(command).exits(78).says(&["lapsed_migrations", "GRANT"]);
    }
    shop.lapsed("check").exits(0).says(&["lapsed_migrations", "GRANT"]).never_says("may close");
    for command in ["sweep --dry-run", "explain 1"] {
        shop.lapsed(command).exits(0).says(&["may not read the lapsed_* tables"]);
        assert_eq!(shop.lapsed(&format!("{command} --json")).json()["journal_hidden"], true);
    }
}

#[test]
fn the_example_that_needs_no_server_runs() {
    let directory = tempfile::tempdir().unwrap();
    let config = concat!(env!("CARGO_MANIFEST_DIR"), "/config/no-server.toml");
    let run = |line: &str| {
        Ran::of(lapsed().current_dir(directory.path()).args(line.split(' ')).args(["-c", config]))
    };

    run("sweep").exits(78).says(&["lapsed migrate"]);
    run("migrate --sample-shop").exits(0);
    run("sweep").exits(0).says(&["Closed 0 orders"]);
}
