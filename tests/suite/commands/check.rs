//! The first ten minutes: what an operator can learn without writing.

use crate::support::assert_has;
use crate::support::database::{Engine, Server, Setup};
use crate::support::lapsed::{Ran, lapsed};
use crate::support::process::{fake_clock, free_port};
use crate::support::redis::Node;
use crate::support::session::Session;
use crate::support::shop::{LOCK_KEY, PASSWORD, Shop};

on! { [mysql, postgres]:
    select_alone_is_enough_to_look_around_before_any_migration,
    a_clock_that_is_off_is_a_warning,
    a_server_that_would_refuse_a_batch_is_a_warning,
}
on! { [mysql, postgres, sqlite]:
    the_index_that_is_suggested_is_the_one_that_is_wanted,
    a_scan_is_named_by_its_table_and_column,
    orders_in_the_future_point_to_a_wrong_zone,
    a_mapping_that_is_valid_but_would_do_harm_is_a_warning,
}

fn select_alone_is_enough_to_look_around_before_any_migration(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("CREATE TABLE coupons (order_id BIGINT PRIMARY KEY, used INT)");
    shop.configure("shop.on_close = ['UPDATE coupons SET used = 0 WHERE order_id IN ({orders})']");
    let (_, url) = shop.connect_with_rights("SELECT");

    let init = Ran::of(
        lapsed()
            .args(["init", "--database", &url, "--password-file"])
            .arg(shop.path("db-password")),
    );
    init.exits(0).says(&["preset = \"sample\"", "password_file"]).never_says("s3cr");
    shop.lapsed("check").exits(0).says(&["1 order due", "GRANT", "0 errors"]).never_says(PASSWORD);
    shop.lapsed("explain 1").exits(0).says(&["is due", "sample_products: 2 of #1"]);
    shop.lapsed("sweep --dry-run").exits(0).says(&["1 order would close"]);
    shop.lapsed("sweep").exits(78).says(&["GRANT"]);
    assert!(Session::open(&shop.url).try_run("SELECT * FROM lapsed_migrations").is_err());

    shop.configure("shop.on_close = ['UPDATE coupons SET used = 0 WHERE ordr_id IN ({orders})']");
    shop.lapsed("check").exits(78).says(&["shop.on_close[0]", "ordr_id"]);
}

fn the_index_that_is_suggested_is_the_one_that_is_wanted(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.drop_scan_index();

    let advice =
        shop.lapsed("check").exits(0).says(&["every tick reads all of sample_orders"]).stdout;
    let statement = advice[advice.find("CREATE INDEX").unwrap()..].lines().next().unwrap();
    shop.run(statement);
    shop.lapsed("migrate").exits(0);
    shop.configure("brake.orders = 500");
    shop.lapsed("check").exits(0).says(&["0 errors, 0 warnings"]);
}

fn a_scan_is_named_by_its_table_and_column(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(300);
    shop.run(
        "CREATE TABLE bought (order_id BIGINT, sku VARCHAR(9), n INT);
         INSERT INTO bought SELECT id, '1', 1 FROM sample_orders;
         CREATE TABLE settings (name VARCHAR(9), factor INT); INSERT INTO settings VALUES ('1', 1)",
    );
    shop.configure(
        "[shop]
         preset = 'sample'
         items.query = 'SELECT o.order_id, o.sku AS product_id, o.n * s.factor AS quantity FROM bought o JOIN settings s ON s.name = o.sku'",
    );
    let warnings = || {
        let findings = shop.lapsed("check --json").exits(0).json()["findings"].take();
        let on_indexes = findings
            .as_array()
            .unwrap()
            .iter()
            .filter(|finding| finding["subject"] == "indexes" && finding["level"] == "warning");
        Vec::from_iter(on_indexes.map(|finding| finding["message"].as_str().unwrap().to_owned()))
    };

    let [warning] = warnings().try_into().unwrap();
    assert_has(&warning, &["shop.items.query scans all of bought at", "order_id"]);
    shop.run(&warning[warning.find("CREATE INDEX").unwrap()..]);
    assert_eq!(warnings(), [""; 0]);
}

