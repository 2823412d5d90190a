//! A checkout for the sample shop, on MySQL, MariaDB, PostgreSQL or SQLite. It shows what `lapsed`
//! needs of a shop: stock is taken relative to its present value, and every change of an order is
//! conditional on its being unpaid.
//!
//! ```
//! use lapsed::Database;
//! use lapsed::checkout::{Checkout, Line, Payment, Placement};
//!
//! # #[tokio::main] async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! # let directory = tempfile::tempdir()?;
//! # let url = format!("sqlite:{}/shop.db", directory.path().display());
//! let checkout = Checkout::new(&Database::new(&url)?);
//! checkout.create_tables().await?;
//! checkout.add_product(1, "Kettle", 5).await?;
//!
//! let buyer = 7;
//! if let Placement::Placed { order } = checkout.place(buyer, &[Line { product: 1, quantity: 2 }]).await? {
//!     assert_eq!(checkout.pay(order).await?, Payment::Paid);
//! }
//! assert_eq!(checkout.stock(1).await?, Some(3));
//! # Ok(()) }
//! ```
//!
//! Every call is one transaction. It fails only if the database does, and may then have happened
//! or not; all but [`Checkout::place`] and [`Checkout::add_product`] are safe to repeat.

mod outcome;

use std::collections::BTreeMap;
use std::fmt;
use std::time::Duration;

pub use self::outcome::{Cancellation, Payment, Placement, Sale};
use crate::Database;
use crate::DatabaseError;
use crate::db::{Connection, TransactionKind};
use crate::lock::Lock;
use crate::shop::sample::{self, Update};
use crate::state::migrate;

type Result<T> = std::result::Result<T, DatabaseError>;

const CONNECTIONS: usize = 8;
const MOST_LINES: usize = 1000;

/// One line of a cart.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Line {
    /// The product's id.
    pub product: i64,
    /// Above zero.
    pub quantity: i64,
}

/// The sample shop's checkout. Clones share its connections, of which it opens eight at most.
#[derive(Clone)]
pub struct Checkout {
    database: Database,
}

impl Checkout {
    /// Connects at the first call.
    pub fn new(database: &Database) -> Self {
        // Without row locks there is one writer, and the others would poll for their turn.
        let limit = if database.capabilities().has_row_locks { CONNECTIONS } else { 1 };
        Self { database: database.pooled(limit) }
    }

    fn connect(&self) -> Connection {
        Connection::new(&self.database)
    }

    /// Creates the `sample_*` tables where they are missing, and a SQLite database's file.
    pub async fn create_tables(&self) -> Result<()> {
        let mut connection = Connection::new(&self.database.clone().creating_file());
        let created = migrate::create_sample_shop(&mut connection).await;
        connection.close().await;
        created
    }

    /// Fails if the id is taken, or the stock is negative.
    pub async fn add_product(&self, id: i64, name: &str, stock: i64) -> Result<()> {
        sample::add_product(&mut self.connect(), id, name, stock).await
    }

    /// The units on sale. `None` if there is no such product.
    pub async fn stock(&self, product: i64) -> Result<Option<i64>> {
        sample::stock(&mut self.connect(), product).await
    }

    /// Takes the stock of every line, or of none.
    pub async fn place(&self, buyer: i64, lines: &[Line]) -> Result<Placement> {
        if !(1..=MOST_LINES).contains(&lines.len()) {
            return Ok(Placement::BadLineCount);
        }
        // Products are taken in key order, so that two carts cannot deadlock.
        let mut cart = BTreeMap::<_, i64>::new();
        for &Line { product, quantity } in lines {
            let sum = cart.entry(product).or_default();
            match sum.checked_add(quantity) {
                Some(more) if quantity > 0 => *sum = more,
                _ => return Ok(Placement::BadQuantity { product }),
            }
        }
        let connection = &mut self.connect();
        connection.begin(TransactionKind::Ordinary).await?;
        match place(connection, buyer, &Vec::from_iter(cart)).await {
            placed @ Ok(Placement::Placed { .. }) => connection.commit_or_rollback(placed).await,
            refused => {
                connection.rollback().await;
                refused
            }
        }
    }

