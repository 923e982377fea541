//! What billing needs of a payment processor. It only collects: the ledger stays the truth.

use std::ops::RangeInclusive;

use anser_base::{Money, Name, PaymentId, Result, Time};

use super::Card;

pub type Answer<T> = Result<T, Setback>;

#[derive(Debug, Clone, PartialEq)]
pub enum Setback {
    /// It did nothing, and would not next time. The reason is fit for the tenant to read.
    Refused(String),
    /// It may or may not have acted.
    Unknown(String),
}

pub struct NewCheckout<'a> {
    pub payment: PaymentId,
    pub customer: &'a str,
    /// Absent to save a card and charge nothing.
    pub amount: Option<Money>,
    pub return_url: &'a str,
}

#[derive(Debug, Clone, PartialEq)]
pub enum CheckoutState {
    Open,
    Expired,
    /// With the intent's id.
    Paid(String),
    Saved(Option<Card>),
}

pub struct NewCharge<'a> {
    pub payment: PaymentId,
    pub customer: &'a str,
    pub card: &'a str,
    pub amount: Money,
    pub description: &'a str,
}

/// One attempt to take money, and all that has become of it.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Intent {
    pub status: Status,
    pub card: Option<Card>,
    pub refunded: Money,
    /// In disputes that are open or lost.
    pub disputed: Money,
    /// The keys with which its refunds were asked for.
    pub refund_keys: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub enum Status {
    #[default]
    Pending,
    Succeeded,
    Failed(String),
}

/// All that is taken from a webhook is which object to read again, so neither order nor repeats matter.
#[derive(Debug, Clone, PartialEq)]
pub struct Hint {
    pub event: String,
    /// A checkout's id, or an intent's.
    pub object: String,
}

/// A call with a `key` acts once, however often it is made within a day. After that the key may be forgotten.
#[async_trait::async_trait]
pub trait Processor: Send + Sync {
    /// The amounts that it can charge.
    fn limits(&self) -> RangeInclusive<Money>;
    /// Refuses a webhook that is forged or stale. `None` if it is about something else.
    fn read_webhook(&self, body: &[u8], signature: &str, now: Time) -> Result<Option<Hint>>;

    async fn create_customer(&self, key: &str, tenant: &Name) -> Answer<String>;
    /// Returns its id and its page's address.
    async fn create_checkout(&self, key: &str, checkout: NewCheckout<'_>) -> Answer<(String, String)>;
    async fn checkout(&self, id: &str) -> Answer<CheckoutState>;
    /// Returns the intent's id, even if the card was declined.
    async fn charge(&self, key: &str, charge: NewCharge<'_>) -> Answer<String>;
    /// The intent of an earlier [`Self::charge`], if that made one.
    async fn find_charge(&self, customer: &str, payment: PaymentId, since: Time) -> Answer<Option<String>>;
    async fn intent(&self, id: &str) -> Answer<Intent>;
    async fn refund(&self, key: &str, intent: &str, amount: Money) -> Answer<()>;
    async fn forget_card(&self, card: &str) -> Answer<()>;
}
