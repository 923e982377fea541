use std::path::PathBuf;

use anser_base::Name;
use anser_client::{
    Client, Error,
    types::{Batching, Deployment, TrainedModel},
};
use anyhow::{Context, Result};

use super::{Output, endpoints, hub::Repository, model_files, output, program};

#[derive(clap::Args)]
pub struct Args {
    /// A model's file, a folder with a model or a handler.py, hf://OWNER/NAME[@REVISION], a job's output as job://NAME[/PATH], or that of a sweep's best trial as sweep://NAME[/PATH]
    #[arg(required_unless_present_any = ["image", "preset", "command"])]
    path: Option<PathBuf>,
    /// The name of the endpoint and of its model [default: that of the file or folder]
    #[arg(long)]
    name: Option<Name>,
    /// For a gated or private model on Hugging Face. The server never sees it
    #[arg(long, env = "HF_TOKEN", hide_env_values = true, value_name = "TOKEN")]
    hf_token: Option<String>,
    #[command(flatten)]
    options: Options,
    #[command(flatten)]
    program: program::Options,
}

/// An option that is left out keeps its value. The defaults are for a new endpoint.
#[derive(Default, clap::Args)]
pub struct Options {
    /// Try the version on this share of the requests, beside the stable one
    #[arg(long, value_name = "PERCENT", value_parser = percent, conflicts_with = "shadow")]
    canary: Option<u32>,
    /// Try it on unbilled copies of this share of the requests, and throw its answers away
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    shadow: Option<u32>,
    /// auto batches if the model's rows are independent; on and off overrule that [default: auto]
    #[arg(long, value_name = "MODE", value_parser = super::word::<Batching>)]
    batching: Option<Batching>,
    /// The most rows in one batched run [default: 1024]
    #[arg(long, value_name = "N")]
    max_batch_rows: Option<u32>,
    /// Batches are sized to answer within this [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = milliseconds)]
    latency_target: Option<u32>,
    /// A request fails if it is not answered within this [default: 60s]
    #[arg(long, value_name = "TIME", value_parser = milliseconds)]
    timeout: Option<u32>,
    /// How many requests may wait or run at once [default: 2048]
    #[arg(long, value_name = "N")]
    max_queue: Option<u32>,
    /// A request that would wait longer than this is refused at once [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = milliseconds)]
    max_wait: Option<u32>,
    /// With 0, an idle endpoint is unloaded until its next request [default: 0]
    #[arg(long, value_name = "N")]
    min_replicas: Option<u32>,
    /// [default: the server's cores, up to 4; with resources, 1]
    #[arg(long, value_name = "N")]
    max_replicas: Option<u32>,
    /// How long an endpoint stays loaded without a request [default: 5m]
    #[arg(long, value_name = "TIME", value_parser = seconds)]
    idle_timeout: Option<u32>,
    /// Cores for each replica. With this, --memory or --gpu the endpoint has workers of its own; 0 takes it back
    #[arg(long, value_name = "CORES", value_parser = amount)]
    cpu: Option<f64>,
    /// Memory for each replica, such as 2Gi
    #[arg(long, value_name = "SIZE")]
    memory: Option<bytesize::ByteSize>,
    /// A GPU for each replica, a fraction of one, or for code several
    #[arg(long, value_name = "SHARE", value_parser = amount)]
    gpu: Option<f64>,
    /// [default: the first that the server offers]
    #[arg(long, value_name = "NAME")]
    gpu_type: Option<String>,
    /// container, or vm for workers of its own in virtual machines
    #[arg(long, value_name = "KIND", value_parser = super::word::<anser_client::types::Isolation>)]
    isolation: Option<anser_client::types::Isolation>,
    /// By which usage can be grouped, such as team=search. An empty value removes it
    #[arg(long, value_name = "NAME=VALUE", value_parser = label)]
    label: Vec<(String, String)>,
}

impl Options {
    pub fn with(self, model: Option<String>, version: Option<u32>) -> Deployment {
        Deployment {
            model,
            version,
            canary_percent: self.canary,
            shadow_percent: self.shadow,
            batching: self.batching,
            max_batch_rows: self.max_batch_rows,
            latency_target_ms: self.latency_target,
            timeout_ms: self.timeout,
            max_queue: self.max_queue,
            min_replicas: self.min_replicas,
            max_replicas: self.max_replicas,
            idle_timeout_seconds: self.idle_timeout,
            max_wait_ms: self.max_wait,
            cpu: self.cpu,
            memory_bytes: self.memory.map(|size| size.as_u64()),
            gpu: self.gpu,
            gpu_type: self.gpu_type,
            isolation: self.isolation,
            labels: self.label.into_iter().collect(),
        }
    }
}

