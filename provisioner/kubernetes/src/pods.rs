//! Pods, built from typed requests. Of a tenant's words they hold only the image's name, the command and the volumes' paths.

use anser_base::RunId;
use anser_keeper::{
    HOME, OUTPUT, USER_ID, WORK,
    pod::{GATE, STATE, TOKEN_VARIABLE, VOLUME},
};
use anser_provisioner::{
    Resources, Run, Worker,
    placement::{Placement, WHOLE},
};
use kube::runtime::reflector::ObjectRef;
use serde_json::{Value, json};

use crate::{
    Kubernetes,
    nodes::{self, HAMI_DEVICES, WHOLE_GPU},
    objects::{self, ONLY, ROLE, RUN},
};

/// A keeper's memory. It asks for next to nothing, as its pod's place was chosen without it.
const KEEPER_BYTES: u64 = 512 << 20;
/// A GPU's pod holds a version, the one that replaces it, and a trial.
const WORKERS_PER_GPU_POD: u64 = 3;

fn mount(volume: &str, within: &str, path: &str) -> Value {
    json!({"name": volume, "subPath": within, "mountPath": path})
}

/// For what is paid for by the call.
fn token_requests() -> Value {
    json!({"cpu": "10m", "memory": "64Mi"})
}

fn from_secret(run: RunId, variable: &str, key: &str) -> Value {
    json!({"name": variable, "valueFrom": {"secretKeyRef": {"name": objects::name(run), "key": key}}})
}

fn container(
    name: &str,
    image: &str,
    command: Value,
    mut variables: Vec<Value>,
    mounts: Vec<Value>,
    resources: Value,
    has_gpu: bool,
) -> Value {
    // An image could ask NVIDIA's runtime for every device.
    variables.extend((!has_gpu).then(|| json!({"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"})));
    let security =
        json!({"allowPrivilegeEscalation": false, "readOnlyRootFilesystem": true, "capabilities": {"drop": ["ALL"]}});
    json!({"name": name, "image": image, "command": command, "env": variables, "volumeMounts": mounts, "resources": resources, "securityContext": security})
}

impl Kubernetes {
    fn keeper(&self, run: RunId, mut mounts: Vec<Value>, resources: Value, has_gpu: bool) -> Value {
        mounts.push(json!({"name": "keeper", "mountPath": STATE}));
        let token = vec![from_secret(run, TOKEN_VARIABLE, "token")];
        container("keeper", &self.settings.image, json!(["anser", "keep", "pod"]), token, mounts, resources, has_gpu)
    }

