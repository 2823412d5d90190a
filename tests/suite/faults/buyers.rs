//! Buyers who place orders, and pay, cancel or forget them around their deadline. Each keeps a
//! receipt of what the shop confirmed to them.

use std::time::Duration;

use fastrand::Rng;
use lapsed::Database;
use lapsed::checkout::{Cancellation, Checkout, Line, Payment, Placement};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::{MissedTickBehavior, interval, sleep};
use tokio_util::sync::CancellationToken;

use super::{LIMIT, PRODUCTS};
use crate::support::{RUNTIME, wait};

const BETWEEN_BUYERS: Duration = Duration::from_millis(10);
const MOST_AT_ONCE: usize = 1000;

#[derive(Debug)]
pub struct Receipt {
    pub order: i64,
    pub cart: Vec<Line>,
    /// The status that the shop confirmed.
    pub confirmed: Option<&'static str>,
    pub was_too_late: bool,
}

pub struct Buyers {
    closing_time: CancellationToken,
    crowd: JoinHandle<Vec<Receipt>>,
}

impl Buyers {
    pub fn start(url: &str, mut dice: Rng) -> Self {
        let (checkout, closing_time) =
            (Checkout::new(&Database::new(url).unwrap()), CancellationToken::new());
        let door = closing_time.clone();
        let crowd = RUNTIME.spawn(async move {
            let (mut visits, mut receipts, mut arrivals) =
                (JoinSet::new(), Vec::new(), interval(BETWEEN_BUYERS));
            arrivals.set_missed_tick_behavior(MissedTickBehavior::Delay);
            while door.run_until_cancelled(arrivals.tick()).await.is_some() {
                receipts
                    .extend(std::iter::from_fn(|| visits.try_join_next()).flat_map(Result::unwrap));
                if visits.len() < MOST_AT_ONCE {
                    visits.spawn(visit(checkout.clone(), dice.fork()));
                }
            }
            receipts.extend(visits.join_all().await.into_iter().flatten());
            receipts
        });
        Self { closing_time, crowd }
    }

    /// Lets those who are in the shop finish.
    pub fn stop(self) -> Vec<Receipt> {
        self.closing_time.cancel();
        wait(self.crowd).unwrap()
    }
}

/// An error confirms nothing: the call may or may not have taken effect.
async fn visit(checkout: Checkout, mut dice: Rng) -> Option<Receipt> {
    let cart: Vec<_> = (0..dice.usize(1..=3))
        .map(|_| Line { product: dice.i64(1..=PRODUCTS), quantity: dice.i64(1..=4) })
        .collect();
    let Ok(Placement::Placed { order }) = checkout.place(dice.i64(1..10_000), &cart).await else {
        return None;
    };
    let mut receipt = Receipt { order, cart, confirmed: None, was_too_late: false };
    // The sweep comes up to a second after the deadline.
    sleep(LIMIT - Duration::from_millis(300) + Duration::from_millis(dice.u64(..1500))).await;
    match dice.u8(..10) {
        0..4 => match checkout.pay(order).await {
            Ok(Payment::Paid) => receipt.confirmed = Some("paid"),
            lost => receipt.was_too_late = matches!(lost, Ok(Payment::Lapsed)),
        },
        4..6 if matches!(checkout.cancel(order).await, Ok(Cancellation::Cancelled)) => {
            receipt.confirmed = Some("cancelled")
        }
        _ => {}
    }
    Some(receipt)
}
