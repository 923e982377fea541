//! One tenant's endpoints, and the replicas that serve them.

use std::{
    sync::{Arc, atomic::AtomicUsize},
    time::{Duration, Instant},
};

use anser_base::{Code, Error, Name, Result, Time};
use anser_tensor::frame::Slot;
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, SemaphorePermit, oneshot};

use crate::{
    Relay,
    batcher::{Arrival, Job},
    home::Home,
    host::{Host, Message},
    indexes::Shelf,
    link::Launcher,
    programs::Logs,
    revision::{Revision, State},
    routing::Routing,
    scaling::{MAX_FURTHER_REPLICAS, Scaler},
    servers::Upstream,
};

const MAX_WAITING_DEPLOYS: usize = 100;
/// What a tenant's shadow requests may hold at once. Each counts for at least one.
const SHADOW_MEBIBYTES: usize = 256;

pub(crate) struct Pool {
    pub routes: RwLock<HashMap<Name, Routing>>,
    pub shared: Home,
    /// Held by whoever changes the tenant's endpoints or deletes its models.
    pub changing: tokio::sync::Mutex<()>,
    /// The tenant's admitted requests, and the bytes that they hold.
    pub requests: AtomicUsize,
    pub bytes: AtomicUsize,
    pub background: Arc<Semaphore>,
    /// Places for deploys, which wait for `changing` one behind another.
    deploys: Semaphore,
    shadows: Arc<Semaphore>,
    pub further_replicas: Arc<Semaphore>,
    pub tuning: tokio::sync::Mutex<()>,
    pub logs: Logs,
    pub indexes: Shelf,
}

/// Keeps a revision loaded. Each request holds one, so a replaced revision stays until its last has ended.
pub(crate) struct Route {
    pub revision: Arc<Revision>,
    pub pool: Arc<Pool>,
    pub home: Home,
    /// Set if the leader has its workers, and there are none here.
    pub relay: Option<Arc<dyn Relay>>,
    first: Arc<Replica>,
    pub further: RwLock<Vec<Arc<Replica>>>,
    pub scaler: Mutex<Scaler>,
}

/// A revision in one worker. Each of its jobs holds a clone of the `Arc`, whose count is thus its load.
pub(crate) struct Replica {
    host: Host,
    slot: Slot,
    state: Arc<Mutex<State>>,
}

impl Pool {
    pub fn new(shared: Home) -> Arc<Self> {
        let (routes, changing, requests, bytes, tuning, logs, indexes) = Default::default();
        Arc::new(Self {
            background: Arc::new(Semaphore::new(shared.launcher.config.engine_threads)),
            deploys: Semaphore::new(MAX_WAITING_DEPLOYS),
            shadows: Arc::new(Semaphore::new(SHADOW_MEBIBYTES)),
            further_replicas: Arc::new(Semaphore::new(MAX_FURTHER_REPLICAS)),
            routes,
            shared,
            changing,
            requests,
            bytes,
            tuning,
            logs,
            indexes,
        })
    }

    pub fn room_for_shadow(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        let mebibytes = bytes.div_ceil(1 << 20).clamp(1, SHADOW_MEBIBYTES);
        Arc::clone(&self.shadows).try_acquire_many_owned(mebibytes as u32).ok()
    }

