//! The columns that find a table's rows. A key's value is one text everywhere, which for several
//! columns is a JSON array of their texts.

use super::field::{self, Field};
use crate::db::dialect::Values;
use crate::db::row::Row;
use crate::db::schema::{Index, Table};
use crate::db::sql::{Sql, sql};
use crate::db::{Connection, Error, Result};

/// This keeps a statement well under MySQL's limit on placeholders.
const MOST_VALUES: usize = 10_000;
/// With many more rows in a list, MySQL and MariaDB give up on the index, and meet others' locks.
const MOST_ROWS: usize = 2000;

pub(super) struct Key {
    /// There is at least one.
    pub fields: Vec<Field>,
    /// The table, as read through the key's index.
    pub table: Sql,
    /// SQLite lets an integer column hold text.
    pub trusts_types: bool,
}

impl Key {
    /// Columns among which a unique index lies. `path` is their config key.
    pub async fn unique(
        connection: &mut Connection,
        path: &str,
        table: &Table,
        names: &[String],
    ) -> Result<Self> {
        let mut fields = Vec::new();
        for name in names {
            fields.push(field::column(connection, path, table, name).await?);
        }
        let has = |column: &String| fields.iter().any(|field| field.name == *column);
        let index = table.unique_indexes().find(|index| index.columns.iter().all(has));
        let index = index.ok_or_else(|| not_unique(path, table, &fields, "the columns"))?;
        Self::new(connection, path, table, fields, index)
    }

    /// A column that is unique, or that comes first in a unique index.
    pub async fn leading(
        connection: &mut Connection,
        path: &str,
        table: &Table,
        name: &str,
    ) -> Result<Self> {
        let fields = vec![field::column(connection, path, table, name).await?];
        let leads = |index: &&Index| index.columns.first() == Some(&fields[0].name);
        let index = table.unique_indexes().filter(leads).min_by_key(|index| index.columns.len());
        let index = index.ok_or_else(|| not_unique(path, table, &fields, "the one column"))?;
        Self::new(connection, path, table, fields, index)
    }

    fn new(
        connection: &Connection,
        path: &str,
        table: &Table,
        fields: Vec<Field>,
        index: &Index,
    ) -> Result<Self> {
        fields.iter().try_for_each(|field| field::require_exact(path, field))?;
        let quoted = field::quoted(connection, table);
        let table = connection.dialect().through_index(&quoted, &index.name);
        Ok(Self {
            fields,
            table,
            trusts_types: connection.database().capabilities().has_strict_types,
        })
    }

    /// The most keys that one statement may name.
    pub fn most(&self) -> usize {
        if self.fields.len() == 1 { MOST_VALUES } else { MOST_ROWS }
    }

    /// The columns that [`Self::read`] takes.
    pub fn text(&self) -> Sql {
        Sql::join(self.fields.iter().map(Field::text), ", ")
    }

    pub fn columns(&self) -> Sql {
        Sql::join(self.fields.iter().map(|field| &field.sql), ", ")
    }

    pub fn read(&self, row: &mut Row) -> String {
        read(row, self.fields.len())
            .map(|key| key.unwrap_or_else(|partial| partial))
            .unwrap_or_default()
    }

    /// Whether the text has the form of this key. The journal may hold one of an earlier mapping.
    pub fn fits(&self, key: &str) -> bool {
        let fits = |(field, part): (&Field, &String)| {
            !(self.trusts_types && field.of.kind.is_integer()) || part.parse::<i128>().is_ok()
        };
        let parts = self.split(key);
        parts.len() == self.fields.len() && self.fields.iter().zip(&parts).all(fits)
    }

    pub fn is_in(&self, keys: &[&str]) -> Sql {
        let [first, _, ..] = &self.fields[..] else { return self.fields[0].is_in(keys) };
        let parts = self.parts(keys.iter().copied());
        first.dialect.are_in(&self.columns(), &self.values(&parts))
    }

    /// What follows the word SELECT, in a query for those of these keys whose row matches `filter`.
    /// It selects the key, and then any other `columns`.
    pub fn select(&self, keys: &[&str], columns: Option<&Sql>, filter: &Sql, ending: &Sql) -> Sql {
        let key = Sql::join([&self.text()].into_iter().chain(columns), ", ");
        let (table, dialect) = (&self.table, self.fields[0].dialect);
        if self.fields.len() > 1 {
            let (source, values) = dialect.values(&self.values(&self.parts(keys.iter().copied())));
            let condition =
                sql!("{is_wanted} AND {filter}", is_wanted = self.equals(&values), filter);
            if let Some(lookups) = dialect.look_up_each(&source, &key, table, &condition, ending) {
                return lookups;
            }
        }
        let chosen = self.is_in(keys);
        sql!(
            "{key} FROM {table} WHERE {chosen} AND {filter} {ending}",
            key,
            table,
            chosen,
            filter,
            ending
        )
    }

    /// The clause under which [`Self::select`] sends each row as it reads it, in an order that is the
    /// same for any part of the keys.
    pub fn ordering(&self) -> Sql {
        match &self.fields[..] {
            [field] => sql!("ORDER BY {column}", column = field.sql),
            _ => Sql::default(),
        }
    }

    /// The keys' parts, in one list for each column.
    pub fn parts<'a>(&self, keys: impl Iterator<Item = &'a str>) -> Vec<Vec<String>> {
        let mut columns = vec![Vec::new(); self.fields.len()];
        for key in keys {
            columns.iter_mut().zip(self.split(key)).for_each(|(column, part)| column.push(part));
        }
        columns
    }

    pub fn values<'a>(&'a self, parts: &'a [Vec<String>]) -> Vec<Values<'a>> {
        let texts = |column: &'a Vec<String>| column.iter().map(String::as_str).collect();
        self.fields.iter().map(|field| &field.of).zip(parts.iter().map(texts)).collect()
    }

    /// Compares its columns with the first of these expressions.
    pub fn equals(&self, values: &[Sql]) -> Sql {
        let pairs = self.fields.iter().zip(values);
        Sql::join(
            pairs.map(|(field, value)| sql!("{own} = {value}", own = field.sql, value)),
            " AND ",
        )
    }

    pub fn split(&self, key: &str) -> Vec<String> {
        match self.fields.len() {
            1 => vec![key.into()],
            _ => serde_json::from_str(key).unwrap_or_default(),
        }
    }
}

/// Takes a key of this many columns. One that is NULL in part is an `Err`, since it matches no row,
/// and one that is all NULL is no key.
pub(super) fn read(row: &mut Row, columns: usize) -> Option<std::result::Result<String, String>> {
    if columns == 1 {
        return row.optional().map(Ok);
    }
    let parts = Vec::from_iter((0..columns).map(|_| row.optional()));
    let (given, text) = (parts.iter().flatten().count(), serde_json::to_string(&parts).ok()?);
    (given > 0).then_some(if given == columns { Ok(text) } else { Err(text) })
}

fn not_unique(path: &str, table: &Table, fields: &[Field], wanted: &str) -> Error {
    let names = Vec::from_iter(fields.iter().map(|field| field.name.as_str())).join(", ");
    let known = Vec::from_iter(
        table.unique_indexes().map(|index| format!("({})", index.columns.join(", "))),
    );
    let known = if known.is_empty() { "none".into() } else { known.join(" and ") };
    let problem = format!(
        "({names}) is not unique in {}, so a write could reach other rows; name the primary key, or \
         {wanted} of a unique B-tree index that is not invisible, of which it has {known}",
        table.name
    );
    Error::mismatch(path, problem)
}
