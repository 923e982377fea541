//! Model workers take their GPUs from the same pool as jobs, but never wait in the queue.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anser_base::{ClaimId, Code, Name, Result, RunId, TenantId};
use anser_tenants::Member;

use crate::{
    Channel, Exit, Hardware, Isolation, NewProcess, Packages, Process, Provisioner, Resources, Worker, Workers,
    placement::{self, Holder, Placement, Pool, Tenure},
};

/// Everything that has a place. It is locked while a place is chosen, so none is given twice.
#[derive(Default)]
pub(crate) struct Holders {
    pub runs: Vec<Holder>,
    workers: HashMap<RunId, (ClaimId, Holder)>,
}

impl Holders {
    pub fn all(&self, except: Option<(ClaimId, &Placement)>) -> Vec<Holder> {
        self.runs.iter().chain(self.of_workers(except)).cloned().collect()
    }

    /// Those that share a claim and a GPU count once, at the largest of their shares.
    pub fn of_workers(&self, except: Option<(ClaimId, &Placement)>) -> impl Iterator<Item = &Holder> {
        let mut claims = HashMap::<_, &Holder>::new();
        for (claim, holder) in
            self.workers.values().filter(|(claim, holder)| except != Some((*claim, &holder.placement)))
        {
            let largest = claims.entry((claim, &holder.placement.machine, &holder.placement.gpus)).or_insert(holder);
            *largest = std::cmp::max_by_key(*largest, holder, |it| it.resources.gpu_millis);
        }
        claims.into_values()
    }
}

impl Provisioner {
    /// A worker's CPU and memory are set aside only if it has a VM. It shares that only along with a GPU.
    pub(crate) fn place_worker(
        &self,
        id: RunId,
        tenant: TenantId,
        claim: ClaimId,
        resources: &Resources,
    ) -> Result<Placement> {
        let resources = match resources.isolation {
            Isolation::Container => Resources { cpu_millis: 0, memory_bytes: 0, ..resources.clone() },
            Isolation::Vm => resources.clone(),
        };
        let claim = if resources.gpu_millis > 0 { claim } else { ClaimId(id.0) };
        self.check_possible(&resources)?;
        let (machines, trusted, mut holders) =
            (self.drivers.machines(), &self.settings.trusted_gpu_types, self.holders.lock());
        let claimed =
            holders.workers.values().find(|(other, _)| *other == claim).map(|(_, holder)| holder.placement.clone());
        let others = |placement| holders.all(Some((claim, placement)));
        let claimed =
            claimed.as_ref().filter(|&it| Pool::new(&machines, trusted, &others(it)).fits_at(tenant, &resources, it));
        let others = holders.all(claimed.map(|placement| (claim, placement)));

        let held = || others.iter().filter(|it| it.tenant == tenant).map(|it| it.resources.amounts());
        let used = [0, 1, 2].map(|index| held().map(|amounts| amounts[index]).sum());
        let quota = placement::quota_of(self.tenants.limits_of(tenant)?);
        if let Some(resource) = placement::over_quota(used, resources.amounts(), quota) {
            return Err(Code::QuotaExceeded.because(format!("this tenant holds its quota of {resource}")));
        }
        let busy = || {
            let lack = match &resources.gpu_type {
                Some(kind) => format!("no GPU of the type {kind} is free"),
                None => format!("no host has {resources} free"),
            };
            Code::Unavailable.because(lack).retry_after(Duration::from_secs(5))
        };
        let placement = claimed
            .cloned()
            .or_else(|| Pool::new(&machines, trusted, &others).place(tenant, &resources, None))
            .ok_or_else(busy)?;
        holders
            .workers
            .insert(id, (claim, Holder { tenant, resources, placement: placement.clone(), tenure: Tenure::Firm }));
        Ok(placement)
    }

    pub(crate) fn free_place(&self, worker: RunId) {
        if self.holders.lock().workers.remove(&worker).is_some() {
            self.wanted.notify_one();
        }
    }
}

/// Frees a worker's place when it is dropped. If a start or a stop is given up halfway, it also has the driver clear up.
struct Place<'a>(&'a Provisioner, RunId, Isolation);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Self(provisioner, id, isolation) = *self;
        if let (Ok(runtime), driver) = (tokio::runtime::Handle::try_current(), provisioner.drivers.of(isolation)) {
            runtime.spawn(async move { driver.stop_worker(id).await });
        }
        provisioner.free_place(id);
    }
}

#[async_trait::async_trait]
impl Workers for Provisioner {
    fn hardware(&self, isolation: Isolation) -> Hardware {
        self.drivers.of(isolation).hardware()
    }

    /// A worker in a container confines itself, and needs nothing of the sandbox.
    fn check_isolation(&self, isolation: Isolation) -> Result<()> {
        if isolation == Isolation::Vm { self.drivers.vms.check_usable() } else { Ok(()) }
    }

    async fn start(&self, worker: Worker) -> Result<Channel> {
        let isolation = worker.resources.isolation;
        let needs_place = worker.resources.gpu_millis > 0 || isolation == Isolation::Vm;
        let find_place = || self.place_worker(worker.id, worker.tenant, worker.claim, &worker.resources);
        let placement = needs_place.then(find_place).transpose()?.unwrap_or_default();
        let (place, quota) = (Place(self, worker.id, isolation), self.tenants.limits_of(worker.tenant)?);
        let channel = self.drivers.of(isolation).start_worker(worker, &placement, quota).await?;
        std::mem::forget(place);
        Ok(channel)
    }

    async fn stop(&self, id: RunId) -> Option<Exit> {
        let isolation = self.holders.lock().workers.get(&id).map(|(_, holder)| holder.resources.isolation);
        let place = Place(self, id, isolation.unwrap_or_default());
        self.drivers.of(place.2).stop_worker(id).await
    }

    async fn install(&self, by: &Member, packages: &Packages) -> Result<()> {
        self.ensure_environment(by, packages).await
    }

    async fn is_installed(&self, tenant: TenantId, environment: &Name) -> Result<bool> {
        self.is_built(tenant, environment).await
    }

    async fn start_process(self: Arc<Self>, new: NewProcess) -> Result<Process> {
        Process::start(self, new).await
    }
}
