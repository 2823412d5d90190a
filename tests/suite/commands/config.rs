//! Configs as people really write them, rightly and wrongly.

use std::path::Path;

use crate::support::database::Engine;
use crate::support::examples;
use crate::support::lapsed::{Ran, lapsed};
use crate::support::process::free_port;
use crate::support::redis::Node;
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]: a_mapping_at_odds_with_the_schema_stops_before_any_write }
on! { [mysql, postgres]: a_jdbc_url_works_and_a_wrong_password_never_shows }

fn show(config: impl AsRef<[u8]>) -> Ran {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("c.toml"), config).unwrap();
    examples::write_named_files(directory.path());
    Ran::of(lapsed().current_dir(directory.path()).args(["check", "--show-config", "-c", "c.toml"]))
}

#[test]
fn a_wrong_value_is_named_with_its_fix() {
    let stock = |restores: &[&str]| {
        let entry = |restore| {
            format!("{{ table = 't', key = 'id', item = 'sku', restore = '{restore}' }},")
        };
        format!("shop.stock = [{}]", restores.iter().map(entry).collect::<String>())
    };
    for (wrong, key, fix) in [
        ("[closed]", "closed", "did you mean close"),
        ("close.afer = '2h'", "close.afer", "did you mean after"),
        ("close.after = 2", "close.after", "\"2h\""),
        ("close.after = '0h'", "close.after", "too short"),
        ("close.after = '-2h'", "close.after", "above zero"),
        ("close.batch_size = 2.6", "close.batch_size", "whole number"),
        ("close.max_rate = -5", "close.max_rate", "whole number"),
        ("close.ignore_before = '1/2/2026'", "close.ignore_before", "2026-01-31"),
        ("close.rules = [{ when = 'a = 1' }]", "close.rules[0].after", "under its [[close.rules]]"),
        ("schedule.cron = '0 0 0 30 2 *'", "schedule.cron", "never fires"),
        (
            "lock.mode = 'redlok'",
            "lock.mode",
            "set-nx-px, setnx-getset, redisson, redlock, database",
        ),
        ("lock.mode = 'redisson'", "lock.url", "is missing"),
        (
            "lock = { mode = 'redlock', urls = ['redis://a', 'redis://b', 'redis://A:6379'] }",
            "lock.urls",
            "three or more distinct",
        ),
        ("lock.url = 'redis://:hunter2/x@host'", "lock.url", "password_file"),
        (
            "lock = { url = 'redis://a', password_file = 'absent' }",
            "lock.password_file",
            "cannot read",
        ),
        ("shop.preset = 'mmal'", "shop.preset", "mmall, foodie, sell, macrozheng-mall, litemall"),
        ("shop.timezone = 'CST'", "shop.timezone", "Asia/Shanghai"),
        ("shop = { preset = 'mmall', orders.unpaid = '10' }", "shop.orders.unpaid", "status = 10"),
        (
            "shop = { preset = 'mmall', orders.unpaid = 'a = 1) OR (1 = 1' }",
            "shop.orders.unpaid",
            "without its (",
        ),
        (
            "shop = { preset = 'mmall', orders.close = 'a = 1 AND b = 2' }",
            "shop.orders.close",
            "comma",
        ),
        ("shop.on_close = ['UPDATE members SET points = 0']", "shop.on_close[0]", "{orders}"),
        (
            "shop.on_close = ['DELETE FROM t WHERE id = {orders}']",
            "shop.on_close[0]",
            "IN ({orders})",
        ),
        (
            "shop.on_close = ['DELETE FROM t WHERE id = ({orders})']",
            "shop.on_close[0]",
            "IN ({orders})",
        ),
        (&stock(&["n = {quantity}"]), "shop.stock[0].restore", "present value"),
        (&stock(&["n = n + {quantity}", "n=n+{quantity}"]), "shop.stock[1]", "twice"),
        ("gate.url = 'https://shop/gate'", "gate.secret_file", "whsec_"),
        (
            "gate = { url = 'https://shop/gate', secret_file = 'whsec_hunter2' }",
            "gate.secret_file",
            "name the file",
        ),
        ("lock.url = 'redis://host/0&password=hunter2'", "lock.url", "put ? before"),
        ("lock.password = hunter2", "line 1", "not valid TOML"),
    ] {
        let url = if wrong.starts_with('[') { "[database]\nurl" } else { "database.url" };
        show(format!("{wrong}\n{url} = 'mysql://app:hunter2@db/mall'"))
            .exits(78)
            .says(&[key, fix])
            .never_says("hunter2");
    }
    show("").exits(78).says(&["database.url", "is missing"]);
    show(b"\xff\xfe[\0").exits(78).says(&["save it as UTF-8"]);
}

