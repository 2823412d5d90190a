//! Two database servers, of which one accepts writes and the other copies them.
//!
//! Both failovers lose no commit: the writer crashes, and the other is promoted only once it has the
//! whole log of the recovered one.

use std::path::Path;

use rustix::process::Signal;

use super::database::{Engine, Server, Setup};
use super::eventually;
use super::process::{postgres_program, run};
use super::session::Session;

pub struct Pair {
    pub servers: [Server; 2],
    /// The place of the one that accepts writes.
    pub writer: usize,
    /// On MySQL, the file and the place in the writer's log up to which the other has copied.
    copied: (String, String),
}

impl Pair {
    /// Their clocks can be stepped. On MySQL, `root` may write to both.
    pub fn new(engine: Engine, mysql_home: Option<&'static Path>, clock_offset: i64) -> Self {
        let options = match engine {
            Engine::MySql => [
                "--server-id=1 --log-bin=binlog --relay-log=relay --binlog-format=ROW --read-only",
                "--server-id=2 --log-bin=binlog --relay-log=relay --binlog-format=ROW --read-only",
            ],
            _ => ["-c wal_keep_size=4GB -c wal_retrieve_retry_interval=100ms"; 2],
        };
        let setup = Setup { mysql_home, clock_offset: Some(clock_offset), ..Setup::default() };
        let servers = options.map(|options| Server::new(engine, Setup { options, ..setup }));
        let mut pair = Self { servers, writer: 0, copied: Default::default() };
        if engine == Engine::MySql {
            pair.copied = end_of_log(&pair.servers[0]);
        } else {
            let [writer, other] = &mut pair.servers;
            other.kill();
            std::fs::remove_dir_all(other.process.path("data")).unwrap();
            let mut backup = other.process.command(postgres_program("pg_basebackup"));
            run(backup.args(["-D", "data", "-c", "fast", "--no-sync", "-d", &writer.admin_url()]));
            follow(other, writer.port);
        }
        pair.open_for_writes();
        pair
    }

    pub fn writer(&self) -> &Server {
        &self.servers[self.writer]
    }

    pub fn set_clock_offset(&self, seconds: i64) {
        self.servers.iter().for_each(|server| server.set_clock_offset(seconds));
    }

    pub fn restart(&mut self) {
        self.crash_and_recover();
        self.open_for_writes();
    }

    pub fn fail_over(&mut self) {
        self.crash_and_recover();
        let [old, new] = self.servers.get_disjoint_mut([self.writer, 1 - self.writer]).unwrap();
        if old.engine == Engine::MySql {
            copy_log(old, new, &self.copied);
            self.copied = end_of_log(new);
        } else {
            let standbys = "SELECT state FROM pg_stat_replication";
            eventually("the standby is back", || admin(old).text(standbys) == "streaming");
            // A fast shutdown sends the standby the rest of the log.
            old.process.shut_down_by(Signal::INT);
            admin(new).run("SELECT pg_promote()");
            follow(old, new.port);
        }
        self.writer = 1 - self.writer;
        self.open_for_writes();
    }

    fn crash_and_recover(&mut self) {
        self.servers[self.writer].kill();
        self.servers[self.writer].start();
    }

    fn open_for_writes(&self) {
        if self.writer().engine == Engine::MySql {
            admin(self.writer()).run("SET GLOBAL read_only = OFF");
        }
    }
}

fn admin(server: &Server) -> Session {
    Session::open(&server.admin_url())
}

/// Starts a PostgreSQL server as a standby of the one at this port.
fn follow(server: &mut Server, port: u16) {
    let settings = format!("primary_conninfo = 'host=127.0.0.1 port={port} user=postgres'");
    let write = "echo \"$0\" > data/postgresql.auto.conf; touch data/standby.signal";
    run(server.process.command("sh").args(["-c", write, &settings]));
    server.start();
}

fn end_of_log(server: &Server) -> (String, String) {
    let newest = admin(server).run("SHOW BINARY LOGS").pop().unwrap();
    (newest[0].clone(), newest[1].clone())
}

/// Has a MySQL server replicate another's log, from a place to its end.
fn copy_log(from: &Server, to: &Server, (file, place): &(String, String)) {
    let (mut session, (last_file, end)) = (admin(to), end_of_log(from));
    let [change, source, replica] = match to.is_mariadb() || to.is_mysql_5() {
        true => ["MASTER", "MASTER", "SLAVE"],
        false => ["REPLICATION SOURCE", "SOURCE", "REPLICA"],
    };
    session.run(&format!(
        "CHANGE {change} TO {source}_HOST = '127.0.0.1', {source}_PORT = {}, {source}_USER = 'root',
           {source}_LOG_FILE = '{file}', {source}_LOG_POS = {place};
         START {replica}",
        from.port
    ));
    let (mut has_copied, mut status) = (false, String::new());
    eventually("the log is copied, or ends in half an event", || {
        let events = session.text(&format!("SELECT {source}_POS_WAIT('{last_file}', {end}, 1)"));
        (has_copied, status) =
            (events.parse::<u64>().is_ok(), session.text(&format!("SHOW {replica} STATUS")));
        has_copied
            || (status.contains("truncated in the middle")
                && status.contains("has read all relay log"))
    });
    session.run(&format!("STOP {replica}; RESET {replica} ALL"));
    if !has_copied {
        // A crash leaves MariaDB's file so, and the transaction that it cut short was rolled back.
        let number: u32 = status.split_once("binlog.").unwrap().1[..6].parse().unwrap();
        copy_log(from, to, &(format!("binlog.{:06}", number + 1), "4".into()));
    }
}
