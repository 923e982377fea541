//! A tenant's leaving. On deletion its access ends at once, and the other floors then remove what it had.

use anser_base::{Code, Error, Result, Scoped, TenantId, Unscoped};
use sea_orm::{ColumnTrait, QueryFilter, QuerySelect, sea_query::Expr};

use crate::{
    Actor, Change, Operator, Tenant, Tenants,
    entity::{api_key, invitation, membership, tenant},
};

impl Change<'_> {
    /// Only a suspended tenant can be deleted, so that no slip of the name takes one that is at work.
    pub async fn delete_tenant(&self, by: &Operator, tenant: &Tenant) -> Result<()> {
        let (Self { transaction, revision, tenants }, id) = (self, tenant.id);
        let now = tenants.clock.now();
        tenant.check_not_deleted()?;
        if !self.rewrite(id, |old| tenant::Model { deleted_at: Some(now), ..old }).await?.suspended {
            return Err(Code::InUse.because(format!("suspend the tenant '{}' first", tenant.name)));
        }
        api_key::Entity::update_of(id)
            .filter(api_key::Column::RevokedAt.is_null())
            .col_expr(api_key::Column::RevokedAt, Expr::val(now))
            .col_expr(api_key::Column::Revision, Expr::val(*revision))
            .exec(transaction)
            .await?;
        membership::Entity::update_of(id)
            .col_expr(membership::Column::HasLeft, Expr::val(true))
            .col_expr(membership::Column::Revision, Expr::val(*revision))
            .exec(transaction)
            .await?;
        invitation::Entity::delete_of(id).exec(transaction).await?;
        tenants.audit(transaction, by.actor(Some(id)), "tenant.delete", tenant.name.as_str(), String::new()).await
    }
}

impl Tenants {
    pub async fn note_export(&self, by: Actor, id: TenantId) -> Result<Tenant> {
        let transaction = self.database.write().await?;
        let row = tenant::Entity::of(id).one(&transaction).await?.ok_or_else(|| Error::not_found("tenant", id))?;
        self.audit(&transaction, by, "tenant.export", row.name.as_str(), String::new()).await?;
        Ok(transaction.commit().await.map(|()| row.into())?)
    }

    pub fn is_deleted(&self, id: TenantId) -> bool {
        self.live(id).is_ok_and(|tenant| tenant.standing.read().is_deleted)
    }

    /// Those that have been deleted, and may still have something.
    pub async fn to_be_emptied(&self) -> Result<Vec<TenantId>> {
        let rows = tenant::Entity::everywhere().filter(tenant::Column::DeletedAt.is_not_null());
        let rows = rows.filter(tenant::Column::IsEmptied.eq(false)).select_only().column(tenant::Column::Id);
        Ok(rows.into_tuple().all(self.database.read()).await?)
    }

    pub async fn note_emptied(&self, id: TenantId) -> Result<()> {
        let change = self.change().await?;
        let name = change.rewrite(id, |old| tenant::Model { is_emptied: true, ..old }).await?.name;
        let actor = Operator::within("deletion").actor(Some(id));
        self.audit(&change.transaction, actor, "tenant.emptied", name.as_str(), String::new()).await?;
        change.commit().await
    }
}
