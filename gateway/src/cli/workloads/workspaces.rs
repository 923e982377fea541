use std::net::SocketAddr;

use anser_client::{
    Client,
    types::{NewWorkspace, WorkloadKind::Workspace, WorkloadState},
};
use anyhow::Result;
use bytesize::ByteSize;

use super::{describe, follow, setup, tunnel};
use crate::cli::{deploy::seconds, output::Output};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the workspaces
    List,
    /// Create a workspace, and wait until it runs
    Create {
        name: String,
        #[command(flatten)]
        setup: Box<setup::Options>,
        /// The size of its home folder [default: 10Gi]
        #[arg(long, value_name = "SIZE")]
        home: Option<ByteSize>,
        /// Stop it once it has been idle this long; 0s for never [default: 1h]
        #[arg(long, value_name = "TIME", value_parser = seconds)]
        idle_timeout: Option<u32>,
    },
    /// Show a workspace
    Show { name: String },
    /// Print what its services have written
    Logs(follow::Logs),
    /// Print a link to its JupyterLab, which works once
    Open { name: String },
    /// Print an entry for ~/.ssh/config, for scp, rsync and VS Code
    SshConfig { name: String },
    /// Offer its desktop on a local port, for a VNC viewer
    Vnc {
        name: String,
        #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:5901")]
        listen: SocketAddr,
    },
    /// Join standard input and output to one of its services
    Tunnel {
        name: String,
        #[arg(value_parser = ["ssh", "vnc"])]
        service: String,
    },
    /// Stop it. Its home folder stays
    Stop { name: String },
    /// Start it again
    Start { name: String },
    /// Stop it, and delete it with its home folder
    Delete { name: String },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let stop = async |name: &str| {
            client.stop_workspace(name).await?;
            follow::until(client, Workspace, name, WorkloadState::has_ended).await
        };
        match self {
            Self::List => super::table(client.workspaces().await?, out),
            Self::Create { name, setup, home, idle_timeout } => {
                let (home_bytes, idle_timeout_seconds) = (home.map(|size| size.as_u64()), idle_timeout.map(Into::into));
                let new =
                    NewWorkspace { name, setup: setup.into_setup(client).await?, home_bytes, idle_timeout_seconds };
                await_running(client, &client.create_workspace(&new).await?.name, out).await
            }
            Self::Show { name } => out.show(&client.workspace(&name).await?, describe),
            Self::Logs(logs) => logs.print(client, Workspace).await,
            Self::Open { name } => out.show(&client.create_ticket(&name).await?, |ticket| ticket.url.clone()),
            Self::SshConfig { name } => tunnel::print_ssh_config(&client.workspace(&name).await?),
            Self::Vnc { name, listen } => tunnel::listen(client, Workspace, name, listen).await,
            Self::Tunnel { name, service } => tunnel::join_standard_streams(client, Workspace, &name, &service).await,
            Self::Stop { name } => out.show(&stop(&name).await?, |_| format!("Stopped {name}.")),
            Self::Start { name } => await_running(client, &client.start_workspace(&name).await?.name, out).await,
            Self::Delete { name } => {
                stop(&name).await?;
                client.delete_workspace(&name).await?;
                out.done(format!("Deleted {name}."))
            }
        }
    }
}

async fn await_running(client: &Client, name: &str, out: Output) -> Result<()> {
    let workspace = follow::until_running(client, Workspace, name).await?;
    out.show(&workspace, |_| format!("{name} is running. Try `anser workspaces open {name}`, or `anser ssh {name}`."))
}
