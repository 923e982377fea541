//! A processor in memory that fails on cue. `billing/stripe` tests the real client.

use std::{collections::HashMap, ops::RangeInclusive};

use anser_base::{Clock, Name, PaymentId, Result};
use parking_lot::Mutex;

use super::*;
use crate::processor::*;

pub struct FakeProcessor {
    clock: Clock,
    pub state: Mutex<State>,
}

#[derive(Default)]
pub struct State {
    rng: fastrand::Rng,
    /// How often a call fails before it acts, and again how often its reply is lost.
    pub fault_percent: u8,
    pub declines: bool,
    /// An intent's id is its place here.
    pub charges: Vec<(PaymentId, Money, Intent)>,
    keys: HashMap<String, (Time, String)>,
}

impl FakeProcessor {
    pub fn new(clock: &Clock, seed: u64) -> Arc<Self> {
        Arc::new(Self {
            clock: clock.clone(),
            state: State { rng: fastrand::Rng::with_seed(seed), ..State::default() }.into(),
        })
    }

    /// What the operator has received and kept.
    pub fn takings(&self) -> Money {
        let charges = &self.state.lock().charges;
        charges
            .iter()
            .filter(|it| it.2.status == Status::Succeeded)
            .map(|(_, amount, it)| *amount - it.refunded - it.disputed)
            .sum()
    }

    fn call<T>(&self, act: impl FnOnce(&mut State) -> T) -> Answer<T> {
        let state = &mut *self.state.lock();
        let [is_down, is_lost] = [(); 2].map(|()| state.rng.u8(0..100) < state.fault_percent);
        (!is_down).then(|| act(state)).filter(|_| !is_lost).ok_or_else(|| Setback::Unknown("no answer".into()))
    }

    fn once(&self, key: &str, act: impl FnOnce(&mut State) -> String) -> Answer<String> {
        self.call(|state| {
            let now = self.clock.now();
            let remembered = state.keys.get(key).filter(|(time, _)| now < *time + DAY).cloned();
            let first = remembered.unwrap_or_else(|| (now, act(state)));
            state.keys.insert(key.into(), first.clone());
            first.1
        })
    }
}

#[async_trait::async_trait]
impl Processor for FakeProcessor {
    fn limits(&self) -> RangeInclusive<Money> {
        money("0.50")..=money("999999.99")
    }

    /// The signature names the event, and the body the object.
    fn read_webhook(&self, body: &[u8], signature: &str, _: Time) -> Result<Option<Hint>> {
        Ok(Some(Hint { event: signature.into(), object: String::from_utf8_lossy(body).into() }))
    }

    async fn create_customer(&self, key: &str, tenant: &Name) -> Answer<String> {
        self.once(key, |_| tenant.to_string())
    }

    async fn create_checkout(&self, key: &str, _: NewCheckout<'_>) -> Answer<(String, String)> {
        self.once(key, |_| key.into()).map(|id| (id, "page".into()))
    }

    async fn checkout(&self, id: &str) -> Answer<CheckoutState> {
        self.call(|_| {
            CheckoutState::Saved(Some(Card { id: id.into(), brand: "visa".into(), last_digits: "4242".into() }))
        })
    }

    async fn charge(&self, key: &str, charge: NewCharge<'_>) -> Answer<String> {
        self.once(key, |state| {
            let status = if state.declines { Status::Failed("declined".into()) } else { Status::Succeeded };
            state.charges.push((charge.payment, charge.amount, status.into()));
            (state.charges.len() - 1).to_string()
        })
    }

    async fn find_charge(&self, _: &str, payment: PaymentId, _: Time) -> Answer<Option<String>> {
        self.call(|state| state.charges.iter().position(|it| it.0 == payment).map(|id| id.to_string()))
    }

    async fn intent(&self, id: &str) -> Answer<Intent> {
        self.call(|state| state.charges[id.parse::<usize>().unwrap()].2.clone())
    }

    async fn refund(&self, key: &str, intent: &str, amount: Money) -> Answer<()> {
        let refund = |state: &mut State| {
            let intent = &mut state.charges[intent.parse::<usize>().unwrap()].2;
            intent.refunded += amount;
            intent.refund_keys.push(key.into());
            String::new()
        };
        self.once(key, refund).map(drop)
    }

    async fn forget_card(&self, _: &str) -> Answer<()> {
        self.call(|_| ())
    }
}
