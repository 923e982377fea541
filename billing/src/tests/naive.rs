//! Invoices worked out from a plain list of what happened, in the simplest way, with none of billing's own arithmetic.

use std::{collections::BTreeMap, ops::Range};

use anser_base::Month;

use crate::{Meter, Product, Qps, Tariff, Tiering};

const CENT: i128 = 10_000_000_000;

#[derive(Debug, Clone)]
pub struct Event {
    pub product: Product,
    /// A request has one second and its plan, as two plans can share a second. Time has `steps` in each second.
    pub seconds: Range<i64>,
    pub plan: Option<usize>,
    pub steps: i128,
    /// The first month that was still open when the database got it.
    pub arrived_in: Month,
}

#[derive(Default)]
pub struct History {
    /// Each with the second in which it began.
    pub plans: Vec<(i64, Tariff)>,
    pub events: Vec<Event>,
    /// In hundredths of a percent.
    pub tax: i128,
}

pub fn round(amount: i128) -> i128 {
    (amount.abs() + CENT / 2) / CENT * CENT * amount.signum()
}

fn common(a: &Range<i64>, b: &Range<i64>) -> i128 {
    (a.end.min(b.end) - a.start.max(b.start)).max(0).into()
}

impl History {
    /// The amounts of the lines that are not zero, in rising order, and the total with tax. All are in trillionths.
    pub fn invoice(&self, first: Month, month: Month) -> (Vec<i128>, i128) {
        let mut amounts = Vec::new();
        for of in first.through(month) {
            let mut lines = self.lines(of, month);
            for (name, amount) in (of < month).then(|| self.lines(of, month.previous())).into_iter().flatten() {
                *lines.entry(name).or_default() -= amount;
            }
            amounts.extend(lines.into_values().map(round).filter(|&amount| amount != 0));
        }
        amounts.sort_unstable();
        let subtotal: i128 = amounts.iter().sum();
        (amounts, subtotal + round(subtotal * self.tax / 10_000))
    }

    fn span(&self, plan: usize, month: Month) -> Range<i64> {
        let end = self.plans.get(plan + 1).map_or(i64::MAX, |next| next.0);
        self.plans[plan].0.max(month.seconds().start)..end.min(month.seconds().end)
    }

    /// What a month costs, with the events that had arrived by `known_in`.
    fn lines(&self, month: Month, known_in: Month) -> BTreeMap<String, i128> {
        let known = || self.events.iter().filter(|event| event.arrived_in <= known_in);
        let steps = |plan: usize, event: &Event| match event.plan {
            Some(own) => i128::from(own == plan && month.seconds().contains(&event.seconds.start)) * event.steps,
            None => common(&event.seconds, &self.span(plan, month)) * event.steps,
        };
        let used = |plans: Range<usize>, product| {
            plans
                .flat_map(|plan| known().filter(move |it| it.product == product).map(move |it| steps(plan, it)))
                .sum::<i128>()
        };
        let (mut lines, length) = (BTreeMap::new(), common(&month.seconds(), &month.seconds()));
        for (plan, (_, tariff)) in self.plans.iter().enumerate() {
            let (span, mut minutes) = (self.span(plan, month), BTreeMap::<i64, i128>::new());
            let mut add = |name: String, amount| lines.insert(format!("{plan} {name}"), amount);
            add("fee".into(), tariff.monthly_fee.trillionths() * common(&span, &span) / length);

            for event in known().filter(|event| event.product == Product::REQUESTS) {
                *minutes.entry(event.seconds.start / 60).or_default() += steps(plan, event);
            }
            for (name, amount) in tariff.qps.iter().flat_map(|qps| qps_lines(*qps, &span, length, &minutes)) {
                add(name.into(), amount);
            }
            for price in &tariff.prices {
                let unit = match price.product.meter {
                    Meter::GpuHours => 3_600_000,
                    Meter::StorageGibMonths => 1024 * length,
                    _ => 1,
                };
                let paid = |plans| (used(plans, price.product) - i128::from(price.free) * unit).max(0);
                let (before, after, whole, mut from) = (paid(0..plan), paid(0..plan + 1), paid(0..self.plans.len()), 0);
                for (index, tier) in price.tiers.iter().enumerate() {
                    let to = tier.up_to.map_or(i128::MAX, |units| i128::from(units) * unit);
                    let steps = match price.tiering {
                        Tiering::Graduated => after.clamp(from, to) - before.clamp(from, to),
                        Tiering::Volume => i128::from(from < whole && whole <= to) * (after - before),
                    };
                    add(format!("{} {index}", price.product), tier.unit_price.trillionths() * steps / unit);
                    from = to;
                }
            }
        }
        lines
    }
}

fn qps_lines(
    qps: Qps,
    span: &Range<i64>,
    month_length: i128,
    minutes: &BTreeMap<i64, i128>,
) -> Vec<(&'static str, i128)> {
    let seconds = common(span, span);
    match qps {
        Qps::Reserved { qps, hourly_price, excess_price } => {
            let excess: i128 = minutes.values().map(|requests| (requests - i128::from(qps) * 60).max(0)).sum();
            vec![
                ("reserved", hourly_price.trillionths() * i128::from(qps) * seconds / 3600),
                ("excess", excess_price.trillionths() * excess),
            ]
        }
        Qps::DailyPeak { unit_price } => {
            let peak = |day: i64| {
                minutes.range(day * 1440..(day + 1) * 1440).map(|(_, &requests)| requests).max().unwrap_or(0)
            };
            let days = (span.start / 86_400..=span.end / 86_400)
                .map(|day| peak(day) * common(span, &(day * 86_400..(day + 1) * 86_400)));
            vec![("peak", unit_price.trillionths() * days.sum::<i128>() / (60 * 86_400))]
        }
        Qps::Percentile { unit_price } => {
            let mut all: Vec<_> = (span.start / 60..(span.end + 59) / 60)
                .map(|minute| minutes.get(&minute).copied().unwrap_or(0))
                .collect();
            all.sort_unstable();
            let rank = (all.len() * 95).div_ceil(100);
            vec![(
                "percentile",
                rank.checked_sub(1)
                    .map_or(0, |index| unit_price.trillionths() * all[index] * seconds / (60 * month_length)),
            )]
        }
    }
}
