//! The copy in memory of every live key and sign-in, and how it follows the database.

use std::sync::{
    Arc,
    atomic::{AtomicBool, AtomicU32, Ordering},
};

use anser_base::{Code, Error, KeyId, Name, Result, SignInId, TenantId, Transaction, Unscoped, UserId};
use foldhash::HashMap;
use parking_lot::{Mutex, RwLock};
use sea_orm::{
    ColumnTrait, ConnectionTrait, QueryFilter,
    sea_query::{Expr, ExprTrait},
};
use tokio::sync::Semaphore;

use crate::{
    Limits, Role, SignedIn, Tenants,
    access::Grant,
    entity::{api_key, membership, operator_key, revision, sign_in, tenant, user},
    limits::RateLimiter,
    secret::Hash,
    token_rate::TokenBucket,
    tokens::Signer,
    users::{Email, SignInKind},
};

const READERS_PER_TENANT: usize = 2;

#[derive(Default)]
pub(crate) struct Directory {
    pub entries: RwLock<Entries>,
    /// The revision that the entries reflect. Holding the lock keeps refreshes in order.
    revision: tokio::sync::Mutex<i64>,
}

#[derive(Default)]
pub(crate) struct Entries {
    pub tenants: HashMap<TenantId, Arc<LiveTenant>>,
    pub tenant_ids: HashMap<Name, TenantId>,
    pub keys: HashMap<Hash, Arc<LiveKey>>,
    /// With the memberships.
    pub keys_by_id: HashMap<KeyId, Arc<LiveKey>>,
    pub operator_keys: HashMap<Hash, operator_key::Model>,
    users: HashMap<UserId, Arc<LiveUser>>,
    pub memberships: HashMap<(UserId, TenantId), Arc<LiveKey>>,
    pub sign_ins: HashMap<Hash, SignedIn>,
    pub sign_ins_by_id: HashMap<SignInId, SignedIn>,
}

pub(crate) struct LiveTenant {
    pub id: TenantId,
    pub name: Name,
    pub standing: RwLock<Standing>,
    pub inference: RateLimiter,
    /// What that has admitted, and other gateways have not been told of.
    pub unreported: AtomicU32,
    pub tokens: Mutex<TokenBucket>,
    pub refusals: RateLimiter,
    pub management: RateLimiter,
    pub readers: Arc<Semaphore>,
}

#[derive(Clone, Copy)]
pub(crate) struct Standing {
    pub suspended: bool,
    pub in_arrears: bool,
    pub is_deleted: bool,
    pub limits: Limits,
}

pub(crate) struct LiveUser {
    pub id: UserId,
    pub email: Email,
    pub is_operator: AtomicBool,
    pub management: RateLimiter,
}

pub(crate) struct LiveSignIn {
    pub id: SignInId,
    pub kind: SignInKind,
    pub expires_at_micros: i64,
    pub user: Arc<LiveUser>,
}

/// A key, or a membership.
pub(crate) struct LiveKey {
    pub id: KeyId,
    /// A membership has none.
    pub name: Option<Name>,
    pub role: Role,
    pub grant: Grant,
    pub expires_at_micros: Option<i64>,
    pub tenant: Arc<LiveTenant>,
}

impl Standing {
    pub fn check(&self) -> Result<()> {
        match self {
            Self { suspended: true, .. } => {
                Err(Code::TenantSuspended.because("this tenant is suspended; ask the operator"))
            }
            Self { in_arrears: true, .. } => {
                Err(Code::TenantSuspended.because("this tenant is suspended until its overdue invoices are paid"))
            }
            _ => Ok(()),
        }
    }
}

/// A transaction that changes tenants, users or keys. Such changes happen one at a time.
pub struct Change<'a> {
    pub transaction: Transaction,
    pub(crate) revision: i64,
    pub(crate) tenants: &'a Tenants,
}

impl Change<'_> {
    /// When this returns, the change holds for the next request to this gateway.
    pub async fn commit(self) -> Result<()> {
        self.transaction.commit().await?;
        // The change is made either way, and the next periodic refresh picks it up.
        let _ = self.tenants.refresh().await;
        Ok(())
    }
}

