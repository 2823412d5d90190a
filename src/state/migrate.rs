//! Creates and upgrades the `lapsed_*` tables, and the sample shop.
//!
//! Each script records its own version, so one that an administrator ran by hand counts too.
//! sqlx's migrator cannot do that, and its lock does nothing on MariaDB. Versions that this
//! binary does not know are left alone, so that it keeps working during a rolling upgrade.

use super::tables::{
    CORRECTIONS, DEBTS, JOURNAL, Needs, TABLES, exists, has_entries, with_grant_advice,
};
use crate::db::sql::{Sql, sql};
use crate::db::{ByDialect, Connection, Database, Error, ErrorKind, Result, TransactionKind};

macro_rules! scripts {
    ($dialect:literal) => {
        Scripts {
            versions: &[
                include_str!(concat!("../../migrations/lapsed/", $dialect, "/0001_tables.sql")),
                include_str!(concat!(
                    "../../migrations/lapsed/",
                    $dialect,
                    "/0002_jobs_brake_undo.sql"
                )),
            ],
            sample_shop: include_str!(concat!("../../migrations/sample-shop/", $dialect, ".sql")),
        }
    };
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum LostJournal {
    Refuse,
    StartEmpty,
}

impl Database {
    /// Creates or upgrades the `lapsed_*` tables. Any number of processes may do so at once.
    ///
    /// # Errors
    /// If the database is away, or tables are missing and the user may not create them.
    pub async fn migrate(&self) -> Result<(), Error> {
        let mut connection = Connection::new(&self.clone().creating_file());
        let applied = upgrade_for(&mut connection, Needs::default()).await;
        connection.close().await;
        applied.map(drop)
    }
}

struct Scripts {
    /// Version 1 first.
    versions: &'static [&'static str],
    sample_shop: &'static str,
}

fn scripts(database: &Database) -> Scripts {
    database.choose(ByDialect {
        mysql: scripts!("mysql"),
        postgres: scripts!("postgres"),
        sqlite: scripts!("sqlite"),
    })
}

pub(super) fn with_prefix(database: &Database, script: &str) -> String {
    let prefix = &database.table_prefix;
    let script = script.replace(" lapsed_", &format!(" {prefix}lapsed_"));
    let script = script.replace("'lapsed_", &format!("'{prefix}lapsed_"));
    script.replace(" sample_", &format!(" {prefix}sample_"))
}

/// All the SQL, for an administrator to run. It needs no connection.
pub(crate) fn printable(database: &Database, sample_shop: bool) -> String {
    let scripts = scripts(database);
    let all = scripts.versions.iter().chain(sample_shop.then_some(&scripts.sample_shop));
    all.map(|script| with_prefix(database, script)).collect::<Vec<_>>().join("\n")
}

/// The newest version applied; 0 if there are no `lapsed_*` tables, and `Denied` if the user
/// cannot tell.
pub(crate) async fn version(connection: &mut Connection) -> Result<usize> {
    if !exists(connection, "migrations").await? {
        return Ok(0);
    }
    let newest = sql!("SELECT COALESCE(MAX(version), 0) FROM {prefix}lapsed_migrations");
    connection.one(&newest).await.map_err(with_grant_advice)?.parse()
}

/// The tables that were created and are gone. Without a version, that shows only by a table that
/// the script creates later, which is why they are looked at from the last to the first.
async fn dropped_tables(connection: &mut Connection) -> Result<Vec<&'static str>> {
    let (mut created, mut dropped) = (version(connection).await?, Vec::new());
    for (table, _, format) in TABLES.into_iter().rev() {
        match exists(connection, table).await {
            Ok(false) => dropped.extend((format <= created).then_some(table)),
            Ok(true) => created = created.max(format),
            Err(error) if error.kind == ErrorKind::Denied => {}
            Err(error) => return Err(error),
        }
    }
    Ok(dropped)
}

