//! No checkout is killed or stalled, whatever else it locks on its way to the stock.

use std::sync::mpsc;

use crate::support::buyers::buying_during;
use crate::support::database::Engine;
use crate::support::eventually;
use crate::support::lapsed::Replica;
use crate::support::proxy::Fate;
use crate::support::shop::{Shop, WITH_CLOSE, ago};

on! { [mysql]:
    buyers_who_hold_a_gap_in_the_orders_index_are_not_killed,
    buyers_at_macrozheng_mall_are_not_killed,
    macrozheng_mall_drains_beside_buyers_with_the_right_that_check_asks_for,
    buyers_who_want_a_row_that_the_closes_trigger_writes_are_not_killed,
    litemalls_scan_of_its_coupons_holds_no_stock,
    a_wait_behind_a_share_lock_is_cut_short,
}
on! { [mysql, postgres]:
    a_payment_that_takes_the_stock_before_its_order_is_not_killed,
    a_refund_that_depends_on_the_stock_sees_it_restored,
}

on! { [mysql]:
    a_trigger_that_the_user_cannot_see_finds_the_stock_restored,
    check_names_the_right_that_lets_a_refund_run_before_the_stock,
    check_asks_for_no_right_that_would_leave_a_refund_after_the_stock,
}

const MEMBERS: u32 = 400;
const NONE: [String; 0] = [];

fn buyers_who_hold_a_gap_in_the_orders_index_are_not_killed(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(2000);
    shop.product(11, 1_000_000);
    shop.run(
        "INSERT INTO sample_order_items SELECT id, 11, 1 FROM sample_orders;
         UPDATE sample_orders SET buyer_id = id % 200;
         DROP INDEX sample_orders_by_buyer ON sample_orders;
         CREATE INDEX by_buyer ON sample_orders (buyer_id, status)",
    );
    let checkout = |_, n| {
        vec![
            format!(
                "SELECT id FROM sample_orders FORCE INDEX (by_buyer)
                 WHERE buyer_id = {} AND status = 'paid' FOR UPDATE",
                n % 200
            ),
            "DO SLEEP(0.002)".into(),
            "UPDATE sample_products SET stock = stock - 1 WHERE id = 11".into(),
        ]
    };

    let checkouts = buying_during(&shop.url, 3, checkout, || shop.sweep_until_closed(2000));
    assert_eq!(checkouts.killed, NONE);
    assert_eq!(shop.stock(11), 1_002_000 - i64::from(checkouts.done));
}

fn buyers_at_macrozheng_mall_are_not_killed(engine: Engine) {
    drains_beside_buyers(&macrozheng_mall(engine));
}

fn macrozheng_mall_drains_beside_buyers_with_the_right_that_check_asks_for(engine: Engine) {
    let shop = macrozheng_mall(engine);
    shop.run("CREATE TRIGGER harmless AFTER UPDATE ON oms_order FOR EACH ROW DO 1");
    shop.lapsed("migrate").exits(0);
    let (user, _) = shop.connect_with_rights("SELECT, INSERT, UPDATE, DELETE");
    shop.lapsed("check")
        .exits(0)
        .says(&["in a flash sale", "the triggers of oms_order (the right is TRIGGER)"]);

    shop.run(&format!("GRANT TRIGGER ON {}.* TO {user}", shop.database()));
    shop.lapsed("check").exits(0).never_says("in a flash sale");
    drains_beside_buyers(&shop);
}

/// A batch that queued for the product after its close would hold the members meanwhile.
fn buyers_who_want_a_row_that_the_closes_trigger_writes_are_not_killed(engine: Engine) {
    let locks = "shop.on_close_locks = ['SELECT m.id FROM sample_orders o FORCE INDEX (PRIMARY) \
                 STRAIGHT_JOIN members m ON m.id = buyer_id WHERE o.id IN ({orders})']";
    for (config, right) in [(locks, "SELECT"), ("", "TRIGGER")] {
        let shop = Shop::sample(engine);
        shop.backlog(500);
        shop.product(11, 1_000_000);
        shop.run(
            "INSERT INTO sample_order_items SELECT id, 11, 1 FROM sample_orders;
             CREATE TABLE members (id BIGINT PRIMARY KEY, unpaid BIGINT, bought BIGINT);
             INSERT INTO members SELECT buyer_id, 1, 0 FROM sample_orders;
             CREATE TRIGGER tally AFTER UPDATE ON sample_orders FOR EACH ROW
             UPDATE members SET unpaid = unpaid - 1 WHERE id = NEW.buyer_id",
        );
        shop.configure(config);
        shop.lapsed("migrate").exits(0);
        shop.connect_with_rights(&format!("{right}, SELECT, INSERT, UPDATE, DELETE"));
        let checkout = |_, n| {
            vec![
                "UPDATE sample_products SET stock = stock - 1 WHERE id = 11".into(),
                format!("UPDATE members SET bought = bought + 1 WHERE id = {}", 1 + n * 131 % 500),
            ]
        };

        let mut closed = 0;
        let checkouts = buying_during(&shop.url, 4, checkout, || closed = shop.sweep().counts()[0]);
        assert_eq!(checkouts.killed, NONE, "{right}");
        shop.sweep_until_closed(500 - closed);
        assert_eq!(shop.run("SELECT SUM(unpaid) FROM members"), "0");
        assert_eq!(shop.stock(11), 1_000_500 - i64::from(checkouts.done));
    }
}

