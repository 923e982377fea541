//! What tenants are told about their accounts, by webhook and by mail.

use anser_base::{Code, Currency, Money, Name, OutboxId, Page, PageRequest, Result, Scoped, TenantId, Time, secret};
use anser_tenants::Member;
use sea_orm::{ColumnTrait, Order, QueryFilter};
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::{
    AlertSettings, Billing, Lane, Standing,
    book::Access,
    credits::check_amount,
    entity::outbox,
    outbox::{Job, Progress},
};

const BOOKS_PER_RESEALING: usize = 100;
const MAX_THRESHOLDS: usize = 20;
const MAX_EMAILS: usize = 5;

/// Carries notices. Errors are for the tenant to read.
#[async_trait::async_trait]
pub trait Courier: Send + Sync {
    /// Refuses an address that could never be posted to.
    fn check_url(&self, url: &str) -> Result<(), String>;
    fn check_email(&self, address: &str) -> Result<(), String>;
    fn can_mail(&self) -> bool;
    /// Posts `body`, signed with `secret`. Every attempt at one notice has the same `id`.
    async fn post(&self, url: &str, secret: &[u8], id: &str, now: Time, body: String) -> Result<(), String>;
    async fn mail(&self, to: &str, id: &str, subject: &str, text: String) -> Result<(), String>;
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Notice {
    pub time: Time,
    pub event: Event,
}

/// Webhooks have these names and fields, so they never change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", content = "data")]
pub enum Event {
    #[serde(rename = "spend.threshold")]
    SpendThreshold { month: String, threshold: Money, spent: Money },
    #[serde(rename = "cap.reached")]
    CapReached { month: String, cap: Money, key: Option<Name> },
    #[serde(rename = "balance.low")]
    LowBalance { threshold: Money, balance: Money },
    #[serde(rename = "invoice.issued")]
    InvoiceIssued { number: String, total: Money, due: Money, due_at: Time },
    #[serde(rename = "payment.failed")]
    PaymentFailed { amount: Money, reason: String },
    #[serde(rename = "standing.changed")]
    StandingChanged { standing: Standing, owed: Money },
    #[serde(rename = "workload.stopped")]
    WorkloadStopped { name: Name, reason: String },
    #[serde(rename = "test")]
    Test {},
}

impl Event {
    /// Whether a tenant can bring it about as often as it likes.
    pub(crate) fn is_tenants_doing(&self) -> bool {
        !matches!(self, Self::InvoiceIssued { .. } | Self::PaymentFailed { .. } | Self::StandingChanged { .. })
    }

    /// A subject and a text.
    fn in_words(&self, currency: Currency) -> (String, String) {
        let show = |amount: &Money| format!("{} {currency}", currency.show(currency.round(*amount)));
        match self {
            Self::SpendThreshold { month, threshold, spent } => (
                format!("Spending has passed {}", show(threshold)),
                format!("The charges for {month} have reached {}.", show(spent)),
            ),
            Self::CapReached { month, cap, key } => {
                let whose = key.as_ref().map_or_else(|| "The account".into(), |key| format!("The key {key}"));
                let text = format!(
                    "{whose} has reached its cap of {} for {month}. Its requests are refused until the cap is raised or the month ends.",
                    show(cap)
                );
                (format!("{whose} has reached its spending cap"), text)
            }
            Self::LowBalance { threshold, balance } => {
                (format!("The balance is below {}", show(threshold)), format!("The balance is {}.", show(balance)))
            }
            Self::InvoiceIssued { number, total, due, due_at } => {
                let text = format!(
                    "Invoice {number} is for {}, of which {} is to be paid by {}.",
                    show(total),
                    show(due),
                    due_at.date_naive()
                );
                (format!("Invoice {number}"), text)
            }
            Self::PaymentFailed { amount, reason } => {
                ("A payment has failed".into(), format!("{} could not be charged: {reason}", show(amount)))
            }
            Self::StandingChanged { standing: Standing::Good, .. } => {
                ("The account is in good standing".into(), "Nothing is overdue.".into())
            }
            Self::StandingChanged { standing: Standing::PastDue, owed } => (
                "The account is past due".into(),
                format!("{} is unpaid. Please pay it to avoid a suspension.", show(owed)),
            ),
            Self::StandingChanged { standing: Standing::Suspended, owed } => (
                "The account is suspended".into(),
                format!("{} is unpaid. Nothing has been deleted, and service resumes once it is paid.", show(owed)),
            ),
            Self::WorkloadStopped { name, reason } => {
                (format!("{name} is being stopped"), format!("{name} is being stopped, as {reason}. Its volumes stay."))
            }
            Self::Test {} => ("A test alert".into(), "Alerts reach this address.".into()),
        }
    }
}

/// One notice on its way to one place.
#[derive(Debug)]
pub struct Delivery {
    pub id: OutboxId,
    pub kind: String,
    /// Absent for the webhook.
    pub email: Option<String>,
    pub created_at: Time,
    pub attempts: u32,
    pub next_attempt_at: Option<Time>,
    pub last_error: Option<String>,
}

impl Billing {
    /// Puts the webhooks' secrets under the newest key.
    pub async fn reseal(&self) -> Result<()> {
        for tenants in self.all_tenants().await?.chunks(BOOKS_PER_RESEALING) {
            let transaction = self.database.write().await?;
            let mut books = self.load_books(&transaction, tenants, Access::Change).await?;
            books.retain(|book| !book.alerts.sealed_secret.is_empty());
            for book in &mut books {
                let sealed = std::mem::take(&mut book.alerts.sealed_secret);
                book.alerts.sealed_secret = self.sealer.reseal(sealed, book.tenant_id.0.as_bytes())?;
            }
            self.save_books(&transaction, &mut books).await?;
            transaction.commit().await?;
        }
        Ok(())
    }

