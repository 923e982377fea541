//! Which items have each value of each field.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    ops::{Bound, RangeBounds},
    sync::Arc,
};

use roaring::{MultiOps, RoaringBitmap};

use crate::{
    Metadata,
    filter::{Node, is_text},
    graph::Key,
    metadata::Term,
};

#[derive(Default)]
pub(crate) struct Postings {
    all: RoaringBitmap,
    /// One tree for all fields, as items may each have fields of their own. A field's entries share its name.
    terms: BTreeMap<(Arc<str>, Term), Keys>,
}

/// Titles and times belong to one item each, which is not worth a bitmap.
enum Keys {
    One(Key),
    Many(RoaringBitmap),
}

impl Postings {
    pub fn all(&self) -> &RoaringBitmap {
        &self.all
    }

    pub fn insert(&mut self, key: Key, metadata: &Metadata) {
        self.all.insert(key);
        for (name, terms) in metadata.terms().filter(|(_, terms)| !terms.is_empty()) {
            let present = (name.into(), Term::Present);
            let name = Arc::clone(&self.terms.get_key_value(&present).map_or(&present, |(known, _)| known).0);
            for term in terms.into_iter().chain([Term::Present]) {
                let keys = self.terms.entry((Arc::clone(&name), term));
                keys.and_modify(|keys| keys.insert(key)).or_insert(Keys::One(key));
            }
        }
    }

    pub fn remove(&mut self, key: Key, metadata: &Metadata) {
        self.all.remove(key);
        for (name, terms) in metadata.terms() {
            let name = Arc::from(name);
            for term in terms.into_iter().chain([Term::Present]) {
                if let Entry::Occupied(mut keys) = self.terms.entry((Arc::clone(&name), term))
                    && keys.get_mut().is_empty_without(key)
                {
                    keys.remove();
                }
            }
        }
    }

    pub fn matching(&self, node: &Node) -> RoaringBitmap {
        match node {
            Node::All(parts) if parts.is_empty() => self.all.clone(),
            Node::All(parts) => parts.iter().map(|it| self.matching(it)).intersection(),
            Node::Any(parts) => parts.iter().map(|it| self.matching(it)).union(),
            Node::Not(part) => &self.all - self.matching(part),
            Node::Has(name) => self.one_of(name.as_str().into(), &[Term::Present]),
            Node::OneOf(name, terms) => self.one_of(name.as_str().into(), terms),
            Node::Within(name, low, high) => self.within(name.as_str().into(), low, high),
        }
    }

    fn one_of(&self, name: Arc<str>, terms: &[Term]) -> RoaringBitmap {
        union(terms.iter().filter_map(|term| self.terms.get(&(Arc::clone(&name), term.clone()))))
    }

    fn within(&self, name: Arc<str>, low: &Bound<Term>, high: &Bound<Term>) -> RoaringBitmap {
        let (first_number, first_text) = (Term::Number(f64::NEG_INFINITY.into(), 0), Term::Text("".into()));
        // An open end stops where its kind of term does.
        let (low, high) = match (low.as_ref(), high.as_ref(), is_text(low).or(is_text(high))) {
            (Bound::Unbounded, high, Some(true)) => (Bound::Included(&first_text), high),
            (Bound::Unbounded, high, _) => (Bound::Included(&first_number), high),
            (low, Bound::Unbounded, Some(false)) => (low, Bound::Excluded(&first_text)),
            (low, high, _) => (low, high),
        };
        // `range` panics at ends that cross.
        let terms = self.terms.range((low.map(|term| (Arc::clone(&name), term.clone())), Bound::Unbounded));
        let is_within = |(field, term): &(Arc<str>, Term)| *field == name && (Bound::Unbounded, high).contains(term);
        union(terms.take_while(|(entry, _)| is_within(entry)).map(|(_, keys)| keys))
    }
}

impl Keys {
    fn insert(&mut self, key: Key) {
        match self {
            Self::One(first) => *self = Self::Many([*first, key].into()),
            Self::Many(keys) => _ = keys.insert(key),
        }
    }

    fn is_empty_without(&mut self, key: Key) -> bool {
        match self {
            Self::One(only) => *only == key,
            Self::Many(keys) => keys.remove(key) && keys.is_empty(),
        }
    }
}

fn union<'a>(all: impl Iterator<Item = &'a Keys>) -> RoaringBitmap {
    let (mut singles, mut bitmaps) = (Vec::new(), Vec::new());
    for keys in all {
        match keys {
            Keys::One(key) => singles.push(*key),
            Keys::Many(keys) => bitmaps.push(keys),
        }
    }
    // In order, each is appended.
    singles.sort_unstable();
    bitmaps.union() | RoaringBitmap::from_iter(singles)
}
