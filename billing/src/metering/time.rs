//! Billing what is held, by the second.

use std::{ops::Range, sync::Arc};

use anser_base::{KeyId, Money, Month, Name, Result, SourceId, TenantId, Transaction};

use super::{UsageKey, journal::Record};
use crate::{
    Billing, Meter, Product,
    book::Access,
    pricing::{MINUTE, Terms},
};

/// What a workload has, and pays for.
#[derive(Debug, Clone, Default)]
pub struct Holding {
    pub cpu_millis: u32,
    pub memory_bytes: u64,
    pub gpu_millis: u32,
    pub gpu_type: Option<Name>,
    pub is_preemptible: bool,
}

/// A holding for some seconds, which count from 1970.
#[derive(Debug)]
pub struct Stint {
    pub tenant: TenantId,
    pub source: SourceId,
    pub holding: Holding,
    pub seconds: Range<i64>,
}

impl Holding {
    /// The steps of each product in one second.
    fn products(&self) -> Result<impl Iterator<Item = (Product, u64)> + Clone> {
        let each = [
            (Product::new(Meter::GpuHours, self.gpu_type.as_ref().map(Name::as_str))?, self.gpu_millis.into()),
            (Meter::CpuHours.into(), self.cpu_millis.into()),
            (Meter::MemoryGibHours.into(), self.memory_bytes.div_ceil(1 << 20)),
        ];
        let held = each.into_iter().filter(|&(_, steps)| steps > 0);
        Ok(held.map(|(product, steps)| (Product { is_preemptible: self.is_preemptible, ..product }, steps)))
    }
}

impl Stint {
    /// Each second goes to its own minute and plan.
    fn usage(&self, terms: &Terms) -> Result<Vec<(UsageKey, u64)>> {
        let (&Self { tenant, source, ref holding, .. }, mut usage) = (self, Vec::new());
        let each_second = holding.products()?;
        for (term, time) in terms.cut(self.seconds.clone(), MINUTE) {
            for (product, steps) in each_second.clone() {
                let (minute, key) = (time.start / MINUTE, KeyId(uuid::Uuid::nil()));
                usage.push((
                    UsageKey { tenant, minute, product, source, key, term },
                    steps * time.end.abs_diff(time.start),
                ));
            }
        }
        Ok(usage)
    }
}

impl Billing {
    /// Through the journal, for what dies with this gateway.
    pub fn record_time(
        &self,
        tenant: TenantId,
        source: SourceId,
        holding: &Holding,
        seconds: Range<i64>,
    ) -> Result<()> {
        let terms = Arc::clone(&self.wallet(tenant)?.purse.lock().terms);
        let usage = Stint { tenant, source, holding: holding.clone(), seconds }.usage(&terms)?;
        let record = |(usage, steps)| Record { usage, steps, held: Default::default(), is_on_key: false };
        self.append(&usage.into_iter().map(record).collect::<Vec<_>>())
    }

    /// For what outlives it. `mark` notes how far each has been billed, in the same transaction, so no second counts twice.
    pub async fn bill_stints(
        &self,
        stints: &[Stint],
        mark: impl AsyncFnOnce(&Transaction) -> Result<()>,
    ) -> Result<()> {
        let (_in_step, transaction) = (self.unsettled.lock().await, self.database.write_as_leader().await?);
        let mut books = Vec::new();
        if let Some(oldest) = stints.iter().map(|stint| stint.seconds.start).min() {
            let tenants: Vec<_> = stints
                .iter()
                .map(|stint| stint.tenant)
                .collect::<std::collections::BTreeSet<_>>()
                .into_iter()
                .collect();
            let since = Access::ChangeSince(Month::of_second(oldest));
            books = self.load_books(&transaction, &tenants, since).await?;
        }
        for stint in stints {
            if let Ok(index) = books.binary_search_by_key(&stint.tenant, |book| book.tenant_id) {
                let book = &mut books[index];
                stint.usage(&book.terms)?.into_iter().for_each(|(usage, steps)| book.add_usage(usage, steps, 0));
            }
        }
        self.save_books(&transaction, &mut books).await?;
        mark(&transaction).await?;
        transaction.commit().await?;
        books.iter().for_each(|book| self.update_wallet(book, &[]));
        Ok(())
    }

    /// On the tenant's present plan, in whichever tier is dearest.
    pub fn highest_hourly_price(&self, tenant: TenantId, holding: &Holding) -> Result<Money> {
        let (terms, month) = (Arc::clone(&self.wallet(tenant)?.purse.lock().terms), Month::of(self.clock.now()));
        let tariff = &terms.current().tariff;
        let discount = if holding.is_preemptible { tariff.preemptible_discount_percent } else { 0 };
        let price = |(product, steps): (Product, u64)| {
            let per_unit = product.meter.steps_per_unit(month);
            let unit_price =
                tariff.price_of(product)?.ceiling(0..u64::MAX, per_unit).share((100 - discount).into(), 100);
            Some(unit_price.share(steps.saturating_mul(3600), per_unit))
        };
        Ok(holding.products()?.filter_map(price).sum())
    }

    /// Runs `admit` if the tenant can pay for time, with its account locked.
    pub async fn if_funded<T>(
        &self,
        tenant: TenantId,
        admit: impl AsyncFnOnce(&Transaction) -> Result<T>,
    ) -> Result<T> {
        self.with_book(tenant, async |transaction, book| {
            crate::admission::check_time(&book.terms, self.budget(book))?;
            admit(transaction).await
        })
        .await
    }
}
