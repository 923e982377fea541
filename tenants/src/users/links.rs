//! Links that let a user in once, without the password. A user has one at a time.

use std::time::Duration;

use anser_base::{Code, Result, TenantId, Time, Unscoped};
use sea_orm::{ColumnTrait, QueryFilter, sea_query::Expr};

use super::{Attempt, Email, Entry, Rules, Visitor, existing, find, live};
use crate::{
    Change, Operator, Role, Tenants,
    entity::user::{self, Column},
    secret::{self, ENTRY_PREFIX, RESET_PREFIX, Secret},
};

const MAILED_LIFE: Duration = Duration::from_hours(1);
const HANDED_LIFE: Duration = Duration::from_hours(24);

#[derive(Debug)]
pub struct Link {
    pub token: Secret,
    pub expires_at: Time,
}

impl Tenants {
    /// Counts the same whether or not the address has an account.
    pub fn admit_reset_mail(&self, email: &Email) -> Result<()> {
        self.count(Attempt::ResetMail(email))
    }

    /// A link to mail. One who signs in through the provider gets none, as it would outlast being dismissed there.
    pub async fn begin_password_reset(&self, email: &Email) -> Result<Option<Link>> {
        let change = self.change().await?;
        // Anyone can ask for this, so it must not replace the operator's link.
        let end = Some(self.clock.now() + MAILED_LIFE);
        let has_longer_link = |user: &user::Model| user.link_hash.is_some() && user.link_expires_at > end;
        match find(&change.transaction, email).await?.filter(|user| user.subject.is_none() && !has_longer_link(user)) {
            Some(user) => change.commit_link(user, RESET_PREFIX, MAILED_LIFE).await.map(Some),
            None => Ok(None),
        }
    }

    /// A link to hand over. Using it also parts the account from the provider.
    ///
    /// The password and the sign-ins end at once, as they may be a thief's, unless they are the caller's own.
    pub async fn issue_password_reset(&self, by: &Operator, email: &Email) -> Result<Link> {
        let change = self.change().await?;
        let mut user = existing(&change.transaction, email).await?;
        if by.label != Operator::label_of(email) {
            user.password_hash = None;
            change.end_sign_ins(user.id, None).await?;
        }
        self.audit(&change.transaction, by.actor(None), "user.issue_reset", email.as_str(), String::new()).await?;
        change.commit_link(user, RESET_PREFIX, HANDED_LIFE).await
    }

    /// Ends all the user's sign-ins, and makes a new one.
    pub async fn reset_password(&self, rules: Rules, token: &str, password: &str, from: &Visitor) -> Result<Entry> {
        let (password_hash, change) = (Some(self.guards.hasher.hash(password).await?), self.change().await?);
        let user = change.redeem(RESET_PREFIX, token).await?;
        let user = change.save_user(user::Model { password_hash, subject: None, ..user }).await?;
        change.end_sign_ins(user.id, None).await?;
        self.audit_user(&change.transaction, &user, "user.set_password", "by a link".into()).await?;
        change.enter(rules, user, "password", from).await
    }

    /// For the demo: makes the user an operator and an owner of `tenant`, and gives a link that signs it in.
    pub async fn issue_entry(&self, by: &Operator, email: Email, tenant: TenantId) -> Result<Link> {
        let change = self.change().await?;
        let user = match find(&change.transaction, &email).await? {
            Some(user) => user,
            None => change.add_user(email, String::new()).await?,
        };
        self.audit(&change.transaction, by.actor(None), "operator.add", user.email.as_str(), String::new()).await?;
        change.add_member(tenant, &user, Role::Owner).await?;
        // Someone else may have signed up with this address.
        change.end_sign_ins(user.id, None).await?;
        let user = user::Model { is_operator: true, password_hash: None, subject: None, ..user };
        change.commit_link(user, ENTRY_PREFIX, HANDED_LIFE).await
    }

    pub async fn sign_in_by_link(&self, rules: Rules, token: &str, from: &Visitor) -> Result<Entry> {
        let change = self.change().await?;
        let user = change.redeem(ENTRY_PREFIX, token).await?;
        change.enter(rules, user, "link", from).await
    }
}

impl Change<'_> {
    /// For when an operator goes, who may have kept a link to anyone's account.
    pub(super) async fn end_all_links(&self) -> Result<()> {
        let ending = user::Entity::update_everywhere().col_expr(Column::LinkHash, Expr::value(None::<Vec<u8>>));
        ending.filter(Column::LinkHash.is_not_null()).exec(&self.transaction).await?;
        Ok(())
    }

    async fn commit_link(self, user: user::Model, prefix: &str, life: Duration) -> Result<Link> {
        let (token, expires_at) = (Secret::generate(prefix), self.tenants.clock.now() + life);
        let link_hash = Some(secret::hash(token.expose()).into());
        self.save_user(user::Model { link_hash, link_expires_at: Some(expires_at), ..user }).await?;
        self.commit().await.map(|()| Link { token, expires_at })
    }

    async fn redeem(&self, prefix: &str, token: &str) -> Result<user::Model> {
        let holder = live().filter(Column::LinkHash.eq(secret::hash(token).to_vec()));
        let holder = holder.filter(Column::LinkExpiresAt.gt(self.tenants.clock.now())).one(&self.transaction).await?;
        let spent = || Code::NotFound.because("this link has been used or replaced, or has expired");
        let user = holder.filter(|_| token.starts_with(prefix)).ok_or_else(spent)?;
        self.save_user(user::Model { link_hash: None, ..user }).await
    }
}