    fn pod(
        &self,
        run: RunId,
        role: &str,
        containers: Vec<Value>,
        mut volumes: Vec<Value>,
        placement: &Placement,
    ) -> Value {
        let mut metadata = self.metadata(&objects::name(run));
        (metadata["labels"][RUN], metadata["labels"][ROLE]) = (run.to_string().into(), role.into());
        volumes.push(json!({"name": "keeper", "emptyDir": {}}));
        let mut spec = json!({
            "containers": containers,
            "volumes": volumes,
            "restartPolicy": "Never",
            "serviceAccountName": ONLY,
            "automountServiceAccountToken": false,
            "enableServiceLinks": false,
            "runtimeClassName": self.settings.runtime_class,
            // So that the keeper can signal the command. That has had its grace by the time the pod is deleted.
            "shareProcessNamespace": true,
            "terminationGracePeriodSeconds": 1,
            "securityContext": {
                "runAsNonRoot": true, "runAsUser": USER_ID, "runAsGroup": USER_ID, "fsGroup": USER_ID,
                "fsGroupChangePolicy": "OnRootMismatch", "seccompProfile": {"type": "RuntimeDefault"},
            },
        });
        if let Some(node) = self.nodes.get(&ObjectRef::new(&placement.machine)).filter(|_| !placement.gpus.is_empty()) {
            let chosen =
                json!({"matchFields": [{"key": "metadata.name", "operator": "In", "values": [placement.machine]}]});
            spec["affinity"] = json!({"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "preference": chosen}]}});
            spec["nodeSelector"] = nodes::type_label(&node).map(|(label, value)| json!({label: value})).into();
            spec["tolerations"] = json!([{"key": WHOLE_GPU, "operator": "Exists"}]);
        }
        json!({"metadata": metadata, "spec": spec})
    }

    fn limits(&self, resources: &Resources, placement: &Placement) -> Value {
        let mut limits =
            json!({"cpu": format!("{}m", resources.cpu_millis), "memory": resources.memory_bytes.to_string()});
        let Some(resource) = placement.gpus.first().map(|gpu| nodes::resource_of(gpu)) else { return limits };
        limits[resource] = placement.gpus.len().to_string().into();
        let node = self.nodes.get(&ObjectRef::new(&placement.machine));
        if resource == WHOLE_GPU
            && node.is_some_and(|node| kube::ResourceExt::annotations(&*node).contains_key(HAMI_DEVICES))
        {
            let percent = json!((resources.gpu_millis.min(WHOLE) / 10).max(1).to_string());
            (limits["nvidia.com/gpucores"], limits["nvidia.com/gpumem-percentage"]) = (percent.clone(), percent);
        }
        limits
    }

    pub(crate) fn pod_for(&self, run: &Run) -> Value {
        let small = json!({"requests": {"cpu": "0", "memory": "0"}, "limits": {"memory": KEEPER_BYTES.to_string()}});
        let claims = run.disks.iter().map(|disk| objects::claim_name(disk.id));
        let mut volumes: Vec<_> =
            claims.map(|claim| json!({"name": claim, "persistentVolumeClaim": {"claimName": claim}})).collect();
        let disk = |disk: &anser_provisioner::Disk, path: &str| json!({"name": objects::claim_name(disk.id), "subPath": "files", "mountPath": path, "readOnly": disk.is_read_only});
        let Some(kind) = run.kind else {
            let keeper = self.keeper(run.id, run.disks.iter().map(|it| disk(it, VOLUME)).collect(), small, false);
            return self.pod(run.id, "files", vec![keeper], volumes, &run.placement);
        };

        let mut mounts = vec![mount("scratch", "work", WORK), mount("scratch", "output", OUTPUT)];
        let mut keeper = self.keeper(run.id, mounts.clone(), small, false);
        keeper["lifecycle"] = json!({"postStart": {"exec": {"command": ["anser", "keep", "wait"]}}});
        mounts.extend([
            mount("scratch", "tmp", "/tmp"),
            mount("memory", "", "/dev/shm"),
            mount("keeper", GATE, "/anser/.gate"),
        ]);
        mounts.extend(["passwd", "group"].map(|file| mount("users", file, &format!("/etc/{file}"))));
        mounts.extend(run.disks.iter().all(|disk| disk.path != HOME).then(|| mount("scratch", "home", HOME)));
        mounts.extend(run.disks.iter().map(|it| disk(it, &it.path)));
        let users = ["passwd", "group"].map(|file| json!({"key": file, "path": file}));
        volumes.extend([
            json!({"name": "scratch", "emptyDir": {"sizeLimit": run.scratch_bytes.to_string()}}),
            json!({"name": "memory", "emptyDir": {"medium": "Memory"}}),
            json!({"name": "users", "secret": {"secretName": objects::name(run.id), "items": users}}),
        ]);

        // Kubernetes would expand `$(NAME)`.
        let command: Vec<_> = run.command.iter().map(|word| word.replace('$', "$$")).collect();
        let variables =
            run.variables.keys().map(|name| from_secret(run.id, name, &objects::variable_key(name))).collect();
        let (image, limits) = (
            run.image.as_ref().map_or(&self.settings.default_image, |it| &it.reference),
            self.limits(&run.resources, &run.placement),
        );
        let mut main = container(
            "main",
            image,
            json!(command),
            variables,
            mounts,
            json!({"limits": limits}),
            !run.placement.gpus.is_empty(),
        );
        if !run.command.is_empty() {
            main["workingDir"] = WORK.into();
        }
        if run.is_unreserved {
            main["resources"]["requests"] = token_requests();
        }
        if *image != self.settings.default_image {
            // Or a node would run its copy of another tenant's private image without asking for a login.
            main["imagePullPolicy"] = "Always".into();
        }
        let has_login = run.image.as_ref().is_some_and(|image| image.login.is_some());
        let mut pod = self.pod(run.id, &kind.to_string(), vec![keeper, main], volumes, &run.placement);
        if has_login {
            pod["spec"]["imagePullSecrets"] = json!([{"name": objects::name(run.id)}]);
        }
        pod
    }

    /// The keeper runs the workers as its children, and each limits its own memory.
    pub(crate) fn pod_for_worker(&self, id: RunId, worker: &Worker, placement: &Placement) -> Value {
        let (asked, has_gpu) = (&worker.resources, !placement.gpus.is_empty());
        let resources = if asked.is_empty() {
            json!({"requests": token_requests()})
        } else {
            let memory_bytes = asked.memory_bytes * if has_gpu { WORKERS_PER_GPU_POD } else { 1 } + KEEPER_BYTES;
            let requests = json!({"cpu": format!("{}m", asked.cpu_millis), "memory": asked.memory_bytes.to_string()});
            json!({"requests": requests, "limits": self.limits(&Resources { memory_bytes, ..asked.clone() }, placement)})
        };
        let keeper = self.keeper(id, Vec::new(), resources, has_gpu);
        let mut pod = self.pod(id, "worker", vec![keeper], Vec::new(), placement);
        pod["metadata"]["labels"][objects::GATEWAY] = self.settings.gateway.to_string().into();
        pod
    }
}
