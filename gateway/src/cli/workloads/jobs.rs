use std::{path::PathBuf, process::ExitCode};

use anser_client::{
    Client,
    types::{JobMetrics, NewJob, Workload, WorkloadKind::Job, WorkloadState},
};
use anyhow::Result;

use super::{
    describe,
    files::{self, Packed},
    follow, setup,
};
use crate::cli::{
    deploy::seconds,
    output::{self, Newest, Output},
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
    job: Options,
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<String>,
}

/// What `run`, `sweep` and `train` share.
#[derive(clap::Args)]
#[group(id = "job")]
pub struct Options {
    #[command(flatten)]
    setup: setup::Options,
    /// Run on this many nodes, each with the resources above
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// Of $ANSER_CHECKPOINT, which outlasts a restart [default: none, or with --nodes 10Gi]
    #[arg(long, value_name = "SIZE")]
    checkpoint: Option<bytesize::ByteSize>,
    /// Read a metric from the log, such as 'loss=loss: (\S+)'
    #[arg(long, value_name = "NAME=PATTERN", value_parser = setup::variable)]
    metric: Vec<(String, String)>,
    /// For each attempt
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    time_limit: Option<u32>,
    /// Further attempts after a failure [default: 0, or 3 with several nodes]
    #[arg(long, value_name = "N")]
    retries: Option<u32>,
    /// From -100 to 100, among your own jobs
    #[arg(long, value_name = "N", default_value_t = 0)]
    priority: i32,
    /// Pay less, and go back to the queue when others need the place
    #[arg(long)]
    preemptible: bool,
}

impl Options {
    pub async fn into_job(self, client: &Client) -> Result<NewJob> {
        Ok(NewJob {
            setup: self.setup.into_setup(client).await?,
            time_limit_seconds: self.time_limit.map(Into::into),
            retries: self.retries,
            priority: self.priority,
            preemptible: self.preemptible,
            nodes: self.nodes,
            checkpoint_bytes: self.checkpoint.map(|size| size.as_u64()),
            metric_patterns: self.metric.into_iter().collect(),
            ..NewJob::default()
        })
    }
}

impl Run {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let archive = if self.no_upload { None } else { Some(Packed::project(&self.folder)?.send(client).await?) };
        let job = NewJob { name: self.name, command: self.command, archive, ..self.job.into_job(client).await? };
        see_through(client.submit_job(&job), client, self.detach, false, out).await.map(drop)
    }
}

/// Prints a new job's log until it has ended, and fails unless it has succeeded. `is_quiet` leaves the last word to the caller.
pub async fn see_through(
    submit: impl Future<Output = Result<Workload, anser_client::Error>>,
    client: &Client,
    detach: bool,
    is_quiet: bool,
    out: Output,
) -> Result<Workload> {
    let mut interrupts = tokio::signal::unix::signal(tokio::signal::unix::SignalKind::interrupt())?;
    let job = submit.await?;
    if detach {
        return out.show(&job, |job| job.name.clone()).map(|()| job);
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
    if out.json && !is_quiet {
        out.show(&job, describe)?;
    } else if job.output_bytes.is_some() && !is_quiet {
        eprintln!("anser: its output is kept: `anser jobs download {0}`, or `anser deploy job://{0}`", job.name);
    }
    if job.state == WorkloadState::Succeeded { Ok(job) } else { Err(Exited(job.into()).into()) }
}

fn describe_metrics(JobMetrics { metrics, parameters }: &JobMetrics) -> String {
    let rows = metrics.iter().map(|it| {
        let values = || it.points.iter().map(|point| point.value);
        let numbers =
            [it.last, values().reduce(f64::min), values().reduce(f64::max), it.points.last().map(|it| it.step as f64)];
        let [last, lowest, highest, step] = numbers.map(|number| number.map_or("-".into(), |it| it.to_string()));
        [it.name.clone(), last, lowest, highest, step]
    });
    let parameters = output::table(["PARAMETER", "VALUE"], parameters.clone().into_iter().map(Into::into));
    format!("{}\n\n{parameters}", output::table(["METRIC", "LAST", "LOWEST", "HIGHEST", "STEP"], rows))
}

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the jobs, newest first
    List(Newest),
    /// Show what a job waits for, or how it ended
    Show { name: String },
    /// Print a job's output
    Logs(follow::Logs),
    /// Show a job's metrics and parameters
    Metrics { name: String },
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
            Self::Metrics { name } => out.show(&client.job_metrics(&name).await?, describe_metrics),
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
