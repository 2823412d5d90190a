//! The orders' lines, matched to their orders and their stock rows.
//!
//! Where both sides are integers, equal values have equal text. Any other pair is matched by the
//! database, as only it knows that `a1 ` is the row `A1`.

use std::collections::{HashMap, HashSet};

use super::field::{self, Field};
use super::key;
use super::mapping::{self, ItemSource};
use super::moment::Moment;
use super::orders::{DueOrder, Orders};
use super::stock::StockTable;
use crate::db::row::Row;
use crate::db::schema::{ColumnType, Kind, Table};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Error, Fragment, Result, catalog};

/// What one line says about one stock table.
#[derive(Debug)]
pub(crate) struct OrderLine {
    /// Its order's place among those asked for.
    pub order: usize,
    /// Its place in the mapping's stock tables.
    pub stock: usize,
    /// The stock row's key; or the line's own value, if it is known to match no row.
    pub row: Result<String, String>,
    pub quantity: Option<String>,
}

/// The lines of some orders.
#[derive(Default)]
pub(crate) struct FoundLines {
    pub lines: Vec<OrderLine>,
    /// The places of the orders that have none, although the mapping has lines.
    pub without_lines: HashSet<usize>,
}

#[derive(Clone)]
pub(super) struct Lines {
    pub table: Option<Table>,
    pub source: ItemSource,
    pub order: Field,
    pub quantity: Field,
    /// For each stock table, one for each column of its key.
    pub items: Vec<Vec<Field>>,
    pub filter: Option<Fragment>,
    /// SQLite lets any column hold anything.
    pub trusts_types: bool,
}

impl Lines {
    pub async fn resolve(
        connection: &mut Connection,
        mapping: &mapping::ItemsMapping,
        orders: &Orders,
        stock: &[StockTable],
    ) -> Result<Self> {
        let moment = orders.moment(connection.now().await?);
        let (table, source) = match &mapping.source {
            ItemSource::Table(name) => {
                let table = field::table(connection, "shop.items.table", name).await?;
                (Some(table.clone()), ItemSource::Table(table.name))
            }
            query @ ItemSource::Query(_) => (None, query.clone()),
        };
        let from = from_item(connection, &source, &moment);
        if let ItemSource::Query(query) = &source {
            let compiled = connection.describe(&sql!("SELECT 1 FROM {from}", from)).await;
            compiled.map_err(|error| error.blaming(&query.key, "correct the SQL"))?;
        }
        let mut column = async |key: &str, name: &str| match &table {
            Some(table) => field::column(connection, key, table, name).await,
            None => derived_column(connection, key, &from, name).await,
        };
        let order = column("shop.items.order", &mapping.order).await?;
        let quantity = column("shop.items.quantity", &mapping.quantity).await?;
        // Bytes are read as hex, which could be mistaken for another number.
        if quantity.of.kind == Kind::Binary {
            let problem = format!(
                "{} holds bytes; name a number, or CAST it in shop.items.query",
                quantity.name
            );
            return Err(Error::mismatch("shop.items.quantity", problem));
        }
        let reference = &orders.reference;
        if (order.of.kind == Kind::Binary) != (reference.of.kind == Kind::Binary) {
            let problem = format!(
                "{} is a {}, but the order's {} is a {}; convert it in shop.items.query",
                order.name, order.of.name, reference.name, reference.of.name
            );
            return Err(Error::mismatch("shop.items.order", problem));
        }
        let mut items = Vec::new();
        for stock in stock {
            let (key, mut item) = (format!("{}.item", stock.mapping.path), Vec::new());
            for name in &stock.mapping.item {
                item.push(column(&key, name).await?);
            }
            items.push(item);
        }
        let trusts_types = connection.database().capabilities().has_strict_types;
        let filter = mapping.filter.clone();
        Ok(Self { table, source, order, quantity, items, filter, trusts_types })
    }

    fn is_plain_match(&self, one: &[Field], other: &[Field]) -> bool {
        self.trusts_types && one.iter().chain(other).all(|field| field.of.kind.is_integer())
    }

