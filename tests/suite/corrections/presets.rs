//! Each preset's undo leaves the shop's tables as they were before the close.

use crate::support::buyers::buying_during;
use crate::support::database::Engine;
use crate::support::shop::Shop;

const MALL_TABLES: &str = "oms_order oms_order_item pms_sku_stock sms_coupon_history ums_member";

on! { [mysql, postgres, sqlite]: mmall, foodie, sell, litemall, a_litemall_coupon_that_was_spent_again_keeps_its_order_closed }

/// The fixtures are written for MySQL.
fn load(engine: Engine, preset: &str, fixture: &str) -> Shop {
    let shop = Shop::empty(engine);
    let mut sql = fixture.to_owned();
    if engine != Engine::MySql {
        for mysql in [
            " DEFAULT CHARSET = utf8mb4",
            " DEFAULT CHARSET = utf8",
            ", KEY (order_no)",
            ", KEY (order_id)",
            " ON UPDATE CURRENT_TIMESTAMP",
        ] {
            sql = sql.replace(mysql, "");
        }
        sql = sql.replace("INT NOT NULL AUTO_INCREMENT", engine.pick("", "SERIAL", "INTEGER"));
        sql = sql
            .replace("TINYINT(1)", "SMALLINT")
            .replace("TINYINT", "SMALLINT")
            .replace("DATETIME", "TIMESTAMP");
    }
    shop.run(&sql);
    shop.configure(&format!("shop = {{ preset = '{preset}', timezone = 'UTC' }}"));
    shop
}

#[track_caller]
fn assert_undone(shop: &Shop, tables: &str, orders: u64) {
    let contents = || shop.contents(tables, &["update_time", "modify_time"]);
    let before = contents();
    shop.lapsed("check").exits(0).never_says("undo");
    assert_eq!(shop.sweep().counts(), [orders, 0, 0]);
    assert_ne!(contents(), before);
    assert_eq!(shop.lapsed("undo --since 1h --json").exits(0).undone(), [orders, 0, 0]);
    assert_eq!(contents(), before);
}

fn mmall(engine: Engine) {
    let shop = load(engine, "mmall", include_str!("../mapping/fixtures/mmall.sql"));
    assert_undone(&shop, "mmall_order mmall_order_item mmall_product", 1);
}

fn foodie(engine: Engine) {
    let shop = load(engine, "foodie", include_str!("../mapping/fixtures/foodie.sql"));
    assert_undone(&shop, "order_status order_items items_spec", 1);
}

fn sell(engine: Engine) {
    let shop = load(engine, "sell", include_str!("../mapping/fixtures/sell.sql"));
    assert_undone(&shop, "order_master order_detail product_info", 1);
}

fn litemall(engine: Engine) {
    let shop = load(engine, "litemall", include_str!("../mapping/fixtures/litemall.sql"));
    assert_undone(
        &shop,
        "litemall_order litemall_order_goods litemall_goods_product litemall_coupon_user",
        1,
    );
}

fn a_litemall_coupon_that_was_spent_again_keeps_its_order_closed(engine: Engine) {
    let shop = load(engine, "litemall", include_str!("../mapping/fixtures/litemall.sql"));
    shop.sweep();
    shop.run("UPDATE litemall_coupon_user SET status = 1, order_id = 9 WHERE id = 1");

    assert_eq!(shop.lapsed("undo --since 1h --json").exits(1).left(), ["20261225000001"]);
    assert_eq!(shop.run("SELECT number FROM litemall_goods_product WHERE id = 1"), "10");
}

/// It has no orders. Each of 100 members has spent two coupons of one kind, and has no points left.
fn mall() -> Shop {
    let fixture =
        include_str!("../mapping/fixtures/macrozheng-mall.sql").split("INSERT").next().unwrap();
    let shop = load(Engine::MySql, "macrozheng-mall", fixture);
    shop.run("CREATE INDEX by_order ON oms_order_item (order_id); INSERT INTO pms_sku_stock VALUES (1, 1000000, 200)");
    shop.insert("ums_member", (0..100).map(|id| format!("{id}, 0")));
    shop.insert("sms_coupon_history", (0..200).map(|id| format!("{id}, 5, {}, 1", id / 2)));
    shop.insert(
        "oms_order",
        (0..200).map(|id| format!("{id}, {}, 5, 'SN{id}', {{3h ago}}, 0, 0, 10, NULL", id / 2)),
    );
    shop.insert("oms_order_item", (0..200).map(|id| format!("NULL, {id}, 1, 1")));
    shop
}

#[test]
fn macrozheng_mall() {
    let shop = mall();
    shop.run("UPDATE oms_order SET coupon_id = NULL WHERE id < 2; UPDATE oms_order SET use_integration = NULL WHERE id = 1");
    assert_undone(&shop, MALL_TABLES, 200);
}

#[test]
fn a_mall_coupon_goes_to_its_order_or_to_a_buyer_and_never_to_both() {
    let shop = mall();
    shop.sweep();
    shop.run(
        "CREATE TABLE spent (member BIGINT); UPDATE ums_member SET integration = 15 WHERE id = 99",
    );
    let checkout = |buyer: u32, n: u32| {
        std::thread::sleep(std::time::Duration::from_millis(20));
        let member = n * 7 % 20 * 2 + buyer;
        vec![
            "UPDATE pms_sku_stock SET lock_stock = lock_stock + 1 WHERE id = 1".into(),
            format!(
                "UPDATE sms_coupon_history SET use_status = 1 WHERE id = {} AND use_status = 0",
                member * 2
            ),
            format!("INSERT INTO spent SELECT {member} FROM DUAL WHERE ROW_COUNT() = 1"),
            format!("UPDATE ums_member SET integration = integration + 0 WHERE id = {member}"),
        ]
    };

    let mut ran = None;
    let checkouts = buying_during(&shop.url, 2, checkout, || {
        ran = Some(shop.lapsed("undo --since 1h --json").exits(1))
    });
    assert_eq!(checkouts.killed, [""; 0]);
    let [undone, short, _] = ran.unwrap().says(&["undo_if"]).undone();
    let spent: u64 = shop.run("SELECT COUNT(*) FROM spent").parse().unwrap();
    assert!(spent > 0 && short > spent && undone + short == 200, "{undone} {short} {spent}");
    assert_eq!(
        shop.run("SELECT COUNT(*) FROM sms_coupon_history WHERE use_status = 1"),
        (undone + spent).to_string()
    );
    assert_eq!(
        shop.run("SELECT MIN(integration), SUM(integration) FROM ums_member"),
        format!("0 {}", 1995 - undone * 10)
    );
}
