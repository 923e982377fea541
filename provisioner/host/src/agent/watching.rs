//! How each guest stands, and the report that tells the gateway.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anser_host_protocol::{Report, Sighting, State};
use uuid::Uuid;
use virt::{
    domain::{DomainPausedReason, DomainShutoffReason, DomainStateReason as Why},
    enumutil::Enum::Known,
};

use super::{Agent, find};
use crate::{error::Result, ledger::Record, network::Plan, reset};

/// After this long without word from libvirt, a guest's state is unknown.
const STALE_AFTER: Duration = Duration::from_secs(10);
const LOOK_TIMEOUT: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Glimpse {
    state: State,
    at: Instant,
    last_running: Option<Instant>,
}

impl Agent {
    /// Asks libvirt how each guest stands, as `virt` has no events for that. A guest that hangs holds up no other.
    pub fn look(self: &Arc<Self>) -> Result<()> {
        let is_up = |record: &&Record| record.started_at.is_some() && !record.is_leaving;
        let guests: Vec<_> =
            self.ledger.lock().guests.values().filter(is_up).map(|it| (it.guest.id, it.guest.root.id)).collect();
        let mut outcome = Ok(());
        for (guest, root) in guests.into_iter().filter(|&(guest, _)| self.in_view.lock().insert(guest)) {
            let agent = Arc::clone(self);
            let look = move || {
                let seen = agent.state_of(guest, root).map(|state| agent.note(guest, state));
                agent.in_view.lock().remove(&guest);
                seen
            };
            outcome = outcome.and(reset::within(LOOK_TIMEOUT, look).unwrap_or(Ok(())));
        }
        outcome
    }

    fn state_of(&self, guest: Uuid, root: Uuid) -> Result<State> {
        let Some(domain) = find(&self.libvirt()?, guest)? else { return Ok(State::Lost) };
        Ok(match domain.state()?.1 {
            Known(Why::Running(_) | Why::Blocked(_) | Why::Shutdown(_)) => State::Running,
            Known(Why::Shutoff(why)) if why.is(DomainShutoffReason::Shutdown) => State::PoweredOff,
            Known(Why::Shutoff(_) | Why::Crashed(_)) => State::Lost,
            // Unless a snapshot is being taken, an agent that died taking one has left it so.
            Known(Why::Paused(why)) if why.is(DomainPausedReason::User) => {
                self.turn(root).map_or(Ok(()), |_turn| domain.resume()).map(|()| State::Running)?
            }
            // While the host's disk is still full, it pauses again.
            Known(Why::Paused(why)) if why.is(DomainPausedReason::IOError) => {
                domain.resume().map(|()| State::Unknown)?
            }
            Known(Why::Paused(why)) if why.is(DomainPausedReason::ShuttingDown) => State::Running,
            _ => State::Unknown,
        })
    }

    pub(super) fn note(&self, guest: Uuid, state: State) {
        let (at, mut glimpses) = (Instant::now(), self.glimpses.lock());
        let before = glimpses.get(&guest).copied();
        let last_running = if state == State::Running { Some(at) } else { before.and_then(|it| it.last_running) };
        glimpses.insert(guest, Glimpse { state, at, last_running });
        if before.is_none_or(|before| before.state != state) {
            self.changed.send_replace(());
        }
    }

    pub fn sighting(&self, Record { guest, lease, started_at, is_leaving, .. }: &Record) -> Sighting {
        let glimpse = self.glimpses.lock().get(&guest.id).copied();
        let state = match glimpse {
            _ if started_at.is_none() => State::Starting,
            Some(Glimpse { state: State::PoweredOff, .. }) => State::PoweredOff,
            _ if *is_leaving => State::Lost,
            Some(glimpse) if glimpse.at.elapsed() < STALE_AFTER => glimpse.state,
            _ => State::Unknown,
        };
        let ages = started_at.map(|start| {
            let age = start.elapsed().unwrap_or_default();
            (age, glimpse.and_then(|it| it.last_running).map_or(age, |time| time.elapsed().min(age)))
        });
        Sighting {
            id: guest.id,
            has_keeper: guest.has_keeper,
            address: Plan(self.settings.network).address(lease.subnet, lease.number),
            state,
            ages_millis: ages.map(|(start, seen)| (start.as_millis() as u64, seen.as_millis() as u64)),
        }
    }

    /// It asks libvirt nothing, so it answers whatever hangs.
    pub fn report(&self) -> Report {
        let (ledger, mut inventory) = (self.ledger.lock(), self.inventory.clone());
        inventory.gpus.iter_mut().for_each(|gpu| gpu.quarantine = ledger.quarantine.get(&gpu.address).cloned());
        Report { inventory, guests: ledger.guests.values().map(|record| self.sighting(record)).collect() }
    }
}
