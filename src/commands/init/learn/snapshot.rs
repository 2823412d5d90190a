//! Reads whole tables, and compares them with what they held before.

use std::collections::{BTreeMap, HashMap};
use std::hash::{DefaultHasher, Hash, Hasher};

use crate::commands::init::schema::Schema;
use crate::db::schema::{Table, TableName, unquote};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Result, catalog, driver};
use crate::failure::Failure;
use crate::spelling;

/// The most values, which are rows times columns, that are kept in memory.
const MOST_VALUES: u64 = 5_000_000;
/// Of a longer value, only this many bytes are kept, with a digest of the whole.
const LONGEST_VALUE: usize = 120;

pub(super) type Row = Vec<Option<Box<str>>>;

/// Its lists have an entry for each table of the schema.
pub(super) struct Snapshot {
    pub rows: Vec<Vec<Row>>,
    /// Why a table could not be read.
    pub errors: Vec<Option<String>>,
}

/// What has become of one table. A number is a row's place in the snapshot.
#[derive(Default, PartialEq)]
pub(super) struct Changes {
    pub updated: BTreeMap<usize, Row>,
    pub inserted: Vec<Row>,
    pub deleted: Vec<usize>,
}

/// The tables that `--tables` names, or else all of the default schema. A `*` stands for any text.
pub(in crate::commands::init) async fn chosen_tables(
    connection: &mut Connection,
    patterns: &[String],
) -> Result<Vec<TableName>, Failure> {
    let (mut chosen, all) = (Vec::new(), ["*".to_owned()]);
    for pattern in if patterns.is_empty() { &all[..] } else { patterns }
        .iter()
        .filter(|pattern| !pattern.trim().is_empty())
    {
        let TableName { schema, table } = TableName::parse(pattern);
        let known = catalog::table_names(connection, schema.as_deref()).await?;
        let found = Vec::from_iter(
            known
                .iter()
                .filter(|name| matches(&unquote(&table).to_lowercase(), &name.to_lowercase())),
        );
        if found.is_empty() && !patterns.is_empty() {
            let hint = spelling::hint(&table, &known);
            return Err(Failure::config(
                "--tables",
                format!("{:?} matches no table that this user may see; {hint}", pattern.trim()),
            ));
        }
        for name in found
            .into_iter()
            .map(|table| TableName { schema: schema.clone(), table: table.clone() })
        {
            chosen.extend((!chosen.contains(&name)).then_some(name));
        }
    }
    Ok(chosen)
}

fn matches(pattern: &str, name: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('*') else { return pattern == name };
    name.strip_prefix(start).is_some_and(|name| {
        (0..=name.len()).any(|at| name.get(at..).is_some_and(|tail| matches(rest, tail)))
    })
}

/// It counts no further than the limit, so a production database is refused at once.
pub(super) async fn require_small(
    connection: &mut Connection,
    schema: &Schema,
) -> Result<(), Failure> {
    let mut sizes = Vec::new();
    for table in &schema.tables {
        let (width, used) =
            (table.columns.len().max(1) as u64, sizes.iter().map(|(size, _)| size).sum::<u64>());
        let count = sql!(
            "SELECT COUNT(*) FROM (SELECT 1 FROM {table} LIMIT {most}) lapsed_rows",
            table = Sql::raw(connection.dialect().quote_table(&table.name)),
            most = (MOST_VALUES - used) / width + 1,
        );
        let size = match connection.one(&count).await {
            Err(error) if !error.is_transient() => continue,
            row => row?.parse::<u64>()? * width,
        };
        sizes.push((size, table.name.to_string()));
        if used + size > MOST_VALUES {
            let (_, largest) = sizes.into_iter().max().unwrap_or_default();
            let problem = format!(
                "the tables hold more than {} million values (rows times columns), and {largest} has the most so far; use a \
                 small staging copy, or name the tables of orders, lines, stock and coupons with --tables",
                MOST_VALUES / 1_000_000
            );
            return Err(Failure::config("--learn", problem));
        }
    }
    Ok(())
}

