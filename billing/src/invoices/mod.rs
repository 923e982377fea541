//! Invoices and credit notes. Once issued, neither changes.

mod close;
mod credit_notes;
mod trace;

use anser_base::{
    Error, InvoiceId, Money, Month, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Transaction, Unscoped,
};
use anser_tenants::Operator;
pub(crate) use close::new_lines;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, FromJsonQueryResult, IntoActiveModel, Order, QueryFilter,
    QuerySelect, QueryTrait,
};
use serde::{Deserialize, Serialize};
pub use trace::TraceRow;

use crate::{
    Billing, Line, Profile,
    book::{Access, upsert},
    entity::{
        counter,
        invoice::{self, Column},
    },
};

pub(crate) const INVOICES: &str = "INV";
pub(crate) const CREDIT_NOTES: &str = "CN";
const INVOICES_PER_PAGE: u64 = 200;

/// An invoice, or a credit note, whose amounts are what it gives back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Invoice {
    pub number: String,
    /// Set for a credit note, which has no lines: the invoice, and why.
    pub corrects: Option<(String, String)>,
    pub month: Month,
    pub issued_at: Time,
    pub due_at: Time,
    pub issuer: String,
    pub tenant: Name,
    pub customer: Profile,
    pub lines: Vec<InvoiceLine>,
    pub subtotal: Money,
    pub tax: Money,
    /// What the balance covered when it was issued.
    pub credit_applied: Money,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct InvoiceLine {
    /// Of the usage. It is before the invoice's if the usage came late.
    pub month: Month,
    pub plan: Name,
    pub plan_version: u32,
    pub description: String,
    /// Its amount is rounded.
    pub line: Line,
}

impl Invoice {
    pub fn total(&self) -> Money {
        self.subtotal + self.tax
    }
}

/// An invoice, and what is still to be paid of it.
#[derive(Debug, Clone)]
pub struct Issued {
    pub invoice: Invoice,
    pub unpaid: Money,
}

impl Billing {
    /// Newest first.
    pub async fn list_invoices(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Issued>> {
        self.page_of_invoices(invoice::Entity::of(tenant), page).await
    }

    pub async fn list_all_invoices(
        &self,
        _: &Operator,
        tenant: Option<TenantId>,
        month: Option<Month>,
        page: &PageRequest,
    ) -> Result<Page<Issued>> {
        let rows = tenant.map_or_else(invoice::Entity::everywhere, invoice::Entity::of);
        self.page_of_invoices(rows.apply_if(month, |rows, month| rows.filter(Column::Closes.eq(month))), page).await
    }

    async fn page_of_invoices(
        &self,
        rows: sea_orm::Select<invoice::Entity>,
        page: &PageRequest,
    ) -> Result<Page<Issued>> {
        let snapshot = self.database.snapshot().await?;
        let rows =
            page.at_most(INVOICES_PER_PAGE).fetch::<InvoiceId, _>(&snapshot, rows, Column::Id, Order::Desc).await?;
        let tenants: Vec<_> = rows.items.iter().map(|row| row.tenant_id).collect();
        let books = self.load_books(&snapshot, &tenants, Access::Read).await?;
        Ok(rows.map(|row| {
            let book = books.iter().find(|book| book.tenant_id == row.tenant_id);
            Issued {
                unpaid: book.map_or(Money::ZERO, |book| book.debts.on_invoices(Some(&row.number))),
                invoice: row.document,
            }
        }))
    }

    pub async fn invoice(&self, tenant: TenantId, number: &str) -> Result<Issued> {
        let row = find(self.database.read(), tenant, number).await?;
        Ok(Issued { unpaid: self.view_book(tenant).await?.debts.on_invoices(Some(&row.number)), invoice: row.document })
    }

    pub async fn tenant_of_invoice(&self, _: &Operator, number: &str) -> Result<TenantId> {
        let row = invoice::Entity::everywhere().filter(numbered(number)?).one(self.database.read()).await?;
        row.map(|row| row.tenant_id).ok_or_else(|| Error::not_found("invoice", number))
    }
}

fn numbered(number: &str) -> Result<sea_orm::sea_query::Expr> {
    let number: Name = number.parse().map_err(|_| Error::not_found("invoice", number))?;
    Ok(Column::Number.eq(number.as_str().to_ascii_uppercase()))
}

async fn find(from: &impl ConnectionTrait, tenant: TenantId, number: &str) -> Result<invoice::Model> {
    invoice::Entity::of(tenant)
        .filter(numbered(number)?)
        .one(from)
        .await?
        .ok_or_else(|| Error::not_found("invoice", number))
}

pub(crate) fn number_in(series: &str, count: i64) -> String {
    format!("{series}-{count:06}")
}

/// The counter stays locked until the transaction ends, so a series has no gaps.
async fn next_number(transaction: &Transaction, series: &str) -> Result<String> {
    let row = counter::Entity::everywhere()
        .filter(counter::Column::Series.eq(series))
        .lock_exclusive()
        .one(transaction)
        .await?;
    let last_number = row.ok_or_else(|| Error::internal("a document counter is missing"))?.last_number + 1;
    upsert(transaction, vec![counter::Model { series: series.into(), last_number }]).await?;
    Ok(number_in(series, last_number))
}

async fn store(
    transaction: &Transaction,
    tenant_id: TenantId,
    document: Invoice,
    reference: Option<String>,
) -> Result<()> {
    let (id, number, corrects) =
        (InvoiceId::generate(), document.number.clone(), document.corrects.clone().map(|(number, _)| number));
    let closes = corrects.is_none().then_some(document.month);
    invoice::Model { id, tenant_id, number, closes, corrects, document, reference }
        .into_active_model()
        .insert(transaction)
        .await?;
    Ok(())
}
