use anser_base::Currency;
use anser_client::types::{self, SweepGoal, SweepMethod, SweepParameter, SweepState, TrialState};
use anser_provisioner::{
    Lineage, Readings, Series,
    sweeps::{self, Domain, Method, Parameter},
};

pub fn job_metrics(Readings { metrics, parameters, .. }: Readings) -> types::JobMetrics {
    let metric = |(name, Series { points, last, .. })| types::JobMetric {
        name,
        last,
        points: points.into_iter().map(|(step, value)| types::JobMetricPoint { step, value }).collect(),
    };
    types::JobMetrics { metrics: metrics.into_iter().map(metric).collect(), parameters }
}

pub fn lineage(it: Lineage) -> types::Lineage {
    types::Lineage {
        job: it.job.to_string(),
        job_id: it.job_id.to_string(),
        sweep: it.sweep.map(|name| name.to_string()),
        command: it.command,
        code: it.code,
        image: it.image,
        environment: it.environment.map(|name| name.to_string()),
        data: it.data,
        parameters: it.parameters,
        metrics: it.metrics,
    }
}

pub fn recipe(it: anser_recipes::Recipe) -> types::Recipe {
    let option = |anser_recipes::RecipeOption { name, help, default }| types::RecipeOption { name, help, default };
    types::Recipe {
        name: it.name,
        summary: it.summary,
        needs_target: it.needs_target,
        distributed: it.is_distributed,
        options: it.options.into_iter().map(option).collect(),
    }
}

pub fn sweep(
    currency: Currency,
    sweeps::Sweep { name, state, plan, summary, created_at }: sweeps::Sweep,
) -> types::Sweep {
    types::Sweep {
        name: name.to_string(),
        state: match state {
            sweeps::SweepState::Running => SweepState::Running,
            sweeps::SweepState::Stopping => SweepState::Stopping,
            sweeps::SweepState::Succeeded => SweepState::Succeeded,
            sweeps::SweepState::Failed => SweepState::Failed,
            sweeps::SweepState::Cancelled => SweepState::Cancelled,
        },
        reason: summary.reason,
        command: plan.job.command,
        space: plan.space.into_iter().map(parameter).collect(),
        metric: plan.metric,
        goal: if plan.maximises { SweepGoal::Maximize } else { SweepGoal::Minimize },
        method: match plan.method {
            Method::Grid => SweepMethod::Grid,
            Method::Random => SweepMethod::Random,
            Method::Tpe => SweepMethod::Tpe,
        },
        trials: plan.trials,
        started_trials: summary.started,
        ended_trials: summary.ended,
        parallel: plan.parallel,
        seed: plan.seed as u32,
        currency: currency.to_string(),
        budget: plan.budget.map(|amount| currency.show(amount)),
        spent: currency.show(summary.spent),
        best: summary.best.map(|best| trial(currency, best)),
        created_at,
        ended_at: summary.ended_at,
    }
}

fn parameter(Parameter { option, domain }: Parameter) -> SweepParameter {
    let named = SweepParameter { option, ..SweepParameter::default() };
    match domain {
        Domain::Range { low, high, is_log: log, is_whole: integer } => {
            SweepParameter { low: Some(low), high: Some(high), log, integer, ..named }
        }
        Domain::Values(values) => SweepParameter { values: Some(values), ..named },
        Domain::Switch => SweepParameter { switch: true, ..named },
    }
}

pub fn trial(currency: Currency, it: sweeps::Trial) -> types::Trial {
    types::Trial {
        number: it.number,
        job: it.job,
        state: match it.state {
            sweeps::TrialState::Queued => TrialState::Queued,
            sweeps::TrialState::Running => TrialState::Running,
            sweeps::TrialState::Succeeded => TrialState::Succeeded,
            sweeps::TrialState::Pruned => TrialState::Pruned,
            sweeps::TrialState::Failed => TrialState::Failed,
            sweeps::TrialState::Cancelled => TrialState::Cancelled,
        },
        reason: it.reason,
        values: it.values,
        score: it.score,
        cost: currency.show(it.cost),
    }
}
