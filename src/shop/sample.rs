//! The sample shop's statements, for the checkout and the demo.

use std::time::Duration;

use crate::db::dialect::IfBusy;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result};

/// How a conditional UPDATE of one row ended.
#[derive(PartialEq, Eq)]
pub(crate) enum Update {
    Applied,
    NoMatch,
}

async fn update_one(connection: &mut Connection, update: &Sql) -> Result<Update> {
    Ok(if connection.execute(update).await? == 1 { Update::Applied } else { Update::NoMatch })
}

/// The database's time less `age`, as the sample shop writes it.
fn time(connection: &Connection, age: Duration) -> Sql {
    connection.dialect().utc_time_ago(age.as_secs())
}

pub(crate) async fn add_product(
    connection: &mut Connection,
    id: i64,
    name: &str,
    stock: i64,
) -> Result<()> {
    let insert = sql!(
        "INSERT INTO {prefix}sample_products (id, name, stock) VALUES ({id}, {name}, {stock})",
        id,
        name,
        stock,
    );
    connection.execute(&insert).await.map(drop)
}

/// `None` if there is no such product.
pub(crate) async fn stock(connection: &mut Connection, product: i64) -> Result<Option<i64>> {
    let query = sql!("SELECT stock FROM {prefix}sample_products WHERE id = {product}", product);
    connection.optional(&query).await?.map(|mut row| row.parse()).transpose()
}

pub(crate) async fn lock_product(connection: &mut Connection, product: i64) -> Result<()> {
    let lock = connection.dialect().for_update(IfBusy::Wait);
    let query =
        sql!("SELECT id FROM {prefix}sample_products WHERE id = {product} {lock}", product, lock);
    connection.execute(&query).await.map(drop)
}

/// It changes nothing unless the product has that much.
pub(crate) async fn take_stock(
    connection: &mut Connection,
    product: i64,
    quantity: i64,
) -> Result<Update> {
    let update = sql!(
        "UPDATE {prefix}sample_products SET stock = stock - {quantity} \
         WHERE id = {product} AND stock >= {quantity}",
        quantity,
        product,
    );
    update_one(connection, &update).await
}

/// Returns the new order's id. Each line is a product and a quantity.
pub(crate) async fn insert_order(
    connection: &mut Connection,
    buyer: i64,
    lines: &[(i64, i64)],
) -> Result<i64> {
    let insert = sql!(
        "INSERT INTO {prefix}sample_orders (buyer_id, status, placed_at) VALUES ({buyer}, 'unpaid', {now})",
        buyer,
        now = time(connection, Duration::ZERO),
    );
    let id_query = match connection.dialect().last_insert_id() {
        Some(query) => connection.execute(&insert).await.map(|_| query)?,
        None => sql!("{insert} RETURNING id", insert),
    };
    let order: i64 = connection.one(&id_query).await?.parse()?;
    let rows = lines.iter().map(|(product, quantity)| {
        sql!("({order}, {product}, {quantity})", order, product, quantity)
    });
    let insert = sql!(
        "INSERT INTO {prefix}sample_order_items (order_id, product_id, quantity) VALUES {rows}",
        rows = Sql::join(rows, ", "),
    );
    connection.execute(&insert).await?;
    Ok(order)
}

/// It changes nothing unless the order is unpaid.
pub(crate) async fn end_unpaid(
    connection: &mut Connection,
    order: i64,
    status: &str,
) -> Result<Update> {
    let update = sql!(
        "UPDATE {prefix}sample_orders SET status = {status}, ended_at = {now} \
         WHERE id = {order} AND status = 'unpaid'",
        status,
        now = time(connection, Duration::ZERO),
        order,
    );
    update_one(connection, &update).await
}

pub(crate) async fn status(connection: &mut Connection, order: i64) -> Result<Option<String>> {
    let query = sql!("SELECT status FROM {prefix}sample_orders WHERE id = {order}", order);
    Ok(connection.optional(&query).await?.map(|mut row| row.text()))
}

pub(crate) async fn return_stock(connection: &mut Connection, order: i64) -> Result<()> {
    let lines = sql!(
        "SELECT product_id, quantity FROM {prefix}sample_order_items \
         WHERE order_id = {order} ORDER BY product_id",
        order,
    );
    for mut line in connection.rows(&lines).await? {
        let (product, quantity): (i64, i64) = (line.parse()?, line.parse()?);
        let update = sql!(
            "UPDATE {prefix}sample_products SET stock = stock + {quantity} WHERE id = {product}",
            quantity,
            product,
        );
        connection.execute(&update).await?;
    }
    Ok(())
}

/// The buyer's unpaid or paid order of this product.
pub(crate) async fn live_order(
    connection: &mut Connection,
    buyer: i64,
    product: i64,
) -> Result<Option<i64>> {
    let query = sql!(
        "SELECT id FROM {prefix}sample_orders JOIN {prefix}sample_order_items ON order_id = id \
         WHERE buyer_id = {buyer} AND product_id = {product} AND status IN ('unpaid', 'paid') LIMIT 1",
        buyer,
        product,
    );
    connection.optional(&query).await?.map(|mut row| row.parse()).transpose()
}

/// Makes every order from the id `first` on `age` old.
pub(crate) async fn backdate(connection: &mut Connection, first: i64, age: Duration) -> Result<()> {
    let update = sql!(
        "UPDATE {prefix}sample_orders SET placed_at = {then} WHERE id >= {first}",
        then = time(connection, age),
        first
    );
    connection.execute(&update).await.map(drop)
}

pub(crate) async fn count(connection: &mut Connection, status: &str) -> Result<u64> {
    let query = sql!("SELECT COUNT(*) FROM {prefix}sample_orders WHERE status = {status}", status);
    connection.one(&query).await?.parse()
}

/// The products whose stock, plus their units in unpaid and paid orders, is not `total`.
pub(crate) async fn unbalanced(connection: &mut Connection, total: i64) -> Result<Vec<String>> {
    let query = sql!(
        "SELECT name FROM {prefix}sample_products p WHERE {total} <> stock + \
         (SELECT COALESCE(SUM(quantity), 0) FROM {prefix}sample_order_items \
         JOIN {prefix}sample_orders o ON o.id = order_id \
         WHERE product_id = p.id AND status IN ('unpaid', 'paid'))",
        total,
    );
    connection.texts(&query).await
}
