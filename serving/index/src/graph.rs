//! The vectors, which usearch holds, and the two ways to find the nearest.

use roaring::RoaringBitmap;
use usearch::{IndexOptions, MetricKind, ScalarKind, VectorType};

use crate::{Metric, Space, Storage, space::Point};

pub(crate) type Key = u32;
type Result<T> = std::result::Result<T, cxx::Exception>;

const LINKS: usize = 16;
const BUILD_EXPANSION: usize = 128;
const FIRST_CAPACITY: usize = 1024;

pub(crate) struct Neighbour {
    pub key: Key,
    /// A cosine, a product or a distance.
    pub score: f32,
}

pub(crate) struct Graph {
    vectors: usearch::Index,
    kind: MetricKind,
}

impl Graph {
    pub fn new(space: Space) -> Result<Self> {
        let kind = match (space.metric, space.storage) {
            (Metric::Cosine, Storage::I8) => MetricKind::Cos,
            // Other points under cosine have the length 1, and a product is a third of the work.
            (Metric::Cosine | Metric::Dot, _) => MetricKind::IP,
            (Metric::L2, _) => MetricKind::L2sq,
        };
        let quantization = match space.storage {
            Storage::F32 => ScalarKind::F32,
            Storage::F16 => ScalarKind::F16,
            Storage::I8 => ScalarKind::I8,
        };
        let options = IndexOptions {
            dimensions: space.dimension,
            metric: kind,
            quantization,
            connectivity: LINKS,
            expansion_add: BUILD_EXPANSION,
            ..Default::default()
        };
        Ok(Self { vectors: usearch::Index::new(&options)?, kind })
    }

    pub fn insert(&mut self, key: Key, point: &Point) -> Result<()> {
        if self.vectors.size() >= self.vectors.capacity() {
            self.vectors.reserve_capacity_and_threads((self.vectors.size() * 3 / 2).max(FIRST_CAPACITY), 1)?;
        }
        match point {
            Point::Floats(values) => self.vectors.add(key.into(), values),
            Point::Bytes(values) => self.vectors.add(key.into(), values),
        }
    }

    pub fn remove(&mut self, key: Key) -> Result<()> {
        self.vectors.remove(key.into()).map(drop)
    }

    /// Approximate, with `expansion` candidates in hand. It gives no scores: usearch takes a product from 1, which
    /// loses the digits of a small one.
    pub fn walk(
        &mut self,
        point: &Point,
        count: usize,
        expansion: usize,
        among: Option<&RoaringBitmap>,
    ) -> Result<RoaringBitmap> {
        self.vectors.change_expansion_search(expansion);
        let is_wanted = |key| among.is_none_or(|keys| keys.contains(key as Key));
        let found = match point {
            Point::Floats(values) => self.vectors.filtered_search(values, count, is_wanted),
            Point::Bytes(values) => self.vectors.filtered_search(values, count, is_wanted),
        }?;
        Ok(found.keys.into_iter().map(|key| key as Key).collect())
    }

    /// Exact. usearch's own exact search takes no filter.
    pub fn scan(&self, point: &Point, count: usize, among: &RoaringBitmap) -> Result<Vec<Neighbour>> {
        let mut all = match point {
            Point::Floats(values) => self.scores(values, among),
            Point::Bytes(values) => self.scores(values, among),
        }?;
        let sign = if self.kind == MetricKind::L2sq { 1.0 } else { -1.0 };
        let order =
            |a: &Neighbour, b: &Neighbour| (sign * a.score).total_cmp(&(sign * b.score)).then(a.key.cmp(&b.key));
        if count < all.len() {
            all.select_nth_unstable_by(count, order);
            all.truncate(count);
        }
        all.sort_unstable_by(order);
        Ok(all)
    }

    fn scores<T: VectorType + Copy + Into<f32>>(&self, query: &[T], keys: &RoaringBitmap) -> Result<Vec<Neighbour>> {
        let (mut other, query_square) = (query.to_vec(), dot(query, query));
        let neighbour = |key: Key| {
            self.vectors.get(key.into(), &mut other)?;
            let score = match self.kind {
                MetricKind::L2sq => sum_of(query, &other, |a, b| (a - b) * (a - b)).sqrt(),
                MetricKind::Cos => dot(query, &other) / (query_square * dot(&other, &other)).sqrt(),
                _ => dot(query, &other),
            };
            Ok(Neighbour { key, score })
        };
        keys.iter().map(neighbour).collect()
    }
}

fn dot<T: Copy + Into<f32>>(a: &[T], b: &[T]) -> f32 {
    sum_of(a, b, |a, b| a * b)
}

/// In lanes, as the compiler will not reorder one sum of floats to vectorise it.
fn sum_of<T: Copy + Into<f32>>(a: &[T], b: &[T], term: impl Fn(f32, f32) -> f32) -> f32 {
    const LANES: usize = 16;

    let ((a_chunks, a_rest), (b_chunks, b_rest)) = (a.as_chunks::<LANES>(), b.as_chunks::<LANES>());
    let mut sums = [0.0; LANES];
    let mut add = |a: &[T], b: &[T]| {
        for ((sum, &a), &b) in sums.iter_mut().zip(a).zip(b) {
            *sum += term(a.into(), b.into());
        }
    };
    a_chunks.iter().zip(b_chunks).for_each(|(a, b)| add(a, b));
    add(a_rest, b_rest);
    sums.iter().sum()
}
