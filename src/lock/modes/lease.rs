//! The `database` mode: a lease row. Each request borrows a session for a moment.

use futures_util::future::BoxFuture;
use tokio::time::timeout;

use crate::db::{self, Connection, Database, ErrorKind};
use crate::lock::backend::{Backend, Claim, Error, Holder, Request, Response};
use crate::state::lease;

/// This is somewhat less than the column's width.
const LONGEST_KEY: usize = 1000;

pub(in crate::lock) struct Lease {
    database: Database,
}

impl Lease {
    pub fn new(database: &Database) -> Self {
        Self { database: database.pooled(1) }
    }

    async fn run(
        &self,
        request: Request,
        Claim { key, token, ttl }: &Claim,
    ) -> db::Result<Response> {
        let connection = &mut Connection::new(&self.database);
        if timeout(self.database.settings.timeout, connection.reserve()).await.is_err() {
            let problem = format!("every session to {} is busy", self.database);
            return Err(db::Error::new(ErrorKind::Unavailable, problem));
        }
        let mut response = Response::default();
        match request {
            Request::Extend { .. } => {
                response.is_granted = lease::extend(connection, key, token, *ttl).await?
            }
            Request::Release => {
                response.is_granted = lease::release(connection, key, token).await?
            }
            // The lease is read first, so that replicas which stand by do not write.
            Request::Acquire | Request::Inspect | Request::Probe => {
                match lease::read(connection, key).await? {
                    Some(lease::Lease { token: owner, remaining: remaining @ Some(_) }) => {
                        response.holder = Some(Holder { owner, remaining, advice: None });
                    }
                    _ if request != Request::Acquire => {}
                    Some(expired) => {
                        response.is_granted =
                            lease::take_expired(connection, key, token, *ttl).await?;
                        response.recovered = Some(expired.token);
                    }
                    None => {
                        response.is_granted = lease::create(connection, key, token, *ttl).await?
                    }
                }
            }
        }
        Ok(response)
    }
}

impl Backend for Lease {
    fn send<'a>(
        &'a self,
        request: Request,
        claim: &'a Claim,
    ) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(async move {
            if claim.key.len() > LONGEST_KEY {
                return Err(Error::new(format!("the key is longer than {LONGEST_KEY} bytes")));
            }
            match self.run(request, claim).await {
                // On MySQL, two inserts of a row that was just deleted can deadlock. The other one
                // has the lock.
                Err(error) if request == Request::Acquire && error.kind == ErrorKind::Contended => {
                    Ok(Response::default())
                }
                response => response.map_err(Error::new),
            }
        })
    }
}
