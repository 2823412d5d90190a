//! Finds stock entries that would return the same lines to the same column. No I/O.

use super::mapping::{Definition, Mapping, StockMapping};
use crate::db::Fragment;
use crate::db::schema::TableName;

/// Two entries, by their places in the config.
pub(crate) struct Repeat {
    pub earlier: String,
    pub later: String,
    /// One has a filter that the other lacks, so the second return may be meant.
    pub is_partial: bool,
}

impl Repeat {
    /// What is wrong with the later entry.
    pub fn problem(&self) -> String {
        format!("repeats {}, so stock would return twice; remove one", self.earlier)
    }
}

impl Mapping {
    /// `resolve` gives a table's name as the database spells it, where that is known.
    pub fn repeats(&self, resolve: impl Fn(&TableName) -> TableName) -> Vec<Repeat> {
        let entries =
            self.stock.iter().filter_map(|entry| Some((entry, self.choice(entry, &resolve)?)));
        let (entries, mut repeats) = (Vec::from_iter(entries), Vec::new());
        for (place, (later, own)) in entries.iter().enumerate() {
            let columns = later.restocked_columns();
            for (earlier, other) in &entries[..place] {
                if (own.includes(other) || other.includes(own))
                    && earlier.restocked_columns().iter().any(|column| columns.contains(column))
                {
                    repeats.push(Repeat {
                        earlier: earlier.path.clone(),
                        later: later.path.clone(),
                        is_partial: own != other,
                    });
                }
            }
        }
        repeats
    }

    /// It is `None` in a reversed mapping, which reads no lines.
    fn choice<'a>(
        &'a self,
        entry: &'a StockMapping,
        resolve: impl Fn(&TableName) -> TableName,
    ) -> Option<Choice<'a>> {
        let Definition { table, columns, query, filter } =
            self.items.get(entry.lines)?.definition(&self.orders);
        let mut links = Vec::from_iter(entry.key.iter().zip(&entry.item));
        links.sort_by_cached_key(|(key, _)| key.to_lowercase());
        let tables = table.into_iter().chain([&entry.table]);
        let names = tables
            .map(|table| resolve(table).to_string())
            .chain(columns.map(String::from))
            .chain(links.into_iter().map(|(_, item)| item.clone()));
        Some(Choice {
            names: names.map(|name| name.to_lowercase()).collect(),
            query,
            filters: [filter, entry.filter.as_ref().map(Fragment::normalized)],
        })
    }
}

/// How an entry chooses its lines and its stock rows.
#[derive(PartialEq)]
struct Choice<'a> {
    /// They are in lower case, since any case may find the same table or column.
    names: Vec<String>,
    query: Option<Vec<&'a str>>,
    filters: [Option<Vec<&'a str>>; 2],
}

impl Choice<'_> {
    fn includes(&self, other: &Self) -> bool {
        let mut filters = self.filters.iter().zip(&other.filters);
        (&self.names, &self.query) == (&other.names, &other.query)
            && filters.all(|(own, other)| own.is_none() || own == other)
    }
}
