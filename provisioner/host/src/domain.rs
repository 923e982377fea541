//! A guest, as libvirt is told of it. Nothing here comes from a tenant but numbers.

use std::{collections::BTreeSet, path::PathBuf};

use anser_host_protocol::{Firmware, Gpu, Inventory, serial_number};
use uuid::Uuid;

use crate::{
    ledger::Record,
    network::Plan,
    settings::{DomainType, Settings, pci_parts},
    storage::Storage,
    xml::{Element, xml},
};

const QEMU_NAMESPACE: &str = "http://libvirt.org/schemas/domain/qemu/1.0";
const PERIOD_MICROS: u32 = 100_000;
/// OVMF's own is 32 GiB, which one large GPU overflows.
const LEAST_WINDOW_BYTES: u64 = 64 << 30;

pub fn name(guest: Uuid) -> String {
    format!("anser-{guest}")
}

pub struct Blueprint<'a> {
    pub record: &'a Record,
    pub inventory: &'a Inventory,
    pub settings: &'a Settings,
    pub storage: &'a Storage,
}

impl Blueprint<'_> {
    pub fn domain(&self) -> Element {
        let (guest, is_kvm) = (&self.record.guest, self.settings.domain_type == DomainType::Kvm);
        let processor = match is_kvm {
            true => xml!("cpu", "mode" = "host-passthrough").holding([xml!("maxphysaddr", "mode" = "passthrough")]),
            // The oldest that NumPy runs on, and so the quickest to emulate.
            false => xml!("cpu", "mode" = "custom", "check" = "none").holding([xml!("model").text("Nehalem")]),
        };
        let share = xml!("cputune").holding([
            xml!("global_period").text(PERIOD_MICROS),
            xml!("global_quota").text(u64::from(guest.cpu_millis) * u64::from(PERIOD_MICROS / 1000)),
        ]);
        xml!("domain", "type" = if is_kvm { "kvm" } else { "qemu" }, "xmlns:qemu" = QEMU_NAMESPACE)
            .holding([
                xml!("name").text(name(guest.id)),
                // The same at each of a VM's boots.
                xml!("uuid").text(guest.root.id),
                xml!("memory", "unit" = "MiB").text(guest.memory_bytes.div_ceil(1 << 20)),
                self.firmware(),
                xml!("features").holding([xml!("acpi"), xml!("apic")]),
                processor,
                xml!("on_reboot").text(if guest.has_keeper { "destroy" } else { "restart" }),
                xml!("pm")
                    .holding([xml!("suspend-to-mem", "enabled" = "no"), xml!("suspend-to-disk", "enabled" = "no")]),
                self.devices(),
            ])
            .holding(self.cores())
            .holding((is_kvm && guest.cpu_millis % 1000 != 0).then_some(share))
            .holding(self.window())
    }

    fn gpus(&self) -> impl Iterator<Item = &Gpu> {
        self.inventory.gpus.iter().filter(|gpu| self.record.guest.gpus.contains(&gpu.address))
    }

    fn firmware(&self) -> Element {
        let machine = [xml!("type", "arch" = "x86_64", "machine" = "q35").text("hvm"), xml!("boot", "dev" = "hd")];
        match self.record.guest.firmware {
            Firmware::Bios => xml!("os").holding(machine),
            // Secure Boot would refuse the GPU driver that a guest builds for itself.
            Firmware::Uefi => xml!("os", "firmware" = "efi").holding(machine).holding([
                xml!("firmware").holding([xml!("feature", "enabled" = "no", "name" = "secure-boot")]),
                xml!("nvram").text(self.storage.variables(self.record.guest.root.id).display()),
            ]),
        }
    }

    /// Cores and memory are near the GPUs, if those nodes have cores enough.
    fn cores(&self) -> Vec<Element> {
        let (count, near) = (self.record.guest.cpu_millis.div_ceil(1000), self.gpus().filter_map(|gpu| gpu.numa_node));
        let near: BTreeSet<_> = near.collect();
        let nodes = self.inventory.numa_nodes.iter().filter(|node| near.contains(&node.id));
        let cpus: BTreeSet<_> = nodes.flat_map(|node| node.cpus.iter().copied()).collect();
        if cpus.len() < count as usize {
            return vec![xml!("vcpu").text(count)];
        }
        let list = |numbers: &BTreeSet<u32>| numbers.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
        // Placement does not count each node's memory, so `strict` could have the kernel kill the guest.
        let mode = if near.len() == 1 { "preferred" } else { "interleave" };
        vec![
            xml!("vcpu", "cpuset" = list(&cpus)).text(count),
            xml!("numatune").holding([xml!("memory", "mode" = mode, "nodeset" = list(&near))]),
        ]
    }

    /// libvirt has no element for it. Each GPU's bridge is aligned to its size, which can take twice the room.
    fn window(&self) -> Option<Element> {
        let needed: u64 = self.gpus().map(|gpu| 2 * gpu.window_bytes).sum();
        let mebibytes = needed.next_power_of_two().max(LEAST_WINDOW_BYTES) >> 20;
        let arguments = ["-fw_cfg".into(), format!("name=opt/ovmf/X-PciMmio64Mb,string={mebibytes}")];
        (needed > 0 && self.record.guest.firmware == Firmware::Uefi)
            .then(|| xml!("qemu:commandline").holding(arguments.map(|it| xml!("qemu:arg", "value" = it))))
    }

    fn devices(&self) -> Element {
        let (Record { guest, lease, .. }, plan) = (self.record, Plan(self.settings.network));
        let card = xml!("interface", "type" = "network").holding([
            xml!("source", "network" = plan.bridge(lease.subnet)),
            xml!("mac", "address" = plan.mac(lease.subnet, lease.number)),
            xml!("target", "dev" = plan.tap(*lease)),
            xml!("model", "type" = "virtio"),
            xml!("rom", "enabled" = "no"),
        ]);
        let console = xml!("serial", "type" = "unix").holding([
            xml!("source", "mode" = "bind", "path" = self.storage.console(guest.id).display()),
            xml!("log", "file" = self.storage.console_log(guest.id).display(), "append" = "on"),
        ]);
        let random = xml!("rng", "model" = "virtio").holding([xml!("backend", "model" = "builtin")]);
        let screen = match guest.has_keeper {
            true => vec![xml!("controller", "type" = "usb", "model" = "none")],
            // VNC listens nowhere. The agent hands QEMU each connection.
            false => vec![
                xml!("graphics", "type" = "vnc").holding([xml!("listen", "type" = "none")]),
                xml!("video").holding([xml!("model", "type" = "vga")]),
                xml!("controller", "type" = "usb", "model" = "qemu-xhci"),
                xml!("input", "type" = "tablet", "bus" = "usb"),
            ],
        };
        let functions: BTreeSet<_> =
            self.gpus().flat_map(|gpu| &gpu.functions).filter_map(|it| pci_parts(it)).collect();
        xml!("devices")
            .holding(self.disks())
            .holding([card, console, random, xml!("memballoon", "model" = "none")])
            .holding(screen)
            .holding(functions.into_iter().map(host_device))
    }

    /// The seed is a disk like the others, as cloud kernels have no driver for a CD.
    fn disks(&self) -> impl Iterator<Item = Element> {
        let (guest, storage) = (&self.record.guest, self.storage);
        let root = (storage.root(guest.root.id), "qcow2", guest.root.id, false);
        let seed = (storage.seed(guest.id), "raw", Uuid::nil(), true);
        let others = guest.disks.iter().map(|disk| (storage.data(disk.id), "raw", disk.id, disk.is_read_only));
        let disk = |((file, format, id, is_read_only), letter): ((PathBuf, _, _, bool), _)| {
            let parts = [
                xml!("driver", "name" = "qemu", "type" = format, "discard" = "unmap"),
                xml!("source", "file" = file.display()),
                xml!("target", "dev" = format!("vd{letter}"), "bus" = "virtio"),
                xml!("serial").text(serial_number(id)),
            ];
            xml!("disk", "type" = "file", "device" = "disk")
                .holding(parts)
                .holding(is_read_only.then(|| xml!("readonly")))
        };
        [root, seed].into_iter().chain(others).zip('a'..='z').map(disk)
    }
}

