//! Which jobs and orders a command is for, by its flags.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use super::each_job::each_job;
use super::page::Page;
use super::report::explain::{self, ExplainedOrder, Explanation, Search, State};
use crate::failure::Failure;
use crate::job::Job;
use crate::order::Order;
use crate::shop::Access;
use crate::sweep::Scope;

/// What an order must be for a command to take it by its number.
#[derive(Clone, Copy)]
pub(super) enum Wanted {
    Due,
    Unpaid,
    Any,
}

impl Wanted {
    fn refuse(self, number: &str, found: &ExplainedOrder) -> Result<(), Failure> {
        let state = found.state;
        let is_unpaid =
            !matches!(state, State::NotUnpaid | State::Closed | State::Revived | State::Deleted);
        let consequence = match self {
            Self::Due if state != State::Due => "nothing was closed",
            Self::Unpaid if !is_unpaid => "name an unpaid one",
            _ => return Ok(()),
        };
        Err(Failure::failed(format!("order {number:?} {}; {consequence}", found.meaning())))
    }
}

/// A command's flags, for all its jobs together.
pub(super) struct Selection {
    pub jobs: Vec<Rc<Job>>,
    /// How many more orders may close.
    pub limit: Option<usize>,
    /// The orders that `--order` names, by their job.
    only: HashMap<String, Vec<Order>>,
}

impl Selection {
    /// With `numbers`, it keeps the jobs that have those orders.
    pub async fn new(
        jobs: &[Rc<Job>],
        limit: Option<usize>,
        numbers: &[String],
        wanted: Wanted,
    ) -> Result<Self, Failure> {
        let mut only = HashMap::<_, Vec<_>>::new();
        let mut answers = explain_all(jobs, numbers).await?;
        for number in numbers {
            let about_it = answers.iter_mut().filter_map(|(job, all)| Some((*job, all.next()?)));
            let (job, order) = choose(about_it, jobs.len(), number, wanted)?;
            let orders = only.entry(job).or_default();
            if !orders.contains(&order) {
                orders.push(order);
            }
        }
        let has_work = |job: &&Rc<Job>| numbers.is_empty() || only.contains_key(job.name());
        Ok(Self { jobs: jobs.iter().filter(has_work).cloned().collect(), limit, only })
    }

    /// The jobs go one after another if they share a limit or a lock, and otherwise all at once.
    pub fn groups(&self) -> std::slice::Chunks<'_, Rc<Job>> {
        let locks = HashSet::<_>::from_iter(self.jobs.iter().map(|job| job.lock.key()));
        let are_in_turn = self.limit.is_some() || locks.len() < self.jobs.len();
        self.jobs.chunks(if are_in_turn { 1 } else { self.jobs.len().max(1) })
    }

    /// The job's orders that were named, if any were.
    pub fn named(&self, job: &Job) -> Option<Vec<Order>> {
        self.only.get(job.name()).cloned()
    }

    /// `used` is how much of the limit the jobs before this one have used.
    pub fn scope(&self, job: &Job, used: usize) -> Scope {
        Scope {
            limit: self.limit.map(|limit| limit.saturating_sub(used)),
            only: self.named(job),
            ignores_backoff: true,
            correction: None,
        }
    }
}

/// What each job says about each number, in their order. A job reads its schema once for them all.
async fn explain_all<'a>(
    jobs: &'a [Rc<Job>],
    numbers: &[String],
) -> Result<Vec<(&'a str, std::vec::IntoIter<Explanation>)>, Failure> {
    let search = if jobs.len() == 1 { Search::TableAndJournal } else { Search::Table };
    let asked = if numbers.is_empty() { &[] } else { jobs };
    let answers = each_job(asked, Access::Read, async |job, connection| {
        let (attached, mut all) =
            (job.attach(connection, Access::Read, job.built_at).await?, Vec::new());
        for number in numbers {
            all.push(explain::gather(connection, job, &attached, number, search).await?);
        }
        Ok((all.into_iter(), Page::default()))
    });
    answers.await.into_iter().map(|answer| Ok((answer.job, answer.result?.0))).collect()
}

/// The one order of this number, with its job.
fn choose<'a>(
    explanations: impl Iterator<Item = (&'a str, Explanation)>,
    jobs: usize,
    number: &str,
    wanted: Wanted,
) -> Result<(String, Order), Failure> {
    let (mut found, mut missing) = (Vec::new(), None);
    for (job, explanation) in explanations {
        missing = missing.or(Some(explanation.not_found(jobs)));
        found.extend(explanation.orders.into_iter().map(|order| (job, order)));
    }
    // Tenants all find an order of their table, but it matches the `unpaid` of its own alone.
    let is_own = |(_, order): &(_, ExplainedOrder)| order.state != State::NotUnpaid;
    if let Some(first) =
        found.iter().find(|found| is_own(found)).or(found.first()).map(|(job, _)| *job)
    {
        found.retain(|found| found.0 == first || is_own(found));
    }
    Err(match found.as_slice() {
        [(job, found)] => {
            return wanted.refuse(number, found).map(|()| ((*job).into(), found.order.clone()));
        }
        [] => missing.unwrap_or_else(|| Failure::failed("there is no job")),
        [(one, _), .., (other, _)] if one != other => Failure::failed(format!(
            "both {one} and {other} have an order {number:?}; name one of them with --job"
        )),
        several => Failure::failed(format!(
            "{} orders have the number {number:?}; set shop.orders.number to a unique column",
            several.len()
        )),
    })
}
