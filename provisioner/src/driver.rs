//! What the provisioner needs of a place where things run.

use std::{
    collections::{BTreeMap, HashMap},
    io,
    net::IpAddr,
    path::PathBuf,
    sync::Arc,
};

use anser_base::{ClaimId, Code, Error, GatewayId, Name, Result, RunId, TenantId, Time, VolumeId};
use anser_keeper::Request;
use anser_tenants::{Limits, Member};
use serde::{Deserialize, Serialize};
use tokio::io::AsyncRead;

use crate::{
    Cause, Channel, Exit, Group, Isolation, Kind, NewProcess, Packages, Process, Resources, placement::Placement,
};

/// One attempt at a workload, with everything looked up.
#[derive(Clone, Serialize, Deserialize)]
pub struct Run {
    pub id: RunId,
    pub tenant: TenantId,
    #[serde(skip)]
    pub quota: Limits,
    /// Absent, like the command, for a keeper alone that moves a volume's files.
    pub kind: Option<Kind>,
    /// Empty for its image's own, in that image's working folder.
    pub command: Vec<String>,
    /// Secrets are among them.
    pub variables: BTreeMap<String, String>,
    /// Absent for the driver's own default.
    pub image: Option<Image>,
    pub resources: Resources,
    /// Whether those are only its limits, and need not be set aside for it.
    #[serde(default)]
    pub is_unreserved: bool,
    pub placement: Placement,
    pub scratch_bytes: u64,
    /// Each is created if it is new.
    pub disks: Vec<Disk>,
    /// For a distributed job. All else here is the same for each of its nodes.
    pub group: Option<Group>,
    /// For a tenant's own VM, which has no command and no keeper.
    #[serde(skip)]
    pub boot: Option<Boot>,
}

/// What a VM is told that is to make a run within itself.
#[derive(Serialize, Deserialize)]
pub struct Orders {
    pub run: Run,
    /// The serial numbers of the run's disks, in their order, and of its scratch disk.
    pub volumes: Vec<String>,
    pub scratch: Option<String>,
    pub has_gpus: bool,
    pub log_bytes: u64,
    pub now: Time,
}

#[derive(Clone)]
pub struct Boot {
    pub image: BootImage,
    pub root: Disk,
    pub name: Name,
    pub ssh_keys: Vec<String>,
    pub user_data: Option<String>,
}

