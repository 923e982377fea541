//! What a tenant asks of a workload, and the limits on that.

use std::collections::BTreeMap;

use anser_base::{ArchiveId, Code, Name, Result, VolumeId, WorkloadId};
use anser_billing::{Holding, Labels};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use crate::{
    Resources,
    placement::{Nodes, WHOLE},
    vms::VmSpec,
};

const DEFAULT_CPU_MILLIS: u32 = 1000;
const DEFAULT_MEMORY_BYTES: u64 = 2 << 30;
const MIN_CPU_MILLIS: u32 = 10;
const MIN_MEMORY_BYTES: u64 = 32 << 20;
const DEFAULT_DISK_BYTES: u64 = 10 << 30;
const MIN_DISK_BYTES: u64 = 16 << 20;
const MAX_DISK_BYTES: u64 = 1 << 50;
pub(crate) const MAX_TEXT_BYTES: usize = 128 << 10;
const MAX_SECRETS: usize = 30;
const MAX_MOUNTS: usize = 16;
const MAX_REFERENCE_BYTES: usize = 500;
#[rustfmt::skip]
const SYSTEM_FOLDERS: [&str; 14] =
    ["anser", "bin", "dev", "etc", "lib", "lib32", "lib64", "opt", "proc", "run", "sbin", "sys", "tmp", "usr"];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub resources: Resources,
    pub scratch_bytes: Option<u64>,
    pub image: Option<String>,
    pub image_secret: Option<Name>,
    pub environment: Option<Name>,
    pub variables: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, Name>,
    pub mounts: Vec<Mount>,
    pub labels: Labels,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Mount {
    pub volume: Name,
    pub path: String,
    pub is_read_only: bool,
}

/// What only its launch needs.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Spec {
    pub command: Vec<String>,
    pub setup: Setup,
    pub vm: Option<VmSpec>,
    /// Of its archive, which may be gone by the time a model records it.
    pub archive_sha256: Option<String>,
    pub recipe: Option<crate::RecipeUse>,
    pub metric_patterns: BTreeMap<String, String>,
    pub sweep: Option<Name>,
}

/// What the reconciler needs at every pass.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Demand {
    pub resources: Resources,
    pub priority: i32,
    pub is_preemptible: bool,
    pub retries: u32,
    pub time_limit_seconds: Option<u64>,
    pub idle_timeout_seconds: Option<u64>,
    pub archive: Option<ArchiveId>,
    pub environment: Option<WorkloadId>,
    /// In the order of the mounts.
    pub volumes: Vec<VolumeId>,
    pub read_only_volumes: Vec<VolumeId>,
    /// For a distributed job, even of one node. Each gets the resources.
    pub nodes: Option<u32>,
    /// Whether those must be on one machine, as their disks can be on no more.
    pub is_together: bool,
    pub has_checkpoint: bool,
    /// Over all attempts. It is stopped then, and never billed for more.
    pub budget_seconds: Option<u64>,
    pub calls: Option<crate::Calls>,
}

impl Demand {
    pub fn node_count(&self) -> u32 {
        self.nodes.unwrap_or(1)
    }

    pub fn group(&self) -> Nodes {
        Nodes { count: self.node_count(), is_together: self.is_together }
    }

    /// What it needs, in words.
    pub fn need(&self) -> String {
        match self.node_count() {
            1 => self.resources.to_string(),
            count => format!("{count} nodes of {}", self.resources),
        }
    }

    /// What all its nodes pay for.
    pub fn holding(&self) -> Holding {
        let (Resources { cpu_millis, memory_bytes, gpu_millis, gpu_type, .. }, nodes) =
            (self.resources.clone(), self.node_count());
        Holding {
            cpu_millis: cpu_millis.saturating_mul(nodes),
            memory_bytes: memory_bytes.saturating_mul(nodes.into()),
            gpu_millis: gpu_millis.saturating_mul(nodes),
            gpu_type,
            is_preemptible: self.is_preemptible,
        }
    }
}

pub(crate) fn require(holds: bool, otherwise: impl FnOnce() -> String) -> Result<()> {
    holds.then_some(()).ok_or_else(|| Code::InvalidRequest.because(otherwise()))
}

