//! Sees to it that all the writes of a batch commit together, or not at all.

use super::mapping::Mapping;
use super::reach::Objects;
use super::{Shop, field};
use crate::db::catalog::{self, Cluster};
use crate::db::outline::Write;
use crate::db::{Connection, Error, Fragment, Result, TransactionKind};

impl Shop {
    /// How to begin a batch's transaction.
    pub fn transaction_kind(&self) -> TransactionKind {
        if self.needs_xa {
            TransactionKind::Xa(uuid::Uuid::new_v4().as_u128())
        } else {
            TransactionKind::ShortWait
        }
    }

    /// The server warns of a rolled-back write to a temporary MEMORY table as it does of a lasting
    /// one, so with such tables its warning tells nothing.
    pub fn uses_temporary_tables(&self) -> bool {
        self.objects.reach(&self.on_close, []).has_a_temporary_table
    }

    /// The keys of the statements that call a procedure which this user cannot see. MySQL
    /// compiles those without a word.
    pub fn unknown_calls(&self) -> impl Iterator<Item = &str> {
        let unknown = calls(&self.on_close).filter(|call| !self.objects.names_a_routine(call));
        unknown.map(|call| call.key.as_str())
    }

    /// The keys of the statements that call a procedure with a COMMIT in it.
    pub fn committing_calls(&self) -> impl Iterator<Item = &str> {
        committing_calls(&self.on_close, &self.objects)
    }
}

fn calls(on_close: &[Fragment]) -> impl Iterator<Item = &Fragment> {
    on_close.iter().filter(|statement| statement.starts_with("CALL"))
}

fn committing_calls<'a>(
    on_close: &'a [Fragment],
    objects: &Objects,
) -> impl Iterator<Item = &'a str> {
    let commits = calls(on_close).filter(|call| objects.reach([*call], []).has_a_commit);
    commits.map(|call| call.key.as_str())
}

/// Whether batches run as XA transactions, which no procedure can end. Galera does not support them.
pub(super) async fn needs_xa(
    connection: &mut Connection,
    mapping: &Mapping,
    objects: &Objects,
) -> Result<bool> {
    if calls(&mapping.on_close).next().is_none() {
        return Ok(false);
    }
    if catalog::cluster_of_writers(connection).await? != Some(Cluster::Galera) {
        return Ok(true);
    }
    let problem = "calls a procedure that may end the batch's transaction, which Galera cannot \
                   prevent; take its START TRANSACTION and COMMIT out";
    match committing_calls(&mapping.on_close, objects).next() {
        Some(key) => Err(Error::mismatch(key, problem)),
        None => Ok(false),
    }
}

/// Refuses a write to a table that a rollback would not undo, wherever it can be seen.
pub(super) async fn require_transactions(
    connection: &mut Connection,
    mapping: &Mapping,
    objects: &Objects,
) -> Result<()> {
    let changes = mapping.stock.iter().map(|stock| (&stock.restore, Some(&stock.table)));
    let changes = changes.chain([(&mapping.orders.close, Some(&mapping.orders.table))]);
    for (sql, table) in changes.chain(mapping.on_close.iter().map(|statement| (statement, None))) {
        let writes = objects.reach([sql], table).writes.into_iter();
        for Write { table, if_it_has, .. } in writes.filter(|write| Some(&write.table) != table) {
            let Some(table) = catalog::table(connection, &table).await? else { continue };
            let has =
                |columns: Vec<String>| columns.iter().any(|name| table.column(name).is_some());
            let is_stored = match table.non_transactional.as_deref() {
                // The tables behind a view are among the writes themselves.
                Some("view") => false,
                // A trigger of the shop's writes it in the shop's own transactions too.
                Some("foreign table") => sql.mentions(&table.name.table),
                _ => true,
            };
            if is_stored && if_it_has.is_none_or(has) {
                field::require_transactions(connection, &sql.key, table)?;
            }
        }
    }
    Ok(())
}
