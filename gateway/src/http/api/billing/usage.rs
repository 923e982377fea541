use actix_web::{
    get,
    web::{Data, Path, Query},
};
use anser_base::{Code, PageRequest, Result, TenantId};
use anser_billing::Group;
use anser_client::types::{Balance, List, PageQuery, Revenue, RevenueQuery, Transfer, Usage, UsageQuery, Verdict};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{CSV, download, parsed};
use crate::{
    http::{
        api::{Reply, list, ok, page},
        auth::{AsOperator, Can, SeeBill},
        render,
    },
    server::App,
};

const MAX_GROUPS: usize = 8;

pub fn routes(config: &mut ServiceConfig) {
    config.service(get_balance).service(get_usage).service(export_usage).service(list_transfers);
    config.service(get_tenant_usage).service(export_tenant_usage).service(list_tenant_transfers);
    config.service(list_revenue).service(verify_billing);
}

/// The tenant's balance, at most two seconds behind.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), responses((status = 200, body = Balance)))]
#[get("/balance")]
async fn get_balance(by: Can<SeeBill>, app: Data<App>) -> Reply {
    let amount = app.billing.account(by.tenant()).await?.balance.to_string();
    ok(Balance { currency: app.billing.currency().to_string(), amount })
}

/// The tenant's usage and its cost, at most two seconds behind.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(UsageQuery), responses((status = 200, body = Usage)))]
#[get("/usage")]
async fn get_usage(by: Can<SeeBill>, app: Data<App>, query: Query<UsageQuery>) -> Reply {
    ok(usage(&app, by.tenant(), query.0).await?.0)
}

/// The same as CSV.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(UsageQuery), responses((status = 200, body = String, content_type = "text/csv")))]
#[get("/usage/export")]
async fn export_usage(by: Can<SeeBill>, app: Data<App>, query: Query<UsageQuery>) -> Reply {
    export(&app, by.tenant(), query.0).await
}

/// List the tenant's ledger, newest first.
///
/// Usage is entered once an hour, so the balance can be ahead of the ledger.
#[utoipa::path(tag = "billing", security(("tenant" = ["billing"])), params(PageQuery), responses((status = 200, body = List<Transfer>)))]
#[get("/ledger")]
async fn list_transfers(by: Can<SeeBill>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.billing.ledger(by.tenant(), &page(query.0)).await?, render::transfer)
}

/// A tenant's usage and its cost.
#[utoipa::path(params(UsageQuery), responses((status = 200, body = Usage)))]
#[get("/operator/tenants/{name}/usage")]
async fn get_tenant_usage(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<UsageQuery>) -> Reply {
    ok(usage(&app, app.tenants.tenant(&by, &name.parse()?).await?.id, query.0).await?.0)
}

/// The same as CSV.
#[utoipa::path(params(UsageQuery), responses((status = 200, body = String, content_type = "text/csv")))]
#[get("/operator/tenants/{name}/usage/export")]
async fn export_tenant_usage(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<UsageQuery>) -> Reply {
    export(&app, app.tenants.tenant(&by, &name.parse()?).await?.id, query.0).await
}

/// List a tenant's ledger, newest first.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Transfer>)))]
#[get("/operator/tenants/{name}/ledger")]
async fn list_tenant_transfers(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<PageQuery>) -> Reply {
    let tenant = app.tenants.tenant(&by, &name.parse()?).await?.id;
    list(app.billing.ledger(tenant, &page(query.0)).await?, render::transfer)
}

/// List a month's revenue by tenant and meter.
#[utoipa::path(params(RevenueQuery), responses((status = 200, body = List<Revenue>)))]
#[get("/operator/billing/revenue")]
async fn list_revenue(by: AsOperator, app: Data<App>, query: Query<RevenueQuery>) -> Reply {
    let RevenueQuery { month, cursor, limit } = query.0;
    list(app.billing.revenue(&by, parsed(month)?, &PageRequest { cursor, limit }).await?, render::revenue)
}

/// Work balances and invoices out again from the buckets and the ledger, for up to 20 tenants a page.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Verdict>)))]
#[get("/operator/billing/verification")]
async fn verify_billing(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.billing.verify(&by, &page(query.0)).await?, render::verdict)
}

async fn usage(
    app: &App,
    tenant: TenantId,
    UsageQuery { from, to, group_by }: UsageQuery,
) -> Result<(Usage, Vec<Group>)> {
    let groups = group_by.iter().flat_map(|list| list.split(',')).map(str::parse).collect::<Result<Vec<_>>>()?;
    if groups.len() > MAX_GROUPS {
        return Err(Code::InvalidRequest.because(format!("usage can be grouped by {MAX_GROUPS} things at once")));
    }
    Ok((render::usage(app.billing.currency(), app.billing.usage(tenant, from, to, &groups).await?), groups))
}

async fn export(app: &App, tenant: TenantId, query: UsageQuery) -> Reply {
    let (usage, groups) = usage(app, tenant, query).await?;
    download("usage.csv", CSV, render::usage_csv(&usage, &groups)?)
}
