//! Who runs next, and where. It does no I/O and reads no clock.

mod groups;
mod pool;
mod queue;
#[cfg(test)]
mod tests;

use anser_base::{TenantId, WorkloadId};
pub use groups::Nodes;
pub use pool::Pool;
pub use queue::{Decisions, Wait, Waiter, schedule};
use serde::{Deserialize, Serialize};

use crate::{Isolation, Resources};

/// In thousandths, as GPUs are counted.
pub const WHOLE: u32 = 1000;

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Placement {
    pub machine: String,
    pub gpus: Vec<String>,
}

/// Something that has resources now.
#[derive(Debug, Clone)]
pub struct Holder {
    pub tenant: TenantId,
    pub resources: Resources,
    pub placement: Placement,
    pub tenure: Tenure,
}

/// In the order in which holders make way.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tenure {
    /// It is stopping anyway.
    Leaving,
    /// The latest to be submitted has the least to lose.
    Preemptible(std::cmp::Reverse<WorkloadId>),
    Firm,
}

/// Thousandths of a core, bytes of memory, and thousandths of a GPU.
pub type Amounts = [u64; 3];

/// For the kernel and the keeper of a VM, or for QEMU. It is set aside, but neither billed nor under the quota.
pub const VM_OWN_BYTES: u64 = 384 << 20;

impl Resources {
    /// What it takes of its machine's memory.
    pub fn footprint(&self) -> u64 {
        self.memory_bytes.saturating_add(if self.isolation == Isolation::Vm { VM_OWN_BYTES } else { 0 })
    }

    pub fn amounts(&self) -> Amounts {
        [self.cpu_millis.into(), self.memory_bytes, self.gpu_millis.into()]
    }

    pub fn amounts_for(&self, nodes: u32) -> Amounts {
        self.amounts().map(|amount| amount.saturating_mul(nodes.into()))
    }
}

pub fn quota_of(limits: anser_tenants::Limits) -> Amounts {
    [limits.cpu_millis, limits.memory_bytes, limits.gpu_millis].map(|limit| limit.unwrap_or(u64::MAX))
}

/// The first resource of which `more` would take `used` past `quota`.
pub fn over_quota(used: Amounts, more: Amounts, quota: Amounts) -> Option<&'static str> {
    let is_over = |&index: &usize| more[index] > 0 && used[index].saturating_add(more[index]) > quota[index];
    (0..3).find(is_over).map(|index| ["CPU", "memory", "GPUs"][index])
}
