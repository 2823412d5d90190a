//! Results on stdout: text for people, or one JSON object.

use std::cell::Cell;
use std::io::{ErrorKind, Write};

use serde::Serialize;

use crate::commands::report::{Page, Report};
use crate::failure::Failure;

pub(super) struct Output {
    pub is_json: bool,
    has_result: Cell<bool>,
}

impl Output {
    pub fn new(is_json: bool) -> Self {
        Self { is_json, has_result: false.into() }
    }

    pub fn report(&self, report: &impl Report, mut page: Page) -> Result<(), Failure> {
        if !self.is_json {
            report.write(&mut page);
        }
        self.result(report, &page.into_text())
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
            let _ = self.result(&serde_json::json!({ "error": failure.message }), "");
        }
    }

    /// Progress, which a script does not want.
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
