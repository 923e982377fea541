//! Listing and deleting what has been uploaded.

use anser_base::{Code, Error, ModelId, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Unscoped, VersionId};
use anser_tenants::Member;
use anser_tensor::Signature;
use foldhash::HashMap;
use sea_orm::{
    ColumnTrait, ConnectionTrait, FromJsonQueryResult, Order, QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select,
    sea_query::{Expr, ExprTrait},
};
use serde::{Deserialize, Serialize};

use crate::{
    Engine, Program, Serving,
    entity::{endpoint, model, version},
    upload,
};

/// A version's list of files can take up a megabyte.
const VERSIONS_PER_PAGE: u64 = 50;

#[derive(Debug)]
pub struct Model {
    pub name: Name,
    pub latest_version: u32,
    pub version_count: u32,
    pub size_bytes: u64,
    pub created_at: Time,
}

#[derive(Debug)]
pub struct Version {
    pub model: Name,
    pub number: u32,
    pub engine: Engine,
    pub main_file: String,
    pub program: Option<Program>,
    pub files: Vec<ModelFile>,
    pub size_bytes: u64,
    pub signature: Option<Signature>,
    pub lineage: Option<anser_provisioner::Lineage>,
    pub created_at: Time,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct ModelFile {
    pub path: String,
    pub size_bytes: u64,
    pub sha256: String,
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Files(pub Vec<ModelFile>);

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct StoredSignature(pub Signature);

impl Version {
    pub(crate) fn new(model: &Name, row: version::Model) -> Self {
        Self {
            model: model.clone(),
            number: row.number.cast_unsigned(),
            engine: row.program.as_ref().map_or_else(|| Engine::of_plain(row.main_file.as_ref()), |it| it.engine),
            main_file: row.main_file,
            program: row.program,
            files: row.files.0,
            size_bytes: row.size_bytes.cast_unsigned(),
            signature: row.signature.map(|stored| stored.0),
            lineage: row.lineage,
            created_at: row.created_at,
        }
    }
}

impl Serving {
    pub async fn list_models(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Model>> {
        let rows = page.fetch::<Name, _>(self.database.read(), with_versions(tenant), model::Column::Name, Order::Asc);
        let Page { items, next } = rows.await?;
        Ok(Page { items: self.summarise(tenant, items).await?, next })
    }

    pub async fn model(&self, tenant: TenantId, name: &Name) -> Result<Model> {
        let row = find_model(self.database.read(), tenant, name).await?;
        self.summarise(tenant, vec![row]).await?.pop().ok_or_else(|| Error::not_found("model", name))
    }

    async fn summarise(&self, tenant: TenantId, models: Vec<model::Model>) -> Result<Vec<Model>> {
        let totals: Vec<(ModelId, i32, i64, i64)> = version::Entity::of(tenant)
            .filter(version::Column::ModelId.is_in(models.iter().map(|model| model.id)))
            .select_only()
            .column(version::Column::ModelId)
            .expr(Expr::col(version::Column::Number).max())
            .expr(Expr::col(version::Column::Id).count())
            .expr(Expr::col(version::Column::SizeBytes).sum().cast_as("bigint"))
            .group_by(version::Column::ModelId)
            .into_tuple()
            .all(self.database.read())
            .await?;
        let totals: HashMap<_, _> =
            totals.into_iter().map(|(id, latest, count, size)| (id, (latest, count, size))).collect();
        let summary = |model::Model { id, name, created_at, .. }| {
            let &(latest, count, size) = totals.get(&id)?;
            let (latest_version, size_bytes) = (latest.cast_unsigned(), size.cast_unsigned());
            Some(Model { name, latest_version, version_count: count as u32, size_bytes, created_at })
        };
        Ok(models.into_iter().filter_map(summary).collect())
    }

    /// Newest first.
    pub async fn list_versions(&self, tenant: TenantId, name: &Name, page: &PageRequest) -> Result<Page<Version>> {
        let rows = versions_of(&find_model(self.database.read(), tenant, name).await?);
        let page = page.at_most(VERSIONS_PER_PAGE);
        let rows = page.fetch::<i32, _>(self.database.read(), rows, version::Column::Number, Order::Desc).await?;
        Ok(rows.map(|row| Version::new(name, row)))
    }

    pub async fn version(&self, tenant: TenantId, name: &Name, number: u32) -> Result<Version> {
        Ok(Version::new(name, find_version(self.database.read(), tenant, name, Some(number)).await?))
    }

    /// Where each of a version's files is on this machine, in their order.
    pub async fn files_of(&self, tenant: TenantId, name: &Name, number: u32) -> Result<Vec<std::path::PathBuf>> {
        self.fetch_files(&find_version(self.database.read(), tenant, name, Some(number)).await?).await
    }

    /// Deletes one version, or with no `number` all of them, unless an endpoint serves one.
    pub async fn delete_versions(&self, by: &Member, name: &Name, number: Option<u32>) -> Result<()> {
        let (tenant, pool) = (by.tenant(), self.pool(by.tenant()));
        let _changing = pool.changing.lock().await;
        let transaction = self.database.write_as_leader().await?;
        let model = find_model(&transaction, tenant, name).await?;
        let doomed = numbered(versions_of(&model), number).select_only().column(version::Column::Id);
        let ids: Vec<VersionId> = doomed.clone().into_tuple().all(&transaction).await?;
        if ids.is_empty() {
            return Err(no_version(name, number));
        }
        let [stable, candidate] = [endpoint::Column::VersionId, endpoint::Column::CandidateVersionId]
            .map(|column| column.in_subquery(doomed.as_query().clone()));
        let serving = endpoint::Entity::of(tenant).filter(stable.or(candidate));
        if let Some(endpoint) = serving.one(&transaction).await? {
            return Err(
                Code::InUse.because(format!("the endpoint '{}' serves it; delete or change that first", endpoint.name))
            );
        }
        version::Entity::delete_of(tenant)
            .filter(version::Column::Id.in_subquery(doomed.into_query()))
            .exec(&transaction)
            .await?;
        let detail = number.map_or_else(|| "all versions".into(), |number| format!("version {number}"));
        self.tenants.audit(&transaction, by.actor(), "model.delete", name.as_str(), detail).await?;
        transaction.commit().await?;
        ids.into_iter().for_each(|id| upload::remove_files(&self.blobs, tenant, id));
        self.meter_storage(tenant).await;
        Ok(())
    }

    /// Tells billing what a tenant stores. A failure is in the log, and is made good by the next change or review.
    pub(crate) async fn meter_storage(&self, tenant: TenantId) {
        let stored = async |transaction: &anser_base::Transaction| {
            let sum = version::Entity::of(tenant)
                .select_only()
                .expr(Expr::col(version::Column::SizeBytes).sum().cast_as("bigint"));
            Ok(sum.into_tuple::<Option<i64>>().one(transaction).await?.flatten().unwrap_or(0).cast_unsigned())
        };
        let _ = self.billing.set_stored(tenant, anser_billing::Stored::Models, stored).await;
    }

    /// Makes good any failure to tell billing of a change.
    pub async fn meter_all_storage(&self) -> Result<()> {
        let owners = model::Entity::everywhere().select_only().column(model::Column::TenantId).distinct();
        for tenant in owners.into_tuple().all(self.database.read()).await? {
            self.meter_storage(tenant).await;
        }
        self.meter_all_indexes().await
    }
}

/// A model with no versions is hidden. Its row stays, so that its numbers are not used again.
fn with_versions(tenant: TenantId) -> Select<model::Entity> {
    let owners = version::Entity::of(tenant).select_only().column(version::Column::ModelId);
    model::Entity::of(tenant).filter(model::Column::Id.in_subquery(owners.into_query()))
}

fn versions_of(model: &model::Model) -> Select<version::Entity> {
    version::Entity::of(model.tenant_id).filter(version::Column::ModelId.eq(model.id))
}

async fn find_model(database: &impl ConnectionTrait, tenant: TenantId, name: &Name) -> Result<model::Model> {
    let row = with_versions(tenant).filter(model::Column::Name.eq(name.clone())).one(database).await?;
    row.ok_or_else(|| Error::not_found("model", name))
}

/// With no `number`, the latest.
pub(crate) async fn find_version(
    database: &impl ConnectionTrait,
    tenant: TenantId,
    name: &Name,
    number: Option<u32>,
) -> Result<version::Model> {
    let rows = versions_of(&find_model(database, tenant, name).await?).order_by_desc(version::Column::Number);
    numbered(rows, number).one(database).await?.ok_or_else(|| no_version(name, number))
}

fn numbered(rows: Select<version::Entity>, number: Option<u32>) -> Select<version::Entity> {
    rows.apply_if(number, |rows, number| rows.filter(version::Column::Number.eq(i64::from(number))))
}

fn no_version(model: &Name, number: Option<u32>) -> Error {
    Code::NotFound.because(format!("the model '{model}' has no version {}", number.unwrap_or_default()))
}
