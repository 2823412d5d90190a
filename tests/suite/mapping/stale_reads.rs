//! What a batch has read, and the shop then changes.

use std::sync::mpsc;

use crate::support::database::{Engine, Server};
use crate::support::proxy::Fate;
use crate::support::session::Session;
use crate::support::shop::{EVERY_SECOND, Shop};

on! { [mysql, postgres, sqlite]: a_key_that_changes_type_under_a_replica_is_read_anew }
on! { [mysql, postgres]:
    lines_are_read_under_the_locks_that_guard_them,
    a_buyer_who_locks_the_order_can_change_a_line_at_any_point,
}

fn a_key_that_changes_type_under_a_replica_is_read_anew(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    replica.wait_for("order_closed");

    shop.run(engine.pick(
        "ALTER TABLE sample_products MODIFY id VARCHAR(9);
         ALTER TABLE sample_order_items MODIFY product_id VARCHAR(9)",
        "ALTER TABLE sample_products ALTER id TYPE VARCHAR(9);
         ALTER TABLE sample_order_items ALTER product_id TYPE VARCHAR(9)",
        "BEGIN IMMEDIATE; DROP TABLE sample_products; DROP TABLE sample_order_items;
         CREATE TABLE sample_products (id TEXT PRIMARY KEY, name TEXT, stock INT);
         CREATE TABLE sample_order_items (order_id INT, product_id TEXT, quantity INT); COMMIT",
    ));
    shop.run(
        "INSERT INTO sample_products VALUES ('RED-7', 'red', 8), ('007', 'agent', 8);
         INSERT INTO sample_order_items VALUES (2, 'RED-7', 2), (2, '007', 2)",
    );
    shop.order(2, "3h", &[]);

    replica.wait_for_nth(2, "order_closed");
    replica.wait_for_a_sweep();
    assert_eq!(shop.run("SELECT stock FROM sample_products WHERE id <> '1'"), "10, 10");
    assert!(replica.events("product_missing").is_empty());
    assert!(replica.events("order_failed").is_empty());
}

/// Runs `change` at each request of a batch in turn, if `lock` is not refused, and sees that the
/// stock ends at 10 all the same.
fn assert_exact_whenever(
    engine: Engine,
    prepare: impl Fn(&Shop),
    lock: &'static str,
    change: &'static str,
) {
    let mut outcomes = std::collections::HashSet::new();
    for requests in 0..24 {
        let shop = Shop::usual(engine);
        prepare(&shop);
        let (proxy, (tell, told)) = (shop.behind_proxy(), mpsc::channel());
        let mut other = Session::open(&shop.url);
        // MySQL 5.7 has no NOWAIT.
        let lock = match engine == Engine::MySql && Server::shared(engine).is_mysql_5() {
            true => lock.replace("SELECT", "SELECT /*+ MAX_EXECUTION_TIME(200) */") + " FOR UPDATE",
            false => format!("{lock} FOR UPDATE NOWAIT"),
        };
        proxy.trap.arm(engine.begin_marker(), requests, move |_| {
            other.run("BEGIN");
            let is_open = other.try_run(&lock).is_ok_and(|rows| !rows.is_empty());
            other.run(if is_open { change } else { "ROLLBACK" });
            tell.send(is_open).unwrap();
            Fate::Passes
        });

        assert_eq!(
            (shop.sweep().counts(), shop.stock(1)),
            ([1, 0, 0], 10),
            "{requests} requests in"
        );
        outcomes.extend(told.try_recv());
    }
    assert_eq!(outcomes.len(), 2, "the change was both made and refused");
}

fn lines_are_read_under_the_locks_that_guard_them(engine: Engine) {
    let prepare = |shop: &Shop| {
        shop.run(
            "CREATE TABLE children (parent BIGINT PRIMARY KEY, state INT, product_id BIGINT, quantity INT);
             INSERT INTO children VALUES (1, 0, 1, 2)",
        );
        shop.configure(
            "[shop]
             preset = 'sample'
             items = { query = 'SELECT * FROM children WHERE state = 0', order = 'parent' }
             on_close = ['UPDATE children SET state = 1 WHERE parent IN ({orders})']
             on_close_locks = ['SELECT 1 FROM children WHERE parent IN ({orders})']",
        );
    };
    let cancel =
        "UPDATE children SET state = 1; UPDATE sample_products SET stock = stock + 2; COMMIT";
    assert_exact_whenever(engine, prepare, "SELECT 1 FROM children WHERE state = 0", cancel);
}

fn a_buyer_who_locks_the_order_can_change_a_line_at_any_point(engine: Engine) {
    let add = "UPDATE sample_order_items SET quantity = 5; UPDATE sample_products SET stock = stock - 3; COMMIT";
    assert_exact_whenever(
        engine,
        |_| {},
        "SELECT 1 FROM sample_orders WHERE status = 'unpaid'",
        add,
    );
}
