//! A status, written for a person.

use chrono::TimeDelta;

use super::history::write_runs;
use super::status::{LockState, ReplicaState, Status};
use crate::brake::describe_orders;
use crate::commands::answer::{Answer, FEW_JOBS, Report, by_value, name_jobs, write_each};
use crate::commands::page::{Page, count};
use crate::duration::rough;
use crate::failure::Exit;
use crate::job::Backlog;
use crate::state::brakes::Trip;
use crate::state::pauses::BRAKE_TRIPPED;

impl Status {
    fn describe_lock(&self) -> String {
        let LockState { key, mode, holder, error, .. } = &self.lock;
        let state = match (holder, error) {
            (Some(holder), Some(error)) => format!("held by {holder}; {error}"),
            (Some(holder), None) => format!("held by {holder}"),
            (None, Some(error)) => format!("unreachable: {error}"),
            (None, None) => "free".into(),
        };
        format!("{key} ({mode}): {state}")
    }
}

impl Backlog {
    fn describe(&self) -> String {
        let mut parts = vec![count(self.due, "order")];
        if self.due > 0 {
            parts
                .push(format!("up to {} overdue", rough(TimeDelta::seconds(self.overdue_seconds))));
        }
        let kinds = [
            (self.kept_by_gate, "kept by the gate"),
            (self.unanswered_by_gate, "without an answer from the gate"),
            (self.left_by_closer, "left unpaid by the closer"),
            (self.unanswered_by_closer, "without an answer from the closer"),
            (self.failing, "failing"),
            (self.reopened, "more reopened and left open"),
            (self.in_grace, "more undone and in their grace"),
        ];
        parts.extend(kinds.iter().filter(|(n, _)| *n > 0).map(|(n, kind)| format!("{n} {kind}")));
        parts.join(", ")
    }
}

impl Report for Status {
    fn exit(&self) -> Exit {
        Exit::failed_unless(self.healthy)
    }

    fn write(&self, page: &mut Page) {
        let when = |instant: Option<_>| instant.map_or("none".into(), |instant| page.when(instant));
        let oldest =
            self.webhook.oldest.map(|at| format!(", the oldest from {}", page.distance(at)));
        let health = match (self.healthy, self.is_sweeping) {
            (true, true) => "a long sweep is under way".into(),
            (true, false) => "ticks are finishing".into(),
            (false, _) => {
                Vec::from_iter(self.problems.iter().map(|problem| in_short(problem))).join("; ")
            }
        };
        let health = ("Health", health);
        let warnings = self.warnings.iter().map(|warning| ("Warning", warning.clone()));
        let paused = match &self.paused {
            Some(pause) if pause.evidence().is_some() && self.brake.is_some() => {
                "by the brake".into()
            }
            pause => pause.as_ref().map_or("no".into(), |pause| page.pause(pause)),
        };
        page.facts(
            [health]
                .into_iter()
                .chain(warnings)
                .chain([
                    ("Paused", paused),
                    ("Lock", self.describe_lock()),
                    ("Last tick", when(self.last_tick)),
                    ("Next tick", when(self.next_tick)),
                    ("Due", self.backlog.describe()),
                    (
                        "Webhook",
                        format!("{} pending{}", self.webhook.pending, oldest.unwrap_or_default()),
                    ),
                ])
                .chain(self.owed.oldest.map(|at| {
                    let rows = count(self.owed.rows, "stock row");
                    ("Owed", format!("to {rows}, the oldest for a close {}", page.distance(at)))
                })),
        );
        if let Some(Trip { reason, since, orders, cause, next, .. }) = &self.brake {
            page.heading(format!("The brake tripped at {}", page.when(*since)));
            let orders = describe_orders(orders, *since);
            page.facts(
                [
                    ("  Reason", reason),
                    ("  Stopped", &orders),
                    ("  Likely cause", cause),
                    ("  Next", next),
                ]
                .map(|(label, text)| (label, text.clone())),
            );
        }
        page.heading(if self.replicas.is_empty() { "No replicas" } else { "Replicas" });
        let row = |ReplicaState { replica, .. }: &ReplicaState| {
            let gone = if replica.is_gone(self.now) { " (gone)" } else { "" };
            [replica.name.clone(), replica.version.clone(), page.distance(replica.seen_at) + gone]
        };
        let rows: Vec<_> = self.replicas.iter().map(row).collect();
        page.table(["NAME", "VERSION", "SEEN"], rows);
        write_runs(page, &self.runs);
    }

