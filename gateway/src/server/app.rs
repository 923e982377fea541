//! Putting the floors together.

use std::{net::SocketAddr, sync::Arc, time::Duration};

use anser_base::{Blobs, Clock, Database, GatewayId, Keyring};
use anser_billing::Billing;
use anser_kubernetes::Kubernetes;
use anser_libvirt::Libvirt;
use anser_outbound::Outbound;
use anser_pdf::Typesetter;
use anser_provisioner::{Driver, Drivers, Provisioner};
use anser_sandbox::Sandbox;
use anser_serving::Serving;
use anser_tenants::{Operator, Tenants};
use anyhow::{Context, Result};

use super::{DataDir, store, upkeep::Health};
use crate::{
    accounts::Accounts,
    cluster::Cluster,
    export::Exports,
    http::{openapi::Contract, portal::Portal, workspace_origin::Origins},
    settings::{Retention, Settings},
    telemetry::Telemetry,
    tls::Certificates,
};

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
    pub cluster: Cluster,
    pub telemetry: Telemetry,
    pub health: Health,
    pub exports: Exports,
    pub accounts: Accounts,
    pub portal: Portal,
    pub origins: Origins,
    pub data_dir: DataDir,
    pub database: Database,
    pub blobs: Blobs,
    pub certificates: Option<Arc<Certificates>>,
    pub contract: Contract,
    pub max_request_bytes: usize,
    pub load_timeout: Duration,
    pub retention: Retention,
    pub public_url: String,
    pub typesetter: Typesetter,
}

/// What a server has settled before it opens anything.
pub struct Site {
    pub data_dir: DataDir,
    pub url: String,
    pub certificates: Option<Arc<Certificates>>,
    /// Where other gateways reach it.
    pub peer_address: Option<SocketAddr>,
}

impl App {
    pub async fn open(settings: &Settings, Site { data_dir, url, certificates, peer_address }: Site) -> Result<Self> {
        let (courier, processor) = (settings.billing.courier()?, settings.billing.processor()?);
        let (storage, clock, policy) = (&settings.storage, Clock::System, settings.billing.outbound_policy());
        let blobs = Blobs::in_folder(&data_dir.blobs())?.with_bucket(storage.bucket()?);
        let (database, id) =
            (store::connect(storage, data_dir.path()).await?, anser_billing::gateway_id(&data_dir.journal())?);

        let turn = database.turn_to_start().await?;
        database.steps_behind(&store::SCHEMAS).await?;
        let master_key = store::master_key_for(&database, storage, data_dir.path()).await?;
        let tenants = Arc::new(Tenants::open(database.clone(), clock.clone(), master_key.clone()).await?);
        let installation = store::installation(&database, &master_key).await?;
        if tenants.has_operator_key() {
            blobs.check_owner(&installation).await?;
        } else {
            blobs.move_in(&installation).await?;
        }
        let company = storage.redis_url.as_deref().zip(peer_address);
        let cluster = Cluster::join(database.clone(), &tenants.keyring, id, company).await?;
        if company.is_some() {
            tenants.share_with_other_gateways();
        }
        database.upgrade(&store::SCHEMAS).await?;
        if !tenants.has_operator_key() {
            data_dir.rotate_operator_key(&tenants, &Operator::local(), Duration::ZERO).await?;
            tracing::info!("the operator's key is in {}", data_dir.operator_key().display());
        }
        let services = anser_billing::Services {
            database: database.clone(),
            clock: clock.clone(),
            tenants: Arc::clone(&tenants),
            courier: Arc::clone(&courier),
            processor,
        };
        let billing = Billing::open(services, settings.billing.rules(), &data_dir.journal()).await?;
        drop(turn);

        let public_url = settings.public_url.clone().unwrap_or(url);
        let accounts = Accounts::new(&settings.users, &public_url, courier, &tenants.keyring)?;
        if let Some(plan) = accounts.open_plan() {
            billing.prepare_for_strangers(plan).await?;
        }

        let containers = driver(settings, &data_dir, &tenants.keyring, id).await?;
        let for_serving = for_serving(settings, &*containers)?;
        let services = anser_libvirt::Services {
            database: database.clone(),
            clock: clock.clone(),
            blobs: blobs.clone(),
            tenants: Arc::clone(&tenants),
        };
        let hypervisors = Libvirt::open(services, settings.workloads.for_vms(&policy)).await?;
        let services = anser_provisioner::Services {
            database: database.clone(),
            clock: clock.clone(),
            blobs: blobs.clone(),
            tenants: Arc::clone(&tenants),
            billing: Arc::clone(&billing),
            drivers: Drivers { containers, vms: Arc::clone(&hypervisors) as _ },
        };
        let provisioner = Provisioner::open(services, settings.workloads.rules()).await?;
        let services = anser_serving::Services {
            database: database.clone(),
            clock,
            blobs: blobs.clone(),
            tenants: Arc::clone(&tenants),
            billing: Arc::clone(&billing),
            driver: Arc::clone(&provisioner) as _,
        };
        Ok(Self {
            serving: Serving::open(services, for_serving).await?,
            telemetry: Telemetry::new(&settings.telemetry, id.to_string())?,
            health: Health::default(),
            exports: Exports::default(),
            contract: Contract::new(),
            max_request_bytes: settings.max_request_size as usize,
            load_timeout: settings.load_timeout,
            retention: storage.retention,
            portal: Portal::new(settings.portal_dir.as_deref())?,
            origins: Origins::new(&public_url, &settings.workloads.workspace_domain)?,
            typesetter: Typesetter::new()?,
            tenants,
            billing,
            provisioner,
            hypervisors,
            cluster,
            accounts,
            data_dir,
            database,
            blobs,
            certificates,
            public_url,
        })
    }
}

