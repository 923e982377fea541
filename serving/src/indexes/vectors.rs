//! The stored vectors, which are the truth.

use std::collections::BTreeMap;

use anser_base::{Code, Database, Error, IndexId, Name, Page, PageRequest, Result, Scoped, TenantId, Unscoped};
use anser_index::{BadItem, Item, Metadata, Space, is_id, wire::Command};
use anser_tenants::{Limits, Member};
use anser_tensor::vectors::{Entry, name_entry};
use bytes::Bytes;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, ConnectionTrait, DatabaseConnection, EntityTrait, IntoActiveModel, Order,
    QueryFilter, QueryOrder, QuerySelect, QueryTrait, Select, sea_query::Condition,
};

use super::{find, shelf::Card};
use crate::{
    Serving, Share,
    entity::{
        index,
        vector::{self, Column},
    },
    upload,
};

/// In one statement, and in one command to a worker.
const ROWS_AT_ONCE: usize = 500;
const MAX_DELETED_IDS: usize = 10_000;
const VALUES_PER_PAGE: usize = 1 << 20;
const BYTES_PER_PAGE: i32 = 4 << 20;
/// Tables double as they grow, and commands and answers need room too.
const USABLE_MEMORY_PERCENT: u64 = 45;

#[derive(Debug)]
pub struct StoredVector {
    pub id: String,
    pub vector: Vec<f32>,
    pub metadata: Metadata,
    pub text: Option<String>,
}

/// What a change adds to an index's sums.
#[derive(Default)]
struct Growth {
    count: i64,
    size_bytes: i64,
    memory_bytes: i64,
}

/// Takes out the rows of `ids`, and puts `rows` in.
#[derive(Default)]
struct Change {
    ids: Vec<String>,
    rows: Vec<vector::Model>,
    /// The same, for the replicas.
    commands: Vec<Bytes>,
}

impl Serving {
    /// Stores all of them or none, and returns how many ids they had. Of two with one id, the later counts.
    ///
    /// The future must not be dropped, or the replicas could miss what was committed.
    pub async fn write_vectors(&self, by: &Member, name: &Name, entries: Vec<Entry>, share: &Share) -> Result<usize> {
        let (tenant, pool) = (by.tenant(), self.pool(by.tenant()));
        let card = self.open_index(&pool, name).await?;
        let (index, space) = (card.id, card.definition.space);
        let mut items = share.work(true, move || checked(entries, space)).await?;
        // In place of the body, each is held as a row and as a command.
        share.release();
        share.hold(items.iter().map(|it| 2 * (it.stored_bytes() + space.packed_bytes() - it.vector.len())).sum())?;
        if items.iter().any(|item| item.vector.is_empty()) {
            self.embed_items(by, &card, &mut items).await?;
        }
        let change = share.work(true, move || Ok(Change::writing(items, tenant, index))).await?;
        let count = change.rows.len();
        self.apply(by, &card, change).await?;
        // Its graph is then being built before the first search. If there is no room for that now, a search makes it.
        let _ = self.best_replica(&pool, &card);
        Ok(count)
    }

    async fn embed_items(&self, by: &Member, card: &Card, items: &mut [Item]) -> Result<()> {
        self.tenants.admit_inference(by)?;
        // Embedding is billed, so a write that cannot fit is refused before it.
        let (space, database) = (card.definition.space, self.database.read());
        let sizes: BTreeMap<_, _> = items
            .iter()
            .map(|it| (it.id.clone(), it.stored_bytes() + space.packed_bytes() - it.vector.len()))
            .collect();
        let freed = Growth::without(database, by.tenant(), card, &Vec::from_iter(sizes.keys().cloned())).await?;
        check_quota(database, by.tenant(), by.limits(), freed.size_bytes + sizes.values().sum::<usize>() as i64)
            .await?;

        let mut lacking: Vec<_> = items.iter_mut().enumerate().filter(|(_, item)| item.vector.is_empty()).collect();
        let texts: Vec<_> = lacking.iter().filter_map(|(_, item)| item.text.as_deref()).collect();
        let vectors = self.embed(by, &card.definition, &texts).await?;
        lacking.iter_mut().zip(vectors).try_for_each(|((position, item), vector)| {
            item.vector = space.pack(&vector).map_err(|fault| refusal(*position, &item.id, &fault.into()))?;
            Ok(())
        })
    }

    /// Returns how many there were. The future must not be dropped.
    pub async fn delete_vectors(&self, by: &Member, name: &Name, mut ids: Vec<String>) -> Result<u64> {
        let card = self.open_index(&self.pool(by.tenant()), name).await?;
        if !(1..=MAX_DELETED_IDS).contains(&ids.len()) {
            return Err(Code::InvalidRequest.because(format!("give 1 to {MAX_DELETED_IDS} ids")).at("ids"));
        }
        ids.retain(|id| is_id(id));
        ids.sort_unstable();
        ids.dedup();
        let commands = ids.chunks(ROWS_AT_ONCE).map(|ids| Command::Delete(ids.into()).encode()).collect();
        Ok(self.apply(by, &card, Change { ids, rows: Vec::new(), commands }).await?.count.unsigned_abs())
    }

