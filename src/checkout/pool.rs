//! A few connections, lent out one call at a time.

use std::ops::{Deref, DerefMut};
use std::sync::Arc;

use futures_util::future::select_all;
use tokio::sync::{Mutex, MutexGuard};

use crate::db::{Connection, Database};

const SIZE: usize = 8;

#[derive(Clone)]
pub(super) struct Pool(Arc<[Mutex<Connection>]>);

pub(super) struct Loan<'a>(MutexGuard<'a, Connection>);

impl Pool {
    pub fn new(database: &Database) -> Self {
        // SQLite has one writer, and the others would poll for their turn.
        let size = if database.capabilities().has_row_locks { SIZE } else { 1 };
        Self((0..size).map(|_| Mutex::new(Connection::new(database))).collect())
    }

    pub async fn lend(&self) -> Loan<'_> {
        Loan(select_all(self.0.iter().map(|connection| Box::pin(connection.lock()))).await.0)
    }
}

impl Drop for Loan<'_> {
    /// A call that was cancelled must not leave its rows locked: dropping the session rolls back.
    fn drop(&mut self) {
        if self.is_in_transaction() {
            *self.0 = Connection::new(self.database());
        }
    }
}

impl Deref for Loan<'_> {
    type Target = Connection;

    fn deref(&self) -> &Connection {
        &self.0
    }
}

impl DerefMut for Loan<'_> {
    fn deref_mut(&mut self) -> &mut Connection {
        &mut self.0
    }
}
