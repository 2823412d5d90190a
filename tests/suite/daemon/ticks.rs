//! One sweep a tick, whichever replica makes it, and whatever becomes of that one.

use std::collections::HashSet;

use chrono::{DateTime, Utc};
use rustix::process::Signal;

use super::shop_with_redis;
use crate::support::database::Engine;
use crate::support::eventually;
use crate::support::lapsed::{Replica, counts, events};
use crate::support::process::{fake_clock, signal};
use crate::support::proxy::Fate;
use crate::support::shop::{EVERY_SECOND, LOCK_KEY, ONE_TICK, Shop};

on! { [mysql, postgres, sqlite]:
    three_replicas_sweep_each_tick_once,
    a_winner_that_is_killed_is_replaced_within_the_tick,
    a_signal_stops_the_sweep_and_frees_the_lock,
    replicas_of_one_name_on_the_database_lock_still_have_one_winner,
    an_order_that_always_fails_is_tried_ever_more_rarely,
}
on! { [mysql, postgres]:
    replicas_go_by_the_databases_clock,
    a_signal_lets_the_batch_in_hand_commit,
    a_frozen_winner_frees_its_rows_and_spares_the_next_holder,
    a_signal_ends_a_replica_whose_database_is_silent,
}

/// The ticks that were logged as finished, each of which must be there once.
fn finished_ticks(replicas: &[Replica]) -> Vec<DateTime<Utc>> {
    let mut ticks: Vec<_> = events(replicas, "sweep_finished")
        .iter()
        .map(|event| event["tick"].as_str().unwrap().parse().unwrap())
        .collect();
    ticks.sort();
    assert!(ticks.is_sorted_by(|a, b| a < b), "{ticks:?}");
    ticks
}

fn three_replicas_sweep_each_tick_once(engine: Engine) {
    let (shop, _redis) = shop_with_redis(engine, 1000, EVERY_SECOND);
    shop.order(2000, "1h", &[(1, 5)]);
    shop.order(2001, "3h", &[(1, 5)]);
    shop.run("UPDATE sample_orders SET status = 'paid' WHERE id = 2001");
    let others = || {
        shop.run("SELECT * FROM sample_orders WHERE id IN (2000, 2001) ORDER BY id")
            + &shop.run("SELECT * FROM sample_order_items ORDER BY 1, 2")
    };
    let before = others();

    let mut replicas = shop.three_replicas();
    eventually("three ticks are finished", || finished_ticks(&replicas).len() >= 3);
    shop.order(1001, "3h", &[(2, 1)]);
    eventually("the new order is closed", || events(&replicas, "order_closed").len() == 1001);
    replicas.iter_mut().for_each(Replica::stop);

    shop.assert_drained(1001);
    let closed: HashSet<_> =
        events(&replicas, "order_closed").iter().map(|event| event["order"].to_string()).collect();
    assert_eq!((closed.len(), events(&replicas, "order_closed").len()), (1001, 1001));
    assert_eq!(
        shop.run("SELECT COUNT(*) FROM lapsed_runs WHERE attempt = ''"),
        finished_ticks(&replicas).len().to_string()
    );
    shop.run("DELETE FROM sample_order_items WHERE order_id = 1001");
    assert_eq!(others(), before);
    assert_eq!(replicas[0].wait_for("started")["mode"], "set-nx-px");
}

/// At an order a second, the first replica cannot finish by itself.
fn a_winner_that_is_killed_is_replaced_within_the_tick(engine: Engine) {
    let (shop, _redis) = shop_with_redis(engine, 600, &format!("{ONE_TICK}[lock]\nttl = '5s'"));
    let mut doomed = Replica::start(shop.command(&["run"]).env("LAPSED__CLOSE__MAX_RATE", "1"));
    doomed.wait_for("order_closed");
    let others = [shop.replica("b"), shop.replica("c")];
    others.iter().for_each(|replica| drop(replica.wait_for("lock_busy")));

    doomed.signal(Signal::KILL);
    assert_eq!(doomed.wait_for_exit(), None);
    eventually("another finishes the tick", || finished_ticks(&others).len() == 1);
    assert!((1..600).contains(&events(&others, "order_closed").len()));
    shop.assert_drained(600);
    assert_eq!(events(&others, "lock_busy").len(), 2, "once a tick");
}

fn a_signal_lets_the_batch_in_hand_commit(engine: Engine) {
    let (shop, redis) = shop_with_redis(
        engine,
        20,
        &format!("{ONE_TICK}[close]\nbatch_size = 5\nmax_rate = 50\n[lock]\nttl = '1h'"),
    );
    let (proxy, (tell, pid)) = (shop.behind_proxy(), std::sync::mpsc::channel());
    proxy.trap.arm(engine.begin_marker(), 1, move |_| {
        signal(pid.recv().unwrap(), Signal::TERM);
        Fate::Passes
    });
    let mut replica = shop.replica("a");
    tell.send(replica.pid()).unwrap();

    assert_eq!(replica.wait_for_exit(), Some(0));
    assert_eq!((replica.events("order_closed").len(), redis.ask::<u32>("DBSIZE")), (5, 0));
    shop.assert_drained(5);
}

