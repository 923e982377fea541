//! Sweeps: one command, run as many jobs with different options, in search of the best value of a metric.
//!
//! The API records what is wanted, and the leader's [`conductor`] does the rest. A trial's row and its job are
//! written together, so a restart loses nothing and repeats nothing.

mod budget;
mod conductor;
mod search;
mod space;

use std::collections::BTreeMap;

use anser_base::{
    ArchiveId, Code, Error, Money, Name, Page, PageRequest, Result, Scoped, SweepId, TenantId, Time, Transaction,
    Unscoped, WorkloadId,
};
use anser_tenants::Member;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DeriveValueType, FromJsonQueryResult, IntoActiveModel, Order,
    PaginatorTrait, QueryFilter, QuerySelect, sea_query::Expr,
};
use serde::{Deserialize, Serialize};
pub use space::{Domain, Parameter};
use strum::{Display, EnumString};

use crate::{
    Kind, NewJob, Provisioner,
    entity::{
        status,
        sweep::{self, Column},
        trial,
    },
    metrics,
    spec::require,
};

const DEFAULT_TRIALS: u32 = 20;
const MAX_TRIALS: u32 = 1000;
const DEFAULT_PARALLEL: u32 = 2;
const MAX_PARALLEL: u32 = 64;
const MAX_RUNNING: u64 = 16;
const MAX_SWEEPS: u64 = 1000;
const MAX_BUDGET: Money = Money::whole(1_000_000_000);
/// A trial's job has the sweep's name, and its number.
const MAX_NAME_BYTES: usize = 120;
/// A plan can have a megabyte.
const SWEEPS_PER_PAGE: u64 = 50;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Method {
    Grid,
    Random,
    #[default]
    Tpe,
}

#[derive(Debug, Clone, Default)]
pub struct NewSweep {
    pub name: Option<Name>,
    /// Each trial is this, with its options after the command.
    pub job: NewJob,
    pub space: Vec<Parameter>,
    pub metric: String,
    pub maximises: bool,
    pub method: Method,
    pub trials: Option<u32>,
    pub parallel: Option<u32>,
    pub budget: Option<Money>,
    pub stops_early: bool,
    pub tries_defaults: bool,
    pub seed: Option<u64>,
}

/// A [`NewSweep`] that has been checked, and filled in.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Plan {
    pub job: NewJob,
    pub space: Vec<Parameter>,
    pub metric: String,
    pub maximises: bool,
    pub method: Method,
    pub trials: u32,
    pub parallel: u32,
    pub budget: Option<Money>,
    pub stops_early: bool,
    /// Whether the first trial is the command as it is.
    pub tries_defaults: bool,
    pub seed: u64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum SweepState {
    Running,
    /// It has been cancelled, and some trials have not ended yet.
    Stopping,
    Succeeded,
    Failed,
    Cancelled,
}

