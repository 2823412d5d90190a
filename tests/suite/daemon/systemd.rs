//! The units, and the notify protocol.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixDatagram;
use std::process::{Command, Stdio};
use std::time::Duration;

use super::shop_with_redis;
use crate::support::database::Engine;
use crate::support::lapsed::{Ran, Replica};
use crate::support::process::{free_port, run};
use crate::support::shop::{EVERY_SECOND, LOCK_KEY, Shop};
use crate::support::{PATIENCE, eventually};

struct Manager(UnixDatagram);

impl Manager {
    /// With the command of a replica that reports to it.
    fn new(shop: &Shop) -> (Self, Command) {
        let mut command = shop.command(&["run"]);
        command.env("NOTIFY_SOCKET", shop.path("notify")).env("WATCHDOG_USEC", "300000");
        (Self(UnixDatagram::bind(shop.path("notify")).unwrap()), command)
    }

    fn next(&self, within: Duration) -> Option<String> {
        let mut message = [0; 1024];
        self.0.set_read_timeout(Some(within)).unwrap();
        let length = self.0.recv(&mut message).ok()?;
        Some(String::from_utf8_lossy(&message[..length]).trim().into())
    }

    fn hears(&self, state: &str) {
        eventually(state, || self.next(PATIENCE).unwrap().starts_with(state));
    }
}

#[test]
fn systemd_hears_ready_watchdog_reloading_and_stopping() {
    let shop = Shop::usual(Engine::Sqlite);
    let (manager, mut command) = Manager::new(&shop);
    let mut replica = Replica::start(&mut command);

    manager.hears("READY=1");
    manager.hears("WATCHDOG=1");
    replica.signal(rustix::process::Signal::HUP);
    manager.hears("RELOADING=1");
    manager.hears("READY=1");
    replica.signal(rustix::process::Signal::TERM);
    manager.hears("STOPPING=1");
    assert_eq!(replica.wait_for_exit(), Some(0));
}

#[test]
fn the_status_line_says_what_the_replica_is_doing() {
    let (shop, mut redis) = shop_with_redis(Engine::Sqlite, 1, EVERY_SECOND);
    let (manager, mut command) = Manager::new(&shop);
    let _replica = Replica::start(command.env_remove("WATCHDOG_USEC"));
    manager.hears("STATUS=waiting for the next tick");

    shop.lapsed("pause").exits(0);
    manager.hears("STATUS=paused: see `lapsed status`");
    redis.tell(&format!("SET {LOCK_KEY} stranger PX 3600000"));
    manager.hears("STATUS=standing by");
    redis.process.kill();
    manager.hears("STATUS=unable to reach the lock: ");
    shop.run("DROP TABLE lapsed_runs");
    manager.hears("STATUS=failing: ");
}

/// A file stands for the journal's socket, which a process knows by its device and inode alone.
#[test]
fn the_journal_gets_each_lines_priority_and_no_other_reader_does() {
    let shop = Shop::usual(Engine::Sqlite);
    shop.order(2, "3h", &[]);
    shop.order(3, "3h", &[]);
    shop.refuse_updates("NEW.id = 3");
    let logged = |command: &str, journal: &str| {
        let stderr = std::fs::File::create(shop.path("stderr")).unwrap();
        let journal = std::fs::metadata(shop.path(journal)).unwrap();
        let stream = format!("{}:{}", journal.dev(), journal.ino());
        shop.command(&[command]).env("JOURNAL_STREAM", stream).stderr(stderr).output().unwrap();
        std::fs::read_to_string(shop.path("stderr")).unwrap()
    };

    let log = logged("sweep", "stderr");
    let levels = log.lines().map(|line| {
        let event: serde_json::Value = serde_json::from_str(&line[3..]).unwrap();
        format!("{} {}", &line[..3], event["level"].as_str().unwrap())
    });
    assert_eq!(Vec::from_iter(BTreeSet::from_iter(levels)), ["<3> ERROR", "<4> WARN", "<6> INFO"]);
    assert!(logged("sweep", "lapsed.toml").lines().all(|line| line.starts_with('{')));

    shop.configure("close.after = 'soon'");
    assert!(logged("run", "stderr").starts_with("<3>{"));
    assert!(logged("status", "stderr").starts_with("<3>lapsed: close.after"));
}

