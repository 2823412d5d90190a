//! Limits that the shop keeps itself: in an admin's setting, or in each order.

use chrono::{DateTime, TimeDelta, Utc};
use serde_json::Value;

use crate::support::database::{Engine, Server};
use crate::support::eventually;
use crate::support::shop::{EVERY_SECOND, Shop};

on! { [mysql, postgres, sqlite]:
    an_admins_change_of_the_limit_counts_from_the_next_tick,
    a_setting_that_is_no_limit_closes_nothing,
    a_rule_without_a_limit_does_not_fall_back_on_another,
    an_order_is_due_after_its_own_deadline_and_the_grace,
    a_deadline_can_be_an_expression,
    an_epoch_deadline_has_the_unit_of_placed_at,
    a_deadline_or_a_query_that_cannot_work_is_refused,
}
on! { [mysql, postgres]: a_deadline_that_fails_on_one_order_fails_only_that }

/// Orders 1 to 3 are 3 hours, 1 hour and 10 minutes old, and the setting counts minutes.
fn with_setting(engine: Engine, minutes: &str) -> Shop {
    let shop = Shop::usual(engine);
    shop.order(2, "1h", &[(1, 1)]);
    shop.order(3, "10m", &[(1, 1)]);
    shop.run(&format!(
        "CREATE TABLE settings (name VARCHAR(20), content VARCHAR(20)); INSERT INTO settings VALUES ('unpaid', '{minutes}')"
    ));
    shop
}

fn query(engine: Engine) -> String {
    let minutes = engine.pick("content", "CAST(content AS numeric)", "content");
    format!(
        "\"SELECT {minutes} * 60 FROM settings WHERE name = 'unpaid' AND name <> 'a long name, of more than 64 letters'\""
    )
}

fn explained(shop: &Shop, order: u32) -> Value {
    shop.lapsed(&format!("explain {order} --json")).exits(0).json()["orders"][0].take()
}

/// The time from its placing to its deadline.
fn allowed(shop: &Shop, order: u32) -> Option<TimeDelta> {
    let order = explained(shop, order);
    let time = |name: &str| order[name].as_str()?.parse::<DateTime<Utc>>().ok();
    Some(time("due_at")? - time("placed_at")?)
}

fn an_admins_change_of_the_limit_counts_from_the_next_tick(engine: Engine) {
    let shop = with_setting(engine, "120");
    shop.configure(&format!("close.after_query = {}\n{EVERY_SECOND}", query(engine)));
    let replica = shop.replica("a");
    replica.wait_for_a_sweep();
    assert_eq!(shop.statuses(), "closed, unpaid, unpaid");
    assert_eq!(allowed(&shop, 2), Some(TimeDelta::hours(2)));
    assert_eq!(explained(&shop, 2)["rule"], "close.after_query");

    shop.run("UPDATE settings SET content = '30.5'");
    replica.wait_for_a_sweep();
    assert_eq!(shop.statuses(), "closed, closed, unpaid");
    assert_eq!(allowed(&shop, 3), Some(TimeDelta::seconds(1830)));

    shop.run("UPDATE settings SET content = '0'");
    assert_eq!(replica.wait_for("limit_missing")["key"], "close.after_query");
    shop.run("UPDATE settings SET content = '5'");
    eventually("the last order closes", || shop.count("closed") == 3);
}

