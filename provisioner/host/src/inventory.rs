//! What the host has, and which of its GPUs can go to a guest. It is read from sysfs, so libvirt need not be up.

use std::{
    fs,
    path::{Path, PathBuf},
};

use anser_host_protocol::{Gpu, Inventory, NumaNode};

use crate::settings::Settings;

pub const PRETEND_GPU: &str = "pretend";
/// The top bytes of PCI classes.
const DISPLAY: u32 = 0x03;
const ACCELERATOR: u32 = 0x12;
const NETWORK: u32 = 0x02;
const STORAGE: u32 = 0x01;
const PCI_BRIDGE: u32 = 0x0604;

struct Device {
    address: String,
    folder: PathBuf,
    class: u32,
    group: Option<u32>,
}

fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(file).unwrap_or_default().trim().into()
}

fn hexadecimal(text: &str) -> Option<u64> {
    u64::from_str_radix(text.strip_prefix("0x")?, 16).ok()
}

/// Each with its name, in order.
fn entries(folder: PathBuf) -> Vec<(String, PathBuf)> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut entries: Vec<_> = entries.map(|it| (it.file_name().to_string_lossy().into_owned(), it.path())).collect();
    entries.sort();
    entries
}

/// From a file of `NAME: VALUE` lines.
fn fact(file: PathBuf, key: &str) -> Option<String> {
    let facts = read(file);
    let (_, value) = facts.lines().filter_map(|line| line.split_once(':')).find(|(it, _)| it.trim().ends_with(key))?;
    Some(value.trim().into())
}

fn total_memory(meminfo: PathBuf) -> u64 {
    fact(meminfo, "MemTotal").and_then(|kib| kib.trim_end_matches(" kB").parse().ok()).unwrap_or(0) << 10
}

/// From a list such as `0-3,8`.
fn cpus(list: PathBuf) -> Vec<u32> {
    let range = |part: &str| {
        let (first, last) = part.split_once('-').unwrap_or((part, part));
        Some(first.parse::<u32>().ok()?..=last.parse().ok()?)
    };
    read(list).split(',').filter_map(range).flatten().collect()
}

/// `root` holds `sys` and `proc`.
pub fn take(root: &Path, settings: &Settings) -> Inventory {
    let node = |(name, folder): (String, PathBuf)| {
        let (cpus, memory_bytes) = (cpus(folder.join("cpulist")), total_memory(folder.join("meminfo")));
        Some(NumaNode { id: name.strip_prefix("node")?.parse().ok()?, cpus, memory_bytes })
    };
    Inventory {
        processor: fact(root.join("proc/cpuinfo"), "model name").unwrap_or_else(|| std::env::consts::ARCH.into()),
        cpus: settings.cpu.unwrap_or_else(|| cpus(root.join("sys/devices/system/cpu/online")).len() as u32),
        memory_bytes: settings.memory.map_or_else(|| total_memory(root.join("proc/meminfo")) / 10 * 9, |it| it.0),
        numa_nodes: entries(root.join("sys/devices/system/node")).into_iter().filter_map(node).collect(),
        gpus: gpus(root, settings),
    }
}

fn gpus(root: &Path, settings: &Settings) -> Vec<Gpu> {
    let devices: Vec<_> = entries(root.join("sys/bus/pci/devices")).into_iter().map(Device::at).collect();
    let mut gpus: Vec<_> = devices.iter().filter(|it| it.is_gpu()).map(|it| it.as_gpu(&devices, settings)).collect();
    for (kind, address) in &settings.gpus {
        if gpus.iter().all(|gpu| gpu.address != *address) {
            let (kind, obstacle) = (Some(kind.clone()), Some("there is no GPU at that address".into()));
            gpus.push(Gpu { address: address.clone(), kind, obstacle, ..Gpu::default() });
        }
    }
    let pretend = |kind: &String| Gpu { address: PRETEND_GPU.into(), kind: Some(kind.clone()), ..Gpu::default() };
    gpus.extend(settings.pretend_gpu.iter().map(pretend));
    gpus
}

impl Device {
    fn at((address, folder): (String, PathBuf)) -> Self {
        let group = fs::read_link(folder.join("iommu_group")).ok();
        let group = group.and_then(|link| link.file_name()?.to_str()?.parse().ok());
        Self { address, class: hexadecimal(&read(folder.join("class"))).unwrap_or(0) as u32, group, folder }
    }

    fn is_gpu(&self) -> bool {
        matches!(self.class >> 16, DISPLAY | ACCELERATOR)
    }

    fn slot(&self) -> Option<&str> {
        self.address.split('.').next()
    }

    fn kind(&self, settings: &Settings) -> Option<String> {
        settings.gpus.iter().find(|(_, address)| *address == self.address).map(|(kind, _)| kind.clone())
    }

