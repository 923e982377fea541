//! The vectors, and the two ways to find the nearest.
//!
//! Linking a vector into usearch's graph takes as long as several searches. So a new one first waits outside it,
//! where a scan finds it, and neither a large write nor a cold start keeps searches waiting.

use roaring::RoaringBitmap;

use crate::{
    Error, Space, Storage,
    arena::Arena,
    distance::{self, Values},
    links::{Compass, Links, Node},
    scalar::Half,
    store::{Halves, Store},
};

pub(crate) type Key = u32;
type Result<T> = std::result::Result<T, Error>;

pub(crate) struct Neighbour {
    pub key: Key,
    /// See [`distance::between`].
    pub distance: f32,
}

/// A [`Graph`] of any type of value.
pub(crate) trait Vectors {
    fn insert(&mut self, key: Key, packed: &[u8]) -> Result<()>;
    fn remove(&mut self, key: Key);
    fn unlinked(&self) -> &RoaringBitmap;
    fn link_one(&mut self) -> Result<()>;
    /// How many nodes the graph has, with those of vectors that have been removed.
    fn nodes(&self) -> u64;
    /// The `count` nearest, and perhaps more, that a walk with `expansion` candidates in hand finds among the linked.
    fn walk(&self, to: &[f32], count: usize, expansion: usize, among: Option<&RoaringBitmap>)
    -> Result<Vec<Neighbour>>;
    /// Adds the distance of each.
    fn scan(&self, to: &[f32], among: &RoaringBitmap, found: &mut Vec<Neighbour>);
    /// Whether so many nodes point at a vector that has taken their own one's place that a walk would lose its way.
    fn is_in_upheaval(&self) -> bool;
}

pub(crate) fn new(space: Space) -> Result<Box<dyn Vectors>> {
    Ok(match space.storage {
        Storage::F32 => Box::new(Graph::<Halves>::new(space)?),
        Storage::F16 => Box::new(Graph::<Arena<Half>>::new(space)?),
        Storage::I8 => Box::new(Graph::<Arena<i8>>::new(space)?),
    })
}

struct Graph<S> {
    space: Space,
    store: S,
    links: Links,
    /// By key. One gets a node when it is first linked, and keeps it for all the vectors that it stands for later.
    nodes: Vec<Option<Node>>,
    /// By node.
    keys: Vec<Key>,
    unlinked: RoaringBitmap,
    /// How many of those have a node already, whose links were made for an earlier vector.
    displaced: u64,
    /// Keys that have a node and no item. Their last vectors stay, so that walks can pass through.
    removed: RoaringBitmap,
}

impl<S: Store> Graph<S> {
    fn new(space: Space) -> Result<Self> {
        let (nodes, keys, unlinked, displaced, removed) = Default::default();
        Ok(Self {
            space,
            store: S::new(space.dimension),
            links: Links::new()?,
            nodes,
            keys,
            unlinked,
            displaced,
            removed,
        })
    }

    fn neighbour(&self, target: &[f32], key: Key) -> Neighbour {
        Neighbour { key, distance: distance::between(self.space, target, self.store.exact(key)) }
    }

    /// The candidates of a rough walk, with their exact distances. `None` if rounding may have kept one of the `count`
    /// nearest from being among them, as it does where vectors differ only in their last digits.
    fn confirm(&self, target: &[f32], count: usize, rough: &[Neighbour]) -> Option<Vec<Neighbour>> {
        rough.iter().for_each(|it| self.store.exact(it.key).prefetch());
        let exact: Vec<_> = rough.iter().map(|it| self.neighbour(target, it.key)).collect();
        let error = exact.iter().zip(rough).map(|(a, b)| (a.distance - b.distance).abs()).fold(0.0, f32::max);
        // Twice, as one that was left out may have a larger error than these.
        let nearest_left_out = rough.last()?.distance - 2.0 * error;
        (exact.iter().filter(|it| it.distance <= nearest_left_out).count() >= count).then_some(exact)
    }
}

