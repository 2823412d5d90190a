//! A sweep beside transactions of the shop's own. A proxy times them between its statements.

use crate::support::buyers::buying_during;
use crate::support::database::{Engine, Server, Setup};
use crate::support::lapsed::Replica;
use crate::support::proxy::Fate;
use crate::support::redis::Node;
use crate::support::session::Session;
use crate::support::shop::{Shop, WITH_CLOSE};
use crate::support::wait;

on! { [mysql, postgres]:
    a_payment_between_the_scan_and_the_close_wins,
    a_payment_row_that_commits_at_any_point_of_the_locking_keeps_its_order,
    a_product_that_stays_busy_defers_its_orders_alone,
    a_busy_product_deep_in_a_quiet_backlog_loses_nothing,
    a_product_that_is_freed_gets_its_stock_in_the_same_sweep,
    a_checkout_that_holds_a_refunded_row_is_never_a_deadlocks_victim,
    a_busy_member_with_many_orders_starves_no_other,
    a_slow_query_for_members_is_not_taken_for_a_busy_one,
    a_product_in_every_order_drains_beside_its_buyers,
    a_lost_answer_to_a_commit_still_counts_its_orders,
    a_counter_that_every_checkout_writes_kills_none_of_them,
    a_lock_that_names_no_order_by_mistake_is_reported,
}
on! { [mysql]:
    orders_behind_a_busy_member_do_not_find_a_busy_product_one_by_one,
    a_slow_query_for_members_is_not_timed_by_the_query_cache,
    a_busy_member_that_is_met_in_a_sort_defers_its_order,
}
on! { [mysql, postgres, sqlite]: two_winners_and_a_buyer_who_cancels_return_the_stock_once }

fn a_payment_between_the_scan_and_the_close_wins(engine: Engine) {
    let shop = Shop::usual(engine);
    let (proxy, mut payment) = (shop.behind_proxy(), Session::open(&shop.url));
    proxy.trap.arm(engine.begin_marker(), 0, move |_| {
        payment.run("UPDATE sample_orders SET status = 'paid' WHERE status = 'unpaid'");
        Fate::Passes
    });

    assert_eq!(shop.sweep().counts(), [0, 0, 0]);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("paid", 8));
}

fn a_payment_row_that_commits_at_any_point_of_the_locking_keeps_its_order(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("CREATE TABLE payments (order_id BIGINT PRIMARY KEY)");
    shop.configure(
        r#"[shop]
           preset = "sample"
           orders.unpaid = "status = 'unpaid' AND NOT EXISTS (SELECT 1 FROM payments WHERE order_id = sample_orders.id)""#,
    );
    let proxy = shop.behind_proxy();
    for requests in 0..8 {
        shop.run("DELETE FROM payments");
        let mut payment =
            shop.begin("SELECT id FROM sample_orders FOR UPDATE; INSERT INTO payments VALUES (1)");
        proxy.trap.arm(engine.begin_marker(), requests, move |_| {
            payment.run("COMMIT");
            Fate::Passes
        });

        assert_eq!(shop.sweep().counts(), [0, 0, 0], "{requests} requests in");
        assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid", 8));
    }
}

fn a_product_that_stays_busy_defers_its_orders_alone(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(WITH_CLOSE);
    shop.product(2, 0);
    shop.order(2, "3h", &[(2, 5)]);
    let mut checkout = shop.begin("UPDATE sample_products SET stock = stock - 1 WHERE id = 1");

    let swept = shop.sweep().never_says("product_missing");
    assert_eq!((swept.counts(), swept.orders("order_deferred")), ([1, 0, 1], vec!["1".into()]));
    assert_eq!(shop.run("SELECT order_key FROM lapsed_closures"), "2");
    checkout.run("COMMIT");
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
    assert_eq!([shop.stock(1), shop.stock(2)], [9, 5]);
}

fn a_busy_product_deep_in_a_quiet_backlog_loses_nothing(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.configure(WITH_CLOSE);
    shop.backlog(4000);
    shop.product(11, 0);
    shop.run("INSERT INTO sample_order_items VALUES (2500, 99, 1), (3500, 11, 7)");
    let mut checkout = shop.begin("UPDATE sample_products SET name = 'sold' WHERE id = 11");
    let proxy = shop.behind_proxy();
    proxy.trap.arm("ROLLBACK", 0, |_| Fate::Passes);

    shop.sweep_until_closed(3999);
    assert!(!proxy.trap.is_armed(), "a batch had closed its orders before it met the busy row");
    assert_eq!(shop.run("SELECT id FROM sample_orders WHERE status = 'unpaid'"), "3500");
    assert_eq!(shop.run("SELECT COUNT(*) FROM lapsed_closures"), "3999");
    checkout.run("COMMIT");
    assert_eq!((shop.sweep().counts(), shop.stock(11)), ([1, 0, 0], 7));
    shop.run("DELETE FROM sample_order_items WHERE product_id = 99");
    shop.assert_drained(4000);
}