    /// Commits a change, and returns once every replica has it.
    async fn apply(&self, by: &Member, card: &Card, Change { ids, rows, commands }: Change) -> Result<Growth> {
        self.outwait_last_leader().await;
        let (tenant, pool) = (by.tenant(), self.pool(by.tenant()));
        let turn = pool.indexes.turn.lock().await;
        // The turn keeps these true, and what cannot fit is thus refused without taking SQLite's one writer.
        let lead = self.lead_passed_at();
        let row = Some(find(self.database.read(), tenant, &card.name).await?).filter(|row| row.id == card.id);
        let mut row = row.ok_or_else(|| Error::not_found("index", &card.name))?;
        let mut growth = Growth::without(self.database.read(), tenant, card, &ids).await?;
        let is_replacing = growth.count < 0;
        rows.iter().for_each(|row| growth.add(1, row.size_bytes, row.memory_bytes));
        row.count += growth.count;
        row.size_bytes += growth.size_bytes;
        row.memory_bytes += growth.memory_bytes;
        // Or it could never be loaded again.
        let most = self.settings.worker_memory_bytes / 100 * USABLE_MEMORY_PERCENT;
        if growth.memory_bytes > 0 && row.memory_bytes.cast_unsigned() > most {
            let why = format!("this would pass the {most} bytes of memory that one index may take on this server");
            return Err(Code::QuotaExceeded.because(why));
        }
        check_quota(self.database.read(), tenant, by.limits(), growth.size_bytes).await?;

        let transaction = self.database.write_as_leader().await?;
        if self.lead_passed_at() != lead {
            return Err(Code::Unavailable.because("the lead has passed meanwhile; try again"));
        }
        for ids in ids.chunks(ROWS_AT_ONCE).filter(|_| is_replacing) {
            let old = vector::Entity::delete_of(tenant).filter(Column::IndexId.eq(card.id));
            old.filter(Column::Id.is_in(ids)).exec(&transaction).await?;
        }
        let mut rows = rows.into_iter().map(IntoActiveModel::into_active_model);
        while rows.len() > 0 {
            let insert = vector::Entity::insert_many(Vec::from_iter(rows.by_ref().take(ROWS_AT_ONCE)));
            insert.exec_without_returning(&transaction).await?;
        }
        // An upload may have finished meanwhile.
        let limits = self.tenants.lock_limits(&transaction, tenant).await?;
        check_quota(&transaction, tenant, limits, growth.size_bytes).await?;
        row.into_active_model().reset_all().update(&transaction).await?;
        pool.indexes.commit(transaction, &card.name).await?;

        let taken = pool.indexes.spread(&card.name, &commands);
        drop(turn);
        if growth.size_bytes != 0 {
            self.meter_indexes(tenant).await;
        }
        taken.await;
        Ok(growth)
    }

    pub async fn vector(&self, tenant: TenantId, name: &Name, id: &str) -> Result<StoredVector> {
        let index = find(self.database.read(), tenant, name).await?;
        let row = match is_id(id) {
            true => rows_of(tenant, index.id).filter(Column::Id.eq(id)).one(self.database.read()).await?,
            false => None,
        };
        row.map(|row| StoredVector::new(index.definition.space, row)).ok_or_else(|| Error::not_found("vector", id))
    }

    /// In the order of their ids.
    pub async fn list_vectors(&self, tenant: TenantId, name: &Name, page: &PageRequest) -> Result<Page<StoredVector>> {
        let index = find(self.database.read(), tenant, name).await?;
        if page.cursor.as_deref().is_some_and(|id| !is_id(id)) {
            return Err(Code::InvalidRequest.because("cursor must be the 'next' of an earlier page"));
        }
        let (space, rows) = (index.definition.space, rows_of(tenant, index.id));
        let sizes = after(rows.clone(), page.cursor.clone()).select_only().column(Column::SizeBytes);
        let sizes = sizes.limit(page.limit()?.min((VALUES_PER_PAGE / space.dimension) as u64)).into_tuple::<i32>();
        let mut bytes = 0;
        let fits = |size: &i32| {
            bytes += size;
            bytes <= BYTES_PER_PAGE
        };
        let page =
            page.at_most(sizes.all(self.database.read()).await?.into_iter().take_while(fits).count().max(1) as u64);
        let rows = page.fetch::<String, _>(self.database.read(), rows, Column::Id, Order::Asc).await?;
        Ok(rows.map(|row| StoredVector::new(space, row)))
    }

