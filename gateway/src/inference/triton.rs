//! How the Open Inference Protocol, with Triton's extensions, describes a server and its endpoints.
//! Each type is both the JSON of REST and the message of gRPC.

use std::{sync::Arc, time::Duration};

use anser_serving::{Engine, Revision};
use anser_tensor::{Datatype, TensorSpec};
use prost::Message;
use serde::{Serialize, Serializer};

use super::check_ready;

#[derive(Message, Serialize)]
pub struct ServerMetadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
    #[prost(string, repeated, tag = "3")]
    extensions: Vec<String>,
}

pub fn server_metadata() -> ServerMetadata {
    let extensions =
        ["binary_tensor_data", "classification", "model_configuration", "statistics"].map(Into::into).into();
    ServerMetadata { name: "anser".into(), version: env!("CARGO_PKG_VERSION").into(), extensions }
}

#[derive(Message, Serialize)]
pub struct ModelMetadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, repeated, tag = "2")]
    versions: Vec<String>,
    #[prost(string, tag = "3")]
    platform: String,
    #[prost(message, repeated, tag = "4")]
    inputs: Vec<TensorMetadata>,
    #[prost(message, repeated, tag = "5")]
    outputs: Vec<TensorMetadata>,
}

#[derive(Message, Serialize)]
struct TensorMetadata {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    datatype: String,
    #[prost(int64, repeated, tag = "3")]
    shape: Vec<i64>,
}

/// Each field has its own word for ONNX.
fn engine_or(revision: &Revision, onnx: &str) -> String {
    if revision.engine() == Engine::Onnx { onnx.into() } else { revision.engine().to_string() }
}

pub fn model_metadata(revision: &Revision) -> ModelMetadata {
    let tensor = |spec: &TensorSpec| TensorMetadata {
        name: spec.name.clone(),
        datatype: spec.datatype.to_string(),
        shape: spec.wire_shape(),
    };
    ModelMetadata {
        name: revision.name.to_string(),
        versions: vec![revision.version.to_string()],
        platform: engine_or(revision, "onnx_onnxv1"),
        inputs: revision.signature.inputs.iter().map(tensor).collect(),
        outputs: revision.signature.outputs.iter().map(tensor).collect(),
    }
}

#[derive(Message, Serialize)]
pub struct ModelConfig {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    platform: String,
    #[prost(uint32, tag = "4")]
    max_batch_size: u32,
    #[prost(message, repeated, tag = "5")]
    input: Vec<ModelInput>,
    #[prost(message, repeated, tag = "6")]
    output: Vec<ModelOutput>,
    #[prost(message, optional, tag = "11")]
    #[serde(skip_serializing_if = "Option::is_none")]
    dynamic_batching: Option<DynamicBatching>,
    #[prost(string, tag = "17")]
    backend: String,
}

#[derive(Message, Serialize)]
struct DynamicBatching {}

#[derive(Message, Serialize)]
struct ModelInput {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "2")]
    #[serde(serialize_with = "type_name")]
    data_type: u32,
    #[prost(int64, repeated, tag = "4")]
    dims: Vec<i64>,
}

/// An input's twin, but for the number of `dims`.
#[derive(Message, Serialize)]
struct ModelOutput {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(uint32, tag = "2")]
    #[serde(serialize_with = "type_name")]
    data_type: u32,
    #[prost(int64, repeated, tag = "3")]
    dims: Vec<i64>,
}

/// Our datatypes have Triton's numbers.
fn type_name<S: Serializer>(number: &u32, serializer: S) -> Result<S::Ok, S::Error> {
    let name = Datatype::from_repr(*number as u8).map_or("INVALID", Datatype::name);
    serializer.collect_str(&format_args!("TYPE_{}", name.replace("BYTES", "STRING")))
}

