//! Spans. Those of the queue and the worker are made afterwards from the batcher's times, so it knows nothing of traces.

use std::time::{Duration, SystemTime};

use anser_serving::Timing;
use anser_tenants::Member;
use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{Span, SpanKind, Status, TraceContextExt, Tracer, TracerProvider},
};
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::{
    Resource,
    propagation::TraceContextPropagator,
    trace::{BatchConfigBuilder, BatchSpanProcessor, Sampler, SdkTracer, SdkTracerProvider},
};

use super::{Api, Telemetry, visit::Ration};

/// Any caller can ask for a trace.
const TRACES_PER_SECOND: u64 = 1000;
const WAITING_SPANS: usize = 16_384;
const EXPORT_INTERVAL: Duration = Duration::from_secs(1);
const METHODS: [&str; 7] = ["GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"];

pub(super) struct Traces {
    provider: SdkTracerProvider,
    tracer: SdkTracer,
    ratio: f64,
    ration: Ration,
}

impl Traces {
    pub fn new(exporter: SpanExporter, resource: Resource, ratio: f64) -> Self {
        let batches =
            BatchConfigBuilder::default().with_max_queue_size(WAITING_SPANS).with_scheduled_delay(EXPORT_INTERVAL);
        let batches = BatchSpanProcessor::builder(exporter).with_batch_config(batches.build()).build();
        // The choice is made before any span is.
        let provider = SdkTracerProvider::builder().with_sampler(Sampler::AlwaysOn).with_resource(resource);
        let provider = provider.with_span_processor(batches).build();
        Self { tracer: provider.tracer("anser"), provider, ratio, ration: Ration::default() }
    }

    pub fn provider(&self) -> SdkTracerProvider {
        self.provider.clone()
    }

    pub fn begin<'a>(
        &self,
        api: Api,
        method: &str,
        id: &str,
        header: impl Fn(&'static str) -> Option<&'a str>,
    ) -> Option<Context> {
        let parent = header("traceparent").filter(|value| has_whole_fields(value)).map(|value| {
            let headers = std::collections::HashMap::from([("traceparent".to_owned(), value.to_owned())]);
            TraceContextPropagator::new().extract_with_context(&Context::new(), &headers)
        });
        let parent = parent.filter(|parent| parent.span().span_context().is_valid());
        let is_sampled =
            parent.as_ref().map_or_else(|| fastrand::f64() < self.ratio, |it| it.span().span_context().is_sampled());
        if !is_sampled || !self.ration.take(TRACES_PER_SECOND) {
            return None;
        }
        let (parent, method) =
            (parent.unwrap_or_default(), METHODS.into_iter().find(|&it| it == method).unwrap_or("_OTHER"));
        let attributes =
            [KeyValue::new("http.request.method", method), KeyValue::new("anser.request_id", id.to_owned())];
        let span = self.tracer.span_builder(format!("{method} {}", <&str>::from(api))).with_kind(SpanKind::Server);
        Some(parent.with_span(span.with_attributes(attributes).start_with_context(&self.tracer, &parent)))
    }

    fn past_span(&self, name: &'static str, parent: &Context, start: SystemTime, length: Duration) -> Context {
        let mut span = self.tracer.span_builder(name).with_start_time(start).start_with_context(&self.tracer, parent);
        span.end_with_timestamp(start + length);
        parent.with_span(span)
    }
}

/// The library reads each field as a number, so it would take one that is short or has a sign.
fn has_whole_fields(traceparent: &str) -> bool {
    let digits = |field: &str| field.bytes().all(|c| c.is_ascii_hexdigit()).then_some(field.len());
    traceparent.split('-').take(4).map(digits).eq([2, 32, 16, 2].map(Some))
}

pub(super) fn end(trace: &Context, status: u16) {
    let span = trace.span();
    span.set_attribute(KeyValue::new("http.response.status_code", i64::from(status)));
    if status >= 500 {
        span.set_status(Status::error(""));
    }
    span.end();
}

impl Telemetry {
    /// Names the tenant and the endpoint in the current trace, if there is one.
    pub fn trace_admission(&self, member: &Member, endpoint: &str) {
        if let Some((_, trace)) = self.current_trace() {
            let (tenant, endpoint) = (member.tenant_name().to_string(), format!("{endpoint:.128}"));
            trace
                .span()
                .set_attributes([KeyValue::new("anser.tenant", tenant), KeyValue::new("anser.endpoint", endpoint)]);
        }
    }

    /// For an answer that has just come.
    pub fn trace_run(&self, Timing { queue, worker, engine }: Timing) {
        let Some((traces, trace)) = self.current_trace() else { return };
        let (sent_at, engine) = (SystemTime::now() - worker, engine.min(worker));
        traces.past_span("queue", &trace, sent_at - queue, queue);
        // The worker reports how long its engine ran, and not when.
        traces.past_span(
            "engine",
            &traces.past_span("worker", &trace, sent_at, worker),
            sent_at + (worker - engine) / 2,
            engine,
        );
    }

    fn current_trace(&self) -> Option<(&Traces, Context)> {
        let traces = self.traces.as_ref()?;
        Context::map_current(|current| current.has_active_span().then(|| (traces, current.clone())))
    }
}
