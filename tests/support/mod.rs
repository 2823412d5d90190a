//! Real servers, real processes and a plain SQL client, for the tests and the benchmark.

pub mod buyers;
pub mod database;
pub mod endpoint;
pub mod examples;
pub mod init;
pub mod known_shops;
pub mod lapsed;
pub mod pgbouncer;
pub mod process;
pub mod proxy;
pub mod redis;
pub mod replication;
pub mod session;
pub mod shards;
pub mod shop;

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use tokio::runtime::Runtime;

/// How long anything is waited for. Only a test that fails takes this long.
pub const PATIENCE: Duration = Duration::from_secs(90);

pub static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());

/// Lets a scenario read from top to bottom, inside the runtime or outside.
pub fn wait<T>(future: impl Future<Output = T>) -> T {
    tokio::task::block_in_place(|| RUNTIME.block_on(future))
}

#[track_caller]
pub fn eventually(what: &str, has_happened: impl FnMut() -> bool) {
    assert!(happens_within(PATIENCE, has_happened), "waited in vain until {what}");
}

pub fn happens_within(limit: Duration, mut has_happened: impl FnMut() -> bool) -> bool {
    let started = Instant::now();
    while !has_happened() {
        if started.elapsed() > limit {
            return false;
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    true
}

#[track_caller]
pub fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