    /// Each row: the order's reference, the quantity, and for each stock table the line's value,
    /// followed by the stock row's key unless the match is plain.
    pub fn query(
        &self,
        connection: &Connection,
        orders: &Orders,
        stock: &[StockTable],
        to: &[&str],
        moment: &Moment,
    ) -> Sql {
        let dialect = connection.dialect();
        let mut inner = Vec::new();
        // The filter sees the table alone and by its own name, so the joins go around it.
        let mut expose = |field: &Field| {
            let name = format!("lapsed_{}", inner.len());
            inner.push(sql!(
                "{column} AS {name}",
                column = field.sql,
                name = Sql::raw(name.clone())
            ));
            Field::new(dialect, &sql!("lapsed_lines"), &name, field.of.clone())
        };
        let (order, mut joins) = ([expose(&self.order)], Vec::new());
        let mut join = |table: &Sql, key: &[Field], values: &[Field]| {
            let alias = Sql::raw(format!("lapsed_joined_{}", joins.len()));
            let key = Vec::from_iter(key.iter().map(|field| field.under(&alias)));
            let on =
                Sql::join(key.iter().zip(values).map(|(key, value)| key.equals(value)), " AND ");
            joins.push(sql!("LEFT JOIN {table} {alias} ON {on}", table, alias, on));
            Sql::join(key.iter().map(Field::text), ", ")
        };
        let reference = std::slice::from_ref(&orders.reference);
        let owner = match self.is_plain_match(&order, reference) {
            true => order[0].text(),
            false => join(&orders.quoted, reference, &order),
        };
        let mut columns = vec![owner, expose(&self.quantity).text()];
        for (item, stock) in self.items.iter().zip(stock) {
            let item = Vec::from_iter(item.iter().map(&mut expose));
            columns.extend(item.iter().map(Field::text));
            if !self.is_plain_match(&item, &stock.key.fields) {
                columns.push(join(&stock.quoted, &stock.key.fields, &item));
            }
        }
        sql!(
            "SELECT {columns} FROM (SELECT {inner} FROM {from} WHERE {chosen} AND {filter}) \
             lapsed_lines {joins}",
            columns = Sql::join(columns, ", "),
            inner = Sql::join(inner, ", "),
            from = from_item(connection, &self.source, moment),
            chosen = self.order.is_in(to),
            filter = moment.condition(self.filter.as_ref()),
            joins = Sql::join(joins, " "),
        )
    }
}

pub(super) fn from_item(connection: &Connection, source: &ItemSource, moment: &Moment) -> Sql {
    match source {
        ItemSource::Table(name) => Sql::raw(connection.dialect().quote_table(name)),
        ItemSource::Query(query) => sql!("({query}) lapsed_items", query = moment.fill(query)),
    }
}

async fn derived_column(
    connection: &mut Connection,
    key: &str,
    from: &Sql,
    name: &str,
) -> Result<Field> {
    let dialect = connection.dialect();
    let mut field = Field::new(dialect, &sql!("lapsed_items"), name, ColumnType::text());
    let of = catalog::derived_type(connection, from, &field.sql).await;
    field.of = of.map_err(|error| error.blaming(key, "name a column of shop.items.query"))?;
    Ok(field)
}

/// A key that is NULL in part matches no row. One that is all NULL is no key.
fn read_key(row: &mut Row, columns: usize) -> Option<Result<String, String>> {
    let parts = Vec::from_iter((0..columns).map(|_| row.optional()));
    match parts.iter().flatten().count() {
        0 => None,
        given if given == columns => Some(Ok(key::join(parts))),
        _ => Some(Err(key::join(parts))),
    }
}

fn references(orders: &[DueOrder]) -> Vec<&str> {
    orders.iter().filter_map(|due| due.reference.as_deref()).collect()
}

impl Lines {
    pub async fn read(
        &self,
        connection: &mut Connection,
        table: &Orders,
        stock: &[StockTable],
        orders: &[DueOrder],
        moment: &Moment,
    ) -> Result<FoundLines> {
        let places = orders.iter().enumerate();
        let places: HashMap<_, _> =
            places.filter_map(|(place, due)| Some((due.reference.as_deref()?, place))).collect();
        let query = self.query(connection, table, stock, &references(orders), moment);
        let (mut found, mut without_lines) = (Vec::new(), HashSet::from_iter(0..orders.len()));
        for mut row in connection.rows(&query).await.map_err(|e| e.within("shop.items"))? {
            let Some(&order) = places.get(row.text().as_str()) else { continue };
            without_lines.remove(&order);
            let quantity = row.optional();
            for (stock, (item, table)) in self.items.iter().zip(stock).enumerate() {
                let value = read_key(&mut row, item.len());
                let row = match self.is_plain_match(item, &table.key.fields) {
                    true => value,
                    false => {
                        read_key(&mut row, item.len()).or(value.map(|value| value.and_then(Err)))
                    }
                };
                found.extend(row.map(|row| OrderLine {
                    order,
                    stock,
                    row,
                    quantity: quantity.clone(),
                }));
            }
        }
        Ok(FoundLines { lines: found, without_lines })
    }
}

impl Orders {
    /// The keys of those orders whose `references` value another order has too.
    pub(super) async fn sharing_a_reference(
        &self,
        connection: &mut Connection,
        orders: &[DueOrder],
    ) -> Result<HashSet<String>> {
        let Orders { table, quoted, key, reference, .. } = self;
        if table.unique_index(&reference.name).is_some() {
            return Ok(HashSet::new());
        }
        let query = sql!(
            "SELECT lapsed_key FROM (SELECT {key} AS lapsed_key, \
             COUNT(*) OVER (PARTITION BY {reference}) AS lapsed_count FROM {quoted} WHERE {chosen}) \
             lapsed_counts WHERE lapsed_count > 1",
            key = key.text(),
            reference = reference.sql,
            quoted,
            chosen = reference.is_in(&references(orders)),
        );
        connection.texts(&query).await
    }
}
