//! A revision's first replica lives in its endpoint's home. Each further one has a worker of its own.

mod policy;

use std::{ops::RangeInclusive, sync::Arc, time::Instant};

use anser_base::{ClaimId, Result};
use tokio::sync::{
    OwnedSemaphorePermit,
    oneshot::{self, error::TryRecvError},
};

pub(crate) use self::policy::{Observation, Policy};
use crate::{
    Interface, Metrics, Revision, Serving,
    history::Counts,
    link::Launcher,
    pool::{Replica, Route},
};

/// How many further replicas one tenant may have in all.
pub(crate) const MAX_FURTHER_REPLICAS: usize = 16;
/// With no maximum set, as many replicas as there are threads for a model, up to this.
pub(crate) const DEFAULT_MAX_REPLICAS: u32 = 4;
/// After a further replica has failed, so many ticks pass before another is tried.
const TICKS_AFTER_FAILURE: u32 = 30;

#[derive(Default)]
pub(crate) struct Scaler {
    policy: Policy,
    last_tick: Option<(Instant, Metrics)>,
    /// They take no requests until they have loaded.
    starting: Vec<(Arc<Replica>, oneshot::Receiver<Result<()>>)>,
    resting_ticks: u32,
}

impl Serving {
    /// Adds and removes further replicas. Call it once a second.
    pub fn autoscale(&self) {
        let pools: Vec<_> = self.pools.read().values().cloned().collect();
        for pool in pools {
            let routes: Vec<_> = pool.routes.read().values().flat_map(|routing| routing.routes().cloned()).collect();
            routes.iter().filter(|route| route.relay.is_none()).for_each(|route| self.scale(route, Instant::now()));
        }
    }

    fn scale(&self, route: &Route, now: Instant) {
        let (scaler, options) = (&mut *route.scaler.lock(), &route.revision.options);
        let seen = scaler.observe(route, now);
        if route.home.launcher.check_funds().is_err() {
            scaler.starting.clear();
            return route.halt();
        }
        if options.min_replicas > 0 && route.revision.has_own_workers() {
            // It comes back by itself once there is credit again.
            route.look();
        }
        // While a further replica takes every request, none would wake the first.
        if seen.requests > 0 && !route.further.read().is_empty() {
            route.wake_first();
        }
        if !scaler.has_settled(route) {
            return;
        }
        let replicas = 1 + route.further.read().len() as u32;
        let Some(mut decision) =
            scaler.policy.decide(seen, replicas, self.replica_range(&route.revision), options.latency_target())
        else {
            return;
        };

        // One that is removed answers what it holds, and its worker then ends.
        route.further.write().truncate(decision.replicas as usize - 1);
        for _ in replicas..decision.replicas {
            match Arc::clone(&route.pool.further_replicas).try_acquire_owned() {
                Ok(place) => scaler.starting.push(self.start_replica(route, place)),
                Err(_) => {
                    decision.reason = format!(
                        "wants {} replicas, but the tenant has its {MAX_FURTHER_REPLICAS} further ones",
                        decision.replicas
                    );
                    break;
                }
            }
        }
        route.revision.status.lock().scaling_reason = decision.reason;
    }

    /// Replicas with resources are paid for by time, so they are added only up to a maximum that was asked for.
    /// So are a server's, which has threads of its own.
    fn replica_range(&self, revision: &Revision) -> RangeInclusive<u32> {
        let options = &revision.options;
        let by_default = if revision.resources.is_empty() && revision.interface() == Interface::Tensors {
            DEFAULT_MAX_REPLICAS.min(self.settings.worker_threads as u32)
        } else {
            1
        };
        let least = options.min_replicas.max(1);
        least..=options.max_replicas.unwrap_or(by_default).max(least)
    }

    /// Gives a route that is about to take over as many replicas as the one before it has, as far as there is room.
    pub(crate) async fn match_replicas(&self, new: &Route, old: &Route) {
        if std::ptr::eq(new, old) {
            return;
        }
        let (least, most) = self.replica_range(&new.revision).into_inner();
        let starting = old.scaler.lock().starting.len();
        let wanted = (old.further.read().len() + starting).clamp(least as usize - 1, most as usize - 1);
        let missing = wanted.saturating_sub(new.further.read().len());
        let places = (0..missing).map_while(|_| Arc::clone(&new.pool.further_replicas).try_acquire_owned().ok());
        let starting: Vec<_> = places.map(|place| self.start_replica(new, place)).collect();
        for (replica, loaded) in starting {
            if let Ok(Ok(())) = loaded.await {
                new.further.write().push(replica);
                new.revision.status.lock().scaling_reason =
                    format!("took over with {} replicas", 1 + new.further.read().len());
            }
        }
    }

    fn start_replica(
        &self,
        route: &Route,
        place: OwnedSemaphorePermit,
    ) -> (Arc<Replica>, oneshot::Receiver<Result<()>>) {
        let (on_loaded, loaded) = oneshot::channel();
        let host = self.start_host(Launcher { claim: ClaimId::generate(), ..route.home.launcher.clone() }, Some(place));
        (Arc::new(Replica::further(host, &route.revision, on_loaded)), loaded)
    }
}

impl Scaler {
    fn observe(&mut self, route: &Route, now: Instant) -> Observation {
        let metrics = route.revision.status.lock().metrics;
        let Some((then, before)) = self.last_tick.replace((now, metrics)) else { return Observation::default() };
        let Counts { requests, errors, queue_time, run_time, .. } = Counts::between(&before, &metrics);
        Observation {
            busy: run_time.as_secs_f64() / (now - then).as_secs_f64().max(1e-3),
            queue_time,
            requests: requests + errors,
        }
    }

    /// Puts replicas that have loaded to work, drops those that have failed, and returns whether none is pending.
    fn has_settled(&mut self, route: &Route) -> bool {
        let mut failure = None;
        self.starting.retain_mut(|(replica, loaded)| {
            match loaded.try_recv() {
                Err(TryRecvError::Empty) => return true,
                Ok(Ok(())) => route.further.write().push(Arc::clone(replica)),
                Ok(Err(error)) => failure = Some(error.message),
                Err(TryRecvError::Closed) => {}
            }
            false
        });
        route.further.write().retain(|replica| replica.failure().map(|reason| failure = Some(reason)).is_none());
        if let Some(reason) = failure {
            route.revision.status.lock().scaling_reason = format!("a further replica has failed: {reason}");
            self.resting_ticks = TICKS_AFTER_FAILURE;
        }
        self.resting_ticks = self.resting_ticks.saturating_sub(1);
        self.starting.is_empty() && self.resting_ticks == 0
    }
}
