//! Three replicas and a crowd of buyers, under faults drawn from a seed. Afterwards the books
//! must balance. `FAULTS` and `SEED` set the length and the draw; `scripts/faults` runs it long.

mod buyers;
mod checker;
mod fault;
mod world;

use std::time::Duration;

use self::buyers::Buyers;
use self::fault::Fault;
use self::world::World;
use crate::support::database::Engine;
use crate::support::lapsed::Replica;
use crate::support::shop::Shop;
use crate::support::{PATIENCE, happens_within};

on! { [mysql, postgres]: the_books_balance_after_faults, the_checker_catches_an_unguarded_closer }

/// How long an order may stay unpaid.
const LIMIT: Duration = Duration::from_secs(2);
const PRODUCTS: i64 = 40;
const STARTING_STOCK: i64 = 1_000_000;

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |text| text.parse().unwrap())
}

fn the_books_balance_after_faults(engine: Engine) {
    let (faults, seed) = (setting("FAULTS", Fault::ALL.len() as u64), setting("SEED", 1));
    let mut dice = fastrand::Rng::with_seed(seed);
    let mut world = World::new(engine);
    let buyers = Buyers::start(&world.shop.url, dice.fork());

    // Dealt like cards, so that every kind comes up in each round.
    let mut deck = Vec::new();
    for _ in 0..faults {
        if deck.is_empty() {
            deck.extend(Fault::ALL);
            dice.shuffle(&mut deck);
        }
        deck.pop().unwrap().strike(&mut world, &mut dice);
        assert!(world.replicas.iter_mut().all(Replica::is_running), "a fault ended a replica");
    }
    let receipts = buyers.stop();
    world.shop.reconnect();
    happens_within(PATIENCE, || world.shop.count("unpaid") == 0);

    let violations = checker::violations(&world.shop, &receipts);
    let [closed, paid, cancelled] =
        ["closed", "paid", "cancelled"].map(|status| world.shop.count(status));
    println!(
        "{engine:?}, seed {seed}: {faults} faults over {} orders ({closed} closed, {paid} paid, {cancelled} cancelled; {} payments lost to a sweep): {} violations",
        closed + paid + cancelled,
        receipts.iter().filter(|receipt| receipt.was_too_late).count(),
        violations.len(),
    );
    assert!(violations.is_empty(), "{:#?}", &violations[..violations.len().min(20)]);
    assert!(closed > 0 && paid > 0 && cancelled > 0);
}

/// Closes as the usual job does: it reads, and later writes without looking again.
fn the_checker_catches_an_unguarded_closer(engine: Engine) {
    let shop = Shop::sample(engine);
    checker::prepare(&shop);
    let buyers = Buyers::start(&shop.url, fastrand::Rng::with_seed(1));
    crate::support::eventually("there are orders", || shop.count("unpaid") >= 50);
    let seen = shop.run("SELECT id FROM sample_orders WHERE status = 'unpaid'");
    let close = |orders: &str| {
        shop.run(&format!(
            "UPDATE sample_orders SET status = 'closed' WHERE id IN ({orders});
             UPDATE sample_products SET stock = stock + (SELECT COALESCE(SUM(quantity), 0) FROM sample_order_items
               WHERE product_id = sample_products.id AND order_id IN ({orders}))"
        ))
    };
    let receipts = buyers.stop();
    close(&seen);
    shop.order(1_000_000, "0s", &[]);
    shop.order(1_000_001, "3h", &[]);
    close("1000000");

    let violations = checker::violations(&shop, &receipts).join("\n");
    crate::support::assert_has(
        &violations,
        &[
            "does not balance",
            "was paid, but is closed",
            "closed early",
            "is still open",
            "in the journal 0 times",
        ],
    );
}
