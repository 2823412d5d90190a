//! Reading many orders when the read fails on a few of them.

use super::policy::splitting::Splitter;
use crate::db::{Error, Result};
use crate::order::Order;

/// Runs a plain read on these orders, and returns those on which it fails with their errors.
pub(super) async fn read_around_failures(
    orders: Vec<Order>,
    mut read: impl AsyncFnMut(&[Order]) -> Result<()>,
) -> Result<Vec<(Order, Error)>> {
    let (mut parts, mut failed) = (Splitter::new(orders, usize::MAX), Vec::new());
    while let Some(part) = parts.next(usize::MAX) {
        match read(&part).await {
            Ok(()) => parts.grow(),
            Err(error) if error.may_depend_on_rows => {
                failed.extend(parts.fail(part).zip(Some(error)))
            }
            Err(error) => return Err(error),
        }
    }
    Ok(failed)
}
