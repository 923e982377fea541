//! Stripe, as billing's payment processor. Each call is tried once, as the outbox does the retrying.

mod amounts;
#[cfg(test)]
mod tests;
mod webhook;

use std::{collections::HashMap, ops::RangeInclusive, time::Duration};

use anser_base::{Code, Currency, Money, Name, PaymentId, Result, Time};
use anser_billing::{
    Card,
    processor::{Answer, CheckoutState, Hint, Intent, NewCharge, NewCheckout, Processor, Setback, Status},
};
use futures_util::TryStreamExt;
use stripe::{IdempotencyKey, RequestStrategy, StripeError, StripeRequest};
use stripe_checkout::{CheckoutSessionMode, CheckoutSessionStatus, checkout_session as session};
use stripe_core::{
    DisputeStatus, PaymentIntentAllowedPaymentMethodTypes, PaymentIntentStatus,
    customer::CreateCustomer,
    dispute::ListDispute,
    payment_intent::{CreatePaymentIntent, CreatePaymentIntentOffSession, ListPaymentIntent, RetrievePaymentIntent},
    refund::{CreateRefund, ListRefund},
};
use stripe_payment::{PaymentMethod, payment_method::DetachPaymentMethod};
use stripe_types::{Expandable, RangeQueryTs};

use self::amounts::Amounts;

const TIMEOUT: Duration = Duration::from_secs(30);
/// The metadata by which we know our own objects again.
const PAYMENT: &str = "anser_payment";
const REFUND: &str = "anser_refund";

pub struct Stripe {
    client: stripe::Client,
    webhook_secret: String,
    amounts: Amounts,
}

impl Stripe {
    /// With no `url` it talks to the real Stripe.
    pub fn new(secret_key: &str, webhook_secret: String, url: Option<&str>, currency: Currency) -> Result<Self> {
        let mut client = stripe::ClientBuilder::new(secret_key).timeout(TIMEOUT);
        if let Some(url) = url {
            client = client.url(format!("{}/", url.trim_end_matches('/')));
        }
        let client =
            client.build().map_err(|_| Code::InvalidRequest.because("stripe_secret_key or stripe_url is not valid"))?;
        Ok(Self { client, webhook_secret, amounts: Amounts::of(currency)? })
    }
}

fn once(key: &str) -> Answer<RequestStrategy> {
    IdempotencyKey::new(key).map(RequestStrategy::Idempotent).map_err(|error| Setback::Refused(error.to_string()))
}

fn setback(error: StripeError) -> Setback {
    match error {
        // A clash over a key leaves open what its first use did.
        StripeError::Stripe(error, 400 | 402 | 404) if error.type_ != stripe::ApiErrorsType::IdempotencyError => {
            Setback::Refused(error.message.unwrap_or_else(|| "Stripe gave no reason".into()))
        }
        StripeError::Stripe(error, status) => {
            Setback::Unknown(format!("status {status}: {}", error.message.unwrap_or_default()))
        }
        other => Setback::Unknown(other.to_string()),
    }
}

fn declined_intent(error: &StripeError) -> Option<String> {
    let StripeError::Stripe(error, 402) = error else { return None };
    error.payment_intent.as_ref().map(|intent| intent.id.to_string())
}

fn card(method: Option<Expandable<PaymentMethod>>) -> Option<Card> {
    let method = method?.into_object()?;
    method.card.map(|card| Card { id: method.id.to_string(), brand: card.brand, last_digits: card.last4 })
}

fn tagged(name: &str, value: impl ToString) -> HashMap<String, String> {
    [(name.to_owned(), value.to_string())].into()
}

#[async_trait::async_trait]
impl Processor for Stripe {
    fn limits(&self) -> RangeInclusive<Money> {
        self.amounts.limits()
    }

    fn read_webhook(&self, body: &[u8], signature: &str, now: Time) -> Result<Option<Hint>> {
        webhook::read(body, signature, &self.webhook_secret, now)
    }

    async fn create_customer(&self, key: &str, tenant: &Name) -> Answer<String> {
        let request = CreateCustomer::new().name(tenant.as_str()).customize().request_strategy(once(key)?);
        request.send(&self.client).await.map(|customer| customer.id.to_string()).map_err(setback)
    }

    async fn create_checkout(
        &self,
        key: &str,
        NewCheckout { payment, customer, amount, return_url }: NewCheckout<'_>,
    ) -> Answer<(String, String)> {
        let request = session::CreateCheckoutSession::new().customer(customer).client_reference_id(payment.to_string());
        let request =
            request.allowed_payment_method_types([session::CreateCheckoutSessionAllowedPaymentMethodTypes::Card]);
        let request = request.success_url(return_url).cancel_url(return_url);
        let request = match amount {
            None => request.mode(CheckoutSessionMode::Setup).currency(self.amounts.currency()),
            Some(amount) => {
                let price = session::CreateCheckoutSessionLineItemsPriceData {
                    product_data: Some(session::ProductData::new("Credit")),
                    unit_amount: Some(self.amounts.to_units(amount)),
                    ..session::CreateCheckoutSessionLineItemsPriceData::new(self.amounts.currency())
                };
                let item = session::CreateCheckoutSessionLineItems {
                    price_data: Some(price),
                    quantity: Some(1),
                    ..Default::default()
                };
                let intent = session::CreateCheckoutSessionPaymentIntentData {
                    metadata: Some(tagged(PAYMENT, payment)),
                    setup_future_usage: Some(
                        session::CreateCheckoutSessionPaymentIntentDataSetupFutureUsage::OffSession,
                    ),
                    ..Default::default()
                };
                request.mode(CheckoutSessionMode::Payment).line_items([item]).payment_intent_data(intent)
            }
        };
        let session = request.customize().request_strategy(once(key)?).send(&self.client).await.map_err(setback)?;
        Ok((session.id.to_string(), session.url.ok_or_else(|| Setback::Unknown("the session has no page".into()))?))
    }