/// Fails, with the way to mend it, if a `lapsed_*` table has been dropped.
pub(crate) async fn require_none_dropped(connection: &mut Connection) -> Result<()> {
    let dropped = dropped_tables(connection).await?;
    let prefix = &connection.database().table_prefix;
    let problem = match dropped.first() {
        None => return Ok(()),
        Some(_) if dropped.contains(&JOURNAL) => format!(
            "the journal, {prefix}lapsed_{JOURNAL}, is gone, and without it a reopened order \
             returns its stock twice; restore it from a backup, or start an empty one with \
             `lapsed migrate --new-journal`"
        ),
        Some(_) if dropped.contains(&CORRECTIONS) => format!(
            "{prefix}lapsed_{CORRECTIONS} is gone, and without it an order's stock can be retaken twice; \
             restore it from a backup, or start an empty one with `lapsed migrate --new-journal`"
        ),
        Some(_) if dropped.contains(&DEBTS) => format!(
            "{prefix}lapsed_{DEBTS} is gone, and with it any stock that was still owed; restore it \
             from a backup, or start an empty one with `lapsed migrate --new-journal`"
        ),
        Some(table) => {
            format!("{prefix}lapsed_{table} is gone; `lapsed migrate` creates it again, empty")
        }
    };
    Err(Error::mismatch("database.url", problem))
}

/// Creates again, empty, the tables that were dropped, and returns their names.
pub(crate) async fn recreate_dropped(
    connection: &mut Connection,
    journal: LostJournal,
) -> Result<Vec<String>> {
    let dropped = dropped_tables(connection).await?;
    let is_a_loss = dropped.iter().any(|table| [JOURNAL, CORRECTIONS, DEBTS].contains(table));
    if dropped.is_empty() || (is_a_loss && journal == LostJournal::Refuse) {
        return require_none_dropped(connection).await.map(|()| Vec::new());
    }
    apply(connection, Some(0)).await?;
    let prefix = &connection.database().table_prefix;
    Ok(dropped.iter().map(|table| format!("{prefix}lapsed_{table}")).collect())
}

pub(crate) async fn has_tables(connection: &mut Connection) -> Result<bool> {
    Ok(version(connection).await? > 0)
}

/// Returns `None` for a user who has rights on the shop's tables alone, and so cannot tell.
pub(crate) async fn has_tables_if_known(connection: &mut Connection) -> Result<Option<bool>> {
    match has_tables(connection).await {
        Err(error) if error.kind == ErrorKind::Denied => Ok(None),
        known => known.map(Some),
    }
}

pub(crate) async fn is_current(connection: &mut Connection) -> Result<bool> {
    Ok(version(connection).await? >= scripts(connection.database()).versions.len())
}

/// Returns the number of versions applied. With none pending, it needs no right to create.
pub(crate) async fn upgrade(connection: &mut Connection) -> Result<usize> {
    if is_current(connection).await? {
        return Ok(0);
    }
    require_none_dropped(connection).await?;
    apply(connection, None).await
}

/// Upgrades if it can. If not, and the tables have all that is needed, it returns why.
pub(crate) async fn upgrade_for(
    connection: &mut Connection,
    needs: Needs,
) -> Result<Option<Error>> {
    match upgrade(connection).await {
        Err(error)
            if (!error.is_transient() || error.kind == ErrorKind::Contended)
                && version(connection).await? >= needs.format() =>
        {
            require_none_dropped(connection).await.map(|()| Some(error))
        }
        upgraded => upgraded.map(|_| None),
    }
}

/// Runs the scripts after version `done`, or after the newest that the database has.
async fn apply(connection: &mut Connection, done: Option<usize>) -> Result<usize> {
    lock(connection).await?;
    let applied = apply_after(connection, done).await;
    connection.commit_or_rollback(applied).await.map_err(|error| match error.kind {
        ErrorKind::Contended => error.within("cannot upgrade the lapsed_* tables while they are in long use, as by a backup"),
        ErrorKind::Denied => Error::mismatch(
            "database.url",
            format!(
                "this user may not create or upgrade the lapsed_* tables ({error}); run `lapsed migrate` as \
                 one who may, or have them run the output of `lapsed migrate --print`"
            ),
        ),
        _ => error,
    })
}

