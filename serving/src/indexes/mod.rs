//! Vector indexes. The database has their vectors, and each replica a copy in a worker of its own.
//!
//! ```text
//! write  -> database -> every replica's queue -> acknowledged
//! search ------------->   one replica's queue -> answered
//! ```
//!
//! The leader alone writes and holds replicas, and a worker takes its queue in order. So a search finds every write
//! that was acknowledged before it, and has nothing to ask the database.

mod embed;
mod replica;
mod search;
mod shelf;
mod vectors;

use std::{
    sync::{Arc, atomic::Ordering::SeqCst},
    time::{Duration, Instant},
};

use anser_base::{
    Code, Error, IndexId, Name, Page, PageRequest, Result, Scoped, SourceId, TenantId, Time, Transaction, Unscoped,
};
use anser_billing::Stored;
use anser_index::{Metric, Space, Storage};
use anser_tenants::Member;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, FromJsonQueryResult, IntoActiveModel, Order, QueryFilter,
    QuerySelect, Select,
    sea_query::{Expr, ExprTrait},
};
pub use search::Searches;
use serde::{Deserialize, Serialize};
pub(crate) use shelf::Shelf;
pub use vectors::StoredVector;

use self::shelf::{Card, MAX_STANDING_REPLICAS};
use crate::{
    Options, Serving,
    entity::index::{self, Column},
    pool::Pool,
};

const MAX_INDEXES: usize = 1000;
/// Well below the silence after which another gateway takes the lead.
const TRUSTED_LEAD: Duration = Duration::from_secs(2);

/// What never changes about an index.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Definition {
    #[serde(flatten)]
    pub space: Space,
    pub embeddings_endpoint: Option<Name>,
}

pub struct NewIndex {
    pub name: Name,
    /// By default that of the embeddings.
    pub dimension: Option<usize>,
    pub metric: Metric,
    pub storage: Storage,
    pub embeddings_endpoint: Option<Name>,
    pub options: Options,
}

#[derive(Debug)]
pub struct Index {
    pub name: Name,
    pub definition: Definition,
    pub options: Options,
    pub max_replicas: u32,
    pub count: u64,
    pub size_bytes: u64,
    pub status: IndexStatus,
    pub created_at: Time,
}

#[derive(Debug, Default)]
pub struct IndexStatus {
    pub state: IndexState,
    /// Of a replica that was lost before its graph was whole.
    pub failure: Option<String>,
    /// Those that answer.
    pub replicas: u32,
    /// Of the replica that is furthest behind.
    pub unlinked: u64,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum IndexState {
    #[default]
    Asleep,
    Loading,
    Building,
    Ready,
    Failed,
}

impl Serving {
    pub async fn create_index(&self, by: &Member, new: NewIndex) -> Result<Index> {
        let (tenant_id, pool) = (by.tenant(), self.pool(by.tenant()));
        let space = Space { dimension: self.dimension_for(tenant_id, &new)?, metric: new.metric, storage: new.storage };
        let row = index::Model {
            id: IndexId::generate(),
            tenant_id,
            name: Some(new.name.clone()),
            definition: Definition { space, embeddings_endpoint: new.embeddings_endpoint },
            options: new.options.checked()?,
            count: 0,
            size_bytes: 0,
            memory_bytes: 0,
            created_at: self.clock.now(),
        };
        let (_turn, transaction) = (pool.indexes.turn.lock().await, self.database.write_as_leader().await?);
        let others = existing(tenant_id).all(&transaction).await?;
        if others.iter().any(|other| other.name == row.name) {
            return Err(Error::already_exists("index", &new.name));
        }
        if others.len() >= MAX_INDEXES {
            return Err(Code::QuotaExceeded.because(format!("a tenant can have {MAX_INDEXES} indexes")));
        }
        let row = row.into_active_model().insert(&transaction).await?;
        self.save_index(by, &pool, transaction, "index.create", row).await
    }

