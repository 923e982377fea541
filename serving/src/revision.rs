use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use anser_base::{Code, EndpointId, Name, Result, Time, VersionId};
use anser_tensor::{
    Execution, Served, Signature, TensorSpec,
    frame::{Control, Slot},
};
use parking_lot::Mutex;

use crate::{
    Batching, Engine, Interface, Metrics, Options, Program, Resources, Tuning, admission::full, history::Counts,
    scratch::Findings,
};

/// How many times its usual size a batch may be, when its endpoint is behind.
const MAX_CATCH_UP: usize = 8;

/// Where a worker finds a version of a model, and how it runs it.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    pub folder: PathBuf,
    pub main_file: PathBuf,
    pub size_bytes: u64,
    pub execution: Execution,
    pub program: Option<Arc<Program>>,
}

impl Source {
    /// An estimate for a loaded model: its weights, some repacked, and the engine's own state.
    pub fn memory_bytes(&self) -> u64 {
        self.size_bytes + self.size_bytes / 4 + (1 << 20)
    }

    pub fn load(&self, slot: Slot) -> Control {
        Control::Load { slot, folder: self.folder.clone(), file: self.main_file.clone(), execution: self.execution }
    }
}

/// A version as an endpoint serves it, with the options of that time, and what all its replicas share.
#[derive(Debug)]
pub struct Revision {
    pub name: Name,
    pub model: Name,
    pub version: u32,
    pub signature: Signature,
    pub options: Options,
    pub deployed_at: Time,
    /// What each replica pays for by time, with the defaults filled in. Empty if only calls are paid for.
    pub resources: Resources,
    pub(crate) endpoint: EndpointId,
    pub(crate) version_id: VersionId,
    pub(crate) slot: Slot,
    pub(crate) source: Source,
    pub(crate) trial_findings: Findings,
    pub(crate) tuning: Option<Tuning>,
    /// Requests that have been admitted and have not ended.
    pub(crate) admitted: AtomicUsize,
    /// The most rows that the batcher puts in a run just now.
    pub(crate) row_cap: AtomicUsize,
    /// The engine's time for one request, when batches are full.
    pub(crate) request_nanos: AtomicU64,
    pub(crate) row_nanos: AtomicU64,
    /// Rows of large requests that have yet to be queued as pieces.
    pub(crate) unqueued_rows: AtomicU64,
    pub(crate) status: Mutex<Status>,
    /// That of the first replica.
    pub(crate) state: Arc<Mutex<State>>,
    /// The metrics as the history last saw them, and this gateway's part as the others last heard it.
    sampled: Mutex<Metrics>,
    reported: Mutex<Metrics>,
    /// What other gateways have counted.
    pub(crate) elsewhere: Mutex<Metrics>,
}

#[derive(Debug, Clone, Default)]
pub struct Status {
    pub ready_replicas: u32,
    /// Why the number of replicas last changed. Empty if it has not.
    pub scaling_reason: String,
    pub metrics: Metrics,
}

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum State {
    #[default]
    Loading,
    Ready,
    /// Not loaded until a request comes.
    Asleep,
    Failed(String),
}

/// What a revision is made from.
pub(crate) struct Blueprint {
    pub endpoint: EndpointId,
    pub name: Name,
    pub model: Name,
    pub version_id: VersionId,
    pub version: u32,
    pub source: Source,
    pub signature: Signature,
    pub options: Options,
    pub deployed_at: Time,
    pub resources: Resources,
    pub trial_findings: Findings,
    pub tuning: Option<Tuning>,
}

impl Revision {
    pub(crate) fn new(
        Blueprint {
            endpoint,
            name,
            model,
            version_id,
            version,
            source,
            signature,
            options,
            deployed_at,
            resources,
            trial_findings,
            tuning,
        }: Blueprint,
    ) -> Arc<Self> {
        static NEXT_SLOT: AtomicU64 = AtomicU64::new(1);
        let (slot, row_cap) = (Slot(NEXT_SLOT.fetch_add(1, Relaxed)), (options.max_batch_rows as usize).into());
        let (admitted, request_nanos, row_nanos, unqueued_rows, status, state, sampled, reported, elsewhere) =
            Default::default();
        Arc::new(Self {
            name,
            model,
            version_id,
            version,
            signature,
            options,
            deployed_at,
            endpoint,
            slot,
            source,
            resources,
            trial_findings,
            tuning,
            request_nanos,
            row_nanos,
            unqueued_rows,
            admitted,
            row_cap,
            status,
            state,
            sampled,
            reported,
            elsewhere,
        })
    }

    pub fn execution(&self) -> Execution {
        self.source.execution
    }

    pub(crate) fn findings(&self) -> &Findings {
        self.tuning.as_ref().map_or(&self.trial_findings, |tuning| &tuning.findings)
    }

    /// Why requests do not share runs, if they do not.
    pub fn unbatched_reason(&self) -> Option<&str> {
        self.unbatched_reason_given(self.findings())
    }

