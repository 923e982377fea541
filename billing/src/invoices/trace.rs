//! From a line of an invoice to the days and the endpoints behind it.

use std::collections::BTreeMap;

use anser_base::{Code, Money, Name, Result, TenantId};
use chrono::NaiveDate;

use super::find;
use crate::{
    Billing, Item, Qps, Quantity,
    book::Access,
    pricing::{DAY, MINUTE, overlap, pieces},
    reports::{self, By, Sum},
};

#[derive(Debug, Clone, PartialEq)]
pub struct TraceRow {
    pub day: NaiveDate,
    /// Absent for fees and storage.
    pub source: Option<Name>,
    /// What it used of the line's meter that day, in all tiers. A fee has none.
    pub quantity: Option<Quantity>,
    /// Its share of the line. The rows add up to the line exactly.
    pub amount: Money,
}

impl Billing {
    /// Lines count from 1.
    pub async fn trace(&self, tenant: TenantId, number: &str, line: usize) -> Result<Vec<TraceRow>> {
        let snapshot = self.database.snapshot().await?;
        let invoice = find(&snapshot, tenant, number).await?.document;
        let missing = || Code::NotFound.because(format!("{} has no line {line}", invoice.number));
        let entry = line.checked_sub(1).and_then(|index| invoice.lines.get(index)).ok_or_else(missing)?;
        let (month, line) = (entry.month, entry.line);
        let terms = self.load_book(&snapshot, tenant, Access::Read).await?.terms;
        let span = terms.span(line.term, month);

        let Some(product) = line.item.product() else {
            let days: Vec<_> = pieces(span, DAY).collect();
            let amounts = apportion(line.amount, days.iter().map(|day| day.end.abs_diff(day.start)));
            let row = |(day, amount): (&std::ops::Range<i64>, _)| TraceRow {
                day: reports::date(day.start / DAY),
                source: None,
                quantity: None,
                amount,
            };
            return Ok(days.iter().zip(amounts).map(row).collect());
        };
        let mut sums = reports::sums(
            &snapshot,
            tenant,
            month.seconds(),
            By { day: true, source: true, billed_in: true, ..By::default() },
        )
        .await?;
        sums.retain(|sum| (sum.term, sum.product) == (line.term, product) && sum.billed_in <= invoice.month);
        // Late usage can also reprice what was not late, by reaching another volume tier.
        if sums.iter().any(|sum| sum.billed_in == invoice.month) {
            sums.retain(|sum| sum.billed_in == invoice.month);
        }
        let mut days = BTreeMap::<i64, Vec<Sum>>::new();
        sums.into_iter().for_each(|sum| days.entry(sum.day).or_default().push(sum));

        // A charge by the day or by the minute goes to the days that caused it, and any other to days by their usage.
        let weights: Vec<u64> = match line.item {
            Item::DailyPeakQps | Item::ExcessRequests if month == invoice.month => {
                let mut weights = BTreeMap::<i64, u64>::new();
                for (minute, requests) in
                    reports::samples::as_billed(&snapshot, tenant, month, line.term, month).await?
                {
                    let day = minute * MINUTE / DAY;
                    let (weight, part) =
                        (weights.entry(day).or_default(), overlap(&span, &(day * DAY..(day + 1) * DAY)));
                    *weight = match terms.get(line.term).and_then(|term| term.tariff.qps) {
                        Some(Qps::Reserved { qps, .. }) => *weight + requests.saturating_sub(u64::from(qps) * 60),
                        _ => (requests * part.end.abs_diff(part.start)).max(*weight),
                    };
                }
                days.keys().map(|day| weights.get(day).copied().unwrap_or(0)).collect()
            }
            _ => days.values().map(|sums| sums.iter().map(|sum| sum.steps).sum()).collect(),
        };
        let (sources, mut rows) = (reports::sources(&snapshot, tenant).await?, Vec::new());
        for ((day, sums), amount) in days.into_iter().zip(apportion(line.amount, weights.into_iter())) {
            for (sum, amount) in sums.iter().zip(apportion(amount, sums.iter().map(|sum| sum.steps))) {
                let quantity = Some(Quantity::from_steps(sum.steps, product.meter.steps_per_unit(month)));
                rows.push(TraceRow {
                    day: reports::date(day),
                    source: sources.get(&sum.source).map(|it| it.name.clone()),
                    quantity,
                    amount,
                });
            }
        }
        rows.sort_by(|a, b| (a.day, &a.source).cmp(&(b.day, &b.source)));
        Ok(rows)
    }
}

/// Shares that add up to `amount` exactly.
fn apportion(amount: Money, weights: impl Iterator<Item = u64> + Clone) -> impl Iterator<Item = Money> {
    let whole = weights.clone().sum();
    weights.scan(0, move |before, weight| {
        *before += weight;
        Some(amount.share(*before, whole) - amount.share(*before - weight, whole))
    })
}
