//! A folder that looks like a machine's `/sys` and `/proc`, and guests to put on it.

use std::{fs, io::Write, os::unix::fs::symlink, path::Path};

use anser_host_protocol::{Disk, Firmware, Guest, Inventory};
use clap::Parser;
use uuid::Uuid;

use crate::{inventory, settings::Settings, tools, xml::Element};

pub const GPU: u32 = 0x03_02_00;
pub const AUDIO: u32 = 0x04_03_00;
pub const BRIDGE: u32 = 0x06_04_00;
pub const NIC: u32 = 0x02_00_00;

pub struct Machine(tempfile::TempDir);

fn write(file: &Path, text: &str) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, format!("{text}\n")).unwrap();
}

pub fn settings(flags: &str) -> Settings {
    Settings::parse_from(["anser-host"].into_iter().chain(flags.split_whitespace()))
}

impl Machine {
    /// Each device has an address, a class and an IOMMU group.
    pub fn with(devices: &[(&str, u32, u32)]) -> Self {
        let root = tempfile::tempdir().unwrap();
        let at = |path: &str| root.path().join(path);
        write(&at("proc/meminfo"), "MemTotal:  1024000 kB");
        write(&at("sys/devices/system/cpu/online"), "0-7");
        write(&at("sys/devices/system/node/node0/cpulist"), "0-1,4-5");
        write(&at("sys/devices/system/node/node1/cpulist"), "2-3,6-7");
        for (address, class, group) in devices {
            let (folder, class) = (at(&format!("sys/bus/pci/devices/0000:{address}")), format!("{class:#08x}"));
            let bars = "0x0000002000000000 0x0000003fffffffff 0x14220c\n0x0000000000000000 0x0000000000000000 0x0";
            let facts = [("vendor", "0x10de"), ("device", "0x2330"), ("numa_node", "1"), ("resource", bars)];
            facts.into_iter().chain([("class", &*class)]).for_each(|(file, text)| write(&folder.join(file), text));
            symlink(format!("../../../kernel/iommu_groups/{group}"), folder.join("iommu_group")).unwrap();
        }
        Self(root)
    }

    pub fn inventory(&self, flags: &str) -> Inventory {
        inventory::take(self.0.path(), &settings(flags))
    }
}

pub fn disk(id: u128) -> Disk {
    Disk { id: Uuid::from_u128(id), size_bytes: 1 << 30, is_read_only: false, is_lasting: true }
}

pub fn guest(id: u128, tenant: u128, gpus: &[&str]) -> Guest {
    Guest {
        id: Uuid::from_u128(id),
        tenant: Uuid::from_u128(tenant),
        has_keeper: false,
        cpu_millis: 2000,
        memory_bytes: 1 << 30,
        gpus: gpus.iter().map(|address| format!("0000:{address}")).collect(),
        image: [0; 32].into(),
        firmware: Firmware::Uefi,
        root: disk(1000 + id),
        disks: Vec::new(),
    }
}

/// By libvirt's own schemas.
pub fn validate(document: &Element) -> std::io::Result<()> {
    let mut file = tempfile::NamedTempFile::new()?;
    write!(file, "{document}")?;
    tools::run(tools::tool("virt-xml-validate").arg(file.path()))
}
