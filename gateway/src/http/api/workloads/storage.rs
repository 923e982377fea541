use actix_web::{
    delete, get, post, put,
    web::{Data, Path, Payload, Query},
};
use anser_client::types::{FilesQuery, List, NewSecret, NewVolume, PageQuery, Secret, Volume};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{archive, incoming};
use crate::{
    http::{
        api::{Reply, created, deleted, list, ok, page},
        auth::{Can, Read, Run},
        body::Json,
        render,
    },
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(create_volume).service(list_volumes).service(get_volume).service(delete_volume);
    config.service(upload_files).service(download_files).service(set_secret).service(list_secrets);
    config.service(delete_secret);
}

/// Create a volume.
#[utoipa::path(tag = "storage", security(("tenant" = ["run"])), request_body = NewVolume, responses((status = 201, body = Volume)))]
#[post("/volumes")]
async fn create_volume(by: Can<Run>, app: Data<App>, body: Json<NewVolume>) -> Reply {
    let NewVolume { name, size_bytes, isolation } = body.0;
    let isolation = app.provisioner.isolation(isolation.map(super::isolation));
    created(render::volume(app.provisioner.create_volume(&by, name.parse()?, size_bytes, isolation).await?))
}

/// List the tenant's volumes.
#[utoipa::path(tag = "storage", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Volume>)))]
#[get("/volumes")]
async fn list_volumes(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_volumes(by.tenant(), &page(query.0)).await?, render::volume)
}

/// Show a volume.
#[utoipa::path(tag = "storage", security(("tenant" = ["read"])), responses((status = 200, body = Volume)))]
#[get("/volumes/{name}")]
async fn get_volume(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::volume(app.provisioner.volume(by.tenant(), &name.parse()?).await?))
}

/// Delete a volume and its files, unless a workload that may yet run names it.
#[utoipa::path(tag = "storage", security(("tenant" = ["run"])), responses((status = 204)))]
#[delete("/volumes/{name}")]
async fn delete_volume(by: Can<Run>, app: Data<App>, name: Path<String>) -> Reply {
    let name = name.parse()?;
    app.serving.check_volume_unused(by.tenant(), &name)?;
    app.provisioner.delete_volume(&by, &name).await?;
    deleted()
}

/// Unpack an uncompressed tar archive into a volume.
#[utoipa::path(tag = "storage", security(("tenant" = ["run"])), params(FilesQuery), request_body(content(("application/x-tar"))), responses((status = 204)))]
#[put("/volumes/{name}/files")]
async fn upload_files(
    by: Can<Run>,
    app: Data<App>,
    name: Path<String>,
    query: Query<FilesQuery>,
    body: Payload,
) -> Reply {
    app.provisioner.put_files(by.tenant(), &name.parse()?, query.0.path.unwrap_or_default(), incoming(body)).await?;
    deleted()
}

/// Download a file or a folder of a volume.
#[utoipa::path(tag = "storage", security(("tenant" = ["run"])), params(FilesQuery), responses((status = 200, content(("application/x-tar")))))]
#[get("/volumes/{name}/files")]
async fn download_files(by: Can<Run>, app: Data<App>, name: Path<String>, query: Query<FilesQuery>) -> Reply {
    archive(app.provisioner.get_files(by.tenant(), &name.parse()?, query.0.path.unwrap_or_default()).await?)
}

/// Create or replace a secret.
#[utoipa::path(tag = "storage", security(("tenant" = ["run"])), request_body = NewSecret, responses((status = 200, body = Secret)))]
#[put("/secrets/{name}")]
async fn set_secret(by: Can<Run>, app: Data<App>, name: Path<String>, body: Json<NewSecret>) -> Reply {
    ok(render::secret(app.provisioner.set_secret(&by, name.parse()?, body.0.value).await?))
}

/// List the names of the tenant's secrets.
#[utoipa::path(tag = "storage", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Secret>)))]
#[get("/secrets")]
async fn list_secrets(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.provisioner.list_secrets(by.tenant(), &page(query.0)).await?, render::secret)
}

/// Delete a secret.
#[utoipa::path(tag = "storage", security(("tenant" = ["run"])), responses((status = 204)))]
#[delete("/secrets/{name}")]
async fn delete_secret(by: Can<Run>, app: Data<App>, name: Path<String>) -> Reply {
    app.provisioner.delete_secret(&by, &name.parse()?).await?;
    deleted()
}
