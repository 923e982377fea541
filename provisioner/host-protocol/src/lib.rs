//! What a gateway and the agent on a hypervisor say to each other, over gRPC with mutual TLS.
//!
//! The agent knows guests, disks and devices. It knows nothing of jobs, names or money, and gets no tenant's text
//! but a seed, which it never reads. Every call can be repeated.

mod codec;
pub mod join;
pub mod qcow2;

use std::net::Ipv4Addr;

pub use bytes::Bytes;
pub use codec::Codec;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

include!(concat!(env!("OUT_DIR"), "/anser.host.v1.Host.rs"));

/// Each side trusts one certificate, so the name in it tells nothing apart.
pub const TLS_NAME: &str = "anser-host";
/// A call whose messages are bytes has its argument in this metadata, as JSON.
pub const ARGUMENT: &str = "anser-argument";
/// The answer to a [`Start`] whose image the host lacks.
pub const NEEDS_IMAGE: tonic::Code = tonic::Code::FailedPrecondition;
/// The answer while another guest or call has what this one needs.
pub const BUSY: tonic::Code = tonic::Code::Aborted;
/// A tunnel that nobody reads holds this much, and never all of its connection's window.
pub const STREAM_WINDOW_BYTES: u32 = 256 << 10;
pub const CONNECTION_WINDOW_BYTES: u32 = 1 << 30;

#[derive(Debug, Serialize, Deserialize)]
pub struct Done {}

#[derive(Debug, Serialize, Deserialize)]
pub struct Id {
    pub id: Uuid,
}

/// What guests may connect to beyond their own network. The first range that has an address decides.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Outbound {
    pub allowed: Vec<Range>,
    pub refused: Vec<Range>,
    pub allows_the_rest: bool,
}

/// An address, and the length of its prefix.
pub type Range = (Ipv4Addr, u8);

/// Sent at each change, and each second.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Report {
    pub inventory: Inventory,
    pub guests: Vec<Sighting>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Inventory {
    pub processor: String,
    /// These two are what is on offer.
    pub cpus: u32,
    pub memory_bytes: u64,
    pub numa_nodes: Vec<NumaNode>,
    /// All that the host has.
    pub gpus: Vec<Gpu>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct NumaNode {
    pub id: u32,
    pub cpus: Vec<u32>,
    pub memory_bytes: u64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Gpu {
    pub address: String,
    /// PCI's vendor and device, such as `10de:2330`.
    pub model: String,
    pub numa_node: Option<u32>,
    pub iommu_group: Option<u32>,
    /// All that a guest gets along with it, itself included.
    pub functions: Vec<String>,
    /// The address space that its memory takes.
    pub window_bytes: u64,
    /// Its type, if the operator offers it.
    pub kind: Option<String>,
    /// Why it cannot be passed through.
    pub obstacle: Option<String>,
    /// Why its reset has failed.
    pub quarantine: Option<String>,
}

impl Gpu {
    pub fn is_usable(&self) -> bool {
        self.kind.is_some() && self.obstacle.is_none() && self.quarantine.is_none()
    }
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Sighting {
    pub id: Uuid,
    pub has_keeper: bool,
    pub address: Ipv4Addr,
    pub state: State,
    /// How long ago it started, and was last seen running. Ages do not depend on the host's clock being right.
    pub ages_millis: Option<(u64, u64)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum State {
    Starting,
    Running,
    PoweredOff,
    Lost,
    /// libvirt does not answer, or has paused it.
    Unknown,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Start {
    pub guest: Guest,
    pub seed: Seed,
}

/// One boot of a virtual machine, until it is removed.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Guest {
    pub id: Uuid,
    pub tenant: Uuid,
    /// Whether it runs a job or a worker. Such a one has no screen, and a reboot ends it.
    pub has_keeper: bool,
    pub cpu_millis: u32,
    pub memory_bytes: u64,
    /// Their addresses. They must make up whole IOMMU groups.
    pub gpus: Vec<String>,
    pub image: Digest,
    pub firmware: Firmware,
    /// Made from the image if it is new.
    pub root: Disk,
    /// Each is given an empty ext4 file system if it is new.
    pub disks: Vec<Disk>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum Firmware {
    Uefi,
    Bios,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Disk {
    pub id: Uuid,
    pub size_bytes: u64,
    pub is_read_only: bool,
    /// Whether it outlives the guest.
    pub is_lasting: bool,
}

/// By which a guest knows a disk. virtio has room for 20 bytes, and an id's last are its random ones.
pub fn serial_number(disk: Uuid) -> String {
    disk.simple().to_string().split_off(12)
}

/// The files of cloud-init's NoCloud source.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Seed {
    pub meta_data: String,
    pub user_data: String,
    pub vendor_data: String,
}

/// A SHA-256 in lower-case hexadecimal, which is safe as a file's name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let digits = text.strip_prefix("sha256:").unwrap_or(&text);
        let is_digest = digits.len() == 64 && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
        is_digest.then(|| Self(digits.to_ascii_lowercase())).ok_or("a SHA-256 has 64 hexadecimal digits")
    }
}

impl From<[u8; 32]> for Digest {
    fn from(bytes: [u8; 32]) -> Self {
        Self(bytes.map(|byte| format!("{byte:02x}")).concat())
    }
}

impl std::fmt::Display for Digest {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Press {
    pub guest: Uuid,
    pub button: Button,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Button {
    /// These two ask the guest's system.
    Power,
    Reboot,
    Reset,
}

/// The argument of `Open`.
#[derive(Debug, Serialize, Deserialize)]
pub struct Opening {
    pub guest: Uuid,
    pub door: Door,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub enum Door {
    Port(u16),
    /// The serial console. It closes the connection before.
    Console,
    /// VNC.
    Screen,
    /// What the console has printed, from this byte until the guest ends.
    Log(u64),
}

/// Makes or replaces `to`. A guest that has `from` as its root is paused meanwhile.
#[derive(Debug, Serialize, Deserialize)]
pub struct DiskCopy {
    pub from: Uuid,
    pub to: Uuid,
}

/// Resets a quarantined GPU again, and offers it if that works.
#[derive(Debug, Serialize, Deserialize)]
pub struct Release {
    pub gpu: String,
}
