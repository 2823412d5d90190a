//! `init --learn`: how it runs, and what it makes of the order's own row.

use crate::support::assert_has;
use crate::support::database::Engine;
use crate::support::init::{accepting, accepting_refunds, stock_entries, values};
use crate::support::lapsed::{Ran, lapsed};
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    the_learnt_config_closes_another_order_as_the_shop_would,
    names_in_another_language_need_no_guess,
    a_flag_that_paid_orders_lack_too_is_not_taken_for_unpaid,
    a_sign_that_another_order_is_paid_is_tested_or_named,
    a_paid_order_teaches_nothing,
    a_carts_date_is_not_taken_for_the_orders,
    a_copy_for_reports_is_not_taken_for_the_orders,
    what_a_refund_needs_is_erased_after_it,
    what_tells_of_one_cancel_is_not_written_into_every_close,
    a_drafted_refund_comes_with_each_of_its_doubts,
    a_state_in_bytes_and_keys_with_a_version_are_learnt,
    a_secret_that_the_cancel_writes_is_not_printed,
    a_number_that_no_order_has_is_refused_at_once,
    a_cancel_that_deletes_the_order_is_refused,
    a_large_database_is_refused_unless_its_tables_are_named,
}
on! { [mysql, postgres]: it_needs_only_the_right_to_read }

/// Order 1 is cancelled while `init` watches. Order 2 is like it, and order 3 is paid.
pub(super) fn shop(engine: Engine) -> Shop {
    let (shop, time) = (Shop::empty(engine), engine.pick("DATETIME", "TIMESTAMP", "DATETIME"));
    shop.run(&format!(
        "CREATE TABLE products (id INT PRIMARY KEY, price INT, stock INT, sold INT);
         CREATE TABLE customers (id INT PRIMARY KEY, points INT, session_token VARCHAR(40));
         CREATE TABLE coupons (id INT PRIMARY KEY, order_id INT, used INT);
         CREATE TABLE orders (id INT PRIMARY KEY, order_no VARCHAR(9), customer_id INT, points_used INT, status VARCHAR(20),
                              cancelled_at {time}, created_at {time});
         CREATE TABLE order_items (id INT PRIMARY KEY, order_id INT, product_id INT, price INT, quantity INT);
         INSERT INTO products VALUES (1, 9, 50, 20), (2, 8, 50, 20), (3, 7, 50, 20);
         INSERT INTO customers VALUES (1, 0, NULL), (2, 0, NULL);
         INSERT INTO coupons VALUES (1, 2, 1), (2, 1, 1), (3, 3, 1);
         INSERT INTO orders VALUES (1, 'A-1001', 2, 30, 'pending', NULL, {{3h ago}}), (2, 'A-1002', 1, 45, 'pending', NULL, {{3h ago}}),
                                   (3, 'A-1003', 1, 10, 'paid', NULL, {{3h ago}});
         INSERT INTO order_items VALUES (1, 1, 3, 7, 2), (2, 1, 1, 9, 5), (3, 2, 2, 8, 4), (4, 2, 1, 9, 1), (5, 3, 2, 8, 6)"
    ));
    shop
}

pub(super) const CLOSE: &str =
    "UPDATE orders SET status = 'cancelled', cancelled_at = {0s ago} WHERE id = 1";
pub(super) const RESTOCK: &str = "UPDATE products SET stock = stock + 2, sold = sold - 2 WHERE id = 3;
                                  UPDATE products SET stock = stock + 5, sold = sold - 5 WHERE id = 1";

/// The draft for order 1, which these statements cancel.
#[track_caller]
pub(super) fn learn(shop: &Shop, cancel: &[&str]) -> String {
    shop.learn("A-1001", || drop(shop.run(&cancel.join(";\n")))).exits(0).stdout
}

fn the_learnt_config_closes_another_order_as_the_shop_would(engine: Engine) {
    let shop = shop(engine);
    let refunds = "UPDATE coupons SET used = 0 WHERE order_id = 1; UPDATE customers SET points = points + 30 WHERE id = 2";
    let draft = learn(&shop, &[CLOSE, RESTOCK, refunds]);
    shop.lapsed("check").exits(78).says(&["shop.timezone"]);

    shop.replace_config(&accepting_refunds(&accepting(&draft, "timezone")));
    shop.lapsed("rehearse A-1002").exits(0).says(&["shop.on_close[1]", "shop.stock[0].restore"]);
    shop.approve_first_sweep();
    assert_eq!(shop.sweep().orders("order_closed"), ["A-1002"]);
    assert_eq!(shop.run("SELECT stock, sold FROM products ORDER BY id"), "56 14, 54 16, 52 18");
    assert_eq!(shop.run("SELECT used FROM coupons ORDER BY id"), "0, 0, 1");
    assert_eq!(shop.run("SELECT points FROM customers ORDER BY id"), "45, 30");
    assert_eq!(
        shop.run("SELECT status FROM orders WHERE cancelled_at IS NOT NULL"),
        "cancelled, cancelled"
    );
}

