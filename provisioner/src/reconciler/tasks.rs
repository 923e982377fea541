//! Keeping each run's chores going, beside the reconciler's passes.

use std::{sync::Arc, time::Duration};

use anser_base::{Code, Error, Result, RunId};
use futures_util::FutureExt;
use tokio::time::Instant;
use tokio_util::task::AbortOnDropHandle;

use crate::{Phase, Provisioner, State, entity::status::Model as Row, node_id};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// Beyond the grace, how long a keeper has to end its command before the run is removed regardless.
const KILL_MARGIN: Duration = Duration::from_secs(5);

/// One chore. It is tried again for as long as what it needs is unavailable, and dropping it cuts it short.
#[derive(Default)]
pub struct Task<T> {
    handle: Option<AbortOnDropHandle<Result<T>>>,
    outcome: Option<Result<T>>,
}

impl<T: Send + 'static> Task<T> {
    pub fn collect(&mut self) {
        if let Some(joined) = self.handle.as_mut().and_then(FutureExt::now_or_never) {
            (self.handle, self.outcome) = (None, Some(joined.unwrap_or_else(|panic| Err(Error::internal(panic)))));
        }
    }

    pub fn outcome(&self) -> Option<&Result<T>> {
        self.outcome.as_ref()
    }

    fn is_new(&self) -> bool {
        self.handle.is_none() && self.outcome.is_none()
    }

    /// Starts it unless it has been. Its end wakes the reconciler.
    pub fn ensure<F>(&mut self, provisioner: &Arc<Provisioner>, chore: impl Fn(Arc<Provisioner>) -> F + Send + 'static)
    where
        F: Future<Output = Result<T>> + Send,
    {
        self.start(provisioner, true, chore);
    }

    pub fn ensure_quietly<F>(
        &mut self,
        provisioner: &Arc<Provisioner>,
        chore: impl Fn(Arc<Provisioner>) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<T>> + Send,
    {
        self.start(provisioner, false, chore);
    }

    fn start<F>(
        &mut self,
        provisioner: &Arc<Provisioner>,
        wakes: bool,
        chore: impl Fn(Arc<Provisioner>) -> F + Send + 'static,
    ) where
        F: Future<Output = Result<T>> + Send,
    {
        if !self.is_new() {
            return;
        }
        let (provisioner, mut pause) = (Arc::clone(provisioner), FIRST_PAUSE);
        self.handle = Some(AbortOnDropHandle::new(tokio::spawn(async move {
            loop {
                match chore(Arc::clone(&provisioner)).await {
                    Err(error) if error.code == Code::Unavailable => tokio::time::sleep(pause).await,
                    outcome => return (outcome, wakes.then(|| provisioner.wanted.notify_one())).0,
                }
                pause = LONGEST_PAUSE.min(2 * pause);
            }
        })));
    }
}

#[derive(Default)]
pub struct Tasks {
    pub launch: Task<()>,
    log: Task<()>,
    pub idleness: Task<()>,
    terminate: Task<()>,
    stopping_since: Option<Instant>,
    pub finish: Task<u64>,
}

impl Tasks {
    pub fn collect(&mut self) {
        [&mut self.launch, &mut self.log, &mut self.idleness].into_iter().for_each(Task::collect);
        self.finish.collect();
    }

    /// While its machine is silent. A stop that was asked for gets its whole grace afterwards.
    pub fn hold(&mut self) {
        (self.stopping_since, self.terminate) = Default::default();
    }

    /// `phases` has one for each node.
    pub fn keep_up(&mut self, provisioner: &Arc<Provisioner>, row: &Row, run: RunId, phases: &[Option<&Phase>]) {
        let ranks = |is_so: fn(&Phase) -> bool| -> Vec<u32> {
            (0..).zip(phases).filter(|(_, phase)| phase.is_some_and(is_so)).map(|(rank, _)| rank).collect()
        };
        let (&Row { id, tenant_id: tenant, .. }, running) = (row, ranks(|it| matches!(it, Phase::Running { .. })));
        let is_running = !running.is_empty();
        let isolation = row.isolation();
        let with_row = || {
            let row = Arc::new(row.clone());
            move || Arc::clone(&row)
        };
        // A log can break off, and a removal must hold in the end.
        if self.log.outcome().is_some()
            && is_running
            && provisioner.log_length(tenant, id) < provisioner.settings.log_bytes
        {
            self.log = Task::default();
        }
        if matches!(self.finish.outcome(), Some(Err(_))) {
            self.finish = Task::default();
        }
        if row.state == State::Stopping {
            self.launch = Task::default();
            if self.stopping_since.is_none() {
                // It has counted on fewer of the log's bytes being others'.
                (self.stopping_since, self.log) = (Some(Instant::now()), Task::default());
            }
        }
        let has_grace =
            self.stopping_since.is_some_and(|time| time.elapsed() < provisioner.settings.stop_grace + KILL_MARGIN);
        if super::is_launching(row, phases) {
            let row = with_row();
            self.launch.ensure(provisioner, move |it| {
                let row = row();
                async move { it.launch(&row, run).await }
            });
        }
        match row.state {
            State::Starting => return,
            State::Stopping if is_running && has_grace => self.terminate.ensure_quietly(provisioner, move |it| {
                let nodes: Vec<_> = running.iter().map(|&rank| node_id(run, rank)).collect();
                async move { it.terminate(isolation, &nodes).await }
            }),
            // Its output would be lost if it turned out to have ended.
            State::Stopping if phases.contains(&Some(&Phase::Unknown)) && has_grace => return,
            State::Stopping => {
                let ended = ranks(|it| matches!(it, Phase::Ended(finish) if finish.ran.is_some()));
                let row = with_row();
                (self.log, self.terminate) = Default::default();
                self.finish.ensure(provisioner, move |it| {
                    let (row, ended) = (row(), ended.clone());
                    async move { it.finish(&row, run, &ended).await }
                });
                return;
            }
            _ => {}
        }
        if self.log.is_new() {
            let row = with_row();
            self.log.ensure_quietly(provisioner, move |it| {
                let row = row();
                async move { it.copy_log(&row, run).await }
            });
        }
        if let Some(timeout) = row.demand.idle_timeout_seconds.map(Duration::from_secs) {
            self.idleness.ensure(provisioner, move |it| async move {
                it.await_idleness(id, isolation, run, timeout).map(Ok).await
            });
        }
    }
}
