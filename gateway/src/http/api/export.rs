use std::io;

use actix_web::{
    HttpResponse, get,
    http::header::CONTENT_DISPOSITION,
    web::{Data, Path, Query},
};
use anser_base::Name;
use anser_client::types::ExportQuery;
use anser_tenants::Permission;
use bytes::Bytes;
use futures_util::{Stream, StreamExt};
use utoipa_actix_web::service_config::ServiceConfig;

use super::Reply;
use crate::{
    export,
    http::auth::{AsOperator, Can, Read},
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(export_own_data).service(export_tenant);
}

/// Download all that the tenant has, but for the values of its secrets, as a zip archive.
#[utoipa::path(tag = "access", security(("tenant" = ["read", "run", "billing", "keys", "members", "audit"])), params(ExportQuery), responses((status = 200, content(("application/zip")))))]
#[get("/export")]
async fn export_own_data(by: Can<Read>, app: Data<App>, query: Query<ExportQuery>) -> Reply {
    use Permission::{Audit, Billing, Keys, Members, Run};

    [Run, Billing, Keys, Members, Audit].into_iter().try_for_each(|permission| by.require(permission, None))?;
    let chunks =
        export::start(app.clone().into_inner(), by.actor(), by.tenant(), query.volumes.unwrap_or(true)).await?;
    let name = by.tenant_name().clone();
    // It can outlast the key.
    attachment(&name, chunks.map(move |chunk| app.tenants.check_key(&by).map_err(io::Error::other).and(chunk)))
}

/// Download all that a tenant has, even if it is suspended. Of a deleted one, the financial records are left.
#[utoipa::path(params(ExportQuery), responses((status = 200, content(("application/zip")))))]
#[get("/operator/tenants/{name}/export")]
async fn export_tenant(by: AsOperator, app: Data<App>, name: Path<String>, query: Query<ExportQuery>) -> Reply {
    let (tenant, with_volumes) = (app.tenants.tenant(&by, &name.parse()?).await?, query.volumes.unwrap_or(true));
    let chunks = export::start(app.clone().into_inner(), by.actor(Some(tenant.id)), tenant.id, with_volumes).await?;
    attachment(
        &tenant.name,
        chunks.map(move |chunk| app.tenants.check_operator(&by).map_err(io::Error::other).and(chunk)),
    )
}

fn attachment(tenant: &Name, chunks: impl Stream<Item = io::Result<Bytes>> + 'static) -> Reply {
    let disposition = (CONTENT_DISPOSITION, format!("attachment; filename=\"{tenant}.zip\""));
    Ok(HttpResponse::Ok().content_type("application/zip").insert_header(disposition).streaming(chunks))
}
