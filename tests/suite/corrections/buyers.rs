//! Corrections beside a live checkout.

use crate::support::buyers::buying_during;
use crate::support::database::Engine;
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]: buyers_and_corrections_never_share_a_unit }
on! { [mysql, postgres]: an_order_whose_rows_stay_busy_is_named_and_holds_up_no_other }

/// The buyers take two products in either order. The table has no CHECK to keep its stock above zero.
fn buyers_and_corrections_never_share_a_unit(engine: Engine) {
    for (line, status) in [("undo --since 1h --json", "closed"), ("audit --retake --json", "paid")]
    {
        let shop = Shop::sample(engine);
        shop.run("DROP TABLE sample_products; CREATE TABLE sample_products (id BIGINT PRIMARY KEY, name TEXT, stock BIGINT, sold BIGINT)");
        shop.insert("sample_products", (1..=10).map(|id| format!("{id}, '', 0, 0")));
        shop.insert(
            "sample_order_items",
            (1..=2000)
                .flat_map(|id| [id % 10, (id + 3) % 10].map(|n| format!("{id}, {}, 1", n + 1))),
        );
        shop.insert(
            "sample_orders",
            (1..=2000).map(|id| format!("{id}, 1, 'unpaid', '2020-01-01 00:00:00', NULL")),
        );
        shop.sweep();
        shop.run(&format!("UPDATE sample_orders SET status = '{status}'"));
        let checkout = |buyer: u32, n: u32| {
            // SQLite has no queue for its one lock, so buyers that never pause would keep all others out.
            std::thread::sleep(std::time::Duration::from_millis(engine.pick(2, 2, 30)));
            let take = |id| {
                format!(
                    "UPDATE sample_products SET sold = sold + 1, stock = stock - 1 WHERE id = {id} AND stock >= 1"
                )
            };
            let mut products = [1 + buyer * 5 + n % 5, 1 + buyer * 5 + (n + 1 + n % 3) % 5];
            products.rotate_left(n as usize % 2);
            products.map(take).into()
        };

        let mut ran = None;
        let checkouts =
            buying_during(&shop.url, 2, checkout, || ran = Some(shop.lapsed(line).exits(1)));
        let ran = ran.unwrap();
        assert_eq!(checkouts.killed, [""; 0]);
        let corrected =
            ran.orders(if status == "closed" { "order_undone" } else { "order_retaken" });
        assert_eq!(corrected.len() + ran.left().len(), 2000);
        assert!(
            corrected.len() > 100 && ran.stdout.contains("has been sold"),
            "{}",
            corrected.len()
        );
        let corrected = corrected.join(", ");
        assert_eq!(
            shop.run(&format!(
                "SELECT COUNT(*) FROM sample_products WHERE stock >= 0 AND 400 = stock + sold +
                 (SELECT COUNT(*) FROM sample_order_items WHERE product_id = id AND order_id IN ({corrected}))"
            )),
            "10"
        );
        if status == "closed" {
            let closed = "SELECT id FROM sample_orders WHERE status = 'closed'";
            let mut closed = Vec::from_iter(shop.run(closed).split(", ").map(String::from));
            closed.sort();
            assert_eq!(closed, ran.left());
        }
    }
}

fn an_order_whose_rows_stay_busy_is_named_and_holds_up_no_other(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.product(2, 0);
    (2..=3).for_each(|id| shop.order(id, "3h", &[(2, 1)]));
    shop.sweep();

    let mut buyer = shop.begin("UPDATE sample_products SET stock = stock - 1 WHERE id = 1; UPDATE sample_orders SET buyer_id = 9 WHERE id = 2");
    let ran = shop
        .lapsed("undo --since 1h --json")
        .exits(1)
        .says(&["row 1 of sample_products is busy", "its own row is busy"]);
    assert_eq!(ran.undone(), [1, 2, 0]);
    buyer.run("COMMIT");
    assert_eq!(shop.lapsed("undo --since 1h --json").exits(0).undone(), [2, 0, 0]);
    assert_eq!([shop.stock(1), shop.stock(2)], [7, 0]);
}