pub(crate) fn disk_size(what: &str, bytes: Option<u64>) -> Result<u64> {
    let bytes = bytes.unwrap_or(DEFAULT_DISK_BYTES);
    require((MIN_DISK_BYTES..=MAX_DISK_BYTES).contains(&bytes), || format!("{what} must be from 16 MiB to 1 PiB"))?;
    Ok(bytes)
}

pub(crate) fn check_image(image: Option<&str>) -> Result<()> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "._-/:@".contains(c);
    let is_plain =
        |it: &str| it.len() <= MAX_REFERENCE_BYTES && it.starts_with(char::is_alphanumeric) && it.chars().all(allowed);
    require(image.is_none_or(|it| is_plain(it) && !it.contains("//") && !it.contains("..")), || {
        "write an image as [REGISTRY/]NAME[:TAG][@DIGEST]".into()
    })
}

impl Spec {
    pub(crate) fn of_command(command: impl IntoIterator<Item = impl Into<String>>, setup: Setup) -> Self {
        Self { command: command.into_iter().map(Into::into).collect(), setup, ..Self::default() }
    }

    /// Fills in the defaults.
    pub(crate) fn check(&mut self) -> Result<()> {
        let Setup { resources, scratch_bytes, image, environment, variables, secrets, mounts, labels, .. } =
            &mut self.setup;
        if resources.cpu_millis == 0 {
            resources.cpu_millis = DEFAULT_CPU_MILLIS;
        }
        if resources.memory_bytes == 0 {
            resources.memory_bytes = DEFAULT_MEMORY_BYTES;
        }
        require(resources.cpu_millis >= MIN_CPU_MILLIS && resources.memory_bytes >= MIN_MEMORY_BYTES, || {
            "a workload needs at least 0.01 CPU and 32 MiB of memory".into()
        })?;
        require(resources.gpu_millis < WHOLE || resources.gpu_millis % WHOLE == 0, || {
            "gpu must be below 1, or a whole number".into()
        })?;
        check_mounts(mounts).and_then(|()| labels.check())?;
        if self.vm.is_some() {
            return Ok(());
        }
        *scratch_bytes = Some(disk_size("the scratch disk", *scratch_bytes)?);
        check_image(image.as_deref())?;
        require(image.is_none() || environment.is_none(), || "give an image or an environment, not both".into())?;

        require(self.command.first().is_some_and(|program| !program.is_empty()), || "the command is empty".into())?;
        let texts = || self.command.iter().chain(variables.keys()).chain(variables.values()).chain(secrets.keys());
        require(
            texts().map(|text| text.len() + 8).sum::<usize>() < MAX_TEXT_BYTES && secrets.len() <= MAX_SECRETS,
            || format!("a command and its variables can have {} KiB, and {MAX_SECRETS} secrets", MAX_TEXT_BYTES >> 10),
        )?;
        require(!texts().any(|text| text.contains('\0')), || "a command and its variables cannot hold a NUL".into())?;
        for name in variables.keys().chain(secrets.keys()) {
            let is_plain =
                name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') && (1..=200).contains(&name.len());
            require(is_plain && !name.starts_with(char::is_numeric), || {
                format!("'{name:.140}' cannot name a variable: use up to 200 letters, digits and '_'")
            })?;
        }
        Ok(())
    }
}

fn check_mounts(mounts: &mut [Mount]) -> Result<()> {
    require(mounts.len() <= MAX_MOUNTS, || format!("a workload can have {MAX_MOUNTS} volumes"))?;
    mounts.iter_mut().for_each(|mount| mount.path.truncate(mount.path.trim_end_matches('/').len()));
    for (index, Mount { volume, path, .. }) in mounts.iter().enumerate() {
        let parts: Vec<_> = path.split('/').collect();
        let is_plain = matches!(parts[..], ["", top, ..] if !SYSTEM_FOLDERS.contains(&top))
            && parts.len() <= 8
            && parts[1..].iter().all(|part| part.parse::<Name>().is_ok());
        require(is_plain, || {
            format!("'{path:.140}' must be a plain, absolute path outside the system's folders, such as /data")
        })?;
        let nested = |one: &str, other: &str| std::path::Path::new(one).starts_with(other);
        let clashes = |other: &Mount| other.volume == *volume || nested(path, &other.path) || nested(&other.path, path);
        require(!mounts[..index].iter().any(clashes), || {
            format!("the volume {volume} is named twice, or shares its path with another")
        })?;
    }
    Ok(())
}