fn macrozheng_mall(engine: Engine) -> Shop {
    let shop = Shop::empty(engine);
    shop.run(include_str!("../mapping/fixtures/macrozheng-mall.sql"));
    shop.run(
        "DELETE FROM oms_order; DELETE FROM oms_order_item; DELETE FROM sms_coupon_history;
         DELETE FROM ums_member; UPDATE pms_sku_stock SET lock_stock = 1000;
         CREATE INDEX by_order ON oms_order_item (order_id)",
    );
    let (orders, members, placed) = (1..=2000, MEMBERS, ago("3h").format("%F %T"));
    shop.insert("ums_member", (0..members).map(|id| format!("{id}, 0")));
    shop.insert(
        "oms_order",
        orders
            .clone()
            .map(|id| format!("{id}, {}, 5, 'SN{id}', '{placed}', 0, 0, 1, NULL", id % members)),
    );
    shop.insert(
        "oms_order_item",
        orders.clone().map(|id| format!("{id}, {id}, {}, 1", 90 + id % 2)),
    );
    shop.insert("sms_coupon_history", orders.map(|id| format!("{id}, 5, {}, 1", id % members)));
    shop.insert(
        "sms_coupon_history",
        (0..members).map(|id| format!("{}, 5, {id}, 0", 10_000 + id)),
    );
    // With the statistics of an empty table, MySQL would scan the coupons, and meet every buyer.
    shop.run("ANALYZE TABLE oms_order, oms_order_item, sms_coupon_history, ums_member");
    shop.configure("shop = { preset = 'macrozheng-mall', timezone = 'UTC' }");
    shop
}

fn drains_beside_buyers(shop: &Shop) {
    let checkout = |_, n| {
        let (order, member, sku) = (100_000 + n, n * 7 % MEMBERS, 90 + n % 2);
        vec![
            format!("UPDATE pms_sku_stock SET stock = stock - 1 WHERE id = {sku}"),
            format!(
                "INSERT INTO oms_order VALUES ({order}, {member}, 5, 'new', NOW(), 1, 0, 0, NULL)"
            ),
            format!("INSERT INTO oms_order_item VALUES ({order}, {order}, {sku}, 1)"),
            format!("UPDATE sms_coupon_history SET use_status = 0 WHERE id = {}", 10_000 + member),
            format!("UPDATE ums_member SET integration = integration - 1 WHERE id = {member}"),
        ]
    };

    let checkouts = buying_during(&shop.url, 4, checkout, || shop.sweep_until_closed(2000));
    assert_eq!(checkouts.killed, NONE);
    assert_eq!(
        shop.run(
            "SELECT (SELECT SUM(lock_stock) FROM pms_sku_stock), (SELECT SUM(use_status) FROM sms_coupon_history),
                    (SELECT SUM(integration) FROM ums_member)"
        ),
        format!("0 0 {}", 2000 - i64::from(checkouts.done))
    );
}

/// With a million coupons the statement is slow because it scans. Here a trigger makes it as slow
/// as the test wants, and buyers must get through meanwhile.
fn litemalls_scan_of_its_coupons_holds_no_stock(engine: Engine) {
    let shop = Shop::empty(engine);
    shop.run(include_str!("../mapping/fixtures/litemall.sql"));
    let brake = shop.database();
    shop.run(&format!(
        "UPDATE litemall_goods_product SET number = 1000000; DO GET_LOCK('{brake}', 0);
         CREATE TRIGGER slow BEFORE UPDATE ON litemall_coupon_user FOR EACH ROW
         DO GET_LOCK('{brake}', 600), RELEASE_LOCK('{brake}')"
    ));
    shop.configure("database.timeout = '1h'\nshop = { preset = 'litemall', timezone = 'UTC' }");
    let stock = || {
        shop.run("SELECT number FROM litemall_goods_product WHERE id = 1").parse::<u32>().unwrap()
    };
    let checkout =
        |_, _| vec!["UPDATE litemall_goods_product SET number = number - 1 WHERE id = 1".into()];

    let checkouts = buying_during(&shop.url, 4, checkout, || {
        let replica = shop.replica("a");
        eventually("the coupon statement runs", || {
            shop.run("SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND state = 'User lock'") == "1"
        });
        let before = stock();
        eventually("buyers get through", || stock() < before - 20);
        shop.run(&format!("DO RELEASE_LOCK('{brake}')"));
        replica.wait_for("sweep_finished");
        assert_eq!(shop.run("SELECT order_status FROM litemall_order WHERE id = 1"), "103");
    });
    assert_eq!((checkouts.killed, stock()), (NONE.into(), 1_000_002 - checkouts.done));
}

