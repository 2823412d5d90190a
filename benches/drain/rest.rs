//! What a replica costs with nothing to do, and how soon it acts when there is something.

use std::thread::sleep;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};

use crate::quantile;
use crate::support::database::Server;
use crate::support::eventually;
use crate::support::lapsed::Replica;
use crate::support::redis::Node;
use crate::support::shop::{EVERY_SECOND, Shop, ago};
use crate::workload::{megabytes, settle};

const TICKS: usize = 30;

fn with_redis(shop: Shop) -> (Shop, Node) {
    let redis = Node::new();
    shop.configure(&format!("lock.url = '{}'", redis.url()));
    (shop, redis)
}

/// It has the index that `check` suggests, and ticks at every other second, from `second` on. Two
/// such shops tick in turns, so that a slow moment of the machine falls on both.
pub fn with_paid_orders(shop: Shop, paid: u32, second: u32) -> (Shop, Node) {
    let (shop, redis) = with_redis(shop);
    let placed = ago("1d").format("%F %T");
    shop.drop_scan_index();
    shop.insert(
        "sample_orders",
        (1..=paid).map(|id| format!("{id}, {id}, 'paid', '{placed}', NULL")),
    );
    let advice = shop.lapsed("check").stdout;
    shop.run(advice[advice.find("CREATE INDEX").unwrap()..].lines().next().unwrap());
    shop.configure(&format!("schedule.cron = '{second}/2 * * * * *'"));
    settle(&shop);
    (shop, redis)
}

/// The milliseconds from taking the lock to freeing it, for each tick but the first.
pub fn tick_times(replica: &Replica) -> Vec<f64> {
    let times = |name| {
        let events = replica.events(name).into_iter().skip(1);
        events.map(|event| event["timestamp"].as_str().unwrap().parse::<DateTime<Utc>>().unwrap())
    };
    let held = times("lock_acquired").zip(times("lock_released"));
    held.map(|(from, to)| (to - from).as_seconds_f64() * 1000.0).collect()
}

pub fn empty_ticks(server: &Server) {
    let shops = [(200_000, 0), (2_000_000, 1)]
        .map(|(paid, second)| (paid, with_paid_orders(Shop::on(server), paid, second)));
    for (paid, replica) in shops.each_ref().map(|(paid, (shop, _))| (paid, shop.replica("a"))) {
        replica.wait_for_nth(TICKS + 1, "lock_released");
        let held = tick_times(&replica);
        println!(
            "  an empty tick over {paid} paid orders: median {:.0} ms, mean {:.1} ms",
            quantile(&held, 0.5),
            held.iter().sum::<f64>() / held.len() as f64
        );
    }
}

/// For one whole minute, so with one tick.
pub fn idle_replica(server: &Server) {
    let (shop, _redis) = with_redis(Shop::on(server));
    let replica = shop.replica("a");
    replica.wait_for("lock_released");
    let cpu_seconds = || -> f64 {
        let threads = std::fs::read_dir(format!("/proc/{}/task", replica.pid())).unwrap().flatten();
        let stats = threads
            .filter_map(|thread| std::fs::read_to_string(thread.path().join("schedstat")).ok());
        stats.map(|stat| stat.split(' ').next().unwrap().parse::<f64>().unwrap() / 1e9).sum()
    };
    let before = cpu_seconds();
    sleep(Duration::from_mins(1));
    println!(
        "  an idle replica: {:.1} MB, {:.3} % of a core",
        megabytes(replica.pid(), "VmRSS").unwrap(),
        (cpu_seconds() - before) / 0.6
    );
}

pub fn lag_behind_the_deadline(server: &Server) {
    let (shop, _redis) = with_redis(Shop::on(server));
    shop.product(1, 0);
    shop.configure(&format!("{EVERY_SECOND}[close]\nafter = '1s'"));
    let _replicas = shop.three_replicas();
    let lags = (1..=12).map(|order| {
        sleep(Duration::from_millis(order * 83));
        let (deadline, placed) = (Instant::now() + Duration::from_secs(1), Utc::now().format("%F %T%.3f"));
        shop.run(&format!("INSERT INTO sample_order_items VALUES ({order}, 1, 1); INSERT INTO sample_orders VALUES ({order}, 1, 'unpaid', '{placed}', NULL)"));
        eventually("the stock is back", || shop.stock(1) == order as i64);
        deadline.elapsed().as_secs_f64()
    });
    println!(
        "  at a tick a second, stock is back at most {:.2} s after the deadline",
        lags.fold(0.0, f64::max)
    );
}
