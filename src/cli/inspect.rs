//! The commands that only read.

use std::path::Path;

use chrono::{DateTime, Utc};

use super::args::{Command, When};
use super::output::Output;
use super::{Ended, sweep};
use crate::commands::report::{Page, audit, dry_run, explain, history, status};
use crate::config::{Config, read_secret};
use crate::db::{Connection, Database, Location};
use crate::failure::{Exit, Failure};
use crate::shop::{Access, Shop};
use crate::state::runs::Runs;
use crate::sweep::preview::preview;

pub(super) async fn init(url: &str, password_file: Option<&Path>, output: &Output) -> Ended {
    let mut location =
        Location::parse(url).map_err(|problem| Failure::config("--database", problem))?;
    if let Some(path) = password_file {
        let set = read_secret(path).and_then(|password| location.set_password(&password));
        set.map_err(|problem| Failure::config("--password-file", problem))?;
    }
    let mut connection = Connection::new(&Database::at(&location)?.read_only());
    let draft = crate::commands::init::draft(&mut connection, &location, password_file).await;
    connection.close().await;
    let draft = draft?;
    output.result(&draft, &draft.config).map(|()| Exit::Done)
}

pub(super) fn show_config(config: &Config, output: &Output) -> Ended {
    let text = toml::to_string_pretty(&config.shown).map_err(Failure::failed)?;
    output.result(&config.shown, &text).map(|()| Exit::Done)
}

pub(super) async fn check(config: &Config, output: &Output) -> Ended {
    let findings = crate::commands::check::run(config).await;
    output.report(&findings, Page::default())?;
    Ok(if findings.errors == 0 { Exit::Done } else { Exit::Config })
}

/// For the commands that ask about a mapped shop.
pub(super) async fn answer(
    connection: &mut Connection,
    config: &Config,
    question: &Command,
    output: &Output,
) -> Ended {
    let shop = Shop::attach(connection, &config.mapping, Access::Read).await?;
    let (zone, now) = (config.database.settings.zone, connection.now().await?);
    let page = Page::new(zone, now);
    let instant = |when: &Option<When>, otherwise| {
        when.and_then(|when| when.instant(zone, now)).unwrap_or(otherwise)
    };
    let is_fine = match question {
        Command::Explain { number } => {
            output
                .report(&explain::gather(connection, &shop, &config.sweep, number).await?, page)?;
            true
        }
        Command::Sweep(args) => {
            let scope = sweep::scope(connection, &shop, config, args).await?;
            let ends = if output.is_json { usize::MAX } else { dry_run::ENDS };
            output.report(&preview(connection, &shop, &config.sweep, &scope, ends).await?, page)?;
            true
        }
        Command::History { since, until, limit } => {
            let span =
                (instant(since, DateTime::UNIX_EPOCH), instant(until, DateTime::<Utc>::MAX_UTC));
            let runs = Runs { table: &shop.name, job: config.lock.key() };
            output.report(&history::gather(connection, runs, span, limit.get()).await?, page)?;
            true
        }
        Command::Audit { since } => {
            let audit =
                audit::gather(connection, &shop, instant(since, DateTime::UNIX_EPOCH)).await?;
            output.report(&audit, page)?;
            audit.is_clean()
        }
        _ => {
            let status = status::gather(connection, &shop, config).await?;
            output.report(&status, page)?;
            status.healthy
        }
    };
    Ok(Exit::failed_unless(is_fine))
}