fn a_product_that_is_freed_gets_its_stock_in_the_same_sweep(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[]);
    let mut checkout = shop.begin("UPDATE sample_products SET stock = stock - 1 WHERE id = 1");
    let proxy = shop.behind_proxy();
    // The first batch to commit is that of the order which needs no product.
    proxy.trap.arm(engine.commit_marker(), 0, move |_| {
        checkout.run("COMMIT");
        Fate::Passes
    });

    assert_eq!(shop.sweep().counts(), [2, 0, 0]);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("closed, closed", 9));
}

fn a_checkout_that_holds_a_refunded_row_is_never_a_deadlocks_victim(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[]);
    shop.run("CREATE TABLE members (id BIGINT PRIMARY KEY, points INT); INSERT INTO members VALUES (1, 0), (2, 0)");
    shop.configure(
        "[shop]
         on_close = ['UPDATE members SET points = points + 10 WHERE id = {order}']
         on_close_locks = ['SELECT id FROM members WHERE id IN ({orders})']",
    );
    let mut checkout = shop.begin("UPDATE members SET points = points + 1 WHERE id = 1");
    let proxy = shop.behind_proxy();
    proxy.trap.arm(engine.commit_marker(), 0, move |_| {
        checkout.run("UPDATE sample_products SET stock = stock - 1 WHERE id = 1; COMMIT");
        Fate::Passes
    });

    assert_eq!(shop.sweep().counts(), [2, 0, 0]);
    assert_eq!(
        (shop.run("SELECT points FROM members ORDER BY id").as_str(), shop.stock(1)),
        ("11, 10", 9)
    );
}

fn a_busy_member_with_many_orders_starves_no_other(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(200);
    shop.run(
        "UPDATE sample_orders SET buyer_id = 1 WHERE id <= 40 OR id % 20 = 0;
         CREATE TABLE members (id BIGINT PRIMARY KEY); INSERT INTO members SELECT id FROM sample_orders",
    );
    let join = engine.pick("STRAIGHT_JOIN", "JOIN", "");
    shop.configure(&format!("shop.on_close_locks = ['SELECT 1 FROM sample_orders o {join} members m ON m.id = buyer_id WHERE o.id IN ({{orders}})']"));
    let _checkout = shop.begin("SELECT id FROM members WHERE id = 1 FOR UPDATE");

    shop.sweep_until_closed(152);
    let open = "SELECT buyer_id, COUNT(*) FROM sample_orders WHERE status = 'unpaid' GROUP BY 1";
    assert_eq!(shop.run(open), "1 48");
}

/// On MySQL 5.7 a deadline tells a busy row, and it must not take a slow query for one.
fn a_slow_query_for_members_is_not_taken_for_a_busy_one(engine: Engine) {
    let shop = Shop::usual(engine);
    let slowly = engine.pick("SLEEP(0.2) = 0", "pg_sleep(0.2) IS NOT NULL", "");
    shop.run("CREATE TABLE members (id BIGINT PRIMARY KEY); INSERT INTO members VALUES (1)");
    shop.configure(&format!(
        "shop.on_close_locks = ['SELECT 1 FROM members WHERE id IN ({{orders}}) AND {slowly}']"
    ));
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
}

fn a_slow_query_for_members_is_not_timed_by_the_query_cache(engine: Engine) {
    let options = "--loose-query-cache-type=1 --loose-query-cache-size=4M";
    let server = Server::new(engine, Setup { options, ..Setup::default() });
    let shop = Shop::on(&server);
    shop.backlog(1);
    shop.run("CREATE TABLE members (id BIGINT PRIMARY KEY)");
    shop.insert("members", (1..=1000).map(|id| id.to_string()));
    shop.configure(
        "shop.on_close_locks = ['SELECT 1 FROM members WHERE id = (SELECT MIN(a.id * b.id) FROM members a, members b)']",
    );
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
    shop.order(2, "3h", &[(1, 1)]);
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);
}

fn a_busy_member_that_is_met_in_a_sort_defers_its_order(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("CREATE TABLE members (id BIGINT PRIMARY KEY, points INT); INSERT INTO members VALUES (1, 0), (2, 0)");
    shop.configure("shop.on_close_locks = ['SELECT id FROM members WHERE id > 0 ORDER BY points']");
    let _checkout = shop.begin("SELECT id FROM members WHERE id = 2 FOR UPDATE");
    assert_eq!(shop.sweep().counts(), [0, 0, 1]);
}

