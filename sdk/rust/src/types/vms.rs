use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Mount;

#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NewVm {
    /// The default is made up.
    pub name: Option<String>,
    /// One of the operator's images.
    pub image: String,
    /// Whole cores. The default is 1.
    pub cpu: Option<f64>,
    /// The default is 2 GiB.
    pub memory_bytes: Option<u64>,
    /// Whole GPUs.
    pub gpu: Option<f64>,
    /// The default is the first that the server offers.
    pub gpu_type: Option<String>,
    /// The default is 10 GiB, or the image's size if that is more.
    pub disk_bytes: Option<u64>,
    /// Each is the text of a public key's file, or of `authorized_keys`.
    pub ssh_keys: Vec<String>,
    /// For cloud-init, up to 64 KiB. No call gives it back.
    pub user_data: Option<String>,
    /// They must have the isolation `vm`.
    pub volumes: Vec<Mount>,
    pub labels: BTreeMap<String, String>,
}

/// What a VM has beyond other workloads.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Vm {
    /// Who has the SSH keys.
    pub user: String,
    pub disk_bytes: u64,
    /// While it runs. Only the tenant's other guests on its host can reach it.
    pub address: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Reboot {
    /// Resets it without asking its system.
    pub hard: bool,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewSnapshot {
    pub name: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Snapshot {
    pub name: String,
    /// What it counts as, in the quota and on the bill.
    pub size_bytes: u64,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Firmware {
    #[default]
    Uefi,
    Bios,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct NewImage {
    /// Of the file.
    pub sha256: String,
    /// The default is `uefi`, which large GPUs need.
    #[param(inline)]
    pub firmware: Option<Firmware>,
    /// Who gets a VM's SSH keys. The default is `anser`, whom cloud-init makes.
    pub user: Option<String>,
}

/// A disk that VMs boot from.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Image {
    pub name: String,
    pub sha256: String,
    pub file_bytes: u64,
    /// The least that a VM's disk can have.
    pub disk_bytes: u64,
    pub firmware: Firmware,
    pub user: String,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewHost {
    pub name: String,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedHost {
    #[serde(flatten)]
    pub host: Host,
    /// For `anser-host join`. It works once, within a day.
    pub token: String,
}

/// A hypervisor.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Host {
    pub name: String,
    pub state: HostState,
    /// Why it is silent.
    pub reason: Option<String>,
    pub scheduling: Scheduling,
    pub address: Option<String>,
    /// Since the server started.
    pub last_seen_at: Option<DateTime<Utc>>,
    pub guests: u32,
    pub processor: String,
    /// These two are what it offers.
    pub cpu: u32,
    pub memory_bytes: u64,
    pub numa_nodes: Vec<NumaNode>,
    /// All that it has, offered or not.
    pub gpus: Vec<HostGpu>,
    pub created_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum HostState {
    /// Its token has not been used.
    Joining,
    Ready,
    Silent,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Scheduling {
    Open,
    /// Nothing new starts on it.
    Cordoned,
    /// What runs on it is also stopped, and queued again.
    Draining,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct HostChange {
    pub scheduling: Scheduling,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct HostRemoval {
    /// Gives up its guests and disks as lost.
    pub force: Option<bool>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct NumaNode {
    pub id: u32,
    pub cpus: Vec<u32>,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct HostGpu {
    /// On the PCI bus.
    pub address: String,
    /// PCI's vendor and device.
    pub model: String,
    pub state: GpuState,
    /// Why it is refused or quarantined.
    pub reason: Option<String>,
    pub gpu_type: Option<String>,
    pub numa_node: Option<u32>,
    pub iommu_group: Option<u32>,
    /// All that a guest gets along with it, itself included.
    pub functions: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum GpuState {
    NotOffered,
    Offered,
    /// It cannot be passed through.
    Refused,
    /// Its reset has failed.
    Quarantined,
}
