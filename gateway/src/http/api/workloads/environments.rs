use actix_web::{
    delete, get, post, put,
    web::{Data, Path, Query},
};
use anser_client::types::{Environment, List, LogQuery, NewEnvironment, PageQuery};
use anser_provisioner::Kind;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{log, secrets};
use crate::{
    http::{
        api::{NoFields, Reply, billing::parsed, created, deleted, list, ok, page},
        auth::{AsOperator, Can, Read, Run},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(create_environment).service(list_environments).service(get_environment).service(read_build_log);
    config.service(delete_environment).service(share_environment).service(unshare_environment);
}

/// Create an environment, and queue its build.
#[utoipa::path(tag = "environments", security(("tenant" = ["run"])), request_body = NewEnvironment, responses((status = 201, body = Environment)))]
#[post("/environments")]
async fn create_environment(by: Can<Run>, app: Data<App>, body: Json<NewEnvironment>) -> Reply {
    let NewEnvironment { name, image, image_secret, requirements, secrets: named, size_bytes, isolation } = body.0;
    let new = anser_provisioner::NewEnvironment {
        name: name.parse()?,
        image,
        image_secret: parsed(image_secret)?,
        requirements,
        variables: Default::default(),
        secrets: secrets(named)?,
        size_bytes,
        isolation: app.provisioner.isolation(isolation.map(super::isolation)),
    };
    created(render::environment(app.provisioner.create_environment(&by, new).await?))
}

/// List the tenant's environments, and the shared ones.
#[utoipa::path(tag = "environments", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Environment>)))]
#[get("/environments")]
async fn list_environments(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_environments(by.tenant(), &page(query.0)).await?, render::environment)
}

/// Show an environment.
#[utoipa::path(tag = "environments", security(("tenant" = ["read"])), responses((status = 200, body = Environment)))]
#[get("/environments/{name}")]
async fn get_environment(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::environment(app.provisioner.environment(by.tenant(), &name.parse()?).await?))
}

/// Read an environment's build's log, or follow it.
#[utoipa::path(tag = "environments", security(("tenant" = ["read"])), params(LogQuery), responses((status = 200, content(("text/plain")))))]
#[get("/environments/{name}/logs")]
async fn read_build_log(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<LogQuery>) -> Reply {
    log(app, by.0, Kind::Build, &name, query.0).await
}

/// Delete an environment, unless it is shared or a workload that may yet run names it.
#[utoipa::path(tag = "environments", security(("tenant" = ["run"])), responses((status = 204)))]
#[delete("/environments/{name}")]
async fn delete_environment(by: Can<Run>, app: Data<App>, name: Path<String>) -> Reply {
    let name = name.parse()?;
    app.serving.check_environment_unused(by.tenant(), &name)?;
    app.provisioner.delete_environment(&by, &name).await?;
    deleted()
}

/// Offer a tenant's environment to all tenants.
#[utoipa::path(responses((status = 200, body = Environment)))]
#[put("/operator/tenants/{name}/environments/{environment}/shared")]
async fn share_environment(by: AsOperator, app: Data<App>, path: Path<(String, String)>, _: Json<NoFields>) -> Reply {
    ok(render::environment(app.provisioner.share_environment(&by, &path.0.parse()?, &path.1.parse()?, true).await?))
}

/// Take that back, with the other tenants' copies.
#[utoipa::path(responses((status = 204)))]
#[delete("/operator/tenants/{name}/environments/{environment}/shared")]
async fn unshare_environment(by: AsOperator, app: Data<App>, path: Path<(String, String)>) -> Reply {
    app.provisioner.share_environment(&by, &path.0.parse()?, &path.1.parse()?, false).await?;
    deleted()
}
