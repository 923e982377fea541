use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Limits, LimitsUpdate};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum Payment {
    /// Requests get 402 once the credit is used up.
    Prepaid,
    /// The balance may go below zero.
    #[default]
    Postpaid,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPlan {
    /// When a plan is revised, this can be left out.
    #[serde(default)]
    pub name: String,
    pub payment: Payment,
    /// It accrues by the second.
    pub monthly_fee: Option<String>,
    /// A meter with no price is free.
    #[serde(default)]
    pub prices: Vec<NewPrice>,
    pub qps: Option<NewQpsPrice>,
    /// Off the prices of a preemptible job's time.
    #[serde(default)]
    pub preemptible_discount_percent: u8,
    /// For each of its tenants that has not been given its own.
    #[serde(default)]
    pub limits: LimitsUpdate,
    /// Hides it from all tenants but its own.
    #[serde(default)]
    pub private: bool,
}

/// It has one of `unit_price`, `graduated` and `volume`.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPrice {
    #[schema(example = "requests")]
    pub meter: String,
    /// For `gpu_hours`. Without it, the price is for every type that has none of its own.
    pub gpu_type: Option<String>,
    /// Units that are free each month. Tiers count what comes after them.
    pub free: Option<u64>,
    #[schema(example = "0.01")]
    pub unit_price: Option<String>,
    /// Each unit has the price of the tier that it falls in.
    pub graduated: Option<Vec<NewTier>>,
    /// Every unit has the price of the tier that the month's total falls in.
    pub volume: Option<Vec<NewTier>>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewTier {
    /// Optional, as a check: the `up_to` of the tier before, or one more.
    pub from: Option<u64>,
    /// Its last unit. The last tier has none.
    pub up_to: Option<u64>,
    pub unit_price: String,
}

/// A sample is a minute's requests divided by 60.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum QpsForm {
    /// The unit price is for one reserved QPS for an hour.
    Reserved,
    /// It is for each QPS of each day's highest sample.
    DailyPeak,
    /// It is for each QPS of the month's 95th percentile.
    Percentile,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewQpsPrice {
    pub form: QpsForm,
    pub unit_price: String,
    /// These two are for `reserved`: how many QPS, and the price of each request of a minute beyond them.
    pub reserved: Option<u32>,
    pub excess_price: Option<String>,
}

/// One version of a plan.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Plan {
    pub name: String,
    pub version: u32,
    pub payment: Payment,
    pub monthly_fee: String,
    pub prices: Vec<Price>,
    pub qps: Option<QpsPrice>,
    pub preemptible_discount_percent: u8,
    pub limits: Limits,
    pub private: bool,
    pub created_at: DateTime<Utc>,
}

/// What it does not have is left out.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Price {
    pub meter: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gpu_type: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub free: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit_price: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub graduated: Option<Vec<Tier>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub volume: Option<Vec<Tier>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Tier {
    pub up_to: Option<u64>,
    pub unit_price: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct QpsPrice {
    pub form: QpsForm,
    pub unit_price: String,
    pub reserved: Option<u32>,
    pub excess_price: Option<String>,
}

/// With `qps` or `usage`, a load for next month. With neither, a month that a tenant has had.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Load {
    /// The same on every day.
    pub qps: Vec<Rate>,
    /// For the whole month. Requests here are spread evenly over it.
    pub usage: Vec<Consumption>,
    /// The default is last month.
    #[schema(example = "2027-01")]
    pub month: Option<String>,
    /// Whose month. Only the operator gives this.
    pub tenant: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Rate {
    pub qps: f64,
    /// Without it, for whatever the other rates leave of the day.
    pub minutes_per_day: Option<u32>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Consumption {
    pub meter: String,
    pub gpu_type: Option<String>,
    pub quantity: String,
}

/// A whole month on one plan, before tax.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Estimate {
    pub plan: String,
    pub month: String,
    pub currency: String,
    pub total: String,
    pub lines: Vec<EstimateLine>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct EstimateLine {
    /// As on an invoice.
    pub item: String,
    pub quantity: String,
    pub unit_price: String,
    pub amount: String,
}
