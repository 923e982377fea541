use std::{
    fs::File,
    path::{Path, PathBuf},
    time::Duration,
};

use anser_base::{GatewayId, Name};
use anser_outbound::{Policy, Reach};
use anser_provisioner::{Isolation, PoolExtras};
use anser_sandbox::Card;
use anyhow::{Context, Result, bail, ensure};
use bytesize::ByteSize;
use clap::{ValueEnum, builder::BoolishValueParser};

use super::size_within;

const DEFAULT_POD_IMAGE: &str = "python:3.12";

#[derive(Debug, Clone, clap::Args)]
pub struct WorkloadSettings {
    /// Where jobs, workspaces and model workers run, unless they are in VMs
    #[arg(long, env = "ANSER_DRIVER", value_name = "DRIVER", default_value = "sandbox", ignore_case = true)]
    driver: DriverKind,

    /// For jobs, workspaces, volumes and environments that name none: container or vm
    #[arg(long, env = "ANSER_DEFAULT_ISOLATION", value_name = "KIND", default_value = "container", value_parser = isolation)]
    default_isolation: Isolation,

    /// For workloads that name none [default: the host's system folders; on Kubernetes python:3.12]
    #[arg(long, env = "ANSER_DEFAULT_IMAGE", value_name = "IMAGE")]
    default_image: Option<String>,

    /// What workloads may connect to: public addresses and --outbound-allow, only the latter, or nothing
    #[arg(long, env = "ANSER_WORKLOAD_OUTBOUND", value_name = "WHERE", default_value = "public", ignore_case = true)]
    workload_outbound: Outward,

    /// From SIGTERM to SIGKILL, when a workload is stopped
    #[arg(long, env = "ANSER_STOP_GRACE", value_name = "TIME", default_value = "30s", value_parser = grace)]
    stop_grace: Duration,

    /// How much of one workload's output is kept
    #[arg(long, env = "ANSER_MAX_LOG_SIZE", value_name = "SIZE", default_value = "64MiB")]
    #[arg(value_parser = size_within(ByteSize::kib(1), ByteSize::gib(16)))]
    max_log_size: u64,

    /// Each workspace's JupyterLab is at ID. before this
    #[arg(long, env = "ANSER_WORKSPACE_DOMAIN", value_name = "DOMAIN", default_value = "localhost")]
    pub workspace_domain: String,

    /// The GPUs to offer: auto for those that NVML finds, or a list such as h100=/dev/nvidia0,h100=/dev/nvidia1
    #[arg(long, env = "ANSER_GPUS", value_name = "TYPE=DEVICE", value_delimiter = ',', value_parser = gpu)]
    gpus: Vec<Offered>,

    /// Types of GPU whose devices different tenants may share, with commas between
    #[arg(long, env = "ANSER_TRUSTED_GPU_TYPES", value_name = "TYPE", value_delimiter = ',', value_parser = gpu_type)]
    trusted_gpu_types: Vec<Name>,

    /// The smallest fraction of a GPU that a tenant can ask for
    #[arg(long, env = "ANSER_MIN_GPU_SHARE", value_name = "SHARE", default_value = "0.1", value_parser = thousandths)]
    min_gpu_share: u32,

    /// Variables for distributed jobs on a type of GPU, or on `cpu`, with spaces between: h100:NCCL_IB_HCA=mlx5
    #[arg(long, env = "ANSER_POOL_VARIABLES", value_name = "TYPE:NAME=VALUE", value_delimiter = ' ', value_parser = pool_variable)]
    pool_variables: Vec<(Option<Name>, (String, String))>,

    /// RDMA devices for them, with spaces between: h100:/dev/infiniband/uverbs0, or on Kubernetes h100:rdma/hca
    #[arg(long, env = "ANSER_POOL_DEVICES", value_name = "TYPE:DEVICE", value_delimiter = ' ', value_parser = of_pool)]
    pool_devices: Vec<(Option<Name>, String)>,

    /// A program that is run with a GPU's UUID or device file before it passes to another tenant
    #[arg(long, env = "ANSER_GPU_RESET_COMMAND", value_name = "PROGRAM")]
    gpu_reset_command: Option<PathBuf>,

    /// The cores that jobs and workspaces can hold together [default: all]
    #[arg(long, env = "ANSER_SANDBOX_CPU", value_name = "CORES", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    sandbox_cpu: Option<u32>,

