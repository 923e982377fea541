//! How long a model takes for a number of rows, learned from its runs.

use std::time::Duration;

use anser_tensor::frame::Timings;

use crate::Options;

/// Sizes go up in powers of two, from one row to the most that an endpoint may allow.
const SIZES: usize = Options::MAX_BATCH_ROWS.ilog2() as usize + 1;
/// The weight of a new measurement.
const SMOOTHING: f64 = 0.25;
/// A size that was too slow is never run, and so never measured again. It is forgotten this often.
const RUNS_BETWEEN_RETRIES: u32 = 256;

#[derive(Debug, Default)]
pub(super) struct CostCurve {
    /// The seconds that a run of up to `2^index` rows takes.
    measured: [Option<f64>; SIZES],
    runs: u32,
}

impl CostCurve {
    pub fn seeded(Timings { single, rows, batch }: Timings) -> Self {
        let mut curve = Self::default();
        curve.observe(1, single);
        curve.observe(rows, batch);
        curve
    }

    pub fn observe(&mut self, rows: usize, took: Duration) {
        let (size, seconds) = (rows.min(1 << (SIZES - 1)).next_power_of_two().ilog2() as usize, took.as_secs_f64());
        let known = self.measured[size].get_or_insert(seconds);
        *known += (seconds - *known) * SMOOTHING;
        self.runs += 1;

        // More rows never cost less, and twice the rows never cost more than twice as much. Where
        // an older measurement disagrees, the load has changed since.
        let known = *known;
        for (other, measured) in self.measured.iter_mut().enumerate() {
            let linear = known * f64::from(1u32 << other) / f64::from(1u32 << size);
            *measured = measured.map(|old| old.max(known.min(linear)).min(known.max(linear)));
        }
    }

    /// The seconds for one row, at the size where they are fewest.
    pub fn best_row_time(&self) -> Option<f64> {
        let per_row = |(size, seconds): (usize, &Option<f64>)| Some((*seconds)? / f64::from(1u32 << size));
        self.measured.iter().enumerate().filter_map(per_row).reduce(f64::min)
    }

    /// The most rows to put in one run.
    pub fn row_cap(&mut self, latency_target: Duration) -> usize {
        let mut cost = self.estimate(0, f64::INFINITY).unwrap_or(0.0);
        let budget = run_budget(latency_target, cost);
        let mut size = 0;
        while size + 1 < SIZES {
            match self.estimate(size + 1, cost * 2.0) {
                Some(next) if next > budget => break,
                Some(next) => cost = next,
                None if cost * 2.0 <= budget && cost > 0.0 => cost *= 2.0,
                // One size beyond what is known is worth a try. At worst it takes the whole target.
                None => return 2 << size,
            }
            size += 1;
        }
        if self.runs >= RUNS_BETWEEN_RETRIES {
            self.runs = 0;
            self.measured[size + 1..].fill(None);
        }
        1 << size
    }

    /// A size that has not been run costs no more than the next one that has, and no more than `at_most`.
    fn estimate(&self, size: usize, at_most: f64) -> Option<f64> {
        self.measured[size..].iter().flatten().next().map(|seconds| seconds.min(at_most))
    }
}

/// The seconds that a run may take.
///
/// A request waits for the run before its own, so a run gets half the target. A model that
/// misses that even for one row still takes rows that come nearly free, or it would fall behind.
pub(crate) fn run_budget(latency_target: Duration, one_row_seconds: f64) -> f64 {
    (latency_target.as_secs_f64() / 2.0).max(one_row_seconds * 1.5)
}

#[cfg(test)]
mod tests {
    use super::*;

    const TARGET: Duration = Duration::from_millis(100);

    /// The caps of a saturated endpoint whose runs take `fixed_ms + row_ms * rows`.
    fn caps(curve: &mut CostCurve, fixed_ms: f64, row_ms: f64, runs: usize) -> Vec<usize> {
        let run = |_| {
            let rows = curve.row_cap(TARGET);
            curve.observe(rows, Duration::from_secs_f64((fixed_ms + row_ms * rows as f64) / 1000.0));
            rows
        };
        (0..runs).map(run).collect()
    }

    fn seeded(fixed_ms: f64, row_ms: f64) -> CostCurve {
        let took = |rows: f64| Duration::from_secs_f64((fixed_ms + row_ms * rows) / 1000.0);
        CostCurve::seeded(Timings { single: took(1.0), rows: 6, batch: took(6.0) })
    }

    #[test]
    fn the_cap_settles_on_the_largest_size_within_half_the_target() {
        for (fixed_ms, row_ms, expected) in [(0.02, 0.01, 4096), (1.0, 1.0, 32), (40.0, 0.1, 128), (0.0, 80.0, 1)] {
            let caps = caps(&mut seeded(fixed_ms, row_ms), fixed_ms, row_ms, 1000);
            assert!(caps.iter().filter(|&&cap| cap == expected).count() > 950, "{fixed_ms} + {row_ms}: {caps:?}");
            assert!(caps.iter().all(|&cap| cap <= 2 * expected), "{fixed_ms} + {row_ms}: {caps:?}");
        }
    }

    #[test]
    fn a_model_slower_than_its_target_still_batches_free_rows() {
        assert_eq!(caps(&mut seeded(300.0, 1.0), 300.0, 1.0, 20).last(), Some(&128));
    }

    #[test]
    fn the_cap_follows_a_slow_spell_down_and_back_up() {
        let curve = &mut seeded(1.0, 1.0);
        assert_eq!(caps(curve, 4.0, 4.0, 100).last(), Some(&8));
        assert_eq!(caps(curve, 1.0, 1.0, 600).last(), Some(&32));
    }

    #[test]
    fn an_unmeasured_model_starts_small() {
        assert_eq!(CostCurve::default().row_cap(TARGET), 2);
    }
}
