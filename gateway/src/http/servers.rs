//! Tenants' own servers, under `/servers/NAME/`. What one sends comes from our origin, so it is kept from acting as us.

use std::io;

use actix_web::{
    HttpRequest, HttpResponse,
    body::SizedStream,
    dev,
    http::{StatusCode, header},
    web::{self, Data, Payload},
};
use anser_base::{Code, Result};
use anser_serving::Interface;
use bytes::Bytes;
use futures_util::stream;
use hyper::http::response::Parts;

use super::{UNBUFFERED, auth, body, browser, error::InferenceError, forward, pipe::PER_CONNECTION};
use crate::server::App;

/// Sends a call to that version of its endpoint alone.
pub const VERSION_HEADER: &str = "anser-version";
const PREFIX: &str = "/servers";
/// Each of these is the start of a header's name.
const KEPT_FROM_SERVER: [&str; 9] =
    ["authorization", "proxy-", "cookie", "anser-", "forwarded", "x-forwarded-", "x-real-ip", "host", "content-length"];
/// What would speak for our whole origin, or command a browser, a cache or a proxy before us.
#[rustfmt::skip]
const KEPT_FROM_CLIENT: [&str; 19] = [
    "set-cookie", "access-control-", "content-security-policy", "service-worker", "clear-site-data", "strict-transport-security",
    "alt-svc", "nel", "report-to", "reporting-endpoints", "www-authenticate", "x-accel-", "x-sendfile", "anser-", "cache-control",
    "cdn-cache-control", "surrogate-", "expires", "content-length",
];

pub fn routes(config: &mut web::ServiceConfig) -> &mut web::ServiceConfig {
    config.service(web::scope(PREFIX).default_service(web::to(call)))
}

async fn call(app: Data<App>, request: HttpRequest, payload: Payload) -> Result<HttpResponse, InferenceError> {
    let mut payload = payload.into_inner();
    let answer = pass(&app, &request, &mut payload).await;
    Ok(body::keeping_connection(answer, &request, &mut payload).await?)
}

async fn pass(app: &App, request: &HttpRequest, payload: &mut dev::Payload) -> Result<HttpResponse> {
    // With a cookie, a link would be enough to show a signed-in user a tenant's page.
    if !request.headers().contains_key(header::AUTHORIZATION) {
        app.authenticate(None)?;
    }
    let member = auth::member(app, request)?;
    if request.head().upgrade() {
        return Err(Code::InvalidRequest.because("a call to a server cannot become a WebSocket"));
    }
    if let Some(response) = forward::unless_leading(app, request, payload).await? {
        return Ok(response);
    }
    let rest = request.uri().path().splitn(3, '/').nth(2).unwrap_or_default();
    let (name, path) = rest.split_once('/').unwrap_or((rest, ""));
    let (permit, charge) = app.admit(&member, name, browser::header(request, VERSION_HEADER), Interface::Http).await?;
    let body = body::read(request, payload, app.max_request_bytes, |bytes| permit.hold(bytes)).await?;

    let (head, passage) = app.serving.pass(&permit, charge, for_server(request, name, path, body)?).await?;
    let (mut response, length) = (for_client(&head), passage.length());
    let chunks = stream::try_unfold(passage, async |mut passage| {
        Ok::<_, io::Error>(passage.next().await.map_err(io::Error::other)?.map(|chunk| (chunk, passage)))
    });
    Ok(match length {
        Some(length) => response.body(SizedStream::new(length, chunks)),
        None => response.streaming(chunks),
    })
}

fn passes(name: &str, kept: &[&str]) -> bool {
    !PER_CONNECTION.contains(&name) && !kept.iter().any(|start| name.starts_with(start))
}

fn for_server(request: &HttpRequest, name: &str, path: &str, body: Bytes) -> Result<hyper::Request<Bytes>> {
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let mut head = hyper::Request::builder().method(request.method().as_str()).uri(format!("/{path}{query}"));
    for (name, value) in request.headers().iter().filter(|(name, _)| passes(name.as_str(), &KEPT_FROM_SERVER)) {
        head = head.header(name.as_str(), value.as_bytes());
    }
    let request = head.header("x-forwarded-prefix", format!("{PREFIX}/{name}")).body(body);
    request.map_err(|error| Code::InvalidRequest.because(format!("the request cannot be passed on: {error}")))
}

fn for_client(head: &Parts) -> actix_web::HttpResponseBuilder {
    let mut response =
        HttpResponse::build(StatusCode::from_u16(head.status.as_u16()).unwrap_or(StatusCode::BAD_GATEWAY));
    for (name, value) in head.headers.iter().filter(|(name, _)| passes(name.as_str(), &KEPT_FROM_CLIENT)) {
        response.append_header((name.as_str(), value.as_bytes()));
    }
    response.insert_header((header::CONTENT_SECURITY_POLICY, "sandbox"));
    response.insert_header((header::X_CONTENT_TYPE_OPTIONS, "nosniff"));
    // Different tenants have the same addresses.
    response.insert_header((header::CACHE_CONTROL, "no-store")).insert_header(UNBUFFERED);
    response
}
