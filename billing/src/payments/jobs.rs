//! The outbox's calls to the processor.
//!
//! A key protects a call for a day only, so before any second attempt we look for what the first did.

use std::time::Duration;

use anser_base::{Error, Money, OutboxId, PaymentId, Result, Sha256, TenantId, Unscoped};
use sea_orm::{ColumnTrait, Condition, EntityTrait, IntoActiveModel, QueryFilter};

use super::{
    PaymentState, Purpose, find,
    processor::{Answer, CheckoutState, Intent, NewCharge, Setback, Status},
};
use crate::{
    Billing,
    entity::{outbox, payment},
    outbox::{Job, Progress, finish},
};

/// A checkout that has no page after this long never will.
const PAGE_TIMEOUT: Duration = Duration::from_mins(10);
/// From then on, attempts are further apart than the processor can still be working on one.
const LONGEST_CALL: Duration = Duration::from_mins(10);
/// How far the processor's clock may be from ours.
const CLOCK_SKEW: Duration = Duration::from_hours(1);

impl Billing {
    /// Checks a webhook, and queues a look at the payment that it is about.
    pub async fn take_webhook(&self, body: &[u8], signature: &str) -> Result<()> {
        let Some(hint) = self.processor()?.read_webhook(body, signature, self.clock.now())? else { return Ok(()) };
        let about = Condition::any()
            .add(payment::Column::CheckoutId.eq(&hint.object))
            .add(payment::Column::IntentId.eq(&hint.object));
        // It may be another program's. If it is ours and not known yet, it is read once it is.
        let Some(payment) = payment::Entity::everywhere().filter(about).one(self.database.read()).await? else {
            return Ok(());
        };
        let id =
            OutboxId(uuid::Uuid::from_slice(&Sha256::of(&[hint.event.as_bytes()])[..16]).map_err(Error::internal)?);
        let row = Job::Refresh { payment: payment.id }.into_row(id, payment.tenant_id, self.clock.now());
        let insert = outbox::Entity::insert(row.into_active_model()).on_conflict_do_nothing();
        insert.exec_without_returning(self.database.write_directly()).await?;
        Ok(())
    }

    pub(crate) async fn charge(
        &self,
        job: &outbox::Model,
        id: PaymentId,
        customer: &str,
        card: &str,
    ) -> Result<Progress> {
        let (processor, payment) = (self.processor()?, find(self.database.read(), job.tenant_id, id).await?);
        if payment.state == PaymentState::Pending && payment.intent_id.is_none() {
            let earlier = match job.attempts {
                1 => None,
                _ => known(processor.find_charge(customer, id, job.created_at - CLOCK_SKEW).await)?,
            };
            if earlier.is_none() && !self.view_book(job.tenant_id).await?.still_needs(&payment, card) {
                if job.attempts > 1 && self.clock.now() < job.created_at + LONGEST_CALL {
                    return Ok(Progress::Retry("an earlier attempt may yet go through".into()));
                }
                self.with_book(job.tenant_id, async |_, book| {
                    book.withdraw(payment);
                    Ok(())
                })
                .await?;
                return Ok(Progress::Done);
            }
            let description = if payment.purpose == Purpose::Invoices { "Invoices" } else { "Automatic top-up" };
            let charge = NewCharge { payment: id, customer, card, amount: payment.amount, description };
            let outcome = if let Some(intent) = earlier {
                Ok(intent)
            } else {
                processor.charge(&job.id.to_string(), charge).await
            };
            match outcome {
                Err(Setback::Refused(reason)) => return self.update(&payment, Status::Failed(reason).into()).await,
                outcome => self.link(&payment, known(outcome)?).await?,
            }
        }
        self.refresh(job.tenant_id, id).await
    }

    pub(crate) async fn refresh(&self, tenant: TenantId, id: PaymentId) -> Result<Progress> {
        let (processor, payment) = (self.processor()?, find(self.database.read(), tenant, id).await?);
        let intent = match (&payment.intent_id, &payment.checkout_id) {
            (Some(intent), _) => known(processor.intent(intent).await)?,
            _ if payment.state != PaymentState::Pending => return Ok(Progress::Done),
            (None, Some(checkout)) => match known(processor.checkout(checkout).await)? {
                CheckoutState::Open => Intent::default(),
                CheckoutState::Expired => Status::Failed("the checkout has expired".into()).into(),
                CheckoutState::Saved(card) => Intent { card, ..Status::Succeeded.into() },
                CheckoutState::Paid(intent) => {
                    self.link(&payment, intent.clone()).await?;
                    known(processor.intent(&intent).await)?
                }
            },
            (None, None) if self.clock.now() < payment.created_at + PAGE_TIMEOUT => Intent::default(),
            (None, None) => Status::Failed("the checkout could not be opened".into()).into(),
        };
        self.update(&payment, intent).await
    }

    /// It is stored before the intent is read, so that no webhook about it falls between.
    async fn link(&self, payment: &payment::Model, intent: String) -> Result<()> {
        self.with_book(payment.tenant_id, async |transaction, book| {
            let row = find(transaction, payment.tenant_id, payment.id).await?;
            book.added.payments.push(payment::Model { intent_id: Some(intent), ..row });
            Ok(())
        })
        .await
    }

    async fn update(&self, payment: &payment::Model, intent: Intent) -> Result<Progress> {
        if intent.status == Status::Pending {
            return Ok(Progress::Retry("it is not paid yet".into()));
        }
        self.with_book(payment.tenant_id, async |transaction, book| {
            book.apply(find(transaction, payment.tenant_id, payment.id).await?, intent);
            Ok(Progress::Done)
        })
        .await
    }

    pub(crate) async fn send_refund(&self, job: &outbox::Model, id: PaymentId, amount: Money) -> Result<Progress> {
        let (processor, key) = (self.processor()?, job.id.to_string());
        let intent_id = find(self.database.read(), job.tenant_id, id).await?.intent_id.unwrap_or_default();
        let is_sent = job.attempts > 1 && known(processor.intent(&intent_id).await)?.refund_keys.contains(&key);
        let refusal = match if is_sent { Ok(()) } else { processor.refund(&key, &intent_id, amount).await } {
            Err(Setback::Refused(reason)) => Some(format!("a refund of {amount} has failed: {reason}")),
            outcome => known(outcome).map(|()| None)?,
        };
        let intent = known(processor.intent(&intent_id).await)?;
        self.with_book(job.tenant_id, async |transaction, book| {
            if finish(transaction, job).await? {
                let row = find(transaction, job.tenant_id, id).await?;
                book.apply(
                    payment::Model {
                        refunding: row.refunding - amount,
                        note: refusal.unwrap_or(row.note.clone()),
                        ..row
                    },
                    intent,
                );
            }
            Ok(Progress::Done)
        })
        .await
    }

    pub(crate) async fn forget_card(&self, card: &str) -> Result<Progress> {
        match self.processor()?.forget_card(card).await {
            Err(Setback::Refused(reason)) => Ok(Progress::GiveUp(reason)),
            outcome => known(outcome).map(|()| Progress::Done),
        }
    }
}

impl From<Status> for Intent {
    fn from(status: Status) -> Self {
        Self { status, ..Self::default() }
    }
}

/// Any setback makes the job try again.
fn known<T>(answer: Answer<T>) -> Result<T> {
    answer.map_err(|(Setback::Refused(cause) | Setback::Unknown(cause))| {
        Error::unavailable("the payment processor", cause)
    })
}
