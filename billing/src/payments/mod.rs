//! Money coming in, and going back: through a processor, or as the operator records it.

mod checkout;
mod collection;
mod jobs;
mod manual;
pub mod processor;

use anser_base::{Code, Error, Money, Page, PageRequest, PaymentId, Result, Scoped, TenantId, Time};
pub use checkout::Checkout;
pub(crate) use collection::Payer;
pub use collection::{AutoTopUp, Card};
use sea_orm::{ColumnTrait, ConnectionTrait, DeriveValueType, Order, QueryFilter};
use strum::{Display, EnumString};

use self::processor::Processor;
use crate::{
    Billing,
    book::Book,
    entity::payment::{self, Column},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "snake_case")]
#[sea_orm(value_type = "String")]
pub enum Purpose {
    /// Recorded by the operator.
    Manual,
    TopUp,
    AutomaticTopUp,
    Invoices,
    /// No money moves.
    SaveCard,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "snake_case")]
#[sea_orm(value_type = "String")]
pub enum PaymentState {
    Pending,
    Succeeded,
    Failed,
}

#[derive(Debug, Clone, PartialEq)]
pub struct PaymentRecord {
    pub id: PaymentId,
    pub purpose: Purpose,
    pub state: PaymentState,
    pub amount: Money,
    pub refunded: Money,
    pub refunding: Money,
    pub disputed: Money,
    /// The processor's name for it.
    pub intent_id: Option<String>,
    pub note: String,
    pub created_at: Time,
}

impl From<payment::Model> for PaymentRecord {
    fn from(
        payment::Model {
            id, purpose, state, amount, refunded, refunding, disputed, intent_id, note, created_at, ..
        }: payment::Model,
    ) -> Self {
        Self { id, purpose, state, amount, refunded, refunding, disputed, intent_id, note, created_at }
    }
}

impl Book {
    fn new_payment(&self, purpose: Purpose, amount: Money) -> payment::Model {
        let (id, tenant_id, state, created_at) =
            (PaymentId::generate(), self.tenant_id, PaymentState::Pending, self.now);
        let (refunded, disputed, refunding, checkout_id, intent_id, note, reference) = Default::default();
        payment::Model {
            id,
            tenant_id,
            purpose,
            state,
            amount,
            refunded,
            disputed,
            refunding,
            checkout_id,
            intent_id,
            note,
            reference,
            created_at,
        }
    }
}

impl Billing {
    /// Newest first.
    pub async fn list_payments(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<PaymentRecord>> {
        let rows = payment::Entity::of(tenant).filter(Column::Purpose.ne(Purpose::SaveCard));
        Ok(page.fetch::<PaymentId, _>(self.database.read(), rows, Column::Id, Order::Desc).await?.map(Into::into))
    }

    fn processor(&self) -> Result<&dyn Processor> {
        let none = || Code::InvalidRequest.because("this server takes no cards; the operator records payments");
        self.processor.as_deref().ok_or_else(none)
    }

    fn check_chargeable(&self, amount: Money) -> Result<()> {
        let (limits, currency) = (self.processor()?.limits(), self.currency());
        if !limits.contains(&amount) {
            let (least, most) = (currency.show(*limits.start()), currency.show(*limits.end()));
            return Err(
                Code::InvalidRequest.because(format!("a card can be charged from {least} to {most} {currency}"))
            );
        }
        currency.check_payable(amount)
    }
}

async fn find(from: &impl ConnectionTrait, tenant: TenantId, id: PaymentId) -> Result<payment::Model> {
    payment::Entity::of(tenant)
        .filter(Column::Id.eq(id))
        .one(from)
        .await?
        .ok_or_else(|| Error::not_found("payment", id))
}
