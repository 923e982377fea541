//! Putting the floors together, keeping them up, and taking them down in order.

mod data_dir;

use std::{
    fs::File,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use actix_web::dev::ServerHandle;
use anser_base::{Blobs, Clock};
use anser_billing::{Billing, Lane, OUTBOX_INTERVAL, REVIEW_INTERVAL, SETTLE_INTERVAL};
use anser_libvirt::Libvirt;
use anser_pdf::Typesetter;
use anser_provisioner::{Drivers, Provisioner};
use anser_serving::{SAMPLE_INTERVAL, Services, Serving};
use anser_tenants::{Operator, REFRESH_INTERVAL, Tenants};
use anyhow::{Context, Result};
pub use data_dir::DataDir;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinSet,
    time::MissedTickBehavior,
};
use tracing::level_filters::LevelFilter;
use tracing_subscriber::{filter::Targets, prelude::*};

use crate::{
    accounts::Accounts,
    grpc::GrpcServer,
    http::{self, openapi::Contract, portal::Portal, workspace_origin::Origins},
    settings::{DEFAULT_LISTEN, Settings},
};

/// How long a stop waits for the requests that were accepted.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const CLOSE_INTERVAL: Duration = Duration::from_mins(5);
/// How many requests, and how many answers, of the largest size one tenant may hold at once.
const LARGEST_REQUESTS_PER_TENANT: usize = 8;
const LARGEST_ANSWERS_PER_TENANT: usize = 2;
const MIN_TENANT_BYTES: usize = 64 << 20;

/// What every handler can reach.
pub struct App {
    pub tenants: Arc<Tenants>,
    pub billing: Arc<Billing>,
    pub provisioner: Arc<Provisioner>,
    pub hypervisors: Arc<Libvirt>,
    pub serving: Arc<Serving>,
    pub accounts: Accounts,
    pub portal: Portal,
    pub origins: Origins,
    pub data_dir: DataDir,
    pub contract: Contract,
    pub max_request_bytes: usize,
    pub public_url: String,
    pub typesetter: Typesetter,
}

pub struct Server {
    pub app: Arc<App>,
    pub url: String,
    pub grpc_address: Option<SocketAddr>,
    http: ServerHandle,
    grpc: Option<GrpcServer>,
    upkeep: JoinSet<()>,
    _lock: File,
}

/// Ctrl-C and SIGTERM, caught from the moment that this is made.
pub struct StopSignals(Signal, Signal);

