//! Starting a sweep's trials, following them, and stopping the weak ones. All that it holds in memory can be lost.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use anser_base::{Code, Money, Result, Scoped, SweepId, Transaction, Unscoped, WorkloadId};
use sea_orm::{ActiveModelTrait, ColumnTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect, sea_query::Expr};
use tokio_util::task::AbortOnDropHandle;

use super::{Record, Summary, SweepState, TrialState, budget, trials_of};
use crate::{
    Cause, Provisioner, State,
    entity::{
        status,
        sweep::{self, Column},
        trial,
    },
    jobs::JobDraft,
    metrics::{Patterns, Reader},
};

const TICK: Duration = Duration::from_millis(500);
/// If this many end without a score before any has one, the rest would only waste money.
const HOPELESS_TRIALS: usize = 5;
/// A full quota, a lapse of credit or a missing machine may pass.
const LONGEST_REFUSAL: Duration = Duration::from_mins(30);
/// Of a trial that has ended, for comparing later ones with.
const KEPT_POINTS: usize = 100;

pub(super) struct TrialDraft {
    row: trial::Model,
    job: JobDraft,
}

/// Why there is no further trial.
pub(super) enum Lack {
    Money,
    NewOptions,
}

impl Provisioner {
    /// Never returns. Each sweep has a task of its own, so that one with a slow log holds up no other.
    pub async fn conduct_sweeps(self: Arc<Self>) {
        let mut tasks = HashMap::<SweepId, AbortOnDropHandle<Result<()>>>::new();
        loop {
            // A failure has been logged where it arose. The next task starts from what is stored.
            tasks.retain(|_, task| !task.is_finished());
            let active = sweep::Entity::everywhere().filter(Column::State.is_in(SweepState::ACTIVE));
            for id in
                active.select_only().column(Column::Id).into_tuple().all(self.database.read()).await.unwrap_or_default()
            {
                tasks.entry(id).or_insert_with(|| AbortOnDropHandle::new(tokio::spawn(conduct(Arc::clone(&self), id))));
            }
            tokio::time::sleep(2 * TICK).await;
        }
    }

    pub(super) fn draft_trial(&self, sweep: &sweep::Model, earlier: &[&Record]) -> Result<Result<TrialDraft, Lack>> {
        let (plan, number, mut job) = (&sweep.plan, earlier.len() as i32 + 1, sweep.plan.job.clone());
        let point = match earlier.is_empty() && plan.tries_defaults {
            true => None,
            false => match plan.next_point(earlier) {
                None => return Ok(Err(Lack::NewOptions)),
                point => point,
            },
        };
        job.name = Some(sweep.job_name(number).parse()?);
        crate::spec::require(!job.command.is_empty(), || "the command is empty".into())?;
        job.command
            .extend(plan.space.iter().zip(point.iter().flatten()).flat_map(|(it, &number)| it.arguments(number)));
        let mut job = self.draft_job(job)?;
        job.draft.spec.sweep = Some(sweep.name.clone());

        let hourly_price = self.billing.highest_hourly_price(sweep.tenant_id, &job.draft.demand.holding())?;
        if let Some(budget) = plan.budget.filter(|_| hourly_price > Money::ZERO) {
            let running = earlier.iter().filter(|trial| !trial.has_ended).count() as u32;
            let places = (plan.parallel - running).min(plan.trials - earlier.len() as u32);
            match budget::share(budget, hourly_price, earlier, places) {
                None => return Ok(Err(Lack::Money)),
                seconds => job.draft.demand.budget_seconds = seconds,
            }
        }
        let record =
            Record { point, hourly_price, budget_seconds: job.draft.demand.budget_seconds, ..Record::default() };
        let row = trial::Model { sweep_id: sweep.id, number, tenant_id: sweep.tenant_id, job_id: job.draft.id, record };
        Ok(Ok(TrialDraft { row, job }))
    }

    pub(super) async fn admit_trial(&self, transaction: &Transaction, trial: TrialDraft) -> Result<trial::Model> {
        self.admit_job(transaction, trial.row.tenant_id, trial.job).await?;
        Ok(trial.row.into_active_model().insert(transaction).await?)
    }
}

struct Conductor {
    provisioner: Arc<Provisioner>,
    sweep: sweep::Model,
    trials: Vec<trial::Model>,
    patterns: Patterns,
    readers: HashMap<WorkloadId, Reader>,
    refused_since: Option<Instant>,
}

