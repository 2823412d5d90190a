//! Stock in a second database and in Redis. Both start at zero, and only count what returns.

use super::store::{ROWS, Units, number, values};
use crate::support::proxy::Proxy;
use crate::support::redis::Node;
use crate::support::session::Session;

pub struct Elsewhere {
    /// It keeps every write through a restart, as it must for its stock to be exact.
    pub redis: Node,
    pub redis_proxy: Proxy,
}

impl Elsewhere {
    pub fn create(warehouse: &mut Session) -> Self {
        warehouse.run(&format!(
            "CREATE TABLE shelves (sku BIGINT PRIMARY KEY, units BIGINT NOT NULL);
             INSERT INTO shelves VALUES {}",
            values((1..=ROWS).map(|sku| format!("{sku}, 0")))
        ));
        let redis = Node::with("appendonly yes\nappendfsync always");
        redis.tell(&(1..=ROWS).fold("MSET".into(), |line, item| format!("{line} stock:{item} 0")));
        Self { redis_proxy: Proxy::to(&redis.url()), redis }
    }

    /// Each replica has its own URL for the second database.
    pub fn config(&self, warehouse_url: &str) -> String {
        format!(
            "[[shop.stock]]
             database.url = '{warehouse_url}'
             table = 'shelves'
             key = 'sku'
             item = 'product_id'
             restore = 'units = units + {{quantity}}'
             [[shop.redis_stock]]
             key = 'stock:{{item}}'
             item = 'product_id'
             [redis]
             url = '{}'\n",
            self.redis_proxy.url
        )
    }

    /// What each place has got.
    pub fn returned(&self, warehouse: &mut Session) -> Vec<(&'static str, Units)> {
        let shelves = warehouse.run("SELECT sku, units FROM shelves");
        vec![
            (
                "the second database",
                shelves.iter().map(|row| (number(&row[0]), number(&row[1]))).collect(),
            ),
            (
                "Redis",
                (1..=ROWS)
                    .map(|item| (item, self.redis.ask(&format!("GET stock:{item}"))))
                    .collect(),
            ),
        ]
    }
}
