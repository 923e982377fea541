//! Who holds which of a machine's GPUs. Fractions share a device only within one tenant.

use std::{path::PathBuf, time::Duration};

use anser_base::{ClaimId, Code, Name, Result, TenantId, WorkloadId};

use crate::Workload;

const WHOLE: u32 = 1000;

/// A GPU that the operator offers.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gpu {
    pub kind: Name,
    pub device: PathBuf,
}

pub struct GpuPool(Vec<(Gpu, Vec<Share>)>);

struct Share {
    tenant: TenantId,
    claim: ClaimId,
    millis: u32,
    users: Vec<WorkloadId>,
}

impl GpuPool {
    pub fn new(gpus: Vec<Gpu>) -> Self {
        Self(gpus.into_iter().map(|gpu| (gpu, Vec::new())).collect())
    }

    pub fn types(&self) -> Vec<Name> {
        let is_first =
            |&(index, (gpu, _)): &(usize, &(Gpu, _))| self.0[..index].iter().all(|(it, _)| it.kind != gpu.kind);
        self.0.iter().enumerate().filter(is_first).map(|(_, (gpu, _))| gpu.kind.clone()).collect()
    }

    /// The device for a workload, if it asks for one. The fullest that fits is taken, to leave whole ones free.
    pub fn take(&mut self, &Workload { id, tenant, claim, ref resources, .. }: &Workload) -> Result<Option<PathBuf>> {
        let (millis @ 1.., Some(kind)) = (resources.gpu_millis, &resources.gpu_type) else { return Ok(None) };
        let is_ours = |share: &Share| (share.tenant, share.claim, share.millis) == (tenant, claim, millis);
        let used = |shares: &[Share]| shares.iter().map(|share| share.millis).sum::<u32>();
        let fits = |shares: &[Share]| shares.iter().all(|it| it.tenant == tenant) && used(shares) + millis <= WHOLE;

        let usable =
            self.0.iter_mut().filter(|(gpu, shares)| gpu.kind == *kind && (shares.iter().any(is_ours) || fits(shares)));
        let Some((gpu, shares)) = usable.max_by_key(|(_, shares)| (shares.iter().any(is_ours), used(shares))) else {
            let busy = Code::Unavailable.because(format!("no GPU of the type {kind} is free"));
            return Err(busy.retry_after(Duration::from_secs(5)));
        };
        match shares.iter_mut().find(|share| is_ours(share)) {
            Some(share) => share.users.push(id),
            None => shares.push(Share { tenant, claim, millis, users: vec![id] }),
        }
        Ok(Some(gpu.device.clone()))
    }

    pub fn release(&mut self, workload: WorkloadId) {
        for (_, shares) in &mut self.0 {
            shares.iter_mut().for_each(|share| share.users.retain(|&user| user != workload));
            shares.retain(|share| !share.users.is_empty());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Program, Resources};

    fn workload(tenant: TenantId, gpu_millis: u32) -> Workload {
        let resources = Resources { gpu_millis, gpu_type: Some(Name::fixed("h100")), ..Resources::default() };
        let program = Program::Worker { config: String::new() };
        Workload { id: WorkloadId::generate(), tenant, program, resources, claim: ClaimId::generate() }
    }

    #[test]
    fn a_device_is_never_overfilled_or_shared_between_tenants() {
        let gpu = |(kind, device): (_, &str)| Gpu { kind: Name::fixed(kind), device: device.into() };
        let mut pool = GpuPool::new([("h100", "a"), ("l4", "b"), ("h100", "c")].map(gpu).into());
        let [acme, other] = [(); 2].map(|()| TenantId::generate());
        let (quarter, rest, theirs) = (workload(acme, 250), workload(acme, 750), workload(other, 250));
        let beside = Workload { claim: rest.claim, ..workload(acme, 750) };

        let shared = pool.take(&quarter).unwrap();
        assert_eq!([pool.take(&rest).unwrap(), pool.take(&beside).unwrap()], [shared.clone(), shared.clone()]);
        assert_ne!(pool.take(&theirs).unwrap(), shared);
        assert_eq!(pool.take(&workload(acme, 1)).unwrap_err().code, Code::Unavailable);

        [quarter.id, rest.id].into_iter().for_each(|id| pool.release(id));
        assert!(pool.take(&workload(other, 1000)).is_err());
        pool.release(beside.id);
        assert_eq!(pool.take(&workload(other, 1000)).unwrap(), shared);
        assert_eq!(pool.types(), ["h100", "l4"].map(Name::fixed));
    }
}
