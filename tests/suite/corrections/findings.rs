//! What an audit finds is retaken or dismissed, once.

use crate::support::database::Engine;
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    the_stock_of_a_paid_order_is_retaken_once,
    a_dismissed_finding_is_neither_listed_nor_retaken,
    a_payment_that_leaves_the_status_closed_is_found_by_paid,
}

/// Orders 1 to 3 are closed and then paid, and 4 is archived. Product 1 then has 20.
fn paid_late(engine: Engine) -> Shop {
    let shop = Shop::usual(engine);
    [(2, 3), (3, 6), (4, 1)]
        .into_iter()
        .for_each(|(id, quantity)| shop.order(id, "3h", &[(1, quantity)]));
    shop.sweep();
    shop.run("UPDATE sample_orders SET status = CASE id WHEN 4 THEN 'archived' ELSE 'paid' END");
    shop
}

#[track_caller]
fn settled(shop: &Shop, flags: &str, code: i32) -> [u64; 3] {
    let json = shop.lapsed(&format!("audit --json {flags}")).exits(code).json();
    ["retaken", "short", "dismissed"].map(|name| json[name].as_u64().unwrap())
}

fn the_stock_of_a_paid_order_is_retaken_once(engine: Engine) {
    let shop = paid_late(engine);
    shop.run("UPDATE sample_products SET stock = 7");

    assert_eq!((settled(&shop, "--retake", 1), shop.stock(1)), ([2, 1, 0], 2));
    shop.lapsed("audit --retake").exits(1).says(&[
        "Took the stock of 0 orders",
        "has been sold",
        "does not match shop.orders.paid",
    ]);
    assert_eq!(shop.lapsed("audit --json").exits(1).json()["orders"].as_array().unwrap().len(), 2);
    assert_eq!((settled(&shop, "--retake --order 4 --order 1", 0), shop.stock(1)), ([1, 0, 0], 1));
    assert_eq!(shop.statuses(), "paid, paid, paid, archived");
    shop.lapsed("explain 1").says(&["Stock retaken"]);

    // The shop cancels it, and returns the stock itself.
    shop.run("UPDATE sample_orders SET status = 'closed' WHERE id = 1; UPDATE sample_products SET stock = 3");
    shop.lapsed("undo --order 1").exits(0).says(&["retaken already"]);
    assert_eq!(shop.stock(1), 3);
}

fn a_dismissed_finding_is_neither_listed_nor_retaken(engine: Engine) {
    let shop = paid_late(engine);

    assert_eq!(settled(&shop, "--dismiss --order 1", 0), [0, 0, 1]);
    shop.lapsed("audit --dismiss --order 1").exits(0).says(&["Dismissed 0", "does not list it"]);
    shop.lapsed("audit --retake --order 1").exits(0).says(&["has been dismissed"]);
    assert_eq!(settled(&shop, "--dismiss", 0), [0, 0, 3]);
    assert_eq!((settled(&shop, "--retake", 0), shop.stock(1)), ([0, 0, 0], 20));
    shop.lapsed("audit").exits(0).says(&["but for 4 retaken or dismissed"]);
}

fn a_payment_that_leaves_the_status_closed_is_found_by_paid(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.sweep();
    shop.run("UPDATE sample_orders SET buyer_id = 0");
    shop.configure("shop = { preset = 'sample', orders.paid = 'buyer_id = 0' }");

    shop.lapsed("undo --order 1").exits(0).says(&["no longer closed"]);
    assert_eq!((settled(&shop, "--retake", 0), shop.stock(1)), ([1, 0, 0], 8));
}

#[test]
fn the_record_of_retakes_is_never_replaced_silently() {
    let shop = paid_late(Engine::Sqlite);
    settled(&shop, "--retake", 0);
    shop.run("DROP TABLE lapsed_corrections");

    for line in ["audit --retake", "migrate"] {
        shop.lapsed(line).exits(78).says(&["retaken twice", "--new-journal"]);
    }
    shop.lapsed("audit").exits(1).says(&["may have been retaken"]);
    shop.lapsed("migrate --new-journal").exits(0);
}
