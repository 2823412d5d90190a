//! The mappings of `docs/recipes.md`, as they stand there.

use chrono::{Days, Utc};

use crate::support::database::{Engine, Server};
use crate::support::examples::recipe;
use crate::support::known_shops::fixture;
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    packs_and_kits,
    several_warehouses,
    reservations,
    parent_and_child_orders,
    business_days,
    a_coupons_counter,
}

const PAGE: &str = include_str!("../../../docs/recipes.md");

/// Orders 1 and 2 are due, and order 3 is paid.
fn following(heading: &str, engine: Engine, tables: &str) -> Shop {
    let (shop, time) = (Shop::empty(engine), engine.pick("DATETIME", "TIMESTAMP", "DATETIME"));
    shop.run(&format!(
        "CREATE TABLE products (id INT PRIMARY KEY, stock INT, reserved INT);
         CREATE TABLE orders (id INT PRIMARY KEY, status VARCHAR(9), warehouse_id INT, coupon_id INT, created_at {time});
         CREATE TABLE order_lines (order_id INT, product_id INT, quantity INT);
         INSERT INTO products VALUES (1, 50, 20), (2, 50, 20), (3, 50, 20);
         INSERT INTO orders VALUES (1, 'pending', 7, 5, {{3h ago}}), (2, 'pending', 8, 5, {{3h ago}}), (3, 'paid', 7, 5, {{3h ago}});
         INSERT INTO order_lines VALUES (1, 1, 2), (1, 2, 3), (2, 1, 4), (3, 1, 9);
         {}",
        tables.replace("TIME", time)
    ));
    shop.configure(&recipe(PAGE, heading));
    shop.lapsed("check").exits(0);
    shop
}

fn products(shop: &Shop, column: &str) -> String {
    shop.run(&format!("SELECT {column} FROM products ORDER BY id"))
}

fn packs_and_kits(engine: Engine) {
    let tables = "CREATE TABLE kit_parts (kit_id INT, part_id INT, units INT); INSERT INTO kit_parts VALUES (1, 2, 6), (1, 3, 1)";
    let shop = following("Packs and kits", engine, tables);

    shop.sweep();
    assert_eq!(products(&shop, "stock"), "50, 89, 56");
}

fn several_warehouses(engine: Engine) {
    let tables = "CREATE TABLE warehouse_stock (product_id INT, warehouse_id INT, shelf VARCHAR(9), on_hand INT, PRIMARY KEY (product_id, warehouse_id));
                  INSERT INTO warehouse_stock VALUES (1, 7, 'A1', 0), (1, 8, 'B1', 0), (2, 7, 'A2', 0), (2, 8, 'B2', 0)";
    let shop = following("Several warehouses", engine, tables);

    shop.lapsed("explain 2").says(&["B1"]);
    shop.sweep();
    assert_eq!(
        shop.run("SELECT shelf, on_hand FROM warehouse_stock ORDER BY shelf"),
        "A1 2, A2 3, B1 4, B2 0"
    );
}

fn reservations(engine: Engine) {
    let tables = "CREATE TABLE reservations (id INT PRIMARY KEY, order_id INT, product_id INT, quantity INT, state VARCHAR(9));
                  INSERT INTO reservations VALUES (1, 1, 1, 2, 'held'), (2, 1, 2, 3, 'dropped'), (3, 2, 1, 4, 'held'), (4, 3, 1, 9, 'held')";
    let shop = following("Reservations", engine, tables);
    let held =
        || (products(&shop, "reserved"), shop.run("SELECT state FROM reservations ORDER BY id"));
    let before = held();

    shop.sweep();
    assert_eq!(held(), ("14, 20, 20".into(), "released, dropped, released, held".into()));
    shop.lapsed("undo --since 1h").exits(0);
    assert_eq!(held(), before);
}

fn parent_and_child_orders(engine: Engine) {
    let tables = "CREATE TABLE seller_orders (id INT PRIMARY KEY, parent_id INT, status VARCHAR(9));
                  CREATE TABLE seller_lines (seller_order_id INT, product_id INT, quantity INT);
                  INSERT INTO seller_orders VALUES (1, 1, 'pending'), (2, 1, 'pending'), (3, 1, 'cancelled'), (4, 2, 'pending'), (5, 2, 'paid');
                  INSERT INTO seller_lines VALUES (1, 1, 2), (2, 2, 3), (3, 3, 4), (4, 1, 5), (5, 1, 6)";
    let shop = following("Parent and child orders", engine, tables);

    assert_eq!(shop.sweep().orders("order_closed"), ["1"]);
    assert_eq!(
        shop.run("SELECT status FROM seller_orders ORDER BY id"),
        "expired, expired, cancelled, pending, paid"
    );
    assert_eq!(products(&shop, "stock"), "52, 53, 50");
}

