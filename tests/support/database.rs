//! MariaDB (or MySQL, under `TEST_MYSQL_HOME`) and PostgreSQL (also under `TEST_POSTGRES_HOME`) servers.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

use rustix::process::Signal;

use super::process::{Process, fake_clock, free_port, postgres_program, program, run};
use super::session::Session;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Engine {
    MySql,
    Postgres,
    Sqlite,
}

impl Engine {
    /// What a proxy sees in the request that begins a batch.
    pub fn begin_marker(self) -> &'static str {
        if self == Self::MySql { "START TRANSACTION" } else { "BEGIN" }
    }

    pub fn commit_marker(self) -> &'static str {
        if self == Self::MySql { "COMMIT;" } else { "COMMIT\0" }
    }

    pub fn pick<T>(self, mysql: T, postgres: T, sqlite: T) -> T {
        match self {
            Self::MySql => mysql,
            Self::Postgres => postgres,
            Self::Sqlite => sqlite,
        }
    }
}

#[derive(Clone, Copy, Default)]
pub struct Setup {
    /// Commits reach the disk, and the cache is a production one. Otherwise they survive only a
    /// crash of the server.
    pub is_durable: bool,
    /// Seconds by which its clock is ahead.
    pub clock_offset: Option<i64>,
    /// On MySQL, a lock timeout undoes the whole transaction, and not one statement.
    pub rolls_back_on_timeout: bool,
    /// The binary log is on by default only in MySQL 8.0 and later.
    pub has_binary_log: bool,
    /// A Galera cluster of one node, which is always MariaDB.
    pub is_galera: bool,
    /// The version that it claims to have, for which it is always MariaDB.
    pub poses_as: Option<&'static str>,
    /// It stands in for `TEST_MYSQL_HOME`.
    pub mysql_home: Option<&'static Path>,
    /// More arguments for the server.
    pub options: &'static str,
}

pub struct Server {
    pub engine: Engine,
    pub port: u16,
    pub process: Process,
}

impl Server {
    /// One for all the tests that do it no harm.
    pub fn shared(engine: Engine) -> &'static Self {
        static MYSQL: LazyLock<Server> =
            LazyLock::new(|| Server::new(Engine::MySql, Setup::default()));
        static POSTGRES: LazyLock<Server> =
            LazyLock::new(|| Server::new(Engine::Postgres, Setup::default()));
        if engine == Engine::MySql { &MYSQL } else { &POSTGRES }
    }

    pub fn new(engine: Engine, setup: Setup) -> Self {
        let port = free_port();
        let mut process =
            if engine == Engine::MySql { mysql(port, setup) } else { postgres(port, setup) };
        process.line.extend(setup.options.split_whitespace().map(Into::into));
        if let Some(offset) = setup.clock_offset {
            std::fs::write(process.path("clock"), format!("{offset:+}")).unwrap();
            let mut variables = fake_clock(process.path("clock").as_ref());
            if engine == Engine::Postgres {
                // Each session is a process, and with a cache each would see a step at another time.
                variables.push(("FAKETIME_NO_CACHE".into(), "1".into()));
            }
            let variables = variables.into_iter().map(|(name, value)| format!("{name}={value}"));
            process.line.splice(0..0, std::iter::once("env".into()).chain(variables));
        }
        let mut server = Self { engine, port, process };
        server.start();
        server
    }

    pub fn start(&mut self) {
        let url = self.admin_url();
        self.process.start(|| Session::try_open(&url).is_ok());
    }

    /// Steps the clock of a server that was started with a `clock_offset`.
    pub fn set_clock_offset(&self, seconds: i64) {
        std::fs::write(self.process.path("next"), format!("{seconds:+}")).unwrap();
        std::fs::rename(self.process.path("next"), self.process.path("clock")).unwrap();
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Stops or continues it, with the processes that serve PostgreSQL's sessions.
    pub fn signal(&self, signal: Signal) {
        self.process.signal_with_children(signal);
    }

    /// Shuts MySQL down cleanly, which `--innodb-read-only` needs, and starts it with `option`.
    pub fn restart_with(&mut self, option: &str) {
        self.process.shut_down_by(Signal::TERM);
        self.process.line.push(option.into());
        self.start();
    }

    /// Returns the new database's URL.
    pub fn create_database(&self) -> String {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        self.create_named_database(&format!("shop{}", COUNT.fetch_add(1, Ordering::Relaxed)))
    }

    /// The name may be followed by options, such as PostgreSQL's `TEMPLATE`.
    pub fn create_named_database(&self, name: &str) -> String {
        Session::open(&self.admin_url()).run(&format!("CREATE DATABASE {name}"));
        self.url(name.split(' ').next().unwrap())
    }

    pub fn is_mariadb(&self) -> bool {
        Session::open(&self.admin_url()).text("SELECT VERSION()").contains("MariaDB")
    }

    /// MySQL 5.7 has no `SKIP LOCKED`, `CHECK` or `JSON_TABLE`, and returns stock after the close.
    pub fn is_mysql_5(&self) -> bool {
        Session::open(&self.admin_url()).text("SELECT VERSION()").starts_with("5.7")
    }

    pub fn admin_url(&self) -> String {
        self.url(if self.engine == Engine::MySql { "mysql" } else { "postgres" })
    }

    /// Without TLS, so that a proxy can tell a COMMIT.
    pub fn url(&self, database: &str) -> String {
        match self.engine {
            Engine::MySql => {
                format!("mysql://root@127.0.0.1:{}/{database}?sslmode=disabled", self.port)
            }
            _ => format!("postgres://postgres@127.0.0.1:{}/{database}", self.port),
        }
    }
}

