//! Signing in, and the sign-ins that result.

use std::{net::IpAddr, time::Duration};

use anser_base::{Code, Error, Page, PageRequest, Result, SignInId, Time, Unscoped, UserId};
use chrono::SubsecRound;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, DeriveValueType, IntoActiveModel, Order, QueryFilter, QueryOrder, QuerySelect,
    QueryTrait, UpdateMany, sea_query::Expr,
};
use strum::{Display, EnumString};

use super::{Email, Rules, User, Visitor, as_line, attempts::Network, with_id};
use crate::{
    Change, SignedIn, Tenants,
    entity::{
        sign_in::{self, Column},
        user,
    },
    secret::{self, Hash, SIGN_IN_PREFIX, Secret},
};

/// Beyond these, a user's oldest is ended.
const MAX_SIGN_INS: u64 = 100;
/// How long after a sign-in has expired its address is still familiar.
const MEMORY: Duration = Duration::from_hours(30 * 24);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Display, EnumString, DeriveValueType)]
#[strum(serialize_all = "snake_case")]
#[sea_orm(value_type = "String")]
pub enum SignInKind {
    Browser,
    CommandLine,
}

#[derive(Debug, Clone)]
pub struct SignIn {
    pub id: SignInId,
    pub kind: SignInKind,
    pub device: String,
    pub address: String,
    pub created_at: Time,
    pub expires_at: Time,
}

/// A user who has just signed in, and the secret for the browser to keep.
#[derive(Debug)]
pub struct Entry {
    pub user: User,
    pub secret: Secret,
    /// The provider has just taken the account from a password, whose holder may have been someone else.
    pub is_taken_over: bool,
}

impl From<sign_in::Model> for SignIn {
    fn from(sign_in::Model { id, kind, device, address, created_at, expires_at, .. }: sign_in::Model) -> Self {
        Self { id, kind, device, address, created_at, expires_at }
    }
}

impl Tenants {
    pub async fn sign_in(&self, rules: Rules, email: &Email, password: &str, from: &Visitor) -> Result<Entry> {
        let wrong = || Code::Unauthenticated.because("the email address or the password is wrong");
        let checked = self.check_password(email, password, from).await?.ok_or_else(wrong)?;
        let change = self.change().await?;
        let user = change.with_same_password(&checked).await?.ok_or_else(wrong)?;
        change.enter(rules, user, "password", from).await
    }

    /// Lets in whoever has the secret with this hash, so that the secret itself never leaves a terminal's machine.
    ///
    /// It lasts as long as the approving one, since the user has proved nothing anew.
    pub async fn approve_sign_in(&self, by: &SignedIn, hash: Hash, from: &Visitor) -> Result<SignIn> {
        if by.0.kind != SignInKind::Browser {
            return Err(Code::Forbidden.because("only a browser can approve a sign-in"));
        }
        self.admit_stranger(from)?;
        let change = self.change().await?;
        let same = sign_in::Entity::everywhere().filter(Column::Hash.eq(hash.to_vec()));
        if same.one(&change.transaction).await?.is_some() {
            return Err(Code::AlreadyExists.because("this link has been used; run `anser login` again"));
        }
        let user = with_id(&change.transaction, by.user_id()).await?;
        let life = Duration::from_micros((by.0.expires_at_micros - self.clock.micros()).try_into().unwrap_or(0));
        let row = change.add_sign_in(life, &user, SignInKind::CommandLine, hash, from).await?;
        let detail = format!("command line, approved from {}", row.address);
        self.audit(&change.transaction, by.actor(None), "user.sign_in", by.email().as_str(), detail).await?;
        change.commit().await.map(|()| row.into())
    }

    /// Newest first.
    pub async fn list_sign_ins(&self, by: &SignedIn, page: &PageRequest) -> Result<Page<SignIn>> {
        let rows = sign_in::Entity::everywhere().filter(self.in_force(by.user_id()));
        Ok(page.fetch::<SignInId, _>(self.database.read(), rows, Column::Id, Order::Desc).await?.map(Into::into))
    }