/// Inserts wait behind the sweep for as long as it queues, so the test sees which deadline it sets.
fn a_wait_behind_a_share_lock_is_cut_short(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("CREATE TABLE reviews (product_id BIGINT, FOREIGN KEY (product_id) REFERENCES sample_products (id))");
    let mut slow = shop.begin("INSERT INTO reviews VALUES (1)");
    let (proxy, (tell, told)) = (shop.behind_proxy(), mpsc::channel());
    let deadline = match shop.run("SELECT VERSION()").contains("MariaDB") {
        true => "max_statement_time = 0.1 FOR SELECT",
        false => "MAX_EXECUTION_TIME(100)",
    };
    proxy.trap.arm(deadline, 0, move |_| {
        tell.send(()).unwrap();
        Fate::Passes
    });

    let checkouts = buying_during(
        &shop.url,
        2,
        |_, _| vec!["INSERT INTO reviews VALUES (1)".into()],
        || {
            assert_eq!(shop.sweep().counts(), [0, 0, 1]);
            told.try_recv().expect("the sweep queued with the short deadline");
            slow.run("COMMIT");
            shop.sweep_until_closed(1);
        },
    );
    assert_eq!((checkouts.killed, shop.stock(1)), (NONE.into(), 10));
}

fn a_payment_that_takes_the_stock_before_its_order_is_not_killed(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(WITH_CLOSE);
    let proxy = shop.behind_proxy();
    let mut payment = shop.begin("UPDATE sample_products SET name = 'sold' WHERE id = 1");
    let (tell, told) = mpsc::channel();
    let mariadb = engine == Engine::MySql && shop.run("SELECT VERSION()").contains("MariaDB");
    let queueing = engine.pick(
        if mariadb { "SET STATEMENT" } else { "MAX_EXECUTION_TIME(" },
        "lock_timeout = 1000",
        "",
    );
    proxy.trap.arm(queueing, 1, move |_| {
        let pay =
            "UPDATE sample_orders SET status = 'paid' WHERE id = 1 AND status = 'unpaid'; COMMIT";
        std::thread::spawn(move || tell.send(payment.try_run(pay).is_ok()));
        Fate::Passes
    });

    let mut sweep = Replica::start(&mut shop.command(&["sweep"]));
    assert_eq!((told.recv().unwrap(), sweep.wait_for_exit()), (true, Some(0)));
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("paid", 8));
}

fn a_refund_that_depends_on_the_stock_sees_it_restored(engine: Engine) {
    let read = "(SELECT stock FROM sample_products WHERE id = 1)";
    let function = engine.pick(
        format!("CREATE FUNCTION on_hand() RETURNS BIGINT READS SQL DATA RETURN {read}"),
        format!("CREATE FUNCTION on_hand() RETURNS BIGINT LANGUAGE sql AS 'SELECT {read}'"),
        String::new(),
    );
    let trigger = engine.pick(
        format!("CREATE TRIGGER look BEFORE INSERT ON seen FOR EACH ROW SET NEW.level = {read}"),
        format!(
            "CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN NEW.level = {read}; RETURN NEW; END';
             CREATE TRIGGER look BEFORE INSERT ON seen FOR EACH ROW EXECUTE FUNCTION look()"
        ),
        String::new(),
    );
    for (setup, value) in [
        ("SELECT 1", read),
        ("CREATE VIEW shelf AS SELECT stock AS n FROM sample_products", "(SELECT n FROM shelf)"),
        (&function, "on_hand()"),
        (&trigger, "0"),
    ] {
        let shop = Shop::usual(engine);
        shop.configure(WITH_CLOSE);
        shop.run(
            "CREATE TABLE seen (order_id BIGINT, level BIGINT); CREATE TABLE later (level BIGINT)",
        );
        shop.run(setup);
        shop.configure(&format!(
            "shop.on_close = ['INSERT INTO seen VALUES ({{order}}, {value})',
                              'INSERT INTO later SELECT level FROM seen WHERE order_id = {{order}}']"
        ));

        shop.sweep();
        assert_eq!(shop.run("SELECT level FROM later"), "10", "{value}");
    }
}