#[test]
fn a_config_past_the_limits_is_refused_by_them() {
    let dotted = ["a"; 70].join(".");
    let nested = format!("{}1{}", format!("{dotted} = {{ ").repeat(70) + "a = ", " }".repeat(70));
    let many = String::from_iter((0..30_000).map(|n| format!("k{n} = 1\n")));
    for (config, limit) in [
        (nested, "more than 8 deep"),
        (format!("\"{}\" = 1", ["a"; 9].join(".")), "more than 8 deep"),
        (format!("a = {}{}", "[".repeat(70), "]".repeat(70)), "more than 8 deep"),
        ("\"a[999999999]\" = 1".into(), "more than 1000 entries"),
        ("\"a[ -999999999]\" = 1".into(), "more than 1000 entries"),
        (format!("a = [{}]", "1,".repeat(1001)), "more than 1000 entries"),
        (format!("{} = 1", "a".repeat(201)), "more than 200 bytes"),
        (many, "more than 20000 values"),
    ] {
        show(config).exits(78).says(&[limit]);
    }
    Ran::of(lapsed().args(["check", "-c", "/dev/zero"])).exits(78).says(&["1 MB"]);
    let shop = Shop::usual(Engine::Sqlite);
    Ran::of(shop.command(&["check"]).env("LAPSED__A[999999999]", "1"))
        .exits(78)
        .says(&["the environment", "1000"]);
}

#[test]
fn a_config_saved_on_windows_means_the_same() {
    let config = include_str!("../../../config/presets/macrozheng-mall.toml").to_owned()
        + "[database]\nurl = 'mysql://db/mall'\n";
    assert_eq!(
        show(format!("\u{feff}{}", config.replace('\n', "\r\n"))).exits(0).stdout,
        show(config).exits(0).stdout
    );
}

#[test]
fn the_config_that_is_shown_hides_every_secret() {
    show(
        "database.url = 'jdbc:mysql://db/mall?user=app&password=hunter2'
         lock = { urls = ['redis://:hunter2@a'], sentinel = 'shop', password = 'hunter2' }
         gate = { url = 'https://user:hunter2@shop/gate?token=hunter2', secret = 'hunter2A' }
         shop.preset = 'mmall'",
    )
    .exits(0)
    .says(&["mysql://app:***@db/mall", "table = \"mmall_order\"", "mode = \"set-nx-px\""])
    .never_says("hunter2");
}

#[test]
fn a_password_in_the_wrong_place_of_a_url_never_shows() {
    for url in [
        "jdbc:postgresql://127.0.0.1/d&password=hunter2",
        "jdbc:mysql://127.0.0.1/d;user=app;password=hunter2",
        "jdbc:mysql://127.0.0.1/d?user=app;password=hunter2",
        "jdbc:mysql://127.0.0.1/d?useSSL=false?password=hunter2",
    ] {
        show(format!("database.url = '{url}'"))
            .exits(78)
            .says(&["put ? before"])
            .never_says("hunter2");
        Ran::of(lapsed().args(["init", "--database", url])).exits(78).never_says("hunter2");
    }

    let (shop, redis) = (Shop::usual(Engine::Sqlite), Node::with("requirepass hunter2"));
    shop.configure(&format!("lock.url = '{}'", redis.url().replace("//", "//hunter2@")));
    shop.lapsed("check --show-config").exits(0).never_says("hunter2");
    for command in ["check", "sweep"] {
        shop.lapsed(command).says(&["redis://:PASSWORD@HOST"]).never_says("hunter2");
    }
}

