//! `init --learn` on stock that one cancel does not prove, or that is not kept in the plain way.

use super::learning::{CLOSE, RESTOCK, learn, shop};
use crate::support::assert_has;
use crate::support::database::Engine;
use crate::support::init::{accepting, stock_entries, values};
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    quantities_of_one_prove_nothing,
    two_columns_that_both_fit_are_both_named,
    ids_that_are_equal_by_chance_are_not_taken_for_the_item,
    points_that_equal_a_quantity_are_no_stock,
    stock_in_packs_is_left_to_a_person,
    a_cancel_that_returns_no_stock_asks_why,
    a_line_whose_stock_stayed_asks_for_a_filter,
    a_kind_of_line_that_was_not_seen_is_named,
    stock_by_product_and_warehouse_gets_a_key_of_both,
    a_part_of_a_key_that_is_always_zero_is_a_constant,
    a_join_that_other_lines_would_widen_says_so,
    stock_that_is_text_elsewhere_is_named,
    a_count_of_sales_alone_asks_where_the_stock_is,
    unlimited_stock_gets_a_filter,
    an_order_without_lines_is_its_own_line,
    another_buyers_order_meanwhile_moves_no_wrong_column,
}

#[track_caller]
fn assert_does_not_load(shop: &Shop, draft: &str) {
    shop.replace_config(&accepting(draft, "timezone"));
    shop.lapsed("sweep").exits(78).says(&["shop.stock["]);
}

/// The draft's comments, as running text.
fn prose(draft: &str) -> String {
    draft.replace("\n# ", " ")
}

fn quantities_of_one_prove_nothing(engine: Engine) {
    let shop = shop(engine);
    shop.run("UPDATE order_items SET quantity = 1");
    let cancel = || {
        drop(shop.run(&format!(
            "{CLOSE}; UPDATE products SET stock = stock + 1, sold = sold - 1 WHERE id IN (1, 3)"
        )))
    };
    let ran = shop.learn("A-1001", cancel).exits(0).says(&[
        "\"undecided\"",
        "every quantity was 1",
        "with another order",
    ]);

    assert_eq!(stock_entries(&ran.stdout), ["?products: stock = stock + n, sold = sold - n"]);
    assert_does_not_load(&shop, &ran.stdout);
}

fn two_columns_that_both_fit_are_both_named(engine: Engine) {
    let shop = shop(engine);
    shop.run("ALTER TABLE order_items ADD qty_reserved INT; UPDATE order_items SET qty_reserved = CASE order_id WHEN 1 THEN quantity ELSE 0 END");
    let draft = learn(&shop, &[CLOSE, RESTOCK]);

    assert_has(&prose(&draft), &["order_items.qty_reserved", "with another order"]);
    assert_does_not_load(&shop, &draft);
}

/// A line has a product and a variant, and in a young shop both have the same id.
fn ids_that_are_equal_by_chance_are_not_taken_for_the_item(engine: Engine) {
    let shop = shop(engine);
    shop.run(
        "CREATE TABLE variants (id INT PRIMARY KEY, product_id INT, stock INT);
         INSERT INTO variants VALUES (1, 1, 9), (2, 1, 9), (3, 3, 9), (4, 2, 9);
         ALTER TABLE order_items ADD variant_id INT; UPDATE order_items SET variant_id = CASE product_id WHEN 2 THEN 4 ELSE product_id END",
    );
    let restock = "UPDATE variants SET stock = stock + 2 WHERE id = 3; UPDATE variants SET stock = stock + 5 WHERE id = 1";

    assert_eq!(
        values(&learn(&shop, &[CLOSE, restock]), "[[shop.stock]]", "table key item"),
        "variants | id | variant_id"
    );
}

