//! What `check` has found about one job.

use serde::Serialize;

use crate::commands::answer::Report;
use crate::commands::page::{Page, count};
use crate::db::Error;
use crate::failure::Exit;

#[derive(Default, Serialize)]
pub(crate) struct Findings {
    pub errors: usize,
    pub warnings: usize,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Finding {
    level: Level,
    subject: &'static str,
    message: String,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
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
        for Finding { level, subject, message } in &self.findings {
            let level = match level {
                Level::Ok => "ok",
                Level::Warning => "warning",
                Level::Error => "ERROR",
            };
            page.line(format!("{level:9}{subject:10}{message}"));
        }
        page.heading(format!(
            "{}, {}.",
            count(self.errors, "error"),
            count(self.warnings, "warning")
        ));
    }
}
