//! Three replicas, each behind proxies of its own, in which a fault can wait for them.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc;

use rustix::process::Signal;
use tempfile::TempDir;

use super::servers::Servers;
use super::tally::Tally;
use crate::support::PATIENCE;
use crate::support::database::Engine;
use crate::support::lapsed::{Replica, build_at};
use crate::support::process::{fake_clock, signal};
use crate::support::proxy::{Fate, Proxy, Trap};

/// A point in a replica's work.
#[derive(Clone, Copy)]
pub enum Moment {
    /// This many requests after a transaction began.
    Early(usize),
    /// It holds every row, and has written everything.
    Commit,
    /// This many requests of any replica after a transaction began, and so anywhere in a sweep.
    Later(usize),
}

impl Moment {
    pub fn arm(
        self,
        trap: &Trap,
        engine: Engine,
        action: impl FnOnce(usize) -> Fate + Send + 'static,
    ) {
        match self {
            Self::Early(requests) => trap.arm(engine.begin_marker(), requests, action),
            Self::Commit => trap.arm(engine.commit_marker(), 0, action),
            Self::Later(requests) => {
                trap.arm_across_connections(engine.begin_marker(), requests, action)
            }
        }
    }
}

pub struct Fleet {
    pub replicas: Vec<Replica>,
    /// Each replica has one for each of the two servers.
    pub proxies: [[Proxy; 2]; 3],
    programs: [PathBuf; 3],
    directory: TempDir,
    trap: Trap,
}

impl Fleet {
    pub fn new(servers: &Servers, programs: [&Path; 3]) -> Self {
        let trap = Trap::default();
        let proxies = [0, 1, 2]
            .map(|name| [0, 1].map(|server| Proxy::sharing(&servers.url(server, ""), &trap, name)));
        let (programs, directory) = (programs.map(Into::into), tempfile::tempdir().unwrap());
        let fleet = Self { replicas: Vec::new(), proxies, programs, directory, trap };
        (0..3).for_each(|replica| fleet.set_clock(replica, 0));
        fleet.follow_writer(servers);
        fleet
    }

    /// The first replica knows one address, which moves to the writer. The others list both hosts.
    pub fn url(&self, replica: usize, database: &str) -> String {
        let [first, second] =
            self.proxies[replica].each_ref().map(|proxy| proxy.url.parse::<url::Url>().unwrap());
        let other = if replica == 0 {
            String::new()
        } else {
            format!(",127.0.0.1:{}", second.port().unwrap())
        };
        let port = first.port().unwrap();
        first.as_str().replace(&format!(":{port}/"), &format!(":{port}{other}/{database}"))
    }

    pub fn follow_writer(&self, servers: &Servers) {
        self.proxies[0][0].redirect(servers.databases.writer().port);
    }

    pub fn write_config(&self, replica: usize, text: &str) {
        self.write(&format!("{replica}.toml"), text);
    }

    /// A replica that is running sees it within two seconds.
    pub fn set_clock(&self, replica: usize, offset: i64) {
        self.write(&format!("{replica}.clock"), &format!("{offset:+}"));
    }

    /// By a rename, as a replica may be reading it.
    fn write(&self, name: &str, text: &str) {
        let [next, file] = ["next", name].map(|name| self.directory.path().join(name));
        std::fs::write(&next, text).and_then(|()| std::fs::rename(next, file)).unwrap();
    }

    /// A command of the replica's build, with its config.
    pub fn command(&self, replica: usize, arguments: &[&str]) -> Command {
        let mut command = build_at(&self.programs[replica]);
        command
            .current_dir(&self.directory)
            .args(arguments)
            .args(["-c", &format!("{replica}.toml")]);
        command
    }

    /// Starts a replica, in the place of any earlier one.
    pub fn start(
        &mut self,
        replica: usize,
        servers: &Servers,
        has_own_redis: bool,
        tally: &mut Tally,
    ) {
        let mut command = self.command(replica, &["run", "--replica", &replica.to_string()]);
        match has_own_redis {
            true => command.env("LAPSED__LOCK__URL", servers.own_redis[replica].url()),
            false => command
                .env("LAPSED__LOCK__URLS", servers.redis.sentinels[0].url())
                .env("LAPSED__LOCK__SENTINEL", "shop"),
        };
        let clock = fake_clock(&self.directory.path().join(format!("{replica}.clock")));
        self.replicas.push(Replica::start(command.envs(clock)));
        if self.replicas.len() > 3 {
            tally.read_log(&self.replicas.swap_remove(replica).events_except("order_closed"));
        }
    }

    pub fn heal(&self) {
        self.proxies.iter().flatten().for_each(Proxy::heal);
    }

    /// Waits for some replica to reach that moment, and strikes there. Returns the replica.
    pub fn strike(
        &self,
        engine: Engine,
        moment: Moment,
        sent: Option<Signal>,
        fate: Fate,
    ) -> usize {
        let (pids, (tell, struck)) =
            (Vec::from_iter(self.replicas.iter().map(Replica::pid)), mpsc::channel());
        moment.arm(&self.trap, engine, move |replica| {
            sent.into_iter().for_each(|sent| signal(pids[replica], sent));
            let _ = tell.send(replica);
            fate
        });
        struck.recv_timeout(PATIENCE).expect("no replica is closing orders any more")
    }
}
