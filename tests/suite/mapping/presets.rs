//! Each preset, from `lapsed init` to the rows after a sweep.

use crate::support::assert_has;
use crate::support::database::Engine;
use crate::support::known_shops::fixture;
use crate::support::shop::{Shop, WITH_CLOSE};

/// Takes the config from `init`, and decides the zone where that is left open.
fn attached(preset: &str) -> Shop {
    let shop = Shop::known(preset);
    let draft = shop.init("");
    assert_has(&draft, &[&format!("\npreset = \"{preset}\"")]);
    if draft.contains("DECIDE: the zone") {
        shop.lapsed("sweep").exits(78).says(&["shop.timezone", "server's own is"]);
        shop.configure("[shop]\ntimezone = 'UTC'");
    }
    shop.lapsed("check").exits(0).says(&["CREATE INDEX", "all the SQL in the mapping is valid"]);
    shop.approve_first_sweep();
    shop
}

/// Sweeps, and then sees that an undo leaves these tables as they were. `look` sees the closed shop.
#[track_caller]
fn assert_undone(shop: &Shop, tables: &str, look: impl FnOnce(Vec<String>)) {
    let contents = || shop.contents(tables, &["update_time", "upd_time", "version"]);
    let before = contents();
    shop.lapsed("check").never_says("undo");
    look(shop.sweep().never_says("product_missing").orders("order_closed"));
    shop.lapsed("audit").exits(0);
    shop.lapsed("undo --since 1h").exits(0);
    assert_eq!(contents(), before);
}

