//! A workload's life, as a pure function of its row and of what is seen.
//!
//! ```text
//! queued -> starting -> running -> stopping -> succeeded, failed, cancelled or stopped
//!    ^--------------------------------'  (preempted, or to be retried)
//! ```

use std::{ops::Range, time::Duration};

use anser_base::{RunId, Time};
use sea_orm::{DeriveValueType, FromJsonQueryResult};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use crate::{Isolation, Kind, Phase, entity::status::Model as Row, node_id, placement::Placement};

/// Pulling a large image takes this long at the most.
const START_TIMEOUT: Duration = Duration::from_hours(1);
/// A run that is lost before its command starts costs no retry, this many times.
const FREE_RESTARTS: u32 = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum State {
    Queued,
    Starting,
    Running,
    /// It is not billed, and keeps its place until nothing is left of it.
    Stopping,
    Succeeded,
    Failed,
    Cancelled,
    Stopped,
}

impl State {
    pub const ACTIVE: [Self; 4] = [Self::Queued, Self::Starting, Self::Running, Self::Stopping];

    pub fn is_active(self) -> bool {
        Self::ACTIVE.contains(&self)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Cause {
    Exited,
    OutOfMemory,
    OutOfDisk,
    CannotStart,
    Lost,
    TimeLimit,
    NoCredit,
    Preempted,
    Idle,
    Cancelled,
    Operator,
}

/// Somebody's wish that it stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Stop {
    pub at: Time,
    pub cause: Cause,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Progress {
    pub queued_at: Time,
    pub attempts: u32,
    pub failures: u32,
    /// Billed for the attempts that are over.
    pub earlier_seconds: u64,
    /// Set from its placing until nothing is left of the attempt.
    pub run: Option<RunId>,
    pub placement: Placement,
    /// Of a distributed job's nodes after the first.
    pub further_placements: Vec<Placement>,
    pub placed_at: Time,
    pub started_at: Option<Time>,
    /// In any attempt, even one that was seen only after it had been told to stop.
    pub has_ever_run: bool,
    pub ending: Option<Ending>,
    /// The bytes of the log that are not this attempt's output.
    pub other_log_bytes: u64,
    /// Where this attempt begins in the log.
    pub log_start: u64,
}

impl Progress {
    /// Over all attempts.
    pub fn billed_seconds(&self, billed_until: i64) -> u64 {
        let start = self.started_at.filter(|_| self.run.is_some());
        self.earlier_seconds + start.map_or(0, |start| billed_until.abs_diff(start.timestamp()))
    }

    /// The run and the place of each node, while it has them.
    pub fn nodes(&self) -> impl Iterator<Item = (RunId, &Placement)> {
        let placements = (0..).zip([&self.placement].into_iter().chain(&self.further_placements));
        placements.filter_map(|(rank, placement)| Some((node_id(self.run?, rank), placement)))
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub at: Time,
    pub cause: Cause,
    pub exit_code: Option<i32>,
    pub detail: String,
}

impl Ending {
    pub fn new(at: Time, cause: Cause, detail: impl Into<String>) -> Self {
        Self { at, cause, exit_code: None, detail: detail.into() }
    }

    pub fn reason(&self) -> String {
        let reason = match self.cause {
            Cause::Exited if !self.detail.is_empty() => return self.detail.clone(),
            Cause::Exited => return format!("it exited with the code {}", self.exit_code.unwrap_or(-1)),
            Cause::OutOfMemory => "it ran out of memory",
            Cause::OutOfDisk => "it ran out of disk",
            Cause::CannotStart => "it could not start",
            Cause::Lost => "it was lost with its machine",
            Cause::TimeLimit => "it reached its time limit",
            Cause::NoCredit => "it cannot be paid for",
            Cause::Preempted => "it was preempted",
            Cause::Idle => "it was idle",
            Cause::Cancelled => "it was told to stop",
            Cause::Operator => "the operator stopped it",
        };
        if self.detail.is_empty() { reason.into() } else { format!("{reason}: {}", self.detail) }
    }
}

pub struct Facts<'a> {
    pub now: Time,
    /// When its machine was last heard from.
    pub heard_at: Time,
    /// Absent if the driver does not have the run.
    pub phase: Option<&'a Phase>,
    /// Whether the driver has had it.
    pub was_launched: bool,
    /// The reconciler's own reason to end it.
    pub verdict: Option<(Cause, String)>,
}

impl Row {
    pub fn isolation(&self) -> Isolation {
        self.demand.resources.isolation
    }

    pub fn place(&mut self, placements: Vec<Placement>, now: Time, log_bytes: u64) {
        let (progress, run) = (std::mem::take(&mut self.progress), Some(RunId::generate()));
        let (attempts, other_log_bytes) = (progress.attempts + 1, log_bytes);
        let mut placements = placements.into_iter();
        self.progress = Progress {
            attempts,
            run,
            placement: placements.next().unwrap_or_default(),
            further_placements: placements.collect(),
            log_start: log_bytes,
            placed_at: now,
            started_at: None,
            ending: None,
            other_log_bytes,
            ..progress
        };
        self.state = State::Starting;
    }

    /// For one that has a run. Returns the seconds to bill.
    pub fn advance(&mut self, Facts { now, heard_at, phase, was_launched, verdict }: Facts) -> Range<i64> {
        let (since, seen_alive) = match phase {
            Some(Phase::Running { since }) => (Some(*since), Some(heard_at)),
            Some(Phase::Ended(finish)) => finish.ran.unzip(),
            _ => (None, None),
        };
        self.progress.has_ever_run |= since.is_some();
        if let (State::Starting, Some(since)) = (self.state, since) {
            // Another machine's clock may be off.
            let since = since.max(self.progress.placed_at).min(now);
            (self.state, self.progress.started_at, self.billed_until) =
                (State::Running, Some(since), since.timestamp());
        }
        if let Some(ending) = &mut self.progress.ending {
            if let Some(Phase::Ended(finish)) = phase {
                ending.exit_code = ending.exit_code.or(finish.exit_code);
            }
            return 0..0;
        }
        self.progress.ending = self.ending(now, phase, was_launched, verdict);
        if self.progress.ending.is_some() {
            self.state = State::Stopping;
        }
        let (Some(started_at), Some(seen_alive)) = (self.progress.started_at, seen_alive) else { return 0..0 };
        let until = match &self.progress.ending {
            Some(ending) if ending.at < started_at && self.stop.is_some() => return 0..0,
            Some(ending) => ending.at.min(seen_alive).timestamp().max(started_at.timestamp() + 1),
            // Word of its end may be on its way.
            None => seen_alive.timestamp().min(now.timestamp() - 1),
        };
        let from = self.billed_until;
        self.billed_until = self.budget_ends_at().map_or(until, |end| until.min(end.timestamp())).max(from);
        from..self.billed_until
    }

    fn budget_ends_at(&self) -> Option<Time> {
        let left = self.demand.budget_seconds?.saturating_sub(self.progress.earlier_seconds);
        Some(self.progress.started_at? + Duration::from_secs(left))
    }

    fn ending(
        &self,
        now: Time,
        phase: Option<&Phase>,
        was_launched: bool,
        verdict: Option<(Cause, String)>,
    ) -> Option<Ending> {
        let by_itself = match phase {
            Some(Phase::Ended(finish)) => {
                let at = finish.ran.map_or(now, |(_, end)| end.min(now));
                Some(Ending { exit_code: finish.exit_code, ..Ending::new(at, finish.cause, &finish.detail) })
            }
            Some(Phase::Waiting(_)) if self.state == State::Running => Some(Ending::new(now, Cause::Lost, "")),
            None if was_launched || self.state == State::Running => Some(Ending::new(now, Cause::Lost, "")),
            _ => None,
        };
        let asked = self.stop.map(|stop| Ending::new(stop.at, stop.cause, ""));
        let limit = self.progress.started_at.zip(self.demand.time_limit_seconds);
        let late = match limit.map(|(start, seconds)| start + Duration::from_secs(seconds)) {
            Some(end) if end <= now => Some(Ending::new(now, Cause::TimeLimit, "")),
            _ if self.budget_ends_at().is_some_and(|end| end <= now) => {
                Some(Ending::new(now, Cause::TimeLimit, "its share of the sweep's budget is spent"))
            }
            _ if self.state == State::Starting && self.progress.placed_at + START_TIMEOUT <= now => {
                Some(Ending::new(now, Cause::CannotStart, "it took over an hour"))
            }
            _ => None,
        };
        let verdict = verdict.map(|(cause, detail)| Ending::new(now, cause, detail));
        // It may have ended, or run on, and its time could not be billed afterwards. Only a wish is certain.
        if phase == Some(&Phase::Unknown) && self.isolation() == Isolation::Vm {
            return asked;
        }
        [by_itself, asked, verdict, late].into_iter().flatten().min_by_key(|ending| ending.at)
    }

    /// Whether the attempt that is ending is followed by another.
    pub fn will_run_again(&self) -> bool {
        let (progress, Some(ending), None) = (&self.progress, &self.progress.ending, self.stop) else { return false };
        match ending.cause {
            Cause::Preempted => true,
            Cause::Lost if progress.started_at.is_none() => progress.attempts <= progress.failures + FREE_RESTARTS,
            Cause::Exited if ending.exit_code == Some(0) => false,
            Cause::Exited | Cause::OutOfMemory | Cause::Lost => progress.failures < self.demand.retries,
            _ => false,
        }
    }

    /// Once nothing is left of its run.
    pub fn conclude(&mut self, now: Time) {
        let (runs_again, progress) = (self.will_run_again(), &mut self.progress);
        if let (Some(_), Some(started_at)) = (progress.run.take(), progress.started_at) {
            progress.earlier_seconds += self.billed_until.abs_diff(started_at.timestamp());
        }
        let Some(ending) = &progress.ending else { return };
        self.state = match (self.kind, ending.cause) {
            _ if runs_again => {
                progress.failures += u32::from(ending.cause != Cause::Preempted && progress.started_at.is_some());
                progress.queued_at = now;
                State::Queued
            }
            (Kind::Workspace | Kind::Vm, Cause::Cancelled | Cause::Operator | Cause::Idle | Cause::NoCredit)
            | (Kind::Vm, Cause::Exited) => State::Stopped,
            (Kind::Job | Kind::Build, Cause::Exited) if ending.exit_code == Some(0) => State::Succeeded,
            (_, Cause::Cancelled | Cause::Operator | Cause::Preempted) => State::Cancelled,
            _ => State::Failed,
        };
    }
}
