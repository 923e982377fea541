use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::Time;

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Gateway {
    /// It belongs to the data folder, and so outlasts a restart.
    pub id: String,
    /// Of its machine or pod.
    pub name: String,
    /// Where other gateways reach it. Null for a server that is alone.
    pub address: Option<String>,
    pub version: String,
    pub is_leader: bool,
    #[schema(value_type = String, format = DateTime)]
    pub started_at: Time,
    #[schema(value_type = String, format = DateTime)]
    pub seen_at: Time,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKeyringRotation {
    /// How long older tokens are accepted, up to an hour. By default each lives out its time.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grace_seconds: Option<u64>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct KeyringRotation {
    /// How many rotations there have been.
    pub generation: u32,
    #[schema(value_type = String, format = DateTime)]
    pub old_tokens_end_at: Time,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct ExportQuery {
    /// Whether to include the files in volumes. The default is true.
    pub volumes: Option<bool>,
}
