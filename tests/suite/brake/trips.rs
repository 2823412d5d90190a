//! Mistakes under which a braked job closes no order.

use chrono::{DateTime, Utc};

use super::{BRAKE, approve, approved, move_last_look_back, place, trips, with_text_keys};
use crate::support::database::{Engine, Server, Setup};
use crate::support::eventually;
use crate::support::lapsed::{Replica, events};
use crate::support::process::fake_clock;
use crate::support::shop::{EVERY_SECOND, Shop};

on! { [mysql, postgres, sqlite]:
    a_zone_that_is_wrong_from_the_start,
    a_zone_or_a_limit_that_is_edited,
    a_shop_that_changes_its_own_zone,
    a_shop_with_random_keys_that_changes_its_own_zone,
    a_shop_whose_numeric_keys_do_not_count_up,
    a_shop_that_changes_its_own_zone_during_a_long_pause,
    a_zone_that_is_wrong_by_less_than_the_limit,
    a_restore_under_way,
    a_restore_of_the_stock_while_one_order_falls_due,
    more_orders_than_the_brake_allows,
}
on! { [mysql, postgres]: a_database_clock_that_jumps_a_day }

/// It makes the shop's UTC look 8 hours old, whatever the type of its column.
fn wrong_zone(engine: Engine) -> &'static str {
    let zone = "shop = { preset = 'sample', timezone = 'Asia/Shanghai' }";
    engine.pick(zone, "shop = { preset = 'sample', timezone = '+08:00' }", zone)
}

fn with_wall_times(shop: Shop) -> Shop {
    shop.run(shop.engine.pick(
        "SELECT 1",
        "ALTER TABLE sample_orders ALTER placed_at TYPE TIMESTAMP",
        "SELECT 1",
    ));
    shop
}

fn a_zone_that_is_wrong_from_the_start(engine: Engine) {
    let shop = with_wall_times(Shop::sample(engine));
    (1..=20).for_each(|id| shop.order(id, &format!("{}m", 21 - id), &[]));
    shop.configure(&format!("{BRAKE}{}\n{EVERY_SECOND}", wrong_zone(engine)));
    shop.lapsed("check")
        .exits(0)
        .says(&["warning  dates", "the zone is about 8h off"])
        .never_says("ok       dates");

    let replicas = shop.three_replicas();
    eventually("three ticks have passed", || events(&replicas, "sweep_finished").len() >= 3);
    let tripped = events(&replicas, "brake_tripped");
    assert_eq!(
        (tripped.len(), tripped[0]["reason"].as_str(), tripped[0]["due"].as_u64()),
        (1, Some("unapproved"), Some(20))
    );
    assert_eq!(shop.count("unpaid"), 20);
    shop.lapsed("status").exits(1).says(&[
        "20 due orders, from 8h 1m to 8h 20m old",
        "about 8h off",
        "`lapsed resume`",
    ]);
    assert_eq!(shop.lapsed("status --json").exits(1).json()["brake"]["reason"], "unapproved");
}

fn a_zone_or_a_limit_that_is_edited(engine: Engine) {
    for (edit, evidence) in [
        (wrong_zone(engine), ["shop.timezone has changed from \"UTC\"", "1 due order, 8h 1m old"]),
        (
            "close.after = '2s'",
            ["close.after has changed from \"2h\" to \"2s\"", "its unit may be wrong"],
        ),
        (
            "close.rules = [{ when = 'buyer_id = 2', after = '2s' }]",
            ["close.rules[0].after has changed", "1 due order"],
        ),
    ] {
        let shop = approve(with_wall_times(Shop::usual(engine)));
        shop.order(2, "1m", &[(1, 1)]);
        shop.sweep();
        shop.configure(edit);
        shop.lapsed("check").exits(0).says(&["has changed from"]);
        shop.lapsed("status").says(&["so the brake trips once an order is due"]);
        trips(&shop, "unapproved").says(&evidence);
    }
}

