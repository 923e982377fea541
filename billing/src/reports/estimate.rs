//! What a whole month would cost under each plan, by the same code that prices a real one.

use std::collections::BTreeMap;

use anser_base::{Code, Error, Money, Month, Name, Page, PageRequest, Result, Scoped, TenantId};
use sea_orm::{ColumnTrait, QueryFilter};

use super::samples::{self, Samples};
use crate::{
    Billing, Line, Plan, Product, Quantity,
    entity::period,
    pricing::{self, DAY, MINUTE, Tally, Term, Terms},
};

const MINUTES_PER_DAY: u32 = (DAY / MINUTE) as u32;
const MAX_QPS: f64 = 1e7;
const MAX_PRODUCTS: usize = 100;
/// Pricing by QPS reads every minute of the month for each.
const PLANS_PER_PAGE: u64 = 50;

pub enum Load {
    /// Every day of next month alike. `usage` is for the whole month, and requests in it are spread evenly.
    Described { spells: Vec<Spell>, usage: Vec<(Product, Quantity)> },
    /// What a tenant used; by default last month.
    Past { tenant: TenantId, month: Option<Month> },
}

/// A rate of requests for a part of each day. With no `minutes`, for what the others leave of it.
#[derive(Debug, Clone, Copy)]
pub struct Spell {
    pub qps: f64,
    pub minutes: Option<u32>,
}

#[derive(Debug)]
pub struct Estimate {
    pub plan: Name,
    pub month: Month,
    /// Rounded, as on an invoice.
    pub lines: Vec<Line>,
    pub total: Money,
}

impl Billing {
    /// For the plans that `viewer` may see, or with none for all.
    pub async fn estimate(&self, viewer: Option<TenantId>, load: Load, page: &PageRequest) -> Result<Page<Estimate>> {
        let this_month = Month::of(self.clock.now());
        let (month, (steps, samples)) = match load {
            Load::Described { spells, usage } => (this_month.next(), describe(this_month.next(), &spells, &usage)?),
            Load::Past { tenant, month } => {
                let month = month.unwrap_or(this_month.previous());
                (month, self.past(tenant, month).await?)
            }
        };
        let (plans, currency) = (self.list_plans(viewer, &page.at_most(PLANS_PER_PAGE)).await?, self.currency());
        let price = move |Plan { name: plan, version, terms, .. }| {
            let (term, mut tally) =
                (Term { number: 0, starts_at: 0, plan: plan.clone(), version, tariff: terms.tariff }, Tally::default());
            steps.iter().for_each(|(&product, &steps)| tally.add(0, product, steps));
            if term.tariff.qps.is_some() {
                tally.add_samples(&term, &month.seconds(), &samples);
            }
            let mut lines = pricing::rate(month, &Terms::starting_with(term), &tally, &month.seconds());
            lines.iter_mut().for_each(|line| line.amount = currency.round(line.amount));
            Estimate { plan, month, total: pricing::total(&lines), lines }
        };
        tokio::task::spawn_blocking(|| plans.map(price)).await.map_err(Error::internal)
    }

    async fn past(&self, tenant: TenantId, month: Month) -> Result<(BTreeMap<Product, u64>, Samples)> {
        let (snapshot, mut steps) = (self.database.snapshot().await?, BTreeMap::new());
        let period = period::Entity::of(tenant).filter(period::Column::Month.eq(month)).one(&snapshot).await?;
        for (&product, more) in period.iter().flat_map(|period| period.tally.0.values()).flat_map(|tally| &tally.steps)
        {
            *steps.entry(product).or_default() += more;
        }
        Ok((steps, samples::of_month(&snapshot, tenant, month).await?))
    }
}

fn describe(
    month: Month,
    spells: &[Spell],
    usage: &[(Product, Quantity)],
) -> Result<(BTreeMap<Product, u64>, Samples)> {
    let refuse = |why: String| Code::InvalidRequest.because(why);
    let timed: u64 = spells.iter().filter_map(|spell| spell.minutes).map(u64::from).sum();
    if timed > MINUTES_PER_DAY.into() || spells.iter().filter(|spell| spell.minutes.is_none()).count() > 1 {
        return Err(refuse("the rates' times add up to more than a day; only one rate can fill the rest of it".into()));
    }
    if spells.iter().any(|spell| !(0.0..=MAX_QPS).contains(&spell.qps)) || usage.len() > MAX_PRODUCTS {
        return Err(refuse(format!("a load has rates from 0 to {MAX_QPS} QPS, and up to {MAX_PRODUCTS} quantities")));
    }
    let mut steps = BTreeMap::<Product, u64>::new();
    for &(product, quantity) in usage {
        let more = quantity.to_steps(product.meter.steps_per_unit(month)).filter(|&steps| steps <= u64::MAX >> 8);
        *steps.entry(product).or_default() +=
            more.ok_or_else(|| refuse(format!("the quantity of {product} is negative or too large")))?;
    }

    let minutes = |spell: &Spell| spell.minutes.unwrap_or(MINUTES_PER_DAY - timed as u32) as usize;
    let day: Vec<f64> = spells.iter().flat_map(|spell| std::iter::repeat_n(spell.qps * 60.0, minutes(spell))).collect();
    let (first, count) = (month.seconds().start / MINUTE, month.length_in_seconds() / 60);
    let (even, mut asked, mut samples) = (steps.get(&Product::REQUESTS).copied().unwrap_or(0), 0.0_f64, Samples::new());
    for minute in 0..count {
        // Fractions carry over, so that a low rate is not rounded away.
        let before = asked.round() as u64;
        asked += day.get((minute % u64::from(MINUTES_PER_DAY)) as usize).unwrap_or(&0.0);
        samples.insert(
            first + minute.cast_signed(),
            asked.round() as u64 - before + even / count + u64::from(minute < even % count),
        );
    }
    steps.insert(Product::REQUESTS, samples.values().sum());
    Ok((steps, samples))
}
