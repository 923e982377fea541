//! Recording what was used.

pub(crate) mod journal;
mod retention;
mod settle;
mod time;

use std::{collections::BTreeMap, sync::atomic::Ordering::Relaxed};

use anser_base::{Code, Error, KeyId, Name, Result, SourceId, TenantId, Transaction};
use sea_orm::FromJsonQueryResult;
use serde::{Deserialize, Serialize};
pub use settle::SETTLE_INTERVAL;
pub use time::{Holding, Stint};

use self::journal::Record;
use crate::{Billing, Charge, Product, book::upsert, entity::source};

const MAX_LABELS: usize = 16;
const MAX_LABEL_CHARACTERS: usize = 128;

/// What was used, when, by whom and on which terms.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct UsageKey {
    pub tenant: TenantId,
    pub minute: i64,
    pub product: Product,
    pub source: SourceId,
    pub key: KeyId,
    pub term: i32,
}

/// Each floor reports its own part of what a tenant stores.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stored {
    Models,
    Workloads,
    Indexes,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct StoredBytes(BTreeMap<Stored, u64>);

/// A tenant's own words for an endpoint or a workload, by which its usage can be grouped.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, FromJsonQueryResult)]
pub struct Labels(pub BTreeMap<Name, String>);

impl Labels {
    /// An empty value removes its label.
    pub fn changed(mut self, changes: Vec<(Name, String)>) -> Self {
        self.0.extend(changes);
        self.0.retain(|_, value| !value.is_empty());
        self
    }

    pub fn check(&self) -> Result<()> {
        if self.0.len() > MAX_LABELS {
            return Err(Code::InvalidRequest.because(format!("there can be {MAX_LABELS} labels")));
        }
        self.0.values().try_for_each(|value| crate::credits::check_line("a label", value, MAX_LABEL_CHARACTERS))
    }
}

impl Billing {
    /// Bills answered requests, with one write for all of them. On failure none is billed.
    pub fn record(&self, charges: Vec<Charge>) -> Result<()> {
        let mut records = Vec::new();
        charges.iter().for_each(|charge| charge.add_to(&mut records));
        self.append(&records)?;
        charges.into_iter().for_each(Charge::recorded);
        Ok(())
    }

    fn append(&self, records: &[Record]) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let mut journal = self.journal.lock();
        journal.append(records).map_err(|error| Error::unavailable("the usage journal", error))?;
        self.unsettled_records.fetch_add(records.len() as u64, Relaxed);
        Ok(())
    }

    /// Those that are in the journal and not yet in the database.
    pub fn unsettled_records(&self) -> u64 {
        self.unsettled_records.load(Relaxed)
    }

    /// Whether the last write to the journal worked.
    pub fn can_record(&self) -> bool {
        !self.journal.lock().has_failed
    }

    /// Says what a tenant stores from now on. `bytes` is asked with the account locked, so the last call wins.
    pub async fn set_stored(
        &self,
        tenant: TenantId,
        part: Stored,
        bytes: impl AsyncFnOnce(&Transaction) -> Result<u64>,
    ) -> Result<()> {
        self.with_book(tenant, async |transaction, book| {
            let bytes = bytes(transaction).await?;
            book.stored_bytes.0.insert(part, bytes);
            let (mib, now) =
                (book.stored_bytes.0.values().sum::<u64>().div_ceil(1 << 20).cast_signed(), book.now.timestamp());
            if mib != book.stored_mib {
                book.meter_storage(now);
                (book.stored_mib, book.stored_until) = (mib, now.max(book.stored_until));
            }
            Ok(())
        })
        .await
    }

    /// Tells reports what a source of usage is called, now and for all its past.
    pub async fn name_source(
        &self,
        within: &Transaction,
        tenant_id: TenantId,
        id: SourceId,
        name: Name,
        labels: Labels,
    ) -> Result<()> {
        upsert(within, vec![source::Model { tenant_id, id, name, labels }]).await
    }
}
