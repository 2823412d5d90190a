//! An error that one order causes fails that order, and holds up no other.

use crate::support::database::Engine;
use crate::support::shop::{Shop, ago};

on! { [mysql, postgres, sqlite]:
    the_operators_queries_may_select_any_type,
    a_condition_that_raises_an_error_on_one_row_fails_that_order,
    an_error_of_any_class_from_one_orders_trigger_fails_that_order,
}
on! { [mysql, postgres]: new_orders_close_behind_a_hundred_thousand_that_fail }

fn the_operators_queries_may_select_any_type(engine: Engine) {
    let shop = Shop::usual(engine);
    let (columns, values) = engine.pick(
        ("a BINARY(2), b DECIMAL(9, 2), c DATETIME, d BIT(8)", "x'fffe', 1.5, NOW(), 255"),
        ("a UUID, b NUMERIC, c BYTEA, d JSONB", "gen_random_uuid(), 1.5, '\\xfffe', '{}'"),
        ("a BLOB, b REAL, c TEXT, d TEXT", "x'fffe', 1.5, CAST(x'ff' AS TEXT), NULL"),
    );
    shop.run(&format!(
        "CREATE TABLE members (id INT PRIMARY KEY, {columns}); INSERT INTO members VALUES (1, {values})"
    ));
    let query = "['SELECT * FROM members WHERE id IN ({orders})']";
    shop.configure(&format!("shop = {{ on_close_locks = {query}, on_close = {query} }}"));

    assert_eq!((shop.sweep().counts(), shop.stock(1)), ([1, 0, 0], 10));
}

fn an_error_of_any_class_from_one_orders_trigger_fails_that_order(engine: Engine) {
    let bodies: &[&str] = engine.pick(
        &[
            "SELECT id INTO @found FROM sample_products",
            "DELETE FROM no_such_table",
            "SIGNAL SQLSTATE '08S01'",
            "SIGNAL SQLSTATE '40001'",
        ],
        &[
            "DELETE FROM no_such_table",
            "RAISE insufficient_privilege",
            "RAISE SQLSTATE ''XX000''",
            "RAISE SQLSTATE ''53100''",
        ],
        &["SELECT json_extract('{}', 'no path')"],
    );
    for body in bodies {
        let shop = Shop::sample(engine);
        shop.backlog(50);
        let head = "CREATE TRIGGER t BEFORE UPDATE ON sample_orders FOR EACH ROW";
        shop.run(&engine.pick(
            format!("{head} IF NEW.id = 1 THEN {body}; END IF"),
            format!(
                "CREATE FUNCTION t() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN {body}; END';
                 {head} WHEN (NEW.id = 1) EXECUTE FUNCTION t()"
            ),
            format!("{head} WHEN NEW.id = 1 BEGIN {body}; END"),
        ));

        let swept = shop.lapsed("sweep --json").exits(1);
        assert_eq!(
            (swept.counts(), swept.orders("order_failed")),
            ([49, 1, 0], vec!["1".into()]),
            "{body}"
        );
        shop.assert_drained(49);
    }
}

fn new_orders_close_behind_a_hundred_thousand_that_fail(engine: Engine) {
    let shop = Shop::sample(engine);
    let placed = ago("9h").format("%F %T");
    shop.refuse_updates("NEW.buyer_id = 0");
    shop.insert(
        "sample_orders",
        (1..=100_050).map(|id| format!("{id}, 0, 'unpaid', '{placed}', NULL")),
    );
    shop.product(1, 0);
    (200_001..=200_010).for_each(|id| shop.order(id, "3h", &[(1, 1)]));

    let [closed, failed, deferred] = shop.lapsed("sweep --json").exits(1).counts();
    assert_eq!((closed, failed + deferred, shop.stock(1)), (10, 100_050, 10));
    assert!((1..2100).contains(&failed), "{failed} were tried alone");

    // With a limit of 1 the held orders are passed over one by one, and the lock must outlast that.
    shop.order(200_011, "3h", &[(1, 1)]);
    let swept = shop.lapsed("sweep --limit 1 --json").exits(0);
    assert_eq!(swept.orders("order_closed"), ["200011"], "it goes before them all");
}

fn a_condition_that_raises_an_error_on_one_row_fails_that_order(engine: Engine) {
    let test = engine.pick(
        "(SELECT 2 FROM sample_products WHERE id <= IF(note = '2', 1, 2)) = 2",
        "note::int = 2",
        "note ->> '$' = 2",
    );
    for config in [
        format!(r#"shop.orders.unpaid = "{test} AND status = 'unpaid'""#),
        format!(r#"shop.orders.unpaid = "status = 'unpaid' AND {test} OR 1 = 0""#),
        format!(r#"close.rules = [{{ when = "{test}", after = "1h" }}]"#),
    ] {
        let shop = Shop::sample(engine);
        shop.backlog(50);
        shop.run(
            "ALTER TABLE sample_orders ADD note VARCHAR(9) DEFAULT '2';
             UPDATE sample_orders SET note = 'gift' WHERE id IN (7, 50);
             UPDATE sample_orders SET status = 'paid' WHERE id = 50",
        );
        shop.configure(&format!("shop.preset = 'sample'\n{config}"));

        shop.lapsed("check").exits(0).says(&["48 orders due", "1 order would fail, such as 7"]);
        assert_eq!(shop.lapsed("status --json").json()["backlog"]["failing"], 1);
        shop.lapsed("sweep --dry-run")
            .exits(0)
            .says(&["48 orders would close", "fails on this order"]);
        shop.lapsed("explain 7").exits(1).says(&["fails on this order"]);
        let swept = shop.lapsed("sweep --json").exits(1);
        assert_eq!((swept.counts(), swept.orders("order_failed")), ([48, 1, 0], vec!["7".into()]));
        shop.assert_drained(48);
    }
}

#[test]
fn a_number_that_is_not_utf8_fails_its_order_alone() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.order(2, "3h", &[]);
    shop.run("ALTER TABLE sample_orders ADD code TEXT; UPDATE sample_orders SET code = iif(id = 1, 'A1', CAST(x'ff' AS TEXT))");
    shop.configure("shop = { preset = 'sample', orders.number = 'code' }");

    assert_eq!((shop.lapsed("sweep --json").counts(), shop.stock(1)), ([1, 1, 0], 10));
}
