//! Submitting, showing, stopping and deleting workloads.

use std::path::PathBuf;

use anser_base::{
    Code, Error, Name, Page, PageRequest, Result, Scoped, SourceId, TenantId, Time, Transaction, Unscoped, WorkloadId,
};
use anser_tenants::{Actor, Limits, Member, Operator};
use object_store::path::Path;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DeriveValueType, IntoActiveModel, Order, PaginatorTrait,
    QueryFilter,
    sea_query::{Expr, ExprTrait as _},
};
use strum::{Display, EnumString};

use crate::{
    Cause, Provisioner, Resources, Setup, State, Vm,
    entity::{
        status,
        workload::{self, Column},
    },
    placement::{self, Pool},
    reconciler::{
        UNKNOWN,
        life::{Progress, Stop},
    },
    spec::{Demand, Spec},
    volumes,
};

pub(crate) const ROOT: &str = "workloads";
pub(crate) const MAX_SECONDS: u64 = 366 * 86_400;
/// A spec can have 128 KiB.
const WORKLOADS_PER_PAGE: u64 = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType, serde::Serialize, serde::Deserialize)]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum Kind {
    Job,
    Workspace,
    /// Of an environment.
    Build,
    Vm,
    /// Of an endpoint that runs code. It has no row.
    Replica,
}

impl Kind {
    /// Those that can be stopped, and started again.
    pub(crate) const LASTING: [Self; 2] = [Self::Workspace, Self::Vm];
}

#[derive(Debug, Clone)]
pub struct Workload {
    pub id: WorkloadId,
    pub tenant: Name,
    pub kind: Kind,
    pub name: Name,
    pub state: State,
    /// Whether it is running on a machine that does not answer.
    pub is_unknown: bool,
    pub reason: Option<String>,
    pub cause: Option<Cause>,
    pub exit_code: Option<i32>,
    pub command: Vec<String>,
    pub setup: Setup,
    pub vm: Option<Vm>,
    pub priority: i32,
    pub is_preemptible: bool,
    pub nodes: Option<u32>,
    pub sweep: Option<Name>,
    pub attempts: u32,
    pub billed_seconds: u64,
    pub output_bytes: Option<u64>,
    pub created_at: Time,
    pub started_at: Option<Time>,
    pub ended_at: Option<Time>,
}

/// A workload that has been checked, as far as that needs no database.
pub(crate) struct Draft {
    pub id: WorkloadId,
    pub kind: Kind,
    pub name: Name,
    pub spec: Spec,
    pub demand: Demand,
}

impl Provisioner {
    pub(crate) fn draft(&self, kind: Kind, name: Name, mut spec: Spec, demand: Demand) -> Result<Draft> {
        let driver = self.drivers.of(spec.setup.resources.isolation);
        if kind != Kind::Vm {
            driver.check_usable()?;
        }
        spec.check()?;
        let resources = std::mem::take(&mut spec.setup.resources).on(&driver.hardware())?;
        self.check_possible(&resources)?;
        spec.setup.resources = resources.clone();
        Ok(Draft { id: WorkloadId::generate(), kind, name, spec, demand: Demand { resources, ..demand } })
    }

    /// Refuses what no machine could run even if it were empty.
    pub(crate) fn check_possible(&self, wanted: &Resources) -> Result<()> {
        let (machines, least) = (self.drivers.of(wanted.isolation).machines(), self.settings.min_gpu_millis);
        if (1..least).contains(&wanted.gpu_millis) {
            let least = f64::from(least) / 1000.0;
            return Err(Code::InvalidRequest.because(format!("the smallest share of a GPU on offer is {least}")));
        }
        if Pool::new(&machines, &[], []).could_fit(wanted) {
            return Ok(());
        }
        let describe = |machine: &crate::Machine| {
            let mut gpus = std::collections::BTreeMap::<_, u32>::new();
            machine.gpus.iter().for_each(|gpu| *gpus.entry((&gpu.kind, gpu.has_fractions)).or_default() += 1);
            let gpu = |((kind, has_fractions), count)| {
                format!(" with {count} {}GPU of the type {kind}", if has_fractions { "" } else { "whole " })
            };
            let size = Resources {
                cpu_millis: machine.cpu_millis as u32,
                memory_bytes: machine.memory_bytes,
                ..Resources::default()
            };
            let groups: std::collections::BTreeSet<_> = machine.gpus.iter().map(|gpu| gpu.iommu_group).collect();
            let are_bound = !groups.contains(&None) && groups.len() < machine.gpus.len();
            let bonds =
                if are_bound { format!(" in {} groups that cannot be split", groups.len()) } else { String::new() };
            format!("{size}{}{bonds}", gpus.into_iter().map(gpu).collect::<String>())
        };
        let offers: Vec<_> =
            machines.iter().map(describe).collect::<std::collections::BTreeSet<_>>().into_iter().take(20).collect();
        let offers = if offers.is_empty() { "nothing".into() } else { offers.join("; or ") };
        Err(Code::InvalidRequest.because(format!("no machine has {wanted}; on offer is {offers}")))
    }