impl StopSignals {
    pub fn catch() -> Result<Self> {
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

/// Libraries log their warnings only, as below that some would print queries.
pub fn start_logging(level: LevelFilter) {
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("anser", level);
    // It logs each failed call, even one that is expected to fail. The driver logs those that matter.
    let filter = filter.with_target("kube_client", LevelFilter::OFF);
    let colour = std::io::IsTerminal::is_terminal(&std::io::stderr());
    let format = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_ansi(colour).with_target(false);
    tracing_subscriber::registry().with(format).with(filter).init();
    Settings::warn_of_unknown_variables();
}

impl Server {
    /// Returns once `listener` is being served.
    pub async fn start(settings: &Settings, listener: TcpListener) -> Result<Self> {
        let grpc_listener = grpc_listener(settings, listener.local_addr()?)?;
        let grpc_address = grpc_listener.as_ref().map(TcpListener::local_addr).transpose()?;
        // The usual soft limit of 1024 files is fewer than one tenant's connections.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        crate::allocator::give_back_when_idle();

        let data_dir = DataDir::create(settings.data_dir())?;
        let lock = data_dir.lock()?;
        let url = format!("http://{}", listener.local_addr()?);
        let app = Arc::new(open(settings, data_dir, &url).await?);
        let (http, runtimes) = http::serve(Arc::clone(&app), listener, settings.http_threads()).await?;
        let grpc = match grpc_listener {
            Some(listener) => Some(GrpcServer::start(&app, listener, &runtimes).await?),
            None => None,
        };
        app.serving.run_on(runtimes);

        let mut upkeep = JoinSet::new();
        upkeep.spawn_local(every(REFRESH_INTERVAL, Arc::clone(&app), async |app| app.tenants.refresh().await));
        upkeep.spawn_local(every(SETTLE_INTERVAL, Arc::clone(&app), async |app| {
            app.serving.bill_time();
            app.billing.settle().await
        }));
        upkeep.spawn_local(every(SAMPLE_INTERVAL, Arc::clone(&app), async |app| {
            app.serving.sample();
            app.serving.autoscale();
            Ok(())
        }));
        upkeep.spawn_local(Arc::clone(&app.provisioner).reconcile());
        upkeep.spawn_local(every(Duration::from_mins(10), Arc::clone(&app), async |app| {
            app.provisioner.forget_old_archives().await
        }));
        upkeep.spawn_local(every(REVIEW_INTERVAL, Arc::clone(&app), async |app| app.billing.review().await));
        upkeep.spawn_local(every(CLOSE_INTERVAL, Arc::clone(&app), async |app| {
            app.billing.close_months().await.map(drop)
        }));
        upkeep.spawn_local(every(OUTBOX_INTERVAL, Arc::clone(&app), async |app| {
            app.billing.work_off(Lane::Payments).await.map(drop)
        }));
        upkeep.spawn_local(every(OUTBOX_INTERVAL, Arc::clone(&app), async |app| {
            // Not awaited, so that one tenant's slow webhook does not hold up the next round.
            let billing = Arc::clone(&app.billing);
            tokio::task::spawn_local(async move { billing.work_off(Lane::Notices).await });
            Ok(())
        }));
        upkeep.spawn_local(every(Duration::from_hours(1), Arc::clone(&app), async |app| {
            app.tenants.forget_what_has_expired().await.and(app.billing.forget_old_jobs().await)
        }));
        Ok(Self { app, url, grpc_address, http, grpc, upkeep, _lock: lock })
    }

    /// Answers and bills what was accepted. Another signal ends the wait for it.
    pub async fn stop(mut self, signals: &mut StopSignals) -> Result<()> {
        if let Some(grpc) = &self.grpc {
            grpc.report_stopping().await;
        }
        // The batchers and some of the database's connections live on the HTTP threads, so those stop last.
        let drained = tokio::select! {
            drained = tokio::time::timeout(DRAIN_TIMEOUT, self.app.serving.drain()) => drained.is_ok(),
            () = signals.next() => false,
        };
        self.upkeep.shutdown().await;
        self.app.serving.bill_time();
        let closed = self.app.billing.close().await;
        if let Some(grpc) = self.grpc {
            grpc.stop().await;
        }
        self.http.stop(drained).await;
        closed.context("the last usage is still in the journal, and is billed at the next start")
    }
}

/// An address that was asked for must be free. If the default one is not, HTTP is still worth serving.
fn grpc_listener(settings: &Settings, http: SocketAddr) -> Result<Option<TcpListener>> {
    if let Some(address) = settings.grpc_listen {
        return Ok(Some(TcpListener::bind(address).with_context(|| format!("cannot listen for gRPC on {address}"))?));
    }
    let port_was_chosen = settings.listen.unwrap_or(DEFAULT_LISTEN).port() == http.port();
    let address = SocketAddr::new(http.ip(), if port_was_chosen { http.port().wrapping_add(1) } else { 0 });
    let warn = |error: &_| tracing::warn!("there is no gRPC, as {address} is not free ({error}); set grpc_listen");
    Ok(TcpListener::bind(address).inspect_err(warn).ok())
}

async fn open(settings: &Settings, data_dir: DataDir, url: &str) -> Result<App> {
    let (courier, processor) = (settings.billing.courier()?, settings.billing.processor()?);
    let driver = settings.workloads.driver(&data_dir, settings.billing.outbound_policy()).await?;
    let (library, hardware) = (settings.engines.onnxruntime()?, driver.hardware());
    let gpus_here = hardware.gpu_types.first().filter(|_| !hardware.is_remote);
    let gpu_library = gpus_here.map(|_| settings.engines.onnxruntime_gpu()).transpose()?;
    let (database, tenants) = data_dir.open_tenants(settings.database_url.as_deref()).await?;
    let tenants = Arc::new(tenants);
    if !tenants.has_operator_key() {
        data_dir.rotate_operator_key(&tenants, &Operator::local(), Duration::ZERO).await?;
        tracing::info!("the operator's key is in {}", data_dir.operator_key().display());
    }
    let services = anser_billing::Services {
        database: database.clone(),
        clock: Clock::System,
        tenants: Arc::clone(&tenants),
        courier: Arc::clone(&courier),
        processor,
    };
    let billing =
        Billing::open(services, settings.billing.rules(), &data_dir.master_key()?, &data_dir.journal()).await?;

    let public_url = settings.public_url.clone().unwrap_or_else(|| url.into());
    let accounts = Accounts::new(&settings.users, &public_url, courier, &data_dir.master_key()?)?;
    if let Some(plan) = accounts.open_plan() {
        billing.prepare_for_strangers(plan).await?;
    }

    let (clock, blobs) = (Clock::System, Blobs::in_folder(&data_dir.blobs())?);
    let services =
        anser_libvirt::Services { database: database.clone(), clock: clock.clone(), tenants: Arc::clone(&tenants) };
    let for_vms = settings.workloads.for_vms(&data_dir, &settings.billing.outbound_policy());
    let hypervisors = Libvirt::open(services, for_vms, &data_dir.master_key()?).await?;
    let services = anser_provisioner::Services {
        database: database.clone(),
        clock: clock.clone(),
        blobs: blobs.clone(),
        tenants: Arc::clone(&tenants),
        billing: Arc::clone(&billing),
        drivers: Drivers { containers: driver, vms: Arc::clone(&hypervisors) as _ },
    };
    let provisioner = Provisioner::open(services, settings.workloads.rules(), &data_dir.master_key()?).await?;

    let driver = Arc::clone(&provisioner);
    let services =
        Services { database, clock, blobs, tenants: Arc::clone(&tenants), billing: Arc::clone(&billing), driver };
    let max_request_bytes = settings.max_request_size as usize;
    let serving = anser_serving::Settings {
        library,
        gpu_library,
        xgboost: settings.engines.xgboost_dir(settings.data_dir())?,
        openvino: settings.engines.openvino_dir(settings.data_dir())?,
        worker_memory_bytes: settings.worker_memory,
        worker_threads: settings.worker_threads(),
        require_landlock: settings.require_landlock,
        load_timeout: settings.load_timeout,
        model_bytes: settings.max_model_size,
        reply_bytes: settings.max_reply_size as usize,
        tenant_queue_bytes: MIN_TENANT_BYTES.max(
            max_request_bytes * LARGEST_REQUESTS_PER_TENANT
                + settings.max_reply_size as usize * LARGEST_ANSWERS_PER_TENANT,
        ),
    };
    Ok(App {
        serving: Serving::open(services, serving).await?,
        tenants,
        billing,
        data_dir,
        contract: Contract::new(),
        max_request_bytes,
        provisioner,
        hypervisors,
        accounts,
        portal: Portal::new(settings.portal_dir.as_deref())?,
        origins: Origins::new(&public_url, &settings.workloads.workspace_domain)?,
        public_url,
        typesetter: Typesetter::new()?,
    })
}

/// A failure has been logged where it arose, and the next round tries again.
async fn every(period: Duration, app: Arc<App>, chore: impl AsyncFn(&App) -> anser_base::Result<()>) {
    let mut ticks = tokio::time::interval(period);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        ticks.tick().await;
        let _ = chore(&app).await;
    }
}
