//! Chooses how the mapping is found, and puts the config together.

use std::path::Path;

use serde::Serialize;

use super::known::{self, KnownShop};
use super::learn::{self, Lesson};
use super::schema::Schema;
use super::text::Text;
use super::{brake, draft, guess};
use crate::config::{CONFIG_DIRECTORY, read_secret};
use crate::db::schema::TableName;
use crate::db::{Connection, Database, Location, catalog};
use crate::failure::Failure;
use crate::spelling;

pub(crate) struct Request<'a> {
    pub url: &'a str,
    pub user: Option<&'a str>,
    pub password_file: Option<&'a Path>,
    pub orders: Option<&'a str>,
    pub uses_presets: bool,
    pub lesson: Option<Lesson<'a>>,
}

#[derive(Serialize)]
pub(crate) struct Draft {
    /// The preset that the config uses.
    pub preset: Option<&'static str>,
    pub config: String,
    /// What the config leaves to a person.
    pub decisions: Vec<String>,
}

pub(crate) async fn run(request: &Request<'_>) -> Result<Draft, Failure> {
    let mut location =
        Location::parse(request.url).map_err(|problem| Failure::config("--database", problem))?;
    if let Some(user) = request.user {
        location.set_user(user).map_err(|problem| Failure::config("--user", problem))?;
    }
    if let Some(path) = request.password_file {
        let set = read_secret(path).and_then(|password| location.set_password(&password));
        set.map_err(|problem| Failure::config("--password-file", problem))?;
    }
    let mut connection = Connection::new(&Database::at(&location)?.read_only());
    let draft = draft(&mut connection, &location, request).await;
    connection.close().await;
    draft
}

async fn draft(
    connection: &mut Connection,
    location: &Location,
    request: &Request<'_>,
) -> Result<Draft, Failure> {
    let server = catalog::server(connection).await?;
    let patterns = request.lesson.as_ref().map_or(&[][..], |lesson| lesson.tables);
    let tables = learn::chosen_tables(connection, patterns).await?;
    let schema = Schema::read(connection, tables).await?;
    let orders = request.orders.map(|name| named_table(&schema, name)).transpose()?;
    let known = match request.uses_presets {
        true => known::recognise(connection, &schema, location.database_name(), orders).await?,
        false => None,
    };

    let mut text = Text::default();
    text.note("Drafted by `lapsed init`. Settle each DECIDE, then run `lapsed check` and `lapsed sweep --dry-run`, which write nothing.");
    let (mut limit, mut preset) = (Text::default(), None);
    limit.note("How long an order may stay unpaid.");
    limit.fact("after", "2h");
    let (mapping, placed_at) = match (&request.lesson, &known) {
        (Some(lesson), _) => learn::mapping(connection, &schema, &server, lesson, orders).await?,
        (None, Some(shop @ KnownShop { misfit: None, .. })) => {
            (limit, preset) = (shop.limit(connection).await?, Some(shop.name()));
            (shop.mapping(connection, &schema, &server).await?, Some(shop.placed_at))
        }
        (None, _) => {
            let guesses = guess::orders(connection, &schema, orders).await?;
            let placed_at = guesses.first().and_then(|best| schema.placing_time(best.table));
            (
                draft::mapping(connection, &schema, &server, &guesses, orders.is_some()).await?,
                placed_at,
            )
        }
    };
    if let Some(shop) = known.filter(|_| preset.is_none()) {
        text.note(&match &shop.misfit {
            Some(fault) => format!(
                "The tables are like those of the preset {}, but its SQL fails here: {fault}.",
                shop.name()
            ),
            None => format!(
                "The preset {} fits this shop, and knows more than one order can show.",
                shop.name()
            ),
        });
    }

    database(&mut text, location, request.password_file);
    text.section("[lock]");
    text.note("Without a url, the lock is a row in the database.");
    text.guess("url", "redis://127.0.0.1:6379");
    text.section("[close]");
    text.append(limit);
    text.note("Older orders are never touched. `lapsed check` tells how old the due ones are.");
    text.guess("ignore_before", &connection.now().await?.format("%F").to_string());
    let dated = placed_at.map(|id| (&schema.tables[id.0], schema.column(id)));
    text.append(brake::section(connection, dated).await?);
    text.append(mapping);
    Ok(Draft { preset, config: text.toml, decisions: text.decisions })
}

fn named_table(schema: &Schema, name: &str) -> Result<usize, Failure> {
    schema.find(&TableName::parse(name)).ok_or_else(|| {
        let hint = spelling::hint(name, schema.tables.iter().map(|table| table.name.to_string()));
        Failure::config(
            "--orders",
            format!("{name:?} is not among the tables that init reads; {hint}"),
        )
    })
}

fn database(text: &mut Text, location: &Location, password_file: Option<&Path>) {
    text.section("[database]");
    text.fact("url", &location.without_password());
    match password_file.and_then(|path| std::path::absolute(path).ok()) {
        // A file in the config's directory is named without its path, so that the unit's credential
        // can replace it.
        Some(path) => text.fact(
            "password_file",
            &path.strip_prefix(CONFIG_DIRECTORY).unwrap_or(&path).to_string_lossy(),
        ),
        None if location.has_password() => {
            text.decide("put the password in this file, beside the config.");
            text.fact("password_file", "db-password");
        }
        None => {}
    }
}
