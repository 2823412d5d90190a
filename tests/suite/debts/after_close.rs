//! `close.restock = "after-close"`, with the stock beside the orders.

use std::sync::{Arc, Mutex};

use super::{AFTER_CLOSE, owed};
use crate::support::buyers::buying_during;
use crate::support::database::Engine;
use crate::support::endpoint::{Endpoint, each};
use crate::support::eventually;
use crate::support::session::Session;
use crate::support::shop::{EVERY_SECOND, Shop, WITH_CLOSE};

on! { [mysql, postgres, sqlite]:
    a_backlog_returns_each_unit_once,
    a_row_that_refuses_stays_owed_and_holds_up_no_other,
    the_journal_has_only_the_rows_that_get_stock,
    a_debt_outlives_a_pause_and_a_change_of_mode,
    a_debt_whose_entry_is_gone_waits_for_it,
    the_webhook_follows_the_stock,
    an_undo_pays_first_and_never_cancels_a_debt,
    a_rehearsal_shows_what_would_be_owed,
    stock_returns_while_a_slow_pass_goes_on,
    a_renamed_job_keeps_its_debts,
}

on! { [mysql, postgres]:
    an_order_closes_while_its_products_are_held,
    two_hot_products_defer_no_order_and_kill_no_checkout,
    a_backlog_drains_on_one_connection_while_the_shop_is_selling,
    check_recommends_it_after_a_busy_row_and_warns_of_refunds_that_read_stock,
}

fn after_close(shop: Shop) -> Shop {
    shop.configure(AFTER_CLOSE);
    shop
}

/// The usual shop, whose order has closed and is still owed its 2 units. The row takes them now.
fn with_a_debt(engine: Engine) -> Shop {
    let shop = after_close(Shop::usual(engine));
    shop.refuse_updates_of("sample_products", "NEW.id = 1");
    shop.lapsed("sweep").exits(1).says(&[
        "Closed 1 order",
        "Still owed, to 1 stock row",
        "under review",
    ]);
    shop.allow_updates_of("sample_products");
    assert_eq!((shop.stock(1), owed(&shop)), (8, 1));
    shop.lapsed("explain 1").exits(0).says(&["Still owed"]);
    shop
}

fn a_backlog_returns_each_unit_once(engine: Engine) {
    let shop = after_close(Shop::sample(engine));
    shop.backlog(3000);
    shop.configure("close.batch_size = 7");
    shop.lapsed("sweep --limit 30").exits(0);
    shop.assert_drained(30);
    shop.configure("close.batch_size = 300");
    let swept = shop.sweep().says(&["stock_returned"]);
    assert_eq!((swept.counts(), &swept.json()["owed"]["rows"]), ([2970, 0, 0], &0.into()));
    shop.assert_drained(3000);
    assert_eq!(shop.run("SELECT COUNT(*) FROM lapsed_debts"), "0");
}

fn a_row_that_refuses_stays_owed_and_holds_up_no_other(engine: Engine) {
    let shop = after_close(Shop::sample(engine));
    shop.backlog(100);
    shop.refuse_updates_of("sample_products", "NEW.id IN (4, 7)");
    for _ in 0..2 {
        shop.lapsed("sweep --json").exits(1).says(&[
            "restock_failed",
            r#""product":"7""#,
            "under review",
        ]);
        assert_eq!(shop.run("SELECT id FROM sample_products WHERE stock <> 20 ORDER BY 1"), "4, 7");
    }
    let status = shop.lapsed("status --json").json();
    assert!(status["owed"]["rows"] == 2 && status["owed"]["oldest"].is_string(), "{status}");
    shop.lapsed("status").says(&["Owed", "to 2 stock rows", "stock stays owed", "under review"]);
    shop.lapsed("check").exits(0).says(&["2 stock rows still owed"]);

    shop.allow_updates_of("sample_products");
    shop.sweep();
    shop.assert_drained(100);
}

fn the_journal_has_only_the_rows_that_get_stock(engine: Engine) {
    let shop = after_close(Shop::usual(engine));
    shop.product(2, 1000);
    shop.order(2, "3h", &[(1, 1), (2, 1), (3, 1)]);
    shop.configure(
        "[[shop.stock]]\ntable = 'sample_products'\nkey = 'id'\nitem = 'product_id'\n\
         restore = 'stock = stock + {quantity}'\nfilter = 'stock < 1000'",
    );
    assert_eq!(shop.sweep().orders("product_missing"), ["2"]);
    assert_eq!((shop.stock(1), shop.stock(2)), (11, 1000));
    shop.lapsed("undo --order 2").exits(0);
    assert_eq!((shop.stock(1), shop.stock(2)), (10, 1000));

    let deleted = with_a_debt(engine);
    deleted.run("DELETE FROM sample_products");
    assert_eq!((deleted.sweep().orders("product_missing"), owed(&deleted)), (vec!["1".into()], 0));
}

