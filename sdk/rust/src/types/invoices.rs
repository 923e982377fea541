use chrono::{DateTime, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

/// An invoice, or a credit note, whose amounts are negative. Only `unpaid` ever changes.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Invoice {
    #[schema(example = "INV-000001")]
    pub number: String,
    /// For a credit note, the number of its invoice.
    pub corrects: Option<String>,
    #[schema(example = "2027-01")]
    pub month: String,
    pub issued_at: DateTime<Utc>,
    pub due_at: DateTime<Utc>,
    pub issuer: String,
    pub tenant: String,
    pub billing_name: String,
    pub address: String,
    pub tax_id: String,
    pub currency: String,
    pub lines: Vec<InvoiceLine>,
    pub subtotal: String,
    pub tax_percent: String,
    pub tax: String,
    pub total: String,
    /// These two are as of its issue: what the balance covered, and the rest.
    pub credit_applied: String,
    pub amount_due: String,
    pub unpaid: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct InvoiceLine {
    /// Counts from 1.
    pub line: u32,
    /// A meter, such as `requests` or `gpu_hours:h100`, or one of `monthly_fee`, `reserved_qps`, `excess_requests`,
    /// `daily_peak_qps`, `percentile_qps` and `credit`.
    pub item: String,
    pub description: String,
    /// Of the usage. It is before the invoice's if the usage came late.
    pub month: String,
    pub plan: Option<String>,
    pub plan_version: Option<u32>,
    pub quantity: String,
    pub unit_price: String,
    pub amount: String,
}

/// What one endpoint did on one day towards a line. The amounts add up to the line's.
#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct TraceRow {
    pub day: NaiveDate,
    /// Null for fees and storage.
    pub endpoint: Option<String>,
    /// Of the line's meter, in all its tiers. Null for a fee.
    pub quantity: Option<String>,
    pub amount: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "lowercase")]
pub enum FileFormat {
    Pdf,
    Csv,
}

#[derive(Debug, Clone, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct FileQuery {
    /// The default is `pdf`.
    #[param(inline)]
    pub format: Option<FileFormat>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub struct InvoiceQuery {
    pub tenant: Option<String>,
    /// Such as `2027-01`. It leaves out credit notes.
    pub month: Option<String>,
    pub cursor: Option<String>,
    pub limit: Option<u64>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCreditNote {
    /// Before tax, which is given back too. The default is all that is left of the invoice.
    pub amount: Option<String>,
    pub reason: String,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Closing {
    pub invoices_issued: u64,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewCheckout {
    /// Without it the page only saves a card.
    pub amount: Option<String>,
    /// Where the person goes afterwards. The default is a page of this server's.
    pub return_url: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Checkout {
    pub payment: String,
    /// For a person to open. It works for a day.
    pub url: String,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct NewPayment {
    pub amount: String,
    pub note: Option<String>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Refund {
    /// How much of the payment is to have been refunded, with any earlier refunds. The default is all of it.
    pub total: Option<String>,
}

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct PaymentRecord {
    pub id: String,
    /// One of `manual`, `top_up`, `automatic_top_up` and `invoices`.
    pub purpose: String,
    /// One of `pending`, `succeeded` and `failed`.
    pub state: String,
    pub amount: String,
    pub refunded: String,
    /// Asked for, and not yet sent.
    pub refund_pending: String,
    /// In disputes that are open or lost.
    pub disputed: String,
    /// Stripe's id of the payment intent.
    pub processor_id: Option<String>,
    /// The operator's words, or why it failed.
    pub note: String,
    pub created_at: DateTime<Utc>,
}
