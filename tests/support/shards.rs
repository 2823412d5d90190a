//! A shop whose orders and lines are split over many tables, which share one table of products.

use super::database::Server;
use super::shop::{Shop, ago};

pub const DATABASE: &str = "mall";

/// The mapping of the job `orders`, without its `shards` and its database.
pub const MAPPING: &str = "[jobs.orders.shop]
    timezone = 'UTC'
    orders = { table = 'orders_{shard.n}', key = 'id', placed_at = 'placed_at', unpaid = 'status = 0', close = 'status = 1', closed = 'status = 1' }
    items = { table = 'lines_{shard.n}', order = 'order_id', quantity = 'quantity' }
    stock = [{ table = 'sample_products', key = 'id', item = 'product_id', restore = 'stock = stock + {quantity}' }]";

impl Shop {
    /// Adds shards from 0 on, each with this many due orders of two of ten products.
    pub fn add_shards(&self, shards: u32, orders: u32) {
        self.insert("sample_products", (1..=10).map(|id| format!("{id}, 'product', 0")));
        let time = self.engine.pick("DATETIME", "TIMESTAMP", "TEXT");
        for n in 0..shards {
            self.run(&format!(
                "CREATE TABLE orders_{n} (id INT PRIMARY KEY, status INT, placed_at {time});
                 CREATE INDEX orders_{n}_due ON orders_{n} (status, placed_at);
                 CREATE TABLE lines_{n} (order_id INT, product_id INT, quantity INT, PRIMARY KEY (order_id, product_id))"
            ));
            self.add_to_shard(n, 1..orders + 1);
        }
    }

    pub fn add_to_shard(&self, n: u32, ids: std::ops::Range<u32>) {
        let lines = ids.clone().flat_map(|id| {
            [id + n, id + 3 + n].map(|product| format!("{id}, {}, 1", product % 10 + 1))
        });
        self.insert(&format!("lines_{n}"), lines);
        let placed = ago("3h").format("%F %T");
        self.insert(&format!("orders_{n}"), ids.map(|id| format!("{id}, 0, '{placed}'")));
    }

    pub fn open_in_shard(&self, n: u32) -> u32 {
        self.run(&format!("SELECT COUNT(*) FROM orders_{n} WHERE status = 0")).parse().unwrap()
    }

    /// Every order of these shards is closed, has returned its stock once, and is in the journal once.
    #[track_caller]
    pub fn assert_shards_drained(&self, shards: u32, orders_each: u32) {
        assert_eq!((0..shards).map(|n| self.open_in_shard(n)).sum::<u32>(), 0);
        let journal =
            "SELECT COUNT(*), COUNT(DISTINCT order_key) FROM lapsed_closures GROUP BY orders_table";
        assert_eq!(
            self.run(journal),
            vec![format!("{orders_each} {orders_each}"); shards as usize].join(", ")
        );
        let lines = Vec::from_iter((0..shards).map(|n| format!("SELECT * FROM lines_{n}")))
            .join(" UNION ALL ");
        assert_eq!(
            self.run("SELECT id, stock FROM sample_products WHERE stock > 0 ORDER BY 1"),
            self.run(&format!(
                "SELECT product_id, SUM(quantity) FROM ({lines}) sold GROUP BY 1 ORDER BY 1"
            ))
        );
    }
}

/// A shop on each server. The first one's config has all the shards, as `orders/N/PORT`.
pub fn across<const N: usize>(servers: &[Server; N], shards_each: u32, orders: u32) -> [Shop; N] {
    let shops = servers.each_ref().map(|server| Shop::named(server, DATABASE));
    shops.iter().for_each(|shop| shop.add_shards(shards_each, orders));
    let url = shops[0].url.replace(&format!(":{}/", servers[0].port), ":{shard.port}/");
    let ports = servers.each_ref().map(|server| server.port);
    shops[0].configure(MAPPING);
    shops[0].configure(&format!(
        "[jobs.orders]\nshards = {{ port = {ports:?}, n = '0..{}' }}\ndatabase.url = '{url}'",
        shards_each - 1
    ));
    shops
}
