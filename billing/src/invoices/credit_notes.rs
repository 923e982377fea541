use anser_base::{Code, Money, Result, Scoped};
use anser_tenants::Operator;
use sea_orm::{ColumnTrait, QueryFilter};

use super::{CREDIT_NOTES, Invoice, find, next_number, store};
use crate::{
    Billing, TransferKind,
    credits::{MAX_NOTE_CHARACTERS, REPEAT_WINDOW, check_amount, check_line},
    entity::invoice,
};

impl Billing {
    /// Gives back `amount` of an invoice, and the tax on it; by default all that is left. It first reduces
    /// what is unpaid of that invoice, and the rest goes to the balance.
    pub async fn issue_credit_note(
        &self,
        by: &Operator,
        number: &str,
        amount: Option<Money>,
        reason: String,
        reference: Option<String>,
    ) -> Result<Invoice> {
        let (currency, refuse) = (self.currency(), |why: String| Err(Code::InvalidRequest.because(why)));
        amount.map_or(Ok(()), |amount| check_amount(amount).and_then(|()| currency.check_payable(amount)))?;
        check_line("the reason", &reason, MAX_NOTE_CHARACTERS)?;
        if reason.trim().is_empty() {
            return refuse("a credit note needs a reason".into());
        }
        let tenant = self.tenant_of_invoice(by, number).await?;
        self.with_book(tenant, async |transaction, book| {
            let invoice = find(transaction, tenant, number).await?.document;
            let earlier = invoice::Entity::of(tenant)
                .filter(invoice::Column::Corrects.eq(&invoice.number))
                .all(transaction)
                .await?;
            let is_repeat = |row: &&invoice::Model| {
                reference.is_some() && row.reference == reference && row.document.issued_at + REPEAT_WINDOW >= book.now
            };
            if let Some(row) = earlier.iter().find(is_repeat) {
                return Ok(row.document.clone());
            }
            let left = invoice.subtotal - earlier.iter().map(|row| row.document.subtotal).sum();
            let subtotal = amount.unwrap_or(left);
            match () {
                () if invoice.corrects.is_some() => {
                    return refuse(format!("{} is a credit note itself", invoice.number));
                }
                () if left <= Money::ZERO => return refuse(format!("nothing is left of {} to credit", invoice.number)),
                () if subtotal > left => {
                    return refuse(format!("only {} is left to credit, before tax", currency.show(left)));
                }
                () => {}
            }
            // Worked out from what remains, so that the notes' tax adds up to the invoice's.
            let tax_left = invoice.tax - earlier.iter().map(|row| row.document.tax).sum();
            let tax = tax_left - currency.round(invoice.customer.tax_rate.of(left - subtotal));

            let number = next_number(transaction, CREDIT_NOTES).await?;
            book.transfer(TransferKind::CreditNote, subtotal, &number);
            book.transfer(TransferKind::Tax, tax, &number);
            book.debts.reduce_invoices(Some(&invoice.number), subtotal + tax);
            let detail = format!("{} of {}", currency.show(subtotal), invoice.number);
            self.tenants.audit(transaction, by.actor(Some(tenant)), "credit_note.issue", &number, detail).await?;
            let note = Invoice {
                number,
                corrects: Some((invoice.number, reason)),
                issued_at: book.now,
                due_at: book.now,
                issuer: self.rules.settings.issuer.clone(),
                lines: Vec::new(),
                subtotal,
                tax,
                credit_applied: Money::ZERO,
                ..invoice
            };
            store(transaction, tenant, note.clone(), reference).await.map(|()| note)
        })
        .await
    }
}