#[test]
fn mmall() {
    let shop = attached("mmall");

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
    let shop = attached("foodie");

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
    let shop = attached("sell");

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
        let shop = attached("macrozheng-mall");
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
    let shop = attached("litemall");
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
fn crmeb_java() {
    let shop = attached("crmeb-java");
    let tables = "eb_store_order eb_store_coupon_user eb_store_product eb_store_product_attr_value eb_store_seckill eb_store_bargain eb_store_combination";
    assert_undone(&shop, tables, |closed| {
        assert_eq!(closed, ["order1", "order2", "order3", "order4", "order5"]);
        assert_eq!(
            shop.run("SELECT stock, sales, version > 0 FROM eb_store_product ORDER BY id"),
            "106 14 1, 104 16 1"
        );
        assert_eq!(
            shop.run("SELECT stock, sales, quota FROM eb_store_product_attr_value ORDER BY id"),
            "54 6 NULL, 56 4 NULL, 50 10 NULL, 11 7 11, 10 8 10, 10 8 10"
        );
        let activities = ["seckill", "bargain", "combination"]
            .map(|kind| shop.run(&format!("SELECT stock, sales, quota FROM eb_store_{kind}")));
        assert_eq!(activities, ["11 7 11", "10 8 10", "10 8 10"]);
        assert_eq!(shop.run("SELECT status FROM eb_store_coupon_user ORDER BY id"), "0, 1");
        assert_eq!(
            shop.run("SELECT COUNT(*) FROM eb_store_order_status WHERE change_type = 'cancel'"),
            "5"
        );
    });
}

#[test]
fn ruoyi_mall() {
    let shop = attached("ruoyi-mall");
    let activities = "promotion_seckill_activity promotion_seckill_product promotion_bargain_activity promotion_point_activity promotion_point_product";
    assert_undone(
        &shop,
        &format!("member_user promotion_coupon product_spu product_sku {activities}"),
        |closed| {
            assert_eq!(closed, ["o1", "o2", "o3", "o4"]);
            assert_eq!(
                shop.run("SELECT stock, sales_count FROM product_sku ORDER BY id"),
                "56 4, 53 7"
            );
            assert_eq!(
                shop.run("SELECT stock, sales_count FROM product_spu ORDER BY id"),
                "103 17, 106 14"
            );
            let stock = activities
                .split(' ')
                .map(|table| shop.run(&format!("SELECT stock FROM {table} ORDER BY id")));
            assert_eq!(Vec::from_iter(stock), ["11", "9, 11", "10", "10", "10"]);
            assert_eq!(shop.run("SELECT status FROM promotion_coupon ORDER BY id"), "1, 3");
            assert_eq!(shop.run("SELECT point FROM member_user ORDER BY id"), "135, 40");
            assert_eq!(shop.run("SELECT biz_id, point, total_point, tenant_id FROM member_point_record ORDER BY id"), "1 5 105 1, 2 30 135 1, 4 40 40 2");
            assert_eq!(
                shop.run("SELECT order_id, tenant_id FROM trade_order_log ORDER BY 1"),
                "1 1, 2 1, 3 2, 4 2"
            );
        },
    );
    assert_eq!(shop.run("SELECT COUNT(*) FROM trade_order WHERE status = 0 AND cancel_type IS NULL AND cancel_time IS NULL"), "6");
}

#[test]
fn a_ruoyi_order_whose_coupon_or_points_are_spent_again_stays_closed() {
    let shop = attached("ruoyi-mall");
    shop.sweep();
    shop.run("UPDATE promotion_coupon SET status = 2 WHERE id = 8; UPDATE member_user SET point = 39 WHERE id = 2");

    assert_eq!(shop.lapsed("undo --since 1h --json").exits(1).left(), ["o1", "o4"]);
    shop.run("UPDATE pay_order SET status = 10");
    shop.lapsed("audit").exits(1).says(&["o1"]);
}

#[test]
fn shopxo() {
    let shop = attached("shopxo");
    let stock = "sxo_goods sxo_goods_spec_base sxo_warehouse_goods sxo_warehouse_goods_spec";
    assert_undone(&shop, &format!("sxo_order sxo_order_goods_inventory_log {stock}"), |closed| {
        assert_eq!(closed, ["20260101001", "20260101002"]);
        let stock = stock
            .split(' ')
            .map(|table| shop.run(&format!("SELECT inventory FROM {table} ORDER BY id")));
        assert_eq!(
            Vec::from_iter(stock),
            ["102, 103", "53, 50, 52", "30, 30, 32, 33", "10, 10, 12, 13"]
        );
        assert_eq!(
            shop.run("SELECT is_rollback FROM sxo_order_goods_inventory_log ORDER BY id"),
            "1, 1, 0, 0"
        );
        assert_eq!(shop.run("SELECT COUNT(*) FROM sxo_message, sxo_order_status_history WHERE business_id = order_id"), "2");
    });
}

#[test]
fn gulimall() {
    let shop = attached("gulimall");
    let warehouse = |column, table| {
        shop.run(&format!("SELECT {column} FROM {}.{table} ORDER BY id", shop.warehouse_database()))
    };
    let locks = || {
        [
            warehouse("stock_locked", "wms_ware_sku"),
            warehouse("lock_status", "wms_ware_order_task_detail"),
        ]
    };
    assert_undone(&shop, "oms_order", |closed| {
        assert_eq!(closed, ["202601010001"]);
        assert_eq!(locks(), ["2, 0, 0", "2, 2, 1, 1"]);
    });
    assert_eq!(locks(), ["2, 2, 3", "1, 1, 1, 1"]);
}

on! { [mysql, postgres, sqlite]: oscar }

fn oscar(engine: Engine) {
    let shop = Shop::empty(engine);
    let (time, serial) = (
        engine.pick("DATETIME", "TIMESTAMPTZ", "TEXT"),
        engine.pick("SERIAL", "SERIAL", "INTEGER"),
    );
    shop.run(&fixture("oscar").replace("TIMESTAMPTZ", time).replace("SERIAL", serial));
    assert_has(&shop.init(""), &["\npreset = \"oscar\"", "OSCAR_ORDER_STATUS_PIPELINE"]);
    shop.use_preset("oscar");
    shop.configure(WITH_CLOSE);
    assert_undone(&shop, "order_order order_line partner_stockrecord", |closed| {
        assert_eq!(closed, ["100001", "100002"]);
        assert_eq!(
            shop.run("SELECT num_in_stock, num_allocated FROM partner_stockrecord ORDER BY id"),
            "12 0, 12 5, 0 6"
        );
        assert_eq!(
            shop.run("SELECT num_allocated, status FROM order_line WHERE order_id < 4 ORDER BY id"),
            "0 Cancelled, 0 Cancelled, 4 Cancelled, 4 Pending"
        );
        assert_eq!(shop.run("SELECT status FROM partner_stockalert ORDER BY id"), "Closed, Open");
        assert_eq!(
            shop.run("SELECT DISTINCT old_status, new_status FROM order_orderstatuschange"),
            "Pending Cancelled"
        );
    });
}

#[test]
fn opencart() {
    let shop = attached("opencart");

    assert_eq!(shop.sweep().never_says("product_missing").orders("order_closed"), ["1", "2"]);
    assert_eq!(
        shop.run("SELECT quantity FROM oc_product ORDER BY product_id"),
        "102, 108, 105, 100"
    );
    assert_eq!(
        shop.run("SELECT quantity FROM oc_product_option_value ORDER BY product_option_value_id"),
        "13, 12, 10"
    );
    assert_eq!(
        shop.run("SELECT value FROM oc_statistics ORDER BY statistics_id"),
        "929.5000, 2.0000, 9.0000"
    );
    let left = ["oc_coupon_history", "oc_customer_reward", "oc_customer_transaction"]
        .map(|table| shop.run(&format!("SELECT * FROM {table}")));
    assert_eq!(left, ["2 3", "2 1 5", "2 3 -3.0000"]);
    shop.lapsed("undo --since 1h").exits(78).says(&["shop.on_undo"]);

    shop.run("UPDATE oc_setting SET value = '[\"2\",\"12\"]' WHERE setting_id = 2; UPDATE oc_order SET date_added = {9d ago}");
    assert_eq!(shop.sweep().counts(), [0, 0, 0], "a Pending order has then taken no stock");
}

#[test]
fn vendure() {
    let shop = attached("vendure");

    assert_eq!(shop.sweep().orders("order_closed"), ["AAAA1", "AAAA2"]);
    assert_eq!(
        shop.run(r#"SELECT "stockAllocated" FROM stock_level ORDER BY id"#),
        "17, 14, 19, 20"
    );
    assert_eq!(shop.run("SELECT quantity FROM order_line ORDER BY id"), "0, 0, 0, 0, 1, 1");
    assert_eq!(shop.run("SELECT COUNT(*) FROM stock_movement WHERE type = 'RELEASE'"), "5");
    assert_eq!(shop.run("SELECT id FROM payment WHERE state = 'Cancelled' ORDER BY id"), "1, 2");
    assert_eq!(shop.run("SELECT COUNT(data::json) FROM history_entry"), "6");
}

#[test]
fn a_preset_works_under_any_prefix() {
    for (preset, own, prefix) in [
        ("opencart", "oc_", ""),
        ("opencart", "oc_", "shop2_"),
        ("shopxo", "sxo_", ""),
        ("crmeb-java", "eb_", "x_"),
    ] {
        let shop = Shop::known(preset);
        shop.tables().iter().for_each(|table| {
            drop(shop.run(&format!("RENAME TABLE {table} TO `{}`", table.replace(own, prefix))))
        });
        shop.use_preset(preset);
        shop.lapsed("check").exits(78).says(&["shop.prefix: ", &format!("has no table {own}")]);

        assert_has(&shop.init(""), &[&format!("\npreset = \"{preset}\"\nprefix = \"{prefix}\"")]);
        shop.approve_first_sweep();
        assert_ne!(shop.sweep().counts()[0], 0);
    }
}

#[test]
fn of_two_copies_in_one_database_a_person_must_choose() {
    let shop = Shop::known("opencart");
    shop.run(&fixture("opencart").replace("oc_", "old_"));

    assert_has(&shop.init(""), &["which copy of the shop", "\"old_\""]);
    shop.lapsed("sweep").exits(78);
    assert_has(&shop.init("--orders old_order"), &["\nprefix = \"old_\""]);
    for (config, words) in [
        ("shop.prefix = 'a`b'", "only letters"),
        ("shop = { preset = 'oscar', prefix = 'x_' }", "only for the presets"),
    ] {
        shop.configure(config);
        shop.lapsed("check").exits(78).says(&["shop.prefix", words]);
    }
}

#[test]
fn a_released_presets_limit_stays_and_init_follows_the_shops() {
    for (preset, settings, closed) in [
        (
            "litemall",
            "litemall_system (key_name TEXT, key_value TEXT); INSERT INTO litemall_system VALUES ('litemall_order_unpaid', '20')",
            2,
        ),
        (
            "macrozheng-mall",
            "oms_order_setting (id INT, normal_order_overtime INT); INSERT INTO oms_order_setting VALUES (1, 600)",
            0,
        ),
    ] {
        let shop = Shop::known(preset);
        assert_has(&shop.init(""), &["DECIDE: see that this is the limit", "\nafter = "]);
        shop.run(&format!("CREATE TABLE {settings}"));
        shop.use_preset(preset);
        shop.lapsed("check").exits(0).says(&["but the shop's admin has set", "after_query"]);

        assert_has(&shop.init(""), &["\nafter_query = "]);
        shop.configure("shop.timezone = 'UTC'");
        shop.lapsed("check").exits(0).never_says("admin has set");
        assert_eq!(shop.lapsed("sweep --dry-run --json").json()["due"], closed);
    }
}

#[test]
fn a_configs_own_limit_or_zone_replaces_the_shops() {
    let shop = attached("shopxo");
    let due = || shop.lapsed("sweep --dry-run --json").json()["due"].take();
    shop.configure("close.after = '10m'\nshop.timezone = 'UTC'");
    assert_eq!(due(), 3);
    shop.lapsed("check").exits(0).says(&["the shop's admin has set the zone Asia/Shanghai"]);

    let shop = attached("crmeb-java");
    shop.configure("shop.orders.due_at = 'create_time + INTERVAL 2 HOUR'");
    assert_eq!(shop.lapsed("sweep --dry-run --json").json()["due"], 1);
}

#[test]
fn an_override_that_drops_a_presets_refunds_is_a_warning() {
    let shop = attached("litemall");
    shop.lapsed("check").never_says("drops");

    shop.configure("[shop]\non_close = ['DELETE FROM litemall_order_goods WHERE order_id = {order} AND deleted = 1']");
    shop.lapsed("check").exits(0).says(&["shop.on_close drops"]);
}

#[test]
fn the_config_that_is_shown_does_what_the_preset_does() {
    let shop = attached("macrozheng-mall");
    let shown = shop.lapsed("check --show-config").exits(0).stdout.replace("preset = ", "# ");
    std::fs::write(shop.path("lapsed.toml"), shown).unwrap();

    assert_eq!(shop.sweep().counts(), [4, 0, 0]);
    assert_eq!(shop.run("SELECT integration FROM ums_member ORDER BY id"), "1150, 20, 7");
}
