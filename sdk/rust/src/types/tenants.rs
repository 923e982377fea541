use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Account, present};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTenant {
    pub name: String,
    /// The default is `standard`.
    pub plan: Option<String>,
    #[serde(default)]
    pub limits: LimitsUpdate,
    #[serde(default)]
    pub account: TenantAccountUpdate,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TenantUpdate {
    /// A suspended tenant can see and pay its bill and do nothing else. Nothing of it is deleted.
    pub suspended: Option<bool>,
    pub plan: Option<String>,
    #[serde(default)]
    pub limits: LimitsUpdate,
    #[serde(default)]
    pub account: TenantAccountUpdate,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct TenantAccountUpdate {
    /// A monthly cap that the tenant cannot raise. Null lifts it.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub operator_cap: Option<Option<String>>,
    pub billing_name: Option<String>,
    pub address: Option<String>,
    pub tax_id: Option<String>,
    #[schema(example = "24")]
    pub tax_percent: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Tenant {
    pub name: String,
    pub plan: String,
    pub balance: String,
    /// By the operator. A suspension for not paying is in the account's `standing`.
    pub suspended: bool,
    pub limits: Limits,
    pub account: Account,
    pub created_at: DateTime<Utc>,
    /// Of a deleted tenant only the name, the financial records and the audit log are kept.
    #[serde(default)]
    pub deleted_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedTenant {
    #[serde(flatten)]
    pub tenant: Tenant,
    /// The tenant's first key, named `owner`. Shown this once.
    pub api_key: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Limits {
    /// For inference. Null is no limit.
    pub requests_per_second: Option<u32>,
    /// How many inference requests may come at once after a quiet spell.
    pub burst: Option<u32>,
    /// For chat and completions, counting input and output. Null is no limit.
    pub tokens_per_minute: Option<u32>,
    /// Inference requests that may wait or run at once.
    pub concurrent_requests: u32,
    pub endpoints: u32,
    pub keys: u32,
    pub model_versions: u32,
    pub storage_bytes: u64,
    /// What its jobs and workspaces may hold at once; null is no limit. `gpu` counts its endpoints' too.
    pub cpu: Option<f64>,
    pub memory_bytes: Option<u64>,
    pub gpu: Option<f64>,
    /// Jobs and workspaces that have not ended.
    pub workloads: u32,
    /// For volumes, home folders, environments, and jobs' folders and outputs.
    pub disk_bytes: u64,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct LimitsUpdate {
    /// Null lifts the limit.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub requests_per_second: Option<Option<u32>>,
    /// With a new rate, the default is one second's worth.
    pub burst: Option<u32>,
    /// Null lifts the limit.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub tokens_per_minute: Option<Option<u32>>,
    pub concurrent_requests: Option<u32>,
    pub endpoints: Option<u32>,
    pub keys: Option<u32>,
    pub model_versions: Option<u32>,
    pub storage_bytes: Option<u64>,
    /// For these three, null lifts the limit.
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub cpu: Option<Option<f64>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub memory_bytes: Option<Option<u64>>,
    #[serde(default, deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub gpu: Option<Option<f64>>,
    pub workloads: Option<u32>,
    pub disk_bytes: Option<u64>,
}
