//! Lines that differ from one stock table to the next, and queries that are given the batch's keys.

use crate::support::database::Engine;
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    each_stock_table_has_lines_of_its_own,
    a_fault_in_an_entrys_lines_is_named_by_its_key,
    an_entry_that_repeats_another_is_refused_in_any_spelling,
    an_entry_that_repeats_a_part_of_another_is_a_warning,
    lines_may_have_the_keys_name_and_point_at_another_column,
    a_union_reads_the_lines_of_the_batch,
}

/// Order 1 also has a gift of 3 of product 1, and order 2 has nothing but a seat, by its buyer.
fn with_gifts_and_seats(engine: Engine) -> Shop {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[]);
    shop.order(3, "3h", &[]);
    shop.run(
        "CREATE TABLE gifts (order_id INT, product INT, n INT); INSERT INTO gifts VALUES (1, 1, 3);
         CREATE INDEX gifts_by_order ON gifts (order_id);
         CREATE TABLE shows (id INT PRIMARY KEY, free INT); INSERT INTO shows VALUES (7, 0);
         CREATE TABLE seats (buyer INT, show_id INT, n INT); INSERT INTO seats VALUES (20, 7, 4), (2, 7, 100);
         UPDATE sample_orders SET buyer_id = id * 10",
    );
    shop
}

const PRODUCTS: &str =
    "table = 'sample_products', key = 'id', restore = 'stock = stock + {quantity}'";

fn each_stock_table_has_lines_of_its_own(engine: Engine) {
    let shop = with_gifts_and_seats(engine);
    shop.configure(&format!(
        "shop.stock = [
           {{ {PRODUCTS}, item = 'product_id' }},
           {{ {PRODUCTS}, item = 'product', items = {{ table = 'gifts', order = 'order_id', quantity = 'n' }} }},
           {{ table = 'shows', key = 'id', item = 'show_id', restore = 'free = free + {{quantity}}', items = {{ table = 'seats', order = 'buyer', references = 'buyer_id', quantity = 'n' }} }},
         ]"
    ));
    let stock = || format!("{} {}", shop.stock(1), shop.run("SELECT free FROM shows"));
    shop.lapsed("check").exits(0).says(&["every batch reads all of seats"]);
    shop.lapsed("explain 2").says(&["shows: 4 of #7"]);
    shop.lapsed("rehearse 1").exits(0).says(&["stock", "13"]);

    assert_eq!(shop.sweep().orders("order_without_lines"), ["3"]);
    assert_eq!(stock(), "13 4");
    shop.lapsed("undo --since 1h").exits(0);
    assert_eq!(stock(), "8 0");
}

fn a_fault_in_an_entrys_lines_is_named_by_its_key(engine: Engine) {
    for (items, words) in [
        (
            "table = 'gifts', order = 'order_id', quantity = 'm'",
            "shop.stock[1].items.quantity: gifts has no column m",
        ),
        ("table = 'gifts', order = 'order_id'", "under its [shop.stock.items]"),
        (
            "query = 'SELECT nothing FROM gifts', order = 'a', quantity = 'b'",
            "shop.stock[1].items.query",
        ),
        (
            "query = 'SELECT * FROM gifts WHERE order_id = {orders}', order = 'a', quantity = 'b'",
            "IN ({orders})",
        ),
        (
            "query = 'SELECT * FROM seats WHERE buyer IN ({orders})', order = 'buyer', references = 'buyer_id', quantity = 'n'",
            "buyer IN (SELECT buyer_id FROM sample_orders WHERE id IN ({orders}))",
        ),
    ] {
        let shop = with_gifts_and_seats(engine);
        shop.configure(&format!(
            "shop.stock = [{{ {PRODUCTS}, item = 'product_id' }}, {{ {PRODUCTS}, item = 'product_id', items = {{ {items} }} }}]"
        ));
        shop.lapsed("sweep").exits(78).says(&[words]);
    }
}

