//! What the manual tells people to write for their jobs.

use super::by_job;
use crate::support::database::Engine;
use crate::support::examples::recipe;
use crate::support::redis::Node;
use crate::support::shop::Shop;

const LITEMALL: &str = include_str!("../mapping/fixtures/litemall.sql");

/// A shop whose config is the recipe under this heading, in the tests' zone.
fn following(heading: &str, schema: &str) -> Shop {
    let shop = Shop::empty(Engine::MySql);
    shop.run(schema);
    shop.configure(&recipe(include_str!("../../../docs/jobs.md"), heading));
    shop
}

#[test]
fn orders_in_many_tables() {
    let (shop, redis) = (following("Orders in many tables", LITEMALL), Node::new());
    shop.run("RENAME TABLE litemall_order TO litemall_order_7, litemall_order_goods TO litemall_order_goods_7");
    let (_, url) = shop.connect_with_rights("ALL");
    shop.configure(&format!(
        "jobs.orders.database.url = '{url}'\njobs.orders.shards.db = ['a']\nlock.url = '{}'",
        redis.url()
    ));

    shop.lapsed("sweep --job orders/a/7").exits(75);
    shop.lapsed("resume --job orders/a/7").exits(0);
    let swept = shop.lapsed("sweep --job orders/a/7 --json").exits(0);
    assert_eq!(by_job(&swept, "/closed"), "orders/a/7 1");
    assert_eq!(shop.run("SELECT number FROM litemall_goods_product ORDER BY id"), "10, 8");
}

#[test]
fn tenants_of_one_table() {
    let shop = following("Tenants", include_str!("../mapping/fixtures/mmall.sql"));
    shop.run("ALTER TABLE mmall_order ADD tenant VARCHAR(20) DEFAULT 'globex'");
    std::fs::write(shop.path("webhook-secret"), "whsec_aHVudGVyMg==").unwrap();
    let closed_port = crate::support::process::free_port();
    shop.configure(&format!("jobs.tenant.webhook.url = 'http://127.0.0.1:{closed_port}'"));

    shop.approve_first_sweep();
    let swept = shop.lapsed("sweep --json").exits(0);
    assert_eq!(by_job(&swept, "/closed"), "tenant/acme 0, tenant/globex 1");
    assert_eq!(shop.run("SELECT stock FROM mmall_product ORDER BY id"), "13, 1");
}

#[test]
fn confirming_receipt() {
    let shop = following("Confirming receipt", LITEMALL);
    shop.run(
        "ALTER TABLE litemall_order ADD ship_time DATETIME, ADD confirm_time DATETIME;
         UPDATE litemall_order SET order_status = 301, ship_time = {6d ago} WHERE id = 2;
         UPDATE litemall_order SET order_status = 301, ship_time = {8d ago} WHERE id = 3",
    );

    assert_eq!(by_job(&shop.lapsed("sweep --json").exits(0), "/closed"), "default 1, confirm 1");
    assert_eq!(
        shop.run("SELECT order_status FROM litemall_order ORDER BY id"),
        "103, 301, 402, 101"
    );
    assert_eq!(shop.run("SELECT number FROM litemall_goods_product ORDER BY id"), "10, 8");
    shop.lapsed("audit").exits(0);
}

#[test]
fn the_acl_covers_the_keys_of_named_jobs() {
    let (shop, redis) = (super::tenants::shop(Engine::Sqlite), Node::new());
    let page = include_str!("../../../docs/locks.md");
    let mut admin = redis::Client::open(redis.url()).unwrap();
    for line in page.lines().filter(|line| line.starts_with("ACL SETUSER")) {
        redis::Cmd::new().arg(Vec::from_iter(line.split(' '))).exec(&mut admin).unwrap();
    }
    for mode in ["set-nx-px", "setnx-getset", "redisson"] {
        shop.configure(&format!(
            "[lock]\nmode = '{mode}'\nurl = '{}'\nusername = 'lapsed'\npassword = 'PASSWORD'",
            redis.url()
        ));
        shop.lapsed("sweep").exits(0).says(&["lock_released"]);
    }
    let refusals: Vec<redis::Value> = redis::cmd("ACL").arg("LOG").query(&mut admin).unwrap();
    assert_eq!((refusals, shop.stock(1)), (Vec::new(), 13));
}
