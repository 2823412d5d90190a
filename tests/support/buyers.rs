//! Live buyers, who keep checking out while a test does its work.

use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::thread;

use super::eventually;
use super::session::Session;

#[derive(Default)]
pub struct Checkouts {
    pub done: u32,
    /// The errors of those that the server ended.
    pub killed: Vec<String>,
}

/// `checkout` is given the buyer's number and a number of its own, and returns its statements,
/// which are sent one by one.
pub fn buying_during(
    url: &str,
    buyers: u32,
    checkout: impl Fn(u32, u32) -> Vec<String> + Sync,
    work: impl FnOnce(),
) -> Checkouts {
    let (is_over, started) = (AtomicBool::new(false), AtomicU32::new(0));
    let keep_buying = |buyer| {
        let (mut session, mut own) = (Session::open(url), Checkouts::default());
        while !is_over.load(Relaxed) {
            let statements = checkout(buyer, started.fetch_add(1, Relaxed));
            session.run("BEGIN");
            let ran = statements.iter().try_for_each(|sql| session.try_run(sql).map(drop));
            session.run(if ran.is_ok() { "COMMIT" } else { "ROLLBACK" });
            match ran {
                Ok(()) => own.done += 1,
                Err(error) => own.killed.push(error.to_string()),
            }
        }
        own
    };
    thread::scope(|scope| {
        let threads = Vec::from_iter((0..buyers).map(|n| scope.spawn(move || keep_buying(n))));
        {
            let _stop = SetOnDrop(&is_over);
            eventually("the buyers are at it", || started.load(Relaxed) > 5 * buyers);
            work();
        }
        let mut all = Checkouts::default();
        for own in threads.into_iter().map(|thread| thread.join().unwrap()) {
            all.done += own.done;
            all.killed.extend(own.killed);
        }
        all
    })
}

/// Stops the buyers even if the work panics.
struct SetOnDrop<'a>(&'a AtomicBool);

impl Drop for SetOnDrop<'_> {
    fn drop(&mut self) {
        self.0.store(true, Relaxed);
    }
}
