//! One manual sweep of the sample shop, on every database.

mod busy_rows;
mod checkouts;
mod closing;
mod failures;
mod host;
mod journal_locks;
mod shop_limits;
mod skipping;
mod slow_statements;
mod time_limits;
mod zones;
