use actix_web::{
    HttpRequest, delete, get, post,
    web::{Data, Path, Payload, Query},
};
use anser_client::types::{self, List, Model, ModelVersion, PageQuery, Program};
use anser_serving::{NewProgram, Preset};
use utoipa::ToSchema;
use utoipa_actix_web::service_config::ServiceConfig;

use super::{Reply, created, deleted, list, multipart, ok, page, render};
use crate::{
    http::auth::{Can, Deploy, Read},
    server::App,
};

pub const UPLOAD_ROUTE: &str = "/api/v1/models/{name}/versions";

pub fn routes(config: &mut ServiceConfig) {
    config.service(list_models).service(get_model).service(delete_model);
    config.service(list_versions).service(upload_version).service(get_version).service(delete_version);
}

/// List the tenant's models.
#[utoipa::path(tag = "models", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<Model>)))]
#[get("/models")]
async fn list_models(by: Can<Read>, app: Data<App>, query: Query<PageQuery>) -> Reply {
    list(app.serving.list_models(by.tenant(), &page(query.0)).await?, render::model)
}

/// Show a model.
#[utoipa::path(tag = "models", security(("tenant" = ["read"])), responses((status = 200, body = Model)))]
#[get("/models/{name}")]
async fn get_model(by: Can<Read>, app: Data<App>, name: Path<String>) -> Reply {
    ok(render::model(app.serving.model(by.tenant(), &name.parse()?).await?))
}

/// Delete every version of a model, unless an endpoint serves one.
#[utoipa::path(tag = "models", security(("tenant" = ["deploy"])), responses((status = 204)))]
#[delete("/models/{name}")]
async fn delete_model(by: Can<Deploy>, app: Data<App>, name: Path<String>) -> Reply {
    app.serving.delete_versions(&by, &name.parse()?, None).await?;
    deleted()
}

/// List a model's versions, newest first.
#[utoipa::path(tag = "models", security(("tenant" = ["read"])), params(PageQuery), responses((status = 200, body = List<ModelVersion>)))]
#[get("/models/{name}/versions")]
async fn list_versions(by: Can<Read>, app: Data<App>, name: Path<String>, query: Query<PageQuery>) -> Reply {
    list(app.serving.list_versions(by.tenant(), &name.parse()?, &page(query.0)).await?, render::version)
}

/// Each part's file name is its path within the model.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it only describes the form, which is read as a stream")]
struct ModelFiles {
    #[schema(value_type = Vec<FileContents>, required = false)]
    files: (),
    /// As JSON. It says how the version's code is run, and a server needs nothing else.
    #[schema(value_type = Option<Program>)]
    program: (),
}

#[derive(ToSchema)]
#[schema(value_type = String, format = Binary)]
struct FileContents(());

/// Upload a version, and create the model if it is new.
///
/// The body is a form of files, or else the bytes of one ONNX file.
#[utoipa::path(
    tag = "models",
    security(("tenant" = ["deploy"])),
    request_body(content((ModelFiles = "multipart/form-data"), (FileContents = "application/octet-stream"))),
    responses((status = 201, body = ModelVersion)),
)]
#[post("/models/{name}/versions")]
async fn upload_version(
    by: Can<Deploy>,
    app: Data<App>,
    name: Path<String>,
    request: HttpRequest,
    body: Payload,
) -> Reply {
    let (name, form) = (name.parse()?, multipart::Form::of(&request)?);
    let mut upload = app.serving.begin_upload(&by, form.least_bytes).await?;
    let program = new_program(&app, form.read_into(&mut upload, body.into_inner()).await?)?;
    created(render::version(upload.finish(&name, program).await?))
}

pub(super) fn new_program(app: &App, asked: Option<Program>) -> anser_base::Result<NewProgram> {
    let Program {
        preset,
        command,
        port,
        health_path,
        openai,
        concurrency,
        max_tokens,
        install,
        image,
        image_secret,
        environment,
        variables,
        secrets,
        volumes,
    } = asked.unwrap_or_default();
    let isolation = Some(types::Isolation::Container);
    let setup =
        types::Setup { isolation, image, image_secret, environment, variables, secrets, volumes, ..Default::default() };
    Ok(NewProgram {
        preset: preset.map(|preset| match preset {
            types::Preset::Vllm => Preset::Vllm,
            types::Preset::LlamaCpp => Preset::LlamaCpp,
        }),
        command,
        port,
        health_path,
        speaks_openai: openai,
        concurrency,
        max_tokens,
        installs: install,
        setup: super::workloads::setup(app, setup)?,
    })
}

/// Show a version.
#[utoipa::path(tag = "models", security(("tenant" = ["read"])), responses((status = 200, body = ModelVersion)))]
#[get("/models/{name}/versions/{version}")]
async fn get_version(by: Can<Read>, app: Data<App>, path: Path<(String, u32)>) -> Reply {
    ok(render::version(app.serving.version(by.tenant(), &path.0.parse()?, path.1).await?))
}

/// Delete a version, unless an endpoint serves it.
#[utoipa::path(tag = "models", security(("tenant" = ["deploy"])), responses((status = 204)))]
#[delete("/models/{name}/versions/{version}")]
async fn delete_version(by: Can<Deploy>, app: Data<App>, path: Path<(String, u32)>) -> Reply {
    app.serving.delete_versions(&by, &path.0.parse()?, Some(path.1)).await?;
    deleted()
}
