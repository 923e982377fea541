//! The account of a tenant that has been deleted. Its books stay, and its last invoice is issued as usual.

use anser_base::{Money, Name, Result};
use anser_tenants::Operator;

use crate::{
    Billing, Tariff,
    book::{Access, Book},
    entity::plan,
    plans,
};

impl Billing {
    /// Ends a suspended tenant's access and its charges.
    pub async fn delete_customer(&self, by: &Operator, name: &Name) -> Result<()> {
        let (_in_step, change) = (self.unsettled.lock().await, self.tenants.change().await?);
        let tenant = self.tenants.tenant(by, name).await?;
        let mut book = self.load_book(&change.transaction, tenant.id, Access::Change).await?;
        change.delete_tenant(by, &tenant).await?;
        if let Some(plan) = plans::find(&change.transaction, &book.plan).await? {
            let free = Tariff { payment: plan.tariff.payment, ..Tariff::default() };
            book.begin_term(&plan::Model { tariff: free, ..plan });
        }
        (book.alerts, book.payer.auto_top_up) = Default::default();
        book.let_go_of_card();
        self.save_books(&change.transaction, std::slice::from_mut(&mut book)).await?;
        change.commit().await?;
        self.follow(&[book]).await;
        Ok(())
    }
}

impl Book {
    /// A deleted tenant's card is kept only while there may be something to charge to it.
    pub(crate) fn let_go_of_card(&mut self) {
        if self.payer.card.is_some() && self.uninvoiced == Money::ZERO && self.debts.total() == Money::ZERO {
            self.set_card(None);
        }
    }
}
