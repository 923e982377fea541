//! Which users are in a tenant, and in what role.

use std::collections::HashMap;

use anser_base::{Code, Error, KeyId, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Unscoped};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, IntoActiveModel, Order, PaginatorTrait, QueryFilter, QuerySelect, QueryTrait, Select,
};

use super::{Email, find, with_id};
use crate::{
    Actor, Change, Limits, Member, Permission, Role, SignedIn, Tenant, Tenants,
    access::Grant,
    entity::{
        membership::{self, Column},
        user,
    },
};

const MAX_TENANTS_PER_USER: u64 = 200;
/// One who has made this many cannot make another, even after leaving them.
const MAX_OWN_TENANTS: i32 = 5;

#[derive(Debug, Clone)]
pub struct Membership {
    pub email: Email,
    pub name: String,
    pub role: Role,
    pub joined_at: Time,
}

impl Membership {
    fn of(user::Model { email, name, .. }: user::Model, row: &membership::Model) -> Self {
        Self { email, name, role: row.role, joined_at: row.joined_at }
    }
}

impl Tenants {
    pub async fn list_members(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Membership>> {
        let (database, ids) = (self.database.read(), of(tenant).select_only().column(Column::UserId).into_query());
        let users = super::live().filter(user::Column::Id.in_subquery(ids));
        let Page { items, next } = page.fetch::<Email, _>(database, users, user::Column::Email, Order::Asc).await?;
        let rows = of(tenant).filter(Column::UserId.is_in(items.iter().map(|user| user.id))).all(database).await?;
        let rows: HashMap<_, _> = rows.into_iter().map(|row| (row.user_id, row)).collect();
        let items = items.into_iter().filter_map(|user| rows.get(&user.id).map(|row| Membership::of(user, row)));
        Ok(Page { items: items.collect(), next })
    }

    pub async fn set_role(&self, by: &Member, email: &Email, role: Role) -> Result<Membership> {
        by.may_appoint(role)?;
        let change = self.change().await?;
        let (user, row) = change.member(by.tenant(), email).await?;
        by.may_delegate(&Grant::of(row.role))?;
        let row = change.save_membership(membership::Model { role, ..row }).await?;
        change.keep_an_owner(by).await?;
        self.audit(&change.transaction, by.actor(), "member.set_role", email.as_str(), role.to_string()).await?;
        change.commit().await.map(|()| Membership::of(user, &row))
    }

    /// The keys that the user has made are the tenant's, and stay.
    pub async fn remove_member(&self, by: &Member, email: &Email) -> Result<()> {
        let change = self.change().await?;
        let (_, row) = change.member(by.tenant(), email).await?;
        by.may_delegate(&Grant::of(row.role))?;
        change.end_membership(by.actor(), row, email).await?;
        change.keep_an_owner(by).await?;
        change.commit().await
    }

    pub async fn leave_tenant(&self, by: &SignedIn, tenant: &Name) -> Result<()> {
        let member = self.member_for(by.clone(), tenant.as_str()).map_err(|_| Error::not_found("tenant", tenant))?;
        let change = self.change().await?;
        let (_, row) = change.member(member.tenant(), by.email()).await?;
        change.end_membership(by.actor(Some(member.tenant())), row, by.email()).await?;
        change.keep_an_owner(&member).await?;
        change.commit().await
    }

    /// The address of each user that a tenant has ever had, under the id that its usage has.
    pub(crate) async fn member_names(&self, tenant: TenantId) -> Result<impl Iterator<Item = (KeyId, String)>> {
        let (database, rows) = (self.database.read(), || membership::Entity::of(tenant));
        let ids = rows().select_only().column(Column::UserId).into_query();
        let users = user::Entity::everywhere().filter(user::Column::Id.in_subquery(ids)).all(database).await?;
        let emails: HashMap<_, _> = users.into_iter().map(|user| (user.id, user.email)).collect();
        let rows = rows().all(database).await?.into_iter();
        Ok(rows.filter_map(move |row| Some((row.id, emails.get(&row.user_id)?.to_string()))))
    }
}

impl Change<'_> {
    /// Creates a tenant that the user owns. It has no key yet.
    pub async fn create_own_tenant(&self, by: &SignedIn, name: Name, limits: Limits) -> Result<Tenant> {
        let user = with_id(&self.transaction, by.user_id()).await?;
        if user.tenants_made >= MAX_OWN_TENANTS {
            return Err(Code::QuotaExceeded
                .because(format!("you have made {MAX_OWN_TENANTS} tenants; ask the operator for more")));
        }
        let tenant = self.add_tenant(|id| by.actor(Some(id)), name, limits).await?;
        let user = self.save_user(user::Model { tenants_made: user.tenants_made + 1, ..user }).await?;
        self.add_member(tenant.id, &user, Role::Owner).await?;
        Ok(tenant)
    }

