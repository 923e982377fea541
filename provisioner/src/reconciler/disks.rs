//! A VM's volumes are disks. They tie it to their host, and each has one writer or any number of readers.

use std::collections::{BTreeSet, HashMap, HashSet};

use anser_base::{Result, Unscoped, VolumeId, WorkloadId};
use sea_orm::{ColumnTrait, ConnectionTrait, QueryFilter};

use super::Seen;
use crate::{
    Isolation, Standing, State,
    entity::{
        status::Model as Row,
        volume::{self, Column},
    },
    placement::Pool,
    volumes::Purpose,
};

pub enum Obstacle {
    ForNow(String),
    ForGood(String),
}

#[derive(Default)]
pub struct Disks {
    named: HashMap<VolumeId, volume::Model>,
    /// Where each workload has its own.
    homes: HashMap<WorkloadId, String>,
    read: HashSet<VolumeId>,
    written: HashSet<VolumeId>,
}

impl Disks {
    /// It asks the database only while something waits for a VM.
    pub async fn load(from: &impl ConnectionTrait, rows: &[Row]) -> Result<Self> {
        let (in_vms, mut disks) = (rows.iter().filter(|row| row.isolation() == Isolation::Vm), Self::default());
        let tenants: BTreeSet<_> =
            in_vms.clone().filter(|row| row.state == State::Queued).map(|row| row.tenant_id).collect();
        if tenants.is_empty() {
            return Ok(disks);
        }
        let volumes = volume::Entity::everywhere().filter(Column::TenantId.is_in(tenants));
        for volume in volumes.filter(Column::Isolation.eq(Isolation::Vm)).all(from).await? {
            match volume.purpose {
                Purpose::Named => disks.named.extend([(volume.id, volume)]),
                Purpose::Attached => disks.homes.extend(volume.name.as_str().parse().ok().zip(volume.machine)),
                _ => {}
            }
        }
        in_vms.filter(|row| row.progress.run.is_some()).for_each(|row| disks.take(row));
        Ok(disks)
    }

    /// Keeps its volumes from those behind it in the queue, and returns the machine that it must have.
    pub fn claim(&mut self, row: &Row, seen: &Seen) -> Result<Option<String>, Obstacle> {
        let volumes = || row.demand.volumes.iter().filter_map(|id| self.named.get(id));
        let mut hosts = volumes().filter_map(|volume| volume.machine.as_ref()).chain(self.homes.get(&row.id));
        let host = hosts.next().cloned();
        if hosts.any(|other| Some(other) != host.as_ref()) {
            return Err(Obstacle::ForGood("its volumes are on different hosts".into()));
        }
        match host.as_deref().map(|name| seen.machine(name)) {
            Some(None) => return Err(Obstacle::ForGood("its disks were on a host that has been removed".into())),
            Some(Some(machine)) if machine.standing != Standing::Open => {
                return Err(Obstacle::ForNow("waiting for the host that has its disks, which is closed".into()));
            }
            // A GPU may come back from quarantine, so it is not given up.
            Some(Some(machine))
                if !Pool::new(std::slice::from_ref(machine), &[], []).could_fit(&row.demand.resources) =>
            {
                let lack = &row.demand.resources;
                return Err(Obstacle::ForNow(format!("waiting, as the host that has its disks does not offer {lack}")));
            }
            _ => {}
        }
        let is_taken = |id: &VolumeId| self.written.contains(id) || self.read.contains(id) && !self.shares(row, id);
        if let Some(volume) = volumes().find(|volume| is_taken(&volume.id)) {
            return Err(Obstacle::ForNow(format!(
                "waiting for another workload to let go of the volume {}",
                volume.name
            )));
        }
        self.take(row);
        Ok(host)
    }

    /// Two that read a volume which is on no host yet could be placed apart.
    fn shares(&self, row: &Row, id: &VolumeId) -> bool {
        row.demand.read_only_volumes.contains(id) && self.named.get(id).is_some_and(|volume| volume.machine.is_some())
    }

    fn take(&mut self, row: &Row) {
        for &id in &row.demand.volumes {
            if self.shares(row, &id) { &mut self.read } else { &mut self.written }.insert(id);
        }
    }
}
