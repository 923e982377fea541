//! Finding out what a cluster really does. One that ignores NetworkPolicy accepts it all the same.

use std::time::Duration;

use anser_base::{Code, Result, secret};
use anser_keeper::{PORT, USER_ID, pod::TOKEN_VARIABLE};
use k8s_openapi::api::{
    core::v1::{Namespace, Pod, PodStatus, ServiceAccount},
    networking::v1::NetworkPolicy,
};
use kube::{Api, Client, api::DeleteParams};
use serde_json::{Value, json};

use crate::{Settings, objects::apply, status, unavailable};

/// It may have to pull the image.
const POD_TIMEOUT: Duration = Duration::from_mins(2);
const POLL_INTERVAL: Duration = Duration::from_millis(250);
/// A network plugin takes a moment to act on a policy.
const POLICY_DELAY: Duration = Duration::from_secs(5);
const NAME: &str = "probe";

pub struct Cluster(Client);

impl Cluster {
    /// Also returns its version.
    pub async fn connect() -> Result<(Self, String)> {
        let cannot = |error: kube::Error| Code::Unavailable.because(error.to_string());
        let client = Client::try_default().await.map_err(cannot)?;
        let version = client.apiserver_version().await.map_err(cannot)?.git_version;
        Ok((Self(client), version))
    }

    /// Has one pod call another, without a policy and then with one that denies all, in a namespace of their own.
    pub async fn enforces_network_policy(&self, settings: &Settings) -> Result<bool> {
        let (namespaces, name) = (Api::<Namespace>::all(self.0.clone()), hex::encode(secret::random::<4>()));
        let (name, labels) =
            (format!("anser-doctor-{name}"), json!({"pod-security.kubernetes.io/enforce": "restricted"}));
        apply(namespaces.clone(), json!({"metadata": {"name": name, "labels": labels}})).await?;
        let verdict = self.try_policy(&name, settings).await;
        namespaces.delete(&name, &DeleteParams::default()).await.map_err(unavailable)?;
        verdict
    }

    async fn try_policy(&self, namespace: &str, settings: &Settings) -> Result<bool> {
        let (pods, named) = (Api::<Pod>::namespaced(self.0.clone(), namespace), json!({"name": NAME}));
        apply(Api::<ServiceAccount>::namespaced(self.0.clone(), namespace), json!({"metadata": named})).await?;
        let address = |status: PodStatus| status.pod_ip.filter(|_| status.phase.as_deref() == Some("Running"));
        let address = run(&pods, pod("listener", &["pod"], settings), address).await?;
        let gets_through = async |name| {
            let caller = pod(name, &["reach", &address, &PORT.to_string()], settings);
            let has_ended = |phase: &String| matches!(phase.as_str(), "Succeeded" | "Failed");
            run(&pods, caller, |status| status.phase.filter(has_ended)).await.map(|phase| phase == "Succeeded")
        };
        if !gets_through("before").await? {
            return Err(Code::Unavailable.because("two pods cannot reach each other even without a policy"));
        }
        let deny_all = json!({"metadata": named, "spec": {"podSelector": {}, "policyTypes": ["Ingress", "Egress"]}});
        apply(Api::<NetworkPolicy>::namespaced(self.0.clone(), namespace), deny_all).await?;
        tokio::time::sleep(POLICY_DELAY).await;
        Ok(!gets_through("after").await?)
    }
}

/// Creates a pod, and waits until its status has what is `wanted`.
async fn run<T>(pods: &Api<Pod>, pod: Value, wanted: impl Fn(PodStatus) -> Option<T>) -> Result<T> {
    let pod: Pod = serde_json::from_value(pod).map_err(anser_base::Error::internal)?;
    let (mut pod, began) =
        (pods.create(&Default::default(), &pod).await.map_err(unavailable)?, std::time::Instant::now());
    while began.elapsed() < POD_TIMEOUT {
        if let Some(found) = pod.status.clone().and_then(&wanted) {
            return Ok(found);
        }
        tokio::time::sleep(POLL_INTERVAL).await;
        pod = pods.get(&kube::ResourceExt::name_any(&pod)).await.map_err(unavailable)?;
    }
    Err(Code::Unavailable.because(format!("a pod of kubernetes_image does not run: {}", status::trouble(&pod))))
}

fn pod(name: &str, arguments: &[&str], settings: &Settings) -> Value {
    let container = json!({
        "name": "keeper",
        "image": settings.image,
        "imagePullPolicy": "IfNotPresent",
        "command": ([&["anser", "keep"], arguments].concat()),
        "env": [{"name": TOKEN_VARIABLE, "value": hex::encode(secret::random::<16>())}],
        "volumeMounts": [{"name": "keeper", "mountPath": anser_keeper::pod::STATE}],
        "securityContext": {"allowPrivilegeEscalation": false, "capabilities": {"drop": ["ALL"]}},
    });
    json!({"metadata": {"name": name}, "spec": {
        "containers": [container],
        "volumes": [{"name": "keeper", "emptyDir": {}}],
        "restartPolicy": "Never",
        "serviceAccountName": NAME,
        "automountServiceAccountToken": false,
        "runtimeClassName": settings.runtime_class,
        "terminationGracePeriodSeconds": 1,
        "securityContext": {
            "runAsNonRoot": true, "runAsUser": USER_ID, "fsGroup": USER_ID, "seccompProfile": {"type": "RuntimeDefault"},
        },
    }})
}