fn a_setting_that_is_no_limit_closes_nothing(engine: Engine) {
    let shop = with_setting(engine, "");
    shop.configure(&format!("close.after_query = {}", query(engine)));
    let settings = [
        "('other', '30')",
        "('unpaid', NULL)",
        "('unpaid', '')",
        "('unpaid', '0')",
        "('unpaid', '-30')",
        "('unpaid', 'soon')",
        "('unpaid', '99999999999')",
        "('unpaid', '30'), ('unpaid', '40')",
        "('unpaid', '2 days')",
        "('unpaid', '1,5')",
    ];
    // These servers may take such text for a number without a word, so the query must leave it out.
    let guard = match engine {
        Engine::Sqlite => Some("NOT GLOB '*[^0-9]*'"),
        Engine::MySql if Server::shared(engine).is_mysql_5() => Some("REGEXP '^[0-9]+$'"),
        _ => None,
    };
    if let Some(guard) = guard {
        let query = query(engine).replace("WHERE", &format!("WHERE content {guard} AND"));
        shop.configure(&format!("close.after_query = {query}"));
    }
    for rows in settings {
        shop.run(&format!("DELETE FROM settings; INSERT INTO settings VALUES {rows}"));
        let ran = shop.sweep().says(&["limit_missing", "nothing closes by that limit"]);
        assert_eq!(ran.counts(), [0, 0, 0], "{rows}");
        let order = explained(&shop, 1);
        assert_eq!((&order["state"], &order["due_at"]), (&"never".into(), &Value::Null), "{rows}");
    }
    for command in ["explain 1", "check", "sweep --dry-run", "status"] {
        shop.lapsed(command).says(&["close.after_query", "nothing closes by that limit"]);
    }
}

fn a_rule_without_a_limit_does_not_fall_back_on_another(engine: Engine) {
    let shop = with_setting(engine, "0");
    shop.configure(&format!(
        "close = {{ after = '30m', rules = [{{ when = 'id <> 2', after_query = {} }}] }}",
        query(engine)
    ));

    shop.sweep().says(&["close.rules[0].after_query gives"]);
    assert_eq!(shop.statuses(), "unpaid, closed, unpaid");
    shop.run("UPDATE settings SET content = '5'");
    shop.sweep();
    assert_eq!(shop.count("closed"), 3);
}

fn an_order_is_due_after_its_own_deadline_and_the_grace(engine: Engine) {
    let shop = Shop::sample(engine);
    (1..=5).zip(["3d", "20m", "20m", "3d", "3d"]).for_each(|(id, age)| shop.order(id, age, &[]));
    shop.run(&format!(
        "ALTER TABLE sample_orders ADD pay_by {};
         UPDATE sample_orders SET pay_by = '2200-01-01 00:00:00' WHERE id = 1;
         UPDATE sample_orders SET pay_by = {{15m ago}} WHERE id = 2;
         UPDATE sample_orders SET pay_by = {{1m ago}} WHERE id = 3;
         UPDATE sample_orders SET pay_by = '1970-01-02 00:00:00' WHERE id = 4",
        engine.pick("DATETIME", "TIMESTAMP", "TEXT")
    ));
    shop.configure("shop = { preset = 'sample', orders.due_at = 'pay_by' }");
    assert_eq!(explained(&shop, 1)["due_at"], "2200-01-01T00:00:00Z");
    assert_eq!(shop.lapsed("sweep --dry-run --json").json()["due"], 2);
    shop.lapsed("check")
        .exits(0)
        .says(&["2 unpaid orders without a time"])
        .never_says("no time to pay");

    shop.configure("close.after = '10m'");
    assert_eq!(explained(&shop, 1)["due_at"], "2200-01-01T00:10:00Z");
    shop.lapsed("explain 3").says(&["Deadline", "Grace", "10m"]);
    shop.lapsed("explain 5").says(&["shop.orders.due_at has no time for this order"]);
    assert_eq!(shop.sweep().orders("order_closed"), ["2"]);
    shop.configure("close.after = '0s'");
    assert_eq!(shop.sweep().orders("order_closed"), ["3"]);
}

fn a_deadline_can_be_an_expression(engine: Engine) {
    let shop = Shop::sample(engine);
    (1..=4).for_each(|id| shop.order(id, "150m", &[]));
    let deadline = engine.pick(
        "placed_at + INTERVAL buyer_id HOUR",
        "placed_at + buyer_id * interval '1 hour'",
        "datetime(placed_at, buyer_id || ' hours')",
    );
    shop.configure(&format!("[shop]\npreset = 'sample'\norders.due_at = \"{deadline}\""));

    assert_eq!(allowed(&shop, 3), Some(TimeDelta::hours(3)));
    assert_eq!(shop.sweep().orders("order_closed"), ["1", "2"]);
}

