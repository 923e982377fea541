//! The commands about jobs, workspaces, VMs, and what they use.

mod batch;
mod environments;
mod files;
mod follow;
mod hosts;
mod images;
mod jobs;
pub mod setup;
mod storage;
pub mod sweeps;
mod train;
mod tunnel;
mod vms;
mod workspaces;

use anser_client::{Client, types::Workload};
use anyhow::Result;
pub use jobs::Exited;

use super::output::{self, Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Upload this folder, run a command in it, and print its output
    Run(Box<jobs::Run>),
    /// List, follow, download, cancel or delete jobs
    Jobs {
        #[command(subcommand)]
        command: Option<jobs::Command>,
    },
    /// List, show, cancel or delete sweeps
    Sweeps {
        #[command(subcommand)]
        command: Option<sweeps::Command>,
    },
    /// Train a model on a data file, by a recipe
    Train(Box<train::Args>),
    /// Send each row of a Parquet or JSON Lines file to an endpoint, as a job
    Batch(Box<batch::Args>),
    /// List the recipes, or one's options
    Recipes { name: Option<String> },
    /// Create, open, stop or delete workspaces
    Workspaces {
        #[command(subcommand)]
        command: Option<workspaces::Command>,
    },
    /// Create, enter, stop or delete virtual machines
    #[command(visible_alias = "vms")]
    Vm {
        #[command(subcommand)]
        command: Option<vms::Command>,
    },
    /// List the images for VMs, or add and delete them as the operator
    Images {
        #[command(subcommand)]
        command: Option<images::Command>,
    },
    /// Add, list, cordon or drain hypervisors, as the operator
    Hosts {
        #[command(subcommand)]
        command: Option<hosts::Command>,
    },
    /// Open a shell in a workspace or a VM, or run a command there
    Ssh(tunnel::Ssh),
    /// Create volumes, and move their files
    Volumes {
        #[command(subcommand)]
        command: Option<storage::Volumes>,
    },
    /// Set, list or delete secrets
    Secrets {
        #[command(subcommand)]
        command: Option<storage::Secrets>,
    },
    /// Build, list, share or delete environments
    Environments {
        #[command(subcommand)]
        command: Option<environments::Command>,
    },
    /// Show the machines and GPUs on offer
    Resources,
    /// List or stop any tenant's workloads, as the operator
    Workloads {
        #[command(subcommand)]
        command: Option<Operate>,
    },
}

#[derive(clap::Subcommand)]
pub enum Operate {
    /// List those that have not ended
    List,
    /// Stop one
    Stop { id: String },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::Run(args) => args.run(client, out).await,
            Self::Jobs { command } => command.unwrap_or(jobs::Command::List(Default::default())).run(client, out).await,
            Self::Sweeps { command } => {
                command.unwrap_or(sweeps::Command::List(Default::default())).run(client, out).await
            }
            Self::Train(args) => args.run(client, out).await,
            Self::Batch(args) => args.run(client, out).await,
            Self::Recipes { name } => train::show_recipes(client, name, out).await,
            Self::Workspaces { command } => command.unwrap_or(workspaces::Command::List).run(client, out).await,
            Self::Vm { command } => command.unwrap_or(vms::Command::List).run(client, out).await,
            Self::Images { command } => command.unwrap_or(images::Command::List).run(client, out).await,
            Self::Hosts { command } => command.unwrap_or(hosts::Command::List).run(client, out).await,
            Self::Ssh(args) => args.run(client, None).await,
            Self::Volumes { command } => command.unwrap_or(storage::Volumes::List).run(client, out).await,
            Self::Secrets { command } => command.unwrap_or(storage::Secrets::List).run(client, out).await,
            Self::Environments { command } => command.unwrap_or(environments::Command::List).run(client, out).await,
            Self::Resources => {
                out.list(client.resources().await?, ["MACHINES", "ISOLATION", "CPU", "MEMORY", "GPUS"], |it| {
                    let gpus: Vec<_> = it.gpus.iter().map(|(kind, count)| format!("{count} {kind}")).collect();
                    [
                        it.machines.to_string(),
                        output::word(it.isolation),
                        it.cpu.to_string(),
                        output::size(it.memory_bytes),
                        gpus.join(", "),
                    ]
                })
            }
            Self::Workloads { command: Some(Operate::Stop { id }) } => {
                out.show(&client.stop_workload(&id).await?, |it| format!("Stopping {}.", it.name))
            }
            Self::Workloads { .. } => out.list(
                client.active_workloads().await?,
                ["ID", "TENANT", "KIND", "NAME", "STATE", "RESOURCES"],
                |it| {
                    [
                        it.id.clone(),
                        it.tenant.clone(),
                        output::word(it.kind),
                        it.name.clone(),
                        output::word(it.state),
                        resources(it),
                    ]
                },
            ),
        }
    }
}

fn resources(Workload { setup, nodes, .. }: &Workload) -> String {
    let nodes = nodes.filter(|&count| count > 1).map(|count| format!("{count} nodes of ")).unwrap_or_default();
    let gpu = setup.gpu_type.iter().map(|kind| format!(", {} {kind}", setup.gpu.unwrap_or_default()));
    format!(
        "{nodes}{} CPU, {}{}",
        setup.cpu.unwrap_or_default(),
        output::size(setup.memory_bytes.unwrap_or_default()),
        gpu.collect::<String>()
    )
}

fn table(workloads: Vec<Workload>, out: Output) -> Result<()> {
    out.list(workloads, ["NAME", "STATE", "RESOURCES", "CREATED", "REASON"], |it| {
        [
            it.name.clone(),
            output::word(it.state),
            resources(it),
            output::time(&it.created_at),
            it.reason.clone().unwrap_or_default(),
        ]
    })
}

fn describe(it: &Workload) -> String {
    let volumes = it
        .setup
        .volumes
        .iter()
        .map(|mount| format!("{} at {}", mount.volume, mount.path.as_deref().unwrap_or_default()));
    let fields = [
        ("Name", Some(it.name.clone())),
        ("State", Some(output::word(it.state))),
        ("Reason", it.reason.clone()),
        ("Command", Some(it.command.join(" "))),
        ("Resources", Some(resources(it) + if it.preemptible { ", preemptible" } else { "" })),
        ("Isolation", it.setup.isolation.map(output::word)),
        ("Disk", it.vm.as_ref().map(|vm| output::size(vm.disk_bytes))),
        ("User", it.vm.as_ref().map(|vm| vm.user.clone())),
        ("Address", it.vm.as_ref().and_then(|vm| vm.address.clone())),
        ("Image", it.setup.image.clone()),
        ("Environment", it.setup.environment.clone()),
        ("Volumes", Some(volumes.collect::<Vec<_>>().join("\n"))),
        ("Sweep", it.sweep.clone()),
        ("Attempts", Some(it.attempts.to_string())),
        ("Started", it.started_at.as_ref().map(output::time)),
        ("Ended", it.ended_at.as_ref().map(output::time)),
        ("Billed", Some(format!("{} s", it.billed_seconds))),
        ("Output", it.output_bytes.map(output::size)),
    ];
    output::fields(
        fields.into_iter().filter_map(|(name, value)| Some((name, value.filter(|value| !value.is_empty())?))),
    )
}