    /// Of many jobs it shows a line each, and then each problem once.
    fn write_many(answers: &[Answer<'_, Self>], page: &mut Page) {
        if answers.len() <= FEW_JOBS {
            return write_each(answers, page);
        }
        let unhealthy = answers.iter().filter(|answer| answer.exit() != Exit::Done).count();
        page.line(format!(
            "{} jobs, {unhealthy} with a problem. Add --job NAME for a job's details.",
            answers.len()
        ));
        page.table(
            ["JOB", "HEALTH", "LAST TICK", "BY", "DUE", "WEBHOOK"],
            answers.iter().map(overview_row),
        );
        let notes = answers
            .iter()
            .flat_map(|answer| notes(answer).into_iter().map(|note| (note, answer.job)));
        for (note, jobs) in by_value(notes) {
            page.heading(format!("{note} [{}]", name_jobs(&jobs, answers.len())));
        }
        let statuses = answers.iter().filter_map(|answer| Some((answer.report()?, answer.job)));
        let replicas = statuses.flat_map(|(status, job)| {
            let live = status.live_replicas();
            live.map(move |replica| ((&replica.name, &replica.version, &replica.instance), job))
        });
        let replicas = by_value(replicas);
        page.heading(if replicas.is_empty() { "No replicas" } else { "Replicas" });
        let row = |((name, version, _), jobs): ((&String, &String, _), Vec<_>)| {
            [name.clone(), version.clone(), jobs.len().to_string()]
        };
        page.table(["NAME", "VERSION", "JOBS"], replicas.into_iter().map(row));
    }
}

/// A trip's evidence has a paragraph of its own.
fn in_short(problem: &str) -> &str {
    if problem.starts_with(BRAKE_TRIPPED) {
        "the brake has tripped, and nothing closes"
    } else {
        problem
    }
}

fn overview_row(answer: &Answer<'_, Status>) -> [String; 6] {
    let Ok((status, page)) = &answer.result else {
        return [answer.job, "PROBLEM", "", "", "", ""].map(Into::into);
    };
    let health = match (status.healthy, &status.paused) {
        (false, _) => "PROBLEM",
        (true, Some(_)) => "paused",
        (true, None) => "ok",
    };
    let last_run = status.runs.iter().find(|run| Some(run.tick) == status.last_tick);
    [
        answer.job.into(),
        health.into(),
        status.last_tick.map_or("none".into(), |tick| page.distance(tick)),
        last_run.map(|run| run.replica.clone()).unwrap_or_default(),
        status.backlog.due.to_string(),
        status.webhook.pending.to_string(),
    ]
}

fn notes(answer: &Answer<'_, Status>) -> Vec<String> {
    let (status, page) = match &answer.result {
        Ok(answered) => answered,
        Err(failure) => return vec![format!("Problem: {failure}")],
    };
    let problems = status.problems.iter().map(|problem| format!("Problem: {problem}"));
    let warnings = status
        .warnings
        .iter()
        .chain(&status.lock.error)
        .map(|warning| format!("Warning: {warning}"));
    let pause = status
        .paused
        .iter()
        .filter(|pause| pause.evidence().is_none() || status.brake.is_none())
        .map(|pause| format!("Paused {}", page.pause(pause)));
    problems.chain(warnings).chain(pause).collect()
}
