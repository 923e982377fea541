//! How long each gateway has been silent. No two machines' clocks are compared, and time in which this gateway could
//! not look counts against nobody, so an outage of the database deposes no leader.

use std::{collections::HashMap, time::Duration};

use anser_base::{GatewayId, Time};

/// The most that the time between two looks counts for.
const LONGEST_STEP: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct Pulses(HashMap<GatewayId, (Time, Duration)>);

impl Pulses {
    /// `passed` is the time since the last look.
    pub fn observe(&mut self, seen: impl Iterator<Item = (GatewayId, Time)>, passed: Duration) {
        let silence = |(id, seen_at)| match self.0.get(&id) {
            Some(&(last, silence)) if last == seen_at => (id, (seen_at, silence + passed.min(LONGEST_STEP))),
            _ => (id, (seen_at, Duration::ZERO)),
        };
        self.0 = seen.map(silence).collect();
    }

    /// Those whose silence is one that is `wanted`.
    pub fn those(&self, wanted: impl Fn(Duration) -> bool) -> Vec<GatewayId> {
        self.0.iter().filter(|&(_, &(_, silence))| wanted(silence)).map(|(&id, _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_time_that_was_watched_counts_as_silence() {
        let ([beating, still], mut pulses) = ([(); 2].map(|()| GatewayId::generate()), Pulses::default());
        let at = |second| Time::from_timestamp(second, 0).unwrap();
        let mut silent_for_three = |beat, passed| {
            pulses.observe([(beating, at(beat)), (still, at(0))].into_iter(), Duration::from_secs(passed));
            pulses.those(|silence| silence >= Duration::from_secs(3))
        };
        assert_eq!(silent_for_three(1, 1), []);
        // The database was down for a minute.
        assert_eq!(silent_for_three(1, 60), []);
        // Its clock has been set back.
        assert_eq!(silent_for_three(-5, 1), []);
        assert_eq!(silent_for_three(-4, 1), [still]);
    }
}