#[test]
fn an_index_that_the_optimizer_may_not_use_counts_as_none() {
    let shop = Shop::usual(Engine::MySql);
    let hidden =
        if shop.run("SELECT VERSION()").contains("MariaDB") { "IGNORED" } else { "INVISIBLE" };
    shop.run(&format!(
        "ALTER TABLE sample_orders ALTER INDEX sample_orders_by_status {hidden};
         ALTER TABLE sample_products DROP PRIMARY KEY, ADD serial INT AUTO_INCREMENT PRIMARY KEY,
             ADD UNIQUE a (id) {hidden}, ADD UNIQUE b (id)"
    ));

    shop.lapsed("check").exits(0).says(&["every tick reads all of sample_orders"]);
    assert_eq!((shop.sweep().counts(), shop.stock(1)), ([1, 0, 0], 10));
}

fn a_server_that_would_refuse_a_batch_is_a_warning(engine: Engine) {
    let server = Server::new(engine, Setup { has_binary_log: true, ..Setup::default() });
    let shop = Shop::on(&server);
    shop.product(1, 8);
    shop.order(1, "3h", &[(1, 2)]);
    shop.lapsed("migrate").exits(0);
    let (user, _) = shop.connect_with_rights("ALL");
    let cases = match engine {
        Engine::MySql => vec![
            ("SET GLOBAL binlog_format = STATEMENT".into(), "binlog_format = STATEMENT"),
            ("SET GLOBAL binlog_format = ROW, GLOBAL read_only = 1".into(), "read_only = ON"),
        ],
        _ => vec![(
            format!("ALTER USER {user} SET default_transaction_read_only = on"),
            "transaction_read_only = on",
        )],
    };

    for (change, setting) in cases {
        shop.run(&change);
        shop.lapsed("check").exits(0).says(&[setting, "1 order due"]).never_says("may close");
        shop.lapsed("sweep").never_says("Closed 1");
        assert_eq!(shop.statuses(), "unpaid");
    }
}

fn orders_in_the_future_point_to_a_wrong_zone(engine: Engine) {
    let shop = Shop::usual(engine);
    let later = (chrono::Utc::now() + chrono::TimeDelta::hours(8)).format("%F %T");
    shop.run(&format!("INSERT INTO sample_orders VALUES (2, 1, 'paid', '{later}', NULL)"));

    shop.lapsed("check").exits(0).says(&["1 order dated in the future", "shop.timezone"]);
}

fn a_mapping_that_is_valid_but_would_do_harm_is_a_warning(engine: Engine) {
    const UPDATE_FROM: &str = "shop.on_close = ['UPDATE coupons SET uses = uses - 1 FROM sample_orders o WHERE buyer_id = coupons.id AND o.id IN ({orders})']";
    for (slip, warning) in [
        (
            "shop.items.references = 'buyer_id'",
            "1 of the 1 oldest due orders would return no stock",
        ),
        (r#"shop.orders.close = "status = 'paid'""#, "does not make an order match `closed`"),
        ("shop.orders.close = 'ended_at = {now}'", "every order would fail"),
        (r#"shop.orders.unpaid = "status = 'Pending'""#, "matches no order at all"),
        (
            "shop.stock = [{ table = 'sample_products', key = 'id', item = 'product_id', restore = 'stock = stock + {quantity}' },
                           { table = 'coupons', key = 'id', item = 'product_id', restore = 'uses = uses + {quantity}' }]",
            "shop.stock[1] has no row for any of the latest orders' 1 line",
        ),
        (
            "shop.on_close = ['UPDATE coupons SET uses = uses - 1 WHERE id IN (SELECT buyer_id FROM sample_orders WHERE id IN ({orders}))']",
            "shop.on_close[0] changes uses once",
        ),
        (
            engine.pick(
                "shop.on_close = ['UPDATE coupons c JOIN sample_orders o ON buyer_id = c.id SET c.uses = c.uses - 1 WHERE o.id IN ({orders})']",
                UPDATE_FROM,
                UPDATE_FROM,
            ),
            "shop.on_close[0] changes uses once",
        ),
        ("close.after = '30ms'", "no time to pay"),
        ("close.ignore_before = 2262-01-01", "in the future"),
    ] {
        let shop = Shop::usual(engine);
        shop.run("UPDATE sample_orders SET buyer_id = 7");
        shop.run("CREATE TABLE coupons (id INT PRIMARY KEY, uses INT); INSERT INTO coupons VALUES (7, 1)");
        shop.configure("shop.preset = 'sample'");
        shop.lapsed("check").never_says(warning);
        shop.configure(&format!("shop.preset = 'sample'\n{slip}"));

        shop.lapsed("check").exits(0).says(&[warning]);
    }
}

#[test]
fn text_that_mysql_takes_for_zero_is_a_warning() {
    let shop = Shop::usual(Engine::MySql);
    shop.configure(
        r#"close.rules = [
            { when = "buyer_id = 'guest'", after = "never" },
            { when = "status = 7", after = "never" },
        ]"#,
    );

    shop.lapsed("check").exits(0).says(&[
        "close.rules[0].when compares text with a number",
        "close.rules[1].when compares text with a number",
        "1 by close.after",
    ]);
}

