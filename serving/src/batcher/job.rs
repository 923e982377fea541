use std::time::{Duration, Instant};

use anser_base::{Code, Result};
use anser_billing::Charge;
use anser_tensor::Tensor;
use tokio::sync::oneshot;

use crate::admission::Permit;

#[derive(Debug, Default, PartialEq)]
pub struct Outputs {
    /// One for each of the signature's.
    pub tensors: Vec<Tensor>,
    pub tokens: u64,
    /// The request's share of the runs that it was in.
    pub engine_time: Duration,
    pub timing: Timing,
}

/// Where a request's time went.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Timing {
    pub queue: Duration,
    /// From sending its batch to reading the reply.
    pub worker: Duration,
    /// The part of that in which the engine ran the whole batch.
    pub engine: Duration,
}

pub(crate) type Answer = Result<Outputs>;

/// A request, or one piece of a large one, on its way to a worker.
pub(crate) struct Job {
    pub inputs: Vec<Tensor>,
    pub queued_at: Instant,
    pub deadline: Instant,
    /// Taken when the job ends. A job can end before the run that it is in.
    pub caller: Option<Caller>,
    /// Set once sharing a run has gone wrong.
    pub alone: bool,
    /// Set if a worker died while it held this job.
    pub suspect: bool,
}

/// Whoever waits for a job.
pub(crate) struct Caller {
    pub reply: oneshot::Sender<Answer>,
    /// Keeps an abandoned job's memory counted until the job is dropped. Absent from a shadow's copy.
    pub permit: Option<Permit>,
    /// Absent from a piece, as its request is billed once all are back.
    pub charge: Option<Charge>,
}

/// A job that has ended, and whose caller does not know yet.
pub(crate) struct Ended {
    pub caller: Caller,
    pub answer: Answer,
}

impl Job {
    pub fn new(inputs: Vec<Tensor>, queued_at: Instant, deadline: Instant, caller: Caller) -> Self {
        Self { inputs, queued_at, deadline, caller: Some(caller), alone: false, suspect: false }
    }

    pub fn end(&mut self, answer: Answer, ended: &mut Vec<Ended>) {
        ended.extend(self.caller.take().map(|caller| Ended { caller, answer }));
    }

    /// Whether anyone still waits for an answer. A job past its deadline ends here.
    pub fn is_wanted(&mut self, now: Instant, ended: &mut Vec<Ended>) -> bool {
        if self.caller.as_ref().is_some_and(|caller| caller.reply.is_closed()) {
            self.caller = None;
        }
        if self.caller.is_some() && now >= self.deadline {
            self.end(Err(Code::DeadlineExceeded.because("the request was not answered within its timeout")), ended);
        }
        self.caller.is_some()
    }
}

impl Caller {
    pub fn answer(self, answer: Answer) {
        // The place and any refund are back before the caller hears, in case it calls again at once.
        drop((self.permit, self.charge));
        let _ = self.reply.send(answer);
    }
}
