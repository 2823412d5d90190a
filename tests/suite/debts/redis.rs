//! Stock that is counted in Redis.

use super::{REDIS_STOCK, owed};
use crate::support::database::Engine;
use crate::support::eventually;
use crate::support::redis::{Cluster, Node, Sentinels, urls};
use crate::support::shop::{EVERY_SECOND, Shop};

/// The usual shop, whose stock is counted in Redis too. `servers` are the keys of `[redis]`.
fn usual(servers: &str) -> Shop {
    let shop = Shop::usual(Engine::Sqlite);
    shop.configure(&format!("[redis]\n{servers}\n{REDIS_STOCK}"));
    shop
}

fn on(redis: &Node) -> Shop {
    usual(&format!("url = '{}'", redis.url()))
}

#[test]
fn keys_and_fields_get_their_stock_and_one_that_is_gone_stays_gone() {
    let (shop, redis) = (Shop::usual(Engine::Sqlite), Node::new());
    shop.order(2, "3h", &[(1, 1), (2, 5)]);
    shop.product(2, 0);
    redis.tell("SET stock:1 8 EX 1000");
    redis.tell("HSET sale 2 0");
    let by_field = "[[shop.redis_stock]]\nkey = 'sale'\nfield = '{item}'\nitem = 'product_id'";
    shop.configure(&format!("lock.url = '{}'\n{REDIS_STOCK}{by_field}", redis.url()));
    shop.lapsed("check").exits(0).says(&["shop.redis_stock[1] is reachable"]);
    shop.lapsed("rehearse 2")
        .exits(0)
        .says(&["What would be owed", "finds no stock for 2 in stock:{item}"]);
    assert_eq!(redis.ask::<usize>("DBSIZE"), 2);

    assert_eq!(shop.sweep().orders("product_missing"), ["1", "2"]);
    assert_eq!(redis.ask::<Vec<Option<u32>>>("MGET stock:1 stock:2"), [Some(11), None]);
    assert_eq!(redis.ask::<Vec<u32>>("HGETALL sale"), [2, 5]);
    assert!(redis.ask::<i64>("TTL stock:1") > 0);
    assert_eq!(redis.ask::<Vec<String>>("KEYS stock:*"), ["stock:1"]);
    assert_eq!(redis.ask::<i64>("TTL lapsed:receipts:{stock:1}"), -1);
    assert_eq!((shop.stock(1), owed(&shop)), (11, 0));
}

#[test]
fn an_undo_skips_its_orders_and_cancels_no_debt() {
    let redis = Node::new();
    let shop = on(&redis);
    let undo = || {
        shop.lapsed("undo --since 1h")
            .exits(0)
            .says(&["1 skipped", "in another database or in Redis"]);
        assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("closed", 10));
    };
    redis.tell("SET stock:1 many");
    shop.lapsed("sweep").exits(1);
    undo();
    assert_eq!(owed(&shop), 1);

    redis.tell("SET stock:1 8");
    undo();
    shop.sweep();
    undo();
    assert_eq!((redis.ask::<u32>("GET stock:1"), owed(&shop)), (10, 0));
}

#[test]
fn a_key_that_holds_no_count_stays_owed_and_holds_up_no_other() {
    let redis = Node::new();
    let shop = on(&redis);
    redis.tell("MSET stock:1 many stock:3 0");
    redis.tell("LPUSH stock:2 unit");
    for order in 2..=3 {
        shop.order(order, "3h", &[(1, 1), (2, 1), (3, 1)]);
        shop.lapsed("sweep").exits(1).says(&["restock_failed", "must be a whole number"]);
    }
    assert_eq!((redis.ask::<u32>("GET stock:3"), owed(&shop)), (2, 2));

    redis.tell("MSET stock:1 0 stock:2 0");
    shop.sweep();
    assert_eq!(redis.ask::<Vec<u32>>("MGET stock:1 stock:2 stock:3"), [4, 2, 2]);
}

