//! Which prices held for a tenant, and when. Times are in seconds since 1970.

use std::ops::Range;

use anser_base::{Month, Name};

use super::Tariff;

pub const MINUTE: i64 = 60;
pub const HOUR: i64 = 3600;
pub const DAY: i64 = 86_400;

/// A tenant's time on one version of one plan. It lasts until the next begins.
#[derive(Debug, Clone, PartialEq)]
pub struct Term {
    /// Counts from 0 for each tenant.
    pub number: i32,
    pub starts_at: i64,
    pub plan: Name,
    pub version: u32,
    pub tariff: Tariff,
}

/// Oldest first. There is always one.
#[derive(Debug, Clone, PartialEq)]
pub struct Terms(Vec<Term>);

impl Terms {
    pub fn new(terms: Vec<Term>) -> Option<Self> {
        (!terms.is_empty()).then_some(Self(terms))
    }

    pub fn starting_with(first: Term) -> Self {
        Self(vec![first])
    }

    pub fn push(&mut self, term: Term) {
        self.0.push(term);
    }

    pub fn current(&self) -> &Term {
        &self.0[self.0.len() - 1]
    }

    pub fn all(&self) -> &[Term] {
        &self.0
    }

    pub fn get(&self, number: i32) -> Option<&Term> {
        self.0.get(usize::try_from(number).ok()?)
    }

    /// Each term with its part of `time`, which may be empty.
    pub fn within(&self, time: Range<i64>) -> impl Iterator<Item = (&Term, Range<i64>)> {
        let ends = self.0.iter().skip(1).map(|next| next.starts_at).chain([i64::MAX]);
        self.0.iter().zip(ends).map(move |(term, end)| (term, overlap(&(term.starts_at..end), &time)))
    }

    pub fn span(&self, number: i32, month: Month) -> Range<i64> {
        self.within(month.seconds()).find(|(term, _)| term.number == number).map_or(0..0, |(_, span)| span)
    }

    /// Cuts `time` at each change of term and each multiple of `step`, and gives the pieces with their terms.
    pub fn cut(&self, time: Range<i64>, step: i64) -> impl Iterator<Item = (i32, Range<i64>)> {
        self.within(time).flat_map(move |(term, span)| pieces(span, step).map(|piece| (term.number, piece)))
    }
}

/// An empty overlap starts where it ends.
pub fn overlap<T: Ord + Copy>(a: &Range<T>, b: &Range<T>) -> Range<T> {
    let start = a.start.max(b.start);
    start..a.end.min(b.end).max(start)
}

/// Cuts `time` at each multiple of `step`.
pub fn pieces(mut time: Range<i64>, step: i64) -> impl Iterator<Item = Range<i64>> {
    std::iter::from_fn(move || {
        let end = time.end.min((time.start.div_euclid(step) + 1) * step);
        (!time.is_empty()).then(|| std::mem::replace(&mut time.start, end)..end)
    })
}
