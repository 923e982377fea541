//! SSH and VNC through the gateway.

use std::{net::SocketAddr, os::unix::process::CommandExt};

use anser_base::Name;
use anser_client::{Client, Tunnel};
use anyhow::{Context, Result};
use bytes::BytesMut;
use futures_util::{SinkExt, StreamExt};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_tungstenite::tungstenite::Message;

use crate::cli::output;

const CHUNK_BYTES: usize = 32 << 10;

#[derive(clap::Args)]
pub struct Ssh {
    workspace: Name,
    /// A command, or options for ssh such as -L
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    command: Vec<String>,
}

impl Ssh {
    pub async fn run(self, client: &Client) -> Result<()> {
        client.workspace(self.workspace.as_str()).await?;
        let options = ssh_options(&self.workspace)?
            .into_iter()
            .flat_map(|(name, value)| ["-o".into(), format!("{name}={value}")]);
        let error = std::process::Command::new("ssh")
            .args(options)
            .arg(format!("{}.anser", self.workspace))
            .args(self.command)
            .exec();
        Err(error).context("cannot run ssh")
    }
}

/// It is the gateway that proves who the workspace is, and a host key would add nothing to that.
fn ssh_options(workspace: &Name) -> Result<[(&'static str, String); 5]> {
    let program = std::env::current_exe()?.to_string_lossy().replace('\'', r"'\''").replace('%', "%%");
    Ok([
        ("User", "anser".into()),
        ("ProxyCommand", format!("'{program}' workspaces tunnel {workspace} ssh")),
        ("StrictHostKeyChecking", "no".into()),
        ("UserKnownHostsFile", "/dev/null".into()),
        ("LogLevel", "ERROR".into()),
    ])
}

pub fn print_ssh_config(workspace: &str) -> Result<()> {
    let options = ssh_options(&workspace.parse()?)?.map(|(name, value)| format!("  {name} {value}\n"));
    output::write(format!("Host {workspace}.anser\n{}", options.concat()).as_bytes())
}

pub async fn join_standard_streams(client: &Client, workspace: &str, service: &str) -> Result<()> {
    relay(client.tunnel(workspace, service).await?, tokio::io::stdin(), tokio::io::stdout()).await?;
    // A runtime would wait for its read of standard input.
    std::process::exit(0)
}

pub async fn listen(client: &Client, workspace: String, address: SocketAddr) -> Result<()> {
    drop(client.tunnel(&workspace, "vnc").await?);
    let listener =
        tokio::net::TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
    output::write(format!("Point a VNC viewer at {}\n", listener.local_addr()?).as_bytes())?;
    loop {
        let ((viewer, _), client, workspace) = (listener.accept().await?, client.clone(), workspace.clone());
        tokio::spawn(async move {
            let (from, to) = viewer.into_split();
            let joined = async { relay(client.tunnel(&workspace, "vnc").await?, from, to).await };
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
