//! What is free on each machine, and the best fit for a request.

use std::collections::{BTreeMap, HashMap};

use anser_base::{Name, TenantId};

use super::{Holder, Placement, WHOLE};
use crate::{Isolation, Machine, Resources, Standing};

pub struct Pool<'a> {
    pub(super) rooms: Vec<Room<'a>>,
    by_name: HashMap<&'a str, usize>,
}

#[derive(Clone)]
pub(super) struct Room<'a> {
    pub machine: &'a Machine,
    /// These two go below zero if the machine has shrunk, or is being kept for a waiter.
    pub cpu_millis: i128,
    memory_bytes: i128,
    /// In the order of the machine's GPUs.
    slots: Vec<Slot>,
    pub is_reserved: bool,
}

#[derive(Clone, Copy)]
struct Slot {
    used: u32,
    /// The last to take a part of it.
    tenant: Option<TenantId>,
    is_trusted: bool,
}

/// The lowest is the best: what would be left of a shared GPU, then the whole GPUs and the CPU left on its machine.
type Waste = (u32, usize, i128);

impl<'a> Pool<'a> {
    pub fn new<'h>(machines: &'a [Machine], trusted: &[Name], holders: impl IntoIterator<Item = &'h Holder>) -> Self {
        let room = |machine: &'a Machine| Room {
            machine,
            cpu_millis: machine.cpu_millis.into(),
            memory_bytes: machine.memory_bytes.into(),
            slots: machine
                .gpus
                .iter()
                .map(|gpu| Slot { used: 0, tenant: None, is_trusted: trusted.contains(&gpu.kind) })
                .collect(),
            is_reserved: false,
        };
        let by_name = machines.iter().enumerate().map(|(index, machine)| (machine.name.as_str(), index)).collect();
        let mut pool = Self { rooms: machines.iter().map(room).collect(), by_name };
        for Holder { tenant, resources, placement, .. } in holders {
            if let Some(index) = pool.index_of(placement) {
                pool.rooms[index].take(*tenant, resources, placement);
            }
        }
        pool
    }

    pub(super) fn index_of(&self, placement: &Placement) -> Option<usize> {
        self.by_name.get(placement.machine.as_str()).copied()
    }

    /// Takes the tightest fit, so that whole GPUs and whole machines stay free. `only` is the machine that has its disks.
    pub fn place(&mut self, tenant: TenantId, wanted: &Resources, only: Option<&str>) -> Option<Placement> {
        let open = self.rooms.iter_mut().filter(|room| room.is_open_to(only));
        let fits = open.filter_map(|room| Some((room.fit(tenant, wanted)?, room)));
        let (_, room) = fits.min_by_key(|&((waste, _), _)| waste)?;
        room.place(tenant, wanted)
    }

    /// Whether any machine has room, even one that takes nothing just now.
    pub fn could_fit(&self, wanted: &Resources) -> bool {
        self.rooms.iter().any(|room| room.fit(TenantId(uuid::Uuid::nil()), wanted).is_some())
    }

    /// Whether that very GPU has room.
    pub fn fits_at(&self, tenant: TenantId, wanted: &Resources, placement: &Placement) -> bool {
        self.index_of(placement).map(|index| &self.rooms[index]).is_some_and(|room| {
            let slots = room.machine.gpus.iter().enumerate().filter(|(_, gpu)| placement.gpus.contains(&gpu.id));
            slots.map(|(slot, _)| slot).any(|slot| room.has_room(slot, tenant, wanted))
        })
    }

    /// The GPUs of which any part is taken.
    pub fn gpus_in_use(&self) -> usize {
        self.rooms.iter().flat_map(|room| &room.slots).filter(|slot| slot.used > 0).count()
    }
}