fn an_epoch_deadline_has_the_unit_of_placed_at(engine: Engine) {
    let (shop, now) = (Shop::empty(engine), Utc::now().timestamp());
    shop.run(&format!(
        "CREATE TABLE orders (id INT PRIMARY KEY, state INT, added BIGINT, minutes INT);
         INSERT INTO orders VALUES (1, 0, {now} - 600, 5), (2, 0, {now} - 600, 60), (3, 0, {now} - 600, NULL)"
    ));
    shop.configure(
        "[shop.orders]\ntable = 'orders'\nkey = 'id'\nplaced_at = 'added'\nplaced_at_unit = 'seconds'
         due_at = 'added + minutes * 60'\nunpaid = 'state = 0'\nclose = 'state = 9'",
    );

    assert_eq!([2, 3].map(|order| allowed(&shop, order)), [Some(TimeDelta::hours(1)), None]);
    assert_eq!(shop.sweep().orders("order_closed"), ["1"]);
}

/// Its one order is 10 minutes old, by a time in UTC and by an epoch.
fn on_sqlite_in_shanghai(placed_at: &str, due_at: &str) -> Shop {
    let shop = Shop::empty(Engine::Sqlite);
    shop.run(
        "CREATE TABLE orders (id INT PRIMARY KEY, state INT, created TEXT, added INT, day TEXT);
         INSERT INTO orders VALUES (1, 0, strftime('%FT%TZ', 'now', '-10 minutes'), unixepoch() - 600, '2020-01-01')",
    );
    let unit = if placed_at == "added" { "placed_at_unit = 'seconds'" } else { "" };
    shop.configure(&format!(
        "[shop]\ntimezone = 'Asia/Shanghai'\n[shop.orders]\ntable = 'orders'\nkey = 'id'\nplaced_at = '{placed_at}'\n{unit}
         due_at = \"{due_at}\"\nunpaid = 'state = 0'\nclose = 'state = 9'"
    ));
    shop
}

#[test]
fn a_deadline_from_which_sqlite_drops_the_offset_is_refused() {
    for (placed_at, time) in [("created", "created"), ("added", "added, 'unixepoch'")] {
        let shop = on_sqlite_in_shanghai(placed_at, &format!("datetime({time}, '+30 minutes')"));
        shop.lapsed("sweep").exits(78).says(&["shop.orders.due_at", "strftime('%FT%TZ'"]);
        let shop =
            on_sqlite_in_shanghai(placed_at, &format!("strftime('%FT%TZ', {time}, '+30 minutes')"));
        assert_eq!(allowed(&shop, 1), Some(TimeDelta::minutes(30)));
    }
}

#[test]
fn a_dropped_offset_closes_nothing_early_whichever_rows_there_are() {
    let with_deadlines = |due_at: &str, pay_by: &str| {
        let shop = on_sqlite_in_shanghai("created", due_at);
        shop.run(&format!(
            "ALTER TABLE orders ADD pay_by TEXT; UPDATE orders SET pay_by = {pay_by};
             INSERT INTO orders SELECT 2, 0, created, added, day, NULL FROM orders"
        ));
        shop
    };
    let in_an_hour = "strftime('%FT%TZ', 'now', '+1 hour')";
    for due_at in [
        "COALESCE(pay_by, datetime(created, '+2 hours'))",
        "datetime(pay_by, '+5 minutes')",
        "strftime('%s', added, 'unixepoch', '+1 hour')",
    ] {
        for pay_by in [in_an_hour, "NULL"] {
            with_deadlines(due_at, pay_by).lapsed("sweep").exits(78).says(&["strftime('%FT%TZ'"]);
        }
    }

    let mixed = "COALESCE(strftime('%FT%TZ', pay_by), datetime(created, '+2 hours'))";
    let shop = with_deadlines(mixed, in_an_hour);
    shop.lapsed("check").says(&["1 unpaid order without a time"]);
    assert_eq!(shop.sweep().counts(), [0, 0, 0]);

    let in_shanghai = "datetime(created, '+8 hours', '+1 hour')";
    let shop = with_deadlines("datetime(pay_by, '+5 minutes')", in_shanghai);
    assert_eq!(allowed(&shop, 1), Some(TimeDelta::minutes(65)));
}

