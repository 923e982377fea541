//! Removing models' files that nothing needs, and all that a deleted tenant had.

use std::{collections::HashSet, time::Duration};

use anser_base::{Result, Scoped, TenantId, Time, Unscoped, VersionId};
use object_store::{ObjectStore, path::Path};
use sea_orm::QuerySelect;

use crate::{
    Serving,
    entity::{endpoint, model, version},
    upload::{self, ROOT},
};

/// No upload takes longer, so a folder of this age that has no row will never have one.
const LONGEST_UPLOAD: Duration = Duration::from_hours(48);

impl Serving {
    /// Removes what this gateway was receiving or deleting when it was killed.
    pub(crate) async fn remove_unfinished_uploads(&self) -> Result<()> {
        for folder in self.strays(&*self.blobs.store(), None).await? {
            self.blobs.evict(&folder).await?;
        }
        Ok(self.blobs.remove_partial_files().await?)
    }

    /// The same for the bucket, where other gateways may be at work.
    pub async fn sweep_bucket(&self) -> Result<()> {
        let Some(bucket) = self.blobs.bucket() else { return Ok(()) };
        for folder in self.strays(&**bucket, Some(self.clock.now() - LONGEST_UPLOAD)).await? {
            self.blobs.remove_all(&folder).await?;
        }
        Ok(())
    }

    /// Frees this gateway's disk of models that are in the bucket, and that it does not serve.
    pub async fn trim_cache(&self) -> Result<()> {
        for tenant in self.tenants_in(&*self.blobs.store()).await? {
            if let Ok(_changing) = self.pool(tenant).changing.try_lock() {
                let is_receiving = self.uploads.has_any(tenant);
                self.evict_unserved(tenant, self.clock.now() - LONGEST_UPLOAD * is_receiving.into()).await?;
            }
        }
        Ok(())
    }

    /// The caller holds the tenant's turn to change its endpoints.
    pub(crate) async fn evict_unserved(&self, tenant: TenantId, uploaded_before: Time) -> Result<()> {
        if self.blobs.bucket().is_none() {
            return Ok(());
        }
        let served: HashSet<_> = {
            let pool = self.pool(tenant);
            let routes = pool.routes.read();
            routes.values().flat_map(|routing| routing.routes()).map(|route| route.revision.version_id).collect()
        };
        for (id, folder) in versions_in(&*self.blobs.store(), tenant).await? {
            if !served.contains(&id) && id < VersionId::first_at(uploaded_before) {
                self.blobs.evict(&folder).await?;
            }
        }
        Ok(())
    }

    /// Removes a deleted tenant's endpoints, models and indexes.
    pub async fn empty(&self, tenant: TenantId) -> Result<()> {
        self.delete_all_indexes(tenant).await?;
        let pool = self.pool(tenant);
        let (_changing, transaction) = (pool.changing.lock().await, self.database.write_as_leader().await?);
        endpoint::Entity::delete_of(tenant).exec(&transaction).await?;
        version::Entity::delete_of(tenant).exec(&transaction).await?;
        model::Entity::delete_of(tenant).exec(&transaction).await?;
        transaction.commit().await?;
        pool.routes.write().clear();
        self.meter_storage(tenant).await;
        self.blobs.remove_all(&upload::tenant_prefix(tenant)).await
    }

    /// The folders of versions that have no row.
    async fn strays(&self, store: &dyn ObjectStore, uploaded_before: Option<Time>) -> Result<Vec<Path>> {
        let ids = version::Entity::everywhere().select_only().column(version::Column::Id);
        let known: HashSet<VersionId> = ids.into_tuple().all(self.database.read()).await?.into_iter().collect();
        let is_stray = |id| !known.contains(&id) && uploaded_before.is_none_or(|time| id < VersionId::first_at(time));
        let mut strays = Vec::new();
        for tenant in self.tenants_in(store).await? {
            strays.extend(versions_in(store, tenant).await?.filter_map(|(id, folder)| is_stray(id).then_some(folder)));
        }
        Ok(strays)
    }

    /// A tenant that this database does not know means that the database is the wrong one, and then its files are
    /// all that is left of its models.
    async fn tenants_in(&self, store: &dyn ObjectStore) -> Result<Vec<TenantId>> {
        let folders = store.list_with_delimiter(Some(&ROOT.into())).await?.common_prefixes;
        Ok(folders.iter().filter_map(|it| it.filename()?.parse().ok()).filter(|&id| self.tenants.exists(id)).collect())
    }
}

async fn versions_in(store: &dyn ObjectStore, tenant: TenantId) -> Result<impl Iterator<Item = (VersionId, Path)>> {
    let folders = store.list_with_delimiter(Some(&upload::tenant_prefix(tenant))).await?.common_prefixes;
    Ok(folders.into_iter().filter_map(|folder| Some((folder.filename()?.parse().ok()?, folder))))
}
