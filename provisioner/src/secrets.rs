//! Tenants' secrets, which only their workloads ever see.

use anser_base::{Code, Error, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Unscoped};
use anser_tenants::Member;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, IntoActiveModel, Order, PaginatorTrait, QueryFilter, QuerySelect,
    sea_query::Expr,
};

use crate::{
    Provisioner,
    entity::secret::{self, Column},
};

const MAX_SECRETS: u64 = 1000;
const MAX_BYTES: usize = 32 << 10;

#[derive(Debug)]
pub struct Secret {
    pub name: Name,
    pub updated_at: Time,
}

fn context(tenant: TenantId, name: &Name) -> Vec<u8> {
    format!("{tenant}/{name}").into()
}

impl Provisioner {
    /// Workloads that start from now on get the new value.
    pub async fn set_secret(&self, by: &Member, name: Name, value: String) -> Result<Secret> {
        if value.len() > MAX_BYTES || value.contains('\0') {
            return Err(
                Code::InvalidRequest.because(format!("a secret is text of up to {MAX_BYTES} bytes, without a NUL"))
            );
        }
        let (tenant_id, updated_at, transaction) = (by.tenant(), self.clock.now(), self.database.write().await?);
        self.tenants.lock_limits(&transaction, tenant_id).await?;
        secret::Entity::delete_of(tenant_id).filter(Column::Name.eq(name.clone())).exec(&transaction).await?;
        if secret::Entity::of(tenant_id).count(&transaction).await? >= MAX_SECRETS {
            return Err(Code::QuotaExceeded.because(format!("a tenant can have {MAX_SECRETS} secrets")));
        }
        let sealed = self.sealer.seal(value.into(), &context(tenant_id, &name))?;
        secret::Model { tenant_id, name: name.clone(), sealed, updated_at }
            .into_active_model()
            .insert(&transaction)
            .await?;
        self.tenants.audit(&transaction, by.actor(), "secret.set", name.as_str(), String::new()).await?;
        transaction.commit().await?;
        Ok(Secret { name, updated_at })
    }

    pub async fn list_secrets(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Secret>> {
        let rows =
            page.fetch::<Name, _>(self.database.read(), secret::Entity::of(tenant), Column::Name, Order::Asc).await?;
        Ok(rows.map(|row| Secret { name: row.name, updated_at: row.updated_at }))
    }

    pub async fn delete_secret(&self, by: &Member, name: &Name) -> Result<()> {
        let transaction = self.database.write().await?;
        if secret::Entity::delete_of(by.tenant())
            .filter(Column::Name.eq(name.clone()))
            .exec(&transaction)
            .await?
            .rows_affected
            == 0
        {
            return Err(Error::not_found("secret", name));
        }
        self.tenants.audit(&transaction, by.actor(), "secret.delete", name.as_str(), String::new()).await?;
        Ok(transaction.commit().await?)
    }

    /// Puts the secrets, and VMs' user data, under the newest key.
    pub async fn reseal(&self) -> Result<()> {
        let owners = secret::Entity::everywhere().select_only().column(Column::TenantId).distinct();
        for tenant in owners.into_tuple().all(self.database.read()).await? {
            let transaction = self.database.write().await?;
            self.tenants.lock_limits(&transaction, tenant).await?;
            for secret::Model { name, sealed, .. } in secret::Entity::of(tenant).all(&transaction).await? {
                let resealed = Expr::val(self.sealer.reseal(sealed, &context(tenant, &name))?);
                let update = secret::Entity::update_of(tenant).filter(Column::Name.eq(name));
                update.col_expr(Column::Sealed, resealed).exec(&transaction).await?;
            }
            transaction.commit().await?;
        }
        self.reseal_user_data().await
    }

    pub(crate) async fn reveal(&self, from: &impl ConnectionTrait, tenant: TenantId, name: &Name) -> Result<String> {
        let row = secret::Entity::of(tenant).filter(Column::Name.eq(name.clone())).one(from).await?;
        let sealed = row.ok_or_else(|| Error::not_found("secret", name))?.sealed;
        String::from_utf8(self.sealer.open(sealed, &context(tenant, name))?).map_err(Error::internal)
    }
}
