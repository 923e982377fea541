//! Replies kept for a day, so that a repeated call is answered again instead of done again.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use anser_base::{Clock, Code, Database, Keyring, Result, Sha256, TenantId, Unscoped, secret::Sealer};
use chrono::NaiveDate;
use parking_lot::Mutex;
use sea_orm::{
    ColumnTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder, QuerySelect,
    sea_query::{Expr, ExprTrait},
};

use crate::{
    Caller,
    entity::replay::{self, Column},
};

const KEPT_FOR: Duration = Duration::from_hours(24);
/// What one tenant's replies may add to the database in a day. A typical one counts for 600.
const DAILY_BYTES: usize = 256 << 20;
const ROW_BYTES: usize = 300;
const MAX_KEY_BYTES: usize = 255;
const ROWS_PER_TRANSACTION: u64 = 500;

pub struct Replays {
    database: Database,
    clock: Clock,
    /// Replies hold new API keys, so they are stored encrypted.
    sealer: Sealer,
    running: Mutex<HashSet<String>>,
    /// For each tenant, a day and the bytes that it has had kept on it.
    kept: Mutex<HashMap<TenantId, (NaiveDate, usize)>>,
}

#[derive(Debug, PartialEq)]
pub struct Reply {
    pub status: u16,
    pub body: Vec<u8>,
}

pub enum Attempt<'a> {
    First(Claim<'a>),
    Repeat(Reply),
}

/// The right to run a call. Dropped without [`Self::remember`], it lets the call be tried again.
pub struct Claim<'a> {
    replays: &'a Replays,
    tenant: Option<TenantId>,
    id: String,
    fingerprint: Vec<u8>,
}

impl Replays {
    pub(crate) fn new(database: Database, clock: Clock, keyring: &Keyring) -> Self {
        let sealer = Sealer::new(keyring, "idempotent replies");
        Self { database, clock, sealer, running: Mutex::default(), kept: Mutex::default() }
    }

    /// `request` is whatever must be equal for two calls to count as the same.
    pub async fn begin(&self, caller: &Caller, key: &[u8], request: &[u8]) -> Result<Attempt<'_>> {
        if !(1..=MAX_KEY_BYTES).contains(&key.len()) {
            return Err(Code::InvalidRequest.because(format!("Idempotency-Key must be 1 to {MAX_KEY_BYTES} bytes")));
        }
        // A reply goes back only to a caller with the same rights, or a weak one could read a new key.
        let (owner, tenant) = match caller {
            Caller::Operator(operator) => (operator.label.clone(), None),
            Caller::User(user) => (user.id().to_string(), None),
            Caller::Member(it) => (format!("{} {} {:?}", it.key(), it.role(), it.token), Some(it.tenant())),
        };
        let id = hex::encode(Sha256::of(&[&Sha256::of(&[owner.as_bytes()]), key]));
        if !self.running.lock().insert(id.clone()) {
            let error = Code::RequestInProgress.because("a call with this Idempotency-Key is still running");
            return Err(error.retry_after(Duration::from_secs(1)));
        }
        let claim = Claim { replays: self, tenant, id, fingerprint: Sha256::of(&[request]).to_vec() };

        let rows = replay::Entity::everywhere().filter(Column::Id.eq(&claim.id));
        match rows.one(self.database.read()).await? {
            None if self.count_kept(tenant, 0) > DAILY_BYTES => {
                let error =
                    Code::RateLimited.because("this tenant has made today's limit of calls with an Idempotency-Key");
                Err(error.retry_after(Duration::from_hours(1)))
            }
            None => Ok(Attempt::First(claim)),
            Some(row) if row.created_at + KEPT_FOR < self.clock.now() => {
                self.forget_old().await?;
                Ok(Attempt::First(claim))
            }
            Some(row) if row.fingerprint == claim.fingerprint => self.unseal(row).map(Attempt::Repeat),
            Some(_) => Err(Code::IdempotencyKeyReused.because("this Idempotency-Key was used for a different call")),
        }
    }

    /// Adds to what a tenant has had kept today, and returns the sum.
    fn count_kept(&self, tenant: Option<TenantId>, bytes: usize) -> usize {
        let (Some(tenant), today, mut kept) = (tenant, self.clock.now().date_naive(), self.kept.lock()) else {
            return 0;
        };
        let before = kept.get(&tenant).filter(|(day, _)| *day == today).map_or(0, |&(_, sum)| sum);
        kept.insert(tenant, (today, before + bytes));
        before + bytes
    }

    pub async fn forget_old(&self) -> Result<()> {
        let old = Column::CreatedAt.lt(self.clock.now() - KEPT_FOR);
        replay::Entity::delete_everywhere().filter(old).exec(self.database.write_directly()).await?;
        Ok(())
    }

    pub(crate) async fn reseal(&self) -> Result<()> {
        let mut after = String::new();
        loop {
            let rows = replay::Entity::everywhere().filter(Column::Id.gt(&after)).order_by_asc(Column::Id);
            let rows = rows.limit(ROWS_PER_TRANSACTION).all(self.database.read()).await?;
            let Some(last) = rows.last() else { return Ok(()) };
            after = last.id.clone();
            let transaction = self.database.write().await?;
            for replay::Model { id, sealed_body, .. } in rows {
                let same = Column::Id.eq(&id).and(Column::SealedBody.eq(sealed_body.clone()));
                let resealed = Expr::val(self.sealer.reseal(sealed_body, id.as_bytes())?);
                let update = replay::Entity::update_everywhere().filter(same);
                update.col_expr(Column::SealedBody, resealed).exec(&transaction).await?;
            }
            transaction.commit().await?;
        }
    }

    fn unseal(&self, row: replay::Model) -> Result<Reply> {
        Ok(Reply { status: row.status as u16, body: self.sealer.open(row.sealed_body, row.id.as_bytes())? })
    }
}

impl Claim<'_> {
    pub async fn remember(self, Reply { status, body }: Reply) -> Result<()> {
        let Replays { database, clock, sealer, .. } = self.replays;
        let sealed_body = sealer.seal(body, self.id.as_bytes())?;
        self.replays.count_kept(self.tenant, ROW_BYTES + sealed_body.len());
        let (id, fingerprint) = (self.id.clone(), self.fingerprint.clone());
        let row = replay::Model { id, fingerprint, status: status.into(), sealed_body, created_at: clock.now() };
        replay::Entity::insert(row.into_active_model()).exec_without_returning(database.write_directly()).await?;
        Ok(())
    }

    /// Names this call. Stored with what the call does, it stops a repeat even if the reply is lost.
    pub fn reference(&self) -> String {
        hex::encode(Sha256::of(&[self.id.as_bytes(), &self.fingerprint]))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        self.replays.running.lock().remove(&self.id);
    }
}