async fn conduct(provisioner: Arc<Provisioner>, id: SweepId) -> Result<()> {
    let (reader, rows) = (provisioner.database.read(), || sweep::Entity::everywhere().filter(Column::Id.eq(id)));
    let Some(sweep) = rows().one(reader).await? else { return Ok(()) };
    let trials = trials_of(&sweep).order_by_asc(trial::Column::Number).all(reader).await?;
    let (patterns, readers) = (Patterns::compile(&sweep.plan.job.metric_patterns)?, HashMap::new());
    let mut conductor =
        Conductor { provisioner: Arc::clone(&provisioner), sweep, trials, patterns, readers, refused_since: None };
    while let Some(state) = rows().select_only().column(Column::State).into_tuple().one(reader).await?
        && SweepState::ACTIVE.contains(&state)
    {
        conductor.sweep.state = state;
        if state == SweepState::Stopping {
            conductor.stop_trials().await?;
        }
        conductor.follow_trials().await?;
        let reason = conductor.start_trials().await?;
        conductor.sum_up(reason).await?;
        tokio::time::sleep(TICK).await;
    }
    Ok(())
}

impl Conductor {
    fn records(&self) -> Vec<&Record> {
        self.trials.iter().map(|trial| &trial.record).collect()
    }

    fn running(&self) -> usize {
        self.trials.iter().filter(|trial| !trial.record.has_ended).count()
    }

    async fn stop_trials(&self) -> Result<()> {
        let transaction = self.provisioner.database.write_as_leader().await?;
        for trial in self.trials.iter().filter(|trial| !trial.record.has_ended) {
            self.provisioner.mark_stop(&transaction, trial.tenant_id, trial.job_id, Cause::Cancelled).await?;
        }
        Ok(transaction.commit().await?)
    }

    async fn follow_trials(&mut self) -> Result<()> {
        let (provisioner, tenant) = (Arc::clone(&self.provisioner), self.sweep.tenant_id);
        let open: Vec<_> = (0..self.trials.len()).filter(|&index| !self.trials[index].record.has_ended).collect();
        let jobs =
            status::Entity::of(tenant).filter(status::Column::Id.is_in(open.iter().map(|&it| self.trials[it].job_id)));
        let jobs = jobs.all(provisioner.database.read()).await?;
        for index in open {
            let (old, id) = (self.trials[index].record.clone(), self.trials[index].job_id);
            let job = jobs.iter().find(|job| job.id == id);
            let mut record = match job {
                Some(job) => self.read_trial(old.clone(), job).await?,
                // Its time is not known any more, so all of its share counts as spent.
                None => Record {
                    state: TrialState::Cancelled,
                    has_ended: true,
                    billed_seconds: old.budget_seconds.unwrap_or(old.billed_seconds),
                    ..old.clone()
                },
            };
            // The defaults are what the others are measured against.
            let must_stop = self.sweep.plan.stops_early
                && job.is_some_and(|job| job.stop.is_none() && job.state == State::Running)
                && record.point.is_some()
                && self.sweep.plan.is_weak(&record.curve, &self.records());
            if must_stop {
                record.state = TrialState::Pruned;
            }
            record.curve = if record.has_ended { thinned(record.curve) } else { Vec::new() };
            if record == old && !must_stop {
                continue;
            }
            let transaction = provisioner.database.write_as_leader().await?;
            if must_stop {
                provisioner.mark_stop(&transaction, tenant, id, Cause::Cancelled).await?;
            }
            let update = trial::Entity::update_of(tenant).filter(trial::Column::SweepId.eq(self.sweep.id));
            let update = update.filter(trial::Column::Number.eq(self.trials[index].number));
            update.col_expr(trial::Column::Record, Expr::val(record.clone())).exec(&transaction).await?;
            transaction.commit().await?;
            self.trials[index].record = record;
        }
        Ok(())
    }

    async fn read_trial(&mut self, mut record: Record, job: &status::Model) -> Result<Record> {
        let reader = self.readers.remove(&job.id).unwrap_or_else(|| Reader::new(self.patterns.clone()));
        let (reader, is_read) = self.provisioner.read_on(reader, job.tenant_id, job.id, !job.state.is_active()).await?;
        let metric = &self.sweep.plan.metric;
        if let Some(series) = reader.readings.metrics.get(metric) {
            (record.score, record.curve) = (series.last, series.points.clone());
        }
        record.billed_seconds = job.progress.billed_seconds(job.billed_until);
        record.has_ended = is_read && !job.state.is_active();
        (record.state, record.reason) = match job.state {
            _ if record.state == TrialState::Pruned => (TrialState::Pruned, None),
            State::Queued | State::Starting => (TrialState::Queued, None),
            _ if !record.has_ended => (TrialState::Running, None),
            State::Succeeded if record.score.is_some() => (TrialState::Succeeded, None),
            State::Succeeded if reader.readings.is_partial => {
                (TrialState::Failed, Some("its log was full, so its last score is not known".into()))
            }
            State::Succeeded => {
                let names: Vec<_> = reader.readings.metrics.keys().map(String::as_str).take(10).collect();
                let found = if names.is_empty() { "none".into() } else { names.join(", ") };
                (TrialState::Failed, Some(format!("it gave no number for {metric}; its metrics are {found}")))
            }
            State::Cancelled => (TrialState::Cancelled, None),
            _ => (TrialState::Failed, job.progress.ending.as_ref().map(|ending| ending.reason())),
        };
        self.readers.extend((!record.has_ended).then_some((job.id, reader)));
        Ok(record)
    }

