//! Rows that a batch does not see, or does not reach.

use crate::support::database::Engine;
use crate::support::shop::{EVERY_SECOND, Shop};

on! { [mysql, postgres, sqlite]: an_order_whose_lines_are_not_there_is_logged }
on! { [postgres, sqlite]: a_write_that_a_trigger_skips_fails_its_order }

/// Order 1 is as usual, and order 2 has a payment. Returns the user that `lapsed` is.
fn shop_with_a_payment() -> (Shop, String) {
    let shop = Shop::usual(Engine::Postgres);
    shop.order(2, "3h", &[(1, 5)]);
    shop.run(
        "CREATE TABLE payments (order_id BIGINT); INSERT INTO payments VALUES (2);
         CREATE TABLE coupons (order_id BIGINT, used INT); INSERT INTO coupons VALUES (1, 1)",
    );
    shop.configure(
        r#"[shop]
           preset = "sample"
           on_close = ["UPDATE coupons SET used = 0 WHERE order_id IN ({orders})"]
           orders.unpaid = "status = 'unpaid' AND NOT EXISTS (SELECT 1 FROM payments WHERE order_id = id)""#,
    );
    shop.lapsed("migrate").exits(0);
    let (user, _) = shop.connect_with_rights("ALL");
    (shop, user)
}

#[test]
fn row_security_on_any_table_is_refused_by_name() {
    let shops = ["payments", "sample_order_items", "sample_orders", "sample_products", "coupons"];
    for table in shops.into_iter().chain(["lapsed_closures"]) {
        let (shop, _) = shop_with_a_payment();
        shop.run(&format!("ALTER TABLE {table} ENABLE ROW LEVEL SECURITY"));

        for command in ["check", "sweep", "run"] {
            shop.lapsed(command).exits(78).says(&[table, "database.trust_row_security"]);
        }
        assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid, unpaid", 8));
    }
}

#[test]
fn row_security_that_is_trusted_or_bypassed_closes_exactly() {
    for is_trusted in [true, false] {
        let (shop, user) = shop_with_a_payment();
        shop.run("ALTER TABLE payments ENABLE ROW LEVEL SECURITY");
        shop.configure(&format!("database.trust_row_security = {is_trusted}"));
        shop.run(&match is_trusted {
            true => format!("CREATE POLICY every_row ON payments TO {user} USING (true)"),
            false => format!("ALTER ROLE {user} BYPASSRLS"),
        });

        shop.sweep();
        assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("closed, unpaid", 10));
    }
}

#[test]
fn row_security_that_is_switched_on_under_a_replica_stops_it_closing() {
    let (shop, _) = shop_with_a_payment();
    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    replica.wait_for("order_closed");

    shop.run("ALTER TABLE payments ENABLE ROW LEVEL SECURITY");
    let error = replica.wait_for("sweep_failed")["error"].to_string();
    assert!(error.contains("database.trust_row_security"), "{error}");
    assert_eq!(shop.statuses(), "closed, unpaid");
}

/// MySQL's triggers cannot skip a row.
fn a_write_that_a_trigger_skips_fails_its_order(engine: Engine) {
    for (verb, table) in
        [("UPDATE", "sample_orders"), ("UPDATE", "sample_products"), ("INSERT", "lapsed_closures")]
    {
        let shop = Shop::usual(engine);
        shop.lapsed("migrate").exits(0);
        let head = format!("CREATE TRIGGER skip BEFORE {verb} ON {table} FOR EACH ROW");
        shop.run(&match engine {
            Engine::Sqlite => format!("{head} BEGIN SELECT RAISE(IGNORE); END"),
            _ => format!(
                "CREATE FUNCTION skip() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN RETURN NULL; END';
                 {head} EXECUTE FUNCTION skip()"
            ),
        });

        shop.lapsed("sweep").exits(1).says(&["reached 0 of 1 rows"]);
        assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid", 8));
    }
}

/// This is what a tick sees between the orders and the lines of a dump that is being restored.
fn an_order_whose_lines_are_not_there_is_logged(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[]);
    shop.order(3, "3h", &[(1, 0)]);

    let swept = shop.sweep();
    assert_eq!(
        (swept.counts(), swept.orders("order_without_lines")),
        ([3, 0, 0], vec!["2".into()])
    );
}
