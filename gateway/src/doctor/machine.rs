//! This machine's addresses, certificate and engine.

use std::{
    io::ErrorKind,
    net::{Shutdown, TcpListener},
    os::{fd::OwnedFd, unix::net::UnixStream},
    time::Duration,
};

use anser_tensor::frame::WorkerConfig;
use anyhow::{Result, ensure};
use reqwest::Url;

use super::{Report, in_time};
use crate::settings::{DEFAULT_LISTEN, Settings};

const RENEWAL_TIME: Duration = Duration::from_hours(14 * 24);

pub(super) fn check_addresses(report: &mut Report, settings: &Settings, is_serving: bool) {
    let addresses = [
        ("listen", Some(settings.listen.unwrap_or(DEFAULT_LISTEN))),
        ("grpc_listen", settings.grpc_listen),
        ("peer_listen", settings.network.peer_listen),
        ("metrics_listen", settings.telemetry.metrics_listen),
    ];
    for (setting, address) in addresses.into_iter().filter_map(|(setting, address)| Some((setting, address?))) {
        match TcpListener::bind(address) {
            Ok(_) => report.ok(setting, format!("{address} is free")),
            Err(error) if is_serving && error.kind() == ErrorKind::AddrInUse => {
                report.ok(setting, format!("{address} is in use, as the server runs"))
            }
            Err(error) => report.fail(
                setting,
                format!("cannot listen on {address}: {error}"),
                format!("free it, or change {setting}"),
            ),
        }
    }
}

pub(super) fn check_tls(report: &mut Report, settings: &Settings) {
    const CHECK: &str = "tls";
    let public_url = settings.public_url.as_deref().and_then(|url| Url::parse(url).ok());
    let certificates = match settings.network.certificates() {
        Ok(Some(certificates)) => certificates,
        Ok(None) => {
            let is_reachable = settings.listen.is_some_and(|address| !address.ip().is_loopback());
            if public_url.is_some_and(|url| url.scheme() == "https") {
                if settings.users.trusted_proxies.is_empty() {
                    report.warn(
                        CHECK,
                        "a proxy ends TLS, so all visitors seem to have its address",
                        "set trusted_proxies",
                    );
                }
            } else if is_reachable {
                let advice = "set tls_cert and tls_key, or give public_url the https address of a proxy";
                report.warn(CHECK, "keys and passwords cross the network in the clear", advice);
            }
            return;
        }
        Err(error) => {
            return report.fail(CHECK, error, "name a chain and its key, both in PEM, that the server's user can read");
        }
    };
    let renew = "replace its files; the server needs no restart";
    if !certificates.is_valid_in(Duration::ZERO) {
        report.fail(CHECK, "the certificate has expired, or is not valid yet", renew);
    } else if !certificates.is_valid_in(RENEWAL_TIME) {
        report.warn(CHECK, "the certificate expires within 14 days", renew);
    } else {
        report.ok(CHECK, "the certificate is valid, and fits its key");
    }
    if let Some(host) = public_url.as_ref().and_then(Url::host_str).filter(|host| !certificates.covers(host)) {
        report.warn(
            CHECK,
            format!("the certificate is not for {host}"),
            "use one for the name in public_url, unless a proxy has it",
        );
    }
}

pub(super) async fn check_engine(report: &mut Report, settings: &Settings) {
    let advice = "install the package, set onnxruntime_library, or follow the message";
    report.note("engine", in_time(start_worker(settings)).await, advice);
    if !settings.require_landlock {
        report.warn("engine", "workers may run without Landlock", "remove require_landlock, if this kernel has it");
    }
}

/// It greets, finds that there is no gateway, and ends.
async fn start_worker(settings: &Settings) -> Result<String> {
    let (library, empty) = (settings.engines.onnxruntime()?, tempfile::tempdir()?);
    let config = WorkerConfig {
        library,
        xgboost: empty.path().into(),
        openvino: empty.path().into(),
        models: empty.path().into(),
        asks_for_models: false,
        memory_bytes: settings.worker_memory,
        reply_bytes: 0,
        lanes: 1,
        engine_threads: 1,
        require_landlock: settings.require_landlock,
        holds_index: false,
    };
    let (ours, theirs) = UnixStream::pair()?;
    ours.shutdown(Shutdown::Write)?;
    let mut worker = tokio::process::Command::new(std::env::current_exe()?);
    worker.args(["worker", &serde_json::to_string(&config)?]).stdin(OwnedFd::from(theirs)).kill_on_drop(true);
    let ended = worker.env_clear().env("ORT_DISABLE_TELEMETRY", "1").output().await?;
    let complaint = String::from_utf8_lossy(&ended.stderr);
    ensure!(
        ended.status.success(),
        "a worker does not start ({}): {}",
        ended.status,
        complaint.trim().trim_start_matches("error: ")
    );
    Ok(format!("a worker loads {} and confines itself", config.library.display()))
}
