//! Model workers in pods. A device plugin gives a GPU to one container, so workers that share a claim on one share a pod.

use std::collections::HashMap;

use anser_base::{ClaimId, Result, RunId, TenantId};
use anser_keeper::Request;
use anser_provisioner::{Channel, Driver, Exit, Resources, Worker, keeper_error, placement::Placement, remote_worker};
use parking_lot::Mutex;

use crate::{CALL_TIMEOUT, Kubernetes, objects};

pub type Registry = Mutex<HashMap<RunId, Lodger>>;

pub struct Lodger {
    pod: RunId,
    tenant: TenantId,
    share: (ClaimId, Resources),
    supplier: Option<remote_worker::Supplier>,
}

impl Kubernetes {
    pub(crate) async fn start_worker_in_pod(&self, worker: Worker, placement: &Placement) -> Result<Channel> {
        let (id, tenant, share) = (worker.id, worker.tenant, (worker.claim, worker.resources.clone()));
        let pod = {
            let mut lodgers = self.workers.lock();
            let is_alive = |pod| {
                self.pod_of(pod)
                    .is_ok_and(|pod| !matches!(crate::status::phase(&pod), anser_provisioner::Phase::Ended(_)))
            };
            let fellow = lodgers.values().find(|it| share.1.gpu_millis > 0 && it.share == share && is_alive(it.pod));
            let pod = fellow.map_or(id, |fellow| fellow.pod);
            lodgers.insert(id, Lodger { pod, tenant, share, supplier: None });
            pod
        };
        let start = async {
            self.create_with_secret(tenant, pod, self.pod_for_worker(pod, &worker, placement), Default::default())
                .await?;
            self.await_keeper(pod).await?;
            let (channel, supplier) = remote_worker::start(&worker, |request| self.connect(pod, request)).await?;
            self.workers.lock().entry(id).and_modify(|lodger| lodger.supplier = Some(supplier));
            Ok(channel)
        };
        let started = start.await;
        if started.is_err() {
            self.stop_worker_in_pod(id).await;
        }
        started
    }

    pub(crate) async fn stop_worker_in_pod(&self, id: RunId) -> Option<Exit> {
        let pod = self.workers.lock().get(&id)?.pod;
        let stop = async {
            self.connect(pod, Request::StopWorker(id.to_string())).await?.answer().await.map_err(keeper_error)
        };
        let exit = tokio::time::timeout(CALL_TIMEOUT, stop).await.ok().and_then(Result::ok);
        let Lodger { tenant, share: (_, resources), .. } = self.workers.lock().remove(&id)?;
        if self.workers.lock().values().all(|lodger| lodger.pod != pod) {
            // A failure is in the log, and the next start of the gateway removes the pod.
            let deleted = self.delete(&objects::namespace(tenant), &objects::name(pod)).await;
            // Its GPU is not free until it has gone.
            if deleted.is_ok() && resources.gpu_millis > 0 {
                let _ = self.remove(pod).await;
            }
        }
        exit
    }
}
