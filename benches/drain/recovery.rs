//! How long a failure is felt.

use std::sync::mpsc;
use std::time::Instant;

use lapsed::lock::{Lock, Redis};
use rustix::process::Signal;

use crate::support::database::Server;
use crate::support::lapsed::Replica;
use crate::support::process::signal;
use crate::support::proxy::Fate;
use crate::support::redis::Node;
use crate::support::shop::{ONE_TICK, Shop};
use crate::support::{eventually, wait};

const RUNS: usize = 5;

/// The winner fails at its first commit, as soon as two others stand by. Its lock is then fresh, and
/// it holds every row. Each figure is the longest of several runs.
pub fn after_a_winner_fails(server: &Server) {
    for (label, ttl, sent, fate) in [
        ("killed", "5s", Some(Signal::KILL), Fate::Cut),
        ("killed, with a ttl of 500 ms", "500ms", Some(Signal::KILL), Fate::Cut),
        ("frozen", "5s", Some(Signal::STOP), Fate::BlackHoled),
        ("cut off from the database", "5s", None, Fate::Partitioned),
        ("left with one dead connection", "5s", None, Fate::BlackHoled),
    ] {
        let runs = [(); RUNS].map(|()| fail_once(server, ttl, sent, fate));
        let longest = |place: usize| runs.iter().map(|run| run[place]).fold(0.0, f64::max);
        println!(
            "  the winner is {label}: a checkout waits {:.2} s; orders close again after {:.2} s",
            longest(0),
            longest(1)
        );
    }
}

/// Returns the seconds until a checkout got its row, and until an order closed.
fn fail_once(server: &Server, ttl: &str, sent: Option<Signal>, fate: Fate) -> [f64; 2] {
    let (shop, redis) = (Shop::on(server), Node::new());
    shop.backlog(100);
    shop.configure(&format!("{ONE_TICK}[lock]\nurl = '{}'\nttl = '{ttl}'", redis.url()));
    let (proxy, (tell, pid), (has_come, moment)) =
        (shop.behind_proxy(), mpsc::channel(), mpsc::channel());
    proxy.trap.arm(server.engine.commit_marker(), 0, move |_| {
        has_come.send(()).unwrap();
        let pid = pid.recv().unwrap();
        sent.into_iter().for_each(|sent| signal(pid, sent));
        fate
    });
    let winner = shop.replica("a");
    moment.recv().unwrap();
    let standbys = [(); 2]
        .map(|()| Replica::start(shop.command(&["run"]).env("LAPSED__DATABASE__URL", &shop.url)));
    standbys.iter().for_each(|standby| drop(standby.wait_for("lock_busy")));

    let failed_at = Instant::now();
    tell.send(winner.pid()).unwrap();
    shop.run("UPDATE sample_products SET name = 'sold' WHERE id = 1");
    let blocked = failed_at.elapsed();
    eventually("orders are closing", || shop.count("closed") > 0);
    [blocked, failed_at.elapsed()].map(|time| time.as_secs_f64())
}

pub fn redlock_with_nodes_away() {
    println!("\nRedlock on five nodes");
    for (label, sent) in [("down", Signal::KILL), ("frozen", Signal::STOP)] {
        let nodes = [(); 5].map(|()| Node::new());
        let lock = Lock::redlock(nodes.iter().map(|node| Redis::new(&node.url()).unwrap()), "job")
            .unwrap();
        nodes[..2].iter().for_each(|node| node.process.signal(sent));
        let timed_try = || {
            let started = Instant::now();
            (wait(lock.try_acquire()).unwrap(), started.elapsed().as_secs_f64() * 1000.0)
        };
        let (mut won, mut busy) = (0.0_f64, 0.0_f64);
        for _ in 0..20 {
            let ((guard, winning), (_, losing)) = (timed_try(), timed_try());
            (won, busy) = (won.max(winning), busy.max(losing));
            assert!(wait(guard.unwrap().release()).unwrap());
        }
        println!(
            "  two nodes {label}: the longest of 20 acquires takes {won:.0} ms, or {busy:.0} ms to find it busy"
        );
    }
}
