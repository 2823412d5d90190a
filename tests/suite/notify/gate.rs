//! The shop is asked before orders close.

use std::collections::BTreeSet;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering};

use axum::http::StatusCode;
use axum::response::IntoResponse;
use serde_json::json;

use super::{Reply, babbling, huge, late, redirect, refusal, timeout_for};
use crate::support::database::Engine;
use crate::support::endpoint::{Endpoint, allowing, each};
use crate::support::eventually;
use crate::support::lapsed::counts;
use crate::support::session::Session;
use crate::support::shop::{EVERY_SECOND, Shop, WITH_CLOSE};

on! { [mysql, postgres, sqlite]:
    orders_that_the_gate_keeps_starve_no_other_and_back_off,
    the_gate_can_write_the_order_while_it_is_asked,
    the_gate_is_not_asked_about_an_order_that_would_fail,
}
on! { [mysql, postgres]: an_order_that_had_to_wait_is_asked_about_again }

#[test]
fn a_bad_reply_closes_nothing_and_is_logged_with_its_cause() {
    let replies: [(Reply, &str); 8] = [
        (|| "<html>".into_response(), "not JSON"),
        (|| r#"{"close": "1"}"#.into_response(), "no `close` list"),
        (|| r#"{"close": ["1", null]}"#.into_response(), "neither text nor a number"),
        (|| r#"{"close": ["2", "01"]}"#.into_response(), "not asked about"),
        (redirect, "redirect"),
        (refusal, "500"),
        (late, "timed out"),
        (huge, "larger than 1 MB"),
    ];
    let shop = Shop::usual(Engine::Sqlite);
    shop.order(2, "1h", &[]);
    for (reply, cause) in replies {
        let gate = Endpoint::new(move |_| reply());
        shop.configure(&(gate.config("gate") + timeout_for(cause)));

        assert_eq!(shop.sweep().says(&["gate_failed", cause]).counts(), [0, 0, 1]);
        eventually("the request is in", || !gate.requests().is_empty());
        assert_eq!(gate.requests(), [json!({ "orders": [{ "key": "1", "number": "1" }] })]);
    }
    shop.configure(&babbling("gate"));
    shop.sweep().says(&["gate_failed", "invalid HTTP"]);
    assert_eq!(shop.statuses(), "unpaid, unpaid");
}

#[test]
fn a_wrong_secret_closes_nothing_and_a_dry_run_never_asks() {
    let (shop, gate) =
        (Shop::usual(Engine::Sqlite), Endpoint::new(|request| allowing(request, |_| true)));
    shop.configure(&gate.config("gate"));
    shop.lapsed("sweep --dry-run").exits(0);
    shop.configure("gate.secret = 'whsec_d3Jvbmc='");

    assert_eq!(shop.sweep().says(&["401"]).never_says("d3Jvbmc").counts(), [0, 0, 1]);
    assert!(gate.requests().is_empty());
    shop.lapsed("status").says(&["the gate failed", "1 without an answer"]);
}

fn orders_that_the_gate_keeps_starve_no_other_and_back_off(engine: Engine) {
    let (shop, gate) =
        (Shop::sample(engine), Endpoint::new(|request| allowing(request, |key| key > 250)));
    shop.backlog(300);
    shop.configure(&(gate.config("gate") + EVERY_SECOND));

    let replica = shop.replica("a");
    assert_eq!(counts(&replica.wait_for("sweep_finished")), [50, 0, 250]);
    assert_eq!(shop.lapsed("status --json").json()["backlog"]["kept_by_gate"], 250);
    shop.lapsed("explain 1").says(&["the gate keeps it", "Next try"]);
    eventually("ticks pass without asking", || {
        let ticks = replica.events("sweep_finished").len();
        ticks >= 2 + gate.requests().len() / 3
    });
    shop.assert_drained(50);
}

#[test]
fn an_order_that_the_gate_chokes_on_ends_up_alone() {
    let gate =
        Endpoint::new(|request| match each(&request["orders"], "key").contains(&"3".into()) {
            true => Err(StatusCode::INTERNAL_SERVER_ERROR),
            false => Ok(allowing(request, |_| true)),
        });
    let shop = Shop::sample(Engine::Sqlite);
    shop.backlog(20);
    shop.configure(&(gate.config("gate") + "batch_size = 8"));

    assert_eq!([(); 3].map(|()| shop.sweep().counts()[0]), [16, 3, 0]);
}

#[test]
fn orders_that_the_gate_always_fails_on_hold_up_no_other() {
    for bad in [1..=120, 21..=140] {
        let gate = Endpoint::new(move |request| {
            match each(&request["orders"], "key")
                .iter()
                .any(|key| bad.contains(&key.parse().unwrap()))
            {
                true => Err(StatusCode::INTERNAL_SERVER_ERROR),
                false => Ok(allowing(request, |_| true)),
            }
        });
        let shop = Shop::sample(Engine::Sqlite);
        shop.backlog(140);
        shop.configure(&(gate.config("gate") + EVERY_SECOND));

        let replica = shop.replica("a");
        replica.wait_for_nth(5, "sweep_finished");
        let closed =
            replica.events("sweep_finished")[..5].iter().map(|sweep| counts(sweep)[0]).sum::<u64>();
        assert_eq!(closed, 20);
    }
}

#[test]
fn a_gate_that_is_down_gets_few_requests() {
    let (shop, gate) = (Shop::sample(Engine::Sqlite), Endpoint::new(|_| refusal()));
    shop.backlog(1000);
    shop.configure(&gate.config("gate"));

    assert_eq!((shop.sweep().counts(), gate.requests().len()), ([0, 0, 1000], 6));
}

#[test]
fn a_gate_that_sends_retry_after_is_left_alone() {
    let gate = Endpoint::new(|_| (StatusCode::SERVICE_UNAVAILABLE, [("retry-after", "1200")]));
    let shop = Shop::sample(Engine::Sqlite);
    shop.backlog(300);
    shop.configure(&gate.config("gate"));

    assert_eq!((shop.sweep().counts(), gate.requests().len()), ([0, 0, 300], 1));
    let rest =
        "SELECT DISTINCT (retry_at - (SELECT tick FROM lapsed_runs)) / 600000 FROM lapsed_holds";
    assert_eq!(shop.run(rest), "2", "tens of minutes");
}

/// Each order waits for a product of its own, and so would be asked about again by itself.
#[test]
fn orders_that_had_to_wait_heed_retry_after_too() {
    let shop = Shop::usual(Engine::Postgres);
    for id in 2..=3 {
        shop.product(id, 0);
        shop.order(id, "3h", &[(id, 1)]);
    }
    let checkout = Mutex::new(Some(shop.begin("UPDATE sample_products SET name = 'sold'")));
    let asked = Mutex::new(BTreeSet::new());
    let gate = Endpoint::new(move |request| {
        let keys = each(&request["orders"], "key");
        let is_up = keys.into_iter().all(|key| asked.lock().unwrap().insert(key));
        checkout.lock().unwrap().take_if(|_| !is_up);
        let status = if is_up { StatusCode::OK } else { StatusCode::SERVICE_UNAVAILABLE };
        (status, [("retry-after", "1200")], allowing(request, |_| true))
    });
    shop.configure(&gate.config("gate"));

    assert_eq!((shop.sweep().counts(), gate.requests().len()), ([0, 0, 3], 3));
}

fn the_gate_is_not_asked_about_an_order_that_would_fail(engine: Engine) {
    let (shop, gate) = (Shop::usual(engine), Endpoint::new(|request| allowing(request, |_| true)));
    shop.order(2, "3h", &[(1, -1)]);
    shop.order(3, "3h", &[(1, 1)]);
    shop.refuse_updates("NEW.id = 3");
    shop.configure(&gate.config("gate"));

    assert_eq!((shop.lapsed("sweep --json").counts(), shop.stock(1)), ([1, 2, 0], 10));
    assert!(gate.requests().iter().all(|request| each(&request["orders"], "key") == ["1"]));
}

/// The checkout ends only once the gate is asked again, and by then the order is being paid.
fn an_order_that_had_to_wait_is_asked_about_again(engine: Engine) {
    let shop = Shop::usual(engine);
    shop.configure(WITH_CLOSE);
    let checkout = Mutex::new(Some(shop.begin("UPDATE sample_products SET name = 'sold'")));
    let is_first = AtomicBool::new(true);
    let gate = Endpoint::new(move |request| {
        let allows = is_first.swap(false, Ordering::Relaxed);
        checkout.lock().unwrap().take_if(|_| !allows);
        allowing(request, |_| allows)
    });
    shop.configure(&gate.config("gate"));

    shop.sweep().says(&["the gate keeps it"]);
    assert_eq!((shop.statuses().as_str(), gate.requests().len()), ("unpaid", 2));
}

fn the_gate_can_write_the_order_while_it_is_asked(engine: Engine) {
    let shop = Shop::usual(engine);
    let url = shop.url.clone();
    let gate = Endpoint::new(move |request| {
        Session::open(&url).run("UPDATE sample_orders SET status = 'paid' WHERE status = 'unpaid'");
        allowing(request, |_| true)
    });
    shop.configure(&gate.config("gate"));

    assert_eq!(shop.sweep().never_says("gate_failed").counts(), [0, 0, 0]);
    assert_eq!((shop.statuses().as_str(), shop.stock(1)), ("paid", 8));
}