fn a_debt_outlives_a_pause_and_a_change_of_mode(engine: Engine) {
    let shop = with_a_debt(engine);
    shop.lapsed("pause").exits(0);
    shop.lapsed("sweep").exits(75);
    assert_eq!((shop.stock(1), owed(&shop)), (10, 0));

    let shop = with_a_debt(engine);
    shop.lapsed("pause").exits(0);
    shop.configure(WITH_CLOSE);
    shop.replica("a").wait_for("stock_returned");
    assert_eq!((shop.stock(1), owed(&shop)), (10, 0));
}

fn a_debt_whose_entry_is_gone_waits_for_it(engine: Engine) {
    let shop = with_a_debt(engine);
    let config = std::fs::read_to_string(shop.path("lapsed.toml")).unwrap();
    shop.configure("shop.stock = []");
    shop.lapsed("sweep").exits(1).says(&["restock_failed", "stock by id", "put it back"]);
    shop.replace_config(&config);
    shop.sweep();
    assert_eq!(shop.stock(1), 10);
}

fn the_webhook_follows_the_stock(engine: Engine) {
    let shop = after_close(Shop::usual(engine));
    shop.product(2, 0);
    shop.order(2, "3h", &[(2, 5)]);
    shop.refuse_updates_of("sample_products", "NEW.id = 1");
    let url = shop.url.clone();
    let stocks = Arc::new(Mutex::new(Vec::new()));
    let seen = stocks.clone();
    let webhook = Endpoint::new(move |body| {
        let stock = Session::open(&url).text("SELECT stock FROM sample_products ORDER BY id");
        seen.lock()
            .unwrap()
            .push(format!("{}: {stock}", each(&body["data"]["orders"], "key").join(" ")));
    });
    shop.configure(&format!("{EVERY_SECOND}{}", webhook.config("webhook")));
    let replica = shop.replica("a");
    replica.wait_for("webhook_delivered");
    replica.wait_for_a_sweep();
    shop.allow_updates_of("sample_products");
    replica.wait_for_nth(2, "webhook_delivered");
    assert_eq!(*stocks.lock().unwrap(), ["2: 8, 5", "1: 10, 5"]);
}

fn an_undo_pays_first_and_never_cancels_a_debt(engine: Engine) {
    let shop = with_a_debt(engine);
    shop.refuse_updates_of("sample_products", "NEW.stock > OLD.stock");
    shop.lapsed("undo --order 1").exits(1).says(&["its stock is still owed"]);
    assert_eq!((shop.statuses().as_str(), shop.stock(1), owed(&shop)), ("closed", 8, 1));

    shop.allow_updates_of("sample_products");
    shop.lapsed("undo --order 1").exits(0).says(&["stock_returned"]);
    assert_eq!((shop.statuses().as_str(), shop.stock(1), owed(&shop)), ("unpaid", 8, 0));

    let shop = with_a_debt(engine);
    shop.run("UPDATE sample_orders SET status = 'paid'");
    shop.lapsed("audit --retake").exits(0).says(&["stock_returned", "order_retaken"]);
    assert_eq!((shop.stock(1), owed(&shop)), (8, 0));
}

fn a_rehearsal_shows_what_would_be_owed(engine: Engine) {
    let shop = after_close(Shop::usual(engine));
    shop.lapsed("rehearse").exits(0).says(&["What would be owed"]);
    let rehearsed = shop.lapsed("rehearse --json").exits(0).json();
    assert_eq!(
        (each(&rehearsed["owed"], "key"), each(&rehearsed["owed"], "quantity")),
        (vec!["1".into()], vec!["2".into()])
    );
    assert!(each(&rehearsed["changes"], "after").contains(&"10".into()), "{rehearsed}");
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid", 8));

    shop.refuse_updates_of("sample_products", "NEW.id = 1");
    shop.lapsed("rehearse").exits(1).says(&["under review"]);
}

