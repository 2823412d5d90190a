//! What `restore` and `on_close` do with the values that they meet.

use crate::support::database::Engine;
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    lines_of_one_product_add_up_and_nulls_return_nothing,
    decimal_quantities_are_exact,
    a_key_too_long_for_the_journal_fails_its_order_alone,
    restore_can_set_a_flag,
    untracked_rows_are_left_without_a_warning,
    a_member_with_two_orders_is_paid_for_both,
    lines_find_their_rows_by_the_tables_collation,
}

/// The usual order, with lines and stock in tables of these column types.
fn shop_with(engine: Engine, key: &str, amount: &str, skus: &str, lines: &str) -> Shop {
    let shop = Shop::usual(engine);
    shop.run(&format!(
        "CREATE TABLE skus (id {key} PRIMARY KEY, stock {amount}, in_stock INT DEFAULT 0);
         CREATE TABLE bought (order_id INT, sku {}, quantity {amount});
         INSERT INTO skus (id, stock) VALUES {skus}; INSERT INTO bought VALUES {lines}",
        key.split(' ').next().unwrap()
    ));
    shop.configure("[shop]\npreset = 'sample'\nitems.table = 'bought'");
    restore(&shop, "restore = 'stock = stock + {quantity}'");
    shop
}

fn restore(shop: &Shop, keys: &str) {
    shop.configure(&format!(
        "shop.stock = [{{ table = 'skus', key = 'id', item = 'sku', {keys} }}]"
    ));
}

fn lines_of_one_product_add_up_and_nulls_return_nothing(engine: Engine) {
    let shop = shop_with(
        engine,
        "INT",
        "INT",
        "(1, 8), (2, NULL)",
        "(1, 1, 2), (1, 1, 3), (1, 1, NULL), (1, NULL, 1), (1, 2, 1)",
    );

    shop.sweep();
    assert_eq!(shop.run("SELECT stock FROM skus ORDER BY id"), "13, NULL");
}

fn decimal_quantities_are_exact(engine: Engine) {
    let shop = shop_with(
        engine,
        "INT",
        "DECIMAL(12, 3)",
        "(1, 8.5), (2, 0)",
        "(1, 1, 1.5), (1, 2, 0.1), (1, 2, 0.2)",
    );

    shop.sweep();
    assert_eq!(
        shop.run("SELECT stock FROM skus ORDER BY id"),
        engine.pick("10.000, 0.300", "10.000, 0.300", "10, 0.3")
    );
    shop.lapsed("explain 1").says(&["skus: 1.5 of #1, 0.3 of #2"]);
}

fn restore_can_set_a_flag(engine: Engine) {
    // MySQL alone lets an assignment see the one before it, and its users write it so.
    let after = engine.pick("stock", "stock + {quantity}", "stock + {quantity}");
    for flag in ["1".into(), format!("CASE WHEN {after} > 0 THEN 1 ELSE 0 END")] {
        let shop = shop_with(engine, "INT", "INT", "(1, 0), (2, -5)", "(1, 1, 2), (1, 2, 6)");
        restore(&shop, &format!("restore = 'stock = stock + {{quantity}}, in_stock = {flag}'"));

        shop.sweep();
        assert_eq!(shop.run("SELECT stock, in_stock FROM skus ORDER BY id"), "2 1, 1 1", "{flag}");
    }
}

fn untracked_rows_are_left_without_a_warning(engine: Engine) {
    let shop = shop_with(engine, "INT", "INT", "(1, -1), (2, 8)", "(1, 1, 2), (1, 2, 2)");
    restore(&shop, "restore = 'stock = stock + {quantity}', filter = 'stock <> -1'");

    shop.sweep().never_says("product_missing");
    assert_eq!(shop.run("SELECT stock FROM skus ORDER BY id"), "-1, 10");
    assert_eq!(shop.run("SELECT stock FROM lapsed_closures"), r#"[["skus","2",2]]"#);
}

fn a_member_with_two_orders_is_paid_for_both(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[]);
    shop.run(
        "CREATE TABLE members (id INT PRIMARY KEY, points INT); INSERT INTO members VALUES (7, 0);
         CREATE TABLE spent (order_id INT PRIMARY KEY, member_id INT, points INT); INSERT INTO spent VALUES (1, 7, 100), (2, 7, 50)",
    );
    shop.configure(
        "[shop]
         on_close = ['''UPDATE members SET points = points + (SELECT points FROM spent WHERE order_id = {order})
                        WHERE id = (SELECT member_id FROM spent WHERE order_id = {order})''']",
    );

    shop.sweep();
    assert_eq!(shop.run("SELECT points FROM members"), "150");
}

fn lines_find_their_rows_by_the_tables_collation(engine: Engine) {
    let key = engine.pick(
        "VARCHAR(9) CHARACTER SET latin1 COLLATE latin1_general_ci",
        "CHAR(9)",
        "TEXT COLLATE NOCASE",
    );
    let other_spelling = engine.pick("a1 ", "A1 ", "a1");
    let shop = shop_with(
        engine,
        key,
        "INT",
        "('A1', 8)",
        &format!("(1, 'A1', 2), (1, '{other_spelling}', 3)"),
    );

    shop.sweep().never_says("product_missing");
    assert_eq!(shop.run("SELECT stock FROM skus"), "13");
}

fn a_key_too_long_for_the_journal_fails_its_order_alone(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[(1, 5)]);
    let (longest, column) = ("x".repeat(1020), engine.pick("CHARACTER SET latin1", "", ""));
    shop.run(&format!(
        "ALTER TABLE sample_orders ADD code VARCHAR(2000) {column};
         CREATE UNIQUE INDEX by_code ON sample_orders (code);
         UPDATE sample_orders SET code = CASE id WHEN 1 THEN '{longest}' ELSE '{longest}x' END"
    ));
    shop.configure(
        "[shop]\npreset = 'sample'\norders = { key = 'code', number = 'id' }\nitems.references = 'id'",
    );

    let swept = shop.lapsed("sweep --json").says(&["over 1020 bytes", "shop.orders.key"]);
    assert_eq!((swept.counts(), swept.orders("order_failed")), ([1, 1, 0], vec!["2".into()]));
    assert_eq!(shop.stock(1), 10);
    assert_eq!(shop.run("SELECT COUNT(*) FROM lapsed_holds"), "0", "it would be the other's");
}
