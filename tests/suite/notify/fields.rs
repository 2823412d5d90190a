//! `orders.fields`: an order's own values, for the endpoints and for reports.

use axum::http::StatusCode;
use serde_json::json;

use crate::support::database::Engine;
use crate::support::endpoint::{Endpoint, each};
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    the_endpoints_and_the_reports_have_the_values_from_before_the_close,
    a_field_that_cannot_be_read_is_refused,
bytes_come_as_hex,
}
on! { [mysql, postgres]: a_field_that_fails_on_one_order_fails_only_that }

fn the_endpoints_and_the_reports_have_the_values_from_before_the_close(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run(
        "ALTER TABLE sample_orders ADD trade_no VARCHAR(20);
         UPDATE sample_orders SET trade_no = '007\"支付', buyer_id = 21",
    );
    let gate = Endpoint::new(|_| r#"{"close": ["1"]}"#);
    let down = Endpoint::new(|_| StatusCode::SERVICE_UNAVAILABLE);
    shop.configure(&format!(
        "shop = {{ preset = 'sample', orders.fields = {{ tradeNo = 'trade_no', double = 'buyer_id * 2', ended = 'ended_at' }} }}\n{}{}",
        gate.config("gate"),
        down.config("webhook"),
    ));
    let fields = json!({ "tradeNo": "007\"支付", "double": "42", "ended": null });
    assert_eq!(shop.lapsed("sweep --dry-run --json").json()["orders"][0]["fields"], fields);
    assert_eq!(shop.lapsed("explain 1 --json").json()["orders"][0]["fields"], fields);
    shop.lapsed("explain 1").says(&["double = 42, ended = NULL"]);

    shop.sweep();
    assert_eq!(
        gate.requests(),
        [json!({ "orders": [{ "key": "1", "number": "1", "fields": fields }] })]
    );
    assert_eq!(shop.lapsed("history --json").json()["closures"][0]["fields"], fields);
    assert_eq!(shop.lapsed("explain 1 --json").json()["orders"][0]["fields"], fields);

    let webhook = Endpoint::new(|_| "");
    shop.configure(&webhook.config("webhook"));
    shop.run("DELETE FROM sample_order_items; DELETE FROM sample_orders");
    shop.sweep();
    assert_eq!(webhook.requests()[0]["data"]["orders"][0]["fields"], fields);
    assert_eq!(webhook.requests()[0], down.requests()[0]);
}

fn bytes_come_as_hex(engine: Engine) {
    let shop = Shop::usual(engine);
    let (of, bytes) =
        engine.pick(("VARBINARY(2)", "x'0199'"), ("BYTEA", r"'\x0199'"), ("BLOB", "x'0199'"));
    shop.run(&format!(
        "ALTER TABLE sample_orders ADD code {of}; UPDATE sample_orders SET code = {bytes}"
    ));
    shop.configure("shop = { preset = 'sample', orders.fields.code = 'code' }");

    let hex = engine.pick("0199", r"\x0199", "0199");
    assert_eq!(shop.lapsed("explain 1 --json").json()["orders"][0]["fields"]["code"], hex);
}

#[test]
fn a_mysql_blob_comes_as_text() {
    let shop = Shop::usual(Engine::MySql);
    shop.run("ALTER TABLE sample_orders ADD memo BLOB; UPDATE sample_orders SET memo = '茶'");
    shop.configure(
        "shop = { preset = 'sample', orders.fields = { text = 'memo', hex = 'HEX(memo)' } }",
    );

    assert_eq!(
        shop.lapsed("explain 1 --json").json()["orders"][0]["fields"],
        json!({ "text": "茶", "hex": "E88CB6" })
    );
}

fn a_field_that_cannot_be_read_is_refused(engine: Engine) {
    for (fields, words) in [
        ("{ buyer = 'buyer' }", "shop.orders.fields.buyer: sample_orders has no column buyer"),
        ("{ buyer = 'nothing(buyer_id)' }", "shop.orders.fields.buyer"),
        ("{ buyer = 'SELECT 1' }", "put it in parentheses"),
        ("{ buyer = 'SUM(buyer_id)' }", "sums up several rows"),
        ("['buyer_id']", "must be one section"),
    ] {
        let shop = Shop::usual(engine);
        shop.configure(&format!("shop = {{ preset = 'sample', orders.fields = {fields} }}"));
        shop.lapsed("sweep").exits(78).says(&[words]);
    }
}

fn a_field_that_fails_on_one_order_fails_only_that(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3h", &[(1, 1)]);
    shop.run("CREATE TABLE trades (order_id INT, no INT); INSERT INTO trades VALUES (1, 5), (2, 6), (2, 7)");
    let gate = Endpoint::new(|asked| json!({ "close": each(&asked["orders"], "key") }).to_string());
    shop.configure(&format!(
        "shop = {{ preset = 'sample', orders.fields.no = '(SELECT no FROM trades WHERE order_id = sample_orders.id)' }}\n{}",
        gate.config("gate")
    ));

    assert_eq!(shop.lapsed("sweep --json").exits(1).counts(), [1, 1, 0]);
    assert_eq!(each(&gate.requests()[0]["orders"], "fields"), [r#"{"no":"5"}"#]);
}

#[test]
fn a_field_may_fail_on_an_order_that_is_not_due() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.order(0, "1m", &[]);
    shop.run("ALTER TABLE sample_orders ADD memo TEXT DEFAULT ''; UPDATE sample_orders SET memo = '[7]' WHERE id = 1");
    shop.configure(
        r#"shop = { preset = 'sample', orders.fields.first = "json_extract(memo, '$[0]')" }"#,
    );

    shop.sweep();
    assert_eq!(
        shop.lapsed("history --json").json()["closures"][0]["fields"],
        json!({ "first": "7" })
    );
}
