//! One unit a buyer.

use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;
use std::time::Duration;

use futures_util::future::join_all;
use lapsed::checkout::Sale;
use lapsed::lock::{Lock, Redis};

use super::checkout;
use crate::support::database::Engine;
use crate::support::endpoint::request;
use crate::support::process::{Process, free_port};
use crate::support::redis::Node;
use crate::support::shop::Shop;
use crate::support::{PATIENCE, wait};

on! { [mysql, postgres, sqlite]:
    each_outcome_is_distinct,
    the_sale_stays_exact_without_its_lock,
    two_thousand_buyers_through_three_processes,
    two_thousand_buyers_for_units_in_redis,
}

fn each_outcome_is_distinct(engine: Engine) {
    let (shop, redis) = (Shop::sample(engine), Node::new());
    shop.product(1, 1);
    let (till, lock) =
        (checkout(&shop), Lock::set_nx_px(Redis::new(&redis.url()).unwrap(), "sale"));
    let buy = |buyer, product| {
        wait(till.flash_sale(&lock, Duration::from_millis(100), buyer, product)).unwrap()
    };

    redis.tell("SET sale:1 another");
    assert_eq!(buy(7, 1), Sale::Busy);
    redis.tell("DEL sale:1");
    assert_eq!(
        [buy(7, 1), buy(7, 1)],
        [Sale::Bought { order: 1 }, Sale::AlreadyBought { order: 1 }]
    );
    assert_eq!([buy(8, 1), buy(8, 2)], [Sale::SoldOut, Sale::UnknownProduct]);

    shop.run("UPDATE sample_orders SET placed_at = {3h ago}");
    shop.sweep();
    assert_eq!(buy(7, 1), Sale::Bought { order: 2 });
}

fn the_sale_stays_exact_without_its_lock(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.product(1, 10);
    let lock =
        Lock::set_nx_px(Redis::new(&format!("redis://127.0.0.1:{}", free_port())).unwrap(), "sale");
    let tills = [checkout(&shop), checkout(&shop)];

    let sales =
        wait(join_all((0..80).map(|n| tills[n % 2].flash_sale(&lock, PATIENCE, n as i64 / 4, 1))));
    assert_eq!(
        sales
            .into_iter()
            .map(Result::unwrap)
            .filter(|sale| matches!(sale, Sale::Bought { .. }))
            .count(),
        10
    );
    assert_eq!(
        (
            shop.run("SELECT COUNT(*), COUNT(DISTINCT buyer_id) FROM sample_orders").as_str(),
            shop.stock(1)
        ),
        ("10 10", 0)
    );
}

fn two_thousand_buyers_through_three_processes(engine: Engine) {
    half_of_the_winners_pay(&Shop::empty(engine), &Node::new(), "");
}

fn two_thousand_buyers_for_units_in_redis(engine: Engine) {
    let (shop, redis) = (Shop::empty(engine), Node::new());
    let example: toml::Table = include_str!("../../../config/flash-sale.toml").parse().unwrap();
    shop.configure(&format!("redis.url = '{}'\nshop = {}", redis.url(), example["shop"]));
    half_of_the_winners_pay(&shop, &redis, " --stock-in-redis");
    assert_eq!((redis.ask::<u32>("GET flash-sale:stock:1"), shop.stock(1)), (50, 50));
}

fn half_of_the_winners_pay(shop: &Shop, redis: &Node, flags: &str) {
    let example = Path::new(env!("CARGO_BIN_EXE_lapsed")).with_file_name("examples/flash_sale");
    assert!(example.exists(), "run cargo build --examples");
    let services = [(); 3].map(|()| {
        let (mut service, port) = (Process::new(), free_port());
        service.set_line(
            &example,
            &format!(
                "--database {} --redis {} --port {port} --stock 100{flags}",
                shop.url,
                redis.url()
            ),
        );
        service.start(|| request(port, "GET", "/stock").is_ok());
        (service, port)
    });
    let ports = services.each_ref().map(|(_, port)| *port);

    // A buyer's two tries are next to each other, and so race through two processes.
    let next = AtomicUsize::new(0);
    let shopper = || {
        let tries = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed))
            .take_while(|n| *n < 4000);
        tries
            .map(|n| request(ports[n % 3], "POST", &format!("/buy/{}", n / 2)).unwrap())
            .collect::<Vec<_>>()
    };
    let replies = thread::scope(|scope| {
        [(); 24].map(|()| scope.spawn(shopper)).map(|shopper| shopper.join().unwrap()).concat()
    });
    assert!(replies.iter().all(|(status, _)| [200, 409, 410, 429].contains(status)));
    let orders: Vec<_> =
        replies.iter().filter_map(|(_, body)| body.trim().strip_prefix("bought: order ")).collect();
    assert_eq!(orders.len(), 100);
    assert_eq!(
        (
            shop.run("SELECT COUNT(*), COUNT(DISTINCT buyer_id) FROM sample_orders").as_str(),
            shop.stock(1)
        ),
        ("100 100", 0)
    );

    let pay = |order| request(ports[0], "POST", &format!("/pay/{order}")).unwrap().0;
    assert!(orders[..50].iter().all(|order| pay(order) == 200));
    shop.run("UPDATE sample_orders SET placed_at = {3h ago}");
    assert_eq!(shop.sweep().counts(), [50, 0, 0]);
    assert_eq!(
        (request(ports[1], "GET", "/stock").unwrap().1.as_str(), pay(&orders[99])),
        ("50\n", 410)
    );
}
