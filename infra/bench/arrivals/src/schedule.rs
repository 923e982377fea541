//! When requests fall due.

use std::iter;
use std::time::Duration;

/// The SplitMix64 generator.
pub struct Random(pub u64);

impl Random {
    /// Uniform in (0, 1].
    fn fraction(&mut self) -> f64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mut bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        bits ^= bits >> 31;
        ((bits >> 11) + 1) as f64 / (1u64 << 53) as f64
    }
}

/// The arrivals before `end` of a Poisson process, which is how independent callers arrive.
pub fn poisson(random: &mut Random, rate: f64, end: Duration) -> Vec<Duration> {
    iter::successors(Some(0.0), |time| Some(time - random.fraction().ln() / rate))
        .skip(1)
        .take_while(|&time| time < end.as_secs_f64())
        .map(Duration::from_secs_f64)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arrivals_have_the_rate_and_exponential_gaps() {
        let times = poisson(&mut Random(1), 1000.0, Duration::from_secs(100));
        assert!(times.len().abs_diff(100_000) < 1000);
        // A share of 1/e of the gaps is longer than the mean.
        let long = times.windows(2).filter(|pair| pair[1] - pair[0] > Duration::from_millis(1)).count();
        assert!(long.abs_diff(36_788) < 1000);
    }
}
