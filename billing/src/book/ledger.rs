//! The source of truth. Each transfer debits one account and credits another by the same amount,
//! and triggers in the database refuse to change or remove one.

use anser_base::{Code, Money, Result, Time, TransferId};
use sea_orm::{DeriveValueType, FromJsonQueryResult};
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString};

use super::Book;
use crate::entity::transfer;

const MAX_PROMOTIONS: usize = 50;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum LedgerAccount {
    /// Money that the operator has received or granted.
    Funding,
    /// What the operator owes the tenant: its balance.
    Tenant,
    /// What the operator has earned.
    Revenue,
    /// What the operator has charged on behalf of the state.
    Tax,
    /// What the operator has given away.
    Promotions,
}

/// Why money moved. It decides which account faces the tenant's.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "snake_case")]
#[sea_orm(value_type = "String")]
pub enum TransferKind {
    Usage,
    /// From an invoice's exact amounts to its rounded ones.
    Rounding,
    CreditNote,
    Tax,
    Credit,
    Payment,
    Refund,
    Dispute,
    Promotion,
    Expiry,
}

impl TransferKind {
    pub(crate) fn counterpart(self) -> LedgerAccount {
        match self {
            Self::Usage | Self::Rounding | Self::CreditNote => LedgerAccount::Revenue,
            Self::Tax => LedgerAccount::Tax,
            Self::Credit | Self::Payment | Self::Refund | Self::Dispute => LedgerAccount::Funding,
            Self::Promotion | Self::Expiry => LedgerAccount::Promotions,
        }
    }
}

/// A part of the balance that is spent first, and taken back when it expires.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Promotion {
    pub remaining: Money,
    /// Since the last invoice. It comes back if a volume price lowers the charges.
    spent: Money,
    pub expires_at: Time,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Promotions {
    /// The soonest to expire comes first.
    all: Vec<Promotion>,
    /// The charges since the last invoice that came after they were used up.
    beyond: Money,
}

impl Promotions {
    pub fn unspent(&self) -> impl Iterator<Item = Promotion> {
        self.all.iter().copied().filter(|promotion| promotion.remaining > Money::ZERO)
    }

    /// A negative amount undoes the latest spending.
    pub fn spend(&mut self, mut amount: Money) {
        if self.all.is_empty() {
            return;
        }
        for promotion in &mut self.all {
            amount -= promotion.take(amount.clamp(Money::ZERO, promotion.remaining));
        }
        amount += self.beyond;
        self.beyond = amount.max(Money::ZERO);
        for promotion in self.all.iter_mut().rev() {
            amount -= promotion.take(amount.clamp(-promotion.spent, Money::ZERO));
        }
    }

    pub fn close_month(&mut self) {
        let all = self.unspent().map(|promotion| Promotion { spent: Money::ZERO, ..promotion }).collect();
        *self = Self { all, beyond: Money::ZERO };
    }
}

impl Promotion {
    fn take(&mut self, amount: Money) -> Money {
        (self.remaining, self.spent) = (self.remaining - amount, self.spent + amount);
        amount
    }
}

impl Book {
    /// Credit less charges. Credit that a gateway holds but has not spent is still in it.
    pub fn balance(&self) -> Money {
        self.posted - self.accrued
    }

    /// Adds `amount`, which may be negative, to the tenant's account. This is the one place that changes `posted`.
    pub fn transfer(
        &mut self,
        kind: TransferKind,
        amount: Money,
        note: impl Into<String>,
    ) -> Option<&mut transfer::Model> {
        let (debit, credit, size) = match amount {
            Money::ZERO => return None,
            _ if amount > Money::ZERO => (kind.counterpart(), LedgerAccount::Tenant, amount),
            _ => (LedgerAccount::Tenant, kind.counterpart(), -amount),
        };
        self.posted += amount;
        let (id, tenant_id, time, note) = (TransferId::generate(), self.tenant_id, self.now, note.into());
        self.added.transfers.push(transfer::Model {
            id,
            tenant_id,
            time,
            kind,
            debit,
            credit,
            amount: size,
            note,
            reference: None,
        });
        self.added.transfers.last_mut()
    }

    /// Moves the charges that have accrued into the ledger. The balance does not change.
    pub fn post(&mut self) {
        self.accrue();
        let accrued = std::mem::take(&mut self.accrued);
        if self.transfer(TransferKind::Usage, -accrued, "usage").is_some() {
            self.posted_at = self.now.timestamp();
        }
    }

    /// Call it before the transfer. What the tenant owes is the first thing that it pays for.
    pub fn add_promotion(&mut self, amount: Money, expires_at: Time) -> Result<()> {
        if self.promotions.unspent().count() >= MAX_PROMOTIONS {
            return Err(Code::QuotaExceeded.because(format!("a tenant can hold {MAX_PROMOTIONS} promotional credits")));
        }
        let owed = (-self.balance()).clamp(Money::ZERO, amount);
        self.promotions.beyond = Money::ZERO;
        self.promotions.all.push(Promotion { remaining: amount - owed, spent: owed, expires_at });
        self.promotions.all.sort_by_key(|promotion| promotion.expires_at);
        Ok(())
    }

    pub(super) fn expire_promotions(&mut self) {
        let now = self.now;
        let expired = self.promotions.all.iter_mut().filter(|promotion| promotion.expires_at <= now);
        for remaining in expired.map(|promotion| std::mem::take(&mut promotion.remaining)).collect::<Vec<_>>() {
            self.transfer(TransferKind::Expiry, -remaining, "promotional credit expired");
        }
    }
}
