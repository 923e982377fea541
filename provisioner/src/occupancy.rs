//! Who holds what on each machine.

use std::collections::HashMap;

use anser_base::{Name, Result, TenantId};
use anser_tenants::Operator;

use crate::{Kind, Machine, Provisioner, Resources, placement::Placement};

pub struct Occupancy {
    pub machine: Machine,
    pub occupants: Vec<Occupant>,
}

pub struct Occupant {
    pub tenant: Name,
    /// Absent for the worker of an endpoint.
    pub workload: Option<(Kind, Name)>,
    pub resources: Resources,
    pub gpus: Vec<String>,
}

impl Provisioner {
    pub async fn occupancy(&self, _: &Operator) -> Result<Vec<Occupancy>> {
        let (rows, mut occupants) = (self.active_rows().await?, HashMap::<_, Vec<_>>::new());
        let mut add = |tenant: TenantId, workload, resources, Placement { machine, gpus }| {
            let occupant = Occupant { tenant: self.tenants.name_of(tenant)?, workload, resources, gpus };
            occupants.entry(machine).or_default().push(occupant);
            Result::<()>::Ok(())
        };
        for row in rows.into_iter().filter(|row| row.progress.run.is_some()) {
            add(row.tenant_id, Some((row.kind, row.name)), row.demand.resources, row.progress.placement)?;
        }
        for worker in self.holders.lock().of_workers(None).cloned() {
            add(worker.tenant, None, worker.resources, worker.placement)?;
        }
        let occupancy =
            |machine: Machine| Occupancy { occupants: occupants.remove(&machine.name).unwrap_or_default(), machine };
        Ok(self.machines().into_iter().map(occupancy).collect())
    }
}
