//! What a command has to say about each job, and how that reads for many.

use std::collections::HashMap;
use std::hash::Hash;

use serde::Serialize;

use super::page::Page;
use crate::failure::{Exit, Failure};

/// Up to this many jobs are each shown in full, and named in a list.
pub(crate) const FEW_JOBS: usize = 4;

/// One job's result. As it is serialized, it is the `--json` output.
pub(crate) trait Report: Serialize + Sized {
    /// What begins a heading, where the text must stay valid SQL or TOML.
    const COMMENT: &str = "";

    fn write(&self, page: &mut Page);

    /// The text for more than one job.
    fn write_many(answers: &[Answer<'_, Self>], page: &mut Page) {
        write_each(answers, page);
    }

    fn exit(&self) -> Exit {
        Exit::Done
    }

    /// What ended the command early, although it has a result.
    fn failure(&self) -> Option<&Failure> {
        None
    }
}

pub(crate) struct Answer<'a, R> {
    pub job: &'a str,
    /// The page is empty, and shows times as this job's shop does.
    pub result: Result<(R, Page), Failure>,
}

impl<R: Report> Answer<'_, R> {
    pub fn report(&self) -> Option<&R> {
        self.result.as_ref().ok().map(|(report, _)| report)
    }

    pub fn failure(&self) -> Option<&Failure> {
        self.result.as_ref().map_or_else(Some, |(report, _)| report.failure())
    }

    pub fn exit(&self) -> Exit {
        let failed = self.failure().map(|failure| failure.exit);
        failed.or(self.report().map(R::exit)).unwrap_or(Exit::Done)
    }

    pub fn text(&self) -> String {
        let mut page =
            self.result.as_ref().map_or_else(|_| Page::default(), |(_, page)| page.clone());
        match &self.result {
            Ok((report, _)) => report.write(&mut page),
            Err(failure) => page.line(format!("Failed: {failure}")),
        }
        page.into_text()
    }
}

/// Writes each job's text under its name. Jobs with the same text share it.
pub(crate) fn write_each<R: Report>(answers: &[Answer<'_, R>], page: &mut Page) {
    for (text, jobs) in by_value(answers.iter().map(|answer| (answer.text(), answer.job))) {
        page.heading(format!("{}== {} ==", R::COMMENT, name_jobs(&jobs, answers.len())));
        page.verbatim(&text);
    }
}

/// Each distinct value with the jobs that have it, in the order in which they first come.
pub(crate) fn by_value<'a, T: Clone + Eq + Hash>(
    values: impl Iterator<Item = (T, &'a str)>,
) -> Vec<(T, Vec<&'a str>)> {
    let (mut groups, mut places) = (Vec::new(), HashMap::new());
    for (value, job) in values {
        let place = *places.entry(value.clone()).or_insert_with(|| {
            groups.push((value, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(job);
    }
    groups
}

/// Names some of `all` jobs in a few words.
pub(crate) fn name_jobs(jobs: &[&str], all: usize) -> String {
    match jobs.len() {
        count if count <= FEW_JOBS => jobs.join(", "),
        count if count == all => format!("all {all} jobs"),
        count => format!("{} and {} more", jobs[..FEW_JOBS - 1].join(", "), count + 1 - FEW_JOBS),
    }
}
