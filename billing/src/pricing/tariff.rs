//! The prices of one version of a plan.

use std::ops::Range;

use anser_base::{Code, Money, Result};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};

use super::{Meter, Product};

/// With quantities of 64 bits, this keeps every sum far from overflowing.
const MAX_PRICE: Money = Money::whole(1_000_000);
const MAX_FEE: Money = Money::whole(1_000_000_000_000);
const MAX_PRICES: usize = 100;
const MAX_TIERS: usize = 20;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Payment {
    /// Requests are refused when the credit is used up.
    Prepaid,
    /// The balance may go below zero.
    #[default]
    Postpaid,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Tariff {
    pub payment: Payment,
    pub monthly_fee: Money,
    pub prices: Vec<Price>,
    pub qps: Option<Qps>,
    /// Off the prices of a preemptible job's time.
    pub preemptible_discount_percent: u8,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Price {
    /// With no GPU type, it is for every type that has no price of its own.
    pub product: Product,
    /// Units that are free each month. The tiers count what comes after them.
    pub free: u64,
    pub tiering: Tiering,
    /// A flat price has one.
    pub tiers: Vec<Tier>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Tiering {
    /// Each unit has the price of the tier that it falls in.
    Graduated,
    /// Every unit has the price of the tier that the month's total falls in.
    Volume,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tier {
    /// Its last unit. The last tier has none.
    pub up_to: Option<u64>,
    pub unit_price: Money,
}

/// A sample is a minute's requests divided by 60.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Qps {
    /// `hourly_price` is for each QPS that is reserved, and `excess_price` for each request of a minute beyond them.
    Reserved { qps: u32, hourly_price: Money, excess_price: Money },
    /// For each QPS of each day's highest sample.
    DailyPeak { unit_price: Money },
    /// For each QPS of the month's 95th percentile.
    Percentile { unit_price: Money },
}

impl Tariff {
    pub fn price_of(&self, product: Product) -> Option<&Price> {
        let exactly = |product: Product| self.prices.iter().find(|price| price.product == product);
        exactly(Product { is_preemptible: false, ..product }).or_else(|| exactly(product.meter.into()))
    }

    /// Whether a running worker costs anything.
    pub fn prices_time(&self) -> bool {
        let is_time =
            |price: &Price| matches!(price.product.meter, Meter::GpuHours | Meter::CpuHours | Meter::MemoryGibHours);
        self.prices.iter().any(|price| is_time(price) && price.tiers.iter().any(|tier| tier.unit_price > Money::ZERO))
    }

    pub fn check(&self) -> Result<()> {
        let refuse = |why: &str| Err(Code::InvalidRequest.because(why));
        check_amount("the monthly fee", self.monthly_fee, MAX_FEE)?;
        if self.preemptible_discount_percent > 100 {
            return refuse("the discount for preemptible jobs must be from 0 to 100 percent");
        }
        if self.prices.len() > MAX_PRICES {
            return refuse(&format!("a plan has at most {MAX_PRICES} prices"));
        }
        for (index, price) in self.prices.iter().enumerate() {
            if self.prices[..index].iter().any(|earlier| earlier.product == price.product) {
                return refuse(&format!("the meter {} is priced twice", price.product));
            }
            price.check()?;
        }
        match self.qps {
            Some(Qps::Reserved { qps: 0, .. }) => return refuse("the reserved QPS must be at least 1"),
            Some(Qps::Reserved { hourly_price, excess_price, .. }) => {
                check_amount("the hourly price of QPS", hourly_price, MAX_PRICE)?;
                check_amount("the price of a request above the reserved QPS", excess_price, MAX_PRICE)?;
            }
            Some(Qps::DailyPeak { unit_price } | Qps::Percentile { unit_price }) => {
                check_amount("the price of QPS", unit_price, MAX_PRICE)?;
            }
            None => {}
        }
        let is_known_later = matches!(self.qps, Some(Qps::DailyPeak { .. } | Qps::Percentile { .. }))
            || self.prices.iter().any(|price| price.tiering == Tiering::Volume);
        if is_known_later && self.payment == Payment::Prepaid {
            return refuse(
                "daily peak, percentile and volume prices are known only later, so they need a postpaid plan",
            );
        }
        Ok(())
    }
}

impl Price {
    pub fn flat(product: impl Into<Product>, unit_price: Money) -> Self {
        let tiers = vec![Tier { up_to: None, unit_price }];
        Self { product: product.into(), free: 0, tiering: Tiering::Graduated, tiers }
    }

    fn check(&self) -> Result<()> {
        let refuse = |why: String| Err(Code::InvalidRequest.because(format!("the tiers of {} {why}", self.product)));
        let Some((last, earlier)) = self.tiers.split_last().filter(|_| self.tiers.len() <= MAX_TIERS) else {
            return refuse(format!("must number from 1 to {MAX_TIERS}"));
        };
        if let Some(end) = last.up_to {
            return refuse(format!("leave a gap above {end}: the last must have no end"));
        }
        let mut start = 0;
        for tier in earlier {
            match tier.up_to {
                Some(end) if end > start => start = end,
                _ => return refuse(format!("must rise, but the one after {start} does not end above that")),
            }
        }
        let what = format!("the price of {}", self.product);
        self.tiers.iter().try_for_each(|tier| check_amount(&what, tier.unit_price, MAX_PRICE))
    }

    /// Each tier's part of a month's usage, in steps. The allowance comes before the first.
    pub fn bands(&self, steps_per_unit: u64) -> impl Iterator<Item = (Range<u64>, Money)> {
        let steps = move |units: u64| units.saturating_add(self.free).saturating_mul(steps_per_unit);
        self.tiers.iter().scan(steps(0), move |start, tier| {
            let end = tier.up_to.map_or(u64::MAX, steps);
            Some((std::mem::replace(start, end)..end, tier.unit_price))
        })
    }

    /// The highest unit price of any of the month's `steps`.
    pub fn ceiling(&self, steps: Range<u64>, steps_per_unit: u64) -> Money {
        let touched = self.bands(steps_per_unit).filter(|(band, _)| band.start < steps.end && steps.start < band.end);
        touched.map(|(_, unit_price)| unit_price).max().unwrap_or_default()
    }
}

fn check_amount(what: &str, amount: Money, most: Money) -> Result<()> {
    let within = (Money::ZERO..=most).contains(&amount);
    within.then_some(()).ok_or_else(|| Code::InvalidRequest.because(format!("{what} must be from 0 to {most}")))
}
