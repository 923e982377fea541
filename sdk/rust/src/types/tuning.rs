use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::ToSchema;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    Cpu,
    OpenVino,
    Cuda,
    TensorRt,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Precision {
    /// As in the model's file.
    Original,
    Int8,
}

/// How a model is run.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub struct Execution {
    pub provider: Provider,
    pub precision: Precision,
    /// Null for all the worker's.
    pub threads: Option<u32>,
}

/// What a tuning may try. The body can be up to 16 MiB.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TuningRequest {
    /// The default is all that suit the endpoint.
    pub providers: Vec<Provider>,
    /// The default is the original alone. `int8` needs a `tolerance`.
    pub precisions: Vec<Precision>,
    /// The largest relative error, |found - original| / |original|, that one row of a float output may have,
    /// alone or in a batch. Above 0 and at most 1. The default allows only rounding.
    pub tolerance: Option<f64>,
    /// A JSON request of the Open Inference Protocol, with up to 256 rows. The default is made-up rows.
    /// One that holds `NaN` or `Infinity`, which JSON lacks, can be given as a string.
    #[schema(value_type = Option<Object>)]
    pub sample: Option<Box<RawValue>>,
    /// Measure, and change nothing.
    pub dry_run: bool,
}

/// What was measured for one version on one kind of hardware.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Tuning {
    pub hardware: String,
    pub tuned_at: DateTime<Utc>,
    pub tolerance: Option<f64>,
    /// False if the inputs were made up.
    pub own_sample: bool,
    /// The model as it runs when it is not tuned.
    pub before: TuningAttempt,
    /// What was chosen. It and `before` were measured again, in turns.
    pub after: TuningAttempt,
    /// Why requests do not share runs after the tuning, if they do not.
    pub unbatched_reason: Option<String>,
    pub attempts: Vec<TuningAttempt>,
}

/// It has either a measurement or a failure.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TuningAttempt {
    pub execution: Execution,
    pub measurement: Option<Measurement>,
    /// Why the model cannot be run in this way.
    pub failure: Option<String>,
}

/// The engine's speed alone, for one replica.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Measurement {
    pub batch_rows: u32,
    /// In batches of that size.
    pub rows_per_second: f64,
    pub one_row_ms: f64,
    /// The largest, over the sample's rows and the model's outputs.
    pub relative_error: f64,
}
