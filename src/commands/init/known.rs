//! Recognises the shops that have a preset, and drafts their config.

use toml::{Table, Value};

use super::schema::{ColumnId, Schema};
use super::text::{Text, listed};
use super::zone;
use crate::commands::shop_settings;
use crate::config::presets::{self, Installation, Preset};
use crate::db::schema::{ServerInfo, TableName};
use crate::db::sql::sql;
use crate::db::{Connection, ErrorKind, Fragment, Placeholder, Result, catalog};
use crate::duration;

pub(super) struct KnownShop {
    pub installation: Installation,
    pub placed_at: ColumnId,
    keys: Table,
    /// The prefixes of the other copies of the shop in this database.
    copies: Vec<String>,
    /// Why the preset's SQL does not run here, although its tables are there.
    pub misfit: Option<String>,
}

/// `database` is the database's name, and `orders` the table that the person has named.
pub(super) async fn recognise(
    connection: &mut Connection,
    schema: &Schema,
    database: &str,
    orders: Option<usize>,
) -> Result<Option<KnownShop>> {
    for preset in &presets::ALL {
        let mut found: Vec<KnownShop> = Vec::new();
        for prefix in prefixes(preset, schema, database) {
            let Some(shop) = fit(connection, schema, Installation { preset, prefix }).await? else {
                continue;
            };
            let table = shop.placed_at.0;
            if orders.is_none_or(|named| named == table)
                && found.iter().all(|other| other.placed_at.0 != table)
            {
                found.push(shop);
            }
        }
        let mut found = found.into_iter();
        if let Some(first) = found.next() {
            return Ok(Some(KnownShop {
                copies: found.map(|other| other.prefix()).collect(),
                ..first
            }));
        }
    }
    Ok(None)
}

/// The database's name comes first, since a copy such as `test_oms` has its own `test_wms`.
fn prefixes(preset: &'static Preset, schema: &Schema, database: &str) -> Vec<Option<String>> {
    let Some(own) = preset.prefix else { return vec![None] };
    let bare: Table =
        Installation { preset, prefix: Some(String::new()) }.toml().parse().unwrap_or_default();
    let orders = bare
        .get("shop")
        .and_then(|shop| shop.get("orders")?.get("table")?.as_str())
        .unwrap_or_default();
    let of_tables = schema.tables.iter().filter_map(|table| table.name.table.strip_suffix(orders));
    let all =
        database.rfind('_').map(|end| &database[..=end]).into_iter().chain([own]).chain(of_tables);
    let usable = all.filter_map(|prefix| presets::prefix(Some(preset), prefix).ok());
    usable.map(|prefix| (prefix != own).then_some(prefix)).collect()
}

/// A preset fits where every table and column that its keys name exists.
async fn fit(
    connection: &mut Connection,
    schema: &Schema,
    installation: Installation,
) -> Result<Option<KnownShop>> {
    let keys: Table = installation.toml().parse().unwrap_or_default();
    let Some((shop, orders)) = keys.get("shop").and_then(|shop| Some((shop, shop.get("orders")?)))
    else {
        return Ok(None);
    };
    let table = texts(orders, "table").next().and_then(|name| schema.find(&TableName::parse(name)));
    let placed_at = table
        .and_then(|table| Some((table, schema.place(table, texts(orders, "placed_at").next()?)?)));
    let Some(placed_at) = placed_at else { return Ok(None) };
    let stock = shop.get("stock").and_then(Value::as_array).into_iter().flatten();
    for section in [orders].into_iter().chain(shop.get("items")).chain(stock) {
        let Some(name) = texts(section, "table").next() else { continue };
        let Some(table) = catalog::table(connection, &TableName::parse(name)).await? else {
            return Ok(None);
        };
        let mut columns =
            ["key", "number", "order", "quantity"].into_iter().flat_map(|key| texts(section, key));
        if !columns.all(|column| table.column(column).is_some()) {
            return Ok(None);
        }
    }
    let table = connection.dialect().quote_table(&schema.tables[placed_at.0].name);
    let unpaid =
        texts(orders, "unpaid").map(|unpaid| format!("SELECT 1 FROM {table} WHERE {unpaid}"));
    let misfit = first_fault(
        connection,
        unpaid.chain(texts(shop, "on_close_locks").map(Into::into)).collect(),
    )
    .await?;
    Ok(Some(KnownShop { installation, placed_at, keys, copies: Vec::new(), misfit }))
}

