//! Decides what one worker does next. It does no I/O and reads no clock.
//!
//! A replica has at most one batch in flight, and is sent the next as soon as that one is back. So
//! nothing waits while a replica is idle, and what queued during one run forms the next batch.
//! Replicas take turns for the worker's lanes.

mod cost;
mod job;
mod packing;
mod queue;
mod recovery;
#[cfg(test)]
mod tests;

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anser_base::{Code, Result};
use anser_tensor::{
    Signature, batch,
    frame::{self, BatchResult, FrameId, Outcome, Reply, Report, Slot},
};
pub(crate) use cost::run_budget;
use foldhash::HashMap;
pub(crate) use job::{Answer, Caller, Ended, Job};
pub use job::{Outputs, Timing};
use parking_lot::Mutex;
pub(crate) use queue::MAX_BATCH_BYTES;
pub(crate) use recovery::{Loss, RETRY_AFTER};
use tokio::sync::oneshot;

use self::{cost::CostCurve, queue::Queue};
use crate::{
    revision::{Revision, State},
    scratch::{self, Findings},
};

/// A run is hung once it outlasts its endpoint's timeout, but a short timeout must not cost a worker.
const MIN_HANG_TIME: Duration = Duration::from_secs(5);

pub(crate) struct Batcher {
    residents: HashMap<Slot, Resident>,
    /// Replicas that are loaded and idle and have jobs, in the order of their turns.
    runnable: VecDeque<Slot>,
    /// Replicas to load. Those that someone waits for come first.
    to_load: VecDeque<Slot>,
    to_unload: Vec<Slot>,
    /// The replica that last needed the worker, so that asking after every batch takes no search.
    awake: Option<Slot>,
    flights: Vec<Flight>,
    last_frame: u64,
    limits: WorkerLimits,
    /// Nothing expires, hangs or falls asleep before this.
    next_deadline: Option<Instant>,
    /// Jobs for the owner to bill and answer.
    pub ended: Vec<Ended>,
}

pub(crate) struct WorkerLimits {
    /// The worker needs one lane more, for loading and unloading.
    pub run_lanes: usize,
    pub load_timeout: Duration,
    /// What its loaded models may take up.
    pub memory_budget: u64,
}

/// A replica for the worker to hold.
pub(crate) struct Arrival {
    pub revision: Arc<Revision>,
    /// Where to show its state.
    pub state: Arc<Mutex<State>>,
    pub on_loaded: Option<oneshot::Sender<Result<()>>>,
    /// Whether it is its revision's first.
    pub is_first: bool,
}

impl Arrival {
    pub fn may_sleep(&self) -> bool {
        may_sleep(self.is_first, &self.revision)
    }
}

/// The autoscaler, not idleness, ends a further replica.
fn may_sleep(is_first: bool, revision: &Revision) -> bool {
    is_first && revision.options.min_replicas == 0
}

/// A replica, as this worker knows it.
struct Resident {
    revision: Arc<Revision>,
    state: Arc<Mutex<State>>,
    is_first: bool,
    phase: Phase,
    /// When it last became ready or finished a run.
    last_used: Instant,
    /// When its latest batch was sent.
    sent_at: Instant,
    queue: Queue,
    curve: CostCurve,
    last_request_nanos: u64,
    /// A deploy that waits for the first load.
    on_loaded: Option<oneshot::Sender<Result<()>>>,
    /// Set if a worker died while it loaded this replica.
    suspect: bool,
}

#[derive(Debug, PartialEq)]
enum Phase {
    /// Not loaded, and not to be until a job comes.
    Asleep,
    Unloaded,
    Loading,
    Idle,
    Runnable,
    Running,
    Failed {
        error: anser_base::Error,
        retry_at: Instant,
    },
}

impl Phase {
    fn is_loaded(&self) -> bool {
        matches!(self, Self::Idle | Self::Runnable | Self::Running)
    }
}

/// A command that the worker has not answered yet.
struct Flight {
    id: FrameId,
    slot: Slot,
    hung_at: Instant,
    work: Work,
}

