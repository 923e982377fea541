//! When a saved card is charged, and what each outcome does to a book. Nothing here does I/O.

use std::time::Duration;

use anser_base::{Money, PaymentId, Time};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use super::{
    PaymentState, Purpose,
    processor::{Intent, Status},
};
use crate::{TransferKind, book::Book, entity::payment, notices::Event, outbox::Job, pricing::DAY};

/// The days from each failure to the next try. After the last, only a new card is tried.
const RETRY_DAYS: [u64; 3] = [1, 3, 7];
/// Bounds what a runaway client can draw from a card.
const TOP_UPS_PER_DAY: u32 = 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Card {
    pub id: String,
    pub brand: String,
    pub last_digits: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct AutoTopUp {
    pub below: Money,
    pub amount: Money,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Payer {
    /// The processor's name for the tenant.
    pub customer: Option<String>,
    pub card: Option<Card>,
    pub auto_top_up: Option<AutoTopUp>,
    /// There is one charge at a time, so nothing is ever asked for twice.
    charging: Option<PaymentId>,
    failures: usize,
    retry_at: Option<Time>,
    /// A day, and the automatic top-ups on it.
    top_ups: (i64, u32),
}

impl Payer {
    pub fn is_charging(&self) -> bool {
        self.charging.is_some()
    }
}

impl Book {
    pub(crate) fn consider_charging(&mut self) {
        let (payer, today) = (&self.payer, self.now.timestamp() / DAY);
        let (Some(limits), Some(customer), Some(card), None) =
            (&self.rules.chargeable, &payer.customer, &payer.card, payer.charging)
        else {
            return;
        };
        if payer.failures > RETRY_DAYS.len() || payer.retry_at.is_some_and(|time| self.now < time) {
            return;
        }
        let (owed, top_ups) =
            (self.debts.on_invoices(None), if payer.top_ups.0 == today { payer.top_ups.1 } else { 0 });
        let payment = match payer.auto_top_up {
            _ if owed >= *limits.start() => self.new_payment(Purpose::Invoices, owed.min(*limits.end())),
            Some(AutoTopUp { below, amount }) if self.balance() < below && top_ups < TOP_UPS_PER_DAY => {
                self.new_payment(Purpose::AutomaticTopUp, amount)
            }
            _ => return,
        };
        self.enqueue(Job::Charge { payment: payment.id, customer: customer.clone(), card: card.id.clone() });
        self.payer.top_ups = (today, top_ups + u32::from(payment.purpose == Purpose::AutomaticTopUp));
        self.payer.charging = Some(payment.id);
        self.added.payments.push(payment);
    }

    /// Whether the reason for a charge has held since it was queued.
    pub(super) fn still_needs(&self, payment: &payment::Model, card: &str) -> bool {
        self.payer.card.as_ref().is_some_and(|own| own.id == card)
            && match payment.purpose {
                Purpose::Invoices => self.debts.on_invoices(None) >= payment.amount,
                _ => self.payer.auto_top_up.is_some(),
            }
    }

    /// It is no decline, and whatever is still owed is asked for anew.
    pub(super) fn withdraw(&mut self, payment: payment::Model) {
        self.payer.charging.take_if(|id| *id == payment.id);
        let note = "withdrawn, as it was no longer needed".into();
        self.added.payments.push(payment::Model { state: PaymentState::Failed, note, ..payment });
    }

    pub(crate) fn set_card(&mut self, card: Option<Card>) {
        let old = std::mem::replace(&mut self.payer.card, card);
        if let Some(old) = old.filter(|old| self.payer.card.as_ref().is_none_or(|new| new.id != old.id)) {
            self.enqueue(Job::ForgetCard { card: old.id });
        }
        (self.payer.failures, self.payer.retry_at) = (0, None);
    }

    /// Brings a payment and the ledger into line with what the processor says. Twice changes nothing.
    pub(super) fn apply(&mut self, mut payment: payment::Model, intent: Intent) {
        match intent.status {
            Status::Succeeded if payment.state != PaymentState::Succeeded => self.receive(&mut payment, intent.card),
            Status::Failed(reason) if payment.state == PaymentState::Pending => self.fail(&mut payment, reason),
            _ => {}
        }
        if payment.state == PaymentState::Succeeded {
            let refunded = intent.refunded - std::mem::replace(&mut payment.refunded, intent.refunded);
            let disputed = intent.disputed - std::mem::replace(&mut payment.disputed, intent.disputed);
            for (kind, more) in [(TransferKind::Refund, refunded), (TransferKind::Dispute, disputed)] {
                self.transfer(kind, -more, format!("payment {}", payment.id));
                // Or money that has just gone back would be taken again at once.
                self.payer.auto_top_up.take_if(|_| more > Money::ZERO);
            }
            // Whoever disputes a charge has not agreed to another for the same usage.
            if disputed > Money::ZERO {
                self.set_card(None);
            }
        }
        self.added.payments.push(payment);
    }

    fn receive(&mut self, payment: &mut payment::Model, card: Option<Card>) {
        payment.state = PaymentState::Succeeded;
        self.transfer(TransferKind::Payment, payment.amount, format!("payment {}", payment.id));
        if payment.purpose == Purpose::Invoices {
            self.debts.reduce_invoices(None, payment.amount);
        }
        if self.payer.charging.take_if(|id| *id == payment.id).is_some() {
            (self.payer.failures, self.payer.retry_at) = (0, None);
        } else if card.is_some() && matches!(payment.purpose, Purpose::TopUp | Purpose::SaveCard) {
            self.set_card(card);
        }
    }

    fn fail(&mut self, payment: &mut payment::Model, reason: String) {
        (payment.state, payment.note) = (PaymentState::Failed, reason.clone());
        if self.payer.charging.take_if(|id| *id == payment.id).is_some() {
            let now = self.now;
            self.payer.retry_at = RETRY_DAYS.get(self.payer.failures).map(|days| now + Duration::from_hours(24 * days));
            self.payer.failures += 1;
            if payment.purpose == Purpose::Invoices {
                self.debts.fall_due(now);
            }
            self.notify(Event::PaymentFailed { amount: payment.amount, reason });
        }
    }
}
