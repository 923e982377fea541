//! Works every balance and invoice out again from the buckets and the ledger, and says where the books differ.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use anser_base::{Money, Month, Name, Page, PageRequest, Result, Scoped, TenantId, Transaction, TransferId, Unscoped};
use anser_tenants::Operator;
use sea_orm::{ColumnTrait, QueryFilter, QueryOrder, QuerySelect, QueryTrait, sea_query::Expr};

use super::{By, Sum, minute_sums, samples, sums};
use crate::{
    Billing, Invoice, LedgerAccount, Line, PaymentState, TransferKind,
    book::{Access, Book},
    entity::{bucket, counter, invoice, payment, period, transfer},
    invoices::{new_lines, number_in},
    pricing::{self, MINUTE, Tally},
};

/// So that a call ends in seconds.
const TENANTS_PER_PAGE: u64 = 20;
const TRANSFERS_PER_QUERY: u64 = 5000;

#[derive(Debug)]
pub struct Verdict {
    /// Absent for the check that document numbers have no gaps.
    pub tenant: Option<Name>,
    pub invoices: usize,
    pub differences: Vec<String>,
}

struct Audit<'a> {
    snapshot: &'a Transaction,
    book: Book,
    invoices: Vec<Invoice>,
    differences: Vec<String>,
}

impl Billing {
    /// A page is one of tenants. Each is read at a single moment, so the server can be busy meanwhile.
    pub async fn verify(&self, by: &Operator, page: &PageRequest) -> Result<Page<Verdict>> {
        let Page { items: tenants, next } = self.tenants.list_tenants(by, &page.at_most(TENANTS_PER_PAGE)).await?;
        let mut items = Vec::new();
        if page.cursor.is_none() {
            items.push(self.verify_numbers().await?);
        }
        for tenant in tenants {
            let snapshot = &self.database.snapshot().await?;
            let book = self.load_book(snapshot, tenant.id, Access::Read).await?;
            let invoices =
                invoice::Entity::of(tenant.id).all(snapshot).await?.into_iter().map(|row| row.document).collect();
            let mut audit = Audit { snapshot, book, invoices, differences: Vec::new() };
            audit.run().await?;
            items.push(Verdict {
                tenant: Some(tenant.name),
                invoices: audit.invoices.len(),
                differences: audit.differences,
            });
        }
        Ok(Page { items, next })
    }

    async fn verify_numbers(&self) -> Result<Verdict> {
        let (snapshot, mut differences) = (self.database.snapshot().await?, Vec::new());
        let found = invoice::Entity::everywhere()
            .select_only()
            .column(invoice::Column::Number)
            .into_tuple()
            .all(&snapshot)
            .await?;
        let mut found: BTreeSet<String> = found.into_iter().collect();
        for row in counter::Entity::everywhere().all(&snapshot).await? {
            let missing =
                (1..=row.last_number).map(|count| number_in(&row.series, count)).filter(|number| !found.remove(number));
            differences.extend(missing.take(100).map(|number| format!("{number} is missing")));
        }
        differences.extend(found.into_iter().take(100).map(|number| format!("{number} is beyond its series")));
        Ok(Verdict { tenant: None, invoices: 0, differences })
    }
}