fn points_that_equal_a_quantity_are_no_stock(engine: Engine) {
    let shop = shop(engine);
    shop.run("UPDATE orders SET points_used = 7 WHERE id = 1");
    let draft =
        learn(&shop, &[CLOSE, RESTOCK, "UPDATE customers SET points = points + 7 WHERE id = 2"]);

    assert_eq!(stock_entries(&draft), ["products: stock = stock + n, sold = sold - n"]);
    assert_has(
        &draft,
        &["#   \"UPDATE customers SET points = points + (SELECT SUM(o.points_used)"],
    );
}

fn stock_in_packs_is_left_to_a_person(engine: Engine) {
    let shop = shop(engine);
    let restock = "UPDATE products SET stock = stock + 12 WHERE id = 3; UPDATE products SET stock = stock + 5 WHERE id = 1";
    let draft = learn(&shop, &[CLOSE, restock]);

    assert_has(&prose(&draft), &["products.stock moved in 2 rows (by +5 and +12)", "packs"]);
    assert_does_not_load(&shop, &draft);
}

fn a_cancel_that_returns_no_stock_asks_why(engine: Engine) {
    let shop = shop(engine);
    let draft = learn(&shop, &[CLOSE]);

    assert_has(&prose(&draft), &["no column moved by a line's quantity", "--settle"]);
    assert_does_not_load(&shop, &draft);
}

fn a_line_whose_stock_stayed_asks_for_a_filter(engine: Engine) {
    let shop = shop(engine);
    shop.run("ALTER TABLE products ADD digital INT DEFAULT 0; UPDATE products SET digital = 1 WHERE id = 2; INSERT INTO order_items VALUES (6, 1, 2, 8, 3)");
    let draft = learn(&shop, &[CLOSE, RESTOCK]);

    assert_has(&prose(&draft), &["the stock of some lines did not move", "products.digital = 0"]);
    assert_does_not_load(&shop, &draft);
}

fn a_kind_of_line_that_was_not_seen_is_named(engine: Engine) {
    for (column, of, seen, other) in [
        ("item_type", "VARCHAR(9)", "'goods'", "'ticket'"),
        ("art", "VARCHAR(20)", "'Shop::Product'", "'Shop::Ticket'"),
        ("pack_size", "INT", "1", "6"),
    ] {
        let shop = shop(engine);
        shop.run(&format!(
            "ALTER TABLE order_items ADD {column} {of} DEFAULT {seen}; UPDATE order_items SET {column} = {other} WHERE id = 3"
        ));
        let draft = learn(&shop, &[CLOSE, RESTOCK]);

        assert_has(&prose(&draft), &[&format!("only lines with {column} = {seen} were seen")]);
        assert_does_not_load(&shop, &draft);
    }
}

fn stock_by_product_and_warehouse_gets_a_key_of_both(engine: Engine) {
    let shop = shop(engine);
    shop.run(
        "CREATE TABLE shelves (product_id INT, warehouse_id INT, reserved INT, PRIMARY KEY (product_id, warehouse_id));
         INSERT INTO shelves VALUES (1, 7, 10), (1, 8, 10), (2, 7, 10), (2, 8, 10), (3, 7, 10), (3, 8, 10);
         ALTER TABLE orders ADD warehouse_id INT; UPDATE orders SET warehouse_id = CASE id WHEN 1 THEN 8 ELSE 7 END",
    );
    let release = "UPDATE shelves SET reserved = reserved - CASE product_id WHEN 1 THEN 5 WHEN 3 THEN 2 ELSE 0 END WHERE warehouse_id = 8";
    shop.replace_config(&accepting(&learn(&shop, &[CLOSE, release]), "timezone"));

    shop.approve_first_sweep();
    assert_eq!(shop.sweep().orders("order_closed"), ["A-1002"]);
    assert_eq!(
        shop.run("SELECT reserved FROM shelves ORDER BY warehouse_id, product_id"),
        "9, 6, 10, 5, 10, 8"
    );
}

const RESTOCK_SHELVES: &str =
    "UPDATE shelves SET stock = stock + CASE id_product WHEN 1 THEN 5 WHEN 3 THEN 2 ELSE 0 END";

