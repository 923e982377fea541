//! Disks that outlive a workload. The driver creates one at its first use.

use anser_base::{
    Code, Error, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Transaction, Unscoped, VolumeId, WorkloadId,
};
use anser_billing::Stored;
use anser_tenants::{Limits, Member};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DeriveValueType, IntoActiveModel, Order, PaginatorTrait,
    QueryFilter, QuerySelect,
    sea_query::{Expr, ExprTrait as _},
};
use strum::{Display, EnumString};

use crate::{
    Disk, Isolation, Provisioner,
    entity::{
        archive,
        volume::{self, Column},
        workload,
    },
    spec,
};

const MAX_VOLUMES: u64 = 1000;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "lowercase")]
#[sea_orm(value_type = "String")]
pub enum Purpose {
    Named,
    /// A workspace's home folder, a VM's disk, or an environment's packages.
    Attached,
    /// A copy of an environment that is not whole yet.
    Unfilled,
    /// Of a VM's disk.
    Snapshot,
    /// A snapshot that is not whole yet.
    Copying,
    /// Its row stays until the driver has removed it.
    Discarded,
}

#[derive(Debug)]
pub struct Volume {
    pub name: Name,
    pub size_bytes: u64,
    pub isolation: Isolation,
    pub created_at: Time,
}

impl From<volume::Model> for Volume {
    fn from(row: volume::Model) -> Self {
        Self {
            name: row.name,
            size_bytes: row.size_bytes.cast_unsigned(),
            isolation: row.isolation,
            created_at: row.created_at,
        }
    }
}

impl volume::Model {
    pub(crate) fn at(&self, path: &str, is_read_only: bool) -> Disk {
        Disk { id: self.id, size_bytes: self.size_bytes.cast_unsigned(), path: path.into(), is_read_only }
    }

    /// A host never reads what a guest has written, so a volume cannot pass between containers and VMs.
    pub(crate) fn check_isolation(&self, wanted: Isolation, what: &str, name: &Name) -> Result<()> {
        spec::require(self.isolation == wanted, || {
            format!("the {what} {name} is for the isolation {}; make one with the isolation {wanted}", self.isolation)
        })
    }
}

pub(crate) struct NewVolume {
    pub purpose: Purpose,
    pub name: Name,
    pub size_bytes: u64,
    pub isolation: Isolation,
    pub machine: Option<String>,
}

impl Provisioner {
    pub async fn create_volume(
        &self,
        by: &Member,
        name: Name,
        size: Option<u64>,
        isolation: Isolation,
    ) -> Result<Volume> {
        let (size, transaction) = (spec::disk_size("a volume", size)?, self.database.write().await?);
        let new = NewVolume { purpose: Purpose::Named, name, size_bytes: size, isolation, machine: None };
        let row = self.add_volume(&transaction, by.tenant(), new).await?;
        self.tenants
            .audit(&transaction, by.actor(), "volume.create", row.name.as_str(), format!("{size} bytes"))
            .await?;
        transaction.commit().await?;
        self.meter_storage(by.tenant()).await;
        Ok(row.into())
    }

    pub(crate) async fn attach_volume(
        &self,
        transaction: &Transaction,
        to: &workload::Model,
        size_bytes: u64,
    ) -> Result<volume::Model> {
        let (name, isolation) = (name_for(to.id)?, to.demand.resources.isolation);
        let new = NewVolume { purpose: Purpose::Attached, name, size_bytes, isolation, machine: None };
        self.add_volume(transaction, to.tenant_id, new).await
    }

    pub(crate) async fn add_volume(
        &self,
        transaction: &Transaction,
        tenant_id: TenantId,
        NewVolume { purpose, name, size_bytes: size, isolation, machine }: NewVolume,
    ) -> Result<volume::Model> {
        let limits = self.tenants.lock_limits(transaction, tenant_id).await?;
        if lookup(transaction, tenant_id, purpose, &name).await?.is_some() {
            return Err(Error::already_exists("volume", name));
        }
        if volume::Entity::of(tenant_id).count(transaction).await? >= MAX_VOLUMES {
            return Err(Code::QuotaExceeded.because(format!(
                "a tenant can have {MAX_VOLUMES} volumes, home folders, environments, disks and snapshots"
            )));
        }
        self.check_disk(transaction, tenant_id, limits, size).await?;
        let row = volume::Model {
            id: VolumeId::generate(),
            tenant_id,
            purpose,
            name,
            size_bytes: size.cast_signed(),
            isolation,
            machine,
            created_at: self.clock.now(),
        };
        Ok(row.into_active_model().insert(transaction).await?)
    }

