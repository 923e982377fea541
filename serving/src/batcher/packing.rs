//! Which models are in the worker's memory. One that is idle, or least recently used, makes way.

use std::{sync::atomic::Ordering::Relaxed, time::Instant};

use anser_tensor::frame::{Control, Slot};

use super::{Batcher, Phase, Resident, Work, recovery::MAX_SWEEP_INTERVAL};

impl Batcher {
    /// Starts the next unload or load. Unloads go first, as they make the room.
    pub(super) fn dispatch_control(&mut self, now: Instant, out: &mut Vec<u8>) {
        while self.to_unload.is_empty()
            && let Some(slot) = self.to_load.pop_front()
        {
            if self.make_room_for(slot) {
                if !self.to_unload.is_empty() {
                    self.to_load.push_front(slot);
                } else if let Some(resident) = self.residents.get_mut(&slot) {
                    resident.phase = Phase::Loading;
                    let load = resident.revision.source.load(slot);
                    return load.encode(self.launch(slot, now + self.limits.load_timeout, Work::Load), out);
                }
            }
        }
        if let Some(slot) = self.to_unload.pop() {
            Control::Unload { slot }.encode(self.launch(slot, now + self.limits.load_timeout, Work::Unload), out);
        }
    }

    /// Returns whether to load the model. The budget gives way to models that are all in use.
    fn make_room_for(&mut self, slot: Slot) -> bool {
        let Some(newcomer) = self.residents.get(&slot).filter(|resident| resident.phase == Phase::Unloaded) else {
            return false;
        };
        let is_called = !newcomer.queue.0.is_empty() || newcomer.revision.admitted.load(Relaxed) > 0;
        let is_awaited = is_called || newcomer.on_loaded.is_some() || !newcomer.may_sleep();
        let loaded = self.residents.values().filter(|resident| resident.phase.is_loaded());
        let mut needed: u64 = loaded.chain([newcomer]).map(|resident| resident.revision.source.memory_bytes()).sum();
        if needed > self.limits.memory_budget && !is_awaited && self.residents.len() > 1 {
            self.put_to_sleep(slot, "not loaded until it is called, as the tenant's worker is full".into());
            return false;
        }
        while needed > self.limits.memory_budget {
            let idle =
                self.residents.iter().filter(|(_, resident)| resident.phase == Phase::Idle && resident.may_sleep());
            let Some((&oldest, resident)) = idle.min_by_key(|(_, resident)| resident.last_used) else { break };
            needed -= resident.revision.source.memory_bytes();
            self.put_to_sleep(
                oldest,
                "unloaded to make room, as the least recently used of the tenant's models".into(),
            );
        }
        true
    }

    /// Unloads the models that have been idle for long enough, and returns when to look again.
    pub(super) fn unload_idle(&mut self, now: Instant) -> Option<Instant> {
        let sleepers = self.residents.iter().filter(|(_, resident)| resident.phase.is_loaded() && resident.may_sleep());
        let (due, later): (Vec<_>, Vec<_>) =
            sleepers.partition(|(_, resident)| resident.phase == Phase::Idle && now >= resident.sleeps_at());
        let next = later.iter().map(|(_, resident)| resident.sleeps_at().max(now + MAX_SWEEP_INTERVAL)).min();
        let due: Vec<_> =
            due.iter().map(|&(&slot, resident)| (slot, resident.revision.options.reason_for_sleep())).collect();
        for (slot, reason) in due {
            self.put_to_sleep(slot, reason);
        }
        next
    }

    fn put_to_sleep(&mut self, slot: Slot, reason: String) {
        let Some(resident) = self.residents.get_mut(&slot) else { return };
        if resident.phase.is_loaded() {
            self.to_unload.push(slot);
        }
        resident.revision.status.lock().scaling_reason = reason;
        resident.enter(Phase::Asleep);
    }

    /// Whether some model is loaded or waits to be.
    pub fn needs_worker(&mut self) -> bool {
        let is_awake = |resident: &Resident| !matches!(resident.phase, Phase::Failed { .. } | Phase::Asleep);
        if !self.awake.and_then(|slot| self.residents.get(&slot)).is_some_and(is_awake) {
            self.awake = self.residents.iter().find(|(_, resident)| is_awake(resident)).map(|(&slot, _)| slot);
        }
        self.awake.is_some()
    }
}

impl Resident {
    fn may_sleep(&self) -> bool {
        super::may_sleep(self.is_first, &self.revision)
    }

    pub(super) fn sleeps_at(&self) -> Instant {
        self.last_used + self.revision.options.idle_timeout()
    }
}