/// Triton leaves the batch axis out of `dims` when `max_batch_size` is above 0.
pub fn model_config(revision: &Revision) -> ModelConfig {
    let batched = revision.served().batched;
    let input = |spec: &TensorSpec| {
        let dims = spec.wire_shape().into_iter().skip(batched.into()).collect();
        ModelInput { name: spec.name.clone(), data_type: spec.datatype as u32, dims }
    };
    let output = |ModelInput { name, data_type, dims }| ModelOutput { name, data_type, dims };
    ModelConfig {
        name: revision.name.to_string(),
        platform: engine_or(revision, "onnxruntime_onnx"),
        max_batch_size: if batched { revision.options.max_batch_rows } else { 0 },
        input: revision.signature.inputs.iter().map(input).collect(),
        output: revision.signature.outputs.iter().map(input).map(output).collect(),
        dynamic_batching: batched.then_some(DynamicBatching {}),
        backend: engine_or(revision, "onnxruntime"),
    }
}

#[derive(Message, Serialize)]
pub struct Statistics {
    #[prost(message, repeated, tag = "1")]
    model_stats: Vec<ModelStatistics>,
}

#[derive(Message, Serialize)]
struct ModelStatistics {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
    /// Milliseconds since 1970.
    #[prost(uint64, tag = "3")]
    last_inference: u64,
    /// Rows.
    #[prost(uint64, tag = "4")]
    inference_count: u64,
    /// Runs.
    #[prost(uint64, tag = "5")]
    execution_count: u64,
    #[prost(message, required, tag = "6")]
    inference_stats: InferStatistics,
    #[prost(message, repeated, tag = "7")]
    batch_stats: Vec<()>,
}

/// perf_analyzer needs every field, even those that are always zero here.
#[derive(Message, Serialize)]
struct InferStatistics {
    #[prost(message, required, tag = "1")]
    success: Total,
    #[prost(message, required, tag = "2")]
    fail: Total,
    #[prost(message, required, tag = "3")]
    queue: Total,
    #[prost(message, required, tag = "4")]
    compute_input: Total,
    #[prost(message, required, tag = "5")]
    compute_infer: Total,
    #[prost(message, required, tag = "6")]
    compute_output: Total,
    #[prost(message, required, tag = "7")]
    cache_hit: Total,
    #[prost(message, required, tag = "8")]
    cache_miss: Total,
}

#[derive(Message, Serialize)]
struct Total {
    #[prost(uint64, tag = "1")]
    count: u64,
    #[prost(uint64, tag = "2")]
    ns: u64,
}

pub fn statistics(revisions: &[Arc<Revision>]) -> Statistics {
    let of_one = |revision: &Arc<Revision>| {
        let metrics = revision.status().metrics;
        let answered = |time: Duration| Total { count: metrics.requests, ns: time.as_nanos() as u64 };
        let last_answer = metrics.last_answer.map(|instant| chrono::Utc::now() - instant.elapsed());
        ModelStatistics {
            name: revision.name.to_string(),
            version: revision.version.to_string(),
            last_inference: last_answer.map_or(0, |time| time.timestamp_millis().cast_unsigned()),
            inference_count: metrics.rows,
            execution_count: metrics.runs,
            inference_stats: InferStatistics {
                success: answered(metrics.success_time),
                fail: Total { count: metrics.failures, ns: metrics.failure_time.as_nanos() as u64 },
                queue: answered(metrics.queue_time),
                compute_input: answered(Duration::ZERO),
                compute_infer: answered(metrics.compute_time),
                compute_output: answered(Duration::ZERO),
                ..InferStatistics::default()
            },
            batch_stats: Vec::new(),
        }
    };
    Statistics { model_stats: revisions.iter().map(of_one).collect() }
}

#[derive(Message, Serialize)]
#[serde(transparent)]
pub struct Index {
    #[prost(message, repeated, tag = "1")]
    models: Vec<IndexEntry>,
}

#[derive(Message, Serialize)]
struct IndexEntry {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    version: String,
    #[prost(string, tag = "3")]
    state: String,
    #[prost(string, tag = "4")]
    reason: String,
}

pub fn index(revisions: &[Arc<Revision>], only_ready: bool) -> Index {
    let entry = |revision: &Arc<Revision>| {
        let (state, reason) = match check_ready(revision) {
            Ok(()) => ("READY", String::new()),
            Err(_) if only_ready => return None,
            Err(error) => ("UNAVAILABLE", error.message),
        };
        Some(IndexEntry {
            name: revision.name.to_string(),
            version: revision.version.to_string(),
            state: state.into(),
            reason,
        })
    };
    Index { models: revisions.iter().filter_map(entry).collect() }
}
