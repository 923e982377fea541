use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Engine, Execution, Program};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Model {
    pub name: String,
    /// The highest version that still exists.
    pub latest_version: u32,
    pub version_count: u32,
    /// Of all its versions.
    pub size_bytes: u64,
    pub created_at: DateTime<Utc>,
}

/// An upload. It never changes, and its number is never used again.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ModelVersion {
    pub model: String,
    pub version: u32,
    pub engine: Engine,
    /// The path of the model or its handler, among the files. It is empty for a server that has none.
    pub main_file: String,
    /// Null unless the engine runs code.
    pub program: Option<Program>,
    pub files: Vec<ModelFile>,
    pub size_bytes: u64,
    /// Null until the version is first deployed, as only a worker reads a model.
    pub signature: Option<Signature>,
    /// Present if it was made from a job's output.
    pub lineage: Option<super::Lineage>,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct ModelFile {
    pub path: String,
    pub size_bytes: u64,
    pub sha256: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Signature {
    pub inputs: Vec<TensorSpec>,
    pub outputs: Vec<TensorSpec>,
    /// Whether the model lists no inputs, and takes those of any names and types.
    #[serde(default)]
    pub open_inputs: bool,
    /// The same for its outputs.
    #[serde(default)]
    pub open_outputs: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TensorSpec {
    pub name: String,
    #[schema(example = "FP32")]
    pub datatype: String,
    /// -1 is an axis of any length.
    pub shape: Vec<i64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Batching {
    /// Batch if the deploy finds that rows are independent.
    Auto,
    On,
    Off,
}

/// What an endpoint should serve. What is left out stays as it is, or on a new endpoint has its default.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Deployment {
    /// On a new endpoint, the default is the model of the endpoint's name.
    pub model: Option<String>,
    /// If `model` is given, the default is its latest version.
    pub version: Option<u32>,
    /// Makes the version a canary that answers this share of the requests, from 1 to 100. With no
    /// `model` or `version`, it changes the share of the candidate that there is.
    pub canary_percent: Option<u32>,
    /// The same for a shadow, which gets unbilled copies and whose answers are thrown away.
    pub shadow_percent: Option<u32>,
    /// The default is `auto`.
    pub batching: Option<Batching>,
    /// No batched run has more rows; a larger request is split. The default is 1024.
    pub max_batch_rows: Option<u32>,
    /// Batches are sized to answer within this. Missing it fails nothing. The default is 100.
    pub latency_target_ms: Option<u32>,
    /// A request that is not answered within this gets 504. The default is 60000.
    pub timeout_ms: Option<u32>,
    /// Requests that may wait or run at once, beyond which they get 429. The default is 2048.
    pub max_queue: Option<u32>,
    /// A request that would wait longer than this, or than the timeout, gets 429 at once. The default is 10000.
    pub max_wait_ms: Option<u32>,
    /// Up to 16. With the default of 0, an idle endpoint is unloaded.
    pub min_replicas: Option<u32>,
    /// Up to 16. The default is the server's threads for a model, but no more than 4 or fewer than the minimum.
    /// For an endpoint that asks for resources it is 1.
    pub max_replicas: Option<u32>,
    /// How long an endpoint with no minimum stays loaded without a request. The default is 300.
    pub idle_timeout_seconds: Option<u32>,
    /// Cores for each replica. An endpoint that asks for cores, memory or a GPU gets workers of its own, with 1 core
    /// and 2 GiB unless it says otherwise. For each of the three, 0 takes the request back.
    pub cpu: Option<f64>,
    pub memory_bytes: Option<u64>,
    /// Up to 1, or for an endpoint that runs code a whole number. The endpoint then runs on the GPU, or not at all.
    pub gpu: Option<f64>,
    /// The default is the first that the server offers.
    pub gpu_type: Option<String>,
    /// With `vm`, each replica is a worker of the endpoint's own in a virtual machine.
    pub isolation: Option<super::Isolation>,
    /// Up to 16, by which usage can be grouped. They are added to those that there are, and an empty one is removed.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

/// What each replica of an endpoint has.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Resources {
    pub cpu: f64,
    pub memory_bytes: u64,
    pub gpu: f64,
    pub gpu_type: Option<String>,
    pub isolation: super::Isolation,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum EndpointState {
    /// Its worker is starting. Requests wait.
    Loading,
    Ready,
    /// Scaled to zero. The next request waits for it to load.
    Idle,
    /// Its worker could not load it again. A later request retries.
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Endpoint {
    pub name: String,
    pub model: String,
    pub version: u32,
    pub engine: Engine,
    pub state: EndpointState,
    /// Why the state is `failed`.
    pub failure: Option<String>,
    pub signature: Signature,
    pub batching: Batching,
    /// Whether requests share runs.
    pub batched: bool,
    /// Why they do not.
    pub unbatched_reason: Option<String>,
    pub max_batch_rows: u32,
    pub latency_target_ms: u32,
    pub timeout_ms: u32,
    pub max_queue: u32,
    pub max_wait_ms: u32,
    pub min_replicas: u32,
    /// Null for the server's choice.
    pub max_replicas: Option<u32>,
    pub idle_timeout_seconds: u32,
    /// Null for an endpoint that pays only for its calls.
    pub resources: Option<Resources>,
    pub labels: BTreeMap<String, String>,
    pub execution: Execution,
    /// Null if the version has not been tuned for this hardware.
    pub tuned_at: Option<DateTime<Utc>>,
    pub ready_replicas: u32,
    /// The most rows that go in one run just now. 1 if requests do not share runs.
    pub batch_size: u32,
    /// Why the number of replicas last changed.
    pub scaling_reason: String,
    pub metrics: EndpointMetrics,
    /// A version that is being tried beside the one above.
    pub candidate: Option<Candidate>,
    /// What a rollback returns to, once there is no candidate.
    pub previous: Option<VersionName>,
    pub created_at: DateTime<Utc>,
    pub deployed_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct VersionName {
    pub model: String,
    pub version: u32,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum CandidateMode {
    Canary,
    Shadow,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Candidate {
    pub model: String,
    pub version: u32,
    pub mode: CandidateMode,
    /// Its share of the requests that name no version.
    pub percent: u32,
    pub state: EndpointState,
    pub failure: Option<String>,
    pub metrics: EndpointMetrics,
}

/// An endpoint's last hour, oldest first. An interval in which nothing happened has no point.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MetricSeries {
    pub interval_seconds: u64,
    pub items: Vec<MetricPoint>,
    /// Always null, as the series is one page.
    pub next: Option<String>,
}

/// What one version did in one interval. The newest is still filling.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MetricPoint {
    /// The start of the interval.
    pub time: DateTime<Utc>,
    pub version: u32,
    /// Answered.
    pub requests_per_second: f64,
    /// Failed, refused or abandoned.
    pub errors_per_second: f64,
    /// For each answered request. Each mean is null if there was nothing to average.
    pub mean_queue_ms: Option<f64>,
    pub mean_run_ms: Option<f64>,
    pub mean_batch_rows: Option<f64>,
}

/// Counted since the version was deployed, its options changed or the server started.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EndpointMetrics {
    /// Requests that were answered.
    pub requests: u64,
    /// Requests that were queued and got an error.
    pub failures: u64,
    /// Requests that were invalid, found the queue full or the credit spent, or were abandoned.
    pub refusals: u64,
    /// Answered requests that took longer than the latency target.
    pub missed_latency_target: u64,
    /// Times that the model ran.
    pub runs: u64,
    /// Rows that were sent to the model.
    pub rows: u64,
    pub largest_run_rows: u64,
    /// Summed over all requests.
    pub queue_seconds: f64,
    pub run_seconds: f64,
}