    pub async fn volume(&self, tenant: TenantId, name: &Name) -> Result<Volume> {
        find(self.database.read(), tenant, name).await.map(Into::into)
    }

    pub async fn list_volumes(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Volume>> {
        let rows = volume::Entity::of(tenant).filter(Column::Purpose.eq(Purpose::Named));
        Ok(page.fetch::<Name, _>(self.database.read(), rows, Column::Name, Order::Asc).await?.map(Into::into))
    }

    pub async fn delete_volume(&self, by: &Member, name: &Name) -> Result<()> {
        let transaction = self.database.write().await?;
        self.tenants.lock_limits(&transaction, by.tenant()).await?;
        let row = find(&transaction, by.tenant(), name).await?;
        crate::workloads::check_unused(&transaction, by.tenant(), name, |demand| demand.volumes.contains(&row.id))
            .await?;
        discard(&transaction, &row).await?;
        self.tenants.audit(&transaction, by.actor(), "volume.delete", name.as_str(), String::new()).await?;
        transaction.commit().await?;
        self.wanted.notify_one();
        self.meter_storage(by.tenant()).await;
        Ok(())
    }

    /// A volume for VMs stays on the host that first uses it.
    pub(crate) async fn house(&self, row: &volume::Model, machine: &str) -> Result<()> {
        if row.isolation == Isolation::Container || row.machine.as_deref() == Some(machine) {
            return Ok(());
        }
        let update = volume::Entity::update_of(row.tenant_id).filter(Column::Id.eq(row.id));
        let update = update.filter(Column::Machine.is_null().or(Column::Machine.eq(machine)));
        let update = update.col_expr(Column::Machine, Expr::val(machine));
        let is_there = update.exec(self.database.write_directly()).await?.rows_affected > 0;
        is_there.then_some(()).ok_or_else(|| Code::InUse.because(format!("the volume {} is on another host", row.name)))
    }

    /// One that cannot go yet does not hold up the others.
    pub(crate) async fn remove_discarded_volumes(&self) -> Result<()> {
        let discarded = volume::Entity::everywhere().filter(Column::Purpose.eq(Purpose::Discarded));
        let mut outcome = Ok(());
        for row in discarded.all(self.database.read()).await? {
            match self.drivers.of(row.isolation).remove_volume(row.tenant_id, row.id, row.machine.as_deref()).await {
                Ok(()) => {
                    let delete = volume::Entity::delete_of(row.tenant_id).filter(Column::Id.eq(row.id));
                    delete.exec(self.database.write_directly()).await?;
                }
                // Its host is silent, or a guest is about to let go of it. The next pass tries again.
                Err(_) if row.isolation == Isolation::Vm => {}
                failure => outcome = failure,
            }
        }
        outcome
    }

    /// Whether any workload has a place on a machine, or any volume is there.
    pub async fn has_anything_on(&self, machine: &str) -> Result<bool> {
        let has_runs = self.holders.lock().all(None).iter().any(|holder| holder.placement.machine == machine);
        let rows = volume::Entity::everywhere().filter(Column::Machine.eq(machine));
        let rows = rows.filter(ColumnTrait::ne(&Column::Purpose, Purpose::Discarded));
        Ok(has_runs || rows.count(self.database.read()).await? > 0)
    }

    /// Those on a machine that has been given up cost nothing more. They stay, so that nobody takes an empty one for them.
    pub async fn write_off_volumes_on(&self, machine: &str) -> Result<()> {
        let lost = volume::Entity::update_everywhere().filter(Column::Machine.eq(machine));
        let lost =
            lost.col_expr(Column::SizeBytes, Expr::val(0_i64)).exec_with_returning(self.database.write_directly());
        for tenant in lost.await?.into_iter().map(|row| row.tenant_id).collect::<std::collections::BTreeSet<_>>() {
            self.meter_storage(tenant).await;
        }
        Ok(())
    }

    pub(crate) async fn check_disk(
        &self,
        from: &impl ConnectionTrait,
        tenant: TenantId,
        limits: Limits,
        more: u64,
    ) -> Result<()> {
        let (used, quota) = (disk_used(from, tenant).await?, limits.disk_bytes);
        let full = || {
            Code::QuotaExceeded
                .because(format!("this tenant has {used} of its {quota} bytes of disk; delete volumes or old jobs"))
        };
        (used.saturating_add(more) <= quota).then_some(()).ok_or_else(full)
    }

    /// A failure is in the log, and is made good by the next change.
    pub(crate) async fn meter_storage(&self, tenant: TenantId) {
        let _ = self
            .billing
            .set_stored(tenant, Stored::Workloads, async |transaction| disk_used(transaction, tenant).await)
            .await;
    }
}

async fn disk_used(from: &impl ConnectionTrait, tenant: TenantId) -> Result<u64> {
    async fn sum<E: Scoped>(from: &impl ConnectionTrait, rows: sea_orm::Select<E>, column: E::Column) -> Result<u64> {
        let sum = rows.select_only().expr(Expr::col(column).sum().cast_as("bigint")).into_tuple::<Option<i64>>();
        Ok(sum.one(from).await?.flatten().unwrap_or(0).cast_unsigned())
    }
    Ok(sum(
        from,
        volume::Entity::of(tenant).filter(ColumnTrait::ne(&Column::Purpose, Purpose::Discarded)),
        Column::SizeBytes,
    )
    .await?
        + sum(from, archive::Entity::of(tenant), archive::Column::SizeBytes).await?
        + sum(from, workload::Entity::of(tenant), workload::Column::KeptBytes).await?)
}

pub(crate) async fn lookup(
    from: &impl ConnectionTrait,
    tenant: TenantId,
    purpose: Purpose,
    name: &Name,
) -> Result<Option<volume::Model>> {
    Ok(volume::Entity::of(tenant)
        .filter(Column::Purpose.eq(purpose))
        .filter(Column::Name.eq(name.clone()))
        .one(from)
        .await?)
}

pub(crate) async fn find(from: &impl ConnectionTrait, tenant: TenantId, name: &Name) -> Result<volume::Model> {
    lookup(from, tenant, Purpose::Named, name).await?.ok_or_else(|| Error::not_found("volume", name))
}

/// What a volume is called that belongs to a workspace, a VM or an environment. The names of its copies start so.
pub(crate) fn name_for(owner: WorkloadId) -> Result<Name> {
    owner.to_string().parse()
}

/// The one that is called so.
pub(crate) async fn own(
    from: &impl ConnectionTrait,
    tenant: TenantId,
    owner: WorkloadId,
) -> Result<Option<volume::Model>> {
    lookup(from, tenant, Purpose::Attached, &name_for(owner)?).await
}

pub(crate) async fn relabel(
    to: &impl ConnectionTrait,
    row: &volume::Model,
    purpose: Purpose,
    name: Name,
) -> Result<()> {
    let update = volume::Entity::update_of(row.tenant_id).filter(Column::Id.eq(row.id));
    update.col_expr(Column::Purpose, Expr::val(purpose)).col_expr(Column::Name, Expr::val(name)).exec(to).await?;
    Ok(())
}

/// Its name is free at once.
pub(crate) async fn discard(within: &impl ConnectionTrait, row: &volume::Model) -> Result<()> {
    relabel(within, row, Purpose::Discarded, row.id.to_string().parse()?).await
}

/// In any tenant, as a shared environment has copies.
pub(crate) async fn attached_to(from: &impl ConnectionTrait, owner: WorkloadId) -> Result<Vec<volume::Model>> {
    let rows = volume::Entity::everywhere().filter(Column::Purpose.is_in([
        Purpose::Attached,
        Purpose::Unfilled,
        Purpose::Snapshot,
        Purpose::Copying,
    ]));
    Ok(rows.filter(Column::Name.starts_with(owner.to_string())).all(from).await?)
}

pub(crate) async fn discard_those_of(transaction: &Transaction, owner: WorkloadId) -> Result<()> {
    for row in attached_to(transaction, owner).await? {
        discard(transaction, &row).await?;
    }
    Ok(())
}
