//! Sharing out a sweep's money. A trial has its share as seconds, and is never billed for more.

use anser_base::Money;

use super::{Record, TrialState};

const HOUR: u64 = 3600;

impl Record {
    pub(super) fn cost(&self) -> Money {
        self.hourly_price.share(self.billed_seconds, HOUR)
    }

    /// All that it has cost, and may yet.
    fn claim(&self) -> Money {
        let share = self.budget_seconds.filter(|_| !self.has_ended);
        self.hourly_price.share(share.unwrap_or(self.billed_seconds), HOUR)
    }
}

/// The seconds for a new trial, when `places` could start now. `None` if what is free would not see a usual one through.
pub(super) fn share(budget: Money, hourly_price: Money, trials: &[&Record], places: u32) -> Option<u64> {
    let free = budget - trials.iter().map(|trial| trial.claim()).sum::<Money>();
    let seconds = free.times(HOUR).trillionths().checked_div(hourly_price.trillionths())?;
    let seconds = seconds.clamp(0, crate::workloads::MAX_SECONDS.into()) as u64;
    let mut lengths: Vec<_> =
        trials.iter().filter(|trial| trial.state == TrialState::Succeeded).map(|trial| trial.billed_seconds).collect();
    lengths.sort_unstable();
    // Until one has shown how long they take, it has all the money, lest many be cut short together.
    let (usual, longest) = (lengths.get(lengths.len() / 2).unwrap_or(&1), lengths.last().unwrap_or(&seconds));
    (seconds >= *usual.max(&1)).then(|| (seconds / u64::from(places.max(1))).max(2 * longest).clamp(1, seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn whatever_the_trials_take_and_the_price_does_they_never_cost_more_than_the_budget() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let (budget, mut trials) = (Money::from_trillionths(rng.i128(1..1 << 42)), Vec::<Record>::new());
            for _ in 0..60 {
                let hourly_price = Money::from_trillionths(rng.i128(1 << 44..1 << 45));
                if let budget_seconds @ Some(_) = share(budget, hourly_price, &Vec::from_iter(&trials), rng.u32(1..5)) {
                    trials.push(Record { hourly_price, budget_seconds, ..Record::default() });
                }
                if let Some(trial) = trials.iter_mut().find(|trial| !trial.has_ended).filter(|_| rng.bool()) {
                    trial.billed_seconds = rng.u64(1..200).min(trial.budget_seconds.unwrap());
                    (trial.has_ended, trial.state) = (true, TrialState::Succeeded);
                }
                assert!(trials.iter().map(Record::claim).sum::<Money>() <= budget, "seed {seed}");
            }
        }
    }

    #[test]
    fn the_first_trial_has_all_and_later_ones_share_what_is_free_as_far_as_each_has_enough() {
        let (budget, hourly_price) = (Money::whole(100), Money::whole(3600));
        let done = |billed_seconds| Record {
            state: TrialState::Succeeded,
            has_ended: true,
            billed_seconds,
            hourly_price,
            ..Record::default()
        };
        assert_eq!(share(budget, hourly_price, &[], 4), Some(100));
        assert_eq!(share(budget, hourly_price, &[&done(4)], 4), Some(24));
        assert_eq!(share(budget, hourly_price, &[&done(20)], 4), Some(40));
        assert_eq!(share(budget, hourly_price, &[&done(40), &done(40)], 4), None);
    }
}
