//! Where workloads run, and the services that the server calls.

use anser_base::GatewayId;
use anser_kubernetes::probe::Cluster;
use anser_sandbox::Sandbox;
use anyhow::{Context, Result};
use reqwest::Url;

use super::{Report, in_time, public_url};
use crate::settings::Settings;

pub(super) async fn check_driver(report: &mut Report, settings: &Settings) {
    let (workloads, policy) = (&settings.workloads, settings.billing.outbound_policy());
    let advice = "correct that setting; docs/drivers.md describes them";
    match workloads.for_kubernetes(&policy, GatewayId::generate()) {
        Err(error) => report.fail("kubernetes", error, advice),
        Ok(Some(kubernetes)) => check_cluster(report, &kubernetes).await,
        Ok(None) => match workloads.for_sandbox(&policy, settings.data_dir(), settings.storage.has_many_gateways()) {
            Err(error) => report.fail("sandbox", error, advice),
            Ok(sandbox) => {
                let shortcomings = Sandbox::shortcomings(&sandbox).await;
                if shortcomings.is_empty() {
                    report.ok(
                        "sandbox",
                        if sandbox.is_for_workers_only {
                            "with many gateways it runs only model workers"
                        } else {
                            "it can enforce every limit"
                        },
                    );
                }
                for (what, remedy) in shortcomings.iter().map(|it| it.split_once(": ").unwrap_or((it, ""))) {
                    report.warn("sandbox", what, remedy);
                }
            }
        },
    }
}

async fn check_cluster(report: &mut Report, settings: &anser_kubernetes::Settings) {
    const POLICY: &str = "network policy";
    let (cluster, version) = match in_time(async { Ok(Cluster::connect().await?) }).await {
        Ok(connected) => connected,
        Err(error) => return report.fail("kubernetes", error, "set KUBECONFIG, or run this in a gateway's pod"),
    };
    report.ok("kubernetes", format!("{version} answers"));
    match cluster.enforces_network_policy(settings).await {
        Ok(true) => report.ok(POLICY, "a pod cannot reach another through a policy that denies it"),
        Ok(false) => report.fail(
            POLICY,
            "the cluster does not enforce NetworkPolicy, so tenants' pods can reach each other and the cluster's services",
            "install a network plugin that does, such as Calico or Cilium",
        ),
        Err(error) => report.fail(POLICY, error, "check kubernetes_image, and that the gateway has the chart's role"),
    }
}

pub(super) async fn check_others(report: &mut Report, settings: &Settings) {
    let collector = settings.telemetry.otlp_endpoint.as_deref().map(|url| ("otlp", url));
    for (check, url) in settings.billing.services().into_iter().chain(collector) {
        report.note(check, in_time(reach(url)).await, "check its address, and that no firewall is in the way");
    }
    if let Some(provider) = settings.users.provider(&public_url(settings)).transpose() {
        let discover =
            async { Ok(provider?.begin().await.map(|_| "it describes itself, under the name in oidc_issuer")?) };
        report.note(
            "oidc",
            in_time(discover).await,
            "set oidc_issuer exactly as the provider's discovery document has it",
        );
    }
}

/// It sends nothing, so no credential is tried.
async fn reach(url: &str) -> Result<String> {
    let url = Url::parse(url).context("its address is not a URL")?;
    let usual_port = match url.scheme() {
        "smtps" => 465,
        "smtp" if url.query().is_some_and(|it| it.contains("tls=")) => 587,
        _ => 25,
    };
    let address =
        format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or(usual_port));
    tokio::net::TcpStream::connect(&address).await.with_context(|| format!("cannot connect to {address}"))?;
    Ok(format!("{address} takes connections"))
}
