//! A connection that is rebuilt after any error, which is also how a failover is followed.
//! The crate's own manager keeps a connection that timed out, or whose server became a replica.

use std::time::Duration;

use redis::aio::MultiplexedConnection;
use redis::cluster::ClusterClient;
use redis::cluster_async::ClusterConnection;
use redis::{Cmd, FromRedisValue, RedisError, RedisResult};
use tokio::sync::Mutex;

use super::address::{Redis, Topology};
use super::key_format::KeyFormat;
use super::sentinel;
use crate::lock::backend::Error;

/// The deadline of a request, including any connecting that it needs.
const DEADLINE: Duration = Duration::from_millis(1500);
/// The deadline for one node of a Cluster, which leaves time to turn to another.
const NODE_DEADLINE: Duration = Duration::from_millis(600);

#[derive(Clone)]
enum Transport {
    Single(MultiplexedConnection),
    Cluster(ClusterConnection),
}

pub(crate) struct RedisConnection {
    redis: Redis,
    /// It is held while connecting, so that requests keep their order.
    connecting: Mutex<()>,
    open: std::sync::Mutex<Option<Transport>>,
}

impl RedisConnection {
    pub fn new(redis: Redis) -> Self {
        Self { redis, connecting: Mutex::default(), open: std::sync::Mutex::default() }
    }

    pub fn is_cluster(&self) -> bool {
        self.redis.topology == Topology::Cluster
    }

    pub fn key_format(&self) -> KeyFormat {
        self.redis.key_format
    }

    /// The command must be safe to repeat.
    pub async fn query<T: FromRedisValue>(&self, command: &Cmd) -> Result<T, Error> {
        self.answer(|| self.send(command)).await
    }

    /// As [`Self::query`]. The inner error is the fault of the value that the command's key holds.
    pub async fn query_about_value<T: FromRedisValue>(
        &self,
        command: &Cmd,
    ) -> Result<Result<T, String>, Error> {
        let send = || async {
            match self.send(command).await {
                Err(error) if is_about_a_value(&error) => Ok(Err(error.to_string())),
                answer => answer.map(Ok),
            }
        };
        self.answer(send).await
    }

    async fn answer<T, F>(&self, send: impl Fn() -> F) -> Result<T, Error>
    where
        F: Future<Output = RedisResult<T>>,
    {
        let answered = async {
            let is_reused = self.current().is_some();
            match send().await {
                // The server may have closed it while it was idle.
                Err(_) if is_reused => {
                    self.replace(None);
                    send().await
                }
                answer => answer,
            }
        };
        let cause = match tokio::time::timeout(DEADLINE, answered).await {
            Ok(Ok(answer)) => return Ok(answer),
            // A server that wants a certificate may hang up before its alert is read.
            Ok(Err(error))
                if error.is_connection_dropped()
                    && !error.is_connection_refusal()
                    && self.redis.is_anonymous_over_tls() =>
            {
                let section = self.redis.section;
                format!(
                    "{error}; if the server wants a client certificate, set {section}.cert_file"
                )
            }
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {DEADLINE:?}"),
        };
        self.replace(None);
        let cause = crate::tls::with_advice(cause);
        let advice =
            self.redis.login_advice().map(|advice| format!("; {advice}")).unwrap_or_default();
        Err(Error::new(format!("Redis at {}: {cause}{advice}", self.redis.address())))
    }

    /// Runs a command that the lock can do without, and that the user's ACL may lack.
    pub async fn query_if_allowed<T: FromRedisValue>(&self, command: &Cmd) -> Option<T> {
        tokio::time::timeout(NODE_DEADLINE, self.send(command)).await.ok()?.ok()
    }

    async fn send<T: FromRedisValue>(&self, command: &Cmd) -> RedisResult<T> {
        match self.connection().await? {
            Transport::Single(mut connection) => command.query_async(&mut connection).await,
            Transport::Cluster(mut connection) => command.query_async(&mut connection).await,
        }
    }

    async fn connection(&self) -> RedisResult<Transport> {
        let _turn = self.connecting.lock().await;
        if let Some(connection) = self.current() {
            return Ok(connection);
        }
        let redis = &self.redis;
        let connection = match &redis.topology {
            Topology::Single => {
                Transport::Single(redis.connect(redis.logged_in(&redis.nodes[0])).await?)
            }
            Topology::Sentinel { master } => {
                Transport::Single(sentinel::connect_to_master(redis, master).await?)
            }
            Topology::Cluster => Transport::Cluster(connect_to_cluster(redis).await?),
        };
        self.replace(Some(connection.clone()));
        Ok(connection)
    }

    fn current(&self) -> Option<Transport> {
        self.open.lock().ok()?.clone()
    }

    fn replace(&self, connection: Option<Transport>) {
        if let Ok(mut open) = self.open.lock() {
            *open = connection;
        }
    }
}

/// Redis 6 gives every error of a script the same code, so only the words tell.
fn is_about_a_value(error: &RedisError) -> bool {
    ["WRONGTYPE", "not an integer"].iter().any(|words| error.to_string().contains(words))
}

async fn connect_to_cluster(redis: &Redis) -> RedisResult<ClusterConnection> {
    let mut builder = ClusterClient::builder(redis.nodes.iter().map(|node| redis.logged_in(node)))
        .retries(2)
        .connection_timeout(NODE_DEADLINE)
        .response_timeout(NODE_DEADLINE);
    if let Some(certificates) = redis.certificates() {
        builder = builder.certs(certificates);
    }
    builder.build()?.get_async_connection().await
}
