//! The gateways, and who holds what on each machine.

use anser_client::{
    Client,
    types::{GpuHolder, MachineGpu},
};
use anyhow::Result;

use super::output::{self, Output};

pub async fn gateways(client: &Client, out: Output) -> Result<()> {
    out.list(client.gateways().await?, ["NAME", "ADDRESS", "VERSION", "ROLE", "STARTED", "SEEN"], |it| {
        let (address, role) =
            (it.address.clone().unwrap_or_default(), if it.is_leader { "leader" } else { "follower" });
        [
            it.name.clone(),
            address,
            it.version.clone(),
            role.into(),
            output::time(&it.started_at),
            output::time(&it.seen_at),
        ]
    })
}

pub async fn list(client: &Client, out: Output) -> Result<()> {
    out.list(client.machines().await?, ["NAME", "ISOLATION", "OPEN", "CPU", "MEMORY", "GPUS"], |it| {
        [
            it.name.clone(),
            output::word(it.isolation),
            if it.open { "yes" } else { "no" }.into(),
            format!("{} of {}", it.used_cpu, it.cpu),
            format!("{} of {}", output::size(it.used_memory_bytes), output::size(it.memory_bytes)),
            it.gpus.iter().map(describe).collect::<Vec<_>>().join("\n"),
        ]
    })
}

fn describe(MachineGpu { gpu_type, holders, .. }: &MachineGpu) -> String {
    let holder = |GpuHolder { tenant, name, share, .. }: &GpuHolder| {
        format!("{tenant}/{} ({share})", name.as_deref().unwrap_or("an endpoint"))
    };
    let holders: Vec<_> = holders.iter().map(holder).collect();
    format!("{gpu_type}: {}", if holders.is_empty() { "free".into() } else { holders.join(", ") })
}
