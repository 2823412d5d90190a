//! How long a failure is felt, with default settings.

use std::sync::mpsc;
use std::time::Instant;

use lapsed::lock::{Lock, Redis};
use rustix::process::Signal;

use crate::support::database::Server;
use crate::support::lapsed::{Replica, events};
use crate::support::process::signal;
use crate::support::proxy::Fate;
use crate::support::redis::Node;
use crate::support::shop::{ONE_TICK, Shop};
use crate::support::{eventually, wait};

/// The winner fails just before its first commit, when its lock is fresh and it holds every row.
pub fn after_a_winner_fails(server: &Server) {
    for (label, sent, fate) in [
        ("killed", Some(Signal::KILL), Fate::Cut),
        ("frozen", Some(Signal::STOP), Fate::BlackHoled),
        ("cut off", None, Fate::BlackHoled),
    ] {
        let (shop, redis) = (Shop::on(server), Node::new());
        shop.backlog(100);
        shop.configure(&format!("{ONE_TICK}[lock]\nurl = '{}'", redis.url()));
        let (proxy, (tell, pid)) = (shop.behind_proxy(), mpsc::channel());
        proxy.trap.arm(server.engine.commit_marker(), 0, move |_| {
            sent.into_iter().for_each(|sent| signal(pid.recv().unwrap(), sent));
            fate
        });
        let mut replicas: Vec<Replica> = vec![shop.replica("a")];
        let _ = tell.send(replicas[0].pid());
        proxy.trap.wait();
        let failed_at = Instant::now();
        replicas.extend([shop.replica("b"), shop.replica("c")]);

        shop.run("UPDATE sample_products SET name = 'sold' WHERE id = 1");
        let blocked = failed_at.elapsed().as_secs_f64();
        eventually("orders are closing", || !events(&replicas, "order_closed").is_empty());
        println!(
            "  the winner is {label}: a checkout waits {blocked:.1} s; orders close again after {:.1} s",
            failed_at.elapsed().as_secs_f64()
        );
    }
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