fn names_in_another_language_need_no_guess(engine: Engine) {
    let (shop, time) = (Shop::empty(engine), engine.pick("DATETIME", "TIMESTAMP", "DATETIME"));
    shop.run(&format!(
        "CREATE TABLE artikel (nr INT PRIMARY KEY, preis INT, bestand INT);
         CREATE TABLE auftrag (nr INT PRIMARY KEY, beleg VARCHAR(9) UNIQUE, stufe INT, angelegt {time});
         CREATE TABLE posten (nr INT PRIMARY KEY, kopf INT, ware INT, preis INT, menge INT);
         INSERT INTO artikel VALUES (31, 9, 50), (32, 8, 50), (33, 7, 50);
         INSERT INTO auftrag VALUES (11, 'A-1001', 1, {{3h ago}}), (12, 'A-1002', 1, {{3h ago}}), (13, 'A-1003', 2, {{3h ago}});
         INSERT INTO posten VALUES (1, 11, 33, 7, 2), (2, 11, 31, 9, 5), (3, 12, 32, 8, 4), (4, 13, 32, 8, 6)"
    ));
    let cancel = "UPDATE auftrag SET stufe = 9 WHERE nr = 11; UPDATE artikel SET bestand = bestand + 2 WHERE nr = 33;
                  UPDATE artikel SET bestand = bestand + 5 WHERE nr = 31";
    let draft = learn(&shop, &[cancel]);

    assert_eq!(
        values(&draft, "[shop.orders]", "table number placed_at unpaid close"),
        "auftrag | beleg | angelegt | stufe = 1 | stufe = 9"
    );
    assert_eq!(values(&draft, "[shop.items]", "table order quantity"), "posten | kopf | menge");
    assert_eq!(
        values(&draft, "[[shop.stock]]", "table item restore"),
        "artikel | ware | bestand = bestand + {quantity}"
    );
}

fn a_flag_that_paid_orders_lack_too_is_not_taken_for_unpaid(engine: Engine) {
    let shop = shop(engine);
    let draft = learn(&shop, &["UPDATE orders SET cancelled_at = {0s ago} WHERE id = 1", RESTOCK]);

    assert_eq!(
        values(&draft, "[shop.orders]", "unpaid close"),
        "?cancelled_at IS NULL | cancelled_at = {now}"
    );
    assert_has(&draft, &["which a paid order lacks too", "differ in status"]);
    shop.replace_config(&accepting(&draft, "timezone"));
    shop.lapsed("check").exits(78).says(&["shop.orders.unpaid"]);
}

fn a_sign_that_another_order_is_paid_is_tested_or_named(engine: Engine) {
    let time = engine.pick("DATETIME", "TIMESTAMP", "DATETIME");
    let column = |name: &str, of: &str, paid: &str| {
        format!(
            "ALTER TABLE orders ADD {name} {of}; UPDATE orders SET {name} = {paid} WHERE id = 3"
        )
    };
    let linked = "CREATE TABLE payments (id INT PRIMARY KEY, state VARCHAR(9)); INSERT INTO payments VALUES (7, 'done');
                  CREATE TABLE links (order_id INT, payment_id INT); INSERT INTO links VALUES (3, 7)";
    for (sign, unpaid, words) in [
        (column("is_payed", "INT DEFAULT 0", "1"), "status = 'pending' AND is_payed = 0", ""),
        (column("bezahlt_am", time, "{1h ago}"), "?status = 'pending'", "differ in bezahlt_am"),
        (column("trade_no", "VARCHAR(9)", "'T1'"), "?status = 'pending'", "differ in trade_no"),
        (
            column("money_state", "INT DEFAULT 1", "2"),
            "?status = 'pending'",
            "differ in money_state",
        ),
        (column("payment_id", "INT", "9001"), "?status = 'pending'", "differ in payment_id"),
        (
            column("stripe_charge_id", "VARCHAR(9)", "'ch_3Nx81'"),
            "?status = 'pending'",
            "differ in stripe_charge_id",
        ),
        (
            column("zahlung", "VARCHAR(9) DEFAULT 'offen'", "'bezahlt'"),
            "?status = 'pending'",
            "differ in zahlung",
        ),
        (column("settled", "INT DEFAULT 0", "1"), "?status = 'pending'", "differ in settled"),
        (column("currency", "CHAR(3) DEFAULT 'EUR'", "'USD'"), "status = 'pending'", ""),
        (linked.into(), "?status = 'pending'", "other payments in payments"),
    ] {
        let shop = shop(engine);
        shop.run(&format!("UPDATE orders SET status = 'pending'; {sign}"));
        let draft = learn(&shop, &[CLOSE, RESTOCK]);

        assert_eq!(values(&draft, "[shop.orders]", "unpaid"), unpaid);
        assert_has(&draft, &[words]);
    }
}