    pub(super) async fn is_member(&self, tenant: TenantId, email: &Email) -> Result<bool> {
        match self.member(tenant, email).await {
            Err(error) if error.code == Code::NotFound => Ok(false),
            found => found.map(|_| true),
        }
    }

    async fn member(&self, tenant: TenantId, email: &Email) -> Result<(user::Model, membership::Model)> {
        let absent = || Error::not_found("member", email);
        let user = find(&self.transaction, email).await?.ok_or_else(absent)?;
        let row = of(tenant).filter(Column::UserId.eq(user.id)).one(&self.transaction).await?;
        Ok((user, row.ok_or_else(absent)?))
    }

    /// One who is a member already keeps the role that they have.
    pub(super) async fn add_member(&self, tenant: TenantId, user: &user::Model, role: Role) -> Result<()> {
        let earlier = membership::Entity::of(tenant).filter(Column::UserId.eq(user.id)).one(&self.transaction).await?;
        if earlier.as_ref().is_some_and(|row| !row.has_left) {
            return Ok(());
        }
        if live().filter(Column::UserId.eq(user.id)).count(&self.transaction).await? >= MAX_TENANTS_PER_USER {
            return Err(Code::QuotaExceeded.because(format!("a user can be in {MAX_TENANTS_PER_USER} tenants")));
        }
        let row = membership::Model {
            id: earlier.as_ref().map_or_else(KeyId::generate, |row| row.id),
            tenant_id: tenant,
            user_id: user.id,
            role,
            joined_at: self.tenants.clock.now(),
            has_left: false,
            revision: self.revision,
        };
        match earlier {
            Some(_) => self.save_membership(row).await?,
            None => row.into_active_model().insert(&self.transaction).await?,
        };
        let (actor, subject) = (format!("user:{}", user.email), user.email.as_str());
        self.tenants.record(&self.transaction, actor, Some(tenant), "member.add", subject, role.to_string()).await
    }

    pub(super) async fn end_membership(&self, by: Actor, row: membership::Model, email: &Email) -> Result<()> {
        self.save_membership(membership::Model { has_left: true, ..row }).await?;
        self.tenants.audit(&self.transaction, by, "member.remove", email.as_str(), String::new()).await
    }

    async fn save_membership(&self, row: membership::Model) -> Result<membership::Model> {
        if row.has_left || !Grant::of(row.role).allows(Permission::Members, None) {
            self.withdraw_invitations_of(row.tenant_id, row.id).await?;
        }
        let row = membership::Model { revision: self.revision, ..row };
        Ok(row.into_active_model().reset_all().update(&self.transaction).await?)
    }

    /// Keeps owners from locking themselves out. A key that removes the last of them can still invite another.
    async fn keep_an_owner(&self, by: &Member) -> Result<()> {
        let owners = of(by.tenant()).filter(Column::Role.eq(Role::Owner));
        if by.user().is_some() && by.role() == Role::Owner && owners.one(&self.transaction).await?.is_none() {
            return Err(Code::InUse.because("this is the tenant's last owner; make another first"));
        }
        Ok(())
    }
}

pub(super) fn live() -> Select<membership::Entity> {
    membership::Entity::everywhere().filter(Column::HasLeft.eq(false))
}

fn of(tenant: TenantId) -> Select<membership::Entity> {
    membership::Entity::of(tenant).filter(Column::HasLeft.eq(false))
}
