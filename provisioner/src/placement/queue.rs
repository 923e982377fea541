//! Taking turns between tenants, by dominant resource fairness.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BinaryHeap, HashSet},
};

use anser_base::{Name, TenantId, WorkloadId};

use super::{Amounts, Holder, Nodes, Placement, Pool, Tenure, WHOLE, over_quota, pool::Room};
use crate::{Machine, Resources};

#[derive(Debug, Clone)]
pub struct Waiter {
    pub id: WorkloadId,
    pub tenant: TenantId,
    /// For each node.
    pub resources: Resources,
    pub nodes: Nodes,
    pub priority: i32,
    pub is_preemptible: bool,
    /// It has waited so long that smaller ones may no longer pass it.
    pub is_overdue: bool,
    /// The machine that has its disks.
    pub only: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Wait {
    Quota(&'static str),
    Room,
    /// Others are making way for it.
    Handover,
}

#[derive(Debug, Default)]
pub struct Decisions {
    /// A group has an entry for each node, in the order of their ranks.
    pub start: Vec<(WorkloadId, Placement)>,
    pub wait: Vec<(WorkloadId, Wait)>,
    pub preempt: Vec<WorkloadId>,
}

struct Round<'a> {
    pool: Pool<'a>,
    empty: Pool<'a>,
    /// For each machine, those that could make way, in the order in which they would.
    yielders: Vec<Vec<&'a Holder>>,
    /// Nothing comes free within a round, so what has not fitted is not tried again.
    hopeless: HashSet<(TenantId, &'a Resources, Nodes, bool, Option<&'a str>)>,
    decisions: Decisions,
}

pub fn schedule(
    machines: &[Machine],
    trusted: &[Name],
    holders: &[Holder],
    waiters: &[Waiter],
    quota: impl Fn(TenantId) -> Amounts,
) -> Decisions {
    let (pool, empty) = (Pool::new(machines, trusted, holders), Pool::new(machines, trusted, []));
    let mut tenants = BTreeMap::<TenantId, (Amounts, Vec<&Waiter>)>::new();
    let mut yielders = vec![Vec::new(); machines.len()];
    for holder in holders {
        add(&mut tenants.entry(holder.tenant).or_default().0, holder.resources.amounts());
        if let Some(index) = pool.index_of(&holder.placement).filter(|_| holder.tenure != Tenure::Firm) {
            yielders[index].push(holder);
        }
    }
    yielders.iter_mut().for_each(|holders| holders.sort_by_key(|holder| holder.tenure));
    waiters.iter().for_each(|waiter| tenants.entry(waiter.tenant).or_default().1.push(waiter));
    tenants
        .values_mut()
        .for_each(|(_, queue)| queue.sort_by_key(|it| (!it.is_preemptible, it.priority, Reverse(it.id))));

    let mut all = [0; 3];
    machines
        .iter()
        .for_each(|it| add(&mut all, [it.cpu_millis, it.memory_bytes, it.gpus.len() as u64 * u64::from(WHOLE)]));
    // The preemptible go last, or one would take back the place that it has just left. Between equal shares, the older goes first.
    let turn = |tenant: TenantId, (used, queue): &(Amounts, Vec<&Waiter>)| {
        let share = (0..3).map(|index| (u128::from(used[index]) << 32) / u128::from(all[index].max(1))).max();
        queue.last().map(|next| Reverse((next.is_preemptible, share, next.id, tenant)))
    };
    let mut turns: BinaryHeap<_> = tenants.iter().filter_map(|(&tenant, state)| turn(tenant, state)).collect();
    let mut round = Round { pool, empty, yielders, hopeless: HashSet::new(), decisions: Decisions::default() };
    while let Some(Reverse((.., tenant))) = turns.pop()
        && let Some(state) = tenants.get_mut(&tenant)
        && let Some(waiter) = state.1.pop()
    {
        let amounts = waiter.resources.amounts_for(waiter.nodes.count);
        let outcome = match over_quota(state.0, amounts, quota(tenant)) {
            Some(resource) => Err(Wait::Quota(resource)),
            None => round.place(waiter),
        };
        if matches!(outcome, Ok(_) | Err(Wait::Handover)) {
            add(&mut state.0, amounts);
        }
        match outcome {
            Ok(placements) => round.decisions.start.extend(placements.into_iter().map(|it| (waiter.id, it))),
            Err(wait) => round.decisions.wait.push((waiter.id, wait)),
        }
        turns.extend(turn(tenant, state));
    }
    round.decisions
}

fn add(sum: &mut Amounts, more: Amounts) {
    sum.iter_mut().zip(more).for_each(|(sum, more)| *sum = sum.saturating_add(more));
}

impl<'a> Round<'a> {
    fn place(&mut self, waiter: &'a Waiter) -> Result<Vec<Placement>, Wait> {
        let kind = (waiter.tenant, &waiter.resources, waiter.nodes, waiter.is_preemptible, waiter.only.as_deref());
        if self.hopeless.contains(&kind) {
            return Err(Wait::Room);
        }
        let outcome =
            if waiter.nodes.count > 1 { self.place_group(waiter) } else { self.place_one(waiter).map(|it| vec![it]) };
        self.hopeless.extend((outcome == Err(Wait::Room)).then_some(kind));
        outcome
    }

