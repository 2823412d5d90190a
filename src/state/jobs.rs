//! `lapsed_jobs`: the shop's table whose orders each owner closes.
//!
//! A config without `[jobs]` may run without this table, or without rights on it. So here a table
//! that cannot be used counts as an empty one.

use crate::db::sql::sql;
use crate::db::{Connection, Result};

pub(crate) async fn table_of(connection: &mut Connection, owner: &str) -> Result<Option<String>> {
    let query =
        sql!("SELECT shop_table FROM {prefix}lapsed_jobs WHERE orders_table = {owner}", owner);
    Ok(or_empty(connection.optional(&query).await)?.map(|mut row| row.text()))
}

pub(crate) async fn owners_on(connection: &mut Connection, table: &str) -> Result<Vec<String>> {
    let query = sql!(
        "SELECT orders_table FROM {prefix}lapsed_jobs WHERE shop_table = {table} ORDER BY 1",
        table
    );
    or_empty(connection.texts(&query).await)
}

pub(crate) async fn register(connection: &mut Connection, owner: &str, table: &str) -> Result<()> {
    let update = sql!(
        "UPDATE {prefix}lapsed_jobs SET shop_table = {table} WHERE orders_table = {owner}",
        table,
        owner
    );
    let row = sql!(
        "{prefix}lapsed_jobs (orders_table, shop_table) VALUES ({owner}, {table})",
        owner,
        table
    );
    or_empty(connection.upsert(&update, &row).await)
}

pub(crate) async fn forget(connection: &mut Connection, owner: &str) -> Result<()> {
    let delete = sql!("DELETE FROM {prefix}lapsed_jobs WHERE orders_table = {owner}", owner);
    or_empty(connection.execute(&delete).await.map(drop))
}

fn or_empty<T: Default>(result: Result<T>) -> Result<T> {
    result.or_else(|error| if error.is_misconfiguration() { Ok(T::default()) } else { Err(error) })
}
