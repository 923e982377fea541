//! From a month's tally to the lines of its bill.

use std::{collections::BTreeMap, ops::Range};

use anser_base::{Money, Month};
use serde::{Deserialize, Serialize};

use super::{DAY, HOUR, Price, Product, Qps, Quantity, Tally, Terms, Tiering, overlap, tally::TermTally};

/// What a line is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Item {
    MonthlyFee,
    ReservedQps,
    ExcessRequests,
    DailyPeakQps,
    PercentileQps,
    /// With no tier, the free allowance.
    Usage {
        product: Product,
        tier: Option<usize>,
    },
}

impl Item {
    /// The usage that it is charged for. A fee has none.
    pub fn product(self) -> Option<Product> {
        match self {
            Self::MonthlyFee | Self::ReservedQps => None,
            Self::ExcessRequests | Self::DailyPeakQps | Self::PercentileQps => Some(Product::REQUESTS),
            Self::Usage { product, .. } => Some(product),
        }
    }

    /// What it is called in reports: a meter's name, or one of the same kind.
    pub fn name(self) -> String {
        match self {
            Self::MonthlyFee => "monthly_fee".into(),
            Self::ReservedQps => "reserved_qps".into(),
            Self::ExcessRequests => "excess_requests".into(),
            Self::DailyPeakQps => "daily_peak_qps".into(),
            Self::PercentileQps => "percentile_qps".into(),
            Self::Usage { product, .. } => product.to_string(),
        }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Line {
    pub term: i32,
    pub item: Item,
    pub quantity: Quantity,
    pub unit_price: Money,
    pub amount: Money,
}

/// What the month costs if nothing more is used. Fees are for the seconds in `elapsed` alone.
///
/// A change of plan prorates fees and QPS by time. Allowances and tiers go on counting where the month
/// stands, so that a change neither grants an allowance twice nor takes one back.
pub fn rate(month: Month, terms: &Terms, tally: &Tally, elapsed: &Range<i64>) -> Vec<Line> {
    let (mut lines, mut earlier, nothing) = (Vec::new(), BTreeMap::<Product, u64>::new(), TermTally::default());
    for (term, span) in terms.within(month.seconds()) {
        let (tariff, used) = (&term.tariff, tally.0.get(&term.number).unwrap_or(&nothing));
        let mut add = |item, unit_price: Money, steps: u64, per_unit: u64| {
            let (quantity, amount) = (Quantity::from_steps(steps, per_unit), unit_price.share(steps, per_unit));
            lines.extend((steps > 0).then_some(Line { term: term.number, item, quantity, unit_price, amount }));
        };
        let (passed, month_length) = (length(&overlap(&span, elapsed)), month.length_in_seconds());
        if tariff.monthly_fee > Money::ZERO {
            add(Item::MonthlyFee, tariff.monthly_fee, passed, month_length);
        }
        match tariff.qps {
            Some(Qps::Reserved { qps, hourly_price, excess_price }) => {
                add(Item::ReservedQps, hourly_price, u64::from(qps) * passed, HOUR as u64);
                add(Item::ExcessRequests, excess_price, used.excess, 1);
            }
            Some(Qps::DailyPeak { unit_price }) => {
                let weighted = |(&day, &peak): (&i64, &u64)| {
                    peak.saturating_mul(length(&overlap(&span, &(day * DAY..(day + 1) * DAY))))
                };
                add(
                    Item::DailyPeakQps,
                    unit_price,
                    used.peaks.iter().map(weighted).fold(0, u64::saturating_add),
                    60 * DAY as u64,
                );
            }
            Some(Qps::Percentile { unit_price }) => {
                add(Item::PercentileQps, unit_price, used.percentile.saturating_mul(length(&span)), 60 * month_length);
            }
            None => {}
        }
        for (&product, &steps) in &used.steps {
            if let Some(price) = tariff.price_of(product) {
                let shares_price = |other| tariff.price_of(other).is_some_and(|it| it.product == price.product);
                let start = earlier.iter().filter(|&(&other, _)| shares_price(other)).map(|(_, steps)| steps).sum();
                let per_unit = product.meter.steps_per_unit(month);
                for (tier, unit_price, steps) in split(price, start..start + steps, tally.total(shares_price), per_unit)
                {
                    let discount = if product.is_preemptible { tariff.preemptible_discount_percent } else { 0 };
                    add(Item::Usage { product, tier }, unit_price.share((100 - discount).into(), 100), steps, per_unit);
                }
            }
            *earlier.entry(product).or_default() += steps;
        }
    }
    lines
}

pub fn total(lines: &[Line]) -> Money {
    lines.iter().map(|line| line.amount).sum()
}

/// Deals the month's `steps` out to the allowance and the tiers.
fn split(price: &Price, steps: Range<u64>, month_total: u64, per_unit: u64) -> Vec<(Option<usize>, Money, u64)> {
    let within = |band: &Range<u64>| overlap(band, &steps).end - overlap(band, &steps).start;
    let allowance = price.free.saturating_mul(per_unit);
    let mut parts = vec![(None, Money::ZERO, within(&(0..allowance)))];
    let mut bands = price.bands(per_unit).enumerate();
    match price.tiering {
        Tiering::Graduated => parts.extend(bands.map(|(tier, (band, price))| (Some(tier), price, within(&band)))),
        Tiering::Volume => {
            let reached = bands.find(|(_, (band, _))| month_total <= band.end);
            parts.extend(reached.map(|(tier, (_, price))| (Some(tier), price, within(&(allowance..u64::MAX)))));
        }
    }
    parts
}

fn length(span: &Range<i64>) -> u64 {
    span.end.abs_diff(span.start)
}