#[test]
fn a_user_who_may_not_write_the_receipt_adds_nothing() {
    let redis = Node::with("user shop on >secret ~* +@all -hset");
    let shop = usual(&format!("url = '{}'\nusername = 'shop'\npassword = 'secret'", redis.url()));
    redis.tell("SET stock:1 8");
    shop.lapsed("sweep").exits(1).says(&["restock_failed"]).never_says("secret");
    assert_eq!(redis.ask::<u32>("GET stock:1"), 8);
    shop.lapsed("check").exits(78).says(&["shop.redis_stock[0]", "HSET on lapsed:receipts:"]);

    redis.tell("ACL SETUSER shop +hset resetkeys ~stock:*");
    shop.lapsed("check").exits(78).says(&["shop.redis_stock[0]"]);
    for read in ["hget", "exists"] {
        redis.tell(&format!("ACL SETUSER shop ~lapsed:receipts:* +@all -{read}"));
        shop.lapsed("check").exits(78).says(&["shop.redis_stock[0]"]);
    }
    redis.tell("ACL SETUSER shop +@all");
    shop.sweep();
    assert_eq!(redis.ask::<u32>("GET stock:1"), 10);
}

#[test]
fn a_fraction_fails_its_order() {
    let redis = Node::new();
    let shop = on(&redis);
    shop.run("UPDATE sample_order_items SET quantity = 1.5");
    shop.lapsed("sweep").exits(1).says(&["order_failed", "Redis counts in whole numbers"]);
    assert_eq!(shop.statuses(), "unpaid");
}

#[test]
fn springs_names_are_found() {
    let redis = Node::new();
    let shop = usual(&format!("url = '{}'\nkey_format = 'jdk'", redis.url()));
    let (name, connection) = (b"\xac\xed\x00\x05t\x00\x07stock:1", &mut redis.connect().unwrap());
    redis::cmd("SET").arg(name).arg(8).exec(connection).unwrap();
    shop.sweep();
    assert_eq!(redis::cmd("GET").arg(name).query(connection), Ok(10));
}

#[test]
fn payments_follow_a_failover_behind_sentinels() {
    let mut redis = Sentinels::new(1);
    let shop = usual(&format!("sentinel = 'shop'\nurls = {:?}", urls(&redis.sentinels)));
    redis.master().tell("SET stock:1 8");
    shop.configure(EVERY_SECOND);
    let _replica = shop.replica("a");
    let is_everywhere = |redis: &Sentinels, units| {
        redis.servers.iter().all(|server| server.try_ask::<u32>("GET stock:1").ok() == Some(units))
    };
    eventually("the stock is back", || is_everywhere(&redis, 10));

    redis.master().process.kill();
    shop.order(2, "3h", &[(1, 5)]);
    eventually("the new master has the stock", || {
        redis.master().try_ask::<u32>("GET stock:1").ok() == Some(15)
    });
}

#[test]
fn a_cluster_takes_stock_on_every_node_that_is_up() {
    let mut cluster = Cluster::new("stock:1");
    let shop = Shop::sample(Engine::Sqlite);
    shop.backlog(100);
    let tagged = REDIS_STOCK.replace("stock:{item}", "sale:{{item}}:left");
    shop.configure(&format!(
        "[redis]\ncluster = true\nurls = {:?}\n{REDIS_STOCK}{tagged}",
        urls(&cluster.nodes)
    ));
    let keys = Vec::from_iter(
        (1..=10).flat_map(|id| [format!("stock:{id}"), format!("sale:{{{id}}}:left")]),
    );
    let ask = |nodes: &[Node], line: String| {
        nodes.iter().find_map(|node| node.try_ask::<u32>(&line).ok())
    };
    keys.iter().for_each(|key| assert_eq!(ask(&cluster.nodes, format!("INCRBY {key} 0")), Some(0)));
    shop.lapsed("sweep --limit 50").exits(0);
    assert!(keys.iter().all(|key| ask(&cluster.nodes, format!("GET {key}")) == Some(10)));

    let away = (cluster.owner + 1) % 3;
    cluster.nodes.iter().for_each(|node| node.tell("CONFIG SET cluster-require-full-coverage no"));
    cluster.nodes[away].tell("SAVE");
    cluster.nodes[away].process.kill();
    shop.lapsed("sweep").exits(1).says(&["restock_failed"]);
    assert_eq!(ask(&cluster.nodes, "GET stock:1".into()), Some(20));

    cluster.nodes[away].start();
    eventually("all is paid", || shop.lapsed("sweep").code == 0);
    assert!(keys.iter().all(|key| ask(&cluster.nodes, format!("GET {key}")) == Some(20)));
}

#[test]
fn a_count_that_would_overflow_stays_owed() {
    let redis = Node::new();
    let shop = on(&redis);
    redis.tell(&format!("SET stock:1 {}", i64::MAX - 1));
    shop.lapsed("sweep").exits(1).says(&["restock_failed"]);
    redis.tell("SET stock:1 0");
    shop.sweep();
    assert_eq!(redis.ask::<u32>("GET stock:1"), 2);
}
