//! Results on stdout: text for people, or one JSON object.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io::{ErrorKind, Write};

use serde::Serialize;

use crate::commands::answer::{Answer, Report};
use crate::commands::page::Page;
use crate::failure::{Exit, Failure};

pub(super) struct Output {
    pub is_json: bool,
    names_jobs: Cell<bool>,
    has_result: Cell<bool>,
}

/// An entry of `{"jobs": […]}`.
#[derive(Serialize)]
struct JobResult<'a, R> {
    job: &'a str,
    #[serde(flatten)]
    report: Option<&'a R>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a Failure>,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, names_jobs: false.into(), has_result: false.into() }
    }

    /// Where the config has `[jobs]`, results are listed by job, however many are selected.
    pub fn name_jobs(&self, has_jobs: bool) {
        self.names_jobs.set(has_jobs);
    }

    /// Prints the jobs' results, and returns the most urgent of their ends.
    pub fn answers<R: Report>(&self, answers: &[Answer<'_, R>]) -> Result<Exit, Failure> {
        let Some(worst) = answers.iter().rev().max_by_key(|answer| answer.exit().urgency()) else {
            return Ok(Exit::Done);
        };
        let names_jobs = self.names_jobs.get();
        if self.is_json && names_jobs {
            let jobs = answers.iter().map(|answer| JobResult {
                job: answer.job,
                report: answer.report(),
                error: answer.result.as_ref().err(),
            });
            self.result(&BTreeMap::from([("jobs", Vec::from_iter(jobs))]), "")?;
        } else if answers.len() > 1 {
            let mut page = Page::default();
            R::write_many(answers, &mut page);
            print(&page.into_text())?;
        } else if let Some(report) = worst.report() {
            let heading = if names_jobs {
                format!("{}== {} ==\n", R::COMMENT, worst.job)
            } else {
                String::new()
            };
            self.result(report, &if self.is_json { heading } else { heading + &worst.text() })?;
        }
        match worst.failure() {
            Some(failure) if names_jobs => {
                Err(Failure::new(failure.exit, format!("job {}: {failure}", worst.job)))
            }
            Some(failure) => Err(failure.clone()),
            None => Ok(worst.exit()),
        }
    }

    pub fn result(&self, value: &impl Serialize, text: &str) -> Result<(), Failure> {
        self.has_result.set(true);
        match self.is_json {
            true => print(&crate::escape::json(value).map_err(Failure::failed)?),
            false => print(text),
        }
    }

    /// A script gets its one object even from a command that failed.
    pub fn failure(&self, failure: &Failure) {
        if self.is_json && !self.has_result.get() {
            let _ = self.result(&serde_json::json!({ "error": failure.messages().join("\n") }), "");
        }
    }

    /// Prints progress for a person. A script that asked for JSON gets none.
    pub fn narrate(&self, text: &str) {
        if !self.is_json {
            let _ = print(text);
        }
    }
}

fn print(text: &str) -> Result<(), Failure> {
    if text.is_empty() {
        return Ok(());
    }
    match writeln!(std::io::stdout(), "{}", text.trim_end()) {
        // A reader such as `head` has seen all that it wants.
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Failure::failed(format!("cannot write the result: {error}")))
        }
        _ => Ok(()),
    }
}
