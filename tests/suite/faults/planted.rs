//! The checker itself is tested on work that is known to be wrong.

use super::buyers::Buyers;
use super::checker::{self, Evidence};
use super::fault::Fault;
use super::run::Run;
use super::scenario::Scenario;
use super::store::Store;
use crate::support::database::Engine;
use crate::support::proxy::Fate;
use crate::support::shop::Shop;
use crate::support::{assert_has, eventually};

on! { [mysql, postgres]: the_checker_catches_an_unguarded_closer }

/// Closes as the usual job does: it reads, and later writes without looking again.
fn the_checker_catches_an_unguarded_closer(engine: Engine) {
    let shop = Shop::sample(engine);
    shop.lapsed("migrate").exits(0);
    let store = Store::create(engine, &shop.url, &shop.url, 1);
    let buyers = Buyers::start(&store, &mut fastrand::Rng::with_seed(1));
    let with_status =
        |status| shop.run(&format!("SELECT id FROM orders_0 WHERE status = '{status}'"));
    eventually("some orders are paid", || with_status("paid").matches(',').count() > 5);
    let evidence = Evidence { receipts: buyers.stop(), ..Evidence::default() };

    let seen = with_status("paid");
    let now = store.now();
    shop.run(&format!(
        "INSERT INTO orders_0 VALUES (-1, 1, 0, 'unpaid', {now} + INTERVAL '1' HOUR), (-2, 1, 0, 'unpaid', {now});
         UPDATE orders_0 SET status = 'closed' WHERE id IN ({seen}, -1);
         UPDATE orders_0 SET status = 'unpaid' WHERE id = -2;
         UPDATE products SET stock = -1 WHERE id = 1"
    ));
    assert_has(
        &checker::violations(&store, Scenario::Shards, &evidence).join("\n"),
        &[
            "of the stock does not balance",
            "of the points does not balance",
            "product 1 was oversold",
            "was paid, but is closed",
            r#"became ["paid", "closed"]"#,
            "order -1 closed early",
            "order -2 is still open",
            "order -2 was undone unasked",
            "closed without the gate",
            "in the journal 0 times",
        ],
    );
}

/// `planted.patch` has two bugs, which only a fault brings out: Redis takes a payment's repeat for a
/// new one, and an undo commits between reopening its orders and taking their stock.
#[test]
#[ignore = "scripts/faults --planted runs it, once it has built the program with the bugs"]
fn the_checker_catches_the_planted_bugs() {
    let mut run = Run::new(Engine::Postgres, None, 1);
    run.program = std::env::var_os("TEST_PLANTED").expect("run scripts/faults --planted").into();
    for (scenario, fault, violation) in [
        (Scenario::StockElsewhere, Fault::StockRedisReplyCut, "of Redis does not balance"),
        (Scenario::Plain, Fault::UndoCut(Fate::ReplyCut), "of the stock does not balance"),
    ] {
        run.assert_balances(scenario, &[Fault::LockDeleted; 3]);
        let violations = run.shop(scenario, &[fault; 8]);
        println!("{scenario:?} under {fault:?}: {} violations", violations.len());
        assert_has(&violations.join("\n"), &[violation]);
    }
}
