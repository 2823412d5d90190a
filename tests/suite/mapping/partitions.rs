//! Orders whose key only leads a unique index, as in a table that is partitioned by date.

use crate::support::buyers::buying_during;
use crate::support::database::Engine;
use crate::support::shop::Shop;

on! { [mysql, postgres, sqlite]:
    orders_of_every_partition_close_and_are_undone,
    a_key_that_two_orders_have_fails_them_alone,
    a_row_without_a_date_shares_its_key_too,
    a_column_that_does_not_come_first_is_refused,
}
on! { [mysql, postgres]: payments_beside_a_sweep_keep_their_orders }

/// SQLite has the same key, without partitions.
fn partitioned(engine: Engine, key_type: &str) -> Shop {
    let shop = Shop::sample(engine);
    let time = engine.pick("DATETIME", "TIMESTAMPTZ", "TEXT");
    let partitions = engine.pick(
        "PARTITION BY RANGE COLUMNS (placed_at) (PARTITION old VALUES LESS THAN ({30d ago}), PARTITION new VALUES LESS THAN (MAXVALUE))",
        "PARTITION BY RANGE (placed_at);
         CREATE TABLE old PARTITION OF sample_orders FOR VALUES FROM (MINVALUE) TO ({30d ago});
         CREATE TABLE new PARTITION OF sample_orders DEFAULT",
        "",
    );
    shop.run(&format!(
        "DROP TABLE sample_orders;
         CREATE TABLE sample_orders (id {key_type}, buyer_id INT, status VARCHAR(9), placed_at {time}, ended_at {time},
                                     PRIMARY KEY (id, placed_at)) {partitions}"
    ));
    shop
}

fn orders_of_every_partition_close_and_are_undone(engine: Engine) {
    let shop = partitioned(engine, "BIGINT");
    shop.product(1, 0);
    (1..=3).zip(["60d", "3h", "1h"]).for_each(|(id, age)| shop.order(id, age, &[(1, id as i32)]));
    shop.lapsed("check").exits(0);
    shop.lapsed("explain 1").says(&["is due"]);
    shop.lapsed("rehearse 2").exits(0).says(&["closed"]);

    assert_eq!(shop.sweep().orders("order_closed"), ["1", "2"]);
    assert_eq!(shop.stock(1), 3);
    shop.lapsed("audit").exits(0);
    shop.lapsed("undo --since 1h").exits(0);
    assert_eq!((shop.count("unpaid"), shop.stock(1)), (3, 0));
}

fn a_key_that_two_orders_have_fails_them_alone(engine: Engine) {
    for key_type in ["BIGINT", "VARCHAR(9)"] {
        let shop = partitioned(engine, key_type);
        shop.product(1, 0);
        (1..=4).for_each(|id| shop.order(id, "3h", &[(1, 1)]));
        let twin = |id, status| {
            shop.run(&format!(
                "INSERT INTO sample_orders VALUES ({id}, 9, '{status}', {{60d ago}}, NULL)"
            ))
        };
        twin(1, "paid");
        twin(2, "unpaid");
        assert_eq!(shop.lapsed("sweep --dry-run --json").json()["due"], 2);
        shop.lapsed("check").says(&["several orders have"]);

        let ran = shop
            .lapsed("sweep --json")
            .exits(1)
            .says(&["another order has the same shop.orders.key"]);
        assert_eq!(ran.orders("order_failed"), ["1", "2"]);
        assert_eq!((shop.count("closed"), shop.count("paid"), shop.stock(1)), (2, 1, 2));

        twin(3, "paid");
        shop.lapsed("audit").exits(0);
        shop.lapsed("undo --since 1h").exits(1).says(&["another order has the same"]);
        assert_eq!((shop.count("closed"), shop.count("paid"), shop.stock(1)), (1, 2, 1));
    }
}

fn a_row_without_a_date_shares_its_key_too(engine: Engine) {
    let (shop, time) = (Shop::sample(engine), engine.pick("DATETIME", "TIMESTAMPTZ", "TEXT"));
    shop.run(&format!(
        "DROP TABLE sample_orders;
         CREATE TABLE sample_orders (id BIGINT, status VARCHAR(9), placed_at {time}, ended_at {time}, UNIQUE (id, placed_at));
         INSERT INTO sample_orders VALUES (1, 'unpaid', {{3h ago}}, NULL), (1, 'paid', NULL, NULL)"
    ));

    assert_eq!(shop.lapsed("sweep --json").exits(1).counts(), [0, 1, 0]);
}

fn a_column_that_does_not_come_first_is_refused(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.run("CREATE UNIQUE INDEX by_day ON sample_orders (placed_at, buyer_id)");
    shop.configure("shop = { preset = 'sample', orders.key = 'buyer_id' }");

    shop.lapsed("sweep").exits(78).says(&["shop.orders.key", "not unique"]);
}

fn payments_beside_a_sweep_keep_their_orders(engine: Engine) {
    let shop = partitioned(engine, "BIGINT");
    shop.backlog(3000);
    shop.run("UPDATE sample_orders SET placed_at = {60d ago} WHERE id % 2 = 0");
    let payment = |_, n: u32| {
        std::thread::sleep(std::time::Duration::from_millis(5));
        vec![format!(
            "UPDATE sample_orders SET status = 'paid' WHERE id = {} AND status = 'unpaid'",
            n * 37 % 3000
        )]
    };

    let payments = buying_during(&shop.url, 2, payment, || drop(shop.sweep()));
    shop.sweep();
    assert_eq!(payments.killed, [""; 0]);
    assert_ne!(shop.count("paid"), 0);
    shop.assert_drained(3000 - shop.count("paid"));
}
