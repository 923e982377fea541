//! What a tenant does about paying by card.

use anser_base::{Code, Error, Money, PaymentId, Result, Scoped};
use anser_tenants::Member;
use sea_orm::{ColumnTrait, PaginatorTrait, QueryFilter};

use super::{
    AutoTopUp, PaymentState, Purpose, find,
    processor::{NewCheckout, Setback},
};
use crate::{
    Billing,
    book::Book,
    credits::check_amount,
    entity::payment::{self, Column},
    outbox::Job,
};

const MAX_OPEN_CHECKOUTS: u64 = 20;
const MAX_URL_BYTES: usize = 2000;

/// A page of the processor's, for a person to pay on.
#[derive(Debug)]
pub struct Checkout {
    pub payment: PaymentId,
    pub url: String,
}

impl Billing {
    pub fn takes_cards(&self) -> bool {
        self.processor.is_some()
    }

    /// For a top-up, or with no `amount` only to save a card. Either way that card is the one charged from then on.
    ///
    /// Somebody waits for the page, so it is made at once. Nobody has seen a page whose reply was lost.
    pub async fn begin_checkout(&self, by: &Member, amount: Option<Money>, return_url: &str) -> Result<Checkout> {
        let (processor, tenant) = (self.processor()?, by.tenant());
        amount.map_or(Ok(()), |amount| self.check_chargeable(amount))?;
        if return_url.len() > MAX_URL_BYTES
            || !["https://", "http://"].iter().any(|scheme| return_url.starts_with(scheme))
        {
            return Err(Code::InvalidRequest
                .because(format!("return_url must be a web address of up to {MAX_URL_BYTES} bytes")));
        }
        let (payment, customer) = self
            .with_book(tenant, async |transaction, book| {
                let open = payment::Entity::of(tenant).filter(Column::State.eq(PaymentState::Pending));
                if open.count(transaction).await? >= MAX_OPEN_CHECKOUTS {
                    let full = Code::RateLimited.because(format!(
                        "this tenant has {MAX_OPEN_CHECKOUTS} checkouts open; each expires after a day"
                    ));
                    return Err(full.retry_after(std::time::Duration::from_hours(1)));
                }
                let payment =
                    book.new_payment(amount.map_or(Purpose::SaveCard, |_| Purpose::TopUp), amount.unwrap_or_default());
                let (id, detail) = (payment.id, amount.map(|amount| amount.to_string()).unwrap_or_default());
                self.tenants.audit(transaction, by.payer(), "checkout.begin", &id.to_string(), detail).await?;
                // In case no webhook comes, or this gateway dies before it has the page.
                book.enqueue(Job::Refresh { payment: id });
                book.added.payments.push(payment);
                Ok((id, book.payer.customer.clone()))
            })
            .await?;

        let open = async {
            let customer = match customer {
                Some(customer) => customer,
                None => {
                    let new = processor
                        .create_customer(&format!("{payment}-customer"), by.tenant_name())
                        .await
                        .map_err(unavailable)?;
                    self.with_book(tenant, async |_, book| Ok(book.payer.customer.get_or_insert(new).clone())).await?
                }
            };
            let checkout = NewCheckout { payment, customer: &customer, amount, return_url };
            processor.create_checkout(&payment.to_string(), checkout).await.map_err(unavailable)
        };
        let opened = open.await;
        self.with_book(tenant, async |transaction, book| {
            let row = find(transaction, tenant, payment).await?;
            book.added.payments.push(match &opened {
                Ok((id, _)) => payment::Model { checkout_id: Some(id.clone()), ..row },
                Err(error) => payment::Model { state: PaymentState::Failed, note: error.message.clone(), ..row },
            });
            Ok(())
        })
        .await?;
        opened.map(|(_, url)| Checkout { payment, url })
    }

    /// Returns the rule in words.
    pub(crate) fn check_auto_top_up(&self, book: &Book, rule: Option<AutoTopUp>) -> Result<String> {
        let Some(AutoTopUp { below, amount }) = rule else { return Ok("off".into()) };
        self.check_chargeable(amount).and_then(|()| check_amount(below))?;
        let no_card = || Code::InvalidRequest.because("an automatic top-up needs a saved card");
        book.payer.card.as_ref().map(|_| format!("{amount} below {below}")).ok_or_else(no_card)
    }

    pub async fn remove_card(&self, by: &Member) -> Result<()> {
        self.with_book(by.tenant(), async |transaction, book| {
            let digits = book
                .payer
                .card
                .clone()
                .ok_or_else(|| Code::NotFound.because("this tenant has no saved card"))?
                .last_digits;
            book.set_card(None);
            book.payer.auto_top_up = None;
            self.tenants.audit(transaction, by.payer(), "card.remove", by.tenant_name().as_str(), digits).await
        })
        .await
    }
}

fn unavailable(setback: Setback) -> Error {
    match setback {
        Setback::Refused(reason) => Code::InvalidRequest.because(format!("the payment processor refuses: {reason}")),
        Setback::Unknown(cause) => Error::unavailable("the payment processor", cause),
    }
}
