//! `--job`, and the commands over many jobs.

use super::{by_job, tenants};
use crate::support::database::Engine;
use crate::support::eventually;
use crate::support::lapsed::Replica;
use crate::support::shards::MAPPING;
use crate::support::shop::{ONE_TICK, Shop};

on! { [mysql, postgres, sqlite]:
    a_limit_counts_for_all_the_jobs_together,
    shards_that_share_a_lock_key_are_swept_in_turn,
    explain_finds_an_order_wherever_it_is,
    an_order_is_swept_only_where_it_is_clear_which_is_meant,
    a_broken_shard_is_reported_beside_the_others,
}

fn sharded(engine: Engine, shards: u32, orders: u32) -> Shop {
    let shop = Shop::sample(engine);
    shop.add_shards(shards, orders);
    shop.configure(MAPPING);
    shop.configure(&format!("jobs.orders.shards.n = '0..{}'", shards - 1));
    shop
}

fn a_limit_counts_for_all_the_jobs_together(engine: Engine) {
    let (shop, shares) = (sharded(engine, 3, 4), "orders/0 4, orders/1 2, orders/2 0");

    assert_eq!(by_job(&shop.lapsed("sweep --dry-run --limit 6 --json").exits(0), "/due"), shares);
    assert_eq!(by_job(&shop.lapsed("sweep --limit 6 --json").exits(0), "/closed"), shares);
    shop.lapsed("sweep").exits(0).says(&["Closed 6 orders in 3 jobs"]);
    shop.assert_shards_drained(3, 4);
}

fn shards_that_share_a_lock_key_are_swept_in_turn(engine: Engine) {
    let shop = sharded(engine, 4, 20);
    shop.configure("jobs.orders.lock.key = 'JAVA'");

    shop.lapsed("sweep").exits(0);
    shop.assert_shards_drained(4, 20);
}

fn explain_finds_an_order_wherever_it_is(engine: Engine) {
    let shop = sharded(engine, 3, 1);
    shop.add_to_shard(2, 77..78);
    let state = || by_job(&shop.lapsed("explain 77 --json").exits(0), "/orders/0/state");

    assert_eq!(state(), "orders/2 due");
    shop.lapsed("explain 77").says(&["orders/2"]);
    shop.sweep();
    shop.run("DELETE FROM orders_2");
    assert_eq!(state(), "orders/2 deleted");
    shop.lapsed("explain 78").exits(1).says(&["none of the 3 jobs has an order"]);

    shop.run("DROP TABLE orders_0");
    let explained = shop.lapsed("explain 77 --json").exits(78);
    assert_eq!(by_job(&explained, "/orders/0/state"), "orders/0 null, orders/2 deleted");
}

fn an_order_is_swept_only_where_it_is_clear_which_is_meant(engine: Engine) {
    let shop = sharded(engine, 2, 1);
    shop.add_to_shard(1, 77..78);
    shop.lapsed("sweep --order 77").exits(2).says(&["--order needs --job"]);
    shop.lapsed("sweep --order 1 --job orders")
        .exits(1)
        .says(&["both orders/0 and orders/1", "--job"]);
    assert_eq!(
        by_job(&shop.lapsed("sweep --order 77 --job orders --json").exits(0), "/closed"),
        "orders/1 1"
    );
    shop.lapsed("sweep --order 1 --job orders/0").exits(0);
    assert_eq!([0, 1].map(|n| shop.open_in_shard(n)), [0, 1]);

    let shop = tenants::shop(engine);
    assert_eq!(
        by_job(&shop.lapsed("sweep --order 2 --job tenant --json").exits(0), "/closed"),
        "tenant/2 1"
    );
}

fn a_broken_shard_is_reported_beside_the_others(engine: Engine) {
    let shop = sharded(engine, 6, 2);
    shop.run("DROP TABLE orders_5");

    let swept = shop.lapsed("sweep --json").exits(78);
    assert_eq!(
        by_job(&swept, "/closed"),
        "orders/0 2, orders/1 2, orders/2 2, orders/3 2, orders/4 2, orders/5 null"
    );
    shop.assert_shards_drained(5, 2);
    shop.lapsed("check").exits(78).says(&[
        "has no table orders_5",
        "[orders/5]",
        "6 jobs: 1 error",
    ]);
    shop.lapsed("status").exits(78).says(&["6 jobs, 6 with a problem", "has no table orders_5"]);
    shop.lapsed("pause").exits(0);
    assert_eq!(shop.run("SELECT COUNT(*) FROM lapsed_pauses"), "6");
}

#[test]
fn status_names_a_replica_that_lacks_a_job() {
    let shop = sharded(Engine::Postgres, 5, 1);
    shop.configure(ONE_TICK);
    let _all = shop.replica("all");
    let _one = Replica::start(&mut shop.command(&["run", "--replica", "one", "--job", "orders/3"]));
    eventually("both have shown themselves", || {
        shop.lapsed("status").code == 0 && shop.run("SELECT COUNT(*) FROM lapsed_replicas") == "6"
    });

    shop.lapsed("status").exits(0).says(&[
        "5 jobs, 0 with a problem",
        "the replica one does not run this job",
        "[orders/0, orders/1, orders/2, orders/4]",
    ]);
}

#[test]
fn the_printed_migration_of_many_jobs_is_one_script() {
    let shop = sharded(Engine::Postgres, 5, 1);
    let script = shop.lapsed("migrate --print").exits(0).stdout;
    assert_eq!(script.matches("EXISTS lapsed_jobs").count(), 1);

    shop.run(&script);
    shop.lapsed("migrate").exits(0).says(&["all 5 jobs", "were already at version 2"]);
}
