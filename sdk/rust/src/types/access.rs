use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::Limits;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Owner,
    #[default]
    Developer,
    Viewer,
    Billing,
}

/// Whom a credential stands for.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(tag = "kind", rename_all = "lowercase")]
pub enum Identity {
    Operator,
    /// One who has named no tenant, and is no operator.
    User {
        email: String,
    },
    Tenant {
        tenant: String,
        /// The key's name, or the user's email address.
        key: String,
        role: Role,
        scopes: Vec<String>,
        suspended: bool,
        limits: Limits,
    },
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKey {
    pub name: String,
    /// The default is `developer`.
    #[serde(default)]
    pub role: Role,
    /// Narrows the role: `infer`, `infer:ENDPOINT`, `read`, `deploy`, `run`, `billing`, `keys`, `members` or `audit`.
    pub scopes: Option<Vec<String>>,
    /// A key never outlives the key that made it.
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Key {
    pub name: String,
    /// The key's first characters.
    pub hint: String,
    pub role: Role,
    pub scopes: Vec<String>,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedKey {
    #[serde(flatten)]
    pub key: Key,
    /// Shown this once. The server keeps only a hash.
    pub api_key: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewToken {
    /// Seconds, from 1 to 3600. The default is 900.
    pub expires_in: Option<u64>,
    /// The default is all of the key's scopes.
    pub scopes: Option<Vec<String>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Token {
    /// A JWT. Send it as you would a key.
    pub token: String,
    pub expires_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct KeyRotation {
    /// How long the other operator keys keep working, up to 30 days. The default is 0.
    #[serde(default)]
    pub grace_seconds: u64,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct OperatorKey {
    /// The key's first characters.
    pub hint: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct CreatedOperatorKey {
    #[serde(flatten)]
    pub key: OperatorKey,
    /// Also written to `operator.key` in the server's data folder.
    pub api_key: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AuditEvent {
    pub time: DateTime<Utc>,
    /// Null for what concerns the whole installation.
    pub tenant: Option<String>,
    #[schema(example = "key:owner")]
    pub actor: String,
    #[schema(example = "endpoint.deploy")]
    pub action: String,
    /// The name of what was acted on.
    pub subject: String,
    pub detail: String,
}
