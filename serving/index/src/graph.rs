//! The vectors, and the two ways to find the nearest.
//!
//! Linking a vector into usearch's graph takes as long as several searches. So a new one first waits outside it,
//! where a scan finds it, and neither a large write nor a cold start keeps searches waiting.
//!
//! usearch gets each vector's address in place of its values. There is thus one copy, for scans and walks alike.

use std::ptr;

use roaring::RoaringBitmap;
use usearch::{IndexOptions, MetricKind, ScalarKind};

use crate::{
    Error, Metric, Space, Storage,
    arena::Arena,
    scalar::{Half, Scalar, dot, squared_distance},
};

pub(crate) type Key = u32;
type Result<T> = std::result::Result<T, Error>;
type Address = [u8; size_of::<usize>()];

const LINKS: usize = 16;
const BUILD_EXPANSION: usize = 128;
const FIRST_CAPACITY: usize = 1024;

pub(crate) struct Neighbour {
    pub key: Key,
    /// Less is nearer: a negated cosine or product, or the square of a distance.
    pub distance: f32,
}

/// A [`Graph`] of any type of value.
pub(crate) trait Vectors {
    fn insert(&mut self, key: Key, packed: &[u8]) -> Result<()>;
    fn remove(&mut self, key: Key) -> Result<()>;
    fn unlinked(&self) -> &RoaringBitmap;
    fn link_one(&mut self) -> Result<()>;
    /// How many nodes the graph has, with those of vectors that have been removed.
    fn nodes(&self) -> u64;
    /// Approximate, among those that are linked, with `expansion` candidates in hand.
    fn walk(&self, to: &[f32], count: usize, expansion: usize, among: Option<&RoaringBitmap>)
    -> Result<Vec<Neighbour>>;
    /// Adds the distance of each. usearch's own exact search takes no filter.
    fn scan(&self, to: &[f32], among: &RoaringBitmap, found: &mut Vec<Neighbour>);
    /// Whether so many nodes point at a vector that has taken their own one's place that a walk would lose its way.
    fn is_in_upheaval(&self) -> bool;
}

pub(crate) fn new(space: Space) -> Result<Box<dyn Vectors>> {
    Ok(match space.storage {
        Storage::F32 => Box::new(Graph::<f32>::new(space)?),
        Storage::F16 => Box::new(Graph::<Half>::new(space)?),
        Storage::I8 => Box::new(Graph::<i8>::new(space)?),
    })
}

struct Graph<T> {
    space: Space,
    distance: fn(&[T], &[T]) -> f32,
    linked: usearch::Index,
    arena: Arena<T>,
    nodes: u64,
    unlinked: RoaringBitmap,
}

impl<T: Scalar> Graph<T> {
    fn new(space: Space) -> Result<Self> {
        let distance: fn(&[T], &[T]) -> f32 = match (space.metric, space.storage) {
            (Metric::Cosine, Storage::I8) => |a, b| -dot(a, b) / (dot(a, a) * dot(b, b)).sqrt(),
            // Other points under cosine have the length 1.
            (Metric::Cosine | Metric::Dot, _) => |a, b| -dot(a, b),
            (Metric::L2, _) => squared_distance,
        };
        let mut linked = usearch::Index::new(&IndexOptions {
            dimensions: size_of::<Address>(),
            metric: MetricKind::L2sq,
            quantization: ScalarKind::U8,
            connectivity: LINKS,
            expansion_add: BUILD_EXPANSION,
            ..Default::default()
        })?;
        #[expect(unsafe_code)]
        // SAFETY: usearch passes only what `address` has made: that of the query of the walk under way, or one in the
        // arena. That frees nothing, and cannot change during a call to usearch.
        let point = move |held: *const u8| unsafe {
            let start = ptr::with_exposed_provenance(usize::from_ne_bytes(held.cast::<Address>().read()));
            std::slice::from_raw_parts(start, space.dimension)
        };
        linked.change_metric::<u8>(Box::new(move |a, b| distance(point(a), point(b))));
        Ok(Self {
            space,
            distance,
            linked,
            arena: Arena::new(space.dimension),
            nodes: 0,
            unlinked: RoaringBitmap::new(),
        })
    }
}

fn address<T>(start: *const T) -> Address {
    start.expose_provenance().to_ne_bytes()
}

impl<T: Scalar> Vectors for Graph<T> {
    fn insert(&mut self, key: Key, packed: &[u8]) -> Result<()> {
        match self.space.storage {
            // These are stored as they were given.
            Storage::F32 => self.arena.set(key, self.space.point(&self.space.unpack(packed))),
            Storage::F16 | Storage::I8 => self.arena.set(key, T::unpack(packed)),
        }?;
        self.unlinked.insert(key);
        Ok(())
    }

    fn remove(&mut self, key: Key) -> Result<()> {
        if !self.unlinked.remove(key) {
            self.linked.remove(key.into())?;
        }
        Ok(())
    }

    fn unlinked(&self) -> &RoaringBitmap {
        &self.unlinked
    }

    fn link_one(&mut self) -> Result<()> {
        let Some(key) = self.unlinked.min() else { return Ok(()) };
        if self.linked.size() >= self.linked.capacity() {
            self.linked.reserve_capacity_and_threads((self.linked.size() * 3 / 2).max(FIRST_CAPACITY), 1)?;
        }
        self.unlinked.remove(key);
        self.linked.add(key.into(), &address(self.arena.start(key)))?;
        // It takes the node of a removed one, if there is any.
        self.nodes = self.nodes.max(self.linked.size() as u64);
        Ok(())
    }

    fn nodes(&self) -> u64 {
        self.nodes
    }

    fn walk(
        &self,
        to: &[f32],
        count: usize,
        expansion: usize,
        among: Option<&RoaringBitmap>,
    ) -> Result<Vec<Neighbour>> {
        self.linked.change_expansion_search(expansion);
        let point = self.space.point::<T>(to);
        let found = match among {
            Some(keys) => self.linked.filtered_search(&address(point.as_ptr()), count, |key| keys.contains(key as Key)),
            None => self.linked.search(&address(point.as_ptr()), count),
        }?;
        let pairs = found.keys.into_iter().zip(found.distances);
        Ok(pairs.map(|(key, distance)| Neighbour { key: key as Key, distance }).collect())
    }

    fn scan(&self, to: &[f32], among: &RoaringBitmap, found: &mut Vec<Neighbour>) {
        let point = self.space.point::<T>(to);
        found.extend(among.iter().map(|key| Neighbour { key, distance: (self.distance)(&point, self.arena.get(key)) }));
    }

    fn is_in_upheaval(&self) -> bool {
        self.unlinked.len().min(self.nodes - self.linked.size() as u64) > self.nodes / 8
    }
}
