//! Passing over busy rows without joining their queue, where a deadlock check would see it.

use std::sync::mpsc;

use crate::support::database::{Engine, Server, Setup};
use crate::support::proxy::Fate;
use crate::support::session::Session;
use crate::support::shop::{Shop, WITH_CLOSE};

on! { [mysql]:
    a_batch_never_queues_for_a_busy_row,
    a_server_that_rolls_back_on_a_lock_timeout_keeps_exact_books,
    a_plan_that_sorts_or_reads_ahead_takes_no_free_row_for_busy,
    a_key_whose_index_finds_no_row_is_refused,
    a_locked_table_fails_the_sweep_by_that_name,
}
on! { [mysql, postgres]: many_busy_rows_hold_up_no_other_order }

/// Order n has one unit of product n, which has no stock.
fn one_order_for_each_product(shop: &Shop, count: u32) {
    for id in 1..=count {
        shop.product(id, 0);
        shop.order(id, "3h", &[(id, 1)]);
    }
}

fn map_stock(shop: &Shop, key: &str, filter: &str) {
    shop.configure(&format!(
        "[shop]
         preset = 'sample'
         [[shop.stock]]
         table = 'sample_products'
         key = '{key}'
         item = 'product_id'
         restore = 'stock = stock + {{quantity}}'
         filter = '{filter}'"
    ));
}

/// One statement a row, since a scan would lock their neighbours too.
fn hold(shop: &Shop, table: &str, ids: impl IntoIterator<Item = u32>) -> Session {
    let locks =
        ids.into_iter().map(|id| format!("SELECT 1 FROM {table} WHERE id = {id} FOR UPDATE"));
    shop.begin(&locks.collect::<Vec<_>>().join("; "))
}

fn a_batch_never_queues_for_a_busy_row(engine: Engine) {
    let server = Server::new(engine, Setup::default());
    let shop = Shop::on(&server);
    one_order_for_each_product(&shop, 12);
    map_stock(&shop, "id", "id <> 4");
    shop.run("DELETE FROM sample_products WHERE id = 2");
    let (proxy, (tell, told)) = (shop.behind_proxy(), mpsc::channel());
    let held =
        [hold(&shop, "sample_products", [1, 4, 6, 7]), hold(&shop, "sample_orders", [9, 12])];
    shop.run("SET GLOBAL innodb_monitor_enable = 'lock_rec_lock_waits'");
    let mut watcher = Session::open(&shop.url);
    proxy.trap.arm(engine.commit_marker(), 0, move |_| {
        let seen = watcher.text(
            "SELECT count FROM information_schema.innodb_metrics WHERE name = 'lock_rec_lock_waits'",
        );
        watcher.run("SET TRANSACTION ISOLATION LEVEL READ UNCOMMITTED");
        let closing = watcher.text("SELECT id FROM sample_orders WHERE status = 'closed' ORDER BY 1");
        tell.send((seen, closing)).unwrap();
        drop(held);
        Fate::Passes
    });

    assert_eq!(shop.sweep().counts(), [12, 0, 0]);
    assert_eq!(told.recv().unwrap(), ("0".into(), "2, 3, 4, 5, 8, 10, 11".into()));
    assert_eq!(shop.run("SELECT id, stock FROM sample_products WHERE stock <> 1"), "4 0");
}

fn a_server_that_rolls_back_on_a_lock_timeout_keeps_exact_books(engine: Engine) {
    let server = Server::new(engine, Setup { rolls_back_on_timeout: true, ..Setup::default() });
    let shop = Shop::on(&server);
    shop.configure(WITH_CLOSE);
    one_order_for_each_product(&shop, 3);
    let _checkout = hold(&shop, "sample_products", [2]);

    assert_eq!(shop.sweep().counts(), [2, 0, 1]);
    assert_eq!(shop.run("SELECT order_key FROM lapsed_closures ORDER BY 1"), "1, 3");
    assert_eq!(shop.run("SELECT stock FROM sample_products ORDER BY id"), "1, 0, 1");
}

fn a_plan_that_sorts_or_reads_ahead_takes_no_free_row_for_busy(engine: Engine) {
    for (change, filter) in [
        (
            "ALTER TABLE sample_products TABLESPACE innodb_file_per_table;
             ALTER TABLE sample_products PARTITION BY HASH (id) PARTITIONS 4",
            "1 = 1",
        ),
        (
            "CREATE TABLE shelves (label VARCHAR(200) PRIMARY KEY); INSERT INTO shelves VALUES ('sold')",
            "name IN (SELECT label FROM shelves)",
        ),
    ] {
        let shop = Shop::sample(engine);
        shop.configure(WITH_CLOSE);
        one_order_for_each_product(&shop, 28);
        // With two orders each, the busy rows are waited for first, and use up the patience.
        (21..=28).for_each(|product| shop.order(product + 100, "3h", &[(product, 1)]));
        shop.run(&format!("UPDATE sample_products SET name = 'sold'; {change}"));
        map_stock(&shop, "id", filter);
        let _checkout = hold(&shop, "sample_products", 21..=28);

        assert_eq!(shop.sweep().counts(), [20, 0, 16], "{change}");
    }
}

fn a_key_whose_index_finds_no_row_is_refused(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("ALTER TABLE sample_products ADD UNIQUE (name) USING HASH");
    map_stock(&shop, "name", "1 = 1");

    // MySQL makes a B-tree of it.
    if shop.run("SELECT VERSION()").contains("MariaDB") {
        shop.lapsed("sweep").exits(78).says(&["shop.stock[0].key", "B-tree"]);
    } else {
        shop.lapsed("sweep").exits(0);
    }
}

fn a_locked_table_fails_the_sweep_by_that_name(engine: Engine) {
    let shop = Shop::usual(engine);
    let (proxy, (keep, _kept)) = (shop.behind_proxy(), mpsc::channel());
    let mut admin = Session::open(&shop.url);
    proxy.trap.arm(engine.begin_marker(), 0, move |_| {
        admin.run("LOCK TABLES sample_products WRITE");
        keep.send(admin).unwrap();
        Fate::Passes
    });

    shop.lapsed("sweep").exits(1).says(&["a whole table is locked"]);
    assert_eq!(shop.statuses(), "unpaid");
}

fn many_busy_rows_hold_up_no_other_order(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.configure(WITH_CLOSE);
    one_order_for_each_product(&shop, 100);
    let _import = hold(&shop, "sample_products", (1..=100).step_by(2));

    assert_eq!(shop.sweep().counts(), [50, 0, 50]);
    assert_eq!(
        shop.run("SELECT DISTINCT id % 2, stock FROM sample_products ORDER BY 1"),
        "0 1, 1 0"
    );
}
