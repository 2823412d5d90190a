//! Shards over several servers and replicas.

use std::collections::HashSet;

use rustix::process::Signal;

use crate::support::database::{Engine, Server, Setup};
use crate::support::endpoint::Endpoint;
use crate::support::lapsed::{Replica, events};
use crate::support::redis::Node;
use crate::support::shards::{MAPPING, across};
use crate::support::shop::{EVERY_SECOND, LOCK_KEY, ONE_TICK, PASSWORD, Shop};
use crate::support::{assert_has, eventually};

on! { [mysql, postgres]:
    three_replicas_share_64_shards_and_outlive_one_of_them,
    a_dropped_table_and_a_frozen_server_stop_no_other_shard,
    more_databases_than_connections_take_turns,
}
on! { [mysql, postgres, sqlite]: run_ends_only_if_every_job_is_wrong }

fn two_servers(engine: Engine) -> [Server; 2] {
    [(); 2].map(|()| Server::new(engine, Setup::default()))
}

/// The server itself refuses this user more sessions than that.
fn add_user(shop: &Shop, user: &str, sessions: u32) {
    shop.run(&shop.engine.pick(
        format!("CREATE USER {user} IDENTIFIED BY '{PASSWORD}' WITH MAX_USER_CONNECTIONS {sessions}; GRANT ALL ON *.* TO {user}"),
        format!("CREATE USER {user} PASSWORD '{PASSWORD}' CONNECTION LIMIT {sessions} IN ROLE postgres"),
        String::new(),
    ));
}

#[track_caller]
fn assert_nothing_failed(replicas: &[Replica]) {
    for name in ["sweep_failed", "webhook_failed", "lock_unreachable", "order_failed"] {
        assert_eq!(events(replicas, name).first(), None);
    }
}

/// At the set rate, no replica is done with its first shards before the others have theirs.
fn three_replicas_share_64_shards_and_outlive_one_of_them(engine: Engine) {
    let (servers, redis, webhook) = (two_servers(engine), Node::new(), Endpoint::new(|_| ()));
    let shops = across(&servers, 32, 60);
    let shop = &shops[0];
    shop.lapsed("migrate").exits(0);
    shop.configure(&format!("{ONE_TICK}{}", webhook.config("jobs.orders.webhook")));
    shop.configure(&format!("lock.url = '{}'\njobs.orders.close.max_rate = 40", redis.url()));
    shop.configure(&format!("[database]\nconnections = 4\npassword = '{PASSWORD}'"));
    let users = ["a", "b", "c"];
    shops.iter().for_each(|shop| users.iter().for_each(|user| add_user(shop, user, 4)));
    let url = shop.url.replace(&servers[0].port.to_string(), "{shard.port}");
    let replicas = users.map(|name| {
        let url = url.replace(engine.pick("root@", "postgres@", ""), &format!("{name}@"));
        Replica::start(
            shop.command(&["run", "--replica", name])
                .env("LAPSED__JOBS__ORDERS__DATABASE__URL", url),
        )
    });

    replicas.iter().for_each(|replica| drop(replica.wait_for("sweep_finished")));
    replicas[0].signal(Signal::KILL);
    let finished = |shop: &Shop| {
        shop.run("SELECT COUNT(*), SUM(deferred) FROM lapsed_runs WHERE attempt = ''")
    };
    eventually("each shard has finished the tick", || {
        shops.iter().all(|shop| finished(shop).starts_with("32 "))
    });
    // All shards sell the same ten products, so a few orders may stay busy until the next pass.
    for shop in &shops {
        let open: u32 = (0..32).map(|n| shop.open_in_shard(n)).sum();
        assert_eq!(finished(shop), format!("32 {open}"));
    }
    if shops.iter().any(|shop| finished(shop) != "32 0") {
        eventually("a manual sweep has closed those", || shop.lapsed("sweep").code == 0);
    }
    for shop in &shops {
        shop.assert_shards_drained(32, 60);
        eventually("the webhook has all", || {
            shop.run("SELECT SUM(pending) FROM lapsed_closures") == "0"
        });
    }
    assert_nothing_failed(&replicas);
    let locks = events(&replicas, "lock_acquired");
    assert!(
        locks
            .iter()
            .all(|event| event["key"] == format!("{LOCK_KEY}:{}", event["job"].as_str().unwrap()))
    );
    let sent = webhook
        .requests()
        .into_iter()
        .flat_map(|body| body["data"]["orders"].as_array().unwrap().clone());
    assert_eq!(HashSet::<_>::from_iter(sent.map(|order| order["id"].to_string())).len(), 64 * 60);
}

