//! `set-nx-px` on a majority of independent servers, all asked side by side.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use super::scripted::Scripted;
use crate::lock::backend::{Answer, Ask, Backend, Claim, Error};
use crate::lock::redis::Redis;

/// How long the other nodes get once a majority has answered. Counting from then suits a slow
/// network as well as a fast one.
const STRAGGLERS: Duration = Duration::from_millis(50);

pub(in crate::lock) struct Redlock {
    nodes: Vec<Arc<Scripted>>,
}

#[derive(Default)]
struct Votes {
    granted: usize,
    refusals: Vec<Answer>,
    errors: Vec<String>,
}

impl Redlock {
    pub fn new(nodes: impl IntoIterator<Item = Redis>) -> Result<Self, Error> {
        let nodes: Vec<_> = nodes.into_iter().collect();
        let distinct = nodes
            .iter()
            .map(|node| node.address().replace("localhost:", "127.0.0.1:"))
            .collect::<HashSet<_>>()
            .len();
        if distinct < 3 || distinct < nodes.len() {
            return Err(Error::new(format!(
                "redlock needs three or more distinct servers, each listed once; these {} name {distinct}",
                nodes.len()
            )));
        }
        Ok(Self { nodes: nodes.into_iter().map(Scripted::set_nx_px).map(Arc::new).collect() })
    }

    fn majority(&self) -> usize {
        self.nodes.len() / 2 + 1
    }

    /// Each request is a task, so one that is not waited for still arrives.
    async fn poll(&self, ask: Ask, claim: &Claim) -> Votes {
        let request = |node: &Arc<Scripted>| {
            let (node, claim) = (node.clone(), claim.clone());
            tokio::spawn(async move { node.ask(ask, &claim).await })
        };
        let mut pending: FuturesUnordered<_> = self.nodes.iter().map(request).collect();
        let (mut votes, mut deadline) = (Votes::default(), None);
        while ask == Ask::Release || votes.granted < self.majority() {
            let next = match deadline {
                Some(deadline) => timeout_at(deadline, pending.next()).await.ok().flatten(),
                None => pending.next().await,
            };
            match next.map(|joined| joined.map_err(Error::new)?) {
                Some(Ok(answer)) if answer.is_granted => votes.granted += 1,
                Some(Ok(answer)) => votes.refusals.push(answer),
                Some(Err(error)) => votes.errors.push(error.to_string()),
                None => break,
            }
            if votes.granted + votes.refusals.len() >= self.majority() {
                deadline.get_or_insert_with(|| Instant::now() + STRAGGLERS);
            }
        }
        votes
    }

    async fn decide(&self, ask: Ask, claim: &Claim) -> Result<Answer, Error> {
        let Votes { granted, refusals, errors } = self.poll(ask, claim).await;
        let (nodes, answered) = (self.nodes.len(), granted + refusals.len());
        if granted >= self.majority() {
            return Ok(Answer { is_granted: true, ..Answer::default() });
        }
        // A holder has lost only once the silent nodes could no longer make up its majority.
        let is_decided = match ask {
            Ask::Extend { .. } | Ask::Release => nodes - refusals.len() < self.majority(),
            Ask::Acquire | Ask::Inspect | Ask::Probe => answered >= self.majority(),
        };
        if !is_decided {
            let causes = errors.join("; ");
            return Err(Error::new(format!(
                "no majority: {answered} of {nodes} nodes answered; {causes}"
            )));
        }
        if ask == Ask::Acquire {
            self.poll(Ask::Release, claim).await;
        }
        let warning = refusals.iter().find_map(|answer| answer.warning.clone());
        let holders: Vec<_> = refusals.into_iter().filter_map(|answer| answer.holder).collect();
        let share = |owner: &str| holders.iter().filter(|holder| holder.owner == owner).count();
        let holder = holders.iter().max_by_key(|holder| share(&holder.owner)).cloned();
        Ok(Answer { holder, warning, ..Answer::default() })
    }
}

impl Backend for Redlock {
    fn ask<'a>(&'a self, ask: Ask, claim: &'a Claim) -> BoxFuture<'a, Result<Answer, Error>> {
        Box::pin(self.decide(ask, claim))
    }
}