impl Tenants {
    pub async fn change(&self) -> Result<Change<'_>> {
        let transaction = self.database.write().await?;
        // The row stays locked until the commit, so revisions become visible in order.
        let next = Expr::col(revision::Column::Revision).add(1);
        revision::Entity::update_everywhere().col_expr(revision::Column::Revision, next).exec(&transaction).await?;
        // The caller's rights are checked against memory, which may not have the change before this one yet.
        self.refresh().await?;
        Ok(Change { revision: current_revision(&transaction).await?, transaction, tenants: self })
    }

    /// Applies the changes made since the last refresh, by any process.
    pub async fn refresh(&self) -> Result<()> {
        let (mut seen, database) = (self.directory.revision.lock().await, self.database.read());
        let latest = current_revision(database).await?;
        if latest == *seen {
            return Ok(());
        }
        // These three are read first, so that each one's tenant and user are among those read after.
        let members = membership::Entity::everywhere().filter(membership::Column::Revision.gt(*seen));
        let members = members.all(database).await?;
        let sign_ins = sign_in::Entity::everywhere().filter(sign_in::Column::Revision.gt(*seen)).all(database).await?;
        let keys = api_key::Entity::everywhere().filter(api_key::Column::Revision.gt(*seen)).all(database).await?;
        let tenants = tenant::Entity::everywhere().filter(tenant::Column::Revision.gt(*seen)).all(database).await?;
        let users = user::Entity::everywhere().filter(user::Column::Revision.gt(*seen)).all(database).await?;
        let operator_keys = operator_key::Entity::everywhere().filter(operator_key::Column::Revision.gt(*seen));
        let operator_keys = operator_keys.all(database).await?;
        self.keyring.refresh(database).await?;
        *self.signer.write() = Signer::new(&self.keyring)?;

        let mut entries = self.directory.entries.write();
        self.sharing.note_changed(tenants.iter().map(|row| row.id));
        tenants.into_iter().for_each(|row| entries.put_tenant(row));
        keys.into_iter().try_for_each(|row| entries.put_key(row))?;
        users.into_iter().for_each(|row| entries.put_user(row));
        members.into_iter().for_each(|row| entries.put_membership(row));
        sign_ins.into_iter().try_for_each(|row| entries.put_sign_in(row))?;
        for row in operator_keys {
            entries.operator_keys.insert(stored_hash(&row.hash)?, row);
        }
        *seen = latest;
        Ok(())
    }
}

impl Entries {
    fn put_tenant(&mut self, tenant::Model { id, name, suspended, in_arrears, limits, deleted_at, .. }: tenant::Model) {
        let standing = Standing { suspended, in_arrears, is_deleted: deleted_at.is_some(), limits };
        self.tenant_ids.insert(name.clone(), id);
        let new = || {
            let (inference, unreported, tokens, refusals, management) = Default::default();
            Arc::new(LiveTenant {
                id,
                name,
                standing: RwLock::new(standing),
                inference,
                unreported,
                tokens,
                refusals,
                management,
                readers: Arc::new(Semaphore::new(READERS_PER_TENANT)),
            })
        };
        *self.tenants.entry(id).or_insert_with(new).standing.write() = standing;
    }

    fn put_key(&mut self, row: api_key::Model) -> Result<()> {
        let hash = stored_hash(&row.hash)?;
        if row.revoked_at.is_some() {
            self.keys.remove(&hash);
            self.keys_by_id.remove(&row.id);
        } else if let Some(tenant) = self.tenants.get(&row.tenant_id) {
            let key = Arc::new(LiveKey {
                id: row.id,
                name: Some(row.name),
                role: row.role,
                grant: row.scopes.unwrap_or_else(|| Grant::of(row.role)),
                expires_at_micros: row.expires_at.map(|time| time.timestamp_micros()),
                tenant: Arc::clone(tenant),
            });
            self.keys.insert(hash, Arc::clone(&key));
            self.keys_by_id.insert(row.id, key);
        }
        Ok(())
    }

    fn put_user(&mut self, user::Model { id, email, is_operator, .. }: user::Model) {
        let new = || Arc::new(LiveUser { id, email, is_operator: false.into(), management: RateLimiter::default() });
        self.users.entry(id).or_insert_with(new).is_operator.store(is_operator, Ordering::Relaxed);
    }

    fn put_membership(&mut self, membership::Model { id, tenant_id, user_id, role, has_left, .. }: membership::Model) {
        if has_left {
            self.memberships.remove(&(user_id, tenant_id));
            self.keys_by_id.remove(&id);
        } else if let Some(tenant) = self.tenants.get(&tenant_id).cloned() {
            let key =
                Arc::new(LiveKey { id, name: None, role, grant: Grant::of(role), expires_at_micros: None, tenant });
            self.memberships.insert((user_id, tenant_id), Arc::clone(&key));
            self.keys_by_id.insert(id, key);
        }
    }

    fn put_sign_in(&mut self, row: sign_in::Model) -> Result<()> {
        let (hash, sign_in::Model { id, kind, .. }) = (stored_hash(&row.hash)?, &row);
        if row.is_revoked {
            self.sign_ins.remove(&hash);
            self.sign_ins_by_id.remove(id);
        } else if let Some(user) = self.users.get(&row.user_id).cloned() {
            let live = LiveSignIn { id: *id, kind: *kind, expires_at_micros: row.expires_at.timestamp_micros(), user };
            let live = SignedIn(Arc::new(live));
            self.sign_ins.insert(hash, live.clone());
            self.sign_ins_by_id.insert(*id, live);
        }
        Ok(())
    }

    pub fn forget_sign_ins_before(&mut self, now_micros: i64) {
        self.sign_ins.retain(|_, it| it.0.expires_at_micros > now_micros);
        self.sign_ins_by_id.retain(|_, it| it.0.expires_at_micros > now_micros);
    }
}

async fn current_revision(database: &impl ConnectionTrait) -> Result<i64> {
    let row = revision::Entity::everywhere().one(database).await?;
    row.map(|row| row.revision).ok_or_else(|| Error::internal("the table access_revision is empty"))
}

fn stored_hash(bytes: &[u8]) -> Result<Hash> {
    bytes.try_into().map_err(|_| Error::internal("a key's stored hash has the wrong length"))
}
