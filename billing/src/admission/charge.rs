use std::{sync::Arc, time::Duration};

use anser_base::{KeyId, SourceId};

use super::{
    Wallet,
    purse::{Hold, METERS, Steps},
};
use crate::metering::{UsageKey, journal::Record};

/// The price of one admitted request. Dropped without being recorded, it costs the tenant nothing.
pub struct Charge {
    pub(super) wallet: Arc<Wallet>,
    pub(super) key: KeyId,
    pub(super) source: SourceId,
    pub(super) hold: Hold,
}

/// The tokens of one request to a language model.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Generated {
    pub input: u64,
    pub output: u64,
}

impl Charge {
    /// Says what the request used. No more tokens count than were reserved, and engine time only if some was.
    pub fn count(&mut self, tokens: u64, engine_time: Duration) {
        let [requests, most_tokens, expected_nanos, input, output] = self.hold.steps;
        let nanos = if expected_nanos > 0 { engine_time.as_nanos() as u64 } else { 0 };
        self.resize([requests, tokens.min(most_tokens), nanos, input, output]);
    }

    pub fn count_generated(&mut self, used: Generated) {
        let [requests, tokens, nanos, input, output] = self.hold.steps;
        self.resize([requests, tokens, nanos, used.input.min(input), used.output.min(output)]);
    }

    fn resize(&mut self, steps: Steps) {
        if steps != self.hold.steps {
            self.wallet.purse.lock().resize(&mut self.hold, self.key, steps);
        }
    }

    /// Adds it to the last of `records` if they are for the same, as those of one batch mostly are.
    pub(crate) fn add_to(&self, records: &mut Vec<Record>) {
        let (&Self { key, source, .. }, &Hold { term, minute, is_on_key, mut amount, .. }) = (self, &self.hold);
        for (meter, steps) in METERS.into_iter().zip(self.hold.steps).filter(|&(_, steps)| steps > 0) {
            let usage = UsageKey { tenant: self.wallet.tenant, minute, product: meter.into(), source, key, term };
            let held = std::mem::take(&mut amount);
            match records.iter_mut().rev().take(METERS.len()).find(|it| it.usage == usage && it.is_on_key == is_on_key)
            {
                Some(record) => (record.steps, record.held) = (record.steps + steps, record.held + held),
                None => records.push(Record { usage, steps, held, is_on_key }),
            }
        }
    }

    /// The journal owes the money now, and settling that frees the hold.
    pub(crate) fn recorded(mut self) {
        self.hold = Hold::default();
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.resize(Steps::default());
    }
}
