//! The indexes without which a sweep reads whole tables.

use super::field::{self, Field};
use super::mapping::ItemSource;
use super::orders::Orders;
use super::resolved::Shop;
use crate::db::schema::Table;
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Fragment, Placeholder, Result, TransactionKind, catalog};
use crate::order::keys;

#[derive(PartialEq)]
pub(crate) struct MissingIndex {
    pub cost: String,
    pub statement: String,
}

impl Orders {
    /// Whether an index finds the unpaid orders.
    pub fn is_indexed(&self) -> bool {
        let (table, placed, statuses) =
            (&self.table, self.placed.field.name.as_str(), self.status_columns());
        // An index on the time alone would walk every paid order too.
        let serves = match statuses.is_empty() {
            true => table.has_index_on(placed),
            false => statuses.iter().any(|column| table.has_index_on(column)),
        };
        serves || table.indexes.iter().any(|i| i.is_partial && i.columns == [placed])
    }

    fn status_columns(&self) -> Vec<&str> {
        let mut columns = Vec::new();
        for column in self.mapping.unpaid.words().filter_map(|word| self.table.column(word)) {
            if column.name != self.placed.field.name && !columns.contains(&column.name.as_str()) {
                columns.push(&column.name);
            }
        }
        columns
    }
}

impl Shop {
    pub fn missing_indexes(&self, connection: &Connection) -> Vec<MissingIndex> {
        let (orders, table, mut missing) = (&self.orders, &self.orders.table, Vec::new());
        if !orders.is_indexed() {
            let columns = [orders.status_columns(), vec![&orders.placed.field.name]].concat();
            missing.push(index(connection, table, &columns, "tick"));
        }
        let joined = self.lines.iter().flat_map(|lines| {
            [(lines.table.as_ref(), &lines.order), (Some(table), &orders.references[lines.place])]
        });
        for (table, Field { name, .. }) in joined {
            if let Some(table) = table.filter(|table| !table.has_index_on(name)) {
                let index = index(connection, table, &[name], "batch");
                missing.extend((!missing.contains(&index)).then_some(index));
            }
        }
        missing
    }

    /// The indexes for want of which the operator's SQL reads a whole table at every batch.
    pub async fn table_scans(&self, connection: &mut Connection) -> Result<Vec<MissingIndex>> {
        let moment = self.moment(connection).await?;
        // Real keys are used, since MySQL would not plan the rest for a key that matches nothing.
        let orders = self.orders.latest(connection, 2).await?;
        let mut keys = keys(orders.iter().map(|due| &due.order));
        if keys.is_empty() {
            keys.push("0");
        }
        let statements = self.on_close.iter().chain(&self.on_close_locks);
        let mut queries = Vec::new();
        for query in statements.filter_map(Fragment::as_select) {
            let keys = if query.uses(Placeholder::Order) { &keys[..1] } else { &keys };
            let statement = self.orders.fill(&query, keys, &moment);
            queries.push((query, statement, None));
        }
        for lines in &self.lines {
            let ItemSource::Query(query) = &lines.source else { continue };
            let statement = lines.query(&self.orders, &self.stock, &orders, &moment);
            queries.push((query.clone(), statement, Some(lines.order.name.as_str())));
        }
        let mut missing: Vec<MissingIndex> = Vec::new();
        for (source, statement, order_column) in queries {
            for name in scanned_tables(connection, &statement).await? {
                let found = unindexed_lookup(connection, &source, &name, order_column).await?;
                let Some((table, column)) = found else { continue };
                let statement = create_index(connection, &table, &[&column]);
                if missing.iter().all(|known| known.statement != statement) {
                    let cost = format!("{} scans all of {} at every batch", source.key, table.name);
                    missing.push(MissingIndex { cost, statement });
                }
            }
        }
        Ok(missing)
    }

    /// The places of the queries for lines that have no `{orders}`, and into which the server does not
    /// carry the batch's keys by itself.
    pub async fn unnarrowed_queries(&self, connection: &mut Connection) -> Result<Vec<usize>> {
        let (moment, mut found) = (self.moment(connection).await?, Vec::new());
        let orders = self.orders.latest(connection, 2).await?;
        for lines in &self.lines {
            let ItemSource::Query(query) = &lines.source else { continue };
            let statement = lines.query(&self.orders, &self.stock, &orders, &moment);
            if !query.uses(Placeholder::Orders)
                && ["UNION", "GROUP"].iter().any(|word| query.has_keyword(word))
                && !scanned_tables(connection, &statement).await?.is_empty()
            {
                found.push(lines.place);
            }
        }
        Ok(found)
    }
}

/// The table that a plan calls `name`, and the column by which `source` looks up its rows. There
/// is none if no index would help, as for a table of settings, which has one row.
async fn unindexed_lookup(
    connection: &mut Connection,
    source: &Fragment,
    name: &str,
    order_column: Option<&str>,
) -> Result<Option<(Table, String)>> {
    let outline = source.outline();
    let mut lookups = outline.lookup_columns();
    lookups.splice(0..0, order_column.map(|column| vec![column]));
    for reference in outline.references().into_iter().filter(|reference| reference.goes_by(name)) {
        let Some(table) = catalog::table(connection, &reference.table).await? else { continue };
        let mut own = lookups.iter().filter_map(|lookup| match lookup[..] {
            [.., qualifier, _] if !reference.goes_by(qualifier) => None,
            _ => table.column(lookup.last()?),
        });
        let column = own.find(|column| !table.has_index_on(&column.name));
        let two = sql!("SELECT 1 FROM {table} LIMIT 2", table = field::quoted(connection, &table));
        if let Some(column) = column.map(|column| column.name.clone())
            && table.non_transactional.as_deref() != Some("view")
            && connection.rows(&two).await?.len() != 1
        {
            return Ok(Some((table, column)));
        }
    }
    Ok(None)
}

fn index(connection: &Connection, table: &Table, columns: &[&str], each: &str) -> MissingIndex {
    let cost = format!("every {each} reads all of {}", table.name);
    MissingIndex { cost, statement: create_index(connection, table, columns) }
}

fn create_index(connection: &Connection, table: &Table, columns: &[&str]) -> String {
    let dialect = connection.dialect();
    let name = format!("{}_by_{}", table.name.table, columns.first().unwrap_or(&""));
    let quoted: Vec<_> = columns.iter().map(|column| dialect.quote(column)).collect();
    format!(
        "{} {} ON {} ({});",
        dialect.create_index(),
        dialect.quote(&name.chars().take(63).collect::<String>()),
        dialect.quote_table(&table.name),
        quoted.join(", ")
    )
}

/// A query that cannot be planned scans nothing; the probe reports why.
async fn scanned_tables(connection: &mut Connection, query: &Sql) -> Result<Vec<String>> {
    let dialect = connection.dialect();
    let (settings, explain) = dialect.explain();
    if !settings.is_empty() {
        connection.begin(TransactionKind::LongWait).await?;
        connection.script(settings).await?;
    }
    let plan = connection.rows(&sql!("{explain} {query}", explain, query)).await;
    connection.rollback().await;
    match plan {
        Err(error) if error.is_transient() => Err(error),
        plan => {
            Ok(plan.into_iter().flatten().filter_map(|step| dialect.scanned_table(step)).collect())
        }
    }
}
