//! Runs workloads on a Kubernetes cluster, in a namespace for each tenant.
//!
//! What it reports comes from watches on nodes, and on the pods and Jobs that carry this installation's label.

mod groups;
mod nodes;
mod objects;
mod pods;
pub mod probe;
mod status;
mod workers;

use std::{
    collections::{HashMap, HashSet},
    fmt::Debug,
    sync::Arc,
    time::Duration,
};

use anser_base::{Code, Error, GatewayId, Keyring, Name, Result, RunId, Sha256, TenantId, VolumeId};
use anser_keeper::{Greeting, PORT, Request};
use anser_outbound::Reach;
use anser_provisioner::{
    Cause, Channel, Driver, Exit, Finish, Hardware, Kind, MAX_NODES, Machine, Phase, Run, Worker, keeper_error,
    node_id, placement::Placement,
};
use anser_tenants::Limits;
use futures_util::StreamExt;
use k8s_openapi::api::{
    batch::v1::Job,
    core::v1::{Namespace, Node, PersistentVolumeClaim, Pod, Secret},
    networking::v1::NetworkPolicy,
};
use kube::{
    Api, Client, Resource, ResourceExt,
    api::{DeleteParams, ListParams, LogParams},
    runtime::{
        WatchStreamExt,
        reflector::{self, ObjectRef, Store},
        watcher,
    },
};
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use tokio::{io::AsyncRead, net::TcpStream, sync::watch};
use tokio_util::{compat::FuturesAsyncReadCompatExt, task::AbortOnDropHandle};

use self::objects::{GATEWAY, INSTALLATION, ROLE, RUN};

/// How long a keeper may take to answer, from when its pod is asked for.
const START_TIMEOUT: Duration = Duration::from_mins(5);
const REMOVE_TIMEOUT: Duration = Duration::from_mins(1);
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Clone)]
pub struct Settings {
    pub gateway: GatewayId,
    /// Has `anser`, for keepers and model workers.
    pub image: String,
    pub default_image: String,
    pub storage_class: Option<String>,
    pub access_mode: String,
    pub runtime_class: Option<String>,
    /// Kueue's, through which every Job then goes.
    pub cluster_queue: Option<String>,
    /// Whether pods' addresses can be reached from here.
    pub is_direct: bool,
    pub reach: Reach,
    pub trusted_gpu_types: Vec<Name>,
}

pub struct Kubernetes {
    client: Client,
    settings: Settings,
    /// Tells this installation's objects from those of another in the same cluster.
    installation: String,
    token_key: Vec<u8>,
    pods: Store<Pod>,
    jobs: Store<Job>,
    nodes: Store<Node>,
    /// The kinds whose watch is broken just now.
    broken: Arc<Mutex<HashSet<String>>>,
    changes: watch::Sender<()>,
    unseen_changes: tokio::sync::Mutex<watch::Receiver<()>>,
    /// The quota with which each tenant's namespace was last set up.
    prepared: Mutex<HashMap<TenantId, Limits>>,
    workers: workers::Registry,
    _watches: Vec<AbortOnDropHandle<()>>,
}

fn unavailable(error: kube::Error) -> Error {
    match error {
        kube::Error::Api(status) if status.code == 422 => {
            Error::internal(format_args!("the cluster refuses an object: {}", status.message))
        }
        error => Error::unavailable("the cluster", error),
    }
}

/// For a call that has nothing to do if the answer has this status.
fn unless<T>(code: u16, outcome: kube::Result<T>) -> Result<()> {
    match outcome {
        Err(kube::Error::Api(status)) if status.code == code => Ok(()),
        outcome => outcome.map(drop).map_err(unavailable),
    }
}

fn run_of(object: &impl Resource) -> Option<RunId> {
    object.labels().get(RUN)?.parse().ok()
}

