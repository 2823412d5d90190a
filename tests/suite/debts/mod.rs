//! Stock that returns after the close: beside the orders, in another database, and in Redis.

mod after_close;
mod config;
mod exactly_once;
mod old_servers;
mod other_database;
mod redis;

use crate::support::database::Engine;
use crate::support::shop::Shop;

const AFTER_CLOSE: &str = "close.restock = 'after-close'\n";
const REDIS_STOCK: &str = "[[shop.redis_stock]]\nkey = 'stock:{item}'\nitem = 'product_id'\n";

/// Another database, whose table `shelves` has these rows.
fn warehouse(engine: Engine, rows: &str) -> Shop {
    let warehouse = Shop::empty(engine);
    warehouse.run(&format!(
        "CREATE TABLE shelves (sku BIGINT PRIMARY KEY, units BIGINT NOT NULL); INSERT INTO shelves VALUES {rows}"
    ));
    warehouse
}

/// The entry for a [`warehouse`] at this URL.
fn shelves(url: &str) -> String {
    format!(
        "[[shop.stock]]\ndatabase = {{ url = '{url}' }}\ntable = 'shelves'\nkey = 'sku'\n\
         item = 'product_id'\nrestore = 'units = units + {{quantity}}'\n"
    )
}

fn units(warehouse: &Shop) -> String {
    warehouse.run("SELECT units FROM shelves ORDER BY sku")
}

/// The number of stock rows that `status` shows as owed.
fn owed(shop: &Shop) -> u64 {
    shop.lapsed("status --json").json()["owed"]["rows"].as_u64().unwrap()
}
