//! What the leader keeps of one tenant's indexes, and how many replicas each has.

use std::{
    sync::{Arc, atomic::AtomicU64},
    time::{Duration, Instant},
};

use anser_base::{ClaimId, Code, Error, IndexId, Name, Result, Transaction};
use bytes::Bytes;
use foldhash::HashMap;
use futures_util::{FutureExt, future::join_all};
use parking_lot::Mutex;

use super::{
    Definition, IndexState, IndexStatus,
    replica::{Phase, Replica, Supply},
};
use crate::{
    Options, Serving,
    admission::full,
    entity::index,
    host::MIN_START_INTERVAL,
    link::Launcher,
    pool::Pool,
    scaling::{DEFAULT_MAX_REPLICAS, Observation, Policy},
};

/// Each is a process or a pod. Beyond this, waking an index puts the one to sleep that has been unused the longest.
const MAX_REPLICAS: usize = 32;
/// So that there is always room to wake one.
pub(super) const MAX_STANDING_REPLICAS: u32 = 16;
/// After a replica is lost before its graph is whole, only a call starts another within this time.
const REST: Duration = Duration::from_secs(30);

#[derive(Default)]
pub(crate) struct Shelf {
    /// Held by whoever changes the tenant's indexes or vectors, or reads them for a replica. All replicas thus get the
    /// changes in the database's order, and a tenant takes one connection at most.
    pub(super) turn: Arc<tokio::sync::Mutex<()>>,
    open: Mutex<HashMap<Name, Open>>,
}

/// What calls need of an index's row.
pub(super) struct Card {
    pub id: IndexId,
    pub name: Name,
    pub definition: Definition,
    pub options: Options,
    pub max_replicas: u32,
    /// What the last search took, and so what is set aside for the next.
    pub search_nanos: AtomicU64,
}

struct Open {
    card: Arc<Card>,
    /// A search holds a clone, so the count of each `Arc` is that replica's load.
    replicas: Vec<Arc<Replica>>,
    /// Those that a rebuild replaces.
    outgoing: Vec<Arc<Replica>>,
    /// How many there are to be, if it is awake.
    wanted: u32,
    /// `None` while it is asleep.
    used_at: Option<Instant>,
    next_start: Instant,
    failure: Option<(Instant, Error)>,
    policy: Policy,
}

impl Shelf {
    pub(super) fn card(&self, name: &Name) -> Option<Arc<Card>> {
        self.open.lock().get(name).map(|open| Arc::clone(&open.card))
    }

    /// The caller holds the turn.
    pub(super) fn file(&self, card: Card) -> Arc<Card> {
        let (mut shelf, card) = (self.open.lock(), Arc::new(card));
        let open = shelf.entry(card.name.clone()).or_insert_with(|| {
            let (replicas, outgoing, used_at, failure, policy) = Default::default();
            let (card, next_start) = (Arc::clone(&card), Instant::now());
            Open { card, replicas, outgoing, wanted: 1, used_at, next_start, failure, policy }
        });
        open.card = Arc::clone(&card);
        card
    }

    /// One index, or all. A later call reads it from the database again.
    pub(super) fn forget(&self, name: Option<&Name>) {
        self.open.lock().retain(|other, _| name.is_some_and(|name| name != other));
    }

    /// A commit that fails may yet have held, and the replicas would then lack it.
    pub(super) async fn commit(&self, transaction: Transaction, name: &Name) -> Result<()> {
        Ok(transaction.commit().await.inspect_err(|_| self.forget(Some(name)))?)
    }

    /// The caller holds the turn for this, and need not for the wait.
    pub(super) fn spread(&self, name: &Name, commands: &[Bytes]) -> impl Future<Output = ()> + use<> {
        let shelf = self.open.lock();
        let replicas = shelf.get(name).into_iter().flat_map(Open::all);
        join_all(replicas.flat_map(|replica| commands.iter().map(|command| replica.change(command)))).map(drop)
    }

