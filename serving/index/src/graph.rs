//! The vectors, and the two ways to find the nearest.
//!
//! Linking a vector into usearch's graph takes as long as several searches. So a new one first waits outside it,
//! where a scan finds it, and neither a large write nor a cold start keeps searches waiting.

use roaring::RoaringBitmap;
use usearch::{IndexOptions, MetricKind};

use crate::{
    Metric, Space, Storage,
    scalar::{Half, Scalar, dot, squared_distance},
};

pub(crate) type Key = u32;
pub(crate) type Result<T> = std::result::Result<T, cxx::Exception>;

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
    fn insert(&mut self, key: Key, packed: &[u8]);
    fn remove(&mut self, key: Key) -> Result<()>;
    fn unlinked(&self) -> &RoaringBitmap;
    fn link_one(&mut self) -> Result<()>;
    /// Approximate, among those that are linked, with `expansion` candidates in hand.
    fn walk(&self, to: &[f32], count: usize, expansion: usize, among: Option<&RoaringBitmap>)
    -> Result<Vec<Neighbour>>;
    /// The distance of each. usearch's own exact search takes no filter.
    fn scan(&self, to: &[f32], among: &RoaringBitmap) -> Result<Vec<Neighbour>>;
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
    /// By key. Each is freed when usearch has its copy.
    waiting: Vec<Option<Box<[T]>>>,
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
            dimensions: space.dimension,
            metric: MetricKind::L2sq,
            quantization: T::KIND,
            connectivity: LINKS,
            expansion_add: BUILD_EXPANSION,
            ..Default::default()
        })?;
        #[expect(unsafe_code)]
        // SAFETY: usearch passes whole vectors of the type and dimension above, which it keeps during the call.
        let point =
            move |start: *const T::Foreign| unsafe { std::slice::from_raw_parts(start.cast(), space.dimension) };
        linked.change_metric::<T::Foreign>(Box::new(move |a, b| distance(point(a), point(b))));
        Ok(Self { space, distance, linked, waiting: Vec::new(), unlinked: RoaringBitmap::new() })
    }
}

impl<T: Scalar> Vectors for Graph<T> {
    fn insert(&mut self, key: Key, packed: &[u8]) {
        if self.waiting.len() <= key as usize {
            self.waiting.resize(key as usize + 1, None);
        }
        self.waiting[key as usize] = Some(match self.space.storage {
            // These are stored as they were given.
            Storage::F32 => self.space.point(&self.space.unpack(packed)),
            Storage::F16 | Storage::I8 => T::unpack(packed).collect(),
        });
        self.unlinked.insert(key);
    }

    fn remove(&mut self, key: Key) -> Result<()> {
        self.waiting[key as usize] = None;
        if self.unlinked.remove(key) { Ok(()) } else { self.linked.remove(key.into()).map(drop) }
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
        self.waiting[key as usize].take().map_or(Ok(()), |point| self.linked.add(key.into(), T::foreign(&point)))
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
            Some(keys) => self.linked.filtered_search(T::foreign(&point), count, |key| keys.contains(key as Key)),
            None => self.linked.search(T::foreign(&point), count),
        }?;
        let pairs = found.keys.into_iter().zip(found.distances);
        Ok(pairs.map(|(key, distance)| Neighbour { key: key as Key, distance }).collect())
    }

    fn scan(&self, to: &[f32], among: &RoaringBitmap) -> Result<Vec<Neighbour>> {
        let (point, mut copy) = (self.space.point::<T>(to), vec![T::default(); self.space.dimension]);
        let neighbour = |key: Key| {
            let other = match &self.waiting[key as usize] {
                Some(other) => other,
                None => self.linked.get(key.into(), T::foreign_mut(&mut copy)).map(|_| &copy[..])?,
            };
            Ok(Neighbour { key, distance: (self.distance)(&point, other) })
        };
        among.iter().map(neighbour).collect()
    }
}
