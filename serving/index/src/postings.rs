//! Which items have each value of each field.

use std::{
    collections::{BTreeMap, HashMap, btree_map::Entry},
    ops::{Bound, RangeBounds},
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
    fields: HashMap<String, Field>,
}

#[derive(Default)]
struct Field {
    holders: RoaringBitmap,
    terms: BTreeMap<Term, Keys>,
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
            let field = self.fields.entry(name).or_default();
            field.holders.insert(key);
            for term in terms {
                field.terms.entry(term).and_modify(|keys| keys.insert(key)).or_insert(Keys::One(key));
            }
        }
    }

    pub fn remove(&mut self, key: Key, metadata: &Metadata) {
        self.all.remove(key);
        for (name, terms) in metadata.terms() {
            let Some(field) = self.fields.get_mut(&name) else { continue };
            for term in terms {
                if let Entry::Occupied(mut keys) = field.terms.entry(term)
                    && keys.get_mut().is_empty_without(key)
                {
                    keys.remove();
                }
            }
            field.holders.remove(key);
            if field.holders.is_empty() {
                self.fields.remove(&name);
            }
        }
    }

    pub fn matching(&self, node: &Node) -> RoaringBitmap {
        let of_field =
            |name, keys: &dyn Fn(&Field) -> RoaringBitmap| self.fields.get(name).map(keys).unwrap_or_default();
        match node {
            Node::All(parts) if parts.is_empty() => self.all.clone(),
            Node::All(parts) => parts.iter().map(|it| self.matching(it)).intersection(),
            Node::Any(parts) => parts.iter().map(|it| self.matching(it)).union(),
            Node::Not(part) => &self.all - self.matching(part),
            Node::Has(name) => of_field(name, &|field| field.holders.clone()),
            Node::OneOf(name, terms) => {
                of_field(name, &|field| union(terms.iter().filter_map(|it| field.terms.get(it))))
            }
            Node::Within(name, low, high) => of_field(name, &|field| field.within(low, high)),
        }
    }
}

impl Field {
    fn within(&self, low: &Bound<Term>, high: &Bound<Term>) -> RoaringBitmap {
        let (first_number, first_text) = (Term::Number(f64::NEG_INFINITY.into(), 0), Term::Text("".into()));
        // An open end stops where its kind of term does.
        let (low, high) = match (low.as_ref(), high.as_ref(), is_text(low).or(is_text(high))) {
            (Bound::Unbounded, high, Some(true)) => (Bound::Included(&first_text), high),
            (Bound::Unbounded, high, _) => (Bound::Included(&first_number), high),
            (low, Bound::Unbounded, Some(false)) => (low, Bound::Excluded(&first_text)),
            (low, high, _) => (low, high),
        };
        // `range` panics at ends that cross.
        let terms = self.terms.range((low, Bound::Unbounded));
        union(terms.take_while(|&(term, _)| (Bound::Unbounded, high).contains(term)).map(|(_, keys)| keys))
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