/// A rollback does not take back an `AUTO_INCREMENT` number, so that counts the batches which got
/// as far as their refunds.
fn orders_behind_a_busy_member_do_not_find_a_busy_product_one_by_one(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.configure(WITH_CLOSE);
    shop.backlog(200);
    shop.product(11, 0);
    shop.run(
        "INSERT INTO sample_order_items SELECT id, 11, 1 FROM sample_orders;
         CREATE TABLE members (id BIGINT PRIMARY KEY); INSERT INTO members SELECT id FROM sample_orders;
         CREATE TABLE batches (id BIGINT AUTO_INCREMENT PRIMARY KEY, unused BOOL)",
    );
    shop.configure(
        "shop.on_close_locks = ['SELECT 1 FROM sample_orders o STRAIGHT_JOIN members m ON m.id = o.id WHERE o.id IN ({orders})']
         shop.on_close = ['INSERT INTO batches VALUES (NULL, 1 IN ({orders}))']",
    );
    let _checkout = shop.begin(
        "UPDATE sample_products SET name = 'sold' WHERE id = 11;
         SELECT id FROM members WHERE id = 1 FOR UPDATE",
    );

    assert_eq!(shop.sweep().counts(), [0, 0, 200]);
    let batches = shop.run("INSERT INTO batches VALUES (NULL, 0); SELECT id FROM batches");
    assert!((2..30).contains(&batches.parse::<u32>().unwrap()), "{batches} batches");
}

fn a_product_in_every_order_drains_beside_its_buyers(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(2000);
    shop.product(11, 1_000_000);
    shop.run("INSERT INTO sample_order_items SELECT id, 11, 1 FROM sample_orders");
    let buy = |_, _| vec!["UPDATE sample_products SET stock = stock - 1 WHERE id = 11".into()];

    let checkouts = buying_during(&shop.url, 4, buy, || shop.sweep_until_closed(2000));
    assert!(checkouts.killed.is_empty(), "{:?}", checkouts.killed);
    assert_eq!(shop.stock(11), 1_002_000 - i64::from(checkouts.done));
}

fn a_lost_answer_to_a_commit_still_counts_its_orders(engine: Engine) {
    let shop = Shop::usual(engine);
    let proxy = shop.behind_proxy();
    proxy.trap.arm(engine.commit_marker(), 0, |_| Fate::ReplyCut);

    let swept = shop.lapsed("sweep --json").exits(1);
    assert_eq!((swept.counts(), swept.orders("order_closed")), ([1, 0, 0], vec!["1".into()]));
    assert_eq!(shop.stock(1), 10);
}

fn two_winners_and_a_buyer_who_cancels_return_the_stock_once(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(600);
    shop.configure("[close]\nbatch_size = 20");
    let checkout = lapsed::checkout::Checkout::new(&lapsed::Database::new(&shop.url).unwrap());
    let own_redis = [Node::new(), Node::new()];

    let mut sweeps = own_redis.each_ref().map(|redis| {
        Replica::start(shop.command(&["sweep"]).env("LAPSED__LOCK__URL", redis.url()))
    });
    sweeps[0].wait_for("lock_acquired");
    for order in (1..=600).step_by(7) {
        let _ = wait(checkout.cancel(order)).unwrap();
    }
    assert_eq!(sweeps.each_mut().map(Replica::wait_for_exit), [Some(0); 2]);
    assert_eq!(shop.count("unpaid"), 0);
    assert_eq!(shop.run("SELECT DISTINCT stock FROM sample_products"), "120");
    assert_eq!(
        crate::support::lapsed::events(&sweeps, "order_closed").len() as u32,
        shop.count("closed")
    );
}

fn a_lock_that_names_no_order_by_mistake_is_reported(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(20);
    shop.configure("shop.on_close_locks = ['SELECT id FROM sample_orders']");
    shop.lapsed("check").exits(0).says(&["shop.on_close_locks[0] names no order"]);
    shop.configure(
        r#"shop.on_close_locks = ["SELECT id FROM sample_orders WHERE id IN ('{orders}')"]"#,
    );
    shop.lapsed("sweep").exits(78).says(&["remove the quotes"]);
}

fn a_counter_that_every_checkout_writes_kills_none_of_them(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(2000);
    shop.run("CREATE TABLE counters (name VARCHAR(9) PRIMARY KEY, n INT); INSERT INTO counters VALUES ('open', 2000), ('other', 0)");
    shop.configure(
        r#"[shop]
           on_close = ["UPDATE counters SET n = n - (SELECT COUNT(*) FROM sample_orders WHERE id IN ({orders})) WHERE name = 'open'"]
           on_close_locks = ["SELECT name FROM counters WHERE name = 'open'"]"#,
    );
    let holder = shop.begin("UPDATE counters SET n = n WHERE name = 'open'");
    assert_eq!(shop.sweep().says(&["shop.on_close_locks[0]"]).counts(), [0, 0, 2000]);
    drop(holder);
    let checkout = |_, n: u32| {
        std::thread::sleep(std::time::Duration::from_millis(3));
        vec![
            format!("UPDATE sample_products SET name = 'sold' WHERE id = {}", n % 10 + 1),
            "UPDATE counters SET n = n + 1 WHERE name = 'open'".into(),
        ]
    };

    let checkouts = buying_during(&shop.url, 1, checkout, || shop.sweep_until_closed(2000));
    assert_eq!(checkouts.killed, [""; 0]);
    shop.assert_drained(2000);
    assert_eq!(shop.run("SELECT n FROM counters WHERE name = 'open'"), checkouts.done.to_string());
}
