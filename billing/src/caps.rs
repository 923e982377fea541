//! Monthly limits on spending. [`crate::admission`] enforces them.

use std::collections::HashSet;

use anser_base::{Code, KeyId, Money, Name, Result, Scoped, TenantId, Transaction, Unscoped};
use anser_tenants::Member;
use sea_orm::{ColumnTrait, ConnectionTrait, FromJsonQueryResult, QueryFilter, QuerySelect, QueryTrait};
use serde::{Deserialize, Serialize};

use crate::{
    Billing,
    book::{Access, Book, upsert},
    credits::MAX_AMOUNT,
    entity::key_cap::{self, Column},
    reports::{self, By},
};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Caps {
    /// The tenant's own, and the operator's, which the tenant cannot raise.
    pub own: Option<Money>,
    pub operators: Option<Money>,
}

impl Caps {
    pub fn effective(&self) -> Option<Money> {
        self.own.into_iter().chain(self.operators).min()
    }
}

#[derive(Debug, Clone)]
pub struct KeyCap {
    pub(crate) id: KeyId,
    pub key: Name,
    pub cap: Money,
    /// The key's share of this month's charges for usage.
    pub spent: Money,
}

pub(crate) fn check_cap(cap: Option<Money>) -> Result<String> {
    if cap.is_some_and(|cap| !(Money::ZERO..=MAX_AMOUNT).contains(&cap)) {
        return Err(Code::InvalidRequest.because(format!("a cap must be from 0 to {MAX_AMOUNT}")));
    }
    Ok(cap.map_or_else(|| "none".into(), |cap| cap.to_string()))
}

impl Billing {
    pub async fn set_key_cap(&self, by: &Member, key: &Name, cap: Option<Money>) -> Result<Option<KeyCap>> {
        let (detail, tenant_id) = (check_cap(cap)?, by.tenant());
        let key_id = self.tenants.key_id(tenant_id, key).await?;
        let _turn = self.turn(tenant_id).await;
        // Requests from before there was a cap were not counted against the key in memory.
        self.settle().await?;
        let (_in_step, transaction) = (self.unsettled.lock().await, self.database.write().await?);
        let book = self.load_book(&transaction, tenant_id, Access::Change).await?;
        key_cap::Entity::delete_of(tenant_id).filter(Column::KeyId.eq(key_id)).exec(&transaction).await?;
        upsert(&transaction, cap.map(|amount| key_cap::Model { tenant_id, key_id, amount }).into_iter().collect())
            .await?;
        self.tenants.audit(&transaction, by.payer(), "key.set_cap", key.as_str(), detail).await?;
        let caps = self.key_caps_in(&transaction, &book, None).await?;
        transaction.commit().await?;
        self.tenants.mark_changed(tenant_id);
        self.follow_key_caps(&book, &caps)?;
        Ok(caps.into_iter().find(|cap| cap.id == key_id))
    }

    /// By the keys' names.
    pub async fn key_caps(&self, tenant: TenantId) -> Result<Vec<KeyCap>> {
        let snapshot = self.database.snapshot().await?;
        let mut caps =
            self.key_caps_in(&snapshot, &self.load_book(&snapshot, tenant, Access::Read).await?, None).await?;
        caps.sort_by(|a, b| a.key.cmp(&b.key));
        Ok(caps)
    }

    /// Those of keys that have not been revoked.
    pub(crate) async fn key_caps_in(
        &self,
        from: &impl ConnectionTrait,
        book: &Book,
        only: Option<KeyId>,
    ) -> Result<Vec<KeyCap>> {
        let rows = key_cap::Entity::of(book.tenant_id).apply_if(only, |rows, key| rows.filter(Column::KeyId.eq(key)));
        let capped = |row: key_cap::Model| {
            Some(KeyCap {
                id: row.key_id,
                key: self.tenants.live_key_name(row.key_id)?,
                cap: row.amount,
                spent: Money::ZERO,
            })
        };
        let mut caps: Vec<_> = rows.all(from).await?.into_iter().filter_map(capped).collect();
        if let Some(period) = book.rows.periods.get(&book.month()).filter(|_| !caps.is_empty()) {
            caps.sort_by_key(|cap| cap.id);
            let (lines, by_key) = (book.lines(period.month, &period.tally), By { key: true, ..By::default() });
            for sum in reports::sums(from, book.tenant_id, period.month.seconds(), by_key).await? {
                if let Ok(index) = caps.binary_search_by_key(&sum.key, |cap| cap.id) {
                    caps[index].spent += sum.share_of(&lines, &period.tally);
                }
            }
        }
        Ok(caps)
    }

    /// The key caps of each book. Tenants are told of those that have been reached.
    pub(crate) async fn review_key_caps(
        &self,
        transaction: &Transaction,
        books: &mut [Book],
    ) -> Result<Vec<Vec<KeyCap>>> {
        let rows =
            key_cap::Entity::everywhere().filter(Column::TenantId.is_in(books.iter().map(|book| book.tenant_id)));
        let tenants = rows.select_only().column(Column::TenantId).distinct().into_tuple().all(transaction).await?;
        let (tenants, mut all): (HashSet<TenantId>, _) = (tenants.into_iter().collect(), Vec::new());
        for book in books {
            let caps = if tenants.contains(&book.tenant_id) {
                self.key_caps_in(transaction, book, None).await?
            } else {
                Vec::new()
            };
            for reached in caps.iter().filter(|it| it.spent >= it.cap && it.spent > Money::ZERO) {
                book.notify_of_cap(reached.cap, Some(reached.key.clone()));
            }
            all.push(caps);
        }
        Ok(all)
    }

    pub(crate) fn follow_key_caps(&self, book: &Book, caps: &[KeyCap]) -> Result<()> {
        let (wallet, capped) = (self.wallet(book.tenant_id)?, caps.iter().map(|cap| cap.id).collect::<HashSet<_>>());
        let mut purse = wallet.purse.lock();
        purse.key_leases.iter_mut().filter(|(key, _)| !capped.contains(key)).for_each(|(_, lease)| lease.follow(None));
        for &KeyCap { id, cap, spent, .. } in caps {
            purse.lease_of(Some(id)).follow(Some(self.budget_under_cap(book, Some(id), cap, spent)));
        }
        Ok(())
    }
}
