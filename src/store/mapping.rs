//! The shop as the config describes it, before it has met the database.

use std::time::Duration;

use super::catalog::TableName;
use super::fragment::Fragment;
use crate::zone::WrittenTime;

#[derive(Clone, Debug)]
pub(crate) struct Mapping {
    pub is_sample: bool,
    pub orders: Orders,
    pub items: Option<Items>,
    pub stock: Vec<Stock>,
    pub on_close: Vec<Fragment>,
    pub on_close_locks: Vec<Fragment>,
    pub limits: Limits,
}

#[derive(Clone, Debug)]
pub(crate) struct Orders {
    pub table: TableName,
    pub key: String,
    pub number: Option<String>,
    pub placed_at: String,
    pub placed_at_unit: Option<EpochUnit>,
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
pub(crate) struct Items {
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
pub(crate) struct Stock {
    /// Its place in the config, as `shop.stock[0]`.
    pub path: String,
    pub table: TableName,
    pub key: String,
    pub item: String,
    pub restore: Fragment,
    pub filter: Option<Fragment>,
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