    /// The same for memory
    #[arg(long, env = "ANSER_SANDBOX_MEMORY", value_name = "SIZE")]
    #[arg(value_parser = size_within(ByteSize::mib(32), ByteSize::pib(1)))]
    sandbox_memory: Option<u64>,

    /// Further folders of the host that workloads can read, such as /opt/conda, with commas between
    #[arg(long, env = "ANSER_SANDBOX_PATHS", value_name = "DIR", value_delimiter = ',')]
    sandbox_paths: Vec<PathBuf>,

    /// Whom workloads run as, if the server is root
    #[arg(long, env = "ANSER_SANDBOX_UID", value_name = "UID", default_value_t = 61_000)]
    #[arg(value_parser = clap::value_parser!(u32).range(1..i64::from(i32::MAX)))]
    sandbox_uid: u32,

    /// The image with this version of anser, for keepers and model workers
    #[arg(long, env = "ANSER_KUBERNETES_IMAGE", value_name = "IMAGE")]
    kubernetes_image: Option<String>,

    /// For volumes [default: the cluster's]
    #[arg(long, env = "ANSER_KUBERNETES_STORAGE_CLASS", value_name = "NAME")]
    kubernetes_storage_class: Option<String>,

    /// For volumes
    #[arg(long, env = "ANSER_KUBERNETES_ACCESS_MODE", value_name = "MODE", default_value = "ReadWriteOnce")]
    #[arg(value_parser = ["ReadWriteOnce", "ReadWriteMany"])]
    kubernetes_access_mode: String,

    /// For all pods, such as gvisor
    #[arg(long, env = "ANSER_KUBERNETES_RUNTIME_CLASS", value_name = "NAME")]
    kubernetes_runtime_class: Option<String>,

    /// Kueue's ClusterQueue, in which every job then waits as well
    #[arg(long, env = "ANSER_KUBERNETES_QUEUE", value_name = "NAME")]
    kubernetes_queue: Option<String>,

    /// Reach pods by their addresses, and not through the API server
    #[arg(long, env = "ANSER_KUBERNETES_DIRECT", value_name = "BOOL", default_value = "false")]
    #[arg(action = clap::ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    kubernetes_direct: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum DriverKind {
    Sandbox,
    Kubernetes,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
enum Outward {
    Public,
    Allowed,
    None,
}

#[derive(Debug, Clone)]
enum Offered {
    Discovered,
    Named(Name, PathBuf),
}

impl WorkloadSettings {
    pub fn rules(&self) -> anser_provisioner::Settings {
        let (default_image, trusted_gpu_types) = (self.default_image.clone(), self.trusted_gpu_types.clone());
        anser_provisioner::Settings {
            default_image,
            default_isolation: self.default_isolation,
            stop_grace: self.stop_grace,
            log_bytes: self.max_log_size,
            trusted_gpu_types,
            min_gpu_millis: self.min_gpu_share,
            pool_extras: PoolExtras { variables: self.pool_variables.clone(), devices: self.pool_devices.clone() },
            recipe_code: anser_recipes::CODE,
        }
    }

    fn reach(&self, policy: &Policy) -> Reach {
        let ranges = if self.workload_outbound == Outward::None { Vec::new() } else { policy.allowed.clone() };
        Reach { public: self.workload_outbound == Outward::Public, ranges }
    }

    pub fn for_vms(&self, policy: &Policy) -> anser_libvirt::Settings {
        anser_libvirt::Settings { reach: self.reach(policy), log_bytes: self.max_log_size }
    }

    /// Absent unless that is the driver.
    pub fn for_kubernetes(&self, policy: &Policy, gateway: GatewayId) -> Result<Option<anser_kubernetes::Settings>> {
        if self.driver != DriverKind::Kubernetes {
            return Ok(None);
        }
        ensure!(self.gpus.is_empty(), "gpus is for the sandbox; on Kubernetes they are read from the nodes");
        Ok(Some(anser_kubernetes::Settings {
            gateway,
            image: self.kubernetes_image.clone().context("the driver kubernetes needs kubernetes_image")?,
            default_image: self.default_image.as_deref().unwrap_or(DEFAULT_POD_IMAGE).into(),
            storage_class: self.kubernetes_storage_class.clone(),
            access_mode: self.kubernetes_access_mode.clone(),
            runtime_class: self.kubernetes_runtime_class.clone(),
            cluster_queue: self.kubernetes_queue.clone(),
            is_direct: self.kubernetes_direct,
            reach: self.reach(policy),
            trusted_gpu_types: self.trusted_gpu_types.clone(),
        }))
    }

