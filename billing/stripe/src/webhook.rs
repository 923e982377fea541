use anser_base::{Code, Result, Time};
use anser_billing::processor::Hint;
use serde::Deserialize;
use stripe_webhook::{Webhook, WebhookError};

/// The fields that say what an event is about. They are the same in every version of the API.
#[derive(Deserialize)]
struct Event {
    id: String,
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    object: Object,
}

#[derive(Deserialize)]
struct Object {
    object: String,
    id: Option<String>,
    payment_intent: Option<String>,
}

pub fn read(body: &[u8], signature: &str, secret: &str, now: Time) -> Result<Option<Hint>> {
    let refuse = |why: &str| Code::InvalidRequest.because(format!("the webhook is refused: {why}"));
    let text = str::from_utf8(body).map_err(|_| refuse("it is not UTF-8"))?;
    match Webhook::construct_event_with_timestamp(text, signature, secret, now.timestamp()) {
        // It parses only what is rightly signed.
        Ok(_) | Err(WebhookError::BadParse(_)) => {}
        Err(WebhookError::BadTimestamp(_)) => return Err(refuse("its timestamp is more than 5 minutes from now")),
        Err(_) => return Err(refuse("its Stripe-Signature is missing, or not made with this server's secret")),
    }
    let Event { id: event, data: Data { object } } = serde_json::from_str(text).map_err(|error| {
        tracing::error!("a signed webhook from Stripe is unreadable: {error}");
        refuse("it is not an event")
    })?;
    let object = match object.object.as_str() {
        "checkout.session" | "payment_intent" => object.id,
        _ => object.payment_intent,
    };
    Ok(object.map(|object| Hint { event, object }))
}
