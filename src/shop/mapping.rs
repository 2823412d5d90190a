//! The shop as the config describes it, before it has met the database.

use std::time::Duration;

use crate::db::schema::TableName;
use crate::db::{Fragment, Placeholder};
use crate::zone::WrittenTime;

#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub is_sample: bool,
    pub orders: OrdersMapping,
    pub items: Option<ItemsMapping>,
    pub stock: Vec<StockMapping>,
    pub on_close: Vec<Fragment>,
    pub on_close_locks: Vec<Fragment>,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub(crate) struct OrdersMapping {
    pub table: TableName,
    pub key: String,
    pub number: Option<String>,
    pub placed_at: String,
    pub placed_at_unit: Option<EpochUnit>,
    /// `None` if the config does not say.
    pub placed_at_is_wall_time: Option<bool>,
    pub unpaid: Fragment,
    pub close: Fragment,
    pub closed: Option<Fragment>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum EpochUnit {
    Seconds,
    Milliseconds,
}

#[derive(Clone, Debug)]
pub(crate) struct ItemsMapping {
    pub source: ItemSource,
    pub order: String,
    pub references: Option<String>,
    pub quantity: String,
    pub filter: Option<Fragment>,
}

#[derive(Clone, Debug)]
pub(crate) enum ItemSource {
    Table(TableName),
    Query(Fragment),
}

#[derive(Clone, Debug)]
pub(crate) struct StockMapping {
    /// Its place in the config, as `shop.stock[0]`.
    pub path: String,
    pub table: TableName,
    pub key: String,
    pub item: String,
    pub restore: Fragment,
    pub filter: Option<Fragment>,
}

impl StockMapping {
    /// Whether both write the same column of the same rows.
    pub fn overlaps(&self, other: &Self) -> bool {
        let columns = |stock: &Self| {
            let changes = stock.restore.assignments().unwrap_or_default().into_iter();
            Vec::from_iter(
                changes
                    .filter(|(_, value)| value.uses(Placeholder::Quantity))
                    .map(|(column, _)| column),
            )
        };
        let (filter, other_filter) =
            (self.filter.as_ref().map(Fragment::text), other.filter.as_ref().map(Fragment::text));
        (&self.table, &self.item, filter) == (&other.table, &other.item, other_filter)
            && columns(self).iter().any(|column| columns(other).contains(column))
    }
}

/// How long an order may stay unpaid. `None` is for ever.
pub(crate) type Limit = Option<Duration>;

#[derive(Clone, Debug)]
pub(crate) struct Limits {
    pub after: Limit,
    pub rules: Vec<Rule>,
    pub ignore_before: Option<WrittenTime>,
}

#[derive(Clone, Debug)]
pub(crate) struct Rule {
    pub when: Fragment,
    pub after: Limit,
}

impl Limits {
    pub fn shortest(&self) -> Limit {
        self.rules.iter().filter_map(|rule| rule.after).chain(self.after).min()
    }
}
