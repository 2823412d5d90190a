//! Each preset, from `lapsed init` to the rows after a sweep.

use crate::support::assert_has;
use crate::support::database::Engine;
use crate::support::lapsed::{Ran, lapsed};
use crate::support::shop::Shop;

/// Takes the config from `init`, and decides the one thing that it leaves open.
fn attached(preset: &str, fixture: &str) -> Shop {
    let shop = Shop::empty(Engine::MySql);
    shop.run(fixture);
    let draft = Ran::of(lapsed().args(["init", "--database", &shop.url])).exits(0).stdout;
    assert_has(&draft, &[&format!("preset = \"{preset}\"")]);
    shop.configure(&draft);
    if preset != "sell" {
        shop.lapsed("sweep").exits(78).says(&["shop.timezone", "+09:00"]);
        shop.configure("[shop]\ntimezone = 'UTC'");
    }
    shop.lapsed("check").exits(0).says(&["CREATE INDEX", "all the SQL in the mapping is valid"]);
    shop.approve_first_sweep();
    shop
}

#[test]
fn mmall() {
    let shop = attached("mmall", include_str!("fixtures/mmall.sql"));

    assert_eq!(shop.sweep().orders("order_closed"), ["1491753014256"]);
    assert_eq!(shop.run("SELECT status FROM mmall_order ORDER BY id"), "0, 10, 20, 10");
    assert_eq!(
        shop.run(
            "SELECT id FROM mmall_order WHERE close_time > {5m ago} AND update_time = close_time"
        ),
        "1"
    );
    assert_eq!(shop.run("SELECT stock FROM mmall_product ORDER BY id"), "13, 1");
}

#[test]
fn foodie() {
    let shop = attached("foodie", include_str!("fixtures/foodie.sql"));

    assert_eq!(shop.sweep().orders("order_closed"), ["190827F2R9A6ZT2W"]);
    assert_eq!(
        shop.run("SELECT order_status, close_time > {5m ago} FROM order_status ORDER BY order_id"),
        "50 1, 10 NULL, 20 NULL"
    );
    assert_eq!(
        shop.run("SELECT id, stock FROM items_spec ORDER BY id"),
        "01 0, 1 4, bingan-1001-spec-1 10"
    );
}

#[test]
fn sell() {
    let shop = attached("sell", include_str!("fixtures/sell.sql"));

    shop.sweep();
    assert_eq!(
        shop.run("SELECT order_status, pay_status FROM order_master ORDER BY order_id"),
        "2 0, 0 1, 0 0"
    );
    assert_eq!(shop.run("SELECT product_stock FROM product_info ORDER BY product_id"), "10, 8");
    shop.run("UPDATE order_master SET pay_status = 1");
    shop.lapsed("audit").exits(1).says(&["1497183332311989948"]);
}

#[test]
fn macrozheng_mall() {
    for batch_size in [1, 1000] {
        let shop = attached("macrozheng-mall", include_str!("fixtures/macrozheng-mall.sql"));
        shop.configure(&format!("[close]\nbatch_size = {batch_size}"));
        shop.lapsed("check").never_says("scans all of").never_says("once for a row");

        assert_eq!(shop.sweep().orders("order_closed"), ["SN1", "SN2", "SN3", "SN4"]);
        assert_eq!(shop.run("SELECT status FROM oms_order ORDER BY id"), "4, 4, 4, 4, 1, 0");
        assert_eq!(shop.run("SELECT COUNT(*) FROM oms_order WHERE modify_time > {5m ago}"), "4");
        assert_eq!(
            shop.run("SELECT stock, lock_stock FROM pms_sku_stock ORDER BY id"),
            "100 7, 100 0"
        );
        assert_eq!(
            shop.run("SELECT use_status FROM sms_coupon_history ORDER BY id"),
            "0, 0, 1, 1, 1"
        );
        assert_eq!(shop.run("SELECT integration FROM ums_member ORDER BY id"), "1150, 20, 7");
    }
}

#[test]
fn litemall() {
    let shop = attached("litemall", include_str!("fixtures/litemall.sql"));
    shop.lapsed("check").says(&["shop.on_close[0] scans all of litemall_coupon_user"]);

    shop.sweep();
    assert_eq!(
        shop.run("SELECT order_status FROM litemall_order ORDER BY id"),
        "103, 101, 201, 101"
    );
    assert_eq!(
        shop.run(
            "SELECT id FROM litemall_order WHERE end_time > {5m ago} AND update_time = end_time"
        ),
        "1"
    );
    assert_eq!(
        shop.run("SELECT number, update_time > {5m ago} FROM litemall_goods_product ORDER BY id"),
        "10 1, 8 NULL"
    );
    assert_eq!(
        shop.run("SELECT status, update_time > {5m ago} FROM litemall_coupon_user ORDER BY id"),
        "0 1, 1 NULL, 1 NULL, 1 NULL"
    );
}

#[test]
fn an_override_that_drops_a_presets_refunds_is_a_warning() {
    let shop = attached("litemall", include_str!("fixtures/litemall.sql"));
    shop.lapsed("check").never_says("drops");

    shop.configure("[shop]\non_close = ['DELETE FROM litemall_order_goods WHERE order_id = {order} AND deleted = 1']");
    shop.lapsed("check").exits(0).says(&["shop.on_close drops"]);
}

#[test]
fn the_config_that_is_shown_does_what_the_preset_does() {
    let shop = attached("macrozheng-mall", include_str!("fixtures/macrozheng-mall.sql"));
    let shown = shop.lapsed("check --show-config").exits(0).stdout.replace("preset = ", "# ");
    std::fs::write(shop.path("lapsed.toml"), shown).unwrap();

    assert_eq!(shop.sweep().counts(), [4, 0, 0]);
    assert_eq!(shop.run("SELECT integration FROM ums_member ORDER BY id"), "1150, 20, 7");
}
