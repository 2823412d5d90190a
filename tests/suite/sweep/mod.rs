//! One manual sweep of the sample shop, on every database.

mod busy_rows;
mod closing;
mod time_limits;
