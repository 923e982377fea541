//! What to try next, and what to give up. Both are pure functions of the trials so far.

use std::collections::HashMap;

use optimizer::{
    Direction,
    distribution::{CategoricalDistribution, Distribution, FloatDistribution, IntDistribution},
    param::ParamValue,
    parameter::ParamId,
    pruner::{MedianPruner, Pruner},
    sampler::{CompletedTrial, RandomSampler, Sampler, TpeSampler},
};

use super::{
    Method, Plan, Record, TrialState,
    space::{Domain, Parameter, Point},
};

/// TPE draws at random until this many have a score.
const STARTING_TRIALS: usize = 6;
/// TPE may keep proposing what has been tried. Chance then has its turn, until that finds nothing new either.
const TPE_DRAWS: u64 = 4;
const DRAWS: u64 = 2000;
/// A median of fewer says too little.
const TRIALS_TO_COMPARE: usize = 3;
/// A trial gets this part of the usual number of steps before it is judged.
const WARM_UP: f64 = 0.25;

pub(super) fn grid_size(space: &[Parameter]) -> u64 {
    space.iter().fold(1, |size, it| size.saturating_mul(it.domain.grid().len() as u64))
}

impl Plan {
    /// Lower is better.
    pub(super) fn loss(&self, score: f64) -> f64 {
        if self.maximises { -score } else { score }
    }

    /// `None` if all that the space holds has been tried.
    pub(super) fn next_point(&self, trials: &[&Record]) -> Option<Point> {
        let is_new = |point: &Point| trials.iter().all(|trial| trial.point.as_ref() != Some(point));
        let number = trials.iter().filter(|trial| trial.point.is_some()).count() as u64;
        if self.method == Method::Grid {
            let mut rest = number;
            let digit = |parameter: &Parameter| {
                let grid = parameter.domain.grid();
                let index = rest % grid.len() as u64;
                rest /= grid.len() as u64;
                grid[index as usize]
            };
            return (number < grid_size(&self.space)).then(|| self.space.iter().map(digit).collect());
        }
        let tpe = TpeSampler::builder().n_startup_trials(STARTING_TRIALS).seed(self.seed).build().ok()?;
        let random = RandomSampler::with_seed(self.seed);
        let draw = |attempt: u64| -> Point {
            let is_guided = self.method == Method::Tpe && attempt < TPE_DRAWS;
            let (sampler, known): (&dyn Sampler, _) = if is_guided { (&tpe, trials) } else { (&random, &[][..]) };
            let each = |(index, Parameter { domain, .. }): (usize, &Parameter)| {
                domain.tidy(match sampler.sample(&distribution(domain), number, &self.history(index, known)) {
                    ParamValue::Float(number) => number,
                    ParamValue::Int(number) => number as f64,
                    ParamValue::Categorical(index) => index as f64,
                })
            };
            self.space.iter().enumerate().map(each).collect()
        };
        (0..DRAWS).map(draw).find(is_new)
    }

    /// Of one parameter alone, as the library tells two apart only by their ranges.
    fn history(&self, index: usize, trials: &[&Record]) -> Vec<CompletedTrial> {
        let (id, domain) = (ParamId::new(), &self.space[index].domain);
        let past = |trial: &&Record| {
            let (number, loss) = match (trial.point.as_ref()?[index], trial.state, trial.score) {
                (number, TrialState::Succeeded | TrialState::Pruned, Some(score)) => (number, self.loss(score)),
                // It is to be kept away from.
                (number, TrialState::Succeeded | TrialState::Failed, _) => (number, f64::MAX),
                _ => return None,
            };
            let value = match distribution(domain) {
                Distribution::Float(_) => ParamValue::Float(number),
                Distribution::Int(_) => ParamValue::Int(number as i64),
                Distribution::Categorical(_) => ParamValue::Categorical(number as usize),
            };
            Some(CompletedTrial::new(
                0,
                [(id, value)].into(),
                [(id, distribution(domain))].into(),
                HashMap::new(),
                loss,
            ))
        };
        trials.iter().filter_map(past).collect()
    }

