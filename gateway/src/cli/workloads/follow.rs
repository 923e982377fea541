//! Following a workload, through restarts of the server.

use std::{io::Write, time::Duration};

use anser_client::{
    Client, Error,
    types::{EnvironmentState, LogQuery, Workload, WorkloadKind, WorkloadState},
};
use anyhow::Result;
use futures_util::TryStreamExt;
use tokio::time::{Instant, sleep};

use crate::cli::output::{self, printable};

/// How long the server may be away.
const PATIENCE: Duration = Duration::from_mins(5);
const POLL_INTERVAL: Duration = Duration::from_millis(200);
/// A shorter wait is not worth a word.
const QUIET_FOR: Duration = Duration::from_secs(1);

#[derive(clap::Args)]
pub struct Logs {
    name: String,
    /// Go on until it has ended
    #[arg(long, short)]
    follow: bool,
}

impl Logs {
    pub async fn print(self, client: &Client, kind: WorkloadKind) -> Result<()> {
        let mut log = client.log(kind, &self.name, &LogQuery::default()).await?;
        if self.follow {
            return print_to_end(client, kind, &self.name, false).await;
        }
        while let Some(chunk) = log.try_next().await? {
            output::write(&chunk)?;
        }
        Ok(())
    }
}

pub async fn patiently<T>(call: impl AsyncFn() -> Result<T, Error>) -> Result<T> {
    let began = Instant::now();
    loop {
        match call().await {
            Err(Error::Transport(_) | Error::Refused { status: 502..=504, .. }) if began.elapsed() < PATIENCE => {
                sleep(5 * POLL_INTERVAL).await
            }
            outcome => return Ok(outcome?),
        }
    }
}

pub async fn get(client: &Client, kind: WorkloadKind, name: &str) -> Result<Workload> {
    patiently(async || match kind {
        WorkloadKind::Job => client.job(name).await,
        WorkloadKind::Vm => client.vm(name).await,
        _ => client.workspace(name).await,
    })
    .await
}

/// On standard output, unless that is for JSON.
pub async fn print_to_end(client: &Client, kind: WorkloadKind, name: &str, to_stderr: bool) -> Result<()> {
    let mut offset = 0;
    loop {
        let query = LogQuery { offset: Some(offset), follow: Some(true) };
        let mut log = patiently(async || client.log(kind, name, &query).await).await?;
        loop {
            match log.try_next().await {
                Ok(Some(chunk)) if to_stderr => {
                    std::io::stderr().write_all(&chunk).map(|()| offset += chunk.len() as u64)?
                }
                Ok(Some(chunk)) => {
                    output::write(&chunk)?;
                    let _ = std::io::stdout().flush();
                    offset += chunk.len() as u64;
                }
                Ok(None) => return Ok(()),
                Err(_) => break,
            }
        }
        sleep(POLL_INTERVAL).await;
    }
}

/// Says on standard error what it waits for meanwhile.
pub async fn until(
    client: &Client,
    kind: WorkloadKind,
    name: &str,
    is_there: impl Fn(WorkloadState) -> bool,
) -> Result<Workload> {
    let (began, mut said) = (Instant::now(), None);
    loop {
        let workload = get(client, kind, name).await?;
        if is_there(workload.state) {
            return Ok(workload);
        }
        if began.elapsed() >= QUIET_FOR && workload.reason != said && workload.state != WorkloadState::Stopping {
            said = workload.reason.inspect(|reason| eprintln!("anser: {}", printable(reason)));
        }
        sleep(POLL_INTERVAL.max(began.elapsed() / 20).min(10 * POLL_INTERVAL)).await;
    }
}

/// For a workspace or a VM.
pub async fn until_running(client: &Client, kind: WorkloadKind, name: &str) -> Result<Workload> {
    let workload = until(client, kind, name, has_begun).await?;
    let reason = workload.reason.as_deref().unwrap_or_default();
    anyhow::ensure!(workload.state == WorkloadState::Running, "{name} is not running: {reason}");
    Ok(workload)
}

pub fn has_begun(state: WorkloadState) -> bool {
    !matches!(state, WorkloadState::Queued | WorkloadState::Starting)
}

pub async fn build(client: &Client, name: &str) -> Result<anser_client::types::Environment> {
    if client.environment(name).await?.state == EnvironmentState::Building {
        print_to_end(client, WorkloadKind::Build, name, true).await?;
    }
    patiently(async || client.environment(name).await).await
}
