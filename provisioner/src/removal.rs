//! Removing old logs, and all that a deleted tenant had.

use anser_base::{Code, Result, Scoped, TenantId, Time, Unscoped, WorkloadId};
use sea_orm::{
    ColumnTrait, PaginatorTrait, QueryFilter, QuerySelect,
    sea_query::{Expr, ExprTrait},
};

use crate::{
    Provisioner, State, archives,
    entity::{
        archive, environment, secret, sweep, volume,
        workload::{self, Column},
    },
    logs, volumes, workloads,
};

impl Provisioner {
    /// Those of workloads that have not run since `time`. Their outputs stay.
    pub async fn forget_logs_before(&self, time: Time) -> Result<()> {
        let is_old = Column::State.is_not_in(State::ACTIVE).and(Column::CreatedAt.lt(time));
        let is_old = is_old.and(Column::BilledUntil.lt(time.timestamp()));
        let rows = workload::Entity::everywhere().filter(is_old.clone());
        let rows = rows.filter(Expr::col(Column::KeptBytes).gt(Expr::col(Column::OutputBytes)));
        let rows = rows.select_only().columns([Column::TenantId, Column::Id]).into_tuple::<(TenantId, WorkloadId)>();
        let mut tenants = std::collections::BTreeSet::new();
        for (tenant, id) in rows.all(self.database.read()).await? {
            // The row stays locked meanwhile, so it cannot be started again before its log has gone.
            let transaction = self.database.write_as_leader().await?;
            let update = workload::Entity::update_of(tenant).filter(Column::Id.eq(id)).filter(is_old.clone());
            let update = update.col_expr(Column::KeptBytes, Expr::col(Column::OutputBytes));
            if update.exec(&transaction).await?.rows_affected > 0 {
                self.blobs.remove_all(&logs::path(tenant, id)).await?;
                tenants.insert(tenant);
            }
            transaction.commit().await?;
        }
        for tenant in tenants {
            self.meter_storage(tenant).await;
        }
        Ok(())
    }

    /// Other tenants may be using an environment of one that is to be deleted.
    pub async fn check_shares_nothing(&self, tenant: TenantId) -> Result<()> {
        let shared = environment::Entity::of(tenant).filter(environment::Column::IsShared.eq(true));
        let refusal =
            |row: environment::Model| Code::InUse.because(format!("unshare its environment {} first", row.name));
        shared.one(self.database.read()).await?.map(refusal).map_or(Ok(()), Err)
    }

    /// Returns whether nothing is left. The reconciler has to stop its workloads and remove its volumes meanwhile.
    pub async fn empty(&self, tenant: TenantId) -> Result<bool> {
        let reader = self.database.read();
        if workload::Entity::of(tenant).filter(Column::State.is_in(State::ACTIVE)).count(reader).await? > 0 {
            return Ok(false);
        }
        for row in archive::Entity::of(tenant).all(reader).await? {
            self.blobs.remove_all(&archives::path(row.id)).await?;
        }
        self.blobs.remove_all(&workloads::tenant_prefix(tenant)).await?;

        let transaction = self.database.write_as_leader().await?;
        let volumes = volume::Entity::of(tenant).all(&transaction).await?;
        for row in &volumes {
            volumes::discard(&transaction, row).await?;
        }
        sweep::Entity::delete_of(tenant).exec(&transaction).await?;
        environment::Entity::delete_of(tenant).exec(&transaction).await?;
        workload::Entity::delete_of(tenant).exec(&transaction).await?;
        archive::Entity::delete_of(tenant).exec(&transaction).await?;
        secret::Entity::delete_of(tenant).exec(&transaction).await?;
        transaction.commit().await?;
        self.wanted.notify_one();
        if !volumes.is_empty() {
            return Ok(false);
        }
        self.meter_storage(tenant).await;
        self.drivers.containers.remove_tenant(tenant).await.map(|()| true)
    }
}
