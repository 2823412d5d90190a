//! Real `lapsed run` processes.

mod clock;
mod metrics;
mod outages;
mod reload;
mod replicas;
mod retention;
mod systemd;
mod takeover;
mod ticks;

use crate::support::database::Engine;
use crate::support::redis::Node;
use crate::support::shop::Shop;

/// A backlog, and a Redis lock that soon expires.
fn shop_with_redis(engine: Engine, orders: u32, config: &str) -> (Shop, Node) {
    let (shop, redis) = (Shop::sample(engine), Node::new());
    shop.backlog(orders);
    shop.configure(&format!("lock = {{ url = '{}', ttl = '2s' }}", redis.url()));
    shop.configure(config);
    (shop, redis)
}
