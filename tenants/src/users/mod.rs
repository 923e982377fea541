//! People. A user signs in, belongs to any number of tenants, and may be an operator.

mod attempts;
mod email;
mod invitations;
mod links;
mod members;
mod password;
mod sign_ins;
mod sign_up;

use std::{collections::HashMap, net::IpAddr, time::Duration};

use anser_base::{Code, Error, Name, Page, PageRequest, Result, Time, Transaction, Unscoped, UserId};
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, IntoActiveModel, Order, QueryFilter, QueryOrder, Select,
};

use self::attempts::{Attempt, Attempts};
pub use self::{
    email::Email,
    invitations::{Invitation, Offer},
    links::Link,
    members::Membership,
    sign_ins::{Entry, SignIn, SignInKind},
    sign_up::{NewUser, SignUp, Vouched},
};
use crate::{
    Change, Operator, Role, SignedIn, Tenants,
    entity::{
        membership,
        user::{self, Column},
    },
};

const MAX_NAME_CHARACTERS: usize = 200;

/// The operator's choices.
#[derive(Debug, Clone, Copy)]
pub struct Rules {
    pub sign_up: SignUp,
    pub sign_in_life: Duration,
}

/// What stands between a stranger and an account.
#[derive(Default)]
pub(crate) struct Guards {
    attempts: Attempts,
    hasher: password::Hasher,
}

/// Where a call comes from.
#[derive(Debug, Clone)]
pub struct Visitor {
    pub address: IpAddr,
    /// In its own words.
    pub device: String,
}

#[derive(Debug, Clone)]
pub struct User {
    pub email: Email,
    pub name: String,
    pub is_operator: bool,
    pub has_password: bool,
    pub has_single_sign_on: bool,
    /// The one joined last comes first. Clients start in it, as an earlier holder of the address may have made others.
    pub tenants: Vec<(Name, Role)>,
    pub created_at: Time,
}

impl Tenants {
    /// Counts a call that needs no credential.
    pub fn admit_stranger(&self, from: &Visitor) -> Result<()> {
        self.count(Attempt::From(from.address.into()))
    }

    fn count(&self, attempt: Attempt) -> Result<()> {
        self.guards.attempts.count(attempt, self.clock.micros())
    }

    pub async fn user(&self, by: &SignedIn) -> Result<User> {
        self.describe(with_id(self.database.read(), by.user_id()).await?).await
    }

    pub async fn list_users(&self, _: &Operator, page: &PageRequest) -> Result<Page<User>> {
        let rows = page.fetch::<Email, _>(self.database.read(), live(), Column::Email, Order::Asc).await?;
        let mut tenants = self.tenants_of(&rows.items).await?;
        Ok(rows.map(|row| described(row, &mut tenants)))
    }

    async fn describe(&self, row: user::Model) -> Result<User> {
        let mut tenants = self.tenants_of(std::slice::from_ref(&row)).await?;
        Ok(described(row, &mut tenants))
    }

    async fn tenants_of(&self, users: &[user::Model]) -> Result<HashMap<UserId, Vec<(Name, Role)>>> {
        let theirs = members::live().filter(membership::Column::UserId.is_in(users.iter().map(|user| user.id)));
        let mut tenants = HashMap::<_, Vec<_>>::new();
        for row in theirs.order_by_desc(membership::Column::JoinedAt).all(self.database.read()).await? {
            tenants.entry(row.user_id).or_default().extend(self.name_of(row.tenant_id).map(|name| (name, row.role)));
        }
        Ok(tenants)
    }

    pub async fn rename_user(&self, by: &SignedIn, name: &str) -> Result<User> {
        let (name, change) = (checked_name(name)?, self.change().await?);
        let row = change.save_user(user::Model { name, ..with_id(&change.transaction, by.user_id()).await? }).await?;
        change.commit().await?;
        self.describe(row).await
    }

    /// Ends the user's other sign-ins, but no reset link, or a thief could keep the user from using one.
    pub async fn change_password(&self, by: &SignedIn, current: &str, new: &str, from: &Visitor) -> Result<()> {
        let wrong = || Code::InvalidRequest.because("that is not the current password").at("current_password");
        let checked = self.check_password(by.email(), current, from).await?.ok_or_else(wrong)?;
        let (password_hash, change) = (Some(self.guards.hasher.hash(new).await?), self.change().await?);
        let row = change.with_same_password(&checked).await?.ok_or_else(wrong)?;
        change.save_user(user::Model { password_hash, ..row }).await?;
        change.end_sign_ins(by.user_id(), Some(by.id())).await?;
        self.audit(&change.transaction, by.actor(None), "user.set_password", by.email().as_str(), String::new())
            .await?;
        change.commit().await
    }

