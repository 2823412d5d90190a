//! The sample shop's checkout, and the example service around it.

mod flash_sale;
mod orders;

use lapsed::Database;
use lapsed::checkout::Checkout;

use crate::support::shop::Shop;

fn checkout(shop: &Shop) -> Checkout {
    Checkout::new(&Database::new(&shop.url).unwrap())
}
