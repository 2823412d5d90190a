//! The `database` mode: a lease row, on a connection of its own.

use futures_util::future::BoxFuture;
use tokio::sync::Mutex;

use crate::db::{self, Connection, Database, ErrorKind};
use crate::lock::backend::{Answer, Ask, Backend, Claim, Error, Holder};
use crate::state::lease;

/// The column's width, with room to spare.
const LONGEST_KEY: usize = 1000;

pub(in crate::lock) struct Lease {
    connection: Mutex<Connection>,
}

impl Lease {
    pub fn new(database: &Database) -> Self {
        Self { connection: Mutex::new(Connection::new(database)) }
    }

    async fn run(&self, ask: Ask, Claim { key, token, ttl }: &Claim) -> db::Result<Answer> {
        let connection = &mut *self.connection.lock().await;
        let mut answer = Answer::default();
        match ask {
            Ask::Extend { .. } => {
                answer.is_granted = lease::extend(connection, key, token, *ttl).await?
            }
            Ask::Release => answer.is_granted = lease::release(connection, key, token).await?,
            // Reading first keeps those who stand by from writing.
            Ask::Acquire | Ask::Inspect | Ask::Probe => match lease::read(connection, key).await? {
                Some(lease::Lease { token: owner, remaining: remaining @ Some(_) }) => {
                    answer.holder = Some(Holder { owner, remaining, advice: None });
                }
                _ if ask != Ask::Acquire => {}
                Some(expired) => {
                    answer.is_granted = lease::take_expired(connection, key, token, *ttl).await?;
                    answer.recovered = Some(expired.token);
                }
                None => answer.is_granted = lease::create(connection, key, token, *ttl).await?,
            },
        }
        Ok(answer)
    }
}

impl Backend for Lease {
    fn ask<'a>(&'a self, ask: Ask, claim: &'a Claim) -> BoxFuture<'a, Result<Answer, Error>> {
        Box::pin(async move {
            if claim.key.len() > LONGEST_KEY {
                return Err(Error::new(format!("the key is longer than {LONGEST_KEY} bytes")));
            }
            match self.run(ask, claim).await {
                // MySQL lets rivals for a row that was just deleted deadlock: one of them has it.
                Err(error) if ask == Ask::Acquire && error.kind == ErrorKind::Contended => {
                    Ok(Answer::default())
                }
                answer => answer.map_err(Error::new),
            }
        })
    }
}
