use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// What a job or a workspace runs on, and with.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    /// Cores. The default is 1.
    pub cpu: Option<f64>,
    /// The default is 2 GiB.
    pub memory_bytes: Option<u64>,
    /// A fraction of one GPU, or a whole number of them.
    pub gpu: Option<f64>,
    /// The default is the first that the server offers.
    pub gpu_type: Option<String>,
    /// The default is the server's.
    pub isolation: Option<Isolation>,
    /// For the working folder, the output and `/tmp` together. The default is 10 GiB.
    pub scratch_bytes: Option<u64>,
    /// An OCI image. With neither this nor `environment`, it is the server's default.
    pub image: Option<String>,
    /// The secret that holds `USER:PASSWORD` for the image's registry.
    pub image_secret: Option<String>,
    pub environment: Option<String>,
    pub variables: BTreeMap<String, String>,
    /// Further variables, each with the name of the secret that holds its value.
    pub secrets: BTreeMap<String, String>,
    pub volumes: Vec<Mount>,
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Isolation {
    /// It shares its host's kernel.
    Container,
    /// It has a kernel of its own, and whole GPUs.
    Vm,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Mount {
    pub volume: String,
    /// The default is `/volumes/NAME`.
    pub path: Option<String>,
    #[serde(default)]
    pub read_only: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewJob {
    /// The default is made up.
    pub name: Option<String>,
    /// A program and its arguments. No shell reads them.
    pub command: Vec<String>,
    /// The SHA-256 of an uploaded archive, which is unpacked into the working folder.
    pub archive: Option<String>,
    pub setup: Setup,
    /// For each attempt.
    pub time_limit_seconds: Option<u64>,
    /// Further attempts after a failure. The default is 0, or 3 with several nodes.
    pub retries: Option<u32>,
    /// From -100 to 100. It orders the tenant's own jobs.
    pub priority: i32,
    /// It costs less, and goes back to the queue when a workload that is not needs its place.
    pub preemptible: bool,
    /// Makes it a distributed job, of which each node has the resources in `setup`.
    pub nodes: Option<u32>,
    /// The size of `$ANSER_CHECKPOINT`, which all its nodes and attempts share. The default is none, or with `nodes` 10 GiB.
    pub checkpoint_bytes: Option<u64>,
    /// For each metric, a regular expression whose one group is its value in a line of the log.
    pub metric_patterns: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewWorkspace {
    pub name: String,
    pub setup: Setup,
    /// The default is 10 GiB.
    pub home_bytes: Option<u64>,
    /// The default is an hour, and 0 is never.
    pub idle_timeout_seconds: Option<u64>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkloadKind {
    Job,
    Workspace,
    /// Of an environment.
    Build,
    Vm,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum WorkloadState {
    Queued,
    Starting,
    Running,
    /// It was running, and its machine does not answer. It keeps its resources, and is billed until it was last seen.
    Unknown,
    /// It is no longer billed, and still holds its resources.
    Stopping,
    Succeeded,
    Failed,
    Cancelled,
    /// A workspace or a VM, which can be started again.
    Stopped,
}

impl WorkloadState {
    pub fn has_ended(self) -> bool {
        !matches!(self, Self::Queued | Self::Starting | Self::Running | Self::Unknown | Self::Stopping)
    }
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Workload {
    pub id: String,
    pub tenant: String,
    pub kind: WorkloadKind,
    pub name: String,
    pub state: WorkloadState,
    /// What it waits for, or why it ended, for people.
    pub reason: Option<String>,
    /// Why its last attempt ended: `exited`, `out_of_memory`, `out_of_disk`, `cannot_start`, `lost`, `time_limit`,
    /// `no_credit`, `preempted`, `idle`, `cancelled` or `operator`.
    pub cause: Option<String>,
    /// 128 and the signal's number if one ended it.
    pub exit_code: Option<i32>,
    /// Empty unless it is a job.
    pub command: Vec<String>,
    pub setup: Setup,
    /// Present if it is a VM.
    pub vm: Option<super::Vm>,
    pub priority: i32,
    pub preemptible: bool,
    /// Present if it is a distributed job.
    pub nodes: Option<u32>,
    /// Present if it is a trial of one.
    pub sweep: Option<String>,
    pub attempts: u32,
    /// Over all attempts.
    pub billed_seconds: u64,
    /// Of the archive of a job's output, once it has ended.
    pub output_bytes: Option<u64>,
    pub created_at: DateTime<Utc>,
    /// These two are of the last attempt.
    pub started_at: Option<DateTime<Utc>>,
    pub ended_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct LogQuery {
    /// How many bytes to skip.
    pub offset: Option<u64>,
    /// Goes on until the workload has ended, or the endpoint is deleted.
    pub follow: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Ticket {
    /// Opens JupyterLab in a browser. It works once, within a minute.
    pub url: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Archive {
    pub sha256: String,
    pub size_bytes: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewVolume {
    pub name: String,
    /// The default is 10 GiB.
    pub size_bytes: Option<u64>,
    /// Of the workloads that can use it. The default is the server's.
    pub isolation: Option<Isolation>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Volume {
    pub name: String,
    pub size_bytes: u64,
    pub isolation: Isolation,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FilesQuery {
    /// Within the volume: the folder to unpack into, or the file or folder to fetch. The default is its top.
    pub path: Option<String>,
}

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSecret {
    pub value: String,
}

/// No call gives its value back.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Secret {
    pub name: String,
    pub updated_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewEnvironment {
    pub name: String,
    /// The base. The default is the server's.
    pub image: Option<String>,
    pub image_secret: Option<String>,
    /// The text of a `requirements.txt`. Without it there is nothing to build.
    pub requirements: Option<String>,
    /// Variables for the build, such as `PIP_INDEX_URL`, each with the name of the secret that holds its value.
    pub secrets: BTreeMap<String, String>,
    /// The room for what is installed. The default is 20 GiB.
    pub size_bytes: Option<u64>,
    /// Of the workloads that can use it. The default is the server's.
    pub isolation: Option<Isolation>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum EnvironmentState {
    Building,
    Ready,
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Environment {
    pub name: String,
    pub image: Option<String>,
    pub state: EnvironmentState,
    pub reason: Option<String>,
    /// Whether every tenant can use it.
    pub shared: bool,
    pub created_at: DateTime<Utc>,
}

/// What one machine can give a workload. Machines that are alike are listed once.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, ToSchema)]
pub struct Offer {
    pub machines: u32,
    pub isolation: Isolation,
    pub cpu: f64,
    pub memory_bytes: u64,
    /// How many it has of each type.
    pub gpus: BTreeMap<String, u32>,
}

/// A sandbox's machine, a node or a host, with what is held of it.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Machine {
    pub name: String,
    pub isolation: Isolation,
    /// Whether anything new can start on it.
    pub open: bool,
    pub cpu: f64,
    pub memory_bytes: u64,
    /// These two leave out endpoints in containers, for which only GPUs are set aside.
    pub used_cpu: f64,
    pub used_memory_bytes: u64,
    pub gpus: Vec<MachineGpu>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct MachineGpu {
    pub id: String,
    pub gpu_type: String,
    pub holders: Vec<GpuHolder>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct GpuHolder {
    pub tenant: String,
    /// These two are null for an endpoint.
    pub kind: Option<WorkloadKind>,
    pub name: Option<String>,
    /// Of this GPU, up to 1.
    pub share: f64,
}
