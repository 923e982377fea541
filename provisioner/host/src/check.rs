//! Telling an operator what a machine lacks, and how to mend it. It changes nothing.

use std::{fs::File, os::unix::fs::MetadataExt, path::Path};

use anser_host_protocol::Gpu;
use anyhow::{Result, ensure};
use bytesize::ByteSize;
use virt::connect::Connect;

use crate::{
    inventory,
    settings::{DomainType, Settings},
    tools::{SEARCH_PATH, run as succeeds, tool},
};

/// The first to know `maxphysaddr`.
const OLDEST_LIBVIRT: u32 = 8_007_000;
/// With their Debian packages.
const PROGRAMS: [(&str, &str); 6] = [
    ("qemu-img", "qemu-utils"),
    ("xorriso", "xorriso"),
    ("mkfs.ext4", "e2fsprogs"),
    ("debugfs", "e2fsprogs"),
    ("nft", "nftables"),
    ("dnsmasq", "dnsmasq-base"),
];

#[derive(Default)]
struct Findings {
    lacks: usize,
}

impl Findings {
    /// A `remedy` says that it is missing. That counts only if it is `needed`.
    fn add(&mut self, what: &str, is_needed: bool, remedy: Option<String>) {
        self.lacks += usize::from(is_needed && remedy.is_some());
        match remedy {
            None => println!("ok       {what}"),
            Some(remedy) => println!("{}  {what}: {remedy}", if is_needed { "MISSING" } else { "absent " }),
        }
    }
}

pub fn run(settings: &Settings) -> Result<()> {
    let (inventory, mut findings) = (inventory::take(Path::new("/"), settings), Findings::default());
    let (memory, nodes) = (ByteSize(inventory.memory_bytes), inventory.numa_nodes.len());
    println!("{} cores and {memory} are on offer. NUMA nodes: {nodes}.", inventory.cpus);
    check_machine(settings, &mut findings);
    check_passthrough(!settings.gpus.is_empty(), &mut findings);
    for gpu in inventory.gpus.iter().filter(|gpu| gpu.address != inventory::PRETEND_GPU) {
        findings.add(&describe(gpu), gpu.kind.is_some(), gpu.obstacle.clone());
    }
    ensure!(findings.lacks == 0, "{} of these must be mended", findings.lacks);
    Ok(())
}

fn check_machine(settings: &Settings, findings: &mut Findings) {
    let kvm = File::options().read(true).write(true).open("/dev/kvm").err().map(|error| {
        format!("/dev/kvm: {error}; turn on VT-x or AMD-V in the firmware, and load kvm_intel or kvm_amd")
    });
    findings.add("KVM", settings.domain_type == DomainType::Kvm, kvm);

    let libvirt = Connect::open(Some(&settings.libvirt));
    let is_old = libvirt.as_ref().is_ok_and(|it| it.lib_version().is_ok_and(|version| version < OLDEST_LIBVIRT));
    let capabilities =
        libvirt.and_then(|libvirt| libvirt.domain_capabilities(None, Some("x86_64"), Some("q35"), Some("qemu"), 0));
    let remedy = |error: &virt::error::Error| {
        format!("{}; install libvirt-daemon-system and qemu-system-x86, and run this as root", error.message())
    };
    findings.add("libvirt with QEMU", true, capabilities.as_ref().err().map(remedy));
    if let Ok(capabilities) = capabilities {
        findings.add("libvirt 8.7 or later", true, is_old.then(|| "upgrade it".into()));
        findings.add("UEFI", true, (!capabilities.contains("<value>efi</value>")).then(|| "install ovmf".into()));
    }
    let is_shut = |folder: &&Path| folder.metadata().is_ok_and(|it| it.mode() & 1 == 0);
    let shut =
        settings.data_dir.ancestors().find(is_shut).map(|folder| format!("run `chmod o+x {}`", folder.display()));
    findings.add("a way for QEMU's user into the data folder", settings.domain_type == DomainType::Kvm, shut);
    for (program, package) in PROGRAMS {
        let is_there = SEARCH_PATH.split(':').any(|folder| Path::new(folder).join(program).is_file());
        findings.add(program, true, (!is_there).then(|| format!("install {package}")));
    }
    let firewall = succeeds(tool("nft").args(["--check", "add table bridge anser_check"])).err();
    findings.add("a firewall for bridges", true, firewall.map(|error| format!("{error}; run this as root")));
}

fn check_passthrough(is_needed: bool, findings: &mut Findings) {
    let has_groups = std::fs::read_dir("/sys/kernel/iommu_groups").is_ok_and(|mut groups| groups.next().is_some());
    let remedy = "turn on VT-d or AMD-Vi in the firmware, and for Intel boot with intel_iommu=on";
    findings.add("an IOMMU", is_needed, (!has_groups).then(|| remedy.into()));
    let has_driver = Path::new("/sys/bus/pci/drivers/vfio-pci").exists();
    let remedy = "run `modprobe vfio-pci`, and name it in /etc/modules-load.d";
    findings.add("vfio-pci", is_needed, (!has_driver).then(|| remedy.into()));
}

fn describe(gpu: &Gpu) -> String {
    let mut facts = vec![gpu.model.clone()];
    facts.extend(gpu.numa_node.map(|node| format!("NUMA node {node}")));
    facts.extend(gpu.iommu_group.map(|group| format!("IOMMU group {group} with {}", gpu.functions.join(" "))));
    facts.push(match &gpu.kind {
        Some(kind) => format!("offered as {kind}"),
        None => format!("not offered; --gpu TYPE={} would", gpu.address),
    });
    facts.retain(|fact| !fact.is_empty());
    format!("the GPU {} ({})", gpu.address, facts.join(", "))
}