/// A key's value, or each value of its list.
fn texts<'a>(section: &'a Value, key: &str) -> impl Iterator<Item = &'a str> + use<'a> {
    let value = section.get(key);
    value.and_then(Value::as_array).into_iter().flatten().chain(value).filter_map(Value::as_str)
}

async fn first_fault(connection: &mut Connection, queries: Vec<String>) -> Result<Option<String>> {
    for query in queries {
        let allowed = [Placeholder::Orders, Placeholder::Order, Placeholder::Now];
        let query = match Fragment::parse("", &query, connection.database().syntax(), &allowed) {
            Ok(query) => query.fill(|_| sql!("NULL")),
            Err(problem) => return Ok(Some(problem)),
        };
        match connection.describe(&query).await {
            Err(error) if error.is_transient() => return Err(error),
            Err(error) if error.kind != ErrorKind::Denied => return Ok(Some(error.to_string())),
            _ => {}
        }
    }
    Ok(None)
}

impl KnownShop {
    pub fn name(&self) -> &'static str {
        self.installation.preset.name
    }

    fn prefix(&self) -> String {
        self.installation.prefixed(self.installation.preset.prefix.unwrap_or_default())
    }

    /// The keys of `[close]` that set the limit.
    pub async fn limit(&self, connection: &mut Connection) -> Result<Text> {
        let own = |key| self.keys.get("close").and_then(|close| texts(close, key).next());
        let (mut text, after) = (Text::default(), own("after").unwrap_or("2h"));
        let Some(query) = self.installation.limit_query().or(own("after_query").map(Into::into))
        else {
            text.note("How long an order may stay unpaid.");
            text.fact("after", after);
            return Ok(text);
        };
        match (shop_settings::limit(connection, &query).await?, own("after_query")) {
            (Ok(limit), preset_query) => {
                let limit = duration::show(limit);
                text.note(&format!(
                    "The limit follows the setting in the shop's admin page, which is {limit} now."
                ));
                text.key(
                    preset_query.is_none(),
                    "after_query",
                    &[Vec::from_iter(query.split_whitespace()).join(" ")],
                );
            }
            (Err(cause), Some(_)) => {
                text.decide(&format!("the query for the shop's own limit {cause}, so nothing closes. Correct that, or set a limit here."));
                text.guess("after", after);
            }
            (Err(cause), None) => {
                text.decide(&format!("see that this is the limit in the shop's admin page. The query for that {cause}."));
                text.fact("after", after);
            }
        }
        Ok(text)
    }

    pub async fn mapping(
        &self,
        connection: &mut Connection,
        schema: &Schema,
        server: &ServerInfo,
    ) -> Result<Text> {
        let (mut text, is_alone) = (Text::default(), self.copies.is_empty());
        text.section("[shop]");
        if !is_alone {
            let others = listed(self.copies.iter().map(|prefix| format!("{prefix:?}")));
            text.decide(&format!(
                "which copy of the shop this config is for. The others have the prefix {others}."
            ));
        }
        text.note("`lapsed check --show-config` spells the preset out.");
        text.key(is_alone, "preset", &[self.name()]);
        if self.installation.prefix.is_some() || !is_alone {
            text.key(is_alone, "prefix", &[self.prefix()]);
        }
        if let Some(question) = self.installation.preset.question {
            text.decide(&self.installation.prefixed(question));
        }
        match shop_settings::zone(connection, &self.installation).await? {
            Some(zone) => {
                text.note("This is the zone in the shop's own settings.");
                text.key(is_alone, "timezone", &[zone.to_string()]);
            }
            None if self.name() == presets::SAMPLE => {}
            None => zone::write(
                &mut text,
                Some(schema.column(self.placed_at).of.kind),
                connection.database(),
                server,
                None,
            ),
        }
        Ok(text)
    }
}