    /// Returns what keeps it from starting more. That may pass when a trial ends.
    async fn start_trials(&mut self) -> Result<Option<String>> {
        let (provisioner, tenant, plan) = (Arc::clone(&self.provisioner), self.sweep.tenant_id, &self.sweep.plan);
        let refused_since = self.refused_since.take();
        let failures = || self.trials.iter().map(|it| &it.record).filter(|it| it.state == TrialState::Failed);
        let has_success = self.trials.iter().any(|trial| trial.record.state == TrialState::Succeeded);
        if !has_success && failures().count() >= HOPELESS_TRIALS.min(plan.trials as usize) {
            let reason = failures().find_map(|trial| trial.reason.as_deref()).unwrap_or_default();
            return Ok(Some(format!("no trial has succeeded; for one, {reason}")));
        }
        let (most, parallel) = (plan.trials as usize, plan.parallel as usize);
        while self.sweep.state == SweepState::Running && self.trials.len() < most && self.running() < parallel {
            let admitted = match provisioner.draft_trial(&self.sweep, &self.records()) {
                Ok(Err(Lack::Money)) => return Ok(Some("what is left of the budget pays for no further trial".into())),
                Ok(Err(Lack::NewOptions)) => return Ok(Some("every combination has been tried".into())),
                Ok(Ok(draft)) => {
                    let admit = async |transaction: &Transaction| {
                        provisioner.database.check_lead(transaction).await?;
                        provisioner.admit_trial(transaction, draft).await
                    };
                    match provisioner.billing.check_funds(tenant) {
                        Ok(()) => provisioner.billing.if_funded(tenant, admit).await,
                        Err(error) => Err(error),
                    }
                }
                Err(error) => Err(error),
            };
            match admitted {
                Ok(trial) => self.trials.push(trial),
                Err(error) if matches!(error.code, Code::Unavailable | Code::Internal) => return Err(error),
                Err(error) => {
                    self.refused_since = refused_since.filter(|_| self.running() == 0).or(Some(Instant::now()));
                    return Ok(Some(format!("no further trial can start: {}", error.message)));
                }
            }
            provisioner.wanted.notify_one();
            provisioner.meter_storage(tenant).await;
        }
        Ok(None)
    }

    async fn sum_up(&mut self, reason: Option<String>) -> Result<()> {
        let (sweep, is_idle) = (&self.sweep, self.running() == 0);
        let is_over = is_idle && self.refused_since.is_none_or(|since| since.elapsed() > LONGEST_REFUSAL);
        let succeeded = self.trials.iter().filter(|trial| trial.record.state == TrialState::Succeeded);
        let losses = succeeded.filter_map(|trial| Some((sweep.plan.loss(trial.record.score?), trial)));
        let summary = Summary {
            started: self.trials.len() as u32,
            ended: (self.trials.len() - self.running()) as u32,
            spent: self.trials.iter().map(|trial| trial.record.cost()).sum(),
            best: losses.min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, trial)| sweep.view(trial)),
            reason: reason.filter(|_| is_idle),
            ended_at: is_over.then(|| self.provisioner.clock.now()),
        };
        if summary == sweep.summary {
            return Ok(());
        }
        let mut update = sweep::Entity::update_of(sweep.tenant_id).filter(Column::Id.eq(sweep.id));
        if is_over {
            let end = match (sweep.state, &summary.best) {
                (SweepState::Stopping, _) => SweepState::Cancelled,
                (_, Some(_)) => SweepState::Succeeded,
                (_, None) => SweepState::Failed,
            };
            update = update.col_expr(Column::State, Expr::val(end));
        }
        let transaction = self.provisioner.database.write_as_leader().await?;
        update.col_expr(Column::Summary, Expr::val(summary.clone())).exec(&transaction).await?;
        transaction.commit().await?;
        self.sweep.summary = summary;
        Ok(())
    }
}

/// It keeps the last.
fn thinned(curve: Vec<(u64, f64)>) -> Vec<(u64, f64)> {
    let stride = curve.len().div_ceil(KEPT_POINTS).max(1);
    curve.rchunks(stride).rev().filter_map(<[_]>::last).copied().collect()
}
