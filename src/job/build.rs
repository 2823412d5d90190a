//! Builds jobs from their configs, so that they share what they can: pools, Redis connections and
//! HTTP clients. Nothing is connected yet.

use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use futures_util::future::join_all;
use tokio::sync::{Mutex, Semaphore};

use super::definition::{Job, Memos, Server};
use crate::brake::Brake;
use crate::config::{DatabaseConfig, DestinationConfig, JobConfig, LockConfig, LockServers};
use crate::db::{Database, Location, Pool};
use crate::failure::Failure;
use crate::lock::job::JobLock;
use crate::lock::{self, Lock, RedisConnection};
use crate::notify::{Clients, Closer, Endpoint, EndpointConfig, Gate, Webhook};
use crate::outage::Outage;
use crate::state::owner::DEFAULT_JOB;
use crate::sweep::{Destination, RedisStock};

const MOST_DELIVERIES: usize = 16;

/// A payment to another database may wait for seconds, so it never takes the sessions that renew leases.
#[derive(PartialEq, Eq, Hash)]
enum Use {
    Orders,
    Stock,
}

type PoolId = (String, Use);

/// The database servers that this process uses.
#[derive(Default)]
pub(crate) struct Servers(HashMap<PoolId, Rc<Server>>);

/// What the jobs of one config share.
#[derive(Default)]
struct Builder {
    /// By login, table prefix and trust in row security.
    databases: HashMap<(Location, String, bool), (Database, Rc<Memos>)>,
    locks: HashMap<String, (Lock, Arc<Outage<lock::Error>>)>,
    /// Those that have stock, by their ids.
    redis: HashMap<String, Arc<RedisConnection>>,
    /// By database and first stock table.
    stock_mutexes: HashMap<(String, String), Rc<Mutex<()>>>,
    clients: Clients,
}

impl Servers {
    /// A server that is known keeps its pool, so that its limit holds through a reload.
    pub fn build(&mut self, configs: Vec<JobConfig>) -> Result<Vec<Rc<Job>>, Failure> {
        let (mut builder, limits) = (Builder::default(), limits(configs.iter()));
        let build = |config: JobConfig| {
            let (mut database, memos) = builder.database(&config.database)?;
            let server = self.join(&mut database, pool_id(&config.database, Use::Orders), &limits);
            let destination = |destination: &DestinationConfig| match destination {
                DestinationConfig::Table { database: other, mapping } => {
                    let (mut database, _) = builder.database(other)?;
                    self.join(&mut database, pool_id(other, Use::Stock), &limits);
                    let (mapping, unit) = (mapping.clone(), config.mapping.orders.placed_at_unit);
                    Ok(Destination::Table { database, mapping, unit })
                }
                DestinationConfig::Redis { server, pattern } => {
                    let new = || Arc::new(RedisConnection::new(server.redis.clone()));
                    let connection =
                        builder.redis.entry(server.id.clone()).or_insert_with(new).clone();
                    Ok(Destination::Redis(RedisStock { connection, pattern: pattern.clone() }))
                }
            };
            let destinations =
                config.destinations.iter().map(destination).collect::<Result<_, Failure>>()?;
            Ok(Rc::new(Job {
                lock: builder.lock(&config.lock, &database)?,
                brake: Brake::new(
                    &config.name,
                    config.brake,
                    &config.mapping,
                    database.settings.zone,
                ),
                gate: builder.endpoint(&config, "gate.url", config.gate.as_ref())?.map(Gate),
                closer: builder
                    .endpoint(&config, "closer.url", config.closer.as_ref())?
                    .map(Closer),
                webhook: builder
                    .endpoint(&config, "webhook.url", config.webhook.as_ref())?
                    .map(Webhook),
                stock_mutex: builder.stock_mutex(&config),
                destinations,
                server,
                built_at: Instant::now(),
                config,
                database,
                memos,
            }))
        };
        configs.into_iter().map(build).collect()
    }

