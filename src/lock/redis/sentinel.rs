//! Finds the master. All Sentinels are asked at once, so that a frozen one costs no time.

use futures_util::future::select_ok;
use redis::aio::MultiplexedConnection;
use redis::{ConnectionAddr, ConnectionInfo, ErrorKind, RedisConnectionInfo, RedisResult, Value};

use super::address::Redis;

pub(super) async fn connect_to_master(
    redis: &Redis,
    name: &str,
) -> RedisResult<MultiplexedConnection> {
    let searches = redis.nodes.iter().map(|sentinel| Box::pin(through(redis, sentinel, name)));
    Ok(select_ok(searches).await?.0)
}

async fn through(
    redis: &Redis,
    sentinel: &ConnectionInfo,
    name: &str,
) -> RedisResult<MultiplexedConnection> {
    let mut ask = redis::cmd("SENTINEL");
    ask.arg("get-master-addr-by-name").arg(name);
    let found: Option<(String, u16)> = ask.query_async(&mut log_in(redis, sentinel).await?).await?;
    let unknown = || (ErrorKind::Client, "the Sentinels know no such master", name.to_owned());
    let (host, port) = found.ok_or_else(unknown)?;
    let address = match sentinel.addr() {
        ConnectionAddr::TcpTls { .. } => {
            ConnectionAddr::TcpTls { host, port, insecure: false, tls_params: None }
        }
        _ => ConnectionAddr::Tcp(host, port),
    };
    // The URL's login is the Sentinel's own, unless no other is given.
    let database = sentinel.redis_settings().db();
    let login = if redis.password.is_some() {
        sentinel.clone().set_redis_settings(anonymous(database))
    } else {
        sentinel.clone()
    };
    let master = redis.logged_in(&login).set_addr(address.clone());
    let mut master = connect_with_or_without_login(redis, master)
        .await
        .map_err(|error| (ErrorKind::Client, "the master", format!("{address}: {error}")))?;
    // A Sentinel that lags names a server that was demoted.
    let role: Vec<Value> = redis::cmd("ROLE").query_async(&mut master).await?;
    match role.first() {
        Some(Value::BulkString(role)) if role == b"master" => Ok(master),
        _ => {
            Err((ErrorKind::Client, "the server that the Sentinels name is not a master yet")
                .into())
        }
    }
}

/// Sentinels have a password of their own, the master's, or, most often, none.
async fn log_in(redis: &Redis, sentinel: &ConnectionInfo) -> RedisResult<MultiplexedConnection> {
    let has_own = sentinel.redis_settings().password().is_some();
    let node = if has_own { sentinel.clone() } else { redis.logged_in(sentinel) };
    let settings = node.redis_settings().clone().set_db(0);
    connect_with_or_without_login(redis, node.set_redis_settings(settings)).await
}

async fn connect_with_or_without_login(
    redis: &Redis,
    node: ConnectionInfo,
) -> RedisResult<MultiplexedConnection> {
    let stranger = node.clone().set_redis_settings(anonymous(node.redis_settings().db()));
    let refusal = match redis.connect(node).await {
        Err(error) if !error.is_io_error() => error,
        connected => return connected,
    };
    let Ok(mut connection) = redis.connect(stranger).await else { return Err(refusal) };
    redis::cmd("PING").exec_async(&mut connection).await.map(|()| connection).map_err(|_| refusal)
}

fn anonymous(database: i64) -> RedisConnectionInfo {
    RedisConnectionInfo::default().set_skip_set_lib_name().set_db(database)
}
