//! `lapsed init` on shops that no preset fits.

use crate::support::assert_has;
use crate::support::database::Engine;
use crate::support::lapsed::{Ran, lapsed};
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    a_draft_loads_only_once_the_operator_has_decided,
    a_database_without_orders_gets_an_empty_draft,
}

fn init(shop: &Shop) -> String {
    let draft = Ran::of(lapsed().args(["init", "--database", &shop.url])).exits(0).stdout;
    shop.configure(&draft);
    draft
}

fn a_draft_loads_only_once_the_operator_has_decided(engine: Engine) {
    let shop = Shop::empty(engine);
    let time = engine.pick("DATETIME", "TIMESTAMP", "DATETIME");
    shop.run(&format!(
        "CREATE TABLE variants (id INT PRIMARY KEY, price INT, stock_quantity INT);
         CREATE TABLE orders (id INT PRIMARY KEY, order_no VARCHAR(9), status VARCHAR(20), paid_at {time}, created_at {time});
         CREATE TABLE order_logs (id INT PRIMARY KEY, order_id INT, status INT, created_at {time});
         CREATE TABLE order_lines (id INT PRIMARY KEY, order_id INT, thing INT, unit_price INT, qty INT,
                                   FOREIGN KEY (thing) REFERENCES variants (id));
         INSERT INTO variants VALUES (1, 5, 8); INSERT INTO order_lines VALUES (1, 1, 1, 5, 2);
         INSERT INTO orders VALUES (1, 'A1', 'pending', NULL, {{3h ago}}), (2, 'A2', 'paid', NULL, {{3h ago}}),
                                   (3, 'A3', 'paid', NULL, {{3h ago}}), (4, 'A4', 'x\nunpaid = ''1''', NULL, {{3h ago}})"
    ));

    assert_has(
        &init(&shop),
        &["'paid'         2 orders", "'pending'      1 order", "unpaid = \"\""],
    );
    shop.lapsed("sweep").exits(78).says(&["shop.orders.unpaid", "is empty"]);
    shop.configure("[shop]\ntimezone = 'UTC'\n[shop.orders]\nunpaid = \"status = 'pending'\"\nclose = \"status = 'expired'\"");
    shop.approve_first_sweep();
    assert_eq!(shop.sweep().orders("order_closed"), ["A1"]);
    assert_eq!(shop.run("SELECT stock_quantity FROM variants"), "10");
}

fn a_database_without_orders_gets_an_empty_draft(engine: Engine) {
    let shop = Shop::empty(engine);
    shop.run("CREATE TABLE posts (id INT PRIMARY KEY)");

    assert_has(&init(&shop), &["no table here looks like one of orders"]);
    shop.lapsed("check").exits(78).says(&["shop.orders.table"]);
}

#[test]
fn known_shops_under_other_table_names_are_still_drafted_right() {
    for (fixture, renamed, expected) in [
        (
            include_str!("fixtures/mmall.sql"),
            "mmall_",
            "x_order id create_time x_order_item order_no quantity x_product product_id",
        ),
        (
            include_str!("fixtures/litemall.sql"),
            "litemall_",
            "x_order id add_time x_order_goods order_id number x_goods_product product_id",
        ),
        (
            include_str!("fixtures/macrozheng-mall.sql"),
            "oms_",
            "x_order id create_time x_order_item order_id product_quantity pms_sku_stock product_sku_id",
        ),
    ] {
        let shop = Shop::empty(Engine::MySql);
        shop.run(&fixture.replace(renamed, "x_"));

        let draft: toml::Value = toml::from_str(&init(&shop)).unwrap();
        let (orders, items, stock) =
            (&draft["shop"]["orders"], &draft["shop"]["items"], &draft["shop"]["stock"][0]);
        let guessed = [
            &orders["table"],
            &orders["key"],
            &orders["placed_at"],
            &items["table"],
            &items["order"],
            &items["quantity"],
            &stock["table"],
            &stock["item"],
        ];
        assert_eq!(guessed.map(|value| value.as_str().unwrap()).join(" "), expected);
    }
}
