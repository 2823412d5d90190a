//! The database servers and the Redis servers, which outlast the shops that are run on them.

use std::path::Path;

use crate::support::database::Engine;
use crate::support::redis::{Node, Sentinels};
use crate::support::replication::Pair;
use crate::support::session::Session;

/// The clock starts and ends this many seconds ahead, and is stepped as far behind. The endpoints
/// would refuse a signature whose time is five minutes off.
pub const FURTHEST_CLOCK: i64 = 60;

pub struct Servers {
    pub engine: Engine,
    pub databases: Pair,
    pub redis: Sentinels,
    /// One for each replica, so that all can win at once.
    pub own_redis: [Node; 3],
    shops: u32,
}

impl Servers {
    pub fn new(engine: Engine, mysql_home: Option<&'static Path>) -> Self {
        let databases = Pair::new(engine, mysql_home, FURTHEST_CLOCK);
        if engine == Engine::MySql {
            // Unlike `root`, this user is kept from writing to the server that only copies.
            Session::open(&databases.writer().admin_url())
                .run("CREATE USER shop; GRANT ALL ON `shop%`.* TO shop");
        }
        let (redis, own_redis) = (Sentinels::new(1), [(); 3].map(|()| Node::new()));
        Self { engine, databases, redis, own_redis, shops: 0 }
    }

    /// Returns its name.
    pub fn create_database(&mut self) -> String {
        self.shops += 1;
        let name = format!("shop{}", self.shops);
        self.databases.writer().create_named_database(&name);
        name
    }

    /// The URL of a database on one of the two servers, for the shop's own user.
    pub fn url(&self, server: usize, database: &str) -> String {
        self.databases.servers[server].url(database).replace("root@", "shop@")
    }

    pub fn writer_url(&self, database: &str) -> String {
        self.url(self.databases.writer, database)
    }
}