    pub async fn revoke_sign_in(&self, by: &SignedIn, id: SignInId) -> Result<()> {
        let change = self.change().await?;
        let ended = change.ending(by.user_id()).filter(Column::Id.eq(id)).exec(&change.transaction).await?;
        if ended.rows_affected == 0 {
            return Err(Error::not_found("sign-in", id));
        }
        self.audit(&change.transaction, by.actor(None), "user.sign_out", by.email().as_str(), id.to_string()).await?;
        change.commit().await
    }

    pub(super) async fn has_signed_in_from(&self, user: Option<UserId>, network: Network) -> Result<bool> {
        let theirs = sign_in::Entity::everywhere().filter(Column::UserId.is_in(user));
        let addresses = theirs.select_only().column(Column::Address).order_by_desc(Column::Id).limit(MAX_SIGN_INS);
        let addresses: Vec<String> = addresses.into_tuple().all(self.database.read()).await?;
        Ok(addresses.iter().filter_map(|text| text.parse::<IpAddr>().ok()).any(|it| Network::from(it) == network))
    }

    /// A revoked one stays too, so that every process has seen it go.
    pub(crate) async fn forget_old_sign_ins(&self) -> Result<()> {
        let now = self.clock.now();
        self.directory.entries.write().forget_sign_ins_before(now.timestamp_micros());
        sign_in::Entity::delete_everywhere()
            .filter(Column::ExpiresAt.lt(now - MEMORY))
            .exec(self.database.write_directly())
            .await?;
        Ok(())
    }

    fn in_force(&self, user: UserId) -> sea_orm::Condition {
        let theirs = sea_orm::Condition::all().add(Column::UserId.eq(user));
        theirs.add(Column::IsRevoked.eq(false)).add(Column::ExpiresAt.gt(self.clock.now()))
    }
}

impl Change<'_> {
    /// Signs a user in who has shown a `proof`, and commits.
    pub(super) async fn enter(self, rules: Rules, user: user::Model, proof: &str, from: &Visitor) -> Result<Entry> {
        let (tenants, secret) = (self.tenants, Secret::generate(SIGN_IN_PREFIX));
        let hash = secret::hash(secret.expose());
        let row = self.add_sign_in(rules.sign_in_life, &user, SignInKind::Browser, hash, from).await?;
        tenants.audit_user(&self.transaction, &user, "user.sign_in", format!("{proof}, from {}", row.address)).await?;
        self.commit().await?;
        Ok(Entry { user: tenants.describe(user).await?, secret, is_taken_over: false })
    }

    async fn add_sign_in(
        &self,
        life: Duration,
        user: &user::Model,
        kind: SignInKind,
        hash: Hash,
        from: &Visitor,
    ) -> Result<sign_in::Model> {
        let theirs = sign_in::Entity::everywhere().filter(self.tenants.in_force(user.id)).order_by_desc(Column::Id);
        let newest = theirs.select_only().column(Column::Id).limit(MAX_SIGN_INS - 1).into_query();
        self.ending(user.id).filter(Column::Id.not_in_subquery(newest)).exec(&self.transaction).await?;

        let now = self.tenants.clock.now();
        let row = sign_in::Model {
            id: SignInId::generate(),
            user_id: user.id,
            hash: hash.into(),
            kind,
            device: as_line(&from.device),
            address: from.address.to_canonical().to_string(),
            created_at: now,
            expires_at: (now + life).trunc_subsecs(6),
            is_revoked: false,
            revision: self.revision,
        };
        Ok(row.into_active_model().insert(&self.transaction).await?)
    }

    pub(super) async fn end_sign_ins(&self, user: UserId, except: Option<SignInId>) -> Result<()> {
        self.ending(user).filter(Column::Id.is_not_in(except)).exec(&self.transaction).await?;
        Ok(())
    }

    fn ending(&self, user: UserId) -> UpdateMany<sign_in::Entity> {
        sign_in::Entity::update_everywhere()
            .col_expr(Column::IsRevoked, Expr::value(true))
            .col_expr(Column::Revision, Expr::value(self.revision))
            .filter(self.tenants.in_force(user))
    }
}