    pub(crate) fn unbatched_reason_given<'a>(&self, findings: &'a Findings) -> Option<&'a str> {
        match (self.options.batching, findings) {
            (_, Findings::Unbatchable(reason)) if self.interface() != Interface::Tensors => Some(reason),
            (Batching::Off, _) => Some("batching is set to off"),
            (Batching::Auto, Findings::Unbatchable(reason)) => Some(reason),
            (Batching::On, Findings::Unbatchable(reason))
                if self.signature.inputs.iter().any(TensorSpec::has_fixed_rows) =>
            {
                Some(reason)
            }
            (Batching::On, _) | (Batching::Auto, Findings::Independent(_)) => None,
        }
    }

    /// Its metrics are those of all gateways.
    pub fn status(&self) -> Status {
        let own = self.status.lock().clone();
        Status { metrics: own.metrics.plus(&self.elsewhere.lock()), ..own }
    }

    pub fn state(&self) -> State {
        if self.status.lock().ready_replicas > 0 { State::Ready } else { self.state.lock().clone() }
    }

    /// The most rows that go in one run just now.
    pub fn batch_size(&self) -> usize {
        if self.unbatched_reason().is_some() { 1 } else { self.row_cap.load(Relaxed) }
    }

    pub(crate) fn max_rows(&self) -> usize {
        let tuned = self.tuning.as_ref().and_then(|tuning| tuning.row_cap);
        tuned.unwrap_or(usize::MAX).min(self.options.max_batch_rows as usize)
    }

    /// The most rows for a run whose oldest request has `waited` so long. Far past the target, what helps most is
    /// to clear the queue, which larger runs do sooner. So a run may take about half of that wait.
    pub(crate) fn rows_after(&self, waited: Duration) -> usize {
        let times = (waited.as_millis() as usize / self.options.latency_target_ms as usize).clamp(1, MAX_CATCH_UP);
        (self.row_cap.load(Relaxed) * times).min(self.max_rows())
    }

    /// Refuses a request that would wait too long behind `requests` others, and `rows` more rows of theirs.
    pub(crate) fn check_wait(&self, requests: usize, rows: u64) -> Result<()> {
        let time = |each: &AtomicU64, count: u64| Duration::from_nanos(each.load(Relaxed).saturating_mul(count));
        let (work, limit) =
            (time(&self.request_nanos, requests as u64) + time(&self.row_nanos, rows), self.options.max_wait());
        let wait = if work > limit { work / self.status.lock().ready_replicas.max(1) } else { work };
        if wait > limit {
            let (wait, limit) = (wait.as_millis(), limit.as_millis());
            return Err(full(format!(
                "the endpoint is overloaded: the wait would be {wait} ms, and {limit} ms is allowed"
            )));
        }
        Ok(())
    }

    pub fn program(&self) -> Option<&Program> {
        self.source.program.as_deref()
    }

    pub fn engine(&self) -> Engine {
        self.program().map_or_else(|| Engine::of_plain(&self.source.main_file), |program| program.engine)
    }

    pub fn interface(&self) -> Interface {
        match self.program().map(|program| program.engine) {
            Some(Engine::Server) => Interface::Http,
            Some(Engine::OpenAi) => Interface::OpenAi,
            _ => Interface::Tensors,
        }
    }

    /// Refuses a call of another kind, and says how to call it.
    pub fn check_interface(&self, used: Interface) -> Result<()> {
        let name = &self.name;
        let how = match self.interface() {
            own if own == used => return Ok(()),
            Interface::Tensors => format!("takes tensors, as at /v2/models/{name}/infer"),
            Interface::Http => format!("is a server of your own, at /servers/{name}/"),
            Interface::OpenAi => "generates text, at /openai/v1/chat/completions and /openai/v1/completions".into(),
        };
        Err(Code::InvalidRequest.because(format!("the endpoint '{name}' {how}")))
    }

    /// The length of its vectors, if it serves an embedding model.
    pub fn embedding_width(&self) -> Result<usize> {
        let output = self.signature.max_tokens.and(self.signature.outputs.first());
        output.and_then(|output| (*output.wire_shape().last()?).try_into().ok()).ok_or_else(|| {
            let advice = "deploy a folder with a tokenizer.json";
            Code::InvalidRequest.because(format!("the endpoint '{}' serves no embedding model; {advice}", self.name))
        })
    }

    /// Those run under the leader alone.
    pub(crate) fn has_own_workers(&self) -> bool {
        !self.resources.is_empty() || self.program().is_some()
    }

    pub fn served(&self) -> Served<'_> {
        let (name, batched) = (self.name.as_str(), self.unbatched_reason().is_none());
        Served { name, version: self.version, signature: &self.signature, batched }
    }

    /// What has been counted since the last call.
    pub(crate) fn take_recent(&self) -> Counts {
        let mut sampled = self.sampled.lock();
        let before = std::mem::replace(&mut *sampled, self.status().metrics);
        Counts::between(&before, &sampled)
    }

    /// What this gateway has counted since the last call, if anything.
    pub(crate) fn take_unreported(&self) -> Option<Metrics> {
        let (mut reported, own) = (self.reported.lock(), self.status.lock().metrics);
        let before = std::mem::replace(&mut *reported, own);
        (own != before).then(|| own.since(&before))
    }

    /// Counts a request that has just ended.
    pub(crate) fn count(&self, started: Instant, answered: bool) {
        let now = Instant::now();
        let (latency, metrics) = (now - started, &mut self.status.lock().metrics);
        if answered {
            metrics.requests += 1;
            metrics.missed_latency_target += u64::from(latency > self.options.latency_target());
            metrics.success_time += latency;
            metrics.last_answer = Some(now);
        } else {
            metrics.failures += 1;
            metrics.failure_time += latency;
        }
    }
}
