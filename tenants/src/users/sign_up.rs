//! Who may have an account, with a password or on a provider's word.

use anser_base::{Code, Result, UserId};
use sea_orm::{ActiveModelTrait, ColumnTrait, IntoActiveModel, QueryFilter};
use strum::{Display, EnumString};

use super::{Attempt, Email, Entry, Rules, Visitor, as_line, checked_name, find, live};
use crate::{
    Change, Tenants,
    entity::{invitation, user},
};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString)]
#[strum(serialize_all = "lowercase", ascii_case_insensitive)]
pub enum SignUp {
    /// Only the operator's invitations make accounts.
    Closed,
    /// So do tenants'.
    Invitation,
    Open,
}

pub struct NewUser {
    pub email: Email,
    pub password: String,
    pub name: String,
    /// Its token.
    pub invitation: Option<String>,
}

/// Whom the provider of single sign-on has recognised.
pub struct Vouched {
    /// The issuer, and its id for the person, which unlike an address is never given to another.
    pub subject: String,
    /// Absent unless the provider has verified it.
    pub email: Option<Email>,
    pub name: String,
}

impl Tenants {
    pub async fn sign_up(&self, rules: Rules, new: NewUser, from: &Visitor) -> Result<Entry> {
        let NewUser { email, password, name, invitation } = new;
        let (name, password_hash) = (checked_name(&name)?, self.guards.hasher.hash(&password).await?);
        let change = self.change().await?;
        let invitation = change.invitation_to(&email, invitation.as_deref()).await?;
        change.admit_newcomer(rules, invitation.as_ref(), from)?;
        if find(&change.transaction, &email).await?.is_some() {
            return Err(Code::AlreadyExists.because(format!("{email} has an account already")).at("email"));
        }
        let user = change.add_user(email, name).await?;
        let user = change.save_user(user::Model { password_hash: Some(password_hash), ..user }).await?;
        let user = change.accept(invitation, user).await?;
        change.enter(rules, user, "password", from).await
    }

    pub async fn sign_in_vouched(
        &self,
        rules: Rules,
        vouched: Vouched,
        invitation: Option<&str>,
        from: &Visitor,
    ) -> Result<Entry> {
        let change = self.change().await?;
        let known = live().filter(user::Column::Subject.eq(&vouched.subject)).one(&change.transaction).await?;
        let unverified = || Code::Unauthenticated.because("the provider has not verified this person's email address");
        let email = known.as_ref().map(|user| user.email.clone()).or(vouched.email).ok_or_else(unverified)?;
        let invitation = change.invitation_to(&email, invitation).await?;
        let with_address = find(&change.transaction, &email).await?;
        let is_taken_over = known.is_none() && with_address.is_some();
        let user = match with_address {
            Some(user) if known.is_some() => user,
            Some(user) if user.subject.is_some() => {
                return Err(Code::AlreadyExists.because(format!("{email} is another person's account")));
            }
            Some(user) => change.hand_to_provider(user, vouched.subject).await?,
            None => {
                change.admit_newcomer(rules, invitation.as_ref(), from)?;
                change.hand_to_provider(change.add_user(email, as_line(&vouched.name)).await?, vouched.subject).await?
            }
        };
        let user = change.accept(invitation, user).await?;
        Ok(Entry { is_taken_over, ..change.enter(rules, user, "single sign-on", from).await? })
    }
}

impl Change<'_> {
    fn admit_newcomer(&self, rules: Rules, invitation: Option<&invitation::Model>, from: &Visitor) -> Result<()> {
        match (rules.sign_up, invitation) {
            (_, Some(invitation::Model { inviter: None, .. })) => Ok(()),
            (SignUp::Closed, _) => Err(Code::Forbidden.because("only the operator can invite someone new here")),
            (SignUp::Invitation, None) => Err(Code::Forbidden.because("signing up here needs an invitation")),
            (SignUp::Invitation, Some(_)) => Ok(()),
            // Invitations count too, as anyone here can become an owner who makes them.
            (SignUp::Open, _) => self.tenants.count(Attempt::SignUp(from.address.into())),
        }
    }

    pub(super) async fn add_user(&self, email: Email, name: String) -> Result<user::Model> {
        let (password_hash, subject, is_operator, link_hash, link_expires_at, deleted_at) = Default::default();
        let (id, created_at, revision) = (UserId::generate(), self.tenants.clock.now(), self.revision);
        let row = user::Model {
            id,
            email,
            name,
            password_hash,
            subject,
            is_operator,
            tenants_made: 0,
            link_hash,
            link_expires_at,
            created_at,
            deleted_at,
            revision,
        };
        let row = row.into_active_model().insert(&self.transaction).await?;
        self.tenants.audit_user(&self.transaction, &row, "user.create", String::new()).await.map(|()| row)
    }

    /// Whoever chose the password may not own the address, so it ends here, with what it has signed in.
    async fn hand_to_provider(&self, user: user::Model, subject: String) -> Result<user::Model> {
        self.end_sign_ins(user.id, None).await?;
        self.tenants.audit_user(&self.transaction, &user, "user.link", as_line(&subject)).await?;
        self.save_user(user::Model { subject: Some(subject), password_hash: None, link_hash: None, ..user }).await
    }
}