    pub async fn alert_settings(&self, tenant: TenantId) -> Result<AlertSettings> {
        Ok(self.view_book(tenant).await?.alerts.settings.clone())
    }

    /// Also returns a new secret for signatures if the webhook's address is new, or if one is asked for.
    pub async fn set_alerts(
        &self,
        by: &Member,
        change: impl FnOnce(AlertSettings) -> AlertSettings,
        new_secret: bool,
    ) -> Result<(AlertSettings, Option<Vec<u8>>)> {
        self.with_book(by.tenant(), async |transaction, book| {
            let settings = change(book.alerts.settings.clone());
            self.check_alerts(&settings)?;
            let is_new = new_secret || settings.webhook_url != book.alerts.settings.webhook_url;
            let secret = (is_new && settings.webhook_url.is_some()).then(|| secret::random::<32>().to_vec());
            if let Some(secret) = secret.clone() {
                book.alerts.sealed_secret = self.sealer.seal(secret, by.tenant().0.as_bytes())?;
            }
            book.alerts.settings = settings.clone();
            self.tenants.audit(transaction, by.payer(), "alerts.set", by.tenant_name().as_str(), String::new()).await?;
            Ok((settings, secret))
        })
        .await
    }

    fn check_alerts(
        &self,
        AlertSettings { spend, cap_percent, low_balance, webhook_url, emails }: &AlertSettings,
    ) -> Result<()> {
        let refuse = |why: String| Code::InvalidRequest.because(why);
        if spend.len().max(cap_percent.len()) > MAX_THRESHOLDS || emails.len() > MAX_EMAILS {
            return Err(refuse(format!(
                "there can be {MAX_THRESHOLDS} thresholds of each kind, and {MAX_EMAILS} addresses"
            )));
        }
        spend.iter().chain(low_balance).try_for_each(|&amount| check_amount(amount))?;
        if cap_percent.iter().any(|percent| !(1..100).contains(percent)) {
            return Err(refuse("a share of the cap must be from 1 to 99 percent; reaching it is always told".into()));
        }
        if !emails.is_empty() && !self.rules.can_mail {
            return Err(refuse("this server is not set up to send mail; use a webhook, or ask the operator".into()));
        }
        emails.iter().try_for_each(|address| self.courier.check_email(address)).map_err(refuse)?;
        webhook_url
            .iter()
            .try_for_each(|url| self.courier.check_url(url))
            .map_err(|why| refuse(format!("webhook_url: {why}")))
    }

    pub async fn tell_of_stop(&self, tenant: TenantId, name: Name, reason: String) -> Result<()> {
        self.with_book(tenant, async |_, book| Ok(book.notify(Event::WorkloadStopped { name, reason }))).await.map(drop)
    }

    pub async fn send_test_alert(&self, by: &Member) -> Result<()> {
        self.with_book(by.tenant(), async |_, book| match &book.alerts.settings {
            AlertSettings { webhook_url: None, emails, .. } if emails.is_empty() => {
                Err(Code::InvalidRequest.because("alerts have no webhook and no address to go to"))
            }
            _ => book.notify(Event::Test {}).then_some(()).ok_or_else(|| {
                Code::RateLimited
                    .because("this tenant has had today's limit of alerts")
                    .retry_after(std::time::Duration::from_hours(1))
            }),
        })
        .await
    }

    /// Newest first.
    pub async fn deliveries(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Delivery>> {
        let rows = outbox::Entity::of(tenant).filter(outbox::Column::Lane.eq(Lane::Notices));
        let Page { items, next } =
            page.fetch::<OutboxId, _>(self.database.read(), rows, outbox::Column::Id, Order::Desc).await?;
        let delivery = |outbox::Model { id, job, attempts, next_at, last_error, created_at, .. }| {
            let (email, notice) = match job {
                Job::Webhook(notice) => (None, notice),
                Job::Mail { to, notice } => (Some(to), notice),
                _ => return None,
            };
            let kind = json!(notice.event)["type"].as_str()?.into();
            Some(Delivery {
                id,
                kind,
                email,
                created_at,
                attempts: attempts.cast_unsigned(),
                next_attempt_at: next_at,
                last_error,
            })
        };
        Ok(Page { items: items.into_iter().filter_map(delivery).collect(), next })
    }

    pub(crate) async fn send_webhook(&self, row: &outbox::Model, notice: &Notice) -> Result<Progress> {
        let alerts = self.view_book(row.tenant_id).await?.alerts.clone();
        let Some(url) = alerts.settings.webhook_url else {
            return Ok(Progress::GiveUp("the webhook was removed".into()));
        };
        let secret = self.sealer.open(alerts.sealed_secret, row.tenant_id.0.as_bytes())?;
        let mut body = json!(notice.event);
        body["timestamp"] = json!(notice.time);
        body["tenant"] = json!(self.tenants.name_of(row.tenant_id)?);
        body["currency"] = json!(self.currency().code());
        let sent = self.courier.post(&url, &secret, &row.id.to_string(), self.clock.now(), body.to_string()).await;
        Ok(sent.map_or_else(Progress::Retry, |()| Progress::Done))
    }

    pub(crate) async fn send_mail(&self, row: &outbox::Model, to: &str, notice: &Notice) -> Result<Progress> {
        let ((subject, text), tenant) = (notice.event.in_words(self.currency()), self.tenants.name_of(row.tenant_id)?);
        let text = format!("{text}\n\nThis is about the tenant {tenant}, whose billing alerts go to this address.\n");
        let sent = self.courier.mail(to, &row.id.to_string(), &format!("[{tenant}] {subject}"), text).await;
        Ok(sent.map_or_else(Progress::Retry, |()| Progress::Done))
    }
}
