//! What this machine has, and what it can enforce.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::PathBuf,
};

use crate::{Settings, cgroups::Cgroups};

/// Where administrators' programs are, which an ordinary user's `PATH` often lacks.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

pub struct Host {
    pub processor: String,
    pub cpu_millis: u64,
    pub memory_bytes: u64,
    /// Whom workloads run as, if the gateway is root.
    pub uid: Option<u32>,
    pub can_confine: bool,
    pub cgroups: Option<Cgroups>,
    pub has_disk_images: bool,
    pub has_network: bool,
    /// What it cannot enforce, each with what that would take.
    pub shortcomings: Vec<String>,
}

pub fn search_path() -> String {
    std::env::var("PATH").map_or_else(|_| SYSTEM_PATH.into(), |own| format!("{SYSTEM_PATH}:{own}"))
}

/// A program of the host's, with nothing of the gateway's environment.
pub fn tool(program: &str) -> std::process::Command {
    let mut command = std::process::Command::new(program);
    command.env_clear().env("PATH", search_path()).stdin(std::process::Stdio::null());
    command
}

pub fn succeeded(output: std::process::Output) -> std::io::Result<()> {
    let said =
        || std::io::Error::other(format!("{}: {}", output.status, String::from_utf8_lossy(&output.stderr).trim()));
    output.status.success().then_some(()).ok_or_else(said)
}

pub async fn run(command: std::process::Command) -> std::io::Result<()> {
    tokio::process::Command::from(command).kill_on_drop(true).output().await.and_then(succeeded)
}

fn has(program: &str) -> bool {
    search_path().split(':').any(|folder| PathBuf::from(folder).join(program).is_file())
}

impl Host {
    pub async fn probe(settings: &Settings) -> Self {
        let (uid, opens) = (rustix::process::geteuid().is_root().then_some(settings.uid), |device| {
            File::options().write(true).open(device).is_ok()
        });
        let mut trial = tool("bwrap");
        trial
            .args([
                "--unshare-all",
                "--unshare-user",
                "--disable-userns",
                "--ro-bind",
                "/",
                "/",
                "--proc",
                "/proc",
                "true",
            ])
            .current_dir("/");
        uid.map(|uid| trial.uid(uid).gid(uid));
        let (confinement, cgroups) = (run(trial).await, Cgroups::find());
        let mut host = Self {
            processor: processor(),
            cpu_millis: std::thread::available_parallelism().map_or(1, usize::from) as u64 * 1000,
            memory_bytes: fact("/proc/meminfo", "MemTotal")
                .and_then(|kib| kib.trim_end_matches(" kB").parse().ok())
                .unwrap_or(0)
                << 10,
            uid,
            can_confine: confinement.is_ok(),
            cgroups: cgroups.as_ref().ok().cloned(),
            has_disk_images: uid.is_some() && opens("/dev/loop-control") && has("mkfs.ext4"),
            has_network: opens("/dev/net/tun") && has("slirp4netns") && has("nft"),
            shortcomings: Vec::new(),
        };
        let mut lacks = |what: &str| host.shortcomings.push(what.into());
        if !settings.cards.is_empty() && settings.gpu_reset_command.is_none() {
            lacks("a GPU's memory is not cleared between tenants: that needs gpu_reset_command");
        }
        if settings.is_for_workers_only {
            return host;
        }
        if let Err(error) = confinement {
            lacks(&format!(
                "jobs and workspaces cannot run: they need bubblewrap 0.8 or later, and user namespaces ({error})"
            ));
            return host;
        }
        if let Err(error) = cgroups {
            lacks(&format!(
                "workloads' CPU is not limited, and their memory only for each process: there is no cgroup to use ({error})"
            ));
        }
        if !host.has_disk_images {
            lacks("workloads' disks are only measured now and then: hard limits need root, loop devices and mkfs.ext4");
        }
        if !(has("ip") && has("nsenter")) {
            lacks("distributed jobs cannot run: they need iproute2 and nsenter");
        }
        if !host.has_network && (settings.reach.public || !settings.reach.ranges.is_empty()) {
            lacks("workloads have no network: that needs slirp4netns, nft and /dev/net/tun");
        }
        host
    }
}

/// From a file of `NAME: VALUE` lines.
pub fn fact(file: impl AsRef<std::path::Path>, key: &str) -> Option<String> {
    let facts = fs::read_to_string(file).ok()?;
    let (_, value) = facts.lines().filter_map(|line| line.split_once(':')).find(|(name, _)| name.trim() == key)?;
    Some(value.trim().into())
}

/// Virtual machines often hide the name's details, so the model's number goes with it.
fn processor() -> String {
    let fact = |key| fact("/proc/cpuinfo", key);
    let name = fact("model name").or_else(|| fact("CPU implementer")).unwrap_or(std::env::consts::ARCH.into());
    format!("{name} (model {})", fact("model").or_else(|| fact("CPU part")).unwrap_or("unknown".into()))
}
