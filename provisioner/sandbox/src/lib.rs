//! Runs workloads on this machine.
//!
//! A tenant's command runs under bubblewrap, beside a [`keeper`] that outlives the gateway. A model worker is a
//! child of the gateway, and confines itself.
//!
//! ```text
//! FOLDER/runs/RUN_ID/        the keeper's socket, the log and the scratch disk
//! FOLDER/volumes/VOLUME_ID
//! FOLDER/images/TENANT_ID/DIGEST/
//! ```

mod cgroups;
mod disks;
mod gpus;
mod host;
mod images;
pub mod keeper;
pub mod runner;
mod runs;
mod workers;

use std::{collections::HashMap, fs::File, io, os::fd::AsRawFd, path::PathBuf, sync::Arc};

use anser_base::{Code, Result, RunId, TenantId, VolumeId};
use anser_keeper::Request;
use anser_outbound::{Outbound, Reach};
use anser_provisioner::{Channel, Driver, Exit, Hardware, Machine, Phase, Run, Worker, placement::Placement};
use anser_tenants::Limits;
pub use gpus::Card;
use parking_lot::Mutex;
use tokio::{io::AsyncRead, sync::Notify};

use self::{gpus::Cards, host::Host, images::Images, workers::Children};

pub struct Settings {
    /// `anser` itself, which is started as `keep sandbox FOLDER` and as `worker CONFIG [GPU_DEVICE...]`.
    pub program: File,
    /// The driver's own is within it, and no workload sees any of it.
    pub data_folder: PathBuf,
    /// Each defaults to all of the machine's.
    pub cpu_millis: Option<u64>,
    pub memory_bytes: Option<u64>,
    pub paths: Vec<PathBuf>,
    pub uid: u32,
    pub cards: Vec<Card>,
    pub gpu_reset_command: Option<PathBuf>,
    pub reach: Reach,
    /// In a VM, which has a firewall around it, a workload is on the machine's own network.
    pub shares_network: bool,
    pub log_bytes: u64,
    /// For one of many gateways. No other could take over a workload or a volume that is on its machine.
    pub is_for_workers_only: bool,
}

/// Within the data folder.
pub const VOLUMES: &str = "sandbox/volumes";

pub struct Sandbox {
    settings: Settings,
    folder: PathBuf,
    host: Host,
    cards: Cards,
    images: Images,
    workers: Children,
    seen: Arc<Seen>,
}

#[derive(Default)]
struct Seen {
    runs: Mutex<HashMap<RunId, Phase>>,
    changed: Notify,
}

impl Sandbox {
    /// Finds the runs that an earlier gateway left, and logs what this host cannot enforce.
    pub async fn open(settings: Settings, outbound: Outbound) -> io::Result<Self> {
        let (folder, host) = (settings.data_folder.join("sandbox"), Host::probe(&settings).await);
        host.shortcomings.iter().for_each(|it| tracing::warn!("{it}"));
        let (cards, images) = (Cards::new(&settings), Images::new(&folder, outbound));
        let sandbox =
            Self { settings, folder, host, cards, images, workers: Children::default(), seen: Arc::default() };
        sandbox.find_runs().await.map(|()| sandbox)
    }

    /// What a sandbox on this host could not enforce. It leaves the runs alone, so a server may be using them.
    pub async fn shortcomings(settings: &Settings) -> Vec<String> {
        Host::probe(settings).await.shortcomings
    }

    fn program(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.settings.program.as_raw_fd()).into()
    }
}

#[async_trait::async_trait]
impl Driver for Sandbox {
    fn hardware(&self) -> Hardware {
        let mut gpu_types = Vec::new();
        for card in &self.settings.cards {
            if !gpu_types.contains(&card.kind) {
                gpu_types.push(card.kind.clone());
            }
        }
        Hardware { processor: self.host.processor.clone(), gpu_types, is_remote: false }
    }

    fn machines(&self) -> Vec<Machine> {
        let cpu_millis = self.settings.cpu_millis.unwrap_or(self.host.cpu_millis);
        let memory_bytes = self.settings.memory_bytes.unwrap_or(self.host.memory_bytes);
        vec![Machine {
            name: "local".into(),
            cpu_millis,
            memory_bytes,
            gpus: self.cards.on_offer(),
            ..Machine::default()
        }]
    }

    fn check_usable(&self) -> Result<()> {
        if self.settings.is_for_workers_only {
            let why = "an installation with many gateways runs containers only on Kubernetes; ask for a VM instead";
            return Err(Code::InvalidRequest.because(why));
        }
        let unusable =
            || Code::Unavailable.because("this server cannot make sandboxes; the operator finds the cause in its log");
        self.host.can_confine.then_some(()).ok_or_else(unusable)
    }

    fn observe(&self) -> Option<HashMap<RunId, Phase>> {
        Some(self.seen.runs.lock().clone())
    }

    async fn changed(&self) {
        self.seen.changed.notified().await;
    }

    async fn start(&self, run: &Run) -> Result<()> {
        self.start_nodes(run).await
    }

    async fn open(&self, run: RunId, request: Request) -> Result<Channel> {
        runs::ask(&self.folder_of(run), request).await.map_err(anser_provisioner::keeper_error)
    }

    async fn log(&self, run: RunId, skip: u64) -> Result<Box<dyn AsyncRead + Send + Unpin>> {
        let Channel { reader, writer } = Driver::open(self, run, Request::Log(skip)).await?;
        Ok(Box::new(tokio::io::join(reader, writer)))
    }

    async fn remove(&self, run: RunId) -> Result<()> {
        self.remove_run(run).await
    }

    async fn remove_volume(&self, _: TenantId, volume: VolumeId, _: Option<&str>) -> Result<()> {
        Ok(disks::remove(&self.volume_at(volume)).await?)
    }

    async fn start_worker(&self, worker: Worker, placement: &Placement, _: Limits) -> Result<Channel> {
        let cards = self.cards.hand_to(worker.id, worker.tenant, placement).await?;
        let devices = cards.iter().flat_map(|card| &card.devices);
        self.workers
            .spawn(&self.program(), &worker, devices)
            .map_err(|error| anser_base::Error::unavailable("a new worker", error))
    }

    async fn stop_worker(&self, id: RunId) -> Option<Exit> {
        let exit = self.workers.stop(id).await;
        self.cards.users.lock().remove(&id);
        exit
    }

    async fn remove_tenant(&self, tenant: TenantId) -> Result<()> {
        self.images.remove_all_of(tenant).await
    }
}
