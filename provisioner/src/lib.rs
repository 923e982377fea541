//! Starting and stopping what tenants run, wherever it runs.
//!
//! ```text
//! submit -> the table of workloads <- reconciler -> driver -> keeper -> the tenant's command
//!                                     | placement: who runs next, and where
//!                                     | life: what each workload's state becomes
//! ```
//!
//! The API records only what is wanted. The reconciler compares that with what the [`Driver`] reports, so a
//! crash at any step is repaired by the next pass.

mod archives;
mod callers;
mod driver;
mod entity;
mod environments;
mod group;
mod jobs;
mod leading;
mod logs;
mod metrics;
mod migration;
mod node_logs;
mod occupancy;
mod outputs;
mod pace;
mod packages;
pub mod placement;
mod processes;
mod reconciler;
pub mod remote_worker;
mod removal;
mod resources;
mod runs;
mod secrets;
mod snapshots;
mod spec;
pub mod sweeps;
#[cfg(test)]
mod tests;
mod transfers;
mod vms;
mod volumes;
mod workers;
mod workloads;
mod workspaces;

use std::{collections::HashMap, sync::Arc, time::Duration};

use anser_base::{Blobs, Clock, Code, Database, Name, Result, RunId, TenantId, Time, WorkloadId, secret::Sealer};
use anser_billing::Billing;
pub use anser_keeper::{Exit, PORT as KEEPER_PORT, WORK, client::Channel, pod::MODELS as REMOTE_MODELS};
use anser_tenants::Tenants;
pub use callers::Calls;
pub use driver::{
    Boot, BootImage, Disk, Driver, Drivers, Finish, Gpu, Hardware, Hypervisors, Image, Machine, Orders, Phase, Run,
    Standing, Worker, Workers, keeper_error,
};
pub use environments::{Environment, NewEnvironment, Readiness};
pub use group::{Group, MAX_NODES, PoolExtras, UNSCHEDULED, node_id, node_name};
pub use jobs::{NewJob, RecipeUse};
pub use metrics::{Readings, Series};
pub use migration::SCHEMA;
pub use occupancy::{Occupancy, Occupant};
pub use outputs::{Lineage, Piece};
pub use pace::Pace;
pub use packages::{Packages, with_last_lines};
use parking_lot::Mutex;
pub use processes::{Keeper, NewProcess, Process};
pub use reconciler::life::{Cause, State};
pub use resources::{Isolation, Resources};
pub use secrets::Secret;
pub use spec::{Mount, Setup};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore};
pub use vms::{NewVm, Vm};
pub use volumes::Volume;
pub use workloads::{Kind, Workload};
pub use workspaces::Service;

/// Logs that are being read, tunnels, and connections to JupyterLab.
const STREAMS_PER_TENANT: usize = 256;
/// Uploads of folders, and transfers of volumes.
const TRANSFERS_PER_TENANT: usize = 16;

#[derive(Debug, Clone)]
pub struct Settings {
    pub default_image: Option<String>,
    pub default_isolation: Isolation,
    pub stop_grace: Duration,
    pub log_bytes: u64,
    /// Those whose devices different tenants may share.
    pub trusted_gpu_types: Vec<Name>,
    /// The smallest fraction on offer. Even a tiny one keeps other tenants off a device.
    pub min_gpu_millis: u32,
    pub pool_extras: PoolExtras,
    /// Tar entries with no end after them, which a recipe's job gets before its own archive.
    pub recipe_code: &'static [u8],
}

/// The floors that the provisioner stands on.
pub struct Services {
    pub database: Database,
    pub clock: Clock,
    pub blobs: Blobs,
    pub tenants: Arc<Tenants>,
    pub billing: Arc<Billing>,
    pub drivers: Drivers,
}

pub struct Provisioner {
    database: Database,
    clock: Clock,
    blobs: Blobs,
    tenants: Arc<Tenants>,
    billing: Arc<Billing>,
    drivers: Drivers,
    settings: Settings,
    sealer: Sealer,
    /// Wakes the reconciler.
    wanted: Notify,
    holders: Mutex<workers::Holders>,
    /// Runs that have no row: endpoints' replicas, and those that only move a volume's files.
    errands: Mutex<std::collections::HashSet<RunId>>,
    processes: processes::Processes,
    callers: Mutex<Vec<(RunId, Calls)>>,
    /// What each queued or starting workload waits for, and why a running one is unknown. It changes too often to store.
    waits: Mutex<HashMap<WorkloadId, String>>,
    active_at: Mutex<HashMap<WorkloadId, Time>>,
    followers: logs::Followers,
    allowances: Mutex<HashMap<(TenantId, usize), Arc<Semaphore>>>,
    /// Held while a shared environment is copied for a tenant.
    copying: tokio::sync::Mutex<()>,
}

impl Provisioner {
    /// It can start workers that need no place. All else waits for [`Self::lead`].
    pub async fn open(services: Services, settings: Settings) -> Result<Arc<Self>> {
        let Services { database, clock, blobs, tenants, billing, drivers } = services;
        database.upgrade(&[SCHEMA]).await?;
        let (wanted, holders, errands, processes, callers, waits, active_at, followers, allowances, copying) =
            Default::default();
        let sealer = Sealer::new(&tenants.keyring, "tenants' secrets");
        let provisioner = Self {
            database,
            clock,
            blobs,
            tenants,
            billing,
            drivers,
            settings,
            sealer,
            wanted,
            holders,
            errands,
            processes,
            callers,
            waits,
            active_at,
            followers,
            allowances,
            copying,
        };
        Ok(Arc::new(provisioner))
    }

    pub fn machines(&self) -> Vec<Machine> {
        self.drivers.machines()
    }

    pub fn isolation(&self, asked: Option<Isolation>) -> Isolation {
        asked.unwrap_or(self.settings.default_isolation)
    }

    /// A place for one long connection.
    pub fn stream_permit(&self, tenant: TenantId) -> Result<OwnedSemaphorePermit> {
        self.permit(tenant, STREAMS_PER_TENANT, "logs, tunnels and connections open")
    }

    fn transfer_permit(&self, tenant: TenantId) -> Result<OwnedSemaphorePermit> {
        self.permit(tenant, TRANSFERS_PER_TENANT, "transfers of files under way")
    }

    fn permit(&self, tenant: TenantId, most: usize, what: &str) -> Result<OwnedSemaphorePermit> {
        let places =
            Arc::clone(self.allowances.lock().entry((tenant, most)).or_insert_with(|| Semaphore::new(most).into()));
        let full = |_| {
            Code::RateLimited.because(format!("a tenant can have {most} {what}")).retry_after(Duration::from_secs(1))
        };
        places.try_acquire_owned().map_err(full)
    }
}
