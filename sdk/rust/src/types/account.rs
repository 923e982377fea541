use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Payment, present};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Standing {
    Good,
    PastDue,
    /// For not paying. It ends when what is overdue is paid.
    Suspended,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Account {
    pub plan: String,
    pub payment: Payment,
    pub currency: String,
    pub balance: String,
    /// The parts of the balance that expire.
    pub promotions: Vec<Promotion>,
    /// This month's charges, before tax.
    pub spent: String,
    /// Unpaid invoices, and payments that were taken back.
    pub owed: String,
    pub standing: Standing,
    /// Of a month's charges. The lower of the two holds.
    pub cap: Option<String>,
    pub operator_cap: Option<String>,
    /// These four go on invoices. An empty name is the tenant's own.
    pub billing_name: String,
    pub address: String,
    pub tax_id: String,
    pub tax_percent: String,
    pub card: Option<Card>,
    pub auto_top_up: Option<AutoTopUp>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Promotion {
    pub remaining: String,
    pub expires_at: DateTime<Utc>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Card {
    pub brand: String,
    pub last_digits: String,
}

/// The saved card is charged `amount` whenever the balance is under `below`.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct AutoTopUp {
    pub below: String,
    pub amount: String,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AccountUpdate {
    /// Null lifts it.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub cap: Option<Option<String>>,
    pub billing_name: Option<String>,
    /// Up to six lines.
    pub address: Option<String>,
    pub tax_id: Option<String>,
    /// Null turns it off.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub auto_top_up: Option<Option<AutoTopUp>>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewKeyCap {
    pub cap: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct KeyCap {
    pub key: String,
    pub cap: String,
    /// Its share of this month's charges for usage.
    pub spent: String,
}

/// What is left out stays as it is.
#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct AlertsUpdate {
    /// Amounts of a month's charges.
    pub spend: Option<Vec<String>>,
    /// Shares of the cap, from 1 to 99. Reaching it is always told.
    pub cap_percent: Option<Vec<u32>>,
    /// Null turns it off.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub low_balance: Option<Option<String>>,
    /// Null removes it.
    #[serde(deserialize_with = "present", skip_serializing_if = "Option::is_none")]
    pub webhook_url: Option<Option<String>>,
    pub emails: Option<Vec<String>>,
    /// Replaces the webhook's secret, as a new address also does.
    pub new_secret: bool,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Alerts {
    pub spend: Vec<String>,
    pub cap_percent: Vec<u32>,
    pub low_balance: Option<String>,
    pub webhook_url: Option<String>,
    pub emails: Vec<String>,
    /// Shown only by the call that makes it.
    pub webhook_secret: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum DeliveryState {
    Pending,
    Delivered,
    Failed,
}

/// One alert on its way to one place.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Delivery {
    /// For a webhook, its `webhook-id`.
    pub id: String,
    #[schema(example = "cap.reached")]
    pub event: String,
    /// Null for the webhook.
    pub email: Option<String>,
    pub state: DeliveryState,
    pub attempts: u32,
    pub next_attempt_at: Option<DateTime<Utc>>,
    pub last_error: Option<String>,
    pub created_at: DateTime<Utc>,
}
