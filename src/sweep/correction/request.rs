//! What a correction is asked to do, and why it may leave an order as it is.

use std::time::Duration;

use serde::Serialize;

use crate::state::journal::Span;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Request {
    pub action: Action,
    /// An order's latest closure must lie in it.
    pub span: Span,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    Undo {
        grace: Duration,
    },
    /// An order that a person has named need not match `orders.paid`.
    Retake {
        are_named: bool,
    },
}

#[derive(Clone, Debug, Serialize)]
pub(crate) struct LeftOrder {
    pub order: String,
    pub reason: String,
    pub state: Cause,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Cause {
    /// It should be corrected, and cannot be now.
    Short,
    /// There is nothing to correct, or no way to tell what.
    Skipped,
}
