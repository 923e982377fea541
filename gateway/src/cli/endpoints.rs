use std::time::Duration;

use anser_client::{
    Client,
    types::{Endpoint, EndpointMetrics, Engine, LogQuery, MetricPoint, MetricSeries, TensorSpec},
};
use anyhow::Result;
use futures_util::TryStreamExt;

use super::{
    deploy::Options,
    output::{self, Output},
};

#[derive(clap::Subcommand)]
pub enum Command {
    /// List the endpoints
    List,
    /// Show an endpoint's tensors, options and metrics
    Show { name: String },
    /// Change an endpoint's options, or serve a version that was uploaded before
    Update {
        name: String,
        /// The model to serve
        #[arg(long)]
        model: Option<String>,
        /// Its version [default: with --model, the latest]
        #[arg(long)]
        version: Option<u32>,
        #[command(flatten)]
        options: Box<Options>,
    },
    /// Give the canary or shadow all the traffic
    Promote { name: String },
    /// Drop the canary or shadow, or if there is none return to the previous version
    Rollback { name: String },
    /// Show the last hour's rate, errors, queue time, run time and batch size
    Metrics { name: String },
    /// Print what the replicas of a Python model or an own server have printed lately
    Logs {
        name: String,
        /// Go on until the endpoint is deleted
        #[arg(long, short)]
        follow: bool,
    },
    /// Delete an endpoint, and keep its model
    Delete { name: String },
}

impl Command {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        match self {
            Self::List => out.list(
                client.endpoints().await?,
                ["NAME", "MODEL", "VERSION", "STATE", "BATCHED", "REQUESTS"],
                |it| {
                    let (batched, requests) =
                        (if it.batched { "yes" } else { "no" }.into(), it.metrics.requests.to_string());
                    [
                        it.name.clone(),
                        it.model.clone(),
                        it.version.to_string(),
                        output::word(it.state),
                        batched,
                        requests,
                    ]
                },
            ),
            Self::Show { name } => out.show(&client.endpoint(&name).await?, |endpoint| describe(client, endpoint)),
            Self::Update { name, model, version, options } => {
                let endpoint = client.deploy(&name, &options.with(model, version)).await?;
                out.show(&endpoint, |endpoint| describe_deployed(client, endpoint))
            }
            Self::Promote { name } => out.show(&client.promote(&name).await?, |it| describe_deployed(client, it)),
            Self::Rollback { name } => out.show(&client.roll_back(&name).await?, |it| describe_deployed(client, it)),
            Self::Metrics { name } => out.show(&client.metric_series(&name).await?, describe_series),
            Self::Logs { name, follow } => {
                let mut log = client.endpoint_log(&name, &LogQuery { offset: None, follow: Some(follow) }).await?;
                while let Some(chunk) = log.try_next().await? {
                    output::write(&chunk)?;
                }
                Ok(())
            }
            Self::Delete { name } => {
                client.delete_endpoint(&name).await?;
                out.done(format!("Deleted the endpoint {name}."))
            }
        }
    }
}

pub fn describe_deployed(client: &Client, endpoint: &Endpoint) -> String {
    let Endpoint { name, model, version, .. } = endpoint;
    format!(
        "{name} is serving version {version} of {model}.\n{}",
        output::fields(essentials(client, endpoint).into_iter().chain(rollout(endpoint)))
    )
}

fn describe(client: &Client, endpoint: &Endpoint) -> String {
    let (metrics, time) = (&endpoint.metrics, |ms: u32| humantime::format_duration(Duration::from_millis(ms.into())));
    let state =
        output::word(endpoint.state) + &endpoint.failure.iter().map(|reason| format!(": {reason}")).collect::<String>();
    let head = [
        ("Name", endpoint.name.clone()),
        ("Model", format!("{}, version {}", endpoint.model, endpoint.version)),
        ("State", state),
    ];
    let tail = [
        ("Replicas", format!("{} ready; {}", endpoint.ready_replicas, endpoint.scaling_reason)),
        (
            "Latency target",
            format!("{}, missed {} times", time(endpoint.latency_target_ms), metrics.missed_latency_target),
        ),
        ("Timeout", time(endpoint.timeout_ms).to_string()),
        ("Queue", format!("up to {} requests and {}", endpoint.max_queue, time(endpoint.max_wait_ms))),
        ("Requests", requests(metrics)),
        ("Runs", format!("{}, of {} rows in all and {} at most", metrics.runs, metrics.rows, metrics.largest_run_rows)),
        ("Deployed", output::time(&endpoint.deployed_at)),
    ];
    let labels = endpoint.labels.iter().map(|(name, value)| ("Label", format!("{name}={value}")));
    output::fields(
        head.into_iter().chain(essentials(client, endpoint)).chain(tail).chain(labels).chain(rollout(endpoint)),
    )
}

