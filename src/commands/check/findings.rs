//! What `check` has found about one job.

use std::fmt;

use serde::Serialize;

use crate::commands::answer::{Answer, FEW_JOBS, Report, by_value, name_jobs, write_each};
use crate::commands::page::{Page, count};
use crate::db::Error;
use crate::failure::Exit;

#[derive(Default, Serialize)]
pub(crate) struct Findings {
    pub errors: usize,
    pub warnings: usize,
    findings: Vec<Finding>,
}

#[derive(PartialEq, Eq, Hash, Serialize)]
struct Finding {
    level: Level,
    subject: &'static str,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash, Serialize)]
#[serde(rename_all = "snake_case")]
enum Level {
    Ok,
    Warning,
    Error,
}

impl Findings {
    pub fn ok(&mut self, subject: &'static str, message: impl Into<String>) {
        self.findings.push(Finding { level: Level::Ok, subject, message: message.into() });
    }

    pub fn warn(&mut self, subject: &'static str, message: impl ToString) {
        self.warnings += 1;
        self.findings.push(Finding {
            level: Level::Warning,
            subject,
            message: message.to_string(),
        });
    }

    pub fn error(&mut self, subject: &'static str, message: impl ToString) {
        self.errors += 1;
        self.findings.push(Finding { level: Level::Error, subject, message: message.to_string() });
    }

    /// The warnings and the errors, each after its subject.
    pub fn into_faults(self) -> Vec<String> {
        let faults = self.findings.into_iter().filter(|finding| finding.level != Level::Ok);
        faults.map(|finding| format!("{}: {}", finding.subject, finding.message)).collect()
    }

    /// Reports each fault, and returns true if there was none.
    pub fn all_errors(&mut self, subject: &'static str, faults: Vec<Error>) -> bool {
        faults.iter().for_each(|fault| self.error(subject, fault));
        faults.is_empty()
    }
}

impl Report for Findings {
    fn exit(&self) -> Exit {
        if self.errors == 0 { Exit::Done } else { Exit::Config }
    }

    fn write(&self, page: &mut Page) {
        self.findings.iter().for_each(|finding| page.line(finding));
        page.heading(format!(
            "{}, {}.",
            count(self.errors, "error"),
            count(self.warnings, "warning")
        ));
    }

    /// Of many jobs it shows only the warnings and the errors, and each of those once.
    fn write_many(answers: &[Answer<'_, Self>], page: &mut Page) {
        if answers.len() <= FEW_JOBS {
            return write_each(answers, page);
        }
        let all = answers.iter().filter_map(|answer| Some((answer.report()?, answer.job)));
        let all = all.flat_map(|(own, job)| own.findings.iter().map(move |finding| (finding, job)));
        let shown = by_value(all.filter(|(finding, _)| finding.level != Level::Ok));
        for (finding, jobs) in &shown {
            page.line(format!("{finding} [{}]", name_jobs(jobs, answers.len())));
        }
        let errors = shown.iter().filter(|(finding, _)| finding.level == Level::Error).count();
        page.heading(format!(
            "{} jobs: {}, {}. Add --job NAME to see what is in order too, such as a job's dates.",
            answers.len(),
            count(errors, "error"),
            count(shown.len() - errors, "warning")
        ));
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let level = match self.level {
            Level::Ok => "ok",
            Level::Warning => "warning",
            Level::Error => "ERROR",
        };
        write!(f, "{level:9}{:10}{}", self.subject, self.message)
    }
}
