//! What many jobs cost: a tick over the most that a config may have, and a backlog in 64 shards.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use serde_json::Value;

use crate::quantile;
use crate::support::database::{Server, Setup};
use crate::support::eventually;
use crate::support::lapsed::{Replica, events};
use crate::support::redis::Node;
use crate::support::shards::{MAPPING, across};
use crate::support::shop::{ONE_TICK, Shop};
use crate::workload::megabytes;

const MOST_JOBS: u32 = 1024;
const PERIOD: Duration = Duration::from_secs(15);
/// They span over a minute, so that some have the upkeep of the `lapsed_*` tables in them.
const TICKS: u32 = 6;

pub fn empty_ticks(server: &Server) {
    let (shop, redis) = (Shop::on(server), Node::new());
    shop.add_shards(MOST_JOBS, 0);
    shop.configure(MAPPING);
    shop.configure(&format!(
        "jobs.orders.shards.n = '0..{}'\nlock.url = '{}'\nschedule.cron = '*/{} * * * * *'",
        MOST_JOBS - 1,
        redis.url(),
        PERIOD.as_secs()
    ));
    shop.lapsed("migrate").exits(0);

    let (started, mut replicas) = (Instant::now(), vec![shop.replica("a")]);
    replicas[0].wait_for_nth(MOST_JOBS as usize, "sweep_finished");
    println!(
        "  {MOST_JOBS} shards: {:.1} s from a replica's start to the end of its first tick",
        started.elapsed().as_secs_f64()
    );
    for more in [&[][..], &["b", "c"]] {
        replicas.extend(more.iter().map(|name| shop.replica(name)));
        let running = (replicas.len() * MOST_JOBS as usize).to_string();
        eventually("every replica runs every job", || {
            shop.run("SELECT COUNT(*) FROM lapsed_replicas") == running
        });
        let seconds = time_ticks(&replicas);
        println!(
            "  an empty tick over them with {} running: {seconds:.2?} s; {:.1} MB",
            replicas.len(),
            peak_megabytes(&replicas)
        );
    }
    replicas.iter_mut().for_each(Replica::stop);
}

/// The seconds from each of the next ticks' instants until the last job has finished that tick.
fn time_ticks(replicas: &[Replica]) -> Vec<f64> {
    let time = |value: &Value| value.as_str().unwrap().parse::<DateTime<Utc>>().unwrap();
    let since = Utc::now();
    std::thread::sleep(PERIOD * (TICKS + 1));
    let mut ticks = BTreeMap::<_, Vec<_>>::new();
    for event in events(replicas, "sweep_finished") {
        let tick = time(&event["tick"]);
        ticks.entry(tick).or_default().push((time(&event["timestamp"]) - tick).as_seconds_f64());
    }
    let longest = |(_, delays): (_, &Vec<f64>)| {
        assert_eq!(delays.len(), MOST_JOBS as usize, "some jobs missed a tick");
        quantile(delays, 1.0)
    };
    ticks.range(since..).take(TICKS as usize).map(longest).collect()
}

/// The shards of a server all sell the same ten products, so every batch wants the same rows.
pub fn backlog_on_two_servers(like: &Server) {
    const ORDERS_EACH: u32 = 1000;
    let setup = Setup { is_durable: true, ..Setup::default() };
    let (servers, redis) = ([(); 2].map(|()| Server::new(like.engine, setup)), Node::new());
    let shops = across(&servers, 32, ORDERS_EACH);
    shops[0].configure(&format!("{ONE_TICK}[lock]\nurl = '{}'", redis.url()));
    shops[0].lapsed("migrate").exits(0);

    let (started, replicas) = (Instant::now(), shops[0].three_replicas());
    let finished = "SELECT COUNT(*) FROM lapsed_runs WHERE attempt = ''";
    while shops.iter().any(|shop| shop.run(finished) != "32") {
        std::thread::sleep(Duration::from_millis(50));
    }
    let seconds = started.elapsed().as_secs_f64();
    shops.iter().for_each(|shop| shop.assert_shards_drained(32, ORDERS_EACH));
    println!(
        "  {} orders in 64 shards on two servers: {seconds:.1} s; the replicas swept {:?} shards; {:.1} MB",
        64 * ORDERS_EACH,
        replicas.each_ref().map(|replica| replica.events("lock_acquired").len()),
        peak_megabytes(&replicas)
    );
}

fn peak_megabytes(replicas: &[Replica]) -> f64 {
    replicas.iter().map(|replica| megabytes(replica.pid(), "VmHWM").unwrap()).fold(0.0, f64::max)
}
