//! A tenant's keys, tokens and audit log.

use std::time::Duration;

use actix_web::{
    delete, get, post,
    web::{Data, Path, Query},
};
use anser_base::Result;
use anser_client::types::{self, AuditEvent, CreatedKey, Identity, Key, List, NewKey, NewToken, PageQuery, Token};
use anser_tenants::{Caller, Role, Scope};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Reply, created, deleted, list, ok, page, render};
use crate::{
    http::{
        auth::{Anyone, Audit, Can, ManageKeys},
        body::Json,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(whoami).service(create_token).service(list_audit_events);
    config.service(list_keys).service(create_key).service(revoke_key);
}

/// Whom the credential stands for.
#[utoipa::path(tag = "access", security(("tenant" = []), ("operator" = []), ("user" = [])), responses((status = 200, body = Identity)))]
#[get("/whoami")]
async fn whoami(by: Anyone) -> Reply {
    ok(match by.0 {
        Caller::Operator(_) => Identity::Operator,
        Caller::User(user) => Identity::User { email: user.email().to_string() },
        Caller::Member(member) => Identity::Tenant {
            tenant: member.tenant_name().to_string(),
            key: member.name().into(),
            role: render::role(member.role()),
            scopes: render::scopes(member.scopes()),
            suspended: member.suspended(),
            limits: render::limits(member.limits()),
        },
    })
}

/// Exchange an API key for a short-lived token.
///
/// The token ends early if the key is revoked.
#[utoipa::path(tag = "access", security(("tenant" = [])), request_body = NewToken, responses((status = 201, body = Token)))]
#[post("/tokens")]
async fn create_token(by: Anyone, app: Data<App>, body: Json<NewToken>) -> Reply {
    let NewToken { expires_in, scopes } = body.0;
    let token = app.tenants.issue_token(&by.0.member()?, expires_in.map(Duration::from_secs), parse_scopes(scopes)?)?;
    created(Token { token: token.jwt, expires_at: token.expires_at })
}

/// List the tenant's keys.
#[utoipa::path(tag = "access", security(("tenant" = ["keys"])), params(PageQuery), responses((status = 200, body = List<Key>)))]
#[get("/keys")]
async fn list_keys(by: Can<ManageKeys>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.list_keys(by.tenant(), &page(query.0)).await?, render::key)
}

/// Create a key that can do no more than the caller's.
#[utoipa::path(tag = "access", security(("tenant" = ["keys"])), request_body = NewKey, responses((status = 201, body = CreatedKey)))]
#[post("/keys")]
async fn create_key(by: Can<ManageKeys>, app: Data<App>, body: Json<NewKey>) -> Reply {
    created(render::created_key(app.tenants.create_key(&by, parse_key(body.0)?).await?))
}

/// Revoke a key, and the tokens made from it.
#[utoipa::path(tag = "access", security(("tenant" = ["keys"])), responses((status = 204)))]
#[delete("/keys/{name}")]
async fn revoke_key(by: Can<ManageKeys>, app: Data<App>, name: Path<String>) -> Reply {
    app.tenants.revoke_key(&by, &name.parse()?).await?;
    deleted()
}

/// List the changes made to the tenant, newest first.
#[utoipa::path(tag = "access", security(("tenant" = ["audit"])), params(PageQuery), responses((status = 200, body = List<AuditEvent>)))]
#[get("/audit")]
async fn list_audit_events(by: Can<Audit>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.tenants.audit_log(by.tenant(), &page(query.0)).await?, render::audit_event)
}

pub fn parse_key(NewKey { name, role, scopes, expires_at }: NewKey) -> Result<anser_tenants::NewKey> {
    Ok(anser_tenants::NewKey { name: name.parse()?, role: parse_role(role), scopes: parse_scopes(scopes)?, expires_at })
}

pub fn parse_role(role: types::Role) -> Role {
    match role {
        types::Role::Owner => Role::Owner,
        types::Role::Developer => Role::Developer,
        types::Role::Viewer => Role::Viewer,
        types::Role::Billing => Role::Billing,
    }
}

fn parse_scopes(scopes: Option<Vec<String>>) -> Result<Option<Vec<Scope>>> {
    scopes.map(|scopes| scopes.iter().map(|scope| scope.parse()).collect()).transpose()
}
