//! What people call the stock rows that a report names.

use std::collections::{BTreeSet, HashMap};

use super::resolved::Shop;
use crate::db::{Connection, Result};

/// A row of a report, which is given its label if it has one.
pub(crate) struct Labelled<'a> {
    pub table: &'a str,
    pub key: &'a str,
    pub label: &'a mut Option<String>,
}

impl Shop {
    /// The labels are read now, since the journal does not keep them.
    pub async fn label<'a>(
        &self,
        connection: &mut Connection,
        rows: impl Iterator<Item = Labelled<'a>>,
    ) -> Result<()> {
        let mut by_table = HashMap::<_, Vec<_>>::new();
        let entries =
            Vec::from_iter(self.stock.iter().filter(|stock| stock.mapping.label.is_some()));
        for row in rows.filter(|_| !entries.is_empty()) {
            by_table.entry(row.table).or_default().push(row);
        }
        for stock in entries {
            let Some(rows) = by_table.get_mut(stock.name.as_str()) else { continue };
            // Another entry may find the table's rows by other columns, whose values mean nothing here.
            let mut siblings = self.stock.iter().filter(|other| other.name == stock.name);
            if siblings.any(|other| other.mapping.key != stock.mapping.key) {
                continue;
            }
            let keys = BTreeSet::from_iter(
                rows.iter().map(|row| row.key).filter(|key| stock.may_have(key)),
            );
            let labels = stock.labels(connection, &Vec::from_iter(keys)).await?;
            rows.iter_mut().for_each(|row| *row.label = labels.get(row.key).cloned());
        }
        Ok(())
    }
}