/// With this timeout, a shard that waited for the frozen server would wait for an hour.
fn a_dropped_table_and_a_frozen_server_stop_no_other_shard(engine: Engine) {
    let servers = two_servers(engine);
    let [shop, frozen] = across(&servers, 8, 1);
    shop.configure(&format!("{EVERY_SECOND}[database]\ntimeout = '1h'\nconnections = 2"));
    let replica = shop.replica("a");
    let has_closed_all = |shop: &Shop, from| (from..8).all(|n| shop.open_in_shard(n) == 0);
    eventually("all is closed", || has_closed_all(&shop, 0) && has_closed_all(&frozen, 0));

    (0..8).for_each(|n| frozen.add_to_shard(n, 2..3));
    shop.run("DROP TABLE orders_0");
    servers[1].signal(Signal::STOP);
    for id in 2..5 {
        (1..8).for_each(|n| shop.add_to_shard(n, id..id + 1));
        eventually("the other shards close their orders", || has_closed_all(&shop, 1));
    }
    let failures = replica.events("sweep_failed");
    let own = failures
        .iter()
        .filter(|event| event["job"].as_str().unwrap().ends_with(&format!("/{}", servers[0].port)));
    assert_eq!(
        HashSet::from_iter(own.map(|event| event["job"].as_str().unwrap().to_owned())),
        HashSet::from([format!("orders/0/{}", servers[0].port)])
    );

    servers[1].signal(Signal::CONT);
    eventually("the other server's shards go on", || has_closed_all(&frozen, 0));
    replica.signal(Signal::HUP);
    replica.wait_for("config_reloaded");
}

/// The server may still count a session that has just been closed, hence the two to spare.
fn more_databases_than_connections_take_turns(engine: Engine) {
    let server = Server::new(engine, Setup::default());
    let shops = Vec::from_iter((0..12).map(|n| Shop::named(&server, &format!("mall_{n}"))));
    shops.iter().for_each(|shop| shop.backlog(20));
    add_user(&shops[0], "few", 5);
    let url = shops[0]
        .url
        .replace("mall_0", "mall_{shard.n}")
        .replace(engine.pick("root@", "postgres@", ""), "few@");
    shops[0].configure(&format!(
        "{ONE_TICK}[database]\nurl = '{url}'\npassword = '{PASSWORD}'\nconnections = 3
         [jobs.mall]\nshards.n = '0..11'\nshop.preset = 'sample'"
    ));

    let replica = shops[0].replica("a");
    replica.wait_for_nth(12, "sweep_finished");
    shops.iter().for_each(|shop| shop.assert_drained(20));
    assert_nothing_failed(&[replica]);
}

fn run_ends_only_if_every_job_is_wrong(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.configure(&format!("{EVERY_SECOND}{MAPPING}"));
    shop.configure("jobs.orders.shards.n = '0..2'");
    shop.lapsed("run").exits(78).says(&["every job is wrong", "has no table orders_"]);

    shop.add_shards(2, 5);
    let mut replica = shop.replica("a");
    let failure = replica.wait_for("sweep_failed");
    assert_has(
        &format!("{} {}", failure["job"], failure["error"]),
        &["orders/2", "has no table orders_2"],
    );
    replica.wait_for_nth(4, "sweep_finished");
    shop.assert_shards_drained(2, 5);
    replica.stop();
}