/// The pods of a distributed job have one label, and each its index.
fn node_of(pod: &Pod) -> Option<RunId> {
    let rank = pod.annotations().get(groups::INDEX).map_or(Some(0), |index| index.parse().ok())?;
    Some(node_id(run_of(pod)?, rank))
}

impl Kubernetes {
    /// Connects as `KUBECONFIG` or the service account says.
    pub async fn open(settings: Settings, keyring: &Keyring) -> Result<Self> {
        let cannot = |why: String| Code::Unavailable.because(format!("cannot use the cluster: {why}"));
        let client = Client::try_default().await.map_err(|error| cannot(error.to_string()))?;
        let installation = hex::encode(&keyring.identity("the label on the cluster")[..10]);
        let ours = format!("{INSTALLATION}={installation}");
        let first_call = Api::<Pod>::all(client.clone()).list_metadata(&ListParams::default().labels(&ours)).await;
        first_call.map_err(|error| cannot(error.to_string()))?;

        let ((changes, unseen), broken, mut watches) = (watch::channel(()), Arc::default(), Vec::new());
        let (pods, jobs) = (
            follow(&client, &ours, &changes, &broken, &mut watches),
            follow(&client, &ours, &changes, &broken, &mut watches),
        );
        let nodes = follow(&client, "", &changes, &broken, &mut watches);
        let ready =
            async { tokio::try_join!(pods.wait_until_ready(), jobs.wait_until_ready(), nodes.wait_until_ready()) };
        let _ = tokio::time::timeout(3 * CALL_TIMEOUT, ready)
            .await
            .map_err(|_| cannot("its pods, Jobs and nodes cannot be listed".into()))?;
        let (token_key, prepared, workers) =
            (keyring.identity("keepers' tokens"), Mutex::default(), Default::default());
        let unseen_changes = unseen.into();
        let cluster = Self {
            client,
            settings,
            installation,
            token_key,
            pods,
            jobs,
            nodes,
            broken,
            changes,
            unseen_changes,
            prepared,
            workers,
            _watches: watches,
        };
        // The workers of its last run have ended with it.
        cluster.remove_workers(|gateway| gateway == cluster.settings.gateway).await?;
        Ok(cluster)
    }

    async fn remove_workers(&self, is_gone: impl Fn(GatewayId) -> bool) -> Result<()> {
        for pod in self.pods.state() {
            if pod.labels().get(GATEWAY).and_then(|id| id.parse().ok()).is_some_and(&is_gone) {
                self.delete(&pod.namespace().unwrap_or_default(), &pod.name_any()).await?;
            }
        }
        Ok(())
    }

    /// Opens the keepers of one run's nodes, and nothing else.
    fn token(&self, run: RunId) -> String {
        hex::encode(Sha256::of(&[&self.token_key, run.0.as_bytes()]))
    }

    fn api<K: Resource<DynamicType = (), Scope = k8s_openapi::NamespaceResourceScope>>(
        &self,
        namespace: &str,
    ) -> Api<K> {
        Api::namespaced(self.client.clone(), namespace)
    }

    fn pod_of(&self, run: RunId) -> Result<Arc<Pod>> {
        self.pods
            .find(|pod| node_of(pod) == Some(run))
            .ok_or_else(|| Code::Unavailable.because("the workload has no pod"))
    }

    /// Whether its node does not answer.
    fn is_stranded(&self, pod: &Pod) -> bool {
        let node = pod.spec.as_ref().and_then(|spec| spec.node_name.as_deref());
        node.is_some_and(|name| !self.nodes.get(&ObjectRef::new(name)).is_some_and(|node| nodes::is_ready(&node)))
    }

