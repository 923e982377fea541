//! All that pricing needs to know about a tenant's month. Usage can be added in any order.

use std::{collections::BTreeMap, ops::Range};

use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use super::{DAY, MINUTE, Product, Qps, Term};

/// By the term's number.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Tally(pub BTreeMap<i32, TermTally>);

/// Of the last three, only the one that the term prices is kept.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct TermTally {
    pub steps: BTreeMap<Product, u64>,
    /// Requests above the reserved QPS.
    pub excess: u64,
    /// The requests in each day's busiest minute, by the days since 1970.
    pub peaks: BTreeMap<i64, u64>,
    /// The requests in the minute at the 95th percentile, if no more come.
    pub percentile: u64,
}

impl Tally {
    pub fn add(&mut self, term: i32, product: Product, steps: u64) {
        let total = self.0.entry(term).or_default().steps.entry(product).or_default();
        *total = total.saturating_add(steps);
    }

    pub fn steps(&self, term: i32, product: Product) -> u64 {
        self.0.get(&term).and_then(|tally| tally.steps.get(&product)).copied().unwrap_or(0)
    }

    /// Over all terms.
    pub fn total(&self, of: impl Fn(Product) -> bool) -> u64 {
        let all = self.0.values().flat_map(|tally| &tally.steps);
        all.filter(|&(&product, _)| of(product)).fold(0, |sum, (_, &steps)| sum.saturating_add(steps))
    }

    /// Notes that the requests in a minute have risen from `requests.start` to `requests.end`.
    pub fn raise_sample(&mut self, term: &Term, minute: i64, requests: Range<u64>) {
        let tally = self.0.entry(term.number).or_default();
        match term.tariff.qps {
            Some(Qps::Reserved { qps, .. }) => {
                tally.excess += requests.end.saturating_sub(requests.start.max(u64::from(qps) * 60));
            }
            Some(Qps::DailyPeak { .. }) => {
                let peak = tally.peaks.entry((minute * MINUTE).div_euclid(DAY)).or_default();
                *peak = requests.end.max(*peak);
            }
            Some(Qps::Percentile { .. }) | None => {}
        }
    }

    pub fn set_percentile(&mut self, term: i32, requests: u64) {
        self.0.entry(term).and_modify(|tally| tally.percentile = requests);
    }

    /// Takes all of a term's samples at once, as minutes and their requests. `span` is its part of the month.
    pub fn add_samples(&mut self, term: &Term, span: &Range<i64>, samples: &BTreeMap<i64, u64>) {
        samples.iter().for_each(|(&minute, &requests)| self.raise_sample(term, minute, 0..requests));
        if let Some(Qps::Percentile { .. }) = term.tariff.qps {
            let mut sorted: Vec<_> = samples.values().copied().collect();
            sorted.sort_unstable_by(|a, b| b.cmp(a));
            self.set_percentile(term.number, sorted.get(minutes_above_percentile(span) as usize).copied().unwrap_or(0));
        }
    }
}

/// How many of the busiest minutes in `span` go unpriced, by the nearest-rank method.
pub fn minutes_above_percentile(span: &Range<i64>) -> u64 {
    let minutes = ((span.end + MINUTE - 1).div_euclid(MINUTE) - span.start.div_euclid(MINUTE)).max(0).cast_unsigned();
    minutes - (minutes * 95).div_ceil(100)
}
