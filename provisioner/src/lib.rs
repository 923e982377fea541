//! Starting and stopping what tenants run, wherever it runs.
//!
//! Callers say what they want as a [`Workload`], and a [`Driver`] makes it so on one kind of machine.

mod gpus;
mod resources;

use anser_base::{ClaimId, Name, Result, TenantId, WorkloadId};
pub use gpus::{Gpu, GpuPool};
pub use resources::Resources;
use tokio::io::{AsyncRead, AsyncWrite};

#[derive(Debug)]
pub struct Workload {
    pub id: WorkloadId,
    pub tenant: TenantId,
    pub program: Program,
    pub resources: Resources,
    /// Workloads with one claim use one share of a GPU together.
    pub claim: ClaimId,
}

#[derive(Debug)]
pub enum Program {
    /// Anser's model worker. The driver passes `config` on without reading it.
    Worker { config: String },
}

/// A private, two-way connection to a workload. A worker ends when it closes.
pub struct Channel {
    pub reader: Box<dyn AsyncRead + Send + Unpin>,
    pub writer: Box<dyn AsyncWrite + Send + Unpin>,
}

/// How a workload ended.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Exit {
    /// Such as "exit status: 1" or "signal: 11 (SIGSEGV)".
    pub status: String,
    /// The end of what it wrote to standard error. A tenant's model may have written it.
    pub last_output: String,
}

/// What a driver's workloads run on.
#[derive(Debug, Clone, Default)]
pub struct Hardware {
    pub processor: String,
    pub gpu_types: Vec<Name>,
}

#[async_trait::async_trait]
pub trait Driver: Send + Sync {
    fn hardware(&self) -> &Hardware;

    async fn start(&self, workload: Workload) -> Result<Channel>;

    /// Ends a workload if it still runs, and forgets it. `None` if the driver does not know it.
    async fn stop(&self, id: WorkloadId) -> Option<Exit>;
}
