//! Mistakes in the keys of stock that returns after the close.

use super::{REDIS_STOCK, shelves};
use crate::support::database::Engine;
use crate::support::shop::Shop;

#[test]
fn each_mistake_is_named_with_its_fix() {
    let (other, redis) =
        (shelves("mysql://lapsed:hunter2@db/wms"), "redis.url = 'redis://127.0.0.1:1'\n");
    let in_redis = |right, wrong| format!("{redis}{}", REDIS_STOCK.replace(right, wrong));
    for (toml, words) in [
        ("close.restock = 'after'".into(), ["close.restock", "after-close"]),
        (REDIS_STOCK.into(), ["redis.url", "under [redis]"]),
        (
            format!(
                "lock = {{ mode = 'redlock', urls = ['redis://a', 'redis://b', 'redis://c'] }}\n{REDIS_STOCK}"
            ),
            ["redis.url", "under [redis]"],
        ),
        (
            format!("redis.urls = ['redis://a', 'redis://b']\n{REDIS_STOCK}"),
            ["redis.urls", "cluster = true"],
        ),
        ("redis.ttl = '5s'".into(), ["redis.ttl", "is no key"]),
        (in_redis("{item}", "{sku}"), ["shop.redis_stock[0].key", "has no {item}"]),
        (in_redis("{item}", "${item}"), ["shop.redis_stock[0].key", "mistyped"]),
        (in_redis("{item}", "{item}:{Item}"), ["shop.redis_stock[0].key", "mistyped"]),
        (in_redis("item = 'product_id'", ""), ["shop.redis_stock[0].item", "is missing"]),
        (format!("{redis}{REDIS_STOCK}{REDIS_STOCK}"), ["shop.redis_stock[1]", "twice"]),
        (format!("{other}{other}"), ["shop.stock[1]", "twice"]),
        (
            format!("{other}undo = 'units = units - {{quantity}}'"),
            ["shop.stock[0].undo", "remove it"],
        ),
        (other.replace("url", "uri"), ["shop.stock[0].database.uri", "url"]),
        (
            other.replace("{ url = ", "").replace("' }", "'"),
            ["shop.stock[0].database", "must be one section"],
        ),
    ] {
        let shop = Shop::empty(Engine::Sqlite);
        shop.configure(&toml);
        shop.lapsed("check --show-config").exits(78).says(&words).never_says("hunter2");
    }
}

#[test]
fn secrets_are_hidden_and_jobs_inherit_the_shops_redis() {
    let shop = Shop::empty(Engine::Sqlite);
    let entries = format!("{}{REDIS_STOCK}", shelves("mysql://lapsed:hunter2@db/wms"));
    shop.configure(&format!(
        "redis.url = 'redis://:hunter2@cache'\njobs.sale.shop.preset = 'sample'\n{}",
        entries.replace("[[shop", "[[jobs.sale.shop")
    ));
    shop.lapsed("check --show-config").exits(0).says(&["db/wms", "cache"]).never_says("hunter2");
}
