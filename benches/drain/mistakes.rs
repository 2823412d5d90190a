//! What the brake costs, and how fast a mistake is undone.

use std::process::Command;
use std::time::Duration;

use chrono::Utc;

use crate::checkouts::{self, Habit};
use crate::rest::{tick_times, with_paid_orders};
use crate::support::database::Server;
use crate::support::lapsed::Replica;
use crate::support::shop::Shop;
use crate::workload::{Loaded, USUAL, Workload};
use crate::{NewShop, quantile};

const RUNS: usize = 3;
const TICKS: usize = 60;

pub fn undo(new_shop: NewShop) {
    let turns = [(); RUNS].map(|()| {
        let loaded = USUAL.load_into(new_shop(), |_| {});
        let seconds = [loaded.sweep().seconds, loaded.undo()];
        loaded.verify(0);
        seconds.map(|seconds| f64::from(USUAL.due) / seconds)
    });
    let [drain, undo] = [0, 1].map(|way| quantile(&turns.map(|turn| turn[way]), 0.5));
    println!(
        "  drain and undo, orders/s: {turns:.0?}; medians {drain:.0} and {undo:.0}, {:.2} of the drain",
        undo / drain
    );

    let loaded = closed(new_shop(), Workload { due: 5000, ..USUAL });
    loaded.shop.run("CREATE TABLE notes (order_id BIGINT)");
    loaded.shop.configure("shop = { preset = 'sample', on_undo = 'INSERT INTO notes VALUES ({order})', orders.undo_if = 'buyer_id >= 0' }");
    println!("  undo one by one: {:.0} orders/s", 5000.0 / loaded.undo());
    loaded.verify(0);
}

pub fn undo_beside_a_checkout(server: &Server) {
    let loaded = closed(Shop::on(server), USUAL);
    let (beside, seconds) = checkouts::shop_during(&loaded.shop, &[Habit::Cart], || loaded.undo());
    loaded.verify(0);
    println!(
        "  undo beside a checkout: {} of {} killed; p99 {:.1} ms; {:.0} orders/s",
        beside.killed,
        beside.millis.len(),
        quantile(&beside.millis, 0.99),
        f64::from(USUAL.due) / seconds
    );
}

fn closed(shop: Shop, workload: Workload) -> Loaded {
    let loaded = workload.load_into(shop, |_| {});
    loaded.sweep();
    loaded
}

/// Each shop gets a new order between any two of its ticks, so that the brake has something to read.
/// With `BASELINE`, that build runs the shop without the brake.
pub fn brake(new_shop: NewShop) {
    let shops = [("", 0), ("brake.orders = 500", 1)].map(|(brake, second)| {
        let (shop, redis) = with_paid_orders(new_shop(), 200_000, second);
        shop.configure(brake);
        (shop, redis)
    });
    let replicas = [(0, std::env::var_os("BASELINE")), (1, None)].map(|(place, program)| {
        let mut command = Command::new(program.unwrap_or(env!("CARGO_BIN_EXE_lapsed").into()));
        Replica::start(command.current_dir(shops[place].0.path("")).args([
            "run",
            "--config",
            "lapsed.toml",
        ]))
    });
    for id in 1_000_000.. {
        if replicas.iter().all(|replica| replica.events("lock_released").len() > TICKS) {
            break;
        }
        // Half way between two ticks.
        let millis = (1500 - Utc::now().timestamp_subsec_millis()) % 1000;
        std::thread::sleep(Duration::from_millis(millis.max(100).into()));
        shops.iter().for_each(|(shop, _)| shop.order(id, "0s", &[]));
    }
    assert!(replicas[1].events("brake_tripped").is_empty());
    let [without, with] = replicas.each_ref().map(|replica| {
        let times = tick_times(replica);
        times.iter().sum::<f64>() / times.len() as f64
    });
    println!(
        "  an empty tick, mean: {without:.1} ms, and {with:.1} ms with the brake, which adds {:.1} ms",
        with - without
    );
}
