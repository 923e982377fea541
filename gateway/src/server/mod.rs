//! Starting to serve, and stopping in order.

mod app;
mod data_dir;
pub mod store;
pub mod upkeep;

use std::{
    fs::File,
    net::{SocketAddr, TcpListener},
    sync::Arc,
    time::Duration,
};

use actix_web::dev::ServerHandle;
use anyhow::{Context, Result};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinSet,
    time::timeout,
};

use self::app::Site;
pub use self::{app::App, data_dir::*};
use crate::{
    cluster::{self, election},
    grpc::GrpcServer,
    http, port,
    settings::{DEFAULT_LISTEN, Settings},
};

/// How long a stop waits for the requests that were accepted.
const DRAIN_TIMEOUT: Duration = Duration::from_secs(30);
const REMOVAL_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Server {
    pub app: Arc<App>,
    pub url: String,
    pub grpc_address: Option<SocketAddr>,
    pub metrics_address: Option<SocketAddr>,
    http: ServerHandle,
    grpc: Option<GrpcServer>,
    metrics: Option<ServerHandle>,
    upkeep: JoinSet<()>,
    shutdown_delay: Duration,
    _lock: File,
}

/// Ctrl-C and SIGTERM, caught from the moment that this is made.
pub struct StopSignals(Signal, Signal);

impl StopSignals {
    pub fn catch() -> Result<Self> {
        Ok(Self(signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?))
    }

    pub async fn next(&mut self) {
        tokio::select! {
            _ = self.0.recv() => {}
            _ = self.1.recv() => {}
        }
    }
}

impl Server {
    /// Returns once `listener` is being served.
    pub async fn start(settings: &Settings, listener: TcpListener) -> Result<Self> {
        settings.storage.check()?;
        let (address, certificates) = (listener.local_addr()?, settings.network.certificates()?);
        let for_metrics =
            |address| port::listen(address).with_context(|| format!("cannot listen for metrics on {address}"));
        let metrics_listener = settings.telemetry.metrics_listen.map(for_metrics).transpose()?;
        let grpc_listener = grpc_listener(settings, address)?;
        let [grpc_address, metrics_address] =
            [&grpc_listener, &metrics_listener].map(|it| it.as_ref().and_then(|it| it.local_addr().ok()));
        let for_peers = || cluster::listen_for_peers(settings.network.peer_listen, address.ip());
        let (peer_listener, peer_address) = settings.storage.has_many_gateways().then(for_peers).transpose()?.unzip();
        // The usual soft limit of 1024 files is fewer than one tenant's connections.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        crate::allocator::give_back_when_idle();

        let data_dir = DataDir::create(settings.data_dir())?;
        let lock = data_dir.lock()?;
        let url = format!("{}://{address}", if certificates.is_some() { "https" } else { "http" });
        let app = Arc::new(App::open(settings, Site { data_dir, url: url.clone(), certificates, peer_address }).await?);
        // One of many starts as a follower.
        match app.cluster.peers() {
            Some(peers) => {
                app.serving.set_relay(Some(Arc::clone(peers) as _));
                app.serving.compare(None).await?;
            }
            None => election::take_over(&app).await?,
        }
        app.serving.catch_up().await;

        app.telemetry.watch(Arc::downgrade(&app));
        let metrics = metrics_listener.map(|listener| app.telemetry.serve_metrics(listener)).transpose()?;
        let (http, runtimes) = http::serve(Arc::clone(&app), listener, peer_listener, settings.http_threads()).await?;
        let grpc = match grpc_listener {
            Some(listener) => Some(GrpcServer::start(&app, listener, &runtimes).await?),
            None => None,
        };
        app.serving.run_on(runtimes);
        let (upkeep, shutdown_delay) = (upkeep::start(&app), settings.network.shutdown_delay);
        election::await_leader(&app).await;
        Ok(Self { app, url, grpc_address, metrics_address, http, grpc, metrics, upkeep, shutdown_delay, _lock: lock })
    }

    /// Answers and bills what was accepted. Another signal ends the wait for it.
    pub async fn stop(mut self, signals: &mut StopSignals) -> Result<()> {
        let app = &self.app;
        app.cluster.begin_leaving();
        if let Some(grpc) = &self.grpc {
            grpc.report_stopping().await;
        }
        // The batchers and some of the database's connections live on the HTTP threads, so those stop last.
        let drain = async {
            tokio::join!(election::await_successor(app), tokio::time::sleep(self.shutdown_delay));
            timeout(DRAIN_TIMEOUT, app.serving.drain()).await.is_ok()
        };
        let drained = tokio::select! {
            drained = drain => drained,
            () = signals.next() => false,
        };
        self.upkeep.shutdown().await;
        app.serving.bill_time();
        // What is not removed by then ends with this process, and is cleared away by the next.
        let _ = timeout(REMOVAL_TIMEOUT, app.provisioner.remove_processes()).await;
        let closed = async { app.cluster.leave().await.and(app.billing.close().await) }.await;
        if let Some(grpc) = self.grpc {
            grpc.stop().await;
        }
        app.telemetry.flush().await;
        if let Some(metrics) = self.metrics {
            metrics.stop(false).await;
        }
        self.http.stop(drained).await;
        closed.context("the last usage is still in the journal, and is billed at the next start")
    }
}

/// An address that was asked for must be free. If the default one is not, HTTP is still worth serving.
fn grpc_listener(settings: &Settings, http: SocketAddr) -> Result<Option<TcpListener>> {
    if let Some(address) = settings.grpc_listen {
        return Ok(Some(port::listen(address).with_context(|| format!("cannot listen for gRPC on {address}"))?));
    }
    let port_was_chosen = settings.listen.unwrap_or(DEFAULT_LISTEN).port() == http.port();
    let address = SocketAddr::new(http.ip(), if port_was_chosen { http.port().wrapping_add(1) } else { 0 });
    let warn = |error: &_| tracing::warn!("there is no gRPC, as {address} is not free ({error}); set grpc_listen");
    Ok(port::listen(address).inspect_err(warn).ok())
}