    pub(crate) async fn admit(&self, transaction: &Transaction, by: &Member, draft: Draft) -> Result<workload::Model> {
        let row = self.enqueue(transaction, by.tenant(), draft).await?;
        self.audit_admission(transaction, by, &row).await.map(|()| row)
    }

    pub(crate) async fn audit_admission(
        &self,
        transaction: &Transaction,
        by: &Member,
        row: &workload::Model,
    ) -> Result<()> {
        let detail = format!("{}, {}", row.kind, row.demand.need());
        self.tenants.audit(transaction, by.actor(), "workload.create", row.name.as_str(), detail).await
    }

    /// Checks the quotas with the tenant locked, looks up what the draft names, and queues it.
    pub(crate) async fn enqueue(
        &self,
        transaction: &Transaction,
        tenant_id: TenantId,
        draft: Draft,
    ) -> Result<workload::Model> {
        let Draft { id, kind, name, spec, mut demand } = draft;
        let limits = self.check_quotas(transaction, tenant_id, &demand).await?;
        if spec.setup.scratch_bytes.is_some_and(|bytes| bytes > limits.disk_bytes) {
            return Err(Code::QuotaExceeded.because(format!(
                "the scratch disk is over the tenant's quota of {} bytes of disk",
                limits.disk_bytes
            )));
        }
        if named(tenant_id, kind, &name).count(transaction).await? > 0 {
            return Err(Error::already_exists(&kind.to_string(), name));
        }
        let isolation = demand.resources.isolation;
        for mount in &spec.setup.mounts {
            let volume = volumes::find(transaction, tenant_id, &mount.volume).await.map_err(as_invalid)?;
            volume.check_isolation(isolation, "volume", &mount.volume)?;
            demand.volumes.push(volume.id);
            demand.read_only_volumes.extend(mount.is_read_only.then_some(volume.id));
        }
        for secret in spec.setup.secrets.values().chain(&spec.setup.image_secret) {
            self.reveal(transaction, tenant_id, secret).await.map_err(as_invalid)?;
        }
        if let Some(name) = &spec.setup.environment {
            let environment = crate::environments::find(transaction, tenant_id, name).await.map_err(as_invalid)?;
            if let Some(packages) = environment.packages(transaction).await? {
                packages.check_isolation(isolation, "environment", name)?;
            }
            demand.environment = Some(environment.id);
        }
        self.billing
            .name_source(transaction, tenant_id, SourceId(id.0), name.clone(), spec.setup.labels.clone())
            .await?;
        let (state, created_at) = (State::Queued, self.clock.now());
        let progress = Progress { queued_at: created_at, ..Progress::default() };
        let row = workload::Model {
            id,
            tenant_id,
            kind,
            name,
            spec,
            demand,
            stop: None,
            state,
            progress,
            billed_until: 0,
            output_bytes: 0,
            kept_bytes: 0,
            created_at,
        };
        Ok(row.into_active_model().insert(transaction).await?)
    }

    pub(crate) async fn check_quotas(
        &self,
        transaction: &Transaction,
        tenant: TenantId,
        demand: &Demand,
    ) -> Result<Limits> {
        let (wanted, amounts) = (demand.need(), demand.resources.amounts_for(demand.node_count()));
        let limits = self.tenants.lock_limits(transaction, tenant).await?;
        if let Some(resource) = placement::over_quota([0; 3], amounts, placement::quota_of(limits)) {
            return Err(
                Code::QuotaExceeded.because(format!("{wanted} is more than this tenant's whole quota of {resource}"))
            );
        }
        if workload::Entity::of(tenant).filter(Column::State.is_in(State::ACTIVE)).count(transaction).await?
            >= limits.workloads.into()
        {
            return Err(Code::QuotaExceeded
                .because(format!("this tenant has its quota of {} workloads that have not ended", limits.workloads)));
        }
        self.check_disk(transaction, tenant, limits, 0).await.map(|()| limits)
    }

    /// Wakes the reconciler for a row that has been committed.
    pub(crate) fn queued(&self, row: workload::Model) -> Result<Workload> {
        self.wanted.notify_one();
        self.view(row)
    }

