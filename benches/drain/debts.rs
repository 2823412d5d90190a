//! How long stock stays owed, as another session sees it.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::thread;
use std::time::Duration;

use chrono::Utc;

use crate::client::Client;
use crate::support::database::Server;
use crate::workload::{Loaded, Restock, USUAL, Workload};

const TICKS: u32 = 10;
const ORDERS_A_TICK: u32 = 500;

pub fn longest_waits(server: &Server) {
    let workload = Workload { restock: Restock::AfterClose, ..USUAL };
    let loaded = Workload { due: TICKS * ORDERS_A_TICK, ..workload }.load(server);
    let (longest, ()) = watch(&loaded, Duration::from_millis(2), || {
        for _ in 0..TICKS {
            loaded.shop.lapsed(&format!("sweep --limit {ORDERS_A_TICK}")).exits(0);
        }
    });
    loaded.verify((TICKS * ORDERS_A_TICK).into());
    println!(
        "  in {TICKS} sweeps of {ORDERS_A_TICK} orders, the longest debt waited {longest:.2} s"
    );

    let loaded = Workload { due: 10 * USUAL.due, ..workload }.load(server);
    let (longest, swept) = watch(&loaded, Duration::from_millis(25), || loaded.sweep());
    loaded.verify(u64::from(10 * USUAL.due));
    println!(
        "  in a backlog of {}, the longest debt waited {longest:.2} s; {:.1} s in all, {:.1} MB",
        swept.closed, swept.seconds, swept.peak_megabytes
    );
}

/// Returns the age in seconds that the oldest debt had at the first look that no longer found it.
fn watch<T>(loaded: &Loaded, pause: Duration, work: impl FnOnce() -> T) -> (f64, T) {
    let (is_over, mut client) = (&AtomicBool::new(false), Client::new(&loaded.shop.url));
    thread::scope(|scope| {
        let watcher = scope.spawn(move || {
            let (mut longest, mut oldest) = (0, 0);
            while !is_over.load(Relaxed) || oldest > 0 {
                let found =
                    client.prepared("SELECT COALESCE(MIN(owed_since), 0) FROM lapsed_debts", &[]);
                if let since @ 1.. = std::mem::replace(&mut oldest, found[0][0]) {
                    longest = longest.max(Utc::now().timestamp_millis() - since);
                }
                thread::sleep(pause);
            }
            longest as f64 / 1000.0
        });
        let result = work();
        is_over.store(true, Relaxed);
        (watcher.join().unwrap(), result)
    })
}