fn stock_returns_while_a_slow_pass_goes_on(engine: Engine) {
    let shop = after_close(Shop::sample(engine));
    shop.backlog(1000);
    shop.configure("close.max_rate = 1");
    let _replica = shop.replica("a");
    eventually("stock has returned", || shop.run("SELECT SUM(stock) FROM sample_products") != "0");
    assert!(shop.count("unpaid") > 0);
}

fn a_renamed_job_keeps_its_debts(engine: Engine) {
    let shop = with_a_debt(engine);
    shop.replace_config(&format!(
        "database.url = '{}'\njobs.orders.shop.preset = 'sample'",
        shop.url
    ));
    shop.lapsed("migrate --rename-job default orders").exits(0);
    shop.sweep();
    assert_eq!(shop.stock(1), 10);
}

fn an_order_closes_while_its_products_are_held(engine: Engine) {
    let shop = after_close(Shop::usual(engine));
    shop.product(2, 0);
    shop.order(2, "3h", &[(1, 1), (2, 5)]);
    let mut checkout = shop.begin("UPDATE sample_products SET stock = stock - 1 WHERE id = 1");
    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    assert_eq!(replica.wait_for("restock_failed")["product"], "1");
    assert_eq!((shop.statuses().as_str(), shop.stock(2), owed(&shop)), ("closed, closed", 5, 1));

    checkout.run("COMMIT");
    eventually("the stock is back", || shop.stock(1) == 10);
}

fn two_hot_products_defer_no_order_and_kill_no_checkout(engine: Engine) {
    let shop = after_close(Shop::sample(engine));
    shop.backlog(2000);
    shop.run("UPDATE sample_products SET stock = 1000000");
    let take =
        |product| format!("UPDATE sample_products SET stock = stock - 1 WHERE id = {product}");
    // Carts take their products against the order of the keys, which is the one that can deadlock.
    let checkout = |buyer, _| [10 - buyer % 2, 4, 1].map(take).into();
    let checkouts =
        buying_during(&shop.url, 4, checkout, || assert_eq!(shop.sweep().counts(), [2000, 0, 0]));
    assert_eq!(checkouts.killed, [""; 0]);
    let expected = 10_000_000 + 4000 - 3 * checkouts.done;
    assert_eq!(shop.run("SELECT SUM(stock) FROM sample_products"), expected.to_string());
}

fn a_backlog_drains_on_one_connection_while_the_shop_is_selling(engine: Engine) {
    let connections_at_the_end = |buyers| {
        let shop = after_close(Shop::sample(engine));
        shop.backlog(4000);
        let session = engine.pick("CONNECTION_ID()", "pg_backend_pid()", "");
        shop.configure(&format!(
            "close.batch_size = 50\nshop.preset = 'sample'\n\
             shop.orders.close = \"status = 'closed', buyer_id = {session}\""
        ));
        let checkout =
            |_, _| vec!["UPDATE sample_products SET stock = stock + 1 WHERE id = 1".into()];
        let sweep = || assert_eq!(shop.sweep().counts(), [4000, 0, 0]);
        if buyers == 0 {
            sweep()
        } else {
            drop(buying_during(&shop.url, buyers, checkout, sweep))
        }
        shop.run("SELECT COUNT(DISTINCT buyer_id) FROM sample_orders WHERE id > 3000")
    };
    assert_eq!([0, 2].map(connections_at_the_end), ["3", "1"]);
}

fn check_recommends_it_after_a_busy_row_and_warns_of_refunds_that_read_stock(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.lapsed("check").exits(0).never_says("set close.restock");
    shop.configure(&format!("{WITH_CLOSE}{EVERY_SECOND}"));
    let checkout = shop.begin("UPDATE sample_products SET stock = stock - 1 WHERE id = 1");
    let mut replica = shop.replica("a");
    replica.wait_for("sweep_finished");
    replica.stop();
    drop(checkout);
    shop.lapsed("check").exits(0).says(&["set close.restock = \"after-close\""]);

    shop.configure(AFTER_CLOSE);
    shop.lapsed("check")
        .exits(0)
        .says(&["stock returns after the close"])
        .never_says("set close.restock");
    shop.configure(
        "shop.on_close = ['''UPDATE sample_products SET name = 'back' WHERE stock > 0 AND id IN \
         (SELECT product_id FROM sample_order_items WHERE order_id IN ({orders}))''']",
    );
    shop.lapsed("check")
        .exits(0)
        .says(&["before the stock has returned", "a close still locks them"]);
    shop.sweep();
    assert_eq!(shop.run("SELECT name, stock FROM sample_products"), "back 10");
}
