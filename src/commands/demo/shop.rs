//! The demo's shop: filled through the checkout, and checked from its own rows.

use std::time::Duration;

use crate::checkout::{Checkout, Line, Placement};
use crate::db::{Connection, Database, Result};
use crate::shop::sample;

pub(super) const LAPSED: u64 = 300;
const PAID: u64 = 100;
pub(super) const YOUNG: u64 = 50;
pub(super) const MISDATED: u64 = 40;
const PRODUCTS: i64 = 12;
const STOCK: i64 = 1000;

pub(super) struct Balance {
    pub closed: u64,
    unpaid: u64,
    pub faults: Vec<String>,
}

/// Returns a description of the shop, for the user.
pub(super) async fn fill(database: &Database) -> Result<String> {
    let checkout = Checkout::new(database);
    checkout.create_tables().await?;
    for id in 1..=PRODUCTS {
        checkout.add_product(id, &format!("product {id}"), STOCK).await?;
    }
    for placed in 0..LAPSED + PAID + YOUNG {
        if placed == LAPSED + PAID {
            backdate(database, 0, Duration::from_hours(3)).await?;
        }
        if let Some(order) = place(&checkout).await?
            && (LAPSED..LAPSED + PAID).contains(&placed)
        {
            let _ = checkout.pay(order).await?;
        }
    }
    Ok(format!(
        "Filled a shop at {database}: {PRODUCTS} products of {STOCK} units each.\n\
         Its orders: {LAPSED} unpaid and 3 hours old, {PAID} paid, {YOUNG} unpaid and new. The limit is 2 hours."
    ))
}

pub(super) async fn place_misdated(database: &Database) -> Result<()> {
    let (checkout, mut first) = (Checkout::new(database), None);
    for _ in 0..MISDATED {
        first = first.or(place(&checkout).await?);
    }
    backdate(database, first.unwrap_or(i64::MAX), Duration::from_hours(8)).await
}

async fn place(checkout: &Checkout) -> Result<Option<i64>> {
    let cart = [(); 3]
        .map(|()| Line { product: fastrand::i64(1..=PRODUCTS), quantity: fastrand::i64(1..=3) });
    Ok(match checkout.place(fastrand::i64(1..1000), &cart).await? {
        Placement::Placed { order } => Some(order),
        _ => None,
    })
}

async fn backdate(database: &Database, first: i64, age: Duration) -> Result<()> {
    let mut connection = Connection::new(database);
    sample::backdate(&mut connection, first, age).await?;
    connection.close().await;
    Ok(())
}

pub(super) async fn check(connection: &mut Connection, unpaid: u64) -> Result<Balance> {
    let mut faults = Vec::new();
    for (status, expected) in [("closed", LAPSED), ("paid", PAID), ("unpaid", unpaid)] {
        let found = sample::count(connection, status).await?;
        if found != expected {
            faults.push(format!("{found} orders are {status}, not {expected}"));
        }
    }
    let unbalanced = sample::unbalanced(connection, STOCK).await?;
    faults.extend(unbalanced.iter().map(|product| format!("the stock of {product} is wrong")));
    Ok(Balance { closed: sample::count(connection, "closed").await?, unpaid, faults })
}

impl Balance {
    pub fn verdict(&self) -> String {
        if !self.faults.is_empty() {
            return format!("Check FAILED: {}.", self.faults.join("; "));
        }
        format!(
            "Check passed: {} orders are closed, {PAID} are paid, and {} new ones are open.\n\
             For every product, its stock plus its units in paid and open orders is {STOCK}.",
            self.closed, self.unpaid
        )
    }
}
