//! Spreading a job's nodes over as few machines as will hold them, on one fabric if any has room.

use std::{borrow::Borrow, cmp::Reverse, collections::BTreeMap};

use anser_base::TenantId;

use super::{Placement, Pool, pool::Room};
use crate::Resources;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Nodes {
    pub count: u32,
    /// Whether they must be on one machine.
    pub is_together: bool,
}

/// A machine's index in its pool, and a number of nodes.
type Share = (usize, u32);

impl Nodes {
    pub const ONE: Self = Self { count: 1, is_together: false };

    pub(super) fn spread<'a>(
        self,
        rooms: impl Iterator<Item = (usize, impl Borrow<Room<'a>>)>,
        tenant: TenantId,
        wanted: &Resources,
    ) -> Option<Vec<Share>> {
        let mut offers = Vec::new();
        for (index, room) in rooms {
            let room: &Room = room.borrow();
            if let Some((waste, _)) = room.fit(tenant, wanted) {
                offers.push((room.capacity(tenant, wanted, self.count), waste, index, room.machine));
            }
        }
        offers.sort_by_key(|&(capacity, waste, ..)| (Reverse(capacity), waste));
        let mut fabrics = BTreeMap::<_, Vec<Share>>::new();
        for &(capacity, _, index, machine) in &offers {
            fabrics.entry(&machine.fabric).or_default().push((index, capacity));
        }
        let all: Vec<Share> = offers.iter().map(|&(capacity, _, index, _)| (index, capacity)).collect();
        let on_one_fabric = fabrics.values().filter_map(|offers| self.fill(offers)).min_by_key(Vec::len);
        on_one_fabric.or_else(|| self.fill(&all)).filter(|shares| shares.len() == 1 || !self.is_together)
    }

    /// Takes the largest offers, which come first, until one can hold the rest. Then it takes the smallest that can.
    fn fill(self, offers: &[Share]) -> Option<Vec<Share>> {
        let (mut shares, mut left) = (Vec::new(), self.count);
        for (taken, &largest) in offers.iter().enumerate() {
            if let Some(&(index, _)) = offers[taken..].iter().take_while(|it| it.1 >= left).min_by_key(|it| it.1) {
                shares.push((index, left));
                return Some(shares);
            }
            shares.push(largest);
            left -= largest.1;
        }
        None
    }
}

impl Pool<'_> {
    /// Neighbouring ranks share a machine.
    pub fn place_group(&mut self, tenant: TenantId, wanted: &Resources, nodes: Nodes) -> Option<Vec<Placement>> {
        let open = self.rooms.iter().enumerate().filter(|(_, room)| room.is_open_to(None));
        let shares = nodes.spread(open, tenant, wanted)?;
        let each = shares.into_iter().flat_map(|(index, count)| std::iter::repeat_n(index, count as usize));
        each.map(|index| self.rooms[index].place(tenant, wanted)).collect()
    }

    /// Even on machines that take nothing just now.
    pub fn could_fit_group(&self, wanted: &Resources, nodes: Nodes) -> bool {
        nodes.spread(self.rooms.iter().enumerate(), TenantId(uuid::Uuid::nil()), wanted).is_some()
    }
}
