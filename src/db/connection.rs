//! One session with the database: opened on demand, and with a deadline on every call.
//!
//! A call takes the driver out of its place and puts it back only after a full answer. So a call
//! that timed out or was cancelled closes the socket, and [`super::abandoned`] has the server end
//! the session. Inside a transaction a lost session is an error; outside, the next call opens
//! another.
//!
//! The session comes from the database's pool, and goes back when the connection is released or
//! dropped.

use std::time::{Duration, Instant};

use chrono::{DateTime, FixedOffset};
use tokio::sync::Notify;
use tokio::time::timeout;

use super::abandoned::SessionId;
use super::database::Database;
use super::dialect::{Dialect, Scope, TransactionKind};
use super::driver::{Driver, Rows};
use super::error::{Error, ErrorKind, Result, Warning, no_answer, within_limit};
use super::pool::{Pool, Slot};
use super::pooler::{Answer, Pooled};
use super::row::{Row, unreadable};
use super::session::{ServerZone, Session};
use super::sql::{Param, Sql, sql};

/// The database's present time, in the shop's offset.
pub(crate) type Now = DateTime<FixedOffset>;

/// A session that rested this long may have been closed by the server, so it is pinged first.
const STALE_AFTER: Duration = Duration::from_secs(2);
/// The deadline of the calls that should be quick: connecting, pinging and rolling back.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
/// The client waits this much longer than the server, since a timeout on the server keeps the
/// session.
const CLIENT_MARGIN: Duration = Duration::from_millis(200);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rollback {
    Whole,
    /// The transaction had written to a table without transactions, which keeps those writes.
    Partial,
}

pub(crate) struct Connection {
    database: Database,
    dialect: &'static dyn Dialect,
    pool: Pool,
    slot: Option<Slot>,
    session: Option<Session>,
    transaction: Option<TransactionKind>,
}

impl Connection {
    /// Opens nothing until the first call.
    pub fn new(database: &Database) -> Self {
        let dialect = database.presumed_dialect();
        let (database, pool) = (database.clone(), database.pool_or_new(1));
        Self { database, dialect, pool, slot: None, session: None, transaction: None }
    }

    pub fn pool(&self) -> &Pool {
        &self.pool
    }

    /// Waits until the pool has a session for it, or room for one. Any other call does so too.
    pub async fn reserve(&mut self) {
        if self.slot.is_none() {
            let (slot, session) = self.pool.reserve(&self.database.session_key()).await;
            (self.slot, self.session) = (Some(slot), session);
        }
    }

    /// Lets others use the session. One that is in a transaction is dropped, which rolls back.
    pub fn release(&mut self) {
        let is_clean = self.transaction.take().is_none();
        let session = self.session.take().filter(|_| is_clean);
        if let Some(slot) = self.slot.take() {
            slot.give_back(session);
        }
    }

    pub fn database(&self) -> &Database {
        &self.database
    }