impl<S: Store> Vectors for Graph<S> {
    fn insert(&mut self, key: Key, packed: &[u8]) -> Result<()> {
        self.store.set(key, self.space, packed)?;
        self.nodes.resize(self.nodes.len().max(key as usize + 1), None);
        self.removed.remove(key);
        self.displaced += u64::from(self.unlinked.insert(key) && self.nodes[key as usize].is_some());
        Ok(())
    }

    fn remove(&mut self, key: Key) {
        match self.nodes[key as usize] {
            // One that is displaced must still be linked anew, or it would lead walks astray.
            Some(_) => self.removed.insert(key),
            None => self.unlinked.remove(key),
        };
    }

    fn unlinked(&self) -> &RoaringBitmap {
        &self.unlinked
    }

    fn link_one(&mut self) -> Result<()> {
        let Some(key) = self.unlinked.min() else { return Ok(()) };
        self.displaced -= u64::from(self.nodes[key as usize].is_some());
        let node = *self.nodes[key as usize].get_or_insert_with(|| {
            self.keys.push(key);
            self.keys.len() as Node - 1
        });
        let (space, store, keys, values) = (self.space, &self.store, &self.keys, self.store.exact(key));
        let target: &Vec<_> = &(0..values.count()).map(|position| values.at(position)).collect();
        self.links.link(node, &Heading { space, store, keys, target, is_rough: false, is_wanted: |_| true })?;
        self.unlinked.remove(key);
        Ok(())
    }

    fn nodes(&self) -> u64 {
        self.keys.len() as u64
    }

    fn walk(
        &self,
        to: &[f32],
        count: usize,
        expansion: usize,
        among: Option<&RoaringBitmap>,
    ) -> Result<Vec<Neighbour>> {
        let (space, store, keys, target) = (self.space, &self.store, &self.keys, &self.space.target(to));
        let is_wanted = |key| {
            !self.removed.contains(key) && !self.unlinked.contains(key) && among.is_none_or(|among| among.contains(key))
        };
        let walk = |expansion, is_rough| -> Result<Vec<_>> {
            let reached = self.links.walk(expansion, &Heading { space, store, keys, target, is_rough, is_wanted })?;
            Ok(reached.into_iter().map(|it| Neighbour { key: keys[it.node as usize], distance: it.distance }).collect())
        };
        // With some to spare, which show where the nearest end.
        let rough = walk(expansion.max(count + count / 4 + 8), true)?;
        self.confirm(target, count, &rough).map_or_else(|| walk(expansion, false), Ok)
    }

    fn scan(&self, to: &[f32], among: &RoaringBitmap, found: &mut Vec<Neighbour>) {
        let target = self.space.target(to);
        found.extend(among.iter().map(|key| self.neighbour(&target, key)));
    }

    fn is_in_upheaval(&self) -> bool {
        self.displaced > self.nodes() / 8
    }
}

/// One walk towards `target`.
struct Heading<'a, S, F> {
    space: Space,
    store: &'a S,
    keys: &'a [Key],
    target: &'a [f32],
    is_rough: bool,
    is_wanted: F,
}

impl<S: Store, F: Fn(Key) -> bool> Compass for Heading<'_, S, F> {
    fn distance_to(&self, node: Node) -> f32 {
        let key = self.keys[node as usize];
        match self.is_rough {
            true => distance::between(self.space, self.target, self.store.rough(key)),
            false => distance::between(self.space, self.target, self.store.exact(key)),
        }
    }

    fn distance_between(&self, one: Node, other: Node) -> f32 {
        let [one, other] = [one, other].map(|node| self.store.exact(self.keys[node as usize]));
        distance::between(self.space, one, other)
    }

    fn wants(&self, node: Node) -> bool {
        (self.is_wanted)(self.keys[node as usize])
    }

    fn prefetch(&self, node: Node) {
        let key = self.keys[node as usize];
        if self.is_rough { self.store.rough(key).prefetch() } else { self.store.exact(key).prefetch() }
    }
}
