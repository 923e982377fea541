use std::collections::BTreeMap;

use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCredit {
    #[schema(example = "10.00")]
    pub amount: String,
    /// Shown to the tenant in its ledger.
    pub note: Option<String>,
    /// Makes it promotional: it is spent first, and what is left is taken back then.
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Balance {
    #[schema(example = "USD")]
    pub currency: String,
    /// Credit less charges. Below zero, the tenant owes it.
    pub amount: String,
}

/// Usage is kept by the minute. Each end defaults to that of the current calendar month in UTC.
#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct UsageQuery {
    /// Count the minutes that start at or after this time.
    pub from: Option<DateTime<Utc>>,
    /// Count the minutes that start before this time.
    pub to: Option<DateTime<Utc>>,
    /// Any of `day`, `endpoint`, `key` and `label:NAME`, with commas between.
    pub group_by: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Usage {
    pub currency: String,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    /// Ungrouped, there is one for `requests`, and one for each other meter that has counted something.
    pub items: Vec<UsageLine>,
    /// Monthly fees and reserved QPS, which belong to no usage.
    pub fees: String,
    /// The items and the fees, before rounding and tax.
    pub total: String,
    /// Always null, as usage is one page.
    pub next: Option<String>,
}

/// What it is not grouped by, or does not have, is left out.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct UsageLine {
    #[serde(skip_serializing_if = "Option::is_none")]
    pub day: Option<NaiveDate>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub endpoint: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub key: Option<String>,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub labels: BTreeMap<String, String>,
    pub meter: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_type: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub preemptible: bool,
    pub quantity: String,
    /// Its share of what the month charges for this meter, in proportion to the quantity.
    pub amount: String,
}

/// One line of the ledger. It moves an amount between `tenant` and one of `funding`, `revenue`, `tax` and `promotions`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Transfer {
    pub id: String,
    pub time: DateTime<Utc>,
    /// One of `usage`, `rounding`, `tax`, `credit_note`, `credit`, `payment`, `refund`, `dispute`, `promotion` and `expiry`.
    pub kind: String,
    /// The account that the amount leaves.
    pub debit: String,
    /// The account that the amount enters.
    pub credit: String,
    pub amount: String,
    pub note: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct RevenueQuery {
    /// Such as `2027-01`. The default is this month.
    pub month: Option<String>,
    pub cursor: Option<String>,
    /// Of tenants.
    pub limit: Option<u64>,
}

/// What a month's usage has earned, before rounding, tax and credit notes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Revenue {
    pub tenant: String,
    /// As on an invoice.
    pub item: String,
    pub quantity: String,
    pub amount: String,
}

/// The result of working a tenant's books out again.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Verdict {
    /// Null for the check that the numbers of invoices have no gaps.
    pub tenant: Option<String>,
    /// How many were checked, with credit notes.
    pub invoices: u64,
    /// Empty if all is well.
    pub differences: Vec<String>,
}
