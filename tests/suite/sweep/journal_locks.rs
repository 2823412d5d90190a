//! The journal while another transaction, such as a second batch, holds part of it.

use std::sync::mpsc;
use std::thread;

use crate::support::database::Engine;
use crate::support::endpoint::Endpoint;
use crate::support::eventually;
use crate::support::proxy::Fate;
use crate::support::session::Session;
use crate::support::shop::{EVERY_SECOND, Shop, ago};

on! { [mysql, postgres]:
    a_batch_corrects_its_closures_without_meeting_those_of_another,
    delivery_and_retention_meet_no_closure_of_an_open_batch,
}
on! { [mysql]: a_batch_that_is_a_deadlocks_victim_is_tried_again }

fn open_batch(shop: &Shop, closed_at: i64) -> Session {
    shop.lapsed("migrate").exits(0);
    shop.begin(&format!(
        "INSERT INTO lapsed_closures (orders_table, order_key, closed_at, pending, order_number, replica, stock)
         VALUES ('sample_orders', '505', {closed_at}, 1, '505', 'other', '[]')"
    ))
}

fn a_batch_corrects_its_closures_without_meeting_those_of_another(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(100);
    shop.run("INSERT INTO sample_order_items SELECT id, 99, 1 FROM sample_orders");
    let _other = open_batch(&shop, ago("1s").timestamp_millis());

    let swept = shop.sweep();
    assert_eq!((swept.counts(), swept.orders("product_missing").len()), ([100, 0, 0], 100));
    shop.run("DELETE FROM sample_order_items WHERE product_id = 99");
    shop.assert_drained(100);
}

fn delivery_and_retention_meet_no_closure_of_an_open_batch(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(100);
    shop.sweep();
    let long_ago = ago("91d").timestamp_millis();
    shop.run(&format!("UPDATE lapsed_closures SET pending = 1, closed_at = {long_ago}"));
    let _other = open_batch(&shop, long_ago);
    let webhook = Endpoint::new(|_| ());
    shop.configure(&webhook.config("webhook"));

    shop.sweep().never_says("webhook_failed");
    assert_eq!(shop.run("SELECT pending, COUNT(*) FROM lapsed_closures GROUP BY 1"), "0 100");

    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    eventually("the old rows are gone", || shop.run("SELECT COUNT(*) FROM lapsed_closures") == "0");
    assert!(replica.events("retention_failed").is_empty());
}

fn a_batch_that_is_a_deadlocks_victim_is_tried_again(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.lapsed("migrate").exits(0);
    // The server kills the transaction that has written less.
    let mut admin = shop.begin(
        "INSERT INTO sample_products VALUES (2, '', 0), (3, '', 0), (4, '', 0), (5, '', 0),
             (6, '', 0), (7, '', 0), (8, '', 0), (9, '', 0);
         SELECT 1 FROM lapsed_closures FORCE INDEX (PRIMARY) FOR UPDATE",
    );
    let (proxy, (tell, told)) = (shop.behind_proxy(), mpsc::channel());
    let mut watcher = Session::open(&shop.url);
    proxy.trap.arm("INSERT INTO lapsed_closures (", 0, move |_| {
        thread::spawn(move || {
            tell.send(admin.try_run("UPDATE sample_orders SET buyer_id = 505; COMMIT").is_ok())
        });
        let updates = "SELECT COUNT(*) FROM information_schema.processlist \
                       WHERE db = DATABASE() AND info LIKE 'UPDATE%'";
        eventually("the update is under way", || watcher.text(updates) == "1");
        Fate::Passes
    });

    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
    assert_eq!((told.recv().unwrap(), shop.stock(1)), (true, 10));
}