fn essentials(client: &Client, endpoint: &Endpoint) -> Vec<(&'static str, String)> {
    let Endpoint { name, engine, signature, .. } = endpoint;
    let is_plain = matches!(engine, Engine::Onnx | Engine::Xgboost);
    let tensors = |specs: &[TensorSpec], is_open| {
        if is_open {
            return "any".into();
        }
        specs
            .iter()
            .map(|spec| format!("{} {} {:?}", spec.name, spec.datatype, spec.shape))
            .collect::<Vec<_>>()
            .join("\n")
    };
    let batching = match &endpoint.unbatched_reason {
        Some(reason) => format!("no: {reason}"),
        None => format!("up to {} rows, and just now {}", endpoint.max_batch_rows, endpoint.batch_size),
    };
    let worker = endpoint.resources.as_ref().map_or_else(
        || if is_plain { "the shared worker" } else { "sandboxes of its own" }.into(),
        |it| {
            let gpu: String = it.gpu_type.iter().map(|kind| format!(", {} {kind}", it.gpu)).collect();
            let place = if it.isolation == anser_client::types::Isolation::Vm { " in VMs" } else { "" };
            format!("workers of its own{place} ({} CPU, {}{gpu})", it.cpu, output::size(it.memory_bytes))
        },
    );
    let tuned = if endpoint.tuned_at.is_some() { ", tuned" } else { "" };
    let runs_on = match is_plain {
        true => format!("{}{tuned}, in {worker}", super::tune::execution(&endpoint.execution)),
        false => format!("{}, in {worker}", output::word(engine)),
    };
    let calls = match engine {
        Engine::Server => vec![("URL", format!("{}/servers/{name}/", client.url()))],
        Engine::Openai => vec![("URL", format!("{}/openai/v1, as the model {name}", client.url()))],
        _ => vec![
            ("URL", format!("{}/v2/models/{name}/infer", client.url())),
            ("Inputs", tensors(&signature.inputs, signature.open_inputs)),
            ("Outputs", tensors(&signature.outputs, signature.open_outputs)),
            ("Batching", batching),
        ],
    };
    calls.into_iter().chain([("Runs on", runs_on)]).collect()
}

fn rollout(endpoint: &Endpoint) -> impl Iterator<Item = (&'static str, String)> {
    let candidate = endpoint.candidate.iter().map(|it| {
        let (mode, requests) = (output::word(it.mode), requests(&it.metrics));
        ("Candidate", format!("{}, version {}, as a {mode} at {}%; {requests}", it.model, it.version, it.percent))
    });
    candidate.chain(endpoint.previous.iter().map(|it| ("Previous", format!("{}, version {}", it.model, it.version))))
}

fn requests(metrics: &EndpointMetrics) -> String {
    format!("{} answered, {} failed, {} refused", metrics.requests, metrics.failures, metrics.refusals)
}

fn describe_series(series: &MetricSeries) -> String {
    let number = |value: Option<f64>| value.map_or_else(|| "-".into(), |value| format!("{value:.2}"));
    let row = |it: &MetricPoint| {
        let [rate, errors, queue, run, rows] = [
            Some(it.requests_per_second),
            Some(it.errors_per_second),
            it.mean_queue_ms,
            it.mean_run_ms,
            it.mean_batch_rows,
        ]
        .map(number);
        [output::time(&it.time), it.version.to_string(), rate, errors, queue, run, rows]
    };
    output::table(
        ["TIME", "VERSION", "REQUESTS/S", "ERRORS/S", "QUEUE MS", "RUN MS", "ROWS/RUN"],
        series.items.iter().map(row),
    )
}
