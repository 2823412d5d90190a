//! How fast a backlog drains on a quiet shop.

use std::path::Path;
use std::time::Instant;

use crate::client::Client;
use crate::quantile;
use crate::support::database::{Engine, Server};
use crate::workload::{Loaded, Restock, USUAL, Workload};

const RUNS: usize = 5;
/// The loop takes as long for each order, and minutes for them all.
const LOOP_ORDERS: u32 = 5000;

/// Orders a second.
pub struct Rates {
    pub lapsed: Vec<(Restock, f64)>,
    pub classic: f64,
    pub bulk: f64,
}

pub fn each_way(server: &Server) -> Rates {
    let restocks = Restock::on(server);
    // In turns, so that a slow minute of the machine falls on all the ways.
    let turns = [(); RUNS].map(|()| {
        let loads = Vec::from_iter(
            restocks.iter().map(|&restock| Workload { restock, ..USUAL }.load(server)),
        );
        let [bulk, classic] = [(); 2].map(|()| USUAL.load(server));
        let mut rates = Vec::from_iter(
            loads.iter().map(|loaded| f64::from(USUAL.due) / loaded.sweep().seconds),
        );
        rates.extend([rate(bulk, bulk_statements), rate(classic, classic_loop)]);
        loads.into_iter().for_each(|loaded| loaded.verify(USUAL.due.into()));
        rates
    });
    let labels = restocks
        .iter()
        .map(Restock::to_string)
        .chain(["two bulk statements", "the per-order loop"].map(Into::into));
    let mut medians = Vec::from_iter(labels.enumerate().map(|(way, label)| {
        let rates = turns.each_ref().map(|turn| turn[way]);
        println!("  {label}, orders/s: {rates:.0?}");
        quantile(&rates, 0.5)
    }));
    let (classic, bulk) = (medians.pop().unwrap(), medians.pop().unwrap());
    let lapsed = Vec::from_iter(restocks.into_iter().zip(medians));
    for (restock, rate) in &lapsed {
        println!(
            "  {restock}, by the medians: {:.1} times the loop, {:.2} of bulk",
            rate / classic,
            rate / bulk
        );
    }
    Rates { lapsed, classic, bulk }
}

/// Each build goes first in half of the pairs.
pub fn against(server: &Server, baseline: &Path) {
    let programs = [Path::new(env!("CARGO_BIN_EXE_lapsed")), baseline];
    let ratios = [0, 1, 0, 1, 0, 1].map(|first| {
        let (loads, mut seconds) = ([(); 2].map(|()| USUAL.load(server)), [0.0; 2]);
        for side in [first, 1 - first] {
            seconds[side] = loads[side].sweep_with(programs[side]).seconds;
        }
        loads.into_iter().for_each(|loaded| loaded.verify(USUAL.due.into()));
        seconds[1] / seconds[0]
    });
    let mean = (ratios.iter().map(|ratio| ratio.ln()).sum::<f64>() / ratios.len() as f64).exp();
    println!("  its rate over the baseline's: {ratios:.2?}, geometric mean {mean:.2}");
}

pub fn ten_times_the_backlog(server: &Server) {
    for (has_scan_index, label) in [(true, "with"), (false, "without")] {
        // Small ones just before and after the large, so that all meet the same machine.
        let loads = [1, 1, 10, 1, 1]
            .map(|times| Workload { due: USUAL.due * times, has_scan_index, ..USUAL }.load(server));
        let sweeps = loads.each_ref().map(Loaded::sweep);
        loads
            .into_iter()
            .zip([1, 1, 10, 1, 1])
            .for_each(|(loaded, times)| loaded.verify(u64::from(USUAL.due) * times));
        let (seconds, memory) = (sweeps[2].seconds, sweeps[2].peak_megabytes);
        let small = (sweeps.iter().map(|swept| swept.seconds).sum::<f64>() - seconds) / 4.0;
        println!(
            "  ten times the backlog, {label} the index: {small:.2} s, then {seconds:.1} s, {:.1} times as long; {memory:.1} MB",
            seconds / small
        );
    }
}

pub fn at_a_set_rate(server: &Server) {
    let loaded = Workload { due: 10_000, ..USUAL }.load(server);
    loaded.shop.configure("close.max_rate = 2000");
    let swept = loaded.sweep();
    loaded.verify(10_000);
    println!("  with max_rate = 2000: {:.0} orders/s", swept.closed as f64 / swept.seconds);
}

/// `close` returns how many orders it closed.
fn rate(loaded: Loaded, close: fn(&mut Client, Engine) -> u32) -> f64 {
    let (mut client, started) = (Client::new(&loaded.shop.url), Instant::now());
    let closed = close(&mut client, loaded.shop.engine);
    let seconds = started.elapsed().as_secs_f64();
    loaded.verify(closed.into());
    f64::from(closed) / seconds
}

fn classic_loop(client: &mut Client, _: Engine) -> u32 {
    let due = "SELECT id FROM sample_orders WHERE status = 'unpaid' AND placed_at < NOW() - INTERVAL '2' HOUR LIMIT $1";
    for order in client.prepared(due, &[LOOP_ORDERS.into()]) {
        for line in client.prepared(
            "SELECT product_id, quantity FROM sample_order_items WHERE order_id = $1",
            &order,
        ) {
            let stock = client
                .prepared("SELECT stock FROM sample_products WHERE id = $1", &line[..1])[0][0];
            client.prepared(
                "UPDATE sample_products SET stock = $1 WHERE id = $2",
                &[stock + line[1], line[0]],
            );
        }
        client.prepared(
            "UPDATE sample_orders SET status = 'closed', ended_at = NOW() WHERE id = $1",
            &order,
        );
    }
    LOOP_ORDERS
}

fn bulk_statements(client: &mut Client, engine: Engine) -> u32 {
    let due = "status = 'unpaid' AND placed_at < NOW() - INTERVAL '2' HOUR";
    let sums = format!(
        "(SELECT product_id, SUM(quantity) AS units FROM sample_orders JOIN sample_order_items ON order_id = id \
         WHERE {due} GROUP BY product_id) sums"
    );
    let restore = match engine {
        Engine::MySql => format!(
            "UPDATE {sums} STRAIGHT_JOIN sample_products ON id = product_id SET stock = stock + units"
        ),
        _ => format!(
            "UPDATE sample_products SET stock = stock + units FROM {sums} WHERE id = product_id"
        ),
    };
    client.plain(&format!("BEGIN; {restore}; UPDATE sample_orders SET status = 'closed', ended_at = NOW() WHERE {due}; COMMIT")).unwrap();
    USUAL.due
}
