//! One worker with a copy of an index, and the task that feeds it.

use std::{
    collections::VecDeque,
    convert::Infallible,
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anser_base::{Code, Database, Error, IndexId, Result};
use anser_billing::{Billing, Charge};
use anser_index::{
    Space,
    wire::{Command, Excess, LONGEST_SEARCH, Reply},
};
use anser_tensor::frame::{self, FrameId};
use bytes::Bytes;
use futures_util::FutureExt;
use parking_lot::Mutex;
use tokio::{
    runtime::Handle,
    sync::{mpsc, oneshot, watch},
};
use tokio_util::task::AbortOnDropHandle;

use super::vectors;
use crate::{
    Seat,
    host::WORKER_FAILURES,
    link::{Launcher, Link},
    scaling::Observation,
};

/// The rest wait here, where one that is abandoned costs nothing.
const MAX_SENT: usize = 64;
const LONGEST_SILENCE: Duration = LONGEST_SEARCH.saturating_add(Duration::from_secs(15));
const CHECK_INTERVAL: Duration = Duration::from_millis(250);
/// A scan of so few costs about as much as a search, and under steady writes there may never be none.
const FEW_UNLINKED: u64 = 1000;

/// Dropping it stops the worker.
pub(super) struct Replica {
    queue: Queue,
    pub status: Arc<Status>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Clone, PartialEq)]
pub(super) enum Phase {
    /// It needs no changes, as it has yet to read the database.
    Starting,
    Loading,
    /// It has every vector, but much of its graph is missing.
    Linking,
    Whole,
    Lost(Error),
}

pub(super) struct Status {
    pub phase: watch::Sender<Phase>,
    pub work: Mutex<Work>,
}

#[derive(Default)]
pub(super) struct Work {
    pub unlinked: u64,
    pub has_been_whole: bool,
    /// Since it was last taken. `busy` is in seconds.
    pub searches: Observation,
}

/// What it takes to start one.
pub(super) struct Supply {
    pub launcher: Launcher,
    pub billing: Arc<Billing>,
    pub database: Database,
    pub turn: Arc<tokio::sync::Mutex<()>>,
    pub index: IndexId,
    pub space: Space,
    pub not_before: Instant,
}

/// It needs no bound of its own: searches have been admitted, and changes are waited for.
#[derive(Clone)]
struct Queue(mpsc::UnboundedSender<Errand>);

/// What a search costs, and where its answer's memory counts.
pub(super) struct Ticket {
    pub charge: Charge,
    pub seat: Arc<Seat>,
}

struct Errand {
    command: Bytes,
    /// For a search.
    ticket: Option<Ticket>,
    queued_at: Instant,
    caller: oneshot::Sender<Result<(Bytes, Duration)>>,
}

impl Replica {
    pub fn start(supply: Supply, runtime: impl Future<Output = Handle> + Send + 'static) -> Self {
        let (sender, errands) = mpsc::unbounded_channel();
        let status = Arc::new(Status { phase: watch::Sender::new(Phase::Starting), work: Mutex::default() });
        let queue = Queue(sender);
        drop(queue.send(Command::Open(supply.space).encode(), None));
        let task = run(supply, queue.clone(), errands, Arc::clone(&status));
        let task = tokio::spawn(async move { _ = AbortOnDropHandle::new(runtime.await.spawn(task)).await });
        Self { queue, status, _task: AbortOnDropHandle::new(task) }
    }

    pub fn phase(&self) -> watch::Ref<'_, Phase> {
        self.status.phase.borrow()
    }

    /// Queues it at once, and the caller must hold the tenant's turn for that. The future ends when the worker has it,
    /// or is lost, in which case the next reads it from the database.
    pub fn change(&self, command: &Bytes) -> impl Future<Output = ()> + use<> {
        let needs_it = *self.phase() != Phase::Starting;
        futures_util::future::OptionFuture::from(needs_it.then(|| self.queue.send(command.clone(), None))).map(drop)
    }

    /// Also returns the time that the worker took.
    pub async fn search(&self, command: Bytes, ticket: Ticket) -> Result<(Bytes, Duration)> {
        if !self.phase().serves() {
            let mut phase = self.status.phase.subscribe();
            let ended = |phase: &Phase| !matches!(phase, Phase::Starting | Phase::Loading);
            if let Ok(Phase::Lost(error)) = Box::pin(phase.wait_for(ended)).await.map(|phase| phase.clone()) {
                return Err(error);
            }
        }
        self.queue.send(command, Some(ticket)).await
    }
}

impl Phase {
    pub fn serves(&self) -> bool {
        matches!(self, Self::Linking | Self::Whole)
    }
}

impl Queue {
    fn send(&self, command: Bytes, ticket: Option<Ticket>) -> impl Future<Output = Result<(Bytes, Duration)>> + use<> {
        let (caller, answer) = oneshot::channel();
        let _ = self.0.send(Errand { command, ticket, queued_at: Instant::now(), caller });
        answer.map(|answer| answer.unwrap_or_else(|_| Err(Code::WorkerFailed.because("the index's worker has ended"))))
    }
}