fn a_part_of_a_key_that_is_always_zero_is_a_constant(engine: Engine) {
    let shop = shop(engine);
    shop.run(
        "CREATE TABLE shelves (id_product INT, id_group INT, stock INT, PRIMARY KEY (id_product, id_group));
         INSERT INTO shelves VALUES (1, 0, 10), (2, 0, 10), (3, 0, 10);
         ALTER TABLE order_items ADD gift_id INT DEFAULT 0",
    );
    shop.replace_config(&accepting(&learn(&shop, &[CLOSE, RESTOCK_SHELVES]), "timezone"));
    shop.run("UPDATE order_items SET gift_id = 9");

    shop.approve_first_sweep();
    shop.sweep();
    assert_eq!(shop.run("SELECT stock FROM shelves ORDER BY id_product"), "16, 14, 12");
}

fn a_join_that_other_lines_would_widen_says_so(engine: Engine) {
    let shop = shop(engine);
    shop.run("CREATE TABLE shelves (id INT PRIMARY KEY, id_product INT, stock INT); INSERT INTO shelves VALUES (11, 1, 9), (12, 2, 9), (13, 2, 9), (14, 3, 9)");
    let draft = learn(&shop, &[CLOSE, RESTOCK_SHELVES]);

    assert_has(&prose(&draft), &["other lines would find several rows by id_product"]);
}

fn stock_that_is_text_elsewhere_is_named(engine: Engine) {
    let shop = shop(engine);
    shop.run("CREATE TABLE meta (id INT PRIMARY KEY, content VARCHAR(9)); INSERT INTO meta VALUES (1, '50'), (2, '50')");
    let draft = learn(
        &shop,
        &[CLOSE, RESTOCK, "UPDATE meta SET content = CASE id WHEN 1 THEN '55' ELSE '52' END"],
    );

    assert_has(&prose(&draft), &["meta.content moved in 2 rows (by +5 and +2)"]);
    assert_does_not_load(&shop, &draft);
}

fn a_count_of_sales_alone_asks_where_the_stock_is(engine: Engine) {
    let shop = shop(engine);
    let draft = learn(
        &shop,
        &[
            CLOSE,
            "UPDATE products SET sold = sold - CASE id WHEN 1 THEN 5 WHEN 3 THEN 2 ELSE 0 END",
        ],
    );

    assert_eq!(stock_entries(&draft), ["?products: sold = sold - n"]);
    assert_has(&prose(&draft), &["numbers only fell", "--settle"]);
}

fn unlimited_stock_gets_a_filter(engine: Engine) {
    let shop = shop(engine);
    shop.run("UPDATE products SET stock = -1 WHERE id = 2");

    assert_eq!(
        values(&learn(&shop, &[CLOSE, RESTOCK]), "[[shop.stock]]", "filter"),
        "?stock <> -1"
    );
}

fn an_order_without_lines_is_its_own_line(engine: Engine) {
    let shop = shop(engine);
    shop.run("DROP TABLE order_items; ALTER TABLE orders ADD product_id INT; ALTER TABLE orders ADD quantity INT; UPDATE orders SET product_id = 4 - id, quantity = id + 3");
    let draft = learn(&shop, &[CLOSE, "UPDATE products SET stock = stock + 4 WHERE id = 3"]);
    shop.replace_config(&accepting(&draft, "timezone"));

    shop.approve_first_sweep();
    assert_eq!(shop.sweep().orders("order_closed"), ["A-1002"]);
    assert_eq!(shop.run("SELECT stock FROM products ORDER BY id"), "50, 55, 54");
}

fn another_buyers_order_meanwhile_moves_no_wrong_column(engine: Engine) {
    let shop = shop(engine);
    let draft = learn(
        &shop,
        &[CLOSE, RESTOCK, "UPDATE products SET stock = stock - 3, sold = sold + 3 WHERE id = 2"],
    );

    assert_has(
        &prose(&draft),
        &["products.stock moved in 1 row (by -3)", "used the shop meanwhile"],
    );
    assert_does_not_load(&shop, &draft);
}
