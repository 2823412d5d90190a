//! The shop's tables, and what their keys and names say about which column points at which.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use super::names;
use crate::db::schema::{Column, ForeignKey, Kind, Table, TableName};
use crate::db::{Connection, Result, catalog};

/// The places of a table in the schema, and of a column in that table.
pub(super) type ColumnId = (usize, usize);

/// What speaks for two columns holding the same kind of key, apart from their values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Support {
    /// One is named after another table.
    Contradicted,
    Unnamed,
    Named,
    /// A foreign key says so.
    Declared,
}

pub(super) struct Schema {
    pub tables: Vec<Table>,
    /// By table and column.
    targets: Vec<Vec<Target>>,
}

/// What a column points at. Several tables may fit a name equally well.
#[derive(Default)]
struct Target {
    tables: Vec<usize>,
    /// The column that its foreign key names.
    declared: Option<ColumnId>,
}

impl Schema {
    /// It leaves out the `lapsed_*` tables, and those that are gone by now.
    pub async fn read(connection: &mut Connection, names: Vec<TableName>) -> Result<Self> {
        let (mut tables, mut foreign_keys) = (Vec::new(), Vec::new());
        for name in names.iter().filter(|name| !name.table.contains("lapsed_")) {
            let Some(table) = catalog::table(connection, name).await? else { continue };
            foreign_keys.push(catalog::foreign_keys(connection, &table).await?);
            tables.push(table);
        }
        Ok(Self::new(tables, &foreign_keys))
    }

    fn new(tables: Vec<Table>, foreign_keys: &[Vec<ForeignKey>]) -> Self {
        let subjects =
            Vec::from_iter(tables.iter().map(|table| names::subjects(&table.name.table)));
        let mut schema = Self { tables, targets: Vec::new() };
        for (own, keys) in foreign_keys.iter().enumerate() {
            let target = |column: &Column| {
                let key = keys.iter().find(|key| key.column == column.name);
                match key.and_then(|key| schema.referenced(own, key)) {
                    Some(declared) => Target { tables: vec![declared.0], declared: Some(declared) },
                    None if may_be_key(column) => {
                        Target { tables: named_after(&subjects, own, &column.name), declared: None }
                    }
                    None => Target::default(),
                }
            };
            let targets = schema.tables[own].columns.iter().map(target).collect();
            schema.targets.push(targets);
        }
        schema
    }

    fn referenced(&self, from: usize, key: &ForeignKey) -> Option<ColumnId> {
        let named = (0..self.tables.len())
            .filter(|table| self.tables[*table].name.table.eq_ignore_ascii_case(&key.table));
        let table = named
            .min_by_key(|table| self.tables[*table].name.schema != self.tables[from].name.schema)?;
        Some((
            table,
            key.references
                .as_ref()
                .map_or_else(|| self.key(table), |name| self.place(table, name))?,
        ))
    }

    pub fn find(&self, name: &TableName) -> Option<usize> {
        let exact = self.tables.iter().position(|table| table.name == *name);
        exact.or_else(|| {
            self.tables
                .iter()
                .position(|table| table.name.to_string().eq_ignore_ascii_case(&name.to_string()))
        })
    }

    pub fn column(&self, (table, column): ColumnId) -> &Column {
        &self.tables[table].columns[column]
    }

    pub fn columns(&self, table: usize) -> impl Iterator<Item = (usize, &Column)> {
        self.tables[table].columns.iter().enumerate()
    }

    pub fn place(&self, table: usize, column: &str) -> Option<usize> {
        self.columns(table).position(|(_, own)| own.name == column)
    }

    /// The columns of each unique index, those of the primary key first.
    pub fn unique_keys(&self, table: usize) -> Vec<Vec<usize>> {
        let places = |names: &[String]| {
            names.iter().map(|name| self.place(table, name)).collect::<Option<Vec<_>>>()
        };
        let mut keys = Vec::new();
        for key in self.tables[table].unique_indexes().filter_map(|index| places(&index.columns)) {
            keys.extend((!keys.contains(&key)).then_some(key));
        }
        keys
    }

    /// The first column that is unique on its own.
    pub fn key(&self, table: usize) -> Option<usize> {
        self.unique_keys(table).into_iter().find(|key| key.len() == 1)?.pop()
    }

    /// The columns at which other tables may point: each unique one, and the first of the primary key.
    pub fn references(&self, table: usize) -> impl Iterator<Item = usize> {
        let keys = self.unique_keys(table).into_iter().enumerate();
        keys.filter(|(place, key)| *place == 0 || key.len() == 1)
            .filter_map(|(_, key)| key.first().copied())
    }

    /// As [`Self::key`], or else the column that comes before a date in a unique index.
    pub fn order_key(&self, table: usize) -> Option<usize> {
        let is_dated = |key: &Vec<usize>| matches!(key[..], [_, date] if names::is_time(self.column((table, date))));
        self.key(table)
            .or_else(|| self.unique_keys(table).into_iter().find(is_dated)?.first().copied())
    }