    async fn checkout(&self, id: &str) -> Answer<CheckoutState> {
        let request = session::RetrieveCheckoutSession::new(id).expand(["setup_intent.payment_method".to_owned()]);
        let session = request.send(&self.client).await.map_err(setback)?;
        Ok(match (session.status, session.payment_intent, session.setup_intent.and_then(Expandable::into_object)) {
            (Some(CheckoutSessionStatus::Complete), Some(intent), _) => CheckoutState::Paid(intent.id().to_string()),
            (Some(CheckoutSessionStatus::Complete), _, Some(setup)) => CheckoutState::Saved(card(setup.payment_method)),
            (Some(CheckoutSessionStatus::Expired), ..) => CheckoutState::Expired,
            _ => CheckoutState::Open,
        })
    }

    async fn charge(
        &self,
        key: &str,
        NewCharge { payment, customer, card, amount, description }: NewCharge<'_>,
    ) -> Answer<String> {
        let request = CreatePaymentIntent::new(self.amounts.to_units(amount), self.amounts.currency())
            .customer(customer)
            .payment_method(card)
            .allowed_payment_method_types([PaymentIntentAllowedPaymentMethodTypes::Card])
            .confirm(true)
            .off_session(CreatePaymentIntentOffSession::Bool(true))
            .description(description)
            .metadata(tagged(PAYMENT, payment));
        match request.customize().request_strategy(once(key)?).send(&self.client).await {
            Ok(intent) => Ok(intent.id.to_string()),
            Err(error) => declined_intent(&error).ok_or_else(|| setback(error)),
        }
    }

    async fn find_charge(&self, customer: &str, payment: PaymentId, since: Time) -> Answer<Option<String>> {
        let recent =
            ListPaymentIntent::new().customer(customer).created(RangeQueryTs::gte(since.timestamp())).limit(100);
        let recent: Vec<_> = recent.paginate().stream(&self.client).try_collect().await.map_err(setback)?;
        Ok(recent
            .into_iter()
            .find(|intent| intent.metadata.get(PAYMENT) == Some(&payment.to_string()))
            .map(|intent| intent.id.to_string()))
    }

    async fn intent(&self, id: &str) -> Answer<Intent> {
        let intent = RetrievePaymentIntent::new(id)
            .expand(["payment_method".to_owned()])
            .send(&self.client)
            .await
            .map_err(setback)?;
        match intent.status {
            PaymentIntentStatus::Succeeded => {}
            // Nobody is there to take a further step.
            PaymentIntentStatus::RequiresPaymentMethod
            | PaymentIntentStatus::RequiresAction
            | PaymentIntentStatus::Canceled => {
                let reason = intent.last_payment_error.and_then(|error| error.message);
                return Ok(Status::Failed(reason.unwrap_or_else(|| "the card was not accepted".into())).into());
            }
            _ => return Ok(Status::Pending.into()),
        }
        let refunds: Vec<_> = ListRefund::new()
            .payment_intent(id)
            .paginate()
            .stream(&self.client)
            .try_collect()
            .await
            .map_err(setback)?;
        let disputes: Vec<_> = ListDispute::new()
            .payment_intent(id)
            .paginate()
            .stream(&self.client)
            .try_collect()
            .await
            .map_err(setback)?;
        let sent = refunds.iter().filter(|refund| !matches!(refund.status.as_deref(), Some("failed" | "canceled")));
        // An inquiry, unlike a dispute, takes no money.
        let withdrawn = disputes.iter().filter(|it| {
            matches!(it.status, DisputeStatus::NeedsResponse | DisputeStatus::UnderReview | DisputeStatus::Lost)
        });
        Ok(Intent {
            status: Status::Succeeded,
            card: card(intent.payment_method),
            refunded: sent.map(|refund| self.amounts.to_money(refund.amount)).sum(),
            disputed: withdrawn.map(|dispute| self.amounts.to_money(dispute.amount)).sum(),
            refund_keys: refunds.into_iter().filter_map(|refund| refund.metadata?.remove(REFUND)).collect(),
        })
    }

    async fn refund(&self, key: &str, intent: &str, amount: Money) -> Answer<()> {
        let request = CreateRefund::new()
            .payment_intent(intent)
            .amount(self.amounts.to_units(amount))
            .metadata(tagged(REFUND, key));
        request.customize().request_strategy(once(key)?).send(&self.client).await.map(drop).map_err(setback)
    }

    async fn forget_card(&self, card: &str) -> Answer<()> {
        DetachPaymentMethod::new(card).send(&self.client).await.map(drop).map_err(setback)
    }
}