enum Work {
    Load,
    Unload,
    Run(Vec<Job>),
}

/// The worker broke the protocol, and cannot be trusted further.
#[derive(Debug, PartialEq)]
pub(crate) struct Breach(pub &'static str);

impl Batcher {
    pub fn new(limits: WorkerLimits) -> Self {
        let (residents, runnable, to_load, to_unload, awake, flights, next_deadline, ended) = Default::default();
        Self { residents, runnable, to_load, to_unload, awake, flights, last_frame: 0, limits, next_deadline, ended }
    }

    pub fn add(&mut self, Arrival { revision, state, on_loaded, is_first }: Arrival, now: Instant) {
        let curve = match *revision.findings() {
            Findings::Independent(timings) => CostCurve::seeded(timings),
            Findings::Unbatchable(_) => CostCurve::default(),
        };
        let (slot, phase) = (revision.slot, Phase::Unloaded);
        let mut resident = Resident {
            revision,
            state,
            is_first,
            phase,
            last_used: now,
            sent_at: now,
            queue: Queue::default(),
            curve,
            last_request_nanos: u64::MAX,
            on_loaded,
            suspect: false,
        };
        resident.update_row_cap();
        if is_first {
            resident.revision.request_nanos.store(resident.revision.row_nanos.load(Relaxed), Relaxed);
        }
        self.residents.insert(slot, resident);
        self.to_load.push_back(slot);
    }

    pub fn remove(&mut self, slot: Slot) {
        let Some(mut old) = self.residents.remove(&slot) else { return };
        if old.phase.is_loaded() || old.phase == Phase::Loading {
            self.to_unload.push(slot);
        }
        old.enter(Phase::Asleep);
    }

    pub fn push(&mut self, slot: Slot, mut job: Job, now: Instant) {
        self.watch(job.deadline.min(now + recovery::MAX_SWEEP_INTERVAL));
        self.wake(slot, now);
        let Some(resident) = self.residents.get_mut(&slot) else { return };
        match &resident.phase {
            Phase::Failed { error, .. } => return job.end(Err(error.clone()), &mut self.ended),
            Phase::Unloaded if resident.queue.0.is_empty() => self.to_load.push_front(slot),
            Phase::Idle => {
                resident.phase = Phase::Runnable;
                self.runnable.push_back(slot);
            }
            _ => {}
        }
        resident.queue.0.push_back(job);
    }

    /// Whether a batch could start now that further requests could join.
    pub fn has_room(&self) -> bool {
        let open = |Resident { revision, queue, .. }: &Resident| {
            revision.unbatched_reason().is_none() && queue.0.len() < revision.row_cap.load(Relaxed)
        };
        let next = self.runnable.front().and_then(|slot| self.residents.get(slot));
        next.is_some_and(open) && self.batches().count() < self.limits.run_lanes
    }

    pub fn next_deadline(&self) -> Option<Instant> {
        self.next_deadline
    }

    /// Appends the frames of whatever can start now.
    pub fn dispatch(&mut self, now: Instant, out: &mut Vec<u8>) {
        if self.flights.iter().all(|flight| matches!(flight.work, Work::Run(_))) {
            self.dispatch_control(now, out);
        }
        for _ in 0..self.runnable.len() {
            if self.batches().count() >= self.limits.run_lanes {
                break;
            }
            if let Some(slot) = self.runnable.pop_front() {
                self.dispatch_run(slot, now, out);
            }
        }
    }

    fn dispatch_run(&mut self, slot: Slot, now: Instant, out: &mut Vec<u8>) {
        let suspect_in_flight = self.batches().any(|jobs| jobs[0].suspect);
        let Some(resident) = self.residents.get_mut(&slot) else { return };
        let waited = match resident.queue.oldest(now, &mut self.ended) {
            None => return resident.phase = Phase::Idle,
            // One at a time, so that the next death has one to blame.
            Some(job) if job.suspect && suspect_in_flight => return self.runnable.push_back(slot),
            Some(job) => now.saturating_duration_since(job.queued_at),
        };
        (resident.phase, resident.sent_at) = (Phase::Running, now);
        let revision = &resident.revision;
        let row_cap = revision.unbatched_reason().is_none().then(|| revision.rows_after(waited));
        let jobs = resident.queue.take_batch(row_cap, now, &mut self.ended);
        revision.status.lock().metrics.queue_time +=
            jobs.iter().map(|job| now.saturating_duration_since(job.queued_at)).sum::<Duration>();

        let hung_at = now + revision.options.timeout().max(MIN_HANG_TIME);
        frame::encode_run(FrameId(self.last_frame + 1), slot, jobs.iter().map(|job| &job.inputs[..]), out);
        self.launch(slot, hung_at, Work::Run(jobs));
    }

    fn batches(&self) -> impl Iterator<Item = &[Job]> {
        self.flights.iter().filter_map(|flight| if let Work::Run(jobs) = &flight.work { Some(&jobs[..]) } else { None })
    }

    fn launch(&mut self, slot: Slot, hung_at: Instant, work: Work) -> FrameId {
        self.last_frame += 1;
        self.watch(hung_at);
        self.flights.push(Flight { id: FrameId(self.last_frame), slot, hung_at, work });
        FrameId(self.last_frame)
    }

    fn watch(&mut self, deadline: Instant) {
        self.next_deadline = Some(self.next_deadline.map_or(deadline, |next| next.min(deadline)));
    }

    /// Takes a reply. After a breach the command is still in flight, for [`Self::worker_lost`] to deal with.
    pub fn receive(&mut self, id: FrameId, reply: Reply, now: Instant) -> Result<(), Breach> {
        let index = self.flights.iter().position(|flight| flight.id == id).ok_or(Breach("a reply to nothing"))?;
        let Some(resident) = self.residents.get_mut(&self.flights[index].slot) else {
            self.flights.swap_remove(index);
            return Ok(());
        };
        let mut sleeps_at = None;
        match (&mut self.flights[index].work, reply) {
            (Work::Run(jobs), Reply::Ran(mut result)) if answers(&result, jobs, &resident.revision.signature) => {
                if resident.revision.program().is_some() {
                    // A tenant's own code could claim anything.
                    result.engine_time = now.saturating_duration_since(resident.sent_at);
                }
                // It is billed, so a worker cannot claim more than a run may take.
                result.engine_time = result.engine_time.min(resident.revision.options.timeout().max(MIN_HANG_TIME));
                resident.finish_run(std::mem::take(jobs), result, now, &mut self.ended);
            }
            (Work::Load, Reply::Control(Report::Loaded(signature))) if signature == resident.revision.signature => {
                (resident.suspect, resident.last_used) = (false, now);
                sleeps_at = Some(resident.sleeps_at());
                resident.enter(Phase::Idle);
                resident.on_loaded.take().map(|deploy| deploy.send(Ok(())));
            }
            (Work::Load, Reply::Control(report)) => {
                resident.fail_to_load(&scratch::reason_in(report), now, &mut self.ended)
            }
            (Work::Unload, Reply::Control(_)) => {}
            _ => return Err(Breach("a reply that does not fit its command")),
        }
        let slot = self.flights.swap_remove(index).slot;
        if resident.phase == Phase::Idle && !resident.queue.0.is_empty() {
            resident.phase = Phase::Runnable;
            self.runnable.push_back(slot);
        }
        sleeps_at.inspect(|&time| self.watch(time));
        Ok(())
    }
}

/// Whether there is an outcome for each job, with outputs of the model's number and types.
fn answers(result: &BatchResult, jobs: &[Job], signature: &Signature) -> bool {
    let fits = |outcome: &Outcome| match outcome {
        Outcome::Answered { outputs, .. } => signature.allows(outputs),
        Outcome::Refused(_) => true,
        Outcome::NoRoom => jobs.len() > 1,
    };
    result.outcomes.len() == jobs.len() && result.outcomes.iter().all(fits)
}

impl Resident {
    /// Changes phase, and shows it in the endpoint's state.
    fn enter(&mut self, phase: Phase) {
        let ready = &mut self.revision.status.lock().ready_replicas;
        *ready = *ready + u32::from(phase.is_loaded()) - u32::from(self.phase.is_loaded());
        *self.state.lock() = match &phase {
            Phase::Asleep => State::Asleep,
            Phase::Unloaded | Phase::Loading => State::Loading,
            Phase::Idle | Phase::Runnable | Phase::Running => State::Ready,
            Phase::Failed { error, .. } => State::Failed(error.message.clone()),
        };
        self.phase = phase;
    }

    fn finish_run(&mut self, jobs: Vec<Job>, result: BatchResult, now: Instant, ended: &mut Vec<Ended>) {
        let rows = jobs.iter().map(|job| batch::rows(&job.inputs).unwrap_or(1)).sum();
        self.measure(rows, &result);
        let (mut again, worker) = (Vec::new(), now.saturating_duration_since(self.sent_at));
        let timing = Timing { queue: Duration::ZERO, worker, engine: result.engine_time };
        // Time is shared out by tokens where there are any, and else by rows.
        let weight = |job: &Job, outcome: &Outcome| match outcome {
            Outcome::Answered { tokens: tokens @ 1.., .. } => u128::from(*tokens),
            _ => batch::rows(&job.inputs).unwrap_or(1) as u128,
        };
        let whole: u128 = jobs.iter().zip(&result.outcomes).map(|(job, outcome)| weight(job, outcome)).sum();
        for (mut job, outcome) in jobs.into_iter().zip(result.outcomes) {
            let engine_time =
                Duration::from_nanos((result.engine_time.as_nanos() * weight(&job, &outcome) / whole) as u64);
            if job.is_wanted(now, ended) {
                match outcome {
                    Outcome::Answered { outputs, tokens } => {
                        let timing = Timing { queue: self.sent_at.saturating_duration_since(job.queued_at), ..timing };
                        job.end(Ok(Outputs { tensors: outputs, tokens: tokens.into(), engine_time, timing }), ended)
                    }
                    Outcome::Refused(reason) => job.end(Err(Code::InvalidRequest.because(reason)), ended),
                    Outcome::NoRoom => again.push(Job { alone: true, ..job }),
                }
            }
        }
        self.queue.put_back(again);
        (self.phase, self.last_used) = (Phase::Idle, now);
    }

    fn measure(&mut self, rows: usize, result: &BatchResult) {
        // A batch that failed, or was split, says nothing about what its size costs.
        if result.runs == 1 && !matches!(result.outcomes[..], [Outcome::Refused(_)]) {
            self.curve.observe(rows, result.engine_time);
            self.update_row_cap();
            self.update_request_time(rows, result);
        }
        let metrics = &mut self.revision.status.lock().metrics;
        metrics.runs += u64::from(result.runs);
        metrics.rows = metrics.rows.saturating_add(rows as u64);
        metrics.largest_run_rows = metrics.largest_run_rows.max(rows as u64);
        metrics.compute_time =
            metrics.compute_time.saturating_add(result.engine_time.saturating_mul(result.outcomes.len() as u32));
        metrics.run_time = metrics.run_time.saturating_add(result.engine_time);
    }

    /// It is the lower of the last two runs', so that one heavy request gets no others refused.
    fn update_request_time(&mut self, rows: usize, result: &BatchResult) {
        let at_best = self.revision.row_nanos.load(Relaxed).saturating_mul(rows as u64);
        let took = result.engine_time.as_nanos() as u64;
        let run = if self.revision.unbatched_reason().is_none() { took.min(at_best) } else { took };
        let new = run / result.outcomes.len() as u64;
        self.revision.request_nanos.store(new.min(std::mem::replace(&mut self.last_request_nanos, new)), Relaxed);
    }

    fn update_row_cap(&mut self) {
        let cap = self.curve.row_cap(self.revision.options.latency_target()).min(self.revision.max_rows());
        self.revision.row_cap.store(cap, Relaxed);
        self.revision.row_nanos.store((self.curve.best_row_time().unwrap_or(0.0) * 1e9) as u64, Relaxed);
    }
}