    async fn connect(&self, run: RunId, request: Request) -> Result<Channel> {
        let pod = self.pod_of(run)?;
        let dial = async {
            // A pod shows no address while its keeper holds the command back.
            let mut channel = match pod
                .status
                .as_ref()
                .and_then(|status| status.pod_ip.as_deref())
                .filter(|_| self.settings.is_direct)
            {
                Some(address) => TcpStream::connect((address, PORT))
                    .await
                    .and_then(|stream| stream.set_nodelay(true).map(|()| Channel::over(stream)))?,
                None => {
                    let pods = self.api::<Pod>(&pod.namespace().unwrap_or_default());
                    let mut forward = pods
                        .portforward(&pod.name_any(), &[PORT])
                        .await
                        .map_err(|_| std::io::ErrorKind::ConnectionRefused)?;
                    Channel::over(forward.take_stream(PORT).ok_or(std::io::ErrorKind::NotConnected)?)
                }
            };
            channel.send(&Greeting { token: self.token(run_of(&*pod).unwrap_or(run)), request }).await.map(|()| channel)
        };
        tokio::time::timeout(CALL_TIMEOUT, dial).await.unwrap_or_else(|late| Err(late.into())).map_err(keeper_error)
    }

    /// No watch tells when a keeper listens, as the kubelet is silent while its hook runs.
    async fn await_keeper(&self, run: RunId) -> Result<()> {
        let (began, mut changes) = (tokio::time::Instant::now(), self.changes.subscribe());
        while began.elapsed() < START_TIMEOUT {
            match self.pod_of(run).ok().filter(|pod| pod.spec.as_ref().is_some_and(|spec| spec.node_name.is_some())) {
                Some(pod) if matches!(status::phase(&pod), Phase::Ended(_)) => {
                    return Err(Code::WorkerFailed.because(status::trouble(&pod)));
                }
                Some(_) => {
                    let ping =
                        async { self.connect(run, Request::Ping).await?.answer::<()>().await.map_err(keeper_error) };
                    if let Ok(Ok(())) = tokio::time::timeout(CALL_TIMEOUT, ping).await {
                        return Ok(());
                    }
                    tokio::time::sleep((began.elapsed() / 20).max(Duration::from_millis(40))).await;
                }
                None => drop(tokio::time::timeout(CALL_TIMEOUT, changes.changed()).await),
            }
        }
        let why = self.pod_of(run).map_or_else(|error| error.message, |pod| status::trouble(&pod));
        Err(Code::Unavailable.because(format!("its pod has not started: {why}")))
    }

    async fn delete(&self, namespace: &str, name: &str) -> Result<()> {
        unless(404, self.api::<Job>(namespace).delete(name, &DeleteParams::background()).await)?;
        unless(404, self.api::<Pod>(namespace).delete(name, &DeleteParams::default()).await)?;
        unless(404, self.api::<Secret>(namespace).delete(name, &DeleteParams::default()).await)
    }
}

/// Keeps a copy of the objects of one kind that have `labels`.
fn follow<K>(
    client: &Client,
    labels: &str,
    changes: &watch::Sender<()>,
    broken: &Arc<Mutex<HashSet<String>>>,
    watches: &mut Vec<AbortOnDropHandle<()>>,
) -> Store<K>
where
    K: Resource<DynamicType = ()> + Clone + Debug + DeserializeOwned + Send + Sync + 'static,
{
    let ((store, writer), changes, broken, kind) =
        (reflector::store(), changes.clone(), Arc::clone(broken), K::kind(&()).into_owned());
    let events = watcher(Api::<K>::all(client.clone()), watcher::Config::default().labels(labels)).default_backoff();
    let mut events = events.modify(|object| object.managed_fields_mut().clear()).reflect(writer).boxed();
    watches.push(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            // A watch that has mended says nothing until something changes, and one that has not fails again.
            match tokio::time::timeout(Duration::from_secs(45), events.next()).await {
                Ok(Some(Err(error))) if broken.lock().insert(kind.clone()) => {
                    tracing::warn!("the watch on each {kind} has broken: {error}")
                }
                Ok(Some(Err(_) | Ok(watcher::Event::Init | watcher::Event::InitApply(_)))) => {}
                Ok(None) => return,
                _ => drop(broken.lock().remove(&kind)),
            }
            changes.send_replace(());
        }
    })));
    store
}

