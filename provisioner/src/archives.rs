//! Folders that are uploaded for jobs. The gateway stores one as bytes, and only a keeper unpacks it.

use std::{collections::HashSet, io, path::PathBuf, time::Duration};

use anser_base::{ArchiveId, Code, Error, Result, Scoped, Sha256, TenantId, Transaction, Unscoped};
use anser_tenants::Member;
use bytes::Bytes;
use futures_util::{Stream, StreamExt, stream};
use object_store::path::Path;
use sea_orm::{ActiveModelTrait, ColumnTrait, IntoActiveModel, QueryFilter, sea_query::Expr};
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio_util::io::{ReaderStream, SyncIoBridge};

use crate::{
    Provisioner, State,
    entity::{
        archive::{self, Column},
        status,
    },
    keeper_error,
};

pub(crate) const ROOT: &str = "archives";
const MAX_BYTES: u64 = 10 << 30;
const CHUNK_BYTES: usize = 256 << 10;
const KEPT_FOR: Duration = Duration::from_hours(1);
/// A file takes at least this much of a disk.
const BLOCK_BYTES: u64 = 4096;

/// A file that has all arrived, and vanishes unless it is kept.
pub(crate) struct Received {
    file: NamedTempFile,
    pub size_bytes: u64,
    sha256: String,
}

impl Received {
    pub async fn keep_as(self, path: PathBuf) -> Result<()> {
        let keep = move || {
            self.file.as_file().sync_all()?;
            path.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            self.file.persist(path).map(drop).map_err(io::Error::from)
        };
        Ok(tokio::task::spawn_blocking(keep).await.map_err(Error::internal)??)
    }
}

/// A file as a keeper takes it.
pub(crate) async fn read(path: PathBuf) -> Result<impl Stream<Item = io::Result<Bytes>>> {
    Ok(ReaderStream::with_capacity(tokio::fs::File::open(path).await?, CHUNK_BYTES))
}

/// A folder as a keeper takes it. It ends with an error unless it is whole.
pub(crate) fn pack(folder: PathBuf) -> impl Stream<Item = io::Result<Bytes>> {
    let (reader, writer) = tokio::io::duplex(CHUNK_BYTES);
    let writer = SyncIoBridge::new(writer);
    let packing = tokio::task::spawn_blocking(move || anser_keeper::files::pack(&folder, writer));
    let outcome = stream::once(async { packing.await?.map(|()| Bytes::new()) });
    ReaderStream::with_capacity(reader, CHUNK_BYTES).chain(outcome)
}

pub(crate) fn path(id: ArchiveId) -> Path {
    format!("{ROOT}/{id}").into()
}

impl Provisioner {
    /// Returns its size. Equal uploads by two tenants share nothing.
    pub async fn put_archive(
        &self,
        by: &Member,
        sha256: &str,
        chunks: impl Stream<Item = io::Result<Bytes>>,
    ) -> Result<u64> {
        let (tenant_id, _permit) = (by.tenant(), self.transfer_permit(by.tenant())?);
        self.check_disk(self.database.read(), tenant_id, by.limits(), 1).await?;
        let received = self.receive(chunks, MAX_BYTES.min(by.limits().disk_bytes)).await?;
        if !received.sha256.eq_ignore_ascii_case(sha256) {
            return Err(Code::InvalidRequest
                .because(format!("the archive's SHA-256 is {}, not that in the path", received.sha256)));
        }
        let (size, sha256, id) = (received.size_bytes, received.sha256.clone(), ArchiveId::generate());
        received.keep_as(self.archive_file(id)).await?;
        let store = async {
            self.blobs.publish(&path(id)).await?;
            let transaction = self.database.write().await?;
            let limits = self.tenants.lock_limits(&transaction, tenant_id).await?;
            self.tenants.check_key(by)?;
            let is_new = self.claim_archive(&transaction, tenant_id, &sha256).await.is_err();
            if is_new {
                self.check_disk(&transaction, tenant_id, limits, size).await?;
                let row = archive::Model {
                    id,
                    tenant_id,
                    sha256,
                    size_bytes: size.max(BLOCK_BYTES).cast_signed(),
                    used_at: self.clock.now(),
                };
                row.into_active_model().insert(&transaction).await?;
            }
            transaction.commit().await?;
            Ok::<_, Error>(is_new)
        };
        match store.await {
            Ok(true) => self.meter_storage(tenant_id).await,
            outcome => outcome.and(self.blobs.remove_all(&path(id)).await)?,
        }
        Ok(size)
    }

