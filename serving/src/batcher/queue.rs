//! One replica's waiting jobs, and which of them run next.

use std::{collections::VecDeque, time::Instant};

use anser_tensor::{batch, frame::MAX_BATCH_REQUESTS};

use super::job::{Ended, Job};

/// Merging copies the inputs, so a batch stops growing here. One request may be larger.
pub(crate) const MAX_BATCH_BYTES: usize = 16 << 20;

#[derive(Default)]
pub(super) struct Queue(pub VecDeque<Job>);

impl Queue {
    /// The job that has waited longest, after dropping those that nobody waits for.
    pub fn oldest(&mut self, now: Instant, ended: &mut Vec<Ended>) -> Option<&Job> {
        while self.0.pop_front_if(|job| !job.is_wanted(now, ended)).is_some() {}
        self.0.front()
    }

    /// Takes the oldest job and, up to `row_cap` rows, the later ones of its shape. Since the oldest
    /// always goes, no shape starves. Without a cap every job runs alone.
    pub fn take_batch(&mut self, row_cap: Option<usize>, now: Instant, ended: &mut Vec<Ended>) -> Vec<Job> {
        let Some(first) = self.0.pop_front() else { return Vec::new() };
        let shareable_rows = |job: &Job| batch::rows(&job.inputs).filter(|_| !job.alone);
        let mut room = row_cap.zip(shareable_rows(&first)).map_or(0, |(cap, rows)| cap.saturating_sub(rows));
        let mut bytes = batch::size_in_bytes(&first.inputs);
        let mut jobs = Vec::with_capacity(1 + room.min(self.0.len()));
        jobs.push(first);

        let mut passed_over = Vec::new();
        while room > 0 && jobs.len() < MAX_BATCH_REQUESTS && passed_over.len() < MAX_BATCH_REQUESTS {
            let Some(mut job) = self.0.pop_front() else { break };
            if !job.is_wanted(now, ended) {
                continue;
            }
            let size = batch::size_in_bytes(&job.inputs);
            match shareable_rows(&job).filter(|&rows| rows <= room && bytes + size <= MAX_BATCH_BYTES) {
                Some(rows) if batch::compatible(&jobs[0].inputs, &job.inputs) => {
                    (room, bytes) = (room - rows, bytes + size);
                    jobs.push(job);
                }
                _ => passed_over.push(job),
            }
        }
        self.put_back(passed_over);
        jobs
    }

    /// Returns jobs to the front, in their order.
    pub fn put_back(&mut self, jobs: Vec<Job>) {
        jobs.into_iter().rev().for_each(|job| self.0.push_front(job));
    }
}
