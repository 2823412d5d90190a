//! How a correction has ended, whichever kind it is.

use chrono::Utc;
use serde::Serialize;

use crate::commands::manual_pass::{ManualPass, interrupted};
use crate::commands::page::Page;
use crate::db::Connection;
use crate::failure::{Exit, Failure};
use crate::job::{Attached, Job};
use crate::order::Order;
use crate::shop::MissingKey;
use crate::sweep::Scope;
use crate::sweep::correction::{Cause, LeftOrder, Request};

/// The text names this many skipped orders, and all the short ones.
const SKIPPED_SHOWN: usize = 20;

#[derive(Default, Serialize)]
pub(super) struct Outcome {
    pub short: usize,
    pub skipped: usize,
    orders: Vec<LeftOrder>,
    /// The keys that the config lacks, as TOML.
    missing_keys: Option<String>,
    /// Why it ended early.
    #[serde(rename = "error")]
    pub halt: Option<Failure>,
}

impl Outcome {
    pub fn new(orders: Vec<LeftOrder>) -> Self {
        let short = orders.iter().filter(|left| left.state == Cause::Short).count();
        Self { short, skipped: orders.len() - short, orders, ..Self::default() }
    }

    pub fn lacking(keys: &[MissingKey]) -> Self {
        let names = Vec::from_iter(keys.iter().map(|missing| missing.key.as_str())).join(", ");
        let (verb, them) = if keys.len() == 1 { ("is", "it") } else { ("are", "them") };
        let problem = format!(
            "{verb} missing, so nothing was changed; add {them} as shown, and run the command again"
        );
        Self {
            missing_keys: Some(Vec::from_iter(keys.iter().map(as_toml)).join("\n")),
            halt: Some(Failure::config(names, problem)),
            ..Self::default()
        }
    }

    /// Pays what is owed and makes the pass. It also returns how many orders it has corrected.
    pub async fn of_pass(
        pass: &ManualPass<'_>,
        job: &Job,
        connection: &mut Connection,
        attached: &Attached,
        request: Request,
        only: Option<Vec<Order>>,
    ) -> (u64, Self) {
        let paid = async { Ok(job.pay_debts(connection, &attached.owner).await?) };
        if let Err(failure) = pass.unless_stopped(paid).await {
            return (0, Self { halt: Some(failure), ..Self::default() });
        }
        let scope = Scope { only, correction: Some(request), ..Scope::default() };
        match pass.run(job, connection, attached, scope, Utc::now(), None).await {
            Ok((_, report)) => {
                let halt = report.halt.map(|halt| pass.explain(halt));
                (report.counts.closed, Self { halt, ..Self::new(report.left) })
            }
            Err(cut_short) => {
                connection.close().await;
                (cut_short.counts.closed, Self { halt: Some(interrupted()), ..Self::default() })
            }
        }
    }

    pub fn exit(&self) -> Exit {
        Exit::failed_unless(self.short == 0)
    }

    /// Writes `summary` and the orders that were left, or only the keys that are missing.
    pub fn write(&self, page: &mut Page, summary: &str, short_heading: &str) {
        if let Some(keys) = &self.missing_keys {
            return page.verbatim(keys);
        }
        page.line(format!("{summary}; {} short, {} skipped.", self.short, self.skipped));
        for (cause, heading, most) in
            [(Cause::Short, short_heading, usize::MAX), (Cause::Skipped, "Skipped", SKIPPED_SHOWN)]
        {
            let left = Vec::from_iter(self.orders.iter().filter(|left| left.state == cause));
            if !left.is_empty() {
                page.heading(heading);
                page.table(
                    ["ORDER", "REASON"],
                    left.iter().take(most).map(|left| [left.order.clone(), left.reason.clone()]),
                );
            }
            if left.len() > most {
                page.line(format!("  ({} more; --json lists all)", left.len() - most));
            }
        }
    }
}

/// A key without a proposal is a comment, so that pasting it changes nothing.
fn as_toml(MissingKey { key, beside, meaning, proposal }: &MissingKey) -> String {
    let name = key.rsplit('.').next().unwrap_or(key);
    let line = match proposal {
        Some(sql) => format!("{name} = {}", crate::escape::json(sql).unwrap_or_default()),
        None if name == "on_undo" => format!("# {name} = [\"…\"]"),
        None => format!("# {name} = \"…\""),
    };
    let task = if proposal.is_some() { "Check" } else { "Write" };
    let dotted = match key.starts_with("shop.orders.") {
        true => format!("# Directly under [shop], its name is orders.{name}.\n"),
        false => String::new(),
    };
    format!("# {task} this, and put it beside {beside}. It is {meaning}.\n{dotted}{line}\n")
}