    pub(super) fn status(&self, name: &Name) -> IndexStatus {
        let mut shelf = self.open.lock();
        let Some(open) = shelf.get_mut(name) else { return IndexStatus::default() };
        open.drop_lost();
        let (replicas, unlinked) = (open.all().filter(|it| it.phase().serves()).count() as u32, open.unlinked());
        let state = match replicas {
            1.. if unlinked > 0 || !open.outgoing.is_empty() => IndexState::Building,
            1.. => IndexState::Ready,
            0 if open.failure.is_some() && open.replicas.is_empty() => IndexState::Failed,
            0 if open.used_at.is_none() && open.card.options.min_replicas == 0 => IndexState::Asleep,
            0 => IndexState::Loading,
        };
        IndexStatus {
            state,
            failure: open.failure.as_ref().map(|(_, error)| error.message.clone()),
            replicas,
            unlinked,
        }
    }
}

impl Open {
    fn all(&self) -> impl Iterator<Item = &Arc<Replica>> {
        self.replicas.iter().chain(&self.outgoing)
    }

    fn unlinked(&self) -> u64 {
        self.all().map(|replica| replica.status.work.lock().unlinked).max().unwrap_or(0)
    }

    fn drop_lost(&mut self) {
        let mut is_alive = |replica: &Arc<Replica>| {
            let Phase::Lost(error) = &*replica.phase() else { return true };
            if !replica.status.work.lock().has_been_whole {
                self.failure = Some((Instant::now(), error.clone()));
            }
            false
        };
        self.replicas.retain(&mut is_alive);
        self.outgoing.retain(is_alive);
    }

    fn sleep(&mut self) {
        (self.replicas, self.outgoing, self.used_at, self.failure, self.policy) = Default::default();
        self.wanted = 1;
    }

    /// Drops the replicas that are not needed, and returns how many are missing. Call it once a second.
    fn review(&mut self, now: Instant) -> usize {
        self.drop_lost();
        let card = Arc::clone(&self.card);
        let is_whole = !self.replicas.is_empty() && self.replicas.iter().all(|it| *it.phase() == Phase::Whole);
        // Or a large index that is seldom used would never get its graph.
        let is_at_work = !is_whole && !self.replicas.is_empty() || self.unlinked() > 0;
        let is_in_use = self.all().any(|replica| Arc::strong_count(replica) > 1);
        if card.options.min_replicas > 0 || is_in_use || is_at_work && self.failure.is_none() {
            self.used_at = Some(now);
        }
        if self.used_at.is_none_or(|time| now - time >= card.options.idle_timeout()) {
            self.sleep();
            return 0;
        }
        let (range, seen) = (card.options.min_replicas.max(1)..=card.max_replicas, self.take_searches());
        if is_whole {
            (self.outgoing, self.failure) = (Vec::new(), self.failure.take().filter(|(time, _)| now - *time < REST));
            let decide = || self.policy.decide(seen, self.wanted, range.clone(), card.options.latency_target());
            // Scans make a replica look busy, and another would only have the same vectors to link.
            self.wanted = (!is_at_work).then(decide).flatten().map_or(self.wanted, |decision| decision.replicas);
        }
        self.wanted = self.wanted.clamp(*range.start(), *range.end());
        self.replicas.truncate(self.wanted as usize);
        let is_resting = self.failure.as_ref().is_some_and(|(time, _)| now - *time < REST);
        if is_resting { 0 } else { self.wanted as usize - self.replicas.len() }
    }

    fn take_searches(&self) -> Observation {
        let each = self.all().map(|replica| std::mem::take(&mut replica.status.work.lock().searches));
        each.fold(Observation::default(), |sum, it| Observation {
            busy: sum.busy + it.busy,
            queue_time: sum.queue_time + it.queue_time,
            requests: sum.requests + it.requests,
        })
    }
}

impl Serving {
    pub(super) fn card(&self, row: &index::Model) -> Result<Card> {
        let (options, by_default) =
            (row.options.clone(), DEFAULT_MAX_REPLICAS.min(self.settings.worker_threads as u32));
        Ok(Card {
            id: row.id,
            name: row.name.clone().ok_or_else(|| Error::not_found("index", row.id))?,
            definition: row.definition.clone(),
            max_replicas: options.max_replicas.unwrap_or(by_default).max(options.min_replicas).max(1),
            options,
            search_nanos: 0.into(),
        })
    }