    fn as_gpu(&self, all: &[Self], settings: &Settings) -> Gpu {
        // A bridge stays with the host, and VFIO does not mind that.
        let is_fellow = |it: &&Self| it.group.is_some() && it.group == self.group && it.class >> 8 != PCI_BRIDGE;
        let fellows: Vec<_> = all.iter().filter(is_fellow).collect();
        let obstacle = match self.group {
            Some(group) => fellows.iter().find_map(|fellow| {
                let why = self.cannot_take(fellow, &fellows, settings)?;
                Some(format!("its IOMMU group {group} also holds {}, {why}", fellow.address))
            }),
            None => Some("it is in no IOMMU group, as the IOMMU is off".into()),
        };
        let size = |line: &str| {
            let mut numbers = line.split(' ').map(hexadecimal);
            Some(numbers.next()??)
                .filter(|&start| start > 0)
                .and_then(|start| (numbers.next()?? + 1).checked_sub(start))
        };
        Gpu {
            address: self.address.clone(),
            model: ["vendor", "device"].map(|file| read(self.folder.join(file)).replace("0x", "")).join(":"),
            numa_node: read(self.folder.join("numa_node")).parse().ok(),
            iommu_group: self.group,
            functions: fellows.iter().map(|it| it.address.clone()).collect(),
            // Its six base address registers come first.
            window_bytes: read(self.folder.join("resource")).lines().take(6).filter_map(size).sum(),
            kind: self.kind(settings),
            obstacle,
            quarantine: None,
        }
    }

    /// Why `fellow` must not go to a guest along with this GPU.
    fn cannot_take(&self, fellow: &Self, group: &[&Self], settings: &Settings) -> Option<&'static str> {
        let is_on_a_card = group.iter().any(|it| it.is_gpu() && it.slot() == fellow.slot());
        match fellow.class >> 16 {
            _ if fellow.is_gpu() => (fellow.kind(settings) != self.kind(settings))
                .then_some("another GPU; offer both, as one type, and they go to a guest together"),
            _ if settings.also.contains(&fellow.address) => None,
            NETWORK => Some("a network card; move one of them to another slot, or give it away with --also"),
            STORAGE => Some("a disk controller; move one of them to another slot, or give it away with --also"),
            _ if is_on_a_card => None,
            _ => Some("which is not on its card; move one of them to another slot, or give it away with --also"),
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::testing::{AUDIO, BRIDGE, GPU, Machine, NIC};

    #[test]
    fn case_30_a_gpu_goes_with_its_audio_and_without_its_bridge() {
        let machine = Machine::with(&[("00:01.0", BRIDGE, 7), ("01:00.0", GPU, 7), ("01:00.1", AUDIO, 7)]);

        let [gpu] = &machine.inventory("--gpu h100=01:00.0").gpus[..] else { panic!() };

        assert_eq!(gpu.functions, ["0000:01:00.0", "0000:01:00.1"]);
        assert_eq!((gpu.iommu_group, gpu.numa_node, gpu.window_bytes), (Some(7), Some(1), 128 << 30));
        assert!(gpu.is_usable() && gpu.model == "10de:2330");
    }

    #[test]
    fn case_30_a_gpu_that_shares_its_group_with_a_network_card_is_refused_with_the_reason() {
        let machine = Machine::with(&[("01:00.0", GPU, 7), ("02:00.0", NIC, 7)]);

        let gpu = machine.inventory("--gpu h100=01:00.0").gpus.remove(0);

        assert!(!gpu.is_usable());
        assert!(gpu.obstacle.unwrap().starts_with("its IOMMU group 7 also holds 0000:02:00.0, a network card"));
        let given_away = machine.inventory("--gpu h100=01:00.0 --also 02:00.0").gpus.remove(0);
        assert!(given_away.is_usable() && given_away.functions.len() == 2);
    }

    #[test]
    fn case_30_two_gpus_of_one_group_are_offered_together_or_not_at_all() {
        let machine = Machine::with(&[("01:00.0", GPU, 7), ("02:00.0", GPU, 7), ("02:00.1", AUDIO, 7)]);
        let usable = |flags| machine.inventory(flags).gpus.iter().filter(|gpu| gpu.is_usable()).count();

        assert_eq!(usable("--gpu h100=01:00.0"), 0);
        assert_eq!(usable("--gpu h100=01:00.0,l4=02:00.0"), 0);
        assert_eq!(usable("--gpu h100=01:00.0,h100=02:00.0"), 2);
    }

    #[test]
    fn nothing_is_offered_unasked_and_an_absent_gpu_is_named() {
        let machine = Machine::with(&[("01:00.0", GPU, 7), ("02:00.0", NIC, 8)]);

        let inventory = machine.inventory("--gpu h100=02:00.0");

        assert!(inventory.gpus.iter().all(|gpu| !gpu.is_usable()));
        assert_eq!(inventory.gpus[1].obstacle.as_deref(), Some("there is no GPU at that address"));
        assert_eq!((inventory.cpus, inventory.memory_bytes), (8, 900 << 20));
        assert_eq!(inventory.numa_nodes[1].cpus, [2, 3, 6, 7]);
    }
}