    /// MariaDB is told from MySQL only once a session has been open.
    pub(crate) fn dialect(&self) -> &'static dyn Dialect {
        self.dialect
    }

    pub fn is_in_transaction(&self) -> bool {
        self.transaction.is_some()
    }

    /// Reads the database's clock, and moves the session to the shop's present offset.
    pub async fn now(&mut self) -> Result<Now> {
        let (millis, offset) = (self.dialect.epoch_millis(), self.dialect.server_offset());
        let mut row = self.one(&sql!("SELECT {millis}, {offset}", millis, offset)).await?;
        let (instant, seconds) = (row.instant()?, row.parse()?);
        let zone = self.database.settings.zone;
        let offset = match zone {
            Some(zone) => zone.offset_at(instant),
            None => FixedOffset::east_opt(seconds).ok_or_else(|| unreadable("offset"))?,
        };
        let is_elsewhere = |session: &Session| session.offset != Some(offset);
        if !self.database.settings.keeps_server_zone
            && self.session.as_ref().is_some_and(is_elsewhere)
        {
            let scope = if self.pooled().is_some() { Scope::Transaction } else { Scope::Session };
            let setting = self.dialect.set_zone(scope, zone, offset);
            let moved = self.script(&setting).await;
            moved.map_err(|error| match error.is_transient() {
                true => error,
                false => {
                    let fix = self.dialect.unknown_zone_fix();
                    Error::mismatch("shop.timezone", format!("{error}; {fix}"))
                }
            })?;
            if let Some(session) = &mut self.session {
                session.offset = Some(offset);
                session.pooled.iter_mut().for_each(|pooled| pooled.zone.clone_from(&setting));
            }
        }
        Ok(instant.with_timezone(&offset))
    }

    pub async fn begin(&mut self, kind: TransactionKind) -> Result<()> {
        self.ensure_open().await?;
        if let (TransactionKind::Xa(_), Some(session)) = (kind, &mut self.session)
            && !std::mem::replace(&mut session.has_run_xa, true)
        {
            // A refusal matters only to a procedure with such a table, whose error names the fix.
            let allowed = self.script(self.dialect.allow_temporary_tables_in_xa()).await;
            allowed.or_else(|error| if error.is_transient() { Err(error) } else { Ok(()) })?;
        }
        // This is set first, so that a connection whose BEGIN was cancelled does not count as
        // clean.
        self.transaction = Some(kind);
        let settings = self.pooled().map(Pooled::settings);
        let script = Vec::from_iter([self.dialect.begin(kind)].into_iter().chain(settings));
        let begun = self.script(script.join("; ")).await;
        if begun.is_err() {
            self.rollback().await;
        }
        begun
    }

    /// From here to the transaction's end, a statement that meets a lock gives up at once.
    pub async fn refuse_to_wait(&mut self) -> Result<()> {
        self.script(self.dialect.refuse_to_wait()).await
    }

    pub fn writes_can_refuse_to_wait(&self) -> bool {
        self.dialect.writes_can_refuse_to_wait()
    }

    /// Undoes as much of [`Self::refuse_to_wait`] as a read that skips locked rows needs.
    pub async fn allow_skipping(&mut self) -> Result<()> {
        self.script(self.dialect.allow_skipping()).await
    }

    /// Fails as the commit would on a deferred constraint.
    pub async fn check_deferred(&mut self) -> Result<()> {
        self.script(self.dialect.check_deferred()).await
    }

    /// After an `Unavailable` error, the transaction may or may not have committed.
    pub async fn commit(&mut self) -> Result<()> {
        let Some(kind) = self.transaction else { return Ok(()) };
        let committed = self.end_transaction(self.dialect.commit(kind)).await.map(drop);
        match committed {
            Ok(()) => self.transaction = None,
            Err(_) => _ = self.rollback().await,
        }
        committed
    }

    /// It cannot fail, since a session that does not confirm the rollback is dropped, which rolls
    /// back too.
    pub async fn rollback(&mut self) -> Rollback {
        let Some(kind) = self.transaction else { return Rollback::Whole };
        let statement = self.dialect.rollback(kind);
        let answer = timeout(self.connect_timeout(), self.end_transaction(statement)).await;
        self.transaction = None;
        let Ok(Ok(warning)) = answer else {
            self.session = None;
            return Rollback::Whole;
        };
        match warning.rest().nth(1).flatten().as_deref() {
            Some("1196") => Rollback::Partial,
            _ => Rollback::Whole,
        }
    }

    /// Commits what succeeded, and rolls back what did not.
    pub async fn commit_or_rollback<T, E: From<Error>>(
        &mut self,
        result: Result<T, E>,
    ) -> Result<T, E> {
        match result {
            Ok(_) => self.commit().await?,
            Err(_) => _ = self.rollback().await,
        }
        result
    }

    /// Ends the session, and any that was given up in the middle of a statement.
    pub async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            session.close().await;
        }
        if self.slot.is_some() {
            self.database.end_abandoned_sessions().await;
        }
        self.release();
    }

    pub(crate) async fn run(&mut self, sql: &Sql, rows: Rows<'_>) -> Result<u64> {
        self.ensure_open().await?;
        let (text, params) = self.render(sql);
        let answer = if matches!(rows, Rows::Discarded) { Answer::Short } else { Answer::Rows };
        self.call(answer, async |driver, has_heard| {
            driver.run(text, &params, rows, has_heard).await
        })
        .await
    }

    /// Has the server compile a statement, and returns its columns' type names.
    pub(crate) async fn describe(&mut self, sql: &Sql) -> Result<Vec<String>> {
        self.ensure_open().await?;
        let (text, _) = self.render(sql);
        self.call(Answer::Short, async |driver, _| driver.describe(text).await).await
    }

    /// What MySQL had to say about the last statement.
    pub(crate) async fn warnings(&mut self) -> Result<Vec<Warning>> {
        self.ensure_open().await?;
        self.call(Answer::Short, async |driver, _| driver.warnings().await).await
    }

    pub(crate) async fn script(&mut self, text: impl Into<String>) -> Result<()> {
        let text = text.into();
        if text.is_empty() {
            return Ok(());
        }
        self.ensure_open().await?;
        self.call(Answer::Short, async |driver, _| driver.script(text).await).await.map(drop)
    }

    /// Whether the server itself refuses a value that does not fit its column.
    pub(super) fn is_strict(&self) -> bool {
        self.session.as_ref().is_some_and(|session| session.is_strict)
    }

    /// The zone that the server gives other sessions, where the login had to look for it.
    pub(super) fn server_zone(&self) -> Option<ServerZone> {
        self.session.as_ref()?.server_zone.clone()
    }

    fn render<'a>(&self, sql: &'a Sql) -> (String, Vec<&'a Param>) {
        let dialect = self.dialect;
        sql.render(&self.database.table_prefix, |text, n, param| dialect.mark(text, n, param))
    }

    fn connect_timeout(&self) -> Duration {
        CONNECT_TIMEOUT.min(self.database.settings.timeout)
    }

    fn deadline(&self) -> Duration {
        self.database.settings.timeout + CLIENT_MARGIN
    }

    fn pooled(&self) -> Option<&Pooled> {
        self.session.as_ref()?.pooled.as_ref()
    }

    /// The session, if it may hold rows of the shop's. Outside a transaction it holds none.
    fn holder(&self) -> Option<SessionId> {
        self.session.as_ref()?.id.clone().filter(|_| self.is_in_transaction())
    }

    /// Behind a pooler, a call outside a transaction gets one of its own.
    async fn call<T>(
        &mut self,
        answer: Answer,
        request: impl AsyncFnOnce(&mut Driver, &Notify) -> Result<T>,
    ) -> Result<T> {
        let Some(pooled) = self.pooled().filter(|_| !self.is_in_transaction()) else {
            return self.exchange(self.holder(), request).await;
        };
        let result = match self.send(None, pooled.begin_single(answer)).await {
            Ok(_) => self.exchange(None, request).await,
            Err(error) => Err(error),
        };
        let ended = self.send(None, Pooled::end_single(result.is_ok()).into()).await;
        result.and_then(|value| ended.map(|_| value))
    }

    /// Sends a commit or a rollback. Once that is done, a pooler gives the server's process to
    /// another client, so it must not be killed.
    async fn end_transaction(&mut self, script: String) -> Result<Row> {
        self.send(self.holder().filter(|_| self.pooled().is_none()), script).await
    }

    async fn send(&mut self, holder: Option<SessionId>, script: String) -> Result<Row> {
        self.exchange(holder, async |driver, _| driver.script(script).await).await
    }

    /// One request and its answer. The server is made to end `holder` if none comes.
    async fn exchange<T>(
        &mut self,
        holder: Option<SessionId>,
        request: impl AsyncFnOnce(&mut Driver, &Notify) -> Result<T>,
    ) -> Result<T> {
        let mut session = self.session.take().ok_or_else(lost)?;
        let in_flight = self.database.abandoned.watch(holder);
        let Session { driver, login, id, .. } = &mut session;
        let (watched, has_heard) =
            (id.as_ref().filter(|_| self.database.cuts.is_some()), Notify::new());
        let answer = async {
            let Some(id) = watched else { return request(driver, &has_heard).await };
            tokio::select! {
                biased;
                answer = request(driver, &has_heard) => answer,
                cut = self.database.find_cut(*login, id, &has_heard) => Err(cut),
            }
        };
        let cause = match timeout(self.deadline(), answer).await {
            Ok(Err(error)) if error.kind == ErrorKind::Unavailable => Some(error),
            Ok(result) => {
                in_flight.answered();
                session.used_at = Instant::now();
                self.session = Some(session);
                return result;
            }
            Err(_) => None,
        };
        drop((session, in_flight));
        let was_working = self.database.end_abandoned_sessions().await > 0;
        let limit = self.database.settings.timeout;
        Err(cause.unwrap_or_else(|| if was_working { too_slow(limit) } else { no_answer(limit) }))
    }

    async fn ensure_open(&mut self) -> Result<()> {
        if self.is_in_transaction() {
            return Ok(());
        }
        self.reserve().await;
        let deadline = self.connect_timeout();
        if let Some(session) = self.session.as_ref().filter(|s| s.used_at.elapsed() < STALE_AFTER) {
            self.dialect = session.dialect;
            return Ok(());
        }
        self.pool.outage().check()?;
        let ping = self.exchange(None, async |driver, _| driver.ping().await);
        if let (Ok(()), Some(session)) = (within_limit(deadline, ping).await, &self.session) {
            self.dialect = session.dialect;
            return Ok(());
        }
        self.session = None;
        let started = Instant::now();
        let session = self.database.open(deadline).await.inspect_err(|error| {
            if error.is_transient() {
                self.pool.outage().note(started, error);
            }
        })?;
        (self.dialect, self.session) = (session.dialect, Some(session));
        // No statement may run in the wrong zone. The call is boxed, since `now` calls this
        // function again.
        let aligned = self.now_boxed().await;
        if aligned.is_err() {
            self.session = None;
        }
        aligned.map(drop)
    }

    fn now_boxed(&mut self) -> futures_util::future::BoxFuture<'_, Result<Now>> {
        Box::pin(self.now())
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.release();
    }
}

fn lost() -> Error {
    Error::new(ErrorKind::Unavailable, "the database connection was lost")
}

fn too_slow(limit: Duration) -> Error {
    let limit = humantime::format_duration(limit);
    Error::timed_out(format!("the statement was killed after {limit}"))
}
