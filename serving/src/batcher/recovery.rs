//! Deadlines, and what becomes of a worker's jobs when it is lost.

use std::time::{Duration, Instant};

use anser_base::{Code, Error};
use anser_tensor::frame::Slot;

use super::{Batcher, Ended, Flight, Phase, Resident, Work};
use crate::programs::for_callers;

/// How long requests are refused after a failed load, before one of them causes another try.
pub(crate) const RETRY_AFTER: Duration = Duration::from_secs(5);
/// A sweep looks at every job, so deadlines that are close together share one.
const MIN_SWEEP_INTERVAL: Duration = Duration::from_millis(5);
/// An abandoned job holds its place and its credit until a sweep finds it.
pub(super) const MAX_SWEEP_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) enum Loss {
    /// It died or broke the protocol, as described. Anything that it held may be to blame.
    Died(String),
    /// We ended it, as a command was overdue or it had nothing to hold.
    Stopped,
}

impl Batcher {
    /// Ends the jobs that are past their deadline, unloads what is idle, and returns whether the worker is hung.
    pub fn sweep(&mut self, now: Instant) -> bool {
        let (mut next, ended) = (None::<Instant>, &mut self.ended);
        let mut watch = |deadline| next = Some(next.map_or(deadline, |next| next.min(deadline)));
        for resident in self.residents.values_mut() {
            resident.queue.0.retain_mut(|job| job.is_wanted(now, ended));
            resident.queue.0.iter().for_each(|job| watch(job.deadline));
        }
        for flight in &mut self.flights {
            watch(flight.hung_at);
            if let Work::Run(jobs) = &mut flight.work {
                jobs.iter_mut()
                    .filter_map(|job| job.is_wanted(now, ended).then_some(job.deadline))
                    .for_each(&mut watch);
            }
        }
        let next = next.map(|next| next.clamp(now + MIN_SWEEP_INTERVAL, now + MAX_SWEEP_INTERVAL));
        self.next_deadline = next.into_iter().chain(self.unload_idle(now)).min();
        self.flights.iter().any(|flight| now >= flight.hung_at)
    }

    /// Prepares for a new worker. What was in flight is tried again, unless this is its second death.
    pub fn worker_lost(&mut self, loss: &Loss, now: Instant) {
        for Flight { slot, hung_at, work, .. } in std::mem::take(&mut self.flights) {
            let Some(resident) = self.residents.get_mut(&slot) else { continue };
            match (work, loss) {
                (Work::Load, Loss::Stopped) if now >= hung_at => {
                    resident.fail_to_load(
                        &format!("it took over {} s", self.limits.load_timeout.as_secs()),
                        now,
                        &mut self.ended,
                    );
                }
                (Work::Load, Loss::Died(how)) if std::mem::replace(&mut resident.suspect, true) => {
                    resident.fail_to_load(&format!("its worker died ({how})"), now, &mut self.ended);
                }
                (Work::Load | Work::Unload, _) => {}
                (Work::Run(jobs), Loss::Stopped) => resident.queue.put_back(jobs),
                (Work::Run(mut jobs), Loss::Died(how)) => {
                    for job in &mut jobs {
                        if job.suspect {
                            let message = format!("the worker died twice while it ran this request ({how})");
                            job.end(Err(Code::WorkerFailed.because(message)), &mut self.ended);
                        }
                        (job.suspect, job.alone) = (true, true);
                    }
                    resident.queue.put_back(jobs);
                }
            }
        }

        self.runnable.clear();
        self.to_unload.clear();
        self.to_load.clear();
        for (&slot, resident) in &mut self.residents {
            if !matches!(resident.phase, Phase::Failed { .. } | Phase::Asleep) {
                resident.enter(Phase::Unloaded);
                if resident.queue.0.is_empty() { self.to_load.push_back(slot) } else { self.to_load.push_front(slot) }
            }
        }
    }

    /// Has a replica loaded that is asleep, or that failed and has waited long enough.
    pub fn wake(&mut self, slot: Slot, now: Instant) {
        let due = |resident: &&mut Resident| match resident.phase {
            Phase::Failed { retry_at, .. } => now >= retry_at,
            ref other => *other == Phase::Asleep,
        };
        if let Some(resident) = self.residents.get_mut(&slot).filter(due) {
            if resident.phase == Phase::Asleep {
                resident.revision.status.lock().scaling_reason = "loaded again for a request".into();
            }
            resident.enter(Phase::Unloaded);
            self.to_load.push_front(slot);
        }
    }

    /// Fails everything that waits for a worker.
    pub fn worker_cannot_start(&mut self, error: &Error, now: Instant) {
        let awake = self.residents.values_mut().filter(|resident| resident.phase != Phase::Asleep);
        awake.for_each(|resident| resident.fail(error.clone(), now, &mut self.ended));
    }
}

impl Resident {
    pub(super) fn fail_to_load(&mut self, reason: &str, now: Instant, ended: &mut Vec<Ended>) {
        self.fail(Code::DeployFailed.because(format!("the model does not load in its worker: {reason}")), now, ended);
    }

    fn fail(&mut self, error: Error, now: Instant, ended: &mut Vec<Ended>) {
        self.on_loaded.take().map(|deploy| deploy.send(Err(error.clone())));
        let error = for_callers(error).retry_after(RETRY_AFTER);
        self.queue.0.drain(..).for_each(|mut job| job.end(Err(error.clone()), ended));
        self.enter(Phase::Failed { error, retry_at: now + RETRY_AFTER });
    }
}
