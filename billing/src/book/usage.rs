//! Adding usage to a book, and charging for it.

use std::sync::Arc;

use anser_base::{KeyId, Money, Month, Result, Scoped, SourceId};
use sea_orm::{ColumnTrait, ConnectionTrait, QueryFilter, QueryOrder, QuerySelect};
use uuid::Uuid;

use super::Book;
use crate::{
    Line, Meter, Product, Qps,
    entity::{period, plan, sample, term},
    metering::UsageKey,
    pricing::{self, HOUR, MINUTE, Tally},
};

impl Book {
    pub fn period(&mut self, month: Month) -> &mut period::Model {
        let blank = || period::Model {
            tenant_id: self.stored.account.tenant_id,
            month,
            tally: Tally::default(),
            charged: Money::ZERO,
            rated_at: 0,
            percentile_is_stale: false,
            invoiced: None,
            has_late_usage: false,
        };
        // It counts as stored, so that a month in which nothing happens gets no row.
        let stored = self.stored.periods.entry(month).or_insert_with(blank);
        self.rows.periods.entry(month).or_insert_with(|| stored.clone())
    }

    /// This month's charges so far.
    pub fn spent(&self) -> Money {
        self.rows.periods.get(&self.month()).map_or(Money::ZERO, |period| period.charged)
    }

    /// For requests that are priced by QPS, `sample` is how many the tenant had in that minute before these.
    pub fn add_usage(&mut self, usage: UsageKey, steps: u64, sample: u64) {
        let (month, terms, open_month) =
            (Month::of_second(usage.minute * MINUTE), Arc::clone(&self.terms), self.open_month);
        *self.added.usage.entry((usage, month.max(open_month))).or_default() += steps;
        let period = self.period(month);
        period.has_late_usage |= month < open_month;
        period.tally.add(usage.term, usage.product, steps);
        if let Some(term) = terms.get(usage.term).filter(|_| usage.product == Product::REQUESTS) {
            period.tally.raise_sample(term, usage.minute, sample..sample + steps);
            period.percentile_is_stale |= matches!(term.tariff.qps, Some(Qps::Percentile { .. }));
        }
    }

    /// Adds what the tenant has stored up to the second `until`, in a bucket for each hour.
    pub fn meter_storage(&mut self, until: i64) {
        if self.stored_mib == 0 || until <= self.stored_until {
            return;
        }
        let (tenant, source, key) = (self.tenant_id, SourceId(Uuid::nil()), KeyId(Uuid::nil()));
        for (term, time) in Arc::clone(&self.terms).cut(self.stored_until..until, HOUR) {
            let usage = UsageKey {
                tenant,
                minute: time.start / MINUTE,
                product: Meter::StorageGibMonths.into(),
                source,
                key,
                term,
            };
            self.add_usage(usage, (self.stored_mib * (time.end - time.start)).cast_unsigned(), 0);
        }
        self.stored_until = until;
    }

    /// Puts the tenant on `plan` from now on.
    pub fn begin_term(&mut self, plan: &plan::Model) {
        let (old, month) = (self.terms.current(), self.month());
        let was_by_percentile = matches!(old.tariff.qps, Some(Qps::Percentile { .. }));
        // Never before what has been priced already, even if the clock has been set back.
        let starts_at = self.now.timestamp().max(old.starts_at).max(self.open_month.seconds().start);
        let row = term::Model::new(self.tenant_id, old.number + 1, starts_at, plan);
        Arc::make_mut(&mut self.terms).push(row.clone().into());
        self.added.terms.push(row);
        self.plan = plan.name.clone();
        self.period(month).percentile_is_stale |= was_by_percentile;
    }

    pub fn lines(&self, month: Month, tally: &Tally) -> Vec<Line> {
        pricing::rate(month, &self.terms, tally, &(0..self.now.timestamp()))
    }

    /// Prices each month anew, and charges the difference. A volume price can make that a credit.
    pub fn accrue(&mut self) {
        self.open_month.through(self.month()).for_each(|month| _ = self.period(month));
        let mut more = Money::ZERO;
        for (&month, period) in &mut self.rows.periods {
            let until = self.now.timestamp().max(period.rated_at);
            let charged = pricing::total(&pricing::rate(month, &self.terms, &period.tally, &(0..until)));
            more += charged - std::mem::replace(&mut period.charged, charged);
            if self.stored.periods.get(&month) != Some(period) {
                period.rated_at = until;
            }
        }
        self.accrued += more;
        self.uninvoiced += more;
        self.promotions.spend(more);
    }

    /// A percentile cannot be kept up as usage is added, so it is read from the samples now and then.
    pub async fn refresh_percentiles(&mut self, from: &impl ConnectionTrait) -> Result<()> {
        let tenant = self.tenant_id;
        for (&month, period) in self.rows.periods.iter_mut().filter(|(_, period)| period.percentile_is_stale) {
            for (term, span) in self.terms.within(month.seconds()) {
                if matches!(term.tariff.qps, Some(Qps::Percentile { .. })) && period.tally.0.contains_key(&term.number)
                {
                    let samples = sample::Entity::of(tenant).filter(sample::Column::Term.eq(term.number));
                    let minutes = sample::Column::Minute
                        .between(month.seconds().start / MINUTE, month.seconds().end / MINUTE - 1);
                    let ranked = samples.filter(minutes).order_by_desc(sample::Column::Requests);
                    let found = ranked.offset(pricing::minutes_above_percentile(&span)).one(from).await?;
                    period.tally.set_percentile(term.number, found.map_or(0, |row| row.requests.cast_unsigned()));
                }
            }
            period.percentile_is_stale = false;
        }
        Ok(())
    }
}

impl term::Model {
    pub(crate) fn new(tenant_id: anser_base::TenantId, number: i32, starts_at: i64, plan: &plan::Model) -> Self {
        Self {
            tenant_id,
            number,
            starts_at,
            plan: plan.name.clone(),
            version: plan.version,
            tariff: plan.tariff.clone(),
        }
    }
}
