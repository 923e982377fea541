//! Closing a month.

use std::collections::BTreeMap;

use anser_base::{Money, Month, Result, TenantId, Time, Transaction, Unscoped};
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, QuerySelect};

use super::{INVOICES, Invoice, InvoiceLine, next_number, store};
use crate::{
    Billing, Item, Line, Meter, Tiering, TransferKind,
    book::Book,
    entity::account::{self, Column},
    notices::Event,
    pricing::{self, Tally, Term, Terms},
};

impl Billing {
    /// Issues the invoices that are due, and returns how many. Calls may overlap.
    pub async fn close_months(&self) -> Result<u64> {
        let (still_open, mut issued) = (Month::of(self.clock.now() - self.rules.settings.close_after), 0);
        loop {
            let due = account::Entity::everywhere().filter(Column::OpenMonth.lt(still_open));
            let due = due.order_by_asc(Column::OpenMonth).order_by_asc(Column::TenantId);
            let due = due.select_only().columns([Column::TenantId, Column::OpenMonth]).into_tuple();
            let due: Vec<(TenantId, Month)> = due.all(self.database.read()).await?;
            if due.is_empty() {
                return Ok(issued);
            }
            self.settle().await?;
            // One tenant's failure must not hold up the others' invoices.
            let mut outcome = Ok(());
            for (tenant, month) in due {
                let closed = self.with_book(tenant, async |transaction, book| {
                    self.database.check_lead(transaction).await?;
                    Ok(book.open_month == month && self.close_month(transaction, book).await?)
                });
                outcome = closed.await.map(|has_invoice| issued += u64::from(has_invoice)).and(outcome);
            }
            outcome?;
        }
    }

    /// Returns whether there was anything to invoice.
    async fn close_month(&self, transaction: &Transaction, book: &mut Book) -> Result<bool> {
        let (month, currency) = (book.open_month, self.currency());
        book.meter_storage(month.seconds().end);
        book.refresh_percentiles(transaction).await?;
        book.post();

        let (mut lines, mut exact) = (Vec::new(), Money::ZERO);
        let to_invoice = book.rows.periods.values_mut().filter(|period| period.month == month || period.has_late_usage);
        for period in to_invoice {
            let nothing = (period.month < month).then(Tally::default);
            let earlier = period.invoiced.replace(period.tally.clone()).or(nothing);
            period.has_late_usage = false;
            for line in new_lines(period.month, &book.terms, earlier.as_ref(), &period.tally) {
                exact += line.amount;
                let rounded = Line { amount: currency.round(line.amount), ..line };
                lines.extend(described(rounded, period.month, month, &book.terms));
            }
        }
        book.open_month = month.next();
        book.promotions.close_month();
        if lines.is_empty() {
            return Ok(false);
        }
        lines.sort_by_key(|line| line.month != month);

        let number = next_number(transaction, INVOICES).await?;
        let subtotal: Money = lines.iter().map(|line| line.line.amount).sum();
        let tax = currency.round(book.profile.tax_rate.of(subtotal));
        book.reconcile_debts(None);
        book.uninvoiced -= exact;
        for (kind, amount) in [(TransferKind::Rounding, subtotal - exact), (TransferKind::Tax, tax)] {
            book.transfer(kind, -amount, &number);
            book.promotions.spend(amount);
        }
        book.reconcile_debts(Some(&number));

        let (total, due) = (subtotal + tax, book.debts.on_invoices(Some(&number)));
        let invoice = Invoice {
            number: number.clone(),
            corrects: None,
            month,
            issued_at: book.now,
            due_at: book.now + self.rules.settings.due_after,
            issuer: self.rules.settings.issuer.clone(),
            tenant: self.tenants.name_of(book.tenant_id)?,
            customer: book.profile.clone(),
            lines,
            subtotal,
            tax,
            credit_applied: (total - due).max(Money::ZERO),
        };
        book.notify(Event::InvoiceIssued { number, total, due, due_at: invoice.due_at });
        store(transaction, book.tenant_id, invoice, None).await.map(|()| true)
    }
}

/// The lines of a month that has ended, less what was `invoiced` of it before.
pub(crate) fn new_lines(month: Month, terms: &Terms, invoiced: Option<&Tally>, tally: &Tally) -> Vec<Line> {
    let rate = |tally| pricing::rate(month, terms, tally, &month.seconds());
    let taken_back = invoiced.map(rate).into_iter().flatten();
    let taken_back = taken_back.map(|line| Line { quantity: -line.quantity, amount: -line.amount, ..line });
    let mut lines = BTreeMap::new();
    for line in rate(tally).into_iter().chain(taken_back) {
        let add = |sum: &mut Line| {
            sum.quantity += line.quantity;
            sum.amount += line.amount;
        };
        lines.entry((line.term, line.item)).and_modify(add).or_insert(line);
    }
    lines.into_values().filter(|line| (line.quantity, line.amount) != Default::default()).collect()
}

fn described(line: Line, month: Month, invoiced_in: Month, terms: &Terms) -> Option<InvoiceLine> {
    let (term, span) = (terms.get(line.term)?, terms.span(line.term, month));
    let mut description = subject(line.item, term);
    if span != month.seconds() {
        let [from, to] =
            [span.start, span.end].map(|it| Time::from_timestamp(it, 0).unwrap_or_default().format("%-d %b %H:%M"));
        description += &format!(" (plan {} version {}, {from} to {to})", term.plan, term.version);
    }
    if month != invoiced_in {
        description = format!("Late usage from {month}: {description}");
    }
    Some(InvoiceLine { month, plan: term.plan.clone(), plan_version: term.version, description, line })
}

fn subject(item: Item, term: &Term) -> String {
    let (product, tier) = match item {
        Item::MonthlyFee => return "Monthly fee".into(),
        Item::ReservedQps => return "Reserved QPS, in QPS-hours".into(),
        Item::ExcessRequests => return "Requests above the reserved QPS".into(),
        Item::DailyPeakQps => return "Daily peak QPS, in QPS-days".into(),
        Item::PercentileQps => return "QPS at the 95th percentile".into(),
        Item::Usage { product, tier } => (product, tier),
    };
    let name = match product.meter {
        Meter::Requests => "Requests",
        Meter::Tokens => "Tokens",
        Meter::InputTokens => "Input tokens",
        Meter::OutputTokens => "Output tokens",
        Meter::InferenceSeconds => "Inference seconds",
        Meter::GpuHours => "GPU hours",
        Meter::CpuHours => "CPU hours",
        Meter::MemoryGibHours => "Memory, in GiB-hours",
        Meter::StorageGibMonths => "Storage, in GiB-months",
    };
    let band = match (tier, term.tariff.price_of(product).filter(|price| price.tiers.len() > 1)) {
        (None, _) => ", free allowance".into(),
        (Some(tier), Some(price)) if price.tiering == Tiering::Volume => format!(", volume tier {}", tier + 1),
        (Some(tier), Some(_)) => format!(", tier {}", tier + 1),
        (Some(_), None) => String::new(),
    };
    let preemptible = if product.is_preemptible { ", preemptible" } else { "" };
    format!("{name}{}{preemptible}{band}", product.gpu_type().map(|kind| format!(" on {kind}")).unwrap_or_default())
}