/// `managed` has libvirt take it from the host's driver, and give it back.
fn host_device(address: [u32; 4]) -> Element {
    let [domain, bus, slot, function] = address.map(|part| format!("{part:#x}"));
    let address = xml!("address", "domain" = domain, "bus" = bus, "slot" = slot, "function" = function);
    xml!("hostdev", "mode" = "subsystem", "type" = "pci", "managed" = "yes")
        .holding([xml!("source").holding([address])])
}

#[cfg(test)]
mod tests {
    use anser_host_protocol::{Disk, Guest};

    use super::*;
    use crate::{
        ledger::Ledger,
        testing::{AUDIO, BRIDGE, GPU, Machine, disk, guest, settings, validate},
    };

    fn domain(guest: Guest, domain_type: &str) -> Element {
        let devices = [("00:01.0", BRIDGE, 7), ("01:00.0", GPU, 7), ("01:00.1", AUDIO, 7), ("02:00.0", GPU, 8)];
        let flags = format!("--gpu a=01:00.0,a=02:00.0 --domain-type {domain_type}");
        let (inventory, settings) = (&Machine::with(&devices).inventory(&flags), &settings(&flags));
        let record = &Ledger::default().admit(guest, &inventory.gpus, Vec::new()).unwrap();
        Blueprint { record, inventory, settings, storage: &Storage("/a \"b\"/<c>&'d'".into()) }.domain()
    }

    #[test]
    fn every_kind_of_domain_passes_libvirts_schema() {
        for choices in 0..32 {
            let has = |bit: u32| choices >> bit & 1 == 1;
            let guest = Guest {
                has_keeper: has(0),
                firmware: if has(1) { Firmware::Uefi } else { Firmware::Bios },
                cpu_millis: if has(2) { 250 } else { 8000 },
                disks: (0..19).map(|id| Disk { is_read_only: id % 2 == 0, ..disk(id) }).collect(),
                ..guest(1, 1, if has(3) { &["01:00.0", "02:00.0"] } else { &[] })
            };
            validate(&domain(guest, if has(4) { "kvm" } else { "qemu" })).unwrap();
        }
        assert!(validate(&xml!("domain", "type" = "kvm")).is_err());
    }

    #[test]
    fn case_30_a_guest_gets_both_functions_on_their_node_with_room_to_map_them() {
        let domain = domain(guest(1, 1, &["01:00.0"]), "kvm").to_string();

        let passed: Vec<_> = domain.split("<address ").skip(1).map(|it| &it[..it.find('>').unwrap()]).collect();
        assert_eq!(passed, [0, 1].map(|it| format!(r#"domain="0x0" bus="0x1" slot="0x0" function="0x{it}""#)));
        for part in [r#"cpuset="2,3,6,7""#, r#"nodeset="1""#, "X-PciMmio64Mb,string=262144", r#"firmware="efi""#] {
            assert!(domain.contains(part), "{part} is not in {domain}");
        }
    }
}