    /// The column that is likeliest to say when a row was made.
    pub fn placing_time(&self, table: usize) -> Option<ColumnId> {
        Some((table, self.place(table, &names::placing_times(&self.tables[table]).first()?.name)?))
    }

    /// The tables at which a column points, by its foreign key or by its name.
    pub fn targets(&self, (table, column): ColumnId) -> &[usize] {
        &self.targets[table][column].tables
    }

    /// It is `None` where `from` cannot hold the values of `to`.
    pub fn support(&self, from: ColumnId, to: ColumnId) -> Option<Support> {
        let (own, other) = (self.column(from), self.column(to));
        let [target, other_target] = [from, to].map(|(table, column)| &self.targets[table][column]);
        if target.declared == Some(to) || other_target.declared == Some(from) {
            return Some(Support::Declared);
        } else if !may_be_key(own) || !may_be_key(other) {
            return None;
        }
        let (words, other_words) = (names::words(&own.name), names::words(&other.name));
        let is_alike = own.of.kind.is_number() == other.of.kind.is_number();
        let have_one_target = target.tables.iter().any(|table| other_target.tables.contains(table));
        // Each table may call its own key `pk`.
        let are_own_keys = [(from, target), (to, other_target)]
            .iter()
            .all(|(id, target)| self.key(id.0) == Some(id.1) && target.tables.is_empty());
        let is_named = match () {
            () if !is_alike || are_own_keys => false,
            () if sorted(&words) == sorted(&other_words) && words != ["id"] => true,
            () if self.order_key(to.0) == Some(to.1) && target.tables.contains(&to.0) => true,
            () if self.key(from.0) == Some(from.1) => other_target.tables.contains(&from.0),
            () if words.len() > other_words.len()
                && words.ends_with(&other_words)
                && other_words != ["id"] =>
            {
                true
            }
            () => have_one_target && words.last() == other_words.last(),
        };
        match () {
            () if target.declared.is_some() && !have_one_target => None,
            () if is_named => Some(Support::Named),
            () if self.key(from.0) == Some(from.1) && target.tables.is_empty() => None,
            () if target.tables.iter().all(|table| *table == to.0) || have_one_target => {
                Some(Support::Unnamed)
            }
            () => Some(Support::Contradicted),
        }
    }

    pub fn is_linked(&self, from: ColumnId, to: ColumnId) -> bool {
        self.support(from, to) >= Some(Support::Named)
    }

    /// How many other tables have a column that points at this one.
    pub fn dependents(&self, table: usize) -> usize {
        self.targets
            .iter()
            .filter(|columns| columns.iter().any(|target| target.tables.contains(&table)))
            .count()
    }
}

/// `id_product` and `product_id` are the same name.
fn sorted(words: &[String]) -> BTreeSet<&String> {
    words.iter().collect()
}

fn may_be_key(column: &Column) -> bool {
    let is_whole = column.of.kind != Kind::Decimal || column.scale == Some(0);
    (column.of.can_be_key() && is_whole || column.of.kind == Kind::Dynamic)
        && !names::is_time(column)
}

/// The other tables that fit the column's name best. Of `goods` and `warehouse_goods`, a `goods_id`
/// means the first.
fn named_after(subjects: &[Vec<Vec<String>>], own: usize, column: &str) -> Vec<usize> {
    let (noun, own_words) = (names::noun(column), &subjects[own][0]);
    let fit = |(form, subject): (usize, &Vec<String>)| {
        let common = noun
            .iter()
            .rev()
            .zip(subject.iter().rev())
            .take_while(|(a, b)| is_same_word(a, b))
            .count();
        // Django writes `stock_record` as `stockrecord`.
        let is_glued = (0..subject.len()).any(|start| subject[start..].concat() == noun.concat());
        let common = if is_glued { noun.len() } else { common };
        let is_enough = common == noun.len() || names::is_identifier(column);
        let shared = subject.iter().filter(|word| own_words.contains(word)).count();
        (common > 0 && is_enough).then_some((
            common,
            Reverse(subject.len() + form),
            Reverse(form),
            shared,
        ))
    };
    let fits =
        Vec::from_iter(subjects.iter().map(|forms| forms.iter().enumerate().filter_map(fit).max()));
    let best = fits.iter().max().copied().flatten();
    (0..fits.len())
        .filter(|table| *table != own && best.is_some() && fits[*table] == best)
        .collect()
}

/// It allows for a plural that is not made with an s.
fn is_same_word(a: &str, b: &str) -> bool {
    let common = a.chars().zip(b.chars()).take_while(|(a, b)| a == b).count();
    a == b || (common >= 5 && common + 2 >= a.chars().count().max(b.chars().count()))
}
