//! An image, and Python packages that a job of the tenant's own has installed into a volume.
//!
//! A volume cannot cross tenants. So a shared environment is kept as an archive, from which each tenant gets a copy.

use std::{collections::BTreeMap, sync::Arc};

use anser_base::{
    Code, Error, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Transaction, Unscoped, WorkloadId,
};
use anser_keeper::Request;
use anser_tenants::{Member, Operator};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, Condition, ConnectionTrait, IntoActiveModel, Order, PaginatorTrait, QueryFilter,
    sea_query::Expr,
};

use crate::{
    Isolation, Kind, Provisioner, Resources, Setup, State, archives,
    entity::{
        environment::{self, Column},
        status, volume,
    },
    keeper_error,
    spec::{self, Demand, Spec},
    volumes::{self, NewVolume, Purpose},
    workloads,
};

pub(crate) const FOLDER: &str = "/anser/env";
const MAX_ENVIRONMENTS: u64 = 1000;
const DEFAULT_BYTES: u64 = 20 << 30;
const BUILD_SECONDS: u64 = 2 * 3600;
/// A copy's room for its file system's own needs, beyond half as much again as the archive.
const SPARE_BYTES: u64 = 64 << 20;

pub struct NewEnvironment {
    pub name: Name,
    pub image: Option<String>,
    pub image_secret: Option<Name>,
    pub requirements: Option<String>,
    pub variables: BTreeMap<String, String>,
    pub secrets: BTreeMap<String, Name>,
    pub size_bytes: Option<u64>,
    pub isolation: Isolation,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Readiness {
    Building,
    Ready,
    Failed(String),
}

#[derive(Debug)]
pub struct Environment {
    pub name: Name,
    pub image: Option<String>,
    pub readiness: Readiness,
    pub is_shared: bool,
    pub created_at: Time,
}

impl Provisioner {
    pub async fn create_environment(&self, by: &Member, new: NewEnvironment) -> Result<Environment> {
        let NewEnvironment { name, image, image_secret, requirements, mut variables, secrets, size_bytes, isolation } =
            new;
        spec::check_image(image.as_deref())?;
        let size = spec::disk_size("an environment", size_bytes.or(Some(DEFAULT_BYTES)))?;
        // The packages are for this base, even if the server's default changes.
        let (tenant_id, image) = (by.tenant(), image.or_else(|| self.settings.default_image.clone()));
        let build = requirements.map(|requirements| {
            variables.insert("REQUIREMENTS".into(), requirements);
            let (image, image_secret) = (image.clone(), image_secret.clone());
            let resources = Resources { isolation, ..Resources::default() };
            let setup = Setup {
                resources,
                variables,
                secrets,
                image,
                image_secret,
                scratch_bytes: Some(size),
                ..Setup::default()
            };
            let spec = Spec::of_command(["sh", "-c", include_str!("build.sh")], setup);
            self.draft(
                Kind::Build,
                name.clone(),
                spec,
                Demand { time_limit_seconds: Some(BUILD_SECONDS), ..Demand::default() },
            )
        });
        let build = build.transpose()?;
        let create = async |transaction: &Transaction| {
            self.tenants.lock_limits(transaction, tenant_id).await?;
            if environment::Entity::of(tenant_id).filter(Column::Name.eq(name.clone())).count(transaction).await? > 0 {
                return Err(Error::already_exists("environment", name));
            }
            if environment::Entity::of(tenant_id).count(transaction).await? >= MAX_ENVIRONMENTS {
                return Err(Code::QuotaExceeded.because(format!("a tenant can have {MAX_ENVIRONMENTS} environments")));
            }
            let (id, mut volume_id) = (build.as_ref().map_or_else(WorkloadId::generate, |build| build.id), None);
            if let Some(build) = build {
                let build = self.admit(transaction, by, build).await?;
                volume_id = Some(self.attach_volume(transaction, &build, size).await?.id);
            }
            self.tenants
                .audit(transaction, by.actor(), "environment.create", name.as_str(), image.clone().unwrap_or_default())
                .await?;
            let row = environment::Model {
                id,
                tenant_id,
                name,
                image,
                image_secret,
                volume_id,
                is_shared: false,
                created_at: self.clock.now(),
            };
            Ok(row.into_active_model().insert(transaction).await?)
        };
        let row = self.billing.if_funded(tenant_id, create).await?;
        self.wanted.notify_one();
        self.meter_storage(tenant_id).await;
        self.describe(row).await
    }

