//! `set-nx-px` on a majority of independent servers, all asked side by side.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use tokio::time::{Instant, timeout_at};

use super::scripted::Scripted;
use crate::lock::backend::{Backend, Claim, Error, Request, Response};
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
    refusals: Vec<Response>,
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
    async fn poll(&self, request: Request, claim: &Claim) -> Votes {
        let send_to = |node: &Arc<Scripted>| {
            let (node, claim) = (node.clone(), claim.clone());
            tokio::spawn(async move { node.send(request, &claim).await })
        };
        let mut pending: FuturesUnordered<_> = self.nodes.iter().map(send_to).collect();
        let (mut votes, mut deadline) = (Votes::default(), None);
        while request == Request::Release || votes.granted < self.majority() {
            let next = match deadline {
                Some(deadline) => timeout_at(deadline, pending.next()).await.ok().flatten(),
                None => pending.next().await,
            };
            match next.map(|joined| joined.map_err(Error::new)?) {
                Some(Ok(response)) if response.is_granted => votes.granted += 1,
                Some(Ok(response)) => votes.refusals.push(response),
                Some(Err(error)) => votes.errors.push(error.to_string()),
                None => break,
            }
            if votes.granted + votes.refusals.len() >= self.majority() {
                deadline.get_or_insert_with(|| Instant::now() + STRAGGLERS);
            }
        }
        votes
    }

    async fn decide(&self, request: Request, claim: &Claim) -> Result<Response, Error> {
        let Votes { granted, refusals, errors } = self.poll(request, claim).await;
        let (nodes, answered) = (self.nodes.len(), granted + refusals.len());
        if granted >= self.majority() {
            return Ok(Response { is_granted: true, ..Response::default() });
        }
        // A holder has lost only once the silent nodes could no longer make up its majority.
        let is_decided = match request {
            Request::Extend { .. } | Request::Release => nodes - refusals.len() < self.majority(),
            Request::Acquire | Request::Inspect | Request::Probe => answered >= self.majority(),
        };
        if !is_decided {
            let causes = errors.join("; ");
            return Err(Error::new(format!(
                "no majority: {answered} of {nodes} nodes answered; {causes}"
            )));
        }
        if request == Request::Acquire {
            self.poll(Request::Release, claim).await;
        }
        let warning = refusals.iter().find_map(|response| response.warning.clone());
        let holders: Vec<_> = refusals.into_iter().filter_map(|response| response.holder).collect();
        let share = |owner: &str| holders.iter().filter(|holder| holder.owner == owner).count();
        let holder = holders.iter().max_by_key(|holder| share(&holder.owner)).cloned();
        Ok(Response { holder, warning, ..Response::default() })
    }
}

impl Backend for Redlock {
    fn send<'a>(
        &'a self,
        request: Request,
        claim: &'a Claim,
    ) -> BoxFuture<'a, Result<Response, Error>> {
        Box::pin(self.decide(request, claim))
    }
}
