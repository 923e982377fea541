//! A tenant's namespace, and what goes in it besides pods.

use std::{collections::BTreeMap, fmt::Debug};

use anser_base::{Error, Result, RunId, TenantId, VolumeId};
use anser_keeper::{GROUP, PASSWD, PORT};
use anser_outbound::{IpNet, NOT_PUBLIC};
use anser_provisioner::{Disk, Image, MAX_NODES, Run};
use anser_tenants::Limits;
use base64::{Engine, prelude::BASE64_STANDARD};
use k8s_openapi::{
    NamespaceResourceScope,
    api::{
        batch::v1::Job,
        core::v1::{Namespace, Pod, ResourceQuota, Secret, ServiceAccount},
        networking::v1::NetworkPolicy,
    },
};
use kube::{
    Api, Resource,
    api::{Patch, PatchParams, PostParams},
};
use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::{Kubernetes, unavailable, unless};

pub const INSTALLATION: &str = "anser.dev/installation";
/// On a model worker, which ends with the gateway that started it.
pub const GATEWAY: &str = "anser.dev/gateway-id";
pub const RUN: &str = "anser.dev/run";
pub const ROLE: &str = "anser.dev/role";
/// Of the objects that a namespace has one of.
pub const ONLY: &str = "anser";
/// Beyond its workloads: model workers, and keepers that move files.
const OTHER_PODS: u32 = 1000;
const MAX_CLAIMS: u32 = 2000;

pub fn namespace(tenant: TenantId) -> String {
    format!("anser-{tenant}")
}

/// Of a run's Job or pod, and of its secret.
pub fn name(run: RunId) -> String {
    format!("run-{run}")
}

pub fn claim_name(volume: VolumeId) -> String {
    format!("volume-{volume}")
}

/// The keys of a run's secret.
pub fn variable_key(name: &str) -> String {
    format!("variable.{name}")
}

impl Kubernetes {
    pub(crate) fn metadata(&self, name: &str) -> Value {
        json!({"name": name, "labels": {INSTALLATION: self.installation, "app.kubernetes.io/managed-by": "anser"}})
    }

    pub(crate) async fn create<K>(&self, tenant: TenantId, object: Value) -> Result<()>
    where
        K: Resource<DynamicType = (), Scope = NamespaceResourceScope> + Clone + Debug + Serialize + DeserializeOwned,
    {
        let object = serde_json::from_value(object).map_err(Error::internal)?;
        unless(409, self.api::<K>(&namespace(tenant)).create(&PostParams::default(), &object).await)
    }

    /// The secret comes first, or the kubelet would wait before it looked again. If the rest fails, it is taken back.
    pub(crate) async fn create_with_secret(
        &self,
        tenant: TenantId,
        run: RunId,
        pod_or_job: Value,
        data: BTreeMap<String, String>,
    ) -> Result<()> {
        let (mut secret, mut data) = (json!({"metadata": pod_or_job["metadata"], "immutable": true}), data);
        data.insert("token".into(), self.token(run));
        if data.contains_key(".dockerconfigjson") {
            secret["type"] = "kubernetes.io/dockerconfigjson".into();
        }
        secret["stringData"] = json!(data);
        self.create::<Secret>(tenant, secret).await?;
        let created = match pod_or_job["spec"].get("template") {
            Some(_) => self.create::<Job>(tenant, pod_or_job).await,
            None => self.create::<Pod>(tenant, pod_or_job).await,
        };
        if created.is_err() {
            self.delete(&namespace(tenant), &name(run)).await?;
        }
        created
    }

    pub(crate) fn secret_for(&self, run: &Run) -> BTreeMap<String, String> {
        let mut data: BTreeMap<_, _> =
            run.variables.iter().map(|(name, value)| (variable_key(name), value.clone())).collect();
        data.extend([("passwd".into(), PASSWD.into()), ("group".into(), GROUP.into())]);
        if let Some(Image { reference, login: Some(login) }) = &run.image {
            let host = reference
                .split_once('/')
                .map(|(host, _)| host)
                .filter(|host| host.contains(['.', ':']) || *host == "localhost");
            let auths = json!({host.unwrap_or("docker.io"): {"auth": BASE64_STANDARD.encode(login.trim())}});
            data.insert(".dockerconfigjson".into(), json!({"auths": auths}).to_string());
        }
        data
    }