/// Its new orders are dated before its earlier ones, and come one to a tick.
fn a_shop_that_changes_its_own_zone(engine: Engine) {
    let shop = approved(engine);
    place(&shop, 2..9, "1m");
    shop.sweep();

    for id in 9..11 {
        shop.order(id, "8h", &[(1, 1)]);
        assert_eq!(
            shop.sweep().says(&["the brake gives it 2h from now"]).counts(),
            [0, 0, u64::from(id) - 8]
        );
    }
    shop.lapsed("sweep --dry-run").says(&["0 orders would close", "leaves these open for now"]);
    shop.lapsed("sweep --dry-run --limit 5").says(&["2 orders would close"]).never_says("for now");
    shop.lapsed("explain 9").says(&["the brake leaves it until"]);
    shop.lapsed("status").says(&["their whole limit", "9, 10"]);
    shop.order(11, "8h", &[(1, 1)]);
    trips(&shop, "arrived_old").says(&[
        "3 new orders",
        "the zone is probably 8h off",
        "shop.timezone",
    ]);
    shop.lapsed("check").says(&["dated 8h before earlier ones"]);
    shop.lapsed("sweep --dry-run").says(&["3 orders would close"]).never_says("for now");
    shop.lapsed("status").never_says("their whole limit");
}

fn a_shop_with_random_keys_that_changes_its_own_zone(engine: Engine) {
    let shop = with_text_keys(engine);
    let order = |key: &str, age: &str| {
        shop.run(&format!(
            "INSERT INTO sample_orders VALUES ('{key}', 1, 'unpaid', {{{age} ago}}, NULL)"
        ));
    };
    order("m", "3h");
    order("z", "1m");
    shop.configure(BRAKE);
    trips(&shop, "unapproved");
    shop.lapsed("resume").exits(0);
    assert_eq!(shop.sweep().counts(), [1, 0, 0]);

    for key in ["k", "b"] {
        order(key, "7h 57m");
        assert_eq!(shop.sweep().counts()[0], 0);
    }
    order("f", "8h");
    trips(&shop, "arrived_old").says(&["probably 8h off"]);
}

/// One has an old order with a high key, and the other makes its keys from the local time.
fn a_shop_whose_numeric_keys_do_not_count_up(engine: Engine) {
    for (stray, earlier, later) in [(999_999, 10, 20), (0, 2026030120000000_u64, 2026030112000000)]
    {
        let shop = approved(engine);
        let place = |first: u64, status: &str, age: &str| {
            shop.insert(
                "sample_orders",
                (first..first + 3).map(|id| format!("{id}, 1, '{status}', {{{age} ago}}, NULL")),
            );
        };
        shop.run(&format!(
            "INSERT INTO sample_orders VALUES ({stray} + 2, 1, 'paid', {{9d ago}}, NULL)"
        ));
        shop.sweep();
        place(earlier, "unpaid", "1m");
        shop.sweep();

        place(later, "unpaid", "8h");
        trips(&shop, "arrived_old");
    }
}

fn a_shop_that_changes_its_own_zone_during_a_long_pause(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.order(1, "12h", &[]);
    let shop = approve(shop);
    move_last_look_back(&shop, "9h");

    (2..=9).for_each(|id| shop.order(id, &format!("8h {}m", 10 - id), &[]));
    trips(&shop, "arrived_old")
        .says(&["8 new orders", "8h off, unless they came while no sweep ran"]);
}

fn a_zone_that_is_wrong_by_less_than_the_limit(engine: Engine) {
    let shop = approved(engine);
    place(&shop, 2..5, "1h");
    trips(&shop, "arrived_old").says(&["0 due orders", "probably 1h off"]);
}

fn a_restore_under_way(engine: Engine) {
    for (missing, evidence) in [
        ("sample_order_items", "12 of the 12 due orders"),
        ("sample_products", "the stock tables are empty"),
    ] {
        let shop = approved(engine);
        place(&shop, 2..14, "3h");
        shop.run(&format!("CREATE TABLE dump AS SELECT * FROM {missing}; DELETE FROM {missing}"));
        shop.run("DELETE FROM sample_order_items WHERE order_id = 13");
        trips(&shop, "no_lines").says(&[evidence, "restore"]);

        shop.run(&format!("INSERT INTO {missing} SELECT * FROM dump"));
        shop.run("DELETE FROM sample_order_items WHERE order_id = 13");
        shop.lapsed("resume").exits(0);
        assert_eq!((shop.sweep().counts(), shop.stock(1)), ([12, 0, 0], 21));
    }
}