    fn place_one(&mut self, waiter: &Waiter) -> Result<Placement, Wait> {
        let (tenant, wanted, only) = (waiter.tenant, &waiter.resources, waiter.only.as_deref());
        if let Some(placement) = self.pool.place(tenant, wanted, only) {
            return Ok(placement);
        }
        let open = self
            .pool
            .rooms
            .iter()
            .enumerate()
            .filter(|(_, room)| room.is_open_to(only) && !room.is_reserved && !waiter.is_preemptible);
        let ways =
            open.clone().filter_map(|(index, room)| Some((make_way(room, &self.yielders[index], waiter, 1)?, index)));
        if let Some((victims, index)) = ways.min_by_key(|(victims, _)| victims.len()) {
            self.decisions.preempt.extend(victims);
            self.pool.rooms[index].reserve(tenant, wanted);
            return Err(Wait::Handover);
        }
        let large_enough =
            open.filter(|&(index, _)| waiter.is_overdue && self.empty.rooms[index].fit(tenant, wanted).is_some());
        if let Some((index, _)) = large_enough.max_by_key(|(_, room)| room.free_gpus()) {
            self.pool.rooms[index].reserve(tenant, wanted);
        }
        Err(Wait::Room)
    }

    /// All of its nodes or none, so that no two groups each hold what the other lacks.
    fn place_group(&mut self, waiter: &Waiter) -> Result<Vec<Placement>, Wait> {
        let (tenant, wanted, nodes) = (waiter.tenant, &waiter.resources, waiter.nodes);
        if let Some(placements) = self.pool.place_group(tenant, wanted, nodes) {
            return Ok(placements);
        }
        if waiter.is_preemptible {
            return Err(Wait::Room);
        }
        let rooms = self.pool.rooms.iter().enumerate();
        let mut open: Vec<_> = rooms.filter(|(_, room)| room.is_open_to(None) && !room.is_reserved).collect();
        // Of machines that would be alike, those that have the most free already are taken.
        open.sort_by_key(|(_, room)| Reverse((room.free_gpus(), room.cpu_millis)));
        let open = || open.iter().copied();
        let vacated = open().map(|(index, room)| (index, without(room, &self.yielders[index])));
        let (shares, wait) = match nodes.spread(vacated, tenant, wanted) {
            Some(shares) => (shares, Wait::Handover),
            None => {
                let emptied = open().filter(|_| waiter.is_overdue).map(|(index, _)| (index, &self.empty.rooms[index]));
                (nodes.spread(emptied, tenant, wanted).unwrap_or_default(), Wait::Room)
            }
        };
        for (index, count) in shares {
            let room = &mut self.pool.rooms[index];
            if wait == Wait::Handover {
                self.decisions.preempt.extend(make_way(room, &self.yielders[index], waiter, count).unwrap_or_default());
            }
            (0..count).for_each(|_| room.reserve(tenant, wanted));
        }
        Err(wait)
    }
}

fn without<'a>(room: &Room<'a>, gone: &[&Holder]) -> Room<'a> {
    let mut room = room.clone();
    gone.iter().for_each(|holder| room.release(holder));
    room
}

/// Those to preempt so that `count` of the waiter's nodes fit, with none that it could do without.
fn make_way(room: &Room, yielders: &[&Holder], waiter: &Waiter, count: u32) -> Option<Vec<WorkloadId>> {
    let fits_without =
        |gone: &[&Holder]| without(room, gone).capacity(waiter.tenant, &waiter.resources, count) == count;
    if yielders.is_empty() || !fits_without(yielders) {
        return None;
    }
    let mut gone = yielders.to_vec();
    for index in (0..gone.len()).rev() {
        let spared = gone.remove(index);
        if !fits_without(&gone) {
            gone.insert(index, spared);
        }
    }
    let preemptible =
        |holder: &Holder| if let Tenure::Preemptible(Reverse(id)) = holder.tenure { Some(id) } else { None };
    Some(gone.into_iter().filter_map(preemptible).collect())
}
