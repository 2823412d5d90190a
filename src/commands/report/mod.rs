//! Answers to an operator's questions. Each is gathered by plain reads into one value, which is
//! the `--json` output, and which can write itself for a person.

pub(crate) mod audit;
pub(crate) mod dry_run;
pub(crate) mod explain;
pub(crate) mod history;
pub(crate) mod status;
mod text;

use serde::Serialize;

pub(crate) use self::text::{Page, count, rough};

pub(crate) trait Report: Serialize {
    fn write(&self, page: &mut Page);
}
