//! Which worker an endpoint's first replica lives in, and how that worker is set up.

use std::{
    path::Path,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use anser_base::{ClaimId, Code, Name, Result, SourceId, TenantId};
use anser_provisioner::{Isolation, Resources};
use anser_tensor::{Execution, Provider, frame::WorkerConfig};
use tokio::{runtime::Handle, sync::OwnedSemaphorePermit};

use crate::{
    Program, Serving,
    batcher::{Batcher, WorkerLimits},
    entity::{endpoint, version},
    host::Host,
    link::Launcher,
    pool::Pool,
    programs::Launch,
    routing::Routing,
    upload,
};

/// How many of a worker's models run at once. Every tenant gets the same, so the kernel shares the cores fairly.
const RUN_LANES: usize = 4;
/// How many of a tenant's endpoints may have workers of their own.
const MAX_OWN_HOMES: usize = 32;
/// What an endpoint gets of a resource that it does not name, if it names another.
const DEFAULT_CPU_MILLIS: u32 = 1000;
const DEFAULT_MEMORY_BYTES: u64 = 2 << 30;
const ENGINES_IN_IMAGE: &str = "/usr/lib/anser";
const MIN_MEMORY_BYTES: u64 = 128 << 20;

/// The tenant's shared worker, or for an endpoint with resources or code one that a revision has to itself.
#[derive(Clone)]
pub(crate) struct Home {
    pub launcher: Launcher,
    pub host: Host,
}

impl Serving {
    /// Refuses what this server can never give, and settles the GPU's type.
    pub(crate) fn check_resources(
        &self,
        pool: &Pool,
        endpoint: &Name,
        wanted: Resources,
        runs_code: bool,
    ) -> Result<Resources> {
        self.check_suited(&wanted, runs_code)?;
        if !wanted.is_empty() {
            pool.check_room_for_own(endpoint)?;
        }
        self.driver.check_isolation(wanted.isolation)?;
        let hardware = self.driver.hardware(wanted.isolation);
        wanted.on(&hardware)
    }

    /// A worker is held to the server's settings, and a program to what the machines have.
    pub(crate) fn check_suited(&self, wanted: &Resources, runs_code: bool) -> Result<()> {
        let (cores, memory) = (self.settings.worker_threads, self.settings.worker_memory_bytes);
        let why: String = match wanted {
            Resources { isolation: Isolation::Vm, .. } if runs_code => {
                "an endpoint that runs code runs only in containers".into()
            }
            _ if runs_code => return Ok(()),
            _ if wanted.cpu_millis as usize > cores * 1000 => format!("cpu can be at most {cores} on this server"),
            _ if wanted.memory_bytes != 0 && !(MIN_MEMORY_BYTES..=memory).contains(&wanted.memory_bytes) => {
                format!("memory must be from {MIN_MEMORY_BYTES} to {memory} bytes on this server")
            }
            _ if wanted.gpu_millis > 1000 => "a replica runs on one GPU at most; to use more, add replicas".into(),
            _ => return Ok(()),
        };
        Err(Code::InvalidRequest.because(why))
    }

    pub(crate) fn shared_home(&self, tenant: TenantId) -> Home {
        let launcher = self.launcher(tenant, &Resources::default(), ClaimId::generate());
        Home { host: self.start_host(launcher.clone(), None), launcher }
    }

    /// What starts a version's workers. Under the endpoint's claim, a new one can share the GPU that an old one holds.
    pub(crate) fn launcher_for(&self, pool: &Pool, row: &endpoint::Model, version: &version::Model) -> Launcher {
        let (mut wanted, mut claim) = (row.options.resources.clone(), ClaimId(row.id.0));
        let limits = self.with_defaults(&wanted);
        if version.program.is_some() {
            // A program is a pod of its own, and a server takes all of its GPU's memory.
            claim = ClaimId::generate();
            wanted = if self.settings.bills_code_by_time { limits.clone() } else { wanted };
        }
        let launch = |program: &Program| Launch {
            program: Arc::new(program.clone()),
            version: version.number.cast_unsigned(),
            folder: (!version.files.0.is_empty()).then(|| self.source(version).folder),
            main_file: version.main_file.clone(),
            size_bytes: version.size_bytes.cast_unsigned(),
            limits,
            log: pool.logs.of(row.id),
            timesheet: Arc::clone(&self.timesheet),
            python_code: self.settings.python_code,
            numpy: self.settings.numpy.clone(),
            patience: self.settings.load_timeout,
            tried: None.into(),
        };
        let payer = (!wanted.is_empty()).then(|| (Arc::clone(&self.timesheet), SourceId(row.id.0)));
        let program = version.program.as_ref().map(launch).map(Arc::new);
        Launcher { payer, program, ..self.launcher(row.tenant_id, &wanted, claim) }
    }

    fn with_defaults(&self, wanted: &Resources) -> Resources {
        let mut resources = wanted.clone();
        if wanted.cpu_millis == 0 {
            resources.cpu_millis = DEFAULT_CPU_MILLIS;
        }
        if wanted.memory_bytes == 0 {
            resources.memory_bytes = DEFAULT_MEMORY_BYTES.min(self.settings.worker_memory_bytes);
        }
        resources
    }

    /// Unbilled, and without a GPU. A model that is to run in a VM is never opened outside one.
    pub(crate) fn launcher_for_trials(&self, pool: &Pool, own: &Launcher) -> Launcher {
        if own.resources.isolation == Isolation::Container {
            return pool.shared.launcher.clone();
        }
        self.launcher(own.tenant, &Resources { gpu_millis: 0, gpu_type: None, ..own.resources.clone() }, own.claim)
    }

    pub(crate) fn home(&self, pool: &Pool, launcher: &Launcher) -> Home {
        match launcher.resources.is_empty() && launcher.program.is_none() {
            true => pool.shared.clone(),
            false => Home { host: self.start_host(launcher.clone(), None), launcher: launcher.clone() },
        }
    }

    /// `place` is held until the worker has ended.
    pub(crate) fn start_host(&self, launcher: Launcher, place: Option<OwnedSemaphorePermit>) -> Host {
        // The other half is for loading, which takes twice a model's size, and for running.
        let memory_budget = launcher.config.memory_bytes / 2;
        let limits = WorkerLimits { run_lanes: RUN_LANES, load_timeout: self.settings.load_timeout, memory_budget };
        let (host, task) = Host::new(launcher, Batcher::new(limits), Arc::clone(&self.billing));
        let task = async move {
            task.await;
            drop(place);
        };
        let runtime = self.next_runtime();
        tokio::spawn(async move { drop(runtime.await.spawn(task)) });
        host
    }

    /// Each of those that serve requests, in turn.
    pub fn next_runtime(&self) -> impl Future<Output = Handle> + use<> {
        let (runtimes, turn) = (Arc::clone(&self.runtimes), self.hosts_started.fetch_add(1, SeqCst));
        async move {
            let runtimes = runtimes.wait().await;
            runtimes.get(turn % runtimes.len().max(1)).cloned().unwrap_or_else(Handle::current)
        }
    }

    fn launcher(&self, tenant: TenantId, wanted: &Resources, claim: ClaimId) -> Launcher {
        let (settings, mut resources) = (&self.settings, wanted.clone());
        let (mut engine_threads, mut memory_bytes) = (settings.worker_threads, settings.worker_memory_bytes);
        if !wanted.is_empty() {
            resources = self.with_defaults(wanted);
            (engine_threads, memory_bytes) = (resources.cpu_millis.div_ceil(1000) as usize, resources.memory_bytes);
        }
        let gpu_library = settings.gpu_library.as_ref().filter(|_| resources.gpu_millis > 0);
        let models = self.blobs.local_folder(&upload::tenant_prefix(tenant));
        let mut config = WorkerConfig {
            library: gpu_library.unwrap_or(&settings.library).clone(),
            xgboost: settings.xgboost.clone(),
            openvino: settings.openvino.clone(),
            models: models.clone(),
            asks_for_models: false,
            memory_bytes,
            reply_bytes: settings.reply_bytes,
            lanes: RUN_LANES + 1,
            engine_threads,
            require_landlock: settings.require_landlock,
            holds_index: false,
        };
        if self.driver.hardware(resources.isolation).is_remote {
            let (engines, folder) = (Path::new(ENGINES_IN_IMAGE), if resources.gpu_millis > 0 { "gpu" } else { "" });
            config.library = engines.join(folder).join("libonnxruntime.so");
            (config.xgboost, config.openvino) = (engines.join("xgboost"), engines.join("openvino"));
            (config.models, config.asks_for_models) = (anser_provisioner::REMOTE_MODELS.into(), true);
        }
        Launcher {
            driver: Arc::clone(&self.driver),
            tenant,
            config,
            models,
            resources,
            claim,
            payer: None,
            program: None,
        }
    }
}

impl Pool {
    pub fn check_room_for_own(&self, endpoint: &Name) -> Result<()> {
        let has_own = |(name, routing): &(&Name, &Routing)| {
            *name != endpoint && routing.routes().any(|route| route.revision.has_own_workers())
        };
        let full = || {
            Code::QuotaExceeded
                .because(format!("a tenant can have {MAX_OWN_HOMES} endpoints that ask for resources or run code"))
        };
        (self.routes.read().iter().filter(has_own).count() < MAX_OWN_HOMES).then_some(()).ok_or_else(full)
    }
}

impl Launcher {
    /// How a model runs in this worker until it is tuned.
    pub fn plain_execution(&self) -> Execution {
        let provider = if self.resources.gpu_millis > 0 { Provider::Cuda } else { Provider::Cpu };
        Execution { provider, ..Execution::default() }
    }

    /// All that a tuning depends on, apart from its model.
    pub fn hardware(&self) -> String {
        let gpu = self.resources.gpu_type.iter().map(|kind| format!(", GPU {kind}")).collect::<String>();
        format!("{} x {}{gpu}", self.config.engine_threads, self.driver.hardware(self.resources.isolation).processor)
    }
}
