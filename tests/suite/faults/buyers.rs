//! Buyers who place orders, and pay, cancel or forget them around their deadline. They keep receipts
//! of what the shop confirmed to them. An error confirms nothing: the call may have taken effect.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use fastrand::Rng;

use super::LIMIT;
use super::store::{BUSY, Order, ROWS, SCARCE, Store};
use crate::support::session::Session;

const CROWDS: usize = 2;
const BETWEEN_ORDERS: Duration = Duration::from_millis(40);

#[derive(Default)]
pub struct Receipts {
    pub placed: Vec<Order>,
    /// Each order with the status that it was given.
    pub confirmed: Vec<(i64, &'static str)>,
    pub payments_refused: u64,
}

impl Receipts {
    pub fn merge(&mut self, other: Self) {
        self.placed.extend(other.placed);
        self.confirmed.extend(other.confirmed);
        self.payments_refused += other.payments_refused;
    }
}

pub struct Buyers(Vec<(Sender<()>, JoinHandle<Receipts>)>);

impl Buyers {
    pub fn start(store: &Store, dice: &mut Rng) -> Self {
        let start = |_| {
            let (stop, stopped) = mpsc::channel();
            let mut crowd = Crowd {
                store: store.clone(),
                dice: dice.fork(),
                plans: BTreeMap::new(),
                receipts: Receipts::default(),
            };
            let thread = std::thread::spawn(move || {
                let mut session = None;
                while stopped.recv_timeout(BETWEEN_ORDERS) == Err(RecvTimeoutError::Timeout) {
                    session = session.or_else(|| crowd.store.connect().ok());
                    session.take_if(|session| crowd.shop(session).is_err());
                }
                crowd.receipts
            });
            (stop, thread)
        };
        Self((0..CROWDS).map(start).collect())
    }

    pub fn stop(self) -> Receipts {
        let mut receipts = Receipts::default();
        for (stop, thread) in self.0 {
            drop(stop);
            receipts.merge(thread.join().unwrap());
        }
        receipts
    }
}

struct Crowd {
    store: Store,
    dice: Rng,
    /// What is to become of which order, and when.
    plans: BTreeMap<Instant, (i64, &'static str)>,
    receipts: Receipts,
}

impl Crowd {
    fn shop(&mut self, session: &mut Session) -> sqlx::Result<()> {
        let Self { store, dice, plans, receipts } = self;
        while let Some(plan) = plans.first_entry().filter(|plan| *plan.key() < Instant::now()) {
            let (id, status) = plan.remove();
            match store.end(session, &[id], status)? {
                0 => receipts.payments_refused += u64::from(status == "paid"),
                _ => receipts.confirmed.push((id, status)),
            }
        }
        let order = draw_order(store, dice.i64(0..store.shards), 1..=BUSY, dice);
        if !store.place(session, std::slice::from_ref(&order), 0)? {
            let scarce = dice.i64(1..=SCARCE);
            let supply = "UPDATE products SET stock = stock + 3, supplied = supplied + 3";
            return session.try_run(&format!("{supply} WHERE id = {scarce}")).map(drop);
        }
        // The sweep comes up to a second after the deadline, and an undo some seconds after that.
        let near_deadline =
            LIMIT - Duration::from_millis(300) + Duration::from_millis(dice.u64(..1500));
        let plan = match dice.u8(..10) {
            0..3 => Some((near_deadline, "paid")),
            3..5 => Some((near_deadline, "cancelled")),
            5..7 => Some((near_deadline + Duration::from_millis(dice.u64(..4000)), "paid")),
            _ => None,
        };
        plans.extend(plan.map(|(wait, status)| (Instant::now() + wait, (order.id, status))));
        receipts.placed.push(order);
        Ok(())
    }
}

/// Due orders of one shard. Mostly no buyer wants their products, so that several batches run at once.
pub fn draw_backlog(store: &Store, size: usize, dice: &mut Rng) -> Vec<Order> {
    let first = if dice.u8(..4) == 0 { SCARCE + 1 } else { BUSY + 1 };
    let shard = dice.i64(0..store.shards);
    (0..size).map(|_| draw_order(store, shard, first..=ROWS, dice)).collect()
}

fn draw_order(store: &Store, shard: i64, rows: RangeInclusive<i64>, dice: &mut Rng) -> Order {
    let cart = (0..dice.usize(1..=3)).map(|_| (dice.i64(rows.clone()), dice.i64(1..=4))).collect();
    Order { id: store.new_id(shard), member: dice.i64(rows), points: dice.i64(1..100), cart }
}
