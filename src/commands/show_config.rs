//! `lapsed check --show-config`: each job's settings as they are in effect.

use serde::Serialize;

use super::answer::{Answer, Report};
use super::page::Page;
use crate::config::JobConfig;
use crate::failure::Failure;

#[derive(Serialize)]
pub(crate) struct Shown {
    #[serde(flatten)]
    keys: toml::Table,
    #[serde(skip)]
    text: String,
}

pub(crate) fn run(jobs: &[JobConfig]) -> Vec<Answer<'_, Shown>> {
    let show = |job: &JobConfig| {
        let keys = job.shown.parse().map_err(Failure::failed)?;
        Ok((Shown { keys, text: job.shown.clone() }, Page::default()))
    };
    jobs.iter().map(|job| Answer { job: &job.name, result: show(job) }).collect()
}

impl Report for Shown {
    const COMMENT: &str = "# ";

    fn write(&self, page: &mut Page) {
        page.verbatim(&self.text);
    }
}
