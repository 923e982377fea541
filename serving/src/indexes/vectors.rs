//! The stored vectors, which are the truth.

use std::collections::BTreeMap;

use anser_base::{
    Code, Database, Error, IndexId, Name, Page, PageRequest, Result, Scoped, TenantId, Transaction, Unscoped,
};
use anser_index::{BadItem, Item, Metadata, Space, is_id, wire::Command};
use anser_tenants::Member;
use anser_tensor::vectors::{Entry, name_entry};
use bytes::Bytes;
use sea_orm::{
    ActiveModelTrait, ColumnTrait, EntityTrait, IntoActiveModel, Order, QueryFilter, QueryOrder, QuerySelect,
    QueryTrait, Select,
    sea_query::{Condition, OnConflict},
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
/// usearch doubles what it has mapped whenever that is full, and the limit counts it all.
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

impl Serving {
    /// Stores all of them or none, and returns how many ids they had. Of two with one id, the later counts.
    ///
    /// The future must not be dropped, or the replicas could miss what was committed.
    pub async fn write_vectors(&self, by: &Member, name: &Name, entries: Vec<Entry>, share: &Share) -> Result<usize> {
        let (tenant, pool) = (by.tenant(), self.pool(by.tenant()));
        let card = self.open_index(&pool, name).await?;
        let (index, space) = (card.id, card.definition.space);
        let mut items = share.work(true, move || checked(entries, space)).await?;
        self.embed_items(by, &card, &mut items).await?;
        // In place of the body, each is held as a row and as a command.
        share.release();
        share.hold(2 * items.iter().map(Item::stored_bytes).sum::<usize>())?;
        let (rows, commands) = share.work(true, move || Ok(rows_and_commands(items, tenant, index))).await?;
        let count = rows.iter().map(Vec::len).sum();

        let store = async |transaction: &Transaction| {
            let mut growth = Growth::default();
            for rows in rows {
                growth.take_out(transaction, &card, tenant, rows.iter().map(|row| &row.id)).await?;
                rows.iter().for_each(|row| growth.add(1, row.size_bytes, row.memory_bytes));
                let replaced = [Column::SizeBytes, Column::MemoryBytes, Column::Metadata, Column::Text, Column::Vector];
                let replace = OnConflict::columns([Column::IndexId, Column::Id]).update_columns(replaced).to_owned();
                let insert = vector::Entity::insert_many(rows.into_iter().map(IntoActiveModel::into_active_model));
                insert.on_conflict(replace).exec_without_returning(transaction).await?;
            }
            Ok(growth)
        };
        self.change_vectors(tenant, &card, &commands, store).await?;
        // Its graph is then being built before the first search. If there is no room for that now, a search makes it.
        let _ = self.best_replica(&pool, &card);
        Ok(count)
    }

    async fn embed_items(&self, by: &Member, card: &Card, items: &mut [Item]) -> Result<()> {
        let mut lacking: Vec<_> = items.iter_mut().enumerate().filter(|(_, item)| item.vector.is_empty()).collect();
        let texts: Vec<_> = lacking.iter().filter_map(|(_, item)| item.text.as_deref()).collect();
        if texts.is_empty() {
            return Ok(());
        }
        self.tenants.admit_inference(by)?;
        let vectors = self.embed(by, &card.definition, &texts).await?;
        lacking.iter_mut().zip(vectors).try_for_each(|((position, item), vector)| {
            let packed = card.definition.space.pack(&vector);
            item.vector = packed.map_err(|fault| refusal(&name_entry(*position, &item.id), fault.into()))?;
            Ok(())
        })
    }

    /// Returns how many there were. The future must not be dropped.
    pub async fn delete_vectors(&self, by: &Member, name: &Name, mut ids: Vec<String>) -> Result<u64> {
        let (tenant, card) = (by.tenant(), self.open_index(&self.pool(by.tenant()), name).await?);
        if !(1..=MAX_DELETED_IDS).contains(&ids.len()) {
            return Err(Code::InvalidRequest.because(format!("give 1 to {MAX_DELETED_IDS} ids")).at("ids"));
        }
        ids.retain(|id| is_id(id));
        let commands: Vec<_> = ids.chunks(ROWS_AT_ONCE).map(|ids| Command::Delete(ids.into()).encode()).collect();
        let delete = async |transaction: &Transaction| {
            let mut growth = Growth::default();
            for ids in ids.chunks(ROWS_AT_ONCE) {
                growth.take_out(transaction, &card, tenant, ids.iter()).await?;
                let rows = vector::Entity::delete_of(tenant).filter(Column::IndexId.eq(card.id));
                rows.filter(Column::Id.is_in(ids)).exec(transaction).await?;
            }
            Ok(growth)
        };
        Ok(self.change_vectors(tenant, &card, &commands, delete).await?.count.unsigned_abs())
    }

    /// Commits `change`, and returns once every replica has `commands`.
    async fn change_vectors(
        &self,
        tenant: TenantId,
        card: &Card,
        commands: &[Bytes],
        change: impl AsyncFnOnce(&Transaction) -> Result<Growth>,
    ) -> Result<Growth> {
        let pool = self.pool(tenant);
        let (turn, transaction) = (pool.indexes.turn.lock().await, self.database.write_as_leader().await?);
        let row = Some(find(&transaction, tenant, &card.name).await?).filter(|row| row.id == card.id);
        let mut row = row.ok_or_else(|| Error::not_found("index", &card.name))?;
        let growth = change(&transaction).await?;
        row.count += growth.count;
        row.size_bytes += growth.size_bytes;
        row.memory_bytes += growth.memory_bytes;

        // Or it could never be loaded again.
        let most = self.settings.worker_memory_bytes / 100 * USABLE_MEMORY_PERCENT;
        if growth.memory_bytes > 0 && row.memory_bytes.cast_unsigned() > most {
            let why = format!("this would pass the {most} bytes of memory that one index may take on this server");
            return Err(Code::QuotaExceeded.because(why));
        }
        row.into_active_model().reset_all().update(&transaction).await?;
        if growth.size_bytes > 0 {
            let limits = self.tenants.lock_limits(&transaction, tenant).await?;
            upload::check_storage(limits, upload::stored_bytes(&transaction, tenant).await?)?;
        }
        pool.indexes.commit(transaction, &card.name).await?;
        let taken = pool.indexes.spread(&card.name, commands);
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
        let page = page.at_most((VALUES_PER_PAGE / space.dimension) as u64);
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

    /// For those of the ids that are stored.
    async fn take_out(
        &mut self,
        transaction: &Transaction,
        card: &Card,
        tenant: TenantId,
        ids: impl Iterator<Item = &String>,
    ) -> Result<()> {
        let rows = rows_of(tenant, card.id).filter(Column::Id.is_in(ids));
        let sizes = rows.select_only().columns([Column::SizeBytes, Column::MemoryBytes]).into_tuple();
        sizes.all(transaction).await?.into_iter().for_each(|(size, memory)| self.add(-1, size, memory));
        Ok(())
    }
}

/// For a replica that is loading.
pub(super) async fn page_after(
    database: &Database,
    tenant: TenantId,
    index: IndexId,
    id: Option<String>,
) -> Result<Vec<Item>> {
    let rows = rows_of(tenant, index).apply_if(id, |rows, id| rows.filter(Column::Id.gt(id)));
    let rows = rows.order_by_asc(Column::Id).limit(ROWS_AT_ONCE as u64).all(database.read()).await?;
    Ok(rows.into_iter().map(item).collect())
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
        item().map_err(|fault| refusal(&name_entry(position, &id), fault))
    };
    entries.into_iter().enumerate().map(check).collect()
}

fn refusal(entry: &str, fault: BadItem) -> Error {
    Code::InvalidRequest.because(format!("{entry}: {fault}"))
}

fn rows_and_commands(
    items: Vec<Item>,
    tenant_id: TenantId,
    index_id: IndexId,
) -> (Vec<Vec<vector::Model>>, Vec<Bytes>) {
    let latest: BTreeMap<_, _> = items.into_iter().map(|item| (item.id.clone(), item)).collect();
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
    let mut items = latest.into_values();
    let parts =
        std::iter::from_fn(|| Some(Vec::from_iter(items.by_ref().take(ROWS_AT_ONCE))).filter(|it| !it.is_empty()));
    parts.map(|items| (items.iter().map(row).collect(), Command::Upsert(items).encode())).unzip()
}
