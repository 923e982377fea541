//! The Open Inference Protocol over gRPC, and gRPC's health service.
//!
//! Calls are routed by hand and their messages arrive as bytes. That way a key is checked before a
//! body is read, and a message is looked over before it is decoded.

mod accept;
mod describe;
mod infer;
mod wire;

use std::{convert::Infallible, io, net::TcpListener, sync::Arc, time::Duration};

use tokio::{runtime::Handle, sync::watch, task::JoinSet};
use tonic::{
    Status,
    body::Body,
    codegen::http::{Request, Response},
    transport::Server,
};
use tonic_health::{
    ServingStatus,
    pb::health_server::HealthServer,
    server::{HealthReporter, HealthService},
};
use tower::{ServiceExt, service_fn};

use crate::server::App;

const SERVICE: &str = "inference.GRPCInferenceService";
const MAX_STREAMS: u32 = 4096;
/// Pings find a client that has vanished while it held answers.
const PING_INTERVAL: Duration = Duration::from_mins(1);
/// A stream stays open for as long as its client likes, so a stop does not wait for it to end.
const SHUTDOWN_TIME: Duration = Duration::from_secs(2);

pub struct GrpcServer {
    health: HealthReporter,
    stop: watch::Sender<()>,
    threads: JoinSet<()>,
}

impl GrpcServer {
    /// Serves on the runtimes that serve HTTP, where the batchers are too.
    pub async fn start(app: &Arc<App>, listener: TcpListener, runtimes: &[Handle]) -> io::Result<Self> {
        listener.set_nonblocking(true)?;
        let (health, stop, mut threads) = (HealthReporter::new(), watch::Sender::new(()), JoinSet::new());
        health.set_service_status(SERVICE, ServingStatus::Serving).await;
        for runtime in runtimes {
            let listener = {
                let _context = runtime.enter();
                tokio::net::TcpListener::from_std(listener.try_clone()?)?
            };
            threads.spawn_on(serve(Arc::clone(app), listener, health.clone(), stop.subscribe()), runtime);
        }
        Ok(Self { health, stop, threads })
    }

    pub async fn report_stopping(&self) {
        for service in ["", SERVICE] {
            self.health.set_service_status(service, ServingStatus::NotServing).await;
        }
    }

    pub async fn stop(self) {
        self.stop.send_replace(());
        let _ = tokio::time::timeout(SHUTDOWN_TIME, self.threads.join_all()).await;
    }
}

async fn serve(
    app: Arc<App>,
    listener: tokio::net::TcpListener,
    health: HealthReporter,
    mut stop: watch::Receiver<()>,
) {
    let incoming = accept::connections(listener, app.certificates.as_ref());
    let health = HealthServer::new(HealthService::from_health_reporter(health))
        .max_decoding_message_size(wire::SMALL_MESSAGE_BYTES);
    let service = service_fn(move |request| route(Arc::clone(&app), health.clone(), request));
    let server = Server::builder().max_concurrent_streams(MAX_STREAMS).http2_keepalive_interval(Some(PING_INTERVAL));
    if let Err(error) =
        server.serve_with_incoming_shutdown(service, incoming, async move { drop(stop.changed().await) }).await
    {
        tracing::error!("the gRPC server has failed: {error}");
    }
}

async fn route(
    app: Arc<App>,
    health: HealthServer<HealthService>,
    request: Request<Body>,
) -> Result<Response<Body>, Infallible> {
    let uri = request.uri().clone();
    let answered = match uri.path().trim_start_matches('/').split_once('/').unwrap_or_default() {
        (SERVICE, "ModelInfer") => {
            let visit = wire::begin_visit(&app, request.headers());
            let call = std::pin::pin!(infer::unary(&app, request));
            return Ok(wire::observed(&app, visit, uri.path(), call).await);
        }
        (SERVICE, "ModelStreamInfer") => Box::pin(infer::stream(app, request)).await,
        (SERVICE, method) => {
            let visit = wire::begin_visit(&app, request.headers());
            let mut call = Box::pin(describe::call(&app, method, request));
            return Ok(wire::observed(&app, visit, uri.path(), call.as_mut()).await);
        }
        ("grpc.health.v1.Health", _) => return health.oneshot(request).await,
        _ => Err(Status::unimplemented(format!("the service is {SERVICE}"))),
    };
    Ok(answered.unwrap_or_else(Status::into_http))
}
