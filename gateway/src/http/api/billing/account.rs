use actix_web::{
    HttpResponse, delete, get, patch, post, put,
    web::{Data, Path, Query},
};
use anser_base::{Error, Name, Page, Result};
use anser_billing::{AlertSettings, AutoTopUp, OwnUpdate};
use anser_client::types::{
    self, Account, AccountUpdate, Alerts, AlertsUpdate, Delivery, KeyCap, List, NewKeyCap, PageQuery,
};
use utoipa_actix_web::service_config::ServiceConfig;

use super::parsed;
use crate::{
    http::{
        api::{NoFields, Reply, deleted, list, ok, page},
        auth::{Can, SeeBill},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config
        .service(get_account)
        .service(update_account)
        .service(list_key_caps)
        .service(set_key_cap)
        .service(remove_key_cap);
    config.service(get_alerts).service(update_alerts).service(send_test_alert).service(list_deliveries);
}

/// Show the tenant's plan, balance, standing, caps and card.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 200, body = Account)))]
#[get("/account")]
async fn get_account(by: Can<SeeBill>, app: Data<App>) -> Reply {
    ok(render::account(app.billing.currency(), app.billing.account(by.tenant()).await?))
}

/// Change the tenant's own cap, how invoices address it, or its automatic top-up.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), request_body = AccountUpdate, responses((status = 200, body = Account)))]
#[patch("/account")]
async fn update_account(by: Can<SeeBill>, app: Data<App>, body: Json<AccountUpdate>) -> Reply {
    let AccountUpdate { cap, billing_name: name, address, tax_id, auto_top_up } = body.0;
    let rule =
        |rule: types::AutoTopUp| Ok::<_, Error>(AutoTopUp { below: rule.below.parse()?, amount: rule.amount.parse()? });
    let auto_top_up = auto_top_up.map(|wanted| wanted.map(rule).transpose()).transpose()?;
    let update = OwnUpdate { cap: cap.map(parsed).transpose()?, name, address, tax_id, auto_top_up };
    ok(render::account(app.billing.currency(), app.billing.update_own_account(&by, update).await?))
}

/// List the keys that have a monthly cap, on one page.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 200, body = List<KeyCap>)))]
#[get("/account/key-caps")]
async fn list_key_caps(by: Can<SeeBill>, app: Data<App>) -> Reply {
    list(Page { items: app.billing.key_caps(by.tenant()).await?, next: None }, render::key_cap)
}

/// Cap what a key, and the tokens made from it, can spend in a month.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), request_body = NewKeyCap, responses((status = 200, body = KeyCap)))]
#[put("/account/key-caps/{name}")]
async fn set_key_cap(by: Can<SeeBill>, app: Data<App>, name: Path<String>, body: Json<NewKeyCap>) -> Reply {
    let name: Name = name.parse()?;
    let cap = app.billing.set_key_cap(&by, &name, Some(body.0.cap.parse()?)).await?;
    ok(render::key_cap(cap.ok_or_else(|| Error::not_found("key", name))?))
}

/// Lift a key's cap.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 204)))]
#[delete("/account/key-caps/{name}")]
async fn remove_key_cap(by: Can<SeeBill>, app: Data<App>, name: Path<String>) -> Reply {
    app.billing.set_key_cap(&by, &name.parse()?, None).await?;
    deleted()
}

/// Show when alerts are sent, and where.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 200, body = Alerts)))]
#[get("/alerts")]
async fn get_alerts(by: Can<SeeBill>, app: Data<App>) -> Reply {
    ok(render::alerts(app.billing.alert_settings(by.tenant()).await?, None))
}

/// Change when alerts are sent, and where.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), request_body = AlertsUpdate, responses((status = 200, body = Alerts)))]
#[patch("/alerts")]
async fn update_alerts(by: Can<SeeBill>, app: Data<App>, body: Json<AlertsUpdate>) -> Reply {
    let AlertsUpdate { spend, cap_percent, low_balance, webhook_url, emails, new_secret } = body.0;
    let spend = spend.map(|amounts| amounts.iter().map(|amount| amount.parse()).collect::<Result<_>>()).transpose()?;
    let low_balance = low_balance.map(parsed).transpose()?;
    let change = |old: AlertSettings| AlertSettings {
        spend: spend.unwrap_or(old.spend),
        cap_percent: cap_percent.unwrap_or(old.cap_percent),
        low_balance: low_balance.unwrap_or(old.low_balance),
        webhook_url: webhook_url.unwrap_or(old.webhook_url),
        emails: emails.unwrap_or(old.emails),
    };
    let (settings, secret) = app.billing.set_alerts(&by, change, new_secret).await?;
    ok(render::alerts(settings, secret.as_deref()))
}

/// Send a test alert to the webhook and to each address.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 202)))]
#[post("/alerts/test")]
async fn send_test_alert(by: Can<SeeBill>, app: Data<App>, _: Json<NoFields>) -> Reply {
    app.billing.send_test_alert(&by).await?;
    Ok(HttpResponse::Accepted().finish())
}

/// List the alerts of the last 35 days, newest first, and what became of each.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(PageQuery), responses((status = 200, body = List<Delivery>)))]
#[get("/alerts/deliveries")]
async fn list_deliveries(by: Can<SeeBill>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.billing.deliveries(by.tenant(), &page(query.0)).await?, render::delivery)
}
