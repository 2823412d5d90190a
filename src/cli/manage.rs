//! The commands that write only to the `lapsed_*` tables.

use std::time::Duration;

use serde_json::json;

use super::Ended;
use super::output::Output;
use crate::checkout::Checkout;
use crate::commands::report::Page;
use crate::config::Config;
use crate::db::Connection;
use crate::escape::plain;
use crate::failure::Exit;
use crate::shop::Shop;
use crate::state::migrate::{self, LostJournal};
use crate::state::pauses::{self, Pause};

pub(super) fn print_migrations(config: &Config, sample_shop: bool, output: &Output) -> Ended {
    let sql = migrate::printable(&config.database, sample_shop);
    output.result(&json!({ "sql": sql }), &sql).map(|()| Exit::Done)
}

pub(super) async fn migrate(
    config: &Config,
    sample_shop: bool,
    new_journal: bool,
    output: &Output,
) -> Ended {
    let mut connection = Connection::new(&config.database.clone().creating_file());
    let journal = if new_journal { LostJournal::StartEmpty } else { LostJournal::Refuse };
    let recreated = migrate::recreate_dropped(&mut connection, journal).await?;
    let applied = migrate::upgrade(&mut connection).await?;
    let version = migrate::version(&mut connection).await?;
    connection.close().await;
    let mut text = format!(
        "The lapsed_* tables {} at version {version}.",
        if applied > 0 { "are now" } else { "were already" }
    );
    if !recreated.is_empty() {
        text += &format!(" Created again, empty: {}.", recreated.join(", "));
    }
    if sample_shop {
        Checkout::new(&config.database).create_tables().await?;
        text += " The sample shop's tables exist.";
    }
    output
        .result(&json!({ "version": version, "applied": applied, "recreated": recreated }), &text)
        .map(|()| Exit::Done)
}

pub(super) async fn pause(
    connection: &mut Connection,
    config: &Config,
    reason: Option<String>,
    duration: Option<Duration>,
    output: &Output,
) -> Ended {
    let table = Shop::name(connection, &config.mapping).await?;
    migrate::upgrade(connection).await?;
    let now = connection.now().await?;
    let earlier = pauses::current(connection, &table, now.to_utc()).await?;
    let reason = reason.or(earlier.and_then(|earlier| earlier.reason));
    let pause = Pause {
        reason,
        since: now.to_utc(),
        until: duration.map(|duration| now.to_utc() + duration),
    };
    pauses::begin(connection, &table, &pause).await?;
    let text = format!(
        "Closing is paused on all replicas {}",
        Page::new(config.database.settings.zone, now).pause(&pause)
    );
    output.result(&json!({ "paused": pause }), &plain(&text)).map(|()| Exit::Done)
}

pub(super) async fn resume(connection: &mut Connection, config: &Config, output: &Output) -> Ended {
    let table = Shop::name(connection, &config.mapping).await?;
    let mut was_paused = false;
    if migrate::has_tables(connection).await? {
        let now = connection.now().await?.to_utc();
        was_paused = pauses::current(connection, &table, now).await?.is_some();
        pauses::end(connection, &table).await?;
    }
    let text =
        if was_paused { "Closing resumes at the next tick." } else { "Closing was not paused." };
    output.result(&json!({ "paused": null, "was_paused": was_paused }), text).map(|()| Exit::Done)
}
