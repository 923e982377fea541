//! The bodies of the management API. The server uses these same types, and describes them in OpenAPI.
//!
//! Amounts of money and metered quantities are decimal strings, so that no float ever rounds one.

mod access;
mod account;
mod billing;
mod indexes;
mod installation;
mod invoices;
mod plans;
mod programs;
mod serving;
mod tenants;
mod training;
mod tuning;
mod users;
mod vms;
mod workloads;

pub use access::*;
pub use account::*;
pub use billing::*;
pub use indexes::*;
pub use installation::*;
pub use invoices::*;
pub use plans::*;
pub use programs::*;
use serde::{Deserialize, Deserializer, Serialize};
pub use serving::*;
pub use tenants::*;
pub use training::*;
pub use tuning::*;
pub use users::*;
use utoipa::{IntoParams, ToSchema};
pub use vms::*;
pub use workloads::*;

pub type Time = chrono::DateTime<chrono::Utc>;

/// One page of a list.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct List<T> {
    pub items: Vec<T>,
    /// The `cursor` of the following page, or null on the last.
    pub next: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct PageQuery {
    /// The `next` of the page before.
    pub cursor: Option<String>,
    /// From 1 to 1000. The default is 100.
    pub limit: Option<u64>,
}

/// An error, as an RFC 9457 problem document.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Problem {
    /// The name of the HTTP status.
    pub title: String,
    pub status: u16,
    /// What went wrong, for people.
    pub detail: String,
    /// What went wrong, for programs. A code never changes.
    #[schema(example = "not_found")]
    pub code: String,
    /// The field of the body that is at fault, such as `setup.cpu`, where that is known.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub field: Option<String>,
}

/// Tells a field that is null from one that is absent.
fn present<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<Option<T>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}
