//! Stock in another database, `[[shop.redis_stock]]` and `[redis]`.

use std::time::Duration;

use super::database::{self, DatabaseConfig};
use super::lock::{self, RedisConfig};
use super::secrets::Files;
use super::section::{Parsed, Result, Section, filled};
use crate::duration;
use crate::shop::mapping::{self, ELSEWHERE, Mapping, StockElsewhere, StockMapping};
use crate::sweep::KeyPattern;

/// A pass waits this long for a silent server, so it is shorter than `database.timeout`.
const TIMEOUT: Duration = Duration::from_secs(5);

pub(crate) enum DestinationConfig {
    Table { database: DatabaseConfig, mapping: Box<StockMapping> },
    Redis { server: RedisConfig, pattern: KeyPattern },
}

/// Collects a job's entries for stock elsewhere.
pub(super) struct Elsewhere<'a> {
    root: &'a Section<'a>,
    files: &'a Files,
    entries: Vec<StockElsewhere>,
    /// One for each entry.
    pub destinations: Vec<DestinationConfig>,
}

impl<'a> Elsewhere<'a> {
    pub fn new(root: &'a Section<'a>, files: &'a Files) -> Self {
        Self { root, files, entries: Vec::new(), destinations: Vec::new() }
    }

    /// The `database` of a stock entry. What it does not say is as for the orders' database.
    pub fn database(
        &self,
        entry: &Section<'_>,
        of_orders: &DatabaseConfig,
    ) -> Result<Option<DatabaseConfig>> {
        let keys = ["url", "password", "password_file", "timeout"];
        let Some(section) = entry.optional_child("database", &keys)? else { return Ok(None) };
        if let Some(key) = ["undo", "available", "label"].into_iter().find(|key| entry.has(key)) {
            let problem = "does nothing for stock in another database, which is neither undone nor labelled; remove it";
            return Err(entry.fault(key, problem));
        }
        let mut session = of_orders.session;
        let timeout = duration::between(Duration::from_secs(1), of_orders.session.timeout);
        session.timeout =
            section.parsed("timeout", timeout)?.unwrap_or(TIMEOUT.min(session.timeout));
        Ok(Some(DatabaseConfig {
            location: database::location(&section, self.files)?,
            table_prefix: of_orders.table_prefix.clone(),
            connections: of_orders.connections,
            session,
        }))
    }

    pub fn add_table(&mut self, database: DatabaseConfig, stock: StockMapping) {
        let mut stock = [stock];
        mapping::name_entries(&mut stock);
        let [stock] = stock;
        self.entries.push(StockElsewhere {
            path: stock.path.clone(),
            table: stock.table.to_string(),
            entry: format!("{ELSEWHERE}{}): {}", database.location.database_name(), stock.entry),
            lines: stock.lines,
            item: stock.item.clone(),
            takes_fractions: true,
        });
        self.destinations.push(DestinationConfig::Table { database, mapping: stock.into() });
    }

    pub fn add_redis(&mut self, entry: &Section<'_>, lines: usize, item: String) -> Result<()> {
        let pattern = KeyPattern {
            key: entry.required("key", pattern)?,
            field: entry.parsed("field", pattern)?,
        };
        if !pattern.names_item() {
            let problem = "has no {item}, so every product's stock would return to one count; write it as \"stock:{item}\", or add field = \"{item}\"";
            return Err(entry.fault("key", problem));
        }
        let is_same = |(known, destination): &(&StockElsewhere, &DestinationConfig)| {
            matches!(destination, DestinationConfig::Redis { pattern: known, .. } if *known == pattern)
                && known.lines == lines
                && known.item[0].eq_ignore_ascii_case(&item)
        };
        if let Some((known, _)) = self.entries.iter().zip(&self.destinations).find(is_same) {
            return Err(entry.fault(
                "key",
                format!("repeats {}, so stock would return twice; remove one", known.path),
            ));
        }
        let count = pattern.field.as_ref().map_or("count".into(), |field| format!("field {field}"));
        self.entries.push(StockElsewhere {
            path: entry.path.clone(),
            table: pattern.key.clone(),
            entry: format!("{ELSEWHERE}Redis): {count}"),
            lines,
            item: vec![item],
            takes_fractions: false,
        });
        let server = lock::shops_redis(self.root, self.files)?;
        self.destinations.push(DestinationConfig::Redis { server, pattern });
        Ok(())
    }

    /// Debts go by the name of their entry, so no two entries may share one. A name leaves out the
    /// server, whose address may change, unless that is all that tells two entries apart. Only
    /// entries for the same place are numbered, since a number moves when the list is edited.
    pub fn named_entries(&self) -> Vec<StockElsewhere> {
        let place = |destination: &DestinationConfig| match destination {
            DestinationConfig::Table { database, .. } => database.location.database_id(),
            DestinationConfig::Redis { .. } => String::new(),
        };
        let all = Vec::from_iter(self.entries.iter().zip(self.destinations.iter().map(place)));
        let name = |(position, (own, place)): (usize, &(&StockElsewhere, String))| {
            let is_namesake = |(other, _): &&(&StockElsewhere, String)| {
                (&other.table, &other.entry) == (&own.table, &own.entry)
            };
            let mut named = StockElsewhere::clone(own);
            if all.iter().filter(is_namesake).any(|(_, other)| other != place) {
                named.entry += &format!(" at {place}");
            }
            let earlier = all[..position].iter().filter(is_namesake);
            if let count @ 1.. = earlier.filter(|(_, other)| other == place).count() {
                named.entry += &format!(" #{}", count + 1);
            }
            named
        };
        all.iter().enumerate().map(name).collect()
    }

    /// The mapping as it is for each database, with the entries whose table is there.
    pub fn by_database(&self, mapping: &Mapping, of_orders: &DatabaseConfig) -> Vec<Mapping> {
        let mut all = vec![(of_orders.location.database_id(), mapping.clone())];
        for destination in &self.destinations {
            let DestinationConfig::Table { database, mapping: stock } = destination else {
                continue;
            };
            let (id, stock) = (database.location.database_id(), StockMapping::clone(stock));
            match all.iter_mut().find(|(known, _)| *known == id) {
                Some((_, known)) => known.stock.push(stock),
                None => all.push((id, Mapping { stock: vec![stock], ..mapping.clone() })),
            }
        }
        all.into_iter().map(|(_, mapping)| mapping).collect()
    }
}

/// A mistyped placeholder would name keys that do not exist, whose stock is then dropped.
fn pattern(text: &str) -> Parsed<String> {
    let text = filled(text)?;
    let others = text.replace("{item}", "").to_lowercase().replace(' ', "");
    match text.contains("${item}") || others.contains("{item") {
        true => {
            Err("has a mistyped placeholder; write {item}, with nothing else inside or before it"
                .into())
        }
        false => Ok(text),
    }
}
