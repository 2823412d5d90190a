//! Servers that cannot be trusted to skip busy rows.

use crate::support::database::{Engine, Server, Setup};
use crate::support::proxy::Fate;
use crate::support::shop::{Shop, WITH_CLOSE};

#[test]
fn an_imitator_of_mysql_is_named_as_untested_and_returns_stock_after_the_close() {
    let server = Server::new(
        Engine::MySql,
        Setup { poses_as: Some("8.0.11-TiDB-v8.5.0"), ..Setup::default() },
    );
    let shop = Shop::on(&server);
    shop.backlog(700);
    let proxy = shop.behind_proxy();
    proxy.trap.arm("SKIP LOCKED", 0, |_| Fate::Passes);

    shop.lapsed("check").exits(0).says(&[
        "TiDB 8.0.11",
        "is untested",
        "stock returns after the close",
    ]);
    shop.sweep().says(&["stock_returned"]);
    shop.assert_drained(700);
    assert!(proxy.trap.is_armed());

    shop.lapsed("undo --since 1h").exits(0).says(&["700 orders", "a deadlock's victim"]);
    shop.configure(WITH_CLOSE);
    shop.lapsed("check").exits(0).says(&["this server cannot skip busy rows"]);
}

#[test]
fn mysql_5_6_is_refused() {
    let server = Server::new(Engine::MySql, Setup { poses_as: Some("5.6.51"), ..Setup::default() });
    Shop::on(&server).lapsed("check").exits(78).says(&["MySQL 5.6.51 is too old", "5.7 or later"]);
}

#[test]
fn the_largest_batch_fits_one_statement() {
    let shop = Shop::sample(Engine::MySql);
    shop.backlog(30_000);
    shop.configure("close = { batch_size = 10000, restock = 'after-close' }\nshop.orders.fields.buyer = 'buyer_id'\nshop.preset = 'sample'");
    assert_eq!(shop.sweep().counts(), [30_000, 0, 0]);
    shop.assert_drained(30_000);
}
