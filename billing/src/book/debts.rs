//! Which invoices are unpaid, and the standing that follows.
//!
//! The balance is the truth. Leaving out the charges that are on no invoice yet, whatever it is below
//! zero is owed. So any credit pays invoices, oldest first, and none needs matching to one.

use std::time::Duration;

use anser_base::{Money, Time};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use super::Book;
use crate::notices::Event;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum Standing {
    #[default]
    Good,
    PastDue,
    Suspended,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Debts {
    /// Oldest first.
    open: Vec<Debt>,
    pub standing: Standing,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
struct Debt {
    /// Absent if it comes from a payment that was refunded or disputed.
    invoice: Option<String>,
    amount: Money,
    due_at: Time,
}

impl Debts {
    pub fn total(&self) -> Money {
        self.sum(|_| true)
    }

    /// On one invoice, or with no `number` on all.
    pub fn on_invoices(&self, number: Option<&str>) -> Money {
        self.sum(|debt| debt.is_on(number))
    }

    /// For a credit that is meant for one invoice, or for invoices alone.
    pub fn reduce_invoices(&mut self, number: Option<&str>, amount: Money) {
        self.reduce(amount, |debt| debt.is_on(number));
    }

    /// After a failed payment, the time to pay is over.
    pub fn fall_due(&mut self, now: Time) {
        self.open.iter_mut().for_each(|debt| debt.due_at = debt.due_at.min(now));
    }

    fn sum(&self, counts: impl Fn(&Debt) -> bool) -> Money {
        self.open.iter().filter(|debt| counts(debt)).map(|debt| debt.amount).sum()
    }

    fn reduce(&mut self, mut amount: Money, counts: impl Fn(&Debt) -> bool) {
        for debt in self.open.iter_mut().filter(|debt| counts(debt)) {
            let paid = amount.clamp(Money::ZERO, debt.amount);
            debt.amount -= paid;
            amount -= paid;
        }
        self.open.retain(|debt| debt.amount > Money::ZERO);
    }
}

impl Debt {
    fn is_on(&self, number: Option<&str>) -> bool {
        self.invoice.as_deref().is_some_and(|own| number.is_none_or(|number| own == number))
    }
}

impl Book {
    /// Makes the debts add up to what is owed. Any more is put down to `invoice`.
    pub fn reconcile_debts(&mut self, invoice: Option<&str>) {
        let settings = &self.rules.settings;
        let owed = settings.currency.truncate(-(self.balance() + self.uninvoiced)).max(Money::ZERO);
        let (more, due_at) =
            (owed - self.debts.total(), self.now + invoice.map_or(Duration::ZERO, |_| settings.due_after));
        self.debts.reduce(-more, |_| true);
        if more > Money::ZERO {
            self.debts.open.push(Debt { invoice: invoice.map(Into::into), amount: more, due_at });
        }
    }

    pub(super) fn review_standing(&mut self) {
        // A sum that is too small to charge waits for the next invoice.
        let least = self.rules.chargeable.as_ref().map_or(self.rules.settings.currency.minor_unit(), |it| *it.start());
        let is_overdue = |by: Duration| self.debts.sum(|debt| debt.due_at + by <= self.now) >= least;
        // Nobody is suspended for the processor's outage.
        let may_suspend = !self.payer.is_charging() || self.debts.standing == Standing::Suspended;
        let standing = match self.rules.settings.suspend_after {
            Some(grace) if is_overdue(grace) && may_suspend => Standing::Suspended,
            _ if is_overdue(Duration::ZERO) => Standing::PastDue,
            _ => Standing::Good,
        };
        if std::mem::replace(&mut self.debts.standing, standing) != standing {
            self.notify(Event::StandingChanged { standing, owed: self.debts.total() });
        }
    }
}
