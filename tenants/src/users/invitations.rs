//! An invitation is a link for one address. An address alone earns nothing, as nobody has proved owning theirs.

use std::time::Duration;

use anser_base::{Code, Error, InvitationId, KeyId, Name, Page, PageRequest, Result, Scoped, TenantId, Time, Unscoped};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, IntoActiveModel, ModelTrait, Order, QueryFilter, Select,
};

use super::{Attempt, Email, Rules, SignUp, User, find, with_id};
use crate::{
    Actor, Change, Member, Operator, Permission, Role, SignedIn, Tenants,
    access::Grant,
    entity::{
        invitation::{self, Column},
        user,
    },
    secret::{self, INVITATION_PREFIX, Secret},
};

const LIFE: Duration = Duration::from_hours(7 * 24);

/// What an invitation is to.
#[derive(Debug, Clone, PartialEq)]
pub enum Offer {
    Operator,
    Member { tenant: Name, role: Role },
}

#[derive(Debug, Clone)]
pub struct Invitation {
    pub id: InvitationId,
    pub email: Email,
    pub offer: Offer,
    /// As the audit log names them.
    pub invited_by: String,
    pub is_from_operator: bool,
    pub created_at: Time,
    pub expires_at: Time,
}

impl Tenants {
    pub async fn invite(&self, by: &Member, rules: Rules, email: Email, role: Role) -> Result<(Invitation, Secret)> {
        by.may_appoint(role)?;
        self.count(Attempt::Invitation(by.tenant()))?;
        if rules.sign_up == SignUp::Closed && find(self.database.read(), &email).await?.is_none() {
            let closed = format!("{email} has no account, and only the operator can invite someone new here");
            return Err(Code::Forbidden.because(closed).at("email"));
        }
        self.commit_invitation(by.actor(), Some(by), email, Some((by.tenant(), role))).await
    }

    pub async fn invite_as_operator(&self, by: &Operator, email: Email, offer: Offer) -> Result<(Invitation, Secret)> {
        let place = match offer {
            Offer::Operator => None,
            Offer::Member { tenant, role } => {
                let tenant = self.tenant(by, &tenant).await?;
                tenant.check_not_deleted().map(|()| Some((tenant.id, role)))?
            }
        };
        self.commit_invitation(by.actor(place.map(|(tenant, _)| tenant)), None, email, place).await
    }

    /// It replaces an earlier one to the same place.
    async fn commit_invitation(
        &self,
        by: Actor,
        inviter: Option<&Member>,
        email: Email,
        place: Option<(TenantId, Role)>,
    ) -> Result<(Invitation, Secret)> {
        let (change, now, (tenant_id, role)) = (self.change().await?, self.clock.now(), place.unzip());
        let (is_there, what, same_place) = match tenant_id {
            Some(tenant) => (change.is_member(tenant, &email).await?, "member", Column::TenantId.eq(tenant)),
            None => {
                let is_operator = find(&change.transaction, &email).await?.is_some_and(|user| user.is_operator);
                (is_operator, "operator", Column::TenantId.is_null())
            }
        };
        if is_there {
            return Err(Error::already_exists(what, email).at("email"));
        }
        let earlier = invitation::Entity::everywhere().filter(same_place).filter(Column::Email.eq(email.clone()));
        if let Some(earlier) = earlier.one(&change.transaction).await? {
            change.delete_invitation(inviter, earlier).await?;
        }

        let token = Secret::generate(INVITATION_PREFIX);
        let row = invitation::Model {
            id: InvitationId::generate(),
            tenant_id,
            role,
            email,
            hash: secret::hash(token.expose()).into(),
            invited_by: by.label(),
            inviter: inviter.map(Member::key),
            created_at: now,
            expires_at: now + LIFE,
        };
        let row = row.into_active_model().insert(&change.transaction).await?;
        let detail = role.map_or_else(|| "operator".into(), |role| role.to_string());
        self.audit(&change.transaction, by, "invitation.create", row.email.as_str(), detail).await?;
        change.commit().await?;
        Ok((self.view_invitation(row)?, token))
    }

    /// Whether it may be mailed. Invitations must not flood an address, nor strangers send mail in bulk.
    pub fn admit_invitation_mail(&self, rules: Rules, invitation: &Invitation) -> bool {
        let may_be_a_strangers = rules.sign_up == SignUp::Open && !invitation.is_from_operator;
        self.count(Attempt::InvitationMail(&invitation.email)).is_ok()
            && (!may_be_a_strangers || self.count(Attempt::StrangersMail).is_ok())
    }

