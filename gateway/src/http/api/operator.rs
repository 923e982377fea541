//! The operator's part. The OpenAPI document gives all of it the operator's security.

use std::time::Duration;

use actix_web::{
    delete, get, patch, post,
    web::{Data, Path, Query},
};
use anser_base::{Code, Result};
use anser_billing::CustomerUpdate;
use anser_client::types::{
    AuditEvent, CreatedKey, CreatedOperatorKey, CreatedTenant, KeyRotation, LimitsUpdate, List, NewKey, NewTenant,
    OperatorKey, PageQuery, Tenant, TenantAccountUpdate, TenantUpdate,
};
use anser_tenants::{Limits, RateLimit};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Reply, access::parse_key, billing::parsed, created, deleted, list, ok, page, render};
use crate::{
    http::{auth::AsOperator, body::Json},
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_tenants).service(create_tenant).service(get_tenant).service(update_tenant);
    config.service(delete_tenant).service(create_tenant_key);
    config.service(list_operator_keys).service(rotate_operator_key).service(list_all_audit_events);
}

/// List the tenants.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<Tenant>)))]
#[get("/operator/tenants")]
async fn list_tenants(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.billing.list_customers(&by, &page(query.0)).await?, |it| render::tenant(app.billing.currency(), it))
}

/// Create a tenant and its first key.
#[utoipa::path(request_body = NewTenant, responses((status = 201, body = CreatedTenant)))]
#[post("/operator/tenants")]
async fn create_tenant(by: AsOperator, app: Data<App>, body: Json<NewTenant>) -> Reply {
    let NewTenant { name, plan, limits, account } = body.0;
    let (customer, key) = app
        .billing
        .create_customer(&by, name.parse()?, terms(plan, account)?, |of_plan| apply(&limits, of_plan))
        .await?;
    created(CreatedTenant { tenant: render::tenant(app.billing.currency(), customer), api_key: key.expose().into() })
}

/// Show a tenant.
#[utoipa::path(responses((status = 200, body = Tenant)))]
#[get("/operator/tenants/{name}")]
async fn get_tenant(by: AsOperator, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::tenant(app.billing.currency(), app.billing.customer(&by, &name.parse()?).await?))
}

/// Suspend or resume a tenant, or change its plan, limits, cap or tax.
#[utoipa::path(request_body = TenantUpdate, responses((status = 200, body = Tenant)))]
#[patch("/operator/tenants/{name}")]
async fn update_tenant(by: AsOperator, app: Data<App>, name: Path<String>, body: Json<TenantUpdate>) -> Reply {
    let TenantUpdate { suspended, plan, limits, account } = body.0;
    let access = anser_tenants::TenantUpdate { suspended, limits: |old| apply(&limits, old) };
    ok(render::tenant(
        app.billing.currency(),
        app.billing.update_customer(&by, &name.parse()?, terms(plan, account)?, access).await?,
    ))
}

/// Delete a suspended tenant, with all that it has but for its financial records and its audit log.
///
/// Its access and its charges end now, and its files are removed soon after. Its name stays taken.
#[utoipa::path(responses((status = 204)))]
#[delete("/operator/tenants/{name}")]
async fn delete_tenant(by: AsOperator, app: Data<App>, name: Path<String>) -> Reply {
    let tenant = app.tenants.tenant(&by, &name.parse()?).await?;
    app.provisioner.check_shares_nothing(tenant.id).await?;
    app.exports.check_none_of(tenant.id)?;
    app.billing.delete_customer(&by, &tenant.name).await?;
    deleted()
}

/// Create a key for a tenant that has lost its own.
#[utoipa::path(request_body = NewKey, responses((status = 201, body = CreatedKey)))]
#[post("/operator/tenants/{name}/keys")]
async fn create_tenant_key(by: AsOperator, app: Data<App>, name: Path<String>, body: Json<NewKey>) -> Reply {
    created(render::created_key(app.tenants.create_key_for(&by, &name.parse()?, parse_key(body.0)?).await?))
}

/// List the operator keys that work.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<OperatorKey>)))]
#[get("/operator/keys")]
async fn list_operator_keys(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.list_operator_keys(&by, &page(query.0)).await?, render::operator_key)
}

/// Issue a new operator key, and end the others.
#[utoipa::path(request_body = KeyRotation, responses((status = 201, body = CreatedOperatorKey)))]
#[post("/operator/keys")]
async fn rotate_operator_key(by: AsOperator, app: Data<App>, body: Json<KeyRotation>) -> Reply {
    let (key, secret) =
        app.data_dir.rotate_operator_key(&app.tenants, &by, Duration::from_secs(body.0.grace_seconds)).await?;
    created(CreatedOperatorKey { key: render::operator_key(key), api_key: secret.expose().into() })
}

/// List every change, newest first.
#[utoipa::path(params(PageQuery), responses((status = 200, body = List<AuditEvent>)))]
#[get("/operator/audit")]
async fn list_all_audit_events(by: AsOperator, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.whole_audit_log(&by, &page(query.0)).await?, render::audit_event)
}

fn terms(plan: Option<String>, account: TenantAccountUpdate) -> Result<CustomerUpdate> {
    let TenantAccountUpdate { operator_cap, billing_name: name, address, tax_id, tax_percent } = account;
    Ok(CustomerUpdate {
        plan: parsed(plan)?,
        cap: operator_cap.map(parsed).transpose()?,
        name,
        address,
        tax_id,
        tax_rate: parsed(tax_percent)?,
    })
}

pub fn apply(update: &LimitsUpdate, old: Limits) -> Result<Limits> {
    let rate = match (update.requests_per_second, update.burst) {
        (Some(Some(0)), _) | (_, Some(0)) => {
            return Err(
                Code::InvalidRequest.because("a rate and a burst must be at least 1; null lifts the rate limit")
            );
        }
        (Some(Some(per_second)), burst) => Some(RateLimit { per_second, burst: burst.unwrap_or(per_second) }),
        (Some(None), None) => None,
        (None, None) => old.rate,
        (rate, Some(burst)) => {
            let kept = old.rate.filter(|_| rate.is_none());
            Some(RateLimit {
                burst,
                ..kept.ok_or_else(|| Code::InvalidRequest.because("a burst needs requests_per_second"))?
            })
        }
    };
    let millis = |name, amount: Option<Option<f64>>| {
        amount.map(|amount| super::thousandths(name, amount).map(|millis| millis.map(u64::from))).transpose()
    };
    if update.tokens_per_minute == Some(Some(0)) {
        return Err(Code::InvalidRequest.because("tokens_per_minute must be at least 1; null lifts the limit"));
    }
    Ok(Limits {
        rate,
        tokens_per_minute: update.tokens_per_minute.unwrap_or(old.tokens_per_minute),
        concurrent_requests: update.concurrent_requests.unwrap_or(old.concurrent_requests),
        endpoints: update.endpoints.unwrap_or(old.endpoints),
        keys: update.keys.unwrap_or(old.keys),
        model_versions: update.model_versions.unwrap_or(old.model_versions),
        storage_bytes: update.storage_bytes.unwrap_or(old.storage_bytes),
        cpu_millis: millis("cpu", update.cpu)?.unwrap_or(old.cpu_millis),
        memory_bytes: update.memory_bytes.unwrap_or(old.memory_bytes),
        gpu_millis: millis("gpu", update.gpu)?.unwrap_or(old.gpu_millis),
        workloads: update.workloads.unwrap_or(old.workloads),
        disk_bytes: update.disk_bytes.unwrap_or(old.disk_bytes),
    })
}
