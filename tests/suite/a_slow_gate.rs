//! A gate that is slow. Tests start in the order of their names, and this module's comes first so
//! that its longest wait overlaps with all the others.

use std::time::Duration;

use crate::support::database::Engine;
use crate::support::endpoint::{Endpoint, allowing, each};
use crate::support::shop::Shop;

on! { [sqlite]: a_thousand_orders_close_through_a_gate_that_takes_300_ms_for_each }

/// It takes five minutes, nearly all of them asleep.
fn a_thousand_orders_close_through_a_gate_that_takes_300_ms_for_each(engine: Engine) {
    let (shop, gate) = (Shop::sample(engine), slow_gate(|_| Duration::from_millis(300)));
    shop.backlog(1000);
    shop.configure(&gate.config("gate"));

    assert_eq!(shop.sweep().never_says("gate_failed").counts(), [1000, 0, 0]);
    shop.assert_drained(1000);
    let asked =
        gate.requests().iter().map(|request| each(&request["orders"], "key").len()).sum::<usize>();
    assert!(asked < 1050, "it was asked about {asked} orders");
}

#[test]
fn a_gate_that_turns_slow_times_out_once() {
    let gate = slow_gate(|key| Duration::from_millis(if key > 21 { 300 } else { 0 }));
    let shop = Shop::sample(Engine::Sqlite);
    shop.backlog(50);
    shop.configure(&(gate.config("gate") + "timeout = '4s'"));

    let failures = [(); 2].map(|()| shop.sweep().json()["gate_failures"].clone());
    assert_eq!(failures, [1, 0]);
    shop.assert_drained(50);
}

/// It allows every order, and takes this long for each key.
fn slow_gate(time_for: fn(u32) -> Duration) -> Endpoint {
    Endpoint::new(move |request| {
        allowing(request, |key| {
            std::thread::sleep(time_for(key));
            true
        })
    })
}
