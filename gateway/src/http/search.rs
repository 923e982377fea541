//! Searching a vector index. The routes are among the management calls, but are admitted and billed as inference is.

use std::sync::Arc;

use actix_web::{
    HttpRequest, HttpResponse, Scope,
    dev::Payload as Body,
    post,
    web::{self, Data, Payload},
};
use anser_base::Result;
use anser_client::types::{Search, SearchBatch, SearchBatchResult, SearchResult};
use anser_serving::Searches;
use anser_tenants::Permission;
use anser_tensor::vectors;
use bytes::Bytes;

use super::{
    auth, body,
    endpoint_calls::{endpoint_in, shortcut},
    error::Problem,
    forward,
    transfer::{self, Received},
};
use crate::{inference::invalid, server::App};

const PREFIX: &str = "/api/v1/indexes";
const ONE: &str = "/search";
const BATCH: &str = "/search/batch";

type Reply = Result<HttpResponse, Problem>;

pub fn is_search(path: &str) -> bool {
    let within = || path.strip_prefix(PREFIX)?.strip_prefix('/');
    within().and_then(|rest| Some(&rest[rest.find('/')?..])).is_some_and(|end| [ONE, BATCH].contains(&end))
}

/// They go round the management calls' rate, and their need for the database.
pub fn shortcuts() -> [Scope; 2] {
    let route =
        |read: Read| web::to(move |app: Data<App>, request: HttpRequest, body: Payload| call(app, request, body, read));
    [shortcut(PREFIX, ONE, route(read_one)), shortcut(PREFIX, BATCH, route(read_batch))]
}

/// Find the vectors nearest to one, or to a text. It counts as a request.
#[utoipa::path(
    tag = "indexes",
    security(("tenant" = ["infer"])),
    params(("name" = String, Path)),
    request_body = Search,
    responses((status = 200, body = SearchResult)),
)]
#[post("/indexes/{name}/search")]
pub(super) async fn search_index(app: Data<App>, request: HttpRequest, payload: Payload) -> Reply {
    call(app, request, payload, read_one).await
}

/// Make several searches at once. Each counts as a request.
#[utoipa::path(
    tag = "indexes",
    security(("tenant" = ["infer"])),
    params(("name" = String, Path)),
    request_body = SearchBatch,
    responses((status = 200, body = SearchBatchResult)),
)]
#[post("/indexes/{name}/search/batch")]
pub(super) async fn search_index_batch(app: Data<App>, request: HttpRequest, payload: Payload) -> Reply {
    call(app, request, payload, read_batch).await
}

type Read = fn(&Bytes) -> Result<Searches>;

fn read_one(body: &Bytes) -> Result<Searches> {
    Searches::one(vectors::decode_search(body).map_err(invalid)?)
}

fn read_batch(body: &Bytes) -> Result<Searches> {
    Searches::batch(vectors::decode_batch(body).map_err(invalid)?)
}

async fn call(app: Data<App>, request: HttpRequest, payload: Payload, read: Read) -> Reply {
    let mut payload = payload.into_inner();
    let answer = search(&app, &request, &mut payload, read).await;
    Ok(body::keeping_connection(answer, &request, &mut payload).await?)
}

async fn search(app: &App, request: &HttpRequest, payload: &mut Body, read: Read) -> Result<HttpResponse> {
    let (member, (name, _)) = (auth::member(app, request)?, endpoint_in(request));
    member.require(Permission::Infer, Some(name))?;
    app.contract.check_query(request)?;
    if let Some(response) = forward::unless_leading(app, request, payload).await? {
        return Ok(response);
    }
    let seat = match app.serving.admit_search(&member) {
        Ok(seat) => Arc::new(seat),
        Err(refusal) => return Err(app.slow_a_flood(&member, refusal).await),
    };
    let body = Received::read(request, payload, app.max_request_bytes, &seat).await?;
    let (slow, held) = (body.is_slow(None), Arc::clone(&seat));
    let searches = seat.work(slow, move || body.decode(&held, |bytes| Ok(read(&bytes)), |_| &[])?).await?;
    let answer = app.serving.search(&member, &seat, &name.parse()?, searches).await?;
    Ok(HttpResponse::Ok().content_type("application/json").body(transfer::holding(seat, answer)))
}
