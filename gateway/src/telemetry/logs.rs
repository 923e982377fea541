use std::{fmt, io::IsTerminal};

use serde_json::{Map, Value};
use tracing::{Event, Subscriber, field::Field, level_filters::LevelFilter};
use tracing_subscriber::{
    filter::Targets,
    fmt::{
        FmtContext, FormatEvent, FormattedFields,
        format::{JsonFields, Writer},
    },
    prelude::*,
    registry::LookupSpan,
};

use crate::settings::{LogFormat, Settings, TelemetrySettings};

/// Libraries log their warnings only, as below that some would print queries.
pub fn start_logging(&TelemetrySettings { log: level, log_format, .. }: &TelemetrySettings) {
    let filter = Targets::new().with_default(level.min(LevelFilter::WARN)).with_target("anser", level);
    // It logs each failed call, even one that is expected to fail. The driver logs those that matter.
    let filter = filter.with_target("kube_client", LevelFilter::OFF);
    // With its log on a full disk, it must not try to say so there.
    let lines = tracing_subscriber::fmt::layer().with_writer(std::io::stderr).log_internal_errors(false);
    let lines = match log_format {
        LogFormat::Text => lines.with_ansi(std::io::stderr().is_terminal()).with_target(false).boxed(),
        LogFormat::Json => lines.fmt_fields(JsonFields::new()).event_format(FlatJson).boxed(),
    };
    tracing_subscriber::registry().with(lines).with(filter).init();
    for name in Settings::unknown_variables() {
        tracing::warn!("the variable {name} is not a setting, and is ignored");
    }
}

/// The library's own form nests a span's fields, so `request_id` would not be in the same place in every line.
struct FlatJson;

struct Fields(Map<String, Value>);

impl<S: Subscriber + for<'a> LookupSpan<'a>> FormatEvent<S, JsonFields> for FlatJson {
    fn format_event(&self, context: &FmtContext<S, JsonFields>, mut out: Writer, event: &Event) -> fmt::Result {
        let now = chrono::Utc::now().to_rfc3339_opts(chrono::SecondsFormat::Micros, true);
        let head = [("timestamp", now), ("level", event.metadata().level().to_string())];
        let mut fields = Fields(head.into_iter().map(|(name, value)| (name.into(), value.into())).collect());
        for span in context.event_scope().into_iter().flatten() {
            if let Some(own) = span.extensions().get::<FormattedFields<JsonFields>>() {
                fields.0.extend(serde_json::from_str::<Map<_, _>>(own).unwrap_or_default());
            }
        }
        event.record(&mut fields);
        writeln!(out, "{}", Value::Object(fields.0))
    }
}

impl tracing::field::Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.record_str(field, &format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.0.insert(field.name().into(), value.into());
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.0.insert(field.name().into(), value.into());
    }
}
