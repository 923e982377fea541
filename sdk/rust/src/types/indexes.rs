use std::collections::BTreeMap;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum IndexMetric {
    /// A higher score is nearer.
    #[default]
    Cosine,
    /// A higher score is nearer.
    Dot,
    /// The score is the Euclidean distance, so a lower one is nearer.
    L2,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum IndexStorage {
    #[default]
    F32,
    F16,
    /// Except under cosine, the values must be whole numbers from -128 to 127.
    I8,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewIndex {
    pub name: String,
    /// From 1 to 8192. With an embeddings endpoint, the default is that of its vectors.
    pub dimension: Option<u32>,
    /// The default is `cosine`.
    pub metric: Option<IndexMetric>,
    /// The default is `f32`.
    pub storage: Option<IndexStorage>,
    /// With one, writes and searches can give texts in place of vectors.
    pub embeddings_endpoint: Option<String>,
    /// Up to 16. With the default of 0, an idle index is unloaded.
    pub min_replicas: Option<u32>,
    /// Up to 16. The default is as for an endpoint.
    pub max_replicas: Option<u32>,
    /// How long an index with no minimum stays loaded without a call. The default is 300.
    pub idle_timeout_seconds: Option<u32>,
    /// Up to 16, by which usage can be grouped.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct IndexChange {
    pub min_replicas: Option<u32>,
    pub max_replicas: Option<u32>,
    pub idle_timeout_seconds: Option<u32>,
    /// They are added to those that there are, and an empty one is removed.
    #[serde(default)]
    pub labels: BTreeMap<String, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum IndexState {
    /// Scaled to zero. The next search waits for it to load.
    Idle,
    /// A worker is reading its vectors. Searches wait.
    Loading,
    /// It answers, and finds every vector, but is slower until its graph has them all.
    Building,
    Ready,
    /// No worker could load it. A later call retries.
    Failed,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Index {
    pub name: String,
    pub dimension: u32,
    pub metric: IndexMetric,
    pub storage: IndexStorage,
    pub embeddings_endpoint: Option<String>,
    /// Of its vectors.
    pub count: u64,
    /// What is metered, and counts against the quota of stored bytes.
    pub size_bytes: u64,
    pub state: IndexState,
    /// Why a replica has lately failed to load, or to build its graph.
    pub failure: Option<String>,
    /// While it is building, how many vectors its graph still lacks.
    pub pending_count: u64,
    /// Those that answer now.
    pub replicas: u32,
    pub min_replicas: u32,
    pub max_replicas: u32,
    pub idle_timeout_seconds: u32,
    pub labels: BTreeMap<String, String>,
    pub created_at: DateTime<Utc>,
}

/// A vector, in one of its two forms, or a text to embed. A text beside a vector is only stored.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VectorItem {
    /// 1 to 512 bytes.
    pub id: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector: Option<Vec<f32>>,
    /// The values as little-endian 32-bit floats, which are a quarter of the size and quicker to read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vector_base64: Option<String>,
    /// Up to 32 KiB.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
    /// Up to 64 fields and 32 KiB, of strings, numbers, booleans and lists of those.
    #[serde(default)]
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VectorWrite {
    /// 1 to 10,000. Each replaces any that has its id.
    pub vectors: Vec<VectorItem>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct VectorDeletion {
    /// 1 to 10,000. One that is not there is passed over.
    pub ids: Vec<String>,
}

/// How many vectors a call has written or deleted.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct VectorCount {
    pub count: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct VectorsQuery {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// From 1 to 1000. The default is 100. A page of long vectors holds fewer.
    pub limit: Option<u64>,
    /// Give `vector_base64` in place of `vector`.
    pub base64: Option<bool>,
}

/// It needs one of `vector`, `vector_base64` and `text`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Search {
    pub vector: Option<Vec<f32>>,
    /// The values as little-endian 32-bit floats.
    pub vector_base64: Option<String>,
    /// For an index that names an embeddings endpoint.
    pub text: Option<String>,
    /// How many to return, up to 1000. The default is 10.
    pub k: Option<u32>,
    /// Such as `{"lang": ["en", "de"], "year": {"$gte": 2020}}`.
    #[schema(value_type = Option<Object>)]
    pub filter: Option<Map<String, Value>>,
    /// The candidates that an approximate search keeps, up to 4096. More are slower, and miss fewer. The default is 96.
    pub expansion: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SearchHit {
    pub id: String,
    /// The cosine, the dot product or the Euclidean distance.
    pub score: f32,
    #[schema(value_type = Object)]
    pub metadata: Map<String, Value>,
    /// Present if the vector was written with one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub text: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SearchResult {
    /// The nearest first. There are fewer than `k` only if fewer match.
    pub items: Vec<SearchHit>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct SearchBatch {
    /// 1 to 1000. Each counts as a request.
    pub queries: Vec<Search>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct SearchBatchResult {
    /// One for each query, in order.
    pub results: Vec<SearchResult>,
}
