use std::{net::SocketAddr, time::Duration};

use clap::{ValueEnum, builder::BoolishValueParser};
use tracing::level_filters::LevelFilter;

use super::{address, time_within, web_address};

#[derive(Debug, Clone, clap::Args)]
pub struct TelemetrySettings {
    /// What to log
    #[arg(long, env = "ANSER_LOG", value_name = "LEVEL", default_value = "info")]
    pub log: LevelFilter,

    /// How
    #[arg(long, env = "ANSER_LOG_FORMAT", value_name = "FORMAT", default_value = "text", ignore_case = true)]
    pub log_format: LogFormat,

    /// Give requests ids, and count, time and trace them
    #[arg(id = "telemetry", long = "telemetry", env = "ANSER_TELEMETRY", value_name = "BOOL", default_value = "true")]
    #[arg(action = clap::ArgAction::Set, value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub watches_requests: bool,

    /// Where Prometheus can read /metrics, without a key
    #[arg(long, env = "ANSER_METRICS_LISTEN", value_name = "ADDR", value_parser = address)]
    pub metrics_listen: Option<SocketAddr>,

    /// An OpenTelemetry collector for traces and metrics, such as http://127.0.0.1:4317
    #[arg(long, env = "ANSER_OTLP_ENDPOINT", value_name = "URL", value_parser = web_address)]
    pub otlp_endpoint: Option<String>,

    /// What it speaks
    #[arg(long, env = "ANSER_OTLP_PROTOCOL", value_name = "PROTOCOL", default_value = "grpc", ignore_case = true)]
    pub otlp_protocol: OtlpProtocol,

    /// How often it is sent the metrics
    #[arg(long, env = "ANSER_OTLP_INTERVAL", value_name = "TIME", default_value = "15s")]
    #[arg(value_parser = time_within("100ms", "1h"))]
    pub otlp_interval: Duration,

    /// The share of requests without a traceparent that are traced
    #[arg(long, env = "ANSER_TRACE_RATIO", value_name = "SHARE", default_value = "0", value_parser = share)]
    pub trace_ratio: f64,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, ValueEnum)]
pub enum OtlpProtocol {
    Grpc,
    Http,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|share| (0.0..=1.0).contains(share))
        .ok_or("write a number from 0 to 1, such as 0.01")
}