    fn dimension_for(&self, tenant: TenantId, new: &NewIndex) -> Result<usize> {
        let width = |name: &Name| self.embedder(tenant, name)?.revision.embedding_width();
        let width = new.embeddings_endpoint.as_ref().map(width).transpose();
        let why = match (new.dimension, width.map_err(|error| error.at("embeddings_endpoint"))?) {
            (Some(given), Some(width)) if given != width => {
                format!("the endpoint's vectors have {width} values, not {given}")
            }
            (_, Some(_)) if new.storage == Storage::I8 && new.metric != Metric::Cosine => {
                let why = "i8 can hold an endpoint's embeddings only under cosine";
                return Err(Code::InvalidRequest.because(why).at("storage"));
            }
            (given, width) => match given.or(width) {
                Some(dimension @ 1..=Space::MAX_DIMENSION) => return Ok(dimension),
                Some(_) => format!("the dimension must be from 1 to {}", Space::MAX_DIMENSION),
                None => "an index needs a dimension, or an embeddings endpoint".into(),
            },
        };
        Err(Code::InvalidRequest.because(why).at("dimension"))
    }

    pub async fn change_index(
        &self,
        by: &Member,
        name: &Name,
        change: impl FnOnce(Options) -> Options,
    ) -> Result<Index> {
        let pool = self.pool(by.tenant());
        let (_turn, transaction) = (pool.indexes.turn.lock().await, self.database.write_as_leader().await?);
        let old = find(&transaction, by.tenant(), name).await?;
        let row = index::Model { options: change(old.options).checked()?, ..old };
        let row = row.into_active_model().reset_all().update(&transaction).await?;
        self.save_index(by, &pool, transaction, "index.update", row).await
    }

    /// Commits a row that has been written.
    async fn save_index(
        &self,
        by: &Member,
        pool: &Pool,
        transaction: Transaction,
        action: &'static str,
        row: index::Model,
    ) -> Result<Index> {
        let (tenant, card) = (by.tenant(), self.card(&row)?);
        let all = existing(tenant).all(&transaction).await?;
        if all.iter().map(|it| it.options.min_replicas).sum::<u32>() > MAX_STANDING_REPLICAS {
            let why = format!("the min_replicas of a tenant's indexes can add up to {MAX_STANDING_REPLICAS}");
            return Err(Code::QuotaExceeded.because(why).at("min_replicas"));
        }
        let labels = row.options.labels.clone();
        self.billing.name_source(&transaction, tenant, SourceId(row.id.0), card.name.clone(), labels).await?;
        self.tenants.audit(&transaction, by.actor(), action, card.name.as_str(), String::new()).await?;
        pool.indexes.commit(transaction, &card.name).await?;
        pool.indexes.file(card);
        self.describe_index(pool, row)
    }

    pub async fn index(&self, tenant: TenantId, name: &Name) -> Result<Index> {
        self.describe_index(&self.pool(tenant), find(self.database.read(), tenant, name).await?)
    }

    pub async fn list_indexes(&self, tenant: TenantId, page: &PageRequest) -> Result<Page<Index>> {
        let rows = page.fetch::<Name, _>(self.database.read(), existing(tenant), Column::Name, Order::Asc).await?;
        let items = rows.items.into_iter().map(|row| self.describe_index(&self.pool(tenant), row));
        Ok(Page { items: items.collect::<Result<_>>()?, next: rows.next })
    }

    fn describe_index(&self, pool: &Pool, row: index::Model) -> Result<Index> {
        let Card { name, definition, options, max_replicas, .. } = self.card(&row)?;
        let status = pool.indexes.status(&name);
        let (count, size_bytes, created_at) =
            (row.count.cast_unsigned(), row.size_bytes.cast_unsigned(), row.created_at);
        Ok(Index { name, definition, options, max_replicas, count, size_bytes, status, created_at })
    }

    /// Makes each replica anew from the stored vectors. The old ones answer until the new have their graphs.
    pub async fn rebuild_index(&self, by: &Member, name: &Name) -> Result<Index> {
        let pool = self.pool(by.tenant());
        let (card, transaction) = (self.open_index(&pool, name).await?, self.database.write_as_leader().await?);
        self.tenants.audit(&transaction, by.actor(), "index.rebuild", name.as_str(), String::new()).await?;
        transaction.commit().await?;
        self.replace_replicas(&pool, &card)?;
        self.index(by.tenant(), name).await
    }

    /// Its name and its bytes are free at once. [`Self::sweep_indexes`] removes its vectors.
    pub async fn delete_index(&self, by: &Member, name: &Name) -> Result<()> {
        let (tenant, pool) = (by.tenant(), self.pool(by.tenant()));
        let (_turn, transaction) = (pool.indexes.turn.lock().await, self.database.write_as_leader().await?);
        let row = find(&transaction, tenant, name).await?;
        let detail = format!("{} vectors", row.count);
        index::Model { name: None, ..row }.into_active_model().reset_all().update(&transaction).await?;
        self.tenants.audit(&transaction, by.actor(), "index.delete", name.as_str(), detail).await?;
        pool.indexes.commit(transaction, name).await?;
        pool.indexes.forget(Some(name));
        self.meter_indexes(tenant).await;
        Ok(())
    }