    /// The user, if the password is right.
    async fn check_password(&self, email: &Email, password: &str, from: &Visitor) -> Result<Option<user::Model>> {
        let row = find(self.database.read(), email).await?;
        // Guesses from many addresses must not shut the user out of one where it has signed in.
        let is_familiar = self.has_signed_in_from(row.as_ref().map(|row| row.id), from.address.into()).await?;
        let attempts = [Attempt::PasswordFrom(email, from.address.into()), Attempt::Password(email)];
        let attempts = &attempts[..if is_familiar { 1 } else { 2 }];
        // They are counted first, or any number could be under way at once.
        let forgive = |counted: &[Attempt]| counted.iter().for_each(|&attempt| self.guards.attempts.forgive(attempt));
        for (index, &attempt) in attempts.iter().enumerate() {
            self.count(attempt).inspect_err(|_| forgive(&attempts[..index]))?;
        }
        if !self.guards.hasher.matches(password, row.as_ref().and_then(|row| row.password_hash.clone())).await? {
            return Ok(None);
        }
        forgive(attempts);
        Ok(row)
    }

    /// The user keeps the account, and its tenants.
    pub async fn dismiss_operator(&self, by: &Operator, email: &Email) -> Result<()> {
        let change = self.change().await?;
        let row = find(&change.transaction, email).await?.filter(|row| row.is_operator);
        let row = row.ok_or_else(|| Error::not_found("operator", email))?;
        change.save_user(user::Model { is_operator: false, ..row }).await?;
        change.withdraw_offers_of_operator(email).await?;
        self.audit(&change.transaction, by.actor(None), "operator.remove", email.as_str(), String::new()).await?;
        change.commit().await
    }

    /// The user's tenants stay, with their keys.
    pub async fn delete_user(&self, by: &Operator, email: &Email) -> Result<()> {
        let change = self.change().await?;
        let row = existing(&change.transaction, email).await?;
        let theirs = members::live().filter(membership::Column::UserId.eq(row.id));
        for membership in theirs.all(&change.transaction).await? {
            change.end_membership(by.actor(Some(membership.tenant_id)), membership, email).await?;
        }
        change.end_sign_ins(row.id, None).await?;
        if row.is_operator {
            change.withdraw_offers_of_operator(email).await?;
        }
        let (name, password_hash, subject, link_hash, is_operator) = Default::default();
        let deleted_at = Some(self.clock.now());
        change
            .save_user(user::Model { name, password_hash, subject, link_hash, is_operator, deleted_at, ..row })
            .await?;
        self.audit(&change.transaction, by.actor(None), "user.delete", email.as_str(), String::new()).await?;
        change.commit().await
    }
}

impl Change<'_> {
    async fn save_user(&self, row: user::Model) -> Result<user::Model> {
        let row = user::Model { revision: self.revision, ..row };
        Ok(row.into_active_model().reset_all().update(&self.transaction).await?)
    }

    /// The user as it is now, unless its password was replaced while the old one was being checked.
    async fn with_same_password(&self, checked: &user::Model) -> Result<Option<user::Model>> {
        let row = live().filter(Column::Id.eq(checked.id)).one(&self.transaction).await?;
        Ok(row.filter(|row| row.password_hash == checked.password_hash))
    }
}

impl Tenants {
    /// Records what a user does before having signed in.
    async fn audit_user(
        &self,
        into: &Transaction,
        user: &user::Model,
        action: &'static str,
        detail: String,
    ) -> Result<()> {
        self.record(into, format!("user:{}", user.email), None, action, user.email.as_str(), detail).await
    }
}

fn described(row: user::Model, tenants: &mut HashMap<UserId, Vec<(Name, Role)>>) -> User {
    let tenants = tenants.remove(&row.id).unwrap_or_default();
    let user::Model { email, name, is_operator, password_hash, subject, created_at, .. } = row;
    let (has_password, has_single_sign_on) = (password_hash.is_some(), subject.is_some());
    User { email, name, is_operator, has_password, has_single_sign_on, tenants, created_at }
}

fn checked_name(name: &str) -> Result<String> {
    let is_line = name.chars().count() <= MAX_NAME_CHARACTERS && !name.trim().contains(char::is_control);
    let invalid =
        || Code::InvalidRequest.because(format!("a name is a line of up to {MAX_NAME_CHARACTERS} characters"));
    is_line.then(|| name.trim().into()).ok_or_else(|| invalid().at("name"))
}

/// Makes a line of what another program says, which is no reason to refuse the person.
fn as_line(text: &str) -> String {
    text.trim().chars().filter(|c| !c.is_control()).take(MAX_NAME_CHARACTERS).collect()
}

fn live() -> Select<user::Entity> {
    user::Entity::everywhere().filter(Column::DeletedAt.is_null())
}

async fn find(database: &impl ConnectionTrait, email: &Email) -> Result<Option<user::Model>> {
    Ok(live().filter(Column::Email.eq(email.clone())).one(database).await?)
}

async fn existing(database: &impl ConnectionTrait, email: &Email) -> Result<user::Model> {
    find(database, email).await?.ok_or_else(|| Error::not_found("user", email))
}

async fn with_id(database: &impl ConnectionTrait, id: UserId) -> Result<user::Model> {
    let row = live().filter(Column::Id.eq(id)).one(database).await?;
    row.ok_or_else(|| Code::Unauthenticated.because("this user has been deleted"))
}
