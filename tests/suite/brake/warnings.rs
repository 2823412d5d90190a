//! What is only a warning: three of the reasons without `[brake]`, and odd dates always.

use super::{BRAKE, place, with_text_keys};
use crate::support::database::{Engine, Server, Setup};
use crate::support::lapsed::Replica;
use crate::support::shop::{EVERY_SECOND, Shop};

on! { [mysql, postgres, sqlite]: without_a_brake_the_orders_close, new_orders_without_a_date_or_from_the_future }
on! { [mysql, postgres]: without_a_brake_a_jump_is_a_warning }

fn reasons(replica: &Replica) -> Vec<String> {
    replica.wait_for_a_sweep();
    replica
        .events("brake_warning")
        .iter()
        .map(|event| event["reason"].as_str().unwrap().into())
        .collect()
}

fn without_a_brake_the_orders_close(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    assert_eq!(reasons(&replica), [""; 0]);

    place(&shop, 2..5, "8h");
    assert_eq!(reasons(&replica), ["arrived_old"]);
    shop.insert(
        "sample_orders",
        (10..20).map(|id| format!("-{id}, 1, 'unpaid', {{4h ago}}, NULL")),
    );
    assert_eq!(reasons(&replica), ["arrived_old", "no_lines"]);
    assert_eq!(shop.count("closed"), 14);
}

fn new_orders_without_a_date_or_from_the_future(engine: Engine) {
    for (shop, brake, no_date) in [
        (Shop::sample(engine), "", "'1970-01-02 00:00:00'"),
        (with_text_keys(engine), BRAKE, "NULL"),
    ] {
        shop.run(
            "INSERT INTO sample_orders VALUES ('7', 1, 'unpaid', '2099-01-01 00:00:00', NULL)",
        );
        shop.configure(&format!("{brake}{EVERY_SECOND}"));
        let replica = shop.replica("a");
        assert_eq!(reasons(&replica), [""; 0]);

        shop.run(&format!("INSERT INTO sample_orders VALUES ('10', 1, 'unpaid', {no_date}, NULL)"));
        assert_eq!(reasons(&replica), ["arrived_undated"]);
        shop.run(
            "INSERT INTO sample_orders VALUES ('11', 1, 'unpaid', '2099-01-02 00:00:00', NULL)",
        );
        assert_eq!(reasons(&replica), ["arrived_undated", "arrived_in_future"]);
        assert!(replica.events("brake_tripped").is_empty());
    }
}

fn without_a_brake_a_jump_is_a_warning(engine: Engine) {
    let server = Server::new(engine, Setup { clock_offset: Some(0), ..Setup::default() });
    let shop = Shop::on(&server);
    shop.configure(EVERY_SECOND);
    let replica = shop.replica("a");
    replica.wait_for("sweep_finished");

    server.set_clock_offset(600);
    replica.wait_for("brake_warning");
    assert_eq!(reasons(&replica), ["clock_jump"]);
}