    async fn describe(&self, row: environment::Model) -> Result<Environment> {
        let readiness = self.readiness(row.id).await?;
        Ok(Environment {
            name: row.name,
            image: row.image,
            readiness,
            is_shared: row.is_shared,
            created_at: row.created_at,
        })
    }

    pub(crate) async fn readiness(&self, id: WorkloadId) -> Result<Readiness> {
        Ok(match status::Entity::everywhere().filter(status::Column::Id.eq(id)).one(self.database.read()).await? {
            Some(build) if build.state.is_active() => Readiness::Building,
            Some(build) if build.state != State::Succeeded => {
                let reason = build.progress.ending.map(|ending| ending.reason()).unwrap_or_default();
                Readiness::Failed(format!("the build of {} has failed: {reason}", build.name))
            }
            _ => Readiness::Ready,
        })
    }

    pub async fn environment(&self, tenant: TenantId, name: &Name) -> Result<Environment> {
        self.describe(find(self.database.read(), tenant, name).await?).await
    }

    /// The tenant's own and the shared ones, oldest first.
    pub async fn list_environments(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Environment>> {
        let Page { items, next } =
            page.fetch::<WorkloadId, _>(self.database.read(), usable_by(tenant), Column::Id, Order::Asc).await?;
        let mut described = Vec::new();
        for row in items {
            described.push(self.describe(row).await?);
        }
        Ok(Page { items: described, next })
    }

    pub async fn delete_environment(&self, by: &Member, name: &Name) -> Result<()> {
        let transaction = self.database.write().await?;
        self.tenants.lock_limits(&transaction, by.tenant()).await?;
        let row = find(&transaction, by.tenant(), name).await?;
        if row.is_shared {
            return Err(Code::InUse.because(format!("the operator shares {name} with all tenants")));
        }
        workloads::check_unused(&transaction, by.tenant(), name, |demand| demand.environment == Some(row.id)).await?;
        if row.volume_id.is_some() {
            self.delete_row(&transaction, by.tenant(), row.id, name).await?;
        }
        environment::Entity::delete_of(by.tenant()).filter(Column::Id.eq(row.id)).exec(&transaction).await?;
        self.tenants.audit(&transaction, by.actor(), "environment.delete", name.as_str(), String::new()).await?;
        transaction.commit().await?;
        self.tidy_after(by.tenant(), row.id).await
    }

    /// Unsharing takes the other tenants' copies away.
    pub async fn share_environment(
        self: &Arc<Self>,
        by: &Operator,
        tenant: &Name,
        name: &Name,
        is_shared: bool,
    ) -> Result<Environment> {
        let (tenant, reader) = (self.tenants.tenant(by, tenant).await?.id, self.database.read());
        let row = environment::Entity::of(tenant).filter(Column::Name.eq(name.clone())).one(reader).await?;
        let row = row.ok_or_else(|| Error::not_found("environment", name))?;
        let mut copies = volumes::attached_to(reader, row.id).await?;
        copies.retain(|copy| copy.tenant_id != tenant);
        if is_shared && !row.is_shared {
            if self.readiness(row.id).await? != Readiness::Ready {
                return Err(Code::InUse.because(format!("{name} has not been built")));
            }
            let shared = environment::Entity::everywhere().filter(Column::IsShared.eq(true));
            if shared.filter(Column::Name.eq(name.clone())).count(reader).await? > 0 {
                return Err(Error::already_exists("shared environment", name));
            }
            if let Some(packages) = row.packages(reader).await? {
                self.export_packages(&row, &packages).await?;
            }
        }
        let transaction = self.database.write().await?;
        environment::Entity::update_of(tenant)
            .filter(Column::Id.eq(row.id))
            .col_expr(Column::IsShared, Expr::val(is_shared))
            .exec(&transaction)
            .await?;
        for copy in copies.iter().filter(|_| !is_shared) {
            volumes::discard(&transaction, copy).await?;
        }
        let action = if is_shared { "environment.share" } else { "environment.unshare" };
        self.tenants.audit(&transaction, by.actor(Some(tenant)), action, name.as_str(), String::new()).await?;
        transaction.commit().await?;
        for copy in copies {
            self.meter_storage(copy.tenant_id).await;
        }
        self.describe(environment::Model { is_shared, ..row }).await
    }

    async fn export_packages(self: &Arc<Self>, row: &environment::Model, packages: &volume::Model) -> Result<()> {
        let files = self.read_volume(packages, String::new()).await?;
        let archive = self.receive(files, 2 * packages.size_bytes.cast_unsigned()).await?;
        archive.keep_as(self.output_file(row.tenant_id, row.id)).await
    }

    /// The environment, and the volume in which this tenant has its packages within reach of `machine`.
    pub(crate) async fn prepare_environment(
        self: &Arc<Self>,
        tenant: TenantId,
        id: WorkloadId,
        machine: &str,
    ) -> Result<(environment::Model, Option<volume::Model>)> {
        let reader = self.database.read();
        let row = usable_by(tenant).filter(Column::Id.eq(id)).one(reader).await?;
        let row = row.ok_or_else(|| Code::NotFound.because("its environment is gone"))?;
        let Some(original) = row.packages(reader).await? else { return Ok((row, None)) };
        let machine = (original.isolation == Isolation::Vm).then(|| machine.to_owned());
        if (tenant, &machine) == (original.tenant_id, &original.machine) {
            return Ok((row, Some(original)));
        }
        let name: Name =
            machine.as_ref().map_or_else(|| id.to_string(), |machine| format!("{id}.{machine}")).parse()?;
        let whole = async || volumes::lookup(reader, tenant, Purpose::Attached, &name).await;
        if whole().await?.is_none() {
            let _alone = self.copying.lock().await;
            if whole().await?.is_none() {
                self.copy_packages(&row, &original, tenant, name.clone(), machine).await?;
            }
        }
        Ok((row, whole().await?))
    }

    async fn copy_packages(
        self: &Arc<Self>,
        row: &environment::Model,
        original: &volume::Model,
        tenant: TenantId,
        name: Name,
        machine: Option<String>,
    ) -> Result<()> {
        let archive = self.output_file(row.tenant_id, row.id);
        if !archive.exists() {
            self.export_packages(row, original).await?;
        }
        let (size_bytes, transaction) =
            (tokio::fs::metadata(&archive).await?.len() * 3 / 2 + SPARE_BYTES, self.database.write().await?);
        let new = NewVolume {
            purpose: Purpose::Unfilled,
            name: name.clone(),
            size_bytes,
            isolation: original.isolation,
            machine,
        };
        let copy = match volumes::lookup(&transaction, tenant, Purpose::Unfilled, &name).await? {
            Some(begun) => begun,
            None => self.add_volume(&transaction, tenant, new).await?,
        };
        transaction.commit().await?;
        self.meter_storage(tenant).await;
        let (_errand, mut channel) = self.send_on_errand(&copy, Request::Put(String::new())).await?;
        channel.send_stream(archives::read(archive).await?).await.map_err(keeper_error)?;
        volumes::relabel(self.database.write_directly(), &copy, Purpose::Attached, name).await
    }
}

impl environment::Model {
    /// The volume that its build has filled, unless it has nothing to build.
    pub(crate) async fn packages(&self, from: &impl ConnectionTrait) -> Result<Option<volume::Model>> {
        volumes::own(from, self.tenant_id, self.id).await
    }
}

fn usable_by(tenant: TenantId) -> sea_orm::Select<environment::Entity> {
    environment::Entity::everywhere()
        .filter(Condition::any().add(Column::TenantId.eq(tenant)).add(Column::IsShared.eq(true)))
}

/// The tenant's own comes before a shared one.
pub(crate) async fn find(from: &impl ConnectionTrait, tenant: TenantId, name: &Name) -> Result<environment::Model> {
    let rows = usable_by(tenant).filter(Column::Name.eq(name.clone())).all(from).await?;
    rows.into_iter().max_by_key(|row| row.tenant_id == tenant).ok_or_else(|| Error::not_found("environment", name))
}
