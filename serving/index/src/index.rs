//! Items by their ids, and the choice between an exact and an approximate search.

use std::{collections::HashMap, sync::Arc};

use crate::{
    BadQuery, Item, Metadata, Metric, Query, Space,
    graph::{self, Key, Neighbour, Vectors},
    postings::Postings,
};

/// About how many vectors a walk of the graph compares, for each candidate that it keeps.
const STEPS_PER_CANDIDATE: u64 = 16;

#[derive(Debug)]
pub struct Hit<'a> {
    pub id: &'a str,
    /// The cosine or the dot product, where more is nearer, or the Euclidean distance.
    pub score: f32,
    pub metadata: &'a Metadata,
    pub text: Option<&'a str>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Query(#[from] BadQuery),
    #[error("a vector was not packed for this index")]
    Foreign,
    /// After either of these the index may lack an item, and must be made anew.
    #[error("there is no memory for a vector: {0}")]
    Memory(#[from] std::io::Error),
    #[error("usearch has failed: {0}")]
    Library(#[from] cxx::Exception),
}

pub struct Index {
    space: Space,
    vectors: Box<dyn Vectors>,
    postings: Postings,
    keys: HashMap<Arc<str>, Key>,
    /// By key. Those that are free are used again, which keeps the bitmaps dense.
    entries: Vec<Option<Entry>>,
    free_keys: Vec<Key>,
}

struct Entry {
    id: Arc<str>,
    metadata: Metadata,
    text: Option<Box<str>>,
}

impl Index {
    pub fn new(space: Space) -> Result<Self, Error> {
        let (postings, keys, entries, free_keys) = Default::default();
        Ok(Self { space, vectors: graph::new(space)?, postings, keys, entries, free_keys })
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// Replaces any item with the same id. Searches find it at once, by a scan until [`Self::link_one`] gets to it.
    pub fn upsert(&mut self, Item { id, vector, metadata, text }: Item) -> Result<(), Error> {
        if vector.len() != self.space.packed_bytes() {
            return Err(Error::Foreign);
        }
        self.delete(&id);
        let key = self.free_keys.pop().unwrap_or_else(|| {
            self.entries.push(None);
            self.entries.len() as Key - 1
        });
        self.vectors.insert(key, &vector)?;
        self.postings.insert(key, &metadata);
        let id = Arc::from(id);
        self.keys.insert(Arc::clone(&id), key);
        self.entries[key as usize] = Some(Entry { id, metadata, text: text.map(Into::into) });
        Ok(())
    }

    /// Whether there was such an item.
    pub fn delete(&mut self, id: &str) -> bool {
        let Some(key) = self.keys.remove(id) else { return false };
        if let Some(entry) = self.entries[key as usize].take() {
            self.postings.remove(key, &entry.metadata);
        }
        self.vectors.remove(key);
        self.free_keys.push(key);
        true
    }

    /// How many items are not in the graph yet.
    pub fn unlinked(&self) -> u64 {
        self.vectors.unlinked().len()
    }

    pub fn link_one(&mut self) -> Result<(), Error> {
        self.vectors.link_one()
    }

    /// The nearest first. There are fewer than `k` only if fewer match.
    pub fn search(&self, query: &Query) -> Result<Vec<Hit<'_>>, Error> {
        let (filter, &Query { ref vector, k, expansion, .. }) = (query.checked(self.space)?, query);
        let filtered = filter.map(|filter| self.postings.matching(&filter.0));
        let (matching, unlinked) = (filtered.as_ref().unwrap_or(self.postings.all()), self.vectors.unlinked());

        // Deleted nodes stay in the graph, and are walked through as those that a filter refuses are.
        let waiting = matching & unlinked;
        let walks = is_worth_a_walk(matching.len() - waiting.len(), self.vectors.nodes(), expansion.max(k) as u64)
            && !self.vectors.is_in_upheaval();
        let walked = walks.then(|| self.vectors.walk(vector, k, expansion.max(k), filtered.as_ref())).transpose()?;
        let (mut found, rest) = match walked {
            // A walk can come back short, from among many copies of one vector.
            Some(found) if found.len() >= k => (found, &waiting),
            _ => (Vec::new(), matching),
        };
        if !rest.is_empty() {
            self.vectors.scan(vector, rest, &mut found);
        }
        Ok(nearest(found, k).into_iter().filter_map(|neighbour| self.hit(&neighbour)).collect())
    }

    fn hit(&self, &Neighbour { key, distance }: &Neighbour) -> Option<Hit<'_>> {
        let Entry { id, metadata, text } = self.entries.get(key as usize)?.as_ref()?;
        let score = if self.space.metric == Metric::L2 { distance.sqrt() } else { 0.0 - distance };
        Some(Hit { id, score, metadata, text: text.as_deref() })
    }
}

fn nearest(mut all: Vec<Neighbour>, count: usize) -> Vec<Neighbour> {
    let order = |a: &Neighbour, b: &Neighbour| a.distance.total_cmp(&b.distance).then(a.key.cmp(&b.key));
    if count < all.len() {
        all.select_nth_unstable_by(count, order);
        all.truncate(count);
    }
    all.sort_unstable_by(order);
    all
}

/// A scan compares each match once, and a walk grows longer as matches grow rarer among the nodes.
fn is_worth_a_walk(matches: u64, nodes: u64, expansion: u64) -> bool {
    matches * matches > expansion * STEPS_PER_CANDIDATE * nodes
}
