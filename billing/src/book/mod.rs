//! One tenant's account, in memory for the length of a transaction.
//!
//! Its methods do no I/O. Books are loaded and saved many at a time, so that a second's usage of a
//! thousand tenants takes a dozen statements.

mod alerts;
mod debts;
mod ledger;
mod store;
mod usage;

use std::{collections::BTreeMap, ops::RangeInclusive, sync::Arc};

pub use alerts::AlertSettings;
pub(crate) use alerts::Alerts;
use anser_base::{Money, Month, OutboxId, Result, TenantId, Time, Transaction};
pub(crate) use debts::Debts;
pub use debts::Standing;
pub(crate) use ledger::Promotions;
pub use ledger::{LedgerAccount, Promotion, TransferKind};
pub(crate) use store::{Access, upsert};

use crate::{
    Billing, Settings,
    entity::{account, lease, outbox, payment, period, term, transfer},
    metering::UsageKey,
    outbox::Job,
    pricing::Terms,
};

/// What holds for every tenant.
pub(crate) struct Rules {
    pub settings: Settings,
    /// The amounts that the payment processor takes, if there is one.
    pub chargeable: Option<RangeInclusive<Money>>,
    pub can_mail: bool,
}

#[derive(Clone, PartialEq)]
pub(crate) struct Rows {
    pub account: account::Model,
    /// The open months, and those with late usage.
    pub periods: BTreeMap<Month, period::Model>,
    pub leases: Vec<lease::Model>,
}

pub(crate) struct Book {
    pub rows: Rows,
    pub terms: Arc<Terms>,
    pub now: Time,
    pub rules: Arc<Rules>,
    /// As in the database.
    stored: Rows,
    pub added: Additions,
}

#[derive(Default)]
pub(crate) struct Additions {
    pub terms: Vec<term::Model>,
    /// With the month whose invoice will have it.
    pub usage: BTreeMap<(UsageKey, Month), u64>,
    pub transfers: Vec<transfer::Model>,
    pub payments: Vec<payment::Model>,
    pub jobs: Vec<outbox::Model>,
}

impl std::ops::Deref for Book {
    type Target = account::Model;

    fn deref(&self) -> &account::Model {
        &self.rows.account
    }
}

impl std::ops::DerefMut for Book {
    fn deref_mut(&mut self) -> &mut account::Model {
        &mut self.rows.account
    }
}

impl Book {
    pub fn month(&self) -> Month {
        Month::of(self.now)
    }

    pub fn enqueue(&mut self, job: Job) {
        self.added.jobs.push(job.into_row(OutboxId::generate(), self.tenant_id, self.now));
    }

    /// Draws the consequences of what has changed, and of the time that has passed.
    fn conclude(&mut self) {
        self.accrue();
        self.expire_promotions();
        self.reconcile_debts(None);
        self.consider_charging();
        self.review_standing();
        self.check_thresholds();
    }
}

impl Billing {
    /// Changes a tenant's book in a transaction of its own.
    pub(crate) async fn with_book<T>(
        &self,
        tenant: TenantId,
        change: impl AsyncFnOnce(&Transaction, &mut Book) -> Result<T>,
    ) -> Result<T> {
        let _turn = self.turn(tenant).await;
        let (_in_step, transaction) = (self.unsettled.lock().await, self.database.write().await?);
        let mut book = self.load_book(&transaction, tenant, Access::Change).await?;
        let result = change(&transaction, &mut book).await?;
        self.save_books(&transaction, std::slice::from_mut(&mut book)).await?;
        transaction.commit().await?;
        self.follow(&[book]).await;
        Ok(result)
    }

    /// Makes admission follow books that have just been committed, on every gateway.
    pub(crate) async fn follow(&self, books: &[Book]) {
        books.iter().for_each(|book| self.tenants.mark_changed(book.tenant_id));
        self.follow_here(books).await;
    }

    pub(crate) async fn follow_here(&self, books: &[Book]) {
        books.iter().for_each(|book| self.update_wallet(book, &[]));
        for book in books {
            // A failure is in the log, and the next review tries again.
            let _ = self.tenants.set_in_arrears(book.tenant_id, book.debts.standing == Standing::Suspended).await;
        }
    }

    /// A tenant's book as of now, to read.
    pub(crate) async fn view_book(&self, tenant: TenantId) -> Result<Book> {
        self.load_book(self.database.read(), tenant, Access::Read).await
    }
}