#[test]
fn a_jdbc_urls_zone_is_offered_and_compared() {
    let shop = Shop::empty(Engine::MySql);
    shop.run(include_str!("../mapping/fixtures/mmall.sql"));
    let url = format!("jdbc:{}&serverTimezone=GMT+8", shop.url);

    shop.configure(
        &Ran::of(lapsed().args(["init", "--database", &url]))
            .says(&[r#"# timezone = "+08:00""#])
            .stdout,
    );
    shop.configure("shop.timezone = 'UTC'");
    shop.lapsed("check").says(&["writes its times in +08:00"]);
    shop.configure("shop.timezone = 'Asia/Shanghai'");
    shop.lapsed("check").never_says("JDBC");

    let short_id = url.replace("GMT+8", "CTT");
    Ran::of(lapsed().args(["init", "--database", &short_id]))
        .says(&[r#"# timezone = "Asia/Shanghai""#]);
}

fn a_clock_that_is_off_is_a_warning(engine: Engine) {
    let shop = Shop::usual(engine);
    std::fs::write(shop.path("clock"), "+7230").unwrap();

    Ran::of(shop.command(&["check"]).envs(fake_clock(&shop.path("clock"))))
        .exits(0)
        .says(&["clock is 2h ahead of"]);
}

#[test]
fn the_lock_is_looked_at_and_not_taken() {
    let (shop, mut redis) = (Shop::usual(Engine::Sqlite), Node::new());
    shop.configure(&format!("lock.url = '{}'", redis.url()));
    shop.lapsed("check").exits(0).says(&["reachable, and free"]);
    assert_eq!(redis.ask::<u32>("DBSIZE"), 0);

    redis.tell(&format!("SET {LOCK_KEY} 1700000000000"));
    shop.lapsed("check").exits(0).says(&["lock.mode = \"setnx-getset\""]);
    shop.lapsed("sweep").exits(75).says(&["lock_busy", "setnx-getset"]);

    redis.process.kill();
    assert_eq!(shop.lapsed("check --json").exits(78).json()["errors"], 1);
    shop.lapsed("sweep").exits(75).says(&["lock_unreachable"]);
}

#[test]
fn a_redis_that_takes_no_write_fails_the_check() {
    let shop = Shop::usual(Engine::Sqlite);
    let replica = format!("replicaof 127.0.0.1 {}", free_port());
    for config in
        [&replica, "maxmemory 1", "min-replicas-to-write 1", "user default on nopass ~* +@all -set"]
    {
        let redis = Node::with(config);
        shop.configure(&format!("lock.url = '{}'", redis.url()));
        // Redis 6 lets a script write with too few replicas, so there the lock works.
        if config.starts_with("min") && redis.ask::<String>("INFO").contains("redis_version:6.") {
            shop.lapsed("check").exits(0);
            assert_eq!(shop.sweep().counts(), [1, 0, 0]);
        } else {
            shop.lapsed("check").exits(78).says(&["takes writes"]).never_says("and free");
        }
    }
}
