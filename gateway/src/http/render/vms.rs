use anser_client::types::{self, Firmware, GpuState, HostState, Scheduling};
use anser_libvirt::{Gpu, Host, Image, Intent, NumaNode};
use anser_provisioner::{Vm, Volume};

pub fn vm(Vm { user, disk_bytes, address }: Vm) -> types::Vm {
    types::Vm { user, disk_bytes, address: address.map(|address| address.to_string()) }
}

pub fn snapshot(Volume { name, size_bytes, created_at, .. }: Volume) -> types::Snapshot {
    types::Snapshot { name: name.to_string(), size_bytes, created_at }
}

pub fn image(Image { name, boot, file_bytes, created_at }: Image) -> types::Image {
    types::Image {
        name: name.to_string(),
        sha256: boot.sha256,
        file_bytes,
        disk_bytes: boot.disk_bytes,
        firmware: if boot.needs_bios { Firmware::Bios } else { Firmware::Uefi },
        user: boot.user,
        created_at,
    }
}

pub fn host(it: Host) -> types::Host {
    let node = |NumaNode { id, cpus, memory_bytes }| types::NumaNode { id, cpus, memory_bytes };
    types::Host {
        name: it.name.to_string(),
        state: match (&it.address, &it.silence) {
            (None, _) => HostState::Joining,
            (_, None) => HostState::Ready,
            (_, Some(_)) => HostState::Silent,
        },
        reason: it.silence,
        scheduling: match it.intent {
            Intent::Open => Scheduling::Open,
            Intent::Cordoned => Scheduling::Cordoned,
            Intent::Draining => Scheduling::Draining,
        },
        address: it.address,
        last_seen_at: it.heard_at,
        guests: it.guests as u32,
        processor: it.inventory.processor,
        cpu: it.inventory.cpus,
        memory_bytes: it.inventory.memory_bytes,
        numa_nodes: it.inventory.numa_nodes.into_iter().map(node).collect(),
        gpus: it.inventory.gpus.into_iter().map(gpu).collect(),
        created_at: it.created_at,
    }
}

fn gpu(it: Gpu) -> types::HostGpu {
    types::HostGpu {
        state: match (&it.kind, &it.obstacle, &it.quarantine) {
            (.., Some(_)) => GpuState::Quarantined,
            (None, ..) => GpuState::NotOffered,
            (_, Some(_), _) => GpuState::Refused,
            _ => GpuState::Offered,
        },
        address: it.address,
        model: it.model,
        reason: it.quarantine.or(it.obstacle),
        gpu_type: it.kind,
        numa_node: it.numa_node,
        iommu_group: it.iommu_group,
        functions: it.functions,
    }
}