#[test]
fn a_value_that_sqlite_cannot_compare_is_no_deadline() {
    for due_at in ["day", "strftime('%s', day)"] {
        let shop = on_sqlite_in_shanghai("added", due_at);
        shop.lapsed("check").says(&["1 unpaid order without a time"]);
        shop.lapsed("explain 1").says(&["has no time for this order"]);
    }
}

#[test]
fn a_deadline_that_leaves_no_time_to_pay_is_a_warning() {
    on_sqlite_in_shanghai("added", "added + 30").lapsed("check").says(&["less than a minute"]);
}

#[test]
fn a_sum_with_a_mysql_timestamp_needs_no_zone() {
    let shop = Shop::empty(Engine::MySql);
    shop.run(
        "CREATE TABLE orders (id INT PRIMARY KEY, state INT, added TIMESTAMP);
         INSERT INTO orders VALUES (1, 0, NOW() - INTERVAL 70 MINUTE), (2, 0, NOW() - INTERVAL 50 MINUTE)",
    );
    shop.configure(
        "[shop.orders]\ntable = 'orders'\nkey = 'id'\nplaced_at = 'added'
         due_at = 'added + INTERVAL 1 HOUR'\nunpaid = 'state = 0'\nclose = 'state = 9'",
    );

    assert_eq!(shop.sweep().orders("order_closed"), ["1"]);
    assert_eq!(allowed(&shop, 2), Some(TimeDelta::hours(1)));
}

fn a_deadline_that_fails_on_one_order_fails_only_that(engine: Engine) {
    let shop = Shop::sample(engine);
    (1..=3).for_each(|id| shop.order(id, "3h", &[]));
    shop.run(
        "CREATE TABLE terms (order_id INT, hours INT); INSERT INTO terms VALUES (1, 1), (2, 1), (2, 2), (3, 9)",
    );
    let hours = "(SELECT hours FROM terms WHERE order_id = sample_orders.id)";
    let deadline = engine.pick(
        format!("placed_at + INTERVAL {hours} HOUR"),
        format!("placed_at + {hours} * interval '1 hour'"),
        String::new(),
    );
    shop.configure(&format!("[shop]\npreset = 'sample'\norders.due_at = \"{deadline}\""));

    shop.lapsed("check").exits(0).says(&["1 order would fail, such as 2"]);
    assert_eq!(shop.lapsed("sweep --json").exits(1).orders("order_failed"), ["2"]);
    assert_eq!(shop.statuses(), "closed, unpaid, unpaid");
}

fn a_deadline_or_a_query_that_cannot_work_is_refused(engine: Engine) {
    for (config, words) in [
        ("shop.orders.due_at = 'ended'", "did you mean ended_at"),
        ("shop.orders.due_at = 'buyer_id'", "placed_at is no epoch"),
        ("shop.orders.due_at = 'nothing + 1'", "shop.orders.due_at"),
        ("close.after_query = 'SELECT n FROM nowhere'", "close.after_query"),
        ("close.after_query = 'SELECT 1, 2'", "close.after_query"),
        ("close.after_query = '1800'", "must be a SELECT"),
        ("close = { after = '1h', after_query = 'SELECT 60' }", "keep one"),
        ("close.after = '0s'", "too short"),
    ] {
        let shop = Shop::usual(engine);
        shop.configure(&format!("shop.preset = 'sample'\n{config}"));
        shop.lapsed("sweep").exits(78).says(&[words]);
    }
}
