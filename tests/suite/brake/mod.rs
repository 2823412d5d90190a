//! The brake: what trips it, what does not, and what ends a trip.

mod approval;
mod ordinary;
mod trips;
mod warnings;

use crate::support::database::Engine;
use crate::support::lapsed::Ran;
use crate::support::shop::{Shop, ago};

const BRAKE: &str = "brake.orders = 50\n";

/// The usual shop, whose first sweep has been approved, and has closed order 1.
fn approved(engine: Engine) -> Shop {
    approve(Shop::usual(engine))
}

#[track_caller]
fn approve(shop: Shop) -> Shop {
    shop.configure(BRAKE);
    trips(&shop, "unapproved");
    shop.lapsed("resume").exits(0);
    assert_ne!(shop.sweep().counts()[0], 0);
    shop
}

/// A sweep trips the brake for this reason, and closes nothing.
#[track_caller]
fn trips(shop: &Shop, reason: &str) -> Ran {
    let before = shop.count("closed");
    let ran = shop
        .lapsed("sweep")
        .exits(75)
        .says(&[&format!(r#""event":"brake_tripped","reason":"{reason}""#)]);
    assert_eq!(shop.count("closed"), before);
    ran
}

/// It is as if no sweep had run for this long.
fn move_last_look_back(shop: &Shop, age: &str) {
    let mut watch: serde_json::Value = shop.run("SELECT watch FROM lapsed_brakes").parse().unwrap();
    watch["at"] = ago(age).to_rfc3339().into();
    shop.run(&format!("UPDATE lapsed_brakes SET watch = '{watch}'"));
}

/// Unpaid orders of one unit of product 1.
fn place(shop: &Shop, ids: std::ops::Range<u32>, age: &str) {
    shop.insert("sample_order_items", ids.clone().map(|id| format!("{id}, 1, 1")));
    shop.insert(
        "sample_orders",
        ids.map(|id| format!("{id}, {id}, 'unpaid', {{{age} ago}}, NULL")),
    );
}

/// The sample shop with text for its orders' keys, and with no order.
fn with_text_keys(engine: Engine) -> Shop {
    let shop = Shop::sample(engine);
    let time = engine.pick("DATETIME", "TIMESTAMPTZ", "TEXT");
    shop.run(&format!(
        "DROP TABLE sample_order_items; DROP TABLE sample_orders;
         CREATE TABLE sample_orders (id VARCHAR(9) PRIMARY KEY, buyer_id INT, status VARCHAR(9), placed_at {time}, ended_at {time});
         CREATE INDEX by_status ON sample_orders (status, placed_at);
         CREATE TABLE sample_order_items (order_id VARCHAR(9), product_id INT, quantity INT)"
    ));
    shop.product(1, 0);
    shop
}