#[test]
fn an_outage_does_not_starve_the_watchdog() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent = silent.local_addr().unwrap();
    let outages = [
        format!("database.url = 'postgres://{silent}/shop'"),
        format!("lock.url = 'redis://{silent}'"),
        format!("database.url = 'mysql://127.0.0.1:{}/shop'", free_port()),
    ];
    std::thread::scope(|scope| {
        for outage in &outages {
            scope.spawn(move || {
                let shop = Shop::usual(Engine::Sqlite);
                shop.configure("database.timeout = '1s'");
                shop.configure(outage);
                let (manager, mut command) = Manager::new(&shop);
                let _replica = Replica::start(&mut command);

                manager.hears("READY=1");
                // This is thirteen seconds' worth, where a hang would end them after ten.
                (0..130).for_each(|_| manager.hears("WATCHDOG=1"));
            });
        }
    });
}

#[test]
fn a_worker_that_hangs_on_its_log_starves_the_watchdog_and_gives_way() {
    let (shop, _redis) = shop_with_redis(
        Engine::Postgres,
        15_000,
        &format!("{EVERY_SECOND}[database]\ntimeout = '2s'"),
    );
    let (manager, mut command) = Manager::new(&shop);
    let mut unread = command.stderr(Stdio::piped()).spawn().unwrap();

    let has_starved =
        crate::support::happens_within(PATIENCE, || manager.next(Duration::from_secs(3)).is_none());
    let other = shop.replica("other");
    let has_given_way =
        crate::support::happens_within(PATIENCE, || !other.events("sweep_finished").is_empty());
    unread.kill().and_then(|()| unread.wait()).unwrap();
    assert!(has_starved && has_given_way);
    shop.assert_drained(15_000);
}

#[test]
fn the_unit_passes_every_secret_of_the_manual() {
    let unit = include_str!("../../../systemd/lapsed@.service");
    for name in crate::support::examples::SECRET_FILES {
        let lines = [
            format!("LoadCredential={name}:/etc/lapsed/{name}\n"),
            format!("SetCredential={name}:"),
        ];
        assert!(lines.iter().all(|line| unit.contains(line)), "{name}");
    }
}

#[test]
fn a_credential_comes_before_the_file_beside_the_config() {
    let shop = Shop::usual(Engine::Postgres);
    shop.connect_with_rights("SELECT");
    let credentials = tempfile::tempdir().unwrap();
    let explain = || {
        Ran::of(shop.command(&["explain", "1"]).env("CREDENTIALS_DIRECTORY", credentials.path()))
    };

    std::fs::write(credentials.path().join("db-password"), "\n").unwrap();
    explain().exits(0);
    std::fs::rename(shop.path("db-password"), credentials.path().join("db-password")).unwrap();
    explain().exits(0);
    for file in [shop.path("db-password"), "/etc/lapsed/db-password".into()] {
        shop.configure(&format!("database.password_file = '{}'", file.display()));
        explain().exits(0);
    }
    shop.configure("database.password_file = '/elsewhere/db-password'");
    explain().exits(78).says(&["cannot read /elsewhere/db-password"]);
}

#[test]
fn the_units_are_valid_and_confined() {
    let directory = tempfile::tempdir().unwrap();
    let service = include_str!("../../../systemd/lapsed@.service")
        .replace("/usr/bin/lapsed", env!("CARGO_BIN_EXE_lapsed"));
    std::fs::write(directory.path().join("lapsed@.service"), service).unwrap();
    std::fs::write(
        directory.path().join("lapsed.target"),
        include_str!("../../../systemd/lapsed.target"),
    )
    .unwrap();
    let analyze = |arguments: &str| {
        run(Command::new("systemd-analyze").current_dir(&directory).args(arguments.split(' ')))
    };

    assert_eq!(analyze("verify ./lapsed@a.service ./lapsed.target"), "");
    analyze("security --offline=true --threshold=15 ./lapsed@.service");
}
