//! The task that keeps one replica of a server running. It takes the messages of a worker's task, so scaling and
//! rollouts know no difference.

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use anser_base::{Error, Result};
use tokio::{
    sync::{mpsc, oneshot},
    time::{MissedTickBehavior, interval, sleep, sleep_until, timeout},
};

use super::Upstream;
use crate::{
    Server, State,
    batcher::{Arrival, RETRY_AFTER},
    host::{MIN_START_INTERVAL, Message, WORKER_FAILURES},
    link::Launcher,
    programs::{Launch, Running, for_callers},
};

const TICK: Duration = Duration::from_millis(250);
const HEALTH_INTERVAL: Duration = Duration::from_secs(5);
const HEALTH_TIMEOUT: Duration = Duration::from_secs(10);
const MAX_FAILED_CHECKS: u32 = 6;

struct Supervisor<'a> {
    launcher: &'a Launcher,
    launch: &'a Launch,
    server: &'a Server,
    replica: Arrival,
    messages: mpsc::UnboundedReceiver<Message>,
    waiting: Vec<oneshot::Sender<Result<Arc<Upstream>>>>,
    /// Absent until it is ready after a wake. A crash does not reset it, or one that keeps crashing would never sleep.
    last_used: Option<Instant>,
}

/// What a replica goes on to.
enum Next {
    Start,
    /// Until it is called.
    Sleep,
    /// It refuses calls for a while, and then sleeps.
    Fail(Error),
    End,
}

pub(crate) async fn supervise(launcher: Launcher, mut messages: mpsc::UnboundedReceiver<Message>) {
    let (Some(launch), Some(Message::Add(replica))) = (&launcher.program, messages.recv().await) else { return };
    let Some(server) = &launch.program.server else { return };
    let mut it =
        Supervisor { launcher: &launcher, launch, server, replica, messages, waiting: Vec::new(), last_used: None };
    let mut next = Next::Start;
    loop {
        next = match next {
            Next::Start => it.run().await,
            Next::Sleep => it.rest(None).await,
            Next::Fail(error) => it.rest(Some(error)).await,
            Next::End => return it.show(State::Asleep),
        };
    }
}

