//! How a call to the checkout ends. Being refused is an outcome, not an error.

/// The outcome of [`Checkout::place`](super::Checkout::place). Only `Placed` takes any stock.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Placement {
    /// The order exists, unpaid, and has its stock.
    Placed {
        /// Its id.
        order: i64,
    },
    /// A product has too little stock.
    Short {
        /// That product.
        product: i64,
        /// What it has.
        available: i64,
    },
    /// A line names no product.
    UnknownProduct {
        /// The id that it names.
        product: i64,
    },
    /// A line's quantity is zero or less, or a product's sum overflows.
    BadQuantity {
        /// That line's product.
        product: i64,
    },
    /// The order has no line, or more than 1,000.
    BadLineCount,
}

/// The outcome of [`Checkout::pay`](super::Checkout::pay).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Payment {
    /// This call paid the order.
    Paid,
    /// An earlier call did.
    AlreadyPaid,
    /// A sweep closed the order first. Refund the money.
    Lapsed,
    /// The buyer cancelled first. Refund the money.
    Cancelled,
    /// There is no such order.
    UnknownOrder,
}

/// The outcome of [`Checkout::cancel`](super::Checkout::cancel).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Cancellation {
    /// This call cancelled the order, and returned its stock.
    Cancelled,
    /// An earlier call did.
    AlreadyCancelled,
    /// A sweep closed the order first.
    Lapsed,
    /// The order is paid, and stays so.
    Paid,
    /// There is no such order.
    UnknownOrder,
}

/// The outcome of [`Checkout::flash_sale`](super::Checkout::flash_sale).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
#[must_use]
pub enum Sale {
    /// The buyer has a new, unpaid order of one unit.
    Bought {
        /// Its id.
        order: i64,
    },
    /// No unit is left now. Those of orders that lapse come back.
    SoldOut,
    /// The buyer has an unpaid or paid order of this product.
    AlreadyBought {
        /// Its id.
        order: i64,
    },
    /// The product's lock stayed busy. Try again.
    Busy,
    /// There is no such product.
    UnknownProduct,
}