    /// The least loaded of those that are furthest along. It wakes the index if need be.
    pub(super) fn best_replica(&self, pool: &Pool, card: &Card) -> Result<Arc<Replica>> {
        let mut shelf = pool.indexes.open.lock();
        let open = used(&mut shelf, card)?;
        let rank = |replica: &&Arc<Replica>| {
            let phase = replica.phase();
            (!phase.serves(), *phase != Phase::Whole, Arc::strong_count(replica))
        };
        match open.all().min_by_key(rank) {
            Some(replica) => Ok(Arc::clone(replica)),
            None => make_room(&mut shelf, card).map(|open| self.start_index_replica(pool, open)),
        }
    }

    pub(super) fn replace_replicas(&self, pool: &Pool, card: &Card) -> Result<()> {
        let mut shelf = pool.indexes.open.lock();
        if used(&mut shelf, card)?.outgoing.is_empty() {
            let open = make_room(&mut shelf, card)?;
            (open.outgoing, open.failure) = (std::mem::take(&mut open.replicas), None);
            self.start_index_replica(pool, open);
        }
        Ok(())
    }

    /// Adds and removes replicas, and puts idle indexes to sleep. For the leader, once a second.
    pub fn scale_indexes(&self) {
        let pools: Vec<_> = self.pools.read().iter().map(|(&tenant, pool)| (tenant, Arc::clone(pool))).collect();
        for (tenant, pool) in pools {
            let mut shelf = pool.indexes.open.lock();
            if !shelf.is_empty() && self.tenants.check_not_suspended(tenant).is_err() {
                shelf.values_mut().for_each(Open::sleep);
                continue;
            }
            let missing = |open: &mut Open| (Arc::clone(&open.card), open.all().count(), open.review(Instant::now()));
            for (card, present, missing) in Vec::from_iter(shelf.values_mut().map(missing)) {
                for present in present..present + missing {
                    // Only a minimum is worth another index's sleep.
                    let may_start = replica_count(&shelf) < MAX_REPLICAS
                        || present < card.options.min_replicas as usize && make_room(&mut shelf, &card).is_ok();
                    if let Some(open) = shelf.get_mut(&card.name).filter(|open| may_start && open.used_at.is_some()) {
                        self.start_index_replica(&pool, open);
                    }
                }
            }
        }
    }

    fn start_index_replica(&self, pool: &Pool, open: &mut Open) -> Arc<Replica> {
        let mut launcher = Launcher { claim: ClaimId::generate(), ..pool.shared.launcher.clone() };
        launcher.config.holds_index = true;
        let not_before = open.next_start.max(Instant::now());
        open.next_start = not_before + MIN_START_INTERVAL;
        let supply = Supply {
            launcher,
            billing: Arc::clone(&self.billing),
            database: self.database.clone(),
            turn: Arc::clone(&pool.indexes.turn),
            index: open.card.id,
            space: open.card.definition.space,
            not_before,
        };
        let replica = Arc::new(Replica::start(supply, self.next_runtime()));
        open.replicas.push(Arc::clone(&replica));
        replica
    }
}

/// It may have been deleted since its card was taken.
fn used<'a>(shelf: &'a mut HashMap<Name, Open>, card: &Card) -> Result<&'a mut Open> {
    let open = shelf.get_mut(&card.name).filter(|open| open.card.id == card.id).ok_or_else(|| {
        Code::Unavailable.because("the index has just been closed; try again").retry_after(Duration::ZERO)
    })?;
    open.used_at = Some(Instant::now());
    open.drop_lost();
    Ok(open)
}

fn make_room<'a>(shelf: &'a mut HashMap<Name, Open>, card: &Card) -> Result<&'a mut Open> {
    if replica_count(shelf) >= MAX_REPLICAS {
        let may_sleep = |open: &&mut Open| {
            let is_idle = open.all().map(Arc::strong_count).max() == Some(1);
            is_idle && open.card.options.min_replicas == 0 && open.card.id != card.id
        };
        let none = || full(format!("this tenant's indexes have their limit of {MAX_REPLICAS} replicas, all in use"));
        shelf.values_mut().filter(may_sleep).min_by_key(|open| open.used_at).ok_or_else(none)?.sleep();
    }
    used(shelf, card)
}

fn replica_count(shelf: &HashMap<Name, Open>) -> usize {
    shelf.values().map(|open| open.all().count()).sum()
}
