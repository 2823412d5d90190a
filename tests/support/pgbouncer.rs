//! PgBouncer, and another client of it, who looks for what `lapsed` leaves in the sessions.

use std::collections::BTreeSet;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::JoinHandle;
use std::time::Duration;

use super::process::{Process, free_port, program};
use super::session::Session;
use super::shop::PASSWORD;

/// Everything in a session that this client has not put there itself.
const LEFTOVERS: &str = "
    SELECT name || ' = ' || setting FROM pg_settings WHERE source = 'session'
      AND (name, setting) NOT IN (('TimeZone', 'UTC'), ('DateStyle', 'ISO, MDY'), ('client_encoding', 'UTF8'), ('application_name', ''),
        ('transaction_isolation', 'read committed'), ('transaction_read_only', 'off'))
    UNION ALL SELECT statement FROM pg_prepared_statements WHERE NOT from_sql
    UNION ALL SELECT 'an advisory lock' FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()";
/// It has the name that sqlx gives its first statement, as another sqlx client's would.
const OWN_STATEMENT: &str = "PREPARE sqlx_s_1 AS SELECT 'the neighbour'";

pub struct PgBouncer {
    /// The same database, through the pooler.
    pub url: String,
    pub process: Process,
}

impl PgBouncer {
    /// `settings` are lines of its `[pgbouncer]` section. It logs in to the server as the URL's user.
    pub fn before(url: &str, settings: &str) -> Self {
        let (mut process, port) = (Process::unprivileged("KILL"), free_port());
        let mut url: url::Url = url.parse().unwrap();
        let config = format!(
            "[databases]
             {} = host=127.0.0.1 port={} user={} password={PASSWORD}
             [pgbouncer]
             listen_addr = 127.0.0.1
             listen_port = {port}
             unix_socket_dir =
             auth_type = trust
             auth_file = users
             pool_mode = transaction
             server_round_robin = 1
             {settings}\n",
            &url.path()[1..],
            url.port().unwrap(),
            url.username(),
        );
        std::fs::write(process.path("config.ini"), config).unwrap();
        let users = format!("\"{}\" \"{PASSWORD}\"\n", url.username());
        std::fs::write(process.path("users"), users).unwrap();
        process.set_line(&program("pgbouncer"), "config.ini");
        process.start(|| std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        url.set_port(Some(port)).unwrap();
        Self { url: url.into(), process }
    }
}

/// Visits the pooler's sessions in turn. It fails its test at the end if it has found anything.
pub struct Neighbour {
    visits: Option<(Sender<()>, JoinHandle<BTreeSet<String>>)>,
}

impl Neighbour {
    pub fn at(bouncer: &PgBouncer) -> Self {
        let (mut session, (stop, stopped)) = (Session::open(&bouncer.url), mpsc::channel());
        let visits = std::thread::spawn(move || {
            let (mut found, pause) = (BTreeSet::new(), Duration::from_millis(25));
            let mut visit = || {
                let _ = session.try_run(OWN_STATEMENT);
                found.extend(session.run(LEFTOVERS).concat());
            };
            while stopped.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                visit();
            }
            // A replica has at most 8 sessions.
            (0..20).for_each(|_| visit());
            found
        });
        Self { visits: Some((stop, visits)) }
    }

    pub fn findings(&mut self) -> BTreeSet<String> {
        let Some((stop, visits)) = self.visits.take() else { return BTreeSet::new() };
        drop(stop);
        visits.join().unwrap()
    }
}

impl Drop for Neighbour {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            assert_eq!(self.findings(), BTreeSet::new(), "this has leaked into another's session");
        }
    }
}
