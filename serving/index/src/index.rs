//! Items by their ids, and the choice between an exact and an approximate search.

use std::{collections::HashMap, sync::Arc};

use crate::{
    BadVector, Filter, Metadata, Space,
    graph::{Graph, Key, Neighbour},
    postings::Postings,
};

const MAX_ID_BYTES: usize = 512;
const MAX_WRITE_ITEMS: usize = 10_000;
const MAX_K: usize = 1000;
const MAX_EXPANSION: usize = 4096;
const DEFAULT_EXPANSION: usize = 96;
/// About how many vectors a walk of the graph compares, for each candidate that it keeps.
const STEPS_PER_CANDIDATE: u64 = 16;

pub struct Item {
    pub id: String,
    pub vector: Vec<f32>,
    pub metadata: Metadata,
}

pub struct Query<'a> {
    pub vector: &'a [f32],
    pub k: usize,
    pub filter: Option<&'a Filter>,
    /// The candidates that an approximate search keeps. More are slower, and miss fewer.
    pub expansion: Option<usize>,
}

#[derive(Debug)]
pub struct Hit<'a> {
    pub id: &'a str,
    /// The cosine or the dot product, where more is nearer, or the Euclidean distance.
    pub score: f32,
    pub metadata: &'a Metadata,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("{what} must be from 1 to {most}")]
    OutOfRange { what: &'static str, most: usize },
    #[error("item {position} needs an id of 1 to {MAX_ID_BYTES} bytes, with no control characters")]
    Id { position: usize },
    #[error("the vector of item {position}, {id:?}, is refused: {fault}")]
    Vector { position: usize, id: String, fault: BadVector },
    #[error("the query's vector is refused: {0}")]
    Query(BadVector),
    /// Such as a lack of memory. The index may then hold a part of a write, and must be made anew.
    #[error("the index has failed: {0}")]
    Library(#[from] cxx::Exception),
}

pub struct Index {
    space: Space,
    graph: Graph,
    postings: Postings,
    keys: HashMap<Arc<str>, Key>,
    /// By key. Those that are free are used again, which keeps the bitmaps dense.
    entries: Vec<Option<Entry>>,
    free_keys: Vec<Key>,
}

struct Entry {
    id: Arc<str>,
    metadata: Metadata,
}

impl Space {
    /// Whether an index would take this write. It takes all of one, or none.
    pub fn check_write(self, items: &[Item]) -> Result<(), Error> {
        check_range("the number of items in a write", items.len(), MAX_WRITE_ITEMS)?;
        for (position, Item { id, vector, .. }) in items.iter().enumerate() {
            if !(1..=MAX_ID_BYTES).contains(&id.len()) || id.contains(char::is_control) {
                return Err(Error::Id { position });
            }
            self.check(vector).map_err(|fault| Error::Vector { position, id: id.clone(), fault })?;
        }
        Ok(())
    }
}

impl Index {
    pub fn new(space: Space) -> Result<Self, Error> {
        let (graph, postings) = (Graph::new(space)?, Postings::default());
        Ok(Self { space, graph, postings, keys: HashMap::new(), entries: Vec::new(), free_keys: Vec::new() })
    }

    pub fn count(&self) -> usize {
        self.keys.len()
    }

    /// Each item replaces any that has its id, also one earlier in the same write.
    pub fn upsert(&mut self, items: Vec<Item>) -> Result<(), Error> {
        self.space.check_write(&items)?;
        for Item { id, vector, metadata } in items {
            self.delete(&id)?;
            let key = self.free_keys.pop().unwrap_or_else(|| {
                self.entries.push(None);
                self.entries.len() as Key - 1
            });
            self.graph.insert(key, &self.space.point(&vector))?;
            self.postings.insert(key, &metadata);
            let id = Arc::from(id);
            self.keys.insert(Arc::clone(&id), key);
            self.entries[key as usize] = Some(Entry { id, metadata });
        }
        Ok(())
    }

    /// Whether there was such an item.
    pub fn delete(&mut self, id: &str) -> Result<bool, Error> {
        let Some(key) = self.keys.remove(id) else { return Ok(false) };
        if let Some(entry) = self.entries[key as usize].take() {
            self.postings.remove(key, &entry.metadata);
        }
        self.graph.remove(key)?;
        self.free_keys.push(key);
        Ok(true)
    }

    /// The nearest first. There are fewer than `k` only if fewer match.
    pub fn search(&mut self, query: &Query) -> Result<Vec<Hit<'_>>, Error> {
        let k = check_range("k", query.k, MAX_K)?;
        let expansion =
            check_range("the expansion", query.expansion.unwrap_or(DEFAULT_EXPANSION), MAX_EXPANSION)?.max(k);
        self.space.check(query.vector).map_err(Error::Query)?;
        let point = self.space.point(query.vector);
        let filtered = query.filter.map(|filter| self.postings.matching(&filter.0));
        let matching = filtered.as_ref().unwrap_or(self.postings.all());

        // Deleted nodes stay in the graph, and are walked through as those that a filter refuses are.
        let walks = is_worth_a_walk(matching.len(), self.entries.len() as u64, expansion as u64);
        let found = walks.then(|| self.graph.walk(&point, k, expansion, filtered.as_ref())).transpose()?;
        // A walk can come back short, from among many copies of one vector.
        let candidates = found.as_ref().filter(|keys| keys.len() == k as u64).unwrap_or(matching);
        let hits = self.graph.scan(&point, k, candidates)?.into_iter().filter_map(|Neighbour { key, score }| {
            let Entry { id, metadata } = self.entries.get(key as usize)?.as_ref()?;
            Some(Hit { id, score, metadata })
        });
        Ok(hits.collect())
    }
}

/// A scan compares each match once, and a walk grows longer as matches grow rarer among the nodes.
fn is_worth_a_walk(matches: u64, nodes: u64, expansion: u64) -> bool {
    matches * matches > expansion * STEPS_PER_CANDIDATE * nodes
}

fn check_range(what: &'static str, value: usize, most: usize) -> Result<usize, Error> {
    (1..=most).contains(&value).then_some(value).ok_or(Error::OutOfRange { what, most })
}