fn an_entry_that_repeats_another_is_refused_in_any_spelling(engine: Engine) {
    let lines = "table = 'sample_order_items', order = 'order_id', quantity = 'quantity'";
    let first = format!("{PRODUCTS}, item = 'product_id', filter = 'id > 0'");
    let second = format!("{first}, items = {{ {lines}, references = 'id' }}");
    for (written, spelling) in [
        (", references = 'id'", ""),
        ("references = 'id'", "references = 'ID'"),
        ("order_id", "Order_Id"),
        ("'quantity'", "'QUANTITY'"),
        ("product_id", "PRODUCT_ID"),
        ("stock = stock", "STOCK = STOCK"),
        ("sample_products", "Sample_Products"),
        ("sample_order_items", "SAMPLE_ORDER_ITEMS"),
        ("id > 0", "id>0"),
        ("sample_products", "SCHEMA.sample_products"),
        ("sample_order_items", "SCHEMA.sample_order_items"),
    ] {
        let shop = Shop::usual(engine);
        let schema = if engine == Engine::MySql {
            shop.database().to_string()
        } else {
            engine.pick("", "public", "main").into()
        };
        let second = second.replace(written, &spelling.replace("SCHEMA", &schema));
        shop.configure(&format!("shop.stock = [{{ {first} }}, {{ {second} }}]"));
        shop.lapsed("sweep").exits(78).says(&["shop.stock[1]", "so stock would return twice"]);
    }
}

fn an_entry_that_repeats_a_part_of_another_is_a_warning(engine: Engine) {
    for (first, is_repeated) in [("", true), (", filter = 'id <= 5'", false)] {
        let (shop, entry) = (Shop::usual(engine), format!("{PRODUCTS}, item = 'product_id'"));
        shop.configure(&format!(
            "shop.stock = [{{ {entry}{first} }}, {{ {entry}, filter = 'id > 5' }}]"
        ));

        let said = shop.lapsed("check").exits(0).stdout;
        assert_eq!(said.contains("shop.stock[0] and shop.stock[1] both"), is_repeated, "{said}");
    }
}

fn lines_may_have_the_keys_name_and_point_at_another_column(engine: Engine) {
    let shop = with_gifts_and_seats(engine);
    let lines = |batch: &str| {
        shop.configure(&format!(
            "[shop.items]\norder = 'id'\nreferences = 'buyer_id'
             query = 'SELECT * FROM (SELECT buyer AS id, 1 AS product_id, n AS quantity FROM seats) s WHERE id IN ({batch})'"
        ))
    };
    lines("{orders}");
    let advice = "SELECT buyer_id FROM sample_orders WHERE id IN ({orders})";
    shop.lapsed("sweep").exits(78).says(&[advice]);

    lines(advice);
    shop.sweep();
    assert_eq!(shop.stock(1), 12);
}

fn a_union_reads_the_lines_of_the_batch(engine: Engine) {
    let shop = with_gifts_and_seats(engine);
    shop.order(4, "1h", &[(1, 50)]);
    shop.configure(
        "[shop.items]
         query = '''SELECT order_id, product_id, quantity FROM sample_order_items WHERE order_id IN ({orders})
                    UNION ALL SELECT order_id, product, n FROM gifts WHERE order_id IN ({orders})'''",
    );
    shop.lapsed("check").exits(0).never_says("at every batch");

    assert_eq!(shop.lapsed("sweep --dry-run --json").json()["stock"][0]["quantity"], 5);
    assert_eq!(shop.sweep().counts(), [3, 0, 0]);
    assert_eq!(shop.stock(1), 13);
}

#[test]
fn a_query_that_the_server_cannot_narrow_is_a_warning() {
    let shop = with_gifts_and_seats(Engine::Postgres);
    shop.configure(
        "shop.items.query = 'SELECT MAX(buyer) AS order_id, show_id AS product_id, SUM(n) AS quantity FROM seats GROUP BY show_id'",
    );

    shop.lapsed("check").exits(0).says(&["shop.items.query reads whole tables", "IN ({orders})"]);
}
