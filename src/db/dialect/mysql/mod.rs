//! MySQL and MariaDB.

mod catalog;
mod expressions;
pub(in crate::db) mod flavor;

use std::time::Duration;

use chrono::FixedOffset;

use super::interface::{
    Expressions, IfBusy, SILENCE_LIMIT, Scope, SessionSettings, TransactionKind, Transactions,
};
use crate::db::sql::{Sql, sql};
use crate::zone::Zone;

const USUAL_WAITS: &str = "SET wait_timeout = DEFAULT, net_write_timeout = DEFAULT, \
    innodb_lock_wait_timeout = DEFAULT, lock_wait_timeout = DEFAULT";
const SERVER_OFFSET: &str = "TIMESTAMPDIFF(SECOND, UTC_TIMESTAMP(), \
                             CONVERT_TZ(UTC_TIMESTAMP(), '+00:00', @@global.time_zone))";

pub(crate) struct MySql {
    is_mariadb: bool,
    skips_by_trying: bool,
    /// It has no `SKIP LOCKED`, `NOWAIT` or `JSON_TABLE`.
    is_old: bool,
}

pub(crate) static MYSQL: MySql = MySql { is_mariadb: false, skips_by_trying: false, is_old: false };
pub(crate) static MYSQL_5: MySql = MySql { is_mariadb: false, skips_by_trying: true, is_old: true };
pub(crate) static MARIADB: MySql = MySql { is_mariadb: true, skips_by_trying: true, is_old: false };
/// This is MariaDB with `innodb_rollback_on_timeout`, where a failed `NOWAIT` would undo the batch.
pub(crate) static MARIADB_ROLLING_BACK: MySql =
    MySql { is_mariadb: true, skips_by_trying: false, is_old: false };

impl MySql {
    fn takes_offset(&self, offset: FixedOffset) -> bool {
        !(self.is_mariadb || self.is_old) || offset.local_minus_utc() <= 13 * 3600
    }
}

impl Transactions for MySql {
    fn open_session(
        &self,
        SessionSettings { timeout, read_only, .. }: SessionSettings,
        _: Option<&str>,
    ) -> String {
        let access = if read_only { ", READ ONLY" } else { "" };
        let limits = if self.is_mariadb {
            // MariaDB would turn a long IN list into a join, which may scan the table.
            format!(
                ", max_statement_time = {}, in_predicate_conversion_threshold = 0",
                timeout.as_secs_f64()
            )
        } else {
            format!("/*!50708 , max_execution_time = {} */", timeout.as_millis())
        };
        format!(
            "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED{access}; \
             SET autocommit = 1, completion_type = 0, sql_safe_updates = 0, sql_big_selects = 1, \
             sql_select_limit = 18446744073709551615, net_read_timeout = {SILENCE_LIMIT}\
             {limits}"
        )
    }

