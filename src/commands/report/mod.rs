//! Answers to an operator's questions. Each is gathered by plain reads into one value, which is
//! the `--json` output, and which can write itself for a person.

mod audit;
mod closures;
mod dry_run;
pub(super) mod explain;
mod history;
mod questions;
mod status;
mod status_strict;
mod status_text;
mod when;

pub(super) use self::audit::findings;
pub(crate) use self::questions::{audit, dry_run, explain, history, status};
pub(crate) use self::when::When;
