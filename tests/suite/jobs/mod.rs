//! Several jobs in one config.

mod commands;
mod config;
mod recipes;
mod records;
mod shards;
mod tenants;

use serde_json::Value;

use crate::support::endpoint::each;
use crate::support::lapsed::Ran;

/// One field of each job's result, as `a 1, b 2`. `path` is a JSON pointer.
#[track_caller]
fn by_job(ran: &Ran, path: &str) -> String {
    let jobs = &ran.json()["jobs"];
    let show = |(name, job): (String, &Value)| match job.pointer(path) {
        Some(Value::String(text)) => format!("{name} {text}"),
        value => format!("{name} {}", value.unwrap_or(&Value::Null)),
    };
    Vec::from_iter(each(jobs, "job").into_iter().zip(jobs.as_array().unwrap()).map(show)).join(", ")
}
