//! `lapsed init`: a first config from a look at the database. It only reads.

mod brake;
mod draft;
mod guess;
mod text;

use std::path::Path;

use serde::Serialize;
use toml::Value;

use self::guess::Described;
use self::text::{quoted, timezone};
use crate::config::{CONFIG_DIRECTORY, presets, read_secret};
use crate::db::schema::{Column, Table, TableName};
use crate::db::{Connection, Database, Location, Result, catalog};
use crate::failure::Failure;

#[derive(Serialize)]
pub(crate) struct Draft {
    /// The known shop that was recognised.
    pub preset: Option<&'static str>,
    pub config: String,
}

pub(crate) async fn run(url: &str, password_file: Option<&Path>) -> Result<Draft, Failure> {
    let mut location =
        Location::parse(url).map_err(|problem| Failure::config("--database", problem))?;
    if let Some(path) = password_file {
        let set = read_secret(path).and_then(|password| location.set_password(&password));
        set.map_err(|problem| Failure::config("--password-file", problem))?;
    }
    let mut connection = Connection::new(&Database::at(&location)?.read_only());
    let draft = draft(&mut connection, &location, password_file).await;
    connection.close().await;
    Ok(draft?)
}

async fn draft(
    connection: &mut Connection,
    location: &Location,
    password_file: Option<&Path>,
) -> Result<Draft> {
    let server = catalog::server(connection).await?;
    let mut schema = Vec::new();
    for table in
        catalog::table_names(connection).await?.into_iter().filter(|name| !name.contains("lapsed_"))
    {
        if let Some(table) = catalog::table(connection, &TableName { schema: None, table }).await? {
            schema.push(Described {
                foreign_keys: catalog::foreign_keys(connection, &table).await?,
                table,
            });
        }
    }
    let known = presets::ALL.iter().find_map(|(name, text)| Some((*name, fitting(text, &schema)?)));
    let (shop, after) = match &known {
        Some((name, Fit { placed_at, after, .. })) => {
            let zone = if *name == presets::SAMPLE {
                String::new()
            } else {
                timezone(Some(placed_at.of.kind), connection.database(), &server)
            };
            (
                format!(
                    "[shop]\n# `lapsed check --show-config` spells the preset out.\npreset = \"{name}\"\n{zone}"
                ),
                after.as_str(),
            )
        }
        None => (draft::mapping(connection, &schema, &server).await?, "2h"),
    };
    let orders = match &known {
        Some((_, fit)) => Some((fit.orders, fit.placed_at)),
        None => guess::guess(&schema)
            .and_then(|guess| Some((guess.orders, guess::placed_at(guess.orders)?))),
    };
    let brake = brake::section(connection, orders).await?;
    let today = connection.now().await?.format("%F");
    let config = format!(
        "# Drafted by `lapsed init`. Settle each DECIDE, then run `lapsed check` and\n\
         # `lapsed sweep --dry-run`, which write nothing.\n\n\
         {}\n\
         [lock]\n\
         # Without a url, the lock is a row in the database.\n\
         # url = \"redis://127.0.0.1:6379\"\n\n\
         [close]\n\
         # How long an order may stay unpaid.\n\
         after = \"{after}\"\n\
         # Older orders are never touched. `lapsed check` tells how old the due ones are.\n\
         # ignore_before = \"{today}\"\n\n\
         {brake}\n\
         {shop}",
        database(location, password_file),
    );
    Ok(Draft { preset: known.map(|(name, _)| name), config })
}

fn database(location: &Location, password_file: Option<&Path>) -> String {
    let password = match password_file.and_then(|path| std::path::absolute(path).ok()) {
        // A file in the config's directory is named without its path, so that the unit's credential
        // can replace it.
        Some(path) => format!("password_file = {}\n", quoted(&path.strip_prefix(CONFIG_DIRECTORY).unwrap_or(&path).to_string_lossy())),
        None if location.has_password() => "# DECIDE: put the password in this file, beside the config.\npassword_file = \"db-password\"\n".into(),
        None => String::new(),
    };
    format!("[database]\nurl = {}\n{password}", quoted(&location.without_password()))
}

struct Fit<'a> {
    orders: &'a Table,
    placed_at: &'a Column,
    after: String,
}

/// A preset fits where every table and column that it names exists.
fn fitting<'a>(preset: &str, schema: &'a [Described]) -> Option<Fit<'a>> {
    let preset: toml::Table = preset.parse().ok()?;
    let shop = preset.get("shop")?;
    let find = |section: &Value, keys: &[&str]| -> Option<&'a Table> {
        let name = section.get("table")?.as_str()?;
        let table = &schema.iter().find(|described| described.table.name.table == name)?.table;
        let mut columns = keys.iter().filter_map(|key| section.get(key)?.as_str());
        columns.all(|column| table.column(column).is_some()).then_some(table)
    };
    find(shop.get("items")?, &["order", "quantity"])?;
    for stock in shop.get("stock")?.as_array()? {
        find(stock, &["key"])?;
    }
    let orders = shop.get("orders")?;
    let table = find(orders, &["key", "number"])?;
    let placed_at = table.column(orders.get("placed_at")?.as_str()?)?;
    let after = preset.get("close").and_then(|close| close.get("after")?.as_str());
    Some(Fit { orders: table, placed_at, after: after.unwrap_or("2h").into() })
}
