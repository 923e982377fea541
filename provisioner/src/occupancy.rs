//! Who holds what on each machine.

use std::collections::{HashMap, HashSet};

use anser_base::{Name, Result, TenantId, Unscoped};
use anser_tenants::Operator;
use sea_orm::{ColumnTrait, PaginatorTrait, QueryFilter};

use crate::{Kind, Machine, Provisioner, Resources, State, entity::status, placement::Placement};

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
    /// How many workloads are in each state that is not an end.
    pub async fn census(&self) -> Result<Vec<(State, u64)>> {
        let mut counts = Vec::new();
        for state in State::ACTIVE {
            let rows = status::Entity::everywhere().filter(status::Column::State.eq(state));
            counts.push((state, rows.count(self.database.read()).await?));
        }
        Ok(counts)
    }

    /// The devices of which anything has a share.
    pub fn gpus_held(&self) -> usize {
        let holders = self.holders.lock().all(None);
        let held = holders.iter().flat_map(|it| it.placement.gpus.iter().map(|gpu| (&it.placement.machine, gpu)));
        held.collect::<HashSet<_>>().len()
    }

    pub async fn occupancy(&self, _: &Operator) -> Result<Vec<Occupancy>> {
        let (rows, mut occupants) = (self.active_rows().await?, HashMap::<_, Vec<_>>::new());
        let mut add = |tenant: TenantId, workload, resources, Placement { machine, gpus }| {
            let occupant = Occupant { tenant: self.tenants.name_of(tenant)?, workload, resources, gpus };
            occupants.entry(machine).or_default().push(occupant);
            Result::<()>::Ok(())
        };
        for row in &rows {
            for (_, placement) in row.progress.nodes() {
                add(
                    row.tenant_id,
                    Some((row.kind, row.name.clone())),
                    row.demand.resources.clone(),
                    placement.clone(),
                )?;
            }
        }
        for worker in self.holders.lock().of_workers(None).cloned() {
            add(worker.tenant, None, worker.resources, worker.placement)?;
        }
        let occupancy =
            |machine: Machine| Occupancy { occupants: occupants.remove(&machine.name).unwrap_or_default(), machine };
        Ok(self.machines().into_iter().map(occupancy).collect())
    }
}