    /// Newest first.
    pub async fn list_invitations(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Invitation>> {
        self.invitations(invitation::Entity::of(tenant), page).await
    }

    pub async fn list_all_invitations(&self, _: &Operator, page: &PageRequest) -> Result<Page<Invitation>> {
        self.invitations(invitation::Entity::everywhere(), page).await
    }

    async fn invitations(&self, rows: Select<invitation::Entity>, page: &PageRequest) -> Result<Page<Invitation>> {
        let rows = rows.filter(Column::ExpiresAt.gt(self.clock.now()));
        let Page { items, next } =
            page.fetch::<InvitationId, _>(self.database.read(), rows, Column::Id, Order::Desc).await?;
        let standing = items.into_iter().filter(|row| self.stands(row));
        Ok(Page { items: standing.map(|row| self.view_invitation(row)).collect::<Result<_>>()?, next })
    }

    pub async fn revoke_invitation(&self, by: &Member, id: InvitationId) -> Result<()> {
        self.withdraw(invitation::Entity::of(by.tenant()), id, Some(by), |_| by.actor()).await
    }

    pub async fn revoke_any_invitation(&self, by: &Operator, id: InvitationId) -> Result<()> {
        self.withdraw(invitation::Entity::everywhere(), id, None, |tenant| by.actor(tenant)).await
    }

    async fn withdraw(
        &self,
        rows: Select<invitation::Entity>,
        id: InvitationId,
        member: Option<&Member>,
        by: impl FnOnce(Option<TenantId>) -> Actor,
    ) -> Result<()> {
        let change = self.change().await?;
        let row = rows.filter(Column::Id.eq(id)).one(&change.transaction).await?;
        let row = row.ok_or_else(|| Error::not_found("invitation", id))?;
        self.audit(&change.transaction, by(row.tenant_id), "invitation.revoke", row.email.as_str(), String::new())
            .await?;
        change.delete_invitation(member, row).await?;
        change.commit().await
    }

    /// With whether its address has an account.
    pub async fn open_invitation(&self, token: &str) -> Result<(Invitation, bool)> {
        let row = self.invitation_with(self.database.read(), token).await?;
        let has_account = find(self.database.read(), &row.email).await?.is_some();
        Ok((self.view_invitation(row)?, has_account))
    }

    pub async fn accept_invitation(&self, by: &SignedIn, token: &str) -> Result<User> {
        let change = self.change().await?;
        let invitation = change.invitation_to(by.email(), Some(token)).await?;
        let user = change.accept(invitation, with_id(&change.transaction, by.user_id()).await?).await?;
        change.commit().await?;
        self.describe(user).await
    }

    pub(crate) async fn forget_old_invitations(&self) -> Result<()> {
        let old = invitation::Entity::delete_everywhere().filter(Column::ExpiresAt.lt(self.clock.now()));
        old.exec(self.database.write_directly()).await?;
        Ok(())
    }

    async fn invitation_with(&self, database: &impl ConnectionTrait, token: &str) -> Result<invitation::Model> {
        let rows = invitation::Entity::everywhere().filter(Column::Hash.eq(secret::hash(token).to_vec()));
        let row = rows.filter(Column::ExpiresAt.gt(self.clock.now())).one(database).await?;
        let spent = || Code::NotFound.because("this invitation has been used or withdrawn, or has expired");
        row.filter(|row| self.stands(row)).ok_or_else(|| spent().at("invitation"))
    }

    /// It falls with the right of its maker to make it, or one about to be dismissed could leave a way back in.
    fn stands(&self, row: &invitation::Model) -> bool {
        let keys = &self.directory.entries.read().keys_by_id;
        row.inviter.is_none_or(|id| keys.get(&id).is_some_and(|key| key.grant.allows(Permission::Members, None)))
    }

    fn view_invitation(&self, row: invitation::Model) -> Result<Invitation> {
        let invitation::Model { id, email, invited_by, created_at, expires_at, .. } = row;
        let offer = match row.tenant_id.zip(row.role) {
            Some((tenant, role)) => Offer::Member { tenant: self.name_of(tenant)?, role },
            None => Offer::Operator,
        };
        Ok(Invitation { id, email, offer, invited_by, is_from_operator: row.inviter.is_none(), created_at, expires_at })
    }
}

impl Change<'_> {
    pub(super) async fn invitation_to(&self, email: &Email, token: Option<&str>) -> Result<Option<invitation::Model>> {
        let Some(token) = token else { return Ok(None) };
        match self.tenants.invitation_with(&self.transaction, token).await? {
            row if row.email == *email => Ok(Some(row)),
            row => Err(Code::Forbidden.because(format!("this invitation is for {}", row.email)).at("invitation")),
        }
    }

    pub(super) async fn accept(&self, invitation: Option<invitation::Model>, user: user::Model) -> Result<user::Model> {
        let Some(invitation) = invitation else { return Ok(user) };
        let (place, detail) = (invitation.tenant_id.zip(invitation.role), format!("by {}", invitation.invited_by));
        invitation.delete(&self.transaction).await?;
        match place {
            Some((tenant, role)) => self.add_member(tenant, &user, role).await.map(|()| user),
            None => {
                self.tenants.audit_user(&self.transaction, &user, "operator.add", detail).await?;
                self.save_user(user::Model { is_operator: true, ..user }).await
            }
        }
    }

    /// A member can undo only an invitation that it could have made.
    async fn delete_invitation(&self, by: Option<&Member>, row: invitation::Model) -> Result<()> {
        by.zip(row.role).map_or(Ok(()), |(by, role)| by.may_delegate(&Grant::of(role)))?;
        row.delete(&self.transaction).await?;
        Ok(())
    }

    pub(super) async fn withdraw_offers_of_operator(&self, email: &Email) -> Result<()> {
        let theirs = invitation::Entity::delete_everywhere().filter(Column::InvitedBy.eq(Operator::label_of(email)));
        theirs.exec(&self.transaction).await?;
        self.end_all_links().await
    }

    /// Those that any operator key has made, which are the operator's that name no address.
    pub(crate) async fn withdraw_offers_of_operator_keys(&self) -> Result<()> {
        let theirs = invitation::Entity::delete_everywhere().filter(Column::Inviter.is_null());
        theirs.filter(Column::InvitedBy.not_like("%@%")).exec(&self.transaction).await?;
        self.end_all_links().await
    }

    /// Or they would stand again if the member got its role back.
    pub(super) async fn withdraw_invitations_of(&self, tenant: TenantId, inviter: KeyId) -> Result<()> {
        invitation::Entity::delete_of(tenant).filter(Column::Inviter.eq(inviter)).exec(&self.transaction).await?;
        Ok(())
    }
}