    pub(crate) fn view(&self, row: workload::Model) -> Result<Workload> {
        let workload::Model {
            id, tenant_id, kind, name, spec, demand, state, progress, output_bytes, created_at, ..
        } = row;
        let (ending, started_at) = (progress.ending.as_ref(), progress.started_at);
        let wait = self.waits.lock().get(&id).cloned();
        let reason = match state {
            State::Queued | State::Starting => Some(wait.unwrap_or_else(|| "waiting for its turn".into())),
            State::Running => wait.filter(|wait| wait == UNKNOWN),
            _ => ending.map(|ending| ending.reason()),
        };
        Ok(Workload {
            id,
            tenant: self.tenants.name_of(tenant_id)?,
            kind,
            name,
            state,
            is_unknown: state == State::Running && reason.is_some(),
            reason,
            cause: ending.map(|ending| ending.cause),
            exit_code: ending.and_then(|ending| ending.exit_code),
            command: if kind == Kind::Job { spec.command } else { Vec::new() },
            setup: spec.setup,
            vm: spec.vm.map(|vm| vm.view(progress.run.and_then(|run| self.drivers.vms.address(run)))),
            priority: demand.priority,
            is_preemptible: demand.is_preemptible,
            nodes: demand.nodes,
            sweep: spec.sweep,
            attempts: progress.attempts,
            billed_seconds: progress.billed_seconds(row.billed_until),
            output_bytes: (output_bytes > 0).then_some(output_bytes.cast_unsigned()),
            created_at,
            started_at,
            ended_at: ending.map(|ending| ending.at),
        })
    }

    pub async fn workload(&self, tenant: TenantId, kind: Kind, name: &Name) -> Result<Workload> {
        self.view(find(self.database.read(), tenant, kind, name).await?)
    }

    /// Newest first.
    pub async fn list_workloads(&self, tenant: TenantId, kind: Kind, page: &PageRequest) -> Result<Page<Workload>> {
        self.page_of(workload::Entity::of(tenant).filter(Column::Kind.eq(kind)), page).await
    }

    /// Every tenant's that have not ended.
    pub async fn list_active(&self, _: &Operator, page: &PageRequest) -> Result<Page<Workload>> {
        self.page_of(workload::Entity::everywhere().filter(Column::State.is_in(State::ACTIVE)), page).await
    }

    async fn page_of(&self, rows: sea_orm::Select<workload::Entity>, page: &PageRequest) -> Result<Page<Workload>> {
        let page = page.at_most(WORKLOADS_PER_PAGE);
        let Page { items, next } =
            page.fetch::<WorkloadId, _>(self.database.read(), rows, Column::Id, Order::Desc).await?;
        Ok(Page { items: items.into_iter().map(|row| self.view(row)).collect::<Result<_>>()?, next })
    }

    /// Billing ends now. For one that has ended it does nothing.
    pub async fn stop_workload(&self, by: &Member, kind: Kind, name: &Name) -> Result<Workload> {
        self.ask_to_stop(by.actor(), find(self.database.read(), by.tenant(), kind, name).await?, Cause::Cancelled).await
    }

    pub async fn stop_any_workload(&self, by: &Operator, id: WorkloadId) -> Result<Workload> {
        let row = workload::Entity::everywhere().filter(Column::Id.eq(id)).one(self.database.read()).await?;
        let row = row.ok_or_else(|| Error::not_found("workload", id))?;
        self.ask_to_stop(by.actor(Some(row.tenant_id)), row, Cause::Operator).await
    }

    async fn ask_to_stop(&self, by: Actor, row: workload::Model, cause: Cause) -> Result<Workload> {
        let transaction = self.database.write().await?;
        if self.mark_stop(&transaction, row.tenant_id, row.id, cause).await? {
            self.tenants.audit(&transaction, by, "workload.stop", row.name.as_str(), row.kind.to_string()).await?;
        }
        transaction.commit().await?;
        self.queued(row)
    }

    /// Returns whether it had neither ended nor been told already.
    pub(crate) async fn mark_stop(
        &self,
        within: &Transaction,
        tenant: TenantId,
        id: WorkloadId,
        cause: Cause,
    ) -> Result<bool> {
        let update = workload::Entity::update_of(tenant).filter(Column::Id.eq(id));
        let update = update.filter(Column::Stop.is_null()).filter(Column::State.is_in(State::ACTIVE));
        let update = update.col_expr(Column::Stop, Expr::val(Stop { at: self.clock.now(), cause }));
        Ok(update.exec(within).await?.rows_affected > 0)
    }

