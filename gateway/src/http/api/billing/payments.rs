use actix_web::{
    HttpRequest, delete, get, post, put,
    web::{Data, Path, Payload, Query, ReqData},
};
use anser_base::Error;
use anser_billing::Credit;
use anser_client::types::{
    Checkout, List, NewCheckout, NewCredit, NewPayment, PageQuery, PaymentRecord, Refund, Transfer,
};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{parsed, reference};
use crate::{
    http::{
        api::{Reply, created, deleted, idempotency::Reference, list, ok, page},
        auth::{AsOperator, Can, SeeBill},
        body::{self, Json, MAX_JSON_BYTES},
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(list_payments)
        .service(begin_checkout)
        .service(remove_card)
        .service(leave_checkout)
        .service(take_stripe_webhook);
    config.service(add_credit).service(list_tenant_payments).service(record_payment).service(refund_payment);
}

/// List the tenant's payments, newest first.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(PageQuery), responses((status = 200, body = List<PaymentRecord>)))]
#[get("/payments")]
async fn list_payments(by: Can<SeeBill>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.billing.list_payments(by.tenant(), &page(query.0)).await?, |it| {
        render::payment_record(app.billing.currency(), it)
    })
}

/// Make a Stripe page on which to add credit or save a card. That card is the one charged from then on.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), request_body = NewCheckout, responses((status = 201, body = Checkout)))]
#[post("/checkouts")]
async fn begin_checkout(by: Can<SeeBill>, app: Data<App>, body: Json<NewCheckout>) -> Reply {
    let NewCheckout { amount, return_url } = body.0;
    let return_url = return_url.unwrap_or_else(|| format!("{}/api/v1/checkouts/done", app.public_url));
    let checkout = app.billing.begin_checkout(&by, parsed(amount)?, &return_url).await?;
    created(Checkout { payment: checkout.payment.to_string(), url: checkout.url })
}

/// Where a person lands after a checkout that named no other place.
#[utoipa::path(tag = "billing", security(()), responses((status = 200, description = "A line of text")))]
#[get("/checkouts/done")]
async fn leave_checkout() -> &'static str {
    "You can close this page. A payment shows in your balance within a few seconds.\n"
}

/// Forget the saved card, and turn off the automatic top-up.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 204)))]
#[delete("/account/card")]
async fn remove_card(by: Can<SeeBill>, app: Data<App>) -> Reply {
    app.billing.remove_card(&by).await?;
    deleted()
}

/// For Stripe, which signs its events in the `Stripe-Signature` header instead of sending a key.
#[utoipa::path(tag = "billing", security(()), request_body = Object, responses((status = 204)))]
#[post("/stripe/webhook")]
async fn take_stripe_webhook(app: Data<App>, request: HttpRequest, payload: Payload) -> Reply {
    let event = body::read(&request, &mut payload.into_inner(), MAX_JSON_BYTES, |_| Ok(())).await?;
    let signature = request.headers().get("stripe-signature").and_then(|value| value.to_str().ok());
    app.billing.take_webhook(&event, signature.unwrap_or_default()).await?;
    deleted()
}

/// Add to a tenant's balance.
#[utoipa::path(request_body = NewCredit, responses((status = 201, body = Transfer)))]
#[post("/operator/tenants/{name}/credits")]
async fn add_credit(
    by: AsOperator,
    app: Data<App>,
    name: Path<String>,
    body: Json<NewCredit>,
    call: Option<ReqData<Reference>>,
) -> Reply {
    let NewCredit { amount, note, expires_at } = body.0;
    let credit =
        Credit { amount: amount.parse()?, note: note.unwrap_or_default(), expires_at, reference: reference(call) };
    created(render::transfer(app.billing.add_credit(&by, &name.parse()?, credit).await?))
}

/// List a tenant's payments, newest first.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<PaymentRecord>)))]
#[get("/operator/tenants/{name}/payments")]
async fn list_tenant_payments(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<PageQuery>) -> Reply {
    let tenant = app.tenants.tenant(&by, &name.parse()?).await?.id;
    list(app.billing.list_payments(tenant, &page(query.0)).await?, |it| {
        render::payment_record(app.billing.currency(), it)
    })
}

/// Record money that a tenant has paid another way. It pays the oldest invoices first.
#[utoipa::path(request_body = NewPayment, responses((status = 201, body = PaymentRecord)))]
#[post("/operator/tenants/{name}/payments")]
async fn record_payment(
    by: AsOperator,
    app: Data<App>,
    name: Path<String>,
    body: Json<NewPayment>,
    call: Option<ReqData<Reference>>,
) -> Reply {
    let NewPayment { amount, note } = body.0;
    let payment = app
        .billing
        .record_payment(&by, &name.parse()?, amount.parse()?, note.unwrap_or_default(), reference(call))
        .await?;
    created(render::payment_record(app.billing.currency(), payment))
}

/// Give back a payment, or a part of it. The same call again gives back nothing more.
#[utoipa::path(request_body = Refund, responses((status = 200, body = PaymentRecord)))]
#[put("/operator/tenants/{name}/payments/{id}/refund")]
async fn refund_payment(by: AsOperator, app: Data<App>, path: Path<(String, String)>, body: Json<Refund>) -> Reply {
    let id = path.1.parse().map_err(|_| Error::not_found("payment", &path.1))?;
    ok(render::payment_record(
        app.billing.currency(),
        app.billing.refund(&by, &path.0.parse()?, id, parsed(body.0.total)?).await?,
    ))
}