    pub(crate) async fn delete_all_indexes(&self, tenant: TenantId) -> Result<()> {
        let pool = self.pool(tenant);
        let (_turn, transaction) = (pool.indexes.turn.lock().await, self.database.write_as_leader().await?);
        index::Entity::update_of(tenant).col_expr(Column::Name, Expr::val(None::<String>)).exec(&transaction).await?;
        transaction.commit().await?;
        pool.indexes.forget(None);
        self.meter_indexes(tenant).await;
        Ok(())
    }

    /// For the leader: has the indexes with a minimum of replicas started. The others wait for their first call.
    pub async fn open_standing_indexes(&self) -> Result<()> {
        let rows = index::Entity::everywhere().all(self.database.read()).await?;
        for row in rows.iter().filter(|row| row.options.min_replicas > 0) {
            let Some(name) = &row.name else { continue };
            // It may have been deleted since. Any other failure is in the log.
            let _ = self.open_index(&self.pool(row.tenant_id), name).await;
        }
        Ok(())
    }

    /// Only the first call for an index asks the database.
    async fn open_index(&self, pool: &Pool, name: &Name) -> Result<Arc<Card>> {
        if let Some(card) = pool.indexes.card(name) {
            return Ok(card);
        }
        let open = async {
            let _turn = pool.indexes.turn.lock().await;
            let row = find(self.database.read(), pool.shared.launcher.tenant, name).await?;
            Ok(pool.indexes.file(self.card(&row)?))
        };
        Box::pin(open).await
    }

    /// When the lead passes, as another gateway takes the writes from then on, or has until then.
    pub(crate) fn forget_indexes(&self) {
        *self.lead_passed_at.lock() = Some(Instant::now());
        self.pools.read().values().for_each(|pool| pool.indexes.forget(None));
    }

    /// A leader that was frozen or cut off must not answer from replicas that have missed its successor's writes.
    async fn check_still_leading(&self) -> Result<()> {
        let led_until = self.timesheet.led_until.load(SeqCst);
        match self.clock.now().timestamp().saturating_sub(led_until) < TRUSTED_LEAD.as_secs().cast_signed() {
            true => Ok(()),
            false => Box::pin(self.database.check_lead(self.database.read())).await,
        }
    }

    /// And for as long as such a leader still trusts itself, its successor must acknowledge no write.
    async fn outwait_last_leader(&self) {
        let has_company = self.timesheet.led_until.load(SeqCst) != i64::MAX;
        if let Some(time) = self.lead_passed_at().filter(|_| has_company) {
            tokio::time::sleep_until((time + TRUSTED_LEAD).into()).await;
        }
    }

    fn lead_passed_at(&self) -> Option<Instant> {
        *self.lead_passed_at.lock()
    }

    /// A failure is in the log, and is made good by the next change or review.
    async fn meter_indexes(&self, tenant: TenantId) {
        let stored = async |transaction: &Transaction| stored_bytes(transaction, tenant).await;
        let _ = self.billing.set_stored(tenant, Stored::Indexes, stored).await;
    }

    pub(crate) async fn meter_all_indexes(&self) -> Result<()> {
        let owners = index::Entity::everywhere().select_only().column(Column::TenantId).distinct();
        for tenant in owners.into_tuple().all(self.database.read()).await? {
            self.meter_indexes(tenant).await;
        }
        Ok(())
    }
}

pub(crate) async fn stored_bytes(database: &impl ConnectionTrait, tenant: TenantId) -> Result<u64> {
    let sum = existing(tenant).select_only().expr(Expr::col(Column::SizeBytes).sum().cast_as("bigint"));
    Ok(sum.into_tuple::<Option<i64>>().one(database).await?.flatten().unwrap_or(0).cast_unsigned())
}

fn existing(tenant: TenantId) -> Select<index::Entity> {
    index::Entity::of(tenant).filter(ColumnTrait::is_not_null(&Column::Name))
}

async fn find(database: &impl ConnectionTrait, tenant: TenantId, name: &Name) -> Result<index::Model> {
    let row = index::Entity::of(tenant).filter(Column::Name.eq(name.clone())).one(database).await?;
    row.ok_or_else(|| Error::not_found("index", name))
}