    pub fn for_sandbox(
        &self,
        policy: &Policy,
        data_dir: &Path,
        is_one_of_many: bool,
    ) -> Result<anser_sandbox::Settings> {
        let existing =
            |setting, path: &PathBuf| path.canonicalize().with_context(|| format!("{setting}: {}", path.display()));
        let settings = anser_sandbox::Settings {
            // This very program, even after an upgrade has replaced its file. Valgrind lets it be opened, but not run.
            program: File::open("/proc/self/exe").context("cannot open this program")?,
            data_folder: data_dir.into(),
            cpu_millis: self.sandbox_cpu.map(|cores| u64::from(cores) * 1000),
            memory_bytes: self.sandbox_memory,
            paths: self.sandbox_paths.iter().map(|path| existing("sandbox_paths", path)).collect::<Result<_>>()?,
            uid: self.sandbox_uid,
            cards: self.cards()?,
            gpu_reset_command: self
                .gpu_reset_command
                .as_ref()
                .map(|path| existing("gpu_reset_command", path))
                .transpose()?,
            reach: self.reach(policy),
            shares_network: false,
            log_bytes: self.max_log_size,
            is_for_workers_only: is_one_of_many,
        };
        ensure!(
            !settings.paths.iter().any(|path| path.starts_with(data_dir)),
            "sandbox_paths cannot be within the data folder"
        );
        Ok(settings)
    }

    fn cards(&self) -> Result<Vec<Card>> {
        let mut cards = Vec::<Card>::new();
        for offered in &self.gpus {
            let Offered::Named(kind, device) = offered else {
                ensure!(self.gpus.len() == 1, "gpus is either auto or a list");
                return Card::discover().context("gpus: NVML cannot list the GPUs; is NVIDIA's driver installed?");
            };
            let device = device.canonicalize().with_context(|| format!("gpus: {}", device.display()))?;
            if cards.iter().any(|earlier| earlier.devices.contains(&device)) {
                bail!("gpus: {} is named twice", device.display());
            }
            cards.push(Card { id: device.display().to_string(), kind: kind.clone(), devices: vec![device] });
        }
        Ok(cards)
    }
}

fn gpu(text: &str) -> Result<Offered> {
    if text.trim().eq_ignore_ascii_case("auto") {
        return Ok(Offered::Discovered);
    }
    let (kind, device) = text.split_once('=').context("write auto, or TYPE=DEVICE, such as h100=/dev/nvidia0")?;
    Ok(Offered::Named(gpu_type(kind)?, device.trim().into()))
}

fn of_pool(text: &str) -> Result<(Option<Name>, String)> {
    let (pool, extra) = text
        .split_once(':')
        .filter(|(_, extra)| !extra.is_empty())
        .context("begin with a type of GPU or cpu, and a colon")?;
    Ok((Some(gpu_type(pool)?).filter(|pool| pool.as_str() != "cpu"), extra.into()))
}

fn pool_variable(text: &str) -> Result<(Option<Name>, (String, String))> {
    let (pool, variable) = of_pool(text)?;
    let is_plain = |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let (name, value) = variable.split_once('=').filter(|(name, _)| is_plain(name)).context("write TYPE:NAME=VALUE")?;
    Ok((pool, (name.into(), value.into())))
}

fn gpu_type(text: &str) -> Result<Name> {
    anser_billing::Product::new(anser_billing::Meter::GpuHours, Some(text.trim()))?;
    Ok(text.trim().to_ascii_lowercase().parse()?)
}

fn isolation(text: &str) -> Result<Isolation> {
    text.trim().to_ascii_lowercase().parse().ok().context("write container or vm")
}

fn thousandths(text: &str) -> Result<u32> {
    let share = text.trim().parse().ok().filter(|share| (0.001..=1.0).contains(share));
    share.map(|share: f64| (share * 1000.0).round() as u32).context("write a number from 0.001 to 1")
}

fn grace(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(time <= Duration::from_hours(1), "it can be up to an hour");
    Ok(time)
}
