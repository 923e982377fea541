use std::collections::HashMap;

use anser_base::{Code, Error, KeyId, Name, Page, PageRequest, Result, Scoped, TenantId, Time};
use chrono::{Datelike, SubsecRound};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, IntoActiveModel, Order, PaginatorTrait, QueryFilter, QuerySelect, Select, Set,
};

use crate::{
    Change, Member, Operator, Role, Scope, Tenants,
    access::Grant,
    audit::Actor,
    entity::api_key::{self, Column},
    secret::{self, API_PREFIX, Secret},
};

#[derive(Debug, Clone)]
pub struct ApiKey {
    pub name: Name,
    pub hint: String,
    pub role: Role,
    pub scopes: Vec<Scope>,
    pub created_at: Time,
    pub expires_at: Option<Time>,
}

#[derive(Debug, Clone)]
pub struct NewKey {
    pub name: Name,
    pub role: Role,
    /// Narrows the role.
    pub scopes: Option<Vec<Scope>>,
    pub expires_at: Option<Time>,
}

impl From<api_key::Model> for ApiKey {
    fn from(api_key::Model { name, hint, role, scopes, created_at, expires_at, .. }: api_key::Model) -> Self {
        Self { name, hint, role, scopes: scopes.unwrap_or_else(|| Grant::of(role)).0, created_at, expires_at }
    }
}

impl Tenants {
    /// Creates a key that can do no more, and lives no longer, than the member's own.
    pub async fn create_key(&self, by: &Member, mut key: NewKey) -> Result<(ApiKey, Secret)> {
        by.may_delegate(&key.scopes.clone().map_or_else(|| Grant::of(key.role), Grant))?;
        let own_expiry = by.key.expires_at_micros.and_then(Time::from_timestamp_micros);
        key.expires_at = key.expires_at.into_iter().chain(own_expiry).min();
        self.commit_key(by.tenant(), by.actor(), key).await
    }

    /// For a tenant that has lost its keys.
    pub async fn create_key_for(&self, by: &Operator, tenant: &Name, key: NewKey) -> Result<(ApiKey, Secret)> {
        let tenant = self.tenant(by, tenant).await?;
        tenant.check_not_deleted()?;
        self.commit_key(tenant.id, by.actor(Some(tenant.id)), key).await
    }

    async fn commit_key(&self, tenant: TenantId, actor: Actor, key: NewKey) -> Result<(ApiKey, Secret)> {
        let change = self.change().await?;
        let created = change.create_key(tenant, actor, key).await?;
        change.commit().await?;
        Ok(created)
    }

    pub async fn list_keys(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<ApiKey>> {
        Ok(page.fetch::<Name, _>(self.database.read(), live(tenant), Column::Name, Order::Asc).await?.map(Into::into))
    }

    pub async fn key_id(&self, tenant: TenantId, name: &Name) -> Result<KeyId> {
        let row = live(tenant).filter(Column::Name.eq(name.clone())).one(self.database.read()).await?;
        row.map(|row| row.id).ok_or_else(|| Error::not_found("key", name))
    }

    /// The name of a key that has not been revoked.
    pub fn live_key_name(&self, id: KeyId) -> Option<Name> {
        self.directory.entries.read().keys_by_id.get(&id)?.name.clone()
    }

    /// The names of all the keys and users that a tenant has ever had.
    pub async fn key_names(&self, tenant: TenantId) -> Result<HashMap<KeyId, String>> {
        let rows = api_key::Entity::of(tenant).select_only().columns([Column::Id, Column::Name]);
        let keys = rows.into_tuple::<(KeyId, String)>().all(self.database.read()).await?;
        Ok(keys.into_iter().chain(self.member_names(tenant).await?).collect())
    }

    pub async fn revoke_key(&self, by: &Member, name: &Name) -> Result<()> {
        let change = self.change().await?;
        let row = live(by.tenant()).filter(Column::Name.eq(name.clone())).one(&change.transaction).await?;
        let mut row = row.ok_or_else(|| Error::not_found("key", name))?.into_active_model();
        (row.revoked_at, row.revision) = (Set(Some(self.clock.now())), Set(change.revision));
        let row = row.update(&change.transaction).await?;
        self.audit(&change.transaction, by.actor(), "key.revoke", name.as_str(), row.hint).await?;
        change.commit().await
    }
}

impl Change<'_> {
    pub(crate) async fn create_key(&self, tenant: TenantId, actor: Actor, key: NewKey) -> Result<(ApiKey, Secret)> {
        let (transaction, now) = (&self.transaction, self.tenants.clock.now());
        let scopes = key.scopes.map(Grant::from_scopes).transpose()?;
        if let Some(scope) = scopes.as_ref().and_then(|scopes| Grant::of(key.role).lacks(&scopes.0)) {
            return Err(Code::InvalidRequest.because(format!("the role {} has no scope '{scope}'", key.role)));
        }
        if key.expires_at.is_some_and(|time| time <= now || time.year() > 9999) {
            return Err(Code::InvalidRequest.because("a key's expiry must be in the future, and before the year 10000"));
        }
        if live(tenant).filter(Column::Name.eq(key.name.clone())).one(transaction).await?.is_some() {
            return Err(Error::already_exists("key", key.name));
        }
        let quota = self.tenants.lock_limits(transaction, tenant).await?.keys;
        if live(tenant).count(transaction).await? >= quota.into() {
            return Err(Code::QuotaExceeded.because(format!("this tenant has its quota of {quota} keys")));
        }

        let secret = Secret::generate(API_PREFIX);
        let row = api_key::Model {
            id: KeyId::generate(),
            tenant_id: tenant,
            name: key.name,
            hash: secret::hash(secret.expose()).into(),
            hint: secret.hint(),
            role: key.role,
            scopes,
            created_at: now,
            expires_at: key.expires_at.map(|time| time.trunc_subsecs(6)),
            revoked_at: None,
            revision: self.revision,
        };
        let key = ApiKey::from(row.into_active_model().insert(transaction).await?);
        let scopes: Vec<_> = key.scopes.iter().map(Scope::to_string).collect();
        let detail = format!("{}, role {}, scopes {}", key.hint, key.role, scopes.join(" "));
        self.tenants.audit(transaction, actor, "key.create", key.name.as_str(), detail).await?;
        Ok((key, secret))
    }
}

fn live(tenant: TenantId) -> Select<api_key::Entity> {
    api_key::Entity::of(tenant).filter(Column::RevokedAt.is_null())
}