impl Audit<'_> {
    fn expect(&mut self, what: impl std::fmt::Display, stored: Money, worked_out: Money) {
        if stored != worked_out {
            self.differences.push(format!("{what} is {stored}, but works out as {worked_out}"));
        }
    }

    async fn run(&mut self) -> Result<()> {
        let tenant = self.book.tenant_id;
        let mut periods: BTreeMap<_, _> =
            period::Entity::of(tenant).all(self.snapshot).await?.into_iter().map(|it| (it.month, it)).collect();
        periods.extend(self.book.rows.periods.clone());
        let mut months: BTreeSet<_> = periods.keys().copied().chain(self.invoices.iter().map(|it| it.month)).collect();
        months.extend(months_with_buckets(self.snapshot, tenant).await?);

        let (mut charged, mut invoiced) = (Money::ZERO, Money::ZERO);
        for month in months {
            let (all, on_invoices) = self.month(month, periods.get(&month)).await?;
            (charged, invoiced) = (charged + all, invoiced + on_invoices);
        }
        self.totals();
        self.expect("what is on no invoice yet", self.book.uninvoiced, charged - invoiced);
        self.ledger(charged, invoiced).await
    }

    /// Returns the month's charges, and how much of them invoices have, both before rounding.
    async fn month(&mut self, month: Month, period: Option<&period::Model>) -> Result<(Money, Money)> {
        let (tenant, by) = (self.book.tenant_id, By { day: true, billed_in: true, ..By::default() });
        let mut buckets = minute_sums(self.snapshot, tenant, month.seconds(), by).await?;
        let mut days = sums(self.snapshot, tenant, month.seconds(), by).await?;
        [&mut buckets, &mut days].into_iter().for_each(|sums| sums.sort_unstable());
        if buckets != days {
            self.differences.push(format!("the daily sums of {month} are not those of its buckets"));
        }

        let on_invoices =
            self.invoices.iter().filter(|it| it.lines.iter().any(|line| line.month == month)).map(|it| it.month);
        let closings: BTreeSet<_> = buckets.iter().map(|sum| sum.billed_in).chain(on_invoices).chain([month]).collect();
        let (mut tally, mut invoiced) = (None, Money::ZERO);
        for closing in closings {
            let earlier = tally.replace(self.tally(month, &buckets, closing).await?);
            if let Some(tally) = tally.as_ref().filter(|_| closing < self.book.open_month) {
                let lines = new_lines(month, &self.book.terms, earlier.as_ref(), tally);
                invoiced += pricing::total(&lines);
                self.compare_lines(month, closing, lines);
            }
        }

        let mut tally = tally.unwrap_or_default();
        if let Some(period) = period.filter(|period| period.percentile_is_stale) {
            period.tally.0.iter().for_each(|(&term, stored)| tally.set_percentile(term, stored.percentile));
        }
        if tally != period.map(|period| period.tally.clone()).unwrap_or_default() {
            self.differences.push(format!("the tally of {month} is not that of its buckets"));
        }
        let until = self.book.now.timestamp().max(period.map_or(0, |period| period.rated_at));
        let charged = pricing::total(&pricing::rate(month, &self.book.terms, &tally, &(0..until)));
        self.expect(
            format_args!("the charge for {month}"),
            period.map_or(Money::ZERO, |period| period.charged),
            charged,
        );
        Ok((charged, invoiced))
    }

    /// A month as it stood when `billed_by` was closed.
    async fn tally(&self, month: Month, buckets: &[Sum], billed_by: Month) -> Result<Tally> {
        let mut tally = Tally::default();
        buckets
            .iter()
            .filter(|sum| sum.billed_in <= billed_by)
            .for_each(|sum| tally.add(sum.term, sum.product, sum.steps));
        for (term, span) in self.book.terms.within(month.seconds()) {
            if term.tariff.qps.is_some() && tally.0.contains_key(&term.number) {
                let samples =
                    samples::as_billed(self.snapshot, self.book.tenant_id, month, term.number, billed_by).await?;
                tally.add_samples(term, &span, &samples);
            }
        }
        Ok(tally)
    }

    fn compare_lines(&mut self, month: Month, closing: Month, exact: Vec<Line>) {
        let currency = self.book.rules.settings.currency;
        let expected: Vec<_> =
            exact.into_iter().map(|line| Line { amount: currency.round(line.amount), ..line }).collect();
        let invoice = self.invoices.iter().find(|it| it.month == closing && it.corrects.is_none());
        let found: Vec<_> =
            invoice.iter().flat_map(|it| &it.lines).filter(|it| it.month == month).map(|it| it.line).collect();
        if found != expected {
            let (name, found, expected) =
                (invoice.map_or("no invoice", |it| &it.number), pricing::total(&found), pricing::total(&expected));
            self.differences.push(format!(
                "{name} has lines of {found} for {month}, but the buckets give other lines, of {expected}"
            ));
        }
    }

    fn totals(&mut self) {
        let currency = self.book.rules.settings.currency;
        for invoice in self.invoices.clone().into_iter().filter(|invoice| invoice.corrects.is_none()) {
            let Invoice { number, subtotal, tax, lines, customer, .. } = invoice;
            self.expect(
                format_args!("the subtotal of {number}"),
                subtotal,
                lines.iter().map(|it| it.line.amount).sum(),
            );
            self.expect(format_args!("the tax on {number}"), tax, currency.round(customer.tax_rate.of(subtotal)));
        }
    }

    async fn ledger(&mut self, charged: Money, invoiced: Money) -> Result<()> {
        use TransferKind::{CreditNote, Dispute, Payment, Refund, Rounding, Tax, Usage};

        let (ledger, currency) = (self.ledger_sums().await?, self.book.rules.settings.currency);
        let payments =
            payment::Entity::of(self.book.tenant_id).filter(payment::Column::State.eq(PaymentState::Succeeded));
        let payments = payments.all(self.snapshot).await?;
        let paid = |part: fn(&payment::Model) -> Money| payments.iter().map(part).sum::<Money>();
        let documents = |are_notes: bool, part: fn(&Invoice) -> Money| -> Money {
            self.invoices.iter().filter(|it| it.corrects.is_some() == are_notes).map(part).sum()
        };
        for (kind, expected) in [
            (Usage, self.book.accrued - charged),
            (Rounding, invoiced - documents(false, |it| it.subtotal)),
            (Tax, documents(true, |it| it.tax) - documents(false, |it| it.tax)),
            (CreditNote, documents(true, |it| it.subtotal)),
            (Payment, paid(|it| it.amount)),
            (Refund, -paid(|it| it.refunded)),
            (Dispute, -paid(|it| it.disputed)),
        ] {
            self.expect(
                format_args!("the ledger's sum for {kind}"),
                ledger.get(&kind).copied().unwrap_or_default(),
                expected,
            );
        }
        let others: Money = ledger.iter().filter(|&(&kind, _)| kind != Usage).map(|(_, &amount)| amount).sum();
        self.expect("the balance", self.book.balance(), others - charged);
        self.expect("what is owed", self.book.debts.total(), currency.truncate(invoiced - others).max(Money::ZERO));
        Ok(())
    }

    /// What each kind of transfer has added to the tenant's account.
    async fn ledger_sums(&mut self) -> Result<HashMap<TransferKind, Money>> {
        let (mut sums, mut after) = (HashMap::<_, Money>::new(), None::<TransferId>);
        loop {
            let rows = transfer::Entity::of(self.book.tenant_id)
                .apply_if(after, |rows, id| rows.filter(transfer::Column::Id.gt(id)));
            let rows = rows.order_by_asc(transfer::Column::Id).limit(TRANSFERS_PER_QUERY).all(self.snapshot).await?;
            let Some(last) = rows.last() else { return Ok(sums) };
            after = Some(last.id);
            for transfer::Model { id, kind, debit, credit, amount, .. } in rows {
                match (debit, credit) {
                    (other, LedgerAccount::Tenant) if other == kind.counterpart() => {
                        *sums.entry(kind).or_default() += amount
                    }
                    (LedgerAccount::Tenant, other) if other == kind.counterpart() => {
                        *sums.entry(kind).or_default() -= amount
                    }
                    _ => {
                        self.differences.push(format!("transfer {id} is for {kind}, but goes from {debit} to {credit}"))
                    }
                }
            }
        }
    }
}

/// From the first to the last that has any.
async fn months_with_buckets(snapshot: &Transaction, tenant: TenantId) -> Result<Vec<Month>> {
    use sea_orm::ExprTrait;

    let minute = || Expr::col(bucket::Column::Minute);
    let ends = bucket::Entity::of(tenant).select_only().expr(minute().min()).expr(minute().max());
    let Some((Some(first), Some(last))) = ends.into_tuple::<(Option<i64>, Option<i64>)>().one(snapshot).await? else {
        return Ok(Vec::new());
    };
    Ok(Month::of_second(first * MINUTE).through(Month::of_second(last * MINUTE)).collect())
}