    pub(crate) async fn receive(&self, chunks: impl Stream<Item = io::Result<Bytes>>, limit: u64) -> Result<Received> {
        tokio::fs::create_dir_all(self.archives_folder()).await?;
        let (file, mut chunks) = (NamedTempFile::new_in(self.archives_folder())?, std::pin::pin!(chunks));
        let mut writer = tokio::io::BufWriter::with_capacity(1 << 20, tokio::fs::File::from(file.reopen()?));
        let (mut size_bytes, mut hash) = (0, Sha256::default());
        while let Some(chunk) = chunks.next().await.transpose().map_err(keeper_error)? {
            size_bytes += chunk.len() as u64;
            if size_bytes > limit {
                return Err(Code::TooLarge.because(format!("the archive is over the limit of {limit} bytes")));
            }
            hash.update(&chunk);
            writer.write_all(&chunk).await?;
        }
        writer.flush().await?;
        Ok(Received { file, size_bytes, sha256: hex::encode(hash.finish()) })
    }

    /// Keeps it for another hour.
    pub(crate) async fn claim_archive(
        &self,
        transaction: &Transaction,
        tenant: TenantId,
        sha256: &str,
    ) -> Result<ArchiveId> {
        let missing = || Code::InvalidRequest.because("there is no such archive; upload it first");
        let is_it = Column::Sha256.eq(hex::encode(hex::decode(sha256).map_err(|_| missing())?));
        archive::Entity::update_of(tenant)
            .filter(is_it.clone())
            .col_expr(Column::UsedAt, Expr::val(self.clock.now()))
            .exec(transaction)
            .await?;
        Ok(archive::Entity::of(tenant).filter(is_it).one(transaction).await?.ok_or_else(missing)?.id)
    }

    fn archives_folder(&self) -> PathBuf {
        self.blobs.local_folder(&ROOT.into())
    }

    fn archive_file(&self, id: ArchiveId) -> PathBuf {
        self.blobs.local_folder(&path(id))
    }

    pub(crate) async fn read_archive(&self, id: ArchiveId) -> Result<impl Stream<Item = io::Result<Bytes>> + use<>> {
        read(self.blobs.fetch(&path(id)).await?).await
    }

    /// Removes those that no job or sweep needs, and the files that a killed gateway was receiving. Call it now and then.
    pub async fn forget_old_archives(&self) -> Result<()> {
        let (is_old, reader) = (Column::UsedAt.lt(self.clock.now() - KEPT_FOR), self.database.read());
        let active =
            status::Entity::everywhere().filter(status::Column::State.is_in(State::ACTIVE)).all(reader).await?;
        let of_jobs = active.into_iter().map(|row| row.demand.archive);
        let needed: HashSet<_> = of_jobs.chain(crate::sweeps::archives_in_use(reader).await?).flatten().collect();
        for row in archive::Entity::everywhere().filter(is_old.clone()).all(reader).await? {
            if !needed.contains(&row.id) {
                let delete = archive::Entity::delete_of(row.tenant_id).filter(Column::Id.eq(row.id));
                if delete.filter(is_old.clone()).exec(self.database.write_directly()).await?.rows_affected > 0 {
                    self.meter_storage(row.tenant_id).await;
                    self.blobs.remove_all(&path(row.id)).await?;
                }
            }
        }
        let known: HashSet<_> =
            archive::Entity::everywhere().all(reader).await?.into_iter().map(|row| self.archive_file(row.id)).collect();
        let Ok(mut files) = tokio::fs::read_dir(self.archives_folder()).await else { return Ok(()) };
        while let Some(file) = files.next_entry().await? {
            if !known.contains(&file.path())
                && file.metadata().await?.modified()?.elapsed().is_ok_and(|age| age > KEPT_FOR)
            {
                tokio::fs::remove_file(file.path()).await?;
            }
        }
        Ok(())
    }
}