#[test]
fn the_environment_overrides_the_file() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.configure("close.after = '2h'");

    assert_eq!(
        Ran::of(shop.command(&["sweep", "--json"]).env("LAPSED__CLOSE__AFTER", "4h")).counts(),
        [0, 0, 0]
    );
    Ran::of(shop.command(&["sweep"]).env("LAPSED__CLOSE__AFTR", "4h"))
        .exits(78)
        .says(&["close.aftr"]);
}

#[test]
fn every_example_config_loads() {
    let examples = examples::all(Path::new(env!("CARGO_MANIFEST_DIR")));
    assert!(examples.len() > 15, "{}", examples.len());
    for example in examples {
        let shown = show(&example);
        assert_eq!(shown.code, 0, "{}\n{example}", shown.stderr);
    }
}

#[test]
fn usage_errors_exit_2_and_a_missing_config_78() {
    for line in ["", "sweep --limit 0", "pause --for 30", "history --since yesterday", "swep"] {
        Ran::of(lapsed().args(line.split_whitespace())).exits(2);
    }
    let failed = Ran::of(lapsed().args(["status", "--json", "-c", "absent.toml"])).exits(78);
    assert!(failed.json()["error"].as_str().unwrap().contains("lapsed init"));
}

fn a_mapping_at_odds_with_the_schema_stops_before_any_write(engine: Engine) {
    for (wrong, key, fix) in [
        ("orders.table = 'sample_order'", "shop.orders.table", "did you mean sample_orders"),
        ("orders.placed_at = 'placed'", "shop.orders.placed_at", "did you mean placed_at"),
        ("orders.key = 'buyer_id'", "shop.orders.key", "not unique"),
        ("orders.unpaid = 'statsu = 1'", "shop.orders.unpaid", "statsu"),
        ("orders.close = 'statsu = 1'", "shop.orders.close", "did you mean status"),
        ("items.quantity = 'qty'", "shop.items.quantity", "quantity"),
        ("on_close = ['DELETE FROM absent WHERE id = {order}']", "shop.on_close[0]", "absent"),
    ] {
        let shop = Shop::usual(engine);
        shop.configure(&format!("[shop]\npreset = 'sample'\n{wrong}"));
        for command in ["check", "sweep", "run"] {
            shop.lapsed(command).exits(78).says(&[key, fix]);
        }
        assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("unpaid", 8));
    }
}

#[test]
fn a_table_without_transactions_is_refused() {
    for table in ["sample_orders", "sample_products", "coupons"] {
        let shop = Shop::usual(Engine::MySql);
        shop.run(&format!(
            "CREATE TABLE coupons (order_id INT); ALTER TABLE {table} ENGINE = MyISAM"
        ));
        shop.configure("shop.on_close = ['DELETE FROM coupons WHERE order_id IN ({orders})']");

        shop.lapsed("run")
            .exits(78)
            .says(&["MyISAM", &format!("ALTER TABLE `{table}` ENGINE = InnoDB")]);
        assert_eq!(shop.statuses(), "unpaid");
    }
}

fn a_jdbc_url_works_and_a_wrong_password_never_shows(engine: Engine) {
    let shop = Shop::usual(engine);
    let (user, url) = shop.connect_with_rights("SELECT");
    let address = url.split(['@', '?']).nth(1).unwrap();
    let jdbc = |address: &str, password| {
        let url = format!(
            "jdbc:{}://{address}?useUnicode=true&characterEncoding=utf-8&user={user}&password={password}",
            engine.pick("mysql", "postgresql", "")
        );
        std::fs::write(shop.path("lapsed.toml"), format!("database.url = '{url}'")).unwrap();
        shop.lapsed("sweep --dry-run")
    };

    jdbc(address, "s3cr/t%23p@ss").exits(0).says(&["1 order would close"]).never_says("s3cr");
    jdbc(address, "hunter2").exits(78).says(&["database.url", "password"]).never_says("hunter2");
    jdbc(&format!("127.0.0.1:{}/shop", free_port()), "hunter2")
        .exits(1)
        .says(&["refused"])
        .never_says("hunter2");
}