impl Room<'_> {
    pub fn is_open_to(&self, only: Option<&str>) -> bool {
        self.machine.standing == Standing::Open && only.is_none_or(|name| name == self.machine.name)
    }

    pub fn place(&mut self, tenant: TenantId, wanted: &Resources) -> Option<Placement> {
        let (_, first) = self.fit(tenant, wanted)?;
        let slots = self.whole_groups(tenant, wanted).unwrap_or_else(|| {
            let free = (first..self.slots.len()).filter(|&slot| slot == first || self.has_room(slot, tenant, wanted));
            free.take(wanted.gpu_millis.div_ceil(WHOLE) as usize).collect()
        });
        let gpus = slots.into_iter().map(|slot| self.machine.gpus[slot].id.clone());
        let placement = Placement { machine: self.machine.name.clone(), gpus: gpus.collect() };
        self.take(tenant, wanted, &placement);
        Some(placement)
    }

    /// How many like this fit, counted up to `most`.
    pub fn capacity(&self, tenant: TenantId, wanted: &Resources, most: u32) -> u32 {
        match self.fit(tenant, wanted) {
            None => 0,
            Some(_) if most == 1 => 1,
            Some(_) => {
                let mut room = self.clone();
                (0..most).map_while(|_| room.place(tenant, wanted)).count() as u32
            }
        }
    }

    /// For a VM, free IOMMU groups that have just the GPUs that it wants. The largest go first.
    fn whole_groups(&self, tenant: TenantId, wanted: &Resources) -> Option<Vec<usize>> {
        if wanted.isolation != Isolation::Vm {
            return None;
        }
        let mut groups = BTreeMap::<_, Vec<_>>::new();
        for (slot, gpu) in self.machine.gpus.iter().enumerate() {
            groups.entry(gpu.iommu_group.ok_or(slot)).or_default().push(slot);
        }
        let is_free = |group: &Vec<usize>| group.iter().all(|&slot| self.has_room(slot, tenant, wanted));
        let mut free: Vec<_> = groups.into_values().filter(is_free).collect();
        free.sort_by_key(|group| std::cmp::Reverse(group.len()));
        let (count, mut taken) = (wanted.gpu_millis.div_ceil(WHOLE) as usize, Vec::new());
        for group in free {
            if taken.len() + group.len() <= count {
                taken.extend(group);
            }
        }
        (taken.len() == count).then_some(taken)
    }

    fn has_room(&self, slot: usize, tenant: TenantId, wanted: &Resources) -> bool {
        let (Slot { used, tenant: holder, is_trusted }, gpu) = (self.slots[slot], &self.machine.gpus[slot]);
        used + wanted.gpu_millis.min(WHOLE) <= WHOLE
            && (used == 0 || is_trusted || holder == Some(tenant))
            && (gpu.has_fractions || wanted.gpu_millis >= WHOLE)
            && wanted.gpu_type.as_ref() == Some(&gpu.kind)
    }

    /// With the first slot to take.
    pub fn fit(&self, tenant: TenantId, wanted: &Resources) -> Option<(Waste, usize)> {
        let lacks = |free: i128, wanted: u64| wanted > 0 && free < wanted.into();
        if self.machine.isolation != wanted.isolation
            || lacks(self.cpu_millis, wanted.cpu_millis.into())
            || lacks(self.memory_bytes, wanted.footprint())
        {
            return None;
        }
        let mut usable = (0..self.slots.len()).filter(|&slot| self.has_room(slot, tenant, wanted));
        let (left, slot) = match wanted.gpu_millis {
            0 => (0, 0),
            _ if wanted.isolation == Isolation::Vm => (0, *self.whole_groups(tenant, wanted)?.first()?),
            1..WHOLE => usable.map(|slot| (WHOLE - self.slots[slot].used - wanted.gpu_millis, slot)).min()?,
            whole => (0, usable.next().filter(|_| 1 + usable.count() >= (whole / WHOLE) as usize)?),
        };
        Some(((left, self.free_gpus(), self.cpu_millis), slot))
    }

    pub fn free_gpus(&self) -> usize {
        self.slots.iter().filter(|slot| slot.used == 0).count()
    }

    fn slots_at<'s>(&'s mut self, placement: &'s Placement) -> impl Iterator<Item = &'s mut Slot> {
        self.slots
            .iter_mut()
            .zip(&self.machine.gpus)
            .filter(|(_, gpu)| placement.gpus.contains(&gpu.id))
            .map(|(slot, _)| slot)
    }

    fn take(&mut self, tenant: TenantId, resources: &Resources, placement: &Placement) {
        self.cpu_millis -= i128::from(resources.cpu_millis);
        self.memory_bytes -= i128::from(resources.footprint());
        for slot in self.slots_at(placement) {
            (slot.used, slot.tenant) = (slot.used + resources.gpu_millis.min(WHOLE), Some(tenant));
        }
    }

    pub fn release(&mut self, Holder { resources, placement, .. }: &Holder) {
        self.cpu_millis += i128::from(resources.cpu_millis);
        self.memory_bytes += i128::from(resources.footprint());
        self.slots_at(placement).for_each(|slot| slot.used -= resources.gpu_millis.min(WHOLE));
    }

    /// Keeps what comes free here from those further back in the queue.
    pub fn reserve(&mut self, tenant: TenantId, wanted: &Resources) {
        self.take(tenant, wanted, &Placement::default());
        let of_its_type = self
            .slots
            .iter_mut()
            .zip(&self.machine.gpus)
            .filter(|(_, gpu)| wanted.gpu_type.as_ref() == Some(&gpu.kind));
        of_its_type.for_each(|(slot, _)| slot.used = WHOLE);
        self.is_reserved = true;
    }
}
