use anser_client::types::{self, IndexMetric, IndexStorage, VectorItem};
use anser_index::{Metric, Storage};
use anser_serving::{Definition, Index, IndexState, IndexStatus, StoredVector};
use base64::{Engine, prelude::BASE64_STANDARD};

pub fn index(it: Index) -> types::Index {
    let Definition { space, embeddings_endpoint } = it.definition;
    let IndexStatus { state, failure, replicas, unlinked } = it.status;
    let state = match state {
        IndexState::Asleep => types::IndexState::Idle,
        IndexState::Loading => types::IndexState::Loading,
        IndexState::Building => types::IndexState::Building,
        IndexState::Ready => types::IndexState::Ready,
        IndexState::Failed => types::IndexState::Failed,
    };
    types::Index {
        name: it.name.to_string(),
        dimension: space.dimension as u32,
        metric: match space.metric {
            Metric::Cosine => IndexMetric::Cosine,
            Metric::Dot => IndexMetric::Dot,
            Metric::L2 => IndexMetric::L2,
        },
        storage: match space.storage {
            Storage::F32 => IndexStorage::F32,
            Storage::F16 => IndexStorage::F16,
            Storage::I8 => IndexStorage::I8,
        },
        embeddings_endpoint: embeddings_endpoint.map(|name| name.to_string()),
        count: it.count,
        size_bytes: it.size_bytes,
        state,
        failure,
        pending_count: unlinked,
        replicas,
        min_replicas: it.options.min_replicas,
        max_replicas: it.max_replicas,
        idle_timeout_seconds: it.options.idle_timeout_seconds,
        labels: it.options.labels.0.into_iter().map(|(name, value)| (name.to_string(), value)).collect(),
        created_at: it.created_at,
    }
}

pub fn vector(StoredVector { id, vector, metadata, text }: StoredVector, as_base64: bool) -> VectorItem {
    let bytes = || Vec::from_iter(vector.iter().flat_map(|value| value.to_le_bytes()));
    let vector_base64 = as_base64.then(|| BASE64_STANDARD.encode(bytes()));
    VectorItem { id, vector: (!as_base64).then_some(vector), vector_base64, text, metadata: metadata.fields() }
}