    pub(crate) fn claim(&self, disk: &Disk) -> Value {
        let (settings, size) = (&self.settings, json!({"requests": {"storage": disk.size_bytes.to_string()}}));
        let spec = json!({"accessModes": [settings.access_mode], "storageClassName": settings.storage_class, "resources": size});
        json!({"metadata": self.metadata(&claim_name(disk.id)), "spec": spec})
    }

    pub(crate) async fn prepare_namespace(&self, tenant: TenantId, quota: Limits) -> Result<()> {
        if self.prepared.lock().get(&tenant) == Some(&quota) {
            return Ok(());
        }
        let (name, mut metadata) = (namespace(tenant), self.metadata(&namespace(tenant)));
        metadata["labels"]["pod-security.kubernetes.io/enforce"] = "restricted".into();
        apply(Api::<Namespace>::all(self.client.clone()), json!({"metadata": metadata})).await?;
        let only = |spec: Value| json!({"metadata": self.metadata(ONLY), "spec": spec});
        tokio::try_join!(
            apply(
                self.api::<ServiceAccount>(&name),
                json!({"metadata": self.metadata(ONLY), "automountServiceAccountToken": false})
            ),
            apply(self.api::<NetworkPolicy>(&name), only(self.network_policy())),
            apply(self.api::<ResourceQuota>(&name), only(self.resource_quota(quota))),
            self.apply_local_queue(tenant),
        )?;
        self.prepared.lock().insert(tenant, quota);
        Ok(())
    }

    fn network_policy(&self) -> Value {
        let (reach, labelled) = (
            &self.settings.reach,
            |label: &str, value: &str| json!({"namespaceSelector": {"matchLabels": {label: value}}}),
        );
        let closed: Vec<_> =
            NOT_PUBLIC.iter().filter(|range| matches!(range, IpNet::V4(_))).map(ToString::to_string).collect();
        let public = reach.public.then(|| json!({"ipBlock": {"cidr": "0.0.0.0/0", "except": closed}}));
        let open: Vec<_> = reach
            .ranges
            .iter()
            .map(|range| json!({"ipBlock": {"cidr": range.trunc().to_string()}}))
            .chain(public)
            .collect();
        let dns = json!({"to": [labelled("kubernetes.io/metadata.name", "kube-system")], "ports": [{"port": 53, "protocol": "UDP"}, {"port": 53, "protocol": "TCP"}]});
        // A rule with no destinations would allow all.
        let egress = if open.is_empty() { json!([]) } else { json!([dns, {"to": open}]) };
        let gateway = self
            .settings
            .is_direct
            .then(|| json!({"from": [labelled("anser.dev/gateway", "true")], "ports": [{"port": PORT}]}));
        json!({"podSelector": {}, "policyTypes": ["Ingress", "Egress"], "ingress": Vec::from_iter(gateway), "egress": egress})
    }

    /// A second line of defence. Anser's own quotas are the exact ones, and leave out model workers' cores and memory.
    fn resource_quota(&self, limits: Limits) -> Value {
        let (pods, storage) =
            (limits.workloads.saturating_mul(MAX_NODES).saturating_add(OTHER_PODS), limits.disk_bytes.min(1 << 60) * 2);
        let counts = [("pods", pods.into()), ("persistentvolumeclaims", MAX_CLAIMS.into()), ("services", 0)];
        // Under HAMi each fraction counts as one.
        let gpus = limits.gpu_millis.filter(|_| self.settings.trusted_gpu_types.is_empty());
        let gpus = gpus.map(|millis| ("requests.nvidia.com/gpu", millis.div_ceil(1000)));
        let hard = counts.into_iter().chain([("requests.storage", storage)]).chain(gpus);
        json!({"hard": hard.map(|(name, most)| (name, most.to_string())).collect::<BTreeMap<_, _>>()})
    }
}

pub(crate) async fn apply<K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned>(
    api: Api<K>,
    mut object: Value,
) -> Result<()> {
    (object["apiVersion"], object["kind"]) = (K::api_version(&()).into(), K::kind(&()).into());
    let name = object["metadata"]["name"].as_str().unwrap_or_default();
    api.patch(name, &PatchParams::apply("anser").force(), &Patch::Apply(&object)).await.map(drop).map_err(unavailable)
}
