//! What the operator does about payments.

use anser_base::{Code, Money, Name, PaymentId, Result, Scoped};
use anser_tenants::Operator;
use sea_orm::{ColumnTrait, QueryFilter};

use super::{
    PaymentRecord, PaymentState, Purpose, find,
    processor::{Intent, Status},
};
use crate::{
    Billing,
    credits::{MAX_NOTE_CHARACTERS, REPEAT_WINDOW, check_amount, check_line},
    entity::payment::{self, Column},
    outbox::Job,
};

impl Billing {
    /// For money that came another way, such as a bank transfer. A repeat of `reference` returns the first.
    pub async fn record_payment(
        &self,
        by: &Operator,
        tenant: &Name,
        amount: Money,
        note: String,
        reference: Option<String>,
    ) -> Result<PaymentRecord> {
        check_amount(amount).and_then(|()| self.currency().check_payable(amount))?;
        check_line("a note", &note, MAX_NOTE_CHARACTERS)?;
        let id = self.tenants.tenant(by, tenant).await?.id;
        self.with_book(id, async |transaction, book| {
            if let Some(reference) = &reference {
                let recent = payment::Entity::of(id).filter(Column::CreatedAt.gte(book.now - REPEAT_WINDOW));
                if let Some(earlier) = recent.filter(Column::Reference.eq(reference)).one(transaction).await? {
                    return Ok(earlier.into());
                }
            }
            let payment = payment::Model { note, reference, ..book.new_payment(Purpose::Manual, amount) };
            book.apply(payment.clone(), Intent { status: Status::Succeeded, ..Intent::default() });
            self.tenants
                .audit(transaction, by.actor(Some(id)), "payment.record", tenant.as_str(), amount.to_string())
                .await?;
            Ok(payment::Model { state: PaymentState::Succeeded, ..payment }.into())
        })
        .await
    }

    /// Makes `total` the amount that has been refunded of a payment, by default all, so a repeat refunds nothing more.
    /// The balance falls when the processor has sent the money, or for a recorded payment at once.
    pub async fn refund(
        &self,
        by: &Operator,
        tenant: &Name,
        id: PaymentId,
        total: Option<Money>,
    ) -> Result<PaymentRecord> {
        let (currency, refuse) = (self.currency(), |why: String| Err(Code::InvalidRequest.because(why)));
        total.map_or(Ok(()), |total| check_amount(total).and_then(|()| currency.check_payable(total)))?;
        let tenant = self.tenants.tenant(by, tenant).await?.id;
        self.with_book(tenant, async |transaction, book| {
            let mut payment = find(transaction, tenant, id).await?;
            let (total, already) = (total.unwrap_or(payment.amount), payment.refunded + payment.refunding);
            match () {
                () if payment.state != PaymentState::Succeeded => {
                    return refuse(format!("the payment is {}", payment.state));
                }
                () if payment.disputed > Money::ZERO => return refuse("the payment is disputed".into()),
                () if total > payment.amount => {
                    return refuse(format!("the payment is of only {}", currency.show(payment.amount)));
                }
                () if total < already => {
                    return refuse(format!("{} is refunded already; give the new total", currency.show(already)));
                }
                () if total == already => return Ok(()),
                () => {}
            }
            if payment.intent_id.is_some() {
                payment.refunding += total - already;
                book.enqueue(Job::Refund { payment: id, amount: total - already });
                book.added.payments.push(payment);
            } else {
                book.apply(payment, Intent { status: Status::Succeeded, refunded: total, ..Intent::default() });
            }
            self.tenants
                .audit(transaction, by.actor(Some(tenant)), "payment.refund", &id.to_string(), total.to_string())
                .await
        })
        .await?;
        Ok(find(self.database.read(), tenant, id).await?.into())
    }
}
