//! When an order falls due: limits, rules, zones, and orders without a date.

use chrono::{DateTime, TimeDelta, Utc};

use crate::support::database::{Engine, Server, Setup};
use crate::support::lapsed::Ran;
use crate::support::process::fake_clock;
use crate::support::shop::{Shop, ago};

on! { [mysql, postgres, sqlite]:
    a_limit_of_days_is_exact,
    the_first_rule_that_matches_sets_the_limit,
    a_recent_payment_attempt_keeps_an_order,
    zoneless_times_are_read_and_written_in_the_shops_zone,
    the_hour_that_daylight_saving_skips_is_not_time_waited,
    orders_before_ignore_before_are_left,
    orders_without_a_date_are_kept_and_counted,
}

/// Gives the sample shop's orders a zone-less time that may be NULL.
fn with_zoneless_times(shop: Shop, zone: &str) -> Shop {
    let time = shop.engine.pick("DATETIME", "TIMESTAMP", "DATETIME");
    shop.run(&format!(
        "DROP TABLE sample_orders;
         CREATE TABLE sample_orders (id BIGINT PRIMARY KEY, buyer_id INT, status VARCHAR(9), placed_at {time}, ended_at {time})"
    ));
    shop.configure(&format!("[shop]\ntimezone = '{zone}'"));
    shop
}

fn place(shop: &Shop, id: u32, time: &str) {
    shop.run(&format!("INSERT INTO sample_orders VALUES ({id}, 1, 'unpaid', {time}, NULL)"));
}

fn a_limit_of_days_is_exact(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.order(1, "47h", &[]);
    shop.order(2, "49h", &[]);
    shop.configure("[close]\nafter = '48 hours'");

    shop.sweep();
    assert_eq!(shop.statuses(), "unpaid, closed");
}

fn the_first_rule_that_matches_sets_the_limit(engine: Engine) {
    let shop = Shop::sample(engine);
    for (id, age) in (1..).zip(["2d", "4d", "400d", "1h", "1h", "3h"]) {
        shop.order(id, age, &[]);
    }
    shop.configure(
        "[close]
         rules = [
           { when = 'buyer_id IN (1, 2)', after = '3d' },
           { when = 'buyer_id = 3', after = 'never' },
           { when = 'buyer_id <= 4', after = '30 min' },
           { when = 'ended_at > placed_at', after = 'never' },
         ]",
    );

    shop.sweep();
    assert_eq!(shop.statuses(), "unpaid, closed, unpaid, closed, unpaid, closed");
    shop.lapsed("explain 1").exits(0).says(&["not due yet", "3d, by close.rules[0]", "(in 23h 5"]);
    shop.lapsed("explain 3").exits(0).says(&["never due", "close.rules[1]"]);
}

fn a_recent_payment_attempt_keeps_an_order(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.order(2, "3d", &[]);
    let time = engine.pick("DATETIME", "TIMESTAMPTZ", "TEXT");
    shop.run(&format!("CREATE TABLE attempts (order_id BIGINT, made_at {time})"));
    shop.run("INSERT INTO attempts VALUES (1, {1m ago}), (2, {2d ago})");
    let recently = engine.pick(
        "{now} - INTERVAL 15 MINUTE",
        "{now} - INTERVAL '15 minutes'",
        "datetime({now}, '-15 minutes')",
    );
    shop.configure(&format!(
        r#"[shop]
           preset = "sample"
           orders.unpaid = """status = 'unpaid' AND NOT EXISTS (
             SELECT 1 FROM attempts WHERE order_id = sample_orders.id AND made_at > {recently})""""#
    ));

    shop.sweep();
    assert_eq!(shop.statuses(), "unpaid, closed");
}

fn zoneless_times_are_read_and_written_in_the_shops_zone(engine: Engine) {
    for (zone, hours) in [("Australia/Brisbane", 10), ("+10:00", 10), ("-08:00", -8)] {
        let shop = with_zoneless_times(Shop::sample(engine), zone);
        let local = |age| (ago(age) + TimeDelta::hours(hours)).format("'%F %T'").to_string();
        place(&shop, 1, &local("5m"));
        place(&shop, 2, &local("3h"));

        shop.sweep();
        assert_eq!(shop.statuses(), "unpaid, closed", "{zone}");
        let soon = (Utc::now() + TimeDelta::minutes(hours * 60 + 1)).format("'%F %T'");
        let just_now = format!(
            "SELECT id FROM sample_orders WHERE ended_at BETWEEN {} AND {soon}",
            local("5m")
        );
        assert_eq!(shop.run(&just_now), "2", "{zone}");
    }
}

fn the_hour_that_daylight_saving_skips_is_not_time_waited(engine: Engine) {
    let quarter_to_four_in_berlin: DateTime<Utc> = "2026-03-29T01:45:00Z".parse().unwrap();
    let offset = (quarter_to_four_in_berlin - Utc::now()).num_seconds();
    let server = (engine != Engine::Sqlite)
        .then(|| Server::new(engine, Setup { clock_offset: Some(offset), ..Setup::default() }));
    let shop = with_zoneless_times(
        server.as_ref().map_or_else(|| Shop::sample(engine), Shop::on),
        "Europe/Berlin",
    );
    place(&shop, 1, "'2026-03-29 01:30:00'");
    place(&shop, 2, "'2026-03-29 00:30:00'");

    let mut sweep = shop.command(&["sweep"]);
    if engine == Engine::Sqlite {
        std::fs::write(shop.path("clock"), format!("{offset:+}")).unwrap();
        sweep.envs(fake_clock(&shop.path("clock")));
    }
    Ran::of(&mut sweep).exits(0);
    assert_eq!(shop.statuses(), "unpaid, closed");
}

fn orders_before_ignore_before_are_left(engine: Engine) {
    let shop = with_zoneless_times(Shop::sample(engine), "Asia/Shanghai");
    place(&shop, 1, "'2024-12-31 23:59:59'");
    place(&shop, 2, "'2025-01-01 00:00:00'");
    shop.lapsed("check").exits(0).says(&["2 orders due", "close.ignore_before"]);
    shop.configure("[close]\nignore_before = 2025-01-01");

    shop.sweep();
    assert_eq!(shop.statuses(), "unpaid, closed");
    shop.lapsed("explain 1").exits(0).says(&["before close.ignore_before"]);
}

fn orders_without_a_date_are_kept_and_counted(engine: Engine) {
    let shop = with_zoneless_times(Shop::sample(engine), "UTC");
    shop.run(engine.pick("SET sql_mode = ''", "SELECT 1", "SELECT 1"));
    place(&shop, 1, "NULL");
    place(&shop, 2, engine.pick("'0000-00-00 00:00:00'", "'-infinity'", "'0000-00-00 00:00:00'"));
    place(&shop, 3, "{3h ago}");

    shop.lapsed("check").exits(0).says(&["2 unpaid orders without a date", "1 order due"]);
    shop.sweep();
    assert_eq!(shop.statuses(), "unpaid, unpaid, closed");
    shop.lapsed("explain 2").exits(0).says(&["has no date"]);
}
