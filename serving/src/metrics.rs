//! What is counted for each revision, from its deploy on.

use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Metrics {
    pub requests: u64,
    pub failures: u64,
    /// Requests that ended before they were queued, or that their clients abandoned.
    pub refusals: u64,
    pub missed_latency_target: u64,
    pub runs: u64,
    pub rows: u64,
    pub largest_run_rows: u64,
    pub run_time: Duration,
    /// These four are summed over requests, so a run counts once for each that is in it.
    pub queue_time: Duration,
    pub compute_time: Duration,
    pub success_time: Duration,
    pub failure_time: Duration,
    #[serde(skip)]
    pub last_answer: Option<Instant>,
}

impl Metrics {
    pub(crate) fn plus(&self, more: &Self) -> Self {
        self.combined(more, u64::saturating_add, Duration::saturating_add)
    }

    pub(crate) fn since(&self, before: &Self) -> Self {
        self.combined(before, u64::saturating_sub, Duration::saturating_sub)
    }

    fn combined(&self, other: &Self, count: fn(u64, u64) -> u64, time: fn(Duration, Duration) -> Duration) -> Self {
        Self {
            requests: count(self.requests, other.requests),
            failures: count(self.failures, other.failures),
            refusals: count(self.refusals, other.refusals),
            missed_latency_target: count(self.missed_latency_target, other.missed_latency_target),
            runs: count(self.runs, other.runs),
            rows: count(self.rows, other.rows),
            largest_run_rows: self.largest_run_rows.max(other.largest_run_rows),
            run_time: time(self.run_time, other.run_time),
            queue_time: time(self.queue_time, other.queue_time),
            compute_time: time(self.compute_time, other.compute_time),
            success_time: time(self.success_time, other.success_time),
            failure_time: time(self.failure_time, other.failure_time),
            last_answer: self.last_answer.max(other.last_answer),
        }
    }
}
