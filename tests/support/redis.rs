//! Redis (or Valkey, under `TEST_VALKEY_HOME`) in each of its topologies.

use std::net::{TcpListener, TcpStream};
use std::path::PathBuf;
use std::time::Duration;

use redis::{FromRedisValue, RedisResult};

use super::eventually;
use super::process::{Process, free_port, program};

pub struct Node {
    pub port: u16,
    pub process: Process,
}

impl Node {
    pub fn new() -> Self {
        Self::with("")
    }

    /// `config` is lines of redis.conf.
    pub fn with(config: &str) -> Self {
        Self::launch(Process::new(), free_port(), config, "")
    }

    /// Speaks only TLS. Comes with the PEM of the private CA that signed its certificate.
    pub fn with_tls() -> (Self, String) {
        let mut authority = rcgen::CertificateParams::default();
        authority.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
        authority.distinguished_name.push(rcgen::DnType::CommonName, "test authority");
        let authority =
            rcgen::CertifiedIssuer::self_signed(authority, rcgen::KeyPair::generate().unwrap())
                .unwrap();
        let key = rcgen::KeyPair::generate().unwrap();
        let certificate = rcgen::CertificateParams::new(["127.0.0.1".into()])
            .unwrap()
            .signed_by(&key, &authority)
            .unwrap();

        let (process, port) = (Process::new(), free_port());
        std::fs::write(process.path("key.pem"), key.serialize_pem()).unwrap();
        std::fs::write(process.path("cert.pem"), certificate.pem()).unwrap();
        let config = format!(
            "port 0\ntls-port {port}\ntls-cert-file cert.pem\ntls-key-file key.pem\ntls-auth-clients no"
        );
        (Self::launch(process, port, &config, ""), authority.pem())
    }

    fn launch(mut process: Process, port: u16, config: &str, mode: &str) -> Self {
        let storage = if mode.is_empty() { "save \"\"\nrepl-diskless-sync-delay 0" } else { "" };
        std::fs::write(
            process.path("redis.conf"),
            format!("bind 127.0.0.1\nport {port}\n{storage}\n{config}\n"),
        )
        .unwrap();
        let from = |home, program| Some(PathBuf::from(std::env::var_os(home)?).join(program));
        let server = from("TEST_VALKEY_HOME", "bin/valkey-server")
            .or_else(|| from("TEST_REDIS_HOME", "bin/redis-server"))
            .unwrap_or_else(|| program("redis-server"));
        process.set_line(&server, &format!("{} {mode}", process.path("redis.conf")));
        let mut node = Self { port, process };
        node.start();
        node
    }

    pub fn start(&mut self) {
        let port = self.port;
        self.process.start(|| TcpStream::connect(("127.0.0.1", port)).is_ok());
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn connect(&self) -> RedisResult<redis::Connection> {
        redis::Client::open(self.url())?.get_connection_with_timeout(Duration::from_secs(5))
    }

    /// A command whose words are split at spaces.
    pub fn try_ask<T: FromRedisValue>(&self, line: &str) -> RedisResult<T> {
        redis::Cmd::new().arg(Vec::from_iter(line.split_whitespace())).query(&mut self.connect()?)
    }

    #[track_caller]
    pub fn ask<T: FromRedisValue>(&self, line: &str) -> T {
        self.try_ask(line).unwrap()
    }

    #[track_caller]
    pub fn tell(&self, line: &str) {
        self.ask(line)
    }

    fn says(&self, line: &str, part: &str) -> bool {
        self.try_ask::<String>(line).is_ok_and(|text| text.contains(part))
    }
}

pub fn urls(nodes: &[Node]) -> Vec<String> {
    nodes.iter().map(Node::url).collect()
}

/// A master named `shop`, its replica, and Sentinels.
pub struct Sentinels {
    pub servers: [Node; 2],
    pub sentinels: Vec<Node>,
}

impl Sentinels {
    pub fn new(count: usize) -> Self {
        let master = Node::new();
        let replica = Node::with(&format!("replicaof 127.0.0.1 {}", master.port));
        eventually("the replica is in sync", || {
            replica.says("INFO replication", "master_link_status:up")
        });
        let config = format!(
            "sentinel monitor shop 127.0.0.1 {} {}\nsentinel down-after-milliseconds shop 1000\nsentinel failover-timeout shop 2000",
            master.port,
            count / 2 + 1
        );
        let sentinels: Vec<_> = (0..count)
            .map(|_| Node::launch(Process::new(), free_port(), &config, "--sentinel"))
            .collect();
        let whole = format!("slaves=1,sentinels={count}");
        eventually("the Sentinels have met", || {
            sentinels.iter().all(|node| node.says("INFO sentinel", &whole))
        });
        Self { servers: [master, replica], sentinels }
    }

    pub fn master(&mut self) -> &mut Node {
        let (_, port): (String, u16) =
            self.sentinels[0].ask("SENTINEL get-master-addr-by-name shop");
        self.servers.iter_mut().find(|node| node.port == port).unwrap()
    }

    pub fn fail_over(&mut self) {
        let old = self.master().port;
        eventually("the other server is the master", || {
            let _ = self.sentinels[0].try_ask::<()>("SENTINEL FAILOVER shop");
            self.master().port != old
        });
    }

    pub fn config(&self) -> String {
        format!("[lock]\nsentinel = 'shop'\nurls = {:?}\n", urls(&self.sentinels))
    }
}

/// Three masters, and a replica of the one that owns a key.
pub struct Cluster {
    pub nodes: Vec<Node>,
    pub owner: usize,
}

impl Cluster {
    pub fn new(key: &str) -> Self {
        // Redis 6 always has its bus 10,000 above its port.
        let has_bus = |port: &u16| TcpListener::bind(("127.0.0.1", port + 10_000)).is_ok();
        let config =
            "cluster-enabled yes\ncluster-node-timeout 1500\ncluster-replica-validity-factor 0";
        let ports = std::iter::repeat_with(free_port).filter(has_bus).take(4);
        let nodes =
            Vec::from_iter(ports.map(|port| Node::launch(Process::new(), port, config, "")));
        for (place, node) in nodes.iter().enumerate() {
            node.tell(&format!("CLUSTER SET-CONFIG-EPOCH {}", place + 1));
        }
        for (node, slots) in nodes.iter().zip([0..5462, 5462..10924, 10924..16384]) {
            node.tell(
                &slots.fold(String::from("CLUSTER ADDSLOTS"), |line, slot| {
                    line + &format!(" {slot}")
                }),
            );
            nodes[3].tell(&format!("CLUSTER MEET 127.0.0.1 {}", node.port));
        }
        let owner = nodes[0].ask::<usize>(&format!("CLUSTER KEYSLOT {key}")) / 5462;
        let follow = format!("CLUSTER REPLICATE {}", nodes[owner].ask::<String>("CLUSTER MYID"));
        eventually("the replica knows its master", || nodes[3].try_ask::<()>(&follow).is_ok());
        eventually("the Cluster is whole", || {
            nodes[3].says("INFO replication", "master_link_status:up")
                && nodes.iter().all(|node| {
                    node.says("CLUSTER INFO", "cluster_state:ok")
                        && node.says("CLUSTER NODES", "slave")
                })
        });
        Self { nodes, owner }
    }
}