fn a_paid_order_teaches_nothing(engine: Engine) {
    for (before, after) in [("paid", "cancelled"), ("pending", "paid")] {
        let shop = shop(engine);
        shop.run(&format!("UPDATE orders SET status = '{before}' WHERE id = 1"));
        let draft = learn(&shop, &[&CLOSE.replace("'cancelled'", &format!("'{after}'")), RESTOCK]);

        assert_eq!(values(&draft, "[shop.orders]", "unpaid"), format!("?status = '{before}'"));
        assert_has(&draft, &["seems to have been paid"]);
    }
}

fn a_carts_date_is_not_taken_for_the_orders(engine: Engine) {
    let (shop, time) = (shop(engine), engine.pick("DATETIME", "TIMESTAMP", "DATETIME"));
    shop.run(&format!(
        "ALTER TABLE orders ADD completed_at {time}; UPDATE orders SET completed_at = {{1h ago}}"
    ));

    assert_eq!(
        values(&learn(&shop, &[CLOSE, RESTOCK]), "[shop.orders]", "placed_at"),
        "?completed_at"
    );
}

fn a_copy_for_reports_is_not_taken_for_the_orders(engine: Engine) {
    let shop = shop(engine);
    shop.run(
        "ALTER TABLE orders RENAME TO order_stats;
         CREATE TABLE posts (id INT PRIMARY KEY, slug VARCHAR(9), status VARCHAR(20)); INSERT INTO posts VALUES (1, 'A-1001', 'pending')",
    );
    let draft = learn(
        &shop,
        &[
            &CLOSE.replace("orders", "order_stats"),
            "UPDATE posts SET status = 'cancelled'",
            RESTOCK,
        ],
    );

    assert_eq!(values(&draft, "[shop.orders]", "table"), "?order_stats");
    assert_has(&draft, &["changed in posts too"]);
}

fn what_a_refund_needs_is_erased_after_it(engine: Engine) {
    let shop = shop(engine);
    let refund = "UPDATE orders SET points_used = 0 WHERE id = 1; UPDATE customers SET points = points + 30 WHERE id = 2";
    let draft = learn(&shop, &[CLOSE, RESTOCK, refund]);
    assert_eq!(
        values(&draft, "[shop.orders]", "close"),
        "status = 'cancelled', cancelled_at = {now}"
    );

    shop.replace_config(&accepting_refunds(&accepting(&draft, "timezone")));
    shop.approve_first_sweep();
    shop.sweep();
    assert_eq!(
        shop.run(
            "SELECT points, points_used FROM customers c, orders o WHERE c.id = 1 AND o.id = 2"
        ),
        "45 0"
    );
}

fn what_tells_of_one_cancel_is_not_written_into_every_close(engine: Engine) {
    let shop = shop(engine);
    for column in ["previous_status", "status_note", "status_changed_by", "cancel_reason"] {
        shop.run(&format!("ALTER TABLE orders ADD {column} VARCHAR(60)"));
    }
    let notes = "UPDATE orders SET previous_status = 'pending', status_note = 'for A-1001', status_changed_by = '1',
                 cancel_reason = 'The buyer of A-1001 rang, and wants another size' WHERE id = 1";
    let draft = learn(&shop, &[CLOSE, RESTOCK, notes]);

    assert_eq!(
        values(&draft, "[shop.orders]", "unpaid close"),
        "status = 'pending' | status = 'cancelled', cancelled_at = {now}"
    );
    assert_has(&draft, &["The cancel also wrote previous_status, status_note"]);
}

fn a_drafted_refund_comes_with_each_of_its_doubts(engine: Engine) {
    let shop = shop(engine);
    shop.run(
        "CREATE TABLE vouchers (id INT PRIMARY KEY, order_id INT, balance INT);
         INSERT INTO vouchers VALUES (11, 1, 100), (12, 1, 100), (13, 1, 100)",
    );
    let refund = "UPDATE vouchers SET balance = balance + id WHERE id < 13";

    assert_has(
        &learn(&shop, &[CLOSE, RESTOCK, refund]),
        &["These differ from row to row", "This chooses others too"],
    );
}

