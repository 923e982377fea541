//! The Open Inference Protocol over REST, under `/v2`. Its "model" is our endpoint.

use std::sync::Arc;

use actix_web::{
    HttpRequest, HttpResponse, dev, get, post,
    web::{self, Data, Payload},
};
use anser_serving::{Interface, Revision};
use anser_tensor::oip;
use serde::Deserialize;
use serde_json::{Value, json};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{
    auth, body,
    endpoint_calls::{Result, about_an_endpoint, endpoint_in, inference_on_an_endpoint},
    transfer::{self, JSON_LENGTH, Received},
};
use crate::{
    inference::{check_ready, expect, triton},
    server::App,
};

pub fn routes(config: &mut ServiceConfig) {
    config.service(infer).service(infer_version);
    config.service(live).service(ready).service(server_metadata).service(repository_index).service(all_statistics);
    // The protocol's own OpenAPI file spells it so.
    config.route("/", web::get().to(describe_server));
    config.service(model_metadata).service(version_metadata).service(model_ready).service(version_ready);
    config.service(model_config).service(version_config).service(model_statistics).service(version_statistics);
}

inference_on_an_endpoint! {
    /// Run an endpoint's model. With `Inference-Header-Content-Length`, binary tensors follow the JSON, either way.
    run: infer at "/models/{name}/infer", infer_version at "/models/{name}/versions/{version}/infer"
}

async fn run(app: &App, request: &HttpRequest, payload: &mut dev::Payload) -> Result<HttpResponse> {
    let (name, version) = endpoint_in(request);
    let (permit, charge) = app.admit(&auth::member(app, request)?, name, version, Interface::Tensors).await?;
    let json_length = body::length_in(request, &JSON_LENGTH)?;
    let body = Received::read(request, payload, app.max_request_bytes, &permit).await?;

    let (slow, held) = (body.is_slow(json_length), permit.clone());
    let decode = move || {
        body.decode(&held, |bytes| oip::decode(bytes, json_length, &held.revision().signature), |it| &it.inputs)
    };
    let oip::Request { inputs, timeout, wanted } = permit.work(slow, decode).await?;

    expect(&permit, &wanted);
    let outputs = app.infer(&permit, charge, inputs, timeout).await?;
    let answer = transfer::answer(request, permit, outputs, move |permit, outputs| {
        let oip::Response { body, json_length } = oip::encode(permit.revision().served(), &wanted, &outputs.tensors);
        (body, json_length)
    });
    Ok(answer.await?)
}

/// Whether the server runs.
#[utoipa::path(tag = "inference", security(()), responses((status = 200, description = "Live", body = Object)))]
#[get("/health/live")]
async fn live() -> HttpResponse {
    HttpResponse::Ok().json(json!({"live": true}))
}

/// Whether the server takes requests.
#[utoipa::path(tag = "inference", security(()), responses((status = 200, description = "Ready", body = Object)))]
#[get("/health/ready")]
async fn ready(app: Data<App>) -> Result<HttpResponse> {
    app.check_ready()?;
    Ok(HttpResponse::Ok().json(json!({"live": true, "ready": true})))
}

/// The server's name, version and protocol extensions.
#[utoipa::path(tag = "inference", security(("tenant" = [])), responses((status = 200, description = "Metadata", body = Object)))]
#[get("")]
async fn server_metadata(app: Data<App>, request: HttpRequest) -> Result<HttpResponse> {
    describe_server(app, request).await
}

async fn describe_server(app: Data<App>, request: HttpRequest) -> Result<HttpResponse> {
    auth::member(&app, &request)?;
    Ok(HttpResponse::Ok().json(triton::server_metadata()))
}

#[derive(Deserialize)]
struct IndexRequest {
    #[serde(default, rename = "ready")]
    only_ready: bool,
}

/// List the endpoints that the key may call or read.
#[utoipa::path(
    tag = "inference",
    security(("tenant" = ["infer"]), ("tenant" = ["read"])),
    responses((status = 200, description = "Names, versions and states", body = Vec<Object>)),
)]
#[post("/repository/index")]
async fn repository_index(app: Data<App>, request: HttpRequest, payload: Payload) -> Result<HttpResponse> {
    let revisions = app.describe_all(&auth::member(&app, &request)?)?;
    let IndexRequest { only_ready } = body::json(&request, &mut payload.into_inner()).await?;
    Ok(HttpResponse::Ok().json(triton::index(&revisions, only_ready)))
}

/// The statistics of every endpoint that the key may call or read.
#[utoipa::path(
    tag = "inference",
    security(("tenant" = ["infer"]), ("tenant" = ["read"])),
    responses((status = 200, description = "As Triton defines them", body = Object)),
)]
#[get("/models/stats")]
async fn all_statistics(app: Data<App>, request: HttpRequest) -> Result<HttpResponse> {
    Ok(HttpResponse::Ok().json(triton::statistics(&app.describe_all(&auth::member(&app, &request)?)?)))
}

about_an_endpoint! {
    /// An endpoint's inputs and outputs.
    metadata: model_metadata at "/models/{name}", version_metadata at "/models/{name}/versions/{version}";
    /// Whether an endpoint is loaded.
    readiness: model_ready at "/models/{name}/ready", version_ready at "/models/{name}/versions/{version}/ready";
    /// An endpoint's configuration, in Triton's form.
    configuration: model_config at "/models/{name}/config", version_config at "/models/{name}/versions/{version}/config";
    /// An endpoint's statistics, in Triton's form.
    statistics: model_statistics at "/models/{name}/stats", version_statistics at "/models/{name}/versions/{version}/stats";
}

fn metadata(revision: &Revision) -> Result<triton::ModelMetadata> {
    Ok(triton::model_metadata(revision))
}

fn readiness(revision: &Revision) -> Result<Value> {
    check_ready(revision)?;
    Ok(json!({"name": revision.name, "ready": true}))
}

fn configuration(revision: &Revision) -> Result<triton::ModelConfig> {
    Ok(triton::model_config(revision))
}

fn statistics(revision: &Arc<Revision>) -> Result<triton::Statistics> {
    Ok(triton::statistics(std::slice::from_ref(revision)))
}
