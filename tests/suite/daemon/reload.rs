//! SIGHUP.

use chrono::DateTime;
use rustix::process::Signal;

use super::shop_with_redis;
use crate::support::database::Engine;
use crate::support::endpoint::{Endpoint, request};
use crate::support::lapsed::Replica;
use crate::support::process::free_port;
use crate::support::shop::{EVERY_SECOND, ONE_TICK, Shop};
use crate::support::{assert_has, eventually};

on! { [mysql, postgres, sqlite]:
    a_reload_changes_the_limit_without_a_lost_tick,
    a_sweep_that_a_reload_ends_is_finished_under_the_new_config,
    a_bad_config_leaves_the_old_one_running,
}

fn reload(replica: &Replica) {
    let earlier = replica.events("config_reloaded").len();
    replica.signal(Signal::HUP);
    replica.wait_for_nth(earlier + 1, "config_reloaded");
}

fn a_reload_changes_the_limit_without_a_lost_tick(engine: Engine) {
    let (shop, _redis) = shop_with_redis(engine, 1, "schedule.cron = '*/3 * * * * *'");
    shop.order(2, "90m", &[(1, 1)]);
    let replica = shop.replica("a");
    replica.wait_for_a_sweep();
    assert_eq!(shop.statuses(), "closed, unpaid");

    shop.configure("close.after = '1h'");
    let sweeps = replica.events("sweep_finished").len();
    // So many reloads fall into every part of a tick.
    while replica.events("sweep_finished").len() < sweeps + 3 {
        reload(&replica);
    }
    shop.assert_drained(2);
    let tick = |event: &serde_json::Value| {
        DateTime::parse_from_rfc3339(event["tick"].as_str().unwrap()).unwrap().timestamp()
    };
    let ticks = Vec::from_iter(replica.events("sweep_finished").iter().map(tick));
    assert!(ticks.windows(2).all(|pair| pair[1] - pair[0] == 3), "{ticks:?}");
}

/// At an order a second, the sweep cannot finish under the old config.
fn a_sweep_that_a_reload_ends_is_finished_under_the_new_config(engine: Engine) {
    let (shop, _redis) = shop_with_redis(
        engine,
        600,
        &format!("{ONE_TICK}[close]\nmax_rate = 1\n[lock]\nttl = '1h'"),
    );
    let replica = shop.replica("a");
    replica.wait_for("order_closed");

    shop.configure("close.max_rate = 100000\ndatabase.connections = 2");
    reload(&replica);
    assert_eq!(
        replica.wait_for("sweep_finished")["tick"],
        replica.wait_for("sweep_interrupted")["tick"]
    );
    shop.assert_drained(600);
    assert_eq!(replica.events("order_closed").len(), 600);
}

fn a_bad_config_leaves_the_old_one_running(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(EVERY_SECOND);
    let (replica, good) =
        (shop.replica("a"), std::fs::read_to_string(shop.path("lapsed.toml")).unwrap());
    replica.wait_for("sweep_finished");

    for (place, (config, error)) in [
        ("[close".into(), "not valid TOML"),
        (format!("close.after = '2'\n{good}"), "close.after: 2 has no unit"),
        (format!("shop = {{ preset = 'sample', orders.key = 'di' }}\n{good}"), "has no column di"),
        (format!("lock.url = 'redis://127.0.0.1:{}'\n{good}", free_port()), "lock: Redis at"),
        (format!("database.url = 'mysql://127.0.0.1:{}/shop'", free_port()), "cannot reach"),
    ]
    .into_iter()
    .enumerate()
    {
        std::fs::write(shop.path("lapsed.toml"), config).unwrap();
        replica.signal(Signal::HUP);
        assert_has(
            replica.wait_for_nth(place + 1, "reload_failed")["error"].as_str().unwrap(),
            &[error],
        );
    }
    shop.order(2, "3h", &[(1, 1)]);
    eventually("the old config closes an order", || shop.stock(1) == 11);
    assert!(
        replica.events("config_reloaded").is_empty() && replica.events("sweep_failed").is_empty()
    );
}

#[test]
fn an_outage_of_redis_blocks_only_a_reload_that_makes_it_worse() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.configure(&format!("{EVERY_SECOND}[lock]\nurl = 'redis://127.0.0.1:{}'", free_port()));
    let replica = shop.replica("a");
    replica.wait_for("lock_unreachable");

    shop.configure("close.after = '1h'");
    reload(&replica);
    shop.configure("lock.fallback = 'database'");
    reload(&replica);
    replica.wait_for("order_closed");
    shop.configure("lock.fallback = 'none'");
    replica.signal(Signal::HUP);
    assert_has(replica.wait_for("reload_failed")["error"].as_str().unwrap(), &["lock: Redis at"]);
}

#[test]
fn a_reload_adds_and_removes_jobs_and_moves_the_services() {
    let (shop, webhook, port) =
        (Shop::sample(Engine::Postgres), Endpoint::new(|_| ()), free_port());
    shop.product(1, 0);
    let buyers = |buyers: &str| {
        shop.configure(&format!(
            r#"{EVERY_SECOND}[jobs.buyer]
            shards.id = {buyers}
            shop = {{ preset = 'sample', orders.unpaid = "status = 'unpaid' AND buyer_id = {{shard.id}}" }}"#
        ))
    };
    buyers("[1, 2]");
    shop.configure("metrics.listen = '127.0.0.1:0'");
    let replica = shop.replica("a");
    replica.wait_for_nth(2, "sweep_finished");

    buyers("[2, 3]");
    shop.configure(&format!(
        "metrics.listen = '127.0.0.1:{port}'\n{}",
        webhook.config("jobs.buyer.webhook")
    ));
    reload(&replica);
    eventually("the removed job has ended", || {
        shop.run("SELECT orders_table FROM lapsed_replicas ORDER BY 1")
            == "job:buyer/2, job:buyer/3"
    });
    (1..=3).for_each(|id| shop.order(id, "3h", &[(1, 1)]));
    eventually("both jobs have told the webhook", || webhook.requests().len() == 2);
    assert_eq!(shop.statuses(), "unpaid, closed, closed");
    let (_, metrics) = request(port, "GET", "/metrics").unwrap();
    assert!(
        metrics.contains(r#"{lapsed_job="buyer/3"}"#) && !metrics.contains("buyer/1"),
        "{metrics}"
    );

    shop.configure("log.level = 'warn'");
    replica.signal(Signal::HUP);
    shop.run("UPDATE sample_orders SET status = 'unpaid' WHERE id = 2");
    replica.wait_for("order_reopened");
    assert_eq!(replica.events("config_reloaded").len(), 1, "which is logged at the level info");
}