    /// Marks an order paid, if it is still unpaid.
    pub async fn pay(&self, order: i64) -> Result<Payment> {
        let connection = &mut self.connect();
        if sample::end_unpaid(connection, order, "paid").await? == Update::Applied {
            return Ok(Payment::Paid);
        }
        Ok(match sample::status(connection, order).await?.as_deref() {
            Some("paid") => Payment::AlreadyPaid,
            Some("cancelled") => Payment::Cancelled,
            Some(_) => Payment::Lapsed,
            None => Payment::UnknownOrder,
        })
    }

    /// Cancels an order and returns its stock, if it is still unpaid.
    pub async fn cancel(&self, order: i64) -> Result<Cancellation> {
        let connection = &mut self.connect();
        connection.begin(TransactionKind::Ordinary).await?;
        let cancelled = cancel(connection, order).await;
        connection.commit_or_rollback(cancelled).await
    }

    /// Sells one unit to a buyer who has no unpaid or paid order of the product.
    ///
    /// Buyers queue for up to `wait` at a lock whose key is `lock`'s, a colon and the product's
    /// id. That only keeps the crowd off the database, whose row lock decides: the sale goes on,
    /// and stays exact, if the lock is lost or its server is away.
    pub async fn flash_sale(
        &self,
        lock: &Lock,
        wait: Duration,
        buyer: i64,
        product: i64,
    ) -> Result<Sale> {
        let refusal = refuse(&mut self.connect(), buyer, product).await?;
        if let Some(refusal) = refusal {
            return Ok(refusal);
        }
        let lock = lock.for_key(format!("{}:{product}", lock.key()));
        let guard = match lock.try_acquire().await {
            Ok(None) => lock.acquire(wait).await,
            tried => tried,
        };
        if matches!(guard, Ok(None)) {
            let refusal = refuse(&mut self.connect(), buyer, product).await?;
            return Ok(refusal.unwrap_or(Sale::Busy));
        }
        let connection = &mut self.connect();
        connection.begin(TransactionKind::Ordinary).await?;
        let sale = sell(connection, buyer, product).await;
        connection.commit_or_rollback(sale).await
    }
}

async fn place(connection: &mut Connection, buyer: i64, cart: &[(i64, i64)]) -> Result<Placement> {
    for &(product, quantity) in cart {
        if sample::take_stock(connection, product, quantity).await? == Update::NoMatch {
            return Ok(match sample::stock(connection, product).await? {
                Some(available) => Placement::Short { product, available },
                None => Placement::UnknownProduct { product },
            });
        }
    }
    Ok(Placement::Placed { order: sample::insert_order(connection, buyer, cart).await? })
}

async fn cancel(connection: &mut Connection, order: i64) -> Result<Cancellation> {
    if sample::end_unpaid(connection, order, "cancelled").await? == Update::Applied {
        sample::return_stock(connection, order).await?;
        return Ok(Cancellation::Cancelled);
    }
    Ok(match sample::status(connection, order).await?.as_deref() {
        Some("paid") => Cancellation::Paid,
        Some("cancelled") => Cancellation::AlreadyCancelled,
        Some(_) => Cancellation::Lapsed,
        None => Cancellation::UnknownOrder,
    })
}

async fn sell(connection: &mut Connection, buyer: i64, product: i64) -> Result<Sale> {
    sample::lock_product(connection, product).await?;
    if let Some(refusal) = refuse(connection, buyer, product).await? {
        return Ok(refusal);
    }
    Ok(match place(connection, buyer, &[(product, 1)]).await? {
        Placement::Placed { order } => Sale::Bought { order },
        _ => Sale::SoldOut,
    })
}

async fn refuse(connection: &mut Connection, buyer: i64, product: i64) -> Result<Option<Sale>> {
    // The stock is read first, so that a buyer whose other request took the last unit is not told
    // "sold out".
    let Some(stock) = sample::stock(connection, product).await? else {
        return Ok(Some(Sale::UnknownProduct));
    };
    Ok(match sample::live_order(connection, buyer, product).await? {
        Some(order) => Some(Sale::AlreadyBought { order }),
        None => (stock <= 0).then_some(Sale::SoldOut),
    })
}

impl fmt::Debug for Checkout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Checkout").field(&self.database).finish()
    }
}