/// An image for VMs, as it was when one was made from it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct BootImage {
    pub sha256: String,
    /// The least that a disk made from it can have.
    pub disk_bytes: u64,
    pub needs_bios: bool,
    /// Who gets the SSH keys.
    pub user: String,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Image {
    pub reference: String,
    /// `USER:PASSWORD`.
    pub login: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Disk {
    pub id: VolumeId,
    pub size_bytes: u64,
    pub path: String,
    pub is_read_only: bool,
}

/// A model worker. It has no row, as it ends with the gateway that started it.
#[derive(Debug)]
pub struct Worker {
    pub id: RunId,
    pub tenant: TenantId,
    /// Passed on unread.
    pub config: String,
    /// Holds a folder for each model that it may load.
    pub models: PathBuf,
    pub resources: Resources,
    /// Workers with one claim use one share of a GPU together.
    pub claim: ClaimId,
}

/// How a run stands.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub enum Phase {
    /// With what for, in words for its tenant.
    Waiting(String),
    Running {
        since: Time,
    },
    Ended(Finish),
    /// Its machine does not answer.
    Unknown,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Finish {
    /// From its start to its end, if it is known to have run.
    pub ran: Option<(Time, Time)>,
    pub cause: Cause,
    pub exit_code: Option<i32>,
    pub detail: String,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct Machine {
    pub name: String,
    pub cpu_millis: u64,
    pub memory_bytes: u64,
    pub gpus: Vec<Gpu>,
    pub isolation: Isolation,
    pub standing: Standing,
    /// Machines with the same one have a fast network between them.
    pub fabric: Option<String>,
    /// When its driver last had word of it, if that can lag. Nothing on it is billed beyond.
    pub heard_at: Option<Time>,
}

/// What needs a machine that is not open waits for it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Standing {
    #[default]
    Open,
    Closed,
    /// What runs on it goes back to the queue.
    Draining,
    /// Nothing is known of its runs, so they keep their places.
    Silent,
}

/// A whole device, or a MIG slice.
#[derive(Debug, Clone, PartialEq)]
pub struct Gpu {
    /// The same after a restart.
    pub id: String,
    pub kind: Name,
    pub has_fractions: bool,
    /// Those of one machine with the same number go to one VM together, or to none.
    pub iommu_group: Option<u32>,
}

impl Gpu {
    /// From a product's name, such as "NVIDIA H100 PCIe", to a type that plans can price: `h100-pcie`.
    pub fn kind_of(product: &str) -> Name {
        let product = product.to_ascii_lowercase();
        let words = product.split(|c: char| !c.is_ascii_alphanumeric() && !"._".contains(c));
        let kind =
            words.filter(|word| !matches!(*word, "" | "nvidia" | "tesla" | "geforce")).collect::<Vec<_>>().join("-");
        kind[kind.len().saturating_sub(32)..].trim_start_matches(['-', '.', '_']).parse().unwrap_or(Name::fixed("gpu"))
    }
}

impl Finish {
    pub fn unstarted(cause: Cause, detail: impl Into<String>) -> Self {
        Self { ran: None, cause, exit_code: None, detail: detail.into() }
    }
}

/// What model workers run on.
#[derive(Debug, Clone, Default)]
pub struct Hardware {
    pub processor: String,
    pub gpu_types: Vec<Name>,
    /// Whether they cannot see this machine's files.
    pub is_remote: bool,
}

/// An error with the code `Unavailable` is worth another try. The others' messages are for the tenant.
#[async_trait::async_trait]
pub trait Driver: Send + Sync {
    fn hardware(&self) -> Hardware;
    fn machines(&self) -> Vec<Machine>;
    /// Says why it can run no command at all, if so.
    fn check_usable(&self) -> Result<()>;

    /// Whether runs on different machines can use one volume at once.
    fn shares_volumes(&self) -> bool {
        false
    }

    /// Every run of this installation that has left anything behind, and no other. `None` while it cannot tell.
    fn observe(&self) -> Option<HashMap<RunId, Phase>>;
    /// Returns once that may have changed since the last call.
    async fn changed(&self);

    /// Returns once the run's keeper waits for [`Request::Begin`]. It may be repeated, or dropped halfway.
    /// For a group it does so for every node, and each is then a run under its [`crate::node_id`].
    async fn start(&self, run: &Run) -> Result<()>;
    /// Makes a request of a run's keeper.
    async fn open(&self, run: RunId, request: Request) -> Result<Channel>;
    /// The command's output after `skip` bytes, until it ends.
    async fn log(&self, run: RunId, skip: u64) -> Result<Box<dyn AsyncRead + Send + Unpin>>;
    /// Returns once nothing is left of the run, and its GPUs are free. That holds for one that it never knew.
    async fn remove(&self, run: RunId) -> Result<()>;
    /// `machine` is where it is, if the driver's volumes are on machines and it has been used.
    async fn remove_volume(&self, tenant: TenantId, volume: VolumeId, machine: Option<&str>) -> Result<()>;

    async fn start_worker(&self, worker: Worker, placement: &Placement, quota: Limits) -> Result<Channel>;
    /// Ends a worker if it still runs, and forgets it. `None` if it is not known.
    async fn stop_worker(&self, id: RunId) -> Option<Exit>;

    /// From now on this gateway is the one that starts and removes runs.
    async fn lead(&self) -> Result<()> {
        Ok(())
    }
    fn step_down(&self) {}
    /// For a driver whose workers leave something behind when their gateway dies. Those of `gateways` stay.
    async fn remove_stray_workers(&self, _gateways: &[GatewayId]) -> Result<()> {
        Ok(())
    }
    /// Removes what a start that was cut short may have left where [`Self::observe`] does not look.
    async fn remove_half_started(&self, _: TenantId, _: RunId) -> Result<()> {
        Ok(())
    }
    /// Removes what it keeps for a tenant that has no runs and no volumes.
    async fn remove_tenant(&self, _: TenantId) -> Result<()> {
        Ok(())
    }
}

/// What only the driver of VMs can do.
#[async_trait::async_trait]
pub trait Hypervisors: Driver {
    fn boot_image(&self, name: &Name) -> Result<BootImage>;
    /// On its tenant's network.
    fn address(&self, run: RunId) -> Option<IpAddr>;
    /// Makes `to` a copy of a VM's disk, or of a copy of that. A VM may be running from `from`.
    async fn copy_disk(&self, machine: &str, from: VolumeId, to: VolumeId) -> Result<()>;
}

pub struct Drivers {
    pub containers: Arc<dyn Driver>,
    pub vms: Arc<dyn Hypervisors>,
}

impl Drivers {
    pub(crate) fn of(&self, isolation: Isolation) -> Arc<dyn Driver> {
        match isolation {
            Isolation::Container => Arc::clone(&self.containers),
            Isolation::Vm => Arc::clone(&self.vms) as _,
        }
    }

    pub(crate) fn machines(&self) -> Vec<Machine> {
        self.containers.machines().into_iter().chain(self.vms.machines()).collect()
    }
}

/// What serving needs of the provisioner. A worker ends when its channel closes.
#[async_trait::async_trait]
pub trait Workers: Send + Sync {
    fn hardware(&self, isolation: Isolation) -> Hardware;
    /// Says why no worker can have that isolation, if so.
    fn check_isolation(&self, isolation: Isolation) -> Result<()>;
    async fn start(&self, worker: Worker) -> Result<Channel>;
    async fn stop(&self, id: RunId) -> Option<Exit>;

    /// Has their environment built, unless it is there or on its way.
    async fn install(&self, by: &Member, packages: &Packages) -> Result<()>;
    /// A build that has failed is an error, with the end of its log.
    async fn is_installed(&self, tenant: TenantId, environment: &Name) -> Result<bool>;
    /// Only the leader can. It returns once the command has its files.
    async fn start_process(self: Arc<Self>, new: NewProcess) -> Result<Process>;
}

/// A keeper's own refusal is for the tenant. A broken connection may mend.
pub fn keeper_error(error: io::Error) -> Error {
    match error.downcast::<Error>() {
        Ok(ours) => ours,
        Err(error) if error.kind() == anser_keeper::client::REFUSED => Code::InvalidRequest.because(error.to_string()),
        Err(error) => Code::Unavailable.because(format!("the workload cannot be reached ({})", error.kind())),
    }
}