#[test]
fn a_counter_beside_the_stock_does_not_hide_a_restore() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.run(
        "CREATE TABLE buyers (id INT PRIMARY KEY, open INT); INSERT INTO buyers VALUES (1, 9)",
    );
    shop.configure(
        "shop.stock = [
           { table = 'sample_products', key = 'id', item = 'product_id', restore = 'stock = stock + {quantity}' },
           { table = 'buyers', key = 'id', item = 'buyer_id', restore = 'open = open - {quantity}', items = { query = 'SELECT id, buyer_id, 1 AS n FROM sample_orders', order = 'id', quantity = 'n' } },
         ]",
    );
    let shop = approve(shop);

    place(&shop, 2..14, "3h");
    shop.run("DELETE FROM sample_order_items");
    trips(&shop, "no_lines").says(&["12 of the 12 due orders"]);
}

fn a_restore_of_the_stock_while_one_order_falls_due(engine: Engine) {
    let shop = approved(engine);
    shop.order(2, "1m", &[]);
    shop.order(3, "1m", &[(1, 1)]);
    shop.sweep();
    shop.run("DELETE FROM sample_products");

    shop.run("UPDATE sample_orders SET placed_at = {2h 1s ago} WHERE id = 2");
    assert_eq!(shop.sweep().counts(), [1, 0, 0], "an order without lines loses no stock");
    shop.run("UPDATE sample_orders SET placed_at = {2h 1s ago} WHERE id = 3");
    trips(&shop, "no_lines").says(&["the stock tables are empty"]);
}

fn more_orders_than_the_brake_allows(engine: Engine) {
    let shop = approved(engine);
    place(&shop, 2..103, "1m");
    shop.sweep();

    shop.run("UPDATE sample_orders SET placed_at = {2h 1s ago} WHERE id BETWEEN 2 AND 51");
    assert_eq!(shop.sweep().counts(), [50, 0, 0]);
    shop.run("UPDATE sample_orders SET placed_at = {2h 1s ago} WHERE id > 51");
    trips(&shop, "too_many").says(&["51 are due at once, and brake.orders is 50"]);
}

fn a_database_clock_that_jumps_a_day(engine: Engine) {
    let server = Server::new(engine, Setup { clock_offset: Some(0), ..Setup::default() });
    let [running, restarted] = [(); 2].map(|()| {
        let shop = Shop::on(&server);
        shop.product(1, 0);
        shop.order(1, "3h", &[(1, 1)]);
        shop.order(2, "1m", &[(1, 1)]);
        approve(shop)
    });
    running.configure(EVERY_SECOND);
    let replicas = running.three_replicas();
    eventually("ticks finish", || events(&replicas, "sweep_finished").len() >= 2);
    let move_clock = |seconds: i64| {
        server.set_clock_offset(seconds);
        eventually("the clock has moved", || {
            let now: DateTime<Utc> =
                restarted.lapsed("status --json").json()["now"].as_str().unwrap().parse().unwrap();
            ((now - Utc::now()).num_seconds() - seconds).abs() < 60
        });
    };

    move_clock(86_400);
    eventually("it trips", || !events(&replicas, "brake_tripped").is_empty());
    running.lapsed("status").exits(1).says(&["clock_jump", "jumped forward by 1d"]);
    trips(&restarted, "clock_jump");
    assert_eq!(running.statuses(), "closed, unpaid");

    // Every replica has seen the jump, and one approval covers them all.
    running.lapsed("resume").exits(0);
    eventually("each replica has swept since", || {
        replicas.iter().all(|replica| {
            replica.events("sweep_finished").last().is_some_and(|run| {
                run["paused"] == false && run["tick"].as_str() > Some(&Utc::now().to_rfc3339())
            })
        })
    });
    assert_eq!(events(&replicas, "brake_tripped").len(), 1);
}

/// SQLite's clock is the host's.
#[test]
fn a_database_clock_that_jumps_a_day_on_sqlite() {
    let shop = approved(Engine::Sqlite);
    place(&shop, 2..3, "1m");
    shop.configure(EVERY_SECOND);
    std::fs::write(shop.path("clock"), "+0").unwrap();
    let replica = Replica::start(shop.command(&["run"]).envs(fake_clock(&shop.path("clock"))));
    replica.wait_for("sweep_finished");

    std::fs::write(shop.path("next"), "+86400").unwrap();
    std::fs::rename(shop.path("next"), shop.path("clock")).unwrap();
    assert_eq!(replica.wait_for("brake_tripped")["reason"], "clock_jump");
    assert_eq!(shop.count("closed"), 1);
}
