use std::collections::BTreeMap;

use anser_base::{Money, Month, Name, Page, PageRequest, Result, Unscoped};
use anser_tenants::Operator;
use sea_orm::{ColumnTrait, QueryFilter};

use crate::{Billing, Quantity, book::Access, entity::period};

/// What one tenant's use of one meter has earned, or one kind of fee.
#[derive(Debug)]
pub struct Revenue {
    pub tenant: Name,
    pub item: String,
    pub quantity: Quantity,
    pub amount: Money,
}

impl Billing {
    /// By the month of the usage, before rounding, tax and credit notes. A page is one of tenants.
    pub async fn revenue(&self, by: &Operator, month: Option<Month>, page: &PageRequest) -> Result<Page<Revenue>> {
        let (month, Page { items: tenants, next }) =
            (month.unwrap_or(Month::of(self.clock.now())), self.tenants.list_tenants(by, page).await?);
        let (ids, snapshot) =
            (tenants.iter().map(|tenant| tenant.id).collect::<Vec<_>>(), self.database.snapshot().await?);
        let books = self.load_books(&snapshot, &ids, Access::Read).await?;
        let periods = period::Entity::everywhere()
            .filter(period::Column::TenantId.is_in(ids))
            .filter(period::Column::Month.eq(month));
        let mut tallies: BTreeMap<_, _> =
            periods.all(&snapshot).await?.into_iter().map(|row| (row.tenant_id, row.tally)).collect();

        let mut items = Vec::new();
        for tenant in tenants {
            let Ok(index) = books.binary_search_by_key(&tenant.id, |book| book.tenant_id) else { continue };
            let mut totals = BTreeMap::<String, (Quantity, Money)>::new();
            for line in books[index].lines(month, &tallies.remove(&tenant.id).unwrap_or_default()) {
                let (quantity, amount) = totals.entry(line.item.name()).or_default();
                *quantity += line.quantity;
                *amount += line.amount;
            }
            items.extend(totals.into_iter().map(|(item, (quantity, amount))| Revenue {
                tenant: tenant.name.clone(),
                item,
                quantity,
                amount,
            }));
        }
        Ok(Page { items, next })
    }
}
