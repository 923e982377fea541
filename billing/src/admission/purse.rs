//! A tenant's prices and budgets, in memory. All of it is arithmetic under one short lock.

use std::sync::Arc;

use anser_base::{KeyId, Money, Month};
use foldhash::HashMap;

use super::lease::{Lease, Obstacle};
use crate::{Meter, Qps, pricing::Terms};

const MINUTE_MICROS: i64 = 60_000_000;
/// The meters that a request can use.
pub(crate) const METERS: [Meter; 5] =
    [Meter::Requests, Meter::Tokens, Meter::InferenceSeconds, Meter::InputTokens, Meter::OutputTokens];
/// For each of [`METERS`].
pub(crate) type Steps = [u64; METERS.len()];

/// Whose budget: a key's, or with none the tenant's.
pub(crate) type Holder = Option<KeyId>;

pub(crate) struct Purse {
    pub terms: Arc<Terms>,
    month: Month,
    month_ends_at: i64,
    /// The month's usage that is in the database, and this gateway's that is not yet.
    settled: Steps,
    pending: Steps,
    /// A minute, and the requests that this gateway has admitted in it.
    sample: (i64, u64),
    pub lease: Lease,
    /// For each key that has had a cap.
    pub key_leases: HashMap<KeyId, Lease>,
}

/// What is set aside for one request: no less than it can cost.
#[derive(Debug, Default)]
pub(crate) struct Hold {
    /// A request belongs to the term and the minute of its admission.
    pub term: i32,
    pub minute: i64,
    pub steps: Steps,
    pub amount: Money,
    pub is_on_key: bool,
    unit_prices: [Money; METERS.len()],
    excess_price: Money,
}

impl Hold {
    fn cost(&self, steps: Steps, month: Month) -> Money {
        let priced = (0..METERS.len()).filter(|&meter| steps[meter] > 0 && self.unit_prices[meter] > Money::ZERO);
        let each = |meter: usize| match METERS[meter].steps_per_unit(month) {
            1 => self.unit_prices[meter].times(steps[meter]),
            per_unit => self.unit_prices[meter].share(steps[meter], per_unit),
        };
        priced.map(each).sum::<Money>() + self.excess_price.times(steps[0])
    }
}

impl Purse {
    pub fn new(terms: Arc<Terms>) -> Self {
        let (month, month_ends_at, settled, pending, sample, lease, key_leases) = Default::default();
        Self { terms, month, month_ends_at, settled, pending, sample, lease, key_leases }
    }

    pub fn follow(&mut self, terms: Arc<Terms>, month: Month, settled: Steps) {
        (self.terms, self.month, self.month_ends_at, self.settled) =
            (terms, month, month.end().timestamp_micros(), settled);
    }

    pub fn lease_of(&mut self, holder: Holder) -> &mut Lease {
        match holder {
            Some(key) => self.key_leases.entry(key).or_default(),
            None => &mut self.lease,
        }
    }

    /// Adds `more` to a hold, unless a budget stands in the way.
    pub fn extend(&mut self, hold: &mut Hold, key: KeyId, more: Steps, now: i64) -> Result<(), Obstacle> {
        if now >= self.month_ends_at {
            self.follow(Arc::clone(&self.terms), Month::of_second(now / 1_000_000), Steps::default());
        }
        if hold.steps == Steps::default() {
            let (term, is_on_key) = (self.terms.current().number, self.key_leases.contains_key(&key));
            *hold = Hold { term, minute: now / MINUTE_MICROS, is_on_key, ..Hold::default() };
        }
        self.price(hold, more);
        let amount = hold.cost(more, self.month);
        self.lease.check(amount, now)?;
        if hold.is_on_key {
            self.lease_of(Some(key)).check(amount, now)?;
        }
        self.resize(hold, key, std::array::from_fn(|meter| hold.steps[meter] + more[meter]));
        Ok(())
    }

    /// Requests in flight may yet fail, so a tier's price applies unless what is settled has passed that tier.
    fn price(&mut self, hold: &mut Hold, more: Steps) {
        let tariff = &self.terms.get(hold.term).unwrap_or(self.terms.current()).tariff;
        for meter in (0..METERS.len()).filter(|&meter| more[meter] > 0) {
            let steps = self.settled[meter]..self.settled[meter] + self.pending[meter] + more[meter];
            let ceiling = |price: &crate::Price| price.ceiling(steps, METERS[meter].steps_per_unit(self.month));
            hold.unit_prices[meter] = tariff.price_of(METERS[meter].into()).map_or(Money::ZERO, ceiling);
        }
        if more[0] > 0 {
            if self.sample.0 != hold.minute {
                self.sample = (hold.minute, 0);
            }
            if let Some(Qps::Reserved { qps, excess_price, .. }) = tariff.qps {
                hold.excess_price = if self.sample.1 < u64::from(qps) * 60 { Money::ZERO } else { excess_price };
            }
        }
    }

    /// Makes a hold cover exactly `steps`, at the prices that it has.
    pub fn resize(&mut self, hold: &mut Hold, key: KeyId, steps: Steps) {
        let amount = hold.cost(steps, self.month);
        self.lease.spend(amount - hold.amount);
        if hold.is_on_key {
            self.lease_of(Some(key)).spend(amount - hold.amount);
        }
        self.pending =
            std::array::from_fn(|meter| (self.pending[meter] + steps[meter]).saturating_sub(hold.steps[meter]));
        if self.sample.0 == hold.minute {
            self.sample.1 = (self.sample.1 + steps[0]).saturating_sub(hold.steps[0]);
        }
        (hold.steps, hold.amount) = (steps, amount);
    }

    /// Lets go of what the database now has.
    pub fn settled(&mut self, meter: Meter, steps: u64, held: Money, key: Holder) {
        if let Some(meter) = METERS.iter().position(|&it| it == meter) {
            self.pending[meter] = self.pending[meter].saturating_sub(steps);
        }
        self.lease.settled(held);
        if key.is_some() {
            self.lease_of(key).settled(held);
        }
    }
}
