use std::path::PathBuf;

use anser_client::{
    Client,
    types::{Execution, Precision, Provider, Tuning, TuningAttempt, TuningRequest},
};
use anyhow::{Result, ensure};
use serde_json::value::to_raw_value;

use super::{Output, infer, output, read_text};

const MAX_SAMPLE_BYTES: u64 = 15 << 20;

#[derive(clap::Args)]
pub struct Args {
    /// The endpoint
    name: String,
    /// Real inputs, up to 256 rows, in any form that `anser infer` takes [default: made-up rows]
    #[arg(long, value_name = "FILE")]
    sample: Option<PathBuf>,
    /// Try only these of cpu, openvino, cuda and tensorrt
    #[arg(long, value_name = "NAME", value_delimiter = ',', value_parser = super::word::<Provider>)]
    provider: Vec<Provider>,
    /// Try INT8 too, or with `=only` nothing else. It needs --tolerance or --min-cosine
    #[arg(long, value_name = "only", num_args = 0..=1, require_equals = true, default_missing_value = "too")]
    #[arg(value_parser = ["too", "only"], hide_possible_values = true, requires = "accuracy")]
    int8: Option<String>,
    /// The largest relative error that an answer may have, such as 0.02 [default: only rounding]
    #[arg(long, value_name = "ERROR", group = "accuracy")]
    tolerance: Option<f64>,
    /// The same, as the lowest cosine between an answer and the original's, such as 0.99
    #[arg(long, value_name = "COSINE", group = "accuracy", value_parser = cosine)]
    min_cosine: Option<f64>,
    /// Measure, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Show the tuning in use instead
    #[arg(long, conflicts_with_all = ["sample", "provider", "int8", "accuracy", "dry_run", "reset"])]
    show: bool,
    /// Run the endpoint untuned again instead
    #[arg(long, conflicts_with_all = ["sample", "provider", "int8", "accuracy", "dry_run"])]
    reset: bool,
}

impl Args {
    pub async fn run(self, client: &Client, out: Output) -> Result<()> {
        let Self { name, dry_run, .. } = &self;
        if self.reset {
            client.delete_tuning(name).await?;
            return out.done(format!("{name} runs untuned."));
        }
        let tuning = if self.show { client.tuning(name).await? } else { self.tune(client).await? };
        out.show(&tuning, |tuning| describe(name, tuning, *dry_run))
    }

    async fn tune(&self, client: &Client) -> Result<Tuning> {
        let sample = match &self.sample {
            Some(file) => Some(infer::request(client, &self.name, &read_text(file, MAX_SAMPLE_BYTES)?).await?),
            None => None,
        };
        let request = TuningRequest {
            providers: self.provider.clone(),
            precisions: match self.int8.as_deref() {
                None => vec![Precision::Original],
                Some("only") => vec![Precision::Int8],
                Some(_) => vec![Precision::Original, Precision::Int8],
            },
            // No vector within this relative error of another makes a wider angle with it.
            tolerance: self.tolerance.or(self.min_cosine.map(|cosine| (1.0 - cosine * cosine).sqrt())),
            sample: sample.map(|json| to_raw_value(&String::from_utf8_lossy(&json))).transpose()?,
            dry_run: self.dry_run,
        };
        let _spinner = output::spinner("Measuring, which can take minutes")?;
        Ok(client.tune(&self.name, &request).await?)
    }
}

fn cosine(text: &str) -> Result<f64> {
    let cosine = text.parse()?;
    ensure!((0.0..1.0).contains(&cosine), "it must be at least 0 and below 1");
    Ok(cosine)
}

fn describe(name: &str, tuning: &Tuning, dry_run: bool) -> String {
    let Tuning { hardware, before, after, attempts, .. } = tuning;
    let labelled = attempts.iter().map(|attempt| ("tried", attempt)).chain([("before", before), ("after", after)]);
    let head = ["", "PROVIDER", "PRECISION", "THREADS", "BATCH", "ROWS/S", "ONE ROW MS", "ERROR"];
    let table = output::table(head, labelled.filter_map(|(label, attempt)| row(label, attempt)));
    let failure =
        |it: &TuningAttempt| Some(format!("\nNot used: {}: {}", execution(&it.execution), it.failure.as_ref()?));
    let unbatched = tuning.unbatched_reason.iter().map(|reason| format!("\nNot batched: {reason}"));
    let failures: String = attempts.iter().filter_map(failure).chain(unbatched).collect();

    let rate = |attempt: &TuningAttempt| attempt.measurement.as_ref().map_or(0.0, |it| it.rows_per_second);
    let (verb, gain) = (if dry_run { "would run" } else { "runs" }, rate(after) / rate(before));
    let sample = if tuning.own_sample { "your sample" } else { "made-up inputs" };
    format!(
        "Measured with {sample} on {hardware}.\n\n{table}\n{failures}\n{name} {verb} on {}, at {gain:.2} times its untuned speed.",
        execution(&after.execution)
    )
}

fn row(label: &str, TuningAttempt { execution, measurement, .. }: &TuningAttempt) -> Option<[String; 8]> {
    let measured = measurement.as_ref()?;
    Some([
        label.into(),
        output::word(execution.provider),
        output::word(execution.precision),
        execution.threads.map_or_else(|| "all".into(), |threads| threads.to_string()),
        measured.batch_rows.to_string(),
        format!("{:.1}", measured.rows_per_second),
        format!("{:.3}", measured.one_row_ms),
        if measured.relative_error == 0.0 { "0".into() } else { format!("{:.1e}", measured.relative_error) },
    ])
}

pub fn execution(&Execution { provider, precision, threads }: &Execution) -> String {
    let threads = match threads {
        None => String::new(),
        Some(1) => " with 1 thread".into(),
        Some(threads) => format!(" with {threads} threads"),
    };
    format!("{}{}{threads}", output::word(provider), if precision == Precision::Int8 { " in INT8" } else { "" })
}
