use std::{net::SocketAddr, path::PathBuf};

use anser_client::{
    Client,
    types::{Mount, NewSnapshot, NewVm, Reboot, Workload, WorkloadKind::Vm, WorkloadState},
};
use anyhow::{Result, ensure};
use bytesize::ByteSize;

use super::{describe, follow, setup, tunnel};
use crate::cli::{
    deploy::{amount, label},
    output::{self, Output},
    read_text,
};

/// The server states the limits of what is in them.
const MAX_FILE_BYTES: u64 = 256 << 10;

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the VMs
    List,
    /// Create a VM, and wait until it runs
    Create(Box<Create>),
    /// Show a VM
    Show { name: String },
    /// Print what its serial console has shown
    Logs(follow::Logs),
    /// Use its serial console
    Console { name: String },
    /// Open a shell in it, or run a command there
    Ssh(tunnel::Ssh),
    /// Print an entry for ~/.ssh/config, for scp, rsync and VS Code
    SshConfig { name: String },
    /// Offer its screen on a local port, for a VNC viewer
    Vnc {
        name: String,
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5901")]
        listen: SocketAddr,
    },
    /// Join standard input and output to one of its services
    Tunnel {
        name: String,
        #[arg(value_parser = ["ssh", "vnc", "console"])]
        service: String,
    },
    /// Shut it down, and free its GPUs. Its disk stays
    Stop { name: String },
    /// Start it again
    Start { name: String },
    /// Reboot it. It keeps its GPUs
    Reboot {
        name: String,
        /// Reset it without asking its system
        #[arg(long)]
        hard: bool,
    },
    /// Stop it, and delete it with its disk and its snapshots
    Delete { name: String },
    /// Take, list, restore or delete snapshots of its disk
    #[command(subcommand, visible_alias = "snapshot")]
    Snapshots(Snapshots),
}

#[derive(clap::Args)]
pub struct Create {
    /// [default: made up]
    name: Option<String>,
    /// The same as NAME
    #[arg(long = "name", value_name = "NAME", conflicts_with = "name")]
    named: Option<String>,
    /// One that `anser images` lists
    #[arg(long, value_name = "NAME")]
    image: String,
    /// A public key to let in, such as ~/.ssh/id_ed25519.pub
    #[arg(long, value_name = "FILE")]
    ssh_key: Vec<PathBuf>,
    /// For cloud-init
    #[arg(long, value_name = "FILE")]
    user_data: Option<PathBuf>,
    /// [default: 1]
    #[arg(long, value_name = "CORES", value_parser = amount)]
    cpu: Option<f64>,
    /// [default: 2Gi]
    #[arg(long, value_name = "SIZE")]
    memory: Option<ByteSize>,
    /// How many whole GPUs
    #[arg(long, value_name = "COUNT", value_parser = amount)]
    gpu: Option<f64>,
    /// [default: the first that the server offers]
    #[arg(long, value_name = "NAME")]
    gpu_type: Option<String>,
    /// [default: 10Gi, or the image's size]
    #[arg(long, value_name = "SIZE")]
    disk: Option<ByteSize>,
    /// A volume with the isolation vm, by default at /volumes/NAME
    #[arg(long, short, value_name = "NAME[:PATH][:ro]", value_parser = setup::mount)]
    volume: Vec<Mount>,
    /// By which usage can be grouped, such as team=search
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
    /// Do not wait for it
    #[arg(long, short)]
    detach: bool,
}

#[derive(clap::Subcommand)]
pub enum Snapshots {
    /// List a VM's snapshots
    List { vm: String },
    /// Take one. A running VM is paused meanwhile
    Create { vm: String, name: String },
    /// Put a stopped VM's disk back as it was
    Restore { vm: String, name: String },
    /// Delete one
    Delete { vm: String, name: String },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let stop = async |name: &str| {
            client.stop_vm(name).await?;
            follow::until(client, Vm, name, WorkloadState::has_ended).await
        };
        match self {
            Self::List => super::table(client.vms().await?, out),
            Self::Create(args) if args.detach => out.show(&args.create(client).await?, |vm| vm.name.clone()),
            Self::Create(args) => await_running(client, &args.create(client).await?.name, out).await,
            Self::Show { name } => out.show(&client.vm(&name).await?, describe),
            Self::Logs(logs) => logs.print(client, Vm).await,
            Self::Console { name } => tunnel::console(client, &name).await,
            Self::Ssh(args) => args.run(client, Some(Vm)).await,
            Self::SshConfig { name } => tunnel::print_ssh_config(&client.vm(&name).await?),
            Self::Vnc { name, listen } => tunnel::listen(client, Vm, name, listen).await,
            Self::Tunnel { name, service } => tunnel::join_standard_streams(client, Vm, &name, &service).await,
            Self::Stop { name } => out.show(&stop(&name).await?, |_| format!("Stopped {name}.")),
            Self::Start { name } => await_running(client, &client.start_vm(&name).await?.name, out).await,
            Self::Reboot { name, hard } => {
                out.show(&client.reboot_vm(&name, &Reboot { hard }).await?, |_| format!("Rebooting {name}."))
            }
            Self::Delete { name } => {
                stop(&name).await?;
                client.delete_vm(&name).await?;
                out.done(format!("Deleted {name}."))
            }
            Self::Snapshots(command) => command.run(client, out).await,
        }
    }
}

impl Create {
    async fn create(self, client: &Client) -> Result<Workload> {
        let public_key = |file: &PathBuf| {
            let text = read_text(file, MAX_FILE_BYTES)?;
            // The server would refuse it too, but only once it had left this machine.
            let is_private = text.contains("PRIVATE KEY") || text.contains("Private-Lines:");
            ensure!(!is_private, "{} is a private key; give the file that ends in .pub", file.display());
            Ok(text)
        };
        let new = NewVm {
            name: self.name.or(self.named),
            image: self.image,
            cpu: self.cpu,
            memory_bytes: self.memory.map(|size| size.as_u64()),
            gpu: self.gpu,
            gpu_type: self.gpu_type,
            disk_bytes: self.disk.map(|size| size.as_u64()),
            ssh_keys: self.ssh_key.iter().map(public_key).collect::<Result<_>>()?,
            // A script with Windows's line ends would not run.
            user_data: self
                .user_data
                .map(|file| read_text(&file, MAX_FILE_BYTES))
                .transpose()?
                .map(|it| it.replace("\r\n", "\n")),
            volumes: self.volume,
            labels: self.label.into_iter().collect(),
        };
        Ok(client.create_vm(&new).await?)
    }
}

async fn await_running(client: &Client, name: &str, out: Output) -> Result<()> {
    let vm = follow::until_running(client, Vm, name).await?;
    out.show(&vm, |_| format!("{name} is running. Try `anser ssh {name}`, or `anser vm console {name}`."))
}

impl Snapshots {
    async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List { vm } => out.list(client.snapshots(&vm).await?, ["NAME", "SIZE", "CREATED"], |it| {
                [it.name.clone(), output::size(it.size_bytes), output::time(&it.created_at)]
            }),
            Self::Create { vm, name } => out
                .show(&client.create_snapshot(&vm, &NewSnapshot { name }).await?, |it| format!("Created {}.", it.name)),
            Self::Restore { vm, name } => {
                out.show(&client.restore_snapshot(&vm, &name).await?, |_| format!("Restored {vm} to {name}."))
            }
            Self::Delete { vm, name } => {
                client.delete_snapshot(&vm, &name).await?;
                out.done(format!("Deleted {name}."))
            }
        }
    }
}