    /// Gives the database the pool of its server, and has it watch for cuts.
    fn join(
        &mut self,
        database: &mut Database,
        id: PoolId,
        limits: &HashMap<PoolId, usize>,
    ) -> Rc<Server> {
        let limit = limits.get(&id).copied().unwrap_or(1);
        let server = self.0.entry(id).or_insert_with(|| {
            let pool = Pool::new(limit, database.capabilities());
            Server { pool, deliveries: Semaphore::new(MOST_DELIVERIES) }.into()
        });
        (database.pool, database.cuts) = (Some(server.pool.clone()), Some(Arc::default()));
        server.clone()
    }

    /// These jobs are about to replace all others. Their limits apply from now on, and the idle
    /// sessions are closed, since those have the earlier config's logins.
    pub async fn hand_over_to(&mut self, jobs: &[Rc<Job>]) {
        self.close().await;
        let limits = limits(jobs.iter().map(|job| &job.config));
        self.0.retain(|id, server| {
            limits.get(id).inspect(|limit| server.pool.set_limit(**limit)).is_some()
        });
    }

    /// Closes the idle sessions properly, so that no server logs an aborted connection.
    pub async fn close(&self) {
        join_all(self.0.values().map(|server| server.pool.close_idle())).await;
    }
}

/// The `database.connections` of each server. Where its jobs disagree, the lowest counts.
fn limits<'a>(jobs: impl Iterator<Item = &'a JobConfig>) -> HashMap<PoolId, usize> {
    let mut limits = HashMap::new();
    for job in jobs {
        let others = job.stock_databases().map(|database| (database, Use::Stock));
        for (database, used_for) in others.chain([(&job.database, Use::Orders)]) {
            let limit = limits.entry(pool_id(database, used_for)).or_insert(database.connections);
            *limit = (*limit).min(database.connections);
        }
    }
    limits
}

fn pool_id(database: &DatabaseConfig, used_for: Use) -> PoolId {
    (database.location.server_id(), used_for)
}

impl Builder {
    fn database(&mut self, config: &DatabaseConfig) -> Result<(Database, Rc<Memos>), Failure> {
        let DatabaseConfig { location, table_prefix, session, .. } = config;
        let key = (location.clone(), table_prefix.clone(), session.trusts_row_security);
        let (mut database, memos) = match self.databases.entry(key) {
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(new) => new.insert((Database::at(location)?, Rc::default())).clone(),
        };
        (database.table_prefix, database.settings) = (table_prefix.as_str().into(), *session);
        Ok((database, memos))
    }

    fn stock_mutex(&mut self, job: &JobConfig) -> Rc<Mutex<()>> {
        let Some(stock) = job.mapping.stock.first() else { return Rc::default() };
        let table = (job.database.location.database_id(), stock.table.to_string());
        self.stock_mutexes.entry(table).or_default().clone()
    }

    fn lock(&mut self, config: &LockConfig, database: &Database) -> Result<JobLock, Failure> {
        let lease = Lock::database(database, &config.key).with_ttl(config.ttl);
        let new = match &config.servers {
            LockServers::SetNxPx(redis) => Lock::set_nx_px(redis.clone(), ""),
            LockServers::SetnxGetset(redis) => Lock::setnx_getset(redis.clone(), ""),
            LockServers::Redisson(redis) => Lock::redisson(redis.clone(), ""),
            LockServers::Redlock(nodes) => Lock::redlock(nodes.clone(), "")
                .map_err(|error| Failure::config("lock.urls", error))?,
            LockServers::Database => {
                return Ok(JobLock { primary: lease, fallback: None, outage: Arc::default() });
            }
        };
        let (lock, outage) =
            self.locks.entry(config.servers_id.clone()).or_insert((new, Arc::default()));
        Ok(JobLock {
            primary: lock.for_key(&config.key).with_ttl(config.ttl),
            fallback: config.has_fallback.then_some(lease),
            outage: outage.clone(),
        })
    }

    fn endpoint(
        &mut self,
        job: &JobConfig,
        key: &str,
        config: Option<&EndpointConfig>,
    ) -> Result<Option<Endpoint>, Failure> {
        let name = Some(job.name.as_str()).filter(|name| *name != DEFAULT_JOB);
        let endpoint = config.map(|config| Endpoint::new(config, name, &mut self.clients));
        endpoint.transpose().map_err(|problem| Failure::config(key, problem))
    }
}