    /// The id names the server too, since the next connection may reach another.
    fn describe_session(&self) -> &'static str {
        "SELECT CONCAT_WS(':', HEX(@@hostname), @@port, CONNECTION_ID()), @@sql_mode LIKE '%STRICT%', \
         CONCAT(@@read_only, @@innodb_read_only) REGEXP '^(0|OFF)+$'"
    }

    /// A number above this session's own is from before a restart. A session that is not listed may
    /// be at work all the same, since one in another user's trigger is listed under that user.
    fn find_session(&self, id: &str) -> String {
        let (server, number) = id.rsplit_once(':').unwrap_or_default();
        format!(
            "SELECT CONCAT_WS(':', HEX(@@hostname), @@port) = {} AND COUNT(*) > 0, MAX(command <> 'Sleep'), MAX(id) \
             FROM information_schema.processlist WHERE id = {} AND id < CONNECTION_ID()",
            self.string(server),
            self.string(number),
        )
    }

    fn end_session(&self, number: u64) -> String {
        format!("KILL {number}")
    }

    /// The zone is set by its offset, since many servers have no named zones loaded. If MariaDB
    /// refuses the offset, its own zone is used where that has the same offset, and otherwise the
    /// name.
    fn set_zone(&self, _: Scope, zone: Option<Zone>, offset: FixedOffset) -> String {
        if self.takes_offset(offset) {
            return format!("SET time_zone = '{offset}'");
        }
        format!(
            "SET time_zone = IF({SERVER_OFFSET} = {}, @@global.time_zone, '{}')",
            offset.local_minus_utc(),
            zone.unwrap_or(Zone::Fixed(offset))
        )
    }

    fn unknown_zone_fix(&self) -> &'static str {
        "MariaDB and MySQL 5.7 take no offset past +13:00, so write the zone's name and load the server's zone \
         tables with mariadb-tzinfo-to-sql or mysql_tzinfo_to_sql, or run the server in that zone"
    }

    /// Only a transaction is ended for reading its rows slowly, since a long scan outside one locks nothing.
    /// In an XA transaction, any statement that would commit or roll back is an error.
    fn begin(&self, kind: TransactionKind) -> String {
        let silence =
            format!("SET wait_timeout = {SILENCE_LIMIT}, net_write_timeout = {SILENCE_LIMIT}");
        let waits = format!("{silence}, innodb_lock_wait_timeout = 1, lock_wait_timeout = 1");
        match kind {
            TransactionKind::ShortWait => format!("{waits}; START TRANSACTION"),
            TransactionKind::Xa(id) => format!("{waits}; XA START 'lapsed-{id}'"),
            TransactionKind::LongWait => format!("{silence}; START TRANSACTION"),
            TransactionKind::Ordinary => "START TRANSACTION".into(),
        }
    }

    fn allow_temporary_tables_in_xa(&self) -> &'static str {
        if self.is_mariadb { "" } else { "SET xa_detach_on_prepare = OFF" }
    }

    /// MySQL's shortest lock wait is a second, so only MariaDB can refuse.
    fn refuse_to_wait(&self) -> &'static str {
        if self.is_mariadb { "SET innodb_lock_wait_timeout = 0, lock_wait_timeout = 0" } else { "" }
    }

    fn writes_can_refuse_to_wait(&self) -> bool {
        self.is_mariadb
    }

    /// A lock wait is set in whole seconds, but a statement's deadline ends it too.
    fn select_within(&self, limit: Duration, rest: &Sql) -> (String, Sql) {
        let start = match self.is_mariadb {
            true => format!(
                "SET STATEMENT innodb_lock_wait_timeout = 1, max_statement_time = {} FOR SELECT",
                limit.as_secs_f64()
            ),
            false => format!("SELECT /*+ MAX_EXECUTION_TIME({}) */", limit.as_millis()),
        };
        (String::new(), sql!("{start} {rest}", start = Sql::raw(start), rest))
    }

    fn for_share_at_once(&self) -> Option<Sql> {
        match (self.is_mariadb, self.is_old) {
            (true, _) => Some(sql!("LOCK IN SHARE MODE NOWAIT")),
            (_, true) => None,
            _ => Some(sql!("FOR SHARE NOWAIT")),
        }
    }

    /// With no wait at all, MariaDB fails where it should skip.
    fn allow_skipping(&self) -> &'static str {
        if self.is_mariadb { "SET innodb_lock_wait_timeout = 1" } else { "" }
    }

    fn can_skip_busy_rows(&self) -> bool {
        !self.is_old
    }

    fn skips_by_trying(&self) -> bool {
        self.skips_by_trying
    }

    /// An XA transaction commits in one phase, so that no crash can leave it prepared.
    fn commit(&self, kind: TransactionKind) -> String {
        match kind {
            TransactionKind::Xa(id) => {
                format!("XA END 'lapsed-{id}'; XA COMMIT 'lapsed-{id}' ONE PHASE; {USUAL_WAITS}")
            }
            _ => format!("COMMIT; {USUAL_WAITS}"),
        }
    }

    fn rollback(&self, kind: TransactionKind) -> String {
        let rollback = match kind {
            TransactionKind::Xa(id) => format!("XA END 'lapsed-{id}'; XA ROLLBACK 'lapsed-{id}'"),
            _ => "ROLLBACK".into(),
        };
        format!("{rollback}; SHOW WARNINGS; {USUAL_WAITS}")
    }

    fn for_update(&self, if_busy: IfBusy) -> Sql {
        match if_busy {
            _ if self.is_old => sql!("FOR UPDATE"),
            IfBusy::Skip => sql!("FOR UPDATE SKIP LOCKED"),
            IfBusy::Fail => sql!("FOR UPDATE NOWAIT"),
            IfBusy::Wait => sql!("FOR UPDATE"),
        }
    }
}