fn business_days(engine: Engine) {
    let day = |ago| Utc::now().date_naive() - Days::new(ago);
    let days = [9, 8, 5, 4].map(day).into_iter().chain([day(0) + Days::new(2)]);
    let days = Vec::from_iter(days.map(|day| format!("('{day}', '{day} 18:00:00')"))).join(", ");
    let tables = format!(
        "CREATE TABLE business_days (day DATE PRIMARY KEY, ends_at TIME); INSERT INTO business_days VALUES {days};
         UPDATE orders SET status = 'pending', created_at = '{} 23:00:00' WHERE id = 1;
         UPDATE orders SET created_at = '{} 01:00:00' WHERE id = 2; UPDATE orders SET status = 'pending' WHERE id = 3",
        day(9),
        day(8)
    );
    let shop = following("Business days", engine, &tables);
    let due_at = |order: u32| {
        shop.lapsed(&format!("explain {order} --json")).json()["orders"][0]["due_at"].clone()
    };

    assert_eq!(due_at(1), format!("{}T18:00:00Z", day(4)));
    assert!(due_at(3).is_null());
    assert_eq!(shop.sweep().orders("order_closed"), ["1"]);
}

fn a_coupons_counter(engine: Engine) {
    let tables = "CREATE TABLE coupons (id INT PRIMARY KEY, used INT, most_uses INT); INSERT INTO coupons VALUES (5, 3, 3);
                  INSERT INTO orders VALUES (4, 'pending', 7, NULL, {3h ago}); INSERT INTO order_lines VALUES (4, 3, 1)";
    let shop = following("A coupon's counter", engine, tables);

    shop.sweep().never_says("product_missing");
    assert_eq!(
        (shop.run("SELECT used FROM coupons"), products(&shop, "stock")),
        ("1".into(), "56, 53, 51".into())
    );
    shop.run("UPDATE coupons SET used = 2");
    shop.lapsed("undo --since 1h").exits(1);
    assert_eq!(
        shop.run("SELECT status FROM orders ORDER BY id"),
        "pending, expired, paid, pending"
    );
    assert_eq!(shop.run("SELECT used FROM coupons"), "3");
}

#[test]
fn a_recent_attempt_to_pay() {
    let shop = Shop::empty(Engine::MySql);
    shop.run(fixture("mmall"));
    shop.run("CREATE TABLE mmall_pay_info (order_no BIGINT, update_time DATETIME); INSERT INTO mmall_pay_info VALUES (1491753014256, {10m ago})");
    shop.configure(&recipe(PAGE, "A recent attempt to pay"));

    assert!(shop.sweep().orders("order_closed").is_empty());
    shop.run("UPDATE mmall_pay_info SET update_time = {20m ago}");
    assert_eq!(shop.sweep().orders("order_closed"), ["1491753014256"]);
}

#[test]
fn lines_inside_json() {
    let shop = Shop::empty(Engine::MySql);
    shop.run(
        r#"CREATE TABLE store_order (id INT PRIMARY KEY, add_time INT, paid INT, is_del INT, version INT);
           CREATE TABLE cart_info (oid INT, product_id INT, info JSON);
           CREATE TABLE skus (code VARCHAR(9) PRIMARY KEY, stock INT, sales INT UNSIGNED);
           CREATE TABLE products (id INT PRIMARY KEY, stock INT, in_stock INT);
           INSERT INTO store_order VALUES (1, UNIX_TIMESTAMP() - 9000, 0, 0, 0);
           INSERT INTO cart_info VALUES (1, 1, '{"sku": "red", "n": 2}'), (1, 1, '{"sku": "blue", "n": 3}');
           INSERT INTO skus VALUES ('blue', -1, 9), ('red', 0, 1); INSERT INTO products VALUES (1, 0, 0)"#,
    );
    let mut config = recipe(PAGE, "Lines inside JSON");
    if Server::shared(Engine::MySql).is_mysql_5() {
        config = config.replace("JSON_VALUE(info,", "(info ->>");
    }
    shop.configure(&config);

    shop.sweep();
    assert_eq!(shop.run("SELECT stock, sales FROM skus ORDER BY code"), "-1 9, 2 0");
    assert_eq!(shop.run("SELECT stock, in_stock FROM products"), "5 1");
}
