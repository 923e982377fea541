//! Endpoints, in the database and in memory together.

mod deploy;
mod follow;
mod rollout;

use std::sync::Arc;

use anser_base::{Error, ModelId, Name, Page, PageRequest, Result, Scoped, TenantId, Time, VersionId};
use anser_tenants::Member;
pub use deploy::Deployment;
use foldhash::HashMap;
pub use rollout::Traffic;
use sea_orm::{ColumnTrait, ConnectionTrait, Order, QueryFilter, QuerySelect};

use crate::{
    Revision, Serving, Tuning,
    entity::{endpoint, model, version},
    link::Launcher,
    revision::{Blueprint, Source},
    routing::Routing,
};

pub struct Endpoint {
    pub stable: Arc<Revision>,
    pub candidate: Option<(Arc<Revision>, Traffic)>,
    /// The model and version that a rollback would return to.
    pub previous: Option<(Name, u32)>,
    pub created_at: Time,
}

impl Serving {
    fn new_revision(
        &self,
        row: &endpoint::Model,
        launcher: &Launcher,
        model: Name,
        version: &version::Model,
        tuning: Option<Tuning>,
    ) -> Result<Arc<Revision>> {
        let execution = tuning.as_ref().map_or_else(|| launcher.plain_execution(), |tuning| tuning.after.execution);
        let tried = version.signature.clone().zip(version.findings.clone());
        let (signature, trial_findings) =
            tried.ok_or_else(|| Error::internal("a deployed version has had no trial"))?;
        Ok(Revision::new(Blueprint {
            endpoint: row.id,
            name: row.name.clone(),
            model,
            version_id: version.id,
            version: version.number.cast_unsigned(),
            source: Source { execution, ..self.source(version) },
            signature: signature.0,
            options: row.options.clone(),
            deployed_at: row.deployed_at,
            resources: launcher.resources.clone(),
            trial_findings,
            tuning,
        }))
    }

    pub async fn endpoint(&self, tenant: TenantId, name: &Name) -> Result<Endpoint> {
        let rows = find(self.database.read(), tenant, name).await?.into_iter().collect();
        self.describe(tenant, rows).await?.pop().ok_or_else(|| Error::not_found("endpoint", name))
    }

    pub async fn list_endpoints(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Endpoint>> {
        let rows = endpoint::Entity::of(tenant);
        let Page { items, next } =
            page.fetch::<Name, _>(self.database.read(), rows, endpoint::Column::Name, Order::Asc).await?;
        Ok(Page { items: self.describe(tenant, items).await?, next })
    }

    /// Leaves out an endpoint that is being created or deleted at this moment.
    async fn describe(&self, tenant: TenantId, rows: Vec<endpoint::Model>) -> Result<Vec<Endpoint>> {
        use version::Column::{Id, ModelId as Owner, Number};

        let earlier =
            version::Entity::of(tenant).filter(Id.is_in(rows.iter().filter_map(|row| row.previous_version_id)));
        let earlier: Vec<(VersionId, ModelId, i32)> =
            earlier.select_only().columns([Id, Owner, Number]).into_tuple().all(self.database.read()).await?;
        let models =
            model::Entity::of(tenant).filter(model::Column::Id.is_in(earlier.iter().map(|&(_, model, _)| model)));
        let names: HashMap<_, _> =
            models.all(self.database.read()).await?.into_iter().map(|row| (row.id, row.name)).collect();
        let label = |(id, model, number): (_, _, i32)| Some((id, (names.get(&model)?.clone(), number.cast_unsigned())));
        let earlier: HashMap<_, _> = earlier.into_iter().filter_map(label).collect();

        let pool = self.pool(tenant);
        let describe = |row: endpoint::Model| {
            let routes = pool.routes.read();
            let Routing { stable, candidate, .. } = routes.get(&row.name)?;
            Some(Endpoint {
                stable: stable.glance(),
                candidate: candidate.as_ref().map(|(route, traffic)| (route.glance(), *traffic)),
                previous: row.previous_version_id.and_then(|id| earlier.get(&id)).cloned(),
                created_at: row.created_at,
            })
        };
        Ok(rows.into_iter().filter_map(describe).collect())
    }

    /// Requests that were accepted are still answered. The model stays.
    pub async fn delete_endpoint(&self, by: &Member, name: &Name) -> Result<()> {
        let pool = self.pool(by.tenant());
        let _changing = pool.changing.lock().await;
        let transaction = self.database.write_as_leader().await?;
        let doomed = endpoint::Entity::delete_of(by.tenant()).filter(endpoint::Column::Name.eq(name.clone()));
        if doomed.exec(&transaction).await?.rows_affected == 0 {
            return Err(Error::not_found("endpoint", name));
        }
        self.tenants.audit(&transaction, by.actor(), "endpoint.delete", name.as_str(), String::new()).await?;
        transaction.commit().await?;
        pool.routes.write().remove(name);
        self.tenants.mark_changed(by.tenant());
        Ok(())
    }
}

async fn find(database: &impl ConnectionTrait, tenant: TenantId, name: &Name) -> Result<Option<endpoint::Model>> {
    Ok(endpoint::Entity::of(tenant).filter(endpoint::Column::Name.eq(name.clone())).one(database).await?)
}

/// A version, with its model's name. Only a previous version can have been deleted.
async fn named_version(
    database: &impl ConnectionTrait,
    tenant: TenantId,
    id: VersionId,
) -> Result<(Name, version::Model)> {
    let gone =
        || anser_base::Code::InvalidRequest.because("the version that the endpoint served before has been deleted");
    let version =
        version::Entity::of(tenant).filter(version::Column::Id.eq(id)).one(database).await?.ok_or_else(gone)?;
    let model = model::Entity::of(tenant)
        .filter(model::Column::Id.eq(version.model_id))
        .one(database)
        .await?
        .ok_or_else(gone)?;
    Ok((model.name, version))
}
