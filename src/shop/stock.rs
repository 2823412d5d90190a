//! A stock table: locking its rows, and putting stock back.

use std::collections::{BTreeMap, HashMap};

use rust_decimal::Decimal;

use super::field::{self, Field};
use super::key::Key;
use super::locking::LockableRows;
use super::mapping;
use super::moment::Moment;
use super::orders::flag;
use crate::db::error::expect_rows;
use crate::db::row::Row;
use crate::db::schema::{ColumnType, Kind, Table};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Error, ErrorKind, Fragment, Placeholder, Result, driver};

/// Whether a quantity can be taken from a row.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Availability {
    Enough,
    TooLittle,
    NoSuchRow,
}

pub(crate) struct StockTable {
    pub name: String,
    pub(super) table: Table,
    pub(super) quoted: Sql,
    pub(super) key: Key,
    label: Option<Field>,
    pub(super) mapping: mapping::StockMapping,
    /// The column of `restore` that keeps the fewest decimal places, and how many.
    pub(super) coarsest: Option<(u32, String)>,
    reads_own_writes: bool,
    /// The first column that `restore` adds to, or takes from.
    level: Option<Field>,
}

impl StockTable {
    pub(super) async fn resolve(
        connection: &mut Connection,
        mapping: &mapping::StockMapping,
    ) -> Result<Self> {
        let path = &mapping.path;
        let table =
            field::written_table(connection, &format!("{path}.table"), &mapping.table).await?;
        let key = Key::unique(connection, &format!("{path}.key"), &table, &mapping.key).await?;
        let label = match &mapping.label {
            Some(label) => Some(field::value(connection, &table, label, ColumnType::text()).await?),
            None => None,
        };
        let (adjusted, quoted) =
            (mapping.restore.plainly_adjusted_columns(), field::quoted(connection, &table));
        let level = adjusted.iter().find_map(|name| table.column(name));
        Ok(Self {
            level: level.map(|level| {
                Field::new(connection.dialect(), &quoted, &level.name, level.of.clone())
            }),
            coarsest: adjusted
                .into_iter()
                .filter_map(|name| Some((table.column(&name)?.scale?, name)))
                .min(),
            name: table.name.to_string(),
            quoted,
            table,
            key,
            label,
            reads_own_writes: mapping.restore.reads_own_writes(),
            mapping: mapping.clone(),
        })
    }

    pub fn restore_key(&self) -> &str {
        &self.mapping.restore.key
    }

    pub fn path(&self) -> &str {
        &self.mapping.path
    }

    pub fn entry(&self) -> &str {
        &self.mapping.entry
    }

    /// Whether another entry restocks the same columns of a table of this name, in any schema.
    pub fn resembles(&self, other: &mapping::StockMapping) -> bool {
        self.table.name.table.eq_ignore_ascii_case(&other.table.table)
            && self.entry() == other.entry
    }

    /// Whether a key from the journal has the form of this entry's.
    pub fn may_have(&self, key: &str) -> bool {
        self.key.fits(key)
    }

    /// Says why, if the server would round this quantity as it stores it.
    pub fn would_round(&self, quantity: Decimal) -> Option<String> {
        let (scale, column) = self.coarsest.as_ref()?;
        (quantity.scale() > *scale && quantity.normalize().scale() > *scale).then(|| {
            format!(
                "{}: {column} keeps {scale} decimal places, and would round the quantity \
                 {quantity}; return it to a column that keeps more, or round it in `restore`",
                self.mapping.restore.key
            )
        })
    }

