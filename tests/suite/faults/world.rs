//! The servers and replicas that the faults strike.

use std::sync::mpsc;

use rustix::process::Signal;

use super::{LIMIT, checker};
use crate::support::PATIENCE;
use crate::support::database::{Engine, Server, Setup};
use crate::support::lapsed::Replica;
use crate::support::process::{fake_clock, signal};
use crate::support::proxy::{Fate, Proxy, Trap};
use crate::support::redis::{Node, Sentinels};
use crate::support::shop::{EVERY_SECOND, Shop};

pub struct World {
    pub replicas: Vec<Replica>,
    pub shop: Shop,
    pub database: Server,
    pub redis: Sentinels,
    own_redis: [Node; 3],
    /// One for each replica, between it and the database.
    proxies: [Proxy; 3],
    trap: Trap,
}

/// A point in a batch.
pub enum Moment {
    /// This many requests after it began.
    Early(usize),
    /// It holds every row, and has written everything.
    Commit,
}

impl World {
    pub fn new(engine: Engine) -> Self {
        let (database, redis, trap) =
            (Server::new(engine, Setup::default()), Sentinels::new(1), Trap::default());
        let shop = Shop::on(&database);
        checker::prepare(&shop);
        shop.configure(&format!(
            "{EVERY_SECOND}[lock]\nttl = '1s'\n[close]\nafter = '{}s'\nbatch_size = 25\n[database]\ntimeout = '3s'",
            LIMIT.as_secs()
        ));
        let proxies = [0, 1, 2].map(|name| Proxy::sharing(&shop.url, &trap, name));
        let mut world = Self {
            replicas: Vec::new(),
            shop,
            database,
            redis,
            own_redis: [(); 3].map(|()| Node::new()),
            proxies,
            trap,
        };
        (0..3).for_each(|replica| world.set_clock(replica, 0));
        world.replicas = (0..3).map(|replica| world.launch(replica, false)).collect();
        world
    }

    fn launch(&self, replica: usize, has_own_redis: bool) -> Replica {
        let mut command = self.shop.command(&["run", "--replica", &replica.to_string()]);
        match has_own_redis {
            true => command.env("LAPSED__LOCK__URL", self.own_redis[replica].url()),
            false => command
                .env("LAPSED__LOCK__URLS", self.redis.sentinels[0].url())
                .env("LAPSED__LOCK__SENTINEL", "shop"),
        };
        command
            .env("LAPSED__DATABASE__URL", &self.proxies[replica].url)
            .envs(fake_clock(&self.shop.path(&format!("clock{replica}"))));
        Replica::start(&mut command)
    }

    pub fn restart(&mut self, replica: usize, has_own_redis: bool) {
        self.replicas[replica] = self.launch(replica, has_own_redis);
    }

    /// A replica that is running sees it within a second.
    pub fn set_clock(&self, replica: usize, offset: i64) {
        std::fs::write(self.shop.path("clock"), format!("{offset:+}")).unwrap();
        std::fs::rename(self.shop.path("clock"), self.shop.path(&format!("clock{replica}")))
            .unwrap();
    }

    /// Waits for some replica to reach that moment, and strikes there. Returns the replica.
    pub fn mid_batch(&self, moment: Moment, sent: Option<Signal>, fate: Fate) -> usize {
        let (marker, requests) = match moment {
            Moment::Early(requests) => (self.shop.engine.begin_marker(), requests),
            Moment::Commit => (self.shop.engine.commit_marker(), 0),
        };
        let (pids, (tell, struck)) =
            (Vec::from_iter(self.replicas.iter().map(Replica::pid)), mpsc::channel());
        self.trap.arm(marker, requests, move |replica| {
            sent.into_iter().for_each(|sent| signal(pids[replica], sent));
            let _ = tell.send(replica);
            fate
        });
        struck.recv_timeout(PATIENCE).expect("no replica is closing orders any more")
    }
}