async fn run(supply: Supply, queue: Queue, errands: mpsc::UnboundedReceiver<Errand>, status: Arc<Status>) {
    tokio::time::sleep_until(supply.not_before.into()).await;
    let link = match supply.launcher.start().await {
        Ok(link) => link,
        Err(error) => return drop(status.phase.send_replace(Phase::Lost(error))),
    };
    status.phase.send_replace(Phase::Loading);
    let mut feeder = Feeder { link, errands, sent: VecDeque::new(), billing: &supply.billing, status: &status };
    let load_and_wait = async {
        load(&supply, &queue).await?;
        status.phase.send_replace(Phase::Linking);
        status.note_if_whole();
        std::future::pending::<Result<Infallible>>().await
    };
    let fault = tokio::select! {
        Err(error) = load_and_wait => return drop(status.phase.send_replace(Phase::Lost(error))),
        Err(fault) = feeder.feed(&queue) => fault,
    };
    // Before the callers hear, who then look for another.
    status
        .phase
        .send_replace(Phase::Lost(Code::WorkerFailed.because(format!("the index's worker has ended: {fault}"))));
    WORKER_FAILURES.fetch_add(1, Relaxed);
    // The replica may be dropped at any moment now, and this task with it.
    let (Feeder { link, .. }, tenant) = (feeder, supply.launcher.tenant);
    tokio::spawn(
        async move { tracing::warn!(%tenant, "an index's worker is replaced: {} ({fault})", link.stop().await) },
    );
}

/// Each page is read and queued within the tenant's turn, so it takes its place among the changes in the right order.
async fn load(Supply { launcher, database, turn, index, .. }: &Supply, queue: &Queue) -> Result<()> {
    let mut last_id = None;
    loop {
        let turn = turn.lock().await;
        let items = vectors::page_after(database, launcher.tenant, *index, last_id).await?;
        let Some(last) = items.last() else { return Ok(()) };
        last_id = Some(last.id.clone());
        let taken = queue.send(Command::Upsert(items).encode(), None);
        drop(turn);
        taken.await?;
    }
}

impl Status {
    fn note_if_whole(&self) {
        let is_linking = *self.phase.borrow() == Phase::Linking;
        if is_linking && self.work.lock().unlinked <= FEW_UNLINKED {
            self.work.lock().has_been_whole = true;
            self.phase.send_replace(Phase::Whole);
        }
    }
}

struct Feeder<'a> {
    link: Link,
    errands: mpsc::UnboundedReceiver<Errand>,
    sent: VecDeque<Errand>,
    billing: &'a Billing,
    status: &'a Status,
}

impl Feeder<'_> {
    /// Until the worker fails. Returns how.
    async fn feed(&mut self, queue: &Queue) -> Result<Infallible, String> {
        let (mut checks, mut heard_at) = (tokio::time::interval(CHECK_INTERVAL), Instant::now());
        checks.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
        loop {
            if self.sent.is_empty() {
                heard_at = Instant::now();
            }
            // Those that have come together go in one write.
            while self.has_room()
                && let Ok(errand) = self.errands.try_recv()
            {
                self.send(errand);
            }
            tokio::select! {
                biased;
                reply = self.link.receive() => {
                    self.answer(reply)?;
                    heard_at = Instant::now();
                }
                Some(errand) = self.errands.recv(), if self.has_room() => self.send(errand),
                _ = checks.tick() => {
                    if heard_at.elapsed() > LONGEST_SILENCE && !self.sent.is_empty() {
                        return Err("it has hung".into());
                    }
                    if self.sent.is_empty() && self.status.work.lock().unlinked > 0 {
                        drop(queue.send(Command::Report.encode(), None));
                    }
                }
            }
        }
    }

    fn has_room(&self) -> bool {
        self.sent.len() < MAX_SENT && !self.link.is_backed_up()
    }

    fn send(&mut self, mut errand: Errand) {
        if errand.ticket.is_some() && errand.caller.is_closed() {
            return;
        }
        let command = std::mem::take(&mut errand.command);
        frame::encode_for_index(FrameId(1), &mut self.link.outbox, |out| out.extend_from_slice(&command));
        self.sent.push_back(errand);
    }

    /// Takes the replies that have come, bills their searches with one write, and only then lets the answers go.
    fn answer(&mut self, first: std::io::Result<(FrameId, frame::Reply)>) -> Result<(), String> {
        let (mut next, mut answers, mut charges) = (Some(first), Vec::new(), Vec::new());
        while let Some(received) = next {
            let (frame::Reply::Index(reply), Some(errand)) =
                (received.map_err(|error| error.to_string())?.1, self.sent.pop_front())
            else {
                return Err("it has sent a senseless frame".into());
            };
            let Reply { unlinked, time, outcome } = Reply::decode(reply).map_err(|error| error.to_string())?;
            let (Errand { ticket, queued_at, caller, .. }, mut work) = (errand, self.status.work.lock());
            work.unlinked = unlinked;
            let mut outcome = outcome.map_err(refusal);
            if let Some(Ticket { mut charge, seat }) = ticket {
                outcome = outcome.and_then(|answer| seat.hold(answer.len()).map(|()| answer));
                work.searches.busy += time.as_secs_f64();
                work.searches.queue_time += queued_at.elapsed().saturating_sub(time);
                work.searches.requests += 1;
                charge.count(0, time);
                charges.extend((outcome.is_ok() && !caller.is_closed()).then_some(charge));
            }
            answers.push((caller, outcome.map(|answer| (answer, time))));
            next = (!self.sent.is_empty()).then(|| self.link.receive().now_or_never()).flatten();
        }
        self.status.note_if_whole();
        let billed = self.billing.record(charges);
        for (caller, answer) in answers {
            let _ = caller.send(billed.clone().and(answer));
        }
        Ok(())
    }
}

fn refusal(excess: Excess) -> Error {
    match excess {
        Excess::Size => {
            Code::InvalidRequest.because("the answer is over the server's limit; lower k, or split the batch")
        }
        Excess::Time => Code::DeadlineExceeded.because(format!("the batch took over {LONGEST_SEARCH:?}; split it")),
    }
}
