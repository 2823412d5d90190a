//! What a second session finds out about one that gives no answer, and does to it.
//!
//! To its client, a slow statement and a connection that has been cut look the same. Only the
//! server can tell them apart.

use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use super::abandoned::{self, SessionId};
use super::database::Database;
use super::error::{Error, ErrorKind, Result};
use super::session::{Login, Session};

/// A call that has heard nothing for this long is looked into.
const SUSPICIOUS_SILENCE: Duration = Duration::from_millis(2500);
/// With the silence before it, this ends just after the server has given up a silent batch. A server
/// whose logins are always slow gets longer.
const LONGEST_LOGIN: Duration = Duration::from_secs(2);
/// A session that has just become idle may have an answer on its way for this long.
const IN_TRANSIT: Duration = Duration::from_millis(500);

/// What a server says about a session.
enum Sighting {
    /// It has this number, and is running a statement.
    Working(u64),
    Idle(u64),
    Gone,
    /// This is another server, or it hides the session from this user.
    Unknown,
}

impl Database {
    /// Returns how many were still at work, which tells a slow statement from a silent server.
    pub(crate) async fn end_abandoned_sessions(&self) -> usize {
        let mut working = 0;
        let ending = async {
            for (session, _) in self.abandoned.take() {
                working +=
                    usize::from(matches!(self.end(&session).await, Ok(Sighting::Working(_))));
            }
        };
        let _ = timeout(abandoned::DEADLINE, ending).await;
        working
    }

    async fn end(&self, id: &SessionId) -> Result<Sighting> {
        let mut other = self.open(abandoned::DEADLINE).await?;
        let sighting = other.look_for(id).await?;
        if let Sighting::Working(number) | Sighting::Idle(number) = sighting {
            other.driver.script(other.dialect.end_session(number)).await?;
        }
        other.close().await;
        Ok(sighting)
    }

    /// Completes once it is certain that a call will get no answer, and tells those who wait for a
    /// cut. `has_heard` is notified as the call's rows arrive.
    pub(super) async fn find_cut(&self, login: Login, id: &SessionId, has_heard: &Notify) -> Error {
        loop {
            let look = async {
                sleep(SUSPICIOUS_SILENCE).await;
                // Few calls get this far, and the box keeps the others small.
                Box::pin(self.why_silent(login, id)).await
            };
            tokio::select! {
                biased;
                () = has_heard.notified() => {}
                cause = look => if let Some(cause) = cause {
                    self.cuts.iter().for_each(|cuts| cuts.notify_waiters());
                    return Error::new(ErrorKind::Unavailable, format!("cut off from {self}: {cause}"));
                },
            }
        }
    }

    /// A server that refuses the login, or is slow to answer after it, may only be busy.
    async fn why_silent(
        &self,
        Login { host, took }: Login,
        id: &SessionId,
    ) -> Option<&'static str> {
        let limit = LONGEST_LOGIN + took * 2;
        let driver = match timeout(limit, self.log_in(host)).await {
            Ok(Ok(driver)) => driver,
            Ok(Err(error)) if !error.is_unreachable => return None,
            _ => return Some("it answers neither a statement nor a new connection"),
        };
        let has_no_work = async {
            let mut other = self.start(Login { host, took }, driver).await?;
            let mut has_no_work = other.look_for(id).await?.has_no_work();
            if has_no_work {
                sleep(IN_TRANSIT).await;
                has_no_work = other.look_for(id).await?.has_no_work();
            }
            other.close().await;
            Ok::<_, Error>(has_no_work)
        };
        let has_no_work = timeout(limit + IN_TRANSIT, has_no_work).await.ok()?.ok()?;
        has_no_work.then_some("a statement has no answer, and the server is not running it")
    }
}

impl Sighting {
    fn has_no_work(&self) -> bool {
        matches!(self, Self::Idle(_) | Self::Gone)
    }
}

impl Session {
    async fn look_for(&mut self, SessionId(id): &SessionId) -> Result<Sighting> {
        let mut row = self.driver.script(self.dialect.find_session(id)).await?;
        Ok(match (row.flag(), row.flag(), row.parse().ok()) {
            (false, ..) => Sighting::Unknown,
            (_, _, None) => Sighting::Gone,
            (_, true, Some(number)) => Sighting::Working(number),
            (_, false, Some(number)) => Sighting::Idle(number),
        })
    }
}
