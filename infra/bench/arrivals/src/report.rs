//! A stream's figures, as a line of JSON. Times are in milliseconds.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::stream::Sample;

/// The percentile by nearest rank of `spans`, which is not empty.
fn percentile(spans: impl Iterator<Item = Duration>, percent: usize) -> f64 {
    let mut spans: Vec<_> = spans.collect();
    let rank = (spans.len() * percent).div_ceil(100);
    spans.select_nth_unstable(rank - 1).1.as_secs_f64() * 1e3
}

/// `statuses` includes the warm-up, since that is billed too. `None` if nothing came after the warm-up.
pub fn json(samples: &[Sample], warm_up: Duration) -> Option<String> {
    let mut counts = BTreeMap::<u16, usize>::new();
    for sample in samples {
        *counts.entry(sample.status).or_default() += 1;
    }
    let statuses = counts.iter().map(|(status, count)| format!(r#""{status}":{count}"#)).collect::<Vec<_>>().join(",");

    let timed = &samples[samples.partition_point(|sample| sample.due < warm_up)..];
    let last_due = timed.last()?.due;
    let [p50, p99] = [50, 99].map(|percent| percentile(timed.iter().map(|s| s.answered - s.due), percent));
    let lag = percentile(timed.iter().map(|s| s.sent.saturating_sub(s.ready)), 99);
    let drain = percentile(timed.iter().map(|s| s.answered.saturating_sub(last_due)), 100);
    let waited = timed.iter().filter(|s| s.ready > s.due).count() as f64 / timed.len() as f64;
    let closed = timed.iter().filter(|s| s.closed).count();
    let times = format!(r#""p50":{p50},"p99":{p99},"lag":{lag},"drain":{drain}"#);
    Some(format!(r#"{{"statuses":{{{statuses}}},{times},"waited":{waited},"closed":{closed}}}"#))
}
