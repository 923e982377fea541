//! SSH, VNC and a VM's console through the gateway.

use std::{net::SocketAddr, os::unix::process::CommandExt};

use anser_base::Name;
use anser_client::{
    Client, Error, Tunnel,
    types::{Workload, WorkloadKind},
};
use anyhow::{Context, Result};
use bytes::BytesMut;
use futures_util::{SinkExt, StreamExt};
use rustix::termios::{self, OptionalActions};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::io::{ReaderStream, StreamReader};

use crate::cli::output;

const CHUNK_BYTES: usize = 32 << 10;
const LEAVE_KEY: u8 = 0x1d;

#[derive(clap::Args)]
pub struct Ssh {
    name: Name,
    /// A command, or options for ssh such as -L
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

impl Ssh {
    /// Without a kind, a workspace comes before a VM of the same name.
    pub async fn run(self, client: &Client, kind: Option<WorkloadKind>) -> Result<()> {
        let name = self.name.as_str();
        let workload = match kind {
            Some(kind) => super::follow::get(client, kind, name).await?,
            None => match client.workspace(name).await {
                Err(Error::Refused { status: 404, .. }) => match client.vm(name).await {
                    Err(Error::Refused { status: 404, .. }) => {
                        anyhow::bail!("there is no workspace or VM named '{name}'")
                    }
                    vm => vm?,
                },
                workspace => workspace?,
            },
        };
        let options =
            ssh_options(&workload)?.into_iter().flat_map(|(name, value)| ["-o".into(), format!("{name}={value}")]);
        let error = std::process::Command::new("ssh").args(options).arg(host_name(&workload)).args(self.command).exec();
        Err(error).context("cannot run ssh")
    }
}

fn host_name(workload: &Workload) -> String {
    format!("{}.{}", workload.name, if workload.vm.is_some() { "vm.anser" } else { "anser" })
}

/// It is the gateway that proves who the workload is, and a host key would add nothing to that.
fn ssh_options(workload: &Workload) -> Result<[(&'static str, String); 5]> {
    let program = std::env::current_exe()?.to_string_lossy().replace('\'', r"'\''").replace('%', "%%");
    let (command, user) = workload.vm.as_ref().map_or(("workspaces", "anser"), |vm| ("vm", &vm.user));
    // They come from the server, and go into a command.
    let (name, user): (Name, Name) = (workload.name.parse()?, user.parse()?);
    Ok([
        ("User", user.to_string()),
        ("ProxyCommand", format!("'{program}' {command} tunnel {name} ssh")),
        ("StrictHostKeyChecking", "no".into()),
        ("UserKnownHostsFile", "/dev/null".into()),
        ("LogLevel", "ERROR".into()),
    ])
}

pub fn print_ssh_config(workload: &Workload) -> Result<()> {
    let options = ssh_options(workload)?.map(|(name, value)| format!("  {name} {value}\n"));
    output::write(format!("Host {}\n{}", host_name(workload), options.concat()).as_bytes())
}

pub async fn join_standard_streams(client: &Client, kind: WorkloadKind, name: &str, service: &str) -> Result<()> {
    relay(client.tunnel(kind, name, service).await?, tokio::io::stdin(), tokio::io::stdout()).await?;
    // A runtime would wait for its read of standard input.
    std::process::exit(0)
}

/// On a terminal, every key but Ctrl-] goes to the guest.
pub async fn console(client: &Client, name: &str) -> Result<()> {
    let Ok(before) = termios::tcgetattr(std::io::stdin()) else {
        return join_standard_streams(client, WorkloadKind::Vm, name, "console").await;
    };
    let (tunnel, mut raw) = (client.tunnel(WorkloadKind::Vm, name, "console").await?, before.clone());
    eprintln!("Connected to {name}. Press Enter for a prompt, and Ctrl-] to leave.");
    raw.make_raw();
    termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &raw)?;
    let keys = ReaderStream::new(tokio::io::stdin());
    let keys = keys.take_while(|keys| std::future::ready(!keys.as_ref().is_ok_and(|keys| keys.contains(&LEAVE_KEY))));
    let outcome = relay(tunnel, StreamReader::new(keys), tokio::io::stdout()).await;
    termios::tcsetattr(std::io::stdin(), OptionalActions::Now, &before)?;
    eprintln!("{}", outcome.as_ref().err().map(|error| format!("\nerror: {error:#}")).unwrap_or_default());
    std::process::exit(outcome.is_err().into())
}

pub async fn listen(client: &Client, kind: WorkloadKind, name: String, address: SocketAddr) -> Result<()> {
    drop(client.tunnel(kind, &name, "vnc").await?);
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    output::write(format!("Point a VNC viewer at {}\n", listener.local_addr()?).as_bytes())?;
    loop {
        let ((viewer, _), client, name) = (listener.accept().await?, client.clone(), name.clone());
        tokio::spawn(async move {
            let (from, to) = viewer.into_split();
            let joined = async { relay(client.tunnel(kind, &name, "vnc").await?, from, to).await };
            joined.await.inspect_err(|error| eprintln!("anser: {error:#}"))
        });
    }
}

async fn relay(tunnel: Tunnel, mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin) -> Result<()> {
    let (mut sink, mut messages) = tunnel.split();
    let inward = async {
        loop {
            let mut chunk = BytesMut::with_capacity(CHUNK_BYTES);
            if from.read_buf(&mut chunk).await? == 0 {
                return Ok(sink.close().await?);
            }
            sink.send(Message::Binary(chunk.freeze())).await?;
        }
    };
    let outward = async {
        while let Some(message) = messages.next().await.transpose()?.filter(|message| !message.is_close()) {
            if let Message::Binary(bytes) = message {
                to.write_all(&bytes).await?;
                to.flush().await?;
            }
        }
        Ok(())
    };
    tokio::select! {
        outcome = inward => outcome,
        outcome = outward => outcome,
    }
}