impl SweepState {
    const ACTIVE: [Self; 2] = [Self::Running, Self::Stopping];
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum TrialState {
    #[default]
    Queued,
    Running,
    Succeeded,
    /// It was stopped early, for being weak.
    Pruned,
    Failed,
    Cancelled,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Record {
    /// Absent for the script's own defaults.
    point: Option<space::Point>,
    state: TrialState,
    /// Whether its job has. One that is pruned takes a while.
    has_ended: bool,
    reason: Option<String>,
    /// The metric's last value.
    score: Option<f64>,
    curve: Vec<(u64, f64)>,
    billed_seconds: u64,
    budget_seconds: Option<u64>,
    hourly_price: Money,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub number: u32,
    pub job: String,
    pub state: TrialState,
    pub reason: Option<String>,
    /// By their options. Empty for the script's own defaults.
    pub values: BTreeMap<String, String>,
    pub score: Option<f64>,
    pub cost: Money,
}

/// What its trials come to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
#[serde(default)]
pub struct Summary {
    pub started: u32,
    pub ended: u32,
    pub spent: Money,
    pub best: Option<Trial>,
    /// Why it starts no trial, if none is running and that is before its last.
    pub reason: Option<String>,
    pub ended_at: Option<Time>,
}

#[derive(Debug, Clone)]
pub struct Sweep {
    pub name: Name,
    pub state: SweepState,
    pub plan: Plan,
    pub summary: Summary,
    pub created_at: Time,
}

impl From<sweep::Model> for Sweep {
    fn from(sweep::Model { name, state, plan, summary, created_at, .. }: sweep::Model) -> Self {
        Self { name, state, plan, summary, created_at }
    }
}

impl sweep::Model {
    fn job_name(&self, number: i32) -> String {
        format!("{}-{number}", self.name)
    }

    fn view(&self, trial::Model { number, record, .. }: &trial::Model) -> Trial {
        let values = self.plan.space.iter().zip(record.point.iter().flatten());
        Trial {
            number: number.cast_unsigned(),
            job: self.job_name(*number),
            state: record.state,
            reason: record.reason.clone(),
            values: values.map(|(parameter, &number)| (parameter.option.clone(), parameter.value(number))).collect(),
            score: record.score,
            cost: record.cost(),
        }
    }
}

impl NewSweep {
    fn checked(self) -> Result<Plan> {
        let Self { job, space, metric, maximises, method, budget, stops_early, tries_defaults, .. } = self;
        space::check(&space).and_then(|()| metrics::check_name(&metric))?;
        require(job.name.is_none(), || "a sweep names its jobs itself".into())?;
        require(budget.is_none_or(|budget| budget > Money::ZERO && budget <= MAX_BUDGET), || {
            format!("a budget must be above 0, and at most {MAX_BUDGET}")
        })?;
        let mut trials = self.trials.unwrap_or(DEFAULT_TRIALS);
        if method == Method::Grid {
            let (needed, most) =
                (search::grid_size(&space).saturating_add(tries_defaults.into()), self.trials.unwrap_or(MAX_TRIALS));
            require(needed <= most.into(), || format!("the grid needs {needed} trials, and the limit is {most}"))?;
            trials = needed as u32;
        }
        let parallel = self.parallel.unwrap_or(DEFAULT_PARALLEL);
        require((1..=MAX_TRIALS).contains(&trials) && (1..=MAX_PARALLEL).contains(&parallel), || {
            format!("a sweep has from 1 to {MAX_TRIALS} trials, and from 1 to {MAX_PARALLEL} at once")
        })?;
        let seed = self.seed.unwrap_or_else(|| u32::from_le_bytes(anser_base::secret::random()).into());
        Ok(Plan { job, space, metric, maximises, method, trials, parallel, budget, stops_early, tries_defaults, seed })
    }
}

impl Provisioner {
    /// Its first trial is queued with it, so whatever is wrong with the job is said now.
    pub async fn create_sweep(&self, by: &Member, new: NewSweep) -> Result<Sweep> {
        let name = crate::workloads::name_or_new(new.name.clone(), "sweep")?;
        require(name.as_str().len() <= MAX_NAME_BYTES, || {
            format!("a sweep's name can have {MAX_NAME_BYTES} characters")
        })?;
        let (plan, tenant_id, created_at) = (new.checked()?, by.tenant(), self.clock.now());
        let (id, state, summary) =
            (SweepId::generate(), SweepState::Running, Summary { started: 1, ..Summary::default() });
        let mut row = sweep::Model { id, tenant_id, name, plan, state, summary, archive_id: None, created_at };
        let first = self.draft_trial(&row, &[])?;
        let first =
            first.map_err(|_| Code::InvalidRequest.because("the budget does not pay for one second of a trial"))?;
        let create = async |transaction: &Transaction| {
            self.tenants.lock_limits(transaction, tenant_id).await?;
            let own = || sweep::Entity::of(tenant_id);
            if own().filter(Column::Name.eq(row.name.clone())).count(transaction).await? > 0 {
                return Err(Error::already_exists("sweep", &row.name));
            }
            if own().filter(Column::State.is_in(SweepState::ACTIVE)).count(transaction).await? >= MAX_RUNNING
                || own().count(transaction).await? >= MAX_SWEEPS
            {
                let limits = format!("a tenant can have {MAX_SWEEPS} sweeps, and {MAX_RUNNING} that have not ended");
                return Err(Code::QuotaExceeded.because(limits));
            }
            check_names_free(transaction, &row).await?;
            if let Some(sha256) = &row.plan.job.archive {
                row.archive_id = Some(self.claim_archive(transaction, tenant_id, sha256).await?);
            }
            row.clone().into_active_model().insert(transaction).await?;
            self.admit_trial(transaction, first).await?;
            let detail = format!("up to {} trials", row.plan.trials);
            self.tenants.audit(transaction, by.actor(), "sweep.create", row.name.as_str(), detail).await
        };
        self.billing.if_funded(tenant_id, create).await?;
        self.wanted.notify_one();
        self.meter_storage(tenant_id).await;
        Ok(row.into())
    }

    pub async fn sweep(&self, tenant: TenantId, name: &Name) -> Result<Sweep> {
        find(self.database.read(), tenant, name).await.map(Into::into)
    }

    /// Newest first.
    pub async fn list_sweeps(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Sweep>> {
        let (rows, page) = (sweep::Entity::of(tenant), page.at_most(SWEEPS_PER_PAGE));
        Ok(page.fetch::<SweepId, _>(self.database.read(), rows, Column::Id, Order::Desc).await?.map(Into::into))
    }

    pub async fn list_trials(&self, tenant: TenantId, name: &Name, page: &PageRequest) -> Result<Page<Trial>> {
        let sweep = find(self.database.read(), tenant, name).await?;
        let rows = page.fetch::<i32, _>(self.database.read(), trials_of(&sweep), trial::Column::Number, Order::Asc);
        Ok(rows.await?.map(|trial| sweep.view(&trial)))
    }

    /// For one that has ended it does nothing.
    pub async fn cancel_sweep(&self, by: &Member, name: &Name) -> Result<Sweep> {
        let transaction = self.database.write().await?;
        let update = sweep::Entity::update_of(by.tenant()).filter(Column::Name.eq(name.clone()));
        let update = update.filter(Column::State.eq(SweepState::Running));
        if update.col_expr(Column::State, Expr::val(SweepState::Stopping)).exec(&transaction).await?.rows_affected > 0 {
            self.tenants.audit(&transaction, by.actor(), "sweep.cancel", name.as_str(), String::new()).await?;
        }
        transaction.commit().await?;
        self.sweep(by.tenant(), name).await
    }

    /// With its trials' jobs.
    pub async fn delete_sweep(&self, by: &Member, name: &Name) -> Result<()> {
        let (transaction, tenant) = (self.database.write().await?, by.tenant());
        self.tenants.lock_limits(&transaction, tenant).await?;
        let sweep = find(&transaction, tenant, name).await?;
        if SweepState::ACTIVE.contains(&sweep.state) {
            return Err(Code::InUse.because(format!("the sweep {name} has not ended; cancel it first")));
        }
        let jobs = trials_of(&sweep).select_only().column(trial::Column::JobId);
        let jobs: Vec<WorkloadId> = jobs.into_tuple().all(&transaction).await?;
        let delete = crate::entity::workload::Entity::delete_of(tenant);
        delete.filter(crate::entity::workload::Column::Id.is_in(jobs.clone())).exec(&transaction).await?;
        sweep::Entity::delete_of(tenant).filter(Column::Id.eq(sweep.id)).exec(&transaction).await?;
        self.tenants.audit(&transaction, by.actor(), "sweep.delete", name.as_str(), String::new()).await?;
        transaction.commit().await?;
        self.meter_storage(tenant).await;
        for job in jobs {
            self.blobs.remove_all(&crate::workloads::prefix(tenant, job)).await?;
        }
        Ok(())
    }
}

/// Those that trials will yet start from.
pub(crate) async fn archives_in_use(from: &impl ConnectionTrait) -> Result<Vec<Option<ArchiveId>>> {
    let rows = sweep::Entity::everywhere().filter(Column::State.is_in(SweepState::ACTIVE));
    Ok(rows.select_only().column(Column::ArchiveId).into_tuple().all(from).await?)
}

async fn check_names_free(from: &impl ConnectionTrait, sweep: &sweep::Model) -> Result<()> {
    let names = (1..=sweep.plan.trials.cast_signed()).map(|number| sweep.job_name(number));
    let jobs = status::Entity::of(sweep.tenant_id).filter(status::Column::Kind.eq(Kind::Job));
    let clash = jobs.filter(status::Column::Name.is_in(names)).one(from).await?;
    clash.map_or(Ok(()), |job| Err(Error::already_exists("job", job.name)))
}

async fn find(from: &impl ConnectionTrait, tenant: TenantId, name: &Name) -> Result<sweep::Model> {
    let row = sweep::Entity::of(tenant).filter(Column::Name.eq(name.clone())).one(from).await?;
    row.ok_or_else(|| Error::not_found("sweep", name))
}

fn trials_of(sweep: &sweep::Model) -> sea_orm::Select<trial::Entity> {
    trial::Entity::of(sweep.tenant_id).filter(trial::Column::SweepId.eq(sweep.id))
}
