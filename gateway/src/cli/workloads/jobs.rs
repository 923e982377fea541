use std::{path::PathBuf, process::ExitCode};

use anser_client::{
    Client,
    types::{NewJob, Workload, WorkloadKind::Job, WorkloadState},
};
use anyhow::Result;

use super::{
    describe,
    files::{self, Packed},
    follow, setup,
};
use crate::cli::{
    deploy::seconds,
    output::{Newest, Output},
};

/// A job that has not succeeded, whose exit code becomes ours.
#[derive(Debug, thiserror::Error)]
#[error("the job {} has not succeeded: {}", .0.name, .0.reason.as_deref().unwrap_or("it has not ended"))]
pub struct Exited(Box<Workload>);

impl Exited {
    pub fn code(&self) -> ExitCode {
        self.0
            .exit_code
            .and_then(|code| u8::try_from(code).ok())
            .filter(|&code| code != 0)
            .map_or(ExitCode::FAILURE, Into::into)
    }
}

#[derive(clap::Args)]
pub struct Run {
    /// [default: made up]
    #[arg(long)]
    name: Option<String>,
    /// Print the job's name, and do not wait for it
    #[arg(long, short)]
    detach: bool,
    /// What to upload, less what .gitignore and .anserignore name
    #[arg(long, value_name = "DIR", default_value = ".")]
    folder: PathBuf,
    /// Start in an empty folder
    #[arg(long, conflicts_with = "folder")]
    no_upload: bool,
    #[command(flatten)]
    setup: setup::Options,
    /// For each attempt
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    time_limit: Option<u32>,
    /// Further attempts after a failure
    #[arg(long, value_name = "N", default_value_t = 0)]
    retries: u32,
    /// From -100 to 100, among your own jobs
    #[arg(long, value_name = "N", default_value_t = 0)]
    priority: i32,
    /// Pay less, and go back to the queue when others need the place
    #[arg(long)]
    preemptible: bool,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

impl Run {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let mut archive = None;
        if !self.no_upload {
            // A server that refuses a large upload hangs up on it, which would hide a wrong key.
            client.whoami().await?;
            let (sha256, chunks) = Packed::project(&self.folder)?.upload()?;
            archive = Some(client.put_archive(&sha256, chunks).await?.sha256);
        }
        let (setup, time_limit_seconds) = (self.setup.into_setup(client).await?, self.time_limit.map(Into::into));
        let Self { name, command, retries, priority, preemptible, .. } = self;
        let job = NewJob { name, command, archive, setup, time_limit_seconds, retries, priority, preemptible };
        let mut interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
        let job = client.submit_job(&job).await?;
        if self.detach {
            return out.show(&job, |job| job.name.clone());
        }
        let cancel = async {
            interrupts.recv().await;
            eprintln!("anser: cancelling {}; another Ctrl-C stops waiting for it", job.name);
            client.cancel_job(&job.name).await?;
            interrupts.recv().await;
            anyhow::Ok(())
        };
        let tell_of_waits = async {
            follow::until(client, Job, &job.name, follow::has_begun).await?;
            std::future::pending().await
        };
        tokio::select! {
            outcome = follow::print_to_end(client, Job, &job.name, out.json) => outcome?,
            outcome = cancel => outcome?,
            outcome = tell_of_waits => return outcome,
        }
        let job = follow::get(client, Job, &job.name).await?;
        if out.json {
            out.show(&job, describe)?;
        } else if job.output_bytes.is_some() {
            eprintln!("anser: its output is kept: `anser jobs download {0}`, or `anser deploy job://{0}`", job.name);
        }
        if job.state == WorkloadState::Succeeded { Ok(()) } else { Err(Exited(job.into()).into()) }
    }
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the jobs, newest first
    List(Newest),
    /// Show what a job waits for, or how it ended
    Show { name: String },
    /// Print a job's output
    Logs(follow::Logs),
    /// Save what a job has written to $ANSER_OUTPUT
    Download {
        name: String,
        /// [default: the job's name]
        #[arg(long, short, value_name = "DIR")]
        output: Option<PathBuf>,
    },
    /// Stop a job, or take it out of the queue
    Cancel { name: String },
    /// Delete a job that has ended, with its log and its output
    Delete { name: String },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List(newest) => super::table(newest.fetch(async |page| client.jobs(page).await).await?, out),
            Self::Show { name } => out.show(&client.job(&name).await?, describe),
            Self::Logs(logs) => logs.print(client, Job).await,
            Self::Download { name, output } => {
                let (archive, folder) = (client.job_output(&name).await?, output.unwrap_or_else(|| name.into()));
                files::unpack(archive, &folder).await?;
                out.done(format!("Saved in {}.", folder.display()))
            }
            Self::Cancel { name } => out.show(&client.cancel_job(&name).await?, |job| match job.state.has_ended() {
                true => format!("{name} has ended already."),
                false => format!("Cancelling {name}."),
            }),
            Self::Delete { name } => {
                client.delete_job(&name).await?;
                out.done(format!("Deleted {name}."))
            }
        }
    }
}