fn mysql(port: u16, setup: Setup) -> Process {
    let Setup { is_durable, rolls_back_on_timeout, has_binary_log, is_galera, .. } = setup;
    let mut process = Process::new();
    let user = if rustix::process::geteuid().is_root() { "--user=root" } else { "" };
    let common = format!(
        "--no-defaults {user} --datadir={} --tmpdir={}",
        process.path("data"),
        process.path("")
    );
    let home = setup
        .mysql_home
        .map(PathBuf::from)
        .or(std::env::var_os("TEST_MYSQL_HOME").map(PathBuf::from));
    let (server, own) = match home.filter(|_| !is_galera && setup.poses_as.is_none()) {
        Some(home) => {
            let server = home.join("bin/mysqld");
            run(process
                .command(&server)
                .args(common.split_whitespace())
                .arg("--initialize-insecure"));
            // The build of 5.7 does not find its own error messages.
            let messages = ["share/mysql", "share"].map(|place| home.join(place));
            let messages = messages.iter().find(|place| place.join("english").is_dir());
            let messages = messages.map(|place| format!("--lc-messages-dir={}", place.display()));
            (
                server,
                format!(
                    "--loose-mysqlx=OFF --performance-schema=OFF {}",
                    messages.unwrap_or_default()
                ),
            )
        }
        None => {
            let options = ["--auth-root-authentication-method=normal", "--skip-test-db"];
            run(process
                .command(program("mariadb-install-db"))
                .args(common.split_whitespace())
                .args(options));
            let version = setup.poses_as.map(|version| format!("--version={version}"));
            (program("mariadbd"), version.unwrap_or_default())
        }
    };
    let log = if has_binary_log { "--log-bin=binlog --server-id=1" } else { "" };
    let disk = match is_durable {
        true => {
            "--innodb-flush-log-at-trx-commit=1 --innodb-buffer-pool-size=2G \
             --loose-innodb-log-file-size=1G --loose-innodb-redo-log-capacity=1G"
        }
        false => "--innodb-flush-log-at-trx-commit=2 --sync-binlog=0 --innodb-file-per-table=0",
    };
    let network = format!(
        "--bind-address=127.0.0.1 --port={port} --socket={} --max-connections=1000",
        process.path("socket")
    );
    let locks = format!("--innodb-rollback-on-timeout={}", u8::from(rolls_back_on_timeout));
    let cluster = match is_galera {
        true => format!(
            "--wsrep-on --wsrep-provider=/usr/lib/galera/libgalera_smm.so --binlog-format=ROW \
             --wsrep-cluster-address=gcomm:// --wsrep-node-address=127.0.0.1 \
             --wsrep-provider-options=gmcast.listen_addr=tcp://127.0.0.1:{};gcache.size=8M",
            free_port()
        ),
        false => String::new(),
    };
    process.set_line(
        &server,
        &format!(
            "{common} {network} {disk} {locks} {log} {own} {cluster} --character-set-server=utf8mb4"
        ),
    );
    process
}

fn postgres(port: u16, Setup { is_durable, .. }: Setup) -> Process {
    let mut process = Process::unprivileged("QUIT");
    run(process.command(postgres_program("initdb")).args([
        "-D",
        "data",
        "-U",
        "postgres",
        "-E",
        "UTF8",
        "--no-sync",
        "-A",
        "trust",
    ]));
    // Members of `postgres` skip SCRAM too, which is slow in a debug build.
    let access = "host all,replication +postgres 127.0.0.1/32 trust\n\
                  host all all 127.0.0.1/32 scram-sha-256\n";
    std::fs::write(process.path("data/pg_hba.conf"), access).unwrap();
    let disk =
        if is_durable { "-c shared_buffers=2GB -c max_wal_size=4GB" } else { "-c fsync=off" };
    let network =
        format!("-p {port} -h 127.0.0.1 -c unix_socket_directories= -c max_connections=400");
    // PostgreSQL 13 would store passwords as MD5, which SCRAM cannot use.
    let passwords = "-c password_encryption=scram-sha-256";
    process
        .set_line(&postgres_program("postgres"), &format!("-D data {network} {disk} {passwords}"));
    process
}
