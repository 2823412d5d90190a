//! What never trips the brake.

use chrono::{DateTime, TimeDelta, Utc};
use rustix::process::Signal;

use super::{approve, approved, move_last_look_back, place, trips, with_text_keys};
use crate::support::database::{Engine, Server, Setup};
use crate::support::endpoint::Endpoint;
use crate::support::eventually;
use crate::support::lapsed::Ran;
use crate::support::process::fake_clock;
use crate::support::shop::{EVERY_SECOND, Shop, WITH_CLOSE};

on! { [mysql, postgres, sqlite]:
    a_day_with_flash_sales_and_restarts,
    an_outage_during_which_the_shop_went_on,
    orders_that_are_kept_failing_or_reopened_count_once,
    old_orders_that_become_unpaid_again_are_not_new,
    orders_whose_lines_are_all_filtered_out_have_lines,
    an_order_that_arrived_old_closes_once_it_has_had_its_limit,
    a_shorter_limit_in_the_shops_settings,
}
on! { [mysql, postgres]: orders_that_wait_for_a_busy_row_do_not_add_up, a_change_of_daylight_saving }

/// With a limit of 2 s, each sale's orders fall due together.
fn a_day_with_flash_sales_and_restarts(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(&format!("close.after = '2s'\nlock.ttl = '1s'\n{EVERY_SECOND}"));
    let shop = approve(shop);

    for (sale, signal) in [(1, Signal::KILL), (2, Signal::TERM), (3, Signal::KILL)] {
        let mut replica = shop.replica("a");
        place(&shop, sale * 100..sale * 100 + 50, "0s");
        eventually("the sale's orders close", || shop.count("closed") == 1 + sale * 50);
        replica.signal(signal);
        replica.wait_for_exit();
        assert!(
            replica.events("brake_tripped").is_empty()
                && replica.events("brake_warning").is_empty()
        );
    }
}

fn an_outage_during_which_the_shop_went_on(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.product(1, 0);
    shop.order(1, "12h", &[]);
    let shop = approve(shop);
    move_last_look_back(&shop, "4h");

    (2..=24).for_each(|id| shop.order(id, &format!("{}m", 245 - id * 10), &[(1, 1)]));
    assert_eq!(shop.sweep().counts(), [11, 0, 0]);
}