#[async_trait::async_trait]
impl Driver for Kubernetes {
    fn hardware(&self) -> Hardware {
        let kinds: std::collections::BTreeSet<_> =
            self.machines().into_iter().flat_map(|it| it.gpus).map(|gpu| gpu.kind).collect();
        Hardware { processor: "the cluster's CPU".into(), gpu_types: kinds.into_iter().collect(), is_remote: true }
    }

    fn machines(&self) -> Vec<Machine> {
        let nodes = self.nodes.state();
        let mut machines: Vec<_> =
            nodes.iter().filter_map(|node| nodes::machine(node, &self.settings.trusted_gpu_types)).collect();
        machines.sort_by(|a, b| a.name.cmp(&b.name));
        machines
    }

    fn check_usable(&self) -> Result<()> {
        Ok(())
    }

    fn shares_volumes(&self) -> bool {
        self.settings.access_mode == "ReadWriteMany"
    }

    fn observe(&self) -> Option<HashMap<RunId, Phase>> {
        let of_job = |job: Arc<Job>| {
            let (spec, status) = (job.spec.as_ref(), job.status.as_ref());
            let phase = if status.is_some_and(|status| status.failed > Some(0) || status.succeeded > Some(0)) {
                Phase::Ended(Finish::unstarted(Cause::Lost, ""))
            } else if spec.is_some_and(|spec| spec.suspend == Some(true)) {
                Phase::Waiting("waiting in the cluster's queue".into())
            } else {
                // Its pod is about to come, or has just gone.
                Phase::Waiting("waiting for its pod".into())
            };
            let (run, nodes) = (run_of(&*job), spec.and_then(|spec| spec.completions).unwrap_or(1).cast_unsigned());
            (0..nodes.min(MAX_NODES)).filter_map(move |rank| Some((node_id(run?, rank), phase.clone())))
        };
        let of_pod = |pod: Arc<Pod>| {
            let phase = match status::phase(&pod) {
                phase if matches!(phase, Phase::Ended(_)) || !self.is_stranded(&pod) => phase,
                // Kubernetes gives a silent node some minutes before it does this.
                _ if pod.metadata.deletion_timestamp.is_some() => Phase::Ended(Finish::unstarted(Cause::Lost, "")),
                _ => Phase::Unknown,
            };
            (pod.labels().get(ROLE)? != "worker").then_some((node_of(&pod)?, phase))
        };
        let (jobs, pods) =
            (self.jobs.state().into_iter().flat_map(of_job), self.pods.state().into_iter().filter_map(of_pod));
        self.broken.lock().is_empty().then(|| jobs.chain(pods).collect())
    }

    async fn changed(&self) {
        let _ = self.unseen_changes.lock().await.changed().await;
    }

    async fn start(&self, run: &Run) -> Result<()> {
        self.prepare_namespace(run.tenant, run.quota).await?;
        for disk in &run.disks {
            self.create::<PersistentVolumeClaim>(run.tenant, self.claim(disk)).await?;
        }
        let mut pod = self.pod_for(run);
        run.group.iter().for_each(|group| groups::enlist(&mut pod, run, group));
        let object = if matches!(run.kind, Some(Kind::Job | Kind::Build)) { self.job_for(run, &pod) } else { pod };
        self.create_with_secret(run.tenant, run.id, object, self.secret_for(run)).await?;
        match &run.group {
            Some(group) => self.introduce(run.tenant, run.id, group.size()).await,
            None => self.await_keeper(run.id).await,
        }
    }

    async fn open(&self, run: RunId, request: Request) -> Result<Channel> {
        self.connect(run, request).await
    }