/// What would stop a sweep at the `lapsed_*` tables. Those that a sweep would create are no obstacle.
pub(crate) async fn obstacles(connection: &mut Connection, needs: Needs) -> Result<Vec<Error>> {
    match version(connection).await {
        Ok(version) if version >= needs.format() => missing_rights(connection, needs).await,
        Ok(_) => Ok(Vec::from_iter(require_none_dropped(connection).await.err())),
        Err(fault) if fault.kind == ErrorKind::Denied => Ok(vec![fault]),
        Err(error) => Err(error),
    }
}

/// What keeps the user from writing the tables that are needed, which have been created.
pub(crate) async fn missing_rights(
    connection: &mut Connection,
    needs: Needs,
) -> Result<Vec<Error>> {
    let mut missing = Vec::new();
    for (table, column, _) in TABLES.into_iter().filter(|(table, ..)| needs.include(table)) {
        let (table, column) = (sql!("{prefix}lapsed_{t}", t = Sql::raw(table)), Sql::raw(column));
        for statement in [
            sql!("INSERT INTO {table} SELECT * FROM {table} WHERE 1 = 0", table),
            sql!("UPDATE {table} SET {column} = {column} WHERE 1 = 0", table, column),
            sql!("DELETE FROM {table} WHERE 1 = 0", table),
        ] {
            if let Err(error) = connection.validate(&statement).await {
                if let Err(dropped) = require_none_dropped(connection).await {
                    return Ok(vec![dropped]);
                }
                missing.push(error.blaming("database.url", "restore the table as it was created"));
                break;
            }
        }
    }
    Ok(missing)
}

pub(crate) async fn create_sample_shop(connection: &mut Connection) -> Result<()> {
    let script = with_prefix(connection.database(), scripts(connection.database()).sample_shop);
    create(connection, script).await
}

/// Runs a script that creates tables where they are missing.
pub(super) async fn create(connection: &mut Connection, script: String) -> Result<()> {
    lock(connection).await?;
    let created = connection.script(script).await;
    connection.commit_or_rollback(created).await
}

/// Drops what the scripts create under this database's table prefix.
pub(crate) async fn drop_all(connection: &mut Connection) -> Result<()> {
    for line in printable(connection.database(), true).lines() {
        if let Some(table) = line.strip_prefix("CREATE TABLE IF NOT EXISTS ") {
            let table = table.trim_end_matches([' ', '(']);
            connection.script(format!("DROP TABLE IF EXISTS {table}")).await?;
        }
    }
    Ok(())
}

async fn apply_after(connection: &mut Connection, done: Option<usize>) -> Result<usize> {
    let done = match done {
        Some(done) => done,
        None => version(connection).await?,
    };
    let pending = scripts(connection.database()).versions.get(done..).unwrap_or_default();
    for script in pending {
        let had_entries = has_entries(connection).await?;
        let ran = run(connection, script, had_entries).await;
        // On MySQL, which has no lock for this, another process may just have added the column.
        if ran.is_err() && !had_entries && has_entries(connection).await.unwrap_or(false) {
            run(connection, script, true).await?;
        } else {
            ran?;
        }
    }
    Ok(pending.len())
}

/// SQLite has no way to add a column only where it is missing, so those lines are left out here.
async fn run(connection: &mut Connection, script: &str, has_column: bool) -> Result<()> {
    let lines = script
        .lines()
        .filter(|line| !(has_column && line.starts_with("ALTER TABLE lapsed_closures")));
    connection.script(with_prefix(connection.database(), &Vec::from_iter(lines).join("\n"))).await
}

/// Begins the transaction in which tables are created.
async fn lock(connection: &mut Connection) -> Result<()> {
    connection.begin(TransactionKind::LongWait).await?;
    let locked = connection.script(connection.dialect().migration_lock()).await;
    if locked.is_err() {
        connection.rollback().await;
    }
    locked
}