fn a_state_in_bytes_and_keys_with_a_version_are_learnt(engine: Engine) {
    let (shop, time) = (Shop::empty(engine), engine.pick("DATETIME", "TIMESTAMP", "DATETIME"));
    let bytes = engine.pick("BINARY(2)", "BYTEA", "BLOB");
    let [open, closed] = ["0aff", "0bff"]
        .map(|hex| engine.pick(format!("x'{hex}'"), format!("'\\x{hex}'"), format!("x'{hex}'")));
    shop.run(&format!(
        "CREATE TABLE product (id INT, version_id INT, pk INT UNIQUE, stock INT, PRIMARY KEY (id, version_id));
         CREATE TABLE orders (id INT, version_id INT, pk INT UNIQUE, order_no VARCHAR(9), state_id {bytes}, created_at {time}, PRIMARY KEY (id, version_id));
         CREATE TABLE order_line (order_id INT, order_version_id INT, product_id INT, product_version_id INT, quantity INT,
           FOREIGN KEY (order_id, order_version_id) REFERENCES orders (id, version_id),
           FOREIGN KEY (product_id, product_version_id) REFERENCES product (id, version_id));
         INSERT INTO product VALUES (31, 7, 1, 50), (32, 7, 2, 50);
         INSERT INTO orders VALUES (11, 7, 1, 'A-1001', {open}, {{3h ago}}), (12, 7, 2, 'A-1002', {open}, {{3h ago}});
         INSERT INTO order_line VALUES (11, 7, 31, 7, 2), (11, 7, 32, 7, 5), (12, 7, 31, 7, 4)"
    ));
    let cancel = format!(
        "UPDATE orders SET state_id = {closed} WHERE id = 11; UPDATE product SET stock = stock + 3 * pk - 1"
    );
    shop.replace_config(&accepting(&learn(&shop, &[&cancel]), "timezone"));

    shop.approve_first_sweep();
    assert_eq!(shop.sweep().orders("order_closed"), ["A-1002"]);
    assert_eq!(shop.run("SELECT stock FROM product ORDER BY id"), "56, 55");
}

fn a_secret_that_the_cancel_writes_is_not_printed(engine: Engine) {
    let shop = shop(engine);
    let cancel = || {
        drop(shop.run(&format!(
            "{CLOSE}; {RESTOCK}; UPDATE customers SET session_token = 'hunter2' WHERE id = 2"
        )))
    };

    shop.learn("A-1001", cancel).exits(0).says(&["session_token"]).never_says("hunter2");
}

fn a_number_that_no_order_has_is_refused_at_once(engine: Engine) {
    let shop = shop(engine);

    Ran::of(lapsed().args(["init", "--database", &shop.url, "--learn", "A-9999' OR 1=1"]))
        .exits(1)
        .says(&["A-9999", "place an order"]);
}

fn a_cancel_that_deletes_the_order_is_refused(engine: Engine) {
    let shop = shop(engine);
    let cancel = || drop(shop.run(&format!("DELETE FROM orders WHERE id = 1; {RESTOCK}")));

    shop.learn("A-1001", cancel).exits(1).says(&["the order was deleted from orders"]);
}

fn a_large_database_is_refused_unless_its_tables_are_named(engine: Engine) {
    let shop = shop(engine);
    let columns = Vec::from_iter((0..100).map(|n| format!("a.id AS c{n}"))).join(", ");
    let tables =
        Vec::from_iter("abcdefg".chars().map(|alias| format!("order_items {alias}"))).join(", ");
    shop.run(&format!("CREATE TABLE visits AS SELECT {columns} FROM {tables}"));
    let init = |flags: &[&str]| {
        Ran::of(lapsed().args(["init", "--database", &shop.url, "--learn", "A-1001"]).args(flags))
    };

    init(&[]).exits(78).says(&["5 million values", "visits", "--tables"]);
    init(&["--tables", "order*,prodcuts"]).exits(78).says(&["did you mean products"]);
    let draft = shop
        .learn("A-1001 --tables Order*,products", || drop(shop.run(&format!("{CLOSE}; {RESTOCK}"))))
        .exits(0)
        .stdout;
    assert_eq!(stock_entries(&draft), ["products: stock = stock + n, sold = sold - n"]);
}

fn it_needs_only_the_right_to_read(engine: Engine) {
    let shop = shop(engine);
    let (tables, (user, _)) = (shop.tables(), shop.connect_with_rights("SELECT"));
    let flags =
        format!("#A-1001 --user {user} --password-file {}", shop.path("db-password").display());
    let draft =
        shop.learn(&flags, || drop(shop.run(&format!("{CLOSE}; {RESTOCK}")))).exits(0).stdout;

    assert_has(&draft, &[&format!("//{user}@"), "\nrestore = "]);
    assert_eq!(shop.tables(), tables);
}