    async fn log(&self, run: RunId, skip: u64) -> Result<Box<dyn AsyncRead + Send + Unpin>> {
        let (pod, all) =
            (self.pod_of(run)?, LogParams { container: Some("main".into()), follow: true, ..LogParams::default() });
        let log = self
            .api::<Pod>(&pod.namespace().unwrap_or_default())
            .log_stream(&pod.name_any(), &all)
            .await
            .map_err(unavailable)?;
        let mut log = Box::pin(log.compat());
        tokio::io::copy(&mut tokio::io::AsyncReadExt::take(&mut log, skip), &mut tokio::io::sink())
            .await
            .map_err(keeper_error)?;
        Ok(Box::new(log))
    }

    async fn remove(&self, run: RunId) -> Result<()> {
        let (name, mut changes) = (objects::name(run), self.changes.subscribe());
        let job = || self.jobs.find(|job| job.metadata.name.as_ref() == Some(&name));
        if let Some(namespace) = job().and_then(|job| job.namespace()).or_else(|| self.pod_of(run).ok()?.namespace()) {
            if job().is_some_and(|job| job.spec.as_ref().is_some_and(|spec| spec.backoff_limit_per_index.is_some())) {
                unless(404, self.api::<NetworkPolicy>(&namespace).delete(&name, &DeleteParams::default()).await)?;
            }
            self.delete(&namespace, &name).await?;
        }
        if let Ok(pod) = self.pod_of(run) {
            // A silent node would never confirm it.
            let how = DeleteParams { grace_period_seconds: self.is_stranded(&pod).then_some(0), ..Default::default() };
            unless(404, self.api::<Pod>(&pod.namespace().unwrap_or_default()).delete(&pod.name_any(), &how).await)?;
        }
        let gone = async {
            while job().is_some() || self.pod_of(run).is_ok() {
                // Its keeper's hook would hold the kubelet up, and may not have started yet.
                if self.pod_of(run).is_ok_and(|pod| matches!(status::phase(&pod), Phase::Waiting(_)))
                    && let Ok(mut keeper) = self.connect(run, Request::Quit).await
                {
                    let _closed = tokio::time::timeout(CALL_TIMEOUT, keeper.answer::<()>()).await;
                }
                let _ = tokio::time::timeout(Duration::from_millis(500), changes.changed()).await;
            }
        };
        tokio::time::timeout(REMOVE_TIMEOUT, gone)
            .await
            .map_err(|_| Error::unavailable("the removal of a pod", format_args!("{name} is still there")))
    }

    async fn remove_volume(&self, tenant: TenantId, volume: VolumeId, _: Option<&str>) -> Result<()> {
        let claims = self.api::<PersistentVolumeClaim>(&objects::namespace(tenant));
        unless(404, claims.delete(&objects::claim_name(volume), &DeleteParams::default()).await)
    }

    async fn start_worker(&self, worker: Worker, placement: &Placement, quota: Limits) -> Result<Channel> {
        self.prepare_namespace(worker.tenant, quota).await?;
        self.start_worker_in_pod(worker, placement).await
    }

    async fn stop_worker(&self, id: RunId) -> Option<Exit> {
        self.stop_worker_in_pod(id).await
    }

    async fn lead(&self) -> Result<()> {
        // Other leaders may have set other quotas since.
        self.prepared.lock().clear();
        Ok(())
    }

    async fn remove_stray_workers(&self, gateways: &[GatewayId]) -> Result<()> {
        self.remove_workers(|gateway| gateway != self.settings.gateway && !gateways.contains(&gateway)).await
    }

    /// Secrets are never listed, as the right to do that is the right to read all of the cluster's.
    async fn remove_half_started(&self, tenant: TenantId, run: RunId) -> Result<()> {
        let secrets = self.api::<Secret>(&objects::namespace(tenant));
        unless(404, secrets.delete(&objects::name(run), &DeleteParams::default()).await)
    }

    async fn remove_tenant(&self, tenant: TenantId) -> Result<()> {
        let namespaces = Api::<Namespace>::all(self.client.clone());
        unless(404, namespaces.delete(&objects::namespace(tenant), &DeleteParams::default()).await)
    }
}
