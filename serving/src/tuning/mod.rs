//! Finding the fastest way to run an endpoint's model that still gives its answers.

mod plan;
mod sample;
mod search;

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use anser_base::{Code, Name, Result, Scoped, Time, VersionId};
use anser_tenants::Member;
use anser_tensor::{Execution, Precision, Provider, Tensor};
use sea_orm::{ColumnTrait, FromJsonQueryResult, QueryFilter};
use serde::{Deserialize, Serialize};

use self::search::Search;
use crate::{
    Engine, Revision, Serving,
    entity::{endpoint, tuning},
    scratch::Findings,
};

/// What a tenant allows a tuning to try.
#[derive(Debug, Default)]
pub struct TuningRequest {
    /// Empty for all that suit the endpoint.
    pub providers: Vec<Provider>,
    /// Empty for the original alone.
    pub precisions: Vec<Precision>,
    /// The relative error that an answer may have. Absent for no more than rounding.
    pub tolerance: Option<f64>,
    /// A request's inputs. Absent for made-up ones.
    pub sample: Option<Vec<Tensor>>,
    /// Measures, and changes nothing.
    pub dry_run: bool,
}

/// What was measured for one version on one kind of hardware, and what was chosen.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Tuning {
    pub hardware: String,
    pub tuned_at: Time,
    pub tolerance: Option<f64>,
    pub has_own_sample: bool,
    /// The model as it runs when it is not tuned.
    pub before: Attempt,
    pub after: Attempt,
    pub attempts: Vec<Attempt>,
    pub unbatched_reason: Option<String>,
    /// These two are for `after`. There is a cap only if a larger batch was slower.
    pub(crate) findings: Findings,
    pub(crate) row_cap: Option<usize>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Attempt {
    pub execution: Execution,
    /// Or why it cannot be used.
    pub outcome: Result<Measurement, String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Measurement {
    pub batch_rows: usize,
    pub rows_per_second: f64,
    pub one_row: Duration,
    /// The largest, over the sample's rows and the model's outputs.
    pub relative_error: f64,
}

impl Serving {
    /// Tunes `revision`, the stable one of an endpoint, which serves on meanwhile. Let the future run to its end.
    pub async fn tune(&self, by: &Member, revision: &Arc<Revision>, mut request: TuningRequest) -> Result<Tuning> {
        if revision.program().is_some() {
            return Err(Code::InvalidRequest.because("only ONNX and XGBoost models can be tuned"));
        }
        let pool = self.pool(by.tenant());
        let _turn = pool.tuning.try_lock().map_err(|_| {
            Code::RequestInProgress
                .because("one of the tenant's endpoints is being tuned, and two would skew each other")
        })?;
        self.tenants.check_standing(by)?;
        let launcher =
            self.with_routing(by.tenant(), revision.name.as_str(), |it| Ok(it.stable.home.launcher.clone()))?;
        let plain = launcher.plain_execution();
        let candidates =
            plan::candidates(&request, plain, launcher.config.engine_threads, revision.engine() == Engine::Xgboost)?;

        let share = self.share(by);
        let (tolerance, sample) = (request.tolerance, request.sample.take());
        let search =
            async { Search::begin(self, &launcher, revision, &share, tolerance, sample).await?.run(candidates).await };
        let tuning = tokio::select! {
            tuning = search => tuning?,
            Err(reason) = self.watch_over(by, revision) => return Err(reason),
        };
        if !request.dry_run {
            self.apply_tuning(by, revision, Some(tuning.clone())).await?;
        }
        Ok(tuning)
    }

    /// Fails as soon as there is no point in tuning any further.
    async fn watch_over(&self, by: &Member, revision: &Revision) -> Result<Infallible> {
        let started = Instant::now();
        while started.elapsed() < 2 * search::TIME_LIMIT {
            tokio::time::sleep(Duration::from_millis(250)).await;
            self.check_running()?;
            self.tenants.check_standing(by)?;
            if self.with_routing(by.tenant(), revision.name.as_str(), |it| Ok(it.stable.revision.slot))?
                != revision.slot
            {
                return Err(changed_meanwhile());
            }
        }
        Err(Code::DeadlineExceeded.because("the tuning took too long; give it a smaller sample, or fewer providers"))
    }

    /// Runs the stable version as it was before any tuning on this hardware.
    pub async fn untune(&self, by: &Member, name: &Name) -> Result<()> {
        let revision = self.revision(by.tenant(), name.as_str(), None)?;
        revision.tuning()?;
        self.apply_tuning(by, &revision, None).await
    }

    pub(crate) async fn stored_tuning(
        &self,
        row: &endpoint::Model,
        version: VersionId,
        hardware: &str,
    ) -> Result<Option<Tuning>> {
        let found = tuning::Entity::of(row.tenant_id).filter(key(row, version, hardware));
        Ok(found.one(self.database.read()).await?.map(|row| row.tuning))
    }
}

pub(crate) fn changed_meanwhile() -> anser_base::Error {
    Code::InUse.because("the endpoint was changed meanwhile; try again")
}

impl Revision {
    pub fn tuning(&self) -> Result<&Tuning> {
        let Self { name, version, .. } = self;
        let none = || Code::NotFound.because(format!("version {version} of '{name}' is not tuned for this hardware"));
        self.tuning.as_ref().ok_or_else(none)
    }
}

/// Replaces the tuning of an endpoint's stable version on one kind of hardware.
pub(crate) async fn store(
    transaction: &anser_base::Transaction,
    row: &endpoint::Model,
    hardware: String,
    tuning: Option<Tuning>,
) -> Result<()> {
    use sea_orm::{ActiveModelTrait, IntoActiveModel};

    let (tenant_id, endpoint_id, version_id) = (row.tenant_id, row.id, row.version_id);
    tuning::Entity::delete_of(tenant_id).filter(key(row, version_id, &hardware)).exec(transaction).await?;
    if let Some(tuning) = tuning {
        tuning::Model { endpoint_id, version_id, hardware, tenant_id, tuning }
            .into_active_model()
            .insert(transaction)
            .await?;
    }
    Ok(())
}

fn key(row: &endpoint::Model, version: VersionId, hardware: &str) -> sea_orm::Condition {
    use tuning::Column::{EndpointId, Hardware, VersionId};
    sea_orm::Condition::all().add(EndpointId.eq(row.id)).add(VersionId.eq(version)).add(Hardware.eq(hardware))
}
