//! `lapsed check`: all that can be known about a config without writing anything. It goes on past
//! a fault wherever it can, and every finding names its fix.

mod brake;
mod endpoints;
mod findings;
mod orders;
mod preset;
mod records;
mod rights;
mod run;
mod schema;
mod stock;
mod undo;
mod zones;

pub(super) use self::endpoints::failing_endpoints;
pub(crate) use self::run::run;
