//! The HTTP server. A handler authorises, calls one domain function and renders.

mod api;
mod auth;
mod body;
pub mod browser;
mod compression;
mod endpoint_calls;
mod error;
mod forward;
mod observe;
mod oip;
mod openai;
pub mod openapi;
mod peer;
mod pipe;
pub mod portal;
pub mod render;
pub mod search;
mod servers;
mod tf_serving;
mod transfer;
pub mod workspace_origin;

use std::{io, net::TcpListener, rc::Rc, sync::Arc, time::Duration};

use actix_web::{
    HttpRequest, HttpResponse, HttpServer,
    dev::ServerHandle,
    get,
    http::header::ALLOW,
    middleware::from_fn,
    web::{self, Data},
};
use anser_base::Code;
use tokio::{runtime::Handle, sync::mpsc};
use utoipa_actix_web::{AppExt, scope, service_config::ServiceConfig};

pub use self::body::BODY_TIMEOUT;
use self::{
    endpoint_calls::shortcut,
    error::{Problem, Protocol},
};
use crate::{port::GREETING_TIME, server::App};

/// Longer than the 60 s after which common load balancers drop an idle connection, so that they close first.
const KEEP_ALIVE: Duration = Duration::from_secs(75);
/// A client that takes nothing of its answer for this long is disconnected.
const STALLED_READER_MILLIS: u32 = 60_000;
/// The default of 256 would let as many silent clients keep all others out.
const HANDSHAKES_PER_THREAD: usize = 25_000;
/// Keeps a proxy before us from holding a stream back.
const UNBUFFERED: (&str, &str) = ("x-accel-buffering", "no");
/// How long a stop waits for management calls.
const SHUTDOWN_SECONDS: u64 = 5;

/// Starts `threads` threads that serve `listener`, and other gateways on `for_peers`. Returns their runtimes.
pub async fn serve(
    app: Arc<App>,
    listener: TcpListener,
    for_peers: Option<TcpListener>,
    threads: usize,
) -> io::Result<(ServerHandle, Vec<Handle>)> {
    rustix::net::sockopt::set_tcp_user_timeout(&listener, STALLED_READER_MILLIS)?;
    let (tls, peers) = (app.certificates.as_ref().map(|it| it.config()), for_peers.zip(app.cluster.peers().cloned()));
    let peer_port = peers.as_ref().map(|(listener, _)| listener.local_addr().map(peer::PeerPort)).transpose()?;
    let app = Data::from(app);
    let (started, mut runtimes) = mpsc::unbounded_channel();
    let server = HttpServer::new(move || {
        let _ = started.send(Handle::current());
        let routes = actix_web::App::new().into_utoipa_app().configure(routes).into_app();
        let (routes, observed) = (routes.app_data(app.clone()).app_data(peer_port), Rc::new(app.clone()));
        routes.default_service(web::to(no_route)).wrap_fn(move |request, next| observe::call(&observed, request, next))
    })
    .workers(threads)
    .keep_alive(KEEP_ALIVE)
    .tcp_nodelay(true)
    .max_connection_rate(HANDSHAKES_PER_THREAD)
    .tls_handshake_timeout(GREETING_TIME)
    // So that the handler of a client that hangs up is dropped, and its request with it.
    .h1_allow_half_closed(false)
    .disable_signals()
    .shutdown_timeout(SHUTDOWN_SECONDS);
    let mut server = match tls {
        Some(tls) => server.listen_rustls_0_23(listener, tls),
        None => server.listen(listener),
    }?;
    if let Some((listener, peers)) = peers {
        server = server.listen_rustls_0_23(listener, peers.server.clone())?;
    }
    let server = server.run();
    let handle = server.handle();
    let mut server = tokio::spawn(server);

    let mut handles = Vec::new();
    while handles.len() < threads {
        tokio::select! {
            Some(runtime) = runtimes.recv() => handles.push(runtime),
            ended = &mut server => return Err(ended?.err().unwrap_or_else(|| io::ErrorKind::Interrupted.into())),
        }
    }
    Ok((handle, handles))
}

/// Routes are tried in order, so inference comes first.
fn routes(config: &mut ServiceConfig) {
    config.map(|config| config.service(shortcut("/v2/models", "/infer", web::to(oip::call))));
    config.map(|config| config.service(shortcut("/v1/models", ":predict", web::to(tf_serving::call))));
    config.map(|config| config.service(Vec::from(search::shortcuts())));
    config.service(scope("/v2").configure(oip::routes));
    config.service(scope("/v1/models").configure(tf_serving::routes));
    config.service(scope("/openai/v1").configure(openai::routes));
    config.map(workspace_origin::routes);
    config.map(servers::routes);
    config.map(peer::routes);
    config.service(scope("/api/v1").wrap(from_fn(api::gate)).configure(api::routes));
    config.service(healthz);
}

/// Whether the server is serving.
#[utoipa::path(tag = "server", security(()), responses((status = 200, description = "Serving")))]
#[get("/healthz")]
async fn healthz(app: Data<App>) -> Result<&'static str, Problem> {
    app.check_ready()?;
    Ok("ok\n")
}

async fn no_route(request: HttpRequest, app: Data<App>) -> HttpResponse {
    if let Some(response) = app.portal.answer(&request) {
        return response;
    }
    let (path, allowed) = (request.path(), app.contract.methods_of(request.path()));
    let error = match allowed {
        Some(allowed) => Code::MethodNotAllowed.because(format!("this route takes {allowed}")),
        None => Code::NotFound.because(format!("there is no route {path:.200}; /api/v1/openapi.json lists them")),
    };
    let mut response = Protocol::of(path).refusal(error);
    if let Some(allowed) = allowed.and_then(|allowed| allowed.parse().ok()) {
        response.headers_mut().insert(ALLOW, allowed);
    }
    response
}
