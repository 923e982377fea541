//! One request, from its head to that of its reply.

use std::{
    future::poll_fn,
    pin::Pin,
    sync::atomic::Ordering::Relaxed,
    time::{Instant, SystemTime},
};

use arrayvec::ArrayString;
use opentelemetry::Context;
use parking_lot::Mutex;
use strum::{IntoStaticStr, VariantArray};
use tracing::Level;

use super::{Telemetry, traces};

pub const REQUEST_ID: &str = "x-request-id";
/// An outage fails every request, and must not also fill the disk with its log.
const FAILURE_LINES_PER_SECOND: u64 = 20;

#[derive(Debug, Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Api {
    Oip,
    Grpc,
    TfServing,
    Openai,
    Server,
    Search,
    Management,
    Other,
}

#[derive(Debug, Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Outcome {
    Ok,
    Refused,
    NoCredit,
    Limited,
    Error,
}

pub struct Visit {
    api: Api,
    started: Instant,
    pub id: ArrayString<64>,
    trace: Option<Context>,
}

/// A count that starts anew each second.
#[derive(Default)]
pub(super) struct Ration(Mutex<(u64, u64)>);

impl Api {
    pub fn of(path: &str) -> Self {
        match path.as_bytes() {
            [b'/', b'v', b'2', ..] => Self::Oip,
            [b'/', b'v', b'1', ..] => Self::TfServing,
            _ if path.starts_with("/openai/") => Self::Openai,
            _ if path.starts_with("/servers/") => Self::Server,
            _ if crate::http::search::is_search(path) => Self::Search,
            _ if path.starts_with("/api/") => Self::Management,
            _ => Self::Other,
        }
    }
}

impl Telemetry {
    /// `header` looks one up by its name.
    pub fn begin<'a>(&self, api: Api, method: &str, header: impl Fn(&'static str) -> Option<&'a str>) -> Option<Visit> {
        if !self.watches_requests {
            return None;
        }
        let is_plain =
            |id: &&str| !id.is_empty() && id.bytes().all(|c| c.is_ascii_alphanumeric() || b"-_.:=".contains(&c));
        let id = header(REQUEST_ID).filter(is_plain).and_then(|id| ArrayString::from(id).ok()).unwrap_or_else(new_id);
        let trace = self.traces.as_ref().and_then(|traces| traces.begin(api, method, &id, header));
        Some(Visit { api, started: Instant::now(), id, trace })
    }

    pub fn end(&self, Visit { api, started, id, trace }: &Visit, status: u16, method: &str, path: &str) {
        let outcome = match status {
            ..400 => Outcome::Ok,
            402 => Outcome::NoCredit,
            429 => Outcome::Limited,
            400..500 => Outcome::Refused,
            500.. => Outcome::Error,
        };
        let (series, took) =
            (&self.series[*api as usize * Outcome::VARIANTS.len() + outcome as usize], started.elapsed());
        series.requests.fetch_add(1, Relaxed);
        series.durations.record(took.as_secs_f64());
        trace.iter().for_each(|trace| traces::end(trace, status));

        macro_rules! log {
            ($level:expr, $message:literal) => {
                tracing::event!(
                    $level,
                    request_id = id.as_str(),
                    method,
                    path = &path[..path.floor_char_boundary(300)],
                    status,
                    duration_ms = took.as_micros() as f64 / 1000.0,
                    $message
                )
            };
        }
        if outcome == Outcome::Error && self.failure_lines.take(FAILURE_LINES_PER_SECOND) {
            log!(Level::WARN, "a request has failed");
        } else {
            log!(Level::DEBUG, "a request is answered");
        }
    }
}

impl Visit {
    /// Runs the request's handler, with its trace as the current one.
    pub fn within<F: Future>(&self, mut handler: Pin<&mut F>) -> impl Future<Output = F::Output> {
        poll_fn(move |context| {
            let _current = self.trace.clone().map(Context::attach);
            handler.as_mut().poll(context)
        })
    }
}

impl Ration {
    /// Whether fewer than `most` have been taken in this second.
    pub fn take(&self, most: u64) -> bool {
        let (now, (second, taken)) =
            (SystemTime::UNIX_EPOCH.elapsed().map_or(0, |it| it.as_secs()), &mut *self.0.lock());
        *taken = if std::mem::replace(second, now) == now { *taken + 1 } else { 1 };
        *taken <= most
    }
}

fn new_id() -> ArrayString<64> {
    let mut digits = [0; 16];
    // Two digits for each byte is the one length that it takes.
    let _ = hex::encode_to_slice(fastrand::u64(..).to_le_bytes(), &mut digits);
    ArrayString::from(str::from_utf8(&digits).unwrap_or_default()).unwrap_or_default()
}
