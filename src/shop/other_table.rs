//! A stock table in another database than the orders.

use std::collections::HashMap;

use rust_decimal::Decimal;

use super::field::Field;
use super::limits::CurrentLimits;
use super::mapping::{EpochUnit, StockMapping};
use super::moment::Moment;
use super::stock::StockTable;
use super::time_column::epoch;
use crate::db::row::Row;
use crate::db::schema::ColumnType;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result, catalog};

pub(crate) struct OtherTable {
    pub stock: StockTable,
    pub moment: Moment,
}

impl OtherTable {
    /// `unit` is that of the orders' times. Without one, `{now}` is this server's own time, since
    /// the orders' way of writing it may mean nothing here.
    pub async fn resolve(
        connection: &mut Connection,
        mapping: &StockMapping,
        unit: Option<EpochUnit>,
    ) -> Result<Self> {
        catalog::supported_server(connection).await?;
        let (stock, now) =
            (StockTable::resolve(connection, mapping).await?, connection.now().await?);
        let written = match unit {
            Some(unit) => sql!("{now}", now = epoch(now.to_utc(), unit)),
            None => sql!("CURRENT_TIMESTAMP"),
        };
        let moment = Moment { now, limits: CurrentLimits::default(), written, dates: None };
        Ok(Self { stock, moment })
    }

    /// Maps what the lines say to the keys of the rows that they mean, as a join in one database
    /// would. An item that is left out has no row, and one that is mapped may yet have none.
    pub async fn keys_of(
        &self,
        connection: &mut Connection,
        items: &[&str],
    ) -> Result<HashMap<String, String>> {
        let (key, mut found) = (&self.stock.key, HashMap::new());
        let items = items.iter().filter_map(|item| Some((*item, self.with_plain_numbers(item)?)));
        let items = Vec::from_iter(items);
        if key.trusts_types && matches!(&key.fields[..], [one] if one.of.kind.is_integer()) {
            return Ok(items
                .into_iter()
                .map(|(item, mut parts)| (item.into(), parts.remove(0)))
                .collect());
        }
        for items in items.chunks(key.most()) {
            let text = ColumnType::text();
            let column =
                |place: usize| (&text, items.iter().map(|(_, parts)| &*parts[place]).collect());
            let mut columns = Vec::from_iter((0..key.fields.len()).map(column));
            columns.push((&text, items.iter().map(|(item, _)| *item).collect()));
            let (source, values) = connection.dialect().values(&columns);
            let equals = |(field, value): (&Field, &Sql)| {
                field.equals(&Field { sql: value.clone(), of: text.clone(), ..field.clone() })
            };
            let query = sql!(
                "SELECT {item}, {key} FROM {source} JOIN {table} ON {is_meant}",
                item = values[key.fields.len()],
                key = key.text(),
                source,
                table = key.table,
                is_meant = Sql::join(key.fields.iter().zip(&values).map(equals), " AND "),
            );
            let pair = |row: &mut Row| (row.text(), key.read(row));
            found.extend(connection.rows(&query).await?.iter_mut().map(pair));
        }
        Ok(found)
    }

    /// The item's parts, with `7.0` as `7` for an integer column. It has none if it holds another
    /// text there, which PostgreSQL would refuse to compare.
    fn with_plain_numbers(&self, item: &str) -> Option<Vec<String>> {
        let key = &self.stock.key;
        let plain = |(field, part): (&Field, String)| match key.trusts_types
            && field.of.kind.is_integer()
        {
            true => Decimal::from_str_exact(part.trim())
                .ok()
                .filter(|number| number.is_integer() && !part.contains('_'))
                .map(|number| number.normalize().to_string()),
            false => Some(part),
        };
        let parts = Some(key.split(item)).filter(|parts| parts.len() == key.fields.len())?;
        key.fields.iter().zip(parts).map(plain).collect()
    }
}