impl Supervisor<'_> {
    fn show(&self, state: State) {
        let Arrival { revision, state: shown, .. } = &self.replica;
        let (is_ready, ready) = (state == State::Ready, &mut revision.status.lock().ready_replicas);
        let was_ready = std::mem::replace(&mut *shown.lock(), state) == State::Ready;
        *ready = *ready + u32::from(is_ready) - u32::from(was_ready);
    }

    async fn run(&mut self) -> Next {
        self.show(State::Loading);
        let (earliest_restart, mut start) =
            (Instant::now() + MIN_START_INTERVAL, Box::pin(start(self.launcher, self.launch, self.server)));
        let (mut running, upstream) = loop {
            tokio::select! {
                started = &mut start => match started {
                    Ok(started) => break started,
                    Err(error) => return Next::Fail(error),
                },
                message = self.messages.recv() => match message {
                    Some(Message::Call(caller)) => {
                        self.waiting.retain(|other| !other.is_closed());
                        self.waiting.push(caller);
                    }
                    Some(Message::Restart) => return Next::Start,
                    Some(Message::Remove(_)) | None => return Next::End,
                    Some(_) => {}
                },
            }
        };
        self.show(State::Ready);
        self.replica.on_loaded.take().map(|deploy| deploy.send(Ok(())));
        let next = self.serve(&mut running, &upstream).await;
        self.show(if matches!(next, Next::Start) { State::Loading } else { State::Asleep });
        upstream.close();
        running.stop().await;
        sleep_until(earliest_restart.into()).await;
        next
    }

    async fn serve(&mut self, running: &mut Running, upstream: &Arc<Upstream>) -> Next {
        let last_used = self.last_used.get_or_insert_with(Instant::now);
        for caller in self.waiting.drain(..) {
            let _ = caller.send(Ok(Arc::clone(upstream)));
        }
        let (mut ticks, revision) = (interval(TICK), &self.replica.revision);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let mut sickness = std::pin::pin!(until_unhealthy(upstream, &self.server.health_path));
        let fault = loop {
            tokio::select! {
                message = self.messages.recv() => match message {
                    Some(Message::Call(caller)) => {
                        *last_used = Instant::now();
                        let _ = caller.send(Ok(Arc::clone(upstream)));
                    }
                    Some(Message::Restart) => return Next::Start,
                    Some(Message::Remove(_)) | None => return Next::End,
                    Some(_) => {}
                },
                _ = ticks.tick() => {
                    let (busy, status) = (upstream.take_busy_time(), &mut *revision.status.lock());
                    status.metrics.run_time += busy;
                    // Each call holds a clone.
                    if Arc::strong_count(upstream) > 1 || !busy.is_zero() {
                        *last_used = Instant::now();
                    } else if self.replica.may_sleep() && last_used.elapsed() >= revision.options.idle_timeout() {
                        status.scaling_reason = revision.options.reason_for_sleep();
                        return Next::Sleep;
                    }
                }
                ending = running.ended() => break ending,
                lack = &mut sickness => break lack,
            }
        };
        tracing::warn!(tenant = %self.launcher.tenant, "a server is replaced: {fault}");
        WORKER_FAILURES.fetch_add(1, Relaxed);
        self.launch.note(&format!("anser: a replica is replaced: {fault}\n"));
        Next::Start
    }

    async fn rest(&mut self, failure: Option<Error>) -> Next {
        if let Some(error) = &failure {
            self.replica.on_loaded.take().map(|deploy| deploy.send(Err(error.clone())));
        }
        let (failure, since) = (failure.map(|error| for_callers(error).retry_after(RETRY_AFTER)), Instant::now());
        self.show(failure.as_ref().map_or(State::Asleep, |error| State::Failed(error.message.clone())));
        self.last_used = None;
        loop {
            let refusal = || failure.as_ref().filter(|_| since.elapsed() < RETRY_AFTER);
            if let Some(error) = refusal() {
                self.waiting.drain(..).for_each(|caller| drop(caller.send(Err(error.clone()))));
            }
            match self.messages.recv().await {
                Some(Message::Call(caller)) => self.waiting.push(caller),
                Some(Message::Wake(_)) => {}
                Some(Message::Remove(_)) | None => return Next::End,
                Some(_) => continue,
            }
            if refusal().is_none() {
                self.replica.revision.status.lock().scaling_reason = "loaded again for a request".into();
                return Next::Start;
            }
        }
    }
}

async fn start(launcher: &Launcher, launch: &Launch, server: &Server) -> Result<(Running, Arc<Upstream>)> {
    let mut running = launch.start(launcher).await?;
    let upstream = Upstream::new(running.keeper(), server);
    match running.until_ready(launch.patience, || check(&upstream, &server.health_path)).await {
        Ok(()) => Ok((running, upstream)),
        Err(error) => {
            // Its GPU is free by the time anyone hears.
            running.stop().await;
            Err(error)
        }
    }
}

async fn check(upstream: &Upstream, path: &str) -> Result<(), String> {
    timeout(HEALTH_TIMEOUT, upstream.check_health(path)).await.map_err(|_| format!("{path} does not answer"))?
}

/// A server that is sending replies is alive, even if it is too busy for a check.
async fn until_unhealthy(upstream: &Upstream, path: &str) -> String {
    let mut failures = 0;
    loop {
        sleep(HEALTH_INTERVAL).await;
        let has_spoken = upstream.has_spoken.swap(false, Relaxed);
        match timeout(HEALTH_TIMEOUT, upstream.check_health(path)).await {
            Ok(Ok(())) => failures = 0,
            Err(_) if has_spoken => {}
            _ if failures + 1 < MAX_FAILED_CHECKS => failures += 1,
            outcome => return outcome.ok().and_then(Result::err).unwrap_or_else(|| format!("{path} does not answer")),
        }
    }
}
