//! OpenAI's API, under `/openai/v1`. Its "model" is an endpoint that serves an embedding model, or generates text.

use std::{convert::Infallible, sync::Arc};

use actix_web::{
    HttpRequest, HttpResponse, get,
    http::header::CACHE_CONTROL,
    post,
    web::{Data, Path, Payload},
};
use anser_base::{Code, Error};
use anser_serving::{Interface, Revision};
use anser_tenants::{Member, Permission};
use anser_tensor::{chat, openai};
use futures_util::stream;
use serde_json::{Value, json};
use utoipa_actix_web::service_config::ServiceConfig;

use super::{
    UNBUFFERED, auth, browser,
    error::OpenAiError,
    forward,
    servers::VERSION_HEADER,
    transfer::{self, Received},
};
use crate::server::App;

type Reply = Result<HttpResponse, OpenAiError>;

pub fn routes(config: &mut ServiceConfig) {
    config.service(create_embeddings).service(list_openai_models).service(get_openai_model);
    config.service(create_chat_completion).service(create_completion);
}

/// Continue a conversation. With `stream`, the reply is server-sent events.
#[utoipa::path(
    tag = "inference",
    security(("tenant" = ["infer"])),
    request_body = Object,
    responses((status = 200, description = "As OpenAI defines it", body = Object)),
)]
#[post("/chat/completions")]
async fn create_chat_completion(app: Data<App>, request: HttpRequest, payload: Payload) -> Reply {
    generate(&app, &request, payload, chat::Route::Chat).await
}

/// Continue a text. With `stream`, the reply is server-sent events.
#[utoipa::path(
    tag = "inference",
    security(("tenant" = ["infer"])),
    request_body = Object,
    responses((status = 200, description = "As OpenAI defines it", body = Object)),
)]
#[post("/completions")]
async fn create_completion(app: Data<App>, request: HttpRequest, payload: Payload) -> Reply {
    generate(&app, &request, payload, chat::Route::Completions).await
}

async fn generate(app: &App, request: &HttpRequest, payload: Payload, route: chat::Route) -> Reply {
    let (member, mut payload) = (auth::member(app, request)?, payload.into_inner());
    member.require_on_some_endpoint(Permission::Infer)?;
    if let Some(response) = forward::unless_leading(app, request, &mut payload).await? {
        return Ok(response);
    }
    let arriving = Arc::new(app.serving.share(&member));
    let body = Received::read(request, &mut payload, app.max_request_bytes, &arriving).await?;
    let (slow, share) = (body.is_slow(None), Arc::clone(&arriving));
    let call = arriving.work(slow, move || body.decode(&share, |bytes| chat::decode(&bytes, route), |_| &[])).await?;
    drop(arriving);

    let mut generation = app.generate(&member, &call, browser::header(request, VERSION_HEADER)).await?;
    if !call.streams {
        return Ok(HttpResponse::Ok()
            .content_type("application/json")
            .body(generation.next().await?.unwrap_or_default()));
    }
    let events = stream::unfold(generation, async |mut generation| {
        let event = generation.next().await.unwrap_or_else(|error| Some(OpenAiError(error).as_event().into()))?;
        Some((Ok::<_, Infallible>(event), generation))
    });
    let mut response = HttpResponse::Ok();
    response.content_type("text/event-stream").insert_header((CACHE_CONTROL, "no-store")).insert_header(UNBUFFERED);
    Ok(response.streaming(events))
}

/// Turn texts into vectors.
#[utoipa::path(
    tag = "inference",
    security(("tenant" = ["infer"])),
    request_body = Object,
    responses((status = 200, description = "A vector for each text", body = Object)),
)]
#[post("/embeddings")]
async fn create_embeddings(app: Data<App>, request: HttpRequest, payload: Payload) -> Reply {
    let member = auth::member(&app, &request)?;
    member.require_on_some_endpoint(Permission::Infer)?;
    let arriving = Arc::new(app.serving.share(&member));
    let body = Received::read(&request, &mut payload.into_inner(), app.max_request_bytes, &arriving).await?;
    let (slow, share) = (body.is_slow(None), Arc::clone(&arriving));
    let decode = move || body.decode(&share, |bytes| openai::decode(&bytes), |it| std::slice::from_ref(&it.texts));
    let openai::Request { model, texts, form } = arriving.work(slow, decode).await?;

    let (permit, charge) = app.admit(&member, &model, None, Interface::Tensors).await?;
    drop(arriving);
    permit.hold(texts.data().len())?;
    let width = permit.revision().embedding_width()?;
    if form.dimensions.is_some_and(|wanted| !(1..=width).contains(&wanted)) {
        return Err(Code::InvalidRequest.because(format!("'dimensions' must be from 1 to {width}")).into());
    }

    let outputs = app.infer(&permit, charge, vec![texts], None).await?;
    let answer = transfer::answer(&request, permit, outputs, move |_, outputs| {
        (openai::encode(&model, &outputs.tensors[0], form, outputs.tokens), None)
    });
    Ok(answer.await?)
}

/// List the endpoints for embeddings and for chat that the key may call or read.
#[utoipa::path(
    tag = "inference",
    security(("tenant" = ["infer"]), ("tenant" = ["read"])),
    responses((status = 200, description = "As OpenAI defines it", body = Object)),
)]
#[get("/models")]
async fn list_openai_models(app: Data<App>, request: HttpRequest) -> Reply {
    let member = auth::member(&app, &request)?;
    let models: Vec<_> = app.describe_all(&member)?.iter().filter_map(|it| model(&member, it).ok()).collect();
    Ok(HttpResponse::Ok().json(json!({"object": "list", "data": models})))
}

/// Show an endpoint for embeddings or for chat.
#[utoipa::path(
    tag = "inference",
    security(("tenant" = ["infer"]), ("tenant" = ["read"])),
    responses((status = 200, description = "As OpenAI defines it", body = Object)),
)]
#[get("/models/{name}")]
async fn get_openai_model(app: Data<App>, request: HttpRequest, name: Path<String>) -> Reply {
    let member = auth::member(&app, &request)?;
    Ok(HttpResponse::Ok().json(model(&member, &*app.describe(&member, &name, None)?)?))
}

fn model(member: &Member, revision: &Revision) -> Result<Value, Error> {
    if revision.interface() != Interface::OpenAi {
        revision.embedding_width()?;
    }
    let (created, owner) = (revision.deployed_at.timestamp(), member.tenant_name());
    Ok(json!({"id": revision.name, "object": "model", "created": created, "owned_by": owner}))
}
