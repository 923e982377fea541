//! Who holds which of a machine's GPUs. Fractions share a device only within one tenant.

use std::{collections::HashMap, path::PathBuf, time::Duration};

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
    workload: WorkloadId,
    tenant: TenantId,
    claim: ClaimId,
    millis: u32,
}

/// A claim counts once, at the largest of its shares.
fn used<'a>(shares: impl IntoIterator<Item = &'a Share>) -> u32 {
    let mut claims = HashMap::<ClaimId, u32>::new();
    for share in shares {
        let largest = claims.entry(share.claim).or_default();
        *largest = share.millis.max(*largest);
    }
    claims.values().sum()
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
        let new = Share { workload: id, tenant, claim, millis };
        let fits = |shares: &[Share]| {
            shares.iter().all(|it| it.tenant == tenant) && used(shares.iter().chain([&new])) <= WHOLE
        };
        let usable = self.0.iter_mut().filter(|(gpu, shares)| gpu.kind == *kind && fits(shares));
        let Some((gpu, shares)) =
            usable.max_by_key(|(_, shares)| (shares.iter().any(|it| it.claim == claim), used(shares)))
        else {
            let busy = Code::Unavailable.because(format!("no GPU of the type {kind} is free"));
            return Err(busy.retry_after(Duration::from_secs(5)));
        };
        shares.push(new);
        Ok(Some(gpu.device.clone()))
    }

    pub fn release(&mut self, workload: WorkloadId) {
        self.0.iter_mut().for_each(|(_, shares)| shares.retain(|share| share.workload != workload));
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
        let beside = Workload { claim: rest.claim, ..workload(acme, 500) };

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