    /// Whether the best of a running trial's `curve` is worse than the median of what others had reached by that step.
    pub(super) fn is_weak(&self, curve: &[(u64, f64)], trials: &[&Record]) -> bool {
        let Some(&(step, _)) = curve.last() else { return false };
        let best_by = |curve: &[(u64, f64)]| {
            let losses = curve.iter().take_while(|&&(at, _)| at <= step).map(|&(_, score)| self.loss(score));
            losses.min_by(f64::total_cmp).map(|loss| (step, loss))
        };
        let finished = || trials.iter().filter(|trial| trial.state == TrialState::Succeeded);
        let last_step = finished().filter_map(|trial| Some(trial.curve.last()?.0)).max().unwrap_or(0);
        let other = |trial: &&Record| CompletedTrial {
            intermediate_values: Vec::from_iter(best_by(&trial.curve)),
            ..CompletedTrial::new(0, HashMap::new(), HashMap::new(), HashMap::new(), 0.0)
        };
        let rule = MedianPruner::new(Direction::Minimize).n_min_trials(TRIALS_TO_COMPARE);
        let rule = rule.n_warmup_steps((last_step as f64 * WARM_UP).ceil() as u64);
        // At its last step there is nothing left to save.
        step < last_step
            && rule.should_prune(0, step, best_by(curve).as_slice(), &finished().map(other).collect::<Vec<_>>())
    }
}

fn distribution(domain: &Domain) -> Distribution {
    match *domain {
        Domain::Range { low, high, is_log: log_scale, is_whole: false } => {
            Distribution::Float(FloatDistribution { low, high, log_scale, step: None })
        }
        Domain::Range { low, high, is_log: log_scale, .. } => {
            Distribution::Int(IntDistribution { low: low as i64, high: high as i64, log_scale, step: None })
        }
        _ => Distribution::Categorical(CategoricalDistribution { n_choices: domain.grid().len() }),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(method: Method, seed: u64, domains: Vec<Domain>) -> Plan {
        let space = domains.into_iter().map(|domain| Parameter { option: "--x".into(), domain }).collect();
        Plan { space, method, seed, maximises: true, ..Plan::default() }
    }

    fn search(plan: &Plan, most: usize, score: impl Fn(&[f64]) -> f64) -> Vec<Record> {
        let mut trials: Vec<Record> = Vec::new();
        while let Some(point) = plan.next_point(&Vec::from_iter(&trials)).filter(|_| trials.len() < most) {
            let (state, score) = (TrialState::Succeeded, Some(score(&point)));
            trials.push(Record { point: Some(point), state, score, ..Record::default() });
        }
        trials
    }

    #[test]
    fn every_method_covers_a_small_space_once_and_stops() {
        let domains = vec![Domain::Switch, Domain::Range { low: 1.0, high: 3.0, is_log: false, is_whole: true }];
        for method in [Method::Grid, Method::Random, Method::Tpe] {
            let trials = search(&plan(method, 1, domains.clone()), 100, |_| 0.0);
            let mut points: Vec<_> =
                trials.iter().flat_map(|it| &it.point).map(|it| (10.0 * it[0] + it[1]) as u8).collect();
            points.sort_unstable();
            assert_eq!(points, [1, 2, 3, 11, 12, 13], "{method:?}");
        }
        assert_eq!(Domain::Range { low: 1e-4, high: 1e-2, is_log: true, is_whole: false }.grid(), [1e-4, 1e-3, 1e-2]);
    }

    #[test]
    fn tpe_spends_its_later_trials_nearer_the_peak_than_chance_does_even_where_two_ranges_are_alike() {
        let range = Domain::Range { low: 0.0, high: 1.0, is_log: false, is_whole: false };
        let distance = |method| {
            let peak = |point: &[f64]| -(point[0] - 0.2).hypot(point[1] - 0.8);
            let runs = (0..20).map(|seed| search(&plan(method, seed, vec![range.clone(); 2]), 30, peak));
            -runs.flat_map(|trials| trials.into_iter().skip(15)).flat_map(|trial| trial.score).sum::<f64>()
        };
        assert!(distance(Method::Tpe) < 0.6 * distance(Method::Random));
    }

    #[test]
    fn a_trial_is_weak_only_below_the_median_after_its_warm_up_and_before_its_end() {
        let curve = |level: f64, steps: u64| (0..=steps).map(|step| (step, level + step as f64)).collect::<Vec<_>>();
        let done =
            [1.0, 2.0, 3.0].map(|it| Record { state: TrialState::Succeeded, curve: curve(it, 8), ..Record::default() });
        let (plan, done) = (plan(Method::Tpe, 0, Vec::new()), Vec::from_iter(&done));
        let verdicts =
            [(1.5, 1), (1.5, 2), (2.5, 2), (1.5, 8)].map(|(level, steps)| plan.is_weak(&curve(level, steps), &done));
        assert_eq!(verdicts, [false, true, false, false]);
        assert!(!plan.is_weak(&curve(0.0, 4), &done[..2]));
    }
}
