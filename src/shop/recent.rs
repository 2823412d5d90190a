//! The orders that came last, by their key or by their date. All are plain reads.

use chrono::{DateTime, Utc};

use super::moment::Moment;
use super::orders::Orders;
use super::time_column::EARLIEST;
use crate::db::row::Row;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result, driver};
use crate::order::Order;

#[derive(Clone)]
pub(crate) struct DatedOrder {
    pub order: Order,
    pub placed_at: Option<DateTime<Utc>>,
}

impl Orders {
    pub fn has_numeric_keys(&self) -> bool {
        self.key.of.kind.is_number()
    }

    /// Orders of any status from this key upwards, the highest first.
    pub async fn by_key(
        &self,
        connection: &mut Connection,
        from: Option<&str>,
        limit: u64,
        moment: &Moment,
    ) -> Result<Vec<DatedOrder>> {
        let key = &self.key;
        let condition = match from {
            Some(from) => sql!(
                "{key} >= {from}",
                key = key.sql,
                from = key.dialect.argument(&key.of, &[from])
            ),
            None => sql!("{key} IS NOT NULL", key = key.sql),
        };
        self.last(connection, &condition, &key.sql, limit, moment).await
    }

    /// Unpaid orders from this time on, the newest first.
    pub async fn unpaid_since(
        &self,
        connection: &mut Connection,
        since: Option<DateTime<Utc>>,
        limit: u64,
        moment: &Moment,
    ) -> Result<Vec<DatedOrder>> {
        let since = self.placed.is_since(since.unwrap_or(EARLIEST), moment.now);
        let condition = sql!("{is_unpaid} AND {since}", is_unpaid = self.is_unpaid(moment), since);
        self.last(connection, &condition, &self.placed.field.sql, limit, moment).await
    }

    /// Orders of any status, the newest first. It may read the whole table.
    pub async fn by_date(
        &self,
        connection: &mut Connection,
        limit: u64,
        moment: &Moment,
    ) -> Result<Vec<DatedOrder>> {
        let is_dated = self.placed.is_since(EARLIEST, moment.now);
        self.last(connection, &is_dated, &self.placed.field.sql, limit, moment).await
    }

    pub async fn count_undated(&self, connection: &mut Connection, moment: &Moment) -> Result<u64> {
        let query = sql!(
            "SELECT COUNT(*) FROM {table} WHERE {is_unpaid} AND {placed} IS NULL",
            table = self.quoted,
            is_unpaid = self.is_unpaid(moment),
            placed = self.placed.field.sql,
        );
        connection.one(&query).await?.parse()
    }

    async fn last(
        &self,
        connection: &mut Connection,
        condition: &Sql,
        column: &Sql,
        limit: u64,
        moment: &Moment,
    ) -> Result<Vec<DatedOrder>> {
        let query = sql!(
            "SELECT {names}, {placed} FROM {table} WHERE {condition} ORDER BY {column} DESC LIMIT {limit}",
            names = self.names(),
            placed = self.placed.field.text(),
            table = self.quoted,
            condition,
            column,
            limit,
        );
        let mut orders = Vec::new();
        let mut keep = |mut row: Row| {
            orders.push(DatedOrder {
                order: Order::read(&mut row),
                placed_at: self.placed_at(&row.text(), moment),
            });
            Ok(())
        };
        connection.run(&query, driver::Rows::ReadableValues(&mut keep)).await?;
        Ok(orders)
    }
}
