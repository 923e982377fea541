use std::collections::BTreeMap;

use anser_base::{Money, Month, Name};

use super::*;
use crate::testing::money;

/// It has 30 days.
fn april() -> Month {
    "2026-04".parse().unwrap()
}

fn tiered(tiering: Tiering, free: u64) -> Tariff {
    let tiers = [(Some(1000), "0.01"), (Some(5000), "0.008"), (None, "0.005")]
        .map(|(up_to, price)| Tier { up_to, unit_price: money(price) });
    Tariff {
        prices: vec![Price { product: Product::REQUESTS, free, tiering, tiers: tiers.into() }],
        ..Tariff::default()
    }
}

/// Each term starts on a day of April, counted from 0, and has the requests of `sample(day, minute)`.
fn cost(tariffs: &[(i64, Tariff)], sample: impl Fn(i64, i64) -> u64) -> Vec<String> {
    let start = april().seconds().start;
    let term = |((day, tariff), number): (&(i64, Tariff), _)| Term {
        number,
        starts_at: start + day * DAY,
        plan: Name::fixed("p"),
        version: 1,
        tariff: tariff.clone(),
    };
    let (terms, mut tally) = (Terms::new(tariffs.iter().zip(0..).map(term).collect()).unwrap(), Tally::default());
    for (term, span) in terms.within(april().seconds()) {
        let samples: BTreeMap<_, _> =
            span.clone().step_by(60).map(|it| (it / 60, sample((it - start) / DAY, it % DAY / 60))).collect();
        tally.add(term.number, Product::REQUESTS, samples.values().sum());
        tally.add_samples(term, &span, &samples);
    }
    rate(april(), &terms, &tally, &april().seconds())
        .iter()
        .map(|line| format!("{} for {}", line.amount, line.quantity))
        .collect()
}

/// The manual's example: 5 QPS, with 50 for one hour of each day, and 200 in one minute of the first.
fn example(day: i64, minute: i64) -> u64 {
    60 * match (day, minute) {
        (0, 540) => 200,
        (_, 540..600) => 50,
        _ => 5,
    }
}

fn by_qps(qps: Qps) -> Tariff {
    Tariff { qps: Some(qps), ..Tariff::default() }
}

#[test]
fn the_three_forms_of_qps_price_the_manuals_example() {
    let reserved = by_qps(Qps::Reserved { qps: 10, hourly_price: money("0.02"), excess_price: money("0.00002") });
    assert_eq!(cost(&[(0, reserved)], example), ["144.00 for 7200", "86.58 for 4329000"]);
    assert_eq!(cost(&[(0, by_qps(Qps::DailyPeak { unit_price: money("0.15") }))], example), ["247.50 for 1650"]);
    assert_eq!(cost(&[(0, by_qps(Qps::Percentile { unit_price: money("20") }))], example), ["100.00 for 5"]);
}

#[test]
fn the_percentile_is_by_nearest_rank_and_counts_idle_minutes() {
    let terms = [(0, by_qps(Qps::Percentile { unit_price: money("1") }))];
    // A twentieth of 43,200 minutes.
    let busy_for = |minutes| move |day, minute| if day * 1440 + minute < minutes { 90 } else { 0 };
    assert_eq!(cost(&terms, busy_for(2160)), [""; 0]);
    assert_eq!(cost(&terms, busy_for(2161)), ["1.50 for 1.5"]);
}

#[test]
fn tiers_count_what_comes_after_the_allowance() {
    let once = |requests| move |day, minute| if (day, minute) == (0, 0) { requests } else { 0 };
    let (graduated, volume) = ([(0, tiered(Tiering::Graduated, 500))], [(0, tiered(Tiering::Volume, 500))]);
    assert_eq!(cost(&graduated, once(6500)), ["0.00 for 500", "10.00 for 1000", "32.00 for 4000", "5.00 for 1000"]);
    assert_eq!(cost(&volume, once(1500)), ["0.00 for 500", "10.00 for 1000"]);
    assert_eq!(cost(&volume, once(1501)), ["0.00 for 500", "8.008 for 1001"]);
}

#[test]
fn a_change_of_plan_prorates_the_fee_and_grants_no_second_allowance() {
    let with_fee = |fee| Tariff { monthly_fee: money(fee), ..tiered(Tiering::Graduated, 500) };
    let lines = cost(
        &[(0, with_fee("30")), (10, with_fee("90"))],
        |day, minute| if day % 15 == 0 && minute == 0 { 400 } else { 0 },
    );
    assert_eq!(
        lines,
        ["10.00 for 0.333333333333", "0.00 for 400", "60.00 for 0.666666666666", "0.00 for 100", "3.00 for 300"]
    );
}

#[test]
fn a_tariff_that_makes_no_sense_is_refused_with_the_cause() {
    let refusal = |change: fn(&mut Tariff)| {
        let mut tariff = tiered(Tiering::Volume, 0);
        tariff.check().unwrap();
        change(&mut tariff);
        tariff.check().unwrap_err().message
    };
    assert!(refusal(|it| it.prices[0].tiers.truncate(2)).contains("gap above 5000"));
    assert!(refusal(|it| it.prices[0].tiers.swap(0, 1)).contains("must rise"));
    assert!(refusal(|it| it.prices[0].tiers[1].unit_price = -Money::whole(1)).contains("from 0 to"));
    assert!(refusal(|it| it.prices.push(it.prices[0].clone())).contains("twice"));
    assert!(refusal(|it| it.payment = Payment::Prepaid).contains("postpaid"));
}