async fn driver(settings: &Settings, data_dir: &DataDir, keyring: &Keyring, id: GatewayId) -> Result<Arc<dyn Driver>> {
    let (workloads, policy) = (&settings.workloads, settings.billing.outbound_policy());
    if let Some(settings) = workloads.for_kubernetes(&policy, id)? {
        return Ok(Arc::new(Kubernetes::open(settings, keyring).await?));
    }
    let settings = workloads.for_sandbox(&policy, data_dir.path(), settings.storage.has_many_gateways())?;
    Ok(Arc::new(Sandbox::open(settings, Outbound::new(policy)).await.context("cannot set the sandbox up")?))
}

fn for_serving(settings: &Settings, driver: &dyn Driver) -> Result<anser_serving::Settings> {
    let (hardware, request_bytes, reply_bytes) =
        (driver.hardware(), settings.max_request_size as usize, settings.max_reply_size as usize);
    let has_gpus_here = !hardware.gpu_types.is_empty() && !hardware.is_remote;
    Ok(anser_serving::Settings {
        library: settings.engines.onnxruntime()?,
        gpu_library: has_gpus_here.then(|| settings.engines.onnxruntime_gpu()).transpose()?,
        xgboost: settings.engines.xgboost_dir(settings.data_dir())?,
        openvino: settings.engines.openvino_dir(settings.data_dir())?,
        numpy: settings.engines.numpy_dir(settings.data_dir())?,
        python_code: anser_python::CODE,
        bills_code_by_time: settings.bill_code_by_time,
        worker_memory_bytes: settings.worker_memory,
        worker_threads: settings.worker_threads(),
        require_landlock: settings.require_landlock,
        load_timeout: settings.load_timeout,
        model_bytes: settings.max_model_size,
        reply_bytes,
        tenant_queue_bytes: MIN_TENANT_BYTES
            .max(request_bytes * LARGEST_REQUESTS_PER_TENANT + reply_bytes * LARGEST_ANSWERS_PER_TENANT),
    })
}
