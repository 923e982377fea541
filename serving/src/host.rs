//! The task that keeps one worker running, and feeds it what its batcher decides.

use std::{
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anser_base::{Code, Result};
use anser_billing::Billing;
use anser_tensor::frame::Slot;
use tokio::sync::{mpsc, oneshot};

use crate::{
    batcher::{Arrival, Batcher, Ended, Job, Loss},
    link::{Launcher, Link},
    programs::for_callers,
    servers::{self, Upstream},
};

/// Keeps a model that kills its worker again and again from taking a whole core with restarts.
pub(crate) const MIN_START_INTERVAL: Duration = Duration::from_millis(250);
/// The longest that a batch is held back for requests that keep arriving without a pause.
const MAX_GATHER_TIME: Duration = Duration::from_millis(5);

/// Workers of this process that have died or hung.
pub(crate) static WORKER_FAILURES: AtomicU64 = AtomicU64::new(0);

#[expect(clippy::large_enum_variant, reason = "nearly every message is a job, which a box would cost an allocation")]
pub(crate) enum Message {
    Job(Slot, Job),
    /// For a server: asks for the way to it, once it is ready.
    Call(oneshot::Sender<Result<Arc<Upstream>>>),
    Add(Arrival),
    Wake(Slot),
    Remove(Slot),
    /// Stops the worker. Another is started if one is needed and may be.
    Restart,
}

/// The task's address. It needs no bound of its own, as every job sent to it has been admitted.
#[derive(Clone)]
pub(crate) struct Host(mpsc::UnboundedSender<Message>);

impl Host {
    /// Also returns the task, for the caller to spawn. That ends once it holds nothing and has no address.
    pub fn new(launcher: Launcher, batcher: Batcher, billing: Arc<Billing>) -> (Self, impl Future<Output = ()>) {
        let (mailbox, messages) = mpsc::unbounded_channel();
        let task = async move {
            match launcher.program.as_ref().is_some_and(|launch| launch.program.server.is_some()) {
                true => Box::pin(servers::supervise(launcher, messages)).await,
                false => Task { launcher, batcher, billing, messages, must_restart: false }.run().await,
            }
        };
        (Self(mailbox), task)
    }

    /// For a route that has no worker here.
    pub fn nowhere() -> Self {
        Self(mpsc::unbounded_channel().0)
    }

    pub fn send(&self, message: Message) {
        // If the task is gone the message is dropped, and with it the sender that its caller waits on.
        let _ = self.0.send(message);
    }
}

struct Task {
    launcher: Launcher,
    batcher: Batcher,
    billing: Arc<Billing>,
    messages: mpsc::UnboundedReceiver<Message>,
    must_restart: bool,
}

impl Task {
    async fn run(mut self) {
        let mut next_start = Instant::now();
        loop {
            self.answer_callers();
            if !self.batcher.needs_worker() {
                let Some(message) = self.messages.recv().await else { return };
                self.take(message, Instant::now());
                continue;
            }
            tokio::time::sleep_until(next_start.into()).await;
            next_start = Instant::now() + MIN_START_INTERVAL;
            match self.start().await {
                Some(Ok(link)) => {
                    let loss = self.serve(link).await;
                    self.batcher.worker_lost(&loss, Instant::now());
                }
                Some(Err(error)) => self.batcher.worker_cannot_start(&error, Instant::now()),
                None => {}
            }
        }
    }

    /// A pod or an image can take minutes, so deadlines are kept meanwhile. `None` if nothing needs it any more.
    async fn start(&mut self) -> Option<Result<Link>> {
        let launcher = self.launcher.clone();
        let mut start = std::pin::pin!(launcher.start());
        while self.batcher.needs_worker() {
            let deadline = self.batcher.next_deadline();
            tokio::select! {
                biased;
                link = &mut start => return Some(link),
                () = tokio::time::sleep_until(deadline.unwrap_or_else(Instant::now).into()), if deadline.is_some() => {
                    self.batcher.sweep(Instant::now());
                }
                Some(message) = self.messages.recv() => self.take(message, Instant::now()),
            }
            self.answer_callers();
        }
        None
    }

    /// Feeds one worker until it is lost or has nothing left to hold.
    async fn serve(&mut self, mut link: Link) -> Loss {
        let tenant = self.launcher.tenant;
        self.must_restart = false;
        let mut alarm = std::pin::pin!(tokio::time::sleep_until(Instant::now().into()));
        let fault = loop {
            self.answer_callers();
            let now = self.gather().await;
            if !self.batcher.needs_worker() || self.must_restart {
                link.stop().await;
                return Loss::Stopped;
            }
            self.batcher.dispatch(now, &mut link.outbox);
            self.answer_callers();
            let deadline = self.batcher.next_deadline().map(Into::into);
            if let Some(deadline) = deadline.filter(|&deadline| deadline != alarm.deadline()) {
                alarm.as_mut().reset(deadline);
            }
            tokio::select! {
                biased;
                () = &mut alarm, if deadline.is_some() => {
                    if self.batcher.sweep(Instant::now()) {
                        tracing::warn!(%tenant, "a hung worker is replaced");
                        WORKER_FAILURES.fetch_add(1, Relaxed);
                        self.note("it has hung");
                        self.answer_callers();
                        link.stop().await;
                        return Loss::Stopped;
                    }
                }
                reply = link.receive() => match reply.map(|(id, reply)| self.batcher.receive(id, reply, Instant::now())) {
                    Ok(Ok(())) => {}
                    Ok(Err(breach)) => break breach.0.to_owned(),
                    Err(error) => break error.to_string(),
                },
                Some(message) = self.messages.recv() => self.take(message, Instant::now()),
            }
        };
        let exit = for_callers(Code::WorkerFailed.because(link.stop().await)).message;
        self.note(exit.trim_end_matches("; see the endpoint's log"));
        tracing::warn!(%tenant, "a worker is replaced: {exit} ({fault})");
        WORKER_FAILURES.fetch_add(1, Relaxed);
        Loss::Died(exit)
    }

    fn note(&self, fault: &str) {
        self.launcher
            .program
            .iter()
            .for_each(|launch| launch.note(&format!("anser: a replica is replaced: {fault}\n")));
    }

    /// Takes the messages that have come, and returns the time.
    ///
    /// A run has a fixed cost, so while a batch has room this thread first reads the requests that
    /// have reached it already. It sets no timer: a turn that brings no request ends the wait.
    async fn gather(&mut self) -> Instant {
        let started = Instant::now();
        self.take_waiting(started);
        let mut now = started;
        while self.batcher.has_room() && now - started < MAX_GATHER_TIME {
            tokio::task::yield_now().await;
            now = Instant::now();
            if self.take_waiting(now) == 0 {
                break;
            }
        }
        now
    }

    fn take_waiting(&mut self, now: Instant) -> usize {
        let mut taken = 0;
        while let Ok(message) = self.messages.try_recv() {
            self.take(message, now);
            taken += 1;
        }
        taken
    }

    fn take(&mut self, message: Message, now: Instant) {
        match message {
            Message::Job(slot, job) => self.batcher.push(slot, job, now),
            Message::Call(_) => {}
            Message::Add(arrival) => self.batcher.add(arrival, now),
            Message::Wake(slot) => self.batcher.wake(slot, now),
            Message::Remove(slot) => self.batcher.remove(slot),
            Message::Restart => self.must_restart = true,
        }
    }

    /// Bills the answered jobs with one write to the journal, and only then lets their answers go.
    fn answer_callers(&mut self) {
        let ended = &mut self.batcher.ended;
        if ended.is_empty() {
            return;
        }
        let mut charges = Vec::with_capacity(ended.len());
        for Ended { caller, answer } in ended.iter_mut() {
            if let (Ok(outputs), Some(permit)) = (&*answer, &caller.permit) {
                caller.charge.iter_mut().for_each(|charge| charge.count(outputs.tokens, outputs.engine_time));
                match permit.accept(&outputs.tensors) {
                    Ok(()) => charges.extend(caller.charge.take()),
                    Err(refusal) => *answer = Err(refusal),
                }
            }
        }
        let billed = self.billing.record(charges);
        for Ended { caller, answer } in ended.drain(..) {
            caller.answer(answer.and_then(|outputs| billed.clone().map(|()| outputs)));
        }
    }
}
