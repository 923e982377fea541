//! Models, the endpoints that serve them, vector indexes, and the path from a request to a worker and back.
//!
//! ```text
//! admit -> reserve -> infer -> the tenant's pool -> batcher ==frame==> worker
//! ```
//!
//! The gateway stores a model as bytes. Only a worker reads one, or for one that is code its own sandbox.

mod activity;
mod admission;
mod batcher;
mod endpoints;
mod engines;
mod entity;
mod history;
mod home;
mod host;
mod indexes;
mod infer;
mod link;
mod metrics;
mod migration;
mod models;
mod options;
mod pool;
mod programs;
mod relay;
mod removal;
mod revision;
mod routing;
pub mod runtime;
mod scaling;
mod scratch;
mod servers;
#[cfg(test)]
mod tests;
mod timesheet;
mod tuning;
mod upload;

use std::{
    collections::BTreeSet,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst},
    },
    time::{Duration, Instant},
};

use anser_base::{Blobs, Clock, Database, Result, TenantId};
use anser_billing::Billing;
use anser_provisioner::Workers;
pub use anser_provisioner::{Isolation, Resources};
use anser_tenants::Tenants;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::{runtime::Handle, sync::SetOnce};

pub use activity::{Activity, Census};
pub use admission::{Interface, Permit, Seat, Share};
pub use batcher::{Outputs, Timing};
pub use endpoints::{Deployment, Endpoint, Traffic};
pub use engines::{Engine, FRAMEWORK_ENDINGS, HANDLER_FILE};
pub use history::{POINT_INTERVAL, Point, SAMPLE_INTERVAL};
pub use indexes::{Definition, Index, IndexState, IndexStatus, NewIndex, Searches, StoredVector};
pub use metrics::Metrics;
pub use migration::SCHEMA;
pub use models::{Model, ModelFile, Version};
pub use options::{Batching, Options};
pub use programs::{NewProgram, Preset, Program, Server};
pub use relay::{Relay, Relayed};
pub use revision::{Revision, State, Status};
pub use servers::{Generation, Passage};
pub use tuning::{Attempt, Measurement, Tuning, TuningRequest};
pub use upload::Upload;

use crate::{pool::Pool, timesheet::Timesheet};

#[derive(Debug, Clone)]
pub struct Settings {
    /// ONNX Runtime's shared library.
    pub library: PathBuf,
    /// Its build for GPUs, if there are any.
    pub gpu_library: Option<PathBuf>,
    /// Where these two are, or are to be put when a model first needs them. The folders must exist.
    pub xgboost: PathBuf,
    pub openvino: PathBuf,
    /// Holds NumPy's wheels, or is to.
    pub numpy: PathBuf,
    /// Tar entries with no end after them: the program that hosts a Python handler.
    pub python_code: &'static [u8],
    /// Whether an endpoint that runs code pays for its replicas' time even if it asks for no resources.
    pub bills_code_by_time: bool,
    pub worker_memory_bytes: u64,
    pub worker_threads: usize,
    pub require_landlock: bool,
    pub load_timeout: Duration,
    pub model_bytes: u64,
    pub reply_bytes: usize,
    /// The most that one tenant's requests and their unsent answers may hold.
    pub tenant_queue_bytes: usize,
}

/// The floors that serving stands on.
pub struct Services {
    pub database: Database,
    pub clock: Clock,
    pub blobs: Blobs,
    pub tenants: Arc<Tenants>,
    pub billing: Arc<Billing>,
    pub driver: Arc<dyn Workers>,
}

pub struct Serving {
    database: Database,
    clock: Clock,
    blobs: Blobs,
    tenants: Arc<Tenants>,
    billing: Arc<Billing>,
    driver: Arc<dyn Workers>,
    timesheet: Arc<Timesheet>,
    settings: Settings,
    pools: RwLock<HashMap<TenantId, Arc<Pool>>>,
    runtimes: Arc<SetOnce<Vec<Handle>>>,
    hosts_started: AtomicUsize,
    uploads: upload::InProgress,
    draining: AtomicBool,
    /// The way to the leader, unless that is this gateway.
    relay: RwLock<Option<Arc<dyn Relay>>>,
    lead_passed_at: Mutex<Option<Instant>>,
    /// Tenants whose endpoints could not be brought up to date.
    behind: Mutex<BTreeSet<TenantId>>,
    totals: Mutex<Metrics>,
}

impl Serving {
    /// It serves nothing until [`Self::catch_up`], and requests then wait until [`Self::run_on`].
    pub async fn open(services: Services, settings: Settings) -> Result<Arc<Self>> {
        let Services { database, clock, blobs, tenants, billing, driver } = services;
        database.upgrade(&[SCHEMA]).await?;
        let (pools, runtimes, hosts_started, uploads, draining, relay, lead_passed_at, behind, totals) =
            Default::default();
        let serving = Self {
            timesheet: Timesheet::new(Arc::clone(&billing), clock.clone()),
            database,
            clock,
            blobs,
            tenants,
            billing,
            driver,
            settings,
            pools,
            runtimes,
            hosts_started,
            uploads,
            draining,
            relay,
            lead_passed_at,
            behind,
            totals,
        };
        serving.remove_unfinished_uploads().await?;
        Ok(Arc::new(serving))
    }

    /// Spreads the tenants' batchers over `runtimes`.
    ///
    /// Given the runtimes that serve HTTP, a gateway with one core never hands a request between threads.
    pub fn run_on(&self, runtimes: Vec<Handle>) {
        let _ = self.runtimes.set(runtimes);
    }

    /// Refuses new requests and deploys, and waits for those that were accepted.
    pub async fn drain(&self) {
        self.draining.store(true, SeqCst);
        let pools: Vec<_> = self.pools.read().values().cloned().collect();
        for pool in pools {
            drop(pool.changing.lock().await);
            while pool.requests.load(SeqCst) > 0 {
                tokio::time::sleep(Duration::from_millis(5)).await;
            }
        }
    }

    /// Bills the workers that have resources up to now. Call it once a second.
    pub fn bill_time(&self) {
        self.timesheet.bill_all();
    }

    /// For one of many gateways. From the first call on, workers are billed only up to the last `time` given.
    pub fn confirm_lead(&self, time: anser_base::Time) {
        self.timesheet.led_until.store(time.timestamp(), SeqCst);
    }

    /// Fails once a drain has begun.
    pub fn check_running(&self) -> Result<()> {
        if self.draining.load(SeqCst) { Err(pool::stopping()) } else { Ok(()) }
    }

    fn pool(&self, tenant: TenantId) -> Arc<Pool> {
        if let Some(pool) = self.pools.read().get(&tenant) {
            return Arc::clone(pool);
        }
        let new = || Pool::new(self.shared_home(tenant));
        Arc::clone(self.pools.write().entry(tenant).or_insert_with(new))
    }
}