fn a_trigger_that_the_user_cannot_see_finds_the_stock_restored(engine: Engine) {
    for trigger in [
        "BEFORE INSERT ON seen FOR EACH ROW SET NEW.level = (SELECT stock FROM sample_products)",
        "AFTER UPDATE ON sample_products FOR EACH ROW UPDATE shelf SET n = NEW.stock",
    ] {
        let shop = Shop::usual(engine);
        shop.configure(WITH_CLOSE);
        shop.run(&format!(
            "CREATE TABLE seen (order_id BIGINT, level BIGINT); CREATE TABLE shelf AS SELECT 8 AS n;
             CREATE TRIGGER look {trigger}"
        ));
        shop.configure("shop.on_close = ['INSERT INTO seen SELECT {order}, n FROM shelf']");
        shop.lapsed("migrate").exits(0);
        shop.connect_with_rights("SELECT, INSERT, UPDATE, DELETE");

        shop.sweep();
        assert_eq!(shop.run("SELECT level FROM seen"), "10", "{trigger}");
    }
}

fn check_names_the_right_that_lets_a_refund_run_before_the_stock(engine: Engine) {
    for objects in [&["*"][..], &["seen", "sample_products"]] {
        let shop = Shop::usual(engine);
        shop.configure(WITH_CLOSE);
        shop.run(
            "CREATE TABLE seen (order_id BIGINT, step TEXT);
             CREATE TRIGGER mark AFTER UPDATE ON sample_products FOR EACH ROW SET @step = 'after';
             CREATE TRIGGER look BEFORE INSERT ON seen FOR EACH ROW
             SET NEW.step = COALESCE(@step, 'before')",
        );
        shop.configure("shop.on_close = ['INSERT INTO seen VALUES ({order}, NULL)']");
        shop.lapsed("migrate").exits(0);
        let (user, _) = shop.connect_with_rights("SELECT, INSERT, UPDATE, DELETE");
        shop.lapsed("check").exits(0).says(&[
            "shop.on_close[0] runs while the stock rows are locked",
            "the triggers of seen (the right is TRIGGER)",
        ]);

        for object in objects {
            shop.run(&format!("GRANT TRIGGER ON {}.{object} TO {user}", shop.database()));
        }
        shop.lapsed("check").exits(0).never_says("while the stock rows are locked");
        shop.sweep();
        assert_eq!((shop.run("SELECT step FROM seen").as_str(), shop.stock(1)), ("before", 10));
    }
}

fn check_asks_for_no_right_that_would_leave_a_refund_after_the_stock(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run(
        "CREATE TABLE seen (order_id BIGINT, product_id BIGINT,
                            FOREIGN KEY (product_id) REFERENCES sample_products (id));
         CREATE TRIGGER harmless AFTER INSERT ON seen FOR EACH ROW DO 1",
    );
    shop.configure("shop.on_close = ['INSERT INTO seen VALUES ({order}, 1)']");
    shop.lapsed("migrate").exits(0);
    shop.connect_with_rights("SELECT, INSERT, UPDATE, DELETE");
    shop.lapsed("check").exits(0).never_says("the right is TRIGGER");
}

#[test]
fn partitions_and_rules_find_the_stock_restored() {
    for setup in [
        "CREATE FUNCTION look() RETURNS trigger LANGUAGE plpgsql
         AS 'BEGIN NEW.level = (SELECT stock FROM sample_products); RETURN NEW; END';
         CREATE TRIGGER look BEFORE INSERT ON leaf FOR EACH ROW EXECUTE FUNCTION look()",
        "CREATE RULE look AS ON INSERT TO seen
         DO INSTEAD INSERT INTO leaf SELECT NEW.order_id, stock FROM sample_products",
    ] {
        let shop = Shop::usual(Engine::Postgres);
        shop.run(&format!(
            "CREATE TABLE seen (order_id BIGINT, level BIGINT) PARTITION BY RANGE (order_id);
             CREATE TABLE branch PARTITION OF seen DEFAULT PARTITION BY RANGE (order_id);
             CREATE TABLE leaf PARTITION OF branch DEFAULT; {setup}"
        ));
        shop.configure("shop.on_close = ['INSERT INTO seen VALUES ({order}, 0)']");

        shop.sweep();
        assert_eq!(shop.run("SELECT level FROM seen"), "10", "{setup}");
    }
}