impl Snapshot {
    pub async fn take(connection: &mut Connection, schema: &Schema) -> Result<Self> {
        let mut snapshot = Self { rows: Vec::new(), errors: Vec::new() };
        for table in &schema.tables {
            let (rows, error) = match read(connection, table).await {
                Err(error) if !error.is_transient() => (Vec::new(), Some(error.to_string())),
                rows => (rows?, None),
            };
            snapshot.rows.push(rows);
            snapshot.errors.push(error);
        }
        Ok(snapshot)
    }

    /// It reads one table at a time, so that only one is in memory twice.
    pub async fn changes(
        &self,
        connection: &mut Connection,
        schema: &Schema,
    ) -> Result<Vec<Changes>> {
        let mut all = Vec::new();
        for (place, table) in schema.tables.iter().enumerate() {
            let rows = if self.errors[place].is_none() {
                read(connection, table).await?
            } else {
                Vec::new()
            };
            let key = schema.unique_keys(place).into_iter().next();
            all.push(compare(
                &self.rows[place],
                rows,
                &key.unwrap_or_else(|| Vec::from_iter(0..table.columns.len())),
            ));
        }
        Ok(all)
    }
}

async fn read(connection: &mut Connection, table: &Table) -> Result<Vec<Row>> {
    let dialect = connection.dialect();
    let columns = table
        .columns
        .iter()
        .map(|column| dialect.text(&Sql::raw(dialect.quote(&column.name)), &column.of));
    let query = sql!(
        "SELECT {columns} FROM {table}",
        columns = Sql::join(columns, ", "),
        table = Sql::raw(dialect.quote_table(&table.name))
    );
    let mut rows = Vec::new();
    let mut keep = |row: crate::db::row::Row| {
        rows.push(row.rest().map(|value| value.map(shortened)).collect());
        Ok(())
    };
    connection.run(&query, driver::Rows::ReadableValues(&mut keep)).await?;
    Ok(rows)
}

fn shortened(value: String) -> Box<str> {
    if is_whole(&value) {
        return value.into();
    }
    let mut digest = DefaultHasher::new();
    value.hash(&mut digest);
    format!("{}…{:016x}", &value[..value.floor_char_boundary(LONGEST_VALUE)], digest.finish())
        .into()
}

/// False for a value of a snapshot that has been cut short.
pub(super) fn is_whole(value: &str) -> bool {
    value.len() <= LONGEST_VALUE
}

/// In a table without a key, `key` has every column, so a row that changed is deleted and inserted.
fn compare(before: &[Row], after: Vec<Row>, key: &[usize]) -> Changes {
    let key_of = |row: &Row| Vec::from_iter(key.iter().map(|column| row[*column].clone()));
    let (mut unseen, mut changes) = (HashMap::<_, Vec<_>>::new(), Changes::default());
    before
        .iter()
        .enumerate()
        .for_each(|(place, row)| unseen.entry(key_of(row)).or_default().push(place));
    for row in after {
        let places = unseen.entry(key_of(&row)).or_default();
        let same = places.iter().rposition(|place| before[*place] == row);
        match (same, places.len()) {
            (Some(same), _) => drop(places.swap_remove(same)),
            (None, 1) => changes.updated.extend(places.pop().zip(Some(row))),
            (None, _) => changes.inserted.push(row),
        }
    }
    changes.deleted = unseen.into_values().flatten().collect();
    changes.deleted.sort_unstable();
    changes
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(texts: &[&str]) -> Vec<Row> {
        texts.iter().map(|text| text.split(' ').map(|value| Some(value.into())).collect()).collect()
    }

    #[test]
    fn rows_are_told_apart_by_their_key_or_else_counted() {
        let by_key = compare(&rows(&["1 a", "2 b", "3 c"]), rows(&["4 d", "2 x", "1 a"]), &[0]);
        assert_eq!(
            (Vec::from_iter(by_key.updated.into_keys()), by_key.inserted, by_key.deleted),
            (vec![1], rows(&["4 d"]), vec![2])
        );
        let keyless = compare(&rows(&["1 a", "1 a"]), rows(&["1 a", "1 a", "1 a"]), &[0, 1]);
        assert_eq!(
            (keyless.updated.len(), keyless.inserted.len(), keyless.deleted.len()),
            (0, 1, 0)
        );
    }

    #[test]
    fn long_values_that_differ_at_their_end_stay_different() {
        let [a, b] = ["a", "b"].map(|end| shortened("语".repeat(100) + end));
        assert!(a != b && !is_whole(&a));
    }
}
