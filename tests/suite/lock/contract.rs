//! The one suite that every mode passes, on every topology.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use futures_util::FutureExt;
use lapsed::lock::{Guard, Lock};
use tokio::time::{sleep, timeout};

use super::setups::{self, Setup};
use crate::support::database::Engine;
use crate::support::{PATIENCE, wait};

const SHORT: Duration = Duration::from_millis(1500);
/// Longer than any test waits, so that a lock that is free again was freed, and did not expire.
const LONG: Duration = Duration::from_hours(1);

macro_rules! contract {
    ($($name:ident: $setup:expr,)*) => {$(
        #[test]
        fn $name() {
            holds_up(&$setup);
        }
    )*};
}

contract! {
    set_nx_px: setups::single(Lock::set_nx_px),
    set_nx_px_on_sentinel: setups::sentinel(Lock::set_nx_px),
    set_nx_px_on_cluster: setups::cluster(Lock::set_nx_px),
    set_nx_px_with_tls_and_acl: setups::secured(Lock::set_nx_px),
    setnx_getset: setups::single(Lock::setnx_getset),
    setnx_getset_on_sentinel: setups::sentinel(Lock::setnx_getset),
    setnx_getset_on_cluster: setups::cluster(Lock::setnx_getset),
    setnx_getset_with_tls_and_acl: setups::secured(Lock::setnx_getset),
    redisson: setups::single(Lock::redisson),
    redisson_on_sentinel: setups::sentinel(Lock::redisson),
    redisson_on_cluster: setups::cluster(Lock::redisson),
    redisson_with_tls_and_acl: setups::secured(Lock::redisson),
    redlock: setups::redlock(),
    database_on_mysql: setups::database(Engine::MySql),
    database_on_postgres: setups::database(Engine::Postgres),
    database_on_sqlite: setups::database(Engine::Sqlite),
}

fn holds_up(setup: &Setup) {
    let client = |ttl| (setup.client)().with_ttl(ttl);
    wait(async {
        it_excludes_until_it_is_released(client(LONG), client(LONG)).await;
        it_is_freed_with_the_last_of_its_guards(client(LONG), client(LONG)).await;
        a_dropped_guard_and_a_cancelled_acquire_free_it(client(LONG), client(LONG)).await;
        it_is_renewed_past_its_ttl(client(SHORT), client(SHORT)).await;
        a_holder_that_lost_it_is_told_and_spares_the_next(client(SHORT), client(LONG), &setup.wipe)
            .await;
        it_guards_a_counter([(); 4].map(|()| client(LONG))).await;
    });
    it_expires_with_its_holder(client(SHORT), client(LONG));
}

async fn take(lock: &Lock) -> Guard {
    lock.acquire(PATIENCE).await.unwrap().expect("the lock stayed busy")
}

async fn is_busy(lock: &Lock) -> bool {
    lock.try_acquire().await.unwrap().is_none()
}

async fn it_excludes_until_it_is_released(mine: Lock, other: Lock) {
    let guard = mine.try_acquire().await.unwrap().unwrap();
    assert!(guard.is_held() && is_busy(&other).await && is_busy(&mine).await);
    assert!(other.acquire(Duration::from_millis(150)).await.unwrap().is_none());

    let (next, was_mine) = tokio::join!(take(&other), guard.release());
    assert!(was_mine.unwrap() && next.release().await.unwrap());
}

async fn it_is_freed_with_the_last_of_its_guards(mine: Lock, other: Lock) {
    let outer = take(&mine).await;
    let inner = outer.reenter().await.unwrap().unwrap();
    assert!(outer.release().await.unwrap());
    assert!(inner.is_held() && is_busy(&other).await);
    assert!(inner.release().await.unwrap());
    assert!(take(&other).await.release().await.unwrap());
}

async fn a_dropped_guard_and_a_cancelled_acquire_free_it(mine: Lock, other: Lock) {
    drop(take(&mine).await);
    take(&other).await.release().await.unwrap();

    drop(mine.try_acquire().now_or_never());
    sleep(Duration::from_millis(100)).await;
    take(&other).await.release().await.unwrap();
}

async fn it_is_renewed_past_its_ttl(mine: Lock, other: Lock) {
    let guard = take(&mine).await;
    assert!(other.acquire(SHORT * 2).await.unwrap().is_none());
    assert!(guard.release().await.unwrap());
}

async fn a_holder_that_lost_it_is_told_and_spares_the_next(
    mine: Lock,
    other: Lock,
    wipe: &dyn Fn(),
) {
    let guard = take(&mine).await;
    wipe();
    let next = take(&other).await;

    timeout(PATIENCE, guard.lost()).await.unwrap();
    assert!(!guard.is_held() && guard.reenter().await.unwrap().is_none());
    assert!(!guard.release().await.unwrap());
    assert!(is_busy(&mine).await && next.release().await.unwrap());
}

async fn it_guards_a_counter(clients: [Lock; 4]) {
    let counter = Arc::new(AtomicU32::new(0));
    let tasks = clients.iter().cycle().take(16).cloned().map(|lock| {
        let counter = counter.clone();
        tokio::spawn(async move {
            for _ in 0..5 {
                let guard = take(&lock).await;
                let seen = counter.load(SeqCst);
                sleep(Duration::from_millis(1)).await;
                counter.store(seen + 1, SeqCst);
                guard.release().await.unwrap();
            }
        })
    });
    futures_util::future::try_join_all(tasks).await.unwrap();
    assert_eq!(counter.load(SeqCst), 80);
}

/// A runtime that stops is a holder that died.
fn it_expires_with_its_holder(mine: Lock, other: Lock) {
    let doomed = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let guard = doomed.block_on(take(&mine));
    drop(doomed);

    let next = wait(take(&other));
    assert!(!guard.is_held() && next.is_held());
}
