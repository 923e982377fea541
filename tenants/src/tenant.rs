use std::sync::Arc;

use anser_base::{Code, Error, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Transaction, Unscoped};
use sea_orm::{ActiveModelTrait, ColumnTrait, ConnectionTrait, IntoActiveModel, Order, QueryFilter, QuerySelect};

use crate::{Actor, Change, Limits, NewKey, Operator, Role, Secret, Tenants, directory::LiveTenant, entity::tenant};

#[derive(Debug, Clone)]
pub struct Tenant {
    pub id: TenantId,
    pub name: Name,
    pub suspended: bool,
    pub limits: Limits,
    pub created_at: Time,
    pub deleted_at: Option<Time>,
}

/// What the operator can change about a tenant.
pub struct TenantUpdate<F> {
    pub suspended: Option<bool>,
    /// Makes the new limits from the current ones.
    pub limits: F,
}

impl From<tenant::Model> for Tenant {
    fn from(tenant::Model { id, name, suspended, limits, created_at, deleted_at, .. }: tenant::Model) -> Self {
        Self { id, name, suspended, limits, created_at, deleted_at }
    }
}

impl Tenant {
    pub fn check_not_deleted(&self) -> Result<()> {
        let deleted = |_| Err(Code::InvalidRequest.because(format!("the tenant '{}' has been deleted", self.name)));
        self.deleted_at.map_or(Ok(()), deleted)
    }
}

impl Change<'_> {
    /// Creates a tenant and its first key, an owner's.
    pub async fn create_tenant(&self, by: &Operator, name: Name, limits: Limits) -> Result<(Tenant, Secret)> {
        let tenant = self.add_tenant(|id| by.actor(Some(id)), name, limits).await?;
        let key = NewKey { name: Name::fixed("owner"), role: Role::Owner, scopes: None, expires_at: None };
        let (_, secret) = self.create_key(tenant.id, by.actor(Some(tenant.id)), key).await?;
        Ok((tenant, secret))
    }

    pub(crate) async fn add_tenant(
        &self,
        by: impl FnOnce(TenantId) -> Actor,
        name: Name,
        limits: Limits,
    ) -> Result<Tenant> {
        if find(&self.transaction, &name).await?.is_some() {
            return Err(Error::already_exists("tenant", name).at("name"));
        }
        let (id, created_at) = (TenantId::generate(), self.tenants.clock.now());
        let row = tenant::Model {
            id,
            name,
            suspended: false,
            in_arrears: false,
            limits,
            created_at,
            deleted_at: None,
            is_emptied: false,
            revision: self.revision,
        };
        let row = row.into_active_model().insert(&self.transaction).await?;
        self.tenants.audit(&self.transaction, by(id), "tenant.create", row.name.as_str(), String::new()).await?;
        Ok(row.into())
    }

    pub async fn update_tenant(
        &self,
        by: &Operator,
        name: &Name,
        update: TenantUpdate<impl FnOnce(Limits) -> Result<Limits>>,
    ) -> Result<Tenant> {
        let old = find(&self.transaction, name).await?.ok_or_else(|| Error::not_found("tenant", name))?;
        Tenant::from(old.clone()).check_not_deleted()?;
        let (suspended, limits) = (update.suspended.unwrap_or(old.suspended), (update.limits)(old.limits)?);
        let audit = |action, detail| {
            self.tenants.audit(&self.transaction, by.actor(Some(old.id)), action, name.as_str(), detail)
        };
        if suspended != old.suspended {
            audit(if suspended { "tenant.suspend" } else { "tenant.resume" }, String::new()).await?;
        }
        if limits != old.limits {
            audit("tenant.set_limits", serde_json::to_string(&limits).map_err(Error::internal)?).await?;
        }
        let new = tenant::Model { suspended, limits, revision: self.revision, ..old.clone() };
        Ok(new.into_active_model().reset_all().update(&self.transaction).await?.into())
    }

    /// For a tenant whose plan has changed.
    pub async fn change_limits(&self, id: TenantId, change: impl FnOnce(Limits) -> Limits) -> Result<()> {
        self.rewrite(id, |old| tenant::Model { limits: change(old.limits), ..old }).await.map(drop)
    }

    pub(crate) async fn rewrite(
        &self,
        id: TenantId,
        change: impl FnOnce(tenant::Model) -> tenant::Model,
    ) -> Result<tenant::Model> {
        let old = tenant::Entity::of(id).one(&self.transaction).await?.ok_or_else(|| Error::not_found("tenant", id))?;
        let new = tenant::Model { revision: self.revision, ..change(old) };
        Ok(new.into_active_model().reset_all().update(&self.transaction).await?)
    }
}

impl Tenants {
    pub fn name_of(&self, id: TenantId) -> Result<Name> {
        self.live(id).map(|tenant| tenant.name.clone())
    }

    pub fn limits_of(&self, id: TenantId) -> Result<Limits> {
        self.live(id).map(|tenant| tenant.standing.read().limits)
    }

    pub fn check_not_suspended(&self, id: TenantId) -> Result<()> {
        self.live(id)?.standing.read().check()
    }

    /// Suspends a tenant for not paying, or ends that. The operator's own suspension is apart from it.
    pub async fn set_in_arrears(&self, id: TenantId, in_arrears: bool) -> Result<()> {
        if self.live(id).is_ok_and(|tenant| tenant.standing.read().in_arrears == in_arrears) {
            return Ok(());
        }
        let change = self.change().await?;
        let name = change.rewrite(id, |old| tenant::Model { in_arrears, ..old }).await?.name;
        let (action, why) = if in_arrears { ("tenant.suspend", "overdue") } else { ("tenant.resume", "paid") };
        let billing = Operator::within("billing");
        self.audit(&change.transaction, billing.actor(Some(id)), action, name.as_str(), why.into()).await?;
        change.commit().await
    }

    pub(crate) fn live(&self, id: TenantId) -> Result<Arc<LiveTenant>> {
        self.directory.entries.read().tenants.get(&id).cloned().ok_or_else(|| Error::not_found("tenant", id))
    }

    pub fn exists(&self, id: TenantId) -> bool {
        self.directory.entries.read().tenants.contains_key(&id)
    }

    pub async fn tenant(&self, _: &Operator, name: &Name) -> Result<Tenant> {
        find(self.database.read(), name).await?.map(Into::into).ok_or_else(|| Error::not_found("tenant", name))
    }

    pub async fn list_tenants(&self, _: &Operator, page: &PageRequest) -> Result<Page<Tenant>> {
        let rows = tenant::Entity::everywhere();
        Ok(page.fetch::<Name, _>(self.database.read(), rows, tenant::Column::Name, Order::Asc).await?.map(Into::into))
    }

    /// Reads a tenant's limits and locks them, so that no other transaction can use up the same quota.
    pub async fn lock_limits(&self, transaction: &Transaction, tenant: TenantId) -> Result<Limits> {
        let row = tenant::Entity::of(tenant).lock_exclusive().one(transaction).await?;
        row.map(|row| row.limits).ok_or_else(|| Error::not_found("tenant", tenant))
    }
}

async fn find(database: &impl ConnectionTrait, name: &Name) -> Result<Option<tenant::Model>> {
    Ok(tenant::Entity::everywhere().filter(tenant::Column::Name.eq(name.clone())).one(database).await?)
}