/// At an order a second, the sweep cannot finish by itself.
fn a_signal_stops_the_sweep_and_frees_the_lock(engine: Engine) {
    let (shop, redis) = shop_with_redis(
        engine,
        2000,
        &format!("{ONE_TICK}[close]\nmax_rate = 1\n[lock]\nttl = '1h'"),
    );
    let mut logged = 0;
    for (signal, name) in [(Signal::TERM, "SIGTERM"), (Signal::INT, "SIGINT")] {
        let mut replica = shop.replica("a");
        replica.wait_for("order_closed");
        replica.signal(signal);

        assert_eq!(replica.wait_for_exit(), Some(0));
        assert_eq!(replica.wait_for("stopped")["reason"], name);
        assert_eq!((replica.events("sweep_interrupted").len(), redis.ask::<u32>("DBSIZE")), (1, 0));
        logged += replica.events("order_closed").len() as u32;
        shop.assert_drained(logged);
    }
}

/// It would otherwise wait an hour for the answer.
fn a_signal_ends_a_replica_whose_database_is_silent(engine: Engine) {
    let (shop, redis) = shop_with_redis(engine, 10, "lock.ttl = '1h'\ndatabase.timeout = '1h'");
    let proxy = shop.behind_proxy();
    proxy.trap.arm(engine.commit_marker(), 0, |_| Fate::BlackHoled);
    let mut replica = shop.replica("a");
    proxy.trap.wait();

    replica.stop();
    assert_eq!((redis.ask::<u32>("DBSIZE"), shop.count("closed")), (0, 0));
}

fn replicas_of_one_name_on_the_database_lock_still_have_one_winner(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.backlog(400);
    shop.configure(&format!("{ONE_TICK}[close]\nmax_rate = 200"));

    let replicas = [shop.replica("twin"), shop.replica("twin")];
    eventually("the tick is finished", || finished_ticks(&replicas).len() == 1);
    assert_eq!(counts(&events(&replicas, "sweep_finished")[0]), [400, 0, 0]);
}

fn replicas_go_by_the_databases_clock(engine: Engine) {
    let (shop, _redis) = shop_with_redis(engine, 1, EVERY_SECOND);
    shop.order(2, "110m", &[]);
    let start = |offset: &str| {
        std::fs::write(shop.path(offset), offset).unwrap();
        Replica::start(shop.command(&["run"]).envs(fake_clock(&shop.path(offset))))
    };

    for offsets in [&["+0", "+2", "-2"][..], &["+18000"], &["-18000"]] {
        let replicas: Vec<_> = offsets.iter().map(|offset| start(offset)).collect();
        eventually("three ticks are finished", || finished_ticks(&replicas).len() >= 3);
        assert!(
            finished_ticks(&replicas)
                .iter()
                .all(|tick| (0..600).contains(&(Utc::now() - tick).num_seconds()))
        );
        assert_eq!(
            shop.run(
                "SELECT COUNT(*) FROM lapsed_runs WHERE outcome = 'finished' AND attempt <> ''"
            ),
            "0"
        );
        shop.run("UPDATE sample_orders SET placed_at = {110m ago} WHERE id = 2");
    }
    assert_eq!(shop.statuses(), "closed, unpaid");
}

fn a_frozen_winner_frees_its_rows_and_spares_the_next_holder(engine: Engine) {
    let (shop, redis) = shop_with_redis(engine, 100, ONE_TICK);
    let proxy = shop.behind_proxy();
    let (tell, pid) = std::sync::mpsc::channel();
    proxy.trap.arm(engine.commit_marker(), 0, move |_| {
        signal(pid.recv().unwrap(), Signal::STOP);
        Fate::BlackHoled
    });
    shop.configure("database.timeout = '2s'");
    let frozen = shop.replica("frozen");
    tell.send(frozen.pid()).unwrap();
    proxy.trap.wait();

    let patience = engine.pick("SET innodb_lock_wait_timeout = 60", "SET lock_timeout = '60s'", "");
    shop.run(&format!("{patience}; UPDATE sample_products SET name = 'sold' WHERE id = 1"));
    shop.configure("close.max_rate = 1\nlock.ttl = '1h'");
    let next = shop.replica("next");
    next.wait_for("order_closed");
    let token: String = redis.ask(&format!("GET {LOCK_KEY}"));

    frozen.signal(Signal::CONT);
    frozen.wait_for("lock_lost");
    assert_eq!(redis.ask::<String>(&format!("GET {LOCK_KEY}")), token);
    assert!(frozen.events("order_closed").is_empty());
}

fn an_order_that_always_fails_is_tried_ever_more_rarely(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.refuse_updates("NEW.id = 1");
    // A manual sweep ignores the backoff, but sets it as a tick of every minute would.
    for (attempts, shortest, longest) in
        [(1, 22_500, 30_000), (2, 75_000, 90_000), (3, 180_000, 210_000)]
    {
        let before = Utc::now().timestamp_millis();
        shop.lapsed("sweep").exits(1);
        let retry_at =
            shop.run(&format!("SELECT retry_at FROM lapsed_holds WHERE attempts = {attempts}"));
        let range = before + shortest..=Utc::now().timestamp_millis() + longest;
        assert!(range.contains(&retry_at.parse().unwrap()));
    }

    shop.configure(ONE_TICK);
    for (retry_at, expected) in [("retry_at + 3600000", [0, 0, 1]), ("0", [0, 1, 0])] {
        shop.run(&format!(
            "UPDATE lapsed_holds SET retry_at = {retry_at}; DELETE FROM lapsed_runs"
        ));
        assert_eq!(counts(&shop.replica("a").wait_for("sweep_finished")), expected);
    }
}
