//! Settling the journal into the database, exactly once.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::atomic::Ordering::Relaxed,
    time::Duration,
};

use anser_base::{JournalId, Month, Result, TenantId, Transaction, Unscoped};
use foldhash::HashMap;
use sea_orm::{ColumnTrait, QueryFilter, QuerySelect};

use super::journal::{self, Reader, Record};
use crate::{
    Billing, Product,
    book::{Access, Book, upsert},
    entity::{self, sample},
    pricing::MINUTE,
};

/// How often to call [`Billing::settle`].
pub const SETTLE_INTERVAL: Duration = Duration::from_secs(1);

/// Small in tests, so that they cross these boundaries often.
const RECORDS_PER_FILE: u64 = if cfg!(test) { 20 } else { 500_000 };
/// It also bounds the tenants and minutes in one statement, which must stay below 32,766 together.
const RECORDS_PER_TRANSACTION: u64 = if cfg!(test) { 37 } else { 16_000 };

impl Billing {
    /// Adds the journal's new records to the buckets and the balances. Safe to repeat after any failure.
    pub async fn settle(&self) -> Result<()> {
        let mut unsettled = self.unsettled.lock().await;
        while let Some(reader) = unsettled.first_mut() {
            let (current, written) = self.writing();
            let end = if reader.id == current { written } else { reader.whole_records()? };
            while reader.position < end {
                self.settle_up_to(reader, end.min(reader.position + RECORDS_PER_TRANSACTION)).await?;
            }
            if reader.id != current {
                tokio::fs::remove_file(&unsettled.remove(0).path).await?;
            } else if written >= RECORDS_PER_FILE {
                let folder = self.journal.lock().folder.clone();
                let (writer, reader) = journal::create(&folder)?;
                unsettled.push(reader);
                *self.journal.lock() = writer;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn writing(&self) -> (JournalId, u64) {
        let writer = self.journal.lock();
        (writer.id, writer.records)
    }

    async fn settle_up_to(&self, reader: &mut Reader, end: u64) -> Result<()> {
        let records = reader.read_to(end)?;
        let transaction = self.database.write().await?;
        // The database may be ahead of the reader: after a restart, or when a commit's reply was lost.
        let already = advance_offset(&transaction, reader.id, end).await?.saturating_sub(reader.position);
        let fresh = records.get(already as usize..).unwrap_or_default();
        if let damaged @ 1.. = fresh.iter().filter(|record| record.is_none()).count() {
            tracing::error!("{damaged} damaged records in {} are not billed", reader.path.display());
        }
        let all = summed(&records);
        let fresh = if already == 0 { &all } else { &summed(fresh) };
        let mut books = self.load_books_for(&transaction, &all).await?;
        self.add_records(&transaction, &mut books, fresh).await?;
        self.save_books(&transaction, &mut books).await?;
        transaction.commit().await?;

        if reader.ours {
            self.unsettled_records.fetch_sub(end - reader.position, Relaxed);
        }
        reader.position = end;
        let mut ours = BTreeMap::<TenantId, Vec<Record>>::new();
        for record in all.into_iter().filter(|_| reader.ours) {
            ours.entry(record.usage.tenant).or_default().push(record);
        }
        books.iter().for_each(|book| self.update_wallet(book, ours.get(&book.tenant_id).map_or(&[], Vec::as_slice)));
        Ok(())
    }

    async fn load_books_for(&self, transaction: &Transaction, records: &[Record]) -> Result<Vec<Book>> {
        let usage = || records.iter().map(|record| record.usage);
        let tenants: Vec<TenantId> = usage().map(|usage| usage.tenant).collect::<BTreeSet<_>>().into_iter().collect();
        let oldest = Month::of_second(usage().map(|usage| usage.minute).min().unwrap_or(0) * MINUTE);
        self.load_books(transaction, &tenants, Access::ChangeSince(oldest)).await
    }

    async fn add_records(&self, transaction: &Transaction, books: &mut [Book], records: &[Record]) -> Result<()> {
        let by_qps = books.iter().filter(|book| book.terms.within(0..0).any(|(term, _)| term.tariff.qps.is_some()));
        let mut samples = stored_samples(transaction, by_qps.map(|book| book.tenant_id).collect(), records).await?;
        for &Record { usage, steps, held, is_on_key } in records {
            let Ok(index) = books.binary_search_by_key(&usage.tenant, |book| book.tenant_id) else {
                // The journal is from another database. It must not block everyone else's billing.
                tracing::error!("usage of tenant {}, which this database lacks, is not billed", usage.tenant);
                continue;
            };
            let sample = samples.entry((usage.tenant, usage.minute, usage.term)).or_default();
            books[index].add_usage(usage, steps, *sample);
            if usage.product == Product::REQUESTS {
                *sample += steps;
            }
            for holder in [None].into_iter().chain(is_on_key.then_some(Some(usage.key))) {
                self.use_up_lease(&mut books[index], holder, held);
            }
        }
        Ok(())
    }
}

/// One record for all that differ only in their amounts.
fn summed(records: &[Option<Record>]) -> Vec<Record> {
    let mut sums = HashMap::<_, Record>::default();
    for &record in records.iter().flatten() {
        let sum = sums.entry((record.usage, record.is_on_key));
        sum.and_modify(|sum| (sum.steps, sum.held) = (sum.steps + record.steps, sum.held + record.held))
            .or_insert(record);
    }
    sums.into_values().collect()
}

/// The requests so far in the minutes of `records`, by tenant, minute and term.
async fn stored_samples(
    transaction: &Transaction,
    tenants: Vec<TenantId>,
    records: &[Record],
) -> Result<BTreeMap<(TenantId, i64, i32), u64>> {
    if tenants.is_empty() {
        return Ok(BTreeMap::new());
    }
    let minutes: BTreeSet<_> = records.iter().map(|record| record.usage.minute).collect();
    let rows = sample::Entity::everywhere().filter(sample::Column::TenantId.is_in(tenants));
    let rows = rows.filter(sample::Column::Minute.is_in(minutes)).all(transaction).await?;
    Ok(rows.into_iter().map(|row| ((row.tenant_id, row.minute, row.term), row.requests.cast_unsigned())).collect())
}

/// Marks the records before `end` as settled, and returns how many were already.
async fn advance_offset(transaction: &Transaction, id: JournalId, end: u64) -> Result<u64> {
    use entity::journal::{Column, Entity, Model};

    let row = Entity::everywhere().filter(Column::Id.eq(id)).lock_exclusive().one(transaction).await?;
    let settled = row.as_ref().map_or(0, |row| row.settled_records.cast_unsigned());
    upsert(transaction, vec![Model { id, settled_records: settled.max(end).cast_signed() }]).await?;
    Ok(settled)
}
