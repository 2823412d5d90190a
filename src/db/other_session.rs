//! What one session finds out about another, and does to it.

use super::abandoned::{self, SessionId};
use super::database::Database;
use super::driver::Rows;
use super::error::Result;
use super::row::Row;

impl Database {
    /// Returns how many were still at work, which tells a slow statement from a silent server.
    pub(crate) async fn end_abandoned_sessions(&self) -> usize {
        let mut working = 0;
        let ending = async {
            for (session, _) in self.abandoned.take() {
                working += usize::from(self.end(&session).await.unwrap_or(false));
            }
        };
        let _ = tokio::time::timeout(abandoned::DEADLINE, ending).await;
        working
    }

    async fn end(&self, SessionId(id): &SessionId) -> Result<bool> {
        let mut other = self.open(abandoned::DEADLINE).await?;
        let (dialect, mut found) = (other.dialect, None);
        let query = dialect.find_session(id);
        let (text, params) = query.render("", |text, n, param| dialect.mark(text, n, param));
        let mut keep = |mut row: Row| {
            found = Some((row.parse()?, row.flag()));
            Ok(())
        };
        other.driver.run(text, &params, Rows::Values(&mut keep)).await?;
        if let Some((number, _)) = found {
            other.driver.script(dialect.end_session(number)).await?;
        }
        other.driver.close().await;
        Ok(found.is_some_and(|(_, is_working)| is_working))
    }
}
