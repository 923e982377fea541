use std::time::Duration;

use anser_client::{
    Client,
    types::{GpuState, Host, HostChange, HostGpu, HostRemoval, HostState, NewHost, Scheduling},
};
use anyhow::{Result, ensure};

use crate::cli::output::{self, Output};

const POLL_INTERVAL: Duration = Duration::from_millis(500);

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the hosts
    List,
    /// Add a host, and print the token for `anser-host join`
    Add { name: String },
    /// Show a host, with all its GPUs
    Show { name: String },
    /// Start nothing new on it
    Cordon { name: String },
    /// Also stop what runs on it, and wait for that. Its VMs start again once it is uncordoned
    Drain { name: String },
    /// Open it again
    Uncordon { name: String },
    /// Reset a quarantined GPU again, and offer it if that works
    Release {
        name: String,
        /// Its PCI address
        gpu: String,
    },
    /// Remove a host
    Delete {
        name: String,
        /// Give up its guests and disks as lost
        #[arg(long)]
        force: bool,
    },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let change = async |name: &str, scheduling| client.change_host(name, &HostChange { scheduling }).await;
        let host = match self {
            Self::List => {
                let head = ["NAME", "STATE", "SCHEDULING", "GUESTS", "CPU", "MEMORY", "GPUS"];
                return out.list(client.hosts().await?, head, row);
            }
            Self::Add { name } => {
                let created = client.add_host(&NewHost { name }).await?;
                eprintln!("On that machine, run `anser-host join TOKEN` within a day. The token works once:");
                return out.show(&created, |it| it.token.clone());
            }
            Self::Show { name } => client.host(&name).await?,
            Self::Cordon { name } => change(&name, Scheduling::Cordoned).await?,
            Self::Uncordon { name } => change(&name, Scheduling::Open).await?,
            Self::Drain { name } => {
                let mut host = change(&name, Scheduling::Draining).await?;
                while host.guests > 0 && host.scheduling == Scheduling::Draining && host.state == HostState::Ready {
                    tokio::time::sleep(POLL_INTERVAL).await;
                    host = client.host(&name).await?;
                }
                ensure!(host.state != HostState::Silent, "{name} is silent, and is drained once it answers");
                host
            }
            Self::Release { name, gpu } => client.release_gpu(&name, &gpu).await?,
            Self::Delete { name, force } => {
                client.remove_host(&name, &HostRemoval { force: Some(force) }).await?;
                return out.done(format!("Deleted {name}."));
            }
        };
        out.show(&host, describe)
    }
}

fn row(it: &Host) -> [String; 7] {
    let count = |state| (it.gpus.iter().filter(|gpu| gpu.state == state).count(), output::word(state));
    let counts = [GpuState::Offered, GpuState::Refused, GpuState::Quarantined].map(count);
    let gpus: Vec<_> =
        counts.iter().filter(|(count, _)| *count > 0).map(|(count, state)| format!("{count} {state}")).collect();
    let (state, scheduling) = (output::word(it.state), output::word(it.scheduling));
    [
        it.name.clone(),
        state,
        scheduling,
        it.guests.to_string(),
        it.cpu.to_string(),
        output::size(it.memory_bytes),
        gpus.join(", "),
    ]
}

fn describe(it: &Host) -> String {
    let gpu = |gpu: &HostGpu| {
        let kind = gpu.gpu_type.iter().map(|kind| format!(" ({kind})"));
        let group =
            gpu.iommu_group.iter().map(|group| format!(", IOMMU group {group} with {}", gpu.functions.join(" ")));
        let reason = gpu.reason.iter().map(|reason| format!("; {reason}"));
        let details: String = kind.chain(group).chain(reason).collect();
        ("GPU", format!("{} {}: {}{details}", gpu.address, gpu.model, output::word(gpu.state).replace('_', " ")))
    };
    let fields = [
        ("Name", it.name.clone()),
        ("State", output::word(it.state)),
        ("Reason", it.reason.clone().unwrap_or_default()),
        ("Scheduling", output::word(it.scheduling)),
        ("Address", it.address.clone().unwrap_or_default()),
        ("Last seen", it.last_seen_at.as_ref().map(output::time).unwrap_or_default()),
        ("Guests", it.guests.to_string()),
        ("Processor", it.processor.clone()),
        ("Offers", format!("{} CPU, {}", it.cpu, output::size(it.memory_bytes))),
        ("NUMA nodes", it.numa_nodes.len().to_string()),
    ];
    output::fields(fields.into_iter().filter(|(_, value)| !value.is_empty()).chain(it.gpus.iter().map(gpu)))
}
