//! The keys that sign and encrypt. They are kept in the database, sealed with the master key, so they can be
//! rotated while every gateway serves, and the master key replaced without touching anything else.

use std::sync::Arc;

use parking_lot::RwLock;
use sea_orm::{
    ColumnTrait, ConnectionTrait, EntityTrait, IntoActiveModel, QueryFilter, QueryOrder,
    sea_query::{Expr, ExprTrait},
};

use crate::{
    Code, Database, Error, Result, Time, Transaction, Unscoped,
    entity::key::{self, Column},
    secret::{self, MasterKey},
};

/// Each is kept for good, and tried in turn on what a newer one does not open.
const MAX_GENERATIONS: usize = 1000;
/// What comes before an Ed25519 key's 32 bytes in PKCS #8. See RFC 8410.
const ED25519_PREFIX: &[u8] = b"\x30\x2e\x02\x01\x00\x30\x05\x06\x03\x2b\x65\x70\x04\x22\x04\x20";

#[derive(Clone)]
pub struct Keyring {
    master_key: Arc<MasterKey>,
    /// Oldest first, and never empty.
    generations: Arc<RwLock<Vec<Generation>>>,
}

#[derive(Clone)]
pub struct Generation {
    pub number: i32,
    /// From then on, what it has signed is refused.
    pub retires_at: Option<Time>,
    key: Vec<u8>,
}

impl Generation {
    pub fn derive(&self, purpose: &str) -> Vec<u8> {
        secret::derive(&self.key, purpose)
    }
}

impl Keyring {
    /// Makes the first key if there is none. It fails if the master key is not this database's.
    pub async fn open(database: &Database, master_key: MasterKey, now: Time) -> Result<Self> {
        database.upgrade(&[crate::SCHEMA]).await?;
        let keyring = Self { master_key: master_key.into(), generations: Arc::default() };
        if key::Entity::everywhere().one(database.read()).await?.is_none() {
            keyring.add(database.write_directly(), 0, now).await?;
        }
        keyring.refresh(database.read()).await.map(|()| keyring)
    }

    /// Follows the table.
    pub async fn refresh(&self, from: &impl ConnectionTrait) -> Result<()> {
        *self.generations.write() = Self::read(from, &self.master_key).await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn read(from: &impl ConnectionTrait, master_key: &MasterKey) -> Result<Vec<Generation>> {
        let open = |row: key::Model| {
            let advice = "the master key (master_key_file) is not this database's; every gateway needs the same one";
            let key = master_key.open_key(row.sealed, &row.generation.to_le_bytes());
            let key = key.ok_or_else(|| Code::Unavailable.because(advice))?;
            Ok(Generation { number: row.generation, retires_at: row.retires_at, key })
        };
        key::Entity::everywhere().order_by_asc(Column::Generation).all(from).await?.into_iter().map(open).collect()
    }

    /// Newest first.
    pub fn generations(&self) -> Vec<Generation> {
        self.generations.read().iter().rev().cloned().collect()
    }

    /// A key that no rotation changes, for what hosts, pods and other gateways know the installation by.
    pub fn identity(&self, purpose: &str) -> Vec<u8> {
        self.generations.read()[0].derive(purpose)
    }

    /// The same as an Ed25519 key, in PKCS #8.
    pub fn ed25519_identity(&self, purpose: &str) -> Vec<u8> {
        [ED25519_PREFIX, &self.identity(purpose)].concat()
    }

    /// Adds a generation, and returns its number. It is used from the next [`Self::refresh`].
    pub async fn rotate(&self, within: &Transaction, now: Time, retire_others_at: Time) -> Result<i32> {
        let count = Self::read(within, &self.master_key).await?.len();
        if count >= MAX_GENERATIONS {
            return Err(Code::QuotaExceeded.because(format!("the keys can be rotated {MAX_GENERATIONS} times")));
        }
        let later = Column::RetiresAt.is_null().or(Column::RetiresAt.gt(retire_others_at));
        let retire = key::Entity::update_everywhere().col_expr(Column::RetiresAt, Expr::val(retire_others_at));
        retire.filter(later).exec(within).await?;
        self.add(within, count as i32, now).await.map(|()| count as i32)
    }

    /// Seals every generation with another master key.
    pub async fn entrust_to(&self, within: &Transaction, master_key: &MasterKey) -> Result<()> {
        for Generation { number, key, .. } in Self::read(within, &self.master_key).await? {
            let sealed = master_key.seal_key(key, &number.to_le_bytes())?;
            let update = key::Entity::update_everywhere().filter(Column::Generation.eq(number));
            update.col_expr(Column::Sealed, Expr::val(sealed)).exec(within).await?;
        }
        Ok(())
    }

    async fn add(&self, to: &impl ConnectionTrait, generation: i32, created_at: Time) -> Result<()> {
        let sealed = self.master_key.seal_key(secret::random::<32>().into(), &generation.to_le_bytes())?;
        let row = key::Model { generation, sealed, created_at, retires_at: None };
        key::Entity::insert(row.into_active_model()).exec_without_returning(to).await.map(drop).map_err(Error::from)
    }
}
