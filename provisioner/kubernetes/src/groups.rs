//! A distributed job: an Indexed Job whose pods reach each other, and find each other in `/etc/hosts`.
//!
//! That file needs neither a Service nor the cluster's DNS, and is whole before any command starts.

use std::net::IpAddr;

use anser_base::{Result, RunId, TenantId};
use anser_keeper::{
    Request,
    pod::{ADDRESS_VARIABLE, HOSTS},
};
use anser_provisioner::{Group, Run, keeper_error, node_id, node_name};
use futures_util::future::try_join_all;
use k8s_openapi::api::networking::v1::NetworkPolicy;
use kube::{
    Api,
    api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams},
};
use serde_json::{Value, json};

use crate::{
    Kubernetes,
    objects::{self, ONLY, RUN},
    unavailable,
};

pub const INDEX: &str = "batch.kubernetes.io/job-completion-index";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";
const QUEUE: &str = "kueue.x-k8s.io/queue-name";

fn from_field(variable: &str, path: &str) -> Value {
    json!({"name": variable, "valueFrom": {"fieldRef": {"fieldPath": path}}})
}

fn extend(list: &mut Value, more: impl IntoIterator<Item = Value>) {
    if let Some(list) = list.as_array_mut() {
        list.extend(more);
    }
}

/// Makes a job's pod the template for all of its nodes.
pub fn enlist(pod: &mut Value, run: &Run, group: &Group) {
    let spec = &mut pod["spec"];
    extend(&mut spec["containers"][0]["env"], [from_field(ADDRESS_VARIABLE, "status.podIP")]);
    let main = &mut spec["containers"][1];
    extend(&mut main["env"], [from_field("ANSER_RANK", &format!("metadata.annotations['{INDEX}']"))]);
    let variables = group.variables("$(ANSER_RANK)", run);
    extend(&mut main["env"], variables.into_iter().map(|(name, value)| json!({"name": name, "value": value})));
    let hosts = json!({"name": "keeper", "subPath": HOSTS, "mountPath": "/etc/hosts", "readOnly": true});
    extend(&mut main["volumeMounts"], [hosts]);
    group.devices.iter().for_each(|device| main["resources"]["limits"][device] = "1".into());

    // Only preferred, as the scheduler knows of others' pods, and of where a volume can be.
    let machines: std::collections::BTreeSet<_> = group.placements.iter().map(|it| &it.machine).collect();
    let named = |machine| json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [machine]}]});
    let chosen: Vec<_> = machines.into_iter().map(|it| json!({"weight": 100, "preference": named(it)})).collect();
    let beside =
        json!({"labelSelector": {"matchLabels": {RUN: run.id.to_string()}}, "topologyKey": "kubernetes.io/hostname"});
    let peers = match group.is_together {
        true => json!({"requiredDuringSchedulingIgnoredDuringExecution": [beside]}),
        false => json!({PREFERRED: [{"weight": 100, "podAffinityTerm": beside}]}),
    };
    spec["affinity"] = json!({"nodeAffinity": {PREFERRED: chosen}, "podAffinity": peers});
}

impl Kubernetes {
    /// Anser does the retrying, as it does the billing.
    pub(crate) fn job_for(&self, run: &Run, pod: &Value) -> Value {
        let template = json!({"metadata": {"labels": pod["metadata"]["labels"]}, "spec": pod["spec"]});
        let mut job =
            json!({"metadata": pod["metadata"], "spec": {"podReplacementPolicy": "Failed", "template": template}});
        match &run.group {
            None => job["spec"]["backoffLimit"] = 0.into(),
            Some(group) => {
                // With a limit for the whole Job, the other pods would be deleted before their logs were taken.
                job["spec"]["backoffLimitPerIndex"] = 0.into();
                job["spec"]["completionMode"] = "Indexed".into();
                (job["spec"]["completions"], job["spec"]["parallelism"]) = (group.size().into(), group.size().into());
            }
        }
        if self.settings.cluster_queue.is_some() {
            (job["metadata"]["labels"][QUEUE], job["spec"]["suspend"]) = (ONLY.into(), true.into());
        }
        job
    }

    /// The tenant's way into Kueue's queue, if the operator has one.
    pub(crate) async fn apply_local_queue(&self, tenant: TenantId) -> Result<()> {
        let Some(queue) = &self.settings.cluster_queue else { return Ok(()) };
        let kind = ApiResource::from_gvk(&GroupVersionKind::gvk("kueue.x-k8s.io", "v1beta2", "LocalQueue"));
        let object = json!({
            "apiVersion": kind.api_version, "kind": kind.kind, "metadata": self.metadata(ONLY), "spec": {"clusterQueue": queue},
        });
        let queues = Api::<DynamicObject>::namespaced_with(self.client.clone(), &objects::namespace(tenant), &kind);
        queues
            .patch(ONLY, &PatchParams::apply("anser").force(), &Patch::Apply(&object))
            .await
            .map(drop)
            .map_err(unavailable)
    }

    /// Returns once each node's keeper waits, and knows where the others are.
    pub(crate) async fn introduce(&self, tenant: TenantId, run: RunId, size: u32) -> Result<()> {
        let ours = json!({"matchLabels": {RUN: run.to_string()}});
        let (peers, metadata) = (json!([{"podSelector": ours}]), self.metadata(&objects::name(run)));
        let rules = json!({
            "podSelector": ours, "policyTypes": ["Ingress", "Egress"], "ingress": [{"from": peers}], "egress": [{"to": peers}],
        });
        self.create::<NetworkPolicy>(tenant, json!({"metadata": metadata, "spec": rules})).await?;

        let line = async |rank| {
            self.await_keeper(node_id(run, rank)).await?;
            let mut keeper = self.connect(node_id(run, rank), Request::Address).await?;
            let address: IpAddr = keeper.answer().await.map_err(keeper_error)?;
            // The second is the pod's own host name, which Gloo looks up.
            Result::<_>::Ok(format!("{address} {} {}-{rank}\n", node_name(rank), objects::name(run)))
        };
        let hosts =
            format!("127.0.0.1 localhost\n::1 localhost\n{}", try_join_all((0..size).map(line)).await?.concat());
        let tell = async |rank| {
            let mut keeper = self.connect(node_id(run, rank), Request::Hosts(hosts.clone())).await?;
            keeper.answer::<()>().await.map_err(keeper_error)
        };
        try_join_all((0..size).map(tell)).await.map(drop)
    }
}
