//! `lapsed rehearse`, and the columns that a dry run names.

use serde_json::json;

use crate::support::database::Engine;
use crate::support::endpoint::Endpoint;
use crate::support::shop::{SAMPLE_TABLES, Shop};

on! { [mysql, postgres, sqlite]:
    it_shows_a_wrong_stock_column_and_leaves_every_table_as_it_was,
    it_shows_a_value_that_on_close_leaves_out,
    it_takes_any_unpaid_order_and_no_other,
    it_fails_where_a_sweep_would_miss_its_journal,
}
on! { [mysql, postgres]: it_shows_a_missing_right, it_gives_way_to_a_checkout }

fn with_history(engine: Engine, columns: &str) -> Shop {
    let shop = Shop::usual(engine);
    shop.run(
        "ALTER TABLE sample_products ADD COLUMN sold BIGINT DEFAULT 5; CREATE TABLE history (order_id BIGINT, note VARCHAR(9) NOT NULL);
         CREATE TABLE coupons (order_id BIGINT, used INT); INSERT INTO coupons VALUES (1, 1), (1, 1), (2, 1)",
    );
    let note = if columns.contains("note") { ", 'closed'" } else { "" };
    shop.configure(&format!(
        "[shop]\npreset = 'sample'\non_close = ['UPDATE coupons SET used = 0 WHERE order_id IN ({{orders}})',
           \"INSERT INTO history ({columns}) SELECT id{note} FROM sample_orders WHERE id IN ({{orders}})\"]"
    ));
    shop
}

fn it_shows_a_wrong_stock_column_and_leaves_every_table_as_it_was(engine: Engine) {
    let (shop, endpoint) = (with_history(engine, "order_id, note"), Endpoint::new(|_| ()));
    shop.configure("shop.stock = [{ table = 'sample_products', key = 'id', item = 'product_id', restore = 'sold = sold + {quantity}' }]");
    shop.configure(&(endpoint.config("gate") + &endpoint.config("webhook")));
    let tables = format!("{SAMPLE_TABLES} history coupons");
    let before = shop.contents(&tables, &[]);

    let json = shop.lapsed("rehearse --json").exits(0).json();
    let change = |table, column, before, after| json!({ "table": table, "key": "1", "column": column, "before": before, "after": after });
    assert_eq!(json["changes"][0], change("sample_orders", "status", "unpaid", "closed"));
    assert_eq!(
        [&json["changes"][1]["column"], &json["changes"][1]["before"]],
        [&json!("ended_at"), &json!(null)]
    );
    assert_eq!(
        json["changes"].as_array().unwrap()[2..],
        [change("sample_products", "sold", "5", "7")]
    );
    assert!(
        json["statements"]
            .as_array()
            .unwrap()
            .contains(&json!({ "key": "shop.on_close[0]", "rows": 2 }))
    );
    assert_eq!((&json["order"], &json["error"]), (&json!("1"), &json!(null)));
    shop.lapsed("rehearse 1").exits(0).says(&["Closed order 1, and rolled that back", "sold"]);
    assert_eq!((shop.contents(&tables, &[]), endpoint.requests().len()), (before, 0));
    shop.lapsed("status").says(&["never run"]);

    assert_eq!(
        shop.lapsed("sweep --dry-run --json").json()["changes"],
        json!([
            { "key": "shop.orders.close", "table": "sample_orders", "columns": ["status", "ended_at"] },
            { "key": "shop.stock[0].restore", "table": "sample_products", "columns": ["sold"] },
            { "key": "shop.on_close[0]", "table": "coupons", "columns": ["used"] },
            { "key": "shop.on_close[1]", "table": "history", "columns": [] },
        ])
    );
    shop.lapsed("sweep --dry-run").says(&["status, ended_at", "(whole rows)"]);
}

fn it_shows_a_value_that_on_close_leaves_out(engine: Engine) {
    let shop = with_history(engine, "order_id");
    let tables = format!("{SAMPLE_TABLES} history coupons");
    let before = shop.contents(&tables, &[]);

    let json = shop.lapsed("rehearse --json").exits(1).json();
    crate::support::assert_has(json["error"].as_str().unwrap(), &["shop.on_close[1]", "note"]);
    assert_eq!(json["statements"][1], json!({ "key": "shop.on_close[0]", "rows": 2 }));
    assert_eq!(shop.contents(&tables, &[]), before);
}

fn it_takes_any_unpaid_order_and_no_other(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.lapsed("rehearse").exits(1).says(&["has no unpaid order"]);
    shop.order(1, "1m", &[(7, 1)]);
    shop.order(2, "2m", &[]);

    shop.lapsed("rehearse").exits(0).says(&["Closed order 2", "has no lines"]);
    shop.lapsed("rehearse 1").exits(0).says(&["row 7 of sample_products does not exist"]);
    shop.run("UPDATE sample_orders SET status = 'paid' WHERE id = 1");
    shop.lapsed("rehearse 1").exits(1).says(&["name an unpaid one"]);
}

fn it_fails_where_a_sweep_would_miss_its_journal(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.lapsed("migrate").exits(0);
    shop.run("DROP TABLE lapsed_closures; DROP TABLE lapsed_migrations");

    shop.lapsed("sweep").exits(78).says(&["lapsed_closures, is gone"]);
    shop.lapsed("rehearse").exits(1).says(&["lapsed_closures, is gone"]);
}

fn it_shows_a_missing_right(engine: Engine) {
    let shop = with_history(engine, "order_id, note");
    shop.lapsed("migrate").exits(0);
    let (user, _) = shop.connect_with_rights("SELECT, UPDATE");

    shop.lapsed("rehearse").exits(1).says(&["shop.on_close[1]", "history", "GRANT"]);
    shop.run(&format!("GRANT INSERT ON history TO {user}"));
    shop.lapsed("rehearse").exits(1).says(&["lapsed_runs", "GRANT"]);
}

fn it_gives_way_to_a_checkout(engine: Engine) {
    let shop = Shop::usual(engine);
    let mut buyer = shop.begin("UPDATE sample_products SET stock = stock - 1");

    shop.lapsed("rehearse").exits(75).says(&["row 1 of sample_products is busy"]);
    buyer.run("COMMIT");
    assert_eq!(shop.lapsed("rehearse --json").exits(0).json()["changes"][2]["after"], "9");
}