impl Args {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let program = self.program.into_program(self.path.is_some());
        let Some(path) = self.path else {
            let name = self.name.context("give the endpoint a name with --name")?;
            let version = client.upload_program(name.as_str(), &[], program.as_ref(), drop).await?.version;
            return serve(client, name.as_str(), version, self.options, out).await;
        };
        if let Some((kind @ ("job" | "sweep"), address)) = path.to_str().and_then(|path| path.split_once("://")) {
            let (source, within) = address.split_once('/').unwrap_or((address, ""));
            let stem = std::path::Path::new(within).file_stem().map_or(source.into(), |stem| stem.to_string_lossy());
            let name = self.name.map_or_else(|| stem.parse().context("give the endpoint a name with --name"), Ok)?;
            let job = match kind {
                "sweep" => client.sweep(source).await?.best.context("no trial of the sweep has succeeded")?.job,
                _ => source.into(),
            };
            let model = TrainedModel { model: name.to_string(), path: Some(within.into()), program };
            return from_job(client, &job, &model, self.options, out).await;
        }
        let repository = path.to_str().and_then(|path| path.strip_prefix("hf://"));
        let repository = repository.map(|address| Repository::new(address, self.hf_token)).transpose()?;
        let download = tempfile::tempdir()?;
        let path = repository.as_ref().map_or(path.clone(), |repository| download.path().join(&repository.name));
        // A server that refuses a large upload hangs up on it, which would hide a wrong key.
        client.whoami().await?;
        if let Some(repository) = repository {
            repository.download_into(&path).await?;
        }
        let (files, bytes) = model_files::find(&path, program.as_ref().is_some_and(program::is_server))?;
        let name = match self.name {
            Some(name) => name.to_string(),
            None => default_name(&path).context("give the endpoint a name with --name")?.to_string(),
        };

        let bar = output::progress("Uploading".into(), bytes)?;
        let sent = bar.clone();
        let version =
            client.upload_program(&name, &files, program.as_ref(), move |bytes| sent.inc(bytes)).await?.version;

        bar.finish_and_clear();
        serve(client, &name, version, self.options, out).await
    }
}

/// The server copies the files, and records the job with the version.
pub async fn from_job(client: &Client, job: &str, model: &TrainedModel, options: Options, out: Output) -> Result<()> {
    let version = client.keep_job_model(job, model).await?.version;
    serve(client, &model.model, version, options, out).await
}

async fn serve(client: &Client, name: &str, version: u32, options: Options, out: Output) -> Result<()> {
    let spinner = output::spinner("Loading the model, and installing what it needs")?;
    let deployed = client.deploy(name, &options.with(Some(name.into()), Some(version))).await;
    drop(spinner);
    if let Err(Error::Refused { .. }) = deployed {
        // It would only count against the quota. The deploy's error is the one to report.
        let _ = client.delete_version(name, version).await;
    }
    out.show(&deployed?, |endpoint| endpoints::describe_deployed(client, endpoint))
}

fn default_name(path: &std::path::Path) -> Result<Name> {
    let path = std::path::absolute(path)?;
    let name = if path.is_dir() { path.file_name() } else { path.file_stem() };
    Ok(name.unwrap_or_default().to_string_lossy().parse()?)
}

fn percent(text: &str) -> Result<u32> {
    text.trim_end_matches('%').parse().context("write a whole number from 1 to 100")
}

pub fn label(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("write NAME=VALUE, such as team=search")?;
    Ok((name.trim().into(), value.trim().into()))
}

pub fn amount(text: &str) -> Result<f64> {
    text.parse().ok().filter(|amount: &f64| amount.is_finite()).context("write a number, such as 2 or 0.25")
}

pub fn seconds(text: &str) -> Result<u32> {
    u32::try_from(humantime::parse_duration(text)?.as_secs()).context("it is too long")
}

fn milliseconds(text: &str) -> Result<u32> {
    u32::try_from(humantime::parse_duration(text)?.as_millis()).context("it is too long")
}
