//! What happens to accounts as time passes.

use std::time::Duration;

use anser_base::{Result, TenantId, Unscoped};
use sea_orm::{QueryOrder, QuerySelect};

use crate::{Billing, book::Access, entity::account, pricing::HOUR};

/// How often to call [`Billing::review`].
pub const REVIEW_INTERVAL: Duration = Duration::from_mins(1);
/// Few enough that leases and settling do not wait long.
const BOOKS_PER_TRANSACTION: usize = 100;
const BOOKS_PER_SNAPSHOT: usize = 500;

impl Billing {
    /// Charges fees, storage and percentiles, and acts on promotions, debts and caps. Usage is posted once an hour.
    pub async fn review(&self) -> Result<()> {
        self.review_all(false).await
    }

    /// The same, and whatever has accrued goes to the ledger now.
    pub async fn post(&self) -> Result<()> {
        self.review_all(true).await
    }

    /// Makes admission follow what other gateways have done to these accounts. It changes nothing in the database.
    pub async fn follow_accounts(&self, tenants: &[TenantId]) -> Result<()> {
        for tenants in tenants.chunks(BOOKS_PER_SNAPSHOT) {
            let (_in_step, snapshot) = (self.unsettled.lock().await, self.database.snapshot().await?);
            let mut books = self.load_books(&snapshot, tenants, Access::Read).await?;
            let key_caps = self.review_key_caps(&snapshot, &mut books).await?;
            books.iter().for_each(|book| self.update_wallet(book, &[]));
            books.iter().zip(key_caps).try_for_each(|(book, caps)| self.follow_key_caps(book, &caps))?;
        }
        Ok(())
    }

    pub async fn all_tenants(&self) -> Result<Vec<TenantId>> {
        let accounts = account::Entity::everywhere().select_only().column(account::Column::TenantId);
        Ok(accounts.order_by_asc(account::Column::TenantId).into_tuple().all(self.database.read()).await?)
    }

    async fn review_all(&self, must_post: bool) -> Result<()> {
        for tenants in self.all_tenants().await?.chunks(BOOKS_PER_TRANSACTION) {
            let (_in_step, transaction) = (self.unsettled.lock().await, self.database.write().await?);
            let mut books = self.load_books(&transaction, tenants, Access::Change).await?;
            for book in &mut books {
                let this_hour = book.now.timestamp() / HOUR * HOUR;
                book.meter_storage(this_hour);
                book.refresh_percentiles(&transaction).await?;
                if must_post || book.posted_at < this_hour {
                    book.post();
                }
                if self.tenants.is_deleted(book.tenant_id) {
                    book.let_go_of_card();
                }
            }
            let key_caps = self.review_key_caps(&transaction, &mut books).await?;
            self.save_books(&transaction, &mut books).await?;
            transaction.commit().await?;
            self.follow_here(&books).await;
            books.iter().zip(key_caps).try_for_each(|(book, caps)| self.follow_key_caps(book, &caps))?;
        }
        Ok(())
    }
}
