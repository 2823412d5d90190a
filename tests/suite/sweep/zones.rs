//! Servers, sessions and shops that are not all in one zone.

use chrono::{DateTime, NaiveDateTime, Utc};

use crate::support::database::{Engine, Server, Setup};
use crate::support::lapsed::{Ran, lapsed};
use crate::support::shop::Shop;

on! { [mysql]: a_zone_past_thirteen_hours_works_or_says_what_it_needs }
on! { [mysql, postgres]: wall_times_in_a_column_that_the_server_converts_are_read_as_shown }

/// By how many minutes a wall-clock time that was written just now is ahead of UTC, to the quarter.
fn minutes_ahead(written: &str) -> i64 {
    let written = NaiveDateTime::parse_from_str(written, "%F %T%.f").unwrap();
    ((written - Utc::now().naive_utc()).num_seconds() as f64 / 900.0).round() as i64 * 15
}

/// The test servers are in Tokyo.
#[test]
fn without_a_zone_of_the_shops_postgres_writes_in_the_servers() {
    for (setting, is_superuser, hours) in [
        ("", true, 9),
        ("", false, 9),
        ("ALTER DATABASE {database} SET timezone = 'Asia/Shanghai'", false, 8),
        (
            "ALTER DATABASE {database} SET timezone = 'Asia/Shanghai'; ALTER ROLE {user} SET timezone = 'Asia/Dubai'",
            false,
            4,
        ),
    ] {
        let shop = Shop::usual(Engine::Postgres);
        shop.run("CREATE TABLE notes (order_id BIGINT, made TIMESTAMP)");
        shop.configure(
            r#"[shop]
               on_close = ["INSERT INTO notes VALUES ({order}, now())"]
               orders = { table = "sample_orders", key = "id", placed_at = "placed_at", unpaid = "status = 'unpaid'", close = "status = 'closed'" }"#,
        );
        shop.lapsed("migrate").exits(0);
        let user = if is_superuser { String::new() } else { shop.connect_with_rights("ALL").0 };
        shop.run(&setting.replace("{database}", &shop.database()).replace("{user}", &user));

        let is_assumed = shop.lapsed("check").stdout.contains("cannot read the server's zone");
        assert_eq!(is_assumed, setting.is_empty() && !is_superuser);
        shop.sweep();
        assert_eq!(minutes_ahead(&shop.run("SELECT made FROM notes")), hours * 60, "{setting}");
    }
}

/// The shop writes UTC's wall time, and the server takes that for Tokyo's.
fn wall_times_in_a_column_that_the_server_converts_are_read_as_shown(engine: Engine) {
    let shop = Shop::empty(engine);
    let time = engine.pick("TIMESTAMP NULL", "TIMESTAMPTZ", "");
    shop.run(&format!(
        "{}; CREATE TABLE orders (id INT PRIMARY KEY, status INT, created {time}, ended {time});
         INSERT INTO orders VALUES (1, 0, {{1m ago}}, NULL), (2, 0, {{3h ago}}, NULL)",
        engine.pick("SET time_zone = DEFAULT", "SET TIME ZONE 'Asia/Tokyo'", "")
    ));
    shop.configure(
        "[shop]
         timezone = 'UTC'
         orders = { table = 'orders', key = 'id', placed_at = 'created', unpaid = 'status = 0', close = 'status = 1, ended = {now}' }",
    );
    let key = "placed_at_is_wall_time = true";
    let check = shop.lapsed("check").exits(0).says(&["2 orders due", key]);
    if engine == Engine::MySql {
        check.says(&["the shop is in UTC and the server in +09:00"]);
        Ran::of(lapsed().args(["init", "--database", &shop.url])).says(&[key]);
    }

    shop.configure(&format!("shop.orders.{key}"));
    shop.lapsed("check").says(&["1 order due"]).never_says(key);
    shop.lapsed("explain 1").says(&["not due yet", "(in 1h 5"]);
    assert_eq!(shop.sweep().orders("order_closed"), ["2"]);
    assert_eq!(minutes_ahead(&shop.run("SELECT ended FROM orders WHERE id = 2")[..19]), 0);
}

/// In January the Chatham Islands are at +13:45.
fn a_zone_past_thirteen_hours_works_or_says_what_it_needs(engine: Engine) {
    let noon: DateTime<Utc> = "2026-01-15T12:00:00Z".parse().unwrap();
    let clock_offset = Some((noon - Utc::now()).num_seconds());
    let server = Server::new(engine, Setup { clock_offset, ..Setup::default() });
    let shop = Shop::on(&server);
    shop.run(
        "ALTER TABLE sample_orders MODIFY placed_at TIMESTAMP NULL;
         INSERT INTO sample_orders VALUES (1, 1, 'unpaid', '2026-01-15 09:50:00', NULL),
                                          (2, 1, 'unpaid', '2026-01-15 10:10:00', NULL)",
    );
    shop.configure(
        r#"shop = { preset = "sample", timezone = "Pacific/Chatham", orders.close = "status = 'closed', ended_at = NOW()" }"#,
    );
    if !shop.is_on_recent_mysql() {
        shop.lapsed("sweep").exits(78).says(&["shop.timezone", "mariadb-tzinfo-to-sql"]);
        shop.run(
            "INSERT INTO mysql.time_zone VALUES (1, 'N');
             INSERT INTO mysql.time_zone_name VALUES ('Pacific/Chatham', 1);
             INSERT INTO mysql.time_zone_transition_type VALUES (1, 0, 49500, 1, '+1345')",
        );
    }

    shop.sweep();
    let ended =
        shop.run("SELECT id, DATE_FORMAT(ended_at, '%d %H') FROM sample_orders ORDER BY id");
    assert_eq!(ended, "1 16 01, 2 NULL");
}
