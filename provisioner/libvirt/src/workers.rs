//! Model workers in runners. A GPU is in one VM, so workers that share a claim on one share a runner.

use std::time::Duration;

use anser_base::{ClaimId, Code, HostId, Result, RunId};
use anser_host_protocol::State;
use anser_keeper::Request;
use anser_provisioner::{Channel, Exit, Resources, Worker, keeper_error, placement::Placement, remote_worker};

use crate::{Libvirt, runners::Runner};

const STOPS_WITHIN: Duration = Duration::from_secs(10);

pub struct Lodger {
    pub runner: RunId,
    share: (ClaimId, Placement),
    size: Resources,
    supplier: Option<remote_worker::Supplier>,
}

impl Libvirt {
    pub(crate) fn is_for_workers(&self, runner: RunId) -> bool {
        self.lodgers.lock().values().any(|lodger| lodger.runner == runner)
    }

    /// If it fails, [`Self::evict`] clears up.
    pub(crate) async fn lodge(&self, worker: Worker, placement: &Placement) -> Result<Channel> {
        let (share, has_gpu) = ((worker.claim, placement.clone()), worker.resources.gpu_millis > 0);
        let id = {
            let mut lodgers = self.lodgers.lock();
            let has_ended =
                |runner| matches!(self.sightings.lock().state(runner), Some(State::PoweredOff | State::Lost));
            let fellow = lodgers.values().find(|it| has_gpu && it.share == share && !has_ended(it.runner));
            if fellow.is_some_and(|fellow| fellow.size != worker.resources) {
                let why = "a VM that holds a GPU cannot change its size; delete the endpoint, and deploy it anew";
                return Err(Code::InvalidRequest.because(why));
            }
            let runner = fellow.map_or(worker.id, |fellow| fellow.runner);
            lodgers.insert(worker.id, Lodger { runner, share, size: worker.resources.clone(), supplier: None });
            runner
        };
        let (tenant, resources) = (worker.tenant, &worker.resources);
        let runner = Runner { id, tenant, resources, placement, disks: Vec::new(), is_for_workers: true };
        self.boot_runner(runner).await.map_err(|error| Code::Unavailable.because(error.message))?;
        let (channel, supplier) = remote_worker::start(&worker, |request| self.ask_keeper(id, request)).await?;
        self.lodgers.lock().entry(worker.id).and_modify(|lodger| lodger.supplier = Some(supplier));
        Ok(channel)
    }

    pub(crate) async fn evict(&self, worker: RunId) -> Option<Exit> {
        let runner = self.lodgers.lock().get(&worker)?.runner;
        let stop = async {
            self.ask_keeper(runner, Request::StopWorker(worker.to_string())).await?.answer().await.map_err(keeper_error)
        };
        let exit = tokio::time::timeout(STOPS_WITHIN, stop).await.ok().and_then(Result::ok);
        self.lodgers.lock().remove(&worker)?;
        if !self.is_for_workers(runner) {
            // If this fails, the reconciler takes it for an orphan. Its host gives its GPU to nobody meanwhile.
            let _ = self.remove_guest(runner).await;
        }
        exit
    }

    /// Their runners become orphans. Serving finds its workers gone, and starts others elsewhere.
    pub(crate) fn evict_from(&self, host: HostId) {
        self.lodgers.lock().retain(|_, lodger| lodger.share.1.machine != host.to_string());
        self.changed.notify_one();
    }
}
