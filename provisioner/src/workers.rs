//! Model workers take their GPUs from the same pool as jobs, but never wait in the queue.

use std::{collections::HashMap, sync::Arc, time::Duration};

use anser_base::{ClaimId, Code, Result, RunId};

use crate::{
    Channel, Exit, Hardware, Provisioner, Resources, Worker, Workers,
    placement::{self, Holder, Placement, Pool, Tenure},
};

/// Everything that has a place. It is locked while a place is chosen, so none is given twice.
#[derive(Default)]
pub(crate) struct Holders {
    pub runs: Vec<Holder>,
    workers: HashMap<RunId, (ClaimId, Holder)>,
}

impl Holders {
    /// Workers that share a claim and a GPU count once, at the largest of their shares.
    pub fn all(&self, except: Option<(ClaimId, &Placement)>) -> Vec<Holder> {
        let mut claims = HashMap::<_, &Holder>::new();
        for (claim, holder) in
            self.workers.values().filter(|(claim, holder)| except != Some((*claim, &holder.placement)))
        {
            let largest = claims.entry((claim, &holder.placement.machine, &holder.placement.gpus)).or_insert(holder);
            *largest = std::cmp::max_by_key(*largest, holder, |it| it.resources.gpu_millis);
        }
        self.runs.iter().chain(claims.into_values()).cloned().collect()
    }
}

impl Provisioner {
    /// A worker's CPU and memory are not set aside.
    fn place_worker(&self, &Worker { id, tenant, claim, ref resources, .. }: &Worker) -> Result<Placement> {
        let resources = Resources { cpu_millis: 0, memory_bytes: 0, ..resources.clone() };
        self.check_possible(&resources)?;
        let (machines, trusted, mut holders) =
            (self.driver.machines(), &self.settings.trusted_gpu_types, self.holders.lock());
        let claimed =
            holders.workers.values().find(|(other, _)| *other == claim).map(|(_, holder)| holder.placement.clone());
        let others = |placement| holders.all(Some((claim, placement)));
        let claimed =
            claimed.as_ref().filter(|&it| Pool::new(&machines, trusted, &others(it)).fits_at(tenant, &resources, it));
        let others = holders.all(claimed.map(|placement| (claim, placement)));

        let used = others.iter().filter(|it| it.tenant == tenant).map(|it| u64::from(it.resources.gpu_millis)).sum();
        if placement::over_quota(
            [0, 0, used],
            resources.amounts(),
            placement::quota_of(self.tenants.limits_of(tenant)?),
        )
        .is_some()
        {
            return Err(Code::QuotaExceeded.because("this tenant holds its quota of GPUs"));
        }
        let busy = || {
            let kind = resources.gpu_type.as_ref().map_or("", |kind| kind.as_str());
            Code::Unavailable.because(format!("no GPU of the type {kind} is free")).retry_after(Duration::from_secs(5))
        };
        let placement = claimed
            .cloned()
            .or_else(|| Pool::new(&machines, trusted, &others).place(tenant, &resources))
            .ok_or_else(busy)?;
        holders
            .workers
            .insert(id, (claim, Holder { tenant, resources, placement: placement.clone(), tenure: Tenure::Firm }));
        Ok(placement)
    }
}

/// Frees a worker's place when it is dropped. If a start or a stop is given up halfway, it also has the driver clear up.
struct Place<'a>(&'a Provisioner, RunId);

impl Drop for Place<'_> {
    fn drop(&mut self) {
        let Self(provisioner, id) = *self;
        if let (Ok(runtime), driver) = (tokio::runtime::Handle::try_current(), Arc::clone(&provisioner.driver)) {
            runtime.spawn(async move { driver.stop_worker(id).await });
        }
        if provisioner.holders.lock().workers.remove(&id).is_some() {
            provisioner.wanted.notify_one();
        }
    }
}

#[async_trait::async_trait]
impl Workers for Provisioner {
    fn hardware(&self) -> Hardware {
        self.driver.hardware()
    }

    async fn start(&self, worker: Worker) -> Result<Channel> {
        let placement =
            if worker.resources.gpu_millis > 0 { self.place_worker(&worker)? } else { Placement::default() };
        let (place, quota) = (Place(self, worker.id), self.tenants.limits_of(worker.tenant)?);
        let channel = self.driver.start_worker(worker, &placement, quota).await?;
        std::mem::forget(place);
        Ok(channel)
    }

    async fn stop(&self, id: RunId) -> Option<Exit> {
        let _place = Place(self, id);
        self.driver.stop_worker(id).await
    }
}
