//! What each guest holds. It is written before anything is made, and erased once all is gone.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::SystemTime,
};

use anser_host_protocol::{Disk, Gpu, Guest, Outbound};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::{
    error::{Error, Result},
    network::{GUEST_NUMBERS, Lease},
};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(tag = "format", rename = "1")]
pub struct Ledger {
    pub guests: BTreeMap<Uuid, Record>,
    /// By root disk, so that a VM keeps its address while it is stopped.
    pub leases: BTreeMap<Uuid, Lease>,
    /// GPUs, each with the reason.
    pub quarantine: BTreeMap<String, String>,
    pub outbound: Outbound,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub guest: Guest,
    pub lease: Lease,
    /// Those that go again if it never starts.
    pub new_disks: Vec<Uuid>,
    pub started_at: Option<SystemTime>,
    pub is_leaving: bool,
}

pub fn disks_of(guest: &Guest) -> impl Iterator<Item = &Disk> {
    [&guest.root].into_iter().chain(&guest.disks)
}

impl Ledger {
    /// Gives a guest its GPUs, its disks and an address, or else nothing.
    pub fn admit(&mut self, guest: Guest, gpus: &[Gpu], new_disks: Vec<Uuid>) -> Result<Record> {
        guest.gpus.iter().try_for_each(|address| self.check_gpu(address, &guest, gpus))?;
        let clashes =
            |disk: &Disk| self.users_of(disk.id).any(|(_, theirs)| !disk.is_read_only || !theirs.is_read_only);
        if disks_of(&guest).any(clashes) {
            return Err(Error::Busy("a disk"));
        }
        if !self.leases.contains_key(&guest.root.id) && self.free_lease(guest.tenant).is_err() {
            // Stopped VMs give up their addresses, and get others when they start.
            self.leases.retain(|disk, _| self.guests.values().any(|record| record.guest.root.id == *disk));
        }
        let lease = self.leases.get(&guest.root.id).copied().map_or_else(|| self.free_lease(guest.tenant), Ok)?;
        self.leases.insert(guest.root.id, lease);
        let record = Record { guest, lease, new_disks, started_at: None, is_leaving: false };
        self.guests.insert(record.guest.id, record.clone());
        Ok(record)
    }

    fn check_gpu(&self, address: &String, guest: &Guest, gpus: &[Gpu]) -> Result<()> {
        let usable = gpus.iter().find(|gpu| gpu.address == *address && gpu.is_usable());
        let gpu = usable.filter(|_| !self.quarantine.contains_key(address));
        let gpu = gpu.ok_or_else(|| Error::Refused("its GPU is no longer on offer".into()))?;
        if gpus.iter().any(|other| gpu.functions.contains(&other.address) && !guest.gpus.contains(&other.address)) {
            return Err(Error::Refused("its GPU cannot be parted from the others of its IOMMU group".into()));
        }
        if self.holder_of(address).is_some() { Err(Error::Busy("a GPU")) } else { Ok(()) }
    }

    pub fn holder_of(&self, gpu: &String) -> Option<&Record> {
        self.guests.values().find(|record| record.guest.gpus.contains(gpu))
    }

    pub fn users_of(&self, disk: Uuid) -> impl Iterator<Item = (&Record, &Disk)> {
        self.guests.values().filter_map(move |record| Some((record, disks_of(&record.guest).find(|it| it.id == disk)?)))
    }

    fn free_lease(&self, tenant: Uuid) -> Result<Lease> {
        let own = self.leases.values().find(|lease| lease.tenant == tenant).map(|lease| lease.subnet);
        let taken: BTreeSet<_> = self.leases.values().map(|lease| (lease.subnet, lease.number)).collect();
        let is_free = |&subnet: &u8| taken.range((subnet, 0)..=(subnet, u8::MAX)).next().is_none();
        let lease = own.or_else(|| (0..=u8::MAX).find(is_free)).and_then(|subnet| {
            let number = GUEST_NUMBERS.into_iter().find(|&number| !taken.contains(&(subnet, number)))?;
            Some(Lease { tenant, subnet, number })
        });
        lease.ok_or_else(|| Error::Refused("its host has no address left for it".into()))
    }
}

impl Record {
    /// Its disks that go along with it.
    pub fn doomed_disks(&self) -> impl Iterator<Item = Uuid> {
        let is_unused = |disk: &Disk| self.started_at.is_none() && self.new_disks.contains(&disk.id);
        disks_of(&self.guest).filter(move |disk| !disk.is_lasting || is_unused(disk)).map(|disk| disk.id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{GPU, Machine, disk, guest};

    #[test]
    fn case_30_a_group_is_never_split_and_never_has_two_owners() {
        let machine = Machine::with(&[("01:00.0", GPU, 7), ("02:00.0", GPU, 7)]);
        let (gpus, mut ledger) = (machine.inventory("--gpu a=01:00.0,a=02:00.0").gpus, Ledger::default());
        let mut admit =
            |id, wanted| ledger.admit(guest(id, id, wanted), &gpus, Vec::new()).map_err(|it| it.to_string());

        assert!(admit(1, &["01:00.0"]).unwrap_err().contains("cannot be parted"));
        assert!(admit(2, &["01:00.0", "02:00.0"]).is_ok());
        assert_eq!(admit(3, &["01:00.0", "02:00.0"]).unwrap_err(), "a GPU is in use");
        assert_eq!((ledger.guests.len(), ledger.leases.len()), (1, 1));
    }

    #[test]
    fn a_disk_has_one_writer_or_any_number_of_readers() {
        let mut ledger = Ledger::default();
        let mut admit = |id, volume, is_read_only| {
            let disks = vec![Disk { is_read_only, ..disk(volume) }];
            ledger.admit(Guest { disks, ..guest(id, 1, &[]) }, &[], Vec::new()).is_ok()
        };

        assert_eq!([admit(1, 7, true), admit(2, 7, true), admit(3, 7, false)], [true, true, false]);
        assert_eq!([admit(4, 8, false), admit(5, 8, true), admit(6, 8, false)], [true, false, false]);
    }

    #[test]
    fn each_tenant_has_a_subnet_and_a_stopped_vm_keeps_its_address() {
        let mut ledger = Ledger::default();
        let admit = |ledger: &mut Ledger, guest| {
            ledger.admit(guest, &[], Vec::new()).map(|record| (record.lease.subnet, record.lease.number)).unwrap()
        };
        assert_eq!([guest(1, 1, &[]), guest(2, 2, &[])].map(|it| admit(&mut ledger, it)), [(0, 2), (1, 2)]);

        ledger.guests.clear();

        assert_eq!(admit(&mut ledger, guest(3, 1, &[])), (0, 3));
        assert_eq!(admit(&mut ledger, Guest { root: guest(1, 1, &[]).root, ..guest(4, 1, &[]) }), (0, 2));
        assert_eq!(serde_json::from_str::<Ledger>(&serde_json::to_string(&ledger).unwrap()).unwrap(), ledger);
    }
}