    /// With its log, its output, and its home folder or its disk and snapshots.
    pub async fn delete_workload(&self, by: &Member, kind: Kind, name: &Name) -> Result<()> {
        let transaction = self.database.write().await?;
        self.tenants.lock_limits(&transaction, by.tenant()).await?;
        let id = find(&transaction, by.tenant(), kind, name).await?.id;
        self.delete_row(&transaction, by.tenant(), id, name).await?;
        self.tenants.audit(&transaction, by.actor(), "workload.delete", name.as_str(), kind.to_string()).await?;
        transaction.commit().await?;
        self.tidy_after(by.tenant(), id).await
    }

    pub(crate) async fn delete_row(
        &self,
        transaction: &Transaction,
        tenant: TenantId,
        id: WorkloadId,
        name: &Name,
    ) -> Result<()> {
        let ended = workload::Entity::delete_of(tenant)
            .filter(Column::Id.eq(id))
            .filter(Column::State.is_not_in(State::ACTIVE));
        if ended.exec(transaction).await?.rows_affected == 0 {
            return Err(Code::InUse.because(format!("{name} has not ended; stop it first")));
        }
        volumes::discard_those_of(transaction, id).await
    }

    pub(crate) async fn tidy_after(&self, tenant: TenantId, id: WorkloadId) -> Result<()> {
        self.wanted.notify_one();
        self.meter_storage(tenant).await;
        self.blobs.remove_all(&prefix(tenant, id)).await
    }

    /// A tar archive of what a job has written to `$ANSER_OUTPUT`.
    pub async fn output(&self, tenant: TenantId, name: &Name) -> Result<tokio::fs::File> {
        match find(self.database.read(), tenant, Kind::Job, name).await? {
            row if row.state.is_active() => Err(Code::InUse.because(format!("the job {name} has not ended"))),
            row if row.output_bytes == 0 => {
                Err(Code::NotFound.because(format!("the job {name} wrote nothing to $ANSER_OUTPUT")))
            }
            row => Ok(tokio::fs::File::open(self.blobs.fetch(&output_path(tenant, row.id)).await?).await?),
        }
    }

    pub(crate) fn folder_of(&self, tenant: TenantId, id: WorkloadId) -> PathBuf {
        self.blobs.local_folder(&prefix(tenant, id))
    }

    pub(crate) fn output_file(&self, tenant: TenantId, id: WorkloadId) -> PathBuf {
        self.blobs.local_folder(&output_path(tenant, id))
    }
}

pub(crate) fn tenant_prefix(tenant: TenantId) -> Path {
    format!("{ROOT}/{tenant}").into()
}

pub(crate) fn prefix(tenant: TenantId, id: WorkloadId) -> Path {
    tenant_prefix(tenant).join(id.to_string())
}

pub(crate) fn output_path(tenant: TenantId, id: WorkloadId) -> Path {
    prefix(tenant, id).join("output.tar")
}

pub(crate) fn name_or_new(name: Option<Name>, kind: impl std::fmt::Display) -> Result<Name> {
    name.map_or_else(|| format!("{kind}-{}", hex::encode(anser_base::secret::random::<5>())).parse(), Ok)
}

/// What a body names is not the route's resource.
pub(crate) fn as_invalid(error: Error) -> Error {
    if error.code == Code::NotFound { Code::InvalidRequest.because(error.message) } else { error }
}

fn named(tenant: TenantId, kind: Kind, name: &Name) -> sea_orm::Select<workload::Entity> {
    workload::Entity::of(tenant).filter(Column::Kind.eq(kind)).filter(Column::Name.eq(name.clone()))
}

pub(crate) async fn find(
    from: &impl ConnectionTrait,
    tenant: TenantId,
    kind: Kind,
    name: &Name,
) -> Result<workload::Model> {
    named(tenant, kind, name).one(from).await?.ok_or_else(|| Error::not_found(&kind.to_string(), name))
}

/// Refuses if a workload that may yet run `needs` something.
pub(crate) async fn check_unused(
    from: &impl ConnectionTrait,
    tenant: TenantId,
    what: &Name,
    needs: impl Fn(&Demand) -> bool,
) -> Result<()> {
    let may_run = status::Column::State.is_in(State::ACTIVE).or(status::Column::Kind.is_in(Kind::LASTING));
    let rows = status::Entity::of(tenant).filter(may_run).all(from).await?;
    let user = rows.into_iter().find(|row| needs(&row.demand));
    user.map_or(Ok(()), |user| Err(Code::InUse.because(format!("{what} is needed by the {} {}", user.kind, user.name))))
}
