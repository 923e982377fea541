//! Credit that the operator grants, and reading the ledger.

use std::time::Duration;

use anser_base::{Code, Error, Money, Name, Page, PageRequest, Result, Scoped, TenantId, Time, TransferId};
use anser_tenants::Operator;
use chrono::{Datelike, SubsecRound};
use sea_orm::{ColumnTrait, Order, QueryFilter};

use crate::{Billing, LedgerAccount, TransferKind, entity::transfer};

pub(crate) const MAX_AMOUNT: Money = Money::whole(1_000_000_000_000);
pub(crate) const MAX_NOTE_CHARACTERS: usize = 500;
/// How long a repeated call is recognised, which is as long as its `Idempotency-Key` is honoured.
pub(crate) const REPEAT_WINDOW: Duration = Duration::from_hours(24);

#[derive(Debug, Clone, Default)]
pub struct Credit {
    pub amount: Money,
    pub note: String,
    /// Makes it promotional: it is spent first, and what is left is taken back then.
    pub expires_at: Option<Time>,
    /// A second call with the same one returns the first one's result.
    pub reference: Option<String>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Transfer {
    pub id: TransferId,
    pub time: Time,
    pub kind: TransferKind,
    pub debit: LedgerAccount,
    pub credit: LedgerAccount,
    pub amount: Money,
    pub note: String,
}

impl From<transfer::Model> for Transfer {
    fn from(transfer::Model { id, time, kind, debit, credit, amount, note, .. }: transfer::Model) -> Self {
        Self { id, time, kind, debit, credit, amount, note }
    }
}

impl Billing {
    pub async fn add_credit(&self, by: &Operator, tenant: &Name, credit: Credit) -> Result<Transfer> {
        let Credit { amount, note, expires_at, reference } = credit;
        check_amount(amount)?;
        check_line("a note", &note, MAX_NOTE_CHARACTERS)?;
        let id = self.tenants.tenant(by, tenant).await?.id;
        if expires_at.is_some() {
            // What was used before must not be paid for with it.
            self.settle().await?;
        }
        self.with_book(id, async |transaction, book| {
            if let Some(reference) = &reference {
                let recent = transfer::Entity::of(id).filter(transfer::Column::Time.gte(book.now - REPEAT_WINDOW));
                if let Some(earlier) = recent.filter(transfer::Column::Reference.eq(reference)).one(transaction).await?
                {
                    return Ok(earlier.into());
                }
            }
            let kind = match expires_at {
                Some(time) if time <= book.now || time.year() > 9999 => {
                    return Err(
                        Code::InvalidRequest.because("the expiry must be in the future, and before the year 10000")
                    );
                }
                Some(time) => book.add_promotion(amount, time.trunc_subsecs(6)).map(|()| TransferKind::Promotion)?,
                None => TransferKind::Credit,
            };
            self.tenants
                .audit(transaction, by.actor(Some(id)), "credit.add", tenant.as_str(), amount.to_string())
                .await?;
            let transfer = book.transfer(kind, amount, note).ok_or_else(|| Error::internal("a credit of nothing"))?;
            transfer.reference = reference;
            Ok(transfer.clone().into())
        })
        .await
    }

    /// A tenant's transfers, newest first.
    pub async fn ledger(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Transfer>> {
        let rows = transfer::Entity::of(tenant);
        let rows = page.fetch::<TransferId, _>(self.database.read(), rows, transfer::Column::Id, Order::Desc).await?;
        Ok(rows.map(Into::into))
    }
}

pub(crate) fn check_amount(amount: Money) -> Result<()> {
    if amount <= Money::ZERO || amount > MAX_AMOUNT {
        return Err(Code::InvalidRequest.because(format!("the amount must be above 0 and at most {MAX_AMOUNT}")));
    }
    Ok(())
}

pub(crate) fn check_line(what: &str, text: &str, most: usize) -> Result<()> {
    if text.chars().count() > most || text.contains(char::is_control) {
        return Err(Code::InvalidRequest.because(format!("{what} is one line of up to {most} characters")));
    }
    Ok(())
}