fn orders_that_are_kept_failing_or_reopened_count_once(engine: Engine) {
    let (shop, gate) = (approved(engine), Endpoint::new(|_| r#"{"close": []}"#));
    place(&shop, 100..260, "1m");
    shop.sweep();
    let fall_due = |from: u32| {
        shop.run(&format!("UPDATE sample_orders SET status = 'unpaid', placed_at = {{3h ago}} WHERE id BETWEEN {from} AND {from} + 39"))
    };

    for _ in 0..2 {
        fall_due(100);
        shop.sweep();
    }
    fall_due(140);
    shop.run("UPDATE sample_order_items SET quantity = -1 WHERE order_id BETWEEN 140 AND 179");
    assert_eq!(shop.lapsed("sweep --json").exits(1).counts(), [0, 40, 0]);
    shop.configure(&gate.config("gate"));
    for (from, kept) in [(180, 40), (220, 80)] {
        fall_due(from);
        assert_eq!(shop.lapsed("sweep --json").exits(1).counts(), [0, 40, kept]);
    }
}

/// As when a payment is begun, and fails hours later.
fn old_orders_that_become_unpaid_again_are_not_new(engine: Engine) {
    for shop in [Shop::sample(engine), with_text_keys(engine)] {
        let ages = ["9h", "35m", "41m", "50m", "3h 12m", "5h 22m", "3d", "9m"];
        let status = |id| match id {
            1 => "unpaid",
            8 => "paid",
            _ => "paying",
        };
        shop.insert(
            "sample_orders",
            (1..)
                .zip(ages)
                .map(|(id, age)| format!("'{id}', 1, '{}', {{{age} ago}}, NULL", status(id))),
        );
        shop.run("INSERT INTO sample_orders VALUES ('9', 1, 'paid', {9d ago}, NULL)");
        let shop = approve(shop);

        shop.run("UPDATE sample_orders SET status = 'unpaid' WHERE status = 'paying'");
        assert_eq!(shop.sweep().counts(), [3, 0, 0]);
    }
}

fn orders_whose_lines_are_all_filtered_out_have_lines(engine: Engine) {
    let shop = approved(engine);
    shop.configure("shop = { preset = 'sample', items.filter = 'quantity > 1' }");
    place(&shop, 2..22, "1m");
    shop.sweep();
    shop.run("UPDATE sample_orders SET placed_at = {3h ago}");
    assert_eq!(shop.sweep().counts(), [20, 0, 0]);
}

fn an_order_that_arrived_old_closes_once_it_has_had_its_limit(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(&format!("close.after = '3s'\n{EVERY_SECOND}"));
    let shop = approve(shop);
    shop.order(2, "8h", &[(1, 1)]);

    let replica = shop.replica("a");
    let time = |event| {
        replica.wait_for(event)["timestamp"].as_str().unwrap().parse::<DateTime<Utc>>().unwrap()
    };
    assert!(time("order_closed") > time("order_deferred") + TimeDelta::seconds(2));
    assert!(replica.events("brake_tripped").is_empty());
}

fn orders_that_wait_for_a_busy_row_do_not_add_up(engine: Engine) {
    let shop = approved(engine);
    shop.configure(WITH_CLOSE);
    shop.configure(EVERY_SECOND);
    place(&shop, 100..220, "1m");
    let (replica, mut buyer) =
        (shop.replica("a"), shop.begin("UPDATE sample_products SET stock = stock - 1"));
    replica.wait_for("sweep_finished");

    for last in [139, 179, 219] {
        shop.run(&format!("UPDATE sample_orders SET placed_at = {{2h ago}} WHERE id BETWEEN {last} - 39 AND {last}"));
        eventually("they are deferred", || {
            replica.events("sweep_finished").iter().any(|run| run["deferred"] == last - 99)
        });
    }
    buyer.run("COMMIT");
    eventually("all close", || shop.count("closed") == 121);
    assert!(replica.events("brake_tripped").is_empty());
}

fn a_change_of_daylight_saving(engine: Engine) {
    let server = Server::new(engine, Setup { clock_offset: Some(0), ..Setup::default() });
    across_both_changes(15, || Shop::on(&server), |offset| server.set_clock_offset(offset));
}

#[test]
fn a_change_of_daylight_saving_on_sqlite() {
    // There a larger step would be a jump of the clock.
    across_both_changes(3, || Shop::sample(Engine::Sqlite), |_| {});
}

/// A shop in Berlin has four orders at each step of the clock, from before each change until its last has
/// closed. The host's clock goes along with the database's.
fn across_both_changes(minutes: i64, new_shop: impl Fn() -> Shop, set_server_clock: impl Fn(i64)) {
    for change in ["2031-03-30T01:00:00Z", "2031-10-26T01:00:00Z"] {
        let (shop, change) = (new_shop(), change.parse::<DateTime<Utc>>().unwrap());
        shop.run(shop.engine.pick(
            "SELECT 1",
            "ALTER TABLE sample_orders ALTER placed_at TYPE TIMESTAMP",
            "SELECT 1",
        ));
        shop.configure("brake.orders = 100\nclose.after = '20m'\nshop = { preset = 'sample', timezone = 'Europe/Berlin' }");
        shop.product(1, 0);
        shop.order(1, "3h", &[(1, 1)]);
        let lapsed = |line: &str| {
            Ran::of(
                shop.command(&Vec::from_iter(line.split(' ')))
                    .envs(fake_clock(&shop.path("clock"))),
            )
        };
        for step in 0..180 / minutes {
            let now = change + TimeDelta::minutes(minutes * step - 70);
            let offset = (now - Utc::now()).num_seconds();
            std::fs::write(shop.path("clock"), format!("{offset:+}")).unwrap();
            set_server_clock(offset);
            eventually("the clock has moved", || {
                lapsed("status --json").json()["now"]
                    .as_str()
                    .unwrap()
                    .parse::<DateTime<Utc>>()
                    .unwrap()
                    > now - TimeDelta::minutes(1)
            });
            if step == 0 {
                lapsed("sweep").exits(75);
                lapsed("resume").exits(0);
            }
            let (wall, ids) = (
                now.with_timezone(&chrono_tz::Europe::Berlin).format("%F %T"),
                10 + step * 4..14 + step * 4,
            );
            if step < 150 / minutes {
                shop.insert("sample_order_items", ids.clone().map(|id| format!("{id}, 1, 1")));
                shop.insert(
                    "sample_orders",
                    ids.map(|id| format!("{id}, 1, 'unpaid', '{wall}', NULL")),
                );
            }
            lapsed("sweep").exits(0).never_says("brake");
        }
        assert_eq!(shop.count("closed"), 1 + 4 * 150 / minutes as u32);
    }
}

fn a_shorter_limit_in_the_shops_settings(engine: Engine) {
    let shop = with_text_keys(engine);
    shop.run("CREATE TABLE settings (seconds INT); INSERT INTO settings VALUES (36000)");
    shop.configure("close.after_query = 'SELECT seconds FROM settings'");
    place(&shop, 1..2, "11h");
    place(&shop, 2..9, "8h");
    place(&shop, 10..70, "2h");
    let shop = approve(shop);

    shop.run("UPDATE settings SET seconds = 10800");
    assert_eq!(shop.sweep().counts(), [7, 0, 0]);
    shop.run("UPDATE settings SET seconds = 60");
    trips(&shop, "too_many").says(&["the shop's own time limit has changed"]);
}