    /// Its rows that track stock, for locking.
    pub fn rows(&self, moment: &Moment) -> LockableRows<'_> {
        let filter = moment.condition(self.mapping.filter.as_ref());
        LockableRows { key: &self.key, filter, columns: None }
    }

    /// For each row that exists, whether it tracks stock. A plain read, which sees busy rows too.
    pub async fn look_up(
        &self,
        connection: &mut Connection,
        keys: &[&str],
        moment: &Moment,
    ) -> Result<HashMap<String, bool>> {
        let mut found = HashMap::new();
        for keys in keys.chunks(self.key.most()) {
            let query = sql!(
                "SELECT {key}, {tracks} FROM {table} WHERE {chosen}",
                key = self.key.text(),
                tracks = flag(&moment.condition(self.mapping.filter.as_ref())),
                table = self.key.table,
                chosen = self.key.is_in(keys),
            );
            found.extend(
                connection
                    .rows(&query)
                    .await?
                    .iter_mut()
                    .map(|row| (self.key.read(row), row.flag())),
            );
        }
        Ok(found)
    }

    /// The stock of these rows, sorted, by a plain read. It is empty where that cannot be read.
    pub async fn levels(&self, connection: &mut Connection, keys: &[&str]) -> Result<Vec<String>> {
        let Some(level) = self.level.as_ref().filter(|_| !keys.is_empty()) else {
            return Ok(Vec::new());
        };
        let query = sql!(
            "SELECT {level} FROM {table} WHERE {chosen} ORDER BY 1",
            level = level.text(),
            table = self.key.table,
            chosen = self.key.is_in(keys),
        );
        match connection.texts(&query).await {
            Err(error) if error.kind != ErrorKind::Unavailable => Ok(Vec::new()),
            levels => levels,
        }
    }

    /// What people call these rows, by key. A report does without the labels that fail.
    pub async fn labels(
        &self,
        connection: &mut Connection,
        keys: &[&str],
    ) -> Result<HashMap<String, String>> {
        let (Some(label), mut found) = (&self.label, HashMap::new()) else {
            return Ok(HashMap::new());
        };
        for keys in keys.chunks(self.key.most()) {
            let query = sql!(
                "SELECT {key}, {label} FROM {table} WHERE {chosen}",
                key = self.key.text(),
                label = label.text(),
                table = self.key.table,
                chosen = self.key.is_in(keys),
            );
            let mut keep = |mut row: Row| {
                found.extend(Some(self.key.read(&mut row)).zip(row.optional()));
                Ok(())
            };
            // On PostgreSQL, a query that fails would end the transaction.
            let is_in_transaction = connection.is_in_transaction();
            if is_in_transaction {
                connection.script("SAVEPOINT lapsed_label").await?;
            }
            match connection.run(&query, driver::Rows::ReadableValues(&mut keep)).await {
                Err(error) if error.is_transient() => return Err(error),
                Err(_) if is_in_transaction => {
                    connection.script("ROLLBACK TO SAVEPOINT lapsed_label").await?
                }
                _ => {}
            }
        }
        Ok(found)
    }

    /// Tests each key and quantity by the guard of a reversed mapping, in a plain read.
    pub async fn availability(
        &self,
        connection: &mut Connection,
        wanted: &[(String, Decimal)],
        moment: &Moment,
    ) -> Result<Vec<Availability>> {
        let mut found = Vec::new();
        for wanted in wanted.chunks(self.key.most()) {
            let read = |row: &mut Row| match (row.flag(), row.flag()) {
                (false, _) => Availability::NoSuchRow,
                (true, false) => Availability::TooLittle,
                (true, true) => Availability::Enough,
            };
            let query = self.availability_query(connection, wanted, moment);
            found.extend(connection.rows(&query).await?.iter_mut().map(read));
        }
        Ok(found)
    }

    pub(super) fn availability_query(
        &self,
        connection: &Connection,
        wanted: &[(String, Decimal)],
        moment: &Moment,
    ) -> Sql {
        let (of, quantities) = quantities(wanted);
        let places = Vec::from_iter((0..wanted.len()).map(|place| place.to_string()));
        let (parts, integer) =
            (self.key.parts(wanted.iter().map(|(key, _)| key.as_str())), ColumnType::integer());
        let mut columns = self.key.values(&parts);
        columns.push((&of, quantities.iter().map(String::as_str).collect()));
        columns.push((&integer, places.iter().map(String::as_str).collect()));
        let (source, values) = connection.dialect().values(&columns);
        sql!(
            "SELECT {exists}, {has_enough} \
             FROM {source} LEFT JOIN {table} ON {is_wanted} ORDER BY {place}",
            exists = flag(&sql!("{key} IS NOT NULL", key = self.key.fields[0].sql)),
            has_enough = flag(&self.guarded(sql!("1 = 1"), &values[parts.len()], moment)),
            source,
            table = self.key.table,
            is_wanted = self.key.equals(&values),
            place = values[parts.len() + 1],
        )
    }

    /// Adds each quantity to its row, which is locked. A reversed mapping takes it away.
    pub async fn restore(
        &self,
        connection: &mut Connection,
        sums: &[(String, Decimal)],
        moment: &Moment,
    ) -> Result<()> {
        let key = &self.mapping.restore.key;
        for sums in sums.chunks(self.key.most()) {
            let mut matched = 0;
            for statement in self.restore_statements(connection, sums, moment) {
                matched += connection.write(&statement, &self.mapping.restore).await?;
            }
            if let Some(guard) = self.mapping.guard.as_ref().filter(|_| matched < sums.len() as u64)
            {
                let problem =
                    format!("its stock in {} is no longer there, by {}", self.name, guard.key);
                return Err(Error::new(ErrorKind::BadData, problem));
            }
            expect_rows(matched, sums.len(), &self.name).map_err(|error| error.within(key))?;
        }
        Ok(())
    }

    pub(super) fn restore_statements(
        &self,
        connection: &Connection,
        sums: &[(String, Decimal)],
        moment: &Moment,
    ) -> Vec<Sql> {
        let dialect = connection.dialect();
        let changes = |quantity: &Sql| fill(&self.mapping.restore, quantity, moment);
        let (of, quantities) = quantities(sums);
        let keys = sums.iter().map(|(key, _)| key.as_str());
        // MySQL assigns left to right only in an UPDATE of one table, which for one row is quicker too.
        if connection.database().capabilities().assigns_in_order
            && (sums.len() == 1 || (self.reads_own_writes && !sums.is_empty()))
        {
            let mut by_quantity = BTreeMap::<_, Vec<_>>::new();
            for (key, quantity) in keys.zip(&quantities) {
                by_quantity.entry(quantity).or_default().push(key);
            }
            let statement = |(quantity, keys): (&String, Vec<&str>)| {
                let quantity = sql!("({quantity})", quantity = dialect.list(&of, &[quantity]));
                sql!(
                    "UPDATE {table} SET {changes} WHERE {chosen}",
                    table = self.key.table,
                    changes = changes(&quantity),
                    chosen = self.guarded(self.key.is_in(&keys), &quantity, moment),
                )
            };
            return by_quantity.into_iter().map(statement).collect();
        }
        let parts = self.key.parts(keys);
        let mut columns = self.key.values(&parts);
        columns.push((&of, quantities.iter().map(String::as_str).collect()));
        let (source, values) = dialect.values(&columns);
        let quantity = &values[parts.len()];
        let on = self.guarded(self.key.equals(&values), quantity, moment);
        vec![dialect.update_from(&self.key.table, &changes(quantity), &source, &on)]
    }

    /// The write itself tests the guard, as a checkout's does, so it holds whatever was read before.
    fn guarded(&self, chosen: Sql, quantity: &Sql, moment: &Moment) -> Sql {
        let Some(guard) = &self.mapping.guard else { return chosen };
        sql!("{chosen} AND {holds} = 1", chosen, holds = flag(&fill(guard, quantity, moment)))
    }
}

fn fill(fragment: &Fragment, quantity: &Sql, moment: &Moment) -> Sql {
    fragment.fill(|placeholder| match placeholder {
        Placeholder::Quantity => quantity.clone(),
        _ => moment.written.clone(),
    })
}

/// The quantities as text, and a type that holds them all.
fn quantities(sums: &[(String, Decimal)]) -> (ColumnType, Vec<String>) {
    let is_whole = |sum: Decimal| sum.is_integer() && sum <= Decimal::from(i64::MAX);
    let of = match sums.iter().all(|(_, sum)| is_whole(*sum)) {
        true => ColumnType::integer(),
        false => ColumnType::new(Kind::Decimal, "numeric"),
    };
    (of, sums.iter().map(|(_, sum)| sum.normalize().to_string()).collect())
}
