//! The five reasons for a trip. No I/O.

use chrono::{DateTime, TimeDelta, Utc};

use super::arrivals::{self, OLD};
use super::census::Census;
use super::clock::Jump;
use super::evidence::zone_span;
use super::settings::{self, DueSettings};
use super::suspects;
use crate::duration::rough;
use crate::state::brakes::{Approval, Suspect};

/// Fewer due orders than this say nothing by having no lines.
pub(super) const FEWEST_WITHOUT_LINES: u64 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Reason {
    Unapproved,
    ClockJump,
    NoLines,
    TooMany,
    ArrivedOld,
}

/// What a look has found.
pub(super) struct Facts<'a> {
    pub now: DateTime<Utc>,
    /// For how long no sweep has run, if that is unusual.
    pub outage: Option<TimeDelta>,
    /// How many ticks this one stands for. Each may have `most_orders`.
    pub ticks: u64,
    /// `brake.orders`. Without it, the rules about approval and numbers do not apply.
    pub most_orders: Option<u64>,
    pub settings: &'a DueSettings,
    pub approval: Option<&'a Approval>,
    pub census: &'a Census,
    pub suspects: &'a [Suspect],
    pub jump: Option<Jump>,
    pub lines: LineCheck,
}

#[derive(Clone, Copy)]
pub(super) enum LineCheck {
    NotNeeded,
    Counted { without_lines: usize, of: usize },
    NoStockRows,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::Unapproved => "unapproved",
            Self::ClockJump => "clock_jump",
            Self::NoLines => "no_lines",
            Self::TooMany => "too_many",
            Self::ArrivedOld => "arrived_old",
        }
    }

    /// `job` is the flag that picks the job, with a space before it, or nothing.
    pub fn next_step(self, job: &str) -> String {
        let first = match self {
            Self::Unapproved | Self::TooMany => {
                "compare a new order's age in `lapsed explain NUMBER` with the shop's admin page, and if the config is wrong, correct it and reload the replicas"
            }
            Self::ClockJump => "see that the database's clock is right",
            Self::NoLines => {
                "let any restore finish, or else correct [shop.items] and reload the replicas"
            }
            Self::ArrivedOld => {
                "compare that order's age in `lapsed explain NUMBER` with the shop's admin page, and if they differ, correct shop.timezone and reload the replicas"
            }
        };
        format!(
            "{first}. Once that is settled, and `lapsed sweep --dry-run{job}` lists only orders that should close, approve with `lapsed resume{job}`"
        )
    }
}

impl Facts<'_> {
    /// Each reason that applies, with its cause in words. One that may explain the others is first.
    pub fn reasons(&self) -> Vec<(Reason, String)> {
        let all = [
            (Reason::Unapproved, self.unapproved()),
            (Reason::ClockJump, self.clock_jump()),
            (Reason::NoLines, self.no_lines()),
            (Reason::TooMany, self.too_many()),
            (Reason::ArrivedOld, self.arrived_old()),
        ];
        all.into_iter().filter_map(|(reason, cause)| Some((reason, cause?))).collect()
    }

    fn unapproved(&self) -> Option<String> {
        self.most_orders.filter(|_| self.census.all.due > 0)?;
        let Some(approval) = self.approval else {
            return Some(
                "this is the first sweep under the brake, which a person must approve".into(),
            );
        };
        let changes = settings::changes(&approval.settings, self.settings);
        (!changes.is_empty()).then(|| changes.join(", and "))
    }

    fn clock_jump(&self) -> Option<String> {
        let jump =
            self.jump.filter(|jump| self.approval.is_none_or(|approval| approval.at < jump.at))?;
        let rounded = TimeDelta::minutes((jump.by.num_seconds() + 30) / 60);
        Some(format!(
            "the database's clock has jumped forward by {}, so orders look that much older",
            rough(rounded)
        ))
    }

    fn no_lines(&self) -> Option<String> {
        match self.lines {
            LineCheck::Counted { without_lines, of } if without_lines * 2 > of => Some(format!(
                "{without_lines} of the {of} due orders that were looked at have no lines, as while a backup is restored"
            )),
            LineCheck::NoStockRows => {
                Some("the stock tables are empty, as while a backup is restored".into())
            }
            _ => None,
        }
    }

    fn too_many(&self) -> Option<String> {
        let (count, turned_up) = (self.census.unaccepted(), self.census.turned_up());
        let is_over = |most: &u64| count > most.saturating_mul(self.ticks) || turned_up > *most;
        let most = self.most_orders.filter(|most| is_over(most) && self.approval.is_some())?;
        let why = match self.outage {
            _ if self.unapproved().is_some() => "under these settings".into(),
            _ if self.census.has_new_limits => "the shop's own time limit has changed".into(),
            _ if turned_up * 2 > count => {
                "most were overdue as they turned up, as after a restore, an import or an undo"
                    .into()
            }
            Some(outage) => format!("the last sweep was {} before", rough(outage)),
            None => "a sale has ended, or payments are not being recorded".into(),
        };
        Some(format!("{count} are due at once, and brake.orders is {most} ({why})"))
    }

    fn arrived_old(&self) -> Option<String> {
        let suspects = suspects::convincing(self.suspects, self.now);
        let youngest = suspects.iter().min_by_key(|suspect| suspect.seen_at - suspect.placed_at)?;
        let age = youngest.seen_at - youngest.placed_at;
        let meaning = match age <= arrivals::LARGEST_OFFSET + OLD {
            true if self.outage.is_some() => format!(
                "so the zone is {} off, unless they came while no sweep ran and none has come since",
                zone_span(age)
            ),
            true => format!("so the zone is probably {} off", zone_span(age)),
            false => "which no zone explains, but a restore or an import would".into(),
        };
        Some(format!(
            "{} new orders, such as {}, were {} old or more when they appeared, {meaning}",
            suspects.len(),
            youngest.number,
            rough(age)
        ))
    }
}
