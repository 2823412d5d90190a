//! The lock while its servers, or the way to them, fail.

use std::time::Duration;

use lapsed::lock::{Lock, Redis};
use rustix::process::Signal;

use super::setups::KEY;
use crate::support::proxy::{Fate, Proxy};
use crate::support::redis::{Node, Sentinels};
use crate::support::{PATIENCE, eventually, wait};

const MODES: [fn(Redis, &'static str) -> Lock; 3] =
    [Lock::set_nx_px, Lock::setnx_getset, Lock::redisson];

#[test]
fn redlock_works_with_two_of_five_away_and_refuses_with_three() {
    for signal in [Signal::STOP, Signal::KILL] {
        let nodes = [(); 5].map(|()| Node::new());
        let lock =
            Lock::redlock(nodes.iter().map(|node| Redis::new(&node.url()).unwrap()), KEY).unwrap();
        let lock = lock.with_ttl(Duration::from_secs(1));
        nodes[..2].iter().for_each(|node| node.process.signal(signal));

        let guard = wait(lock.try_acquire()).unwrap().unwrap();
        assert!(
            wait(lock.acquire(Duration::from_secs(2))).unwrap().is_none(),
            "it is renewed on a majority"
        );
        nodes[2].process.signal(signal);
        wait(guard.lost());

        let lock = lock.for_key("other").with_ttl(Duration::from_hours(1));
        assert!(wait(lock.try_acquire()).unwrap_err().to_string().contains("2 of 5"));
        eventually("the failed try is cleaned up", || {
            nodes[3..].iter().all(|node| !node.ask::<bool>("EXISTS other"))
        });
    }
}

#[test]
fn redlock_gives_back_a_minority() {
    let nodes = [(); 3].map(|()| Node::new());
    let lock =
        Lock::redlock(nodes.iter().map(|node| Redis::new(&node.url()).unwrap()), KEY).unwrap();
    nodes[..2].iter().for_each(|node| node.tell(&format!("SET {KEY} another")));

    assert!(wait(lock.with_ttl(Duration::from_hours(1)).try_acquire()).unwrap().is_none());
    eventually("the third node is free", || nodes[2].ask::<u32>("DBSIZE") == 0);
    assert_eq!(nodes[0].ask::<String>(&format!("GET {KEY}")), "another");
}

#[test]
fn one_failed_renewal_is_no_loss() {
    for mode in MODES {
        let node = Node::new();
        let proxy = Proxy::to(&node.url());
        let lock = mode(Redis::new(&proxy.url).unwrap(), KEY).with_ttl(Duration::from_secs(4));
        let guard = wait(lock.try_acquire()).unwrap().unwrap();

        for fate in [Fate::BlackHoled, Fate::ReplyCut, Fate::Cut] {
            proxy.trap.arm("\r\nextend\r\n", 0, move |_| fate);
            proxy.trap.wait();
        }
        assert!(wait(guard.release()).unwrap());
    }
}

#[test]
fn an_acquire_whose_reply_is_lost_leaks_nothing() {
    for (mode, fate) in
        MODES.into_iter().zip([Fate::ReplyBlackHoled, Fate::ReplyCut, Fate::ReplyCut])
    {
        let node = Node::new();
        let proxy = Proxy::to(&node.url());
        let lock = mode(Redis::new(&proxy.url).unwrap(), KEY).with_ttl(Duration::from_hours(1));

        proxy.trap.arm("\r\nacquire\r\n", 0, move |_| fate);
        assert!(wait(lock.try_acquire()).is_err());
        let guard = wait(lock.acquire(PATIENCE)).unwrap().unwrap();
        assert!(wait(guard.release()).unwrap());

        // On an open connection the request is sent again, and finds its own token.
        proxy.trap.arm("\r\nacquire\r\n", 0, |_| Fate::ReplyCut);
        assert!(wait(lock.try_acquire()).unwrap().is_some());
    }
}

#[test]
fn a_connection_that_the_server_closed_costs_no_try() {
    let node = Node::new();
    let lock = Lock::set_nx_px(Redis::new(&node.url()).unwrap(), KEY);
    wait(wait(lock.try_acquire()).unwrap().unwrap().release()).unwrap();

    node.tell("CLIENT KILL TYPE normal");
    assert!(wait(lock.try_acquire()).unwrap().is_some());
}

#[test]
fn a_wrong_password_or_ca_is_an_error_without_the_password() {
    let (node, (secured, _)) = (Node::with("requirepass right"), Node::with_tls());
    let wrong_password = Redis::new(&node.url()).unwrap().with_password("hunter2");
    let stranger = rcgen::generate_simple_self_signed([]).unwrap().cert.pem();
    let wrong_ca =
        Redis::new(&secured.url().replace("redis:", "rediss:")).unwrap().with_ca(stranger).unwrap();

    for (redis, cause) in [(wrong_password, "assword"), (wrong_ca, "certificate")] {
        let error = format!(
            "{redis:?} {}",
            wait(Lock::set_nx_px(redis.clone(), KEY).try_acquire()).unwrap_err()
        );
        assert!(error.contains(cause) && !error.contains("hunter2"), "{error}");
    }
}

#[test]
fn a_sentinels_login_is_its_own() {
    let group = Sentinels::new(1);
    let (sentinel, master) = (&group.sentinels[0], &group.servers[0]);
    sentinel.tell("ACL SETUSER watcher on >theirs +@all");
    let redis =
        Redis::sentinel([sentinel.url().replace("//", "//watcher:theirs@")], "shop").unwrap();
    let take = |redis, key| wait(Lock::set_nx_px(redis, key).try_acquire());

    assert!(take(redis.clone(), "open").unwrap().is_some());
    sentinel.tell("SENTINEL SET shop auth-pass ours");
    master.tell("CONFIG SET requirepass ours");
    assert!(take(redis.clone().with_password("ours"), "secured").unwrap().is_some());
    let error = take(redis.with_password("wrong"), "refused").unwrap_err().to_string();
    assert!(error.contains(&master.port.to_string()), "{error}");
}