    pub fn place_for_deploy(&self) -> Result<SemaphorePermit<'_>> {
        self.deploys.try_acquire().map_err(|_| {
            let error = Code::RateLimited.because(format!("a tenant can have {MAX_WAITING_DEPLOYS} deploys waiting"));
            error.retry_after(Duration::from_secs(1))
        })
    }

    /// Has the worker at `home` load a revision, and tells `on_loaded` how that went.
    pub fn add(
        self: &Arc<Self>,
        revision: Arc<Revision>,
        home: Home,
        on_loaded: Option<oneshot::Sender<Result<()>>>,
    ) -> Arc<Route> {
        let arrival =
            Arrival { state: Arc::clone(&revision.state), revision: Arc::clone(&revision), on_loaded, is_first: true };
        let (first, (further, scaler)) = (Arc::new(Replica::start(home.host.clone(), arrival)), Default::default());
        Arc::new(Route { revision, pool: Arc::clone(self), home, relay: None, first, further, scaler })
    }

    pub fn add_relayed(
        self: &Arc<Self>,
        revision: Arc<Revision>,
        launcher: Launcher,
        relay: Arc<dyn Relay>,
    ) -> Arc<Route> {
        *revision.state.lock() = State::Ready;
        let first =
            Arc::new(Replica { host: Host::nowhere(), slot: revision.slot, state: Arc::clone(&revision.state) });
        let (home, (further, scaler)) = (Home { launcher, host: Host::nowhere() }, Default::default());
        Arc::new(Route { revision, pool: Arc::clone(self), home, relay: Some(relay), first, further, scaler })
    }

    /// Gives an endpoint's requests to `routing`, which goes on with the endpoint's history.
    pub fn switch(&self, name: Name, mut routing: Routing, now: Time) {
        let mut routes = self.routes.write();
        routing.history = routes.remove(&name).map(|old| old.into_history(now)).unwrap_or_default();
        routes.insert(name, routing);
    }
}

impl Route {
    /// The revision, to describe. One that failed is tried again, as a client that waits for it sends no request.
    pub fn look(&self) -> Arc<Revision> {
        if self.first.failure().is_some() {
            self.wake_first();
        }
        Arc::clone(&self.revision)
    }

    /// Like [`Self::look`], for a listing, which must not start a worker of the endpoint's own.
    pub fn glance(&self) -> Arc<Revision> {
        if self.revision.has_own_workers() { Arc::clone(&self.revision) } else { self.look() }
    }

    /// Counts a request that has just ended, unless the leader has.
    pub fn count(&self, started: Instant, answered: bool) {
        if self.relay.is_none() {
            self.revision.count(started, answered);
        }
    }

    /// For when its workers may not be paid for any more.
    pub fn halt(&self) {
        self.further.write().clear();
        self.first.host.send(Message::Restart);
    }

    pub fn wake_first(&self) {
        self.first.host.send(Message::Wake(self.first.slot));
    }

    /// The ready replica with the fewest jobs. If none is ready the first, where the job waits for it.
    pub fn least_loaded(&self) -> Arc<Replica> {
        let further = self.further.read();
        if further.is_empty() {
            return Arc::clone(&self.first);
        }
        let ready =
            [&self.first].into_iter().chain(further.iter()).filter(|replica| *replica.state.lock() == State::Ready);
        Arc::clone(ready.min_by_key(|replica| Arc::strong_count(replica)).unwrap_or(&self.first))
    }
}

impl Replica {
    fn start(host: Host, arrival: Arrival) -> Self {
        let replica = Self { host, slot: arrival.revision.slot, state: Arc::clone(&arrival.state) };
        replica.host.send(Message::Add(arrival));
        replica
    }

    pub fn further(host: Host, revision: &Arc<Revision>, on_loaded: oneshot::Sender<Result<()>>) -> Self {
        Self::start(
            host,
            Arrival {
                revision: Arc::clone(revision),
                state: Arc::default(),
                on_loaded: Some(on_loaded),
                is_first: false,
            },
        )
    }

    pub fn failure(&self) -> Option<String> {
        if let State::Failed(reason) = &*self.state.lock() { Some(reason.clone()) } else { None }
    }

    /// For a server. It is started if need be.
    pub async fn upstream(&self) -> Result<Arc<Upstream>> {
        let (caller, upstream) = oneshot::channel();
        self.host.send(Message::Call(caller));
        upstream.await.unwrap_or_else(|_| Err(stopping()))
    }

    pub fn submit(&self, job: Job) {
        self.host.send(Message::Job(self.slot, job));
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.host.send(Message::Remove(self.slot));
    }
}

pub(crate) fn stopping() -> Error {
    Code::Unavailable.because("the server is stopping")
}
