//! `status --strict`, beside a replica whose ticks are finishing.

use axum::http::StatusCode;

use crate::support::database::Engine;
use crate::support::endpoint::Endpoint;
use crate::support::eventually;
use crate::support::lapsed::Replica;
use crate::support::shop::{ONE_TICK, Shop, WITH_CLOSE};

on! { [mysql, postgres, sqlite]: failing_orders_are_a_problem, debts_that_stay_are_a_problem }

const TEN_MINUTES: u32 = 600_000;

fn after_a_tick(shop: &Shop) -> Replica {
    shop.configure(ONE_TICK);
    let replica = shop.replica("a");
    replica.wait_for("sweep_finished");
    replica
}

#[track_caller]
fn assert_only_strictly_wrong(shop: &Shop, problem: &str) {
    shop.lapsed("status").exits(0);
    shop.lapsed("status --strict").exits(1).says(&[problem]).never_says("ticks are finishing");
    let status = shop.lapsed("status --strict --json").exits(1).json();
    assert_eq!(status["healthy"], false);
    assert!(status["problems"].to_string().contains(problem), "{status}");
    assert!(!status["warnings"].to_string().contains(problem), "{status}");
}

fn failing_orders_are_a_problem(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(WITH_CLOSE);
    shop.refuse_updates("NEW.id = 1");
    let _replica = after_a_tick(&shop);
    assert_only_strictly_wrong(&shop, "orders are failing");

    shop.allow_updates_of("sample_orders");
    shop.sweep_until_closed(1);
    shop.lapsed("status --strict").exits(0);
}

fn debts_that_stay_are_a_problem(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure("close.restock = 'after-close'");
    shop.refuse_updates_of("sample_products", "NEW.id = 1");
    let _replica = after_a_tick(&shop);
    assert_only_strictly_wrong(&shop, "stock stays owed");

    // This is how a debt looks that nobody has tried to pay.
    shop.run("UPDATE lapsed_debts SET error = NULL");
    shop.lapsed("status --strict").exits(0);
    shop.run(&format!("UPDATE lapsed_debts SET owed_since = owed_since - {TEN_MINUTES}"));
    assert_only_strictly_wrong(&shop, "stock has been owed for 10m");
}

#[test]
fn a_dead_endpoint_is_a_problem_before_any_order_needs_it() {
    for section in ["gate", "webhook"] {
        let (shop, endpoint) =
            (Shop::sample(Engine::Sqlite), Endpoint::new(|_| r#"{"close": []}"#));
        shop.configure(&endpoint.config(section));
        let _replica = after_a_tick(&shop);
        shop.lapsed("status").exits(0);
        assert!(endpoint.requests().is_empty());
        shop.lapsed("status --strict").exits(0);

        drop(endpoint);
        assert_only_strictly_wrong(&shop, &format!("{section}: a signed request"));
    }
}

#[test]
fn an_endpoint_that_refuses_only_real_orders_is_a_problem() {
    let picky = Endpoint::new(|request| match request.to_string().contains(r#""orders":[]"#) {
        true => (StatusCode::OK, r#"{"close": []}"#),
        false => (StatusCode::INTERNAL_SERVER_ERROR, ""),
    });
    let shop = Shop::usual(Engine::Sqlite);
    shop.configure(&picky.config("gate"));
    let _replica = after_a_tick(&shop);
    assert_only_strictly_wrong(&shop, "orders stay open");

    let shop = Shop::usual(Engine::Sqlite);
    shop.configure(&picky.config("webhook"));
    let replica = after_a_tick(&shop);
    eventually("the webhook fails", || !replica.events("webhook_failed").is_empty());
    shop.run(&format!("UPDATE lapsed_closures SET closed_at = closed_at - {TEN_MINUTES}"));
    assert_only_strictly_wrong(&shop, "the webhook is 10m");
}
