//! Connections, dialects, the catalog and SQL text. It knows nothing of shops or of orders.

pub(crate) mod abandoned;
pub(crate) mod catalog;
mod connection;
mod database;
pub(crate) mod dialect;
pub(crate) mod driver;
pub(crate) mod error;
mod fragment;
mod jdbc;
mod location;
mod login;
mod other_session;
pub(crate) mod outline;
mod pool;
mod pooler;
pub(crate) mod row;
pub(crate) mod schema;
mod session;
pub(crate) mod sql;
mod statements;
mod syntax;
pub(crate) mod text_time;

pub(crate) use connection::{Connection, Now, Rollback};
pub(crate) use database::ByDialect;
pub use database::Database;
pub(crate) use dialect::TransactionKind;
pub use error::Error;
pub(crate) use error::{ErrorKind, Result};
pub(crate) use fragment::{Fragment, Placeholder};
pub(crate) use location::Location;
pub(crate) use pool::{Pool, Turn};
pub(crate) use syntax::Syntax;