    /// Removes deleted indexes, a few rows at a time, as SQLite takes one writer and bills must not wait.
    pub async fn sweep_indexes(&self) -> Result<()> {
        let (deleted, writer) = (index::Column::Name.is_null(), self.database.write_directly());
        for index::Model { id, tenant_id, .. } in
            index::Entity::everywhere().filter(deleted).all(self.database.read()).await?
        {
            let some = rows_of(tenant_id, id).select_only().column(Column::Id).limit(4 * ROWS_AT_ONCE as u64);
            let some = Condition::all().add(Column::IndexId.eq(id)).add(Column::Id.in_subquery(some.into_query()));
            while vector::Entity::delete_of(tenant_id).filter(some.clone()).exec(writer).await?.rows_affected > 0 {}
            self.meter_indexes(tenant_id).await;
            index::Entity::delete_of(tenant_id).filter(index::Column::Id.eq(id)).exec(writer).await?;
        }
        Ok(())
    }
}

impl StoredVector {
    fn new(space: Space, row: vector::Model) -> Self {
        let Item { id, vector, metadata, text } = item(row);
        Self { id, vector: space.unpack(&vector), metadata, text }
    }
}

impl Growth {
    fn add(&mut self, sign: i64, size_bytes: i32, memory_bytes: i32) {
        self.count += sign;
        self.size_bytes += sign * i64::from(size_bytes);
        self.memory_bytes += sign * i64::from(memory_bytes);
    }

    /// What taking out those of `ids` that are stored would do.
    async fn without(database: &DatabaseConnection, tenant: TenantId, card: &Card, ids: &[String]) -> Result<Self> {
        let mut growth = Self::default();
        for ids in ids.chunks(ROWS_AT_ONCE) {
            let rows = rows_of(tenant, card.id).filter(Column::Id.is_in(ids));
            let sizes = rows.select_only().columns([Column::SizeBytes, Column::MemoryBytes]).into_tuple();
            sizes.all(database).await?.into_iter().for_each(|(size, memory)| growth.add(-1, size, memory));
        }
        Ok(growth)
    }
}

impl Change {
    fn writing(items: Vec<Item>, tenant_id: TenantId, index_id: IndexId) -> Self {
        let row = |item: &Item| vector::Model {
            index_id,
            id: item.id.clone(),
            tenant_id,
            size_bytes: item.stored_bytes() as i32,
            memory_bytes: item.memory_bytes() as i32,
            metadata: item.metadata.stored().map(Into::into),
            text: item.text.clone(),
            vector: item.vector.clone(),
        };
        let latest: BTreeMap<_, _> = items.into_iter().map(|item| (item.id.clone(), item)).collect();
        let (mut change, mut items) =
            (Self { ids: latest.keys().cloned().collect(), ..Self::default() }, latest.into_values());
        while items.len() > 0 {
            let part = Vec::from_iter(items.by_ref().take(ROWS_AT_ONCE));
            change.rows.extend(part.iter().map(row));
            change.commands.push(Command::Upsert(part).encode());
        }
        change
    }
}

/// What does not grow is let through even beyond the quota.
async fn check_quota(database: &impl ConnectionTrait, tenant: TenantId, limits: Limits, more_bytes: i64) -> Result<()> {
    let Ok(more @ 1..) = u64::try_from(more_bytes) else { return Ok(()) };
    upload::check_storage(limits, upload::stored_bytes(database, tenant).await? + more)
}

/// For a replica that is loading.
pub(super) async fn page_after(
    database: &Database,
    tenant: TenantId,
    index: IndexId,
    id: Option<String>,
) -> Result<Vec<Item>> {
    let rows = after(rows_of(tenant, index), id).limit(ROWS_AT_ONCE as u64).all(database.read()).await?;
    Ok(rows.into_iter().map(item).collect())
}

fn after(rows: Select<vector::Entity>, id: Option<String>) -> Select<vector::Entity> {
    rows.apply_if(id, |rows, id| rows.filter(Column::Id.gt(id))).order_by_asc(Column::Id)
}

fn rows_of(tenant: TenantId, index: IndexId) -> Select<vector::Entity> {
    vector::Entity::of(tenant).filter(Column::IndexId.eq(index))
}

fn item(vector::Model { id, vector, metadata, text, .. }: vector::Model) -> Item {
    Item { id, vector, metadata: Metadata::from_stored(metadata), text }
}

/// One that has only a text gets an empty vector.
fn checked(entries: Vec<Entry>, space: Space) -> Result<Vec<Item>> {
    let check = |(position, Entry { id, vector, text, metadata })| {
        let item = || -> Result<Item, BadItem> {
            let item = Item::new(String::clone(&id), metadata.as_deref(), text)?;
            Ok(Item { vector: vector.map(|vector| space.pack(&vector)).transpose()?.unwrap_or_default(), ..item })
        };
        item().map_err(|fault| refusal(position, &id, &fault))
    };
    entries.into_iter().enumerate().map(check).collect()
}

fn refusal(position: usize, id: &str, fault: &BadItem) -> Error {
    let why = format!("{}: {fault}", name_entry(position, id));
    Code::InvalidRequest.because(why).at(&format!("vectors[{position}].{}", fault.field()))
}
