//! Logs, metrics and traces.
//!
//! A request pays for two readings of the clock, an id and a count. All else is done only when something reads the
//! metrics, or for a request that is traced.

mod gauges;
mod logs;
mod traces;
mod visit;

use std::{
    net::TcpListener,
    sync::{Arc, Weak, atomic::AtomicU64},
    time::Duration,
};

use actix_web::{HttpResponse, HttpServer, dev::ServerHandle, web};
use anyhow::{Context, Result};
use opentelemetry::{
    KeyValue,
    metrics::{BoundHistogram, MeterProvider},
};
use opentelemetry_otlp::{MetricExporter, Protocol, SpanExporter, WithExportConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    metrics::{PeriodicReader, SdkMeterProvider},
};
use prometheus::{Registry, TextEncoder};
use strum::VariantArray;
use tonic::transport::ClientTlsConfig;

pub use self::{
    logs::start_logging,
    visit::{Api, REQUEST_ID, Visit},
};
use self::{
    traces::Traces,
    visit::{Outcome, Ration},
};
use crate::{
    server::App,
    settings::{OtlpProtocol, TelemetrySettings},
};

const SECONDS: [f64; 15] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0];
/// How long a stop waits for the collector.
const FLUSH_TIME: Duration = Duration::from_secs(2);

pub struct Telemetry {
    watches_requests: bool,
    /// One for each API and outcome.
    series: Arc<[Series]>,
    meters: SdkMeterProvider,
    /// Whether anything collects the metrics.
    is_read: bool,
    registry: Registry,
    traces: Option<Traces>,
    failure_lines: Ration,
}

struct Series {
    labels: [KeyValue; 2],
    requests: AtomicU64,
    durations: BoundHistogram<f64>,
}

/// The two kinds of exporter have builders of the same shape, and no trait in common.
macro_rules! exporter {
    ($kind:ident, $endpoint:expr, $protocol:expr, $path:literal) => {
        match $protocol {
            OtlpProtocol::Grpc if $endpoint.starts_with("https:") => {
                let tls = ClientTlsConfig::new().with_enabled_roots();
                $kind::builder().with_tonic().with_endpoint($endpoint).with_tls_config(tls).build()
            }
            OtlpProtocol::Grpc => $kind::builder().with_tonic().with_endpoint($endpoint).build(),
            OtlpProtocol::Http => {
                let endpoint = format!("{}{}", $endpoint, $path);
                $kind::builder().with_http().with_protocol(Protocol::HttpBinary).with_endpoint(endpoint).build()
            }
        }
        .context("otlp_endpoint cannot be used")?
    };
}

impl Telemetry {
    pub fn new(settings: &TelemetrySettings, instance: String) -> Result<Self> {
        let about = [("service.instance.id", instance), ("service.version", env!("CARGO_PKG_VERSION").into())];
        let resource = Resource::builder().with_service_name("anser");
        let resource = resource.with_attributes(about.map(|(name, value)| KeyValue::new(name, value))).build();
        let (mut meters, registry, mut traces) =
            (SdkMeterProvider::builder().with_resource(resource.clone()), Registry::new(), None);
        if settings.metrics_listen.is_some() {
            let reader = opentelemetry_prometheus::exporter().with_registry(registry.clone()).without_units();
            meters = meters.with_reader(reader.scope_info_enabled(false).without_target_info().build()?);
        }
        if let Some(endpoint) = &settings.otlp_endpoint {
            let reader =
                PeriodicReader::builder(exporter!(MetricExporter, endpoint, settings.otlp_protocol, "/v1/metrics"));
            meters = meters.with_reader(reader.with_interval(settings.otlp_interval).build());
            let spans = exporter!(SpanExporter, endpoint, settings.otlp_protocol, "/v1/traces");
            traces = Some(Traces::new(spans, resource, settings.trace_ratio));
        }
        let meters = meters.build();

        let meter = meters.meter("anser");
        let durations = meter.f64_histogram("anser_request_duration_seconds").with_boundaries(SECONDS.into());
        let durations = durations.with_description("From a request's head to that of its reply").build();
        let series = |(api, outcome): (&Api, &Outcome)| {
            let labels = [KeyValue::new("api", <&str>::from(api)), KeyValue::new("outcome", <&str>::from(outcome))];
            Series { durations: durations.bind(&labels), requests: 0.into(), labels }
        };
        let kinds = Api::VARIANTS.iter().flat_map(|api| Outcome::VARIANTS.iter().map(move |outcome| (api, outcome)));
        let (series, watches_requests) = (kinds.map(series).collect(), settings.watches_requests);
        let is_read = settings.metrics_listen.is_some() || settings.otlp_endpoint.is_some();
        Ok(Self { watches_requests, series, meters, is_read, registry, traces, failure_lines: Ration::default() })
    }

    /// Adds the metrics that are read from the server when they are collected.
    pub fn watch(&self, app: Weak<App>) {
        if self.is_read {
            gauges::register(&self.meters.meter("anser"), &app, Arc::clone(&self.series));
        }
    }

    /// On a port of its own, so that no tenant reaches it.
    pub fn serve_metrics(&self, listener: TcpListener) -> std::io::Result<ServerHandle> {
        let registry = self.registry.clone();
        let metrics = move || {
            std::future::ready(match TextEncoder::new().encode_to_string(&registry.gather()) {
                Ok(text) => HttpResponse::Ok().content_type(prometheus::TEXT_FORMAT).body(text),
                Err(error) => HttpResponse::InternalServerError().body(error.to_string()),
            })
        };
        let server = HttpServer::new(move || actix_web::App::new().route("/metrics", web::get().to(metrics.clone())));
        let server = server.workers(1).disable_signals().listen(listener)?.run();
        let handle = server.handle();
        tokio::spawn(server);
        Ok(handle)
    }

    /// Sends what is left, if the collector is quick.
    pub async fn flush(&self) {
        let (meters, traces) = (self.meters.clone(), self.traces.as_ref().map(Traces::provider));
        let (done, finished) = tokio::sync::oneshot::channel();
        // Not one of the runtime's threads, for which the process would wait.
        std::thread::spawn(move || {
            let _ = (traces.map(|traces| traces.shutdown()), meters.shutdown());
            done.send(())
        });
        let _ = tokio::time::timeout(FLUSH_TIME, finished).await;
    }
}
